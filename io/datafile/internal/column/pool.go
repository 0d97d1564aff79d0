package column

import (
	"context"
	"errors"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// ErrPoolFull means that the cursors in use hold more than their pool allows.
var ErrPoolFull = errors.New("too many large pages are open at once")

// decoderBytes is about what a decoder takes beside its pages.
const decoderBytes = 96 << 10

// Pool lends cursors their buffers, and bounds what they hold together. Cursors on
// different files may be used at once.
type Pool struct {
	ctx         context.Context
	bufferLimit pqfile.BufferLimit
	limit       int64

	mu sync.Mutex
	// lent is the memory of the decoders that cursors have, and spare that of free.
	lent, spare int64
	free        []*decoder
}

// NewPool returns a pool whose cursors may hold limit bytes, and stop when ctx ends.
func NewPool(ctx context.Context, bufferLimit pqfile.BufferLimit, limit int64) *Pool {
	return &Pool{ctx: ctx, bufferLimit: bufferLimit, limit: limit}
}

// Lent returns the memory that cursors hold.
func (p *Pool) Lent() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lent
}

// decoder is all of a cursor's state that takes much memory.
type decoder struct {
	Reader
	converter
	window pqfile.Window
	// chunk is nil unless the decoder is in the middle of one.
	chunk file.ColumnChunkReader
	// next is the row of the group that starts next.
	next int64
	// nested holds the rows of a repeated column, and then the start of one more.
	// That one's first owned levels have copies of their bytes, ownedBytes in all.
	nested     Block
	owned      int
	ownedBytes int64
	counted    int64
}

const levelBytes = 2 + 2 + 24

func (d *decoder) memory() int64 {
	return decoderBytes + d.pages.Held() + d.window.Held() + levelBytes*int64(cap(d.nested.Defs)) + d.ownedBytes
}

// take returns a decoder for a chunk of some size. Were one with large buffers to serve a
// small chunk, in time all would have large buffers.
func (p *Pool) take(chunkBytes int64) *decoder {
	const expansion = 16
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := len(p.free) - 1; i >= 0; i-- {
		if d := p.free[i]; d.counted <= 2*decoderBytes+expansion*chunkBytes {
			last := len(p.free) - 1
			p.free[i], p.free[last] = p.free[last], nil
			p.free, p.spare, p.lent = p.free[:last], p.spare-d.counted, p.lent+d.counted
			return d
		}
	}
	return &decoder{}
}

// count takes note of a decoder's present size.
func (p *Pool) count(d *decoder) error {
	memory := d.memory()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lent, d.counted = p.lent+memory-d.counted, memory
	if p.lent+p.spare > p.limit {
		p.free, p.spare = nil, 0
	}
	if p.lent > p.limit {
		return ErrPoolFull
	}
	return nil
}

func (p *Pool) give(d *decoder) {
	const maxSpareBytes = 16 << 20
	d.close()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lent -= d.counted; p.spare+d.counted <= maxSpareBytes {
		p.free, p.spare = append(p.free, d), p.spare+d.counted
	}
}

// close lets go of the chunk, and of all that points into its pages.
func (d *decoder) close() {
	d.clearLast()
	_ = d.pages.Close() // It cannot fail.
	clear(d.bytes[:cap(d.bytes)])
	clear(d.nested.Bytes[:cap(d.nested.Bytes)])
	d.nested.empty()
	d.chunk, d.owned, d.ownedBytes = nil, 0, 0
}
