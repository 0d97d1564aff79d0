package variant

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// The low two bits of a value's first byte.
const (
	basicPrimitive = iota
	basicShortString
	basicObject
	basicArray
)

// The other six bits of a primitive's.
const (
	typeTrue         = 1
	typeFalse        = 2
	typeInt8         = 3 // and the three wider ones
	typeDouble       = 7
	typeDecimal4     = 8 // and the two wider ones
	typeDecimal16    = 10
	typeDate         = 11
	typeTimestamp    = 12
	typeTimestampNTZ = 13
	typeFloat        = 14
	typeBinary       = 15
	typeString       = 16
	typeUUID         = 20
)

const (
	maxShortString = 63
	// maxDepth limits the nesting of a value.
	maxDepth = 1000
)

// payloadBytes has the size of each primitive of a fixed size that Java Paimon can read
// from a shredded column, less its first byte.
var payloadBytes = [...]int{0, 0, 0, 1, 2, 4, 8, 8, 5, 9, 17, 4, 8, 8, 4}

var errMalformed = pqfile.Unsupported("it holds a VARIANT that is malformed")

// unsigned reads a little-endian number.
func unsigned(data []byte) (n int) {
	for i, b := range data {
		n |= int(b) << (8 * i)
	}
	return n
}

func appendUnsigned(to []byte, n, width int) []byte {
	for i := range width {
		to = append(to, byte(n>>(8*i)))
	}
	return to
}

func widthOf(n int) int { return max((bits.Len(uint(n))+7)/8, 1) }

// cut returns the value with which data starts.
func cut(data []byte) ([]byte, error) {
	if len(data) == 0 {
		return nil, errMalformed
	}
	size := 1
	switch basic, kind := data[0]&3, int(data[0]>>2); {
	case basic == basicShortString:
		size += kind
	case basic != basicPrimitive:
		c, err := openContainer(data)
		return data[:c.size], err
	case kind < len(payloadBytes):
		size += payloadBytes[kind]
	case kind == typeUUID:
		size += 16
	case kind == typeBinary || kind == typeString:
		size += 4 + unsigned(data[1:min(5, len(data))])
	default:
		return nil, pqfile.Unsupported("it holds a VARIANT with a value of type %d, which Paimon cannot shred", kind)
	}
	if size > len(data) {
		return nil, errMalformed
	}
	return data[:size], nil
}

// container is an object or an array.
type container struct {
	count, size          int
	idWidth, offsetWidth int
	ids, offsets, values []byte
}

func openContainer(data []byte) (container, error) {
	header := int(data[0] >> 2)
	c, large := container{offsetWidth: header&3 + 1}, header&4 != 0
	if data[0]&3 == basicObject {
		c.idWidth, large = header>>2&3+1, header&16 != 0
	}
	ids := 2
	if large {
		ids = 5
	}
	c.count = unsigned(data[1:min(ids, len(data))])
	offsets := ids + c.count*c.idWidth
	values := offsets + (c.count+1)*c.offsetWidth
	if values > len(data) {
		return container{}, errMalformed
	}
	if c.size = values + unsigned(data[values-c.offsetWidth:values]); c.size > len(data) {
		return container{}, errMalformed
	}
	c.ids, c.offsets, c.values = data[ids:offsets], data[offsets:values], data[values:c.size]
	return c, nil
}

func (c *container) id(i int) int { return unsigned(c.ids[i*c.idWidth:][:c.idWidth]) }

func (c *container) value(i int) ([]byte, error) {
	return cut(c.values[min(unsigned(c.offsets[i*c.offsetWidth:][:c.offsetWidth]), len(c.values)):])
}

// member is a field of an object that is being built, or an element of an array.
type member struct {
	// id is that of a field's name, and offset is from the start of the values.
	id, offset int
}

// enclose makes the values from start on into an object or an array, with its members in the order given.
func enclose(data []byte, start int, members []member, basic int) []byte {
	size, countWidth, idWidth := len(data)-start, 1, 0
	if len(members) > 255 {
		countWidth = 4
	}
	offsetWidth := widthOf(size)
	first := basicArray | (offsetWidth-1)<<2 | countWidth/4<<4
	if basic == basicObject {
		idWidth = 1
		for _, m := range members {
			idWidth = max(idWidth, widthOf(m.id))
		}
		first = basicObject | (offsetWidth-1)<<2 | (idWidth-1)<<4 | countWidth/4<<6
	}
	headerBytes := 1 + countWidth + len(members)*idWidth + (len(members)+1)*offsetWidth
	data = slices.Grow(data, headerBytes)[:len(data)+headerBytes]
	copy(data[start+headerBytes:], data[start:])
	header := appendUnsigned(append(data[start:start], byte(first)), len(members), countWidth)
	for _, m := range members {
		header = appendUnsigned(header, m.id, idWidth)
	}
	for _, m := range members {
		header = appendUnsigned(header, m.offset, offsetWidth)
	}
	appendUnsigned(header, size, offsetWidth)
	return data
}

