package layout

import (
	"slices"

	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/variant"
	"github.com/lakedredge/dredge/model/paimon"
)

// A VARIANT that is to be written shredded has, as its Fields, those of its Parquet group.
// One from a table's schema has none, and is written plain.

// Shredded returns a VARIANT type that is stored in the given shape.
func Shredded(t, shape paimon.DataType) paimon.DataType {
	if t.Fields = nil; shape.Kind != paimon.TypeVariant {
		t.Fields = variant.Fields(shape)
	}
	return t
}

// groupFields returns the fields of the Parquet group of a ROW or a VARIANT.
func groupFields(t paimon.DataType) []paimon.Field {
	if t.Kind == paimon.TypeVariant && t.Fields == nil {
		return variant.Fields(t)
	}
	return t.Fields
}

// HasPlainVariant reports whether [ShreddedAs] could change the fields.
func HasPlainVariant(fields []paimon.Field) bool {
	return slices.ContainsFunc(fields, func(f paimon.Field) bool {
		return f.Type.Kind == paimon.TypeVariant && f.Type.Fields == nil || f.Type.Kind == paimon.TypeRow && HasPlainVariant(f.Type.Fields)
	})
}

// ShreddedAs returns the current fields with each plain VARIANT shredded as it is in a file
// that was written with the old ones. Like Java, it shreds none within a collection.
func ShreddedAs(file *schema.GroupNode, old, current []paimon.Field) []paimon.Field {
	oldByID, fields := byID(old), slices.Clone(current)
	for i, f := range fields {
		was, kept := oldByID[f.ID]
		stored, ok := child(file, was.Name).(*schema.GroupNode)
		switch {
		case !kept || !ok || was.Type.Kind != f.Type.Kind:
		case f.Type.Kind == paimon.TypeRow:
			fields[i].Type.Fields = ShreddedAs(stored, was.Type.Fields, f.Type.Fields)
		case f.Type.Kind == paimon.TypeVariant && f.Type.Fields == nil:
			if found, err := variant.Parse(stored); err == nil {
				fields[i].Type = Shredded(f.Type, found.Shape())
			}
		}
	}
	return fields
}

// variant maps the columns of a VARIANT one by one if the file stores it as the output
// does. Otherwise only its metadata is mapped so.
func (p *mapper) variant(stored *schema.GroupNode, current paimon.DataType, at levels) error {
	from, err := variant.Parse(stored)
	if err != nil {
		return err
	}
	to, err := layoutOf(current)
	if err != nil {
		return err
	}
	if from.Alike(to) {
		for _, leaf := range from.Leaves {
			defs := slices.Clip(at.nulls)
			for def := range leaf.MaxDef + 1 {
				defs = append(defs, at.def+def)
			}
			p.mappings = append(p.mappings, p.withDefs(leaf.Node, defs))
		}
		return nil
	}
	how := &column.Reshredding{Conversion: variant.Conversion{From: from, To: to, Absent: at.nulls, Def: at.def, Rep: at.rep}}
	for _, leaf := range from.Leaves {
		how.Inputs = append(how.Inputs, p.withDefs(leaf.Node, nil))
	}
	for leaf := range to.Leaves {
		m := column.Mapping{Reshredded: how, Index: leaf}
		if metadata := from.Leaves[from.Metadata]; leaf == to.Metadata {
			within := at.enter(metadata.MaxDef > 0, false)
			m = p.withDefs(metadata.Node, append(slices.Clip(within.nulls), within.def))
		}
		p.mappings = append(p.mappings, m)
	}
	return nil
}

func layoutOf(t paimon.DataType) (*variant.Layout, error) {
	group, err := node("variant", t, noID, member{})
	if err != nil {
		return nil, err
	}
	return variant.Parse(group)
}

// CheckShredding says why a VARIANT cannot be written as [Shredded] gave it, or returns nil.
func CheckShredding(t paimon.DataType) error {
	_, err := layoutOf(t)
	return err
}
