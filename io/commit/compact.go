package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/io/vectors"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// Commit publishes, as one snapshot, those rewrites whose inputs are unchanged. In a
// primary-key table, so must be the schema and the rest of the bucket above level 0. In
// a bucketed append table, the inputs must still follow each other.
// Errors are in the outcome, as the reasons of the tasks that they stopped.
//
// With no rewrite it only merges manifests, if the table's writers leave that to it.
func (c *Committer) Commit(ctx context.Context, change compaction.Rewritten) compaction.Outcome {
	if len(change.Rewrites) == 0 {
		return c.mergeForWriters(ctx, change)
	}
	changes := make([]Change, len(change.Rewrites))
	read := ReadCompactable
	for i, r := range change.Rewrites {
		if r.Task.Neighbours != nil {
			changes[i] = rewrite(r).change(change.Basis)
		} else if r.Task.Bucket == nil {
			changes[i], read = rewrite(r).change(change.Basis), ReadBase
		} else {
			changes[i] = rewrite(r).bucketChange(change.Basis)
		}
	}
	var schema *paimon.Schema // names the partitions in the reports
	results, notes := c.apply(ctx, change.Table, changes, func(ctx context.Context, st store.Store, t compaction.Table) (*Base, error) {
		base, err := read(ctx, st, t)
		if err == nil {
			schema = base.Schema
		}
		return base, err
	})
	outcome := compaction.Outcome{Table: change.Table, Notes: notes, Ticket: change.Ticket}
	for i, r := range change.Rewrites {
		if report := rewrite(r).report(results[i], schema); !r.SetAside || report.Status != compaction.Conflicted {
			outcome.Tasks = append(outcome.Tasks, report)
		}
	}
	return outcome
}

func (c *Committer) mergeForWriters(ctx context.Context, change compaction.Rewritten) compaction.Outcome {
	outcome := compaction.Outcome{Table: change.Table, Ticket: change.Ticket}
	base, err := ReadNewest(ctx, c.store, change.Table)
	if err == nil && compaction.MergesForWriters(base.Schema.Options) {
		var results []Result
		results, outcome.Notes = c.Apply(ctx, change.Table, Change{Kind: paimon.CommitCompact})
		outcome.MergedIn, err = results[0].SnapshotID, results[0].Err
	}
	if err != nil {
		outcome.Notes = append(outcome.Notes, "its manifests were not merged: "+ProblemOf(err).Reason)
	}
	return outcome
}

// ProblemOf says what an error means for the tasks that it stops.
func ProblemOf(err error) compaction.Problem {
	status := compaction.Failed
	if _, ok := errors.AsType[compaction.Unsupported](err); ok {
		status = compaction.Skipped
	} else if _, ok := errors.AsType[Conflict](err); ok {
		status = compaction.Conflicted
	} else if errors.Is(err, context.Canceled) {
		// Which call it happened to stop is of no interest.
		return compaction.Problem{Status: status, Reason: "the run was interrupted"}
	}
	damaged := status == compaction.Failed && (errors.Is(err, table.ErrDamaged) || errors.Is(err, store.ErrNotFound))
	return compaction.Problem{Status: status, Reason: store.Redact(err.Error()), Damaged: damaged}
}

// rewrite is a task and its new files.
type rewrite compaction.Rewrite

// change is for an append table. It also stands for a rewrite that failed, since that
// may have failed only because another job removed its inputs.
func (r rewrite) change(basis compaction.Basis) Change {
	c := Change{Kind: paimon.CommitCompact, Basis: basis, Dir: r.Dir, Columns: r.Columns, DropVectors: true, Validate: r.validate}
	if n := r.Task.Neighbours; n != nil && r.Problem == nil {
		c.span, c.yields = spanOf(r.Task), n.Yields
	}
	c.Removed = r.inputs()
	for _, output := range r.Outputs {
		c.Added = append(c.Added, r.entry(output))
	}
	return c
}

