package datafile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/sortkey"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

const (
	// recordTailBytes usually covers the footer and the page indexes of a file of records.
	recordTailBytes = 128 << 10
	// cursorMemory is about what a cursor takes without its buffers.
	cursorMemory = 400
	// leastReadBytes and mostReadBytes bound a cursor's reads.
	leastReadBytes, mostReadBytes = 64 << 10, 2 << 20
)

// source is a file of a bucket, or a temporary one.
type source struct {
	*Input
	number   int
	min, max sortkey.Key
	// spilled says that the file is temporary, and may hold a key more than once.
	spilled bool
	// rowBytes is about what a row takes under the table's compression, once the file has been opened.
	rowBytes int64
	*openSource
}

// openSource is a file from when its first key is due until its last is written.
type openSource struct {
	file    *column.File
	mapping *mapping
	// keyCursors serve the key pass and valueCursors the gathering, by output column.
	keyCursors, valueCursors []*column.Cursor
	// memory is what the open file takes.
	memory int64
	// finished says that the key pass has left the file.
	finished bool
	// In the window, slot is the file's place or -1, and lastStep the last step that reads
	// it. The steps read rows from firstRow to lastRow.
	slot, lastStep    int
	firstRow, lastRow int64
}

// addSources numbers the job's files, and returns its inputs.
func (b *bucketMerge) addSources(ctx context.Context) (inputs []*source, err error) {
	if err := b.checkKeys(ctx); err != nil {
		return nil, err
	}
	for _, files := range [][]Input{b.job.Inputs, b.job.Above} {
		for i := range files {
			if _, err := b.addSource(&files[i]); err != nil {
				return nil, err
			}
		}
	}
	inputs = slices.Clone(b.sources[:len(b.job.Inputs)])
	b.finder = newFinder(b, b.sources[len(inputs):])
	// Paimon defines no winner for records that tie. The one written later is the natural one.
	slices.SortStableFunc(b.sources, func(x, y *source) int {
		return cmp.Or(cmp.Compare(y.File.Level, x.File.Level), cmp.Compare(x.File.MaxSequenceNumber, y.File.MaxSequenceNumber))
	})
	for i, s := range b.sources {
		s.number = i
	}
	return inputs, nil
}

// checkKeys refuses a file that was written with another key, even if it is never opened:
// its bounds decide that, and would be misread.
func (b *bucketMerge) checkKeys(ctx context.Context) error {
	files, checked := b.job.Inputs, map[int64]bool{b.job.Schema.ID: true}
	if b.rules.Lookup {
		files = slices.Concat(files, b.job.Above)
	}
	for _, in := range files {
		if checked[in.File.SchemaID] {
			continue
		}
		old, err := b.mapper.schemaOf(ctx, &in)
		if err != nil {
			return err
		}
		if err := checkSameKey(old, b.job.Schema); err != nil {
			return inputError(in.Path, err)
		}
		checked[in.File.SchemaID] = true
	}
	return nil
}

func (b *bucketMerge) addSource(in *Input) (*source, error) {
	least, leastErr := b.keys.FromRow(in.File.MinKey)
	greatest, greatestErr := b.keys.FromRow(in.File.MaxKey)
	err := cmp.Or(leastErr, greatestErr)
	if err == nil && least.Compare(greatest) > 0 {
		err = pqfile.Damaged("the least is above the greatest")
	}
	if err != nil {
		return nil, inputError(in.Path, fmt.Errorf("the key bounds of its manifest entry: %w", err))
	}
	s := &source{Input: in, number: len(b.sources), min: least, max: greatest}
	b.sources = append(b.sources, s)
	return s, nil
}

// fault names the file in an error. A temporary file is not an input, and nobody is to
// take one for damaged because of it.
func (s *source) fault(err error) error {
	if s.spilled && (errors.Is(err, ErrDamaged) || errors.Is(err, ErrUnreadable)) {
		return errors.New("read the temporary file " + strconv.Quote(s.Path) + " back: " + err.Error())
	}
	return inputError(s.Path, err)
}

func (s *source) columnFault(i int, err error) error {
	if from := s.mapping.columns[i].From; from != nil {
		err = fmt.Errorf("column %q: %w", from.Path(), err)
	}
	return s.fault(err)
}

func (b *bucketMerge) open(ctx context.Context, s *source, in *fetched) error {
	groups, mapping, err := b.mapper.open(ctx, in)
	if err == nil && b.rules.SnapshotOrder && s.File.FileSource == nil {
		err = pqfile.Unsupported("sequence.snapshot-ordering needs to know whether a writer or a compaction made it")
	}
	if err != nil {
		return s.fault(err)
	}
	var size int64
	for _, group := range groups {
		size += group.Size
	}
	if !s.spilled {
		s.rowBytes = size/max(s.File.RowCount, 1) + 1
	}
	columns := len(mapping.columns)
	s.openSource = &openSource{
		file: column.NewFile(in.tail, groups), mapping: mapping, slot: -1,
		keyCursors: make([]*column.Cursor, columns), valueCursors: make([]*column.Cursor, columns),
		memory: in.tail.Held() + int64(columns)*(cursorMemory+2*chunkMemory*int64(len(groups))),
	}
	// Files of many schemas bring many mappings.
	if mapping != b.window.lastMapping {
		s.memory, b.window.lastMapping = s.memory+mapping.memory, mapping
	}
	return nil
}

func (b *bucketMerge) newCursor(s *source, i int) *column.Cursor {
	return b.pool.Cursor(s.file, &s.mapping.columns[i], b.data.parquet.Column(i))
}

// keyCell reads a row of a column for the key pass, and returns its place in the cursor.
func (b *bucketMerge) keyCell(s *source, i int, row int64) (*column.Cursor, int, error) {
	c := s.keyCursors[i]
	if c == nil {
		c = b.newCursor(s, i)
		c.ReadBytes, c.Lasting, s.keyCursors[i] = b.keyReadBytes, true, c
	}
	at, err := c.At(row)
	if err != nil {
		return nil, 0, s.columnFault(i, err)
	}
	return c, at, nil
}

// hasOneSequence reports whether the file's least sequence number stands for every record's.
func (b *bucketMerge) hasOneSequence(s *source) bool {
	return b.rules.SnapshotOrder && *s.File.FileSource == paimon.SourceAppend
}

// finish is called when the key pass leaves a file. The window may still need its values.
func (b *bucketMerge) finish(s *source) {
	if s.openSource != nil {
		release(s.keyCursors)
		s.finished = true
		b.window.finished, b.window.finishedBytes = append(b.window.finished, s), b.window.finishedBytes+s.memory
	}
}

func (s *source) close() {
	release(s.keyCursors)
	release(s.valueCursors)
	s.openSource = nil
}

func release(cursors []*column.Cursor) {
	for _, c := range cursors {
		if c != nil {
			c.Release()
		}
	}
}
