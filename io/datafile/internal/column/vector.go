// Package column moves the values of one column from input chunks, which arrow-go's
// column readers decode, to an Encoder. On the way it drops deleted rows, adapts levels
// and values to the current schema, and gathers statistics. A Reader moves long runs
// of rows. A Cursor gives rows in any order and from many files at once, as a merge by
// key needs them.
package column

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"

	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// Vector is a run of values, without nulls.
type Vector interface {
	// Stats returns the bounds. They may share memory with the values.
	Stats() pqfile.Stats

	len() int
	clear()
	slice(from, to int) Vector
	repeat(n int) Vector
	retain(keep []bool) Vector
}

// Values is a Vector of one of Parquet's physical types, or of whatever passes
// between the steps of a Cast.
type Values[T any] []T

func (v Values[T]) len() int                  { return len(v) }
func (v Values[T]) clear()                    { clear(v) }
func (v Values[T]) slice(from, to int) Vector { return v[from:to] }
func (v Values[T]) repeat(n int) Vector       { return slices.Repeat(v, n) }

// retain compacts the values in place.
func (v Values[T]) retain(keep []bool) Vector {
	kept := v[:0]
	for i, value := range v {
		if keep[i] {
			kept = append(kept, value)
		}
	}
	return kept
}

// Stats implements Vector.
func (v Values[T]) Stats() pqfile.Stats {
	if len(v) == 0 {
		return pqfile.Stats{}
	}
	le := binary.LittleEndian
	switch v := any(v).(type) {
	case Values[bool]:
		return boolStats(v)
	case Values[int32]:
		return numberStats(v, func(x int32) []byte { return le.AppendUint32(nil, uint32(x)) })
	case Values[int64]:
		return numberStats(v, func(x int64) []byte { return le.AppendUint64(nil, uint64(x)) })
	case Values[float32]:
		return numberStats(v, func(x float32) []byte { return le.AppendUint32(nil, math.Float32bits(x)) })
	case Values[float64]:
		return numberStats(v, func(x float64) []byte { return le.AppendUint64(nil, math.Float64bits(x)) })
	case Values[parquet.ByteArray]:
		return bytesStats(v, bytes.Compare)
	case Values[parquet.FixedLenByteArray]:
		return bytesStats(v, pqfile.DecimalOrder.Compare)
	}
	return pqfile.Stats{Unbounded: true}
}

func boolStats(v []bool) pqfile.Stats {
	stats := pqfile.Stats{Min: []byte{1}, Max: []byte{0}}
	if slices.Contains(v, false) {
		stats.Min[0] = 0
	}
	if slices.Contains(v, true) {
		stats.Max[0] = 1
	}
	return stats
}

func numberStats[T int32 | int64 | float32 | float64](v []T, encode func(T) []byte) pqfile.Stats {
	low, high := v[0], v[0]
	for _, x := range v {
		switch {
		case x >= low && x <= high:
		case x < low:
			low = x
		case x > high:
			high = x
		default: // NaN
			return pqfile.Stats{Unbounded: true}
		}
	}
	return pqfile.Stats{Min: encode(low), Max: encode(high)}
}

func bytesStats[T ~[]byte](v []T, compare func(a, b []byte) int) pqfile.Stats {
	low, high := v[0], v[0]
	for _, x := range v {
		if compare(x, low) < 0 {
			low = x
		} else if compare(x, high) > 0 {
			high = x
		}
	}
	// In Stats nil means no value, so an empty value must not be nil.
	if low == nil {
		low = T{}
	}
	if high == nil {
		high = T{}
	}
	return pqfile.Stats{Min: low, Max: high}
}

// Cast converts values, or says why one of them cannot be converted.
type Cast func(Vector) (Vector, error)

// Each returns the Cast that applies convert to every value.
func Each[From, To any](convert func(From) (To, error)) Cast {
	return func(v Vector) (Vector, error) {
		from := v.(Values[From])
		to := make(Values[To], len(from))
		for i, value := range from {
			var err error
			if to[i], err = convert(value); err != nil {
				return nil, err
			}
		}
		return to, nil
	}
}

// Then returns the Cast that applies c and then next. A nil Cast changes nothing.
func (c Cast) Then(next Cast) Cast {
	if c == nil {
		return next
	}
	if next == nil {
		return c
	}
	return func(v Vector) (Vector, error) {
		v, err := c(v)
		if err != nil {
			return nil, err
		}
		return next(v)
	}
}
