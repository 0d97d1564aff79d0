package column

import (
	"context"

	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// Tracked is one of the two columns of row tracking. An input may store it, or store
// nulls in it, or lack it; the output has a value in every row.
type Tracked uint8

// The zero value is any other column.
const (
	RowID Tracked = iota + 1
	Sequence
)

// Origin has what a file's manifest entry gives in place of the values that it does not store.
type Origin struct {
	// FirstRowID is nil if every row must have a stored id.
	FirstRowID *int64
	Sequence   int64
}

// fill turns a batch of a nullable column into one that has no nulls. position is called
// once for each row, in order, and counts deleted rows too.
func (o Origin) fill(b batch, column Tracked, position func() int64, out *[]int64) (batch, error) {
	stored, _ := b.values.(Values[int64])
	values := sized(out, len(b.defs))
	for i, def := range b.defs {
		switch at := position(); {
		case def > 0:
			values[i], stored = stored[0], stored[1:]
		case column == Sequence:
			values[i] = o.Sequence
		case o.FirstRowID != nil:
			values[i] = *o.FirstRowID + at
		default:
			return b, pqfile.Unsupported("a row has no id, and its manifest entry no first row id")
		}
	}
	clear(b.defs)
	b.values = Values[int64](values)
	return b, nil
}

// transferTracked is Transfer for a column that is Tracked.
func (r *Reader) transferTracked(ctx context.Context, w *Encoder, m *Mapping, rows Rows) error {
	var values []int64
	f := newFilter(rows)
	f.row = rows.From - 1
	write := func(b batch) error {
		b, err := rows.Origin.fill(b, m.Tracked, f.nextLive, &values)
		if err != nil {
			return err
		}
		return w.write(b)
	}
	if m.From != nil {
		return r.decode(ctx, m, rows, write)
	}
	return r.repeat(ctx, nil, 0, rows.Count(), write)
}

// nextLive moves to the next row that is not deleted, and returns its position.
func (f *filter) nextLive() int64 {
	for f.row++; f.row >= f.nextDeleted; f.advance() {
		if f.row == f.nextDeleted {
			f.row++
		}
	}
	return f.row
}
