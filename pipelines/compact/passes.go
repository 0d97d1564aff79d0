package compact

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/pipelines/internal/launch"
	"github.com/lakedredge/dredge/runners"
)

// maxPasses keeps a batch from following a busy writer for good. Each pass leaves a
// fraction of the small files that it found.
const maxPasses = 10

// merge runs the pipeline, and reads what it did. How large a task's outputs are is known
// only once they are written, so it plans again where those may be due.
func (r *Result) merge(ctx context.Context, run *runners.Run, tables []compaction.Table, skipped []compaction.TableReport, found []catalog.Table, config Config, launched time.Time) error {
	// A scheduler plans again by itself, and nobody launches another job after one that is detached.
	once := config.DryRun || launch.Scheduled(config.Runner) || config.Runner.Detaches() || config.Runner.Cluster.Attach
	blank, open, commits := *r, tables, map[string]int{}
	for pass := 1; ; pass++ {
		p, s := beam.NewPipelineWithRoot()
		if err := build(s, run.Env, open, found, config, launched); err != nil {
			return err
		}
		err := run.Execute(ctx, p)
		ranToEnd := err == nil && config.Runner.OnCluster() && !config.DryRun
		*r = blank
		err = errors.Join(err, r.read(context.WithoutCancel(ctx), run, tables, skipped, config.TableOptions["branch"], ranToEnd))
		again := map[string]bool{}
		for _, t := range r.Tables {
			again[t.Path], commits[t.Path] = t.Provisional && t.Status == compaction.Done && len(t.Snapshots) > commits[t.Path], len(t.Snapshots)
		}
		open = slices.DeleteFunc(slices.Clone(open), func(t compaction.Table) bool { return !again[t.Path] })
		if err != nil || once || len(open) == 0 || pass == maxPasses {
			return err
		}
	}
}
