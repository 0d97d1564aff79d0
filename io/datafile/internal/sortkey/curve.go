package sortkey

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
)

const (
	// rankBits is the resolution of a curve in each column, for which it has so many quantiles.
	rankBits  = 12
	quantiles = 1<<(rankBits-1) - 1
	// SampledBytes is how much of an encoded value decides its rank.
	SampledBytes = 128
)

// Quantiles returns evenly spaced values of a column's sample, which is not empty.
func Quantiles(sample [][]byte) [][]byte {
	sorted, picked := slices.SortedFunc(slices.Values(sample), bytes.Compare), make([][]byte, quantiles)
	for i := range picked {
		picked[i] = sorted[(i+1)*len(sorted)/(quantiles+1)]
	}
	return picked
}

// Curve gives rows their places on a space-filling curve. Its coordinates are the ranks of
// their values, so that every column counts alike, whatever its type, scale or skew.
type Curve struct {
	hilbert bool
	axes    []axis
	point   []uint32
}

// axis is the distinct quantiles of a column.
type axis struct {
	values [][]byte
	heads  []uint64
	// below counts the quantiles below each value, and then all.
	below []uint32
}

// NewCurve returns a Hilbert curve or a Z-order curve, given the [Quantiles] of each column.
func NewCurve(columns [][][]byte, hilbert bool) *Curve {
	c := &Curve{hilbert: hilbert, axes: make([]axis, len(columns)), point: make([]uint32, len(columns))}
	for i, values := range columns {
		a := &c.axes[i]
		for n, value := range values {
			if n == 0 || !bytes.Equal(value, values[n-1]) {
				a.values, a.heads, a.below = append(a.values, value), append(a.heads, column.Head(value)), append(a.below, uint32(n))
			}
		}
		a.below = append(a.below, uint32(len(values)))
	}
	return c
}

// rank puts a frequent value in the middle of the ranks that it spans. At their start, the
// two values of a flag could both fall in the lower half.
func (a *axis) rank(value []byte) uint32 {
	value = value[:min(len(value), SampledBytes)]
	head, at := column.Head(value), 0
	for n := len(a.heads); n > 1; n -= n / 2 {
		step := 0
		if a.heads[at+n/2-1] < head {
			step = n / 2
		}
		at += step
	}
	if a.heads[at] < head {
		at++
	}
	if at == len(a.heads) || a.heads[at] != head {
		return 2 * a.below[at]
	}
	tied := a.values[at:]
	if at+1 == len(a.heads) || a.heads[at+1] != head {
		tied = tied[:1]
	}
	n, found := slices.BinarySearchFunc(tied, value, bytes.Compare)
	if at += n; found {
		return a.below[at] + a.below[at+1]
	}
	return 2 * a.below[at]
}

// Append encodes the place of a row, given the encoded value of each column. All places
// have one length.
func (c *Curve) Append(dst []byte, values [][]byte) []byte {
	for i := range c.axes {
		c.point[i] = c.axes[i].rank(values[i])
	}
	if c.hilbert {
		toHilbert(c.point)
	}
	return appendInterleaved(dst, c.point)
}

// appendInterleaved takes a bit of each coordinate in turn, the highest first.
func appendInterleaved(dst []byte, point []uint32) []byte {
	word, held := uint64(0), 0
	for bit := rankBits - 1; bit >= 0; bit-- {
		for _, x := range point {
			if held == 64 {
				dst, held = binary.BigEndian.AppendUint64(dst, word), 0
			}
			word, held = word<<1|uint64(x>>bit&1), held+1
		}
	}
	return binary.BigEndian.AppendUint64(dst, word<<(64-held))
}

// toHilbert changes coordinates so that interleaving them gives their distance along the
// Hilbert curve, by John Skilling's method.
func toHilbert(point []uint32) {
	// At each scale, the finer bits are reflected or exchanged as the coarser ones turn the curve.
	first := point[0]
	for bit := rankBits - 1; bit > 0; bit-- {
		finer := uint32(1)<<bit - 1
		first ^= finer & -(first >> bit & 1)
		for i, x := range point[1:] {
			set := -(x >> bit & 1)
			exchanged := (first ^ x) & finer &^ set
			first, point[i+1] = first^(exchanged|finer&set), x^exchanged
		}
	}
	point[0] = first
	// What is left is a Gray code, which runs through the interleaved bits.
	for i := 1; i < len(point); i++ {
		point[i] ^= point[i-1]
	}
	carried := point[len(point)-1] >> 1
	for shift := 1; shift < rankBits; shift *= 2 {
		carried ^= carried >> shift
	}
	for i := range point {
		point[i] ^= carried
	}
}
