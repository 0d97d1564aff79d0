package extsort

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
)

// entry stands for a record in memory.
type entry struct {
	// head is the eight bytes of the key that are being sorted by.
	head uint64
	at   uint32
}

const (
	entryBytes = 16
	// Comparing is quicker for fewer entries than leastRadixEntries, and for keys that
	// agree in more bytes than mostRadixBytes.
	leastRadixEntries, mostRadixBytes = 96, 64
)

func headAt(key []byte, depth int) uint64 { return column.Head(key[min(depth, len(key)):]) }

// sortEntries sorts entries whose keys agree in their first depth bytes, and whose heads are
// the next eight. spare is as long as entries.
func sortEntries(records []byte, entries, spare []entry, depth int) {
	if len(entries) < leastRadixEntries || depth >= mostRadixBytes {
		slices.SortFunc(entries, func(a, b entry) int {
			if a.head != b.head {
				return cmp.Compare(a.head, b.head)
			}
			x, _, _ := CutRecord(records[a.at:])
			y, _, _ := CutRecord(records[b.at:])
			return cmp.Or(bytes.Compare(x, y), cmp.Compare(a.at, b.at))
		})
		return
	}
	sortByHeads(entries, spare)
	for start, end := 0, 0; start < len(entries); start = end {
		for end++; end < len(entries) && entries[end].head == entries[start].head; {
			end++
		}
		if tied := entries[start:end]; len(tied) > 1 && advanceHeads(records, tied, depth+8) {
			sortEntries(records, tied, spare[start:end], depth+8)
		}
	}
}

// advanceHeads takes the heads of tied entries from a depth, unless their keys have ended.
func advanceHeads(records []byte, tied []entry, depth int) bool {
	for i := range tied {
		key, _, _ := CutRecord(records[tied[i].at:])
		if i == 0 && len(key) <= depth {
			return false
		}
		tied[i].head = headAt(key, depth)
	}
	return true
}

// sortByHeads is a stable radix sort, which passes over the bytes in which all heads agree.
func sortByHeads(entries, spare []entry) {
	var differing uint64
	for _, e := range entries {
		differing |= e.head ^ entries[0].head
	}
	from, to := entries, spare
	for shift := 0; shift < 64; shift += 8 {
		if byte(differing>>shift) == 0 {
			continue
		}
		var places [256]int
		for _, e := range from {
			places[byte(e.head>>shift)]++
		}
		next := 0
		for digit, count := range places {
			places[digit], next = next, next+count
		}
		for _, e := range from {
			digit := byte(e.head >> shift)
			to[places[digit]] = e
			places[digit]++
		}
		from, to = to, from
	}
	if &from[0] != &entries[0] {
		copy(entries, from)
	}
}
