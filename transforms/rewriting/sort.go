package rewriting

import (
	"context"
	"slices"

	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/transforms/internal/parts"
)

// sort sets no file aside. One that stayed in level 0 would have every later run cluster
// its partition again.
func (r *rewriter) sort(ctx context.Context, task compaction.Task, slot *slot) compaction.Rewrite {
	job, result, err := r.openSort(ctx, task, slot)
	var sorted datafile.Result
	if err == nil {
		sorted, err = datafile.Sort(ctx, r.store, job)
	}
	if err != nil {
		return compaction.Rewrite{Task: task, Problem: parts.ProblemOf(err)}
	}
	result.Outputs = sorted.Files
	return result
}

func (r *rewriter) openSort(ctx context.Context, task compaction.Task, slot *slot) (datafile.SortJob, compaction.Rewrite, error) {
	// A clustered file is taken to be in the order of the schema that it names.
	if task.Sort.OutputLevel > 0 && !slices.Equal(compaction.ClusteringOf(r.base.Schema.Options).Columns, task.Sort.Order.Columns) {
		return datafile.SortJob{}, compaction.Rewrite{}, commit.Conflict("the table is no longer clustered by the columns that were planned")
	}
	job, result, _, err := r.open(ctx, task, slot)
	return sortJob(job, task.Sort), result, err
}

func sortJob(job datafile.Job, sort *compaction.Sort) datafile.SortJob {
	return datafile.SortJob{Job: job, Order: sort.Order, Level: sort.OutputLevel}
}
