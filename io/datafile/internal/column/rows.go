package column

import (
	"math"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// Rows selects rows of one row group, by their positions in the file.
type Rows struct {
	Data  *pqfile.Window
	Group *pqfile.Group
	// First is the position of the group's first row.
	First int64
	// From and To give the range to keep, less the Deleted, which may be nil.
	From, To int64
	Deleted  *roaring64.Bitmap
	Origin   Origin
}

// Count returns the number of rows selected.
func (r Rows) Count() int64 {
	n := r.To - r.From
	if r.Deleted != nil && n > 0 {
		n -= int64(r.Deleted.Rank(uint64(r.To - 1)))
		if r.From > 0 {
			n += int64(r.Deleted.Rank(uint64(r.From - 1)))
		}
	}
	return n
}

// filter drops the rows that are not selected from the batches of a chunk.
type filter struct {
	Rows
	row         int64 // of the last level seen
	deleted     roaring64.IntPeekable64
	nextDeleted int64
}

func newFilter(r Rows) filter {
	f := filter{Rows: r, row: r.First - 1, nextDeleted: math.MaxInt64}
	if r.Deleted != nil {
		f.deleted = r.Deleted.Iterator()
		f.deleted.AdvanceIfNeeded(uint64(r.First))
		f.advance()
	}
	return f
}

func (f *filter) advance() {
	f.nextDeleted = math.MaxInt64
	if f.deleted.HasNext() {
		f.nextDeleted = int64(f.deleted.Next())
	}
}

// apply filters a batch in which so many rows start.
func (f *filter) apply(b batch, rows int, keep []bool, maxDef int16) batch {
	first, last := f.row, f.row+int64(rows)
	if b.reps[0] == 0 {
		first++
	}
	if first >= f.From && last < min(f.To, f.nextDeleted) {
		f.row = last
		return b
	}
	for i, rep := range b.reps {
		if rep == 0 {
			f.row++
		}
		if f.row > f.nextDeleted {
			f.advance()
		}
		keep[i] = f.row >= f.From && f.row < f.To && f.row != f.nextDeleted
	}
	return b.retain(keep, maxDef)
}
