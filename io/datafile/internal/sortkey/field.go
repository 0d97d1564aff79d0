// Package sortkey encodes the values of some columns as bytes that sort as Java Paimon
// sorts the values: null first, integers signed, text and binary by unsigned bytes, and
// floats with -0.0 below 0.0 and every NaN equal and above all else.
package sortkey

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
)

const (
	signBit     = 1 << 63
	nanosPerDay = 86_400_000_000_000
	// The NaNs to which Java reduces all others.
	doubleNaN, floatNaN = 0x7ff8000000000000, 0x7fc00000
)

// Field encodes one column. No value's encoding starts with another's.
type Field struct {
	physical parquet.Type
	width    int // of a decimal
	nullable bool
	// Descending reverses the order of the values. Null stays first.
	Descending bool
}

// FieldOf returns the Field for a column of the output.
func FieldOf(c *schema.Column) Field {
	return Field{physical: c.PhysicalType(), width: c.TypeLength(), nullable: c.MaxDefinitionLevel() > 0}
}

// Append encodes a row of a flat column.
func (f Field) Append(dst []byte, b *column.Block, row int) []byte {
	if f.nullable {
		if b.IsNull(row) {
			return append(dst, 0)
		}
		dst = append(dst, 1)
	}
	start := len(dst)
	if dst = f.AppendValue(dst, b, row); f.Descending {
		for i := start; i < len(dst); i++ {
			dst[i] = ^dst[i]
		}
	}
	return dst
}

// AppendValue encodes the value at a level, which is not null, in ascending order.
func (f Field) AppendValue(dst []byte, b *column.Block, level int) []byte {
	be, le := binary.BigEndian, binary.LittleEndian
	switch f.physical {
	case parquet.Types.ByteArray:
		return appendEscaped(dst, b.Bytes[level])
	case parquet.Types.FixedLenByteArray:
		value := b.Bytes[level]
		return append(append(dst, value[0]^0x80), value[1:]...)
	case parquet.Types.Int96:
		// Java writes a negative time of day before 1970.
		value := b.Bytes[level]
		nanos := int64(le.Uint64(value))
		day := int64(int32(le.Uint32(value[8:]))) + nanos/nanosPerDay
		if nanos %= nanosPerDay; nanos < 0 {
			day, nanos = day-1, nanos+nanosPerDay
		}
		return be.AppendUint64(be.AppendUint64(dst, uint64(day)^signBit), uint64(nanos))
	}
	return be.AppendUint64(dst, f.word(b.Words[level]))
}

func (f Field) word(word uint64) uint64 {
	switch f.physical {
	case parquet.Types.Float:
		if math.IsNaN(float64(math.Float32frombits(uint32(word)))) {
			word = floatNaN
		}
		word <<= 32
	case parquet.Types.Double:
		if math.IsNaN(math.Float64frombits(word)) {
			word = doubleNaN
		}
	default:
		return word ^ signBit
	}
	if word&signBit != 0 {
		return ^word
	}
	return word | signBit
}

// appendEscaped follows each zero with 0xff, and ends with two zeros.
func appendEscaped(dst, value []byte) []byte {
	for zero := bytes.IndexByte(value, 0); zero >= 0; zero = bytes.IndexByte(value, 0) {
		dst, value = append(append(dst, value[:zero+1]...), 0xff), value[zero+1:]
	}
	return append(append(dst, value...), 0, 0)
}

// cut decodes the first field of an ascending key into Parquet's plain encoding, without
// a length. It gives nil for null.
func (f Field) cut(key []byte) (plain, rest []byte) {
	be, le := binary.BigEndian, binary.LittleEndian
	if f.nullable {
		if key[0] == 0 {
			return nil, key[1:]
		}
		key = key[1:]
	}
	switch f.physical {
	case parquet.Types.ByteArray:
		for plain = []byte{}; ; plain = append(plain, 0) {
			zero := bytes.IndexByte(key, 0)
			last := key[zero+1] == 0
			if plain, key = append(plain, key[:zero]...), key[zero+2:]; last {
				return plain, key
			}
		}
	case parquet.Types.FixedLenByteArray:
		return append([]byte{key[0] ^ 0x80}, key[1:f.width]...), key[f.width:]
	case parquet.Types.Int96:
		return le.AppendUint32(le.AppendUint64(nil, be.Uint64(key[8:])), uint32(be.Uint64(key))), key[16:]
	}
	word := be.Uint64(key) ^ signBit
	if (f.physical == parquet.Types.Float || f.physical == parquet.Types.Double) && word&signBit != 0 {
		word = ^word | signBit
	}
	if f.physical == parquet.Types.Float {
		word >>= 32
	}
	return le.AppendUint64(nil, word)[:f.physical.ByteSize()], key[8:]
}

// block returns a value in Parquet's plain encoding as a block, or nil if it is not one.
func (f Field) block(plain []byte) *column.Block {
	le, b := binary.LittleEndian, &column.Block{Dense: true}
	switch {
	case f.physical == parquet.Types.ByteArray, f.physical == parquet.Types.FixedLenByteArray && len(plain) == f.width:
		b.Bytes = [][]byte{plain}
	case !column.HasWords(f.physical) || len(plain) != f.physical.ByteSize():
		return nil
	case len(plain) == 8:
		b.Words = []uint64{le.Uint64(plain)}
	case len(plain) == 4:
		b.Words = []uint64{uint64(int64(int32(le.Uint32(plain))))}
	default:
		b.Words = []uint64{uint64(plain[0])}
	}
	return b
}
