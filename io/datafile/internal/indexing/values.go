package indexing

import (
	"context"
	"math"

	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/internal/fileindex"
	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/layout"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

const readBytes = 2 << 20

// File is a data file that was written with Fields, in Java's layout.
type File struct {
	*column.File
	Schema      *schema.Schema
	Fields      []paimon.Field
	BufferLimit pqfile.BufferLimit
}

func (f *File) rows() int64 { return f.Starts[len(f.Groups)] }

// Column returns the Parquet column that has an index's values. A map's keys are in the one before.
func Column(fields []paimon.Field, index *fileindex.Index) (n int) {
	for _, f := range fields[:index.Field+1] {
		n += layout.Width(f.Type)
	}
	return n - 1
}

// value is what Java indexes: bytes for text and binary types, and else a number. That of a
// float is its bits, as a signed integer.
type value struct {
	bytes  []byte
	number int64
}

func hasBytes(t paimon.DataType) bool {
	return t.Kind == paimon.TypeChar || t.Kind == paimon.TypeVarChar || t.Kind == paimon.TypeBinary || t.Kind == paimon.TypeVarBinary
}

// valueAt returns a level of a block, which must not be null.
func valueAt(b *column.Block, level int, t *paimon.DataType) value {
	const nan32, nan64 = 0x7fc00000, 0x7ff8000000000000 // Java has one NaN of each width.
	if len(b.Words) == 0 {
		if t.Kind != paimon.TypeTimestamp && t.Kind != paimon.TypeTimestampLTZ {
			return value{bytes: b.Bytes[level]}
		}
		// Nanoseconds are indexed as microseconds. Coarser timestamps are stored in the unit that is indexed.
		return value{number: layout.Int96Micros(b.Bytes[level])}
	}
	switch word := b.Words[level]; {
	case t.Kind == paimon.TypeTinyInt:
		return value{number: int64(int8(word))}
	case t.Kind == paimon.TypeSmallInt:
		return value{number: int64(int16(word))}
	case t.Kind == paimon.TypeFloat && math.IsNaN(float64(math.Float32frombits(uint32(word)))):
		return value{number: nan32}
	case t.Kind == paimon.TypeFloat:
		return value{number: int64(int32(word))}
	case t.Kind == paimon.TypeDouble && math.IsNaN(math.Float64frombits(word)):
		return value{number: nan64}
	default:
		return value{number: int64(word)}
	}
}

func (f *File) cursor(pool *column.Pool, i int) *column.Cursor {
	c := pool.Cursor(f.File, &column.Mapping{From: f.Schema.Column(i), Index: i}, f.Schema.Column(i))
	c.ReadBytes = readBytes
	return c
}

// scan gives a builder each row's value.
func (f *File) scan(ctx context.Context, index *fileindex.Index, to builder) error {
	pool, i := column.NewPool(ctx, f.BufferLimit, math.MaxInt64), Column(f.Fields, index)
	if index.OfKey {
		return f.scanMap(pool, i, index, to)
	}
	values, maxDef := f.cursor(pool, i), f.Schema.Column(i).MaxDefinitionLevel()
	defer values.Release()
	for row := range f.rows() {
		at, err := values.At(row)
		if err != nil {
			return err
		}
		var v value
		ok := values.Dense || values.Defs[at] == maxDef
		if ok {
			v = valueAt(&values.Block, at, &index.Type)
		}
		if err := to.add(row, v, ok); err != nil {
			return err
		}
	}
	return nil
}

// scanMap takes a key that a row lacks for null.
func (f *File) scanMap(pool *column.Pool, i int, index *fileindex.Index, to builder) error {
	keys, values := f.cursor(pool, i-1), f.cursor(pool, i)
	defer keys.Release()
	defer values.Release()
	keyDef, valueDef := f.Schema.Column(i-1).MaxDefinitionLevel(), f.Schema.Column(i).MaxDefinitionLevel()
	for row := range f.rows() {
		keyAt, err := keys.At(row)
		if err != nil {
			return err
		}
		valueAtRow, err := values.At(row)
		if err != nil {
			return err
		}
		from, end := keys.Levels(keyAt)
		level, valuesEnd := values.Levels(valueAtRow)
		if end-from != valuesEnd-level {
			return pqfile.Damaged("a map has %d keys and %d values", end-from, valuesEnd-level)
		}
		found := false
		for ; from < end && err == nil; from, level = from+1, level+1 {
			if keys.Defs[from] == keyDef && values.Defs[level] == valueDef && string(keys.Bytes[from]) == index.MapKey {
				found, err = true, to.add(row, valueAt(&values.Block, level, &index.Type), true)
			}
		}
		if !found {
			err = to.add(row, value{}, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
