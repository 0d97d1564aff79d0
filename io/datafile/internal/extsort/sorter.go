// Package extsort sorts more records than fit in memory. It sorts as many as fit, writes
// those to a scratch file as a run, and in the end merges the runs.
package extsort

import (
	"context"
	"encoding/binary"
	"slices"
)

// Limits bound the memory of a [Sorter].
type Limits struct {
	// RunBytes is for the records that are sorted at once, and MergeBytes for the blocks
	// of the runs that are merged at once.
	RunBytes, MergeBytes int
}

// Sorter orders records by the bytes of their keys, and keeps those of one key in the
// order in which they came. No key may be the start of a longer one.
type Sorter struct {
	limits Limits

	records        []byte
	entries, spare []entry
	file           *runFile
	runs           []run
}

// New returns a sorter, which must be closed.
func New(limits Limits) *Sorter { return &Sorter{limits: limits, file: &runFile{}} }

// Close gives up the scratch file.
func (s *Sorter) Close() { s.file.data.Reset() }

// AppendRecord encodes a record.
func AppendRecord(dst, key, value []byte) []byte {
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(len(key))), uint64(len(value)))
	return append(append(dst, key...), value...)
}

// CutRecord decodes the first of some records, and returns its size too.
func CutRecord(records []byte) (key, value []byte, size int) {
	keySize, valueSize, at := int(records[0]), int(records[1]), 2
	if keySize|valueSize >= 0x80 {
		first, n := binary.Uvarint(records)
		second, m := binary.Uvarint(records[n:])
		keySize, valueSize, at = int(first), int(second), n+m
	}
	size = at + keySize + valueSize
	return records[at : at+keySize], records[at+keySize : size], size
}

// Add copies a record.
func (s *Sorter) Add(key, value []byte) error {
	size := 2*binary.MaxVarintLen32 + len(key) + len(value)
	if len(s.records)+size+2*entryBytes*len(s.entries) > s.limits.RunBytes {
		if err := s.spill(); err != nil {
			return err
		}
	}
	s.records, s.entries = Grow(s.records, size, s.limits.RunBytes), Grow(s.entries, 1, s.limits.RunBytes/(2*entryBytes))
	s.entries = append(s.entries, entry{head: headAt(key, 0), at: uint32(len(s.records))})
	s.records = AppendRecord(s.records, key, value)
	return nil
}

// Grow makes room for n more items in a buffer that seldom holds more than usual. It
// leaves much less garbage than append does.
func Grow[T any](items []T, n, usual int) []T {
	if len(items)+n <= cap(items) {
		return items
	}
	return append(make([]T, 0, max(len(items)+n, min(2*cap(items), usual))), items...)
}

func (s *Sorter) sortHeld() {
	s.spare = slices.Grow(s.spare[:0], len(s.entries))[:len(s.entries)]
	sortEntries(s.records, s.entries, s.spare, 0)
}

func (s *Sorter) spill() error {
	if len(s.entries) == 0 {
		return nil
	}
	s.sortHeld()
	for _, e := range s.entries {
		_, _, size := CutRecord(s.records[e.at:])
		if err := s.file.add(s.records[e.at:][:size]); err != nil {
			return err
		}
	}
	written, err := s.file.endRun()
	s.runs, s.records, s.entries = append(s.runs, written), s.records[:0], s.entries[:0]
	return err
}

// Each visits all records in order. The slices last until visit returns. It may be called
// again, but no record may be added afterwards.
func (s *Sorter) Each(ctx context.Context, visit func(key, value []byte) error) error {
	if len(s.runs) == 0 {
		for i := range s.entries {
			key, _, _ := CutRecord(s.records[s.entries[i].at:])
			s.entries[i].head = headAt(key, 0) // An earlier call has moved it on.
		}
		s.sortHeld()
		for _, e := range s.entries {
			key, value, _ := CutRecord(s.records[e.at:])
			if err := visit(key, value); err != nil {
				return err
			}
		}
		return nil
	}
	if err := s.spill(); err != nil {
		return err
	}
	s.records, s.entries, s.spare = nil, nil, nil
	for s.mergeable(s.runs) < len(s.runs) {
		if err := s.mergeInGroups(ctx); err != nil {
			return err
		}
	}
	return merge(ctx, s.file, s.runs, func(r *runReader) error { return visit(r.key, r.value) })
}

// mergeable returns how many of the first runs can be read at once.
func (s *Sorter) mergeable(runs []run) int {
	held := 0
	for i, r := range runs {
		if held += r.largestBlock; held > s.limits.MergeBytes && i >= 2 {
			return i
		}
	}
	return len(runs)
}

// mergeInGroups makes fewer and longer runs, in a new file.
func (s *Sorter) mergeInGroups(ctx context.Context) error {
	next := &runFile{}
	var merged []run
	for rest := s.runs; len(rest) > 0; {
		n := s.mergeable(rest)
		var written run
		err := merge(ctx, s.file, rest[:n], func(r *runReader) error { return next.add(r.record) })
		if err == nil {
			written, err = next.endRun()
		}
		if err != nil {
			next.data.Reset()
			return err
		}
		merged, rest = append(merged, written), rest[n:]
	}
	s.Close()
	s.file, s.runs = next, merged
	return nil
}
