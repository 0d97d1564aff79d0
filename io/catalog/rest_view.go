package catalog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakedredge/dredge/io/store"
)

// restView is a store in which a REST catalog's tables have, as files, all that the server
// keeps of them: snapshots, tags, branches, consumers and the newest schema. So every job
// reads the server's roots as it reads a folder's, in the same rounds, and a server that
// cannot answer is a listing that failed. A change to such a file goes through the
// server, or is refused.
//
// Only calls on one of those folders or files are affected. A recursive listing shows
// what is stored.
type restView struct {
	store.Store
	source *storageSource
}

// View implements the optional method of an [overlay.Source].
func (s *storageSource) View(inner store.Store) store.Store {
	if s.server == nil {
		return inner
	}
	return restView{inner, s}
}

// lister is a folder as the server and the store together have it.
type lister interface {
	list(ctx context.Context, req store.ListRequest) ([]store.Entry, error)
}

// folder is a [lister] of files.
type folder interface {
	lister
	// read returns a file's content, and whether any of that is the server's word.
	read(ctx context.Context, f file, limit int64) (data []byte, served bool, _ error)
	stat(ctx context.Context, f file) (store.Entry, error)
	write(ctx context.Context, f file, data []byte, mode store.WriteMode) error
	remove(ctx context.Context, f file, version string) error
}

// file is a path in a [folder]. Its name lacks the folder's prefix.
type file struct {
	in         folder
	path, name string
}

const latestHint = "LATEST"

// viewedPath matches, from a table's root, a branch, one of its folders, and a file there.
var viewedPath = regexp.MustCompile(`(?s)^(?:/branch/branch-([^/]+))?/(snapshot|tag|consumer|schema|branch)(?:/(.+))?$`)

// mayBeViewed spares most paths the search for their table.
func mayBeViewed(path string) bool {
	return slices.ContainsFunc([]string{"/snapshot", "/tag", "/consumer", "/schema", "/branch"}, func(dir string) bool {
		return strings.HasSuffix(path, dir) || strings.Contains(path, dir+"/")
	})
}

// locate returns nil for a path that the server has no say in. For a folder, the file is zero.
func (v restView) locate(ctx context.Context, path string) (lister, file, error) {
	if !mayBeViewed(path) {
		return nil, file{}, nil
	}
	t, err := v.source.tableOf(ctx, path)
	if err != nil || t == nil {
		return nil, file{}, err
	}
	match := viewedPath.FindStringSubmatch(strings.TrimPrefix(path, t.table.Path))
	if match == nil || !store.Within(t.table.Path, path) {
		return nil, file{}, nil
	}
	b, err := v.branchOf(ctx, t, match[1])
	if err != nil || b == nil {
		return nil, file{}, err
	}
	dir, base := match[2], match[3]
	in := map[string]lister{"snapshot": snapshotFolder{b}, "tag": tagFolder{b}, "consumer": consumerFolder{b}, "schema": schemaFolder{b}, "branch": branchFolder{b}}[dir]
	name, prefixed := strings.CutPrefix(base, dir+"-")
	_, numbered := idOf(name)
	switch {
	case dir == "branch" && (base != "" || match[1] != ""), dir == "tag" && strings.HasPrefix(name, "success-file/"):
	case base == "":
		return in, file{}, nil
	case dir == "snapshot" && base == latestHint, prefixed && (numbered || dir == "tag" || dir == "consumer"):
		return in, file{in.(folder), path, name}, nil
	}
	return nil, file{}, nil
}

func idOf(name string) (int64, bool) {
	id, err := strconv.ParseInt(name, 10, 64)
	return id, err == nil && id >= 0 && strconv.FormatInt(id, 10) == name
}

// failure has the catalog listed again if a table may have another name by now.
func (v restView) failure(ctx context.Context, err error) error {
	if isMoved(err) {
		v.source.relist(ctx, time.Now().Add(-askAgainAfter))
	}
	return err
}

func (v restView) Traits(path string) store.Traits {
	traits := v.Store.Traits(path)
	if t := v.source.find(path); t != nil {
		traits.Served = t.table.Served
	}
	return traits
}

func (v restView) List(ctx context.Context, req store.ListRequest) (store.Page, error) {
	if req.Recursive || req.After != "" || req.Before != "" || req.Token != "" {
		return v.Store.List(ctx, req)
	}
	in, f, err := v.locate(ctx, req.Dir)
	switch dir, name := store.Split(req.Dir); {
	case err != nil:
		return store.Page{}, v.failure(ctx, err)
	case name == "snapshot" && v.source.find(dir) == nil:
		// A saved plan may name a table that has since been renamed, and whose roots the server still keeps.
		return store.Page{}, fmt.Errorf("the REST catalog has no table at %q among those selected, so its snapshots cannot be known", dir)
	case in == nil || f.in != nil:
		return v.Store.List(ctx, req)
	}
	entries, err := in.list(ctx, req)
	if err != nil {
		return store.Page{}, v.failure(ctx, err)
	}
	return store.Page{Entries: entries}, nil
}

