package datafile

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/sortkey"
	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// A sample takes clusters of rows that lie within clusterSpan, so that it reads a bounded
// number of pages however many there are.
const sampleClusters, clusterRows, clusterSpan = 2048, 16, 2048

// sampleReads read little more than the footer, since most columns are not needed.
var sampleReads = firstReads{whole: 1 << 20, tail: recordTailBytes, ahead: 8 << 20}

// samplePlaces returns rising places among some rows, or all of them if they are few. They
// are drawn, as even steps could fall in with a pattern of the values.
func samplePlaces(rows int64) (places []int64) {
	random := rand.New(rand.NewPCG(uint64(rows), 0))
	for i := range int64(sampleClusters) {
		from, to := rows*i/sampleClusters, rows*(i+1)/sampleClusters
		span := min(to-from, clusterSpan)
		from += random.Int64N(to - from - span + 1)
		for j := range int64(clusterRows) {
			if low, high := span*j/clusterRows, span*(j+1)/clusterRows; high > low {
				places = append(places, from+low+random.Int64N(high-low))
			}
		}
	}
	return places
}

// sample returns, for each key column, the encoded values of the same live rows.
func (s *sorting) sample(ctx context.Context, bufferLimit pqfile.BufferLimit) ([][][]byte, error) {
	var total int64
	for _, in := range s.job.Inputs {
		total += max(in.File.RowCount, 0)
	}
	var inputs []Input
	var rowsOf [][]int64
	places, first := samplePlaces(total), int64(0)
	for _, in := range s.job.Inputs {
		var rows []int64
		for ; len(places) > 0 && places[0] < first+in.File.RowCount; places = places[1:] {
			if row := places[0] - first; in.Deleted == nil || !in.Deleted.Contains(uint64(row)) {
				rows = append(rows, row)
			}
		}
		if first += max(in.File.RowCount, 0); len(rows) > 0 {
			inputs, rowsOf = append(inputs, in), append(rowsOf, rows)
		}
	}
	sample, pool := make([][][]byte, len(s.keyColumns)), column.NewPool(ctx, bufferLimit, math.MaxInt64)
	return sample, eachInput(ctx, s.st, s.mapper, inputs, sampleReads, bufferLimit, func(in *sortInput) (err error) {
		for k, i := range s.keyColumns {
			if sample[k], err = s.sampleColumn(sample[k], pool.Cursor(in.file, &in.mapping.columns[i], s.parquet.Column(i)), i, rowsOf[0]); err != nil {
				return in.columnFault(i, err)
			}
		}
		rowsOf = rowsOf[1:]
		return nil
	})
}

func (s *sorting) sampleColumn(sample [][]byte, c *column.Cursor, i int, rows []int64) ([][]byte, error) {
	defer c.Release()
	c.ReadBytes = 4 * leastReadBytes
	field := sortkey.FieldOf(s.parquet.Column(i))
	var value []byte
	for _, row := range rows {
		at, err := c.At(row)
		if err != nil {
			return nil, err
		}
		value = field.Append(value[:0], &c.Block, at)
		sample = append(sample, bytes.Clone(value[:min(len(value), sortkey.SampledBytes)]))
	}
	return sample, nil
}

// planRanges cuts the order into at most n ranges of about as many rows.
func (s *sorting) planRanges(ctx context.Context, bufferLimit pqfile.BufferLimit, n int) (ranges Ranges, _ error) {
	sample, err := s.sample(ctx, bufferLimit)
	if err != nil {
		return Ranges{}, err
	}
	for k := range sample {
		if len(sample[k]) == 0 { // Every row that was drawn is deleted.
			sample[k] = [][]byte{{0}}
		}
		if s.isCurve() {
			ranges.Quantiles = append(ranges.Quantiles, sortkey.Quantiles(sample[k]))
		}
	}
	if n < 2 {
		return ranges, nil
	}
	keys, values, makeKey := make([][]byte, len(sample[0])), make([][]byte, len(sample)), s.keyMaker(ranges)
	for i := range keys {
		for k := range sample {
			values[k] = sample[k][i]
		}
		keys[i] = makeKey(nil, values)
	}
	slices.SortFunc(keys, bytes.Compare)
	ranges.Bounds = rangeBounds(keys, n, s.isCurve())
	return ranges, nil
}

// rangeBounds cuts sorted keys into at most n ranges. On a curve a bound moves to the edge of
// the largest cell nearby: see [sortedOutput.endsFileBefore].
func rangeBounds(keys [][]byte, n int, onCurve bool) (bounds [][]byte) {
	slack := 0
	if onCurve {
		slack = len(keys) / n / 8
	}
	for i := 1; i < n; i++ {
		even := len(keys) * i / n
		bound, coarsest := keys[even], 0
		for at := max(even-slack, 1); at < even+slack; at++ {
			head := column.Head(keys[at])
			if cell := bits.Len64(head ^ column.Head(keys[at-1])); cell > coarsest {
				bound, coarsest = binary.BigEndian.AppendUint64(nil, head>>(cell-1)<<(cell-1)), cell
			}
		}
		if bytes.Compare(bound, keys[0]) > 0 && (bounds == nil || bytes.Compare(bound, bounds[len(bounds)-1]) > 0) {
			bounds = append(bounds, bound)
		}
	}
	return bounds
}
