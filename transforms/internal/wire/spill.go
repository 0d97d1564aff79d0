package wire

import (
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"sync"
)

// inlineBytes is the size below which a reference saves too little.
const inlineBytes = 512

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Payload is packed data, or a reference to it in a scratch file.
type Payload struct {
	Data   []byte
	File   string
	Offset int64
	Length int
	Sum    uint32
}

// Len is the length of the data.
func (p Payload) Len() int { return max(p.Length, len(p.Data)) }

// Bytes returns the data, which the caller must not change.
func (p Payload) Bytes() ([]byte, error) {
	var r Reader
	defer r.Close()
	return r.Read(p)
}

// Reader reads one payload after another, through one buffer and one open file.
type Reader struct {
	file   *os.File
	buffer []byte
}

// Read returns a payload's data, which lasts until the next call and must not be changed.
func (r *Reader) Read(p Payload) (data []byte, err error) {
	if data = p.Data; p.File != "" {
		if r.file == nil || r.file.Name() != p.File {
			r.Close()
			if r.file, err = os.Open(p.File); err != nil {
				return nil, fmt.Errorf("read scratch file: %w", err)
			}
		}
		r.buffer = slices.Grow(r.buffer[:0], p.Length)
		data = r.buffer[:p.Length]
		if _, err := r.file.ReadAt(data, p.Offset); err != nil {
			return nil, fmt.Errorf("read scratch file %q: %w", p.File, err)
		}
	}
	if crc32.Checksum(data, castagnoli) != p.Sum {
		return nil, fmt.Errorf("a block of file names was damaged in transit (scratch file %q)", p.File)
	}
	return data, nil
}

// Close releases the file. The reader can be used again.
func (r *Reader) Close() {
	if r.file != nil {
		_ = r.file.Close() // It was only read.
		r.file = nil
	}
}

// Spill turns data into payloads. It is safe for concurrent use.
type Spill struct {
	dir  string
	mu   sync.Mutex
	file *os.File
	size int64
}

// NewSpill writes to one file in dir, or with no dir keeps all data inline.
func NewSpill(dir string) *Spill {
	return &Spill{dir: dir}
}

// Put copies data into a payload, so the caller may reuse it.
func (s *Spill) Put(data []byte) (Payload, error) {
	payload := Payload{Sum: crc32.Checksum(data, castagnoli)}
	if s.dir == "" || len(data) < inlineBytes {
		payload.Data = append([]byte(nil), data...)
		return payload, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if s.file == nil {
		s.file, err = os.CreateTemp(s.dir, "blocks-*")
	}
	if err == nil {
		_, err = s.file.WriteAt(data, s.size)
	}
	if err != nil {
		return Payload{}, fmt.Errorf("write scratch file (TMPDIR says where): %w", err)
	}
	payload.File, payload.Offset, payload.Length = s.file.Name(), s.size, len(data)
	s.size += int64(len(data))
	return payload, nil
}

// Close releases the file, which stays until the launcher removes its folder.
// A write that fails only now is caught by the payload's checksum.
func (s *Spill) Close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}
