package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/internal/quantity"
	"github.com/lakedredge/dredge/io/fluss"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/pipelines/flussorphans"
	"github.com/lakedredge/dredge/pipelines/orphans"
)

// flussFlags are the flags of remove_orphan_files that only Fluss has.
type flussFlags struct {
	bootstrap string
	selection fluss.Selection
	conf      []string
}

// sharedOrphanFlags are, with the run's flags, all that both formats have.
var sharedOrphanFlags = []string{"database", "table", "all_databases", "excluding_tables", "older_than", "dry_run", "plan", "trash"}

func (f *flussFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.bootstrap, "bootstrap_server", "", "clean the Fluss cluster at these `host:port`s, by default at 100 storage operations per second")
	boolFlag(flags, &f.selection.Allow.Manifests, "allow_delete_manifest", "Fluss: also delete superseded .manifest files")
	boolFlag(flags, &f.selection.DroppedTables, "allow_clean_orphan_tables", "Fluss: also clean the directories of dropped tables")
	boolFlag(flags, &f.selection.DroppedPartitions, "allow_clean_orphan_partitions", "Fluss: also clean the directories of dropped partitions")
	boolFlag(flags, &f.selection.Allow.SharedSST, "allow_clean_shared_sst", "Fluss: also delete shared SST files that no active snapshot uses")
	flags.StringArrayVar(&f.conf, "conf", nil, "Fluss: a client.* or fs.* setting as `key=value`; repeatable")
}

// choosesFluss refuses a flag of the other format, which would be silently ignored.
// A flag is Paimon's unless it is known to be Fluss's too, so a new one is safe.
func choosesFluss(flags *pflag.FlagSet) (chosen bool, err error) {
	var flussOnly, ofRun pflag.FlagSet
	new(flussFlags).add(&flussOnly)
	new(runFlags).add(&ofRun)
	addFlinkFlags(&ofRun)
	addLogFlag(&ofRun)
	chosen = flags.Changed("bootstrap_server")
	flags.Visit(func(flag *pflag.Flag) {
		switch ofFluss := flussOnly.Lookup(flag.Name) != nil; {
		case ofFluss && !chosen:
			err = usagef("--%s is for Fluss, and needs --bootstrap-server", flag.Name)
		case chosen && !ofFluss && ofRun.Lookup(flag.Name) == nil && !slices.Contains(sharedOrphanFlags, flag.Name):
			err = usagef("--%s is for Paimon, and cannot be combined with --bootstrap-server", flag.Name)
		}
	})
	if err != nil {
		return false, err
	}
	if !chosen && !flags.Changed("warehouse") && !flags.Changed("path") && !flags.Changed("catalog_conf") {
		return false, usagef("say what to clean: --warehouse or --path for Paimon, or --bootstrap-server for Fluss")
	}
	return chosen, nil
}

func (f *orphansFlags) resolveFluss() (flussorphans.Config, error) {
	config := flussorphans.Config{Bootstrap: f.fluss.bootstrap, Tables: f.fluss.selection, DryRun: f.config.DryRun, MaxFiles: orphans.ShowLimit}
	config.Plan, config.Trash = f.config.Plan, f.config.Trash
	tables, given := &config.Tables, f.tables.selection
	tables.Database, tables.Table = splitTable(given.Database, given.Table)
	tables.AllDatabases, tables.ExcludingTables = given.AllDatabases, given.ExcludingTables
	settings, err := parseSettings("conf", f.fluss.conf)
	if err != nil {
		return config, err
	}
	settings = fluss.NormalizeSettings(settings)
	// Before the secrets become references, a fault in a JAAS line can still be seen.
	if err := fluss.CheckSettings(config.Bootstrap, settings); err != nil {
		return config, usage(err)
	}
	storage, err := store.NewConfig(settings)
	if err != nil {
		return config, usage(err)
	}
	for _, key := range fluss.UnusedSettings(settings) {
		warnUnused("conf", key)
	}
	if config.Runner, err = f.run.resolve(storage); err != nil {
		return config, err
	}
	if config.OlderThan, err = resolveCutoff(f.olderThan, flussorphans.DefaultAge); err != nil {
		return config, err
	}
	if dependsOnZone(f.olderThan) {
		return config, usagef("--older-than %q has no offset: write 2024-01-31T08:00:00Z, 2024-01-31T08:00:00+08:00 or an age such as 3d", f.olderThan)
	}
	return config, usage(config.Validate())
}

// dependsOnZone reports whether a cutoff is a local time, which Fluss's action refuses.
func dependsOnZone(cutoff string) bool {
	now := time.Now()
	here, _ := quantity.Cutoff(cutoff, now.UTC())
	there, _ := quantity.Cutoff(cutoff, now.In(time.FixedZone("", 3600)))
	return !here.Equal(there)
}

func (f *orphansFlags) cleanFluss(ctx context.Context, console *ui.Console) error {
	config, err := f.resolveFluss()
	if err != nil {
		return err
	}
	config.AuditLines, config.BeforeDeleting = console.Log(), announceUndo(console)
	stop := console.ShowProgress(config.Runner.ID, sweepStages[0], sweepStages[2])
	result, err := flussorphans.Run(ctx, config)
	stop()
	if result.Tables != nil {
		err = errors.Join(err, f.run.print(console, result, func() { printFlussOrphans(console, result) }, netChange{netOfOrphans(result)}))
	}
	return cmp.Or(err, sweepOutcome(result.Tables))
}

// printFlussOrphans names no files, since the audit lines have them all.
func printFlussOrphans(console *ui.Console, r flussorphans.Result) {
	printIfIncomplete(console, r.Incomplete)
	rows := slices.Clone(r.Tables)
	for i := range rows {
		// The reason is also the first note, and what is protected is said below.
		rows[i].Reason, rows[i].KeptProtected = "", 0
	}
	printSummed(console, r.DryRun, func() { printSweepTotal(console, r) }, func() {
		printSweepReports(console, r, rows)
		if r.KeptProtected > 0 {
			console.Printf("\nKept %s: manifests need --allow-delete-manifest, shared SST files need --allow-clean-shared-sst, and links always stay.\n",
				human.Plural(r.KeptProtected, "unreferenced file"))
		}
	})
}
