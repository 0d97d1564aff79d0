package paimonfmt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/lakedredge/dredge/internal/liveset"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
)

const (
	// manifestBudget bounds the bytes of manifests that a process holds at once.
	manifestBudget = 48 << 20
	// decoderCost stands for the buffers that reading even a small one takes.
	decoderCost = 512 << 10
	// maxListedManifests bounds the entries of manifest lists that a walk holds at once.
	maxListedManifests = 40_000
	// useBatch is how many fingerprints are handed over at a time.
	useBatch = 1024
)

var manifestBytes = semaphore.NewWeighted(manifestBudget)

// walker follows roots down to their files. Metadata files never change, so it
// reads each manifest once, however many roots share it.
type walker struct {
	table   *table.Table
	mode    sweep.Mode
	run     string
	workers int
	use     func([]uint64)
	// postpone, if set, is given each manifest in place of its being read.
	postpone func(paimon.ManifestMeta)
	// oneMerge is held while a root's manifests are merged, which builds on what
	// earlier merges left.
	oneMerge sync.Mutex
	live     liveset.Set[[]uint64]
	// locator is set for an expiry, which also knows some files by their paths.
	locator func() (*table.Locator, error)

	mu      sync.Mutex
	done    map[digest]bool
	reading map[digest]func() error
	merging map[string]*liveManifest
	notes   sweep.Notes
}

func newWalker(t *table.Table, req format.MarkRequest, done map[digest]bool, use func([]uint64)) *walker {
	return &walker{
		table: t, mode: req.Mode, run: req.Run, workers: req.Workers, use: use,
		done: done, reading: map[digest]func() error{}, merging: map[string]*liveManifest{},
	}
}

// walk marks all that can be read under each root, and records in the root what
// is missing. Any other failure is an error.
func (w *walker) walk(ctx context.Context, roots []*root) error {
	// What was missing in an earlier round is asked for again.
	clear(w.reading)
	groups, workers := w.groupCopies(roots), w.workers
	if len(groups) > 1 && w.mode != sweep.Live {
		// Each root under way holds its manifest lists. The first is the newest, and shows how long they are.
		listed, err := w.walkGroup(ctx, groups[0])
		if err != nil {
			return err
		}
		groups, workers = groups[1:], min(workers, 1+maxListedManifests/max(listed, 1))
	}
	return par.Each(ctx, workers, len(groups), func(ctx context.Context, i int) error {
		_, err := w.walkGroup(ctx, groups[i])
		return err
	})
}

// walkGroup returns how many manifests the group's lists name.
func (w *walker) walkGroup(ctx context.Context, roots []*root) (listed int, _ error) {
	read := listsRead{}
	for _, r := range roots {
		if err := w.walkRoot(ctx, r, read); err != nil {
			return 0, err
		}
	}
	for _, metas := range read {
		listed += len(metas)
	}
	return listed, nil
}

// groupCopies puts a snapshot together with the tags and branches that were made from it.
// They name the same manifest lists, which are then read once and not held for long.
// Live files are found by merges, which are cheapest in the order of the roots.
func (w *walker) groupCopies(roots []*root) (groups [][]*root) {
	places := map[string]int{}
	for _, r := range roots {
		if at, seen := places[r.snapshot.BaseManifestList]; seen && w.mode != sweep.Live {
			groups[at] = append(groups[at], r)
		} else {
			places[r.snapshot.BaseManifestList], groups = len(groups), append(groups, []*root{r})
		}
	}
	return groups
}

// listsRead holds manifest lists that were read whole, and whose names have been marked.
type listsRead map[paimon.ListRef][]paimon.ManifestMeta

func (w *walker) readListOnce(ctx context.Context, ref paimon.ListRef, read listsRead) (metas []paimon.ManifestMeta, err error) {
	if metas, known := read[ref]; known {
		return metas, nil
	}
	if metas, err = w.readList(ctx, ref); err == nil {
		read[ref] = metas
	}
	return metas, err
}

