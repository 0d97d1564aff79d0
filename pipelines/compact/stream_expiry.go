package compact

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"

	"github.com/lakedredge/dredge/internal/duties"
	"github.com/lakedredge/dredge/internal/isolate"
	"github.com/lakedredge/dredge/internal/permit"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/internal/saved"
	"github.com/lakedredge/dredge/internal/streamstate"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/watching"
)

func init() {
	beam.RegisterDoFn(&expiryFn{})
	beam.RegisterDoFn(endFn)
}

const (
	// commitsPerPass scales snapshot.expire.limit, which Paimon applies after every
	// commit. A pass reads all that the table retains, so ours are fewer and larger.
	commitsPerPass = 20
	// pauseFactor keeps expiry to a tenth of the time: the pause after a pass is this
	// many times as long as the pass, unless that left a backlog.
	pauseFactor = 9
	// idlePassEvery is how often a table that does not change gets a pass, since
	// its snapshots age all the same. It also bounds a pause.
	idlePassEvery = 10 * time.Minute
)

// addStreamExpiry performs the duties on a branch of the pipeline that no commit waits
// for. It follows every change of a table that may expire, and not only our commits:
// overwrites leave nothing to merge, and much to expire.
func addStreamExpiry(s beam.Scope, env transforms.Env, polls beam.PCollection, config Config, policy compaction.BucketPolicy) {
	s = s.Scope("compact.Expire")
	params := config.expiry()
	fn := &expiryFn{
		Env: env, Branch: params.Branch, Options: params.Retention.Options, WriterTimeRetained: params.Retention.WriterTimeRetained,
		Audited: config.recordsStream(), KeepSnapshots: config.KeepSnapshots, Duties: config.dutyParams(), Buckets: policy,
		Schedule: state.MakeValueState[[]byte]("pace"),
	}
	// Prism spins a core for as long as its last stage works.
	beam.ParDo0(s, endFn, beam.Reshuffle(s, beam.ParDo(s, fn, polls)))
}

func endFn(int) {}

const expiryScheduleVersion = 1

// expirySchedule says when a table gets its next pass. Times are Unix milliseconds.
type expirySchedule struct {
	// Settings digests the run, the branch, the duties and the options of the last pass.
	Settings string
	// Version is the table's at the last pass, or empty if that left work.
	Version        string
	Last, NextFrom int64
	Failures       int
	// WriterSnapshot is the one that the last pass kept for a streaming writer, or 0.
	WriterSnapshot int64
	// TagSnapshot and TagBytes are those of the last warning of a due tag.
	TagSnapshot, TagBytes int64
	// PartitionsChecked is when expired partitions were last looked for, and PartitionsNext
	// when they are to be again, or 0 if the table's do not expire.
	PartitionsChecked, PartitionsNext int64
	// TagsChecked is when the duties on tags that are not chosen were last looked at.
	TagsChecked int64
	// Warned are the duties that are not chosen, and were found due.
	Warned []string
	// Refused says that the last expiry was, as it is in a table that is damaged.
	Refused bool
	// Other is what the passes have read of a primary-key table's other compactors.
	Other compaction.OtherCompactor
}

// due takes a change of the table for a reason only if there are duties to perform.
func (p expirySchedule) due(poll watching.Poll, performs bool) bool {
	now := poll.Time.UnixMilli()
	timeHasCome := now >= p.Last+idlePassEvery.Milliseconds() || p.PartitionsNext != 0 && now >= p.PartitionsNext
	return now >= p.NextFrom && (timeHasCome || poll.Version != p.Version && (performs || p.Failures > 0))
}

// expiryTurn is held during a pass. One at a time in a process bounds memory, and
// leaves the runner's other bundles to compaction. A pass that waits for its store
// in the background does not count.
type expiryTurn struct{ sync.Mutex }

type expiryFn struct {
	Env                transforms.Env
	Branch             string
	Options            paimon.Options
	WriterTimeRetained time.Duration
	Audited            bool
	KeepSnapshots      bool
	Duties             dutyParams
	Buckets            compaction.BucketPolicy
	Schedule           state.Value[[]byte]
}

func (fn *expiryFn) expiry() expire.Params {
	params := fn.Duties.expiry(fn.Branch, fn.Options, fn.WriterTimeRetained)
	if fn.KeepSnapshots {
		params.Retention.Keep = duties.KeepAll
	}
	return params
}

