package pqfile

import (
	"slices"

	"github.com/lakedredge/dredge/io/internal/thrift"
)

// Place is where a page of a chunk starts.
type Place struct {
	Offset int64
	// Values counts those of the pages before it, nulls included.
	Values int64
}

// Places lists the pages of a chunk but for its dictionary, and then the chunk's end.
// A reader that skips pages cannot count their values, so it holds each page that it
// reads against this list. The list comes from the page index, which is read through
// tail, if there is one and a value is a row. Otherwise it comes from the pages' headers.
func Places(data, tail *Window, c *Chunk, flat bool) ([]Place, error) {
	if flat {
		if places, err := indexedPlaces(tail, c); places != nil || err != nil {
			return places, err
		}
	}
	var places []Place
	s := newScanner(data, c)
	for end := c.Offset + c.Size; s.next < end; {
		header, err := s.readHeader(min(end-s.next, maxHeaderBytes))
		if err != nil {
			return nil, err
		}
		if s.page.kind != dictionaryPage {
			places = append(places, Place{s.next, s.values})
			s.values += int64(s.page.values)
		}
		s.next += header + int64(s.page.storedSize)
	}
	if s.values != c.Values || s.next != c.Offset+c.Size {
		return nil, Damaged("its pages hold %d values in %d bytes, the footer says %d in %d", s.values, s.next-c.Offset, c.Values, c.Size)
	}
	return append(places, Place{s.next, s.values}), nil
}

// indexedPlaces returns nil if the chunk has no index whose pages fill it.
func indexedPlaces(tail *Window, c *Chunk) ([]Place, error) {
	data, err := optionalIndex(tail, c.offsetIndex)
	if err != nil {
		return nil, err
	}
	pages, malformed := parseOffsetIndex(data)
	if malformed != nil || len(pages) == 0 || pages[0].firstRow != 0 || pages[0].offset < c.Offset {
		return nil, nil
	}
	places := make([]Place, len(pages)+1)
	places[len(pages)] = Place{c.Offset + c.Size, c.Values}
	for i := len(pages) - 1; i >= 0; i-- {
		p, next := pages[i], places[i+1]
		if p.size <= 0 || p.offset+int64(p.size) != next.Offset || p.firstRow >= next.Values {
			return nil, nil
		}
		places[i] = Place{p.offset, p.firstRow}
	}
	return places, nil
}

// optionalIndex returns nothing for an index that cannot be had, since the pages say the same.
func optionalIndex(tail *Window, at extent) ([]byte, error) {
	if at.size <= 0 || at.size > int64(SharedLimit) || at.offset < 0 || at.size > tail.size-at.offset {
		return nil, nil
	}
	return tail.Bytes(at.offset, at.size)
}

// Ceiling is an upper bound of the values in some rows of a chunk.
type Ceiling struct {
	// End is the row of the group after them.
	End int64
	Max []byte
}

// Ceilings returns upper bounds for the rows of a flat chunk: by page if its index has
// them, else one for the chunk, or none if its statistics cannot be believed.
func Ceilings(tail *Window, c *Chunk) ([]Ceiling, error) {
	if c.Stats == nil || c.Stats.Max == nil {
		return nil, nil
	}
	whole := []Ceiling{{c.Values, c.Stats.Max}}
	places, err := indexedPlaces(tail, c)
	if places == nil {
		return whole, err
	}
	data, err := optionalIndex(tail, c.columnIndex)
	if err != nil || !isColumnIndex(data, len(places)-1) {
		return whole, err
	}
	const maxima = 3
	var ceilings []Ceiling
	r := thrift.NewReader(data)
	for id := range r.Fields() {
		if id == maxima {
			for i := range r.Elements() {
				ceilings = append(ceilings, Ceiling{places[i+1].Values, slices.Clone(r.Binary())})
			}
		}
	}
	// A page of nulls has no bound.
	if r.Err() != nil || c.Stats.Nulls > 0 {
		return whole, nil
	}
	return ceilings, nil
}

// Seek makes a page of places the next that is read, after the dictionary if that has not
// been. The page before must have been read to its end.
func (r *PageReader) Seek(places []Place, page int) { r.places, r.wanted = places, page }

// Current returns the number in places of the page that is being read.
func (r *PageReader) Current() int { return r.wanted - 1 }

// Held returns about how much memory the reader and its decoder hold.
func (r *PageReader) Held() int64 {
	const dictionaryCopies = 3
	return int64(dictionaryCopies*cap(r.dictionary) + cap(r.data) + 4*(cap(r.prefixes)+cap(r.suffixes)))
}

// scan reads the next page that is wanted.
func (r *PageReader) scan() bool {
	s := &r.scanner
	if r.places == nil {
		return s.scan()
	}
	if s.next < r.places[0].Offset {
		if !s.scan() {
			return false
		}
		if s.page.kind != dictionaryPage || s.next != r.places[0].Offset {
			r.err = Damaged("its page index does not match its pages")
		}
		return r.err == nil
	}
	s.next, s.values = r.places[r.wanted].Offset, r.places[r.wanted].Values
	if !s.scan() {
		return false
	}
	if r.wanted++; (Place{s.next, s.values}) != r.places[r.wanted] {
		r.err = Damaged("its page index does not match the page at offset %d", s.page.offset)
	}
	return r.err == nil
}
