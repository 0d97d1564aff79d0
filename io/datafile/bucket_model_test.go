package datafile_test

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/io/datafile/internal/layout"
	"github.com/lakedredge/dredge/model/paimon"
)

// rowModel merges the records of a key one whole row after another, from a table's
// options as they are written. It shares nothing with the merge that it checks.
type rowModel struct {
	*paimon.Schema
	// groups has the sequence columns of each column that is in a group.
	groups map[int][]paimon.Field
}

// leveled is a record at a level.
type leveled struct {
	kv
	level int32
}

var errRefused = errors.New("the engine refuses these records")

func newRowModel(s *paimon.Schema) *rowModel {
	m := &rowModel{Schema: s, groups: map[int][]paimon.Field{}}
	for key, members := range s.Options {
		if names, ok := strings.CutSuffix(strings.TrimPrefix(key, "fields."), ".sequence-group"); ok {
			for _, f := range m.named(names + "," + members) {
				m.groups[f.ID] = m.named(names)
			}
		}
	}
	return m
}

func (m *rowModel) is(option string) bool { return m.Options[option] == "true" }

func (m *rowModel) engine() string { return m.Options.Text("merge-engine", "deduplicate") }

func (m *rowModel) named(list string) (fields []paimon.Field) {
	for name := range strings.SplitSeq(list, ",") {
		if f, ok := m.Field(name); ok {
			fields = append(fields, f)
		}
	}
	return fields
}

func hasField(fields []paimon.Field, f paimon.Field) bool {
	return slices.ContainsFunc(fields, func(other paimon.Field) bool { return other.ID == f.ID })
}

func compareValues(a, b any) int {
	switch x := a.(type) {
	case *big.Rat:
		return x.Cmp(b.(*big.Rat))
	default:
		return paimon.Compare(a, b)
	}
}

// compareRows multiplies the order of values, but not of nulls, by sign.
func compareRows(fields []paimon.Field, a, b record, sign int) int {
	for _, f := range fields {
		switch x, y := a[f.ID], b[f.ID]; {
		case x == nil && y == nil:
		case x == nil:
			return -1
		case y == nil:
			return 1
		case compareValues(x, y) != 0:
			return sign * compareValues(x, y)
		}
	}
	return 0
}

func (m *rowModel) compareAges(a, b leveled) int {
	sign := 1
	if m.Options["sequence.field.sort-order"] == "descending" {
		sign = -1
	}
	return cmp.Or(compareRows(m.named(m.Options["sequence.field"]), a.values, b.values, sign), cmp.Compare(a.sequence, b.sequence))
}

// reduce gives nil if no record counts.
func (m *rowModel) reduce(records []leveled) (result *kv, err error) {
	switch m.engine() {
	case "partial-update":
		return m.updatePartly(records)
	case "aggregation":
		return m.aggregate(records)
	}
	for _, r := range records {
		switch first := m.engine() == "first-row"; {
		case r.retracts() && m.is("ignore-delete"):
		case r.retracts() && first:
			return nil, errRefused
		case !first || result == nil:
			result = &r.kv
		}
	}
	return result, nil
}

func (m *rowModel) aggregate(records []leveled) (*kv, error) {
	out, f := &kv{values: record{}}, folding{rowModel: m, chosen: map[int]bool{}}
	for _, r := range records {
		if out.sequence, out.kind = r.sequence, insert; r.kind == deletion && m.is("aggregation.remove-record-on-delete") {
			out.values, out.kind = maps.Clone(r.values), deletion
			continue
		}
		for _, field := range m.Fields {
			switch state, value := out.values[field.ID], r.values[field.ID]; {
			case slices.Contains(m.PrimaryKeys, field.Name):
				out.values[field.ID] = value
			case r.retracts():
				out.values[field.ID] = f.retract(field, state, value)
			default:
				out.values[field.ID] = f.add(field, state, value)
			}
		}
	}
	return out, f.err
}