// entry places a file in an append table.
func (r rewrite) entry(file paimon.DataFile) paimon.Entry {
	e := paimon.Entry{Partition: r.Task.Partition, TotalBuckets: -1, File: file}
	if n := r.Task.Neighbours; n != nil {
		e.Bucket, e.TotalBuckets = n.Bucket, n.TotalBuckets
	}
	return e
}

// checkInput takes a live entry.
func (r rewrite) checkInput(base *Base, input *paimon.Entry) error {
	n := r.Task.Neighbours
	if r.Task.Sort != nil {
		return compaction.CheckSortedEntry(input)
	} else if n == nil {
		return compaction.CheckEntry(input)
	} else if !base.Bucketed() || input.TotalBuckets != n.TotalBuckets {
		return relisted(input)
	}
	return compaction.CheckBucketedEntry(input)
}

// inputs returns entries for the task's files, with as much as the task says of them.
func (r rewrite) inputs() []paimon.Entry {
	entries := make([]paimon.Entry, len(r.Task.Files))
	for i, f := range r.Task.Files {
		entries[i] = r.entry(f.DataFile())
	}
	if sort := r.Task.Sort; sort != nil {
		for i := range min(len(entries), len(sort.InputLevels)) {
			entries[i].File.Level = sort.InputLevels[i]
		}
	}
	return entries
}

// validate checks that each input has the very deletion vector that the rewrite
// applied, and that the outputs hold as many rows as those leave. A vector that
// only moved is no conflict.
func (r rewrite) validate(ctx context.Context, base *Base, c *Change) error {
	if r.Problem != nil {
		return errors.New(r.Problem.Reason)
	}
	var live, written int64
	for i := range c.Removed {
		input := &c.Removed[i]
		if err := r.checkInput(base, input); err != nil {
			return err
		}
		deleted, err := r.deletedRows(ctx, base, keyOf(input))
		if err != nil {
			return err
		}
		live += input.File.RowCount - deleted
	}
	for i := range r.Outputs {
		written += r.Outputs[i].RowCount
	}
	if written != live {
		return fmt.Errorf("its new files hold %d rows, but the files that they replace hold %d", written, live)
	}
	return nil
}

// deletedRows counts the rows in an input's deletion vector.
func (r rewrite) deletedRows(ctx context.Context, base *Base, input vectors.DataFile) (_ int64, err error) {
	var vector vectors.Vector
	var digest string
	if base.Vectors.Has(input) {
		if vector, err = base.Vectors.Read(ctx, base.Table.Store(), base.IndexDir(r.Dir), input); err != nil {
			return 0, err
		}
		digest = vector.Digest()
	}
	if digest != r.Vectors[input.Name] {
		return 0, conflictf("another job changed which rows of %q are deleted", input.Name)
	} else if digest == "" {
		return 0, nil
	}
	positions, err := vector.Positions()
	if err != nil {
		return 0, fmt.Errorf("check the rows of %q: %w", input.Name, err)
	}
	return int64(positions.GetCardinality()), nil
}

func (r rewrite) report(result Result, schema *paimon.Schema) compaction.TaskReport {
	report := r.Task.Report(schema)
	report.ID = cmp.Or(r.PlannedID, report.ID)
	if result.Err == nil && r.Problem == nil {
		report.Status, report.SnapshotID = compaction.Committed, result.SnapshotID
		for i := range r.Outputs {
			report.Outputs.Count(r.Outputs[i].FileSize)
		}
		if r.Task.Bucket != nil && r.Bucket != nil {
			r.describeBucket(&report)
		}
		return report
	}
	// A failed rewrite has no error if another rewrite of the task was committed.
	problem := ProblemOf(cmp.Or(result.Err, removedBy(result.SnapshotID)))
	// Why the rewrite failed says more than a later error, unless a conflict was the cause.
	if r.Problem != nil && problem.Status != compaction.Conflicted {
		problem = *r.Problem
	}
	report.Status, report.Reason, report.File, report.Damaged = problem.Status, problem.Reason, problem.File, problem.Damaged
	return report
}
