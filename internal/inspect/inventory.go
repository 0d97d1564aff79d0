package inspect

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/sweep"
)

// listedFile has fingerprints in place of its base name and its path, to keep it small.
type listedFile struct {
	name, path uint64
	size       int64
	// fallback is the index in holders of the holder that it counts for if no root needs it.
	fallback uint8
	// mentioned says that a manifest has its name.
	link, counted, mentioned bool
	// old says that it is older than the request's cutoff, which a stopped writer may have moved.
	old bool
}

var holders = health.Holders()

// inventory is everything under a table's folder, in order of name and path.
type inventory []listedFile

func listInventory(ctx context.Context, req Request, r orphanRules) (inv inventory, err error) {
	var folder string
	var fallbackOf func(name string, entry store.Entry) health.Holder
	err = listAll(ctx, req.Table.Store(), store.ListRequest{Dir: r.root}, req.Run, req.Workers, func(path string, entry store.Entry) {
		dir, name := path[:strings.LastIndexByte(path, '/')], path[strings.LastIndexByte(path, '/')+1:]
		if fallbackOf == nil || dir != folder {
			folder, fallbackOf = dir, r.fallbackHolders(dir)
		}
		inv = append(inv, listedFile{
			name: nameOf(name), path: format.FingerprintOf(path), size: entry.Size,
			fallback: uint8(slices.Index(holders, fallbackOf(name, entry))), link: entry.Kind == store.Other,
			old: sweep.KnownTime(entry.Modified) && entry.Modified.Before(req.Cutoff),
		})
	})
	slices.SortFunc(inv, func(a, b listedFile) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.path, b.path)) })
	return slices.CompactFunc(inv, func(a, b listedFile) bool { return a.name == b.name && a.path == b.path }), err
}

// from returns the files that do not sort before a name and path.
func (inv inventory) from(name, path uint64) inventory {
	return inv[sort.Search(len(inv), func(i int) bool { return inv[i].name > name || inv[i].name == name && inv[i].path >= path }):]
}

// find returns nil for a path that was not listed.
func (inv inventory) find(path string) *listedFile {
	name, whole := nameOf(path), format.FingerprintOf(path)
	if rest := inv.from(name, whole); len(rest) > 0 && rest[0].name == name && rest[0].path == whole {
		return &rest[0]
	}
	return nil
}

func (inv inventory) mention(name uint64) {
	for rest := inv.from(name, 0); len(rest) > 0 && rest[0].name == name && !rest[0].mentioned; rest = rest[1:] {
		rest[0].mentioned = true
	}
}

// orphanRules say what becomes of a file that no root needs.
type orphanRules struct {
	root   string
	layout sweep.Layout
	cutoff time.Time
}

// classifier says whether a folder is cleaned, and what its files are.
func (r orphanRules) classifier(dir string) (classify func(name string) sweep.Class, role sweep.Role) {
	dir = strings.TrimPrefix(dir[min(len(r.root), len(dir)):], "/")
	for end := 1; end <= len(dir); end++ {
		if end < len(dir) && dir[end] != '/' {
			continue
		}
		if role = r.layout.Folder(dir[:end]); role != sweep.Owned && role != sweep.Disposable {
			return func(string) sweep.Class { return sweep.Class{} }, role
		}
	}
	return r.layout.Files(dir), sweep.Owned
}

// fallbackHolders gives the holder of each file of a folder, for when no root needs it.
func (r orphanRules) fallbackHolders(dir string) func(name string, entry store.Entry) health.Holder {
	classify, role := r.classifier(dir)
	return func(name string, entry store.Entry) health.Holder {
		switch class := classify(name); {
		case role == sweep.Passed, role == sweep.Owned && class.Standing == sweep.Structural && isBookkeeping(dir+"/"+name):
			return health.Bookkeeping
		case strings.HasSuffix(name, ".managed.blob"):
			return health.ManagedBlobs
		case class.Standing != sweep.Recognized || entry.Kind == store.Other:
			return health.Unrecognized
		case (sweep.Policy{Cutoff: r.cutoff}).Judge(class.Standing, entry.Modified) == sweep.Orphan:
			return health.Orphans
		}
		return health.RecentOrphans
	}
}

// isBookkeeping reports whether a file is one of Paimon's schemas, hints and the like.
// The layout cannot say: in a folder that it does not clean, such as the table's own,
// it calls every file structural.
func isBookkeeping(path string) bool {
	dir, name := store.Split(path)
	_, folder := store.Split(dir)
	return strings.HasPrefix(name, folder+"-") || name == "LATEST" || name == "EARLIEST" || name == "_SUCCESS"
}

// listAll calls each for every file under req.Dir, one at a time. A disk is listed
// level by level, and an object store flat below its top folders.
func listAll(ctx context.Context, st store.Store, req store.ListRequest, run string, workers int, each func(path string, entry store.Entry)) error {
	var mu sync.Mutex
	for level, flat := []string{req.Dir}, false; len(level) > 0; flat = !st.Traits(req.Dir).Directories {
		var below []string
		take := func(dir string, entries []store.Entry) {
			progress.Add(ctx, run, progress.Listed, int64(len(entries)))
			mu.Lock()
			defer mu.Unlock()
			for _, entry := range entries {
				if path := dir + "/" + entry.Name; entry.Kind == store.Dir {
					below = append(below, path)
				} else {
					each(path, entry)
				}
			}
		}
		err := par.Each(ctx, workers, len(level), func(ctx context.Context, i int) error {
			for page, err := range store.Pages(ctx, st, store.ListRequest{Dir: level[i], Recursive: flat, NamesOnly: req.NamesOnly}) {
				if err != nil {
					return err
				}
				take(level[i], page)
			}
			return nil
		})
		if err != nil {
			return err
		}
		level = below
	}
	return nil
}
