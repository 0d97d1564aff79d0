// Package rewriting merges the files of planned tasks into new files. The table
// does not change until those are committed.
//
// A file that cannot be rewritten stops no other: it leaves its task, and its problem
// travels on to the commit, which tells a damaged input from one that another job removed.
// In a primary-key table it stops its bucket, and in a sort its partition, and no other.
// In a bucketed append table, only the files on one side of it are merged.
package rewriting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/internal/bucketfiles"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/internal/lanes"
	"github.com/lakedredge/dredge/transforms/internal/parts"
)

func init() {
	beam.RegisterDoFn(&rewriteFn{})
}

// DefaultTasks is the number of tasks that a process rewrites at once when Params
// does not say. It keeps the process within 512 MB.
const DefaultTasks = 3

// Params configure Rewrite.
type Params struct {
	// Tasks bounds the tasks that one process rewrites at once, over all its
	// bundles, as does its number of cores. Each takes up to datafile.MergeBytes
	// of memory, and one that needs more counts as three.
	Tasks int
	// TimeZone is that of the tables' writers: see [action.LoadZone]. New files are dated
	// by its wall clock, which partition expiry may judge by. By default it is each worker's own.
	TimeZone string
	// KeepDamagedTasks merges none of a task that has a damaged file. The next run then
	// plans that task too, and so learns of the damage.
	KeepDamagedTasks bool
}

func (p Params) check(transform string, env transforms.Env, planned beam.PCollection) error {
	if err := parts.Check[compaction.Part](transform, env, planned); err != nil {
		return err
	} else if p.Tasks < 0 {
		return fmt.Errorf("%s: %d tasks at once is negative", transform, p.Tasks)
	} else if _, err := action.LoadZone(p.TimeZone); err != nil {
		return fmt.Errorf("%s: %w", transform, err)
	}
	return nil
}

// Rewrite writes each task's live rows to new files, under the schema, options
// and deletion vectors that are newest at that moment. It works element by
// element, so parts may be unbounded. A repeated bundle writes under fresh
// names, and only one of the two results can be committed. A bucket of a primary-key
// table also gets its changelog and deletion vectors, unless it has changed since planning.
//
// PCollection<compaction.Part> -> PCollection<compaction.Rewritten>
func Rewrite(s beam.Scope, env transforms.Env, planned beam.PCollection, params Params) (beam.PCollection, error) {
	if err := params.check("rewriting.Rewrite", env, planned); err != nil {
		return beam.PCollection{}, err
	}
	s = s.Scope("rewriting.Rewrite")
	return beam.ParDo(s, &rewriteFn{Env: env, Tasks: cmp.Or(params.Tasks, DefaultTasks), TimeZone: params.TimeZone, KeepDamagedTasks: params.KeepDamagedTasks}, parts.Spread(s, env, planned)), nil
}

type rewriteFn struct {
	Env              transforms.Env
	Tasks            int
	TimeZone         string
	KeepDamagedTasks bool
}

func (fn *rewriteFn) ProcessElement(ctx context.Context, part compaction.Part, emit func(compaction.Rewritten)) error {
	step, table := parts.Rewriting(fn.Env), parts.TableOf(part.Table)
	if part.Ticket == parts.ResumeTicket {
		emit(compaction.Rewritten{Table: part.Table, Ticket: parts.ResumeTicket})
		return step.Resume(table, emit)
	}
	return step.Do(ctx, table, func(ctx context.Context, emit func(compaction.Rewritten)) error {
		return fn.process(ctx, part, emit)
	}, emit)
}

func (fn *rewriteFn) FinishBundle(emit func(compaction.Rewritten)) error {
	return parts.FinishBatch(parts.Rewriting(fn.Env), emit)
}

func (fn *rewriteFn) process(ctx context.Context, part compaction.Part, emit func(compaction.Rewritten)) error {
	result := compaction.Rewritten{Table: part.Table, Basis: part.Basis, Ticket: part.Ticket}
	err := parts.Change(ctx, fn.Env, func(ctx context.Context) error {
		st, err := lanes.OpenStore(ctx, fn.Env)
		if err != nil {
			return err
		}
		if result.Rewrites, err = fn.rewrite(ctx, st, part); err != nil {
			return errors.Join(err, discard(context.WithoutCancel(ctx), st, result.Rewrites))
		}
		return nil
	})
	if err == nil {
		emit(result)
	}
	return err
}

// rewrite returns one result for each task, and then the files that were set
// aside. It fails only if ctx ends.
func (fn *rewriteFn) rewrite(ctx context.Context, st store.Store, part compaction.Part) ([]compaction.Rewrite, error) {
	r, baseErr := fn.open(ctx, st, part)
	limit := min(fn.Tasks, runtime.GOMAXPROCS(0))
	results, quarantined := make([]compaction.Rewrite, len(part.Tasks)), make([][]compaction.Rewrite, len(part.Tasks))
	err := par.Each(ctx, limit, len(part.Tasks), func(ctx context.Context, i int) error {
		task, err, slot := part.Tasks[i], baseErr, slot{limit: int64(limit), inputBytes: part.Tasks[i].Bytes()}
		if err == nil {
			err = slot.take(ctx, 1)
		}
		defer slot.free()
		switch {
		case err != nil:
			results[i] = compaction.Rewrite{Task: task, Problem: parts.ProblemOf(err)}
		case r.buckets != nil:
			results[i] = r.rewriteBucket(ctx, task, &slot)
		case task.Sort != nil:
			results[i] = r.sort(ctx, task, &slot)
		default:
			all := r.rewrite(ctx, task, &slot)
			results[i], quarantined[i] = all[0], all[1:]
		}
		progress.Add(ctx, fn.Env.Run, progress.Settled, int64(len(task.Files)))
		return ctx.Err()
	})
	return append(results, slices.Concat(quarantined...)...), err
}

// open reads the newest state of a part's table.
func (fn *rewriteFn) open(ctx context.Context, st store.Store, part compaction.Part) (_ *rewriter, err error) {
	var base *commit.Base
	var state *buckets
	if part.Keyed() {
		base, state, err = readBuckets(ctx, st, runstate.Get[bucketfiles.Reader](fn.Env.Run, ""), part)
	} else if len(part.Tasks) > 0 && !slices.ContainsFunc(part.Tasks, func(t compaction.Task) bool { return t.Neighbours == nil }) {
		base, err = commit.ReadCompactable(ctx, st, part.Table)
		if err == nil && !base.Bucketed() {
			err = commit.Conflict("it is no longer an append table with fixed buckets")
		}
	} else if len(part.Tasks) > 0 {
		base, err = commit.ReadBase(ctx, st, part.Table)
	}
	if base == nil || err != nil {
		return nil, err
	}
	r, err := newRewriter(base, fn.Env, fn.TimeZone)
	r.buckets, r.keepsDamagedTasks = state, fn.KeepDamagedTasks
	return r, err
}

// discard removes outputs that were never emitted, so that nothing can commit them.
func discard(ctx context.Context, st store.Store, results []compaction.Rewrite) error {
	var paths []string
	for _, result := range results {
		files := result.Outputs
		if b := result.Bucket; b != nil {
			files = slices.Concat(files, b.Changelog)
			for _, e := range b.IndexAdded {
				paths = append(paths, store.Join(b.IndexDir, e.FileName))
			}
		}
		for i := range files {
			for _, name := range append([]string{files[i].FileName}, files[i].ExtraFiles...) {
				paths = append(paths, store.Join(result.Dir, name))
			}
		}
	}
	for _, path := range paths {
		if err := store.Remove(ctx, st, path); err != nil {
			return err
		}
	}
	return nil
}
