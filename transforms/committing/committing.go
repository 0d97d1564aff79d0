// Package committing publishes rewritten files as COMPACT snapshots, under the
// rules of package commit.
package committing

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/internal/streamstate"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/compactlog"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/internal/lanes"
	"github.com/lakedredge/dredge/transforms/internal/parts"
)

func init() {
	beam.RegisterDoFn(&commitFn{})
}

// Params configure Commit. The zero value commits only to local disks.
type Params struct {
	// Guard is what keeps other writers from overwriting our snapshots. For the
	// tables of a catalog, pass it through [commit.Guard.WithCatalog].
	Guard commit.Guard
	// Unrecorded leaves the journal alone. A stream's grows without end.
	Unrecorded bool
	// WaitForJournal waits out a failure to record, which otherwise ends the job.
	WaitForJournal bool
	// RotatingJob, if set, lets the journal be rotated, and is the job's name in the
	// header of each new file: see [journal.Journal.AllowRotation].
	RotatingJob string
}

// Commit commits each element as one snapshot, and records the outcome in the
// run's journal and in Beam's counters. It works element by element, so the input
// may be unbounded.
// Workers that commit to one table at once retry until each succeeds, and a
// repeated bundle recognises its own commit.
//
// An outcome is emitted only once its snapshot is published. Work that has to
// follow commits, such as expiring snapshots, can take the output as its input.
//
// PCollection<compaction.Rewritten> -> PCollection<compaction.Outcome>
func Commit(s beam.Scope, env transforms.Env, rewritten beam.PCollection, params Params) (beam.PCollection, error) {
	if err := cmp.Or(parts.Check[compaction.Rewritten]("committing.Commit", env, rewritten), params.Guard.Validate()); err != nil {
		return beam.PCollection{}, err
	}
	s = s.Scope("committing.Commit")
	outcomes := beam.ParDo(s, &commitFn{Env: env, Params: params}, rewritten)
	lanes.Sink(s, outcomes)
	return outcomes, nil
}

type commitFn struct {
	Env transforms.Env
	Params

	// idle is a committer that is kept between elements, only for its cache.
	idle atomic.Pointer[commit.Committer]
}

func (fn *commitFn) Setup(ctx context.Context) error {
	committer, err := fn.takeCommitter(ctx)
	fn.idle.Store(committer)
	return err
}

// takeCommitter makes another if a commit in the background has the first.
func (fn *commitFn) takeCommitter(ctx context.Context) (*commit.Committer, error) {
	if committer := fn.idle.Swap(nil); committer != nil {
		return committer, nil
	}
	st, err := lanes.OpenStore(ctx, fn.Env)
	if err != nil {
		return nil, err
	}
	// table.AwaitRenames knows our snapshots by this prefix.
	return commit.New(st, commit.Config{User: paimon.DredgeUserPrefix + fn.Env.Run, Guard: fn.Guard, Workers: fn.Env.Workers()})
}

func (fn *commitFn) ProcessElement(ctx context.Context, rewritten compaction.Rewritten, emit func(compaction.Outcome)) error {
	step, table := parts.Committing(fn.Env), parts.TableOf(rewritten.Table)
	if rewritten.Ticket == parts.ResumeTicket {
		return step.Resume(table, emit)
	}
	return step.Do(ctx, table, func(ctx context.Context, emit func(compaction.Outcome)) error {
		return fn.commitAndRecord(ctx, rewritten, emit)
	}, emit)
}

func (fn *commitFn) FinishBundle(emit func(compaction.Outcome)) error {
	return parts.FinishBatch(parts.Committing(fn.Env), emit)
}

func (fn *commitFn) commitAndRecord(ctx context.Context, rewritten compaction.Rewritten, emit func(compaction.Outcome)) error {
	committer, err := fn.takeCommitter(ctx)
	if err != nil {
		return err
	}
	defer fn.idle.Store(committer)
	var outcome compaction.Outcome
	err = parts.Change(ctx, fn.Env, func(ctx context.Context) error {
		if fn.Unrecorded {
			outcome = fn.commit(ctx, committer, rewritten)
			return nil
		}
		log, err := fn.Env.OpenJournal(ctx)
		if err != nil {
			return err
		}
		if fn.RotatingJob != "" {
			log.AllowRotation(fn.Env.Run, fn.RotatingJob)
		}
		outcome = fn.commit(ctx, committer, rewritten)
		// A commit that an interrupt did not stop still has to be counted.
		record := func() error { return compactlog.Settled(context.WithoutCancel(ctx), log, outcome) }
		if fn.WaitForJournal {
			return parts.RetryWrite(ctx, record)
		}
		return cmp.Or(record(), ctx.Err())
	})
	if err == nil {
		emit(outcome)
	}
	return err
}

func (fn *commitFn) commit(ctx context.Context, committer *commit.Committer, rewritten compaction.Rewritten) compaction.Outcome {
	outcome := committer.Commit(ctx, rewritten)
	work := streamstate.WorkOf(outcome.Tasks)
	if outcome.MergedIn > 0 {
		work.Commits = 1
	}
	// A stream may stop before the outcome has been recorded or reported.
	streamstate.Of(fn.Env.Run).Count(work)
	progress.BoardOf(fn.Env.Run).Count(outcome.Table.Name, work)
	progress.Add(ctx, fn.Env.Run, progress.Commits, work.Commits)
	progress.Add(ctx, fn.Env.Run, progress.RewrittenBytes, work.InputBytes)
	progress.Add(ctx, fn.Env.Run, progress.Conflicts, work.ConflictedTasks)
	progress.Add(ctx, fn.Env.Run, progress.FailedTasks, work.FailedTasks)
	return outcome
}
