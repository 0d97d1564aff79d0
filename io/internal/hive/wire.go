package hive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/thrift/lib/go/thrift"
)

// A reply is refused beyond these. The largest is a batch of tables with all their columns.
const (
	maxReplyBytes = 256 << 20
	maxDepth      = 16
	// maxValues bounds the values that are kept, each of which takes more memory than wire.
	maxValues = 4 << 20
)

// record is a Thrift struct, by field id. A value is a bool, an int8 to int64, a float64,
// a string, a record, a list or a dictionary.
type record map[int16]any

// list is a Thrift list or set.
type list struct {
	kind, of thrift.TType
	items    []any
}

// dictionary is a Thrift map, whose items are a key and its value in turn.
type dictionary struct {
	keys, values thrift.TType
	items        []any
}

// shape names the fields of a struct that are kept, each with its own shape. Nil keeps all.
type shape map[int16]shape

// get returns the zero value for a field that is absent or of another type.
func get[T any](r record, id int16) T {
	value, _ := r[id].(T)
	return value
}

// itemsOf returns the items of a list that are of one type.
func itemsOf[T any](r record, id int16) (items []T) {
	for _, item := range get[list](r, id).items {
		if typed, ok := item.(T); ok {
			items = append(items, typed)
		}
	}
	return items
}

func listOf[T any](items ...T) list {
	var zero T
	l := list{kind: thrift.LIST, of: typeOf(zero)}
	for _, item := range items {
		l.items = append(l.items, item)
	}
	return l
}

// text returns the string under a key, or "".
func (d dictionary) text(key string) string {
	for pair := range slices.Chunk(d.items, 2) {
		if name, _ := pair[0].(string); name == key {
			text, _ := pair[1].(string)
			return text
		}
	}
	return ""
}

func typeOf(value any) thrift.TType {
	switch v := value.(type) {
	case bool:
		return thrift.BOOL
	case int8:
		return thrift.BYTE
	case int16:
		return thrift.I16
	case int32:
		return thrift.I32
	case int64:
		return thrift.I64
	case float64:
		return thrift.DOUBLE
	case string:
		return thrift.STRING
	case list:
		return v.kind
	case dictionary:
		return thrift.MAP
	}
	return thrift.STRUCT
}

// write leaves out the calls that write nothing in the binary protocol, as the decoder does.
func write(ctx context.Context, p *thrift.TBinaryProtocol, value any) (err error) {
	var items []any
	switch v := value.(type) {
	case bool:
		return p.WriteBool(ctx, v)
	case int8:
		return p.WriteByte(ctx, v)
	case int16:
		return p.WriteI16(ctx, v)
	case int32:
		return p.WriteI32(ctx, v)
	case int64:
		return p.WriteI64(ctx, v)
	case float64:
		return p.WriteDouble(ctx, v)
	case string:
		return p.WriteString(ctx, v)
	case record:
		for _, id := range slices.Sorted(maps.Keys(v)) {
			err = errors.Join(err, p.WriteFieldBegin(ctx, "", typeOf(v[id]), id), write(ctx, p, v[id]))
		}
		return errors.Join(err, p.WriteFieldStop(ctx))
	case list:
		items, err = v.items, p.WriteListBegin(ctx, v.of, len(v.items))
	case dictionary:
		items, err = v.items, p.WriteMapBegin(ctx, v.keys, v.values, len(v.items)/2)
	default:
		return fmt.Errorf("%T is not a Thrift value", value)
	}
	for _, item := range items {
		err = errors.Join(err, write(ctx, p, item))
	}
	return err
}

var errTooLarge = errors.New("the reply is too large or too deeply nested")

// decoder reads one reply. It allocates by what arrives, never by a count that is announced.
type decoder struct {
	p      *thrift.TBinaryProtocol
	values int
}

func (d *decoder) value(ctx context.Context, kind thrift.TType, keep shape, depth int) (_ any, err error) {
	if d.values++; depth > maxDepth || d.values > maxValues {
		return nil, errTooLarge
	}
	switch kind {
	case thrift.BOOL:
		return d.p.ReadBool(ctx)
	case thrift.BYTE:
		return d.p.ReadByte(ctx)
	case thrift.I16:
		return d.p.ReadI16(ctx)
	case thrift.I32:
		return d.p.ReadI32(ctx)
	case thrift.I64:
		return d.p.ReadI64(ctx)
	case thrift.DOUBLE:
		return d.p.ReadDouble(ctx)
	case thrift.STRING:
		return d.p.ReadString(ctx)
	case thrift.STRUCT:
		return d.record(ctx, keep, depth)
	case thrift.LIST, thrift.SET:
		l, size := list{kind: kind}, 0
		if l.of, size, err = d.p.ReadListBegin(ctx); err == nil {
			l.items, err = d.items(ctx, size, keep, depth, l.of)
		}
		return l, err
	case thrift.MAP:
		m, size := dictionary{}, 0
		if m.keys, m.values, size, err = d.p.ReadMapBegin(ctx); err == nil {
			m.items, err = d.items(ctx, size, keep, depth, m.keys, m.values)
		}
		return m, err
	}
	return nil, fmt.Errorf("the reply has a value of the unknown type %d", kind)
}

func (d *decoder) items(ctx context.Context, size int, keep shape, depth int, kinds ...thrift.TType) (items []any, _ error) {
	for range size {
		for _, kind := range kinds {
			item, err := d.value(ctx, kind, keep, depth+1)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
	}
	return items, nil
}

func (d *decoder) record(ctx context.Context, keep shape, depth int) (record, error) {
	r := record{}
	for {
		_, kind, id, err := d.p.ReadFieldBegin(ctx)
		if err != nil || kind == thrift.STOP {
			return r, err
		}
		if inner, kept := keep[id]; kept || keep == nil {
			r[id], err = d.value(ctx, kind, inner, depth+1)
		} else {
			err = thrift.Skip(ctx, d.p, kind, maxDepth-depth)
		}
		if err != nil {
			return nil, err
		}
	}
}
