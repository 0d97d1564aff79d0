package scratch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Buffer is bytes that are appended and then read: in memory while they are few, and
// else in a file. The zero value holds none in memory. After a failure, every call repeats it.
type Buffer struct {
	// Memory is how many bytes may be held.
	Memory int

	held []byte
	// file has the written bytes that come before held.
	file    *os.File
	written int64
	dir     string
	err     error
}

// Size returns the number of bytes appended.
func (b *Buffer) Size() int64 { return b.written + int64(len(b.held)) }

// Err returns the first failure to write.
func (b *Buffer) Err() error { return b.err }

// Write appends data.
func (b *Buffer) Write(data []byte) (int, error) {
	if b.Append(data); b.err != nil {
		return 0, b.err
	}
	return len(data), nil
}

// Append is Write for callers that ask Err at the end.
func (b *Buffer) Append(data []byte) {
	if len(b.held)+len(data) > b.Memory {
		b.store(b.held)
		b.held = b.held[:0]
	}
	if len(data) > b.Memory {
		b.store(data)
	} else {
		b.held = append(b.held, data...)
	}
}

func (b *Buffer) store(data []byte) {
	if b.err != nil || len(data) == 0 {
		return
	}
	if b.file == nil {
		if b.dir, b.err = MakeFolder("dredge-"); b.err == nil {
			b.file, b.err = os.Create(filepath.Join(b.dir, "buffer"))
		}
		if b.err != nil {
			b.err = errors.New(b.err.Error()) // A missing folder must not pass for a missing file of a table.
			return
		}
		// Where an open file can be removed, even a killed process leaves nothing.
		if os.RemoveAll(b.dir) == nil {
			b.dir = ""
		}
	}
	n, err := b.file.Write(data)
	if b.written += int64(n); err != nil {
		b.err = fmt.Errorf("write a scratch file (TMPDIR says where): %w", err)
	}
}

// Section returns a reader of the bytes from one offset to another. It is valid until the
// next write, which must follow no failure.
func (b *Buffer) Section(from, to int64) io.Reader {
	held := bytes.NewReader(b.held[max(from-b.written, 0):max(to-b.written, 0)])
	if from >= b.written {
		return held
	}
	return io.MultiReader(io.NewSectionReader(b.file, from, min(to, b.written)-from), held)
}

// WriteTo copies all bytes.
func (b *Buffer) WriteTo(w io.Writer) (int64, error) {
	if b.err != nil {
		return 0, b.err
	}
	return io.Copy(w, b.Section(0, b.Size()))
}

// Reset drops the bytes, and removes the file.
func (b *Buffer) Reset() {
	// Nothing in the file is of use any more.
	if b.file != nil {
		_ = b.file.Close()
	}
	if b.dir != "" {
		_ = os.RemoveAll(b.dir)
	}
	*b = Buffer{Memory: b.Memory}
}
