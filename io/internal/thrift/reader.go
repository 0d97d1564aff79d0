// Package thrift reads and writes the Thrift compact protocol in memory.
//
// arrow-go keeps Parquet's page headers and page indexes private, and ignores
// page checksums, so those few structures are coded with this package. The
// reader allocates nothing and nests at most [MaxDepth] deep, which also makes
// it the guard that a footer passes before arrow-go parses it.
package thrift

import (
	"cmp"
	"encoding/binary"
	"errors"
	"iter"
	"math"
)

// MaxDepth is the deepest nesting that a Reader follows. Parquet needs 7.
const MaxDepth = 16

// Type is the wire type of a field or list element.
type Type byte

// The wire types. A boolean field holds its value in its type.
const (
	True Type = iota + 1
	False
	Byte
	I16
	I32
	I64
	Double
	Binary
	List
	Set
	Map
	Struct
)

// The ways in which reading fails.
var (
	ErrShort     = errors.New("thrift data ends early")
	ErrMalformed = errors.New("thrift data is malformed")
)

// Reader decodes one value. The first failure sticks: later calls return zeros
// and end their loops, so a caller checks Err once.
type Reader struct {
	data    []byte
	pos     int
	depth   int
	typ     Type // of the value at pos
	unread  bool // whether the loop body has left that value alone
	structs int
	err     error
}

// NewReader reads the struct at the start of data.
func NewReader(data []byte) Reader { return Reader{data: data, typ: Struct} }

// Err returns the first failure.
func (r *Reader) Err() error { return r.err }

// Pos returns the number of bytes read.
func (r *Reader) Pos() int { return r.pos }

// Structs returns the number of structs met, whether read or skipped.
func (r *Reader) Structs() int { return r.structs }

// Fields yields the id of each field of the current struct. A field that the
// loop body does not read is skipped.
func (r *Reader) Fields() iter.Seq[int] {
	return func(yield func(int) bool) {
		if !r.enter(Struct) {
			return
		}
		r.structs++
		for id := r.nextField(0); id != 0; id = r.nextField(id) {
			if !yield(id) {
				return
			}
			r.skipUnread()
		}
		r.leave()
	}
}

// Elements yields the index of each element of the current list. An element
// that the loop body does not read is skipped.
func (r *Reader) Elements() iter.Seq[int] {
	return func(yield func(int) bool) {
		n, typ := r.enterList()
		for i := 0; i < n && r.err == nil; i++ {
			r.typ, r.unread = typ, true
			if !yield(i) {
				return
			}
			r.skipUnread()
		}
		r.leave()
	}
}

// Int64 reads a field or element of type i64.
func (r *Reader) Int64() int64 {
	if !r.expect(I64) {
		return 0
	}
	return r.zigzag()
}

// Int32 reads a field or element of type i32.
func (r *Reader) Int32() int32 {
	if !r.expect(I32) {
		return 0
	}
	v := r.zigzag()
	if v < math.MinInt32 || v > math.MaxInt32 {
		r.fail(ErrMalformed)
	}
	return int32(v)
}

// Bool reads a boolean field.
func (r *Reader) Bool() bool { return r.typ != False && r.expect(True) }

// Binary reads a string of bytes, which shares the reader's memory.
func (r *Reader) Binary() []byte {
	if !r.expect(Binary) {
		return nil
	}
	n := r.varint()
	start := r.pos
	if r.advance(n); r.err != nil {
		return nil
	}
	return r.data[start:r.pos:r.pos]
}

func (r *Reader) fail(err error) { r.err = cmp.Or(r.err, err) }

func (r *Reader) expect(t Type) bool {
	if r.typ != t {
		r.fail(ErrMalformed)
	}
	r.unread = false
	return r.err == nil
}

func (r *Reader) enter(t Type) bool {
	if r.depth++; r.depth > MaxDepth {
		r.fail(ErrMalformed)
	}
	return r.expect(t)
}

func (r *Reader) leave() {
	r.depth--
	r.unread = false
}

// nextField returns the id of the field after the given one, or 0 at the end.
func (r *Reader) nextField(previous int) int {
	head := r.byte()
	if head == 0 {
		return 0
	}
	id := previous + int(head>>4)
	if head>>4 == 0 {
		id = int(r.zigzag())
	}
	if id <= 0 || id > math.MaxInt16 {
		r.fail(ErrMalformed)
		return 0
	}
	r.typ, r.unread = Type(head&0x0f), true
	return id
}

func (r *Reader) enterList() (int, Type) {
	if !r.enter(List) {
		return 0, 0
	}
	head := r.byte()
	n, typ := uint64(head>>4), Type(head&0x0f)
	if n == 15 {
		n = r.varint()
	}
	if n > uint64(len(r.data)-r.pos) {
		r.fail(ErrShort)
		return 0, 0
	}
	if typ == True || typ == False {
		typ = Byte // In a list a boolean takes a byte.
	}
	return int(n), typ
}

func (r *Reader) skipUnread() {
	if !r.unread {
		return
	}
	switch r.typ {
	case True, False:
	case Byte:
		r.advance(1)
	case I16, I32, I64:
		r.varint()
	case Double:
		r.advance(8)
	case Binary:
		r.advance(r.varint())
	case List:
		r.Elements()(func(int) bool { return true })
	case Struct:
		r.Fields()(func(int) bool { return true })
	default: // Parquet has no sets or maps.
		r.fail(ErrMalformed)
	}
}

func (r *Reader) advance(n uint64) {
	if n > uint64(len(r.data)-r.pos) {
		r.fail(ErrShort)
		return
	}
	r.pos += int(n)
}

func (r *Reader) byte() byte {
	if r.advance(1); r.err != nil {
		return 0
	}
	return r.data[r.pos-1]
}

func (r *Reader) varint() uint64 {
	v, n := binary.Uvarint(r.data[r.pos:])
	switch {
	case n == 0:
		r.fail(ErrShort)
	case n < 0:
		r.fail(ErrMalformed)
	default:
		r.pos += n
	}
	return v
}

func (r *Reader) zigzag() int64 {
	v := r.varint()
	return int64(v>>1) ^ -int64(v&1)
}
