package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/history"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/transforms"
)

type snapshotsFlags struct {
	tables tableFlags
	run    runFlags
	branch string
	wide   bool
}

func newSnapshotsCommand(console *ui.Console) *cobra.Command {
	var f snapshotsFlags
	command := &cobra.Command{
		Use:     "snapshots",
		Short:   "List a table's snapshots, with their tags and consumers",
		Example: `  dredge snapshots --warehouse /data/warehouse --database shop --table orders`,
		Args:    onlyFlags,
		RunE:    func(command *cobra.Command, _ []string) error { return f.list(command.Context(), console) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	f.tables.addOne(flags)
	flags.StringVar(&f.branch, "branch", "", "the branch's `name` (default main)")
	boolFlag(flags, &f.wide, "wide", "show every column of Paimon's snapshots table, as the JSON output does")
	f.run.addLocal(flags)
	return command
}

func (f *snapshotsFlags) list(ctx context.Context, console *ui.Console) error {
	selection, storage, err := f.tables.resolve()
	if err != nil {
		return err
	} else if !selection.NamesOneTable() {
		return usagef("name one table with --table")
	}
	if f.branch, err = f.tables.chooseBranch(f.branch); err != nil {
		return err
	}
	options, err := f.run.resolve(storage)
	if err != nil {
		return err
	}
	env := transforms.Env{Run: options.ID, Store: selection.Storage(options.Store), Parallelism: options.Parallelism}
	st, err := env.OpenStore(ctx)
	if err != nil {
		return err
	}
	tables, err := catalog.Find(ctx, st, selection)
	if err != nil {
		return err
	}
	root := table.Open(st, tables[0].Path)
	branch, openErr := history.OpenBranch(ctx, root, f.branch)
	if errors.Is(openErr, table.ErrNoSchema) {
		branch = root // It has lost its schema, but was found by its snapshots.
	} else if openErr != nil {
		return openErr
	}
	listing, err := history.List(ctx, branch, env.Workers())
	if err != nil && len(listing.Unreadable) == 0 {
		return err
	} else if err != nil {
		err = fmt.Errorf("%s could not be read; dredge check says what to do", human.Plural(int64(len(listing.Unreadable)), "file"))
	}
	return cmp.Or(f.run.print(console, listing, func() { printSnapshots(console, listing, f.wide) }), err, openErr)
}

func printSnapshots(console *ui.Console, l history.Listing, wide bool) {
	table := ui.Table{Header: []string{"ID", "KIND", "COMMITTED", "TAGS", "CONSUMERS", "SCHEMA", "TOTAL ROWS", "DELTA ROWS", "CHANGELOG ROWS"}, TextColumns: 5}
	if wide {
		table.Header = append(table.Header, "WATERMARK", "NEXT ROW ID", "OPERATION", "COMMIT USER", "IDENTIFIER", "BASE LIST", "DELTA LIST", "CHANGELOG LIST")
	}
	count := func(n *int64) string { return orDash(n, human.Count) }
	exact := func(n *int64) string { return orDash(n, func(n int64) string { return fmt.Sprint(n) }) }
	for _, s := range l.Snapshots {
		id := fmt.Sprint(s.SnapshotID)
		if s.Expired {
			id += " (expired)"
		}
		table.Add([]string{
			id, ui.Name(string(s.CommitKind)), s.CommitTime.Format("2006-01-02T15:04:05.000Z07:00"), joinNames(s.Tags...), joinNames(s.Consumers...),
			fmt.Sprint(s.SchemaID), count(s.TotalRecordCount), count(s.DeltaRecordCount), count(s.ChangelogRecordCount),
			exact(s.Watermark), exact(s.NextRowID), joinNames(s.Operation), joinNames(s.CommitUser), fmt.Sprint(s.CommitIdentifier),
			joinNames(s.BaseManifestList), joinNames(s.DeltaManifestList), joinNames(s.ChangelogManifestList),
		}[:len(table.Header)]...)
	}
	if len(l.Snapshots) > 0 {
		console.Printf("%s", table.String())
	} else if len(l.Unreadable) == 0 {
		console.Printf("Nothing has been committed to branch %s.\n", ui.Name(l.Branch))
	}
	for _, file := range l.Unreadable {
		console.Printf("Not listed: %s %s: %s\n", file.Kind, ui.Name(file.Name), ui.Message(file.Error))
	}
	for _, c := range l.Consumers {
		if !slices.ContainsFunc(l.Snapshots, func(s history.Row) bool { return slices.Contains(s.Consumers, c.ID) }) {
			console.Printf("Consumer %s reads snapshot %d next, which is not in the list.\n", ui.Name(c.ID), c.Next)
		}
	}
	if len(l.Branches) > 0 {
		console.Printf("This is branch %s. With --branch, see: %s\n", ui.Name(l.Branch),
			joinNames(slices.DeleteFunc(append([]string{"main"}, l.Branches...), func(name string) bool { return name == l.Branch })...))
	}
}

func orDash(n *int64, format func(int64) string) string {
	if n == nil {
		return "-"
	}
	return format(*n)
}

func joinNames(names ...string) string {
	var shown []string
	for _, name := range names {
		if name != "" {
			shown = append(shown, ui.Name(name))
		}
	}
	if len(shown) == 0 {
		return "-"
	}
	return strings.Join(shown, ",")
}
