package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/internal/hive"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// JDBC is the kind of guard that takes the lock of Paimon's JDBC catalog, as Java
// writers with lock.enabled do. Its settings are the catalog's options.
const JDBC = "jdbc"

// declaredKey keeps, among the settings of a catalog that has taken a guard's place, the kind
// that was declared. That still guards the tables which the catalog does not publish.
const declaredKey = "dredge.declared-guard"

// WithCatalog returns the guard for the table or warehouse at a canonical path,
// whose catalog has the given options: see [catalog.Selection.Options]. Where the
// catalog publishes snapshots, or its writers take its lock, the catalog is the
// guard, even in place of [Conditional]. It also sets Catalog. It makes no request.
func (g Guard) WithCatalog(settings map[string]string, path string) (_ Guard, err error) {
	metastore := strings.ToLower(settings["metastore"])
	if metastore == hive.Kind {
		settings = hive.ForWorkers(settings)
	}
	if g.Catalog, err = partitionKeeper(settings); err != nil {
		return g, err
	}
	kind := JDBC
	if g.Kind != JDBC || g.Settings != nil {
		if kind = metastore; kind == hive.Kind {
			return g.withHive(settings, path)
		}
		if guards, err := g.yieldsTo(settings, path); err != nil || !guards {
			return g, err
		}
	}
	config, err := store.NewConfig(settings)
	if err != nil {
		return g, err
	} else if kind == "rest" && (g.Kind == Conditional || g.Settings[declaredKey] != "") {
		config.Settings[declaredKey] = Conditional
	}
	g.Kind, g.Settings = kind, config.Settings
	return g, g.checkCatalog()
}

// partitionKeeper returns a catalog's options if it is a [catalog.PartitionKeeper], or nil.
func partitionKeeper(settings map[string]string) (map[string]string, error) {
	c, err := catalog.Open(catalog.Config{Settings: settings})
	if err != nil {
		return nil, nil // Finding the tables reports it.
	}
	defer c.Close()
	if _, keeps := c.(catalog.PartitionKeeper); !keeps {
		return nil, nil
	}
	config, err := store.NewConfig(settings)
	return config.Settings, err
}

// yieldsTo reports whether the catalog with some options takes the guard's place.
func (g Guard) yieldsTo(options paimon.Options, path string) (bool, error) {
	if known := catalog.CheckMetastore(options) == nil; !known {
		return false, nil // Finding the tables reports it.
	}
	c, err := catalog.Open(catalog.Config{Settings: options})
	if err != nil {
		return false, err
	}
	defer c.Close()
	metastore, ownLock := options["metastore"], g.Kind != "" && g.Kind != Conditional
	if _, publishes := c.(catalog.Publisher); publishes && ownLock && !strings.EqualFold(g.Kind, metastore) {
		return false, fmt.Errorf("metastore=%s publishes the table's snapshots itself, so the commit guard %s cannot be used", metastore, g.Kind)
	} else if publishes {
		return true, nil
	} else if _, locks := c.(catalog.Locker); !locks || ownLock {
		return false, nil
	}
	// Unless they are told, Java writers lock on object stores only.
	enabled, err := options.Bool("lock.enabled", !store.TraitsOf(path).AtomicRename)
	if kind := options["lock.type"]; enabled && kind != "" && !strings.EqualFold(kind, metastore) {
		return false, fmt.Errorf("lock.type=%s is not supported: dredge can take only the catalog's own lock", kind)
	}
	return enabled, err
}

// checkCatalog returns the first fault in the settings of a guard that is a catalog.
func (g Guard) checkCatalog() error {
	if !g.isCatalog() {
		return nil
	} else if g.Kind == hive.Kind && !hive.Named(g.Settings) {
		return hive.ErrUnnamed
	}
	c, err := g.openCatalog(nil)
	if err == nil {
		c.Close()
	}
	return err
}

func (g Guard) openCatalog(st store.Store) (catalog.Catalog, error) {
	settings := map[string]string{}
	maps.Copy(settings, g.Settings)
	settings["metastore"] = g.Kind
	c, err := catalog.Open(catalog.Config{Settings: settings, Store: st})
	if err != nil {
		return nil, err
	}
	switch c.(type) {
	case catalog.Publisher, catalog.Locker:
		return c, nil
	}
	c.Close()
	return nil, fmt.Errorf("metastore=%s neither locks nor publishes, so it is no commit guard", g.Kind)
}

// Check is [Guard.CheckTable] for a table that is known only by its canonical path.
func (g Guard) Check(ctx context.Context, path string) error {
	return g.CheckTable(ctx, store.Local(), compaction.Table{Path: path})
}

// CheckTable returns an error if the guard is a catalog that cannot protect
// the table. It lets a job fail before it has rewritten anything.
func (g Guard) CheckTable(ctx context.Context, st store.Store, t compaction.Table) error {
	if !g.isCatalog() {
		return nil
	}
	p := &publisher{}
	if err := p.useCatalog(g, st); err != nil {
		return err
	}
	defer p.close()
	if lock, ok := p.lock.(catalogLock); ok {
		return lock.CheckLock(ctx, catalogTable(t))
	} else if err := p.askServer(ctx, g, t); errors.Is(err, ErrUnguarded) || errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil // Any other failure is this table's alone, and its commit reports it.
}

// askServer turns to creating the snapshot's file if the catalog leaves that to the table's writers.
func (p *publisher) askServer(ctx context.Context, g Guard, t compaction.Table) error {
	server, chooses := p.server.(interface {
		Publishes(context.Context, catalog.Table) (bool, error)
	})
	if !chooses {
		return nil
	} else if publishes, err := server.Publishes(ctx, catalogTable(t)); publishes || err != nil {
		return err
	}
	p.server = nil
	if (Guard{Kind: g.Settings[declaredKey]}).Allows(t.Path) != nil {
		return fmt.Errorf("%w: %w", ErrUnguarded, field.Errorf("%q is an external table, whose writers commit past the catalog; "+
			"if they create snapshots conditionally, or none runs, pass {Guard.Kind} conditional, and otherwise exclude it", t.Name))
	}
	return nil
}

// openPublisher makes no request, and the caller must close the result. A catalog is
// opened for each commit, so that a long job picks up a password that was changed.
func (tx *transaction) openPublisher() (*publisher, error) {
	p := &publisher{table: tx.table, lock: tx.lock, close: func() {}, note: tx.note}
	if err := tx.config.Guard.Allows(tx.table.Path); err != nil || !tx.config.Guard.isCatalog() {
		return p, err
	}
	return p, p.useCatalog(tx.config.Guard, tx.store)
}

func (p *publisher) useCatalog(g Guard, st store.Store) error {
	c, err := g.openCatalog(st)
	if err != nil {
		return err
	}
	switch c := c.(type) {
	case catalog.Publisher:
		p.lock, p.server = noLock{}, c
	case catalog.Locker:
		p.lock = catalogLock{c}
	}
	p.close = c.Close
	return nil
}

func catalogTable(t compaction.Table) catalog.Table {
	_, folder := store.Split(t.Path)
	return catalog.Table{Database: t.Database, Name: cmp.Or(t.ShortName, folder), Path: t.Path}
}

type catalogLock struct{ catalog.Locker }

func (l catalogLock) Hold(ctx context.Context, t compaction.Table, publish func(context.Context) error) error {
	if err := l.CheckLock(ctx, catalogTable(t)); err != nil {
		return err
	}
	return l.Locker.Hold(ctx, catalogTable(t), cmp.Or(t.Overrides["branch"], table.MainBranch), publish)
}
