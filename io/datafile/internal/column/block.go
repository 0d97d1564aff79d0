package column

import (
	"math"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/parquet"
)

// Block is whole rows of a column, in a form that does not depend on its type.
type Block struct {
	// Defs and Reps have an item for each level. A Dense block may leave them out.
	Defs, Reps []int16
	// Words has an item for each level of a column of numbers or booleans: an integer
	// with its sign extended, the bits of a float, or 0 or 1. Bytes does for any other
	// column. The item of a null means nothing.
	Words []uint64
	Bytes [][]byte
	// Starts has the first level of each row, and then the end. It is nil if each row
	// has one level.
	Starts []int32
	// Dense says that each row has one level, and that none is null.
	Dense bool
}

// HasWords reports whether a Block holds values of a type in Words.
func HasWords(t parquet.Type) bool {
	return t != parquet.Types.ByteArray && t != parquet.Types.FixedLenByteArray && t != parquet.Types.Int96
}

// BlockOf returns a Dense block of some values.
func BlockOf(v Vector) *Block {
	b := &Block{Dense: true}
	b.Words, b.Bytes = new(converter).convert(v)
	return b
}

// Levels returns the range of the levels of a row.
func (b *Block) Levels(row int) (from, to int) {
	if b.Starts == nil {
		return row, row + 1
	}
	return int(b.Starts[row]), int(b.Starts[row+1])
}

// IsNull reports whether a row's top-level field is null, given that it can be.
func (b *Block) IsNull(row int) bool {
	if b.Dense {
		return false
	}
	level, _ := b.Levels(row)
	return b.Defs[level] == 0
}

// appendLevels adds some levels of another block, which has Defs and Reps.
func (b *Block) appendLevels(other *Block, from, to int) {
	b.Defs, b.Reps = append(b.Defs, other.Defs[from:to]...), append(b.Reps, other.Reps[from:to]...)
	if len(other.Words) > 0 {
		b.Words = append(b.Words, other.Words[from:to]...)
	} else {
		b.Bytes = append(b.Bytes, other.Bytes[from:to]...)
	}
}

func (b *Block) empty() {
	*b = Block{Defs: b.Defs[:0], Reps: b.Reps[:0], Words: b.Words[:0], Bytes: b.Bytes[:0], Starts: b.Starts[:0]}
}

// Cell is a Block of one row, which owns its memory.
type Cell struct {
	Block
	bytes  []byte
	starts [2]int32
}

// Set copies a row of another block.
func (c *Cell) Set(b *Block, row int) {
	switch {
	case b.Dense && len(b.Words) > 0:
		c.SetWord(b.Words[row])
		return
	case b.Dense:
		c.SetBytes(b.Bytes[row])
		return
	}
	from, to := b.Levels(row)
	c.empty()
	c.appendLevels(b, from, to)
	c.starts[1], c.bytes = int32(to-from), c.bytes[:0]
	c.Starts = c.starts[:]
	for _, value := range c.Bytes {
		c.bytes = append(c.bytes, value...)
	}
	rest := c.bytes
	for i, value := range c.Bytes {
		c.Bytes[i], rest = rest[:len(value)], rest[len(value):]
	}
}

// SetWord sets a flat column's value.
func (c *Cell) SetWord(word uint64) {
	c.Words, c.Bytes, c.Starts, c.Dense = append(c.Words[:0], word), c.Bytes[:0], nil, true
}

// SetBytes sets a flat column's value to a copy of some bytes.
func (c *Cell) SetBytes(value []byte) {
	c.bytes = append(c.bytes[:0], value...)
	c.Words, c.Bytes, c.Starts, c.Dense = c.Words[:0], append(c.Bytes[:0], c.bytes), nil, true
}

// AppendBytes lengthens the value that SetBytes set.
func (c *Cell) AppendBytes(more []byte) {
	c.bytes = append(c.bytes, more...)
	c.Bytes[0] = c.bytes
}

// SetNull makes the top-level field null.
func (c *Cell) SetNull() {
	c.Defs, c.Reps = append(c.Defs[:0], 0), append(c.Reps[:0], 0)
	c.Words, c.Bytes, c.Starts, c.Dense = append(c.Words[:0], 0), append(c.Bytes[:0], nil), nil, false
}

// converter turns batches into blocks, in buffers that it reuses.
type converter struct {
	words []uint64
	bytes [][]byte
}

func reinterpret[To, From any](v []From) []To {
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(v))), len(v))
}

func sized[T any](buffer *[]T, n int) []T {
	*buffer = slices.Grow((*buffer)[:0], n)[:n]
	return *buffer
}

// convert returns values as a Block holds them, in their own memory where it can.
func (c *converter) convert(v Vector) (words []uint64, bytes [][]byte) {
	switch v := v.(type) {
	case Values[int64]:
		return reinterpret[uint64](v), nil
	case Values[float64]:
		return reinterpret[uint64](v), nil
	case Values[parquet.ByteArray]:
		return nil, reinterpret[[]byte](v)
	case Values[parquet.FixedLenByteArray]:
		return nil, reinterpret[[]byte](v)
	case Values[parquet.Int96]:
		bytes = sized(&c.bytes, len(v))
		for i := range v {
			bytes[i] = v[i][:]
		}
	case Values[int32]:
		words = sized(&c.words, len(v))
		for i, value := range v {
			words[i] = uint64(int64(value))
		}
	case Values[float32]:
		words = sized(&c.words, len(v))
		for i, value := range v {
			words[i] = uint64(math.Float32bits(value))
		}
	case Values[bool]:
		words = sized(&c.words, len(v))
		for i, value := range reinterpret[uint8](v) {
			words[i] = uint64(value)
		}
	}
	return words, bytes
}

// block returns a batch with an item for each level. Its rows are not marked.
func (c *converter) block(b batch, physical parquet.Type, maxDef int16) Block {
	out := Block{Defs: b.defs, Reps: b.reps}
	// The buffers must not move between converting and spreading.
	if HasWords(physical) {
		sized(&c.words, len(b.defs))
	} else {
		sized(&c.bytes, len(b.defs))
	}
	out.Words, out.Bytes = c.convert(b.values)
	switch {
	case len(out.Words)+len(out.Bytes) == len(b.defs):
		out.Dense = true
	case HasWords(physical):
		out.Words = spread(c.words[:len(b.defs)], out.Words, b.defs, maxDef)
	default:
		out.Bytes = spread(c.bytes[:len(b.defs)], out.Bytes, b.defs, maxDef)
	}
	return out
}

// spread puts each value at its level. The values may be the start of out.
func spread[T any](out, values []T, defs []int16, maxDef int16) []T {
	var null T
	next := len(values)
	for i := len(defs) - 1; i >= 0; i-- {
		if defs[i] == maxDef {
			next--
			out[i] = values[next]
		} else {
			out[i] = null
		}
	}
	return out
}
