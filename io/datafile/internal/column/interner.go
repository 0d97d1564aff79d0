package column

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"slices"
)

var hashSeed = maphash.MakeSeed()

// interner numbers the distinct values of a chunk, for its dictionary.
type interner struct {
	// slots is a hash table of entry numbers, each plus one.
	slots []uint32
	shift uint
	// words has each entry's value, or the hash of its bytes.
	words []uint64
	// plain is the entries that are bytes, as a page has them, and ends is where each ends.
	plain []byte
	ends  []uint32
}

func (t *interner) reset() {
	t.words, t.plain, t.ends = t.words[:0], t.plain[:0], append(t.ends[:0], 0)
	t.resize(1 << 10)
}

func (t *interner) home(word uint64) int {
	const golden = 0x9e3779b97f4a7c15
	return int((word ^ word>>32) * golden >> (t.shift & 63))
}

func (t *interner) resize(n int) {
	clear(sized(&t.slots, n))
	t.words = slices.Grow(t.words, n/3+1-len(t.words))
	t.shift = uint(64 - bits.TrailingZeros(uint(n)))
	for entry, word := range t.words {
		slot := t.home(word)
		for t.slots[slot] != 0 {
			slot = (slot + 1) & (n - 1)
		}
		t.slots[slot] = uint32(entry + 1)
	}
}

func (t *interner) add(slot int, word uint64) uint32 {
	t.words = append(t.words, word)
	if t.slots[slot] = uint32(len(t.words)); 3*len(t.words) > len(t.slots) {
		t.resize(4 * len(t.slots))
	}
	return uint32(len(t.words) - 1)
}

// numberWords sets each code to the entry of its value.
func (t *interner) numberWords(codes []uint32, words []uint64) {
	for i, word := range words {
		for slot := t.home(word); ; slot = (slot + 1) & (len(t.slots) - 1) {
			entry := t.slots[slot]
			if entry == 0 {
				codes[i] = t.add(slot, word)
				break
			}
			if t.words[entry-1] == word {
				codes[i] = entry - 1
				break
			}
		}
	}
}

// number returns the entry of a value in its plain encoding.
func (t *interner) number(plain []byte) uint32 {
	hash := maphash.Bytes(hashSeed, plain)
	for slot := t.home(hash); ; slot = (slot + 1) & (len(t.slots) - 1) {
		entry := t.slots[slot]
		if entry == 0 {
			t.plain = append(t.plain, plain...)
			t.ends = append(t.ends, uint32(len(t.plain)))
			return t.add(slot, hash)
		}
		if t.words[entry-1] == hash && bytes.Equal(t.entry(entry-1), plain) {
			return entry - 1
		}
	}
}

func (t *interner) entry(code uint32) []byte { return t.plain[t.ends[code]:t.ends[code+1]] }
