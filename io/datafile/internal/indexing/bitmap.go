package indexing

import (
	"cmp"
	"context"
	"math"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakedredge/dredge/internal/fileindex"
	"github.com/lakedredge/dredge/internal/scratch"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

// bitmap is an index that has the rows of each distinct value, and those that are null.
type bitmap struct {
	*fileindex.Index
	// width is the size of a number in the index, or 0 for text.
	width  int
	float  bool
	values *postings
	nulls  *roaring.Bitmap
	rows   int64
	key    [8]byte

	// The parts of the index after its header: the first value of each block, the blocks of
	// values, and the bitmaps. Version 1 has one run of values, and no blocks.
	firsts, blocks, bitmaps scratch.Buffer
	count, blockCount       uint32
	block                   []byte
	blockValues             uint32
}

var widths = map[paimon.TypeKind]int{
	paimon.TypeBoolean: 1, paimon.TypeTinyInt: 1, paimon.TypeSmallInt: 2,
	paimon.TypeInt: 4, paimon.TypeFloat: 4, paimon.TypeDate: 4, paimon.TypeTime: 4,
	paimon.TypeBigInt: 8, paimon.TypeDouble: 8, paimon.TypeTimestamp: 8, paimon.TypeTimestampLTZ: 8,
}

func newBitmap(index *fileindex.Index, runBytes int) *bitmap {
	buffer := scratch.Buffer{Memory: bufferBytes}
	return &bitmap{
		Index: index, width: widths[index.Type.Kind], float: index.Type.Kind == paimon.TypeFloat || index.Type.Kind == paimon.TypeDouble,
		values: newPostings(runBytes), nulls: roaring.New(), firsts: buffer, blocks: buffer, bitmaps: buffer,
	}
}

func (b *bitmap) close() {
	b.values.runs.Reset()
	b.firsts.Reset()
	b.blocks.Reset()
	b.bitmaps.Reset()
}

// ordered makes the bits of floats compare as Java's floats do, with -0 below 0 and NaN
// above all. It is its own inverse.
func (b *bitmap) ordered(n int64) int64 {
	if b.float && n < 0 {
		return n ^ math.MaxInt64
	}
	return n
}

// add takes only the first value of a row. A map may repeat a key.
func (b *bitmap) add(row int64, v value, ok bool) error {
	switch {
	case row < b.rows:
		return nil
	case row >= math.MaxInt32:
		return pqfile.Unsupported("a bitmap index takes at most %d rows; lower target-file-size", math.MaxInt32)
	case len(v.bytes) > b.MaxValueBytes():
		return TooLong(b.Index, len(v.bytes))
	}
	if b.rows = row + 1; !ok {
		b.nulls.Add(uint32(row))
		return nil
	} else if b.width > 0 {
		v.bytes = be.AppendUint64(b.key[:0], uint64(b.ordered(v.number)^math.MinInt64))
	}
	return b.values.add(v.bytes, uint32(row))
}

// TooLong is the error for a value that an index cannot take.
func TooLong(index *fileindex.Index, bytes int) error {
	return pqfile.Unsupported("it holds a value of %d bytes, and the limit for its %s index is %d", bytes, index.Kind, index.MaxValueBytes())
}

// appendValue appends what add made a key of, as Java writes it.
func (b *bitmap) appendValue(to, key []byte) []byte {
	if b.width == 0 {
		return append(be.AppendUint32(to, uint32(len(key))), key...)
	}
	var number [8]byte
	be.PutUint64(number[:], uint64(b.ordered(int64(be.Uint64(key))^math.MinInt64)))
	return append(to, number[8-b.width:]...)
}

// appendRows stores some rows, and appends where. A single row takes no bitmap: it is
// given in place of the offset.
func (b *bitmap) appendRows(to []byte, rows *roaring.Bitmap) ([]byte, error) {
	offset, length := b.bitmaps.Size(), int64(-1)
	if rows.GetCardinality() == 1 {
		offset = -1 - int64(rows.Minimum())
	} else {
		rows.RunOptimize()
		var err error
		if length, err = rows.WriteTo(&b.bitmaps); err != nil {
			return nil, err
		}
	}
	if to = be.AppendUint32(to, uint32(offset)); b.Version > 1 {
		to = be.AppendUint32(to, uint32(length))
	}
	return to, nil
}

func (b *bitmap) finish(ctx context.Context, rows int64, out *scratch.Buffer) (err error) {
	nulls := []byte{0}
	if !b.nulls.IsEmpty() {
		if nulls, err = b.appendRows([]byte{1}, b.nulls); err != nil {
			return err
		}
	}
	var entry []byte
	err = b.values.each(ctx, func(key []byte, rows *roaring.Bitmap) (err error) {
		entry = b.appendValue(entry[:0], key)
		valueBytes := len(entry)
		if entry, err = b.appendRows(entry, rows); err == nil {
			b.addEntry(entry, valueBytes)
		}
		return err
	})
	if err != nil {
		return err
	}
	out.Append(append(be.AppendUint32(be.AppendUint32([]byte{byte(b.Version)}, uint32(rows)), b.count), nulls...))
	var errs [3]error
	if b.Version > 1 {
		b.endBlock()
		out.Append(be.AppendUint32(nil, b.blockCount))
		_, errs[0] = b.firsts.WriteTo(out)
		out.Append(be.AppendUint32(nil, uint32(b.blocks.Size())))
	}
	_, errs[1] = b.blocks.WriteTo(out)
	_, errs[2] = b.bitmaps.WriteTo(out)
	return cmp.Or(errs[:]...)
}

// addEntry is given a value, and then where its rows are.
func (b *bitmap) addEntry(entry []byte, valueBytes int) {
	const countBytes = 4
	if b.count++; b.Version == 1 {
		b.blocks.Append(entry)
		return
	}
	if countBytes+len(b.block)+len(entry) > b.BlockBytes {
		b.endBlock()
	}
	if b.blockValues == 0 {
		b.firsts.Append(entry[:valueBytes])
		b.firsts.Append(be.AppendUint32(nil, uint32(b.blocks.Size())))
	}
	b.block, b.blockValues = append(b.block, entry...), b.blockValues+1
}

func (b *bitmap) endBlock() {
	if b.blockValues > 0 {
		b.blocks.Append(be.AppendUint32(nil, b.blockValues))
		b.blocks.Append(b.block)
		b.block, b.blockValues, b.blockCount = b.block[:0], 0, b.blockCount+1
	}
}
