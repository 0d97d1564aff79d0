package sortkey

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// That is what sets the Hilbert curve apart, and it has to hold at the coarsest and the finest scale.
func TestEachStepOfTheHilbertCurveGoesToANeighbour(t *testing.T) {
	const bits = 2
	for dimensions := 2; dimensions <= 6; dimensions++ {
		for _, shift := range []int{0, rankBits - bits} {
			cells := map[string][]uint32{}
			var keys []string
			for n := range 1 << (bits * dimensions) {
				cell, point := make([]uint32, dimensions), make([]uint32, dimensions)
				for i := range cell {
					cell[i] = uint32(n >> (bits * i) % (1 << bits))
					point[i] = cell[i] << shift
				}
				toHilbert(point)
				key := string(appendInterleaved(nil, point))
				cells[key], keys = cell, append(keys, key)
			}
			slices.Sort(keys)
			for n := 1; n < len(keys); n++ {
				from, to, distance := cells[keys[n-1]], cells[keys[n]], uint32(0)
				for i := range from {
					distance += max(from[i], to[i]) - min(from[i], to[i])
				}
				if distance != 1 {
					t.Fatalf("at scale %d, the curve goes from %v to %v", shift, from, to)
				}
			}
		}
	}
}

func TestARankCountsTheQuantilesBelowAndHalfOfTheEqual(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, prefix := range []string{"", "seven..", "more than eight"} {
		for _, distinct := range []int{1, 2, 100, 100_000} {
			draw := func() []byte { return fmt.Appendf(nil, "%s%d.", prefix, random.IntN(distinct)) }
			var sample [][]byte
			for range 3000 {
				sample = append(sample, draw())
			}
			picked := Quantiles(sample)
			curve := NewCurve([][][]byte{picked}, false)
			for _, value := range [][]byte{draw(), draw(), draw(), sample[0], picked[0], picked[quantiles-1], {0}, {0xff}} {
				var want uint32
				for _, q := range picked {
					want += uint32(1 - bytes.Compare(q, value))
				}
				if got := curve.axes[0].rank(value); got != want || got >= 1<<rankBits {
					t.Errorf("%q has the rank %d, want %d", value, got, want)
				}
			}
		}
	}
}
