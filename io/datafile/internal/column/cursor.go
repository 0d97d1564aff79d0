package column

import (
	"bytes"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// File is an input that cursors read.
type File struct {
	// Tail is a window on the file, through which its page indexes are read.
	Tail   *pqfile.Window
	Groups []pqfile.Group
	// Starts has the first row of each group, and then the number of rows.
	Starts []int64
}

// NewFile describes a file whose footer has been read.
func NewFile(tail *pqfile.Window, groups []pqfile.Group) *File {
	f := &File{Tail: tail, Groups: groups, Starts: make([]int64, len(groups)+1)}
	for g, group := range groups {
		f.Starts[g+1] = f.Starts[g] + group.Rows
	}
	return f
}

// GroupOf returns the row group that holds a row.
func (f *File) GroupOf(row int64) int {
	next, _ := slices.BinarySearch(f.Starts, row+1)
	return next - 1
}

// Cursor reads the rows of one column of a file, as the output has that column. It is
// fastest going forward, and passes over the pages that hold no row that is asked for.
type Cursor struct {
	// Block has Rows rows of one row group, from the file's row First. It is valid until
	// the next call.
	Block
	First int64
	Rows  int
	// ReadBytes is about how much of the file to read at once.
	ReadBytes int64
	// Lasting says that the cursor is seldom released, and so takes over no large buffers.
	Lasting bool

	pool    *Pool
	file    *File
	mapping *Mapping
	to      *schema.Column
	decoder *decoder

	group  int
	places []pqfile.Place
	// seen has the pages of a repeated column that have been reached.
	seen []pageStart
}

// pageStart says how many rows of the group start before a page.
type pageStart struct {
	page int
	rows int64
}

// Cursor returns a cursor on the rows that a mapping gives for a column of the output.
func (p *Pool) Cursor(f *File, m *Mapping, to *schema.Column) *Cursor {
	return &Cursor{pool: p, file: f, mapping: m, to: to, group: -1}
}

// At returns the place in Block of a row of the file, after reading it if need be.
func (c *Cursor) At(row int64) (int, error) {
	if i := row - c.First; uint64(i) < uint64(c.Rows) {
		return int(i), nil
	}
	return c.load(row)
}

// Release gives up the cursor's buffers. It can still be used, at the cost of reading
// its dictionary and a page again.
func (c *Cursor) Release() {
	if c.decoder != nil {
		c.pool.give(c.decoder)
	}
	c.Block, c.Rows, c.decoder = Block{}, 0, nil
}

func (c *Cursor) load(row int64) (_ int, err error) {
	if c.group < 0 || row < c.file.Starts[c.group] || row >= c.file.Starts[c.group+1] {
		c.Release()
		c.group, c.places, c.seen = c.file.GroupOf(row), nil, append(c.seen[:0], pageStart{})
	}
	c.Rows = 0
	switch inGroup := row - c.file.Starts[c.group]; {
	case c.mapping.Constant:
		c.loadConstant(row)
	case c.mapping.Reshredded != nil:
		return 0, pqfile.Unsupported("it shreds a VARIANT otherwise than the new files do")
	case c.mapping.Tracked != 0:
		return 0, pqfile.Unsupported("its row ids are kept only by a merge in the files' own order")
	case c.mapping.From.MaxRepetitionLevel() == 0:
		err = c.loadFlat(inGroup)
	default:
		err = c.loadNested(inGroup)
	}
	if err == nil {
		err = c.pool.count(c.decoder)
	}
	return int(row - c.First), err
}

func (c *Cursor) loadConstant(row int64) {
	rows := int(min(batchLevels, c.file.Starts[c.group+1]-row))
	if c.decoder == nil {
		c.decoder = c.pool.take(0)
	}
	if d := c.decoder; len(c.Defs) < rows {
		clear(d.defs[:])
		clear(d.reps[:])
		b := batch{defs: d.defs[:rows], reps: d.reps[:rows]}
		if c.mapping.Value != nil {
			b.values = c.mapping.Value.repeat(rows)
			for i := range b.defs {
				b.defs[i] = c.to.MaxDefinitionLevel()
			}
		}
		c.Block = d.block(b, c.to.PhysicalType(), c.to.MaxDefinitionLevel())
	}
	c.First, c.Rows = row, rows
}

// open starts on the chunk anew.
func (c *Cursor) open() (err error) {
	chunk := &c.file.Groups[c.group].Chunks[c.mapping.Index]
	if c.decoder == nil && c.Lasting {
		c.decoder = c.pool.take(0)
	} else if c.decoder == nil {
		c.decoder = c.pool.take(chunk.Size)
	}
	d := c.decoder
	d.close()
	clear(d.defs[:])
	clear(d.reps[:])
	data := c.file.Tail.Narrow(&d.window, chunk.Offset+chunk.Size, c.ReadBytes)
	if c.places == nil {
		if c.places, err = pqfile.Places(data, c.file.Tail, chunk, c.mapping.From.MaxRepetitionLevel() == 0); err != nil {
			return err
		}
	}
	d.chunk = d.pages.Decoder(data, chunk, c.mapping.From)
	return nil
}

func (c *Cursor) miscounted() error {
	return pqfile.Damaged("it does not hold the %d rows of its row group", c.file.Groups[c.group].Rows)
}

func (c *Cursor) loadFlat(row int64) error {
	opened := c.decoder == nil || row < c.decoder.next
	if opened {
		if err := c.open(); err != nil {
			return err
		}
	}
	d := c.decoder
	for {
		// arrow-go's decoder can leave a page only at its end.
		if opened || d.next == c.places[d.pages.Current()+1].Values {
			page := sort.Search(len(c.places), func(i int) bool { return c.places[i].Values > row }) - 1
			d.pages.Seek(c.places, page)
			d.next, opened = c.places[page].Values, false
		}
		b, rows, err := d.read(c.pool.ctx, d.chunk)
		if err != nil {
			return err
		}
		if rows == 0 {
			return c.miscounted()
		}
		if d.next += int64(rows); d.next > row {
			if b, err = c.mapping.adapt(b, d.keep[:]); err != nil {
				return err
			}
			first := c.file.Starts[c.group] + d.next - int64(rows)
			c.Block, c.First, c.Rows = d.block(b, c.to.PhysicalType(), c.to.MaxDefinitionLevel()), first, rows
			return nil
		}
	}
}

// loadNested reads until the row after the one that is asked for has started, since a
// row can go on in the next batch or page.
func (c *Cursor) loadNested(row int64) error {
	if c.decoder == nil || row < c.decoder.next-int64(min(len(c.decoder.nested.Starts), 1)) || c.decoder.chunk == nil {
		if err := c.open(); err != nil {
			return err
		}
		from := c.seen[sort.Search(len(c.seen), func(i int) bool { return c.seen[i].rows > row })-1]
		c.decoder.pages.Seek(c.places, from.page)
		c.decoder.next = from.rows
	}
	d := c.decoder
	for {
		if err := c.keepLastRow(); err != nil {
			return err
		}
		more, err := c.readNested()
		if err != nil {
			return err
		}
		first, rows := d.next-int64(len(d.nested.Starts)), len(d.nested.Starts)-1
		if !more {
			d.chunk, rows = nil, rows+1
			d.nested.Starts = append(d.nested.Starts, int32(len(d.nested.Defs)))
		}
		if row < first+int64(rows) {
			c.Block, c.First, c.Rows = d.nested, c.file.Starts[c.group]+first, rows
			return nil
		}
	}
}

// keepLastRow drops the complete rows, and copies what the last has of the open page.
func (c *Cursor) keepLastRow() error {
	d := c.decoder
	b := &d.nested
	if rows := len(b.Starts); rows > 1 {
		all := *b
		b.empty()
		b.appendLevels(&all, int(all.Starts[rows-1]), len(all.Defs))
		b.Starts, d.owned, d.ownedBytes = append(b.Starts, 0), 0, 0
	}
	for ; d.owned < len(b.Bytes); d.owned++ {
		b.Bytes[d.owned] = bytes.Clone(b.Bytes[d.owned])
		if d.ownedBytes += int64(len(b.Bytes[d.owned])); d.ownedBytes > pqfile.MaxRowBytes {
			break
		}
	}
	size := d.ownedBytes + levelBytes*int64(len(b.Defs))
	if size > pqfile.MaxRowBytes {
		return pqfile.Unsupported("a row needs more than %d bytes in one column", pqfile.MaxRowBytes)
	}
	return c.pool.bufferLimit.Check(size)
}

// readNested adds a batch to the decoder's rows, and returns false at the chunk's end.
func (c *Cursor) readNested() (more bool, err error) {
	d, groupRows := c.decoder, c.file.Groups[c.group].Rows
	b, rows, err := d.read(c.pool.ctx, d.chunk)
	switch {
	case err != nil:
		return false, err
	case len(b.defs) == 0 && d.next == groupRows:
		return false, nil
	case len(b.defs) == 0, d.next+int64(rows) > groupRows, d.next == 0 && b.reps[0] != 0:
		return false, c.miscounted()
	}
	if page := d.pages.Current(); page > c.seen[len(c.seen)-1].page && d.next > 0 {
		c.seen = append(c.seen, pageStart{page, d.next})
	}
	d.next += int64(rows)
	if b, err = c.mapping.adapt(b, d.keep[:]); err != nil {
		return false, err
	}
	from := 0
	if len(d.nested.Starts) == 0 {
		// After a seek, the page may open with the end of an earlier row.
		if from = slices.Index(b.reps, 0); from < 0 {
			return true, nil
		}
	}
	for i, rep := range b.reps[from:] {
		if rep == 0 {
			d.nested.Starts = append(d.nested.Starts, int32(len(d.nested.Defs)+i))
		}
	}
	if len(b.defs) > 0 {
		block := d.block(b, c.to.PhysicalType(), c.to.MaxDefinitionLevel())
		d.nested.appendLevels(&block, from, len(b.defs))
	}
	return true, nil
}
