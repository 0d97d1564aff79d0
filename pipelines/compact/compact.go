// Package compact merges the small files of Paimon's append tables,
// and the sorted runs of its primary-key tables: in one batch pass with [Run], or for
// as long as it is left running with [Stream].
//
// Work is committed in parts, so a run may be interrupted at any point and keeps
// what it has committed. Writers may keep committing: a task whose files they
// change is dropped. A table or task that fails stops no other.
package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/internal/duties"
	"github.com/lakedredge/dredge/internal/isolate"
	"github.com/lakedredge/dredge/internal/localzone"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sortedruns"
	"github.com/lakedredge/dredge/pipelines/internal/launch"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/committing"
	"github.com/lakedredge/dredge/transforms/performing"
	"github.com/lakedredge/dredge/transforms/planning"
	"github.com/lakedredge/dredge/transforms/rewriting"
)

// Job is this job's name in audit logs.
const Job = "compact"

// Config describes one compaction. Only Tables is required, and on an object
// store Guard.
type Config struct {
	Tables catalog.Selection
	// TableOptions replace each table's own for this run. Those that are not
	// [compaction.Overridable] and do not bear on the duties have no effect: see
	// [Config.UnusedOptions]. But a primary-key table is skipped if it disagrees with
	// one that [compaction.BearsOnMerging].
	TableOptions map[string]string

	// Partitions picks partitions by value.
	Partitions compaction.Selection
	// PartitionIdleTime, if set, leaves alone the partitions written more
	// recently, by the clocks of TimeZone.
	PartitionIdleTime time.Duration
	// CommitFiles bounds the input files of one commit. Zero means
	// [planning.DefaultPartFiles].
	CommitFiles int
	// Policy decides which small files of an append table are merged. By default it is Paimon's.
	Policy compaction.Policy

	// Order, unless zero, sorts whole partitions of append tables. It is for a batch only.
	Order compaction.Order

	// Strategy is "full" or "minor". For a primary-key table it is by default full in a batch
	// and minor in a stream, and for a table with incremental clustering it is minor. A bucketed
	// append table is like the first, but under the tiered policy like the second.
	Strategy string
	// Buckets, unless empty, lists the only buckets to compact, as in "0-9,20".
	Buckets string
	// OtherCompactorStopped is the user's word that the job which used to compact the one
	// table that is named has stopped. Its compactions before the launch then do not count.
	OtherCompactorStopped bool

	// Guard is what keeps other writers from overwriting our snapshots. None is
	// needed if the catalog of Tables publishes them, or has its lock enabled.
	Guard commit.Guard
	// DryRun makes and reports the plan, and changes nothing.
	DryRun bool
	// Duties are what follows the commits, by each table's own options and in this order
	// however they are given: "automatic_tags", "tag_expiry", "partition_expiry",
	// "consumer_expiry", "snapshot_expiry" and "changelog_expiry"; or "all". By default
	// they are the last three, and each of the others gets a warning where it is due. A
	// table that is skipped, found damaged, or has another compactor, gets none.
	Duties []string
	// TimeZone is that of the tables' writers, in which tags and partitions fall due: see
	// [action.LoadZone]. By default it is this process's.
	TimeZone string
	// KeepSnapshots turns off the last three duties, which are one expiry.
	KeepSnapshots bool
	// WriterTimeRetained is as in [retention.Overrides]: by default, a week.
	WriterTimeRetained time.Duration

	Runner runners.Options
}

