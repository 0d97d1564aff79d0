package inspect

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/lakedredge/dredge/internal/liveset"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
)

// trail is the way from a root to a file.
type trail struct {
	*visit
	// via are the names of the files in between, all in the manifest folder.
	via []string
	// optional says that the root keeps the file if it is there, and is whole without it.
	optional bool
}

func (t trail) through(name string) trail {
	t.via = append(slices.Clip(t.via), name)
	return t
}

// observer is told of each file, by one goroutine.
type observer interface {
	// needs is told of a file that the root needs. It returns whether the file is settled:
	// the observer need not hear of it from later visits.
	needs(t trail, f file) (settled bool)
	// mentions is told of each name in a manifest, live or not, as [nameOf] gives it.
	mentions(t trail, name uint64)
	// failed is told of metadata that could not be read.
	failed(t trail, f file, err error)
	// lacksChanges is told of a changelog manifest list that is gone, which need not be damage.
	lacksChanges(t trail, path string)
}

// walker takes time in proportion to the table's metadata, not to that times its
// roots: a manifest is read when it is first needed, and a settled entry is dropped.
type walker struct {
	reader
	observer
	live liveset.Set[packed]
	// schemas holds those that are settled.
	schemas map[schemaOf]bool
}

type schemaOf struct {
	branch *branch
	id     int64
}

func newWalker(s *subject, run string, o observer) *walker {
	return &walker{
		reader: reader{
			table: s.table, run: run, workers: s.workers, packer: packer{numbers: map[string]int64{}},
			manifests: map[string]*manifest{}, indexes: map[string]*index{}, statistics: map[string]*statistics{}, settledIndexes: map[uint64]bool{},
		},
		observer: o, schemas: map[schemaOf]bool{},
	}
}

func (w *walker) walk(ctx context.Context, visits []*visit) error {
	// The first visit goes alone, since it settles most of what the others need.
	for size := 1; len(visits) > 0; size = w.workers {
		group := visits[:min(size, len(visits))]
		visits = visits[len(group):]
		lists, err := w.read(ctx, group)
		if err != nil {
			return err
		}
		for i, v := range group {
			w.visit(ctx, trail{visit: v}, lists[i][0], lists[i][1], lists[i][2])
		}
	}
	return ctx.Err()
}

func metadata(path, kind string, size int64) file {
	_, name := store.Split(path)
	return file{name: name, kind: kind, size: size, path: path}
}

func (w *walker) visit(ctx context.Context, t trail, base, delta, changelog list) {
	if t.part == t.parts() {
		w.needs(t, metadata(t.Path, string(t.Kind), 0))
	}
	w.needSchema(t, t.snapshot.SchemaID)
	if t.part&rows != 0 {
		w.visitRows(ctx, t, base, delta)
		w.visitIndex(t)
	}
	if t.part&stream != 0 {
		w.visitAppended(ctx, t, base, delta)
	}
	if changelog.Name != "" && t.part != rows {
		t.optional = t.Kind == health.Tag || t.mayLackChanges() && errors.Is(changelog.err, store.ErrNotFound)
		if t.optional && t.Kind != health.Tag {
			w.lacksChanges(t, w.table.ManifestPath(changelog.Name))
		}
		w.eachManifest(ctx, t, changelog, func(t trail, m *manifest) {
			m.entries.Offer(func(p packed) bool {
				e := w.packer.unpack(p)
				e.kind = kindChangelog
				return w.settle(t, m, e)
			})
		})
	}
}

func (w *walker) needSchema(t trail, id int64) {
	if key := (schemaOf{t.branch, id}); !w.schemas[key] {
		w.schemas[key] = w.needs(t, metadata(t.branch.table.SchemaPath(id), "schema", 0))
	}
}

// eachManifest tells the observer of a list and its manifests, and passes those that
// were read to offer, unless that is nil.
func (w *walker) eachManifest(ctx context.Context, t trail, l list, offer func(trail, *manifest)) {
	if !w.needMetadata(t, l.Name, "manifest list", l.Size, l.err) {
		return
	}
	t = t.through(l.Name)
	for i, meta := range l.metas {
		for _, extra := range meta.ExtraFiles {
			w.needUnsized(t, extra, kindSidecar)
		}
		m := w.manifests[meta.FileName]
		if m.dropped && offer != nil {
			m.loaded = false
		}
		if !m.loaded && w.load(ctx, l.metas[i:]) != nil {
			return // the context has ended
		}
		if !w.needMetadata(t, meta.FileName, "manifest", meta.FileSize, m.err) {
			continue
		}
		inside := t.through(meta.FileName)
		for _, name := range m.names {
			w.mentions(inside, name)
		}
		if m.names = nil; offer != nil {
			for _, id := range m.schemas {
				w.needSchema(inside, id)
			}
			m.offered = true
			offer(inside, m)
		} else if !m.offered && meta.NumDeletedFiles == 0 && meta.NumAddedFiles > keptUnoffered {
			m.entries, m.dropped = liveset.Manifest[packed]{}, true
		}
	}
}

