package retention

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
)

// Consumer is the saved position of a streaming reader.
type Consumer struct {
	ID string `json:"id"`
	// Next is the snapshot that it reads next.
	Next int64 `json:"next_snapshot"`
	// Modified and Version are those of its file.
	Modified time.Time `json:"modified,omitzero"`
	Version  string    `json:"version,omitempty"`
}

// History is the state of a branch.
type History struct {
	// Snapshots and Changelogs are ids in ascending order.
	Snapshots, Changelogs []int64
	Consumers             []Consumer
	// CommitTime gives the time of a snapshot, or of a changelog that has none.
	// It is asked in ascending order, and no further than needed. An id whose time
	// is zero counts as young.
	CommitTime func(id int64) time.Time
	// Snapshot gives one of Snapshots, or nil if it has vanished. Without it, nothing
	// is kept for streaming writers.
	Snapshot func(id int64) *paimon.Snapshot
	// TagNames lists the branch's tags, and Tag gives one, or nil if it has vanished.
	// Without them and Snapshot, nothing is kept for automatic tags.
	TagNames func() []string
	Tag      func(name string) *paimon.Snapshot
}

// Hold says what keeps the oldest retained snapshot.
type Hold string

// The holds.
const (
	HeldByMinimum  Hold = "retain_min"
	HeldByAge      Hold = "older_than"
	HeldByConsumer Hold = "consumer"
	// HeldByWriter means that it is the last of a streaming writer.
	HeldByWriter Hold = "writer"
	// HeldByTag means that an automatic tag is due on it.
	HeldByTag Hold = "automatic_tag"
	// HeldByCatalog means that a writer may still have a REST catalog roll back to it, or
	// that only the catalog's server has it.
	HeldByCatalog Hold = "catalog"
	// HeldAsNewest means that it is the newest long-lived changelog, which Paimon keeps too.
	HeldAsNewest Hold = "newest_changelog"
	// HeldByLimit means that another run may expire more.
	HeldByLimit Hold = "max_deletes"
)

// Plan is what expires. It never holds a branch's newest snapshot.
type Plan struct {
	// Snapshots and Changelogs are the oldest ids of each kind, in ascending order.
	Snapshots, Changelogs []int64
	// Demoted are the last of Snapshots, which live on as changelogs.
	Demoted   []int64
	Consumers []Consumer
	// Hold is empty if the branch has no snapshot. With [Keep.Snapshots] it is about the
	// oldest retained changelog, if there is one and they expire.
	Hold Hold
	// HoldingConsumer is set with HeldByConsumer.
	HoldingConsumer string
	// HoldingWriter is set with HeldByWriter.
	HoldingWriter Writer
	// OverriddenWriters lose their last snapshot to [Policy.MaxOverridesWriters].
	OverriddenWriters []Writer
	// HoldingTag is set with HeldByTag.
	HoldingTag DueTag
	// OverriddenTag is the first that loses its snapshot to [AutomaticTags.MaxOverrides].
	OverriddenTag DueTag
	// DeletedTags are those whose files go, unless another root needs them. No policy decides that.
	DeletedTags []string
}

// Empty reports whether nothing expires.
func (p Plan) Empty() bool {
	return len(p.Snapshots)+len(p.Changelogs)+len(p.Consumers)+len(p.DeletedTags) == 0
}

// Decide returns what expires from h.
func (p Policy) Decide(h History) Plan {
	var plan Plan
	slowest := Consumer{Next: math.MaxInt64}
	for _, c := range h.Consumers {
		if !p.Keep.Consumers && sweep.KnownTime(c.Modified) && c.Modified.Before(p.ConsumersIdleSince) {
			plan.Consumers = append(plan.Consumers, c)
		} else if c.Next < slowest.Next {
			slowest = c
		}
	}
	if len(h.Snapshots) == 0 {
		return plan
	}
	newest := h.Snapshots[len(h.Snapshots)-1]
	if !p.Keep.Snapshots {
		p.takeSnapshots(&plan, h, slowest.Next)
	}
	if p.Changelogs != nil {
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(h.Changelogs, plan.Snapshots))))
		end, hold := p.changelogEnd(h, all, newest, slowest.Next)
		if p.Keep.Snapshots {
			plan.Hold = hold
		}
		kept, _ := slices.BinarySearch(h.Changelogs, end)
		dropped, _ := slices.BinarySearch(plan.Snapshots, end)
		plan.Changelogs, plan.Demoted = h.Changelogs[:kept], plan.Snapshots[dropped:]
	}
	if plan.Hold == HeldByConsumer {
		plan.HoldingConsumer = slowest.ID
	}
	return plan
}