// Validate returns the first fault that shows without any connection, or nil.
func (c Config) Validate() error {
	_, optionsErr := compaction.ReadOptions(c.overrides())
	_, pickerErr := sortedruns.ReadPicker(&paimon.Schema{Options: c.overrides()})
	_, tasksErr := c.tasksAtOnce()
	if err := cmp.Or(c.Tables.Validate(), c.Runner.Validate(), c.planParams(time.Now()).Validate(), c.Guard.Validate(), c.Order.Validate(), optionsErr, pickerErr, tasksErr, retention.Overrides{Options: c.TableOptions}.Validate()); err != nil {
		return err
	}
	if err := c.Runner.CheckPaths(c.Tables.Location()); err != nil {
		return err
	}
	if err := c.validateDuties(); err != nil {
		return err
	}
	if c.PartitionIdleTime < 0 {
		return fmt.Errorf("the partition idle time %v is negative", c.PartitionIdleTime)
	}
	return nil
}

// UnusedOptions returns the keys of TableOptions that have no effect, in order.
func (c Config) UnusedOptions() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.TableOptions)), func(key string) bool {
		return compaction.Overridable(key) || retention.Uses(key) && c.keep() != duties.KeepAll || performing.Uses(key) && len(c.dutyParams().Actions) > 0
	})
}

// overrides keeps unused options, which could be secrets, away from workers.
func (c Config) overrides() paimon.Options {
	options := maps.Clone(c.TableOptions)
	maps.DeleteFunc(options, func(key, _ string) bool { return !compaction.Overridable(key) })
	return options
}

// zone names the writers' zone for workers, whose own may differ from this process's.
func (c Config) zone() string { return cmp.Or(c.TimeZone, localzone.Name()) }

func (c Config) namesTable() bool { return c.Tables.NamesOneTable() && !launch.Scheduled(c.Runner) }

// bucketPolicy takes the time of the launch.
func (c Config) bucketPolicy(launched time.Time) compaction.BucketPolicy {
	policy := compaction.BucketPolicy{Strategy: c.Strategy, Buckets: c.Buckets, Named: c.namesTable(), Assumed: maps.Clone(c.TableOptions)}
	maps.DeleteFunc(policy.Assumed, func(key, _ string) bool { return !compaction.BearsOnMerging(key) })
	if c.OtherCompactorStopped {
		policy.StoppedBeforeMillis = launched.UnixMilli()
	}
	return policy
}

func (c Config) planParams(launched time.Time) planning.Params {
	params := planning.Params{Selection: c.Partitions, Policy: c.Policy, PartFiles: c.CommitFiles, TimeZone: c.zone(), Buckets: c.bucketPolicy(launched)}
	// Validate reports a zone that cannot be loaded.
	if zone, err := action.LoadZone(c.TimeZone); err == nil && c.PartitionIdleTime > 0 {
		params.IdleSince, params.Launched = launched.Add(-c.PartitionIdleTime).In(zone), launched
	}
	return params
}

// tasksAtOnce reads the options that size Paimon's own compaction job. Only they
// raise the default, as each task takes memory; Parallelism can only lower it.
func (c Config) tasksAtOnce() (int, error) {
	tasks := int64(min(cmp.Or(c.Runner.Parallelism, rewriting.DefaultTasks), rewriting.DefaultTasks))
	for _, key := range []string{"sink.parallelism", "unaware-bucket.compaction.parallelism"} {
		var err error
		if tasks, err = c.overrides().Int(key, tasks); err != nil {
			return 0, err
		} else if tasks < 1 || tasks > maxTasksAtOnce {
			return 0, fmt.Errorf("parallelism %d is not from 1 to %d", tasks, maxTasksAtOnce)
		}
	}
	return int(tasks), nil
}

const maxTasksAtOnce = 1 << 20

