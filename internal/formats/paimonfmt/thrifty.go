package paimonfmt

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
)

// A table's size is the number of its data and manifest files. These limits only choose
// which listings are tried: none is used unless it has ended within its page.
const (
	// maxOnePageFiles leaves room in a page of 1,000 for the roots and schemas.
	maxOnePageFiles = 800
	// Beside the listing of a larger table, its roots cost little.
	maxSmallFiles = 10_000
)

// thriftyStore reads a small table on an object store in fewer requests. It is safe for
// concurrent use, and saves in two ways.
//
// One page of a listing answers for several folders, until [listAfresh] is called. Each
// answer is what listing that folder would have given when the page was asked for, so a
// caller that needs one listing to follow another calls listAfresh in between.
//
// A root, schema or hint is not read again while the page shows the version that was read.
// That is as if it had been read again at the time of the page: see [runCache].
type thriftyStore struct {
	store.Store
	req   format.Request
	cache *runCache
	// wide are flat listings of the table's folder. They are tried, in order, before
	// that of the one folder which is asked about.
	wide []store.ListRequest

	mu    sync.Mutex
	pages map[store.ListRequest]func() (store.Page, error)
	// long are the listings that have not fitted a page.
	long map[store.ListRequest]bool
}

// openThriftily opens a scope's table through a thriftyStore, where a listing can be relied on.
// It cannot on a file system, or if a catalog may have roots that the folder lacks.
func openThriftily(req format.Request, wide ...store.ListRequest) *table.Table {
	if req.Run == "" || !req.Store.Traits(req.Scope.Root).CompleteListing {
		return table.Open(req.Store, req.Scope.Root)
	}
	return table.Open(&thriftyStore{
		Store: req.Store, req: req, cache: runstate.Get[runCache](req.Run, ""), wide: wide,
		pages: map[store.ListRequest]func() (store.Page, error){}, long: map[store.ListRequest]bool{},
	}, req.Scope.Root)
}

// openForMarking chooses the listings that suit a table's size.
func openForMarking(req format.MarkRequest) *table.Table {
	all := store.ListRequest{Dir: req.Scope.Root, Recursive: true}
	// The folders schema, snapshot and tag sort close together, and "0" follows the slash.
	roots := store.ListRequest{Dir: req.Scope.Root, Recursive: true, After: "schema/", Before: "tag0"}
	switch {
	case req.Referable <= maxOnePageFiles:
		return openThriftily(req.Request, all, roots)
	case req.Referable <= maxSmallFiles:
		return openThriftily(req.Request, roots)
	}
	return table.Open(req.Store, req.Scope.Root)
}

// listAfresh makes whatever is next learnt of a table come from a request that starts
// after this call. It reports whether that was not so already.
func listAfresh(t *table.Table) bool {
	s, thrifty := t.Store().(*thriftyStore)
	if thrifty {
		s.forget()
	}
	return thrifty
}

// lastBranches returns a table's branches as the run last listed them, or else as they are.
func lastBranches(ctx context.Context, t *table.Table) ([]string, error) {
	if s, thrifty := t.Store().(*thriftyStore); thrifty {
		if names, listed := s.cache.branches.Load(t.Root()); listed {
			return names.([]string), nil
		}
	}
	return listBranches(ctx, t)
}

// listBranches lists a table's branches, and remembers them for lastBranches.
func listBranches(ctx context.Context, t *table.Table) ([]string, error) {
	names, err := t.Branches(ctx)
	if s, thrifty := t.Store().(*thriftyStore); thrifty && err == nil {
		s.cache.branches.Store(t.Root(), names)
	}
	return names, err
}

func (s *thriftyStore) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.pages)
}

// page returns a listing, unless it takes more than one request.
func (s *thriftyStore) page(ctx context.Context, req store.ListRequest) (_ []store.Entry, whole bool, _ error) {
	s.mu.Lock()
	if s.pages[req] == nil {
		s.pages[req] = sync.OnceValues(func() (store.Page, error) { return s.Store.List(ctx, req) })
	}
	list, long := s.pages[req], s.long[req]
	s.mu.Unlock()
	if long {
		return nil, false, nil
	}
	page, err := list()
	if err == nil && page.Next != "" {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.long[req] = true
	}
	return page.Entries, err == nil && page.Next == "", err
}

// topFolder returns the table's folder that path is or lies in. For the table's own, it is "".
func (s *thriftyStore) topFolder(path string) (top string, inTable bool) {
	rest, inTable := strings.CutPrefix(path+"/", s.req.Scope.Root+"/")
	top, _, _ = strings.Cut(rest, "/")
	return top, inTable
}

