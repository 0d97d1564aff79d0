package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/store"
)

const (
	databaseSuffix  = ".db"
	databasesAtOnce = 16
	namesInError    = 10
)

func init() {
	Register("filesystem", func(config Config) (Catalog, error) { return newWarehouse(config), nil })
}

// warehouse is the file system catalog, laid out as "<root>/<database>.db/<table>".
type warehouse struct {
	store store.Store
	root  string
}

func newWarehouse(config Config) warehouse {
	root, _ := store.Canonical(config.Settings[warehouseKey]) // A table that is given by its path has none.
	return warehouse{config.Store, root}
}

func (w warehouse) Uses(string) bool { return false }

func (w warehouse) Close() {}

func (w warehouse) Tables(ctx context.Context, database, name string) ([]Table, error) {
	if database == "" {
		return w.allTables(ctx)
	} else if name == "" {
		tables, err := w.tables(ctx, database)
		if err == nil && len(tables) == 0 {
			err = w.checkDatabase(ctx, database)
		}
		return tables, err
	}
	t := w.table(database, name)
	if exists, err := Exists(ctx, w.store, t); err != nil || !exists {
		return nil, cmp.Or(err, w.whyNoTable(ctx, t))
	}
	return []Table{t}, nil
}

func (w warehouse) table(database, name string) Table {
	return Table{Database: database, Name: name, Path: store.Join(w.root, database+databaseSuffix, name)}
}

func (w warehouse) folders(ctx context.Context, dir string) ([]store.Entry, error) {
	entries, err := store.ListAll(ctx, w.store, store.ListRequest{Dir: dir, NamesOnly: true})
	return slices.DeleteFunc(entries, func(e store.Entry) bool { return e.Kind == store.File || checkName("", e.Name) != nil }), err
}

func (w warehouse) databases(ctx context.Context) ([]store.Entry, error) {
	folders, err := w.folders(ctx, w.root)
	var databases []store.Entry
	for _, folder := range folders {
		if name, ok := strings.CutSuffix(folder.Name, databaseSuffix); ok {
			folder.Name = name
			databases = append(databases, folder)
		}
	}
	if err == nil && len(databases) == 0 {
		err = w.whyNoDatabases(ctx, len(folders) > 0)
	}
	return databases, err
}

func (w warehouse) tables(ctx context.Context, database string) ([]Table, error) {
	folders, err := w.folders(ctx, store.Join(w.root, database+databaseSuffix))
	tables := make([]Table, len(folders))
	for i, folder := range folders {
		tables[i] = w.table(database, folder.Name)
		tables[i].Linked = folder.Kind != store.Dir
	}
	return tables, err
}

func (w warehouse) allTables(ctx context.Context) ([]Table, error) {
	databases, err := w.databases(ctx)
	if err != nil {
		return nil, err
	}
	found := make([][]Table, len(databases))
	err = par.Each(ctx, databasesAtOnce, len(databases), func(ctx context.Context, i int) (err error) {
		if db := databases[i]; db.Kind == store.Dir {
			found[i], err = w.tables(ctx, db.Name)
		} else {
			found[i] = []Table{{Database: db.Name, Name: "*", Path: store.Join(w.root, db.Name+databaseSuffix), Linked: true}}
		}
		return err
	})
	return slices.Concat(found...), err
}

func (w warehouse) whyNoDatabases(ctx context.Context, hasFolders bool) error {
	if _, err := w.store.Stat(ctx, w.root); !hasFolders && errors.Is(err, store.ErrNotFound) {
		return field.Errorf("the warehouse %q does not exist; check {Warehouse}", w.root)
	}
	if exists, _ := Exists(ctx, w.store, Table{Path: w.root}); exists {
		return field.Errorf("%q is a table, not a warehouse; give it as {Path}", w.root)
	}
	return field.Errorf("%q is not a Paimon warehouse: it has no <database>.db folder; check {Warehouse}", w.root)
}

func (w warehouse) checkDatabase(ctx context.Context, name string) error {
	databases, err := w.databases(ctx)
	if err != nil || slices.ContainsFunc(databases, func(e store.Entry) bool { return e.Name == name }) {
		return err
	}
	return fmt.Errorf("the database %q does not exist in %q, which has %s", name, w.root, listed(databases))
}

func (w warehouse) whyNoTable(ctx context.Context, t Table) error {
	if err := w.checkDatabase(ctx, t.Database); err != nil {
		return err
	}
	folders, err := w.folders(ctx, store.Join(w.root, t.Database+databaseSuffix))
	if err != nil {
		return err
	}
	if slices.ContainsFunc(folders, func(e store.Entry) bool { return e.Name == t.Name }) {
		return fmt.Errorf("%q is not a Paimon table: it has no schema folder, so it may be a format or object table, whose files no manifest tracks", t.Path)
	}
	return field.Errorf("the table %q does not exist in the database %q, which has %s; for a table kept elsewhere, use {Path}", t.Name, t.Database, listed(folders))
}

func listed(entries []store.Entry) string {
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return quoted(names)
}

func quoted(plain []string) string {
	var names []string
	for _, name := range plain {
		names = append(names, fmt.Sprintf("%q", name))
	}
	if slices.Sort(names); len(names) > namesInError {
		names = append(names[:namesInError], fmt.Sprintf("and %d more", len(names)-namesInError))
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}
