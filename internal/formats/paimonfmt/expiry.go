package paimonfmt

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/lakedredge/dredge/internal/formats"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
)

func init() { format.Register(ExpiryName, expiry{}) }

// expiry is the format of a scope that carries an [Order].
type expiry struct{ rules }

var _ formats.Expirer = expiry{}

// Survey has nothing to say, since Candidates takes the place of a walk.
func (expiry) Survey(context.Context, format.Request) (format.Survey, error) {
	return format.Survey{}, nil
}

func (expiry) Mark(ctx context.Context, req format.MarkRequest, use func([]uint64)) (format.Marked, error) {
	order, err := orderOf(req.Scope)
	if err != nil {
		return format.Marked{}, err
	}
	return mark(ctx, req, order, use)
}

// leaveOut takes from a round's view of the order's branch the roots that may
// still expire. It returns the keys of the roots and consumers that must stay,
// which are their paths.
//
// Only an unbroken run of the oldest roots may go, each with the content that the
// order knew, and only as far as the newest snapshot, consumers, writers and due tags now allow.
// A rollback lowers LATEST and then deletes from the newest down, so the snapshot
// that the hint names stays, however many follow it.
func (o *Order) leaveOut(ctx context.Context, view *branchView, notes *sweep.Notes) (stay []string, err error) {
	consumers, err := view.table.Consumers(ctx)
	if err != nil {
		return nil, err
	}
	next := int64(math.MaxInt64)
	for _, c := range consumers {
		if !slices.ContainsFunc(o.Plan.Consumers, func(idle retention.Consumer) bool { return idle.ID == c.ID && idle.Version == c.Version }) {
			next, stay = min(next, c.Next), append(stay, view.table.ConsumerPath(c.ID))
		}
	}
	o.PendingTags.applyTo(view)
	var expiring []*root
	if n := len(view.snapshots); n > 0 && view.snapshots[n-1].snapshot != nil {
		newest := view.snapshots[n-1].snapshot.ID
		view.changelogs, _ = cutOldest(view.changelogs, o.Changelogs, func(id int64) bool { return o.Policy.MayDrop(id, newest, next) })
		held, why := o.firstHeld(view)
		view.snapshots, expiring = cutOldest(view.snapshots, o.Snapshots, func(id int64) bool {
			if id == held {
				notes.Add(why)
				return false
			}
			if id == view.latest && id != newest {
				notes.Add(sweep.Note{
					Code: sweep.NoteStaleHint, Path: view.table.HintPath(table.LatestSnapshotHint),
					Message: fmt.Sprintf("snapshot %d and those after it stay, since the hint names it, as during a rollback; the next commit corrects a stale hint", id),
				})
				return false
			}
			return o.Policy.MayExpire(id, newest, next) && (o.demotes(id) || o.Policy.MayDrop(id, newest, next))
		})
	}
	for _, r := range slices.Concat(view.snapshots, view.changelogs) {
		if r.snapshot != nil || r.damage != nil {
			stay = append(stay, r.path)
		}
	}
	for _, r := range expiring {
		view.expiring = append(view.expiring, newRoot(view.table, r.rootName))
		if r.Kind = changelogRoot; o.demotes(r.snapshot.ID) {
			view.changelogs = append(view.changelogs, r)
		}
	}
	return stay, nil
}

// firstHeld returns the oldest snapshot that a writer or a due tag needs in the branch as it now is, or 0.
func (o *Order) firstHeld(view *branchView) (id int64, why sweep.Note) {
	byID, byName := map[int64]*paimon.Snapshot{}, map[string]*paimon.Snapshot{}
	h := retention.History{
		Snapshot: func(id int64) *paimon.Snapshot { return byID[id] },
		TagNames: func() []string { return slices.Collect(maps.Keys(byName)) },
		Tag:      func(name string) *paimon.Snapshot { return byName[name] },
	}
	for _, r := range view.snapshots {
		h.Snapshots, byID[r.ID] = append(h.Snapshots, r.ID), r.snapshot
	}
	for _, r := range view.tags {
		if r.snapshot != nil {
			byName[r.Tag] = r.snapshot
		}
	}
	writer, forWriter := o.Policy.HoldingWriter(h)
	if tag, due := o.Policy.HoldingTag(h); due && (!forWriter || tag.Snapshot < writer.Snapshot) {
		return tag.Snapshot, sweep.Note{Code: sweep.NoteDueTag, Message: fmt.Sprintf(
			"snapshot %d and those after it stay, since the automatic tag %q has become due on it", tag.Snapshot, tag.Name)}
	}
	return writer.Snapshot, sweep.Note{Code: sweep.NoteStoppedWriter, Message: fmt.Sprintf(
		"snapshot %d and those after it stay, since it has become the last of the streaming writer %q", writer.Snapshot, writer.User)}
}

// cutOldest splits roots after the last that may go. One that has vanished ends
// nothing, and stays in the view to call for another round.
func cutOldest(roots []*root, ordered map[int64]digest, mayGo func(id int64) bool) (kept, cut []*root) {
	for i, r := range roots {
		switch {
		case r.snapshot == nil && r.damage == nil:
			kept = append(kept, r)
		case r.snapshot != nil && ordered[r.snapshot.ID] == r.digest && mayGo(r.snapshot.ID):
			cut = append(cut, r)
		default:
			return append(kept, roots[i:]...), cut
		}
	}
	return kept, cut
}

func (o *Order) demotes(id int64) bool {
	_, found := slices.BinarySearch(o.Plan.Demoted, id)
	return found
}