func (w *walker) walkRoot(ctx context.Context, r *root, read listsRead) error {
	s := r.snapshot
	if err := w.judgeUnknown("snapshot", s.Unknown); err != nil {
		return err
	}
	if w.mode == sweep.Live && r.Kind == changelogRoot {
		return w.walkChangelog(ctx, r)
	}
	w.useNames(s.BaseManifestList, s.DeltaManifestList, s.ChangelogManifestList, s.IndexManifest, s.Statistics)
	// Properties are free text, and since Paimon 2.1 one of them names a file.
	w.useNames(slices.Collect(maps.Values(s.Properties))...)
	var lists [2][]paimon.ManifestMeta // base and delta
	for i, ref := range s.DataLists() {
		var err error
		if lists[i], err = w.readListOnce(ctx, ref, read); tolerate(&r.missing, err) != nil {
			return err
		}
	}
	if r.missing == nil {
		if err := checkNotEmptied(r, lists[0], lists[1]); err != nil {
			return err
		}
	}
	return cmp.Or(
		tolerate(&r.missing, w.markData(ctx, append(lists[0], lists[1]...))),
		tolerate(&r.missing, w.markIndex(ctx, s.IndexManifest)),
		tolerate(&r.missing, w.checkStatistics(ctx, s.Statistics)),
		tolerate(&r.changesMissing, w.markChanges(ctx, s, read)),
	)
}

// tolerate records the first file that is not there, and returns any other error.
func tolerate(missing *error, err error) error {
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	*missing = cmp.Or(*missing, err)
	return nil
}

func (w *walker) markChanges(ctx context.Context, s *paimon.Snapshot, read listsRead) error {
	if s.ChangelogManifestList == "" {
		return nil
	}
	metas, err := w.readListOnce(ctx, paimon.ListRef{Name: s.ChangelogManifestList, Size: s.ChangelogManifestListSize}, read)
	if err != nil {
		return err
	}
	return w.each(ctx, metas, w.markManifest)
}

// checkNotEmptied catches a list that was cut after its header. Before Paimon
// 1.1 no size is recorded, and such a file reads as a valid, empty list.
func checkNotEmptied(r *root, base, delta []paimon.ManifestMeta) error {
	s := r.snapshot
	if s.DeltaManifestListSize != 0 || s.TotalRecordCount == nil || s.DeltaRecordCount == nil {
		return nil
	}
	if len(base) == 0 && *s.TotalRecordCount > max(*s.DeltaRecordCount, 0) || len(delta) == 0 && *s.DeltaRecordCount != 0 {
		return fmt.Errorf("%q counts rows that its manifest lists do not hold: one of them may be truncated", r.path)
	}
	return nil
}

func (w *walker) readList(ctx context.Context, ref paimon.ListRef) ([]paimon.ManifestMeta, error) {
	metas, unknown, err := w.table.ManifestList(ctx, ref.Name, ref.Size)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, meta := range metas {
		if names = append(names, meta.ExtraFiles...); !w.isDone(meta.FileName) {
			names = append(names, meta.FileName)
		}
	}
	w.useNames(names...)
	return metas, w.judgeUnknown("manifest list", unknown)
}

func (w *walker) markData(ctx context.Context, metas []paimon.ManifestMeta) error {
	if w.mode == sweep.Live {
		return w.markLive(ctx, metas)
	}
	return w.each(ctx, metas, w.markManifest)
}

// each reads all the manifests, even if some are missing, and then returns the
// error of the first that is.
func (w *walker) each(ctx context.Context, metas []paimon.ManifestMeta, read func(context.Context, paimon.ManifestMeta) error) error {
	var unread []paimon.ManifestMeta
	for _, meta := range metas {
		if !w.isDone(meta.FileName) {
			unread = append(unread, meta)
		}
	}
	return eachTolerating(ctx, w.workers, len(unread), func(ctx context.Context, i int) error { return read(ctx, unread[i]) })
}

// eachTolerating is [par.Each] that goes on past files that are missing, and then returns the first's error.
func eachTolerating(ctx context.Context, workers, n int, read func(context.Context, int) error) error {
	missing := make([]error, n+1)
	err := par.Each(ctx, workers, n, func(ctx context.Context, i int) error {
		err := read(ctx, i)
		if errors.Is(err, store.ErrNotFound) {
			missing[i] = err
			return nil
		}
		return err
	})
	return cmp.Or(err, cmp.Or(missing...))
}

