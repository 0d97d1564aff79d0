package pqfile

import (
	"cmp"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet"
)

// HeldPages are compressed pages that wait in memory: for their dictionary, which must
// be written before them, or to be written again as another column.
type HeldPages struct {
	bodies     []byte
	dictionary *heldPage
	pages      []heldPage
}

type heldPage struct {
	page
	from, to int // in bodies
	firstRow int64
	stats    Stats
}

// Reset drops the pages, and keeps their buffer unless a huge page has grown it.
func (h *HeldPages) Reset() {
	if cap(h.bodies) > 3*int(SharedLimit) {
		h.bodies = nil
	}
	*h = HeldPages{bodies: h.bodies[:0], pages: h.pages[:0]}
}

// Size returns the compressed size of the pages.
func (h *HeldPages) Size() int { return len(h.bodies) }

// HoldPage compresses a data page of version 1, which starts at a row, and adds it to h.
func (w *PageWriter) HoldPage(h *HeldPages, plain []byte, values int, encoding parquet.Encoding, firstRow int64, stats Stats) {
	p := w.hold(h, dataPage, plain, values, encoding)
	p.firstRow = firstRow
	p.stats.Add(stats, w.order)
	h.pages = append(h.pages, p)
}

// HoldDictionary compresses the dictionary of the pages in h.
func (w *PageWriter) HoldDictionary(h *HeldPages, plain []byte, entries int) {
	h.dictionary = new(w.hold(h, dictionaryPage, plain, entries, parquet.Encodings.PlainDict))
}

func (w *PageWriter) hold(h *HeldPages, kind int32, plain []byte, values int, encoding parquet.Encoding) heldPage {
	// With this much room, the page is compressed in the place where it stays.
	h.grow(len(plain) + len(plain)/64 + 64)
	body, err := w.codec.compress(h.bodies[len(h.bodies):], plain)
	if err != nil {
		w.err = fmt.Errorf("compress a page: %w", err)
	}
	return h.keep(page{kind: kind, values: int32(values), encoding: encoding, plainSize: int32(len(plain))}, body)
}

// grow makes room for n bytes, in steps that leave less garbage than append's do.
func (h *HeldPages) grow(n int) {
	const maxStep = 4 << 20
	if size := len(h.bodies); size+n > cap(h.bodies) {
		h.bodies = append(make([]byte, 0, size+n+min(size, maxStep)), h.bodies...)
	}
}

func (h *HeldPages) keep(header page, body []byte) heldPage {
	from := len(h.bodies)
	h.grow(len(body))
	h.bodies = append(h.bodies, body...)
	return heldPage{page: header, from: from, to: len(h.bodies)}
}

// IsPlain reports whether the footer lists no encoding of values but PLAIN.
func (c *Chunk) IsPlain() bool {
	return c.encodings&^levelEncodings == setOf(parquet.Encodings.Plain)
}

// HoldChunk adds the pages of another file's flat chunk to h as they are, from a row on.
// The chunk must have Stats, which then stand for each page's. Unless all pages are of the
// kind that HoldPage makes without a dictionary, it adds none and returns false. That takes
// a checksum too, or damage that decoding would show could spread to a larger file.
func (w *PageWriter) HoldChunk(h *HeldPages, data *Window, c *Chunk, firstRow int64) (bool, error) {
	before, s, fits := *h, newScanner(data, c), true
	hasLevels := w.chunk.meta.Descr().MaxDefinitionLevel() > 0
	var plainSize int64
	for fits && s.scan() {
		p := &s.page
		// Only a lone page is known to have all of the chunk's nulls.
		fits = p.kind == dataPage && p.hasChecksum && p.encoding == parquet.Encodings.Plain && (!hasLevels || p.defEncoding == parquet.Encodings.RLE) &&
			p.values > 0 && (c.Stats.Nulls == 0 || int64(p.values) == c.Values)
		held := h.keep(page{kind: dataPage, values: p.values, encoding: p.encoding, plainSize: p.plainSize}, p.body)
		held.firstRow, held.stats = firstRow+s.values-int64(p.values), *c.Stats
		h.pages, plainSize = append(h.pages, held), plainSize+int64(len(p.whole)-len(p.body))+int64(p.plainSize)
	}
	// No checksum covers a header. If the sizes disagree, decoding shows which is wrong.
	if !fits || s.err != nil || plainSize != c.plainSize {
		*h = before
		return false, s.err
	}
	return true, nil
}

// WriteHeld appends the pages of h, which were compressed with the chunk's codec.
func (w *PageWriter) WriteHeld(h *HeldPages) error {
	write := func(p heldPage) {
		p.body = h.bodies[p.from:p.to]
		w.chunk.add(&p.page, p.encodeHeader(), p.firstRow)
	}
	if h.dictionary != nil {
		write(*h.dictionary)
	}
	for _, p := range h.pages {
		w.stats.Add(p.stats, w.order)
		w.pages = append(w.pages, p.stats.Shorten(w.order, indexBoundUnits))
		write(p)
	}
	return cmp.Or(w.err, w.chunk.file.err)
}
