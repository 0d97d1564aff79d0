package mergetree

import (
	"fmt"
	"slices"
	"time"

	"github.com/lakedredge/dredge/model/paimon"
)

// Expiry is record-level expiry: a compaction drops a record whose time is too old.
type Expiry struct {
	// Field holds a record's time. A record whose time is null stays.
	Field int

	fieldID int
	kind    paimon.TypeKind
	seconds int64
}

func (o *rulesReader) expiry() *Expiry {
	const key, fieldKey = "record-level.expire-time", "record-level.time-field"
	if _, set := o.schema.Options[key]; !set {
		return nil
	}
	age, err := o.schema.Options.Duration(key, 0)
	o.fail(err)
	i := o.field(fieldKey, o.schema.Options[fieldKey])
	if i < 0 {
		return nil
	}
	field := o.schema.Fields[i]
	if !slices.Contains([]paimon.TypeKind{paimon.TypeInt, paimon.TypeBigInt, paimon.TypeTimestamp, paimon.TypeTimestampLTZ}, field.Type.Kind) {
		o.fail(fmt.Errorf("option %s: column %q is not an INT, a BIGINT or a TIMESTAMP", fieldKey, field.Name))
	}
	return &Expiry{Field: i, fieldID: field.ID, kind: field.Type.Kind, seconds: int64(age / time.Second)}
}

// Drops reports whether a record has expired at a time. Its value is the integer in
// Field, or the milliseconds of a timestamp.
func (e *Expiry) Drops(value, nowMillis int64) bool {
	const leastMillis = 1_000_000_000_000
	if e.kind != paimon.TypeInt && (e.kind != paimon.TypeBigInt || value >= leastMillis) {
		value /= 1000
	}
	return value < nowMillis/1000-e.seconds
}

// HasExpired reports whether a file's statistics, written under fileSchema, show a record
// that record-level expiry drops at a time.
func (r Rules) HasExpired(file *paimon.DataFile, fileSchema *paimon.Schema, nowMillis int64) bool {
	if r.Expiry == nil {
		return false
	}
	fields := fileSchema.Fields
	if file.ValueStatsCols != nil {
		fields = nil
		for _, name := range file.ValueStatsCols {
			field, ok := fileSchema.Field(name)
			if !ok {
				return false
			}
			fields = append(fields, field)
		}
	}
	i := slices.IndexFunc(fields, func(f paimon.Field) bool { return f.ID == r.Expiry.fieldID })
	types := make([]paimon.DataType, len(fields))
	for j, field := range fields {
		types[j] = field.Type
	}
	// Statistics that cannot be read show nothing.
	least, err := paimon.DecodeRow(file.ValueStats.Min, types)
	if i < 0 || err != nil {
		return false
	}
	switch v := least[i].(type) {
	case int8:
		return r.Expiry.Drops(int64(v), nowMillis)
	case int16:
		return r.Expiry.Drops(int64(v), nowMillis)
	case int32:
		return r.Expiry.Drops(int64(v), nowMillis)
	case int64:
		return r.Expiry.Drops(v, nowMillis)
	case paimon.Timestamp:
		return r.Expiry.Drops(v.Millis, nowMillis)
	}
	return false
}
