// Package overlay lets a catalog lay each table's own storage settings over a job's.
// It stands between the two packages, since catalogs are built on stores.
package overlay

import (
	"context"
	"time"
)

// Key is the setting that turns overlays on. Its value is "database/table", with
// either part empty for all: the tables that the catalog is asked about.
const Key = "catalog.tables"

// Table holds the settings of the table in a folder. They never change: renewed
// ones come as another Table.
type Table struct {
	Root     string
	Settings map[string]string
	// Expires is when they were first said to, or zero for never.
	Expires time.Time
}

// Source knows the settings of a job's tables. It is safe for concurrent use. If it has a
// method View(store.Store) store.Store, the job sees its storage through that. If it has
// CloseIdleConnections(), that is called when the job ends.
type Source interface {
	// TableAt returns nil for a path that lies in none of the tables.
	TableAt(ctx context.Context, path string) (*Table, error)
	// Rejected has the next TableAt ask again, unless it has newer settings already.
	Rejected(*Table)
	// Uses reports whether a setting is needed to ask the catalog.
	Uses(key string) bool
}

// Open takes a job and its settings, and returns nil unless those have Key. It makes
// no request. Package catalog sets it.
var Open = func(string, map[string]string) Source { return nil }

// Hide has the secrets among some settings redacted until they expire at some time, or for good
// if that is zero. Package store sets it.
var Hide = func(map[string]string, time.Time) {}
