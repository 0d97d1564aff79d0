package column

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/parquet"

	"github.com/lakedredge/dredge/internal/scratch"
)

// spoolBytes is how much a spool holds in memory while it is written, and again while it is read.
const spoolBytes = 4 << 20

// levelHeader is a level's two numbers, and the length of its value.
const levelHeader = 2 + 2 + 4

// spool holds the levels and values of several columns, which are all written and then all
// read, in any order among each other. So columns that Parquet takes one by one can be
// worked on together in bounded memory.
type spool struct {
	columns []spooled
	held    int
	file    scratch.Buffer
	err     error
}

type spooled struct {
	// The column is the extents of the file, and then data.
	extents [][2]int64
	data    []byte
	// Once reading has begun, data is what has been read ahead, and rest the remainder.
	rest   io.Reader
	unread int64
}

func (s *spool) reset(columns int) {
	s.file.Reset()
	s.columns, s.held, s.err = make([]spooled, columns), 0, nil
}

func (s *spool) failure() error { return cmp.Or(s.file.Err(), s.err) }

// Put implements variant.Sink.
func (s *spool) Put(column int, def, rep int16, value []byte) {
	c := &s.columns[column]
	header := uint64(uint16(def)) | uint64(uint16(rep))<<16 | uint64(len(value))<<32
	c.data = append(binary.LittleEndian.AppendUint64(c.data, header), value...)
	if s.held += levelHeader + len(value); s.held > spoolBytes {
		s.flush()
	}
}

func (s *spool) flush() {
	for i := range s.columns {
		if c := &s.columns[i]; len(c.data) > 0 {
			from := s.file.Size()
			s.file.Append(c.data)
			c.extents, c.unread, c.data = append(c.extents, [2]int64{from, s.file.Size()}), c.unread+int64(len(c.data)), nil
		}
	}
	s.held = 0
}

// putBatch stores each value in Parquet's plain encoding, without a length.
func (s *spool) putBatch(column int, b *Block, physical parquet.Type, maxDef int16) {
	var word [8]byte
	width := physical.ByteSize()
	for i, def := range b.Defs {
		switch {
		case def != maxDef:
			s.Put(column, def, b.Reps[i], nil)
		case HasWords(physical):
			binary.LittleEndian.PutUint64(word[:], b.Words[i])
			s.Put(column, def, b.Reps[i], word[:width])
		default:
			s.Put(column, def, b.Reps[i], b.Bytes[i])
		}
	}
}

// ahead reports whether a column's next n bytes are in its data. It overwrites no value.
func (s *spool) ahead(c *spooled, n int) bool {
	if c.extents != nil {
		var parts []io.Reader
		for _, e := range c.extents {
			parts = append(parts, s.file.Section(e[0], e[1]))
		}
		c.rest, c.unread = io.MultiReader(append(parts, bytes.NewReader(c.data))...), c.unread+int64(len(c.data))
		c.extents, c.data = nil, nil
	}
	if len(c.data) < n && c.unread > 0 && s.failure() == nil {
		more := min(int64(max(n-len(c.data), spoolBytes/len(s.columns))), c.unread)
		data := make([]byte, int64(len(c.data))+more)
		if _, err := io.ReadFull(c.rest, data[copy(data, c.data):]); err != nil {
			s.err = fmt.Errorf("read a scratch file: %w", err)
			return false
		}
		c.data, c.unread = data, c.unread-more
	}
	return len(c.data) >= n
}

// Peek implements variant.Source. After a failure, the columns seem to end.
func (s *spool) Peek(column int) (def, rep int16) {
	c := &s.columns[column]
	if (c.extents != nil || len(c.data) < levelHeader) && !s.ahead(c, levelHeader) {
		return -1, -1
	}
	return int16(binary.LittleEndian.Uint16(c.data)), int16(binary.LittleEndian.Uint16(c.data[2:]))
}

// Take implements variant.Source. It must follow a Peek that found a level.
func (s *spool) Take(column int) []byte {
	c := &s.columns[column]
	size := levelHeader + int(binary.LittleEndian.Uint32(c.data[4:]))
	if len(c.data) < size && !s.ahead(c, size) {
		c.data = nil
		return make([]byte, size-levelHeader) // The caller learns of the failure at the end.
	}
	value := c.data[levelHeader:size:size]
	if c.data = c.data[size:]; size > spoolBytes/len(s.columns) && c.rest != nil {
		c.data = bytes.Clone(c.data) // A large value is let go.
	}
	return value
}
