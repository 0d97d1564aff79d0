package commit

import (
	"hash/maphash"
	"slices"

	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

var nameSeed = maphash.MakeSeed()

// positionMask covers the low bits of a name's hash, in which the cache keeps the
// position of its entry.
const positionMask = maxCachedNames - 1

func hashName(name string) uint64 { return maphash.String(nameSeed, name) &^ positionMask }

// hashBucket stands in the cache for a second name of each file above level 0.
func hashBucket(id compaction.BucketID) uint64 {
	return maphash.Comparable(nameSeed, id) &^ positionMask
}

// hashSpans does so for each file of level 0 in a table with fixed buckets.
func hashSpans(id compaction.BucketID) uint64 { return ^hashBucket(id) &^ positionMask }

// maxCachedNames caps a nameCache at 32 MiB. A larger table is only slower.
const maxCachedNames = 4 << 20

// nameCache holds the sorted name hashes of manifests, which never change. Without
// it each part of a large job would decode every entry of the table.
type nameCache struct {
	// tables is keyed by table folder, then by manifest name.
	tables map[string]map[string][]uint64
	size   int
}

// costOf counts a manifest's name and map slot as 16 hashes.
func costOf(cached []uint64) int { return len(cached) + 16 }

// positions returns, in order, where a manifest may name the files with some hashes.
func (c *nameCache) positions(root, manifest string, hashes []uint64) (positions []int64, known bool) {
	cached, known := c.tables[root][manifest]
	for _, hash := range hashes {
		for i, _ := slices.BinarySearch(cached, hash); i < len(cached) && cached[i]&^positionMask == hash; i++ {
			positions = append(positions, int64(cached[i]&positionMask))
		}
	}
	slices.Sort(positions)
	return positions, known
}

func (c *nameCache) add(root, manifest string, cached []uint64) {
	if _, known := c.tables[root][manifest]; known {
		return
	}
	for other := range c.tables {
		if other != root && c.size+costOf(cached) > maxCachedNames {
			c.retain(other, nil)
		}
	}
	if c.size+costOf(cached) > maxCachedNames {
		return
	}
	if c.tables == nil {
		c.tables = map[string]map[string][]uint64{}
	}
	if c.tables[root] == nil {
		c.tables[root] = map[string][]uint64{}
	}
	c.tables[root][manifest] = cached
	c.size += costOf(cached)
}

// retain forgets a table's manifests but for the given ones.
func (c *nameCache) retain(root string, manifests []paimon.ManifestMeta) {
	current := make(map[string]bool, len(manifests))
	for i := range manifests {
		current[manifests[i].FileName] = true
	}
	for name, cached := range c.tables[root] {
		if !current[name] {
			c.size -= costOf(cached)
			delete(c.tables[root], name)
		}
	}
	if len(c.tables[root]) == 0 {
		delete(c.tables, root)
	}
}
