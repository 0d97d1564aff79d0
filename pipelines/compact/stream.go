package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/isolate"
	"github.com/lakedredge/dredge/internal/metrics"
	"github.com/lakedredge/dredge/internal/planner"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/internal/streamstate"
	"github.com/lakedredge/dredge/internal/waits"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/pipelines/internal/launch"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/committing"
	"github.com/lakedredge/dredge/transforms/coordinating"
	"github.com/lakedredge/dredge/transforms/rewriting"
	"github.com/lakedredge/dredge/transforms/watching"
)

// StreamJob is a streaming compaction's name in audit logs.
const StreamJob = "compact_streaming"

// DefaultStopTimeout fits in the 30 seconds that Kubernetes gives a pod to stop.
const DefaultStopTimeout = 20 * time.Second

// StreamConfig describes a compaction that keeps running. The runner is prism by
// default, and cannot be direct. DryRun and PartitionIdleTime are for batches
// only. TableOptions may also set continuous.discovery-interval.
type StreamConfig struct {
	Config
	// MetricsAddr, if set, is the host:port that serves /metrics and /healthz. It
	// needs the workers to be in this process.
	MetricsAddr string
	// StopTimeout is how long work in flight may go on once the stream is stopped.
	// Zero means [DefaultStopTimeout].
	StopTimeout time.Duration
}

// Validate returns the first fault that shows without any connection, or nil.
func (c StreamConfig) Validate() error {
	c.Runner.Runner = cmp.Or(c.Runner.Runner, runners.Prism)
	switch {
	case c.Runner.Runner == runners.Direct:
		return field.Error("{Runner} direct cannot be used with {compact.Stream}, as Beam's direct runner cannot stream; " +
			"leave it out to use prism, which runs in this process with nothing to install")
	case c.DryRun:
		return field.Error("{DryRun} cannot be used with {compact.Stream}; a batch run shows the plan")
	case c.PartitionIdleTime != 0:
		return field.Error("{PartitionIdleTime} is for batch runs only, as in Paimon")
	case !c.Order.IsZero():
		return field.Error("{Order.Strategy} is for batch runs only, as in Paimon")
	case c.StopTimeout < 0:
		return fmt.Errorf("the stop timeout %v is negative", c.StopTimeout)
	case c.MetricsAddr != "" && c.Runner.Runner != runners.Prism:
		return field.Error("{MetricsAddr} needs the workers in this process; on a cluster, read the job's Beam counters")
	}
	if _, _, err := net.SplitHostPort(c.MetricsAddr); c.MetricsAddr != "" && err != nil {
		return field.Errorf("{MetricsAddr} takes host:port, such as 127.0.0.1:9464: %w", err)
	}
	_, err := c.watchParams()
	return cmp.Or(c.Config.Validate(), err)
}

// UnusedOptions returns the keys of TableOptions that have no effect, in order.
func (c StreamConfig) UnusedOptions() []string {
	return slices.DeleteFunc(c.Config.UnusedOptions(), func(key string) bool { return key == watching.IntervalOption })
}

func (c StreamConfig) watchParams() (params watching.TablesParams, err error) {
	params.Branch = c.TableOptions["branch"]
	if _, set := c.TableOptions[watching.IntervalOption]; set {
		params.Interval, err = watching.IntervalOf(c.TableOptions)
	}
	return params, err
}

// StreamResult is what a stream did. Its JSON form is the command's output. On a
// cluster the counts come from the run's journal.
type StreamResult struct {
	Run      string `json:"run"`
	AuditLog string `json:"audit_log,omitempty"`
	// Counted says that the counts are known.
	Counted          bool  `json:"counted"`
	Commits          int64 `json:"commits"`
	CommittedTasks   int64 `json:"committed_tasks"`
	ConflictedTasks  int64 `json:"conflicted_tasks"`
	FailedTasks      int64 `json:"failed_tasks"`
	InputFiles       int64 `json:"input_files"`
	InputBytes       int64 `json:"input_bytes"`
	OutputFiles      int64 `json:"output_files"`
	OutputBytes      int64 `json:"output_bytes"`
	ExpiredSnapshots int64 `json:"expired_snapshots"`
	// DeletedBytes are those of all the files that expiry deleted.
	DeletedBytes int64 `json:"deleted_bytes"`
	// The other duties did these.
	ExpiredChangelogs int64 `json:"expired_changelogs"`
	ExpiredConsumers  int64 `json:"expired_consumers"`
	CreatedTags       int64 `json:"created_tags"`
	DeletedTags       int64 `json:"deleted_tags"`
	DroppedPartitions int64 `json:"dropped_partitions"`
	// Damaged maps each table whose expiry was stopped by a missing or corrupt file
	// to that fault. On a cluster it includes those that have since been repaired.
	// It is nil if there is none, and a pointer so that results can be compared.
	Damaged *map[string]string `json:"damaged_tables,omitempty"`
}

