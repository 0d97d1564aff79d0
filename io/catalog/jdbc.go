package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/io/internal/jdbc"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
)

func init() {
	Register("jdbc", func(config Config) (Catalog, error) {
		return &jdbcCatalog{warehouse: newWarehouse(config), settings: config.Settings}, jdbc.Validate(config.Settings)
	})
}

// jdbcCatalog is Paimon's JDBC catalog. It holds only the names of its tables, and
// keeps each where a file system catalog would. Folders that it does not list are
// nobody's tables, or another catalog's.
type jdbcCatalog struct {
	warehouse
	settings map[string]string
	// db is nil until it is first needed.
	db *jdbc.Catalog
}

func (c *jdbcCatalog) connect(ctx context.Context) (err error) {
	if c.db == nil {
		c.db, err = jdbc.Open(ctx, c.settings)
	}
	return err
}

func (c *jdbcCatalog) Uses(key string) bool { return jdbc.Uses(key) }

func (c *jdbcCatalog) Close() {
	if c.db != nil {
		c.db.Close()
	}
}

func (c *jdbcCatalog) Tables(ctx context.Context, onlyDatabase, onlyName string) ([]Table, error) {
	if err := c.connect(ctx); err != nil {
		return nil, err
	}
	databases, err := c.db.Databases(ctx)
	if err != nil {
		return nil, err
	}
	if onlyDatabase != "" {
		if !slices.Contains(databases, onlyDatabase) {
			return nil, fmt.Errorf("the database %q does not exist in %s, which has %s", onlyDatabase, c.db, quoted(databases))
		}
		databases = []string{onlyDatabase}
	}
	var tables []Table
	for _, database := range databases {
		names, err := c.db.Tables(ctx, database)
		if err != nil {
			return nil, err
		}
		if onlyName != "" {
			if !slices.Contains(names, onlyName) {
				return nil, fmt.Errorf("the table %q does not exist in the database %q of %s, which has %s", onlyName, database, c.db, quoted(names))
			}
			names = []string{onlyName}
		}
		for _, name := range names {
			if checkName("database", database) != nil || checkName("table", name) != nil {
				return nil, fmt.Errorf("%s lists %q, which cannot be a folder of the warehouse", c.db, database+"."+name)
			}
			tables = append(tables, c.table(database, name))
		}
	}
	return tables, c.checkListed(ctx, tables, onlyName != "")
}

// checkListed makes sure that the warehouse is the catalog's, and marks the
// tables that a scan reaches through a link.
func (w warehouse) checkListed(ctx context.Context, tables []Table, named bool) error {
	if !named && w.store.Traits(w.root).Directories {
		for i, t := range tables {
			tables[i].Linked = w.isLinked(ctx, t.Path)
		}
	}
	for _, t := range tables {
		if exists, err := Exists(ctx, w.store, t); err != nil || exists {
			return err
		}
	}
	if len(tables) == 0 {
		return nil
	}
	return field.Errorf("the catalog lists %q, but no Paimon table is at %q; check {Warehouse}", tables[0], tables[0].Path)
}

// isLinked reports whether a table's folder, or its database's, is a symbolic link.
func (w warehouse) isLinked(ctx context.Context, path string) bool {
	database, _ := store.Split(path)
	return w.isLink(ctx, path) || w.isLink(ctx, database)
}

func (w warehouse) isLink(ctx context.Context, path string) bool {
	entry, err := w.store.Stat(ctx, path)
	return err == nil && entry.Kind == store.Other
}

func (c *jdbcCatalog) CheckLock(ctx context.Context, t Table) error {
	database, err := c.databaseOf(ctx, t)
	if err != nil {
		return err
	}
	return c.db.CheckLock(ctx, database, t.Name)
}

func (c *jdbcCatalog) Hold(ctx context.Context, t Table, branch string, publish func(context.Context) error) error {
	database, err := c.databaseOf(ctx, t)
	if err != nil {
		return err
	}
	return c.db.Hold(ctx, database, t.Name, func(ctx context.Context) error {
		if branch == table.MainBranch {
			return publish(ctx)
		}
		// A writer that names a branch by an option locks the table, and one that
		// names it as "table$branch_x" locks that.
		return c.db.Hold(ctx, database, t.Name+"$branch_"+branch, publish)
	})
}

// databaseOf also connects. For a table that was given by its path it reads the
// name from the folder above, where this catalog always has it.
func (c *jdbcCatalog) databaseOf(ctx context.Context, t Table) (string, error) {
	database := cmp.Or(t.Database, namedByFolder(t.Path).Database)
	if database == "" {
		return "", fmt.Errorf("the table at %q is not in a <database>.db folder, so it has no lock in a JDBC catalog", t.Path)
	}
	return database, c.connect(ctx)
}
