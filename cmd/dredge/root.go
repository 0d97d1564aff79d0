package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
)

// The headings of the help.
const (
	maintainGroup  = "maintain"
	cleanGroup     = "clean"
	compactGroup   = "compact"
	historyGroup   = "history"
	tagGroup       = "tags"
	partitionGroup = "partitions"
	inspectGroup   = "inspect"
	repairGroup    = "repair"
)

var groups = []*cobra.Group{
	{ID: maintainGroup, Title: "A whole warehouse:"},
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
	root.SetFlagErrorFunc(explainFlagError)
	root.AddGroup(groups...)
	for group, commands := range map[string][]*cobra.Command{
		maintainGroup: {newMaintainCommand(console)},
		cleanGroup:    {newOrphansCommand(console), newApplyCommand(console), newUndoCommand(console)},
		compactGroup:  {newCompactCommand(console), newCompactDatabaseCommand(console)},
		historyGroup:  {newExpireCommand(console), newExpireChangelogsCommand(console)},
		inspectGroup:  {newSnapshotsCommand(console), newCheckCommand(console), newExplainCommand(console)},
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
	for _, command := range root.Commands() {
		addLogFlag(command.Flags())
	}
	addRunnersHelp(root)
	addCompletions(root)
	return root
}

// run carries out a command line, and returns the exit code.
func run(ctx context.Context, console *ui.Console, args []string) int {
	// These two also hold for the error of a command line that cannot be parsed.
	if hasFlag(args, "log_format", "json") {
		console.LogAsJSON()
	}
	wantsJSON := hasFlag(args, "output", "json")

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
	if started == nil {
		err = usage(err)
	}
	if job, submitted := submittedJob(err); submitted {
		printDetached(console, wantsJSON, job)
	}
	outcome := outcomeOf(ctx, err)
	if writeErr := cmp.Or(console.WriteResult(outcome, wantsJSON), console.WriteErr()); writeErr != nil && outcome.ExitCode == exitDone {
		outcome = outcomeOf(ctx, writeErr)
	}
	console.Error(outcome.Error)
	return outcome.ExitCode
}
