package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/orphans"
)

const sharedByBranches = "branches share their files, so all of them are looked at"

type orphansFlags struct {
	tables    tableFlags
	run       runFlags
	config    orphans.Config
	olderThan string
	tableConf []string
	fluss     flussFlags
}

func newOrphansCommand(console *ui.Console) *cobra.Command {
	var f orphansFlags
	command := &cobra.Command{
		Use:   "remove_orphan_files",
		Short: "Delete old files that a Paimon table or a Fluss cluster no longer uses",
		Example: `  dredge remove_orphan_files --warehouse gs://lake/warehouse --database shop --dry_run
  dredge remove_orphan_files --warehouse /data/warehouse --all_databases --older_than 3d --audit_log logs/
  dredge remove_orphan_files --bootstrap-server localhost:9123 --all-databases --dry-run`,
		Args: onlyFlags,
		RunE: func(command *cobra.Command, _ []string) error {
			onFluss, err := choosesFluss(command.Flags())
			if err != nil {
				return err
			} else if onFluss {
				return f.cleanFluss(command.Context(), console)
			}
			return f.clean(command.Context(), console)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	f.tables.add(flags)
	flags.StringVar(&f.olderThan, "older_than", "", `take only files older than this `+"`time`"+`: 3d, "2024-01-31 08:00:00" or 2024-01-31T08:00:00Z (default 1d; for Fluss 3d)`)
	writerTimeFlag(flags, &f.config.WriterTimeRetained, "keep the files that a stopped streaming writer's checkpoint could name, for this `duration` after its last commit (default 7d; with --older_than, 0)")
	boolFlag(flags, &f.config.DryRun, "dry_run", "show the plan, and change nothing")
	flags.StringVar(&f.config.Plan, "plan", "", "delete nothing, and save the plan in this new `file` for dredge apply")
	flags.StringVar(&f.config.Trash, "trash", "", trashHelp)
	boolFlag(flags, &f.config.AllowRecentCutoff, "allow_recent_cutoff", "accept a cutoff less than an hour ago")
	boolFlag(flags, &f.config.DeleteUnrecognized, "delete_unrecognized", "also take names that Paimon does not write, as Paimon's own cleaner does")
	boolFlag(flags, &f.config.CleanExternalPaths, "clean_external_paths", "also clean data-file.external-paths, which no other table may use")
	fractionFlag(flags, &f.config.MaxDeleteFraction, sweep.DefaultMaxDeleteFraction, "max_delete_fraction", "stop a plan of over 1,000 files that takes more than this `share` of a table")
	flags.StringArrayVar(&f.tableConf, "table_conf", nil, "a table option that writers set per job, as `key=value`; repeatable")
	refuseFlag(flags, "branch", sharedByBranches)
	f.fluss.add(flags)
	f.run.add(flags)
	return command
}

func (f *orphansFlags) resolve() (orphans.Config, error) {
	config := f.config
	config.MaxFiles = orphans.ShowLimit
	selection, storage, err := f.tables.resolve()
	if err != nil {
		return config, err
	}
	if config.Tables = selection; f.tables.branch != "" {
		slog.Warn("branches share their files, so the whole table is cleaned")
	}
	if config.Runner, err = f.run.resolve(storage); err != nil {
		return config, err
	}
	if config.OlderThan, err = resolveCutoff(f.olderThan, orphans.DefaultAge); err != nil {
		return config, err
	}
	if f.olderThan == "" {
		config.WriterTimeRetained = cmp.Or(config.WriterTimeRetained, retention.DefaultWriterTimeRetained)
	}
	if config.TableOptions, err = parseLayoutOptions(f.tableConf); err != nil {
		return config, err
	}
	return config, cmp.Or(checkFraction(config.MaxDeleteFraction), usage(config.Validate()))
}

func checkFraction(fraction float64) error {
	if fraction > 0 && fraction <= 1 {
		return nil
	}
	return usagef("--max_delete_fraction must be above 0 and at most 1, or 100%%, not %v", fraction)
}

func parseLayoutOptions(tableConf []string) (map[string]string, error) {
	options, err := parseSettings("table_conf", tableConf)
	for key := range options {
		if !paimon.ShapesLayout(key) {
			warnUnused("table_conf", key)
		}
	}
	return options, err
}

func (f *orphansFlags) clean(ctx context.Context, console *ui.Console) error {
	config, err := f.resolve()
	if err != nil {
		return err
	}
	defer collectLessOften()()
	config.BeforeDeleting = announceUndo(console)
	stop := console.ShowProgress(config.Runner.ID, sweepStages...)
	result, err := orphans.Run(ctx, config)
	stop()
	if result.Tables != nil {
		err = errors.Join(err, f.run.print(console, result, func() { printOrphans(console, result, nil) }, netChange{netOfOrphans(result)}))
	}
	return cmp.Or(err, sweepOutcome(result.Tables))
}

var sweepStages = []ui.Stage{
	{Title: "Listing files", Done: progress.Listed},
	{Title: "Reading manifests", Done: progress.ManifestsRead, Total: progress.ManifestsSeen},
	{Title: "Deleting", Done: progress.Settled, Total: progress.Planned},
}

// sweepOutcome turns the reports of a deleting job into the command's error.
func sweepOutcome(reports []sweep.Report) error {
	incomplete := slices.DeleteFunc(slices.Clone(reports), func(r sweep.Report) bool { return r.Status == sweep.Done || r.Status == sweep.Skipped })
	if len(incomplete) == 0 {
		return nil
	}
	err := fmt.Errorf("table %q %s", incomplete[0].Name, describeFailure(incomplete[0]))
	if len(incomplete) > 1 {
		err = fmt.Errorf("%d of %d tables were not cleaned in full; the first: %w", len(incomplete), len(reports), err)
	}
	return partialIf(slices.ContainsFunc(reports, madeProgress), err)
}

func madeProgress(r sweep.Report) bool {
	return r.Status == sweep.Done || r.DeletedFiles > 0 || r.Status == sweep.Partial && r.FailedFiles == 0
}

func describeFailure(r sweep.Report) string {
	switch r.Status {
	case sweep.Refused:
		return "was refused: " + r.Reason
	case sweep.Unfinished:
		return "was not finished; run the same command again"
	}
	var faults []string
	if r.Reason != "" {
		faults = append(faults, r.Reason)
	}
	if r.FailedFiles > 0 {
		faults = append(faults, human.Plural(r.FailedFiles, "file")+" could not be deleted")
	}
	if r.FailedListings > 0 {
		faults = append(faults, human.Plural(r.FailedListings, "listing")+" failed")
	}
	return "was not cleaned in full: " + strings.Join(faults, ", and ")
}
