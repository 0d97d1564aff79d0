// Package retention decides which snapshots, long-lived changelogs and consumers
// of a branch are due to expire. Its options and defaults are Paimon's. It also
// decides what stays for a streaming writer that may be restored, and for an automatic
// tag that has yet to be created.
package retention

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/tagging"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/paimon"
)

// Unlimited is the count that Paimon uses for no limit.
const Unlimited = math.MaxInt32

const (
	keySnapshotMin   = "snapshot.num-retained.min"
	keySnapshotMax   = "snapshot.num-retained.max"
	keySnapshotTime  = "snapshot.time-retained"
	keyLimit         = "snapshot.expire.limit"
	keyChangelogMin  = "changelog.num-retained.min"
	keyChangelogMax  = "changelog.num-retained.max"
	keyChangelogTime = "changelog.time-retained"
	keyConsumerTime  = "consumer.expiration-time"
	keyChangelogOnly = "consumer.changelog-only"
	keyCleanDirs     = "snapshot.clean-empty-directories"
	keyCleanDirsOld  = "snapshot.expire.clean-empty-directories"
)

// Uses reports whether a table option bears on retention.
func Uses(option string) bool {
	return tagging.Uses(option) || slices.Contains([]string{
		keySnapshotMin, keySnapshotMax, keySnapshotTime, keyLimit, keyChangelogMin, keyChangelogMax, keyChangelogTime,
		keyConsumerTime, keyChangelogOnly, keyCleanDirs, keyCleanDirsOld,
	}, option)
}

// Limits bound one kind of history.
type Limits struct {
	// Min ids, counted back from the newest snapshot, stay whatever their age.
	Min int64 `json:"retain_min"`
	// Max is the count beyond which ids go whatever their age.
	Max int64 `json:"retain_max"`
	// OlderThan is the cutoff for the ids in between.
	OlderThan time.Time `json:"older_than"`
}

func (l Limits) outlives(other Limits) bool {
	return l.Min > other.Min || l.Max > other.Max || l.OlderThan.Before(other.OlderThan)
}

func (l Limits) widenedTo(other Limits) Limits {
	if other.OlderThan.Before(l.OlderThan) {
		l.OlderThan = other.OlderThan
	}
	return Limits{Min: max(l.Min, other.Min), Max: max(l.Max, other.Max), OlderThan: l.OlderThan}
}

// Keep names the kinds of history that an expiry leaves as they are, however old.
type Keep struct {
	Snapshots bool `json:"snapshots,omitempty"`
	// Changelogs are the long-lived ones. A snapshot that expires still becomes one.
	Changelogs bool `json:"changelogs,omitempty"`
	// Consumers that are idle then hold their snapshots like any others.
	Consumers bool `json:"consumers,omitempty"`
}

// ChangelogOverrides are the flags of Paimon's expire_changelogs. As there, if any is
// set, none of the table's own limits applies: by default any count and any age is kept.
type ChangelogOverrides struct {
	// RetainMin and RetainMax count back from the newest snapshot.
	RetainMin, RetainMax int
	OlderThan            time.Time
	// DeleteAll takes every changelog, whatever the other fields and the consumers say.
	DeleteAll bool
}

func (o ChangelogOverrides) validate(keep Keep) error {
	switch {
	case o == ChangelogOverrides{}:
	case !keep.Snapshots || keep.Changelogs:
		return errors.New("limits for changelogs alone need an expiry that keeps snapshots, and takes changelogs")
	case o.RetainMin < 0 || o.RetainMax < 0:
		return errors.New("a count of changelogs cannot be negative")
	case o.RetainMax > 0 && o.RetainMax < o.RetainMin:
		return fmt.Errorf("at most %d changelogs are to be retained, but at least %d", o.RetainMax, o.RetainMin)
	}
	return nil
}

