package datafile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync"

	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/io/store"
)

const (
	// wholeFileBytes is the largest file that is read with one request.
	wholeFileBytes = 16 << 20
	// tailBytes usually covers a larger file's footer and page indexes.
	tailBytes = 1 << 20
	// aheadFiles and aheadBytes limit the reads that run ahead of the merge. At
	// 20 ms each, they deliver small files faster than one core decodes them.
	// aheadBytes must be at least wholeFileBytes.
	aheadFiles = 48
	aheadBytes = 20 << 20
)

// firstReads says how much of each input is read ahead.
type firstReads struct {
	// whole is the largest file that is read at once, and tail is how much of a larger one.
	whole, tail int64
	// ahead limits them together. It is no less than either.
	ahead int64
}

var appendReads = firstReads{whole: wholeFileBytes, tail: tailBytes, ahead: aheadBytes}

// footerReads is for a file of which only the footer, or a few columns, are wanted.
var footerReads = firstReads{whole: 64 << 10, tail: 64 << 10}

// fetched is an input whose first read has been made.
type fetched struct {
	*Input
	// tail holds the end of the file, and data is for its row groups. They are
	// one window if the file is small.
	tail, data *pqfile.Window
	firstRead  int64
	err        error
	done       chan struct{}
}

// prefetch yields the inputs in order, while it reads the next ones. A fetched
// input can be read until the loop ends.
func prefetch(ctx context.Context, st store.Store, inputs []Input, reads firstReads, bufferLimit pqfile.BufferLimit) iter.Seq[*fetched] {
	return func(yield func(*fetched) bool) {
		var running sync.WaitGroup
		defer running.Wait()
		ahead, stop := context.WithCancel(ctx)
		defer stop()
		var queue []*fetched
		var held int64
		for waiting := inputs; len(waiting)+len(queue) > 0; {
			for len(waiting) > 0 && len(queue) < aheadFiles && held+reads.size(&waiting[0]) <= reads.ahead {
				f := newFetched(ahead, st, &waiting[0], reads, bufferLimit)
				running.Go(f.load)
				queue, waiting, held = append(queue, f), waiting[1:], held+f.firstRead
			}
			f := queue[0]
			if <-f.done; !yield(f) {
				return
			}
			queue, held = slices.Delete(queue, 0, 1), held-f.firstRead
		}
	}
}

// size returns how many bytes at the end of a file are read ahead.
func (r firstReads) size(in *Input) int64 {
	if in.File.FileSize > r.whole {
		return min(r.tail, in.File.FileSize)
	}
	return max(in.File.FileSize, 0)
}

func newFetched(ctx context.Context, st store.Store, in *Input, reads firstReads, bufferLimit pqfile.BufferLimit) *fetched {
	file, size := inputReader{ctx, st, in.Path}, max(in.File.FileSize, 0)
	f := &fetched{Input: in, firstRead: reads.size(in), tail: pqfile.NewWindow(file, size, bufferLimit), done: make(chan struct{})}
	f.data = f.tail
	if size > reads.whole {
		f.data = pqfile.NewWindow(file, size, bufferLimit)
	}
	return f
}

func (f *fetched) load() {
	defer close(f.done)
	if n := f.firstRead; n > 0 {
		f.err = f.tail.Load(f.File.FileSize-n, n)
	}
}

// readFooter makes a file's first read, and any more that its footer needs.
func readFooter(f *fetched) (*pqfile.Footer, error) {
	if f.load(); f.err != nil {
		return nil, f.err
	}
	return pqfile.ReadFooter(f.tail)
}

// inputReader reads a file that a manifest lists, so it is damage if the file
// is absent or short.
type inputReader struct {
	ctx  context.Context
	st   store.Store
	path string
}

func (r inputReader) ReadAt(buf []byte, offset int64) (int, error) {
	n, err := r.st.ReadAt(r.ctx, r.path, buf, offset)
	switch {
	case err == nil, r.ctx.Err() != nil, errors.Is(err, store.ErrThrottled):
	case errors.Is(err, store.ErrUnavailable): // A dropped connection can be an io.EOF too.
	case errors.Is(err, store.ErrNotFound):
		err = pqfile.Damaged("%w", store.ErrNotFound)
	case errors.Is(err, io.EOF):
		err = pqfile.Damaged("it is shorter than the manifest records")
	default:
		err = fmt.Errorf("a data file %w: %w", ErrUnreadable, err)
	}
	return n, err
}
