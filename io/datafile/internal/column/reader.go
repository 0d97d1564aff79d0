package column

import (
	"cmp"
	"context"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// Reader decodes chunks, one at a time, into buffers that it reuses.
type Reader struct {
	pages      pqfile.PageReader
	defs, reps [batchLevels]int16
	keep       [batchLevels]bool
	values     [parquet.Type(8)]Vector // by physical type
	last       Vector                  // what the last batch used of values
}

// Transfer appends the selected rows of a column to w. It checks that the
// chunk holds as many rows as its row group.
func (r *Reader) Transfer(ctx context.Context, w *Encoder, m *Mapping, rows Rows) error {
	switch {
	case m.Tracked != 0:
		return r.transferTracked(ctx, w, m, rows)
	case m.Constant:
		return r.repeat(ctx, m.Value, w.maxDef, rows.Count(), w.write)
	}
	return r.decode(ctx, m, rows, w.write)
}

// decode passes the selected rows of an input's column to write, as the output has them.
func (r *Reader) decode(ctx context.Context, m *Mapping, rows Rows, write func(batch) error) error {
	clear(r.defs[:])
	clear(r.reps[:])
	chunk := &rows.Group.Chunks[m.Index]
	decoder := r.pages.Decoder(rows.Data, chunk, m.From)
	defer r.pages.Close() //nolint:errcheck // It cannot fail.
	defer r.clearLast()

	f, end := newFilter(rows), rows.First+rows.Group.Rows
	for left := chunk.Values; ; {
		b, started, err := r.read(ctx, decoder)
		left -= int64(len(b.defs))
		switch {
		case err != nil:
			return err
		case len(b.defs) == 0 && left == 0 && f.row == end-1:
			return nil
		case len(b.defs) == 0, f.row+int64(started) >= end, f.row < rows.First && b.reps[0] != 0:
			return pqfile.Damaged("it does not hold the %d rows of its row group", rows.Group.Rows)
		}
		if b, err = m.adapt(f.apply(b, started, r.keep[:], m.From.MaxDefinitionLevel()), r.keep[:]); err != nil {
			return err
		}
		// Rows past the range are read and checked with the next range.
		if err := write(b); err != nil || f.row >= rows.To {
			return err
		}
	}
}

func (r *Reader) repeat(ctx context.Context, value Vector, maxDef int16, rows int64, write func(batch) error) error {
	clear(r.defs[:])
	clear(r.reps[:])
	if value != nil {
		value = value.repeat(int(min(rows, batchLevels)))
		for i := range r.defs {
			r.defs[i] = maxDef
		}
	}
	for ; rows > 0; rows -= batchLevels {
		n := int(min(rows, batchLevels))
		b := batch{defs: r.defs[:n], reps: r.reps[:n]}
		if value != nil {
			b.values = value.slice(0, n)
		}
		if err := cmp.Or(write(b), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// read returns the next batch, which is empty at the end, and the number of
// rows that start in it.
func (r *Reader) read(ctx context.Context, decoder file.ColumnChunkReader) (b batch, rows int, err error) {
	if err := ctx.Err(); err != nil {
		return b, 0, err
	}
	defer pqfile.RecoverDamaged(&err)
	column := decoder.Descriptor()
	if column.MaxDefinitionLevel() == 0 {
		clear(r.defs[:]) // A Mapping may have changed them.
	}
	b, err = decoders[decoder.Type()](r, decoder)
	if pageErr := r.pages.Err(); pageErr != nil {
		return b, 0, pageErr
	}
	if err != nil {
		return b, 0, pqfile.Damaged("decode a page: %w", err)
	}
	rows, err = checkLevels(b, column)
	return b, rows, err
}

var decoders = map[parquet.Type]func(*Reader, file.ColumnChunkReader) (batch, error){
	parquet.Types.Boolean: decodeAs[bool], parquet.Types.Int32: decodeAs[int32], parquet.Types.Int64: decodeAs[int64],
	parquet.Types.Int96: decodeAs[parquet.Int96], parquet.Types.Float: decodeAs[float32], parquet.Types.Double: decodeAs[float64],
	parquet.Types.ByteArray: decodeAs[parquet.ByteArray], parquet.Types.FixedLenByteArray: decodeAs[parquet.FixedLenByteArray],
}

// decodeAs stays within a page, so that byte arrays can point into it.
func decodeAs[T any](r *Reader, decoder file.ColumnChunkReader) (batch, error) {
	type batchReader interface {
		ReadBatchInPage(n int64, values []T, defs, reps []int16) (int64, int, error)
	}
	slot := &r.values[decoder.Type()]
	if *slot == nil {
		*slot = make(Values[T], batchLevels)
	}
	buffer := (*slot).(Values[T])
	if !decoder.HasNext() { // It loads the page, which Batch goes by.
		return batch{values: buffer[:0]}, decoder.Err()
	}
	r.clearLast()
	levels, values, err := decoder.(batchReader).ReadBatchInPage(int64(r.pages.Batch(batchLevels)), buffer, r.defs[:], r.reps[:])
	r.last = buffer[:values]
	return batch{defs: r.defs[:levels], reps: r.reps[:levels], values: buffer[:values]}, err
}

// clearLast clears the last batch. Its byte arrays keep whole pages alive, and those
// that a filter has moved would be overwritten twice: arrow-go decodes
// BYTE_STREAM_SPLIT into the arrays that it is handed.
func (r *Reader) clearLast() {
	if r.last != nil {
		r.last.clear()
		r.last = nil
	}
}

// checkLevels makes the checks that arrow-go leaves out, and counts rows.
func checkLevels(b batch, column *schema.Column) (rows int, err error) {
	maxDef, maxRep := column.MaxDefinitionLevel(), column.MaxRepetitionLevel()
	values, valid := len(b.defs), true
	if maxDef > 0 {
		values, valid = tally(b.defs, maxDef, maxDef)
	}
	rows = len(b.reps)
	if valid && maxRep > 0 {
		rows, valid = tally(b.reps, 0, maxRep)
	}
	if !valid || values != b.values.len() {
		return 0, pqfile.Damaged("the levels of a page do not match its values")
	}
	return rows, nil
}

// tally counts one level, and reports whether all are within 0 to limit.
func tally(levels []int16, level, limit int16) (n int, valid bool) {
	var highest uint16
	for _, l := range levels {
		highest = max(highest, uint16(l))
		if l == level {
			n++
		}
	}
	return n, highest <= uint16(limit)
}
