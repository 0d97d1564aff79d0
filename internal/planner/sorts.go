package planner

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sortedruns"
)

// maxRanges bounds the ranges of one sort, since each worker that reads holds rows for all.
const maxRanges = 1024

// errClusteredStream skips a table with incremental clustering in a stream.
var errClusteredStream error = compaction.Unsupported("it has clustering.incremental=true, and is clustered only by batch runs, as in Paimon; " +
	"compact it in a batch, or with maintain")

// sorts plans a table whose rows are sorted: a task for each partition, in the job's own order
// or by incremental clustering.
type sorts struct {
	*Planner
	order compaction.Order
	// picker is nil under the job's own order, which takes all files and leaves them in level 0.
	picker *sortedruns.ClusterPicker
	// partitions has the files that can be rewritten. No key ties the others to them.
	partitions map[string]sortedruns.Levels
}

// sorts returns nil if the table's files are merged without sorting.
func (p *Planner) sorts() (*sorts, error) {
	s := &sorts{Planner: p, order: p.table.Order, partitions: map[string]sortedruns.Levels{}}
	if !s.order.IsZero() {
		return s, s.order.Check(p.base.Schema)
	}
	if s.order = compaction.ClusteringOf(p.base.Schema.Options); s.order.IsZero() {
		return nil, nil
	}
	picker, err := sortedruns.ReadClusterPicker(p.base.Schema.Options)
	s.picker = &picker
	return s, err
}

// scan is [Planner.Scan]. The files of a partition may lie in any manifest, so no part
// leaves before all have been read.
func (s *sorts) scan(ctx context.Context) error {
	if err := s.findBusyPartitions(ctx); err != nil {
		return err
	}
	unknown, err := s.base.Table.LiveEntries(ctx, s.base.Snapshot, table.Filter{}, func(e paimon.Entry) error { return s.add(ctx, &e) })
	if err := cmp.Or(err, compaction.CheckKnown("manifest", unknown)); err != nil {
		return err
	}
	// Size is no reason to sort again.
	s.Survey.SmallBytes, s.Survey.Unmatched = 0, s.Unmatched.Parts()
	var shared []compaction.Task
	for _, partition := range slices.Sorted(maps.Keys(s.partitions)) {
		pick := s.pick(s.partitions[partition])
		if delete(s.partitions, partition); pick == nil {
			continue
		}
		task := s.task(partition, pick)
		if task.Sort.Ranges < 2 {
			shared = append(shared, task)
		} else if err := s.emit(compaction.Part{Table: s.table, Basis: s.Basis, Tasks: []compaction.Task{task}}); err != nil {
			return err
		}
	}
	return s.emitParts(shared)
}

func (s *sorts) add(ctx context.Context, e *paimon.Entry) error {
	s.count(e)
	reason, err := s.reasonToLeave(ctx, e, compaction.CheckSortedEntry)
	switch {
	case err != nil:
		return err
	case reason == "":
		s.partitions[string(e.Partition)] = append(s.partitions[string(e.Partition)], sortedruns.LevelFileOf(e))
	case s.picker == nil || e.File.Level == 0:
		s.Survey.Leave(reason, e.File.FileSize)
	}
	return nil
}

func (s *sorts) pick(files sortedruns.Levels) *sortedruns.Pick {
	switch {
	case s.picker == nil:
		return &sortedruns.Pick{Files: files}
	case s.config.Buckets.Is(compaction.Full):
		return s.picker.Full(files, func(f sortedruns.LevelFile) bool {
			return slices.Equal(s.schemas[f.SchemaID].clustering, s.order.Columns)
		})
	}
	pick := s.picker.Minor(files)
	for _, f := range files {
		if pick == nil && f.Level == 0 {
			s.Survey.Leave(compaction.LeftFewRuns, f.Bytes)
		}
	}
	return pick
}

func (s *sorts) task(partition string, pick *sortedruns.Pick) compaction.Task {
	task := compaction.Task{Partition: []byte(partition), Sort: &compaction.Sort{Order: s.order, OutputLevel: pick.OutputLevel}}
	for _, f := range pick.Files {
		task.Files, task.Sort.InputLevels = append(task.Files, f.File), append(task.Sort.InputLevels, f.Level)
	}
	target := s.base.Options.TargetBytes
	fits := s.config.RangeBytes <= 0 || max(target, task.Bytes()/maxRanges) <= s.config.RangeBytes
	if s.config.Spread > 1 && task.Bytes()/2 >= target && fits {
		// A range should make one file.
		task.Sort.Ranges = int(min((task.Bytes()+target/2)/target, maxRanges))
	}
	return task
}
