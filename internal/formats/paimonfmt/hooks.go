package paimonfmt

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/lakedredge/dredge/internal/formats"
	"github.com/lakedredge/dredge/internal/hint"
	"github.com/lakedredge/dredge/internal/waits"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
)

func (expiry) Hooks(req format.Request) (formats.ExpiryHooks, error) {
	order, err := orderOf(req.Scope)
	if err != nil {
		return nil, err
	}
	r := &hooks{order: order, branch: table.Open(req.Store, req.Scope.Root).Branch(order.Branch), demoted: map[string]int64{}}
	for _, id := range order.Plan.Demoted {
		r.demoted[r.branch.SnapshotPath(id)] = id
	}
	return r, nil
}

// hooks keep a branch's changelogs and hints in step with its snapshots.
type hooks struct {
	order   *Order
	branch  *table.Table
	demoted map[string]int64
	// hintChecked is set before the first changelog goes.
	hintChecked bool
}

func (r *hooks) Before(ctx context.Context, file sweep.File) error {
	if id, ok := r.demoted[file.Path]; ok {
		return r.demote(ctx, id)
	}
	// Java believes a LATEST hint without looking for the file that it names.
	if ids := r.order.Plan.Changelogs; len(ids) > 0 && file.Kind == sweep.KindChangelog && !r.hintChecked {
		r.hintChecked = true
		// With the last changelog gone, no later run would have a reason to mend this one.
		if r.order.Policy.DeleteAllChangelogs {
			if err := store.Remove(ctx, r.branch.Store(), r.branch.HintPath(table.EarliestChangelogHint)); err != nil {
				return err
			}
		}
		if latest, err := r.branch.Hint(ctx, table.LatestChangelogHint); err != nil || latest <= ids[len(ids)-1] || r.order.Policy.DeleteAllChangelogs {
			return store.Remove(ctx, r.branch.Store(), r.branch.HintPath(table.LatestChangelogHint))
		}
	}
	return nil
}

func (r *hooks) demote(ctx context.Context, id int64) error {
	s, err := r.branch.Snapshot(ctx, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil // another expiry was first
	case err != nil:
		return err
	case digestOf(s.Raw) != r.order.Snapshots[id]:
		return replacedError(id)
	}
	if err := r.branch.Store().WriteFile(ctx, r.branch.ChangelogPath(id), s.Raw, store.Overwrite); err != nil {
		return err
	}
	// Java looks past a stale hint while the ids follow on, so the last one will do.
	if err := r.withdrawIfLate(ctx, s); err != nil || id != r.order.Plan.Demoted[len(r.order.Plan.Demoted)-1] {
		return err
	}
	return hint.Refresh(ctx, r.branch, table.LatestChangelogHint)
}

func replacedError(id int64) error {
	return fmt.Errorf("snapshot %d was replaced while it expired; run again", id)
}

// withdrawIfLate removes a changelog that we wrote after another expiry or a rollback
// had disposed of its id. The hints would otherwise lead streams to it.
func (r *hooks) withdrawIfLate(ctx context.Context, s *paimon.Snapshot) error {
	ctx, cancel := waits.WithGrace(ctx)
	defer cancel()
	withdraw := func() error { return store.Remove(ctx, r.branch.Store(), r.branch.ChangelogPath(s.ID)) }
	now, err := r.branch.Snapshot(ctx, s.ID)
	if err == nil && !bytes.Equal(now.Raw, s.Raw) {
		return errors.Join(replacedError(s.ID), withdraw())
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if earliest, err := r.branch.Hint(ctx, table.EarliestChangelogHint); err == nil && earliest > s.ID {
		return withdraw()
	}
	// A snapshot becomes a changelog before it goes, so this order misses no successor.
	for _, path := range []string{r.branch.SnapshotPath(s.ID + 1), r.branch.ChangelogPath(s.ID + 1)} {
		if _, err := r.branch.Store().Stat(ctx, path); !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return withdraw()
}

// After takes the hints from listings, so they are right however far the run got.
func (r *hooks) After(ctx context.Context) error {
	if len(r.order.Snapshots)+len(r.order.Changelogs) == 0 { // only deleted tags' files went
		return nil
	}
	err := hint.Refresh(ctx, r.branch, table.EarliestSnapshotHint)
	if r.order.Policy.Changelogs == nil {
		return err
	}
	return errors.Join(err, hint.Refresh(ctx, r.branch, table.LatestChangelogHint), hint.Refresh(ctx, r.branch, table.EarliestChangelogHint))
}
