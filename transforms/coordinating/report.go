package coordinating

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/internal/streamstate"
	"github.com/lakedredge/dredge/io/compactlog"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/internal/lanes"
	"github.com/lakedredge/dredge/transforms/internal/parts"
)

func init() {
	beam.RegisterDoFn(&reportFn{})
}

// ReportParams configure Report.
type ReportParams struct {
	// Record adds each outcome to the run's journal. A job that stops before an
	// outcome gets here loses it, so prefer committing's own record.
	Record bool
}

// Report hands the outcome of each part back to [Plan]. It logs a line for each
// commit and each task that was dropped.
//
// PCollection<compaction.Outcome> ->
func Report(s beam.Scope, env transforms.Env, outcomes beam.PCollection, params ReportParams) error {
	if err := cmp.Or(parts.Check[compaction.Outcome]("coordinating.Report", env, outcomes), checkReceipts(env)); err != nil {
		return err
	}
	s = s.Scope("coordinating.Report")
	lanes.Sink(s, beam.ParDo(s, &reportFn{Env: env, Record: params.Record}, outcomes))
	return nil
}

type reportFn struct {
	Env    transforms.Env
	Record bool
}

func (fn *reportFn) ProcessElement(ctx context.Context, outcome compaction.Outcome, _ func(int)) error {
	defer streamstate.Of(fn.Env.Run).Done()
	logOutcome(outcome)
	return lanes.Work(ctx, fn.Env, func(ctx context.Context) error {
		if fn.Record {
			log, err := fn.Env.OpenJournal(ctx)
			if err == nil {
				err = parts.RetryWrite(ctx, func() error { return compactlog.Settled(ctx, log, outcome) })
			}
			if err != nil {
				return err
			}
		}
		r, err := openReceipts(ctx, fn.Env)
		if err != nil {
			return err
		}
		return parts.RetryWrite(ctx, func() error { return r.write(ctx, outcome) })
	})
}

// maxTaskLines bounds the lines about one part. Its tasks tend to fail alike.
const maxTaskLines = 10

func logOutcome(outcome compaction.Outcome) {
	log, work := slog.With("table", outcome.Table.Name), streamstate.WorkOf(outcome.Tasks)
	var snapshot, upgraded, conflicted, failed int64
	for _, task := range outcome.Tasks {
		log, keyed := log, task.Bucket.OutputLevel > 0
		if task.Bucket != (compaction.BucketTask{}) && task.Status != compaction.Committed {
			log = log.With("bucket", task.Bucket.Number)
		}
		switch task.Status {
		case compaction.Committed:
			snapshot, upgraded = max(snapshot, task.SnapshotID), upgraded+task.Bucket.UpgradedFiles
		case compaction.Conflicted:
			if conflicted++; conflicted <= maxTaskLines {
				log.Info("task dropped in a conflict", "partition", task.Partition, "reason", task.Reason)
			}
		default:
			if failed++; task.File != "" && keyed {
				log.Warn("a file stops its bucket from being compacted", "file", task.File, "reason", task.Reason)
			} else if task.File != "" {
				log.Warn("file set aside", "file", task.File, "reason", task.Reason)
			} else if failed <= maxTaskLines {
				log.Warn("task failed; it will be tried again", "partition", task.Partition, "error", task.Reason)
			}
		}
	}
	if work.Commits > 0 {
		args := []any{"snapshot", snapshot, "tasks", work.CommittedTasks,
			"files_in", work.InputFiles, "files_out", work.OutputFiles, "bytes_in", work.InputBytes, "bytes_out", work.OutputBytes}
		if upgraded > 0 {
			args = append(args, "files_upgraded", upgraded)
		}
		log.Info("committed", args...)
	}
	if outcome.MergedIn > 0 {
		log.Info("merged manifests", "snapshot", outcome.MergedIn)
	}
	for _, note := range outcome.Notes {
		log.Warn(note)
	}
}
