// Package pqfile is the container around Parquet's values, in data files and in
// manifests: footers, pages, checksums, compression, statistics and page indexes. It
// checks every length and offset that it reads. Decoding the values in a page is
// left to arrow-go, and encoding them to the caller.
//
// What the format allows and it cannot read is unsupported, never damaged. So is
// whatever lies past its limits.
package pqfile

import (
	"errors"
	"fmt"
	"math"
)

// The limits on input. They keep the memory of a merge bounded.
const (
	MaxFooterBytes = 16 << 20
	MaxPageBytes   = 64 << 20
	MaxColumns     = 20_000
	MaxNesting     = 128
	// MaxRowBytes limits what one row has in one column. Encoding makes three copies.
	MaxRowBytes = 48 << 20

	// maxFooterStructs is about what 16 MiB of a real footer holds.
	maxFooterStructs = 1 << 20
	// maxListedValues limits a dictionary of byte arrays and a page of delta-encoded
	// ones, for which a decoder keeps up to listedValueBytes each.
	maxListedValues  = 2 << 20
	listedValueBytes = 24
	// maxDeltaValueBytes is lower than MaxRowBytes, as decoding makes two more copies.
	maxDeltaValueBytes = 16 << 20
)

// BufferLimit is the size of the largest buffer that may be filled. Reading and writing
// a column hold several at once.
type BufferLimit int64

const (
	// SharedLimit is for work that runs beside more of its kind.
	SharedLimit BufferLimit = 8 << 20
	// WideLimit is for work that runs alone, and has thousands of columns to describe.
	WideLimit BufferLimit = 32 << 20
	// NoLimit leaves only the limits on input.
	NoLimit BufferLimit = math.MaxInt64
)

// ErrNeedsMemory means that the work has to start again, with more than [SharedLimit].
var ErrNeedsMemory = errors.New("the file needs more memory")

// Check returns an error if a buffer of this size is too large.
func (l BufferLimit) Check(bytes int64) error {
	switch {
	case bytes <= int64(l):
		return nil
	case l == SharedLimit:
		return ErrNeedsMemory
	}
	return Unsupported("a value, a page or the footer needs %d bytes, and the limit for a table of so many columns is %d", bytes, l)
}

// The two faults of a file. Any other error comes from the storage.
var (
	ErrDamaged     = errors.New("damaged")
	ErrUnsupported = errors.New("unsupported")
)

// fileError is a reason that matches ErrDamaged or ErrUnsupported.
type fileError struct{ kind, reason error }

func (e fileError) Error() string   { return e.reason.Error() }
func (e fileError) Unwrap() []error { return []error{e.kind, e.reason} }

// Damaged formats an error that matches ErrDamaged.
func Damaged(format string, args ...any) error {
	return fileError{ErrDamaged, fmt.Errorf(format, args...)}
}

// Unsupported formats an error that matches ErrUnsupported.
func Unsupported(format string, args ...any) error {
	return fileError{ErrUnsupported, fmt.Errorf(format, args...)}
}

// RecoverDamaged turns a panic into a Damaged error. It is deferred around calls
// into arrow-go's parsers, which index past the end of some damaged input.
func RecoverDamaged(err *error) {
	if cause := recover(); cause != nil {
		*err = Damaged("cannot be decoded: %v", cause)
	}
}
