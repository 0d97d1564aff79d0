package paimonfmt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/lakedredge/dredge/internal/formats"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
)

// places turns the names in metadata into candidates. Those names are a writer's
// text: none may lead outside the table and its configured external roots, or
// through a symbolic link. It is safe for concurrent use.
type places struct {
	table    *table.Table
	locator  *table.Locator
	external []string
	// indexRoots hold global indexes, with no folders in between.
	indexRoots []string
	prunes     bool
	add        func(formats.Candidate)
	// byPath says whether files of one name can be told apart by their paths.
	byPath func() bool
	// folders maps a folder to a func() folderState that looks at it once.
	folders sync.Map

	mu    sync.Mutex
	seen  map[digest]bool
	notes sweep.Notes
	err   error
}

func newPlaces(ctx context.Context, t *table.Table, schemas []*paimon.Schema, prunes bool, add func(formats.Candidate)) *places {
	p := &places{table: t, locator: t.Locator(schemas...), external: ExternalRoots(schemas), prunes: prunes, add: add, seen: map[digest]bool{}}
	p.indexRoots = GlobalIndexRoots(schemas)
	p.byPath = sync.OnceValue(func() bool {
		if !foldersAreKnown(schemas) {
			return false
		}
		linked, err := hasLinkedFolders(ctx, t.Store(), t.Root())
		return !linked && err == nil
	})
	return p
}

func (p *places) addOnce(n formats.Candidate) {
	id := digestOf([]byte(n.Path))
	p.mu.Lock()
	repeated := p.seen[id]
	p.seen[id] = true
	p.mu.Unlock()
	if !repeated {
		p.add(n)
	}
}

func (p *places) note(code, path, message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notes.Add(sweep.Note{Code: code, Path: path, Message: message})
}

func (p *places) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.err = cmp.Or(p.err, err)
}

// plain reports whether name stays in the folder that it is joined to.
func (p *places) plain(name string) bool {
	if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\\\x00") || !utf8.ValidString(name) {
		p.note(sweep.NoteOutsideTable, "", fmt.Sprintf("left alone: the metadata names %q, which is not a plain file name", name))
		return false
	}
	return true
}

func (p *places) metadata(ctx context.Context, n formats.Candidate) {
	if dir, _ := store.Split(n.Path); p.state(ctx, p.table.Root(), dir) == linked {
		p.fail(fmt.Errorf("%q lies behind a symbolic link, which dredge does not follow", dir))
	} else {
		p.addOnce(n)
	}
}

func (p *places) data(ctx context.Context, ref *table.FileRef, kind string) {
	file := table.Address{Partition: ref.Partition, Bucket: ref.Bucket, Name: string(ref.Name)}
	at := p.locate(ctx, file, string(ref.ExternalPath))
	p.inDirs(ctx, at, file.Name, kind)
	for _, extra := range ref.ExtraFiles {
		// A search for the data file finds nothing once an earlier expiry has taken it.
		if file.Name = string(extra); len(ref.ExternalPath) == 0 {
			at = p.locate(ctx, file, "")
		}
		p.inDirs(ctx, at, file.Name, "sidecar file")
	}
}

func (p *places) index(ctx context.Context, entry paimon.IndexEntry) {
	file := table.Address{Partition: entry.Partition, Bucket: entry.Bucket, Name: entry.FileName, Index: true}
	p.inDirs(ctx, p.locate(ctx, file, entry.ExternalPath), file.Name, "index file")
}

// location is the folders, under root, that may hold an entry's files.
type location struct {
	root string
	dirs []string
	// bucket is set for data within the table.
	bucket *table.Address
}

func (p *places) locate(ctx context.Context, file table.Address, externalPath string) location {
	if externalPath != "" {
		return p.externalDir(externalPath, file.Name)
	}
	dirs, err := p.locator.Dirs(ctx, file)
	if err != nil {
		p.fail(err)
	} else if len(dirs) == 0 {
		p.note(sweep.NoteOutsideTable, "", "files of a partition whose folder cannot be named are left to remove_orphan_files")
	}
	if file.Index {
		return location{root: p.table.Root(), dirs: dirs}
	}
	return location{root: p.table.Root(), dirs: dirs, bucket: &file}
}

// externalDir returns the folder of an external file, if that is in a bucket under
// a root that the table configures.
func (p *places) externalDir(uri, name string) location {
	if path, err := store.Canonical(uri); err == nil && (uri[0] == '/' || strings.Contains(uri, ":/")) {
		dir, base := store.Split(path)
		if base == name && slices.Contains(p.indexRoots, dir) && strings.Contains(name, "-global-index-") {
			return location{root: dir, dirs: []string{dir}}
		}
		for _, root := range p.external {
			if base == name && store.Within(root, dir) && strings.Contains(dir[len(root):], "/bucket-") {
				return location{root: root, dirs: []string{dir}}
			}
		}
	}
	p.note(sweep.NoteOutsideTable, uri, "left alone: it is not in a bucket under the table's data-file.external-paths, on a store that dredge supports")
	return location{}
}

// inDirs makes a candidate in each folder. A slash in its name, from data-file.prefix,
// leads into a folder below.
func (p *places) inDirs(ctx context.Context, at location, name, kind string) {
	if strings.HasSuffix(name, ".managed.blob") {
		return
	}
	for element := range strings.SplitSeq(name, "/") {
		if !p.plain(element) {
			return
		}
	}
	var spelt []string
	if at.bucket != nil && mayRepeat(name) && p.byPath() {
		spelt = p.locator.BucketDirs(at.bucket.Partition, at.bucket.Bucket)
	}
	for _, bucketDir := range at.dirs {
		path := store.Join(bucketDir, name)
		dir, key := store.Split(path)
		// Marking knows only these folders, so a file that a search found goes by its name.
		if slices.Contains(spelt, bucketDir) {
			key = pathKey(path)
		}
		switch p.state(ctx, at.root, dir) {
		case linked:
			p.note(sweep.NoteSymbolicLink, dir, "its expired files stay: symbolic links are not followed")
		case usable:
			p.addOnce(formats.Candidate{Path: path, Key: key, Kind: kind, Disposable: p.disposable(at.root, dir)})
		}
	}
}

// disposable counts the bucket and partition folders at the end of dir.
func (p *places) disposable(root, dir string) (levels int) {
	for _, name := range slices.Backward(strings.Split(dir[len(root):], "/")) {
		if !p.prunes || !strings.HasPrefix(name, "bucket-") && !strings.Contains(name, "=") {
			break
		}
		levels++
	}
	return levels
}

type folderState uint8

const (
	usable folderState = iota
	absent
	linked
)

// state looks at each folder from root down to dir, on a store that has links.
func (p *places) state(ctx context.Context, root, dir string) folderState {
	if len(dir) <= len(root) || !mayHaveLinks(p.table.Store().Traits(dir)) {
		return usable
	}
	look, ok := p.folders.Load(dir)
	if !ok {
		look, _ = p.folders.LoadOrStore(dir, sync.OnceValue(func() folderState { return p.look(ctx, root, dir) }))
	}
	return look.(func() folderState)()
}

func (p *places) look(ctx context.Context, root, dir string) folderState {
	parent, _ := store.Split(dir)
	if state := p.state(ctx, root, parent); state != usable {
		return state
	}
	switch entry, err := p.table.Store().Stat(ctx, dir); {
	case err != nil && !errors.Is(err, store.ErrNotFound):
		p.fail(err)
	case err == nil && entry.Kind == store.Dir:
		return usable
	case err == nil && entry.Kind == store.Other:
		return linked
	}
	return absent
}
