// Package coordinating plans the compaction of tables that keep changing. It is
// the streaming counterpart of package planning:
//
//	watching.Tables -> Plan -> rewriting.Rewrite -> committing.Commit -> Report
//
// The first round of a table scans its newest snapshot, and later rounds read
// what has been committed since. Whenever that cannot be done or trusted, after a
// rollback, an expiry, a conflict or a failure, the newest snapshot is scanned
// again. So Beam's state is only a cache, and a new job needs nothing but the table.
//
// Beam has no loops. [Report] therefore answers [Plan] through storage, with a
// small receipt for each part: in the run's scratch folder if it has one, and
// else beside its journal. A stream that dredge launches in one process keeps them
// in memory, like the rest of its state.
//
// A job that takes over another's state, as after Dataflow's --update, scans each
// table under its own params. It keeps only the parts that are still in flight.
package coordinating

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/typex"

	"github.com/lakedredge/dredge/internal/isolate"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/internal/saved"
	"github.com/lakedredge/dredge/internal/streamplan"
	"github.com/lakedredge/dredge/internal/streamstate"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/internal/lanes"
	"github.com/lakedredge/dredge/transforms/internal/parts"
	"github.com/lakedredge/dredge/transforms/watching"
)

func init() {
	beam.RegisterDoFn(&planFn{})
	beam.RegisterDoFn(keyByQueueFn)
	beam.RegisterDoFn(&queueFn{})
}

// The default limits.
const (
	DefaultPartFiles = 10_000
	DefaultPartBytes = 2 << 30
	DefaultParts     = 4
)

// Params configure Plan. The zero value plans whole tables, and leaves a primary-key
// table alone if another job may be compacting it.
type Params struct {
	// Selection picks partitions.
	Selection compaction.Selection
	// Policy is for append tables, and by default Paimon's.
	Policy compaction.Policy
	// Overrides replace table options; see [compaction.Overridable].
	Overrides paimon.Options
	// TimeZone is that of the tables' writers, for compaction.skip-expired-partitions:
	// see [action.LoadZone]. By default it is each worker's own.
	TimeZone string
	// PartFiles and PartBytes bound the inputs of a part, and so of a commit. Only
	// a single task can have more bytes. A bucket's task is never split, so it can have more files too.
	PartFiles int
	PartBytes int64
	// Parts bounds the parts of one table that are planned and not yet reported.
	Parts int
	// Buckets is for primary-key and bucketed append tables.
	Buckets compaction.BucketPolicy
	// PartBuckets is how many buckets a part takes before PartBytes can end it. Give
	// rewriting's Tasks, so that large buckets keep its cores busy.
	PartBuckets int
}

// Validate returns the first fault of p, or nil.
func (p Params) Validate() error {
	if p.PartFiles < 0 || p.PartBytes < 0 || p.Parts < 0 || p.PartBuckets < 0 {
		return errors.New("the limits of a commit cannot be negative")
	}
	_, err := action.LoadZone(p.TimeZone)
	return cmp.Or(p.Selection.Validate(), p.Policy.Validate(), p.Buckets.Validate(), err)
}

func (p Params) withDefaults(env transforms.Env) Params {
	// A merge takes at least two files.
	p.PartFiles = max(cmp.Or(p.PartFiles, DefaultPartFiles), 2)
	p.PartBytes = cmp.Or(p.PartBytes, DefaultPartBytes)
	p.Parts = cmp.Or(p.Parts, max(DefaultParts, env.Lanes))
	return p
}

// Plan runs a round of the coordinator for each poll that finds its table
// changed. Every part must reach [Report], or its table stalls for hours. A
// table that is unsupported or failing is logged and tried again later, and
// stops no other.
//
// PCollection<KV<string, watching.Poll>> -> PCollection<compaction.Part>
func Plan(s beam.Scope, env transforms.Env, polls beam.PCollection, params Params) (beam.PCollection, error) {
	planned, _, err := Follow(s, env, polls, params)
	return planned, err
}

// Follow is [Plan], and also passes on the polls after which a table's snapshots may
// expire: its first parts have been reported, it is neither skipped nor failing, and
// no file that it needs was found missing or corrupt. A damaged table may have to be
// rolled back. The poll of a table that is gone is passed on too.
//
// PCollection<KV<string, watching.Poll>> -> PCollection<compaction.Part>, PCollection<KV<string, watching.Poll>>
func Follow(s beam.Scope, env transforms.Env, polls beam.PCollection, params Params) (planned, expirable beam.PCollection, _ error) {
	if !polls.IsValid() || !typex.IsKV(polls.Type()) || polls.Type().Components()[1].Type() != reflect.TypeFor[watching.Poll]() {
		return planned, expirable, errors.New("coordinating.Plan: the input must come from watching.Tables")
	}
	if err := cmp.Or(env.Validate(), params.Validate(), checkReceipts(env)); err != nil {
		return planned, expirable, fmt.Errorf("coordinating.Plan: %w", err)
	}
	s = s.Scope("coordinating.Plan")
	planned, expirable = beam.ParDo2(s, &planFn{
		Env: env, Params: params.withDefaults(env),
		Cursor: state.MakeValueState[[]byte]("cursor"), Files: state.MakeValueState[[]byte](filesCell),
	}, polls)
	if lanes.Count(env) > 1 {
		return planned, expirable, nil // rewriting spreads them over the cluster
	}
	return beam.ParDo(s, &queueFn{Run: env.Run, Turn: state.MakeValueState[int]("turn")}, beam.ParDo(s, keyByQueueFn, planned)), expirable, nil
}

// filesCell keeps its first name, since a job can take over only cells of the same names.
const filesCell = "holdings"

