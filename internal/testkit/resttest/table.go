package resttest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakedredge/dredge/io/store"
)

// Table lets a test act as the server's other clients, without a request.
type Table struct {
	// Path is the table's folder.
	Path string

	server             *Server
	database, name, id string
	external           bool
	options            map[string]string
	statistics         [][]Partition
}

// Partition is what a commit says that it adds to one.
type Partition struct {
	Spec                                                          map[string]string
	RecordCount, FileSizeInBytes, FileCount, LastFileCreationTime int64
	TotalBuckets                                                  int32
}

// Add lists a table with an empty folder, which [Table.Store] can fill.
func (s *Server) Add(database, name string) *Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.databases[database] == nil {
		s.databases[database] = map[string]*Table{}
	}
	return s.add(database, name).Table
}

// Table returns one that a client has created.
func (s *Server) Table(database, name string) *Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.branch(database, name).Table
}

func (t *Table) locked(work func(branch)) {
	t.server.mu.Lock()
	defer t.server.mu.Unlock()
	work(t.on(""))
}

// Rename keeps the table's folder.
func (t *Table) Rename(database, name string) {
	t.locked(func(branch) {
		delete(t.server.databases[t.database], t.name)
		t.database, t.name, t.server.databases[database][name] = database, name, t
	})
}

// SetExternal has the server know only where the table is.
func (t *Table) SetExternal() { t.locked(func(branch) { t.external = true }) }

// SetOption gives the table an option that is in none of its files.
func (t *Table) SetOption(key, value string) { t.locked(func(branch) { t.options[key] = value }) }

// Tag creates one. Retained is zero for a permanent tag.
func (t *Table) Tag(name string, snapshot int64, created time.Time, retained time.Duration) {
	t.locked(func(b branch) { b.createTag(name, snapshot, created, retained) })
}

// DeleteTag frees no file.
func (t *Table) DeleteTag(name string) {
	t.locked(func(b branch) { remove(b.own, b.own.TagPath(name)) })
}

// Tags returns the id of each of the server's tags.
func (t *Table) Tags() map[string]int64 {
	tags := map[string]int64{}
	t.locked(func(b branch) {
		for _, name := range must(b.own.TagNames(background)) {
			tags[name] = b.tag(name).ID
		}
	})
	return tags
}

// Branch creates one with a tag's snapshot, and no tag.
func (t *Table) Branch(name, fromTag string) {
	t.locked(func(b branch) { b.createBranch(name, fromTag) })
}

// SetConsumer creates or moves one.
func (t *Table) SetConsumer(id string, next int64) {
	t.locked(func(b branch) { check(b.own.SetConsumer(background, id, next)) })
}

// Consumers returns the next snapshot of each of the server's consumers.
func (t *Table) Consumers() map[string]int64 {
	next := map[string]int64{}
	t.locked(func(b branch) {
		for _, c := range must(b.own.Consumers(background)) {
			next[c.ID] = c.Next
		}
	})
	return next
}

// RollBack undoes the snapshots after one, and leaves their files.
func (t *Table) RollBack(to int64) { t.locked(func(b branch) { b.rollBack(to) }) }

// Statistics returns those of each commit that came by a request.
func (t *Table) Statistics() (all [][]Partition) {
	t.locked(func(branch) { all = slices.Clone(t.statistics) })
	return all
}

// Store is for a writer that knows only files, such as appendtest's. In it the main branch has
// all its snapshots, and creating the file of one commits it.
func (t *Table) Store() store.Store { return writersStore{t.server.config.Store, t} }

type writersStore struct {
	store.Store
	table *Table
}

func (w writersStore) snapshotDir() string { return store.Join(w.table.Path, "snapshot") }

func (w writersStore) List(ctx context.Context, req store.ListRequest) (page store.Page, _ error) {
	if req.Dir != w.snapshotDir() {
		return w.Store.List(ctx, req)
	}
	w.table.locked(func(b branch) {
		for _, id := range b.snapshotIDs() {
			page.Entries = append(page.Entries, store.Entry{Name: "snapshot-" + strconv.FormatInt(id, 10)})
		}
	})
	return page, nil
}

func (w writersStore) ReadFile(ctx context.Context, path string, limit int64) (data []byte, err error) {
	name, ok := strings.CutPrefix(path, w.snapshotDir())
	if !ok {
		return w.Store.ReadFile(ctx, path, limit)
	}
	w.table.locked(func(b branch) {
		if data, err = b.own.Store().ReadFile(ctx, b.own.Root()+"/snapshot"+name, limit); errors.Is(err, store.ErrNotFound) {
			data, err = w.Store.ReadFile(ctx, path, limit)
		}
	})
	return data, err
}

func (w writersStore) WriteFile(ctx context.Context, path string, data []byte, mode store.WriteMode) (err error) {
	switch dir, name := store.Split(path); {
	case dir != w.snapshotDir() || name == "EARLIEST":
		return w.Store.WriteFile(ctx, path, data, mode)
	case name != "LATEST":
		w.table.locked(func(b branch) {
			if !b.commit(data) {
				err = store.ErrExists
			}
		})
	}
	return err
}
