package column

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/apache/arrow-go/v18/parquet"

	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// maxPageLevels ends a page of long collections of nulls.
const maxPageLevels = 1 << 20

var errRowTooLarge = pqfile.Unsupported("a row needs a page of more than %d bytes", pqfile.MaxRowBytes)

// Settings says how a column is written.
type Settings struct {
	Codec           pqfile.Codec
	Dictionary      bool
	DictionaryBytes int
	PageBytes       int
	PageRows        int
}

// Encoder writes one column chunk after another, in pages that start at a row. It takes
// the batches of a [Reader], or rows of blocks, even one at a time.
type Encoder struct {
	settings       Settings
	bufferLimit    pqfile.BufferLimit
	out            *pqfile.PageWriter
	physical       parquet.Type
	order          pqfile.Order
	maxDef, maxRep int16
	// width is the size of a plain value, or 0 for one that starts with its length.
	width    int
	hasWords bool
	pageRows int

	held *pqfile.HeldPages
	// holding says that no page has been written yet.
	holding, repeated bool
	// numbering says that the open page is to use the dictionary.
	numbering, hasDictionary bool
	dictionary               interner
	written                  int64 // rows in finished pages
	plainRowBytes            float64
	err                      error

	// The open page. A flat column has the places of its nulls, and any other its levels.
	rows, values int
	nulls        []int32
	defs, reps   []int16
	words        []uint64
	plain        []byte
	// rowStart is the size that it had before its last row, if that came in batches.
	rowStart int

	batches         converter
	codes, lastPage []uint32
	pages           uint32
	// otherPage is the one that is being compressed. Until that ends, held and out are not touched.
	page, otherPage []byte
	compressing     sync.WaitGroup
}

// Start starts the next column of a row group. Pages wait in held for their dictionary. If
// the chunk is to be repeated, all do while they fit.
func (e *Encoder) Start(out *pqfile.Writer, s Settings, held *pqfile.HeldPages, repeated bool) {
	// The last chunk may have been given up halfway.
	e.compressing.Wait()
	e.dropPage()
	e.repeated = repeated
	e.settings, e.bufferLimit, e.out, e.held = s, out.BufferLimit, out.NextColumn(s.Codec), held
	column := e.out.Column()
	e.physical, e.order = column.PhysicalType(), pqfile.OrderOf(column)
	e.maxDef, e.maxRep = column.MaxDefinitionLevel(), column.MaxRepetitionLevel()
	e.hasWords, e.pageRows = HasWords(e.physical), s.PageRows
	switch e.physical {
	case parquet.Types.ByteArray:
		e.width = 0
	case parquet.Types.FixedLenByteArray:
		e.width = column.TypeLength()
	default:
		e.width = e.physical.ByteSize()
	}
	if e.hasWords {
		e.pageRows = min(s.PageRows, max(s.PageBytes/e.width, 1))
	}
	// Java writes wide decimals without a dictionary, and Paimon 1.x loses rows
	// when it looks a filter's value up in one.
	e.numbering = s.Dictionary && e.physical != parquet.Types.FixedLenByteArray && e.physical != parquet.Types.Boolean
	e.holding, e.hasDictionary, e.written, e.err, e.lastPage = true, false, 0, nil, e.lastPage[:0]
	e.plainRowBytes = 0
	held.Reset()
	e.dictionary.reset()
}

// Err returns the first failure. After one, rows are dropped.
func (e *Encoder) Err() error { return e.err }

// Append adds n rows of a block, from the one given.
func (e *Encoder) Append(b *Block, row, n int) {
	for n > 0 {
		if e.rows >= e.pageRows || len(e.plain) >= e.settings.PageBytes {
			e.endPage()
		}
		taken := min(n, e.pageRows-e.rows)
		switch {
		case e.isNested():
			taken = 1
			e.appendNested(b, row)
		case !e.hasWords:
			taken = e.appendBytes(b, row, taken)
		case !b.Dense:
			e.appendWords(b, row, taken)
		case taken == 1:
			e.words = append(e.words, b.Words[row])
		default:
			e.words = append(e.words, b.Words[row:row+taken]...)
		}
		e.rows, row, n = e.rows+taken, row+taken, n-taken
	}
}

// PlainRowBytes returns what a row takes in the chunk's first page, once compressed. It is 0
// until that page has ended, and if the page uses a dictionary.
func (e *Encoder) PlainRowBytes() float64 { return e.plainRowBytes }

