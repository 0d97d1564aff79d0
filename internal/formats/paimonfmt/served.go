package paimonfmt

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
)

// rollbackWindow is how long a write is taken to last, as in orphan removal's default cutoff.
const rollbackWindow = 24 * time.Hour

// Served is the key, among a scope's settings, that marks a table which a REST catalog manages.
const Served = "served"

// CheckServed refuses such a table if its store would not show the server's roots. Some of the
// table's metadata must have been read already.
func CheckServed(t *table.Table, served bool) error {
	if served && !t.Store().Traits(t.Root()).Served {
		return errors.New("a REST catalog manages it, and the job's storage does not ask that; pass the store's config through catalog.Selection.Storage")
	}
	return nil
}

// CatalogKeepsFrom returns the oldest of a branch's snapshots that must stay because a REST
// catalog manages it, or 0. Some of the table's metadata must have been read already.
//
// A writer whose delete or update conflicts with a compaction has the server roll that back,
// for as long as the newest snapshot is one. So the snapshot beneath the newest compactions
// stays, unless no write can have begun before them. A snapshot that has no file stays as
// well, since there is no call to expire it.
func CatalogKeepsFrom(ctx context.Context, branch *table.Table, ids []int64, pendingCommits int, now time.Time) (from int64, _ error) {
	if !branch.Store().Traits(branch.Root()).Served || len(ids) == 0 {
		return 0, nil
	} else if pendingCommits > 0 {
		from = ids[len(ids)-1]
	}
	for _, id := range slices.Backward(ids) {
		s, err := branch.Snapshot(ctx, id)
		if err != nil && !errors.Is(err, store.ErrNotFound) { // If it is gone, a rollback may be under way.
			return 0, err
		} else if err == nil && (s.CommitKind != paimon.CommitCompact || now.Sub(s.Time()) > rollbackWindow) {
			break
		}
		from = max(id-1, 1)
	}
	// Those that have no file are the last.
	for _, id := range slices.Backward(ids[:len(ids)-1]) {
		entry, err := branch.Store().Stat(ctx, branch.SnapshotPath(id))
		if err != nil || sweep.KnownTime(entry.Modified) {
			return from, ignoreMissing(err)
		} else if from == 0 || id < from {
			from = id
		}
	}
	return from, nil
}
