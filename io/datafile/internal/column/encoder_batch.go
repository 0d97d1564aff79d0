package column

import (
	"cmp"

	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// write adds a batch. A row that is too large fails here, and not when its page ends, so
// that the caller knows which input holds it.
func (e *Encoder) write(b batch) error {
	words, values := e.batches.convert(b.values)
	switch {
	case e.isNested():
		e.writeNested(b, words, values)
	case e.hasWords:
		e.writeWords(b.defs, words)
	default:
		e.writeBytes(b.defs, values)
	}
	return cmp.Or(e.err, e.bufferLimit.Check(2*int64(e.size())))
}

func (e *Encoder) writeWords(defs []int16, words []uint64) {
	for dense := len(defs) == len(words); len(defs) > 0; {
		if e.rows >= e.pageRows {
			e.endPage()
		}
		rows, nulls := min(len(defs), e.pageRows-e.rows), len(e.nulls)
		for i := 0; i < rows && !dense; i++ {
			if defs[i] != e.maxDef {
				e.nulls = append(e.nulls, int32(e.rows+i))
			}
		}
		n := rows - (len(e.nulls) - nulls)
		e.words, e.rows = append(e.words, words[:n]...), e.rows+rows
		defs, words = defs[rows:], words[n:]
	}
}

func (e *Encoder) writeBytes(defs []int16, values [][]byte) {
	for _, def := range defs {
		if e.rows >= e.pageRows || len(e.plain) >= e.settings.PageBytes {
			if e.endPage(); e.err != nil {
				return
			}
		}
		if def != e.maxDef {
			e.nulls = append(e.nulls, int32(e.rows))
		} else if value := values[0]; len(value) <= largeValueBytes || e.startLargeValue(value) {
			e.appendValue(value)
			values = values[1:]
		} else {
			return
		}
		e.rows++
	}
}

// largeValueBytes is the size above which a value starts a page, so that whether it is
// within the limits does not depend on the values before it.
const largeValueBytes = 1 << 20

func (e *Encoder) startLargeValue(value []byte) bool {
	if e.rows > 0 {
		e.endPage()
	}
	return e.reserve(0, len(value))
}

func (e *Encoder) writeNested(b batch, words []uint64, values [][]byte) {
	for i, def := range b.defs {
		if b.reps[i] == 0 {
			if e.rows >= e.pageRows || len(e.plain) >= e.settings.PageBytes || e.hasFullLevels() {
				e.endPage()
			}
			e.rows, e.rowStart = e.rows+1, e.size()
		}
		e.defs, e.reps = append(e.defs, def), append(e.reps, b.reps[i])
		switch {
		case def != e.maxDef:
		case e.hasWords:
			e.words, words = append(e.words, words[0]), words[1:]
		// A small dictionary can stand for a row of any size.
		case len(e.plain)+len(values[0]) <= e.settings.PageBytes || e.reserve(e.rowStart, len(values[0])):
			e.appendValue(values[0])
			values = values[1:]
		default:
			return
		}
	}
	e.reserve(e.rowStart, 0)
}

// reserve reports whether the last row, before which the page had a size, may grow by a value.
func (e *Encoder) reserve(rowStart, valueBytes int) bool {
	const lengthBytes = 4
	size := e.size() + lengthBytes + valueBytes
	if size-rowStart > pqfile.MaxRowBytes {
		e.err = cmp.Or(e.err, errRowTooLarge)
	}
	e.checkSize(size)
	return e.err == nil
}
