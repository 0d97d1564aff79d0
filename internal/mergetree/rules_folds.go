package mergetree

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/model/paimon"
)

// Function is how the values of a column are folded into one.
type Function string

// The values of aggregate-function that are supported.
const (
	Sum               Function = "sum"
	Product           Function = "product"
	Min               Function = "min"
	Max               Function = "max"
	FirstValue        Function = "first_value"
	FirstNonNullValue Function = "first_non_null_value"
	LastValue         Function = "last_value"
	LastNonNullValue  Function = "last_non_null_value"
	BoolAnd           Function = "bool_and"
	BoolOr            Function = "bool_or"
	ListAgg           Function = "listagg"
)

// The functions of columns that have no aggregate function.
const (
	// KeyColumn is a column of the primary key or of the partition, which all records share.
	KeyColumn Function = "primary-key"
	// GroupSequence is a sequence column of a group. A record that is not older sets it.
	GroupSequence Function = "group-sequence"
	// GroupMember is set by an addition that is not older, and cleared by such a retraction.
	GroupMember Function = "group-member"
)

// Fold says how one field of a key's records becomes that of the result.
type Fold struct {
	Function Function
	// Group counts Rules.SequenceGroups from 1. It is 0 for a field that is in none.
	Group         int
	IgnoreRetract bool
	// FailOnOverflow is for a Sum or a Product of integers, which otherwise wraps around.
	FailOnOverflow bool
	// Delimiter and Distinct are for ListAgg.
	Delimiter string
	Distinct  bool
}

// SequenceGroup is some columns that are updated together, in an order of their own.
type SequenceGroup struct {
	// Sequence are the fields that give the order.
	Sequence []int
	// Removes says that a delete that is not older removes the whole row.
	Removes bool
}

const removeOnGroup = "partial-update.remove-record-on-sequence-group"

func (o *rulesReader) readFolds(r *Rules) {
	if r.Engine != PartialUpdate && r.Engine != Aggregation {
		return
	}
	removeOnDelete := string(r.Engine) + ".remove-record-on-delete"
	r.RemoveOnDelete = o.flag(removeOnDelete)
	r.Folds = make([]Fold, len(o.schema.Fields))
	if r.Engine == PartialUpdate {
		o.readGroups(r)
		if r.RemoveOnDelete && (r.IgnoreDelete || r.SequenceGroups != nil) {
			o.refuseOption(removeOnDelete, "it does not go with ignore-delete or sequence groups")
		}
	}
	r.regroups = true
	for i, field := range o.schema.Fields {
		o.readFold(r, i, field)
		r.regroups = r.regroups && r.Folds[i].canRegroup(field.Type)
		if r.Engine == Aggregation && r.RemoveOnDelete && r.Folds[i].IgnoreRetract {
			o.refuseOption(removeOnDelete, "it does not go with ignore-retract")
		}
	}
}

func (o *rulesReader) readGroups(r *Rules) {
	for _, key := range slices.Sorted(maps.Keys(o.schema.Options)) {
		names, isField := strings.CutPrefix(key, "fields.")
		names, isGroup := strings.CutSuffix(names, ".sequence-group")
		if !isField || !isGroup {
			continue
		}
		var group SequenceGroup
		for _, name := range splitNames(o.schema.Options[key]) {
			o.joinGroup(r, key, o.field(key, name), GroupMember)
		}
		for _, name := range splitNames(names) {
			i := o.orderedField(key, name)
			o.joinGroup(r, key, i, GroupSequence)
			group.Sequence = append(group.Sequence, i)
		}
		r.SequenceGroups = append(r.SequenceGroups, group)
	}
	names, set := o.schema.Options[removeOnGroup]
	if !set {
		return
	}
	for _, name := range splitNames(names) {
		if i := o.field(removeOnGroup, name); i >= 0 && r.Folds[i].Function == GroupSequence && !r.IgnoreDelete {
			r.SequenceGroups[r.Folds[i].Group-1].Removes = true
		} else {
			o.refuseOption(removeOnGroup, "it must name sequence columns of groups, and does not go with ignore-delete")
		}
	}
}

// joinGroup adds a field to the group that is being read.
func (o *rulesReader) joinGroup(r *Rules, key string, i int, role Function) {
	if i < 0 {
		return
	}
	name, group := o.schema.Fields[i].Name, len(r.SequenceGroups)+1
	// Java's outcome for a column in two groups follows the order of a hash table.
	if was := r.Folds[i].Group; was != 0 && was != group || slices.Contains(o.schema.PrimaryKeys, name) {
		o.refuseOption(key, "its column "+name+" is in another group, or in the primary key")
	}
	r.Folds[i] = Fold{Function: role, Group: group}
}