// withServed adds entries for the names that have none. They have no time, so nothing takes them for old.
func withServed(entries []store.Entry, kind store.Kind, prefix string, names []string) []store.Entry {
	listed := map[string]bool{}
	for _, e := range entries {
		listed[e.Name] = e.Kind == kind || e.Kind == store.Other
	}
	for _, name := range names {
		if !listed[prefix+name] {
			entries, listed[prefix+name] = append(entries, store.Entry{Name: prefix + name, Kind: kind, Detailed: kind == store.File}), true
		}
	}
	return entries
}

func (v restView) ReadFile(ctx context.Context, path string, limit int64) ([]byte, error) {
	_, f, err := v.locate(ctx, path)
	var data []byte
	if err == nil && f.in == nil {
		return v.Store.ReadFile(ctx, path, limit)
	} else if err == nil {
		data, _, err = f.in.read(ctx, f, limit)
	}
	if err != nil {
		return nil, v.failure(ctx, err)
	} else if int64(len(data)) > limit {
		return nil, fmt.Errorf("read %q: %w: the limit is %d bytes", path, store.ErrTooLarge, limit)
	}
	return data, nil
}

func (v restView) Stat(ctx context.Context, path string) (entry store.Entry, _ error) {
	_, f, err := v.locate(ctx, path)
	if err == nil && f.in == nil {
		return v.Store.Stat(ctx, path)
	} else if err == nil {
		entry, err = f.in.stat(ctx, f)
	}
	return entry, v.failure(ctx, err)
}

const servedVersion = "served-"

// servedEntry gives a file that is the server's word a version that follows its content, and no time.
func servedEntry(f file, data []byte) store.Entry {
	_, name := store.Split(f.path)
	return store.Entry{Name: name, Detailed: true, Size: int64(len(data)), Version: fmt.Sprintf("%s%.16x", servedVersion, sha256.Sum256(data))}
}

// checkChange refuses any change to a table that its server maintains. That may be the
// first request of a worker, which has yet to learn where the tables are.
func (v restView) checkChange(ctx context.Context, path string) error {
	refusal := v.source.server.checkOursToMaintain(ctx)
	if refusal == nil {
		return nil
	} else if t, err := v.source.tableOf(ctx, path); t == nil {
		return err
	}
	return refusal
}

func (v restView) WriteFile(ctx context.Context, path string, data []byte, mode store.WriteMode) error {
	_, f, err := v.locate(ctx, path)
	if err := cmp.Or(err, v.checkChange(ctx, path)); err != nil {
		return v.failure(ctx, err)
	} else if f.in == nil {
		return v.Store.WriteFile(ctx, path, data, mode)
	}
	return v.failure(ctx, f.in.write(ctx, f, data, mode))
}

func (v restView) Create(ctx context.Context, path string) (store.Writer, error) {
	if err := v.checkChange(ctx, path); err != nil {
		return nil, err
	}
	return v.Store.Create(ctx, path)
}

func (v restView) RemoveDir(ctx context.Context, path string) error {
	if err := v.checkChange(ctx, path); err != nil {
		return err
	}
	return v.Store.RemoveDir(ctx, path)
}

func (v restView) Restore(ctx context.Context, target store.Target) error {
	if err := v.checkChange(ctx, target.Path); err != nil {
		return err
	}
	return v.Store.Restore(ctx, target)
}

func (v restView) Clone(ctx context.Context, from store.Target, to string) error {
	if err := cmp.Or(v.checkChange(ctx, from.Path), v.checkChange(ctx, to)); err != nil {
		return err
	}
	return v.Store.Clone(ctx, from, to)
}

func (v restView) Delete(ctx context.Context, targets []store.Target) []error {
	errs := make([]error, len(targets))
	var (
		places []int
		plain  []store.Target
	)
	for i, target := range targets {
		_, f, err := v.locate(ctx, target.Path)
		if err = cmp.Or(err, v.checkChange(ctx, target.Path)); err == nil && f.in == nil {
			places, plain = append(places, i), append(plain, target)
		} else if err == nil {
			err = f.in.remove(ctx, f, target.Version)
		}
		errs[i] = v.failure(ctx, err)
	}
	if len(plain) > 0 {
		for i, err := range v.Store.Delete(ctx, plain) {
			errs[places[i]] = err
		}
	}
	return errs
}
