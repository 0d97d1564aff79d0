package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/duties"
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
		Args: cobra.NoArgs,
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
		Args:    cobra.NoArgs,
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
		err = errors.Join(err, f.run.print(console, result, func() {
			if !config.Runner.Cluster.Attach { // an age has moved on since the job ran
				printCutoffs(console, result.Tables)
			}
			printExpiry(console, result)
		}))
	}
	someDone := slices.ContainsFunc(result.Tables, func(t expire.Table) bool { return t.Status == sweep.Done || t.DeletedFiles > 0 })
	return cmp.Or(err, partialIf(someDone, result.Err()))
}

// limitsOf returns those that a table's hold is about.
func limitsOf(t expire.Table) retention.Limits {
	switch {
	case !t.Policy.Keep.Snapshots:
		return t.Policy.Snapshots
	case t.Policy.Changelogs != nil && !t.Policy.DeleteAllChangelogs:
		return *t.Policy.Changelogs
	}
	return retention.Limits{}
}

func keepsSnapshots(tables []expire.Table) bool {
	return slices.ContainsFunc(tables, func(t expire.Table) bool { return t.Policy.Keep.Snapshots })
}

// printCutoffs prints one line for each cutoff that the tables have.
func printCutoffs(console *ui.Console, tables []expire.Table) {
	names, what := map[time.Time][]string{}, "Snapshots superseded"
	if keepsSnapshots(tables) {
		what = "Changelogs committed"
	}
	for _, t := range tables {
		if cutoff := limitsOf(t).OlderThan; !cutoff.IsZero() {
			names[cutoff] = append(names[cutoff], t.Name)
		}
	}
	for _, cutoff := range slices.SortedFunc(maps.Keys(names), time.Time.Compare) {
		whose, age := "", ui.Age(time.Since(cutoff))+" ago"
		if len(names) > 1 {
			whose = " for " + joinNames(names[cutoff]...)
		}
		if cutoff.After(time.Now()) {
			age = "in the future"
		}
		console.Printf("Cutoff%s: %s (%s). %s before it expire by age.\n", whose, ui.Instant(cutoff), age, what)
	}
	if len(names) > 0 {
		console.Printf("\n")
	}
}

func printExpiry(console *ui.Console, r expire.Result) {
	if r.DryRun && len(r.Files) > 0 {
		printPlannedFiles(console, r.Files, r.PlannedFiles, r.AuditLog)
		console.Printf("\n")
	}
	table := ui.Table{Header: []string{"TABLE", "STATUS", "THE REST ARE KEPT", "SNAPSHOTS", "FILES", "SIZE", "DELETED", "FAILED"}, TextColumns: 3}
	expired := func(c expire.Counts) int64 { return c.ExpiredSnapshots }
	if keepsSnapshots(r.Tables) {
		table.Header[3], expired = "CHANGELOGS", func(c expire.Counts) int64 { return c.ExpiredChangelogs }
	}
	row := func(name string, status sweep.Status, hold string, c expire.Counts) {
		table.Add(ui.Name(name), string(status), hold, ui.Count(expired(c)),
			ui.Count(c.PlannedFiles), ui.Bytes(c.PlannedBytes), ui.Count(c.DeletedFiles), ui.Count(c.FailedFiles))
	}
	for _, t := range r.Tables {
		row(t.Name, t.Status, describeHold(t), t.Counts)
	}
	if len(r.Tables) > 1 {
		row("total", "", "", r.Counts)
	}
	console.Printf("%s\n", table.String())
	printExpiryOutcome(console, r)
	printAuditLog(console, r.AuditLog)
	if r.Trash != "" && r.DeletedFiles > 0 {
		console.Printf("The files are in the trash: %s\nTo bring them back, run: dredge undo %s\n", ui.Name(r.Trash), ui.Name(r.AuditLog))
	}
}

func describeHold(t expire.Table) string {
	switch t.HeldBy {
	case retention.HeldByMinimum:
		return fmt.Sprintf("as the newest %d", limitsOf(t).Min)
	case retention.HeldAsNewest:
		return "as the newest changelog"
	case retention.HeldByAge:
		if limitsOf(t).OlderThan.IsZero() {
			return "as no age is given"
		}
		return "as in use since " + ui.Instant(limitsOf(t).OlderThan)
	case retention.HeldByConsumer:
		return "for consumer " + ui.Name(t.HoldingConsumer)
	case retention.HeldByWriter:
		return "for writer " + ui.Name(t.HoldingWriter.User)
	case retention.HeldByTag:
		return fmt.Sprintf("for the due tag %s (up to %s)", ui.Name(t.HoldingTag.Name), ui.Bytes(t.HeldBytes))
	case retention.HeldByLimit:
		return fmt.Sprintf("for now, by --max_deletes %d", t.Policy.MaxDeletes)
	}
	return "-"
}

// printExpiryAfterCompaction is silent if nothing was due.
func printExpiryAfterCompaction(console *ui.Console, r expire.Result) {
	if r.PlannedFiles+r.ExpiredSnapshots == 0 && r.Err() == nil && !slices.ContainsFunc(r.Tables, func(t expire.Table) bool {
		return t.HeldBy == retention.HeldByWriter || t.HeldBy == retention.HeldByTag
	}) {
		return
	}
	if slices.ContainsFunc(r.Tables, func(t expire.Table) bool { return t.Policy.Keep == duties.KeepAll }) {
		printFreedFiles(console, r)
		return
	}
	printExpiryOutcome(console, r)
	if !keepsSnapshots(r.Tables) && slices.ContainsFunc(r.Tables, func(t expire.Table) bool { return t.HeldBy == retention.HeldByLimit }) {
		console.Printf("More snapshots are due than snapshot.expire.limit allows at once; expire_snapshots --max_deletes takes them.\n")
	}
}

func printExpiryRemarks(console *ui.Console, r expire.Result) {
	for _, t := range r.Tables {
		for _, remark := range remarksOn(sweep.Report{Status: t.Status, Reason: t.Reason, Notes: t.Notes, Counts: sweep.Counts{SparedFiles: t.SparedFiles}}) {
			console.Printf("%s: %s\n", ui.Name(t.Name), ui.Message(remark))
		}
	}
	for _, failure := range r.Failures {
		console.Printf("Could not delete: %s\n", ui.Message(failure))
	}
	printIfIncomplete(console, r.Incomplete)
}

// printExpiryOutcome prints each table's remarks, then one sentence for the run.
func printExpiryOutcome(console *ui.Console, r expire.Result) {
	printExpiryRemarks(console, r)
	what := ui.Plural(r.ExpiredSnapshots, "snapshot")
	if keepsSnapshots(r.Tables) {
		what = ui.Plural(r.ExpiredChangelogs, "changelog")
	} else if r.ExpiredChangelogs > 0 {
		what += ", " + ui.Plural(r.ExpiredChangelogs, "changelog")
	}
	if r.ExpiredConsumers > 0 {
		what += ", " + ui.Plural(r.ExpiredConsumers, "idle consumer")
	}
	if r.DryRun {
		console.Printf("Dry run: %s would expire, with %s (%s). Nothing was deleted.\n", what, ui.Plural(r.PlannedFiles, "file"), ui.Bytes(r.PlannedBytes))
	} else {
		console.Printf("Expired %s, and deleted %s (%s).\n", what, ui.Plural(r.DeletedFiles, "file"), ui.Bytes(r.DeletedBytes))
	}
}