func (o *rulesReader) readFold(r *Rules, i int, field paimon.Field) {
	fold, prefix := &r.Folds[i], "fields."+field.Name+"."
	key := prefix + "aggregate-function"
	if _, set := o.schema.Options[key]; !set {
		key = "fields.default-aggregate-function"
	}
	name, set := o.schema.Options[key]
	switch {
	case fold.Function == GroupSequence, fold.Function == GroupMember && !set:
		return
	case slices.Contains(o.schema.PrimaryKeys, field.Name), slices.Contains(o.schema.PartitionKeys, field.Name):
		fold.Function = KeyColumn
		return
	case r.Engine == Aggregation && slices.Contains(r.SequenceFields, i):
		fold.Function = LastValue
	case !set:
		fold.Function = LastNonNullValue
	default:
		fold.Function = o.function(key, name, field)
	}
	if r.Engine == PartialUpdate && fold.Group == 0 && fold.Function != LastNonNullValue {
		o.refuseOption(key, "under partial-update, column "+field.Name+" needs a sequence group for it")
	}
	fold.IgnoreRetract = o.flag(prefix + "ignore-retract")
	switch fold.Function {
	case Sum, Product:
		fold.FailOnOverflow = o.flag(prefix + name + ".fail-on-overflow")
	case ListAgg:
		fold.Delimiter, fold.Distinct = o.schema.Options.Text(prefix+"list-agg-delimiter", ","), o.flag(prefix+"distinct")
	}
}

func (o *rulesReader) function(key, name string, field paimon.Field) Function {
	f, t, fits := Function(name), field.Type, true
	switch f {
	case "first_not_null_value":
		f = FirstNonNullValue
	case FirstValue, FirstNonNullValue, LastValue, LastNonNullValue:
	case Sum, Product:
		fits = isIntegerType(t) || t.Kind == paimon.TypeFloat || t.Kind == paimon.TypeDouble || t.Kind == paimon.TypeDecimal
	case Min, Max:
		fits = isScalarType(t)
	case BoolAnd, BoolOr:
		fits = t.Kind == paimon.TypeBoolean
	case ListAgg:
		fits = t.Kind == paimon.TypeVarChar && t.Length == math.MaxInt32
	case "collect", "merge_map", "merge_map_with_keytime", "nested_update", "nested_partial_update", "rbm32", "rbm64", "hll_sketch", "theta_sketch":
		o.refuseOption(key, "dredge does not aggregate collections or sketches")
	default:
		o.refuseOption(key, "dredge does not know this function")
	}
	if !fits {
		o.refuseOption(key, "it does not apply to column "+field.Name+" of type "+t.String())
	}
	return f
}

func isIntegerType(t paimon.DataType) bool {
	return t.Kind == paimon.TypeTinyInt || t.Kind == paimon.TypeSmallInt || t.Kind == paimon.TypeInt || t.Kind == paimon.TypeBigInt
}

// Associative reports whether merging only the newer records of a key, with or without
// retractions among them, leaves what a reader gets from all of them as it was.
func (r Rules) Associative(retractions bool) bool {
	if r.Lookup || r.Engine == Deduplicate {
		return true
	}
	// A fold forgets a retraction. With sequence fields, a record of an older file can
	// belong between those that are folded.
	return !retractions && r.SequenceFields == nil && r.regroups
}

// canRegroup reports whether a run of additions can be replaced by its fold.
func (f Fold) canRegroup(t paimon.DataType) bool {
	switch f.Function {
	case Sum, Product:
		// Floats round, a decimal that overflows becomes null, and a part can overflow
		// where the whole does not.
		return isIntegerType(t) && !f.FailOnOverflow && (f.Group == 0 || !t.NotNull)
	case KeyColumn, GroupSequence, GroupMember, LastValue, Min, Max, BoolAnd, BoolOr:
		// Records that all lack their group's sequence fold to null.
		return f.Group == 0 || !t.NotNull || f.Function == GroupSequence
	case ListAgg:
		return f.Group == 0 && !f.Distinct && !t.NotNull
	}
	// In a group, the others depend on how each record compares with the older state.
	return f.Group == 0
}
