package inspect

import (
	"context"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/liveset"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

const (
	// entriesAhead is about how many ADDs are read before any of them is settled.
	entriesAhead = 100_000
	// leastEntryBytes is below what an entry usually takes of a compressed manifest.
	leastEntryBytes = 8
)

// manifest is what is held of one. It shrinks as its files are settled: see observer.
type manifest struct {
	// loaded says that the other fields are filled in, and offered that a visit has
	// gone through its entries.
	loaded, offered bool
	// entries are its DELETEs, and the ADDs that no visit has settled.
	entries liveset.Manifest[packed]
	// names are fingerprints of all its files' names, until the first visit has passed them to the observer.
	names []uint64
	// schemas are those of the entries that have been live. Each branch needs its own copy.
	schemas []int64
	err     error
	// dropped says that its ADDs were freed before any visit went through them, so
	// that the first to do so must read it again.
	dropped bool
}

// list is a manifest list of one root.
type list struct {
	paimon.ListRef
	metas []paimon.ManifestMeta
	err   error
}

// index is an index manifest.
type index struct {
	pending []file
	err     error
}

// statistics is what matters of a statistics file. Each commit reads the newest.
type statistics struct {
	schemaID int64
	err      error
}

// reader reads metadata ahead of the visits, in parallel.
type reader struct {
	table   *table.Table
	run     string
	workers int

	manifests  map[string]*manifest
	indexes    map[string]*index
	statistics map[string]*statistics
	packer     packer
	// settledIndexes holds fingerprints of index files, since each index manifest repeats most of them.
	settledIndexes map[uint64]bool
	// namesUnknownFiles says that a field from a newer Paimon seems to name a file.
	namesUnknownFiles bool
}

// read returns the base, delta and changelog list of each visit. Of their manifests it
// loads all that have DELETEs, and the first of the others.
func (r *reader) read(ctx context.Context, visits []*visit) ([][3]list, error) {
	var tasks []func(context.Context) []paimon.UnknownField
	lists := make([][3]list, len(visits))
	for i, v := range visits {
		tasks = append(tasks, func(context.Context) []paimon.UnknownField { return v.snapshot.Unknown })
		for j, ref := range v.snapshot.Lists() {
			l := &lists[i][j]
			l.ListRef, tasks = ref, append(tasks, func(ctx context.Context) (unknown []paimon.UnknownField) {
				l.metas, unknown, l.err = r.table.ManifestList(ctx, ref.Name, ref.Size)
				return unknown
			})
		}
		if name := v.snapshot.IndexManifest; name != "" && v.part&rows != 0 && r.indexes[name] == nil {
			into := &index{}
			r.indexes[name], tasks = into, append(tasks, func(ctx context.Context) []paimon.UnknownField { return r.readIndex(ctx, name, into) })
		}
		if name := v.snapshot.Statistics; name != "" && v.part&rows != 0 && r.statistics[name] == nil {
			into := &statistics{}
			r.statistics[name], tasks = into, append(tasks, func(ctx context.Context) []paimon.UnknownField { return r.readStatistics(ctx, name, into) })
		}
	}
	if err := r.do(ctx, tasks); err != nil {
		return nil, err
	}
	var unseen []paimon.ManifestMeta
	for _, l := range lists {
		for _, meta := range slices.Concat(l[0].metas, l[1].metas, l[2].metas) {
			if r.manifests[meta.FileName] == nil {
				r.manifests[meta.FileName], unseen = new(manifest), append(unseen, meta)
			}
		}
	}
	return lists, r.load(ctx, unseen)
}

// load reads those of some manifests that are not loaded: the first, all that have
// DELETEs, and others up to entriesAhead.
func (r *reader) load(ctx context.Context, metas []paimon.ManifestMeta) error {
	var tasks []func(context.Context) []paimon.UnknownField
	var entries int64
	for _, meta := range metas {
		into := r.manifests[meta.FileName]
		if into.loaded || entries >= entriesAhead && meta.NumDeletedFiles == 0 {
			continue
		}
		into.loaded, into.dropped, entries = true, false, entries+min(meta.NumAddedFiles, entriesAhead)
		tasks = append(tasks, func(ctx context.Context) []paimon.UnknownField { return r.readManifest(ctx, meta, into) })
	}
	progress.Add(ctx, r.run, progress.ManifestsSeen, int64(len(tasks)))
	return r.do(ctx, tasks)
}

func (r *reader) do(ctx context.Context, tasks []func(context.Context) []paimon.UnknownField) error {
	namesFile := make([]bool, len(tasks))
	err := par.Each(ctx, r.workers, len(tasks), func(ctx context.Context, i int) error {
		namesFile[i] = slices.ContainsFunc(tasks[i](ctx), func(f paimon.UnknownField) bool { return f.NamesFile })
		return ctx.Err()
	})
	r.namesUnknownFiles = r.namesUnknownFiles || slices.Contains(namesFile, true)
	return err
}

func (r *reader) readIndex(ctx context.Context, name string, into *index) []paimon.UnknownField {
	entries, unknown, err := r.table.IndexManifest(ctx, name)
	into.err = err
	for _, e := range entries {
		f := file{
			name: e.FileName, kind: kindIndex, size: e.FileSize,
			partition: string(e.Partition), bucket: e.Bucket, external: e.ExternalPath, index: true,
		}
		if e.Kind == paimon.Add && !r.settledIndexes[f.fingerprint()] {
			into.pending = append(into.pending, f)
		}
	}
	return unknown
}

func (r *reader) readStatistics(ctx context.Context, name string, into *statistics) []paimon.UnknownField {
	stats, unknown, err := r.table.Statistics(ctx, name)
	if into.err = err; err == nil {
		into.schemaID = stats.SchemaID
	}
	return unknown
}

func (r *reader) readManifest(ctx context.Context, meta paimon.ManifestMeta, into *manifest) []paimon.UnknownField {
	defer progress.Add(ctx, r.run, progress.ManifestsRead, 1)
	unknown, err := r.table.EachEntry(ctx, meta, func(e *paimon.Entry) error {
		if into.names == nil {
			// The size has been verified by now, and the counts have not.
			most := meta.FileSize / leastEntryBytes
			adds, deletes := min(meta.NumAddedFiles, most), min(meta.NumDeletedFiles, most)
			into.entries.Grow(int(adds), int(deletes))
			into.names = make([]uint64, 0, adds+deletes)
		}
		f := file{name: e.File.FileName, external: e.File.ExternalPath}.physical()
		into.names = append(into.names, nameOf(f.name))
		if f.external != "" && nameOf(f.external) != nameOf(f.name) {
			into.names = append(into.names, nameOf(f.external))
		}
		for _, extra := range e.File.ExtraFiles {
			into.names = append(into.names, nameOf(extra))
		}
		if identity := liveset.IdentityOf([]byte(e.Identity())); e.Kind == paimon.Delete {
			into.entries.Delete(identity)
		} else {
			into.entries.Add(identity, r.packer.pack(e))
		}
		return nil
	})
	if err != nil {
		*into = manifest{loaded: true, err: err}
	}
	return unknown
}

// nameOf is the fingerprint of the base name of a path, by which deletion matches files.
func nameOf(path string) uint64 {
	return format.FingerprintOf(path[strings.LastIndexByte(path, '/')+1:])
}