func (w *walker) isDone(name string) bool {
	key := digestOf([]byte(name))
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.done[key]
}

// once calls read unless the file has been read, or is being read for another root.
func (w *walker) once(name string, read func() error) error {
	key := digestOf([]byte(name))
	w.mu.Lock()
	if w.done[key] {
		w.mu.Unlock()
		return nil
	}
	if w.reading[key] == nil {
		w.reading[key] = sync.OnceValue(func() error {
			err := read()
			if err == nil {
				w.mu.Lock()
				defer w.mu.Unlock()
				w.done[key] = true
				delete(w.reading, key)
			}
			return err
		})
	}
	wait := w.reading[key]
	w.mu.Unlock()
	return wait()
}

// markManifest marks every file that a manifest names. A DELETE counts too: an
// older root may need the file, and a commit can delete and add the same one.
func (w *walker) markManifest(ctx context.Context, meta paimon.ManifestMeta) error {
	if w.postpone != nil {
		w.postpone(meta)
		return nil
	}
	return w.once(meta.FileName, func() error {
		var batch []uint64
		defer func() { w.use(batch) }()
		return w.scan(ctx, meta, func(ref *table.FileRef) (err error) {
			if batch, err = w.appendKeys(batch, ref); len(batch) >= useBatch {
				w.use(batch)
				batch = batch[:0]
			}
			return err
		})
	})
}

// reserveFor waits until a manifest fits in manifestBudget.
func reserveFor(ctx context.Context, meta paimon.ManifestMeta) (release func(), _ error) {
	cost := min(max(meta.FileSize, 0), manifestBudget-decoderCost) + decoderCost
	return func() { manifestBytes.Release(cost) }, manifestBytes.Acquire(ctx, cost)
}

func (w *walker) scan(ctx context.Context, meta paimon.ManifestMeta, visit func(*table.FileRef) error) error {
	progress.Add(ctx, w.run, progress.ManifestsSeen, 1)
	defer progress.Add(ctx, w.run, progress.ManifestsRead, 1)
	release, err := reserveFor(ctx, meta)
	if err != nil {
		return err
	}
	defer release()
	unknown, err := w.table.ScanManifest(ctx, meta, func(ref *table.FileRef) error {
		part, joined := paimon.ChangelogPartOf(ref.Name, ref.ExternalPath)
		if !joined {
			return visit(ref)
		}
		// What is kept or freed is the file that holds the part. Extra files stay in the part's bucket.
		err := visit(&table.FileRef{
			Kind: ref.Kind, Partition: ref.Partition, Level: ref.Level, Size: part.End,
			Bucket: part.Bucket, Name: []byte(part.FileName), ExternalPath: []byte(part.ExternalPath),
		})
		if err == nil && len(ref.ExtraFiles) > 0 {
			err = visit(ref)
		}
		return err
	})
	if err != nil {
		return err
	}
	return w.judgeUnknown("manifest", unknown)
}

func (w *walker) useNames(names ...string) {
	var keys []uint64
	for _, name := range names {
		if name != "" {
			keys = append(keys, keyOf([]byte(name)))
		}
	}
	w.use(keys)
}

func (w *walker) markIndex(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	return w.once(name, func() error {
		entries, unknown, err := w.table.IndexManifest(ctx, name)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			w.useNames(entry.FileName, entry.ExternalPath)
		}
		return w.judgeUnknown("index manifest", unknown)
	})
}

// checkStatistics reads a file that names no other today, in case that changes.
func (w *walker) checkStatistics(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	return w.once(name, func() error {
		_, unknown, err := w.table.Statistics(ctx, name)
		if err != nil {
			return err
		}
		return w.judgeUnknown("statistics file", unknown)
	})
}

func (w *walker) judgeUnknown(where string, fields []paimon.UnknownField) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return judgeUnknown(&w.notes, where, fields)
}
