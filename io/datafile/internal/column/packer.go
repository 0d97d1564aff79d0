package column

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// Packer turns each row of a column into a few bytes that say where they end, and back. A
// whole row is those of its columns, one after another, and can be moved as one string.
type Packer struct {
	maxDef int16
	nested bool
	// width is the size of a word, or 0 for a column of bytes.
	width int
}

// PackerOf returns the Packer for a column of the output.
func PackerOf(c *schema.Column) Packer {
	p := Packer{maxDef: c.MaxDefinitionLevel(), nested: c.MaxDefinitionLevel() > 1 || c.MaxRepetitionLevel() > 0}
	if t := c.PhysicalType(); t == parquet.Types.Boolean {
		p.width = 1
	} else if HasWords(t) {
		p.width = t.ByteSize()
	}
	return p
}

// Append packs a row of a block. A nested row is a count of levels, each with its value if it
// has one. A flat row that can be null starts with its definition level.
func (p Packer) Append(dst []byte, b *Block, row int) []byte {
	switch {
	case p.nested:
		return p.appendNested(dst, b, row)
	case p.maxDef == 0:
	case b.Dense || b.Defs[row] != 0:
		dst = append(dst, 1)
	default:
		return append(dst, 0)
	}
	return p.appendValue(dst, b, row)
}

func (p Packer) appendNested(dst []byte, b *Block, row int) []byte {
	from, to := b.Levels(row)
	dst = binary.AppendUvarint(dst, uint64(to-from))
	for i := from; i < to; i++ {
		def, rep := p.maxDef, int16(0)
		if !b.Dense {
			def, rep = b.Defs[i], b.Reps[i]
		}
		if dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(def)), uint64(rep)); def == p.maxDef {
			dst = p.appendValue(dst, b, i)
		}
	}
	return dst
}

func (p Packer) appendValue(dst []byte, b *Block, level int) []byte {
	if p.width > 0 {
		return binary.LittleEndian.AppendUint64(dst, b.Words[level])[:len(dst)+p.width]
	}
	return append(binary.AppendUvarint(dst, uint64(len(b.Bytes[level]))), b.Bytes[level]...)
}

// Unpack fills a block from the packed rows that start at some places in data, and moves
// each place past its row. It returns how many rows it took, which is at least one. The
// block points into data.
func (p Packer) Unpack(b *Block, data []byte, places []uint32) int {
	b.empty()
	if p.nested {
		return p.unpackNested(b, data, places)
	}
	places = places[:min(len(places), batchLevels)]
	b.Starts, b.Dense = nil, true
	defs := sized(&b.Defs, len(places))
	if p.width > 0 {
		sized(&b.Words, len(places))
	} else {
		sized(&b.Bytes, len(places))
	}
	for i, at := range places {
		if defs[i] = 0; p.maxDef > 0 {
			defs[i], at = int16(data[at]), at+1
		}
		switch {
		case defs[i] != p.maxDef:
			b.Dense = false
		case p.width > 0:
			b.Words[i], at = p.word(data[at:]), at+uint32(p.width)
		default:
			b.Bytes[i], at = cutBytes(data, at)
		}
		places[i] = at
	}
	return len(places)
}

func (p Packer) unpackNested(b *Block, data []byte, places []uint32) (rows int) {
	for ; rows < len(places) && len(b.Defs) < batchLevels; rows++ {
		b.Starts = append(b.Starts, int32(len(b.Defs)))
		levels, at := cutNumber(data, places[rows])
		for range levels {
			var def, rep uint32
			def, at = cutNumber(data, at)
			rep, at = cutNumber(data, at)
			b.Defs, b.Reps = append(b.Defs, int16(def)), append(b.Reps, int16(rep))
			switch present := int16(def) == p.maxDef; {
			case p.width > 0 && present:
				b.Words, at = append(b.Words, p.word(data[at:])), at+uint32(p.width)
			case p.width > 0:
				b.Words = append(b.Words, 0)
			case present:
				var value []byte
				value, at = cutBytes(data, at)
				b.Bytes = append(b.Bytes, value)
			default:
				b.Bytes = append(b.Bytes, nil)
			}
		}
		places[rows] = at
	}
	b.Starts = append(b.Starts, int32(len(b.Defs)))
	return rows
}

// word extends the sign of a float too, of which an Encoder reads only the low half.
func (p Packer) word(data []byte) uint64 {
	switch p.width {
	case 8:
		return binary.LittleEndian.Uint64(data)
	case 4:
		return uint64(int64(int32(binary.LittleEndian.Uint32(data))))
	}
	return uint64(data[0])
}

func cutNumber(data []byte, at uint32) (number, end uint32) {
	if first := data[at]; first < 0x80 {
		return uint32(first), at + 1
	}
	wide, n := binary.Uvarint(data[at:])
	return uint32(wide), at + uint32(n)
}

func cutBytes(data []byte, at uint32) (value []byte, end uint32) {
	size, at := cutNumber(data, at)
	return data[at : at+size], at + size
}
