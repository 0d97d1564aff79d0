package layout

import (
	"slices"

	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

var (
	integerBits = map[paimon.TypeKind]int{paimon.TypeTinyInt: 8, paimon.TypeSmallInt: 16, paimon.TypeInt: 32, paimon.TypeBigInt: 64}
	// integerDigits is the length of the longest value of each integer type.
	integerDigits = map[paimon.TypeKind]int{paimon.TypeTinyInt: 3, paimon.TypeSmallInt: 5, paimon.TypeInt: 10, paimon.TypeBigInt: 19}
)

// CheckEvolution says why rows written with the old fields cannot be rewritten
// with the current ones, or returns nil.
func CheckEvolution(old, current []paimon.Field) error {
	oldByID := byID(old)
	for _, f := range current {
		var err error
		if was, ok := oldByID[f.ID]; ok {
			err = checkChange(was.Type, f.Type)
		} else if f.Type.NotNull {
			err = pqfile.Unsupported("it is NOT NULL, and was added after the file was written")
		}
		if err != nil {
			return inColumn(f.Name, err)
		}
	}
	return nil
}

func byID(fields []paimon.Field) map[int]paimon.Field {
	m := make(map[int]paimon.Field, len(fields))
	for _, f := range fields {
		m[f.ID] = f
	}
	return m
}

func checkChange(old, current paimon.DataType) error {
	if old.Kind != current.Kind || !IsNested(old) {
		if !widens(old, current) {
			return pqfile.Unsupported("its type changed from %s to %s, which is not an exact widening", old, current)
		}
		return nil
	}
	switch old.Kind {
	case paimon.TypeVariant:
		return nil
	case paimon.TypeArray:
		return checkChange(*old.Element, *current.Element)
	case paimon.TypeRow:
		oldByID := byID(old.Fields)
		// Java reads such a ROW, and the collections around it, as null.
		if !slices.ContainsFunc(current.Fields, func(f paimon.Field) bool { _, ok := oldByID[f.ID]; return ok }) {
			return pqfile.Unsupported("every field of a ROW was replaced after the file was written")
		}
		return CheckEvolution(old.Fields, current.Fields)
	}
	oldKey, oldValue := entryTypes(old)
	key, value := entryTypes(current)
	if oldKey.String() != key.String() {
		return pqfile.Unsupported("its key type changed from %s to %s", oldKey, key)
	}
	if err := checkChange(oldKey, key); err != nil {
		return err
	}
	return checkChange(oldValue, value)
}

// widens reports whether Java's cast from old to current changes no value.
func widens(old, current paimon.DataType) bool {
	bits, integer := integerBits[old.Kind]
	switch current.Kind {
	case paimon.TypeTinyInt, paimon.TypeSmallInt, paimon.TypeInt, paimon.TypeBigInt:
		return integer && bits <= integerBits[current.Kind]
	case paimon.TypeFloat:
		return old.Kind == paimon.TypeFloat || integer && bits <= 16
	case paimon.TypeDouble:
		return old.Kind == paimon.TypeDouble || old.Kind == paimon.TypeFloat || integer && bits <= 32
	case paimon.TypeDecimal:
		whole := current.Precision - current.Scale
		if integer {
			return integerDigits[old.Kind] <= whole
		}
		return old.Kind == paimon.TypeDecimal && old.Scale <= current.Scale && old.Precision-old.Scale <= whole
	case paimon.TypeChar, paimon.TypeBinary: // A cast to these pads.
		return old.Kind == current.Kind && old.Length == current.Length
	case paimon.TypeVarChar:
		return (old.Kind == paimon.TypeChar || old.Kind == paimon.TypeVarChar) && old.Length <= current.Length
	case paimon.TypeVarBinary:
		return (old.Kind == paimon.TypeBinary || old.Kind == paimon.TypeVarBinary) && old.Length <= current.Length
	case paimon.TypeBoolean, paimon.TypeDate, paimon.TypeTime, paimon.TypeTimestamp, paimon.TypeTimestampLTZ:
		return old.Kind == current.Kind && old.Precision <= current.Precision
	}
	return false
}
