package indexing

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakedredge/dredge/internal/scratch"
)

const (
	// runBytes is the memory in which rows are grouped before they are set aside.
	runBytes = 24 << 20
	// keyMemory and rowMemory are about what a key, without its bytes, and a row take of that.
	keyMemory, rowMemory = 96, 16
)

// postings groups rising row numbers by key. A file can have more distinct keys than fit
// in memory, so it sets sorted runs aside, and merges them at the end.
type postings struct {
	limit, memory int
	// ids numbers the keys of the open run, and rows has its rows with those numbers.
	ids  map[string]uint32
	keys []string
	rows []keyedRow
	// A run has, for each key in order: its length and bytes, its number of rows, and the
	// distance of each from the one before.
	runs scratch.Buffer
	ends []int64
}

type keyedRow struct{ id, row uint32 }

func newPostings(limit int) *postings {
	return &postings{limit: limit, ids: map[string]uint32{}, runs: scratch.Buffer{Memory: bufferBytes}}
}

func (p *postings) add(key []byte, row uint32) error {
	id, known := p.ids[string(key)]
	if !known {
		id, p.keys = uint32(len(p.keys)), append(p.keys, string(key))
		p.ids[p.keys[id]], p.memory = id, p.memory+keyMemory+len(key)
	}
	if p.rows, p.memory = append(p.rows, keyedRow{id, row}), p.memory+rowMemory; p.memory > p.limit {
		p.endRun()
	}
	return p.runs.Err()
}

func (p *postings) endRun() {
	// After this counting sort, the rows of a key lie from its start to that of the next.
	starts, grouped := make([]uint32, len(p.keys)+2), make([]uint32, len(p.rows))
	for _, r := range p.rows {
		starts[r.id+2]++
	}
	for i := 2; i < len(starts); i++ {
		starts[i] += starts[i-1]
	}
	for _, r := range p.rows {
		grouped[starts[r.id+1]] = r.row
		starts[r.id+1]++
	}
	slices.Sort(p.keys)
	var record []byte
	for _, key := range p.keys {
		id, last := p.ids[key], uint32(0)
		record = append(binary.AppendUvarint(record[:0], uint64(len(key))), key...)
		record = binary.AppendUvarint(record, uint64(starts[id+1]-starts[id]))
		for _, row := range grouped[starts[id]:starts[id+1]] {
			record, last = binary.AppendUvarint(record, uint64(row-last)), row
		}
		p.runs.Append(record)
	}
	clear(p.ids)
	clear(p.keys)
	p.ends, p.keys, p.rows, p.memory = append(p.ends, p.runs.Size()), p.keys[:0], p.rows[:0], 0
}

// each visits the keys in order, once. What it passes is valid only during the call.
func (p *postings) each(ctx context.Context, visit func(key []byte, rows *roaring.Bitmap) error) error {
	p.endRun()
	p.ids, p.keys, p.rows = nil, nil, nil
	if err := p.runs.Err(); err != nil {
		return err
	}
	var open runHeap
	var from int64
	for number, to := range p.ends {
		r := &run{number: number, in: bufio.NewReaderSize(p.runs.Section(from, to), int(min(to-from, 16<<10)))}
		if from = to; r.nextKey() {
			heap.Push(&open, r)
		} else if r.err != nil {
			return r.err
		}
	}
	var key []byte
	for rows := roaring.New(); len(open) > 0; rows.Clear() {
		for key = append(key[:0], open[0].key...); len(open) > 0 && bytes.Equal(open[0].key, key); {
			r := open[0]
			if r.addRows(rows); r.nextKey() {
				heap.Fix(&open, 0)
			} else if heap.Pop(&open); r.err != nil {
				return r.err
			}
		}
		if err := cmp.Or(visit(key, rows), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// run reads one run. It keeps its first failure.
type run struct {
	number int
	in     *bufio.Reader
	key    []byte
	err    error
}

func (r *run) fail(err error) {
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("read a scratch file: %w", err)
	}
}

func (r *run) uvarint() uint64 {
	n, err := binary.ReadUvarint(r.in)
	r.fail(err)
	return n
}

func (r *run) nextKey() bool {
	if _, err := r.in.Peek(1); err == io.EOF || r.err != nil {
		return false
	}
	size := int(r.uvarint())
	r.key = slices.Grow(r.key[:0], size)[:size]
	_, err := io.ReadFull(r.in, r.key)
	r.fail(err)
	return r.err == nil
}

func (r *run) addRows(to *roaring.Bitmap) {
	var row uint32
	for n := r.uvarint(); n > 0 && r.err == nil; n-- {
		row += uint32(r.uvarint())
		to.Add(row)
	}
}

// runHeap has the run with the least key first, and of those the earliest.
type runHeap []*run

func (h runHeap) Len() int      { return len(h) }
func (h runHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *runHeap) Push(r any)   { *h = append(*h, r.(*run)) }

func (h runHeap) Less(i, j int) bool {
	return cmp.Or(bytes.Compare(h[i].key, h[j].key), h[i].number-h[j].number) < 0
}

func (h *runHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
