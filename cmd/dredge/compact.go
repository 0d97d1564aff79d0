package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/internal/quantity"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/pipelines/compact"
	"github.com/lakedredge/dredge/transforms/performing"
)

type compactFlags struct {
	tables        tableFlags
	run           runFlags
	runtime       modeFlags
	config        compact.Config
	tableConf     []string
	branch        string
	idleTime      string
	duties        []string
	policy        string
	orderStrategy string
	orderBy       string
	// mode is checked, and changes nothing.
	mode string
}

func newCompactCommand(console *ui.Console) *cobra.Command {
	var f compactFlags
	command := &cobra.Command{
		Use:   "compact",
		Short: "Compact an append table or a primary-key table",
		Example: `  dredge compact --warehouse /data/warehouse --database shop --table orders --dry_run
  dredge compact --warehouse gs://lake/warehouse --database shop --table orders \
      --where "day >= '2025-03-01'" --commit_guard conditional
  dredge compact --warehouse /data/warehouse --database shop --table orders --order_strategy zorder --order_by customer,amount`,
		Args: onlyFlags,
		RunE: func(command *cobra.Command, _ []string) error { return f.compact(command.Context(), console) },
	}
	flags := command.Flags()
	f.tables.add(flags)
	flags.StringArrayVar(&f.config.Partitions.Partitions, "partition", nil, "take only this partition, as `k1=v1,k2=v2`; repeatable")
	flags.StringVar(&f.config.Partitions.Where, "where", "", "take only the partitions that meet this SQL `condition` on partition keys")
	flags.StringVar(&f.config.Buckets, "buckets", "", "take only this `list` of a table's fixed buckets, such as 0-9,20")
	boolFlag(flags, &f.config.OtherCompactorStopped, "other_compactor_stopped", "the streaming job that used to compact this table's buckets has been stopped")
	flags.StringVar(&f.orderStrategy, "order_strategy", "", "sort whole partitions of an append table by this `strategy`: order, zorder or hilbert")
	flags.StringVar(&f.orderBy, "order_by", "", "the `columns` to sort by, such as customer,day")
	f.addShared(flags)
	return command
}

func newCompactDatabaseCommand(console *ui.Console) *cobra.Command {
	var f compactFlags
	command := &cobra.Command{
		Use:   "compact_database",
		Short: "Compact every table that matches",
		Example: `  dredge compact_database --warehouse /data/warehouse --dry_run
  dredge compact_database --warehouse /data/warehouse --including_databases 'shop|logs' --excluding_tables '.*\.tmp_.*'`,
		Args: onlyFlags,
		RunE: func(command *cobra.Command, _ []string) error {
			f.tables.takeAllByDefault()
			return f.compact(command.Context(), console)
		},
	}
	flags := command.Flags()
	f.tables.add(flags)
	flags.StringVar(&f.tables.selection.IncludingDatabases, "including_databases", "", "take only the databases whose name matches this `regexp`")
	flags.StringVar(&f.tables.selection.IncludingTables, "including_tables", "", "take only the tables whose database.table matches this `regexp`")
	flags.StringVar(&f.mode, "mode", "", "Paimon's `mode`, divided or combined; dredge runs the same in both")
	f.addShared(flags)
	return command
}

func (f *compactFlags) addShared(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&f.branch, "branch", "", "the branch's `name` (default main)")
	f.runtime.add(flags)
	flags.StringVar(&f.idleTime, "partition_idle_time", "", "take only the partitions not written for this `duration`, such as 1d")
	flags.StringArrayVar(&f.tableConf, "table_conf", nil, "replace a table option, as `key=value`; compaction.min.file-num=2 also merges 2 to 4 small files")
	flags.StringVar(&f.config.Strategy, "compact_strategy", "", "the `strategy` for primary-key, bucketed and clustered tables, full or minor (default: full, or minor for a clustered table or with --streaming)")
	flags.StringVar(&f.policy, "policy", "", "the `policy` for append tables: paimon, or tiered, which merges files of like size and rewrites less (default paimon)")
	boolFlag(flags, &f.config.DryRun, "dry_run", "show the plan, and change nothing")
	flags.StringArrayVar(&f.duties, "duties", nil, "what follows the commits: all, or a `list` of automatic_tags, tag_expiry, partition_expiry, "+
		"consumer_expiry, snapshot_expiry and changelog_expiry (default: the last three)")
	timeZoneFlag(flags, &f.config.TimeZone)
	boolFlag(flags, &f.config.KeepSnapshots, "keep_snapshots", "do not expire snapshots, changelogs or consumers after the commits")
	writerTimeFlag(flags, &f.config.WriterTimeRetained, keepsWritersSnapshot)
	guardFlag(flags, &f.config.Guard)
	positiveFlag(flags, &f.config.CommitFiles, "max_files_per_commit", "commit once a part has this many input files (default 10,000)")
	f.run.add(flags)
}

