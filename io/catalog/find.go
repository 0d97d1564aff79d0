package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// Table is a folder that a catalog takes for a table. Unless it was asked for by
// name, it has not been opened, and may turn out to have no schema.
type Table struct {
	// Database is empty for a table that was given by its path, unless it is a REST catalog's.
	Database string `json:"database,omitempty"`
	Name     string `json:"name"`
	// Path is canonical.
	Path string `json:"path"`
	// Linked says that the folder, or its database's, is a symbolic link that a
	// scan came across. Jobs skip it.
	Linked bool `json:"linked,omitempty"`
	// Served says that a REST catalog manages it, and may have roots that its folder lacks. Jobs
	// refuse it unless their store comes from [Selection.Storage].
	Served bool `json:"served,omitempty"`
}

// String returns "database.name".
func (t Table) String() string {
	if t.Database == "" {
		return t.Name
	}
	return t.Database + "." + t.Name
}

// Target returns the table as planning and committing take it.
func (t Table) Target(overrides paimon.Options) compaction.Table {
	return compaction.Table{Name: t.String(), Path: t.Path, Overrides: overrides, Database: t.Database, ShortName: t.Name}
}

// Find returns the selected tables in order of name. A warehouse, database or
// table that is named and does not exist is an error.
func Find(ctx context.Context, st store.Store, sel Selection) ([]Table, error) {
	choice, err := Choose(ctx, st, sel)
	choice.remarks.warn()
	return choice.Tables, err
}

// Choose is [Find] that also says what was left out, and leaves warnings to [Choice.Warn].
func Choose(ctx context.Context, st store.Store, sel Selection) (c Choice, err error) {
	if err := errors.Join(sel.Validate(), CheckMetastore(sel.Settings)); err != nil {
		return c, err
	}
	tables, err := find(ctx, st, sel, &c.remarks)
	if err != nil {
		return Choice{Incomplete: c.remarks.incomplete}, err
	}
	c.Incomplete = c.remarks.incomplete
	c.patterns, _ = sel.patterns() // Validate has compiled them
	byName := func(a, b Table) int { return strings.Compare(a.String(), b.String()) }
	slices.SortFunc(tables, byName)
	byPath := map[string]Table{}
	for _, t := range tables {
		if !c.takes(t) {
			c.LeftOut = append(c.LeftOut, t)
		} else if other, taken := byPath[t.Path]; taken {
			return Choice{}, fmt.Errorf("the catalog has both %q and %q at %q; exclude one of them", other, t, t.Path)
		} else {
			c.Tables, byPath[t.Path] = append(c.Tables, t), t
		}
	}
	c.LeftOut = append(c.LeftOut, c.remarks.leftOut...)
	slices.SortFunc(c.LeftOut, byName)
	for _, s := range c.remarks.skipped {
		if s.Reason = store.Redact(s.Reason); c.takes(s.Table) || s.Name == "*" && c.patterns.databases.Admits(s.Database) {
			c.Skipped = append(c.Skipped, s)
		}
	}
	slices.SortFunc(c.Skipped, func(a, b Skip) int { return byName(a.Table, b.Table) })
	return c, nil
}

func (c Choice) takes(t Table) bool {
	return c.patterns.take(t) && (!c.remarks.ignoresCase || !c.patterns.excluding.MatchesInAnyCase(t.String()))
}

func find(ctx context.Context, st store.Store, sel Selection, noted *remarks) ([]Table, error) {
	if sel.Path != "" && !isREST(sel.Settings) {
		path, _ := store.Canonical(sel.Path)
		_, name := store.Split(path)
		if exists, err := Exists(ctx, st, Table{Path: path}); err != nil || !exists {
			return nil, cmp.Or(err, fmt.Errorf("no Paimon table is at %q: it has no schema folder", path))
		}
		return []Table{{Name: name, Path: path}}, nil
	}
	c, err := Open(Config{Settings: sel.Options(), Store: st})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	if c, ok := c.(interface{ remarks() remarks }); ok {
		defer func() { *noted = c.remarks() }()
	}
	if sel.Path != "" {
		path, _ := store.Canonical(sel.Path)
		t, err := tableAtPath(ctx, c, path)
		return []Table{t}, err
	} else if !sel.NamesOneTable() {
		return list(ctx, c, sel.Database, "")
	}
	tables, err := list(ctx, c, sel.Database, sel.Table)
	if err == nil && len(tables) == 0 {
		err = fmt.Errorf("the table %q does not exist in the database %q", sel.Table, sel.Database)
	}
	return tables, err
}

// tableAtPath finds the name of a table whose catalog must be asked about it.
func tableAtPath(ctx context.Context, c Catalog, path string) (Table, error) {
	tables, err := list(ctx, c, "", "")
	if i := slices.IndexFunc(tables, func(t Table) bool { return t.Path == path }); i >= 0 {
		return tables[i], nil
	}
	return Table{}, cmp.Or(err, field.Errorf("the catalog has no Paimon table at %q; name the table with {Warehouse}, {Database} and {Table}", path))
}

// list returns those of a catalog's tables that were asked for, with canonical paths.
func list(ctx context.Context, c Catalog, database, name string) (tables []Table, _ error) {
	all, err := c.Tables(ctx, database, name)
	if err != nil {
		return nil, err
	}
	for _, t := range all {
		if database != "" && t.Database != database || name != "" && t.Name != name {
			continue
		}
		if t.Path, err = store.Canonical(t.Path); err != nil {
			return nil, fmt.Errorf("the location of the table %q: %w", t, err)
		}
		tables = append(tables, t)
	}
	return tables, nil
}

// Exists reports whether a folder that a scan found is a Paimon table. It takes one
// that has lost its schema too, so that jobs say so.
func Exists(ctx context.Context, st store.Store, t Table) (bool, error) {
	folder := table.Open(st, t.Path)
	ids, err := folder.SchemaIDs(ctx)
	if err == nil && len(ids) == 0 {
		ids, err = folder.SnapshotIDs(ctx)
	}
	return len(ids) > 0, err
}