// Run compacts the configured tables. Tables that were skipped and tasks that
// failed are in the result and are no error: see [Result.Err]. It is an error if
// the one table that was named cannot be compacted. After an interrupt or a
// failure the result says what had been committed by then.
func Run(ctx context.Context, config Config) (result Result, err error) {
	launched := time.Now()
	config.Runner.Store = config.Tables.Storage(config.Runner.Store)
	if err := config.Validate(); err != nil {
		return Result{}, err
	}
	defer launch.Begin(&config.Runner)()
	result = Result{Run: config.Runner.ID, DryRun: config.DryRun}
	if config.Guard, err = launch.Guard(config.Guard, config.Tables); err != nil && config.DryRun {
		result.WouldRefuse = err.Error()
	} else if err != nil {
		return result, err
	}
	launch.WarnOfDurations(config.TableOptions)
	st, choice, err := launch.Tables(ctx, config.Runner, config.Tables)
	if err != nil {
		return result, err
	}
	tables, skipped, err := selectTables(ctx, st, choice.Tables, config)
	if err != nil {
		return result, err
	}
	for _, s := range choice.Skipped {
		skipped = append(skipped, problemReport(s.String(), s.Path, compaction.Skipped, s.Reason))
	}
	if err := config.checkGuard(ctx, st, tables); err != nil && config.DryRun {
		result.WouldRefuse = cmp.Or(result.WouldRefuse, err.Error())
	} else if err != nil {
		return result, err
	}
	run, err := launch.Start(ctx, config.Runner, Job, map[string]bool{"dry_run": config.DryRun}, launch.Folders(choice.Tables))
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, run.Close(ctx)) }()
	if config.Runner.AuditLog != "" {
		result.AuditLog = run.Env.Journal
	}
	scheduled := launch.Scheduled(config.Runner) // Other runs then share the process.
	isolate.Begin(result.Run, !config.Runner.OnCluster() && (len(tables) > 1 || scheduled && !config.DryRun))
	err = result.merge(ctx, run, tables, skipped, choice.Tables, config, launched)
	result.warnOfUnmatched()
	if err == nil && !scheduled {
		err = result.performDuties(ctx, run, choice.Tables, config, config.bucketPolicy(launched))
	}
	if err == nil && config.namesTable() && result.Tables[0].Reason != "" {
		err = fmt.Errorf("table %q cannot be compacted: %s", result.Tables[0].Name, result.Tables[0].Reason)
	}
	return result, err
}

func build(s beam.Scope, env transforms.Env, tables []compaction.Table, found []catalog.Table, config Config, launched time.Time) error {
	tasks, err := config.tasksAtOnce()
	if err != nil {
		return err
	}
	params := config.planParams(launched)
	// A part has to keep every core busy.
	params.PartBytes, params.PartBuckets = max(planning.DefaultPartBytes, int64(tasks)<<30), tasks
	planned, err := planning.Plan(s, env, beam.CreateList(s, tables), params)
	if err != nil || config.DryRun {
		return err
	}
	// A scheduler keeps no state, and would expire the table in its next run.
	outcomes, err := rewriteAndCommit(s, env, planned, rewriting.Params{Tasks: tasks, TimeZone: config.zone(), KeepDamagedTasks: launch.Scheduled(config.Runner)}, config.Guard)
	if err == nil && config.Runner.Detaches() && config.hasDuties() {
		addFinalExpiry(s, env, beam.Flatten(s, outcomes...), found, config, params.Buckets)
	}
	return err
}

// rewriteAndCommit returns the outcomes. A cluster's large sorts are committed by a step of
// their own, or a runner could hold all other commits back until their shuffle has ended.
func rewriteAndCommit(s beam.Scope, env transforms.Env, planned beam.PCollection, params rewriting.Params, guard commit.Guard) (outcomes []beam.PCollection, err error) {
	if env.Spread > 1 {
		var sorted beam.PCollection
		if planned, sorted, err = rewriting.SortLarge(s, env, planned, params); err != nil {
			return nil, err
		}
		settled, err := committing.Commit(s.Scope("LargeSorts"), env, sorted, committing.Params{Guard: guard})
		if outcomes = append(outcomes, settled); err != nil {
			return nil, err
		}
	}
	rewritten, err := rewriting.Rewrite(s, env, planned, params)
	if err != nil {
		return nil, err
	}
	settled, err := committing.Commit(s, env, rewritten, committing.Params{Guard: guard})
	return append(outcomes, settled), err
}
