package engine

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/internal/mergetree"
	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/sortkey"
	"github.com/lakedredge/dredge/model/paimon"
)

// Folder folds one Parquet column of a field. A function that only chooses among values
// goes by whether the whole field is null, so all columns of a nested field choose alike.
type Folder struct {
	fold      mergetree.Fold
	fieldType paimon.DataType
	order     sortkey.Field
	// width is that of a wide decimal.
	width int
	// add and retract apply the function. The second is nil if it takes no retraction.
	add     func(in input, older bool) error
	retract func(in input, older bool) error

	state column.Cell
	null  bool
	// chosen is the memory of first_value and first_non_null_value, which a reset leaves.
	chosen bool
	a, b   []byte
}

// input is a record's value.
type input struct {
	*column.Block
	row  int
	null bool
}

// NewFolder returns the Folder for a column of the output, which stores a field of a type.
func NewFolder(fold mergetree.Fold, t paimon.DataType, stored *schema.Column) *Folder {
	f := &Folder{fold: fold, fieldType: t, order: sortkey.FieldOf(stored), width: stored.TypeLength()}
	switch fold.Function {
	case mergetree.KeyColumn:
		f.add = func(in input, _ bool) error { return f.takeIf(true, in) }
		f.retract = f.add
	case mergetree.GroupSequence:
		f.add, f.retract = f.addLast, f.addLast
	case mergetree.GroupMember:
		f.add, f.retract = f.addLast, func(_ input, older bool) error { return f.clearIf(!older) }
	case mergetree.LastValue:
		f.add, f.retract = f.addLast, func(input, bool) error { return f.clearIf(true) }
	case mergetree.LastNonNullValue:
		f.add = func(in input, older bool) error { return f.takeIf(!in.null && (!older || f.null), in) }
		f.retract = func(in input, _ bool) error { return f.clearIf(!in.null) }
	case mergetree.FirstValue, mergetree.FirstNonNullValue:
		f.add = f.addFirst
	case mergetree.Min, mergetree.BoolAnd:
		f.add = func(in input, _ bool) error { return f.addExtreme(in, -1) }
	case mergetree.Max, mergetree.BoolOr:
		f.add = func(in input, _ bool) error { return f.addExtreme(in, 1) }
	case mergetree.ListAgg:
		f.add = f.addText
	case mergetree.Sum:
		f.add, f.retract = f.arithmetic('+'), f.arithmetic('-')
	case mergetree.Product:
		f.add, f.retract = f.arithmetic('*'), f.arithmetic('/')
	}
	if fold.IgnoreRetract {
		f.retract = func(input, bool) error { return nil }
	}
	return f
}

// Start starts on a key.
func (f *Folder) Start() { f.null, f.chosen = true, false }

// Reads reports whether Apply needs to be called for an Op.
func (f *Folder) Reads(op Op, last bool) bool {
	if f.fold.Function == mergetree.KeyColumn {
		return last
	}
	return op != skip
}

// Apply applies the next record, whose value is a row of a block.
func (f *Folder) Apply(op Op, b *column.Block, row int) (err error) {
	in := input{b, row, !f.fieldType.NotNull && b.IsNull(row)}
	if op&seed != 0 || op == skip {
		// Only a key column is read for a record that is skipped.
		f.take(in)
	}
	switch action := op & actions; {
	case action == add || action == addOlder:
		err = f.add(in, action == addOlder)
	case action != skip && f.retract == nil:
		err = fmt.Errorf("%s takes no retraction; set the column's ignore-retract=true to pass over them", f.fold.Function)
	case action != skip:
		err = f.retract(in, action == retractOlder)
	}
	if op&reset != 0 {
		f.take(in)
	}
	return err
}

var errNullResult = errors.New("the result is null, and the column is NOT NULL")

// Result returns a block whose only row is the result. It is valid until the next key.
func (f *Folder) Result() (*column.Block, error) {
	const maxInt32Digits = 9
	switch t := &f.fieldType; {
	case f.null && t.NotNull:
		return nil, errNullResult
	case f.null:
		f.state.SetNull()
	case t.Kind == paimon.TypeDecimal && t.Precision <= maxInt32Digits && !fitsBits(int64(f.state.Words[0]), 32):
		// Java would store the low bits, and readers would get another number than now.
		return nil, f.overflow()
	}
	return &f.state.Block, nil
}

func (f *Folder) take(in input) {
	if f.null = in.null; !in.null {
		f.state.Set(in.Block, in.row)
	}
}

func (f *Folder) takeIf(condition bool, in input) error {
	if condition {
		f.take(in)
	}
	return nil
}

func (f *Folder) clearIf(condition bool) error {
	f.null = f.null || condition
	return nil
}

func (f *Folder) addLast(in input, older bool) error { return f.takeIf(!older, in) }

// addFirst has Java's way with an older record: the state and the value change places,
// though the function's memory does not.
func (f *Folder) addFirst(in input, older bool) error {
	offeredNull := in.null
	if older {
		offeredNull = f.null
	}
	chooses := !f.chosen && (f.fold.Function == mergetree.FirstValue || !offeredNull)
	f.chosen = f.chosen || chooses
	return f.takeIf(chooses != older, in)
}

func (f *Folder) addExtreme(in input, sign int) error {
	if in.null || f.null {
		return f.takeIf(f.null, in)
	}
	f.a, f.b = f.order.AppendValue(f.a[:0], in.Block, in.row), f.order.AppendValue(f.b[:0], &f.state.Block, 0)
	return f.takeIf(bytes.Compare(f.a, f.b) == sign, in)
}
