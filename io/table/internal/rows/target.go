package rows

import (
	"bytes"
	"fmt"
	"slices"
)

// Target says where a value goes. A null, or a field that the file lacks, leaves
// its variable alone, so the caller resets its variables between rows. A writer
// takes the value from the same variable.
type Target struct {
	kind Kind
	// read takes a Long, Bytes or String. If nil, the value is skipped.
	read func(*Cursor)
	// fields belong to a Record, and item to an Array.
	fields []Field
	item   *Target
	// done runs after a Record or Array that is not null, and afterItem after
	// each item.
	done, afterItem func()
	// required is for reading, and nullable for writing.
	required, nullable bool
	// partial says that a Record's other fields are passed over, and not reported.
	partial bool
	// millis marks a Long that is a timestamp.
	millis bool
	// variable points to the value. inner points to where item, or the fields behind
	// a pointer, have theirs.
	variable, inner any
}

// Field is a known field of a record.
type Field struct {
	Name string
	Target
}

// Required is a field that must be there, and not be null.
func Required(name string, t Target) Field { return Field{name, t.NotNull()} }

// Optional is a field that may be null or absent.
func Optional(name string, t Target) Field { return Field{name, t} }

// NotNull makes a null an error.
func (t Target) NotNull() Target {
	t.required, t.nullable = true, false
	return t
}

// WrittenNullable is for a field that Paimon's schema has otherwise than we read it.
func (t Target) WrittenNullable(nullable bool) Target {
	t.nullable = nullable
	return t
}

// Skipped returns a target of the same shape that stores nothing. Unknown
// fields inside it are still decoded.
func (t Target) Skipped() Target {
	skipped := Target{kind: t.kind, required: t.required}
	if t.item != nil {
		skipped.item = new(t.item.Skipped())
	}
	for _, f := range t.fields {
		skipped.fields = append(skipped.fields, Field{f.Name, f.Skipped()})
	}
	return skipped
}

// With returns a record whose field called name goes to another target.
func (t Target) With(name string, other Target) Target {
	t.fields = slices.Clone(t.fields)
	i := t.field(name)
	other.required = t.fields[i].required
	t.fields[i].Target = other
	return t
}

func (t Target) field(name string) int {
	return slices.IndexFunc(t.fields, func(f Field) bool { return f.Name == name })
}

// Struct is a record with the given known fields, in any order.
func Struct(fields ...Field) Target { return Target{kind: Record, fields: fields} }

// Some is a record of which only the given fields matter.
func Some(fields ...Field) Target { return Target{kind: Record, fields: fields, partial: true} }

// Pointer stores a record that is not null in a new variable.
func Pointer[T any](p **T, record func(*T) Target) Target {
	var next, zero T
	t := record(&next)
	t.variable, t.inner, t.nullable = p, &next, true
	t.done = func() { *p, next = new(next), zero }
	return t
}

// Int stores an integer of any width that fits.
func Int[T int32 | int64](p *T) Target {
	return Target{kind: Long, variable: p, read: func(c *Cursor) { *p = readInt[T](c) }}
}

// IntPointer stores an integer in a new variable.
func IntPointer[T int32 | int64](p **T) Target {
	return Target{kind: Long, variable: p, nullable: true, read: func(c *Cursor) { *p = new(readInt[T](c)) }}
}

// Millis is [IntPointer] for a timestamp.
func Millis(p **int64) Target {
	t := IntPointer(p)
	t.millis = true
	return t
}

func readInt[T int32 | int64](c *Cursor) T {
	v := c.Long()
	if int64(T(v)) != v {
		c.fail(fmt.Errorf("%d does not fit in 32 bits", v))
	}
	return T(v)
}

// Text stores a copy of a string.
func Text(p *string) Target {
	return Target{kind: String, variable: p, nullable: true, read: func(c *Cursor) { *p = string(c.Bytes()) }}
}

// Copy stores a copy of bytes.
func Copy(p *[]byte) Target {
	return Target{kind: Bytes, variable: p, nullable: true, read: func(c *Cursor) { *p = bytes.Clone(c.Bytes()) }}
}

// View stores bytes or a string without copying. They last until the next row.
func View(p *[]byte) Target {
	return Target{kind: Bytes, read: func(c *Cursor) { *p = c.Bytes() }}
}

// List appends an array's items to *p, which only a null array leaves nil. A
// null item is T's zero value.
func List[T any](p *[]T, item func(*T) Target) Target {
	var next, zero T
	return Target{
		kind: Array, variable: p, inner: &next, nullable: true,
		item:      new(item(&next)),
		afterItem: func() { *p, next = append(*p, next), zero },
		done: func() {
			if *p == nil {
				*p = []T{}
			}
		},
	}
}