func (m *rowModel) updatePartly(records []leveled) (*kv, error) {
	out, f := &kv{values: record{}}, folding{rowModel: m, chosen: map[int]bool{}}
	removing := m.named(m.Options["partial-update.remove-record-on-sequence-group"])
	added, removed := false, false
	for i, r := range records {
		if i == 0 && r.retracts() {
			out.values = maps.Clone(r.values)
		}
		if r.retracts() && m.is("ignore-delete") {
			continue
		}
		out.sequence, added = r.sequence, added || !r.retracts()
		if len(m.groups) == 0 {
			if r.retracts() && !m.is("partial-update.remove-record-on-delete") {
				return nil, errRefused
			}
			if removed = r.kind == deletion || removed && r.retracts(); r.kind == deletion {
				out.values = maps.Clone(r.values)
			}
		}
		for _, field := range m.Fields {
			state, value, sequence := out.values[field.ID], r.values[field.ID], m.groups[field.ID]
			newer, aggregated := compareRows(sequence, r.values, out.values, 1) >= 0, m.Options["fields."+field.Name+".aggregate-function"] != ""
			if newer && hasField(sequence, field) && compareRows(sequence, r.values, nil, 1) != 0 {
				if slices.ContainsFunc(sequence, func(s paimon.Field) bool { return hasField(removing, s) }) {
					if removed = removed && r.retracts(); r.kind == deletion {
						out.values, removed = maps.Clone(r.values), true
						break
					}
				}
				for _, s := range sequence {
					out.values[s.ID] = r.values[s.ID]
				}
				continue
			}
			switch {
			case sequence == nil && value != nil && !r.retracts():
				state = value
			case compareRows(sequence, r.values, nil, 1) == 0:
			case aggregated && r.retracts():
				state = f.retract(field, state, value)
			case aggregated && newer:
				state = f.add(field, state, value)
			case aggregated:
				state = f.add(field, value, state)
			case newer && r.retracts():
				state = nil
			case newer:
				state = value
			}
			out.values[field.ID] = state
		}
	}
	if removed || !added {
		out.kind = deletion
	}
	return out, f.err
}

// folding is the aggregate functions at work on one key.
type folding struct {
	*rowModel
	chosen map[int]bool
	err    error
}

func (f *folding) function(field paimon.Field) string {
	if hasField(f.named(f.Options["sequence.field"]), field) && f.engine() == "aggregation" {
		return "last_value"
	}
	return f.Options.Text("fields."+field.Name+".aggregate-function", "last_non_null_value")
}

func (f *folding) add(field paimon.Field, a, b any) any {
	blank := func(v any) bool { return v == nil || strings.Trim(v.(string), " \u2003") == "" }
	switch name := f.function(field); {
	case name == "last_value":
		return b
	case name == "first_value", name == "first_non_null_value":
		if f.chosen[field.ID] || b == nil && name != "first_value" {
			return a
		}
		f.chosen[field.ID] = true
		return b
	case b == nil, name == "listagg" && blank(b):
		return a
	case a == nil, name == "last_non_null_value", name == "listagg" && blank(a):
		return b
	case name == "listagg":
		if !f.is("fields." + field.Name + ".distinct") {
			return a.(string) + "," + b.(string)
		}
		tokens := strings.Split(a.(string), ",")
		for token := range strings.SplitSeq(b.(string), ",") {
			if !blank(token) && !slices.Contains(tokens, token) {
				tokens = append(tokens, token)
			}
		}
		return strings.Join(tokens, ",")
	case name == "sum":
		return f.calculate(field, a, '+', b)
	case name == "product":
		return f.calculate(field, a, '*', b)
	case (name == "min" || name == "bool_and") == (compareValues(a, b) < 0):
		return a
	}
	return b
}

func (f *folding) retract(field paimon.Field, a, b any) any {
	switch name := f.function(field); {
	case f.is("fields." + field.Name + ".ignore-retract"):
	case name == "last_value":
		return nil
	case name != "last_non_null_value" && name != "sum" && name != "product":
		f.err = errRefused
	case b == nil:
	case name == "last_non_null_value":
		return nil
	case name == "sum":
		return f.calculate(field, a, '-', b)
	case a != nil:
		return f.calculate(field, a, '/', b)
	}
	return a
}

