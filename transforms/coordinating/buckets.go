package coordinating

import (
	"context"
	"errors"
	"time"

	"github.com/lakedredge/dredge/internal/bucketfiles"
	"github.com/lakedredge/dredge/internal/planner"
	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/model/compaction"
)

// planBuckets is a round of a table with buckets. The deltas only say which buckets to look
// at. Their files are read from the newest snapshot, so the state does not grow with the table.
func (r *reader) planBuckets(ctx context.Context, b *planner.Buckets, name string, now time.Time, interval time.Duration) error {
	if err := b.Admit(ctx, &r.Keyed.Other); err != nil {
		r.Keyed.Outgrown = r.Keyed.Outgrown && !r.Keyed.Other.Active(now)
		return err
	}
	entries, err := r.deltaEntries(ctx)
	if errors.Is(err, errScan) {
		err = r.scanBuckets(ctx, b, name, now)
	} else if err == nil {
		r.ApplyDeltas(entries, r.planner.Coordinator)
		for i := range entries {
			r.round.Touch(compaction.BucketOf(&entries[i]), now)
		}
		err = b.Read(ctx, runstate.Get[bucketfiles.Reader](r.env.Run, ""), r.round.DueBuckets(now))
	}
	if err != nil {
		return err
	}
	if r.LastRead == 0 {
		interval = 0 // Nobody knows for how many polls the files have waited before this job began.
	}
	for _, id := range r.round.DueBuckets(now) {
		tasks, next, err := b.Next(id, interval, r.Buckets[id], r.Quarantined)
		if err != nil {
			return err
		}
		r.round.AddBucket(id, tasks, next)
	}
	for _, o := range b.Obstacles {
		r.WarnOnce("some buckets are not compacted, since they have a file that cannot be rewritten: "+o.Reason, "file", o.Name)
	}
	return nil
}

func (r *reader) scanBuckets(ctx context.Context, b *planner.Buckets, name string, now time.Time) error {
	state, unproven := &r.Keyed, b.NeedsEvidence() && !r.Keyed.Outgrown
	if unproven && state.Declined == b.Basis && state.DeclinedSchema == r.base.Schema.ID {
		return b.WritersCompact()
	}
	r.countScan(name)
	ids, err := b.ReadAll(ctx)
	if err != nil && unproven {
		return planner.Unproven(err)
	} else if err != nil {
		return err
	}
	if unproven {
		if state.Outgrown = b.Outgrown(); !state.Outgrown {
			state.Declined, state.DeclinedSchema = b.Basis, r.base.Schema.ID
			return b.WritersCompact()
		}
	}
	for _, id := range ids {
		r.round.Touch(id, now)
		for _, name := range b.Names(id) {
			r.round.SeeLive(id.Partition, name)
		}
	}
	r.endScan()
	return nil
}