func holdsDocuments(top string) bool {
	return top == "schema" || top == "branch" || slices.Contains(rootFolders, top)
}

// flatListing is every file below a folder, in order of name.
type flatListing struct {
	dir   string
	files []store.Entry
}

// flatListingOf returns a listing that has all of one of the table's folders, if one page does.
func (s *thriftyStore) flatListingOf(ctx context.Context, top string) (_ flatListing, known bool, _ error) {
	for _, req := range s.wide {
		if req.Before == "" || req.After <= top+"/" && top+"/" < req.Before {
			if files, whole, err := s.page(ctx, req); whole || err != nil {
				return flatListing{req.Dir, files}, whole, err
			}
		}
	}
	dir := store.Join(s.req.Scope.Root, top)
	if top == "changelog" || top == "metadata" {
		// Most tables have neither, and a folder that its parent does not show holds nothing.
		entries, whole, err := s.page(ctx, store.ListRequest{Dir: s.req.Scope.Root})
		if err != nil || whole && !slices.ContainsFunc(entries, func(e store.Entry) bool { return e.Name == top }) {
			return flatListing{dir: dir}, whole, err
		}
	}
	if !holdsDocuments(top) {
		return flatListing{}, false, nil
	}
	files, whole, err := s.page(ctx, store.ListRequest{Dir: dir, Recursive: true})
	return flatListing{dir, files}, whole, err
}

// children returns the files and folders in dir. It is not ok if a name such as "a//b"
// lies below, which the store itself had better list.
func (l flatListing) children(dir string) (entries []store.Entry, ok bool) {
	prefix := (dir + "/")[len(l.dir)+1:]
	for _, entry := range l.files {
		rest, inside := strings.CutPrefix(entry.Name, prefix)
		if !inside {
			continue
		} else if entry.Kind != store.File {
			return nil, false
		}
		name, _, deeper := strings.Cut(rest, "/")
		if entry.Name = name; deeper {
			entry = store.Entry{Name: name, Kind: store.Dir}
		}
		entries = append(entries, entry)
	}
	return slices.Compact(entries), true
}

// file returns the zero Entry for a path that is not listed.
func (l flatListing) file(path string) store.Entry {
	if at, found := slices.BinarySearchFunc(l.files, path[len(l.dir)+1:], func(e store.Entry, name string) int { return strings.Compare(e.Name, name) }); found {
		return l.files[at]
	}
	return store.Entry{}
}

func (s *thriftyStore) List(ctx context.Context, req store.ListRequest) (store.Page, error) {
	top, inTable := s.topFolder(req.Dir)
	// The branches are always asked for: that ends a round, and a flat listing would hide
	// a branch of which only the folder's placeholder is left.
	if !inTable || req != (store.ListRequest{Dir: req.Dir, NamesOnly: req.NamesOnly}) ||
		req.Dir == store.Join(s.req.Scope.Root, "branch") || top != "" && top != "metadata" && !holdsDocuments(top) {
		return s.Store.List(ctx, req)
	}
	flat, known, err := s.flatListingOf(ctx, top)
	if err != nil {
		return store.Page{}, err
	} else if known {
		// Iceberg metadata that is there is listed when it is read, after the rounds.
		if entries, ok := flat.children(req.Dir); ok && (top != "metadata" || len(entries) == 0) {
			return store.Page{Entries: entries}, nil
		}
	} else if top == "" {
		if entries, whole, err := s.page(ctx, store.ListRequest{Dir: req.Dir}); whole || err != nil {
			return store.Page{Entries: slices.Clone(entries)}, err
		}
	}
	return s.Store.List(ctx, req)
}

func (s *thriftyStore) ReadFile(ctx context.Context, path string, limit int64) ([]byte, error) {
	dir, _ := store.Split(path)
	top, inTable := s.topFolder(dir)
	if !inTable || !holdsDocuments(top) {
		return s.Store.ReadFile(ctx, path, limit)
	}
	flat, known, err := s.flatListingOf(ctx, top)
	if err != nil {
		return nil, err
	} else if !known || !flat.file(path).Detailed {
		return s.Store.ReadFile(ctx, path, limit)
	}
	data, err := s.cache.read(ctx, s.req, path, flat.file(path), limit)
	if errors.Is(err, store.ErrNotFound) {
		s.forget() // The caller may list again, to learn what has taken its place.
	}
	return data, err
}
