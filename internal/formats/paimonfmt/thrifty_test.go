package paimonfmt

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakes3"
	_ "github.com/lakedredge/dredge/io/catalog" // gives the setting catalog.tables its meaning
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/sweep"
)

type write = paimontest.Write

// subject is a table of two commits on S3. What is written before settle is a day old.
type subject struct {
	*paimontest.Table
	t      *testing.T
	server *fakes3.Server
	store  store.Store
	run    string
	// memo and used are what the markings so far have given.
	memo []byte
	used map[uint64]bool
}

func newSubject(t *testing.T) *subject {
	s := &subject{t: t, server: fakes3.Start(t), run: rand.Text(), used: map[uint64]bool{}}
	t.Cleanup(runstate.Open(s.run))
	s.server.SetClock(time.Now().Add(-24 * time.Hour))
	s.store = storetest.Open(t, s.server.Config)
	s.Table = paimontest.Create(t, s.store, s.server.Root+"/db.db/t", paimontest.Spec{})
	s.Append(write{Index: true})
	s.Append(write{})
	return s
}

func (s *subject) settle() { s.server.SetClock(time.Now()) }

func (s *subject) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *subject) request(st store.Store) format.Request {
	return format.Request{Run: s.run, Scope: sweep.Scope{Root: s.Root()}, Store: st, Workers: 1}
}

// mark takes the table to have this many files. After the first time it is a recheck.
func (s *subject) mark(st store.Store, files int64) error {
	var mu sync.Mutex
	marked, err := rules{}.Mark(s.t.Context(), format.MarkRequest{Request: s.request(st), Referable: files, Memo: s.memo}, func(keys []uint64) {
		mu.Lock()
		defer mu.Unlock()
		for _, key := range keys {
			s.used[key] = true
		}
	})
	s.memo = marked.Memo
	return err
}

// live returns the data, index and manifest files that a root needs.
func (s *subject) live() (paths []string) {
	entries, err := store.ListAll(s.t.Context(), s.store, store.ListRequest{Dir: s.Root(), Recursive: true})
	s.must(err)
	orphans := s.Orphans()
	for _, entry := range entries {
		file := store.Join(s.Root(), entry.Name)
		if top, _, _ := strings.Cut(entry.Name, "/"); !holdsDocuments(top) && !slices.Contains(orphans, file) {
			paths = append(paths, file)
		}
	}
	return paths
}

func (s *subject) expectMarked(paths []string) {
	s.t.Helper()
	if len(paths) == 0 {
		s.t.Fatal("no file is live")
	}
	for _, file := range paths {
		if !s.used[format.FingerprintOf(path.Base(file))] {
			s.t.Errorf("%q is live, and was not marked", file)
		}
	}
}

// sizes lead to each of the ways to list a small table.
var sizes = []int64{maxOnePageFiles, maxSmallFiles}

// bury leaves a snapshot's files live only through whatever else holds it.
func bury(b *paimontest.Table) {
	b.Overwrite(write{})
	b.MergeManifests()
	b.Expire(paimontest.Expiry{Retain: 1})
}

func TestSharedListingsMissNoRootOnTheMove(t *testing.T) {
	type race struct{ before, during func(*paimontest.Table) }
	buriedTag := func(b *paimontest.Table) { b.Tag("held", b.Latest().ID); bury(b) }
	for name, r := range map[string]race{
		"to a tag": {func(*paimontest.Table) {}, buriedTag},
		"to a changelog": {func(*paimontest.Table) {}, func(b *paimontest.Table) {
			b.Overwrite(write{})
			b.MergeManifests()
			b.Expire(paimontest.Expiry{Retain: 1, KeepChangelogs: true})
		}},
		"to a snapshot": {buriedTag, func(b *paimontest.Table) { b.RollbackToTag("held"); b.DeleteTag("held") }},
		"to a branch":   {buriedTag, func(b *paimontest.Table) { b.CreateBranch("side", "held"); b.DeleteTag("held") }},
	} {
		for _, size := range sizes {
			t.Run(fmt.Sprint(name, ", ", size), func(t *testing.T) {
				for n, reached := 0, true; reached && !t.Failed(); n++ {
					s := newSubject(t)
					r.before(s.Table)
					s.settle()
					listed := s.live()
					reached = false
					s.must(s.mark(storetest.Wrap(s.store, func(call storetest.Call) error {
						if call.Seq == n {
							reached = true
							r.during(s.Table)
						}
						return nil
					}), size))
					live := s.live()
					s.expectMarked(slices.DeleteFunc(listed, func(file string) bool { return !slices.Contains(live, file) }))
				}
			})
		}
	}
}