type planFn struct {
	Env    transforms.Env
	Params Params
	// Cursor is small, and read at each poll. Files is read only for a step.
	Cursor, Files state.Value[[]byte]
}

// stepResult is what a step has made of a poll.
type stepResult struct {
	follower *follower
	planned  []compaction.Part
}

func (fn *planFn) ProcessElement(ctx context.Context, sp state.Provider, key string, poll watching.Poll, emit func(compaction.Part), emitExpirable func(string, watching.Poll)) error {
	table := isolate.Table{Name: poll.Table.String(), Path: poll.Table.Path}
	if parts.Rewriting(fn.Env).HasPending(table) || parts.Committing(fn.Env).HasPending(table) {
		emit(compaction.Part{Table: compaction.Table{Name: table.Name, Path: table.Path}, Ticket: parts.ResumeTicket})
	}
	result, err := fn.follow(ctx, sp, table, poll)
	if runstate.Fail(fn.Env.Run, err); err != nil {
		return err
	}
	for _, part := range result.planned {
		emit(part)
	}
	if f := result.follower; f != nil && (isGone(poll) || poll.Problem == "" && f.MayExpire && !poll.FromEarlierRun(fn.Env)) {
		emitExpirable(key, poll)
	}
	return nil
}

func isGone(poll watching.Poll) bool { return poll.SchemaID == watching.NoSchema && poll.Problem == "" }

// follow gives no follower while the table's step goes on in the background. The
// state stays as that step found it, and the poll that collects it begins no other.
func (fn *planFn) follow(ctx context.Context, sp state.Provider, table isolate.Table, poll watching.Poll) (result stepResult, err error) {
	step, collect := isolate.Step[stepResult]{Run: fn.Env.Run, Name: "planning"}, func(r stepResult) { result = r }
	if step.HasPending(table) {
		err = step.Resume(table, collect)
	} else if f, needsStep, loadErr := fn.load(sp, poll); needsStep && loadErr == nil {
		err = step.Do(ctx, table, func(ctx context.Context, emit func(stepResult)) error { return fn.step(ctx, f, poll, emit) }, collect)
	} else if result.follower, err = f, loadErr; !isGone(poll) {
		return result, err
	}
	f := result.follower
	switch {
	case err != nil || f == nil:
		return stepResult{}, err
	case isGone(poll):
		return stepResult{follower: f}, fn.drop(sp, f, table.Name)
	}
	f.publish(poll)
	return result, cmp.Or(saved.Store(sp, &fn.Cursor, streamplan.StateVersion, f.Cursor), saved.Store(sp, &fn.Files, streamplan.StateVersion, f.Files))
}

// drop heeds even a stale poll, since a table that is gone gets no other.
func (fn *planFn) drop(sp state.Provider, f *follower, name string) error {
	if f.Settings == "" {
		return nil // it never was a table
	}
	slog.Info("table is gone, or is not selected any more", "table", name)
	streamstate.Of(fn.Env.Run).SetTable(name, 0, "")
	progress.BoardOf(fn.Env.Run).Drop(name)
	return errors.Join(fn.Cursor.Clear(sp), fn.Files.Clear(sp))
}

func (fn *planFn) settings() string { return saved.Digest(fn.Env.Run, fn.Env.Journal, fn.Params) }

// load reads a table's cursor, and its files if the poll calls for a step.
func (fn *planFn) load(sp state.Provider, poll watching.Poll) (f *follower, needsStep bool, err error) {
	f = &follower{env: fn.Env, params: fn.Params}
	// A cursor that cannot be read is zero, and so has no job's settings.
	if f.Cursor, err = saved.Load[streamplan.Cursor](sp, &fn.Cursor, streamplan.StateVersion); err != nil && !errors.Is(err, saved.ErrUnreadable) {
		return nil, false, err
	}
	switch {
	case isGone(poll), poll.FromEarlierRun(fn.Env):
		return f, false, nil
	case f.Settings == fn.settings() && !f.NeedsStep(factsOf(poll)):
		f.publish(poll)
		return f, false, nil
	}
	if f.Files, err = saved.Load[streamplan.Files](sp, &fn.Files, streamplan.StateVersion); errors.Is(err, saved.ErrUnreadable) {
		slog.Warn("scanning the table again", "table", poll.Table.String(), "reason", err)
		f.Cursor, err = streamplan.Cursor{}, nil
	}
	return f, true, err
}

func (fn *planFn) step(ctx context.Context, f *follower, poll watching.Poll, emit func(stepResult)) error {
	return lanes.Work(ctx, fn.Env, func(ctx context.Context) (err error) {
		if f.store, err = lanes.OpenStore(ctx, fn.Env); err != nil {
			return err
		}
		if f.receipts, err = openReceipts(ctx, fn.Env); err != nil {
			return err
		}
		if settings := fn.settings(); f.Settings != settings {
			f.TakeOver(settings, f.receipts.dir, time.Now())
		}
		emit(stepResult{f, f.step(ctx, poll)})
		return ctx.Err()
	})
}

// queues is how many parts a single process works on at once. With two, a table
// with a backlog holds up only some of the others.
const queues = 2

func keyByQueueFn(part compaction.Part) (int, compaction.Part) {
	return lanes.Of(transforms.Env{Lanes: queues}, part.Table.Path), part
}

// queueFn bounds the work of a process, which prism does not: a runner gives a
// key that has state to one bundle at a time, and the next steps are fused to it.
// A table's commits then never race each other either.
type queueFn struct {
	Run  string
	Turn state.Value[int]
}

func (fn *queueFn) ProcessElement(_ state.Provider, _ int, part compaction.Part, emit func(compaction.Part)) {
	if part.Ticket == parts.ResumeTicket || streamstate.Of(fn.Run).Admit() {
		emit(part)
	}
}
