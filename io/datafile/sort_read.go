package datafile

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/sortkey"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/io/store"
)

const (
	// maxSortedRowBytes limits a packed row, of which a sort holds several copies.
	maxSortedRowBytes = 16 << 20
	// sliceColumnBytes is how much of an average column a slice should hold.
	sliceColumnBytes = 32 << 10
	// windowsBytes is about what the cursors of a file read at once, together.
	windowsBytes = 8 << 20
)

var sortReads = firstReads{whole: 8 << 20, tail: tailBytes, ahead: 12 << 20}

var errSliceFull = errors.New("the rows do not fit in a slice")

// sortInput is an input that is open.
type sortInput struct {
	*Input
	file    *column.File
	mapping *mapping
}

// eachInput opens one input after another.
func eachInput(ctx context.Context, st store.Store, mapper *mapper, inputs []Input, reads firstReads, bufferLimit pqfile.BufferLimit, visit func(*sortInput) error) error {
	for in := range prefetch(ctx, st, inputs, reads, bufferLimit) {
		groups, mapping, err := mapper.open(ctx, in)
		if err != nil {
			return inputError(in.Path, err)
		}
		if err := visit(&sortInput{in.Input, column.NewFile(in.tail, groups), mapping}); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (in *sortInput) columnFault(i int, err error) error {
	if from := in.mapping.columns[i].From; from != nil {
		err = fmt.Errorf("column %q: %w", from.Path(), err)
	}
	return inputError(in.Path, err)
}

// cells are some strings, one after another.
type cells struct {
	data []byte
	// ends starts with a zero.
	ends []uint32
}

func (c *cells) reset()          { c.data, c.ends = c.data[:0], append(c.ends[:0], 0) }
func (c *cells) at(i int) []byte { return c.data[c.ends[i]:c.ends[i+1]] }

func (c *cells) end(data []byte) { c.data, c.ends = data, append(c.ends, uint32(len(data))) }

// rowReader turns files into packed rows. It reads a slice of the rows one column at a
// time, so that a wide table needs no open page for each.
type rowReader struct {
	*sorting
	bufferLimit pqfile.BufferLimit
	pool        *column.Pool
	makeKey     func(dst []byte, values [][]byte) []byte
	emit        func(key, row []byte) error
	// sliceRows follows the size of the rows that were last read.
	sliceRows int

	cursors []*column.Cursor
	// packed has the slice's cells column by column, and keys those of each key column, encoded.
	packed   cells
	keys     []cells
	values   [][]byte
	key, row []byte
}

// readRows gives emit each live row of the job's inputs, in their order.
func (s *sorting) readRows(ctx context.Context, bufferLimit pqfile.BufferLimit, ranges Ranges, emit func(key, row []byte) error) error {
	r := &rowReader{
		sorting: s, bufferLimit: bufferLimit, pool: column.NewPool(ctx, bufferLimit, math.MaxInt64), makeKey: s.keyMaker(ranges), emit: emit,
		sliceRows: 256, cursors: make([]*column.Cursor, len(s.columns)), keys: make([]cells, len(s.keyColumns)), values: make([][]byte, len(s.keyColumns)),
	}
	return eachInput(ctx, s.st, s.mapper, s.job.Inputs, sortReads, bufferLimit, func(in *sortInput) error {
		if in.mapping.reshreds() {
			return r.readReshredded(ctx, in)
		}
		return r.readFile(in)
	})
}

func (r *rowReader) readFile(in *sortInput) error {
	for i := range r.cursors {
		r.cursors[i] = r.pool.Cursor(in.file, &in.mapping.columns[i], r.parquet.Column(i))
		r.cursors[i].ReadBytes = leastReadBytes + min(windowsBytes/int64(len(r.cursors)), mostReadBytes)
	}
	defer release(r.cursors)
	wanted := min(len(r.cursors)*sliceColumnBytes, r.sizes.sliceBytes/2)
	for first := int64(0); first < in.File.RowCount; {
		n := int(min(int64(r.sliceRows), in.File.RowCount-first))
		if err := r.readSlice(in, first, n); errors.Is(err, errSliceFull) {
			r.sliceRows = max(n/4, 1)
			continue
		} else if err != nil {
			return err
		}
		if err := r.emitSlice(in, first, n); err != nil {
			return err
		}
		rowBytes := (len(r.packed.data) + 4*len(r.packed.ends)) / n
		first, r.sliceRows = first+int64(n), max(wanted/rowBytes, 1)
	}
	return nil
}

func (r *rowReader) readSlice(in *sortInput, first int64, n int) error {
	r.packed.reset()
	limit := r.sizes.sliceBytes
	if n == 1 {
		limit = maxSortedRowBytes
	}
	for i, c := range r.cursors {
		switch err := r.readColumn(i, first, n, limit); {
		case errors.Is(err, errSliceFull) && n == 1:
			return inputError(in.Path, pqfile.Unsupported("row %d needs more than %d bytes, and is too large to sort", first, maxSortedRowBytes))
		case err != nil:
			return in.columnFault(i, err)
		}
		if r.pool.Lent() > r.sizes.keptBytes {
			c.Release()
		}
	}
	if n == 1 {
		return inputError(in.Path, r.bufferLimit.Check(2*int64(len(r.packed.data))))
	}
	return nil
}

func (r *rowReader) readColumn(i int, first int64, n, limit int) error {
	c, packer, k := r.cursors[i], column.PackerOf(r.parquet.Column(i)), slices.Index(r.keyColumns, i)
	if k >= 0 {
		r.keys[k].reset()
	}
	for done := 0; done < n; {
		from, err := c.At(first + int64(done))
		if err != nil {
			return err
		}
		to := min(from+n-done, c.Rows)
		for row := from; row < to; row++ {
			if r.packed.end(packer.Append(r.packed.data, &c.Block, row)); len(r.packed.data) > limit {
				return errSliceFull
			}
		}
		if done += to - from; k >= 0 {
			keys, field := &r.keys[k], sortkey.FieldOf(r.parquet.Column(i))
			for row := from; row < to; row++ {
				keys.end(field.Append(keys.data, &c.Block, row))
			}
		}
	}
	return nil
}

func (r *rowReader) emitSlice(in *sortInput, first int64, n int) error {
	for i := range n {
		if in.Deleted != nil && in.Deleted.Contains(uint64(first)+uint64(i)) {
			continue
		}
		for k := range r.keys {
			r.values[k] = r.keys[k].at(i)
		}
		row := r.row[:0]
		for cell := i; cell < len(r.packed.ends)-1; cell += n {
			row = append(row, r.packed.at(cell)...)
		}
		r.key, r.row = r.makeKey(r.key[:0], r.values), row
		if err := r.emit(r.key, row); err != nil {
			return err
		}
	}
	return nil
}
