package variant

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

// scalar is the type of a typed column. Its values are in Parquet's plain encoding, with
// no length, and a byte for a boolean.
type scalar struct {
	kind             paimon.TypeKind
	precision, scale int
	// width is the size of a number, and bigEndian says that it is a wide decimal.
	width     int
	bigEndian bool
}

var (
	integerKinds = map[int8]paimon.TypeKind{8: paimon.TypeTinyInt, 16: paimon.TypeSmallInt, 32: paimon.TypeInt, 64: paimon.TypeBigInt}
	plainKinds   = map[parquet.Type]paimon.TypeKind{
		parquet.Types.Boolean: paimon.TypeBoolean, parquet.Types.Int32: paimon.TypeInt, parquet.Types.Int64: paimon.TypeBigInt,
		parquet.Types.Float: paimon.TypeFloat, parquet.Types.Double: paimon.TypeDouble, parquet.Types.ByteArray: paimon.TypeVarBinary,
	}
)

func scalarOf(leaf *schema.PrimitiveNode) (*scalar, error) {
	physical := leaf.PhysicalType()
	s := &scalar{width: physical.ByteSize()}
	if isPlain(leaf) {
		s.kind = plainKinds[physical]
	}
	switch logical := leaf.LogicalType().(type) {
	case schema.StringLogicalType:
		s.kind = paimon.TypeVarChar
	case schema.DateLogicalType:
		s.kind = paimon.TypeDate
	case schema.IntLogicalType:
		if logical.IsSigned() {
			s.kind = integerKinds[logical.BitWidth()]
		}
	case schema.TimestampLogicalType:
		// Paimon takes any unit for microseconds when it puts a value together, but not when it
		// casts a field. So moving a value into or out of another unit would change what is read.
		if micros := logical.TimeUnit() == schema.TimeUnitMicros; micros && logical.IsAdjustedToUTC() {
			s.kind, s.precision = paimon.TypeTimestampLTZ, 6
		} else if micros {
			s.kind, s.precision = paimon.TypeTimestamp, 6
		}
	case schema.DecimalLogicalType:
		if s.bigEndian = physical == parquet.Types.FixedLenByteArray; s.bigEndian {
			s.width = leaf.TypeLength()
		}
		s.precision, s.scale = int(logical.Precision()), int(logical.Scale())
		if physical != parquet.Types.ByteArray && s.width <= 16 && s.precision <= maxDigits {
			s.kind = paimon.TypeDecimal
		}
	}
	if s.kind == paimon.TypeUnknown {
		return nil, pqfile.Unsupported("the file shreds a VARIANT into %s %s", physical, leaf.LogicalType())
	}
	return s, nil
}

func (s *scalar) dataType() paimon.DataType {
	t := paimon.DataType{Kind: s.kind, Precision: s.precision, Scale: s.scale}
	if s.kind == paimon.TypeVarChar || s.kind == paimon.TypeVarBinary {
		t.Length = math.MaxInt32
	}
	return t
}

func primitive(kind int) byte { return byte(kind << 2) }

// signed reads a little-endian integer of up to eight bytes.
func signed(data []byte) int64 {
	unused := 64 - 8*len(data)
	return int64(unsigned(data)) << unused >> unused
}

// appendValue appends a typed value in binary form, as Java reads it: a number gets the
// narrowest type that holds it.
func (s *scalar) appendValue(to, typed []byte) ([]byte, error) {
	switch s.kind {
	case paimon.TypeBoolean:
		return append(to, primitive(typeFalse-int(typed[0]))), nil
	case paimon.TypeFloat:
		return append(append(to, primitive(typeFloat)), typed...), nil
	case paimon.TypeDouble:
		return append(append(to, primitive(typeDouble)), typed...), nil
	case paimon.TypeDate:
		return append(append(to, primitive(typeDate)), typed...), nil
	case paimon.TypeVarBinary:
		return append(appendUnsigned(append(to, primitive(typeBinary)), len(typed), 4), typed...), nil
	case paimon.TypeVarChar:
		if !utf8.Valid(typed) {
			return nil, errMalformed
		} else if len(typed) <= maxShortString {
			return append(append(to, primitive(len(typed))|basicShortString), typed...), nil
		}
		return append(appendUnsigned(append(to, primitive(typeString)), len(typed), 4), typed...), nil
	case paimon.TypeDecimal:
		return s.appendDecimal(to, typed)
	case paimon.TypeTimestamp:
		return append(append(to, primitive(typeTimestampNTZ)), typed...), nil
	case paimon.TypeTimestampLTZ:
		return append(append(to, primitive(typeTimestamp)), typed...), nil
	}
	step := 0
	for signed(typed[:1<<step]) != signed(typed) {
		step++
	}
	if s.kind == paimon.TypeTinyInt && step > 0 || s.kind == paimon.TypeSmallInt && step > 1 {
		return nil, errMalformed
	}
	return append(append(to, primitive(typeInt8+step)), typed[:1<<step]...), nil
}

const maxDigits = 38

// extend returns a little-endian integer in sixteen bytes.
func extend(number []byte) (wide [16]byte) {
	for i := copy(wide[:], number); i < len(wide); i++ {
		wide[i] = byte(int8(number[len(number)-1]) >> 7)
	}
	return wide
}

func fits(wide [16]byte, digits int) bool {
	n, limit := decimal128.New(int64(binary.LittleEndian.Uint64(wide[8:])), binary.LittleEndian.Uint64(wide[:])), decimal128.GetScaleMultiplier(digits)
	return n.Less(limit) && n.Greater(limit.Negate())
}

func (s *scalar) appendDecimal(to, typed []byte) ([]byte, error) {
	var number [16]byte
	if copy(number[:], typed); s.bigEndian {
		slices.Reverse(number[:len(typed)])
	}
	wide := extend(number[:len(typed)])
	for step, digits := range [...]int{9, 18, maxDigits} {
		if s.scale <= digits && fits(wide, min(digits, s.precision)) {
			return append(append(to, primitive(typeDecimal4+step), byte(s.scale)), wide[:4<<step]...), nil
		}
	}
	return nil, errMalformed
}

// shredder has the buffers for making typed values.
type shredder struct {
	number [16]byte
	again  []byte
}

// typed returns a value as the column would hold it, if it would be read back byte for byte.
func (b *shredder) typed(s *scalar, value []byte) (typed []byte, ok bool) {
	if typed, ok = b.candidate(s, value); !ok {
		return nil, false
	}
	again, err := s.appendValue(b.again[:0], typed)
	if err != nil {
		return nil, false
	}
	b.again = again
	return typed, bytes.Equal(again, value)
}

// candidate returns the only typed value that could stand for a value.
func (b *shredder) candidate(s *scalar, value []byte) ([]byte, bool) {
	kind, payload := int(value[0]>>2), value[1:]
	if value[0]&3 != basicPrimitive {
		return payload, value[0]&3 == basicShortString && s.kind == paimon.TypeVarChar
	}
	switch s.kind {
	case paimon.TypeVarChar, paimon.TypeVarBinary:
		return payload[min(4, len(payload)):], kind == typeString || kind == typeBinary
	case paimon.TypeBoolean:
		b.number[0] = byte(kind & typeTrue)
	case paimon.TypeDecimal:
		if kind < typeDecimal4 || kind > typeDecimal16 {
			return nil, false
		}
		if b.number = extend(payload[1:]); s.bigEndian {
			slices.Reverse(b.number[:s.width])
		}
	default:
		if len(payload) == 0 {
			return nil, false
		}
		b.number = extend(payload)
	}
	return b.number[:s.width], true
}
