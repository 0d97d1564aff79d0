package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/pipelines/undo"
)

func newUndoCommand(console *ui.Console) *cobra.Command {
	var (
		f      savedRunFlags
		config undo.Config
	)
	command := &cobra.Command{
		Use:   "undo AUDIT_LOG",
		Short: "Restore what remove_orphan_files, apply or an expiry with --trash deleted",
		Example: `  dredge remove_orphan_files --warehouse gs://lake/warehouse --database shop --audit_log clean.jsonl
  dredge undo clean.jsonl`,
		Args: oneFile("the audit log of the run to undo"),
		RunE: func(command *cobra.Command, args []string) (err error) {
			if config.Runner, err = f.resolve(); err != nil {
				return err
			}
			config.Log = args[0]
			return undoRun(command.Context(), console, &f.run, config)
		},
	}
	boolFlag(command.Flags(), &config.DryRun, "dry_run", "count the files that would come back, and change nothing")
	f.add(command.Flags())
	return command
}

func undoRun(ctx context.Context, console *ui.Console, run *runFlags, config undo.Config) error {
	if err := config.Validate(); err != nil {
		return usage(err)
	}
	stop := console.ShowProgress(config.Runner.ID, ui.Stage{Title: "Restoring", Done: progress.Settled})
	result, err := undo.Run(ctx, config)
	stop()
	if result.Undoes != "" {
		err = errors.Join(err, run.print(console, result, func() { printUndone(console, result) }, netChange{result.RestoredBytes + result.AbsentBytes}))
	}
	return cmp.Or(err, partialIf(result.RestoredFiles+result.PresentFiles+result.AbsentFiles > 0, result.Err()))
}

func printUndone(console *ui.Console, r undo.Result) {
	printIfIncomplete(console, r.Incomplete)
	failures := func() {
		console.Printf("Could not restore%s:\n", firstOf(len(r.Failures), r.FailedFiles))
		for _, failure := range r.Failures {
			console.Printf("  %s: %s\n", ui.Name(failure.Path), ui.Message(failure.Error))
		}
	}
	if len(r.Failures) > 0 {
		printSummed(console, r.DryRun, func() { printUndoTotal(console, r) }, failures)
	} else {
		printUndoTotal(console, r)
	}
}

func printUndoTotal(console *ui.Console, r undo.Result) {
	if r.DryRun {
		console.Printf("Dry run: would try to restore %s of run %s. Nothing was changed.\n", human.Plural(r.AbsentFiles, "file"), ui.Name(r.Undoes))
	} else {
		console.Printf("Restored %s (%s) of run %s.\n", human.Plural(r.RestoredFiles, "file"), human.Bytes(r.RestoredBytes), ui.Name(r.Undoes))
	}
	if r.RestoredSnapshots+r.RestoredChangelogs > 0 {
		console.Printf("Among them are %s and %s. The next expiry takes those again, unless they are tagged or retained for longer.\n",
			human.Plural(r.RestoredSnapshots, "snapshot"), human.Plural(r.RestoredChangelogs, "changelog"))
	}
	if r.PresentFiles > 0 {
		console.Printf("Left alone, since a file of the same size is there already: %s.\n", human.Plural(r.PresentFiles, "file"))
	}
	printNetChange(console, r.DryRun, r.RestoredBytes+r.AbsentBytes, ", in the tables")
	printAuditLog(console, r.AuditLog)
}
