package listing

import (
	"context"
	"path"
	"sync"
	"unicode/utf8"

	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/transforms/internal/flow"
)

// walk lists one area of a scope, or a range of it.
type walk struct {
	store   store.Store
	area    format.Area
	outside bool
	found   *collector
	// bounds confine a walk of an object store.
	bounds nameRange
	// namesOnly leaves the stat to the anti-join, for unreferenced files only. Under
	// a rate limit, or on HDFS, each of those would cost as much as a whole page.
	namesOnly bool
	// slots bounds the goroutines beyond the first.
	slots   chan struct{}
	running sync.WaitGroup
	// children maps a prefix to a func() []string: see childrenOf.
	children sync.Map
}

func newWalk(req format.Request, area format.Area, found *collector) *walk {
	return &walk{
		store: req.Store, area: area, outside: area.Root != req.Scope.Root, found: found,
		slots:     make(chan struct{}, req.Workers-1),
		namesOnly: req.StoreConfig.OpsPerSecond == 0 && !req.Store.Traits(area.Root).CostlyStat,
	}
}

// spawn runs work on another goroutine if one is free, and otherwise at once.
func (w *walk) spawn(work func()) {
	select {
	case w.slots <- struct{}{}:
		w.running.Go(func() {
			defer func() { <-w.slots }()
			work()
		})
	default:
		work()
	}
}

// folder is a folder that the format owns.
type folder struct {
	// Dir is relative to the area.
	Dir string
	// Disposable counts the folders, from this one upwards, that go when empty.
	Disposable int
}

func (f folder) child(name string) string {
	if f.Dir == "" {
		return name
	}
	return f.Dir + "/" + name
}

func (w *walk) root() folder {
	if w.area.Layout.Folder("") == sweep.Disposable {
		return folder{Disposable: 1}
	}
	return folder{}
}

func (w *walk) pathOf(dir string) string {
	if dir == "" {
		return w.area.Root
	}
	return store.Join(w.area.Root, dir)
}

func (w *walk) roleOf(parent folder, name string) (child folder, role sweep.Role) {
	child.Dir = parent.child(name)
	if !ordinary(name) {
		return child, sweep.Foreign
	}
	if role = w.area.Layout.Folder(child.Dir); role == sweep.Disposable {
		child.Disposable = parent.Disposable + 1
	}
	return child, role
}

// ordinary rules out names that could resolve to another path, and those that a
// log of JSON lines cannot hold exactly.
func ordinary(name string) bool {
	return name != "" && name != "." && name != ".." && utf8.ValidString(name)
}

// enter reports whether a child folder is to be listed, and if not, says why.
func (w *walk) enter(parent, child folder, role sweep.Role) bool {
	switch role {
	case sweep.Owned, sweep.Disposable:
		return true
	case sweep.Foreign:
		w.found.note(sweep.Note{Code: sweep.NoteForeignFolder, Path: w.area.Root + "/" + child.Dir, Message: "left alone: not a folder that this format writes"})
	case sweep.Nested:
		w.found.exclude(w.pathOf(parent.Dir))
		w.found.note(sweep.Note{Code: sweep.NoteForeignFolder, Path: w.pathOf(parent.Dir), Message: "left alone: it holds another table"})
	}
	return false
}

// pack adds a file of folder f to h.
func (w *walk) pack(h *pageRecords, f folder, class sweep.Class, name string, entry store.Entry) {
	h.scanned++
	if class.Standing == sweep.Structural {
		return
	}
	if entry.Kind != store.File {
		class.Standing, class.Kind = sweep.Protected, "link or special file"
	} else if !ordinary(name) {
		class.Standing = sweep.Protected
	}
	if class.Key != "" {
		h.referable++
	}
	record := flow.Record{
		Fingerprint: format.FingerprintOf(class.Key), Dir: f.Dir, Name: name, Outside: w.outside,
		Standing: class.Standing, Kind: class.Kind, Disposable: f.Disposable,
	}
	if w.outside {
		record.Dir = w.pathOf(f.Dir)
	}
	record.Describe(entry)
	h.records = record.AppendTo(h.records)
}

// directories lists folders of a file system, and all below them.
func (w *walk) directories(ctx context.Context, folders []folder) {
	for _, f := range folders {
		if ctx.Err() != nil {
			return
		}
		if len(folders) == 1 {
			w.directories(ctx, w.listFolder(ctx, f))
		} else {
			w.spawn(func() { w.directories(ctx, w.listFolder(ctx, f)) })
		}
	}
}

// listFolder collects the files of one folder, and returns the folders to list in it.
func (w *walk) listFolder(ctx context.Context, f folder) []folder {
	children, empty, err := w.readDirectory(ctx, f)
	if err != nil {
		// The part that was not seen could have shown a nested table.
		w.found.exclude(w.pathOf(f.Dir))
		w.found.fail(w.pathOf(f.Dir), err)
	} else if empty && f.Disposable > 0 {
		w.emptyDirectory(ctx, f)
	}
	return children
}

func (w *walk) readDirectory(ctx context.Context, f folder) (children []folder, empty bool, err error) {
	classify := w.area.Layout.Files(f.Dir)
	empty = true
	for page, err := range store.Pages(ctx, w.store, store.ListRequest{Dir: w.pathOf(f.Dir), NamesOnly: w.namesOnly}) {
		if err != nil {
			return nil, false, err
		}
		empty = empty && len(page) == 0
		h := pagePool.Get().(*pageRecords)
		for _, entry := range page {
			if entry.Kind == store.File {
				w.pack(h, f, classify(entry.Name), entry.Name, entry)
			} else if child, ok := w.descend(h, f, classify, entry); ok {
				children = append(children, child)
			}
		}
		w.found.add(ctx, h)
	}
	return children, empty, nil
}

// descend deals with an entry that is not a plain file, and returns it if it is
// a folder to list.
func (w *walk) descend(h *pageRecords, f folder, classify func(string) sweep.Class, entry store.Entry) (folder, bool) {
	child, role := w.roleOf(f, entry.Name)
	switch {
	case entry.Kind == store.Dir || role == sweep.Nested:
		return child, w.enter(f, child, role)
	case role == sweep.Owned || role == sweep.Disposable:
		w.found.note(sweep.Note{Code: sweep.NoteSymbolicLink, Path: w.pathOf(child.Dir), Message: "not cleaned: symbolic links are not followed"})
	default:
		w.pack(h, f, classify(entry.Name), entry.Name, entry)
	}
	return folder{}, false
}

func (w *walk) emptyDirectory(ctx context.Context, f folder) {
	record := flow.Record{
		Fingerprint: format.FingerprintOf(""), IsDir: true, Standing: sweep.Recognized,
		Kind: "empty folder", Disposable: f.Disposable - 1,
	}
	if record.Outside = w.outside || f.Dir == ""; record.Outside {
		record.Dir, record.Name = store.Split(w.pathOf(f.Dir))
	} else {
		record.Dir, record.Name = parentOf(f.Dir), path.Base(f.Dir)
	}
	h := pagePool.Get().(*pageRecords)
	h.records = record.AppendTo(h.records)
	w.found.add(ctx, h)
}
