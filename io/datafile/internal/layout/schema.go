// Package layout relates Paimon's schemas to Parquet's: the columns in which
// Java Paimon stores a table, and how to fill them from a file that has an
// older schema or another writer. What it cannot convert exactly, it refuses
// with an error that matches pqfile.ErrUnsupported.
package layout

import (
	"fmt"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

const (
	// The members of a collection have no field id in Paimon. Java derives one
	// from the enclosing field's and from the depth below it.
	memberIDBase  = 536870911
	memberIDRange = 1024
	noID          = -1

	maxInt32Digits = 9
	maxInt64Digits = 18
	maxDigits      = 38
)

// Schema returns the Parquet schema that Java Paimon writes for these fields.
func Schema(fields []paimon.Field) (*schema.Schema, error) {
	nodes, err := fieldNodes(fields)
	if err != nil {
		return nil, err
	}
	root, err := schema.NewGroupNode("paimon_schema", parquet.Repetitions.Required, nodes, noID)
	if err != nil {
		return nil, err
	}
	s := schema.NewSchema(root)
	if s.NumColumns() > pqfile.MaxColumns {
		return nil, pqfile.Unsupported("more than %d columns", pqfile.MaxColumns)
	}
	return s, nil
}

func fieldNodes(fields []paimon.Field) (schema.FieldList, error) {
	if len(fields) == 0 {
		return nil, pqfile.Unsupported("Parquet cannot store a row of no fields")
	}
	nodes := make(schema.FieldList, len(fields))
	for i, f := range fields {
		var err error
		if nodes[i], err = node(f.Name, f.Type, int32(f.ID), member{field: int32(f.ID)}); err != nil {
			return nil, inColumn(f.Name, err)
		}
	}
	return nodes, nil
}

func inColumn(name string, err error) error { return fmt.Errorf("column %q: %w", name, err) }

// member is a place among the collections of a field.
type member struct{ field, depth int32 }

func (m member) inner() member  { return member{m.field, m.depth + 1} }
func (m member) valueID() int32 { return memberIDBase + m.field*memberIDRange + m.depth }
func (m member) keyID() int32   { return memberIDBase - m.field*memberIDRange - m.depth }

func node(name string, t paimon.DataType, id int32, at member) (schema.Node, error) {
	repetition := parquet.Repetitions.Optional
	if t.NotNull {
		repetition = parquet.Repetitions.Required
	}
	switch t.Kind {
	case paimon.TypeRow, paimon.TypeVariant:
		fields, err := fieldNodes(groupFields(t))
		if err != nil {
			return nil, err
		}
		return schema.NewGroupNode(name, repetition, fields, id)
	case paimon.TypeArray:
		list, err := listNode(t, at.inner())
		if err != nil {
			return nil, err
		}
		return schema.NewGroupNodeLogical(name, repetition, schema.FieldList{list}, schema.NewListLogicalType(), id)
	case paimon.TypeMap, paimon.TypeMultiset:
		entries, err := entriesNode(t, at.inner())
		if err != nil {
			return nil, err
		}
		return schema.NewGroupNodeLogical(name, repetition, schema.FieldList{entries}, schema.MapLogicalType{}, id)
	}
	s, err := storageOf(t)
	if err != nil {
		return nil, err
	}
	return schema.NewPrimitiveNodeLogical(name, repetition, s.logical, s.physical, s.length, id)
}

func listNode(t paimon.DataType, at member) (schema.Node, error) {
	element, err := node("element", *t.Element, at.valueID(), at)
	if err != nil {
		return nil, err
	}
	return schema.NewGroupNode("list", parquet.Repetitions.Repeated, schema.FieldList{element}, noID)
}

func entriesNode(t paimon.DataType, at member) (schema.Node, error) {
	keyType, valueType := entryTypes(t)
	key, err := node("key", keyType, at.keyID(), at)
	if err != nil {
		return nil, err
	}
	value, err := node("value", valueType, at.valueID(), at)
	if err != nil {
		return nil, err
	}
	return schema.NewGroupNode("key_value", parquet.Repetitions.Repeated, schema.FieldList{key, value}, noID)
}

// entryTypes returns the stored types of a map's or a multiset's entries.
// Parquet allows no null key.
func entryTypes(t paimon.DataType) (key, value paimon.DataType) {
	if t.Kind == paimon.TypeMultiset {
		key, value = *t.Element, paimon.DataType{Kind: paimon.TypeInt, NotNull: true}
	} else {
		key, value = *t.Key, *t.Value
	}
	key.NotNull = true
	return key, value
}

// Width returns the number of Parquet columns that a type takes.
func Width(t paimon.DataType) int {
	switch t.Kind {
	case paimon.TypeRow, paimon.TypeVariant:
		n := 0
		for _, f := range groupFields(t) {
			n += Width(f.Type)
		}
		return n
	case paimon.TypeArray:
		return Width(*t.Element)
	case paimon.TypeMap, paimon.TypeMultiset:
		key, value := entryTypes(t)
		return Width(key) + Width(value)
	}
	return 1
}

// IsNested reports whether a type holds other values.
func IsNested(t paimon.DataType) bool {
	return t.Kind == paimon.TypeRow || t.Kind == paimon.TypeArray || t.Kind == paimon.TypeMap || t.Kind == paimon.TypeMultiset ||
		t.Kind == paimon.TypeVariant
}