// dictionary is a variant's metadata: the names of its objects' fields.
type dictionary struct {
	metadata []byte
	names    [][]byte
	// ids is filled when it is first needed.
	ids map[string]int
}

// load does nothing if the metadata is that of the value before, as it often is.
func (d *dictionary) load(metadata []byte) error {
	const version = 1
	if len(metadata) == 0 || metadata[0]&15 != version {
		return pqfile.Unsupported("it holds a VARIANT that is not of version %d", version)
	} else if bytes.Equal(metadata, d.metadata) {
		return nil
	}
	data, width := append(d.metadata[:0], metadata...), int(metadata[0]>>6)+1
	d.metadata, d.names = data[:0], d.names[:0]
	clear(d.ids)
	count := unsigned(data[1:min(1+width, len(data))])
	text := 1 + (count+2)*width
	if text > len(data) {
		return errMalformed
	} else if count > maxMembers {
		return errTooManyMembers
	}
	for at := 1 + width; at < text-width; at += width {
		from, to := text+unsigned(data[at:][:width]), text+unsigned(data[at+width:][:width])
		if from > to || to > len(data) {
			return errMalformed
		}
		d.names = append(d.names, data[from:to])
	}
	d.metadata = data
	return nil
}

func (d *dictionary) idOf(name string) (int, error) {
	const searched = 32
	if len(d.names) <= searched {
		if id := slices.IndexFunc(d.names, func(n []byte) bool { return string(n) == name }); id >= 0 {
			return id, nil
		}
	} else if len(d.ids) == 0 {
		d.ids = make(map[string]int, len(d.names))
		for id, n := range d.names {
			d.ids[string(n)] = id
		}
	}
	if id, ok := d.ids[name]; ok {
		return id, nil
	}
	return 0, pqfile.Unsupported("it holds a VARIANT whose metadata lacks the shredded field %q", name)
}

// sort puts an object's fields in the order of their names. Up to 2.0, Paimon sorts names as
// UTF-16, and bisects a large object to find one. Other readers do so in the order of UTF-8.
// Where the two differ, either order would hide a field from some of them.
func (d *dictionary) sort(fields []member) error {
	const bisected = 32
	slices.SortFunc(fields, func(a, b member) int { return bytes.Compare(d.names[a.id], d.names[b.id]) })
	for i := 1; i < len(fields); i++ {
		switch a, b := d.names[fields[i-1].id], d.names[fields[i].id]; {
		case bytes.Equal(a, b):
			return errMalformed
		case len(fields) >= bisected && swapInUTF16(a, b):
			return pqfile.Unsupported("it holds a VARIANT with the fields %.40q and %.40q, on whose order readers disagree", a, b)
		}
	}
	return nil
}

// swapInUTF16 is given names in the order of UTF-8. UTF-16 puts the characters above U+FFFF,
// which start at 0xf0, before those from U+E000, which start at 0xee.
func swapInUTF16(a, b []byte) bool {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return a[i] >= 0xee && a[i] < 0xf0 && b[i] >= 0xf0
		}
	}
	return false
}

// check walks a value. Java does so whenever it reads a shredded column,
// and so fails at what it would have handed on from a plain one.
func (d *dictionary) check(value []byte, depth int) error {
	if value[0]&3 < basicObject {
		return nil
	} else if depth > maxDepth {
		return pqfile.Unsupported("it holds a VARIANT of more than %d levels", maxDepth)
	}
	c, err := openContainer(value)
	if err != nil {
		return err
	}
	if value[0]&3 == basicObject {
		if err := d.checkNames(&c); err != nil {
			return err
		}
	}
	// Members that shared their bytes could make the walk take for ever.
	left := len(c.values)
	for i := range c.count {
		inner, err := c.value(i)
		if left -= len(inner); err == nil && left < 0 {
			err = errMalformed
		}
		if err == nil {
			err = d.check(inner, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkNames takes any order, since some releases of Paimon sort names as UTF-16.
func (d *dictionary) checkNames(c *container) error {
	sorted := true
	for i := range c.count {
		if c.id(i) >= len(d.names) {
			return errMalformed
		}
		sorted = sorted && (i == 0 || bytes.Compare(d.names[c.id(i-1)], d.names[c.id(i)]) < 0)
	}
	if sorted {
		return nil
	}
	seen := map[string]bool{}
	for i := range c.count {
		name := string(d.names[c.id(i)])
		if seen[name] {
			return errMalformed
		}
		seen[name] = true
	}
	return nil
}
