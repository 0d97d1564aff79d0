package inspect

import (
	"cmp"
	"time"

	"github.com/lakedredge/dredge/internal/mergetree"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sortedruns"
)

// liveBuckets tallies the buckets of a primary-key table in one snapshot.
type liveBuckets struct {
	picker  sortedruns.Picker
	buckets map[compaction.BucketID]*liveBucket
	// obstacle says why compaction is not advised for any of them, or is nil.
	obstacle error
}

type liveBucket struct {
	sortedruns.Census
	files, rows int64
	unsupported bool
}

func (b *branch) otherCompactor() (other compaction.OtherCompactor) {
	for _, r := range b.snapshots {
		other.See(r.snapshot)
	}
	return other
}

func newLiveBuckets(b *branch, now time.Time) (*liveBuckets, error) {
	schema := b.latestSchema()
	rules, rulesErr := mergetree.ReadRules(schema)
	_, otherErr := compaction.BucketPolicy{}.Admit(b.otherCompactor(), rules.Lookup, now)
	picker, err := sortedruns.ReadPicker(schema)
	if err != nil {
		return nil, err
	}
	return &liveBuckets{picker, map[compaction.BucketID]*liveBucket{}, cmp.Or(otherErr, compaction.CheckKeyedTable(schema), rulesErr)}, nil
}

func (l *liveBuckets) add(f file) {
	id := compaction.BucketID{Partition: f.partition, Number: f.bucket}
	b := l.buckets[id]
	if b == nil {
		b = &liveBucket{}
		l.buckets[id] = b
	}
	b.Count(f.level, f.rows)
	b.files, b.rows, b.unsupported = b.files+1, b.rows+f.rows, b.unsupported || !f.mergeableInBucket
}

// describe returns, by partition, the files of the buckets that are worth compacting.
func (l *liveBuckets) describe(schema *paimon.Schema, r *health.Report) (mergeable map[string]int64) {
	backlogs, mergeable := make(map[compaction.BucketID]compaction.Backlog, len(l.buckets)), map[string]int64{}
	for id, b := range l.buckets {
		backlog := l.picker.Backlog(b.Census)
		if id.Number == paimon.PostponeBucket {
			backlog.HiddenRows = b.rows
		}
		due := backlog.HiddenRows+backlog.UnstreamedRows > 0 || l.picker.Overdue(backlog)
		if backlogs[id] = backlog; due && l.obstacle == nil && !b.unsupported {
			r.Gains.DueBuckets++
			mergeable[id.Partition] += b.files
		}
	}
	r.Buckets = compaction.SurveyBuckets(schema, backlogs)
	return mergeable
}
