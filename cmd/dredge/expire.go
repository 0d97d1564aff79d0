package main

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/tagging"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/pipelines/orphans"
)

type expireFlags struct {
	tables    tableFlags
	run       runFlags
	params    expire.Params
	olderThan string
	trash     string
	options   optionFlags
}

func newExpireCommand(console *ui.Console) *cobra.Command {
	var f expireFlags
	command := &cobra.Command{
		Use:   "expire_snapshots",
		Short: "Delete old snapshots, and the files that only they need",
		Example: `  dredge expire_snapshots --warehouse /data/warehouse --database shop --table orders --dry_run
  dredge expire_snapshots --warehouse gs://lake/warehouse --database shop --older_than 7d --max_deletes 1000`,
		Args: onlyFlags,
		RunE: func(command *cobra.Command, _ []string) error { return f.expire(command.Context(), console) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	f.tables.add(flags)
	flags.StringVar(&f.params.Branch, "branch", "", "the `name` of the branch whose snapshots expire (default main)")
	positiveFlag(flags, &f.params.Retention.RetainMin, "retain_min", "keep this many snapshots, whatever their age (default: the table's, or 10)")
	positiveFlag(flags, &f.params.Retention.RetainMax, "retain_max", "keep no more than this many, whatever their age (default: the table's, or no limit)")
	flags.StringVar(&f.olderThan, "older_than", "", "expire the snapshots that were superseded before this `time`: 3d, \"2024-01-31 08:00:00\" or 2024-01-31T08:00:00Z (default: the table's, or 1h)")
	positiveFlag(flags, &f.params.Retention.MaxDeletes, "max_deletes", "expire at most this many snapshots of a table (default: the table's, or 50)")
	writerTimeFlag(flags, &f.params.Retention.WriterTimeRetained, keepsWritersSnapshot)
	timeZoneFlag(flags, &f.params.Retention.TimeZone)
	f.options.add(flags)
	flags.StringVar(&f.trash, "trash", "", trashHelp)
	boolFlag(flags, &f.params.DryRun, "dry_run", "show the plan, and change nothing")
	f.run.add(flags)
	return command
}

func newExpireChangelogsCommand(console *ui.Console) *cobra.Command {
	var f expireFlags
	f.params.Retention.Keep = retention.Keep{Snapshots: true, Consumers: true}
	command := &cobra.Command{
		Use:   "expire_changelogs",
		Short: "Delete old long-lived changelogs, and the files that only they need",
		Long: `Delete old long-lived changelogs, and the files that only they need.

With --retain_min, --retain_max, --older_than or --delete_all, only the flags count, as in
Paimon. With none of them, the table's own options do.`,
		Example: `  dredge expire_changelogs --warehouse /data/warehouse --database shop --table orders --older_than 7d --dry_run`,
		Args:    onlyFlags,
		RunE:    func(command *cobra.Command, _ []string) error { return f.expire(command.Context(), console) },
	}
	flags, limits := command.Flags(), &f.params.Retention.Changelogs
	flags.SortFlags = false
	f.tables.add(flags)
	flags.StringVar(&f.params.Branch, "branch", "", "the `name` of the branch whose changelogs expire (default main)")
	positiveFlag(flags, &limits.RetainMin, "retain_min", "keep the changelogs of this many of the newest commits, whatever their age")
	positiveFlag(flags, &limits.RetainMax, "retain_max", "keep those of no more than this many, whatever their age")
	flags.StringVar(&f.olderThan, "older_than", "", "expire the changelogs that were committed before this `time`: 3d, \"2024-01-31 08:00:00\" or 2024-01-31T08:00:00Z")
	positiveFlag(flags, &f.params.Retention.MaxDeletes, "max_deletes", "expire at most this many changelogs of a table")
	boolFlag(flags, &limits.DeleteAll, "delete_all", "delete every changelog, even those that a consumer has yet to read")
	f.options.add(flags)
	flags.StringVar(&f.trash, "trash", "", trashHelp)
	boolFlag(flags, &f.params.DryRun, "dry_run", "show the plan, and change nothing")
	f.run.add(flags)
	return command
}

// setsRetention leaves out the options of automatic tags. Among the catalog's those get
// only a warning, so that command lines which have them keep running.
func setsRetention(option string) bool { return retention.Uses(option) && !tagging.Uses(option) }

func (f *expireFlags) resolve() (config expire.Config, err error) {
	config.Params, config.Trash = f.params, f.trash
	config.MaxFiles = orphans.ShowLimit
	if config.Tables, config.Runner, err = resolveJob(&f.tables, &f.run, setsRetention); err != nil {
		return config, err
	}
	cutoff := &config.Retention.OlderThan
	if config.Retention.Keep.Snapshots {
		cutoff = &config.Retention.Changelogs.OlderThan
	}
	if *cutoff, err = readPastTime("older_than", f.olderThan); err != nil {
		return config, err
	}
	if config.Retention.Options, err = f.options.resolve(&f.tables, &config.Branch); err != nil {
		return config, err
	}
	for _, key := range config.UnusedOptions() {
		warnUnused("options", key)
	}
	return config, usage(config.Validate())
}

func (f *expireFlags) expire(ctx context.Context, console *ui.Console) error {
	config, err := f.resolve()
	if err != nil {
		return err
	}
	config.BeforeDeleting = announceUndo(console)
	stop := console.ShowProgress(config.Runner.ID, sweepStages[1:]...)
	result, err := expire.Run(ctx, config)
	stop()
	if result.Tables != nil {
		// After --attach, an age has moved on since the job ran.
		text := func() { printExpiry(console, result, !config.Runner.Cluster.Attach) }
		err = errors.Join(err, f.run.print(console, result, text, netChange{netOfExpiry(&result)}))
	}
	someDone := slices.ContainsFunc(result.Tables, func(t expire.Table) bool { return t.Status == sweep.Done || t.DeletedFiles > 0 })
	return cmp.Or(err, partialIf(someDone, result.Err()))
}
