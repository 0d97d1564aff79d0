package pqfile

import (
	"cmp"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// PageReader feeds checked pages to arrow-go's column readers. It keeps its
// buffers from one chunk to the next, which is most of the cost of a small file.
type PageReader struct {
	// The methods that seek and reset are not used by a column reader that
	// reads from start to end.
	file.PageReader

	scanner          scanner
	column           *schema.Column
	current          file.Page
	dictionary, data []byte
	// longest is the size of the largest value that decoding the page must build.
	longest int
	// prefixes and suffixes are the lengths in a page of DELTA_BYTE_ARRAY.
	prefixes, suffixes []int32
	err                error
	// places is nil unless the reader seeks. Of its pages, wanted is the next to read.
	places []Place
	wanted int
}

// Open starts on a chunk.
func (r *PageReader) Open(w *Window, c *Chunk, column *schema.Column) {
	r.release()
	r.scanner, r.column, r.err, r.places = newScanner(w, c), column, nil, nil
}

// levelBuffers is required by arrow-go, which draws on it only to skip rows.
var levelBuffers = sync.Pool{New: func() any { return memory.NewResizableBuffer(memory.DefaultAllocator) }}

// Decoder starts on a chunk, and returns the column reader that takes its pages.
func (r *PageReader) Decoder(w *Window, c *Chunk, column *schema.Column) file.ColumnChunkReader {
	r.Open(w, c, column)
	//nolint:staticcheck // Deprecated, but the only way to decode pages whose checksums and sizes we check.
	return file.NewColumnReader(column, r, memory.DefaultAllocator, &levelBuffers)
}

// Next decompresses the next page, and returns false at the end or on an error.
func (r *PageReader) Next() bool {
	r.release()
	for r.err == nil && r.scan() {
		// A column reader would take an empty data page for the end.
		if p := &r.scanner.page; p.values > 0 || p.kind == dictionaryPage {
			r.current, r.err = r.unpack(p)
			p.whole, p.body = nil, nil
			return r.err == nil
		}
	}
	return false
}

// Page returns the current page.
func (r *PageReader) Page() file.Page { return r.current }

// Batch returns how many of the current page's values to decode at once, up to
// most. A small page can stand for gigabytes of values that share a prefix.
func (r *PageReader) Batch(most int) int {
	const batchBytes = 2 << 20
	return min(most, max(batchBytes/max(r.longest, 1), 1))
}

// Err returns what stopped Next, or nil if it was the end of the chunk.
func (r *PageReader) Err() error { return cmp.Or(r.err, r.scanner.err) }

// GetDictionaryPage returns nothing: Next delivers the dictionary in its turn.
func (r *PageReader) GetDictionaryPage() (*file.DictionaryPage, error) { return nil, nil }

// Close lets go of the chunk.
func (r *PageReader) Close() error {
	r.release()
	r.scanner, r.places = scanner{}, nil
	if cap(r.dictionary)+cap(r.data) > 3*int(SharedLimit) {
		r.dictionary, r.data = nil, nil
	}
	return nil
}

func (r *PageReader) release() {
	if r.current != nil {
		r.current.Release()
		r.current = nil
	}
}

func (r *PageReader) unpack(p *page) (file.Page, error) {
	if p.plainSize > MaxPageBytes {
		return nil, tooLarge(int64(p.plainSize))
	}
	buffer := &r.data
	if p.kind == dictionaryPage {
		buffer = &r.dictionary
	}
	if err := r.scanner.window.bufferLimit.Check(int64(p.plainSize)); err != nil {
		return nil, err
	}
	if size := int(p.plainSize) + zstdSlack; size > cap(*buffer) {
		*buffer = nil // The old one may be collected to make room.
		*buffer = make([]byte, size, size+min(size/4, 1<<20))
	}
	*buffer = (*buffer)[:p.plainSize]
	if err := r.inflate(*buffer, p); err != nil {
		return nil, err
	}
	if err := r.prepare(p, buffer); err != nil {
		return nil, err
	}
	// Without spare capacity, a decoder cannot reach an earlier page's bytes.
	plain := memory.NewBufferBytes(slices.Clip(*buffer))
	switch p.kind {
	case dictionaryPage:
		return file.NewDictionaryPage(plain, p.values, p.encoding), nil
	case dataPage:
		return file.NewDataPageV1(plain, p.values, p.encoding, p.defEncoding, p.repEncoding, p.plainSize), nil
	}
	return file.NewDataPageV2(plain, p.values, p.nulls, p.rows, p.encoding, p.defBytes, p.repBytes, p.plainSize, false), nil
}

// inflate decompresses a page. Version 2 leaves the levels uncompressed.
func (r *PageReader) inflate(dst []byte, p *page) error {
	levels := copy(dst, p.body[:p.defBytes+p.repBytes])
	if levels == len(dst) {
		return nil
	}
	method := r.scanner.chunk.Codec
	if p.uncompressed {
		method = compress.Codecs.Uncompressed
	}
	return decompress(method, dst[levels:], p.body[levels:])
}
