// Package bucketfiles reads the live files of a few buckets of a table that may have many.
package bucketfiles

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"sync"

	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

const (
	// minIndexedEntries keeps small manifests out of the cache. They are soon merged away.
	minIndexedEntries = 1_000
	// maxHashes caps the cache at 16 MiB.
	maxHashes = 2 << 20
)

var seed = maphash.MakeSeed()

func hashOf(partition []byte, bucket int32) uint64 {
	return maphash.Bytes(seed, partition) + uint64(bucket)
}

// Reader remembers which buckets each large manifest names, to pass over it next time.
// It does not go by the bounds in manifest lists: if a writer's were wrong, a compaction
// would miss a file. The zero value is ready, and is safe for concurrent use.
type Reader struct {
	mu sync.Mutex
	// named has the hashes of buckets, by the path of a manifest, which never changes.
	named map[string][]uint64
	size  int
}

// Live is [table.Table.LiveEntries] for some buckets. It gives a [compaction.Unsupported]
// if their manifests have fields that dredge does not know.
func (r *Reader) Live(ctx context.Context, t *table.Table, s *paimon.Snapshot, buckets []compaction.BucketID, yield func(paimon.Entry) error) error {
	if len(buckets) == 0 {
		return nil
	}
	wanted, hashes := map[compaction.BucketID]bool{}, map[uint64]bool{}
	for _, id := range buckets {
		wanted[id], hashes[hashOf([]byte(id.Partition), id.Number)] = true, true
	}
	unknown, err := t.LiveEntries(ctx, s, table.Filter{
		Manifest: func(m paimon.ManifestMeta) bool {
			if m.NumAddedFiles+m.NumDeletedFiles < minIndexedEntries {
				return true
			}
			// Reading the manifest in earnest reports the error.
			named, err := r.bucketsOf(ctx, t, m)
			return err != nil || slices.ContainsFunc(named, func(hash uint64) bool { return hashes[hash] })
		},
		Bucket: func(partition []byte, bucket int32) bool {
			return wanted[compaction.BucketID{Partition: string(partition), Number: bucket}]
		},
	}, yield)
	if err != nil {
		return err
	}
	return compaction.CheckKnown("manifest", unknown)
}

func (r *Reader) bucketsOf(ctx context.Context, t *table.Table, m paimon.ManifestMeta) ([]uint64, error) {
	path := t.ManifestPath(m.FileName)
	r.mu.Lock()
	named, known := r.named[path]
	r.mu.Unlock()
	if known {
		return named, nil
	}
	found := map[uint64]bool{}
	_, err := t.ScanManifest(ctx, m, func(f *table.FileRef) error {
		found[hashOf(f.Partition, f.Bucket)] = true
		return nil
	})
	if err != nil {
		return nil, err
	}
	named = slices.Collect(maps.Keys(found))
	r.mu.Lock()
	defer r.mu.Unlock()
	cost := len(named) + len(path)
	if r.size += cost; r.named == nil || r.size > maxHashes {
		r.named, r.size = map[string][]uint64{}, cost
	}
	r.named[path] = named
	return named, nil
}