// Policy is a branch's retention, resolved at one instant.
type Policy struct {
	Snapshots Limits `json:"snapshots"`
	// Changelogs is nil unless changelogs outlive their snapshots.
	Changelogs *Limits `json:"changelogs,omitempty"`
	// DeleteAllChangelogs takes every one, the newest too, whatever Changelogs and the consumers say.
	DeleteAllChangelogs bool `json:"delete_all_changelogs,omitempty"`
	// MaxDeletes bounds the snapshots that one run expires, and likewise the changelogs.
	MaxDeletes int64 `json:"max_deletes"`
	// LastID, if set, is the newest snapshot or changelog that the run may expire.
	LastID int64 `json:"last_id,omitempty"`
	// ConsumersIdleSince, if set, expires the consumers last written before it.
	ConsumersIdleSince time.Time `json:"consumers_idle_since,omitzero"`
	// ConsumersHoldOnlyChangelogs lets a snapshot expire that a consumer has yet
	// to read, since its changelog stays.
	ConsumersHoldOnlyChangelogs bool `json:"consumers_hold_only_changelogs,omitempty"`
	// WritersSince, if set, keeps a streaming writer's last snapshot unless it is
	// older, or the commits of others than dredge are enough to expire it.
	WritersSince time.Time `json:"writers_since,omitzero"`
	// MaxOverridesWriters lets Snapshots.Max take such a snapshot all the same.
	MaxOverridesWriters bool `json:"retain_max_overrides_writers,omitempty"`
	// CatalogKeepsFrom, if set, is the oldest snapshot that stays for a REST catalog, whatever
	// the limits: see [HeldByCatalog].
	CatalogKeepsFrom int64 `json:"catalog_keeps_from,omitempty"`
	// AutomaticTags is nil unless the table has them.
	AutomaticTags *AutomaticTags `json:"automatic_tags,omitempty"`
	// CleanEmptyDirectories removes the data folders that expiry empties.
	CleanEmptyDirectories bool `json:"clean_empty_directories,omitempty"`
	Keep                  Keep `json:"keep,omitzero"`
}

// Overrides replace a table's own settings for one run. A zero field replaces nothing.
type Overrides struct {
	// Options replace the table's, and the other fields replace both.
	Options              paimon.Options
	RetainMin, RetainMax int
	MaxDeletes           int
	OlderThan            time.Time
	// WriterTimeRetained is how long a streaming writer's last snapshot is kept from
	// being pushed out by dredge's own commits. Zero means [DefaultWriterTimeRetained],
	// and a negative value not at all. RetainMax overrides it; the table option does not.
	WriterTimeRetained time.Duration
	// TimeZone is that of the table's writers, in which its automatic tags fall due: see
	// [action.LoadZone]. If it is empty, Resolve takes the zone for unknown. RetainMax
	// overrides the hold for a due tag; the table option does not.
	TimeZone string
	// LastID keeps all newer snapshots and changelogs. Unlike MaxDeletes, it means the same
	// whatever another job expires meanwhile.
	LastID int64
	// Keep leaves some kinds of history out of the expiry.
	Keep Keep
	// Changelogs needs Keep.Snapshots.
	Changelogs ChangelogOverrides
}

var (
	// aboutRetention fits misspelt options too, and otherSubject Paimon's options for what else it retains.
	aboutRetention = regexp.MustCompile(`(?i)retai|retent|older.?than|^(snapshot|changelog)s?.(time|num)`)
	otherSubject   = regexp.MustCompile(`^(tag|partition|log|metadata)\.`)
)

// Validate returns the first fault that shows without a table, or nil. An unknown
// option that seems meant to retain history is one: to pass over it would delete that history.
func (o Overrides) Validate() error {
	for _, key := range slices.Sorted(maps.Keys(o.Options)) {
		if !Uses(key) && aboutRetention.MatchString(key) && !otherSubject.MatchString(key) {
			return fmt.Errorf("there is no option %q; retention is set by %s, %s and %s, and the same three for changelog", key, keySnapshotTime, keySnapshotMin, keySnapshotMax)
		}
	}
	if o.RetainMin < 0 || o.RetainMax < 0 || o.MaxDeletes < 0 {
		return errors.New("a count of snapshots cannot be negative")
	}
	// With a table that sets the lowest minimum, any fault is that of the overrides.
	_, err := Resolve(paimon.Options{keySnapshotMin: "1"}, o, time.Time{})
	_, zoneErr := action.LoadZone(o.TimeZone)
	return cmp.Or(err, zoneErr)
}