// takeSnapshots adds the oldest snapshots to a plan, up to the first that is held.
func (p Policy) takeSnapshots(plan *Plan, h History, consumerNext int64) {
	writers, tags := p.writersOf(h), tagScan{tags: p.AutomaticTags, history: h}
	for i, id := range h.Snapshots {
		if plan.Hold = p.holdOn(h, i, consumerNext); plan.Hold != "" {
			return
		}
		if w, needed := writers.writerNeeding(i); needed && p.maxOverridesWriter(h, i) {
			plan.OverriddenWriters = append(plan.OverriddenWriters, w)
		} else if needed {
			plan.Hold, plan.HoldingWriter = HeldByWriter, w
			return
		}
		if tag, due := tags.dueOn(i); due && p.maxOverridesTag(h, i) {
			plan.OverriddenTag = cmp.Or(plan.OverriddenTag, tag)
		} else if due {
			plan.Hold, plan.HoldingTag = HeldByTag, tag
			return
		}
		plan.Snapshots = append(plan.Snapshots, id)
	}
}

// holdOn returns what keeps the snapshot at index i, or "". Its age is that of
// its successor, since readers could pick it up until then.
func (p Policy) holdOn(h History, i int, consumerNext int64) Hold {
	id, newest := h.Snapshots[i], h.Snapshots[len(h.Snapshots)-1]
	switch {
	case newest-id < max(p.Snapshots.Min, 1):
		return HeldByMinimum
	case newest-id < p.Snapshots.Max && !older(h.CommitTime(h.Snapshots[i+1]), p.Snapshots.OlderThan):
		return HeldByAge
	case id >= consumerNext && !p.ConsumersHoldOnlyChangelogs:
		return HeldByConsumer
	case p.CatalogKeepsFrom > 0 && id >= p.CatalogKeepsFrom:
		return HeldByCatalog
	case p.pastLimit(id, h.Snapshots[0]):
		return HeldByLimit
	}
	return ""
}

// changelogEnd returns the first of ids that stays a changelog, and what keeps it.
func (p Policy) changelogEnd(h History, ids []int64, newest, consumerNext int64) (int64, Hold) {
	if p.Keep.Changelogs {
		return 0, ""
	} else if p.DeleteAllChangelogs {
		return math.MaxInt64, ""
	}
	for i, id := range ids {
		switch {
		case newest-id < p.Changelogs.Min:
			return id, HeldByMinimum
		case i == len(ids)-1:
			return id, HeldAsNewest
		case id >= consumerNext:
			return id, HeldByConsumer
		case newest-id < p.Changelogs.Max && !older(h.CommitTime(id), p.Changelogs.OlderThan):
			return id, HeldByAge
		case p.pastLimit(id, ids[0]):
			return id, HeldByLimit
		}
	}
	return 0, ""
}

func (p Policy) pastLimit(id, oldest int64) bool {
	return id-oldest >= p.MaxDeletes || p.LastID != 0 && id > p.LastID
}

func older(t, cutoff time.Time) bool { return !t.IsZero() && t.UnixMilli() < cutoff.UnixMilli() }

// MayExpire reports whether the counts and consumers let a snapshot go. A plan
// is checked against it while it is carried out, since a rollback lowers newest and
// a consumer can appear. With no consumer, consumerNext is math.MaxInt64.
func (p Policy) MayExpire(id, newest, consumerNext int64) bool {
	return newest-id >= max(p.Snapshots.Min, 1) && (id < consumerNext || p.ConsumersHoldOnlyChangelogs)
}

// MayDrop is [Policy.MayExpire] for a commit's changelog.
func (p Policy) MayDrop(id, newest, consumerNext int64) bool {
	return p.DeleteAllChangelogs || id < consumerNext && (p.Changelogs == nil || newest-id >= p.Changelogs.Min)
}
