package datafile_test

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/io/datafile/internal/layout"
	"github.com/lakedredge/dredge/model/paimon"
)

// cell is one level of a column, with its value in Go's form of the physical
// type, or nil.
type cell struct {
	rep, def int16
	value    any
}

// shredder turns records into columns, by the rules of the Parquet format and
// with none of the code under test.
type shredder struct {
	schema  *schema.Schema
	columns [][]cell
}

func shred(s *schema.Schema, fields []paimon.Field, records []record) [][]cell {
	sh := shredder{s, make([][]cell, s.NumColumns())}
	for _, r := range records {
		sh.add(paimon.DataType{Kind: paimon.TypeRow, NotNull: true, Fields: fields}, r, 0, cell{}, 0)
	}
	return sh.columns
}

func (s *shredder) add(t paimon.DataType, v any, column int, at cell, depth int16) {
	if v == nil {
		s.absent(t, column, at)
		return
	}
	if !t.NotNull {
		at.def++
	}
	inner := func(i int) cell {
		if i == 0 {
			return cell{rep: at.rep, def: at.def + 1}
		}
		return cell{rep: depth + 1, def: at.def + 1}
	}
	switch v := v.(type) {
	case record:
		for _, f := range t.Fields {
			s.add(f.Type, v[f.ID], column, at, depth)
			column += layout.Width(f.Type)
		}
	case []any:
		for i, element := range v {
			s.add(*t.Element, element, column, inner(i), depth+1)
		}
		if len(v) == 0 {
			s.absent(t, column, at)
		}
	case []entry:
		key, value := entryTypes(t)
		for i, e := range v {
			s.add(key, e.key, column, inner(i), depth+1)
			s.add(value, e.value, column+layout.Width(key), inner(i), depth+1)
		}
		if len(v) == 0 {
			s.absent(t, column, at)
		}
	default:
		at.value = physical(v, t, s.schema.Column(column))
		s.columns[column] = append(s.columns[column], at)
	}
}

func (s *shredder) absent(t paimon.DataType, column int, at cell) {
	for i := range layout.Width(t) {
		s.columns[column+i] = append(s.columns[column+i], at)
	}
}

func physical(v any, t paimon.DataType, c *schema.Column) any {
	switch v := v.(type) {
	case string:
		return parquet.ByteArray(v)
	case float64:
		if t.Kind == paimon.TypeFloat {
			return float32(v)
		}
	case paimon.Timestamp:
		if t.Precision <= 3 {
			return v.Millis
		} else if t.Precision <= 6 {
			return v.Time().UnixMicro()
		}
		day := int64(math.Floor(float64(v.Millis) / 86_400_000))
		return int96(day, (v.Millis-day*86_400_000)*1e6+int64(v.Nanos))
	case *big.Rat:
		if t.Kind == paimon.TypeFloat || t.Kind == paimon.TypeDouble {
			f, _ := v.Float64()
			return physical(f, t, c)
		}
		n := new(big.Rat).Mul(v, new(big.Rat).SetInt(power(t.Scale))).Num()
		switch c.PhysicalType() {
		case parquet.Types.Int32:
			return int32(n.Int64())
		case parquet.Types.Int64:
			return n.Int64()
		}
		n.Mod(n, new(big.Int).Lsh(big.NewInt(1), uint(8*c.TypeLength())))
		return parquet.FixedLenByteArray(n.FillBytes(make([]byte, c.TypeLength())))
	}
	return v
}

func int96(epochDay, nanos int64) (v parquet.Int96) {
	binary.LittleEndian.PutUint64(v[:], uint64(nanos))
	binary.LittleEndian.PutUint32(v[8:], uint32(epochDay+2_440_588))
	return v
}

// plain returns a value in Parquet's plain encoding, without a length.
func plain(value any) []byte {
	switch v := value.(type) {
	case nil:
		return nil
	case parquet.ByteArray:
		return append([]byte{}, v...)
	case parquet.FixedLenByteArray:
		return v
	}
	encoded, err := binary.Append(nil, binary.LittleEndian, value)
	if err != nil {
		panic(err)
	}
	return encoded
}

// rowsOf spells each row of some columns, and sorts the rows.
func rowsOf(columns [][]cell) []string { return slices.Sorted(slices.Values(rowsInOrder(columns))) }

func rowsInOrder(columns [][]cell) []string {
	var rows [][]byte
	for _, cells := range columns {
		row := -1
		for _, c := range cells {
			if c.rep == 0 {
				if row++; row == len(rows) {
					rows = append(rows, nil)
				}
				rows[row] = append(rows[row], '|')
			}
			rows[row] = hex.AppendEncode(append(rows[row], ' ', '0'+byte(c.rep), '/', '0'+byte(c.def), ':'), plain(c.value))
		}
	}
	spelled := make([]string, len(rows))
	for i, row := range rows {
		spelled[i] = string(row)
	}
	return spelled
}

func difference(got, want []string) string {
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Sprintf("row %d of %d and %d is\n%.2000s\nwant\n%.2000s", i, len(got), len(want), got[i], want[i])
		}
	}
	if len(got) != len(want) {
		return fmt.Sprintf("%d rows, want %d", len(got), len(want))
	}
	return ""
}

// fieldsOf parses definitions such as "price DECIMAL(10, 2)", and numbers them from 0.
func fieldsOf(definitions ...string) []paimon.Field {
	fields := make([]paimon.Field, len(definitions))
	for i, d := range definitions {
		name, t, _ := strings.Cut(d, " ")
		fields[i] = paimon.Field{ID: i, Name: name, Type: typeOf(t)}
	}
	return fields
}

func typeOf(text string) paimon.DataType {
	if element, ok := strings.CutPrefix(text, "ARRAY<"); ok {
		return paimon.DataType{Kind: paimon.TypeArray, Element: new(typeOf(strings.TrimSuffix(element, ">")))}
	}
	return paimon.ParseType(text)
}
