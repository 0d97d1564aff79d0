package paimonfmt

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
)

// pendingTags are the changes that a dry run takes for made.
type pendingTags struct {
	// Deleted gives each tag's content, and Created each tag's snapshot.
	Deleted map[string]digest `json:",omitempty"`
	Created map[string]int64  `json:",omitempty"`
}

func pendingTagsOf(edits []action.Edit) pendingTags {
	p := pendingTags{Deleted: map[string]digest{}, Created: map[string]int64{}}
	for _, e := range edits {
		_, created := p.Created[e.Name]
		switch {
		case e.Kind == action.EditCreateTag:
			p.Created[e.Name] = e.Snapshot
		case e.Kind == action.EditDeleteTag && created:
			delete(p.Created, e.Name)
		case e.Kind == action.EditDeleteTag:
			p.Deleted[e.Name] = digestOf([]byte(e.Content))
		}
	}
	return p
}

// PendingSnapshot stands, in a dry run, for one that dredge would commit after newest.
func PendingSnapshot(newest *paimon.Snapshot, id int64, at time.Time) *paimon.Snapshot {
	s := *newest
	s.ID, s.TimeMillis, s.CommitUser = id, at.UnixMilli(), paimon.DredgeUserPrefix
	return &s
}

// applyTo changes a round's view, whose roots have been read.
func (p pendingTags) applyTo(view *branchView) {
	view.tags = slices.DeleteFunc(view.tags, func(r *root) bool {
		content, deleted := p.Deleted[r.Tag]
		return deleted && (r.damage != nil || r.digest == content)
	})
	for name, id := range p.Created {
		if i := slices.IndexFunc(view.snapshots, func(r *root) bool { return r.ID == id }); i >= 0 {
			tag := *view.snapshots[i]
			tag.Kind, tag.Tag = tagRoot, name
			view.tags = append(view.tags, &tag)
		} else if n := len(view.snapshots); n > 0 && view.snapshots[n-1].snapshot != nil && id > view.snapshots[n-1].ID {
			tag := *view.snapshots[n-1]
			tag.Kind, tag.Tag, tag.snapshot = tagRoot, name, PendingSnapshot(tag.snapshot, id, time.Now())
			view.tags = append(view.tags, &tag)
		}
	}
}

// useTags lets a policy read the branch's tags, each once.
func (h *history) useTags(ctx context.Context, pending pendingTags) {
	var (
		names  []string
		listed bool
		read   = map[string]*paimon.Snapshot{}
	)
	h.TagNames = func() []string {
		if !listed {
			found, err := h.branch.TagNames(ctx)
			found = slices.DeleteFunc(found, func(name string) bool { _, deleted := pending.Deleted[name]; return deleted })
			names, listed = slices.AppendSeq(found, maps.Keys(pending.Created)), true
			h.fail(err)
		}
		return names
	}
	h.Tag = func(name string) *paimon.Snapshot {
		if id, created := pending.Created[name]; created && slices.Contains(h.Snapshots, id) {
			return h.root(ctx, id)
		} else if n := len(h.Snapshots); created && n > 0 && id > h.Snapshots[n-1] {
			if newest := h.root(ctx, h.Snapshots[n-1]); newest != nil {
				return PendingSnapshot(newest, id, time.Now())
			}
		} else if _, known := read[name]; !known {
			tag, err := h.branch.Tag(ctx, name)
			read[name] = tag
			h.fail(ignoreMissing(err))
		}
		return read[name]
	}
}

// addDeletedTags orders the files of those tags to go that may have some of their own.
// One that is damaged names none, and leaves them to orphan removal.
func (o *Order) addDeletedTags(ctx context.Context, h *history, edits []action.Edit) {
	for _, e := range edits {
		tag, err := paimon.ParseSnapshot([]byte(e.Content))
		if e.Kind != action.EditDeleteTag || err != nil || slices.Contains(o.Tags, e.Content) {
			continue
		}
		if slices.Contains(h.Snapshots, tag.ID) {
			if s := h.root(ctx, tag.ID); s != nil && s.BaseManifestList == tag.BaseManifestList {
				continue // They go when the snapshot does.
			}
		}
		// The lists go last, so without one an earlier pass has finished.
		if _, err := h.branch.Store().Stat(ctx, h.branch.ManifestPath(tag.BaseManifestList)); err != nil {
			h.fail(ignoreMissing(err))
			continue
		}
		o.Tags, o.Plan.DeletedTags = append(o.Tags, e.Content), append(o.Plan.DeletedTags, e.Name)
	}
}

// readDeletedTags returns the order's tags as roots that have no file.
func (n *candidateSearch) readDeletedTags(ctx context.Context) ([]*expiringRoot, error) {
	tags := make([]*expiringRoot, len(n.order.Tags))
	return tags, par.Each(ctx, n.walker.workers, len(tags), func(ctx context.Context, i int) error {
		tags[i] = &expiringRoot{root: root{
			rootName: rootName{Branch: n.order.Branch, Kind: tagRoot},
			read:     func(context.Context) (*paimon.Snapshot, error) { return paimon.ParseSnapshot([]byte(n.order.Tags[i])) },
		}}
		return n.readRoot(ctx, tags[i])
	})
}

// heldBytes sizes the data files that would go but for the tag that holds a plan: those
// that the successors of the held snapshots removed. Some may be another root's too.
func (h *history) heldBytes(ctx context.Context, policy retention.Policy, plan retention.Plan) (total int64, _ error) {
	policy.AutomaticTags, policy.MaxDeletes, policy.LastID = nil, retention.Unlimited, 0
	var removing []*paimon.Snapshot
	for i := range policy.Decide(h.History).Snapshots {
		if s := h.root(ctx, h.Snapshots[i+1]); i >= len(plan.Snapshots) && s != nil && s.CommitKind != paimon.CommitAppend {
			removing = append(removing, s)
		}
	}
	sizes := make([]int64, len(removing))
	err := par.Each(ctx, h.workers, len(removing), func(ctx context.Context, i int) (err error) {
		if sizes[i], err = removedBytes(ctx, h.branch, removing[i]); errors.Is(err, store.ErrNotFound) {
			return nil // another job is expiring it
		}
		return err
	})
	for _, size := range sizes {
		total += size
	}
	return total, err
}

func removedBytes(ctx context.Context, branch *table.Table, s *paimon.Snapshot) (total int64, _ error) {
	metas, _, err := branch.ManifestList(ctx, s.DeltaManifestList, s.DeltaManifestListSize)
	if err != nil {
		return 0, err
	}
	removed := map[digest]int64{}
	for _, meta := range metas {
		if meta.NumDeletedFiles == 0 && len(removed) == 0 {
			continue
		}
		_, err := branch.ScanManifest(ctx, meta, func(ref *table.FileRef) error {
			// A file that moves to another level is removed and added again.
			if key := digestOf(slices.Concat(ref.Partition, ref.Name)); ref.Kind == paimon.Delete {
				removed[key] = ref.Size
			} else {
				delete(removed, key)
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	for _, size := range removed {
		total += size
	}
	return total, nil
}
