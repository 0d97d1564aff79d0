package layout

import (
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

const (
	nanosPerMilli = 1_000_000
	millisPerDay  = 86_400_000
	julianEpoch   = 2_440_588
)

var errTimestamp = pqfile.Unsupported("it holds a timestamp that its type cannot represent exactly")

// tick returns the nanoseconds in a unit of a timestamp column, or 0 if the
// file does not say.
func (s storage) tick() int64 {
	if s.physical == parquet.Types.Int96 {
		return 1
	}
	annotation, _ := s.logical.(schema.TimestampLogicalType)
	if s.physical != parquet.Types.Int64 || annotation == (schema.TimestampLogicalType{}) {
		return 0
	}
	return map[schema.TimeUnitType]int64{
		schema.TimeUnitMillis: nanosPerMilli, schema.TimeUnitMicros: 1000, schema.TimeUnitNanos: 1,
	}[annotation.TimeUnit()]
}

// castTimestamp ignores whether a column is marked as UTC, as Paimon does.
func castTimestamp(from, to storage, old paimon.DataType) (column.Cast, bool) {
	usual, tick := timestampStorage(old), from.tick()
	if from.unannotated() && from.physical == usual.physical {
		tick = usual.tick()
	}
	switch {
	case tick == 0:
		return nil, false
	case from.physical == to.physical && tick == to.tick() && tick == usual.tick():
		return nil, true
	}
	load := column.Each(func(v int64) (paimon.Timestamp, error) { return fromTicks(v, tick), nil })
	if from.physical == parquet.Types.Int96 {
		load = column.Each(fromInt96)
	}
	// Java would drop the digits that the old type does not store.
	finest := usual.tick()
	return load.Then(column.Each(func(t paimon.Timestamp) (paimon.Timestamp, error) {
		if int64(t.Nanos)%finest != 0 {
			return t, errTimestamp
		}
		return t, nil
	})).Then(storeTimestamp(to)), true
}

func floorDivide(a, b int64) (quotient, remainder int64) {
	if quotient, remainder = a/b, a%b; remainder < 0 {
		return quotient - 1, remainder + b
	}
	return quotient, remainder
}

func fromTicks(v, tick int64) paimon.Timestamp {
	millis, rest := floorDivide(v, nanosPerMilli/tick)
	return paimon.Timestamp{Millis: millis, Nanos: int32(rest * tick)}
}

// fromInt96 reads the time of day as signed: Java writes it so before 1970.
func fromInt96(v parquet.Int96) (paimon.Timestamp, error) {
	t := fromTicks(int64(binary.LittleEndian.Uint64(v[:])), 1)
	t.Millis += (int64(int32(binary.LittleEndian.Uint32(v[8:]))) - julianEpoch) * millisPerDay
	return t, nil
}

func storeTimestamp(to storage) column.Cast {
	if to.physical == parquet.Types.Int96 {
		return column.Each(toInt96)
	}
	tick := to.tick()
	perMilli := nanosPerMilli / tick
	return column.Each(func(t paimon.Timestamp) (int64, error) {
		v := t.Millis*perMilli + int64(t.Nanos)/tick
		if fromTicks(v, tick) != t {
			return 0, errTimestamp
		}
		return v, nil
	})
}

func toInt96(t paimon.Timestamp) (v parquet.Int96, err error) {
	day, millis := floorDivide(t.Millis, millisPerDay)
	if day < math.MinInt32 || day+julianEpoch > math.MaxInt32 {
		return v, errTimestamp
	}
	binary.LittleEndian.PutUint64(v[:], uint64(millis*nanosPerMilli+int64(t.Nanos)))
	binary.LittleEndian.PutUint32(v[8:], uint32(day+julianEpoch))
	return v, nil
}

// Int96Micros returns a stored timestamp in microseconds, rounded down.
func Int96Micros(stored []byte) int64 {
	t, _ := fromInt96(parquet.Int96(stored))
	return t.Millis*1000 + int64(t.Nanos)/1000
}