// keptUnoffered is the most ADDs that a manifest keeps for a visit that may never come.
// A long run of changelogs goes through many merged manifests that no snapshot has.
const keptUnoffered = 1000

// needUnsized tells the observer of a file of the manifest folder that is not read, and is never empty.
func (w *walker) needUnsized(t trail, name, kind string) {
	f := metadata(w.table.ManifestPath(name), kind, 1)
	f.atLeast = true
	w.needs(t, f)
}

// needMetadata tells the observer of a file of the manifest folder, and reports whether it was read.
func (w *walker) needMetadata(t trail, name, kind string, size int64, readErr error) bool {
	f := metadata(w.table.ManifestPath(name), kind, size)
	if w.needs(t, f); readErr != nil {
		w.failed(t, f, readErr)
	}
	return readErr == nil
}

func (w *walker) visitRows(ctx context.Context, t trail, base, delta list) {
	var manifests []*liveset.Manifest[packed]
	incomplete := delta.err != nil
	for _, meta := range slices.Concat(base.metas, delta.metas) {
		m := w.manifests[meta.FileName]
		incomplete = incomplete || m.err != nil && meta.NumDeletedFiles > 0
		w.live.Register(&m.entries)
		manifests = append(manifests, &m.entries)
	}
	w.live.Enter(manifests)
	for _, l := range []list{base, delta} {
		w.eachManifest(ctx, t, l, func(t trail, m *manifest) {
			// With DELETEs unread, a file that is rightly gone would seem lost.
			t.optional = incomplete
			w.live.OfferLive(&m.entries, func(p packed) bool { return w.settle(t, m, w.packer.unpack(p)) })
		})
	}
}

// visitAppended covers the data lists of a long-lived changelog. They stay only if
// the table produces no changelog files, and a stream then reads what was appended.
func (w *walker) visitAppended(ctx context.Context, t trail, base, delta list) {
	streams := t.branch.latestSchema().StreamsDeltas()
	if t.Kind == health.Snapshot && !streams {
		return
	}
	appended := streams && t.snapshot.CommitKind == paimon.CommitAppend && t.snapshot.ChangelogManifestList == ""
	optional := t
	optional.optional = true
	w.eachManifest(ctx, optional, base, nil)
	t.optional = !appended
	w.eachManifest(ctx, t, delta, func(t trail, m *manifest) {
		m.entries.Offer(func(p packed) bool {
			e := w.packer.unpack(p)
			return streams && !e.compacted && w.settle(t, m, e)
		})
	})
}

// settle offers the files of one of m's live entries to the observer.
func (w *walker) settle(t trail, m *manifest, e entry) bool {
	if !slices.Contains(m.schemas, e.schemaID) {
		m.schemas = append(m.schemas, e.schemaID)
		w.needSchema(t, e.schemaID)
	}
	settled := w.needs(t, e.physical())
	for _, name := range e.extras {
		settled = w.needs(t, e.sidecar(name)) && settled
	}
	return settled
}

func (w *walker) visitIndex(t trail) {
	s := t.snapshot
	if stats := w.statistics[s.Statistics]; stats != nil {
		f := metadata(w.table.StatisticsPath(s.Statistics), "statistics", 0)
		if w.needs(t, f); stats.err != nil {
			w.failed(t, f, stats.err)
		} else {
			w.needSchema(t, stats.schemaID)
		}
	}
	if name := s.ReassignPlan(); name != "" {
		// Some commits inherit the property, and Paimon expires the plan with the commit that wrote it.
		inherited, writer := t, s.Properties["reassign-snapshot-id"]
		inherited.optional = writer != "" && writer != strconv.FormatInt(s.ID, 10)
		w.needUnsized(inherited, name, "row id plan")
	}
	if index := w.indexes[s.IndexManifest]; index != nil && w.needMetadata(t, s.IndexManifest, "index manifest", 0, index.err) {
		inside, pending := t.through(s.IndexManifest), index.pending
		index.pending = nil
		for _, f := range pending {
			if w.needs(inside, f) {
				w.settledIndexes[f.fingerprint()] = true
			} else {
				index.pending = append(index.pending, f)
			}
		}
	}
}
