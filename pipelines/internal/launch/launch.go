// Package launch is what jobs do before their run starts: finding their tables,
// and keeping the run's own files out of them.
package launch

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms"
)

// Env is the launcher's own, for a run whose ID is set.
func Env(runner runners.Options) transforms.Env {
	return transforms.Env{Run: runner.ID, Store: runner.Store, Parallelism: runner.Parallelism}
}

// Tables returns the run's store and the selected tables. It refuses an audit log
// that would lie in one of them.
func Tables(ctx context.Context, runner runners.Options, selection catalog.Selection) (store.Store, []catalog.Table, error) {
	st, err := Env(runner).OpenStore(ctx)
	if err != nil {
		return nil, nil, err
	}
	tables, err := catalog.Find(ctx, st, selection)
	if err != nil {
		return nil, nil, err
	}
	folders := make([]string, len(tables))
	for i, t := range tables {
		folders[i] = t.Path
	}
	return st, tables, CheckOutside("the audit log", runner.AuditLog, folders)
}

// CheckOutside refuses a URI, unless it is empty, that leads into one of the folders.
// There a file of ours could pass for a snapshot or a tag, or be taken for an orphan.
func CheckOutside(what, uri string, folders []string) error {
	if uri == "" {
		return nil
	}
	path, err := store.Canonical(uri)
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	target := throughLinks(path)
	for _, folder := range folders {
		if store.Within(folder, path) || store.Within(throughLinks(folder), target) {
			return fmt.Errorf("%s %q lies in %q, which this job works on; choose one outside", what, path, folder)
		}
	}
	return nil
}

// throughLinks resolves the symbolic links in as much of a local path as exists.
func throughLinks(path string) string {
	dir, name := store.Split(path)
	if !store.IsLocal(path) || name == "" || dir == "" {
		return path
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return filepath.ToSlash(target)
	}
	return store.Join(throughLinks(dir), name)
}
