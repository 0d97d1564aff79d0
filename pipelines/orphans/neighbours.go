package orphans

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
)

// tablesRead also selects the rest of the catalog if [findNeighbours] will read it.
func (c Config) tablesRead() catalog.Selection {
	if c.CleanExternalPaths && c.Tables.Warehouse != "" {
		return catalog.Selection{Warehouse: c.Tables.Warehouse, AllDatabases: true, Settings: c.Tables.Settings}
	}
	return c.Tables
}

// errUnlisted means that no external root is known to be one table's alone.
var errUnlisted = errors.New("a table that only the metastore knows might use it too")

// findNeighbours returns the tables that a clean leaves out, and that could keep
// data where it deletes. They may include some of the selected ones. It also returns
// them beside errUnlisted.
func findNeighbours(ctx context.Context, st store.Store, config Config, choice catalog.Choice) ([]catalog.Table, error) {
	selected, neighbours := choice.Tables, choice.LeftOut
	if !config.CleanExternalPaths {
		return neighbours, nil
	}
	if isREST(config.Tables.Settings) {
		all, err := tablesOfServer(ctx, st, config.Tables.Options())
		return append(neighbours, all...), err
	}
	warehouse := config.Tables.Warehouse
	if warehouse == "" && len(selected) > 0 {
		warehouse = warehouseAround(selected[0].Path)
	}
	var all []catalog.Table
	var err error
	if warehouse != "" {
		all, err = tablesIn(ctx, st, warehouse)
	}
	// A catalog may also have tables outside the warehouse.
	var listed catalog.Choice
	switch metastore := config.Tables.Settings["metastore"]; {
	case err == nil && config.Tables.Warehouse != "" && metastore != "":
		listed, err = catalog.Choose(ctx, st, choice.Again(config.tablesRead()))
	case err == nil && strings.EqualFold(metastore, "hive"):
		// Its metastore needs no warehouse. Any error but the metastore's is that of folders which are none.
		listed, _ = catalog.Choose(ctx, st, catalog.Selection{Warehouse: config.Tables.Path, AllDatabases: true, ExcludingTables: ".*", Settings: config.Tables.Settings})
	}
	if neighbours = slices.Concat(neighbours, all, listed.Tables, listed.LeftOut); listed.Incomplete != nil {
		return neighbours, fmt.Errorf("%w: %w", errUnlisted, listed.Incomplete)
	} else if err != nil {
		return nil, fmt.Errorf("look for tables that share an external path: %w", err)
	}
	return neighbours, nil
}

func isREST(settings map[string]string) bool { return strings.EqualFold(settings["metastore"], "rest") }

// tablesOfServer lists a REST catalog, whose warehouse is no folder. It fails for a table that may
// not be read, since that could share an external path too.
func tablesOfServer(ctx context.Context, st store.Store, settings map[string]string) ([]catalog.Table, error) {
	settings = maps.Clone(settings)
	settings["rest.skip-unreadable"] = "false"
	all, err := catalog.Find(ctx, st, catalog.Selection{Warehouse: settings["warehouse"], AllDatabases: true, Settings: settings})
	if err != nil {
		return nil, fmt.Errorf("look for tables that share an external path: %w", err)
	}
	return all, nil
}

// warehouseAround returns "" unless path is shaped like "<warehouse>/<database>.db/<table>".
func warehouseAround(path string) string {
	database, _ := store.Split(path)
	if warehouse, name := store.Split(database); strings.HasSuffix(name, ".db") {
		return warehouse
	}
	return ""
}

// tablesIn goes by folder, since several catalogs may share a warehouse. It looks
// into linked databases too: their tables are not cleaned, but they have files to lose.
func tablesIn(ctx context.Context, st store.Store, warehouse string) ([]catalog.Table, error) {
	tables, err := catalog.Find(ctx, st, catalog.Selection{Warehouse: warehouse, AllDatabases: true})
	if err != nil {
		return nil, err
	}
	var behindLinks []catalog.Table
	for _, t := range tables {
		if t.Linked && t.Name == "*" {
			more, err := catalog.Find(ctx, st, catalog.Selection{Warehouse: warehouse, Database: t.Database})
			if err != nil {
				return nil, err
			}
			behindLinks = append(behindLinks, more...)
		}
	}
	return append(tables, behindLinks...), nil
}
