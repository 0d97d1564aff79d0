package datafile_test

import (
	"errors"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/variant"

	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/io/datafile/internal/layout"
	"github.com/lakedredge/dredge/model/paimon"
)

// These tests make and read variants with arrow-go, which the code under test does not use for them.

var variants = &paimon.Schema{Fields: fieldsOf("id INT", "v VARIANT")}

// variantInput stores the fields of each row's group, which has the given type.
func variantInput(t testing.TB, group []paimon.Field, rows ...any) datafile.Input {
	stored := &paimon.Schema{Fields: fieldsOf("id INT", "v INT")}
	stored.Fields[1].Type = paimon.DataType{Kind: paimon.TypeRow, Fields: group}
	records := make([]record, len(rows))
	for i, row := range rows {
		records[i] = record{0: big.NewRat(int64(i), 1), 1: row}
	}
	in := writeInput(t, stored, records, 1+len(rows)/2, asPyarrow, zstd)
	in.Schema = variants
	return in
}

var plainVariant = fieldsOf("value BYTES NOT NULL", "metadata BYTES NOT NULL")

func encodeVariant(value any) record {
	var b variant.Builder
	check(b.Append(value))
	v := must(b.Build())
	return record{0: string(v.Bytes()), 1: string(v.Metadata().Bytes())}
}

func randomVariant(random *rand.Rand, depth int) any {
	number := int64(random.Uint64()) >> random.IntN(64)
	switch kind := random.IntN(8 + 12*min(depth, 1)); {
	case kind >= 12:
		object := map[string]any{}
		for range random.IntN(5) {
			object[string(rune('a'+random.IntN(4)))] = randomVariant(random, depth-1)
		}
		return object
	case kind >= 8:
		array := make([]any, random.IntN(4))
		for i := range array {
			array[i] = randomVariant(random, depth-1)
		}
		return array
	default:
		return []any{
			nil, number%2 == 0, number, float64(number), strings.Repeat("é", random.IntN(40)), arrow.Date32(number), []byte{byte(number)},
			variant.DecimalValue[decimal.Decimal32]{Scale: uint8(random.IntN(3)), Value: decimal.Decimal32(number % 1e9)},
		}[kind]
	}
}

