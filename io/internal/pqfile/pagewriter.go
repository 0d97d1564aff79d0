package pqfile

import (
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// PageWriter compresses and writes the pages of one column chunk. It adds checksums,
// and builds the page index from statistics that the caller gives.
type PageWriter struct {
	chunk chunkWriter
	codec Codec
	order Order
	pages []Stats
	stats Stats
	err   error
}

// NextColumn starts the next column of the row group.
func (w *Writer) NextColumn(codec Codec) *PageWriter {
	chunk := w.startChunk(codec.Method)
	return &PageWriter{chunk: chunk, codec: codec, order: OrderOf(chunk.meta.Descr())}
}

// Column returns the column that is being written.
func (w *PageWriter) Column() *schema.Column { return w.chunk.meta.Descr() }

// Close finishes the chunk.
func (w *PageWriter) Close() error {
	index := pageIndex{offset: encodeOffsetIndex(w.chunk.pages)}
	if w.order != NoOrder {
		index.column = encodeColumnIndex(w.pages)
	}
	return w.chunk.finish(w.stats, index)
}
