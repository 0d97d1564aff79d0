package layout

import (
	"slices"

	"github.com/apache/arrow-go/v18/parquet"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/model/paimon"
)

const keyIDBase = 1073741823

// RecordFields returns what a primary-key table's file stores after its copy of the key:
// the sequence number, the kind, and the table's fields.
func RecordFields(fields []paimon.Field) []paimon.Field {
	return slices.Concat([]paimon.Field{
		{ID: 2147483646, Name: "_SEQUENCE_NUMBER", Type: paimon.DataType{Kind: paimon.TypeBigInt, NotNull: true}},
		{ID: 2147483645, Name: "_VALUE_KIND", Type: paimon.DataType{Kind: paimon.TypeTinyInt, NotNull: true}},
	}, fields)
}

// KeyCopy returns the field in which a file that is not thin repeats a field of its key.
func KeyCopy(f paimon.Field) paimon.Field {
	return paimon.Field{ID: keyIDBase + f.ID, Name: "_KEY_" + f.Name, Type: f.Type}
}

// Value is [Bound] for a value that has to be exact, and may be of any scalar type.
func Value(encoded []byte, t paimon.DataType) any {
	switch stored, _ := storageOf(t); {
	case t.Kind == paimon.TypeBinary || t.Kind == paimon.TypeVarBinary:
		return encoded
	case stored.physical == parquet.Types.Int96:
		stamp, _ := fromInt96(parquet.Int96(encoded))
		return stamp
	}
	return Bound(encoded, t)
}

// Stored returns a value of paimon.DecodeRow without the digits of a timestamp that
// Parquet does not keep.
func Stored(value any, t paimon.DataType) any {
	if stamp, ok := value.(paimon.Timestamp); ok {
		stamp.Nanos -= stamp.Nanos % int32(timestampStorage(t).tick())
		return stamp
	}
	return value
}

// Millis returns a function that reads a row of an integer column as it is, and one of
// a timestamp column in milliseconds.
func Millis(t paimon.DataType) func(b *column.Block, row int) int64 {
	tick := int64(nanosPerMilli)
	if t.Kind == paimon.TypeTimestamp || t.Kind == paimon.TypeTimestampLTZ {
		tick = timestampStorage(t).tick()
	}
	return func(b *column.Block, row int) int64 {
		if len(b.Words) == 0 {
			stamp, _ := fromInt96(parquet.Int96(b.Bytes[row]))
			return stamp.Millis
		}
		return fromTicks(int64(b.Words[row]), tick).Millis
	}
}