func randomShape(random *rand.Rand, depth int) string {
	scalars := []string{"VARIANT", "BOOLEAN", "TINYINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "STRING", "BYTES", "DATE", "TIMESTAMP(6)", "DECIMAL(5, 2)", "DECIMAL(30, 1)"}
	switch kind := random.IntN(4); {
	case depth == 0 || kind == 0:
		return `"` + scalars[random.IntN(len(scalars))] + `"`
	case kind == 1:
		return `{"type":"ARRAY","element":` + randomShape(random, depth-1) + `}`
	}
	var fields []string
	for _, i := range random.Perm(4)[:min(random.IntN(12), 4)] {
		fields = append(fields, fmt.Sprintf(`{"name":"%c","type":%s}`, 'a'+i, randomShape(random, depth-1)))
	}
	return `{"type":"ROW","fields":[` + strings.Join(fields, ",") + `]}`
}

func shredding(shape string) paimon.Options {
	return paimon.Options{"variant.shreddingSchema": `{"type":"ROW","fields":[{"name":"v","type":` + shape + `}]}`}
}

// spellVariant gives each scalar with its type, which has its width.
func spellVariant(v variant.Value) string {
	var parts []string
	switch inner := v.Value().(type) {
	case variant.ObjectValue:
		for key, field := range inner.Values() {
			parts = append(parts, key+":"+spellVariant(field))
		}
		return "{" + strings.Join(parts, " ") + "}"
	case variant.ArrayValue:
		for element := range inner.Values() {
			parts = append(parts, spellVariant(element))
		}
		return fmt.Sprint(parts)
	default:
		return fmt.Sprint(v.Type(), inner)
	}
}

// variantsOf reads plain files, by id.
func variantsOf(inputs ...datafile.Input) map[int32]string {
	rows := map[int32]string{}
	for _, in := range inputs {
		columns := readFile(in.Path).columns()
		for i, id := range columns[0] {
			rows[id.value.(int32)] = "null"
			if value, ok := columns[1][i].value.(parquet.ByteArray); ok {
				rows[id.value.(int32)] = spellVariant(must(variant.New(columns[2][i].value.(parquet.ByteArray), value)))
			}
		}
	}
	return rows
}

func wantVariants(t *testing.T, got, want map[int32]string) {
	t.Helper()
	for _, id := range slices.Sorted(maps.Keys(want)) {
		if got[id] != want[id] {
			t.Fatalf("row %d is %.500s, want %.500s", id, got[id], want[id])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%d rows, want %d", len(got), len(want))
	}
}

func typedValues(m merged) (n int) {
	f := readFile(m.inputs()[0].Path)
	for i, cells := range f.columns() {
		if f.MetaData().Schema.Column(i).Name() == "typed_value" {
			n += len(slices.DeleteFunc(cells, func(c cell) bool { return c.value == nil }))
		}
	}
	return n
}

// usualShape fits more of the random variants than a random shape does.
const usualShape = `{"type":"ROW","fields":[{"name":"a","type":"BIGINT"},{"name":"b","type":"STRING"},{"name":"c","type":"DECIMAL(30, 1)"},
	{"name":"d","type":{"type":"ROW","fields":[{"name":"a","type":"DOUBLE"},{"name":"b","type":{"type":"ARRAY","element":"BOOLEAN"}}]}}]}`

func TestVariantsComeBackFromAnyShredding(t *testing.T) {
	typed := 0
	for seed := range uint64(25) {
		random, rows := rand.New(rand.NewPCG(seed, 0)), make([]any, 200)
		for i := range rows {
			if random.IntN(10) > 0 {
				rows[i] = encodeVariant(randomVariant(random, 3))
			}
		}
		inputs := []datafile.Input{variantInput(t, plainVariant, rows...)}
		want := variantsOf(inputs...)
		for _, options := range []paimon.Options{shredding(randomShape(random, 3)), shredding(usualShape), shredding(randomShape(random, 2)), {}} {
			ids, position := readFile(inputs[0].Path).columns()[0], random.IntN(len(want))
			inputs[0].Deleted = roaring64.BitmapOf(uint64(position))
			delete(want, ids[position].value.(int32))
			options["file.block-size"] = []string{"1 kb", "1 mb"}[random.IntN(2)]
			m := merge(t, datafile.Job{Schema: variants, Options: options, Inputs: inputs})
			inputs, typed = m.inputs(), typed+typedValues(m)
		}
		wantVariants(t, variantsOf(inputs...), want)
	}
	if typed < 200 {
		t.Errorf("only %d values were shredded", typed)
	}
}

const textsShape = `{"type":"ROW","fields":[{"name":"a","type":"STRING"},{"name":"b","type":{"type":"ARRAY","element":"BIGINT"}}]}`

func TestVariantsThatOutgrowMemoryGoThroughAScratchFile(t *testing.T) {
	rows := make([]any, 3000)
	for i := range rows {
		rows[i] = encodeVariant(map[string]any{"a": strings.Repeat("x", 2000+i/2999*(3<<20)), "b": slices.Repeat([]any{i}, i%300), "c": i})
	}
	in := variantInput(t, plainVariant, rows...)
	job := datafile.Job{Schema: variants, Options: shredding(textsShape), Inputs: []datafile.Input{in}}
	wantVariants(t, variantsOf(merge(t, datafile.Job{Schema: variants, Inputs: merge(t, job).inputs()}).inputs()...), variantsOf(in))

	t.Setenv("TMPDIR", in.Path)
	if _, err := tryMerge(t, job); err == nil || datafile.IsInputFault(err) || !strings.Contains(err.Error(), "TMPDIR") {
		t.Errorf("with nowhere to write, got %v", err)
	}
}

func TestWhereWritersInferShreddingTheLargestInputsIsKept(t *testing.T) {
	row := encodeVariant(map[string]any{"a": "text", "b": []any{1}})
	shredded := func(shape string, rows int) datafile.Input {
		in := variantInput(t, plainVariant, slices.Repeat([]any{row}, rows)...)
		return merge(t, datafile.Job{Schema: variants, Options: shredding(shape), Inputs: []datafile.Input{in}}).inputs()[0]
	}
	inputs := []datafile.Input{shredded(`"INT"`, 2), variantInput(t, plainVariant, row, row, row, row), shredded(textsShape, 3)}
	m := merge(t, datafile.Job{Schema: variants, Options: paimon.Options{"variant.inferShreddingSchema": "true"}, Inputs: inputs})
	if got := typedValues(m); got != 2*(2+4+3) {
		t.Errorf("%d values are shredded", got)
	}
}

func TestWhatPaimon1CannotReadIsShreddedOnlyAfterAWriterHas(t *testing.T) {
	job := datafile.Job{Schema: variants, Options: shredding(`"BYTES"`), Inputs: []datafile.Input{variantInput(t, plainVariant, encodeVariant([]byte("x")))}}
	if got := typedValues(merge(t, job)); got != 0 {
		t.Errorf("%d values of a plain file are shredded", got)
	}
	shredded := fieldsOf("metadata BYTES NOT NULL", "value BYTES", "typed_value BYTES")
	job.Inputs = append(job.Inputs, variantInput(t, shredded, record{0: "\x01\x00\x00", 2: "y"}))
	if got := typedValues(merge(t, job)); got != 2 {
		t.Errorf("%d values are shredded, want both", got)
	}
}

func TestAVariantThatCannotBeMovedExactlyIsNamed(t *testing.T) {
	const noNames, nameA, null = "\x01\x00\x00", "\x01\x01\x00\x01a", "\x00"
	shreddedAs := func(typed paimon.DataType) []paimon.Field {
		return append(fieldsOf("value BYTES", "metadata BYTES NOT NULL"), paimon.Field{ID: 2, Name: "typed_value", Type: typed})
	}
	object := shreddedAs(layout.Shredded(paimon.DataType{}, paimon.DataType{Kind: paimon.TypeRow, Fields: fieldsOf("a INT")}).Fields[2].Type)
	one := record{0: record{1: big.NewRat(1, 1)}}
	for name, c := range map[string]struct {
		group  []paimon.Field
		row    record
		reason string
	}{
		"a newer version":       {plainVariant, record{0: null, 1: "\x02\x00\x00"}, "version"},
		"a newer type":          {plainVariant, record{0: "\x44\x00\x00\x00\x00\x00\x00\x00\x00", 1: noNames}, "type 17"},
		"a short value":         {plainVariant, record{0: "\x18\x01", 1: noNames}, "malformed"},
		"an unknown name":       {plainVariant, record{0: "\x02\x01\x00\x00\x01\x00", 1: noNames}, "malformed"},
		"a repeated name":       {plainVariant, record{0: "\x02\x02\x00\x00\x00\x01\x02\x00\x00", 1: nameA}, "malformed"},
		"shared elements":       {plainVariant, record{0: "\x03\x02\x00\x00\x01\x00", 1: noNames}, "malformed"},
		"no value":              {object, record{1: noNames}, "malformed"},
		"two values":            {shreddedAs(typeOf("INT")), record{0: null, 1: noNames, 2: big.NewRat(1, 1)}, "malformed"},
		"a field twice":         {object, record{0: "\x02\x01\x00\x00\x01\x00", 1: nameA, 2: one}, "malformed"},
		"a field with no name":  {object, record{1: noNames, 2: one}, `lacks the shredded field "a"`},
		"a column of times":     {shreddedAs(typeOf("TIME(3)")), record{0: null, 1: noNames}, "shreds a VARIANT into"},
		"a column of millis":    {shreddedAs(typeOf("TIMESTAMP(3)")), record{0: null, 1: noNames}, "shreds a VARIANT into"},
		"a column that is more": {append(fieldsOf("x INT", "metadata BYTES"), object[2]), record{1: noNames}, "as a VARIANT is stored"},
	} {
		t.Run(name, func(t *testing.T) {
			in := variantInput(t, c.group, c.row)
			expectVerdict(t, datafile.Job{Schema: variants, Options: shredding(textsShape), Inputs: []datafile.Input{in}}, datafile.ErrUnsupported, in.Path, c.reason)
		})
	}
}

// Paimon reads the milliseconds of a typed column as microseconds.
func TestNoVariantIsShreddedIntoMilliseconds(t *testing.T) {
	in := variantInput(t, plainVariant, encodeVariant(1))
	for _, shape := range []string{`"TIMESTAMP(0)"`, `"TIMESTAMP(3)"`, `"TIMESTAMP(3) WITH LOCAL TIME ZONE"`} {
		_, err := tryMerge(t, datafile.Job{Schema: variants, Options: shredding(shape), Inputs: []datafile.Input{in}})
		if !errors.Is(err, datafile.ErrUnsupported) || datafile.IsInputFault(err) {
			t.Errorf("%s gave %v", shape, err)
		}
	}
}

// objectOf returns an object of nulls whose fields are in the order given.
func objectOf(names []string) record {
	n := byte(len(names))
	metadata, value, text := []byte{1, n, 0}, []byte{2, n}, ""
	for i, name := range names {
		text += name
		metadata, value = append(metadata, byte(len(text))), append(value, byte(i))
	}
	for offset := range n + 1 {
		value = append(value, offset)
	}
	return record{0: string(value) + strings.Repeat("\x00", len(names)), 1: string(metadata) + text}
}

// Up to 2.0, Paimon sorts an object's names as UTF-16, and from 32 on finds them by bisection.
func TestTheNamesOfALargeObjectStayInTheirWritersOrder(t *testing.T) {
	for _, letters := range []int{28, 29} {
		names := append(strings.Split("ABCDEFGHIJKLMNOPQRSTUVWXYZabc"[:letters], ""), "é", "😀", "（")
		row := objectOf(names)
		options := shredding(`{"type":"ROW","fields":[{"name":"absent","type":"INT"}]}`)
		shredded := merge(t, datafile.Job{Schema: variants, Options: options, Inputs: []datafile.Input{variantInput(t, plainVariant, row)}}).inputs()
		if got := readFile(shredded[0].Path).columns()[2][0].value.(parquet.ByteArray); string(got) != row[0] {
			t.Errorf("%d fields are stored as %x, want %x", len(names), []byte(got), row[0])
		}
		if job := (datafile.Job{Schema: variants, Inputs: shredded}); len(names) < 32 {
			merge(t, job)
		} else {
			expectVerdict(t, job, datafile.ErrUnsupported, shredded[0].Path, "order")
		}
	}
}

func TestAGarbledVariantIsShreddedOrRefused(t *testing.T) {
	random, refused := rand.New(rand.NewPCG(1, 1)), 0
	const tries = 300
	for range tries {
		row := encodeVariant(map[string]any{"a": randomVariant(random, 2), "b": randomVariant(random, 2)})
		part := random.IntN(2)
		garbled := []byte(row[part].(string))
		garbled[random.IntN(len(garbled))] ^= 1 << random.IntN(8)
		row[part] = string(garbled)
		in := variantInput(t, plainVariant, row)
		st := inMemory(in)
		_, err := datafile.Merge(t.Context(), st, datafile.Job{Schema: variants, Options: shredding(randomShape(random, 2)), Inputs: []datafile.Input{in}})
		if errors.Is(err, datafile.ErrUnsupported) {
			refused++
		} else if err != nil {
			t.Fatal(err)
		}
	}
	if refused == 0 || refused == tries {
		t.Errorf("%d of %d were refused", refused, tries)
	}
}
