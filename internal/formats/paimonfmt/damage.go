package paimonfmt

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
)

// Expiry refuses a table in which it sees damage, even damage that leaves the live
// files known: the snapshots that are due may be the only whole ones.

// LookForDamage returns what would make an expiry refuse a table as damaged, if it
// were to retain all of a branch's snapshots. It reads every root's manifests.
func LookForDamage(ctx context.Context, branch *table.Table, run string, workers int) (err error) {
	h := history{branch: branch}
	if h.Snapshots, err = branch.SnapshotIDs(ctx); err != nil {
		return err
	} else if err := h.checkGaps(ctx, retention.Policy{Keep: retention.Keep{Snapshots: true}}); err != nil {
		return err
	}
	m := &marking{table: table.Open(branch.Store(), branch.Root()), workers: workers, memo: newMemo(), examined: branch.BranchName()}
	req := format.MarkRequest{Request: format.Request{Run: run, Workers: workers}, Mode: sweep.Mentioned}
	m.walker = newWalker(m.table, req, m.Manifests, func([]uint64) {})
	return m.run(ctx)
}

// checkGaps refuses a branch that has lost a snapshot from among those that it
// retains. A gap that follows a snapshot which is due closes as that one goes, in
// this run or, past the limit of one run, in a later one.
func (h *history) checkGaps(ctx context.Context, policy retention.Policy) error {
	policy.MaxDeletes, policy.LastID = retention.Unlimited, 0
	for i := len(h.Snapshots) - 1; i > 0; i-- {
		before, after := h.Snapshots[i-1], h.Snapshots[i]
		if after == before+1 {
			continue
		} else if len(policy.Decide(h.History).Snapshots) >= i {
			return nil
		}
		if gap, err := h.isGap(ctx, before, after); err != nil {
			return err
		} else if gap {
			return fmt.Errorf("it is damaged: its snapshots jump from %d to %d, and both are retained; restore those between, or roll back", before, after)
		}
	}
	return nil
}

// isGap looks again, since a listing can miss what is committed, expired or rolled
// back while it runs.
func (h *history) isGap(ctx context.Context, before, after int64) (bool, error) {
	for _, id := range []int64{before + 1, before, after} {
		_, err := h.branch.Store().Stat(ctx, h.branch.SnapshotPath(id))
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return false, err
		} else if listed := id != before+1; listed != (err == nil) {
			return false, nil
		}
	}
	return true, nil
}

// lookForDamage examines the branch whose snapshots expire. If a retained snapshot
// lacks metadata, it reads the expiring ones for judgeMissing: an earlier expiry
// would have taken theirs first.
func (m *marking) lookForDamage(ctx context.Context, view *branchView) error {
	lacking := false
	for _, r := range view.snapshots {
		if r.snapshot == nil {
			continue
		}
		if _, found := slices.BinarySearch(view.schemas, r.snapshot.SchemaID); !found {
			view.addProblem("it is damaged: %q needs %q, which is missing", r.path, view.table.SchemaPath(r.snapshot.SchemaID))
			return nil
		}
		lacking = lacking || !r.whole()
	}
	if !lacking {
		return nil
	}
	if err := loadRoots(ctx, view.expiring, m.workers); err != nil {
		return err
	}
	view.expiring = slices.DeleteFunc(view.expiring, func(r *root) bool { return r.snapshot == nil })
	probe := &walker{
		table: m.table, mode: sweep.Mentioned, run: m.walker.run, workers: m.workers, use: func([]uint64) {},
		done: map[digest]bool{}, reading: map[digest]func() error{},
	}
	return probe.walk(ctx, view.expiring)
}
