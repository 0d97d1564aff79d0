package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/io/audit"
	"github.com/lakedredge/dredge/io/fluss"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/pipelines/apply"
	"github.com/lakedredge/dredge/pipelines/orphans"
	"github.com/lakedredge/dredge/runners"
)

// savedRunFlags are those of apply and undo, which read the tables and their storage
// from a saved plan or an audit log.
type savedRunFlags struct {
	run            runFlags
	settings, conf []string
}

func (f *savedRunFlags) add(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringArrayVar(&f.settings, "catalog_conf", nil, "a secret that the file does not hold, or a storage option to replace, as `key=value`; repeatable")
	flags.StringArrayVar(&f.conf, "conf", nil, "the same `key=value`, as Fluss spells the flag")
	f.run.add(flags)
}

func (f *savedRunFlags) resolve() (runners.Options, error) {
	settings, err := parseSettings("catalog_conf", append(f.settings, f.conf...))
	if err != nil {
		return runners.Options{}, err
	}
	storage, err := store.NewConfig(fluss.NormalizeSettings(settings))
	if err != nil {
		return runners.Options{}, usage(err)
	}
	for _, key := range store.UnusedSettings(storage.Settings) {
		if !strings.HasPrefix(key, "client.") { // Fluss's, which the file may call for
			warnUnused("catalog_conf", key)
		}
	}
	return f.run.resolve(storage)
}

// oneFile accepts exactly one argument.
func oneFile(what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("%s takes one argument: %s", command.Name(), what)
		}
		return nil
	}
}

const trashHelp = "move the files to this `folder`, on any store, so that dredge undo can bring them back"

func newApplyCommand(console *ui.Console) *cobra.Command {
	var (
		f         savedRunFlags
		config    apply.Config
		tableConf []string
	)
	command := &cobra.Command{
		Use:   "apply PLAN",
		Short: "Delete those files of a saved plan that are still unreferenced and unchanged",
		Example: `  dredge remove_orphan_files --warehouse /data/warehouse --database shop --plan shop.plan
  dredge apply shop.plan --trash /data/trash`,
		Args: oneFile("the file that remove_orphan_files --plan saved"),
		RunE: func(command *cobra.Command, args []string) (err error) {
			if err := checkFraction(config.MaxDeleteFraction); err != nil && command.Flags().Changed("max_delete_fraction") {
				return err
			}
			if config.Runner, err = f.resolve(); err != nil {
				return err
			}
			if config.TableOptions, err = parseLayoutOptions(tableConf); err != nil {
				return err
			}
			config.Plan = args[0]
			return applyPlan(command.Context(), console, &f.run, config)
		},
	}
	flags := command.Flags()
	flags.StringVar(&config.Trash, "trash", "", trashHelp)
	boolFlag(flags, &config.DryRun, "dry_run", "check the plan against the tables, and change nothing")
	boolFlag(flags, &config.CleanExternalPaths, "clean_external_paths", "confirm the planned files in data-file.external-paths")
	flags.StringArrayVar(&tableConf, "table_conf", nil, "confirm data-file.external-paths that only a writer's job sets, as `key=value`")
	fractionFlag(flags, &config.MaxDeleteFraction, 0, "max_delete_fraction", "replace the plan's limit on the `share` of a table that may go")
	f.add(flags)
	return command
}

func applyPlan(ctx context.Context, console *ui.Console, run *runFlags, config apply.Config) error {
	if err := config.Validate(); err != nil {
		return usage(err)
	}
	config.MaxFiles, config.BeforeDeleting, config.FlussAuditLines = orphans.ShowLimit, announceUndo(console), console.Log()
	stop := console.ShowProgress(config.Runner.ID, sweepStages...)
	result, err := apply.Run(ctx, config)
	stop()
	if result.Tables != nil {
		err = errors.Join(err, run.print(console, result, func() { printApplied(console, result) }, netChange{netOfOrphans(result.Result)}))
	}
	return cmp.Or(err, sweepOutcome(result.Tables))
}

func printApplied(console *ui.Console, r apply.Result) {
	plan := r.Plan
	r.Plan = "" // It is not one that this run saved.
	printOrphans(console, r.Result, func() {
		console.Printf("Plan: %s has %s (%s).\n", ui.Name(plan), human.Plural(r.PlannedFiles, "file"), human.Bytes(r.PlannedBytes))
		if r.UnseenFiles > 0 {
			console.Printf("Not found among the files that can be cleaned: %s of them.\n", human.Count(r.UnseenFiles))
		}
	})
}

// announceUndo says on standard error whether the run that is about to delete can be undone.
func announceUndo(console *ui.Console) func(audit.Undo) {
	return func(undo audit.Undo) { fmt.Fprintln(console.Log(), describeUndo("This run", undo)) }
}

func describeUndo(subject string, undo audit.Undo) string {
	verb := map[string]string{audit.Yes: "can be undone", audit.No: "cannot be undone", audit.Unknown: "might not be undoable"}
	return fmt.Sprintf("%s %s: %s.", subject, verb[undo.Possible], ui.Message(undo.Reason))
}

// printNextStep ends an orphan removal's result with the command that follows it.
func printNextStep(console *ui.Console, r orphans.Result) {
	if r.Trash != "" && r.DeletedFiles > 0 {
		console.Printf("They are in the trash: %s\n", ui.Name(r.Trash))
	}
	switch {
	case r.Plan != "":
		console.Printf("Saved the plan. Review it, then run: dredge apply %s\n%s\n", ui.Name(r.Plan), describeUndo("Applying it", r.Undo))
	case r.DryRun && r.OrphanFiles > 0:
		console.Printf("%s\n", describeUndo("A real run", r.Undo))
	case r.DeletedFiles > 0 && r.Undo.Possible == audit.Yes:
		console.Printf("To bring them back, run: dredge undo %s\n", ui.Name(r.AuditLog))
	}
}
