package column

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"

	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// The limits on the pages that an Encoder holds: for their dictionary, which must be written
// before them, and to repeat them.
const (
	heldChunkBytes     = 16 << 20
	repeatedChunkBytes = 8 << 20
)

func (e *Encoder) endPage() {
	if e.checkSize(e.size()); e.err == nil {
		e.writePage()
	}
	e.written += int64(e.rows)
	e.dropPage()
}

func (e *Encoder) dropPage() {
	if e.isHuge() {
		e.defs, e.reps, e.words, e.plain, e.page = nil, nil, nil, nil, nil
	}
	e.rows, e.values, e.rowStart = 0, 0, 0
	e.nulls, e.defs, e.reps, e.words, e.plain = e.nulls[:0], e.defs[:0], e.reps[:0], e.words[:0], e.plain[:0]
}

// isHuge reports whether a row has made the open page far larger than it should be.
func (e *Encoder) isHuge() bool {
	return e.size() > max(int(pqfile.SharedLimit), e.settings.PageBytes+2*maxPageLevels)
}

func (e *Encoder) writePage() {
	levels, encoding := max(e.rows, len(e.defs)), parquet.Encodings.Plain
	e.values += len(e.words)
	e.page = e.appendLevels(e.page[:0])
	entries := len(e.dictionary.words)
	numbered := e.numberValues()
	stats := e.pageStats(numbered)
	stats.Nulls = int64(levels - e.values)
	if numbered {
		width := max(bits.Len(uint(len(e.dictionary.words)-1)), 1)
		e.page, encoding = appendHybrid(append(e.page, byte(width)), e.codes, width), parquet.Encodings.PlainDict
	} else {
		e.page = append(e.appendPlain(e.page, e.words), e.plain...)
	}
	e.passOn()
	e.compress(levels, encoding, stats)
	if e.written == 0 && !numbered {
		e.compressing.Wait()
		e.plainRowBytes = float64(e.held.Size()) / float64(e.rows)
	}
	if e.dictionaryBytes() > e.settings.DictionaryBytes || e.keepsGrowing(entries) {
		e.endDictionary()
	}
}

// keepsGrowing reports whether a dictionary of numbers, which had so many entries before
// the page, is not worth its cost. Numbers from a fixed set soon stop being new. Where they
// go on, the codec makes plain pages about as small, in much less time.
func (e *Encoder) keepsGrowing(entries int) bool {
	const settledEntries = 16 << 10
	return e.hasWords && e.settings.Codec.Method == compress.Codecs.Zstd &&
		entries >= settledEntries && 5*(len(e.dictionary.words)-entries) > 2*e.values
}

// compress adds the page to the held ones. That takes about as long as filling a page, so
// it is done while the next is filled, unless the page is tiny or too large to have two of.
func (e *Encoder) compress(levels int, encoding parquet.Encoding, stats pqfile.Stats) {
	out, held, page, firstRow := e.out, e.held, e.page, e.written
	if len(page) < 16<<10 || cap(page) > 4<<20 {
		out.HoldPage(held, page, levels, encoding, firstRow, stats)
		return
	}
	var kept pqfile.Stats
	kept.Add(stats, e.order)
	e.page, e.otherPage = e.otherPage, e.page
	e.compressing.Go(func() { out.HoldPage(held, page, levels, encoding, firstRow, kept) })
}

// passOn writes the pages so far, unless there is a reason and the room to hold them.
func (e *Encoder) passOn() {
	e.compressing.Wait()
	if size := e.held.Size(); size > heldChunkBytes || e.repeated && size > repeatedChunkBytes {
		e.holding = false
		e.endDictionary()
	}
	if e.holding = e.holding && (e.numbering || e.repeated); !e.holding {
		e.err = e.out.WriteHeld(e.held)
		e.held.Reset()
	}
}

func (e *Encoder) appendLevels(page []byte) []byte {
	if e.maxRep > 0 {
		page = appendLevelRuns(page, e.reps, e.maxRep)
	}
	switch {
	case e.maxDef == 0:
		return page
	case len(e.defs) > 0:
		return appendLevelRuns(page, e.defs, e.maxDef)
	case len(e.nulls) == 0:
		return withLength(page, func(page []byte) []byte { return appendRepeated(page, 1, e.rows, 1) })
	}
	defs := sized(&e.codes, e.rows)
	for i := range defs {
		defs[i] = 1
	}
	for _, row := range e.nulls {
		defs[row] = 0
	}
	return appendLevelRuns(page, defs, 1)
}

func appendLevelRuns[T int16 | uint32](page []byte, levels []T, highest int16) []byte {
	return withLength(page, func(page []byte) []byte { return appendHybrid(page, levels, bits.Len(uint(highest))) })
}

func withLength(page []byte, add func([]byte) []byte) []byte {
	start := len(page)
	page = add(append(page, 0, 0, 0, 0))
	binary.LittleEndian.PutUint32(page[start:], uint32(len(page)-start-4))
	return page
}

