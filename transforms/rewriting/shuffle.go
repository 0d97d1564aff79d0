package rewriting

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"runtime"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/cespare/xxhash/v2"
	"github.com/google/uuid"

	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/internal/lanes"
	"github.com/lakedredge/dredge/transforms/internal/parts"
	"github.com/lakedredge/dredge/transforms/internal/wire"
)

func init() {
	wire.Register[sortShare]()
	wire.Register[sortBatch]()
	beam.RegisterDoFn(findLargeSortsFn)
	beam.RegisterDoFn(&sampleFn{})
	beam.RegisterDoFn(&readShareFn{})
	beam.RegisterDoFn(&writeRangeFn{})
	beam.RegisterDoFn(&collectSortFn{})
}

// shareBytes bounds what one bundle reads, and so what a retry reads again.
const shareBytes = 1 << 30

// SortLarge is [Rewrite] for the sorts that planning has cut into ranges, as it does for a
// large partition on a cluster. It samples each, shuffles batches of its rows by range, and
// writes the ranges on different workers. The parts must be bounded. It returns the other
// parts for Rewrite, which without it would sort such a partition on one worker.
//
// PCollection<compaction.Part> -> PCollection<compaction.Part>, PCollection<compaction.Rewritten>
func SortLarge(s beam.Scope, env transforms.Env, planned beam.PCollection, params Params) (others, rewritten beam.PCollection, _ error) {
	if err := params.check("rewriting.SortLarge", env, planned); err != nil {
		return others, rewritten, err
	}
	s = s.Scope("rewriting.SortLarge")
	step := sortStep{Env: env, Params: params}
	others, large := beam.ParDo2(s, findLargeSortsFn, planned)
	shares, plans := beam.ParDo2(s, &sampleFn{step}, beam.Reshuffle(s, large))
	batches, read := beam.ParDo2(s, &readShareFn{step}, beam.Reshuffle(s, shares))
	written := beam.ParDo(s, &writeRangeFn{step}, beam.GroupByKey(s, batches))
	return others, beam.ParDo(s, &collectSortFn{Run: env.Run}, beam.GroupByKey(s, beam.Flatten(s, plans, read, written))), nil
}

func findLargeSortsFn(part compaction.Part, others, large func(compaction.Part)) {
	if len(part.Tasks) == 1 && part.Tasks[0].Sort != nil && part.Tasks[0].Sort.Ranges > 1 {
		large(part)
	} else {
		others(part)
	}
}

// sortPlan is what every step of one sort has to agree on.
type sortPlan struct {
	// ID is new for each sample, since rows that were cut by two samples must not meet.
	ID    string
	Table compaction.Table
	// Task has only the first of the files.
	Task compaction.Task
	Dir  string
	// SchemaID and Columns identify the schema under which the rows travel.
	SchemaID int64
	Columns  string
}

// sortShare is the files that one bundle reads.
type sortShare struct {
	Plan   sortPlan
	Number int
	Files  []compaction.File
	Ranges datafile.Ranges
}

// sortBatch carries its plan, which a side input would bring to every worker for all sorts.
type sortBatch struct {
	Plan  sortPlan
	Share int
	Rows  datafile.RowBatch
}

// sortStep is what the steps share. Each fails only if its context ends: any other error
// travels on in its report.
type sortStep struct {
	Env    transforms.Env
	Params Params
}

// run calls work in a slot, with the table's newest state, and under the plan's schema if it has one.
func (s sortStep) run(ctx context.Context, plan sortPlan, work func(*rewriter, *slot) error) error {
	st, err := lanes.OpenStore(ctx, s.Env)
	if err != nil {
		return err
	}
	base, err := commit.ReadBase(ctx, st, plan.Table)
	if err != nil {
		return err
	}
	if plan.Columns != "" && plan.SchemaID < base.Schema.ID {
		schema, err := base.Table.Schema(ctx, plan.SchemaID)
		if err != nil {
			return err
		}
		base.Schema = plan.Table.Override(schema)
	}
	r, err := newRewriter(base, s.Env, s.Params.TimeZone)
	if err != nil {
		return err
	} else if plan.Columns != "" && (r.columns != plan.Columns || base.Schema.ID != plan.SchemaID) {
		return commit.Conflict("the table's schema was replaced while it was being sorted")
	}
	slot := slot{limit: int64(min(cmp.Or(s.Params.Tasks, DefaultTasks), runtime.GOMAXPROCS(0))), inputBytes: datafile.MergeBytes}
	defer slot.free()
	if err := slot.take(ctx, 1); err != nil {
		return err
	}
	return work(r, &slot)
}

