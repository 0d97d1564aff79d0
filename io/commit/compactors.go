package commit

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// OtherCompactor brings what is known of a table's other compactors up to b's snapshot.
// It reads back from there to the first of these: such a compaction, the snapshot that
// was last read, one that is too old to matter, and the start of the history.
func (b *Base) OtherCompactor(ctx context.Context, known compaction.OtherCompactor, now time.Time, workers int) (compaction.OtherCompactor, error) {
	found, last := known, known.Read
	found.Read = compaction.BasisOf(b.Snapshot)
	// After a rollback, the snapshot with the id that was last read is another.
	ends := func(s *paimon.Snapshot) bool {
		return s == nil || s.ID == last.SnapshotID && compaction.BasisOf(s) == last || found.See(s) || now.Sub(s.Time()) >= compaction.ActiveFor
	}
	snapshots := []*paimon.Snapshot{b.Snapshot}
	for next := b.Snapshot.ID - 1; !slices.ContainsFunc(snapshots, ends) && next > 0; next -= int64(len(snapshots)) {
		count := min(int64(2*len(snapshots)), int64(max(workers, 1)), next)
		if next >= last.SnapshotID {
			count = min(count, next-last.SnapshotID+1)
		}
		snapshots = make([]*paimon.Snapshot, count)
		err := par.Each(ctx, workers, len(snapshots), func(ctx context.Context, i int) (err error) {
			if snapshots[i], err = b.Table.Snapshot(ctx, next-int64(i)); errors.Is(err, store.ErrNotFound) {
				return nil
			}
			return err
		})
		if err != nil {
			return known, err
		}
	}
	return found, nil
}

// yieldToOthers drops the changes that yield to another compactor, if one has turned up
// since they were planned. It may already hold their buckets, though it changed others.
func (tx *transaction) yieldToOthers(ctx context.Context) error {
	return tx.check(ctx, 1, func(ctx context.Context, p *pendingChange) (err error) {
		if !p.yields {
			return nil
		}
		now, branch := time.Now(), tx.base.Table.BranchRoot()
		other := tx.others[branch]
		if other.Read.SnapshotID <= p.Basis.SnapshotID {
			other = compaction.OtherCompactor{Read: p.Basis}
		}
		if other, err = tx.base.OtherCompactor(ctx, other, now, tx.config.Workers); err != nil {
			return err
		}
		if tx.others[branch] = other; other.Active(now) && other.SnapshotID > p.Basis.SnapshotID {
			return conflictf("another compactor has turned up: %s", other)
		}
		return nil
	})
}
