package healthcheck

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/checking"
)

// Question asks about one file.
type Question struct {
	// File is a path or URI. If Table is given, it may also be relative to the
	// table's folder, or a bare name.
	File string
	// Table, if it is not nil, names one table. By default that is the nearest
	// whose folder holds File.
	Table *catalog.Selection
	// OrphansOlderThan is orphan removal's cutoff: by default, a day ago.
	OrphansOlderThan time.Time
	Store            store.Config
	// Parallelism bounds concurrent storage operations.
	Parallelism int
}

// Validate returns the first fault that shows without any connection, or nil.
func (q Question) Validate() error {
	if _, err := store.Canonical(q.File); err != nil || q.Table == nil {
		return err
	}
	if err := q.Table.Validate(); err != nil || q.Table.NamesOneTable() {
		return err
	}
	return field.Error("a file belongs to one table: add {Table}, or give the file's whole path alone")
}

// Explain says why a file is kept, or why it would be deleted. It reads the
// table's metadata in this process.
func Explain(ctx context.Context, q Question) (health.Explanation, error) {
	if err := q.Validate(); err != nil {
		return health.Explanation{}, err
	}
	if q.Table != nil {
		q.Store = q.Table.Storage(q.Store)
	} else {
		q.Store = catalog.Selection{Path: q.File, Settings: q.Store.Settings}.Storage(q.Store)
	}
	env := transforms.Env{Run: runners.NewID(), Store: q.Store, Parallelism: q.Parallelism}
	defer runstate.Open(env.Run)()
	st, err := env.OpenStore(ctx)
	if err != nil {
		return health.Explanation{}, err
	}
	path, _ := store.Canonical(q.File)
	root, err := q.tableRoot(ctx, st, path)
	if err != nil {
		return health.Explanation{}, err
	}
	params := checking.ExplainParams{OrphansOlderThan: q.OrphansOlderThan}
	// A relative path that leads into the table from here means what it says.
	if relative := !strings.HasPrefix(q.File, "/") && !strings.Contains(q.File, ":/"); relative && !store.Within(root, path) {
		if path, params.Search = store.Join(root, q.File), !strings.Contains(q.File, "/"); !store.Within(root, path) {
			return health.Explanation{}, fmt.Errorf("%q leads out of the table; give its whole path", q.File)
		}
	}
	return checking.Explain(ctx, env, root, path, params)
}

func (q Question) tableRoot(ctx context.Context, st store.Store, path string) (string, error) {
	if q.Table != nil {
		tables, err := catalog.Find(ctx, st, *q.Table)
		if err != nil {
			return "", err
		} else if len(tables) == 0 {
			return "", errors.New("the table is excluded")
		}
		return tables[0].Path, nil
	}
	for dir, name := store.Split(path); name != ""; dir, name = store.Split(dir) {
		// A branch's folder has schemas too.
		if parent, own := store.Split(dir); strings.HasPrefix(own, "branch-") && strings.HasSuffix(parent, "/branch") {
			continue
		}
		if ids, err := table.Open(st, dir).SchemaIDs(ctx); err != nil || len(ids) > 0 {
			return dir, err
		}
	}
	return "", field.Errorf("no folder above %q is a Paimon table; name the table with {Path}, or {Warehouse}, {Database} and {Table}", path)
}