// Resolve reads a table's policy as of now.
func Resolve(table paimon.Options, overrides Overrides, now time.Time) (Policy, error) {
	r := reader{options: paimon.Options{}, now: now}
	maps.Copy(r.options, table)
	maps.Copy(r.options, overrides.Options)

	own := r.limits(keySnapshotMin, keySnapshotMax, keySnapshotTime, Limits{Min: 10, Max: Unlimited, OlderThan: now.Add(-time.Hour)})
	p := Policy{
		Snapshots: Limits{
			Min:       cmp.Or(int64(overrides.RetainMin), own.Min),
			Max:       cmp.Or(int64(overrides.RetainMax), own.Max),
			OlderThan: cmp.Or(overrides.OlderThan, own.OlderThan),
		},
		MaxDeletes:            cmp.Or(int64(overrides.MaxDeletes), r.count(keyLimit, 50)),
		LastID:                overrides.LastID,
		ConsumersIdleSince:    r.cutoff(keyConsumerTime, time.Time{}),
		CleanEmptyDirectories: r.flag(keyCleanDirs, r.flag(keyCleanDirsOld, false)),
		Keep:                  overrides.Keep,
	}
	if retained := cmp.Or(overrides.WriterTimeRetained, DefaultWriterTimeRetained); retained > 0 {
		p.WritersSince, p.MaxOverridesWriters = now.Add(-retained), overrides.RetainMax > 0
	}
	changelogs := r.limits(keyChangelogMin, keyChangelogMax, keyChangelogTime, p.Snapshots)
	ownChangelogs := r.limits(keyChangelogMin, keyChangelogMax, keyChangelogTime, own)
	if ownChangelogs.outlives(own) {
		// The overrides are about snapshots, and must not cut short what the table keeps for its streams.
		changelogs = changelogs.widenedTo(ownChangelogs)
	}
	if changelogs.outlives(p.Snapshots) || ownChangelogs.outlives(own) {
		// An override of one snapshot count may have crossed the other changelog count.
		changelogs.Max = max(changelogs.Max, changelogs.Min)
		p.Changelogs, p.ConsumersHoldOnlyChangelogs = &changelogs, r.flag(keyChangelogOnly, false)
	}
	if r.err == nil && p.Snapshots.Max < p.Snapshots.Min {
		r.err = field.Errorf("at most %d snapshots are to be retained, but at least %d; lower {RetainMin} (%s) as well", p.Snapshots.Max, p.Snapshots.Min, keySnapshotMin)
	}
	var tagsErr error
	p.AutomaticTags, tagsErr = resolveTags(r.options, overrides)
	if o := overrides.Changelogs; o != (ChangelogOverrides{}) {
		p.Changelogs = &Limits{Min: int64(max(o.RetainMin, 1)), Max: int64(cmp.Or(o.RetainMax, Unlimited)), OlderThan: o.OlderThan}
		p.MaxDeletes, p.DeleteAllChangelogs = int64(cmp.Or(overrides.MaxDeletes, Unlimited)), o.DeleteAll
	}
	return p, cmp.Or(r.err, tagsErr, overrides.Changelogs.validate(overrides.Keep))
}

// reader keeps the first fault among the options that it reads.
type reader struct {
	options paimon.Options
	now     time.Time
	err     error
}

func (r *reader) limits(minKey, maxKey, timeKey string, fallback Limits) Limits {
	return Limits{Min: r.count(minKey, fallback.Min), Max: r.count(maxKey, fallback.Max), OlderThan: r.cutoff(timeKey, fallback.OlderThan)}
}

func (r *reader) count(key string, fallback int64) int64 {
	n, err := r.options.Int(key, fallback)
	if err == nil && n < 1 {
		err = fmt.Errorf("option %s: %d is not above 0", key, n)
	}
	r.err = cmp.Or(r.err, err)
	return min(n, Unlimited)
}

func (r *reader) cutoff(key string, fallback time.Time) time.Time {
	if _, set := r.options[key]; !set {
		return fallback
	}
	age, err := r.options.Duration(key, 0)
	r.err = cmp.Or(r.err, err)
	return r.now.Add(-age)
}

func (r *reader) flag(key string, fallback bool) bool {
	value, err := r.options.Bool(key, fallback)
	r.err = cmp.Or(r.err, err)
	return value
}