// calculate takes a null for negating b.
func (f *folding) calculate(field paimon.Field, a any, operator rune, b any) any {
	t := field.Type
	if y, ok := b.(float64); ok {
		if a == nil {
			return -y
		}
		x := a.(float64)
		result := map[rune]float64{'+': x + y, '-': x - y, '*': x * y, '/': x / y}[operator]
		if t.Kind == paimon.TypeFloat {
			return float64(float32(result))
		}
		return result
	}
	x, y, result := new(big.Rat), b.(*big.Rat), new(big.Rat)
	if a != nil {
		x = a.(*big.Rat)
	}
	if operator == '/' && y.Sign() == 0 {
		f.err = errRefused
		return a
	}
	map[rune]func(x, y *big.Rat) *big.Rat{'+': result.Add, '-': result.Sub, '*': result.Mul, '/': result.Quo}[operator](x, y)
	if t.Kind == paimon.TypeDecimal {
		if _, ends := result.FloatPrec(); !ends {
			f.err = errRefused
		}
		result.SetString(result.FloatString(t.Scale))
		unscaled := new(big.Rat).Mul(result, new(big.Rat).SetInt(power(t.Scale))).Num()
		unchecked := t.Precision <= 18 && a != nil && (operator == '+' || operator == '-') && unscaled.IsInt64()
		if !unchecked && unscaled.CmpAbs(power(t.Precision)) >= 0 {
			return nil
		}
		return result
	}
	bits := map[paimon.TypeKind]int{paimon.TypeTinyInt: 8, paimon.TypeSmallInt: 16, paimon.TypeInt: 32, paimon.TypeBigInt: 64}[t.Kind]
	whole := new(big.Int).Quo(result.Num(), result.Denom())
	wrapped := int64(new(big.Int).And(whole, new(big.Int).SetUint64(math.MaxUint64)).Uint64()) << (64 - bits) >> (64 - bits)
	if whole.Cmp(big.NewInt(wrapped)) != 0 && f.is("fields."+field.Name+"."+f.function(field)+".fail-on-overflow") {
		f.err = errRefused
	}
	return big.NewRat(wrapped, 1)
}

// storable reports whether a row fits the table's columns.
func (m *rowModel) storable(r record) bool {
	return !slices.ContainsFunc(m.Fields, func(f paimon.Field) bool {
		if v, ok := r[f.ID].(*big.Rat); ok && f.Type.Kind == paimon.TypeDecimal && f.Type.Precision <= 9 {
			n := rowValue(v, f.Type).(paimon.Decimal).Unscaled.Int64()
			return n != int64(int32(n))
		}
		return r[f.ID] == nil && f.Type.NotNull && !isStoredOptional(m.Schema, f)
	})
}

// changes returns the changelog of a key. Either state may be nil.
func (m *rowModel) changes(before, after *kv) (log []kv) {
	switch as := func(kind int, r *kv) kv { return kv{r.values, r.sequence, kind} }; {
	case after == nil:
	case before == nil || before.retracts():
		if !after.retracts() {
			log = []kv{as(insert, after)}
		}
	case after.retracts():
		log = []kv{as(deletion, before)}
	case !m.is("changelog-producer.row-deduplicate") || !m.storable(after.values) || !m.sameRow(before.values, after.values):
		log = []kv{as(updateBefore, before), as(updateAfter, after)}
	}
	return slices.DeleteFunc(log, func(r kv) bool {
		return r.kind == updateBefore && m.is("changelog-producer.ignore-update-before") || r.kind == deletion && m.is("changelog-producer.ignore-delete")
	})
}

func (m *rowModel) sameRow(a, b record) bool {
	ignored := m.named(m.Options["changelog-producer.row-deduplicate-ignore-fields"])
	fields, _ := storedRecords(m.Schema, nil)
	fields = slices.DeleteFunc(fields[len(fields)-len(m.Fields):], func(f paimon.Field) bool { return hasField(ignored, f) })
	rows := rowsOf(shred(must(layout.Schema(fields)), fields, []record{a, b}))
	return rows[0] == rows[1]
}
