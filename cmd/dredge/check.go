package main

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/pipelines/healthcheck"
)

type checkFlags struct {
	tables   tableFlags
	run      runFlags
	config   healthcheck.Config
	snapshot int
	asOf     string
}

func newCheckCommand(console *ui.Console) *cobra.Command {
	var f checkFlags
	command := &cobra.Command{
		Use:   "check",
		Short: "Check that tables are whole, and show where their bytes are",
		Example: `  dredge check --warehouse /data/warehouse --database shop --table orders
  dredge check --warehouse /data/warehouse
  dredge check --path /data/warehouse/shop.db/orders --as_of 2h --list_files`,
		Args: onlyFlags,
		RunE: func(command *cobra.Command, _ []string) error { return f.check(command.Context(), console) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	f.tables.add(flags)
	flags.StringVar(&f.config.At.Branch, "branch", "", "check only the newest snapshot of the branch with this `name`, or the one chosen below")
	positiveFlag(flags, &f.snapshot, "snapshot", "check only the snapshot with this id")
	flags.StringVar(&f.config.At.Tag, "tag", "", "check only the tag with this `name`")
	flags.StringVar(&f.asOf, "as_of", "", "check only the snapshot that was newest at this `time`: 3d, \"2024-01-31 08:00:00\" or 2024-01-31T08:00:00Z")
	boolFlag(flags, &f.config.ListFiles, "list_files", "list the live data files of that snapshot, or of the newest")
	f.run.add(flags)
	return command
}

func (f *checkFlags) resolve() (healthcheck.Config, error) {
	config := f.config
	f.tables.takeAllByDefault()
	selection, storage, err := f.tables.resolve()
	if err != nil {
		return config, err
	}
	config.Tables, config.At.Snapshot = selection, int64(f.snapshot)
	if config.At.Branch, err = f.tables.chooseBranch(config.At.Branch); err != nil {
		return config, err
	}
	if config.Runner, err = f.run.resolve(storage); err != nil {
		return config, err
	}
	if config.At.AsOf, err = readPastTime("as_of", f.asOf); err != nil {
		return config, err
	}
	return config, usage(config.Validate())
}

func (f *checkFlags) check(ctx context.Context, console *ui.Console) error {
	config, err := f.resolve()
	if err != nil {
		return err
	}
	defer collectSooner()()
	stop := console.ShowProgress(config.Runner.ID, sweepStages[:2]...)
	result, err := healthcheck.Run(ctx, config)
	stop()
	if result.Tables != nil {
		err = errors.Join(err, f.run.print(console, result, func() { printCheck(console, result, len(f.tables.catalogConf) > 0) }))
	}
	// Damage anywhere is a failure. Without any, a check that fell short was done in part.
	someChecked := slices.ContainsFunc(result.Tables, func(t health.Report) bool { return t.Status == health.Whole || t.Status == health.Unverified })
	return cmp.Or(err, partialIf(someChecked && result.Status != health.Damaged, result.Err()))
}
