package bucket

import (
	"math/bits"
	"sort"
	"strings"
	"sync/atomic"
)

// Series is empty objects whose keys are computed, so that they take no memory.
type Series struct {
	Count int
	// AppendKey appends the ith key. Keys ascend, and no other object's lies between them.
	AppendKey func(dst []byte, i int) []byte
}

// AddSeries gives the bucket its one series.
func (b *Builder) AddSeries(series Series) { b.series = series }

// AddComputed adds an object whose content is made for each request.
func (b *Builder) AddComputed(path string, size int, content func() []byte) {
	key := strings.TrimPrefix(path, Root+"/")
	if b.computed == nil {
		b.computed = map[string]computed{}
	}
	b.keys, b.computed[key] = append(b.keys, key), computed{size, content}
}

type computed struct {
	size    int
	content func() []byte
}

// keySpace is all of a bucket's keys in order: the stored ones, with a series among them.
type keySpace struct {
	stored []string
	series Series
	// start is the place of the series' first key.
	start int
}

func newKeySpace(sorted []string, series Series) keySpace {
	keys := keySpace{stored: sorted, series: series}
	if series.Count > 0 {
		keys.start = sort.SearchStrings(sorted, string(series.AppendKey(nil, 0)))
	}
	return keys
}

func (k keySpace) len() int { return len(k.stored) + k.series.Count }

func (k keySpace) inSeries(i int) bool { return i >= k.start && i < k.start+k.series.Count }

// append appends the key at a place.
func (k keySpace) append(dst []byte, i int) []byte {
	if k.inSeries(i) {
		return k.series.AppendKey(dst, i-k.start)
	} else if i >= k.start {
		i -= k.series.Count
	}
	return append(dst, k.stored[i]...)
}

// search returns the place of the first key that is not before key, and whether they are equal.
func (k keySpace) search(key string) (int, bool) {
	var at []byte
	i := sort.Search(k.len(), func(i int) bool {
		at = k.append(at[:0], i)
		return string(at) >= key
	})
	return i, i < k.len() && string(k.append(at[:0], i)) == key
}

// places is a set of places in a keySpace. It is safe for concurrent use.
type places []atomic.Uint64

func newPlaces(n int) places { return make(places, n/64+1) }

func (p places) has(i int) bool { return p[i/64].Load()&(1<<(i%64)) != 0 }

func (p places) add(i int) { p[i/64].Or(1 << (i % 64)) }

// drain empties the set, and gives what it held in order.
func (p places) drain(each func(i int)) {
	for w := range p {
		for word := p[w].Swap(0); word != 0; word &= word - 1 {
			each(w*64 + bits.TrailingZeros64(word))
		}
	}
}