func (fn *expiryFn) ProcessElement(ctx context.Context, sp state.Provider, _ string, poll watching.Poll, _ func(int)) error {
	if poll.Problem != "" {
		return nil
	}
	step, key := isolate.Step[expirySchedule]{Run: fn.Env.Run, Name: "expiry", CanWait: true}, isolate.Table{Name: poll.Table.String(), Path: poll.Table.Path}
	// The state is saved only after the step: see [runstate.Enter].
	thenSave := func(work func(emit func(expirySchedule)) error) error {
		var next *expirySchedule
		err := work(func(emitted expirySchedule) { next = &emitted })
		if next == nil {
			return err
		}
		return cmp.Or(err, saved.Store(sp, &fn.Schedule, expiryScheduleVersion, *next))
	}
	if err := thenSave(func(emit func(expirySchedule)) error { return step.Resume(key, emit) }); err != nil || step.HasPending(key) {
		return err
	}
	p, err := saved.Load[expirySchedule](sp, &fn.Schedule, expiryScheduleVersion)
	if err != nil && !errors.Is(err, saved.ErrUnreadable) {
		return err
	}
	if poll.SchemaID == watching.NoSchema && p.Settings != "" {
		return fn.Schedule.Clear(sp)
	}
	if settings := saved.Digest(fn.Env.Run, fn.Branch, fn.Options, fn.KeepSnapshots, fn.Duties.Choice, fn.Duties.Options, fn.Duties.Zone); p.Settings != settings {
		p = expirySchedule{Settings: settings}
	}
	performs := len(fn.Duties.Actions) > 0 || fn.expiry().Retention.Keep != duties.KeepAll
	// This job's retention is not meant for a table that only the one before selected.
	if poll.FromEarlierRun(fn.Env) || poll.SnapshotID == 0 || !p.due(poll, performs) {
		return nil
	}
	return thenSave(func(save func(expirySchedule)) error {
		working, leave := runstate.Enter(ctx, fn.Env.Run)
		defer leave()
		if err := working.Err(); err != nil {
			return err
		}
		turn := runstate.Get[expiryTurn](fn.Env.Run, "")
		if !turn.TryLock() {
			return nil // a later poll tries again
		}
		defer turn.Unlock()
		return step.Do(ctx, key, func(ctx context.Context, emit func(expirySchedule)) error { return fn.expire(ctx, poll, p, emit) }, save)
	})
}

// expire makes a pass, and emits when the next is due.
func (fn *expiryFn) expire(ctx context.Context, poll watching.Poll, p expirySchedule, emit func(expirySchedule)) error {
	start := time.Now()
	pass := &streamPass{fn: fn, table: poll.Table, now: start.UnixMilli(), next: p}
	err := permit.Step(ctx, fn.Env.Store, fn.Env.Control, fn.Env.Run, pass.run)
	name, board, work, result := poll.Table.String(), progress.BoardOf(fn.Env.Run), streamstate.WorkOfEdits(pass.performed.Edits), pass.expired
	work.ExpiredSnapshots, work.ExpiredChangelogs, work.ExpiredConsumers = result.ExpiredSnapshots, result.ExpiredChangelogs, result.ExpiredConsumers
	work.DeletedBytes = result.DeletedBytes
	logEdits(pass.performed)
	streamstate.Of(fn.Env.Run).Count(work)
	board.Count(name, work)
	if result.DeletedFiles > 0 {
		slog.Info("expired", "table", name, "snapshots", result.ExpiredSnapshots, "files", result.DeletedFiles, "bytes", result.DeletedBytes)
	}
	if ctx.Err() != nil || errors.Is(err, permit.ErrStopped) {
		return cmp.Or(ctx.Err(), err)
	}
	err = cmp.Or(err, result.Err(), pass.performed.Err())
	board.Expired(name, err)
	next, pause := pass.next, time.Since(start)*pauseFactor
	next.Version, next.Last, next.Failures = poll.Version, pass.now, 0
	if next.WriterSnapshot = result.HoldingWriter.Snapshot; next.WriterSnapshot != p.WriterSnapshot {
		logHoldingWriter(result)
	}
	// The warning is repeated each time that the cost has doubled.
	if next.TagSnapshot, next.TagBytes = result.HoldingTag.Snapshot, p.TagBytes; next.TagSnapshot != p.TagSnapshot || result.HeldBytes > 2*p.TagBytes {
		next.TagBytes = result.HeldBytes
		warnOfDueTag(result)
	}
	switch {
	case err != nil:
		if p.Failures == 0 {
			slog.Warn(pass.whatFailed()+" failed; it will be tried again", "table", name, "error", err)
		}
		next.Version, next.Failures = "", p.Failures+1
		pause = max(pause, min(poll.Interval, idlePassEvery)<<min(p.Failures, 20))
	case result.HeldBy == retention.HeldByLimit && result.DeletedFiles > 0:
		next.Version, pause = "", 0
	case p.Refused: // This pass left out the other duties.
		next.Version = ""
	}
	next.NextFrom = time.Now().Add(min(pause, idlePassEvery)).UnixMilli()
	emit(next)
	return nil
}
