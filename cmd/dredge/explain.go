package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/pipelines/healthcheck"
)

// shownRoots bounds the roots that the text names. The JSON output has all.
const shownRoots = 10

type explainFlags struct {
	tables    tableFlags
	run       runFlags
	olderThan string
}

func newExplainCommand(console *ui.Console) *cobra.Command {
	var f explainFlags
	command := &cobra.Command{
		Use:   "explain FILE",
		Short: "Say why a file is kept, or why it would be deleted",
		Long: "Say why a file is kept, or why it would be deleted.\n\n" +
			"FILE is a path or URI. If the table is named, it may also be relative to the table, or a bare name.",
		Example: `  dredge explain /data/warehouse/shop.db/orders/bucket-0/data-1f3e-0.parquet
  dredge explain data-1f3e-0.parquet --warehouse /data/warehouse --database shop --table orders`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return f.explain(command.Context(), console, args[0])
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	f.tables.addOne(flags)
	flags.StringVar(&f.olderThan, "older_than", "", "the `time` that remove_orphan_files would be given (default 1d)")
	refuseFlag(flags, "branch", sharedByBranches)
	f.run.addLocal(flags)
	return command
}

func (f *explainFlags) resolve(file string) (q healthcheck.Question, err error) {
	named := f.tables.selection.Path+f.tables.selection.Warehouse+f.tables.selection.Database+f.tables.selection.Table != ""
	if !named {
		f.tables.selection.Path = file // stands in for the table, which is found from it
	}
	selection, storage, err := f.tables.resolve()
	if err != nil {
		return q, err
	}
	options, err := f.run.resolve(storage)
	if err != nil {
		return q, err
	}
	if q = (healthcheck.Question{File: file, Store: options.Store, Parallelism: options.Parallelism}); named {
		q.Table = &selection
	}
	if q.OrphansOlderThan, err = readPastTime("older_than", f.olderThan); err != nil {
		return q, err
	}
	return q, usage(q.Validate())
}

func (f *explainFlags) explain(ctx context.Context, console *ui.Console, file string) error {
	question, err := f.resolve(file)
	if err != nil {
		return err
	}
	defer collectSooner()()
	answer, err := healthcheck.Explain(ctx, question)
	if err != nil {
		return err
	}
	return f.run.print(console, answer, func() { printExplanation(console, answer) })
}

func printExplanation(console *ui.Console, e health.Explanation) {
	console.Printf("%s\n%s: %s\n", ui.Name(e.Path), strings.ToUpper(string(e.Verdict)), ui.Message(e.Reason))
	chain := e.MentionedBy
	if len(e.NeededBy) > 0 {
		chain = &e.NeededBy[0]
	}
	if chain == nil {
		return
	}
	inTable := func(path string) string { return ui.Name(strings.TrimPrefix(path, e.Table+"/")) }
	links := []string{chain.Root.String() + ", in " + inTable(chain.Root.Path)}
	if chain.Consumer != "" {
		links = append([]string{"consumer " + ui.Name(chain.Consumer) + ", which has yet to read"}, links...)
	}
	for _, path := range chain.Via {
		links = append(links, inTable(path))
	}
	if chain.Root.Path != e.Path {
		links = append(links, inTable(e.Path))
	}
	console.Printf("\n  %s\n", strings.Join(links, "\n  -> "))
	if len(e.NeededBy) > 1 {
		var others []string
		for _, other := range e.NeededBy[1:min(len(e.NeededBy), shownRoots+1)] {
			others = append(others, other.Root.String())
		}
		console.Printf("\nAlso needed by%s: %s.\n", firstOf(len(others), int64(len(e.NeededBy)-1)), strings.Join(others, ", "))
	}
}
