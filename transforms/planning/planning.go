// Package planning makes tasks as Paimon does: of the small files of an append table,
// and of the sorted runs of each bucket of a primary-key table. It changes nothing.
package planning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/internal/isolate"
	"github.com/lakedredge/dredge/internal/planner"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/compactlog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/internal/lanes"
	"github.com/lakedredge/dredge/transforms/internal/parts"
)

func init() {
	beam.RegisterDoFn(&planFn{})
	beam.RegisterDoFn(countFn)
}

// The default limits of a part.
const (
	DefaultPartFiles = 10_000
	DefaultPartBytes = 8 << 30
)

// Params configure Plan. The zero value plans whole tables, and leaves a primary-key
// table alone if another job may be compacting it.
type Params struct {
	// Selection picks partitions.
	Selection compaction.Selection
	// Policy is for append tables, and by default Paimon's. The tiered one may leave work
	// for another plan: see [compaction.Survey.Provisional].
	Policy compaction.Policy
	// IdleSince, unless zero, leaves alone each partition with a file created
	// after it. Paimon's writers record their wall clock without a zone, so give
	// it in their zone.
	IdleSince time.Time
	// Launched is for a job that plans more than once. A file that was compacted since then
	// does not count against IdleSince, or the job's own would.
	Launched time.Time
	// TimeZone is that of the tables' writers, for compaction.skip-expired-partitions:
	// see [action.LoadZone]. By default it is each worker's own.
	TimeZone string
	// PartFiles and PartBytes bound a part, and so a commit: it ends with the task
	// that reaches either. Smaller parts lose less to a failure, and make more
	// snapshots.
	PartFiles int
	PartBytes int64
	// Buckets is for primary-key and bucketed append tables.
	Buckets compaction.BucketPolicy
	// PartBuckets is how many buckets a part takes before PartBytes can end it. Give
	// rewriting's Tasks, so that large buckets keep its cores busy.
	PartBuckets int
}

// Validate returns the first fault of p, or nil.
func (p Params) Validate() error {
	if p.PartFiles < 0 || p.PartBytes < 0 || p.PartBuckets < 0 {
		return errors.New("the limits of a commit cannot be negative")
	}
	_, err := action.LoadZone(p.TimeZone)
	return cmp.Or(p.Selection.Validate(), p.Policy.Validate(), p.Buckets.Validate(), err)
}

// Plan plans the newest snapshot of each table. It records the tasks and a survey
// of the table in the run's journal. A table that is unsupported or unreadable
// is recorded as such, and the others go on.
//
// PCollection<compaction.Table> -> PCollection<compaction.Part>
func Plan(s beam.Scope, env transforms.Env, tables beam.PCollection, params Params) (beam.PCollection, error) {
	if err := cmp.Or(parts.Check[compaction.Table]("planning.Plan", env, tables), params.Validate()); err != nil {
		return beam.PCollection{}, err
	}
	s = s.Scope("planning.Plan")
	fn := &planFn{
		Env: env, Selection: params.Selection, Policy: params.Policy, TimeZone: params.TimeZone, Buckets: params.Buckets, PartBuckets: params.PartBuckets,
		PartFiles: cmp.Or(params.PartFiles, DefaultPartFiles), PartBytes: cmp.Or(params.PartBytes, DefaultPartBytes),
	}
	if !params.IdleSince.IsZero() {
		fn.IdleSince = params.IdleSince.Format(time.RFC3339Nano)
	}
	if !params.Launched.IsZero() {
		fn.LaunchedMillis = params.Launched.UnixMilli()
	}
	planned := beam.ParDo(s, fn, parts.Spread(s, env, tables))
	lanes.Sink(s, beam.ParDo(s, countFn, planned))
	return planned, nil
}

// countFn gives a dry run a last stage without shuffling the plan.
func countFn(part compaction.Part) int { return len(part.Tasks) }

type planFn struct {
	Env       transforms.Env
	Selection compaction.Selection
	Policy    compaction.Policy
	// IdleSince is text, which keeps its zone on the way to a worker.
	IdleSince      string
	LaunchedMillis int64
	TimeZone       string
	PartFiles      int
	PartBytes      int64
	Buckets        compaction.BucketPolicy
	PartBuckets    int
}

func (fn *planFn) ProcessElement(ctx context.Context, t compaction.Table, emit func(compaction.Part)) error {
	return fn.step().Do(ctx, parts.TableOf(t), func(ctx context.Context, emit func(compaction.Part)) error {
		return fn.survey(ctx, t, emit)
	}, emit)
}

