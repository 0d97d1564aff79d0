// Package indexing builds the file index of a finished data file, in Paimon's container,
// from the values that the file holds. So it does not matter how the file was written,
// and the positions in a bitmap are those that a reader finds.
package indexing

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"unicode/utf16"

	"github.com/lakedredge/dredge/internal/fileindex"
	"github.com/lakedredge/dredge/internal/scratch"
	"github.com/lakedredge/dredge/io/internal/pqfile"
)

const (
	magic   = 1493475289347502
	version = 1
	// bufferBytes is how much of each part of an index stays in memory.
	bufferBytes = 4 << 20
)

var be = binary.BigEndian

// builder makes one index.
type builder interface {
	// add is called for each value of a row, in order, or once with ok false if it has none.
	add(row int64, v value, ok bool) error
	// finish appends the index to out.
	finish(ctx context.Context, rows int64, out *scratch.Buffer) error
	close()
}

// Container is the indexes of one data file. It must be closed.
type Container struct {
	header []byte
	body   scratch.Buffer
}

// Build builds indexes, which are sorted by name, one at a time.
func Build(ctx context.Context, file *File, indexes []fileindex.Index) (*Container, error) {
	c := &Container{body: scratch.Buffer{Memory: bufferBytes}}
	ends := make([]int64, len(indexes))
	for i := range indexes {
		if err := c.add(ctx, file, &indexes[i]); err != nil {
			c.Close()
			return nil, fmt.Errorf("build the %s index of %q: %w", indexes[i].Kind, indexes[i].Name, err)
		}
		ends[i] = c.body.Size()
	}
	// The header holds its own length, on which that does not depend.
	c.header = header(indexes, ends, int64(len(header(indexes, ends, 0))))
	if c.Size() > math.MaxInt32 {
		c.Close()
		return nil, pqfile.Unsupported("the indexes of a new file take %d bytes, and Paimon's limit is 2 GiB; lower target-file-size", c.Size())
	}
	return c, nil
}

func (c *Container) add(ctx context.Context, file *File, index *fileindex.Index) error {
	var b builder
	if index.Kind == fileindex.Bloom {
		b = newBloom(index)
	} else {
		b = newBitmap(index, runBytes)
	}
	defer b.close()
	if err := file.scan(ctx, index, b); err != nil {
		return err
	}
	return cmp.Or(b.finish(ctx, file.rows(), &c.body), c.body.Err())
}

// header is given where each index ends in the body.
func header(indexes []fileindex.Index, ends []int64, size int64) []byte {
	counts := map[string]uint32{}
	for _, index := range indexes {
		counts[index.Name]++
	}
	h := be.AppendUint32(be.AppendUint64(nil, magic), version)
	h = be.AppendUint32(be.AppendUint32(h, uint32(size)), uint32(len(counts)))
	var start int64
	for i, index := range indexes {
		if i == 0 || index.Name != indexes[i-1].Name {
			h = be.AppendUint32(appendName(h, index.Name), counts[index.Name])
		}
		h = be.AppendUint32(be.AppendUint32(appendName(h, index.Kind), uint32(size+start)), uint32(ends[i]-start))
		start = ends[i]
	}
	return be.AppendUint32(h, 0) // the length of what later versions may add
}

// appendName writes text as Java's DataOutput does, which differs from UTF-8 in NUL and in
// the characters above U+FFFF.
func appendName(to []byte, name string) []byte {
	var text []byte
	for _, unit := range utf16.Encode([]rune(name)) {
		switch {
		case unit > 0 && unit < 0x80:
			text = append(text, byte(unit))
		case unit < 0x800:
			text = append(text, 0xc0|byte(unit>>6), 0x80|byte(unit&0x3f))
		default:
			text = append(text, 0xe0|byte(unit>>12), 0x80|byte(unit>>6&0x3f), 0x80|byte(unit&0x3f))
		}
	}
	return append(be.AppendUint16(to, uint16(len(text))), text...)
}

// Size returns the number of bytes that WriteTo writes.
func (c *Container) Size() int64 { return int64(len(c.header)) + c.body.Size() }

// WriteTo writes the container.
func (c *Container) WriteTo(w io.Writer) (int64, error) {
	n, err := w.Write(c.header)
	if err != nil {
		return int64(n), err
	}
	rest, err := c.body.WriteTo(w)
	return int64(n) + rest, err
}

// Close removes any scratch file.
func (c *Container) Close() { c.body.Reset() }
