package layout

import (
	"slices"

	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

func trackingFields(notNull bool) []paimon.Field {
	t := paimon.DataType{Kind: paimon.TypeBigInt, NotNull: notNull}
	return []paimon.Field{{ID: 2147483642, Name: "_ROW_ID", Type: t}, {ID: 2147483646, Name: "_SEQUENCE_NUMBER", Type: t}}
}

// TrackedFields returns what a rewritten file of a table with row tracking stores: the
// table's fields, each row's id, and its sequence number.
func TrackedFields(fields []paimon.Field) ([]paimon.Field, error) {
	tracking := trackingFields(true)
	for _, f := range fields {
		if f.Name == tracking[0].Name || f.Name == tracking[1].Name {
			return nil, pqfile.Unsupported("its column %q has a name that row tracking needs", f.Name)
		}
	}
	return slices.Concat(fields, tracking), nil
}

// TrackedMappings is [Mappings] for current fields that [TrackedFields] returned.
func TrackedMappings(file *schema.Schema, old, current []paimon.Field, partition map[string]column.Vector) ([]column.Mapping, error) {
	// Spark's UPDATE and MERGE store nulls for the values that the commit decides.
	tracking := trackingFields(false)
	own := current[:len(current)-len(tracking)]
	columns, err := Mappings(file, slices.Concat(old, tracking), slices.Concat(own, tracking), partition)
	if err != nil {
		return nil, err
	}
	for i, tracked := range []column.Tracked{column.RowID, column.Sequence} {
		m := &columns[len(columns)-len(tracking)+i]
		if m.From != nil && m.From.MaxDefinitionLevel() == 0 {
			m.Defs = nil // It is complete, and may be copied.
		} else {
			m.Tracked, m.Constant = tracked, false
		}
	}
	return columns, nil
}