// appendPlain encodes values that are words.
func (e *Encoder) appendPlain(page []byte, words []uint64) []byte {
	start, size := len(page), e.width*len(words)
	if e.physical == parquet.Types.Boolean {
		size = (len(words) + 7) / 8
	}
	page = append(page, make([]byte, size)...)
	switch out := page[start:]; e.width {
	case 8:
		for i, word := range words {
			binary.LittleEndian.PutUint64(out[8*i:], word)
		}
	case 4:
		for i, word := range words {
			binary.LittleEndian.PutUint32(out[4*i:], uint32(word))
		}
	default:
		for i, word := range words {
			out[i>>3] |= byte(word) << (i & 7)
		}
	}
	return page
}

// cut returns the plain encoding of the first of some values that are bytes, and the rest.
func (e *Encoder) cut(plain []byte) (first, rest []byte) {
	size := e.width
	if size == 0 {
		size = 4 + int(binary.LittleEndian.Uint32(plain))
	}
	return plain[:size], plain[size:]
}

// numberValues sets the codes of the page's values, if it is to use the dictionary.
func (e *Encoder) numberValues() bool {
	// A dictionary would hold two more copies of a huge value.
	if e.isHuge() {
		e.endDictionary()
	}
	if !e.numbering {
		return false
	}
	codes := sized(&e.codes, e.values)
	e.dictionary.numberWords(codes, e.words)
	var value []byte
	for i, rest := 0, e.plain; len(rest) > 0; i++ {
		value, rest = e.cut(rest)
		codes[i] = e.dictionary.number(value)
	}
	// As in parquet-mr, the first page decides for the chunk.
	if !e.hasDictionary {
		indexBytes := e.values * bits.Len(uint(len(e.dictionary.words))) / 8
		e.hasDictionary = e.dictionaryBytes()+indexBytes < len(e.plain)+e.width*len(e.words)
		e.numbering = e.hasDictionary
	}
	return e.numbering
}

func (e *Encoder) dictionaryBytes() int {
	if e.hasWords {
		return e.width * len(e.dictionary.words)
	}
	return len(e.dictionary.plain)
}

// endDictionary makes the remaining pages plain.
func (e *Encoder) endDictionary() {
	if e.numbering && e.hasDictionary {
		plain := e.dictionary.plain
		if e.hasWords {
			plain = e.appendPlain(plain[:0], e.dictionary.words)
			e.dictionary.plain = plain
		}
		e.compressing.Wait()
		e.out.HoldDictionary(e.held, plain, len(e.dictionary.words))
	}
	e.numbering = false
}

// pageStats returns bounds that are valid until the page is dropped.
func (e *Encoder) pageStats(numbered bool) pqfile.Stats {
	if e.values == 0 {
		return pqfile.Stats{}
	}
	switch e.order {
	case pqfile.NoOrder:
		return pqfile.Stats{Unbounded: true}
	case pqfile.DoubleOrder:
		return Values[float64](reinterpret[float64](e.words)).Stats()
	case pqfile.FloatOrder:
		floats := make(Values[float32], len(e.words))
		for i, word := range e.words {
			floats[i] = math.Float32frombits(uint32(word))
		}
		return floats.Stats()
	}
	if e.hasWords {
		low, high := int64(math.MaxInt64), int64(math.MinInt64)
		for _, word := range e.words {
			low, high = min(low, int64(word)), max(high, int64(word))
		}
		le := binary.LittleEndian
		return pqfile.Stats{Min: le.AppendUint64(nil, uint64(low))[:e.width], Max: le.AppendUint64(nil, uint64(high))[:e.width]}
	}
	return e.bytesStats(numbered)
}

func (e *Encoder) bytesStats(numbered bool) pqfile.Stats {
	b := byteBounds{decimal: e.order == pqfile.DecimalOrder}
	if e.width == 0 {
		b.skip = 4
	}
	if !numbered {
		var value []byte
		for rest := e.plain; len(rest) > 0; {
			value, rest = e.cut(rest)
			b.add(value)
		}
		return pqfile.Stats{Min: b.low, Max: b.high}
	}
	// Each entry is compared once for each page that has it.
	e.pages++
	e.lastPage = append(e.lastPage, make([]uint32, len(e.dictionary.words)-len(e.lastPage))...)
	for _, code := range e.codes {
		if e.lastPage[code] != e.pages {
			e.lastPage[code] = e.pages
			b.add(e.dictionary.entry(code))
		}
	}
	return pqfile.Stats{Min: b.low, Max: b.high}
}

// byteBounds finds the least and the greatest of some values.
type byteBounds struct {
	decimal bool
	// skip is the size of the length before each value.
	skip      int
	low, high []byte
	// lowHead and highHead are the first eight bytes, which settle most comparisons.
	lowHead, highHead uint64
}

// Head returns the first eight bytes of a value as a number that sorts as they do.
func Head(value []byte) uint64 {
	if len(value) >= 8 {
		return binary.BigEndian.Uint64(value)
	}
	var head uint64
	for i, c := range value {
		head |= uint64(c) << (56 - 8*i)
	}
	return head
}

func (b *byteBounds) add(value []byte) {
	value = value[b.skip:]
	head := Head(value)
	if b.decimal {
		head ^= 1 << 63
	}
	if b.low == nil || head < b.lowHead || head == b.lowHead && bytes.Compare(value, b.low) < 0 {
		b.low, b.lowHead = value, head
	}
	if b.high == nil || head > b.highHead || head == b.highHead && bytes.Compare(value, b.high) > 0 {
		b.high, b.highHead = value, head
	}
}
