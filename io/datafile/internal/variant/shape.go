package variant

import (
	"encoding/json"
	"errors"
	"math"
	"slices"

	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

// A shape is the type that a variant's values are expected to have: a ROW for objects, an
// ARRAY, a scalar, or VARIANT for what stays in binary form.

func binaryField(id int, name string, notNull bool) paimon.Field {
	return paimon.Field{ID: id, Name: name, Type: paimon.DataType{Kind: paimon.TypeVarBinary, Length: math.MaxInt32, NotNull: notNull}}
}

// Fields returns the fields of the group in which Java Paimon stores a variant of some shape.
func Fields(shape paimon.DataType) []paimon.Field {
	if shape.Kind == paimon.TypeVariant {
		return []paimon.Field{binaryField(0, valueName, true), binaryField(1, metadataName, true)}
	}
	return append([]paimon.Field{binaryField(0, metadataName, true)}, valueFields(shape, 1, false)...)
}

// valueFields is told whether the value can be missing, as an object's field can.
func valueFields(shape paimon.DataType, firstID int, canBeMissing bool) []paimon.Field {
	typed := shape
	switch typed.NotNull = false; shape.Kind {
	case paimon.TypeVariant:
		return []paimon.Field{binaryField(firstID, valueName, !canBeMissing)}
	case paimon.TypeArray:
		typed.Element = &paimon.DataType{Kind: paimon.TypeRow, Fields: valueFields(*shape.Element, 0, false)}
	case paimon.TypeRow:
		typed.Fields = nil
		for _, f := range shape.Fields {
			group := paimon.DataType{Kind: paimon.TypeRow, NotNull: true, Fields: valueFields(f.Type, 0, true)}
			typed.Fields = append(typed.Fields, paimon.Field{ID: f.ID, Name: f.Name, Type: group})
		}
	}
	return []paimon.Field{binaryField(firstID, valueName, false), {ID: firstID + 1, Name: typedName, Type: typed}}
}

// ParseShapes reads the option variant.shreddingSchema, a ROW in JSON, and returns the shape
// of each column that it names.
func ParseShapes(option string) (map[string]paimon.DataType, error) {
	var row shapeJSON
	if err := json.Unmarshal([]byte(option), &row); err != nil {
		return nil, err
	} else if row.Kind != paimon.TypeRow && !row.emptyRow {
		return nil, errors.New("it is not a ROW")
	}
	shapes := map[string]paimon.DataType{}
	for _, f := range row.Fields {
		shapes[f.Name] = f.Type
	}
	return shapes, nil
}

// shapeJSON reads a type as a schema file spells it, but lets fields go without ids.
type shapeJSON struct {
	paimon.DataType
	emptyRow bool
}

func (s *shapeJSON) UnmarshalJSON(data []byte) error {
	var nested struct {
		Type    string
		Element *shapeJSON
		Fields  []struct {
			Name string
			Type shapeJSON
		}
	}
	if json.Unmarshal(data, &nested.Type) != nil {
		if err := json.Unmarshal(data, &nested); err != nil {
			return err
		}
	}
	switch s.DataType = paimon.ParseType(nested.Type); {
	case s.Text == string(paimon.TypeArray) && nested.Element != nil:
		s.DataType = paimon.DataType{Kind: paimon.TypeArray, Element: &nested.Element.DataType}
	case s.Text == string(paimon.TypeRow) && len(nested.Fields) == 0:
		// Parquet has no empty group, and such an object has no field to shred.
		s.DataType, s.emptyRow = paimon.DataType{Kind: paimon.TypeVariant}, true
	case s.Text == string(paimon.TypeRow):
		s.DataType = paimon.DataType{Kind: paimon.TypeRow}
		for i, f := range nested.Fields {
			s.Fields = append(s.Fields, paimon.Field{ID: i, Name: f.Name, Type: f.Type.DataType})
		}
	case s.Kind == paimon.TypeUnknown || s.Kind == paimon.TypeTime,
		(s.Kind == paimon.TypeTimestamp || s.Kind == paimon.TypeTimestampLTZ) && (s.Precision <= 3 || s.Precision > 6):
		return pqfile.Unsupported("dredge does not shred a VARIANT into %q", nested.Type)
	}
	return nil
}

// Portable returns a shape without the types that Paimon 1.4 cannot read from a typed column.
func Portable(shape paimon.DataType) paimon.DataType {
	switch shape.Kind {
	case paimon.TypeArray:
		shape.Element = new(Portable(*shape.Element))
	case paimon.TypeRow:
		shape.Fields = slices.Clone(shape.Fields)
		for i, f := range shape.Fields {
			shape.Fields[i].Type = Portable(f.Type)
		}
	default:
		if slices.Contains(newerKinds, shape.Kind) {
			return paimon.DataType{Kind: paimon.TypeVariant}
		}
	}
	return shape
}

var newerKinds = []paimon.TypeKind{paimon.TypeBinary, paimon.TypeVarBinary, paimon.TypeTimestamp, paimon.TypeTimestampLTZ}

// IsPortable reports whether no group among some fields has a typed column that [Portable] leaves out.
func IsPortable(fields []paimon.Field) bool {
	return !slices.ContainsFunc(fields, func(f paimon.Field) bool {
		t := f.Type
		if t.Element != nil {
			t = *t.Element
		}
		return f.Name == typedName && slices.Contains(newerKinds, f.Type.Kind) || !IsPortable(t.Fields)
	})
}
