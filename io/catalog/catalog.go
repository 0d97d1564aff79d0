// Package catalog finds Paimon tables: by a warehouse's folders, in a Hive, JDBC or REST catalog,
// or in any [Catalog] that is given to [Register].
//
// A catalog says where its tables are. It may also say how to reach their storage,
// as a [StorageProvider], and how their snapshots are published, as a [Locker] or
// a [Publisher]. The launcher and each worker open it for themselves, so nothing
// that it returns has to travel in a job's graph but names and paths.
package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

const (
	metastoreKey = "metastore"
	warehouseKey = "warehouse"
)

// Catalog knows some Paimon tables. It is opened for one piece of work, such as a
// listing or a commit, and is used by one goroutine at a time.
//
// Jobs read snapshots, tags and branches from a table's folder. So a catalog must
// not return a table that has any elsewhere: their files would look like orphans.
type Catalog interface {
	// Tables returns the tables of a database, or the one with a name. An empty
	// argument means all, and any that were not asked for are ignored. Each Path is
	// an absolute path or a URI, on any store. A database that is named and does not
	// exist is an error, and so is any failure to list them all.
	Tables(ctx context.Context, database, name string) ([]Table, error)
	// Uses reports whether the catalog reads a setting. Users are warned of the others.
	Uses(key string) bool
	// Close releases what the catalog holds.
	Close()
}

// Locker is a [Catalog] whose writers create a snapshot's file under a lock. As in
// Paimon, the lock is taken if lock.enabled is true, which is its default for a
// warehouse on an object store. It then counts as the commit's guard.
//
// A table that was given by its path has no Database: find it by its Path, or refuse it.
type Locker interface {
	// CheckLock returns an error unless the lock keeps the table's other writers out.
	// It is called before a job starts to work, and before each Hold.
	CheckLock(ctx context.Context, t Table) error
	// Hold calls publish with a branch of the table locked, and returns its error. The
	// context that publish gets must end before the lock can lapse.
	Hold(ctx context.Context, t Table, branch string, publish func(context.Context) error) error
}

// Publisher is a [Catalog] that creates snapshots itself, as a REST catalog's server
// does. It is the commit's guard, and no lock is taken.
//
// If it also has tables whose writers create the files, it needs a method
// Publishes(ctx, Table) (bool, error). Those tables get the guard that the user declared.
type Publisher interface {
	// Publish makes the snapshot its branch's newest, if and only if Base still is.
	// It must also write the snapshot's file and the LATEST hint, by the time it
	// returns or soon after: the next commit is built on what the folder shows.
	//
	// It returns an error that wraps [store.ErrExists] if Base is not the newest, and
	// [store.ErrDenied] if another attempt is pointless. After any other error the
	// outcome is taken for unknown: nothing is deleted, and the commit is tried again
	// unless the snapshot turns up.
	Publish(ctx context.Context, commit Commit) error
}

// Commit asks a [Publisher] for a snapshot. Every file that it names has been
// written. Nothing in it may be changed.
type Commit struct {
	// Table has no Database if it was given by its path.
	Table  Table
	Branch string
	// Snapshot follows Base. The Raw of each is the content of its file.
	Base, Snapshot *paimon.Snapshot
	// Delta holds the snapshot's DELETE and ADD entries, and Schema decodes their
	// partitions. A server's partition statistics are sums over these.
	Delta  []paimon.Entry
	Schema *paimon.Schema
}

// Config is what a catalog is opened with.
type Config struct {
	// Settings are Paimon's catalog options, with "warehouse" as the user gave it. A
	// secret arrives as a reference, so read them through [Config.Setting]. Change none.
	Settings map[string]string
	// Store is for a catalog that keeps files. It is nil if only Uses and Close will be called.
	Store store.Store
}

// Setting returns a setting, or what it refers to: see [store.Config.Resolve].
func (c Config) Setting(ctx context.Context, key string) (string, error) {
	value, err := store.Config{Settings: c.Settings}.Resolve(ctx, c.Settings[key])
	if err != nil {
		return "", fmt.Errorf("setting %s: %w", key, err)
	}
	return value, nil
}

// Opener returns a catalog, or the first fault in its settings. It is also how
// settings are checked, so it must be cheap and make no request.
type Opener func(Config) (Catalog, error)

var openers sync.Map // Lower-case metastore to Opener.

// Register makes a catalog available under a value of the setting metastore, in any
// case. Call it from an init function, so that workers have it too. It panics if the
// value is taken.
func Register(metastore string, open Opener) {
	if _, taken := openers.LoadOrStore(strings.ToLower(metastore), open); taken || metastore == "" {
		panic(fmt.Sprintf("catalog: metastore %q is taken", metastore))
	}
}

// Open returns the catalog that the setting metastore names: by default, the file
// system's. It makes no request. The caller must Close it.
func Open(config Config) (Catalog, error) {
	open, err := openerOf(config.Settings)
	if err != nil {
		return nil, err
	}
	return open(config)
}

// CheckMetastore refuses a kind of catalog that has not been registered.
func CheckMetastore(settings map[string]string) error {
	_, err := openerOf(settings)
	return err
}

func openerOf(settings map[string]string) (Opener, error) {
	kind := strings.ToLower(cmp.Or(settings[metastoreKey], "filesystem"))
	if open, ok := openers.Load(kind); ok {
		return open.(Opener), nil
	}
	var kinds []string
	for known := range openers.Range {
		kinds = append(kinds, known.(string))
	}
	return nil, field.Errorf("metastore=%s is not supported: use %s, or give a table's {Path}", kind, strings.Join(slices.Sorted(slices.Values(kinds)), " or "))
}