// torn is a store whose flat listing of a table reaches the tags a call later than the
// snapshots, as a real server's page may.
type torn struct {
	store.Store
	root string
}

func (s torn) List(ctx context.Context, req store.ListRequest) (store.Page, error) {
	if !req.Recursive || req.Dir != s.root {
		return s.Store.List(ctx, req)
	}
	first, second := req, req
	first.Before, second.After = "tag", "tag"
	page, err := s.Store.List(ctx, first)
	if err != nil {
		return page, err
	}
	rest, err := s.Store.List(ctx, second)
	return store.Page{Entries: append(page.Entries, rest.Entries...)}, err
}

// A recheck's first round can be its last, so that round alone must find a root that has
// brought files back, though it becomes the main branch's newest snapshot meanwhile.
func TestARecheckMissesNoNewRootOnTheMove(t *testing.T) {
	const snapshot, schema = "/snapshot/snapshot-3", "/schema/schema-0"
	for name, files := range map[string][]string{
		"from a tag":          {"/tag/tag-late"},
		"from a branch's tag": {"/branch/branch-side/tag/tag-late"},
		"from a new branch":   {"/branch/branch-late" + snapshot, "/branch/branch-late" + schema},
	} {
		for _, size := range sizes {
			t.Run(fmt.Sprint(name, ", ", size), func(t *testing.T) {
				for n, reached := 0, true; reached && !t.Failed(); n++ {
					s := newSubject(t)
					read := func(file string) []byte {
						data, err := s.store.ReadFile(t.Context(), s.Root()+file, 1<<20)
						s.must(err)
						return data
					}
					s.CreateBranch("side", "").Append(write{})
					s.Append(write{})
					contents := [][]byte{read(snapshot), read(schema)}
					s.Rollback(2)
					revived := s.Orphans()
					s.Append(write{})
					s.settle()
					s.must(s.mark(s.store, size))
					for i, file := range files {
						s.must(s.store.WriteFile(t.Context(), s.Root()+file, contents[i], store.IfAbsent))
					}
					reached = false
					s.must(s.mark(torn{storetest.Wrap(s.store, func(call storetest.Call) error {
						if call.Seq == n {
							reached = true
							s.must(s.store.WriteFile(t.Context(), s.Root()+snapshot, contents[0], store.Overwrite))
							for _, file := range files {
								s.must(store.Remove(t.Context(), s.store, s.Root()+file))
							}
						}
						return nil
					}), s.Root()}, size))
					s.expectMarked(revived)
				}
			})
		}
	}
}

// listings passes on each listing, after giving it to a function that may change it.
type listings struct {
	store.Store
	see func(store.ListRequest, []store.Entry)
}

func (l listings) List(ctx context.Context, req store.ListRequest) (store.Page, error) {
	page, err := l.Store.List(ctx, req)
	l.see(req, page.Entries)
	return page, err
}

// trace describes the listings of a marking.
func (s *subject) trace(st store.Store, files int64) (trace []string) {
	s.must(s.mark(listings{st, func(req store.ListRequest, _ []store.Entry) {
		line := strings.TrimPrefix(req.Dir, s.Root()) + "/"
		if req.Recursive {
			line += req.After + "..." + req.Before
		}
		trace = append(trace, line)
	}}, files))
	return trace
}

// A real server's page is no picture of one instant, as the fake's is. So only the order
// of the requests shows that tags are looked for after snapshots, and branches last.
func TestARoundListsInOrderThoughListingsAreShared(t *testing.T) {
	const roots = "/schema/...tag0"
	for size, round := range map[int64][]string{
		maxOnePageFiles: {"/...", "/...", "/branch/"},
		maxSmallFiles:   {roots, roots, "/", "/branch/"},
	} {
		s := newSubject(t)
		s.settle()
		if got, want := s.trace(s.store, size), slices.Concat([]string{"/branch/"}, round, round); !slices.Equal(got, want) {
			t.Errorf("marking listed %q, want %q", got, want)
		}
		if got, want := s.trace(s.store, size), slices.Concat([]string{"/branch/"}, round); !slices.Equal(got, want) {
			t.Errorf("the recheck listed %q, want %q", got, want)
		}
	}
}

