package datafile

import (
	"errors"
	"fmt"
	"math"

	"github.com/lakedredge/dredge/io/datafile/internal/engine"
	"github.com/lakedredge/dredge/io/datafile/internal/sortkey"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

var errKeyOrder = errors.New("the merged keys do not rise; please report this")

// keyRange is the first and the last key of some records.
type keyRange struct {
	first, last sortkey.Key
	any         bool
}

// extend adds keys that follow those of the range.
func (r *keyRange) extend(first, last sortkey.Key) error {
	if !r.any {
		r.first.Set(first)
	} else if first.Compare(r.last) <= 0 {
		return errKeyOrder
	}
	r.last.Set(last)
	r.any = true
	return nil
}

// include adds a key that may lie anywhere.
func (r *keyRange) include(key sortkey.Key) {
	if !r.any || key.Compare(r.first) < 0 {
		r.first.Set(key)
	}
	if !r.any || key.Compare(r.last) > 0 {
		r.last.Set(key)
	}
	r.any = true
}

// recordStats is what a manifest entry says of sequence numbers and kinds.
type recordStats struct{ least, greatest, retractions int64 }

var noRecords = recordStats{least: math.MaxInt64, greatest: math.MinInt64}

func (s *recordStats) add(sequences []uint64, kinds []engine.Kind) {
	for i, sequence := range sequences {
		s.least, s.greatest = min(s.least, int64(sequence)), max(s.greatest, int64(sequence))
		if kinds[i].Retracts() {
			s.retractions++
		}
	}
}

// recordOutput writes the data files, the changelog files or the temporary files of a bucket.
type recordOutput struct {
	// The merger is for the row groups that are copied.
	merger
	codec         *sortkey.Codec
	level, source int32

	// written has the keys since the batch began, and fileKeys those of the open file.
	written, fileKeys keyRange
	fileStats         recordStats
}

func (b *bucketMerge) newOutput(f *format, level, source int32) *recordOutput {
	o := &recordOutput{
		merger: merger{format: f, out: newOutputs(b.st, f, &b.job.Job, b.bufferLimit)},
		codec:  b.keys, level: level, source: source, fileStats: noRecords,
	}
	o.out.amend = o.amend
	return o
}

// cover takes note of the records of the next row group.
func (o *recordOutput) cover(keys *keyRange, stats recordStats) error {
	s := &o.fileStats
	s.least, s.greatest, s.retractions = min(s.least, stats.least), max(s.greatest, stats.greatest), s.retractions+stats.retractions
	return errors.Join(o.written.extend(keys.first, keys.last), o.fileKeys.extend(keys.first, keys.last))
}

// room returns the size at which the next row group should end, by the table's options.
// It aims at the end of the file, so that the file does not overshoot by a row group.
func (o *recordOutput) room() int64 {
	return min(o.groupLimit(), max(o.targetBytes-o.out.size(), o.keepBytes()))
}

// endBatch closes the open file.
func (o *recordOutput) endBatch() error {
	o.written.any = false
	return o.out.finish()
}

func (o *recordOutput) amend(file *paimon.DataFile, w *pqfile.Writer) (err error) {
	file.Level, file.FileSource, file.DeleteRowCount = o.level, new(o.source), new(o.fileStats.retractions)
	file.MinSequenceNumber, file.MaxSequenceNumber = o.fileStats.least, o.fileStats.greatest
	var errs [3]error
	file.MinKey, errs[0] = o.codec.ToRow(o.fileKeys.first)
	file.MaxKey, errs[1] = o.codec.ToRow(o.fileKeys.last)
	file.KeyStats, errs[2] = o.keyStats(w)
	o.fileKeys.any, o.fileStats = false, noRecords
	if err := errors.Join(errs[:]...); err != nil {
		return fmt.Errorf("describe the keys of %q: %w", file.FileName, err)
	}
	return nil
}

func (f *format) keyStats(w *pqfile.Writer) (stats paimon.Stats, err error) {
	var lows, highs []any
	var types []paimon.DataType
	for _, i := range f.records.key {
		index, t, mode := f.records.columnOf[i], f.schema.Fields[i].Type, keyStatsMode
		if f.records.copies == 0 {
			mode = f.stats.modes[i]
		}
		column := w.Stats(index)
		low, high := mode.bounds(column, pqfile.OrderOf(f.parquet.Column(index)), t)
		nulls := &column.Nulls
		if t.NotNull = false; !mode.counts {
			nulls = nil
		}
		lows, highs, types, stats.NullCounts = append(lows, low), append(highs, high), append(types, t), append(stats.NullCounts, nulls)
	}
	if stats.Min, err = paimon.EncodeRow(lows, types); err == nil {
		stats.Max, err = paimon.EncodeRow(highs, types)
	}
	return stats, err
}
