package sortkey

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/layout"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

// Key is the encoded values of a row's key columns.
type Key struct {
	// head is the first eight bytes. If no key has more, bytes is empty.
	head  uint64
	bytes []byte
}

// Compare orders two keys of one Codec.
func (k Key) Compare(other Key) int {
	switch {
	case k.head < other.head:
		return -1
	case k.head > other.head:
		return 1
	}
	return bytes.Compare(k.bytes, other.bytes)
}

// Set makes k a copy of another key, in k's own memory.
func (k *Key) Set(other Key) { k.head, k.bytes = other.head, append(k.bytes[:0], other.bytes...) }

// Size returns the memory that a copy of the key takes.
func (k Key) Size() int { return 32 + len(k.bytes) }

// Bytes returns the encoding.
func (k Key) Bytes() []byte {
	if len(k.bytes) == 0 {
		return binary.BigEndian.AppendUint64(nil, k.head)
	}
	return k.bytes
}

// Codec encodes the keys of some columns.
type Codec struct {
	fields []Field
	types  []paimon.DataType
	// short says that the key is one number that cannot be null.
	short bool
}

// NewCodec returns the Codec for some columns of the output, which have these types.
func NewCodec(columns []*schema.Column, types []paimon.DataType) *Codec {
	c := &Codec{types: types}
	for _, stored := range columns {
		c.fields = append(c.fields, FieldOf(stored))
	}
	c.short = len(columns) == 1 && !c.fields[0].nullable && column.HasWords(c.fields[0].physical)
	return c
}

// FromRow returns the key in a binary row, such as a manifest's bound.
func (c *Codec) FromRow(row []byte) (Key, error) {
	values, err := paimon.DecodeRow(row, c.types)
	if err != nil {
		return Key{}, pqfile.Damaged("%w", err)
	}
	var encoded []byte
	for i, value := range values {
		stored, err := layout.Store(layout.Stored(value, c.types[i]), c.types[i])
		if err != nil {
			return Key{}, err
		}
		if stored == nil {
			encoded = append(encoded, 0)
		} else {
			encoded = c.fields[i].Append(encoded, column.BlockOf(stored), 0)
		}
	}
	key := Key{column.Head(encoded), encoded}
	if c.short {
		key.bytes = nil
	}
	return key, nil
}

// ToRow is the inverse of FromRow.
func (c *Codec) ToRow(key Key) ([]byte, error) {
	values, rest := make([]any, len(c.fields)), key.Bytes()
	for i, f := range c.fields {
		var plain []byte
		if plain, rest = f.cut(rest); plain == nil {
			continue
		}
		if values[i] = layout.Value(plain, c.types[i]); values[i] == nil {
			return nil, fmt.Errorf("a key is outside its type, %s", c.types[i])
		}
	}
	return paimon.EncodeRow(values, c.types)
}

// Exceeds reports whether a key's first column is above a bound of Parquet's statistics.
func (c *Codec) Exceeds(key Key, bound []byte) bool {
	b := c.fields[0].block(bound)
	if b == nil {
		return false
	}
	limit, encoded := c.fields[0].Append(nil, b, 0), key.Bytes()
	return bytes.Compare(encoded[:min(len(encoded), len(limit))], limit) > 0
}

// Keys are those of some consecutive rows.
type Keys struct {
	heads []uint64
	bytes []byte
	// ends is empty if the heads are the whole keys. Otherwise it starts with a zero.
	ends []int32
}

// maxKeysBytes ends a batch of long keys early.
const maxKeysBytes = 128 << 10

// Encode sets keys to those of up to n rows, from the row first of a file. Each cursor
// must have those rows in its block.
func (c *Codec) Encode(keys *Keys, cursors []*column.Cursor, first int64, n int) {
	keys.Clear()
	if c.short {
		keys.heads = append(keys.heads, cursors[0].Words[first-cursors[0].First:][:n]...)
		f := c.fields[0]
		for i, word := range keys.heads {
			keys.heads[i] = f.word(word)
		}
		return
	}
	keys.ends = append(keys.ends, 0)
	for row := first; row < first+int64(n) && len(keys.bytes) < maxKeysBytes; row++ {
		start := len(keys.bytes)
		for i, cursor := range cursors {
			keys.bytes = c.fields[i].Append(keys.bytes, &cursor.Block, int(row-cursor.First))
		}
		keys.heads, keys.ends = append(keys.heads, column.Head(keys.bytes[start:])), append(keys.ends, int32(len(keys.bytes)))
	}
}

// Len returns the number of keys.
func (k *Keys) Len() int { return len(k.heads) }

// At returns a key, which is valid until the keys are encoded anew.
func (k *Keys) At(i int) Key {
	if len(k.ends) == 0 {
		return Key{head: k.heads[i]}
	}
	return Key{k.heads[i], k.bytes[k.ends[i]:k.ends[i+1]]}
}

// Unsorted returns the first key that is below the one before it, or equal to it unless
// repeats are allowed. It returns -1 if there is none.
func (k *Keys) Unsorted(repeats bool) int {
	for i := 1; i < len(k.heads); i++ {
		if k.heads[i-1] < k.heads[i] {
			continue
		}
		if order := k.At(i - 1).Compare(k.At(i)); order > 0 || order == 0 && !repeats {
			return i
		}
	}
	return -1
}

// Search returns the first key from a place on that is not below a limit, or Len. The
// keys must be sorted. It is quickest if the answer is near.
func (k *Keys) Search(from int, limit Key) int {
	below := func(i int) bool {
		return k.heads[i] < limit.head || k.heads[i] == limit.head && k.At(i).Compare(limit) < 0
	}
	to := from
	for step := 1; to < len(k.heads) && below(to); step *= 2 {
		from, to = to+1, to+step
	}
	for to = min(to, len(k.heads)); from < to; {
		if middle := (from + to) / 2; below(middle) {
			from = middle + 1
		} else {
			to = middle
		}
	}
	return from
}

// Clear leaves no keys.
func (k *Keys) Clear() { k.heads, k.bytes, k.ends = k.heads[:0], k.bytes[:0], k.ends[:0] }
