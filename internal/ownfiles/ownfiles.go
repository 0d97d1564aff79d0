// Package ownfiles finds a place for what dredge writes for itself, and keeps it out of
// tables. There a file could pass for a snapshot or a tag, or be taken for an orphan.
package ownfiles

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/lakedredge/dredge/internal/hostless"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
)

// Place is a file or a folder that a command is going to write.
type Place struct {
	// What names it in an error.
	What string
	// URI is empty if the command has no such place.
	URI string
	// Suffixes name further places beside it.
	Suffixes []string
}

// Scratch is where a run in this process keeps its temporary files.
func Scratch() Place {
	return Place{What: "the scratch folder (TMPDIR)", URI: filepath.Join(os.TempDir(), "dredge-")}
}

// metadataFolders are where a stray file does the most harm. Any of them may be a
// link that leads out of its table.
var metadataFolders = []string{"branch", "changelog", "consumer", "index", "manifest", "schema", "snapshot", "statistics", "tag"}

// Check refuses a place that leads into one of the job's folders, or into any other
// Paimon table that can be seen. It needs st only for places on an object store.
func Check(ctx context.Context, st store.Store, folders []string, places ...Place) error {
	guarded := guard(folders)
	for _, place := range places {
		if place.URI == "" {
			continue
		}
		path, err := store.Canonical(place.URI)
		if err != nil {
			return fmt.Errorf("%s: %w", place.What, err)
		}
		spellings := []string{path, throughLinks(path)}
		for _, suffix := range place.Suffixes {
			if beside := throughLinks(path + suffix); beside != spellings[1]+suffix || guarded[keyOf(beside)] != "" {
				spellings = append(spellings, beside)
			}
		}
		around := foldersAround(spellings)
		if i := slices.IndexFunc(around, func(dir string) bool { return guarded[keyOf(dir)] != "" }); i >= 0 {
			return fmt.Errorf("%s %q lies in %q, which this job works on; choose one outside", place.What, path, guarded[keyOf(around[i])])
		}
		if table := tableAmong(ctx, st, around); table != "" {
			return fmt.Errorf("%s %q lies in %q, which is a table; choose one outside", place.What, path, table)
		}
	}
	return ctx.Err()
}

// guard maps each path by which a folder's files can be reached to that folder.
func guard(folders []string) map[string]string {
	guarded := map[string]string{}
	for _, folder := range folders {
		guarded[keyOf(folder)], guarded[keyOf(throughLinks(folder))] = folder, folder
		if !store.IsLocal(folder) {
			continue
		}
		for _, name := range metadataFolders {
			path := store.Join(folder, name)
			if _, err := os.Readlink(path); err == nil {
				guarded[throughLinks(path)] = folder
			}
		}
	}
	return guarded
}

// keyOf is the same for each spelling of a remote file system's path, and apart from local ones.
func keyOf(path string) string {
	if key := hostless.Path(path); key != path {
		return "remote:" + key
	}
	return path
}

// foldersAround returns the paths themselves, and all that lie above them.
func foldersAround(paths []string) (around []string) {
	for _, path := range paths {
		for ; path != "" && !slices.Contains(around, path); path, _ = store.Split(path) {
			around = append(around, path)
		}
	}
	return around
}

// tableAmong goes by what a folder holds, and so also sees through a mount or another
// case of letters. One that cannot be listed passes: the right to write a log need
// not be the right to look around it.
func tableAmong(ctx context.Context, st store.Store, folders []string) string {
	if store.IsLocal(folders[0]) {
		st = store.Local()
	}
	tables := make([]string, len(folders))
	_ = par.Each(ctx, len(folders), len(folders), func(ctx context.Context, i int) error {
		if exists, _ := catalog.Exists(ctx, st, catalog.Table{Path: folders[i]}); exists {
			tables[i] = folders[i]
		}
		return nil
	})
	return cmp.Or(tables...)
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
