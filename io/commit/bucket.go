package commit

import (
	"errors"
	"slices"

	"github.com/lakedredge/dredge/io/vectors"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sortedruns"
)

// bucketChange marks a change as the compaction of a primary-key table's bucket.
type bucketChange struct {
	compaction.Bucket
	id compaction.BucketID
	// problem is why the rewrite failed, if it did.
	problem *compaction.Problem
}

// bucketChange is [rewrite.change] for a task that has a bucket.
func (r rewrite) bucketChange(basis compaction.Basis) Change {
	planned, done := r.Task.Bucket, r.Bucket
	c := Change{Kind: paimon.CommitCompact, Basis: basis, Dir: r.Dir, Columns: r.Columns}
	c.bucket = &bucketChange{Bucket: *planned, id: r.Task.BucketID(), problem: r.Problem}
	c.yields = planned.Yields
	if r.Problem != nil || done == nil {
		if c.Removed = r.inputs(); r.Problem == nil {
			c.bucket.problem = &compaction.Problem{Reason: "the rewrite does not say what becomes of the bucket's files"}
		}
		return c
	}
	entries := func(files []paimon.DataFile) (entries []paimon.Entry) {
		for _, f := range files {
			entries = append(entries, paimon.Entry{Partition: r.Task.Partition, Bucket: planned.Number, TotalBuckets: done.TotalBuckets, File: f})
		}
		return entries
	}
	upgraded := entries(done.Upgraded)
	c.Removed = append(entries(done.Rewritten), upgraded...)
	for i := range upgraded {
		upgraded[i].File.Level = planned.OutputLevel
	}
	c.Added, c.Changelog = append(entries(r.Outputs), upgraded...), entries(done.Changelog)
	c.IndexRemoved, c.IndexAdded = done.IndexRemoved, done.IndexAdded
	return c
}

// describeBucket completes the report of a bucket's task that was committed.
func (r rewrite) describeBucket(report *compaction.TaskReport) {
	b, done := &report.Bucket, r.Bucket
	report.Inputs, b.UpgradedFiles = compaction.Sizes{}, int64(len(done.Upgraded))
	var merged int64
	for i := range done.Rewritten {
		report.Inputs.Count(done.Rewritten[i].FileSize)
		merged += done.Rewritten[i].RowCount
	}
	for i := range r.Outputs {
		merged -= r.Outputs[i].RowCount
	}
	for i := range done.Changelog {
		b.ChangelogRows += done.Changelog[i].RowCount
	}
	if b.After.UnstreamedRows > 0 {
		b.After.UnstreamedRows -= merged
	}
	inLevel := len(r.Task.Files)
	if r.Task.Bucket.TopOnly {
		inLevel = r.Task.Bucket.Files
	}
	if len(r.Outputs) == 0 && len(done.Rewritten) == inLevel {
		b.After.SortedRuns-- // Every row was deleted.
	}
}

// bucketStates is what the open changes' buckets hold in the base.
type bucketStates struct {
	base    *Base
	meaning string
	upper   map[compaction.BucketID][]*paimon.Entry
	vectors map[compaction.BucketID][]paimon.IndexEntry
}

// bucketStates returns nil if no open change compacts a bucket.
func (tx *transaction) bucketStates(live netEntries) *bucketStates {
	if !slices.ContainsFunc(tx.open, func(p *pendingChange) bool { return p.bucket != nil }) {
		return nil
	}
	s := &bucketStates{
		base: tx.base, meaning: compaction.MeaningOf(tx.base.Schema),
		upper: map[compaction.BucketID][]*paimon.Entry{}, vectors: compaction.VectorsByBucket(tx.base.Vectors.Entries()),
	}
	for _, entries := range live {
		for _, e := range entries {
			if id := compaction.BucketOf(e.Entry); e.Kind == paimon.Add && e.File.Level > 0 {
				s.upper[id] = append(s.upper[id], e.Entry)
			}
		}
	}
	return s
}

// check accepts a change only if all of its bucket is as it was planned, but for new files
// of level 0. Live inputs are not enough: another compaction can have other inputs, and
// still move a record that this one looked up, or mark a row that this one copied.
func (s *bucketStates) check(p *pendingChange) error {
	b := p.bucket
	if b == nil {
		return nil
	}
	var levels sortedruns.Levels
	for _, e := range s.upper[b.id] {
		levels = append(levels, sortedruns.LevelFileOf(e))
	}
	if err := CheckBucket(b.Bucket, s.meaning, levels.Digest(s.vectors[b.id])); err != nil {
		return err
	} else if b.problem != nil {
		return errors.New(b.problem.Reason)
	}

	removed := map[vectors.DataFile]bool{}
	for i := range p.Removed {
		removed[keyOf(&p.Removed[i])] = true
	}
	var after []*paimon.DataFile
	for _, e := range s.upper[b.id] {
		if !removed[keyOf(e)] {
			after = append(after, &e.File)
		}
	}
	for i := range p.Added {
		after = append(after, &p.Added[i].File)
	}
	return s.base.rules.CheckLevels(s.base.Schema, after)
}

// CheckBucket gives a [Conflict] unless a bucket is as it was planned. It takes
// [compaction.MeaningOf] the newest schema, and the newest [sortedruns.Levels.Digest].
func CheckBucket(planned compaction.Bucket, schema, levels string) error {
	switch {
	case schema != planned.Schema:
		return Conflict("the table's schema or options have changed since it was planned")
	case levels != planned.Levels:
		return Conflict("another job has changed the bucket's levels or deletion vectors")
	}
	return nil
}
