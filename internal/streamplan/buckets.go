package streamplan

import (
	"cmp"
	"slices"
	"time"

	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/sortedruns"
)

// Keyed is what a [Cursor] holds only for a table that is planned by buckets.
type Keyed struct {
	// Is says that the last round found the table to have a primary key.
	Is bool
	// Other is read on from round to round. It outlasts the snapshot that it was seen in.
	Other compaction.OtherCompactor
	// Outgrown says that a bucket has shown that the writers do not compact. Our own
	// work removes that evidence, so it holds until another compactor turns up.
	Outgrown bool
	// Declined is the snapshot in which a scan found no such bucket, under DeclinedSchema.
	Declined       compaction.Basis
	DeclinedSchema int64
}

// SetKind says at the start of a round what kind the table is, since it may have been replaced.
func (t *Table) SetKind(keyed, bucketed bool) {
	if t.Keyed.Is = keyed; !keyed && !bucketed {
		t.Keyed, t.Buckets = Keyed{}, nil
	}
}

// heldBuckets returns a test for the buckets that are in flight or back off. No second
// task is planned for a bucket in flight: it would rest on levels that are about to change.
func (f *Files) heldBuckets() func(compaction.BucketID) bool {
	inFlight := map[string]bool{}
	for task := range f.tasksInFlight {
		inFlight[task.unit()] = true
	}
	return func(id compaction.BucketID) bool {
		unit := task{Partition: id.Partition, Keyed: true, Bucket: id.Number}.unit()
		return inFlight[unit] || !f.Backoffs[unit].Until.IsZero()
	}
}

// Touch makes a bucket due, since it may have changed.
func (r *Round) Touch(id compaction.BucketID, now time.Time) {
	if wait := r.t.Buckets[id]; wait.Due.IsZero() || wait.Due.After(now) {
		wait.Due = now
		put(&r.t.Buckets, id, wait)
	}
}

// DueBuckets returns those to pick from, the longest due first, so that no bucket starves.
func (r *Round) DueBuckets(now time.Time) (ids []compaction.BucketID) {
	held := r.t.heldBuckets()
	for id, wait := range r.t.Buckets {
		if !wait.Due.IsZero() && !wait.Due.After(now) && !held(id) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, func(a, b compaction.BucketID) int {
		return cmp.Or(r.t.Buckets[a].Due.Compare(r.t.Buckets[b].Due), a.Compare(b))
	})
	return ids
}

// AddBucket takes what was picked from a bucket that is due: its tasks, and what to wait
// for after them. A task is never split. If there is no room for one, the bucket stays due.
func (r *Round) AddBucket(id compaction.BucketID, tasks []compaction.Task, next sortedruns.Wait) {
	for _, task := range tasks {
		if r.full || !r.place(task) {
			return
		}
	}
	if delete(r.t.Buckets, id); next != (sortedruns.Wait{}) {
		put(&r.t.Buckets, id, next)
	}
}

// nextDueBucket returns when the first bucket that can be planned falls due, or zero.
func (f *Files) nextDueBucket() (first time.Time) {
	held := f.heldBuckets()
	for id, wait := range f.Buckets {
		if !wait.Due.IsZero() && (first.IsZero() || wait.Due.Before(first)) && !held(id) {
			first = wait.Due
		}
	}
	return first
}
