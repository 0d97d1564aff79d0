package extsort

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/lakedredge/dredge/internal/scratch"
)

const (
	// blockBytes ends a block of a run. A merge holds one of each run.
	blockBytes = 64 << 10
	// sizeBytes is the size that precedes a block in the file, and sumBytes its checksum.
	sizeBytes, sumBytes = 4, 4
)

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	errChecksum = errors.New("a block of rows is not as it was written")
)

// AppendBlock compresses some records, and gives them a checksum.
func AppendBlock(dst, records []byte) []byte {
	start := len(dst) + sumBytes
	dst = slices.Grow(dst, sumBytes+s2.MaxEncodedLen(len(records)))
	packed := s2.Encode(dst[start:cap(dst)], records)
	binary.LittleEndian.PutUint32(dst[start-sumBytes:start], crc32.Checksum(packed, castagnoli))
	return dst[:start+len(packed)]
}

// ReadBlock returns the records of a block, in buffer if they fit.
func ReadBlock(buffer, block []byte) ([]byte, error) {
	if len(block) < sumBytes || crc32.Checksum(block[sumBytes:], castagnoli) != binary.LittleEndian.Uint32(block) {
		return nil, errChecksum
	}
	return s2.Decode(buffer[:cap(buffer)], block[sumBytes:])
}

// run is a part of a scratch file that holds sorted records.
type run struct {
	start, end int64
	// firstBlock is the stored size of that block. Each is read with the size of the next.
	firstBlock, largestBlock int
}

// runFile is a scratch file of runs.
type runFile struct {
	data scratch.Buffer
	open run
	// records wait for their block to fill, and stored is a block as the file has it.
	records, stored []byte
}

// add appends a record to the open run.
func (s *runFile) add(record []byte) (err error) {
	if len(s.records)+len(record) > blockBytes {
		err = s.endBlock()
	}
	s.records = append(s.records, record...)
	return err
}

func (s *runFile) endBlock() error {
	if len(s.records) == 0 {
		return nil
	}
	s.stored = AppendBlock(append(s.stored[:0], make([]byte, sizeBytes)...), s.records)
	binary.LittleEndian.PutUint32(s.stored, uint32(len(s.stored)-sizeBytes))
	if _, err := s.data.Write(s.stored); err != nil {
		return err
	}
	if s.open.end == s.open.start {
		s.open.firstBlock = len(s.stored) - sizeBytes
	}
	s.open.end, s.open.largestBlock = s.open.end+int64(len(s.stored)), max(s.open.largestBlock, len(s.records))
	s.records = s.records[:0]
	return nil
}

func (s *runFile) endRun() (run, error) {
	err := s.endBlock()
	ended := s.open
	s.open = run{start: ended.end, end: ended.end}
	return ended, err
}

// readBlock takes the first block off a run, and returns its records.
func (s *runFile) readBlock(r *run, buffer []byte) (records []byte, err error) {
	size := r.firstBlock
	next := r.start + int64(sizeBytes+size)
	if next > r.end {
		return nil, fmt.Errorf("read a scratch file: %w", errChecksum)
	}
	wanted := size + int(min(sizeBytes, r.end-next))
	s.stored = slices.Grow(s.stored[:0], size+sizeBytes)[:size+sizeBytes]
	if _, err = io.ReadFull(s.data.Section(r.start+sizeBytes, r.end), s.stored[:wanted]); err == nil {
		records, err = ReadBlock(buffer, s.stored[:size])
	}
	if err != nil {
		return nil, fmt.Errorf("read a scratch file: %w", err)
	}
	r.start, r.firstBlock = next, int(binary.LittleEndian.Uint32(s.stored[size:]))
	return records, nil
}
