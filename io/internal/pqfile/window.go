package pqfile

import (
	"io"
	"slices"
)

// readAhead is how much a Window reads when it must move. It makes the latency
// of an object store small beside the transfer.
const readAhead = 8 << 20

// Window is the part of a file that is in memory.
type Window struct {
	file        io.ReaderAt
	size        int64
	start       int64
	data        []byte
	bufferLimit BufferLimit
	// ahead and end are set in a window that Narrow made.
	ahead, end int64
}

// NewWindow returns an empty window on a file of the given size.
func NewWindow(file io.ReaderAt, size int64, bufferLimit BufferLimit) *Window {
	return &Window{file: file, size: size, bufferLimit: bufferLimit}
}

// WindowOn returns a window on a file that is in memory.
func WindowOn(data []byte) *Window {
	return &Window{size: int64(len(data)), data: data, bufferLimit: NoLimit}
}

// holds reports whether n bytes at offset can be had without a read.
func (w *Window) holds(offset, n int64) bool {
	return offset >= w.start && offset+n <= w.start+int64(len(w.data))
}

// Load moves the window to n bytes at offset, with one read.
func (w *Window) Load(offset, n int64) error {
	if int64(cap(w.data)) < n {
		w.data = make([]byte, n)
	}
	w.start, w.data = offset, w.data[:n]
	got, err := w.file.ReadAt(w.data, offset)
	if got == len(w.data) {
		return nil
	}
	w.data = w.data[:0]
	return err
}

// Bytes returns n bytes at offset. They are valid until the window moves.
func (w *Window) Bytes(offset, n int64) ([]byte, error) {
	if offset < 0 || n < 0 || n > w.size-offset {
		return nil, Damaged("%d bytes at offset %d lie outside the file", n, offset)
	}
	if !w.holds(offset, n) {
		if err := w.bufferLimit.Check(n); err != nil {
			return nil, err
		}
		if n > readAhead { // The window would keep so large a buffer to the end.
			once := Window{file: w.file}
			err := once.Load(offset, n)
			return once.data, err
		}
		if err := w.move(offset, n); err != nil {
			return nil, err
		}
	}
	from := offset - w.start
	return w.data[from : from+n : from+n], nil
}

// move reads at least n bytes at offset.
func (w *Window) move(offset, n int64) error {
	if w.ahead == 0 {
		return w.Load(offset, min(max(n, readAhead), w.size-offset))
	}
	// Reads can be smaller than a page, so what is here already is not read again.
	var kept []byte
	if w.holds(offset, 0) {
		kept = w.data[offset-w.start:]
	}
	n = max(n, min(max(n+usualHeaderBytes, w.ahead), w.end-offset))
	if int64(cap(w.data)) < n {
		w.data = make([]byte, n, n+n/8)
	}
	w.start, w.data = offset, w.data[:n]
	rest := w.data[copy(w.data, kept):]
	if got, err := w.file.ReadAt(rest, offset+int64(len(kept))); got < len(rest) {
		w.data = w.data[:0]
		return err
	}
	return nil
}

// Narrow returns a window on the same file that reads about ahead bytes at a time, and
// not past the offset end. It is spare, whose buffer it keeps, unless w holds the whole file.
func (w *Window) Narrow(spare *Window, end, ahead int64) *Window {
	if w.IsWhole() {
		return w
	}
	*spare = Window{file: w.file, size: w.size, data: spare.data[:0], bufferLimit: w.bufferLimit, ahead: max(ahead, 1), end: min(end, w.size)}
	return spare
}

// IsWhole reports whether the window holds the whole file, and so never reads.
func (w *Window) IsWhole() bool { return w.holds(0, w.size) }

// Held returns the size of the window's buffer.
func (w *Window) Held() int64 { return int64(cap(w.data)) }

// Extract returns a window in which n bytes at offset stay, and little else.
func (w *Window) Extract(offset, n int64) (*Window, error) {
	// A window on the whole file never moves.
	if w.holds(0, w.size) && n > w.size*7/8 {
		return w, nil
	}
	part := &Window{file: w.file, size: w.size, start: offset, bufferLimit: w.bufferLimit}
	if n > readAhead && !w.holds(offset, n) {
		return part, part.Load(offset, n)
	}
	data, err := w.Bytes(offset, n)
	part.data = slices.Clone(data)
	return part, err
}
