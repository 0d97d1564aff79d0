package maintain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lakedredge/dredge/internal/formats/paimonfmt"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

// neighbours knows which tables keep data outside their own folders, perhaps in another's.
// To leave that to orphan removal would have each run read every schema of the warehouse.
type neighbours struct {
	mu   sync.Mutex
	read time.Time
	// The slices of known are replaced, but never changed.
	known neighbourhood
}

type neighbourhood struct {
	folders []foreignFolder
	// unread are the tables whose schemas could not be read. Each run tries them again.
	unread []catalog.Table
}

// foreignFolder is one in which a table keeps data.
type foreignFolder struct {
	table catalog.Table
	path  string
	// missed says that the last reading did not find it, as when the table is renamed meanwhile.
	missed bool
}

// refusal is nil unless another table keeps data in t's folder.
func (n neighbourhood) refusal(t catalog.Table) error {
	for _, f := range n.folders {
		if f.table.Path != t.Path && paimonfmt.MayContain(t.Path, f.path) {
			return errors.New(paimonfmt.WhyNotHost(f.table.String(), f.path))
		}
	}
	return nil
}

// neighboursLast is below the least age of an orphan. So a table that has begun to write
// into another's folder since the schemas were read has no file there that is old enough.
const neighboursLast = 30 * time.Minute

func (n *neighbours) current(ctx context.Context, m *maintainer) (next neighbourhood, _ error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	began := time.Now()
	if began.Sub(n.read) < neighboursLast {
		return n.known, nil
	}
	all, err := m.listNeighbours(ctx)
	if err != nil {
		return next, fmt.Errorf("look for tables that keep data in its folder: %w", err)
	}
	folders, errs := make([][]string, len(all)), make([]error, len(all))
	err = par.Each(ctx, m.env.Workers(), len(all), func(ctx context.Context, i int) error {
		errs[i] = promptly(ctx, all[i].Path, 0, func(ctx context.Context) error {
			schemas, err := paimonfmt.Schemas(ctx, table.Open(m.store, all[i].Path), 1)
			folders[i] = paimonfmt.ForeignFolders(all[i].Path, append(schemas, &paimon.Schema{Options: m.settingsOf(all[i]).Options}))
			return err
		})
		return ctx.Err()
	})
	if err != nil {
		return next, err
	}
	found := map[foreignFolder]bool{}
	for i, t := range all {
		if errs[i] != nil && !errors.Is(errs[i], table.ErrNoSchema) {
			next.unread = append(next.unread, t)
		}
		for _, path := range folders[i] {
			f := foreignFolder{table: t, path: path}
			next.folders, found[f] = append(next.folders, f), true
		}
	}
	for _, f := range n.known.folders {
		if !found[foreignFolder{table: f.table, path: f.path}] && (!f.missed || slices.Contains(next.unread, f.table)) {
			next.folders = append(next.folders, foreignFolder{f.table, f.path, true})
		}
	}
	n.read, n.known = began, next
	return next, nil
}

// listNeighbours returns all the warehouse's tables, selected or not. The right to
// maintain one database need not be the right to list the others.
func (m *maintainer) listNeighbours(ctx context.Context) ([]catalog.Table, error) {
	selection := m.config.Tables
	if selection.Database != "" {
		// Tables that are left out may share a path.
		whole := catalog.Selection{Warehouse: selection.Warehouse, AllDatabases: true, ExcludingTables: ".*", Settings: selection.Settings}
		if choice, err := catalog.Choose(ctx, m.store, whole); !errors.Is(err, store.ErrDenied) {
			return slices.Concat(choice.Tables, choice.LeftOut), err
		}
	}
	choice, err := catalog.Choose(ctx, m.store, selection)
	return slices.Concat(choice.Tables, choice.LeftOut), err
}