func TestAListingOfSeveralPagesIsNotTakenForTheWhole(t *testing.T) {
	for _, crowd := range []string{"a", "sky", "snapshot/a", "changelog/a", "branch/branch-side/consumer/a"} {
		s := newSubject(t)
		s.Tag("held", 2)
		bury(s.Table)
		s.CreateBranch("side", "").Append(write{})
		s.Overwrite(write{})
		s.Expire(paimontest.Expiry{Retain: 1, KeepChangelogs: true})
		live := s.live()
		for i := range 1000 {
			s.server.Put(t, fmt.Sprint(s.Root(), "/", crowd, i), nil, time.Now())
		}
		s.settle()
		s.must(s.mark(s.store, 1))
		s.expectMarked(live)
	}
}

func TestARootIsReadAgainUnlessItsVersionProvesItUnchanged(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		// spoil changes what the server says of a file.
		spoil func(*store.Entry)
		// recent makes the first root as new as the second.
		recent bool
	}{
		"a sound server":        {spoil: func(*store.Entry) {}},
		"one ETag for all":      {spoil: func(e *store.Entry) { e.Version = "1" }},
		"no version":            {spoil: func(e *store.Entry) { e.Version, e.Modified = "", now.Add(-time.Hour) }},
		"no time":               {spoil: func(e *store.Entry) { e.Version, e.Modified = "1", time.Time{} }},
		"written in one second": {spoil: func(e *store.Entry) { e.Version, e.Modified = "1", now }, recent: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSubject(t)
			meta := table.Open(s.store, s.Root())
			// The second snapshot 3 takes the place of the first, with the same size.
			replace := func(with []byte) {
				s.must(s.store.WriteFile(t.Context(), meta.SnapshotPath(3), fmt.Appendf(nil, "%-2000s", with), store.Overwrite))
			}
			third := func() []byte {
				s.Append(write{})
				data, err := s.store.ReadFile(t.Context(), meta.SnapshotPath(3), 2000)
				s.must(err)
				return data
			}
			first := third()
			s.Rollback(2)
			second := third()
			replace(first)
			if s.settle(); c.recent {
				s.server.SetClock(now.Add(-time.Minute)) // However slow the machine, that second has not passed.
			}
			st := listings{s.store, func(_ store.ListRequest, entries []store.Entry) {
				for i := range entries {
					c.spoil(&entries[i])
				}
			}}
			s.must(s.mark(st, 1))
			replace(second)
			s.must(s.mark(st, 1))
			s.expectMarked(s.live())
		})
	}
}

func TestABranchOfWhichOnlyThePlaceholderIsLeftIsDamage(t *testing.T) {
	for _, size := range sizes {
		s := newSubject(t)
		s.server.Put(t, s.Root()+"/branch/branch-lost/", nil, time.Now())
		if err := s.mark(s.store, size); err == nil || !strings.Contains(err.Error(), "no schema") {
			t.Errorf("got %v", err)
		}
	}
}

func TestABranchThatWasDroppedSinceTheSurveyIsNoDamage(t *testing.T) {
	s := newSubject(t)
	s.CreateBranch("side", "")
	_, err := rules{}.Survey(t.Context(), s.request(s.store))
	s.must(err)
	s.must(store.Remove(t.Context(), s.store, table.Open(s.store, s.Root()).Branch("side").SchemaPath(0)))
	s.must(s.mark(s.store, 1))
}

// withTraits is a store that claims another's traits.
type withTraits struct {
	store.Store
	of store.Store
}

func (w withTraits) Traits(path string) store.Traits { return w.of.Traits(path) }

// A REST catalog adds its roots to the listing of each folder, and to no recursive one.
func TestEachFolderIsAskedForWhereACatalogStandsBeforeTheStore(t *testing.T) {
	s := newSubject(t)
	config := s.server.Config
	config.Settings = maps.Clone(config.Settings)
	config.Settings["catalog.tables"] = "db/"
	trace := s.trace(withTraits{s.store, storetest.Open(t, config)}, 1)
	if round := "/branch/ /snapshot/ /tag/ /changelog/ /schema/ /branch/"; !strings.HasPrefix(strings.Join(trace, " "), round) {
		t.Errorf("it listed %q", trace)
	}
}
