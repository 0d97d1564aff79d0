package appendtest

import (
	"cmp"
	"slices"

	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// AppendToBucket commits a file for each count of fresh ids to a table with fixed buckets.
// It numbers the rows on from the bucket's highest number, as a writer that has just
// started does. edit may be nil.
func (a *Table) AppendToBucket(dt string, bucket int32, edit func(*paimon.Entry), counts ...int) {
	next, total := int64(0), must(must(a.LatestSchema(a.ctx)).Options.Bucket())
	if len(a.Snapshots()) > 0 {
		for _, e := range a.InOrder(dt, bucket) {
			next = max(next, e.File.MaxSequenceNumber+1)
		}
	}
	var entries []paimon.Entry
	for _, count := range counts {
		ids := make([]int64, count)
		for i := range ids {
			ids[i] = a.lastID.Add(1)
		}
		e := a.writeData(dt, bucket, ids)
		e.TotalBuckets, e.File.MinSequenceNumber, e.File.MaxSequenceNumber = int32(total), next, next+int64(count)-1
		if next += int64(count); edit != nil {
			edit(&e)
		}
		entries = append(entries, e)
	}
	a.Commit(paimon.CommitAppend, func(*paimon.Snapshot) []paimon.Entry { return entries })
}

// InOrder returns the live entries of a bucket in the order in which Paimon reads them.
func (a *Table) InOrder(dt string, bucket int32) []paimon.Entry {
	return sorted(slices.DeleteFunc(a.Live(dt), func(e paimon.Entry) bool { return e.Bucket != bucket }))
}

func sorted(entries []paimon.Entry) []paimon.Entry {
	slices.SortStableFunc(entries, func(a, b paimon.Entry) int { return cmp.Compare(a.File.MinSequenceNumber, b.File.MinSequenceNumber) })
	return entries
}

// BucketIDs returns the ids of each bucket in that order.
func (a *Table) BucketIDs() map[compaction.BucketID][]int64 {
	snapshot, ids := a.Latest(), map[compaction.BucketID][]int64{}
	vectors := a.Vectors(snapshot)
	for _, e := range sorted(a.liveIn(snapshot)) {
		for position, id := range a.readData(e) {
			if deleted := vectors[e.File.FileName]; deleted == nil || !deleted.ContainsInt(position) {
				ids[compaction.BucketOf(&e)] = append(ids[compaction.BucketOf(&e)], id)
			}
		}
	}
	return ids
}