func (r *StreamResult) count(w streamstate.Work, damage map[string]string) {
	r.Counted, r.Commits, r.ExpiredSnapshots = true, w.Commits, w.ExpiredSnapshots
	r.CommittedTasks, r.ConflictedTasks, r.FailedTasks = w.CommittedTasks, w.ConflictedTasks, w.FailedTasks
	r.InputFiles, r.InputBytes, r.OutputFiles, r.OutputBytes = w.InputFiles, w.InputBytes, w.OutputFiles, w.OutputBytes
	r.ExpiredChangelogs, r.ExpiredConsumers, r.DeletedBytes = w.ExpiredChangelogs, w.ExpiredConsumers, w.DeletedBytes
	r.CreatedTags, r.DeletedTags, r.DroppedPartitions = w.CreatedTags, w.DeletedTags, w.DroppedPartitions
	if len(damage) > 0 {
		r.Damaged = &damage
	}
}

// Stream keeps the configured tables compact until ctx ends, which is no error.
// Work that has begun then has StopTimeout to commit, and is abandoned after that.
//
// It fails at once if the tables cannot be found, or the one table that was named
// cannot be compacted. After that, no table and no storage error ends it.
func Stream(ctx context.Context, config StreamConfig) (result StreamResult, err error) {
	policy := config.bucketPolicy(time.Now())
	config.Runner.Store = config.Tables.Storage(config.Runner.Store)
	if err := config.Validate(); err != nil {
		return result, err
	}
	config.Runner.Runner = cmp.Or(config.Runner.Runner, runners.Prism)
	defer launch.Begin(&config.Runner)()
	result.Run = config.Runner.ID
	if config.Guard, err = launch.Guard(config.Guard, config.Tables); err != nil {
		return result, err
	}
	launch.WarnOfDurations(config.TableOptions)
	st, choice, err := launch.Tables(ctx, config.Runner, config.Tables)
	if err != nil {
		return result, err
	}
	if err := checkTables(ctx, st, choice.Tables, config.Config, policy); err != nil {
		return result, err
	}
	config.Tables = choice.Again(config.Tables)
	stream := streamstate.Begin(result.Run)
	work := isolate.Begin(result.Run, !config.Runner.OnCluster() && !config.Tables.NamesOneTable())
	if config.MetricsAddr != "" {
		stop, err := metrics.Serve(ctx, config.MetricsAddr, progress.NewBoard(result.Run), work)
		if err != nil {
			return result, err
		}
		defer stop()
	}
	run, err := launch.Start(ctx, config.Runner, StreamJob, nil, launch.Folders(choice.Tables))
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, run.Close(ctx)) }()
	if config.Runner.AuditLog != "" {
		result.AuditLog = run.Env.Journal
		run.Journal.AllowRotation(result.Run, StreamJob)
	}
	p, s := beam.NewPipelineWithRoot()
	if err := buildStream(s, run.Env, config, policy); err != nil {
		return result, err
	}
	jobCtx, cancel := waits.Outlast(ctx, func(ctx context.Context) { drain(ctx, stream, cmp.Or(config.StopTimeout, DefaultStopTimeout)) })
	defer cancel()
	err = run.Execute(jobCtx, p)
	if left, detached := errors.AsType[*runners.Detached](err); detached && !left.Stopped {
		return result, err
	} else if !detached && ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Canceled)) {
		err = nil
	}
	if config.Runner.OnCluster() {
		return result, errors.Join(err, result.read(context.WithoutCancel(ctx), run.Journal))
	}
	result.count(stream.Totals())
	return result, err
}