// send emits a report with a step's error. Reports are JSON, as in a manifest entry null
// differs from empty.
func send(ctx context.Context, id string, report sortReport, stepErr error, emit func(string, []byte)) error {
	if stepErr != nil && ctx.Err() != nil {
		return ctx.Err()
	} else if stepErr != nil {
		report.Problem = parts.ProblemOf(stepErr)
	}
	encoded, err := json.Marshal(report)
	if err == nil {
		emit(id, encoded)
	}
	return err
}

type sampleFn struct{ Step sortStep }

func (fn *sampleFn) ProcessElement(ctx context.Context, part compaction.Part, shares func(sortShare), reports func(string, []byte)) error {
	task := part.Tasks[0]
	plan, report := sortPlan{ID: uuid.NewString(), Table: part.Table}, sortReport{Step: sampled, Part: &part}
	return lanes.Work(ctx, fn.Step.Env, func(ctx context.Context) error {
		err := fn.Step.run(ctx, plan, func(r *rewriter, slot *slot) error {
			job, opened, err := r.openSort(ctx, task, slot)
			if err != nil {
				return err
			}
			ranges, err := datafile.PlanRanges(ctx, r.store, job, task.Sort.Ranges)
			if err != nil {
				return err
			}
			plan.Task = compaction.Task{Partition: task.Partition, Files: task.Files[:1], Sort: &compaction.Sort{Order: job.Order, OutputLevel: job.Level}}
			plan.Dir, plan.SchemaID, plan.Columns = opened.Dir, job.Schema.ID, opened.Columns
			cut := lanes.Cut(task.Files, max(2*fn.Step.Env.Spread, int(task.Bytes()/shareBytes)))
			for i, files := range cut {
				shares(sortShare{Plan: plan, Number: i, Files: files, Ranges: ranges})
			}
			report.Number, report.Dir, report.Columns = len(cut), plan.Dir, plan.Columns
			return nil
		})
		return send(ctx, plan.ID, report, err, reports)
	})
}

type readShareFn struct{ Step sortStep }

func (fn *readShareFn) ProcessElement(ctx context.Context, share sortShare, batches func(string, sortBatch), reports func(string, []byte)) error {
	plan, task, report := share.Plan, share.Plan.Task, sortReport{Step: shareRead, Number: share.Number}
	task.Files = share.Files
	return lanes.Work(ctx, fn.Step.Env, func(ctx context.Context) error {
		err := fn.Step.run(ctx, plan, func(r *rewriter, slot *slot) error {
			job, opened, err := r.openSort(ctx, task, slot)
			if report.Vectors = opened.Vectors; err != nil {
				return err
			}
			return datafile.ReadRanges(ctx, r.store, job, share.Ranges, func(rows datafile.RowBatch) {
				report.Sum += xxhash.Sum64(rows.Data)
				batches(fmt.Sprint(plan.ID, "/", rows.Range), sortBatch{Plan: plan, Share: share.Number, Rows: rows})
			})
		})
		return send(ctx, plan.ID, report, err, reports)
	})
}

// writeRangeFn writes under fresh names, so a repeat leaves orphans and no more.
type writeRangeFn struct{ Step sortStep }

func (fn *writeRangeFn) ProcessElement(ctx context.Context, _ string, next func(*sortBatch) bool, reports func(string, []byte)) error {
	var batch sortBatch
	if !next(&batch) {
		return nil
	}
	plan, report := batch.Plan, sortReport{Step: rangeWritten, Number: batch.Rows.Range}
	// A share that was read twice gave the same batches twice.
	distinct := func(yield func([]byte) bool) {
		seen := map[[2]int]bool{}
		for more := true; more; more = next(&batch) {
			if id := [2]int{batch.Share, batch.Rows.Number}; !seen[id] {
				if seen[id], report.Sum = true, report.Sum+xxhash.Sum64(batch.Rows.Data); !yield(batch.Rows.Data) {
					return
				}
			}
		}
	}
	return parts.Change(ctx, fn.Step.Env, func(ctx context.Context) error {
		err := fn.Step.run(ctx, plan, func(r *rewriter, slot *slot) error {
			job := r.newJob(plan.Task, plan.Dir, slot)
			job.Inputs = []datafile.Input{{File: paimon.DataFile{MinSequenceNumber: plan.Task.Files[0].MinSequence}}}
			sorted, err := datafile.SortRange(ctx, r.store, sortJob(job, plan.Task.Sort), distinct)
			if report.Outputs = sorted.Files; err == nil {
				progress.Add(ctx, fn.Step.Env.Run, progress.SortedRanges, 1)
			}
			return err
		})
		return send(ctx, plan.ID, report, err, reports)
	})
}