// AppendChunk adds a row group's rows by copying the pages of a flat column, which spares
// decoding and compressing them. It returns false if the rows have to go through Append.
func (e *Encoder) AppendChunk(m *Mapping, group *pqfile.Group, data *pqfile.Window) (copied bool, err error) {
	chunk := m.CopySource(group, e.settings.Codec)
	if chunk == nil || !chunk.IsPlain() || e.maxRep > 0 || chunk.Values != group.Rows || e.numbering && e.hasDictionary {
		return false, nil
	}
	if e.rows > 0 {
		e.endPage()
	}
	// Readers take no page with a dictionary after one without.
	if e.err != nil || e.numbering && e.hasDictionary {
		return false, nil
	}
	e.passOn()
	if copied, err = e.out.HoldChunk(e.held, data, chunk, e.written); copied {
		e.numbering, e.written = false, e.written+group.Rows
	}
	return copied, err
}

func (e *Encoder) appendWords(b *Block, row, n int) {
	words, defs := e.words, b.Defs[row:row+n]
	for i, word := range b.Words[row : row+n] {
		if defs[i] == e.maxDef {
			words = append(words, word)
		} else {
			e.nulls = append(e.nulls, int32(e.rows+i))
		}
	}
	e.words = words
}

// appendBytes stops when the page is full, and returns how many rows it took.
func (e *Encoder) appendBytes(b *Block, row, n int) int {
	for i, value := range b.Bytes[row : row+n] {
		if !b.Dense && b.Defs[row+i] != e.maxDef {
			e.nulls = append(e.nulls, int32(e.rows+i))
		} else if e.appendValue(value); len(e.plain) >= e.settings.PageBytes {
			return i + 1
		}
	}
	return n
}

func (e *Encoder) appendValue(value []byte) {
	if e.width == 0 {
		e.plain = binary.LittleEndian.AppendUint32(e.plain, uint32(len(value)))
	}
	e.plain = append(e.plain, value...)
	e.values++
}

func (e *Encoder) isNested() bool { return e.maxDef > 1 || e.maxRep > 0 }

// hasFullLevels reports whether the levels or the words of a nested column end its page.
func (e *Encoder) hasFullLevels() bool {
	return len(e.defs) >= maxPageLevels || len(e.words)*e.width >= e.settings.PageBytes
}

func (e *Encoder) appendNested(b *Block, row int) {
	if e.hasFullLevels() {
		e.endPage()
	}
	from, to := b.Levels(row)
	for i := from; i < to && e.err == nil; i++ {
		def, rep := e.maxDef, int16(0)
		if !b.Dense {
			def, rep = b.Defs[i], b.Reps[i]
		}
		e.defs, e.reps = append(e.defs, def), append(e.reps, rep)
		switch {
		case def != e.maxDef:
		case e.hasWords:
			e.words = append(e.words, b.Words[i])
		default:
			// A small dictionary can stand for a row of any size.
			e.appendValue(b.Bytes[i])
			e.checkSize(e.size())
		}
	}
}

// size is what the open page counts for against the limits. A boolean counts as an INT32,
// since it is held in as much memory.
func (e *Encoder) size() int { return len(e.plain) + len(e.words)*max(e.width, 4) + len(e.defs) }

func (e *Encoder) checkSize(size int) {
	if size <= e.settings.PageBytes {
		return
	}
	if size > min(pqfile.MaxRowBytes+e.settings.PageBytes, pqfile.MaxPageBytes-1<<20) {
		e.err = cmp.Or(e.err, errRowTooLarge)
	}
	// Encoding holds twice the buffers that decoding does.
	e.err = cmp.Or(e.err, e.bufferLimit.Check(2*int64(size)))
}

// Close finishes the chunk, which must hold so many rows. It reports whether the held
// pages are the whole chunk, which [Repeat] can then write again.
func (e *Encoder) Close(rows int64) (whole bool, err error) {
	if e.rows > 0 {
		e.endPage()
	}
	e.endDictionary()
	e.compressing.Wait()
	if e.err == nil && e.written != rows {
		e.err = fmt.Errorf("wrote %d rows instead of %d", e.written, rows)
	}
	if e.err != nil {
		return false, e.err
	}
	return e.holding, closeHeld(e.out, e.held)
}

// Repeat writes a whole chunk again, as the next column of a row group.
func Repeat(out *pqfile.Writer, codec pqfile.Codec, held *pqfile.HeldPages) error {
	return closeHeld(out.NextColumn(codec), held)
}

func closeHeld(out *pqfile.PageWriter, held *pqfile.HeldPages) error {
	if err := out.WriteHeld(held); err != nil {
		return err
	}
	return out.Close()
}
