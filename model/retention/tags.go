package retention

import (
	"cmp"
	"maps"
	"time"

	"github.com/lakedredge/dredge/internal/tagging"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/paimon"
)

// AutomaticTags keep the snapshot on which the next one is due, until the tag exists.
type AutomaticTags struct {
	// Options are those of the table that say when a tag is due.
	Options paimon.Options `json:"options"`
	// TimeZone is the writers', for a table whose options name none. If it is empty, a
	// snapshot stays once a tag is due on it in any zone.
	TimeZone string `json:"time_zone,omitempty"`
	// ZoneAssumed says that nobody gave TimeZone. It is then dropped if the latest tag
	// shows that the writers are further east.
	ZoneAssumed bool `json:"time_zone_assumed,omitempty"`
	// MaxOverrides lets Snapshots.Max take such a snapshot all the same.
	MaxOverrides bool `json:"retain_max_overrides,omitempty"`
}

// DueTag is an automatic tag that has yet to be created.
type DueTag struct {
	Name     string `json:"name"`
	Snapshot int64  `json:"snapshot"`
	// ZoneUnknown says that it is due in the zone where periods end first, and perhaps
	// not yet in the writers'.
	ZoneUnknown bool `json:"time_zone_unknown,omitempty"`
}

// easternmost is the zone in which a period ends first.
var easternmost = time.FixedZone("+14:00", 14*3600)

// resolveTags returns nil if no snapshot is to be kept for a tag.
func resolveTags(options paimon.Options, overrides Overrides) (*AutomaticTags, error) {
	if overrides.Keep.Snapshots {
		return nil, nil
	} else if schedule, err := tagging.ReadSchedule(options); schedule == nil {
		return nil, err
	}
	tags := &AutomaticTags{Options: maps.Clone(options), TimeZone: overrides.TimeZone, MaxOverrides: overrides.RetainMax > 0}
	maps.DeleteFunc(tags.Options, func(key, _ string) bool { return !tagging.Uses(key) })
	return tags, nil
}

// HoldingTag returns the tag with the oldest snapshot that must stay for its sake. Like
// [Policy.HoldingWriter], it checks a plan that is being carried out.
func (p Policy) HoldingTag(h History) (DueTag, bool) {
	tags := tagScan{tags: p.AutomaticTags, history: h}
	for i := range h.Snapshots {
		if tag, due := tags.dueOn(i); due && !p.maxOverridesTag(h, i) {
			return tag, true
		}
	}
	return DueTag{}, false
}

func (p Policy) maxOverridesTag(h History, i int) bool {
	return p.AutomaticTags.MaxOverrides && p.beyondMax(h, i)
}

// tagScan says of a snapshot whether the next tag would be due on it once all older ones
// had gone. It looks at the tags only when it is first asked.
type tagScan struct {
	tags        *AutomaticTags
	history     History
	cursor      *tagging.Cursor
	zoneUnknown bool
}

func (t *tagScan) dueOn(i int) (DueTag, bool) {
	h, id := t.history, t.history.Snapshots[i]
	if t.tags == nil || h.Snapshot == nil || h.TagNames == nil {
		return DueTag{}, false
	} else if t.cursor == nil {
		t.start()
	}
	if t.cursor == nil || t.cursor.Passed(id) {
		return DueTag{}, false
	}
	tag := DueTag{Snapshot: id, ZoneUnknown: t.zoneUnknown}
	if s := h.Snapshot(id); s != nil {
		tag.Name = t.cursor.Due(s)
	}
	return tag, tag.Name != ""
}

func (t *tagScan) start() {
	schedule, _ := tagging.ReadSchedule(t.tags.Options) // Resolve has checked them.
	if schedule == nil {
		return
	}
	var (
		names  = t.history.TagNames()
		latest string
		tagged *paimon.Snapshot
	)
	for _, latest = range schedule.Automatic(names) {
		if tagged = t.history.Tag(latest); tagged != nil {
			break
		}
	}
	name := cmp.Or(schedule.Zone, t.tags.TimeZone)
	zone, err := action.LoadZone(name)
	doubted := schedule.Zone == "" && t.tags.ZoneAssumed && tagged != nil
	if t.zoneUnknown = name == "" || err != nil || doubted && schedule.MadeEarly(latest, tagged, zone); t.zoneUnknown {
		zone = easternmost
	}
	if t.cursor = schedule.Start(zone, names); tagged != nil {
		t.cursor.Resume(latest, tagged.ID)
	}
}
