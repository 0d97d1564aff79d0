package paimonfmt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

// icebergFolder returns where a writer with these options puts the Iceberg metadata of
// the table at root, or "" if it writes none.
func icebergFolder(root string, options paimon.Options) (string, error) {
	choice := func(key string) string {
		return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(options[key])), "_", "-")
	}
	location := choice("metadata.iceberg.storage-location")
	switch storage := choice("metadata.iceberg.storage"); storage {
	case "", "disabled":
		if choice("metadata.iceberg-compatible") != "true" { // Paimon 0.9's option
			return "", nil
		}
		location = "table-location"
	case "table-location":
		location = cmp.Or(location, storage)
	case "hadoop-catalog", "hive-catalog", "rest-catalog":
		location = cmp.Or(location, "catalog-location")
	default:
		return "", fmt.Errorf("dredge does not know where metadata.iceberg.storage=%q puts it", storage)
	}
	databaseDir, name := store.Split(root)
	warehouse, database := store.Split(databaseDir)
	switch database, inWarehouse := strings.CutSuffix(database, ".db"); {
	case location == "table-location":
		return store.Join(root, "metadata"), nil
	case location != "catalog-location":
		return "", fmt.Errorf("dredge does not know where metadata.iceberg.storage-location=%q puts it", location)
	case !inWarehouse:
		return "", fmt.Errorf("it belongs under the warehouse's iceberg folder, but %q is not a database of a warehouse", databaseDir)
	default:
		return store.Join(warehouse, "iceberg", database, name, "metadata"), nil
	}
}

// icebergFolders adds to known the folders that any of the schemas names, since the metadata
// stays readable when its option is turned off. The first schema is the newest.
func icebergFolders(root string, known []string, schemas []*paimon.Schema, settings map[string]string) ([]string, error) {
	folders := slices.Clone(known)
	for i, schema := range append([]*paimon.Schema{WithOptions(schemas[0], settings)}, schemas...) {
		// No writer can have committed under options that are wrong, and have since been mended.
		if folder, err := icebergFolder(root, schema.Options); err != nil && i == 0 {
			return nil, err
		} else if folder != "" {
			folders = append(folders, folder)
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders), nil
}

// expectsIceberg reports whether a folder must hold metadata: the newest options name it, and
// did when the newest snapshot was committed.
func expectsIceberg(ctx context.Context, t *table.Table, folder string, newest *paimon.Schema, settings map[string]string) (bool, error) {
	names := func(schema *paimon.Schema) bool {
		named, _ := icebergFolder(t.Root(), WithOptions(schema, settings).Options)
		return named == folder
	}
	if !names(newest) {
		return false, nil
	}
	snapshot, err := t.LatestSnapshot(ctx)
	if errors.Is(err, table.ErrNoSnapshot) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	committed, err := t.Schema(ctx, snapshot.SchemaID)
	return err == nil && names(committed), err
}
