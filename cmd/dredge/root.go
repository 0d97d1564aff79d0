package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/runners"
)

// The exit codes.
const (
	exitDone        = 0
	exitFailed      = 1
	exitUsage       = 2
	exitPartial     = 3
	exitInterrupted = 130
)

// usageError is a fault that the arguments alone show.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// usage marks err, if there is one, as a fault in the arguments.
func usage(err error) error {
	if err == nil {
		return nil
	}
	return usageError{err}
}

func usagef(format string, args ...any) error { return usage(fmt.Errorf(format, args...)) }

// partialError says that some of the work was done, and some was not.
type partialError struct{ error }

// partialIf marks err, if there is one, as partial if some work was done.
func partialIf(someDone bool, err error) error {
	if err != nil && someDone {
		return partialError{err}
	}
	return err
}

// The headings of the help.
const (
	cleanGroup     = "clean"
	compactGroup   = "compact"
	historyGroup   = "history"
	tagGroup       = "tags"
	partitionGroup = "partitions"
	inspectGroup   = "inspect"
	repairGroup    = "repair"
)

var groups = []*cobra.Group{
	{ID: cleanGroup, Title: "Orphan files:"},
	{ID: compactGroup, Title: "Compaction:"},
	{ID: historyGroup, Title: "Snapshots, changelogs and consumers:"},
	{ID: tagGroup, Title: "Tags:"},
	{ID: partitionGroup, Title: "Partitions:"},
	{ID: inspectGroup, Title: "Looking at tables:"},
	{ID: repairGroup, Title: "Repairs:"},
}

func newRootCommand(console *ui.Console) *cobra.Command {
	root := &cobra.Command{
		Use:           "dredge",
		Short:         "Table maintenance for Apache Paimon and Apache Fluss",
		Long:          "Table maintenance for Apache Paimon and Apache Fluss.\n\nIn commands and flags, - and _ are the same. To see it work, run: dredge demo",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(console.Out)
	root.SetErr(console.Err)
	root.SetGlobalNormalizationFunc(normalizeFlag)
	root.AddGroup(groups...)
	for group, commands := range map[string][]*cobra.Command{
		cleanGroup:   {newOrphansCommand(console), newApplyCommand(console), newUndoCommand(console)},
		compactGroup: {newCompactCommand(console), newCompactDatabaseCommand(console)},
		historyGroup: {newExpireCommand(console), newExpireChangelogsCommand(console)},
		inspectGroup: {newSnapshotsCommand(console), newCheckCommand(console), newExplainCommand(console)},
	} {
		for _, command := range commands {
			command.GroupID = group
			root.AddCommand(command)
		}
	}
	for _, c := range actionCommands {
		root.AddCommand(c.build(console))
	}
	for _, command := range root.Commands() {
		addFlinkFlags(command.Flags())
	}
	root.AddCommand(newDemoCommand(console))
	addVersion(root, console)
	addRunnersHelp(root)
	addCompletions(root)
	return root
}

// run carries out a command line, and returns the exit code.
func run(ctx context.Context, console *ui.Console, args []string) int {
	root := newRootCommand(console)
	var started *cobra.Command
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		started = command
		return usage(noteFlinkFlags(command.Flags()))
	}
	args, err := normalizeArgs(root, args)
	if err == nil {
		root.SetArgs(args)
		err = root.ExecuteContext(ctx)
	}
	detached, leftRunning := errors.AsType[*runners.Detached](err)
	if leftRunning && detached.Cause == nil {
		err = printDetached(console, started, detached.Job)
	}
	if err = cmp.Or(err, console.WriteErr()); err == nil {
		return exitDone
	}
	if ctx.Err() != nil && !leftRunning {
		console.Error("interrupted; nothing is left half done, so run the same command to finish")
		return exitInterrupted
	}
	console.Error(strings.TrimSpace(err.Error()))
	switch {
	case started == nil || errors.As(err, new(usageError)):
		return exitUsage
	case errors.As(err, new(partialError)):
		return exitPartial
	}
	return exitFailed
}