// drain waits for the work in flight in this process.
func drain(ctx context.Context, stream *streamstate.Stream, timeout time.Duration) {
	select {
	case <-stream.Drain():
	case <-ctx.Done():
	case <-time.After(timeout):
		slog.Warn("abandoning the work in flight; the table is unchanged by it", "waited", timeout)
	}
}

// checkTables finds at launch the faults that waiting would not mend.
func checkTables(ctx context.Context, st store.Store, found []catalog.Table, config Config, policy compaction.BucketPolicy) error {
	switch {
	case len(found) == 0 && config.Tables.NamesOneTable():
		return errors.New("the one table that is named is also excluded")
	case len(found) == 0:
		slog.Warn(field.Text("no table matches yet; {IncludingTables} and {ExcludingTables} match the whole of database.table"))
	case config.Tables.NamesOneTable():
		t := found[0].Target(config.overrides())
		plan := planner.Config{Selection: config.Partitions, Buckets: policy, Stream: true, Now: time.Now(), Workers: launch.Env(config.Runner).Workers()}
		if err := checkTable(ctx, st, t, plan); err != nil {
			return fmt.Errorf("table %q cannot be compacted: %w", t.Name, err)
		}
	}
	// The lock is tried on the first folder that is a table.
	var tables []compaction.Table
	for _, t := range found {
		if len(tables) > 0 || reasonToSkip(ctx, st, t, 2*time.Second) == "" {
			tables = append(tables, t.Target(nil))
		}
	}
	return config.checkGuard(ctx, st, tables)
}

func checkTable(ctx context.Context, st store.Store, t compaction.Table, plan planner.Config) error {
	base, err := commit.ReadCompactable(ctx, st, t)
	if errors.Is(err, table.ErrNoSnapshot) {
		schema, err := table.Open(st, t.Path).Branch(t.Overrides["branch"]).LatestSchema(ctx)
		if err != nil {
			return err
		}
		return plan.Check(t.Override(schema))
	} else if err != nil {
		return err
	}
	p, err := planner.New(t, base, plan, nil)
	if err != nil || p.Buckets() == nil {
		return err
	}
	return p.Buckets().Admit(ctx, &compaction.OtherCompactor{})
}

// recordsStream reports whether a stream's work goes in the run's journal, which
// then grows. A cluster's workers have no other way to say what they did.
func (c Config) recordsStream() bool { return c.Runner.AuditLog != "" || c.Runner.OnCluster() }

func buildStream(s beam.Scope, env transforms.Env, config StreamConfig, policy compaction.BucketPolicy) error {
	tasks, tasksErr := config.tasksAtOnce()
	watch, err := config.watchParams()
	if err := cmp.Or(tasksErr, err); err != nil {
		return err
	}
	polls, err := watching.Tables(s, env, config.Tables, watch)
	if err != nil {
		return err
	}
	planned, expirable, err := coordinating.Follow(s, env, polls, coordinating.Params{
		Selection: config.Partitions, Policy: config.Policy, Overrides: config.overrides(), PartFiles: config.CommitFiles, TimeZone: config.zone(), Buckets: policy,
		// A part has to keep every core busy.
		PartBytes: max(coordinating.DefaultPartBytes, int64(tasks)<<29), PartBuckets: tasks,
	})
	if err != nil {
		return err
	}
	rewritten, err := rewriting.Rewrite(s, env, planned, rewriting.Params{Tasks: tasks, TimeZone: config.zone()})
	if err != nil {
		return err
	}
	outcomes, err := committing.Commit(s, env, rewritten, committing.Params{
		Guard: config.Guard, Unrecorded: !config.recordsStream(), WaitForJournal: true, RotatingJob: StreamJob,
	})
	if err != nil {
		return err
	}
	// No flag may change the steps on a cluster, or a job could not take over another's state.
	addStreamExpiry(s, env, expirable, config.Config, policy)
	return coordinating.Report(s, env, outcomes, coordinating.ReportParams{})
}
