// Package vectors reads and writes Paimon's deletion vectors: the bitmaps of
// deleted row positions that index files hold for data files.
package vectors

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lakedredge/dredge/model/paimon"
)

// MaxBytes is the size of the largest vector that is read. It holds any set of
// positions in a file of two billion rows.
const MaxBytes = 260 << 20

// A vector is stored as a frame: the payload's length, the payload, and the
// payload's CRC-32. The payload is a magic number and a portable Roaring bitmap.
const (
	wordBytes    = 4
	framingBytes = 2 * wordBytes
	magic32      = 1581511376 // big-endian
	magic64      = 1681511377 // little-endian
)

// Vector is one deletion vector as it is stored, with a checksum that matches.
type Vector struct {
	frame []byte
}

// cut returns the vector at the start of data. recorded is the length that the
// index manifest gives, which includes the framing only for the 64-bit kind.
func cut(data []byte, recorded int64) (Vector, error) {
	if len(data) < framingBytes+wordBytes {
		return Vector{}, errors.New("the vector is cut short")
	}
	size := int64(binary.BigEndian.Uint32(data)) + framingBytes
	if size < framingBytes+wordBytes || size > int64(len(data)) {
		return Vector{}, fmt.Errorf("the vector claims %d bytes, and %d are there", size, len(data))
	}
	v := Vector{frame: data[:size]}
	if crc32.ChecksumIEEE(v.payload()) != binary.BigEndian.Uint32(data[size-wordBytes:]) {
		return Vector{}, errors.New("the vector's checksum is wrong")
	}
	if !v.wide() && binary.BigEndian.Uint32(v.payload()) != magic32 {
		return Vector{}, fmt.Errorf("the vector is of unknown kind %x: %w", v.payload()[:wordBytes], paimon.ErrNewerVersion)
	}
	if v.recordedLength() != recorded {
		return Vector{}, fmt.Errorf("the vector has length %d, and the index manifest says %d", v.recordedLength(), recorded)
	}
	return v, nil
}

func (v Vector) payload() []byte { return v.frame[wordBytes : len(v.frame)-wordBytes] }

func (v Vector) wide() bool { return binary.LittleEndian.Uint32(v.payload()) == magic64 }

func (v Vector) recordedLength() int64 {
	if v.wide() {
		return int64(len(v.frame))
	}
	return int64(len(v.payload()))
}

// Digest identifies the vector's content, wherever it is stored.
func (v Vector) Digest() string {
	sum := sha256.Sum256(v.frame)
	return hex.EncodeToString(sum[:16])
}

// Positions returns the ordinals of the deleted rows.
func (v Vector) Positions() (*roaring64.Bitmap, error) {
	in := bytes.NewReader(v.payload()[wordBytes:])
	if v.wide() {
		// The 64-bit form is a count, then a high word and a 32-bit bitmap each.
		// Below 2^32 rows the only high word is 0.
		var count uint64
		if err := binary.Read(in, binary.LittleEndian, &count); err != nil {
			return nil, fmt.Errorf("decode deletion vector: %w", err)
		}
		if count == 0 {
			return roaring64.New(), nil
		}
		var high uint32
		if err := binary.Read(in, binary.LittleEndian, &high); err != nil {
			return nil, fmt.Errorf("decode deletion vector: %w", err)
		}
		if count > 1 || high > 0 {
			return nil, errors.New("decode deletion vector: positions of 2^32 and above are not supported")
		}
	}
	low := roaring.New()
	_, err := low.ReadFrom(in)
	if err == nil {
		err = low.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("decode deletion vector: %w", err)
	}
	if in.Len() > 0 {
		return nil, fmt.Errorf("decode deletion vector: %d bytes follow the bitmap", in.Len())
	}
	if low.IsEmpty() {
		return roaring64.New(), nil
	}
	return roaring64.Roaring32AsRoaring64(low), nil
}
