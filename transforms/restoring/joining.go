package restoring

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/internal/inspect"
	"github.com/lakedredge/dredge/io/audit"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
)

// withTrash reads some of the files that an expiry moved as if they were back.
type withTrash struct {
	store.Store
	trash string
	shows func(path string) bool
}

func orTrashed[T any](s withTrash, path string, read func(path string) (T, error)) (T, error) {
	value, err := read(path)
	if errors.Is(err, store.ErrNotFound) && s.shows(path) {
		return read(audit.InTrash(s.trash, path))
	}
	return value, err
}

func (s withTrash) Stat(ctx context.Context, path string) (store.Entry, error) {
	return orTrashed(s, path, func(path string) (store.Entry, error) { return s.Store.Stat(ctx, path) })
}

func (s withTrash) ReadFile(ctx context.Context, path string, limit int64) ([]byte, error) {
	return orTrashed(s, path, func(path string) ([]byte, error) { return s.Store.ReadFile(ctx, path, limit) })
}

func (s withTrash) ReadAt(ctx context.Context, path string, buf []byte, offset int64) (int, error) {
	return orTrashed(s, path, func(path string) (int, error) { return s.Store.ReadAt(ctx, path, buf, offset) })
}

func (t *expiredTable) view(shows func(path string) bool) *table.Table {
	return table.Open(withTrash{t.store, t.Trash, shows}, t.branch.Root()).Branch(t.branch.BranchName())
}

func everything(string) bool { return true }

// prepare chooses the roots that can come back. It fails if some are absent, and none can.
func (t *expiredTable) prepare(ctx context.Context) error {
	if t.branch == nil {
		return nil
	}
	snapshots, snapshotsErr := t.branch.SnapshotIDs(ctx)
	changelogs, changelogsErr := t.branch.ChangelogIDs(ctx)
	if err := cmp.Or(snapshotsErr, changelogsErr); err != nil {
		return err
	} else if len(snapshots) == 0 {
		return errors.New("it has no snapshot now, for the expired ones to be joined to")
	}
	present := map[health.RootKind][]int64{health.Snapshot: snapshots, health.Changelog: changelogs}
	var absent []expiredRoot
	for _, r := range t.roots {
		if _, found := slices.BinarySearch(present[r.Kind], r.ID); !found {
			absent = append(absent, r)
		} else if same, err := store.SameBytes(ctx, t.store, store.Target{Path: audit.InTrash(t.Trash, r.Path)}, r.Path); err == nil && !same {
			return fmt.Errorf("it has been rolled back since, and has another %s", r.Root)
		} else if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	if len(absent) == 0 {
		return nil
	}
	t.chooseUnbroken(absent, snapshots[0], changelogs)
	if err := t.keepWhole(ctx, everything); err != nil {
		return err
	} else if len(t.returning) == 0 {
		return errors.New(t.why)
	} else if newest := t.returning[0]; newest.Kind == health.Snapshot {
		return checkSuccession(ctx, t.view(everything), newest.ID)
	}
	return checkChangelogSuccession(ctx, t.view(everything), t.returning[0].ID)
}

// chooseUnbroken takes the absent roots as far as their ids run down from the branch's oldest.
func (t *expiredTable) chooseUnbroken(absent []expiredRoot, oldest int64, changelogs []int64) {
	for _, r := range absent {
		if r.Kind == health.Changelog && len(changelogs) > 0 {
			oldest = min(oldest, changelogs[0])
		}
		switch {
		case r.ID > oldest, r.ID == oldest && r.Kind == health.Snapshot:
			t.why = fmt.Sprintf("it has been rolled back since, so %s is no part of its history", r.Root)
			return
		case r.ID < oldest-1:
			t.why = fmt.Sprintf("its history starts at %d now, so %s would leave a gap; undo any later expiry first", oldest, r.Root)
			return
		}
		t.returning, oldest = append(t.returning, r), r.ID
	}
}

// keepWhole cuts the returning roots before the first that would not be whole.
func (t *expiredTable) keepWhole(ctx context.Context, fromTrash func(path string) bool) error {
	if len(t.returning) == 0 {
		return nil
	}
	roots := make([]health.Root, len(t.returning))
	for i, r := range t.returning {
		roots[i] = r.Root
	}
	n, why, err := inspect.CountWhole(ctx, inspect.Request{Run: t.env.Run, Workers: t.env.Workers(), Table: t.view(fromTrash)}, roots, func(path string) bool {
		return slices.ContainsFunc(t.lists, func(e audit.Event) bool { return e.Path == path })
	})
	if err == nil && n < len(roots) {
		t.returning, t.why = t.returning[:n], why+", and is not in this run's trash either"
		if !t.finished {
			t.why += "; this expiry did not finish, so undo the run that completed it, and then this one again"
		}
	}
	return err
}

// checkSuccession makes sure that the snapshot after id was committed on top of it. After
// a rollback the same id can belong to another history.
func checkSuccession(ctx context.Context, branch *table.Table, id int64) error {
	ours, oursErr := branch.Snapshot(ctx, id)
	next, nextErr := branch.Snapshot(ctx, id+1)
	if err := cmp.Or(oursErr, nextErr); err != nil {
		return err
	}
	manifests, _, oursErr := branch.Manifests(ctx, ours)
	base, _, nextErr := branch.ManifestList(ctx, next.BaseManifestList, next.BaseManifestListSize)
	if err := cmp.Or(oursErr, nextErr); err != nil {
		return err
	} else if slices.EqualFunc(manifests, base, func(a, b paimon.ManifestMeta) bool { return a.FileName == b.FileName }) {
		return nil
	}
	// That commit merged manifests, which must have left the same files.
	oursSum, oursErr := sumOfFiles(ctx, branch, manifests)
	baseSum, nextErr := sumOfFiles(ctx, branch, base)
	if err := cmp.Or(oursErr, nextErr); err != nil || oursSum == baseSum {
		return err
	}
	return fmt.Errorf("it has been rolled back since: its snapshot %d was not committed on top of the expired snapshot %d", id+1, id)
}

// checkChangelogSuccession goes by the record counts, since a changelog has no base
// manifests left to compare.
func checkChangelogSuccession(ctx context.Context, branch *table.Table, id int64) error {
	ours, oursErr := branch.Changelog(ctx, id)
	next, nextErr := branch.Snapshot(ctx, id+1)
	if errors.Is(nextErr, store.ErrNotFound) {
		next, nextErr = branch.Changelog(ctx, id+1)
	}
	if err := cmp.Or(oursErr, nextErr); err != nil || ours.TotalRecordCount == nil || next.TotalRecordCount == nil || next.DeltaRecordCount == nil {
		return err
	} else if *ours.TotalRecordCount+*next.DeltaRecordCount != *next.TotalRecordCount {
		return fmt.Errorf("it has been rolled back since: the record counts of its commit %d do not follow on from the expired changelog %d", id+1, id)
	}
	return nil
}

// sumOfFiles adds the fingerprints of the ADDs in some manifests, less those of the DELETEs.
func sumOfFiles(ctx context.Context, branch *table.Table, manifests []paimon.ManifestMeta) (sum uint64, _ error) {
	var identity []byte
	for _, meta := range manifests {
		_, err := branch.ScanManifest(ctx, meta, func(ref *table.FileRef) error {
			if identity = ref.AppendIdentity(identity[:0]); ref.Kind == paimon.Add {
				sum += format.Fingerprint(identity)
			} else {
				sum -= format.Fingerprint(identity)
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	return sum, nil
}
