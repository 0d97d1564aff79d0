package commit

import (
	"context"
	"slices"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/io/vectors"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// manifestsAtOnce bounds the manifests held in memory, at about 8 MiB each.
const manifestsAtOnce = 8

// finder looks up the files of some changes in manifests. It goes by name and not
// by the manifests' partition bounds, so a writer's wrong bounds hide nothing.
type finder struct {
	table   *table.Table
	cache   *nameCache
	workers int
	names   map[string]bool
	// buckets are those in which every file above level 0 is wanted too.
	buckets map[compaction.BucketID]bool
	// So is every file in these parts of an append table's buckets.
	spans    map[compaction.BucketID][]*span
	hashes   []uint64
	searched map[string]manifestMatches
}

// manifestMatches are the entries of one manifest that name a wanted file.
type manifestMatches struct {
	entries []paimon.Entry
	unknown []paimon.UnknownField
}

func newFinder(t *table.Table, changes []*pendingChange, cache *nameCache, workers int) *finder {
	f := &finder{
		table: t, cache: cache, workers: min(workers, manifestsAtOnce),
		names: map[string]bool{}, buckets: map[compaction.BucketID]bool{}, searched: map[string]manifestMatches{},
		spans: map[compaction.BucketID][]*span{},
	}
	for _, p := range changes {
		if p.bucket != nil {
			f.buckets[p.bucket.id], f.hashes = true, append(f.hashes, hashBucket(p.bucket.id))
		}
		if s := p.span; s != nil {
			if f.spans[s.id] = append(f.spans[s.id], s); len(f.spans[s.id]) == 1 {
				f.hashes = append(f.hashes, hashSpans(s.id))
			}
		}
		for file := range p.leaving {
			f.names[file.Name] = true
		}
		for i := range p.Added {
			f.names[p.Added[i].File.FileName] = true
		}
		for _, e := range p.IndexAdded {
			for _, r := range e.DeletionVectors {
				f.names[r.DataFileName] = true
			}
		}
	}
	for name := range f.names {
		f.hashes = append(f.hashes, hashName(name))
	}
	return f
}

func (f *finder) inList(ctx context.Context, name string, size int64) (netEntries, error) {
	manifests, _, err := f.table.ManifestList(ctx, name, size)
	if err != nil {
		return nil, err
	}
	return f.in(ctx, manifests)
}

// in returns what a run of manifests does to the wanted files.
func (f *finder) in(ctx context.Context, manifests []paimon.ManifestMeta) (netEntries, error) {
	if len(f.names) == 0 {
		return nil, nil
	}
	var unread []paimon.ManifestMeta
	near := map[string][]int64{}
	for _, m := range manifests {
		if _, done := f.searched[m.FileName]; done {
			continue
		}
		if positions, known := f.cache.positions(f.table.Root(), m.FileName, f.hashes); !known || len(positions) > 0 {
			unread, near[m.FileName] = append(unread, m), positions
		}
	}
	for group := range slices.Chunk(unread, manifestsAtOnce) {
		matches, cached := make([]manifestMatches, len(group)), make([][]uint64, len(group))
		err := par.Each(ctx, f.workers, len(group), func(ctx context.Context, i int) (err error) {
			matches[i], cached[i], err = f.search(ctx, group[i], near[group[i].FileName])
			return err
		})
		if err != nil {
			return nil, err
		}
		for i, m := range group {
			f.searched[m.FileName] = matches[i]
			if near[m.FileName] == nil {
				f.cache.add(f.table.Root(), m.FileName, cached[i])
			}
		}
	}
	found, position := netEntries{}, 0
	for _, m := range manifests {
		matches := f.searched[m.FileName]
		for i := range matches.entries {
			found.apply(foundEntry{&matches.entries[i], matches.unknown, position})
			position++
		}
	}
	return found, nil
}

// search reads a manifest near some positions, or else whole. Only then does it
// return what a nameCache keeps of it.
func (f *finder) search(ctx context.Context, manifest paimon.ManifestMeta, near []int64) (matches manifestMatches, cached []uint64, err error) {
	var position uint64
	matches.unknown, err = f.table.EachEntryNear(ctx, manifest, near, func(e *paimon.Entry) error {
		if near == nil {
			if cached = append(cached, hashName(e.File.FileName)|position); e.File.Level > 0 {
				cached = append(cached, hashBucket(compaction.BucketOf(e))|position)
			} else if e.TotalBuckets > 0 {
				cached = append(cached, hashSpans(compaction.BucketOf(e))|position)
			}
			position++
		}
		if f.names[e.File.FileName] || e.File.Level > 0 && f.buckets[compaction.BucketOf(e)] || f.inSpan(e) {
			matches.entries = append(matches.entries, *e)
		}
		return nil
	})
	slices.Sort(cached)
	return matches, slices.Clone(cached), err
}

func (f *finder) inSpan(e *paimon.Entry) bool {
	return len(f.spans) > 0 && slices.ContainsFunc(f.spans[compaction.BucketOf(e)], func(s *span) bool { return s.holds(e) })
}

// netEntries holds, by file, the entries that no other entry cancels.
type netEntries map[vectors.DataFile][]foundEntry

type foundEntry struct {
	*paimon.Entry
	// unknown are the unknown fields of the entry's manifest.
	unknown []paimon.UnknownField
	// position orders the entries as the manifests do.
	position int
}

func (c netEntries) apply(e foundEntry) {
	key := keyOf(e.Entry)
	opposite := slices.IndexFunc(c[key], func(other foundEntry) bool {
		return other.Kind != e.Kind && other.Identity() == e.Identity()
	})
	if opposite >= 0 {
		c[key] = slices.Delete(c[key], opposite, opposite+1)
	} else {
		c[key] = append(c[key], e)
	}
}

// effect is the sum of what some manifests do to a file.
type effect int

const (
	removed effect = iota - 1
	unchanged
	added
)

// effectOn counts a file that is deleted and added again, under another identity, as
// unchanged.
func (c netEntries) effectOn(file vectors.DataFile) effect {
	sum := unchanged
	for _, e := range c[file] {
		if e.Kind == paimon.Add {
			sum += added
		} else {
			sum += removed
		}
	}
	return max(removed, min(sum, added))
}

// has reports whether an entry of some kind is left with the identity of e.
func (c netEntries) has(kind paimon.FileKind, e *paimon.Entry) bool {
	return slices.ContainsFunc(c[keyOf(e)], func(other foundEntry) bool { return other.Kind == kind && other.Identity() == e.Identity() })
}

func (c netEntries) addsAny(entries []paimon.Entry) bool {
	return slices.ContainsFunc(entries, func(e paimon.Entry) bool { return c.effectOn(keyOf(&e)) == added })
}
