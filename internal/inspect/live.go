package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sortedruns"
)

// liveFiles tallies the live data files of one snapshot.
type liveFiles struct {
	schema      *paimon.Schema
	options     compaction.Options
	partitions  map[string]*partition
	compactable bool
	// buckets is nil unless the table has a primary key.
	buckets *liveBuckets
	// ordered is nil unless it is an append table whose buckets can be compacted.
	ordered map[compaction.BucketID][]compaction.BucketFile
	// clusters is nil unless it is a table that dredge clusters incrementally.
	clusters *sortedruns.ClusterPicker
}

type partition struct {
	health.Partition
	// candidates are the sizes of the small files that compaction can merge, and
	// created is that of the newest.
	candidates []int64
	created    int64
	// runs takes their place in a table that is clustered.
	runs sortedruns.Levels
}

func newLiveFiles(schema *paimon.Schema) (*liveFiles, error) {
	options, err := compaction.ReadOptions(schema.Options)
	if _, set := schema.Options["target-file-size"]; !set && len(schema.PrimaryKeys) > 0 {
		// Paimon's default for such a table is half that of an append table.
		options.SmallBytes /= 2
	}
	l := &liveFiles{
		schema: schema, options: options, partitions: map[string]*partition{},
		compactable: err == nil && compaction.CheckAppendTable(schema) == nil,
	}
	if l.compactable && compaction.IsBucketed(schema) {
		l.ordered = map[compaction.BucketID][]compaction.BucketFile{}
	} else if l.compactable && !compaction.ClusteringOf(schema.Options).IsZero() {
		l.clusters = new(sortedruns.ClusterPicker)
		*l.clusters, err = sortedruns.ReadClusterPicker(schema.Options)
		l.compactable = err == nil
	}
	return l, err
}

func createdAt(wallMillis int64, now time.Time) time.Time {
	return compaction.CreatedAt(&paimon.DataFile{CreationTimeMillis: &wallMillis}, now)
}

// add returns the name of the file's partition.
func (l *liveFiles) add(f file) string {
	p := l.partitions[f.partition]
	if p == nil {
		name, err := l.schema.PartitionPath([]byte(f.partition))
		if err != nil {
			name = fmt.Sprintf("%x", f.partition)
		}
		p = &partition{Partition: health.Partition{Name: name}}
		l.partitions[f.partition] = p
	}
	if l.buckets != nil {
		l.buckets.add(f)
	}
	if id := (compaction.BucketID{Partition: f.partition, Number: f.bucket}); l.ordered != nil {
		l.ordered[id] = append(l.ordered[id], compaction.BucketFile{
			File: compaction.File{Bytes: f.size, MinSequence: f.sequence}, Created: createdAt(f.created, time.Now()), Stays: !f.mergeableInOrder,
		})
	}
	if l.compactable && l.clusters != nil && (f.mergeable || f.level > 0) {
		p.runs = append(p.runs, sortedruns.LevelFile{
			File: compaction.File{Bytes: f.size, MinSequence: f.sequence}, MaxSequence: f.sequence + f.rows - 1, CreatedMillis: f.created, Level: f.level,
		})
	}
	if p.Count(f.size); f.size < l.options.SmallBytes {
		if p.Small.Count(f.size); l.compactable && l.ordered == nil && l.clusters == nil && f.mergeable {
			p.candidates, p.created = append(p.candidates, f.size), max(p.created, f.created)
		}
	}
	return p.Name
}

// describe counts what maintain would merge in a table that is left to it, and in any
// other what compact would.
func (l *liveFiles) describe(r *health.Report, now time.Time) {
	policy := compaction.PaimonPolicy
	if r.LeftToDredge {
		policy = compaction.TieredPolicy
	}
	r.SmallBytes, r.Bucketed = l.options.SmallBytes, compaction.IsBucketed(l.schema)
	inBuckets := map[string]int64{}
	picker := compaction.NeighbourPicker{Options: l.options, Policy: policy, Unordered: !compaction.KeepsOrder(l.schema.Options), Now: now}
	for id, files := range l.ordered {
		inBuckets[id.Partition] += int64(picker.Merged(files))
	}
	if l.buckets != nil {
		inBuckets = l.buckets.describe(l.schema, r)
	}
	for key, p := range l.partitions {
		age := now.Sub(createdAt(p.created, now))
		p.Mergeable = int64(policy.Merged(l.options, p.candidates, age)) + inBuckets[key]
		if l.clusters != nil {
			if pick := l.clusters.Minor(p.runs); pick != nil {
				p.Mergeable = int64(len(pick.Files))
			}
		}
		r.Gains.MergeableFiles += p.Mergeable
		if r.Live.Add(p.Amount); p.Small.Files > 0 {
			r.Partitions = append(r.Partitions, p.Partition)
		}
	}
	slices.SortFunc(r.Partitions, func(a, b health.Partition) int {
		return cmp.Or(cmp.Compare(b.Small.Files, a.Small.Files), cmp.Compare(a.Name, b.Name))
	})
}
