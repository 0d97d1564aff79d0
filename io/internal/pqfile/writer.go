package pqfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

const (
	writeBuffer = 64 << 10
	// chunkHeldBytes is about what arrow-go's description of a chunk takes in memory.
	chunkHeldBytes = 700
	// maxHeldBytes and maxGroups are where a file is full whatever its size. The
	// first also keeps the footer under MaxFooterBytes.
	maxHeldBytes = 32 << 20
	maxGroups    = 30_000
)

// Writer streams a file, one column chunk after another. Only the footer and
// the page indexes stay in memory.
type Writer struct {
	// BufferLimit binds the encoders that fill the pages.
	BufferLimit BufferLimit

	out    *bufio.Writer
	size   int64
	err    error // the first failure of out
	schema *schema.Schema
	footer *metadata.FileMetaDataBuilder
	group  *metadata.RowGroupMetaDataBuilder

	indexes   [][]pageIndex // by row group and column
	rows      int64
	groupRows int64
	stats     []Stats
	heldBytes int
}

// pageIndex is the encoded page index of a chunk. Either part may be nil.
type pageIndex struct{ column, offset []byte }

// NewWriter starts a file.
func NewWriter(out io.Writer, s *schema.Schema, bufferLimit BufferLimit) *Writer {
	props := parquet.NewWriterProperties(parquet.WithVersion(parquet.V1_0), parquet.WithCreatedBy(createdBy))
	w := &Writer{
		BufferLimit: bufferLimit,
		out:         bufio.NewWriterSize(out, writeBuffer),
		schema:      s,
		footer:      metadata.NewFileMetadataBuilder(s, props, nil),
		stats:       make([]Stats, s.NumColumns()),
	}
	w.write([]byte(Magic))
	return w
}

// Size returns the number of bytes written.
func (w *Writer) Size() int64 { return w.size }

// Rows returns the number of rows in the finished row groups.
func (w *Writer) Rows() int64 { return w.rows }

// Stats returns the statistics of a column over the whole file.
func (w *Writer) Stats(column int) Stats { return w.stats[column] }

// Err returns the first failure to write.
func (w *Writer) Err() error { return w.err }

// Full reports whether the footer is as large as it should get.
func (w *Writer) Full() bool { return w.heldBytes >= maxHeldBytes || len(w.indexes) >= maxGroups }

func (w *Writer) write(data []byte) {
	if w.err == nil {
		_, w.err = w.out.Write(data)
	}
	w.size += int64(len(data))
}

// StartGroup starts a row group. Each column must follow, in order.
func (w *Writer) StartGroup(rows int64) {
	w.group, w.groupRows = w.footer.AppendRowGroup(), rows
	w.group.SetNumRows(int(rows))
	w.indexes = append(w.indexes, make([]pageIndex, 0, w.schema.NumColumns()))
}

// EndGroup finishes the row group.
func (w *Writer) EndGroup() error {
	ordinal := len(w.indexes) - 1
	// Skipping pages needs the offsets of every column.
	if indexes := w.indexes[ordinal]; slices.ContainsFunc(indexes, func(i pageIndex) bool { return i.offset == nil }) {
		clear(indexes)
	}
	w.rows += w.groupRows
	if err := w.group.Finish(0, int16(ordinal)); err != nil {
		return fmt.Errorf("finish a row group: %w", err)
	}
	return w.err
}

// Close writes the page indexes and the footer.
func (w *Writer) Close() error {
	err := w.footer.SetPageIndexLocation(metadata.PageIndexLocation{
		ColIndexLocation:    w.writeIndexes(func(i pageIndex) []byte { return i.column }),
		OffsetIndexLocation: w.writeIndexes(func(i pageIndex) []byte { return i.offset }),
	})
	if err != nil {
		return fmt.Errorf("record the page indexes: %w", err)
	}
	meta, err := w.footer.Finish()
	if err != nil {
		return fmt.Errorf("build the footer: %w", err)
	}
	var footer bytes.Buffer
	if _, err := meta.WriteTo(&footer, nil); err != nil {
		return fmt.Errorf("encode the footer: %w", err)
	}
	w.write(footer.Bytes())
	w.write(append(binary.LittleEndian.AppendUint32(nil, uint32(footer.Len())), Magic...))
	if w.err == nil {
		w.err = w.out.Flush()
	}
	return w.err
}

func (w *Writer) writeIndexes(part func(pageIndex) []byte) map[uint64][]*metadata.IndexLocation {
	locations := make(map[uint64][]*metadata.IndexLocation, len(w.indexes))
	for g, indexes := range w.indexes {
		group := make([]*metadata.IndexLocation, len(indexes))
		for i, index := range indexes {
			if data := part(index); data != nil {
				group[i] = &metadata.IndexLocation{Offset: w.size, Length: int32(len(data))}
				w.write(data)
			}
		}
		locations[uint64(g)] = group
	}
	return locations
}