func (fn *planFn) FinishBundle(emit func(compaction.Part)) error { return fn.step().Finish(emit) }

func (fn *planFn) step() isolate.Step[compaction.Part] {
	return isolate.Step[compaction.Part]{Run: fn.Env.Run, Name: "planning"}
}

func (fn *planFn) survey(ctx context.Context, t compaction.Table, emit func(compaction.Part)) error {
	return lanes.Work(ctx, fn.Env, func(ctx context.Context) error {
		st, err := lanes.OpenStore(ctx, fn.Env)
		if err != nil {
			return err
		}
		log, err := fn.Env.OpenJournal(ctx)
		if err != nil {
			return err
		}
		survey, err := fn.plan(ctx, st, t, func(base *commit.Base, part compaction.Part) error {
			reports := make([]compaction.TaskReport, len(part.Tasks))
			for i, task := range part.Tasks {
				reports[i] = task.Report(base.Schema)
				progress.Add(ctx, fn.Env.Run, progress.Planned, int64(len(task.Files)))
			}
			if err := compactlog.Planned(ctx, log, t, reports); err != nil {
				return err
			}
			emit(part)
			return ctx.Err()
		})
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			survey = compaction.Survey{Problem: parts.ProblemOf(err)}
		}
		return compactlog.Surveyed(ctx, log, t, survey)
	})
}

// minTaskFiles is what a task of Paimon's policy may have by default, however small a part is.
const minTaskFiles = 128

// maxScans bounds how often planning starts over.
const maxScans = 10

// plan starts over from the newest snapshot if the one that it reads expires.
// Files that were planned twice conflict at their second commit, harmlessly.
func (fn *planFn) plan(ctx context.Context, st store.Store, t compaction.Table, emit func(*commit.Base, compaction.Part) error) (compaction.Survey, error) {
	var failed compaction.Basis
	var failure error
	for range maxScans {
		base, err := commit.ReadCompactable(ctx, st, t)
		if errors.Is(err, table.ErrNoSnapshot) {
			return compaction.Survey{}, nil
		} else if err != nil {
			return compaction.Survey{}, err
		}
		if compaction.BasisOf(base.Snapshot) == failed {
			return compaction.Survey{}, failure
		}
		survey, err := fn.scan(ctx, t, base, func(part compaction.Part) error { return emit(base, part) })
		if !errors.Is(err, store.ErrNotFound) {
			return survey, err
		}
		failed, failure = compaction.BasisOf(base.Snapshot), err
	}
	return compaction.Survey{}, fmt.Errorf("%d snapshots in a row could not be read to the end; is snapshot.time-retained too short? %w", maxScans, failure)
}

func (fn *planFn) scan(ctx context.Context, t compaction.Table, base *commit.Base, emit func(compaction.Part) error) (_ compaction.Survey, err error) {
	zone, err := action.LoadZone(fn.TimeZone)
	if err != nil {
		return compaction.Survey{}, err
	}
	config := planner.Config{
		Selection: fn.Selection, Now: time.Now().In(zone), PartFiles: fn.PartFiles, PartBytes: fn.PartBytes,
		Buckets: fn.Buckets, PartTasks: fn.PartBuckets, Workers: fn.Env.Workers(),
		// A commit holds the entries of all its inputs. The margin spares a few files a commit of their own.
		Policy: fn.Policy, TaskFiles: max(fn.PartFiles+min(fn.PartFiles, DefaultPartFiles)/4, minTaskFiles),
	}
	if lanes.Count(fn.Env) > 1 {
		config.Spread, config.RangeBytes = fn.Env.Spread, fn.Env.GroupBytes
	}
	if fn.LaunchedMillis != 0 {
		config.Launched = time.UnixMilli(fn.LaunchedMillis)
	}
	if fn.IdleSince != "" {
		if config.IdleSince, err = time.Parse(time.RFC3339Nano, fn.IdleSince); err != nil {
			return compaction.Survey{}, err
		}
	}
	idle := true
	p, err := planner.New(t, base, config, func(part compaction.Part) error {
		idle = false
		return emit(part)
	})
	if err != nil {
		return compaction.Survey{}, err
	}
	if err := p.Scan(ctx); err != nil {
		return compaction.Survey{}, err
	}
	due := false
	if idle {
		due, err = p.ManifestsDue(ctx)
	}
	if due {
		err = emit(compaction.Part{Table: t, Basis: p.Basis})
	}
	return p.Survey, err
}