func (f *compactFlags) resolve() (compact.Config, error) {
	config := f.config
	config.Policy = compaction.Policy(strings.ToLower(strings.TrimSpace(f.policy)))
	config.Order = compaction.ParseOrder(f.orderStrategy, f.orderBy)
	if err := errors.Join(checkChoice("compact_strategy", config.Strategy, "full", "minor"), checkChoice("mode", f.mode, "divided", "combined")); err != nil {
		return config, err
	}
	uses := func(option string) bool {
		return setsRetention(option) || len(f.duties) > 0 && performing.Uses(option)
	}
	var err error
	if config.Tables, config.Runner, err = resolveJob(&f.tables, &f.run, uses); err != nil {
		return config, err
	}
	for _, list := range f.duties {
		config.Duties = append(config.Duties, strings.Split(list, ",")...)
	}
	if f.idleTime != "" {
		if config.PartitionIdleTime, err = quantity.Duration(f.idleTime); err != nil {
			return config, usagef("--partition_idle_time: %w", err)
		}
		field.WarnOfDuration("--partition_idle_time", f.idleTime, config.PartitionIdleTime)
	}
	if config.TableOptions, err = parseSettings("table_conf", f.tableConf); err != nil {
		return config, err
	}
	branch, err := f.tables.chooseBranch(f.branch, config.TableOptions["branch"])
	if branch != "" {
		config.TableOptions["branch"] = branch
	}
	return config, err
}

// checkJob takes a batch's or a stream's config.
func checkJob(config interface {
	UnusedOptions() []string
	Validate() error
},
) error {
	for _, key := range config.UnusedOptions() {
		warnUnused("table_conf", key)
	}
	return usage(config.Validate())
}

func checkChoice(flag, value string, choices ...string) error {
	if value != "" && !slices.Contains(choices, strings.ToLower(strings.TrimSpace(value))) {
		return usagef("--%s takes %s, not %q", flag, strings.Join(choices, " or "), value)
	}
	return nil
}

func (f *compactFlags) compact(ctx context.Context, console *ui.Console) error {
	config, err := f.resolve()
	if err != nil {
		return err
	}
	streaming, modeGiven, err := f.runtime.resolve()
	if err != nil {
		return err
	}
	defer limitMemory(config)()
	if streaming {
		return f.stream(ctx, console, compact.StreamConfig{Config: config, MetricsAddr: f.runtime.metricsAddr})
	}
	if err := checkJob(config); err != nil {
		return err
	}
	defer collectLessOften()()
	if !modeGiven && !config.DryRun {
		// On Flink, streaming is the default.
		slog.Info("compacting once, as a batch; add --streaming to keep running")
	}
	stop := console.ShowProgress(config.Runner.ID,
		ui.Stage{Title: "Planning files", Done: progress.Planned},
		ui.Stage{Title: "Merging files", Done: progress.Settled, Total: progress.Planned})
	result, err := compact.Run(ctx, config)
	stop()
	if result.Tables != nil {
		err = errors.Join(err, f.run.print(console, result, func() { printCompaction(console, result) }, netChange{netOfCompaction(result)}))
	}
	return cmp.Or(err, partialIf(slices.ContainsFunc(result.Tables, compactedInPart), result.Err()))
}

// compactedInPart is true for a table where something went well, or where the
// fault lies in single files.
func compactedInPart(t compaction.TableReport) bool {
	return t.Status == compaction.Done || slices.ContainsFunc(t.Tasks, func(task compaction.TaskReport) bool {
		return task.Status == compaction.Committed || task.File != ""
	})
}
