package rewriting

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/io/vectors"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/internal/parts"
)

// rewriter rewrites tasks of one table. It is safe for concurrent use.
type rewriter struct {
	base    *commit.Base
	store   store.Store
	schemas *schemaCache
	locator *table.Locator
	columns string
	workers int
	zone    *time.Location
	// buckets is nil in an append table.
	buckets           *buckets
	keepsDamagedTasks bool
}

func newRewriter(base *commit.Base, env transforms.Env, timeZone string) (*rewriter, error) {
	zone, err := action.LoadZone(timeZone)
	return &rewriter{
		base: base, store: base.Table.Store(), schemas: &schemaCache{table: base.Table}, locator: base.Table.Locator(base.Schema),
		columns: compaction.ColumnsOf(base.Schema), workers: env.Workers(), zone: zone,
	}, err
}

// rewrite returns what became of a task, followed by the files that it set aside.
func (r *rewriter) rewrite(ctx context.Context, task compaction.Task, slot *slot) []compaction.Rewrite {
	s := taskSplit{planned: task, rest: task}
	for {
		result, found, err := r.merge(ctx, s.rest, slot)
		switch {
		case err == nil:
			return s.with(result)
		case !s.quarantine(found):
			return s.with(compaction.Rewrite{Task: s.rest, Problem: parts.ProblemOf(err)})
		case !r.worthMerging(s.rest) || r.keepsDamagedTasks && s.damaged():
			return s.unmerged()
		}
	}
}

// worthMerging is false for a lone file that would be written as it is, on every run.
func (r *rewriter) worthMerging(task compaction.Task) bool {
	return len(task.Files) > 1 || len(task.Files) == 1 && r.base.Vectors.Has(vectorKey(task, task.Files[0].Name))
}

// fileProblems holds the problems of single files, by name.
type fileProblems = map[string]*compaction.Problem

func (r *rewriter) newJob(task compaction.Task, outputDir string, slot *slot) datafile.Job {
	return datafile.Job{Schema: r.base.Schema, Partition: task.Partition, Dir: outputDir, Schemas: r.schemas.get, Enlarge: slot.enlarge, Zone: r.zone}
}

// open finds a task's files and reads their deletion vectors. The result lacks only its outputs.
func (r *rewriter) open(ctx context.Context, task compaction.Task, slot *slot) (job datafile.Job, result compaction.Rewrite, _ fileProblems, _ error) {
	dirs, outputDir, err := r.locate(ctx, task)
	if err != nil {
		return job, result, inputProblem(task, err), err
	}
	result = compaction.Rewrite{Task: task, Dir: outputDir, Vectors: map[string]string{}, Columns: r.columns}
	job = r.newJob(task, outputDir, slot)
	keys := make([]vectors.DataFile, len(task.Files))
	for i, file := range task.Files {
		input := datafile.Input{Path: store.Join(dirs[i], file.Name), File: file.DataFile()}
		if digest, err := r.readVector(ctx, &input, task, outputDir); err != nil {
			return job, result, r.vectorProblems(ctx, task, dirs, i, err), err
		} else if digest != "" {
			result.Vectors[file.Name] = digest
		}
		job.Inputs, keys[i] = append(job.Inputs, input), vectorKey(task, file.Name)
	}
	// The commit copies the other vectors of their index files. If it could not, all its tasks would fail.
	if bad, err := r.base.Vectors.CheckRemoval(ctx, r.store, r.base.IndexDir(outputDir), keys); err != nil {
		return job, result, r.vectorProblems(ctx, task, dirs, bad, err), err
	}
	return job, result, nil, nil
}

// merge rewrites all of a task or none of it. With an error come the files that
// are to blame, if any are.
func (r *rewriter) merge(ctx context.Context, task compaction.Task, slot *slot) (compaction.Rewrite, fileProblems, error) {
	job, result, found, err := r.open(ctx, task, slot)
	if err != nil {
		return result, found, err
	}
	job.KeepOrder = task.Neighbours != nil
	merged, err := datafile.Merge(ctx, r.store, job)
	if job.KeepOrder {
		task.Number(merged.Files)
	}
	if result.Outputs = merged.Files; !datafile.IsInputFault(err) {
		return result, nil, err
	}
	// Finding every bad file at once spares a new start for each.
	vetted, vetErr := datafile.Vet(ctx, r.store, job)
	if vetErr != nil {
		return result, nil, vetErr
	}
	found = inputProblem(task, err)
	for i, fault := range vetted {
		if fault != nil {
			found[task.Files[i].Name] = parts.ProblemOf(fault)
		}
	}
	return result, found, err
}

// inputProblem returns the problem of the file that an error is about, if there is one.
func inputProblem(task compaction.Task, err error) fileProblems {
	found := fileProblems{}
	if input, ok := errors.AsType[*datafile.InputError](err); ok {
		for _, file := range task.Files {
			if strings.HasSuffix(input.Path, "/"+file.Name) {
				found[file.Name] = parts.ProblemOf(err)
			}
		}
	}
	return found
}

func vectorKey(task compaction.Task, name string) vectors.DataFile {
	return vectors.DataFile{Partition: string(task.Partition), Name: name}
}

// readVector gives input its deleted rows, and returns their digest, or "" if it has none.
func (r *rewriter) readVector(ctx context.Context, input *datafile.Input, task compaction.Task, dataDir string) (digest string, _ error) {
	key := vectorKey(task, input.File.FileName)
	if !r.base.Vectors.Has(key) {
		return "", nil
	}
	vector, err := r.base.Vectors.Read(ctx, r.store, r.base.IndexDir(dataDir), key)
	if err != nil {
		return "", err
	}
	if input.Deleted, err = vector.Positions(); err != nil {
		// Its checksum matches, so it is as its writer meant it.
		return "", &datafile.InputError{Path: input.Path, Err: fmt.Errorf("%w: %w", datafile.ErrUnsupported, err)}
	}
	return vector.Digest(), nil
}

// vectorProblems returns the files that stay because the vector of one could not be
// read. Those that share its index file stay too: to drop theirs, a commit would
// have to copy it.
func (r *rewriter) vectorProblems(ctx context.Context, task compaction.Task, dirs []string, bad int, err error) fileProblems {
	found := inputProblem(task, err)
	if len(found) > 0 || ctx.Err() != nil || errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrThrottled) {
		return found
	}
	all := compaction.VectorsOf(r.base.Vectors.Entries())
	for i, file := range task.Files {
		if all[file.Name].IndexFile != all[task.Files[bad].Name].IndexFile {
			continue
		}
		found[file.Name] = parts.ProblemOf(err)
		if errors.Is(err, table.ErrDamaged) || errors.Is(err, store.ErrNotFound) {
			found[file.Name].File = store.Join(dirs[i], file.Name)
		}
	}
	return found
}
