package datafile

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"sort"

	"github.com/lakedredge/dredge/io/datafile/internal/extsort"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/io/store"
)

// Ranges divide a sort among processes: [PlanRanges] samples all of its inputs, [ReadRanges]
// reads some, and [SortRange] writes one range. All must have the same schema, order and
// release of dredge. They infer no shredding for a VARIANT, since each has other inputs.
type Ranges struct {
	// Quantiles are those of each column of a curve.
	Quantiles [][][]byte
	// Bounds has the least key of each range but the first.
	Bounds [][]byte
}

// PlanRanges cuts a job's order into at most n ranges of about as many rows.
func PlanRanges(ctx context.Context, st store.Store, job SortJob, n int) (ranges Ranges, err error) {
	s, err := newSorting(st, &job)
	if err != nil {
		return ranges, err
	}
	err = withMemory(ctx, &job.Job, s.format, func(bufferLimit pqfile.BufferLimit) (err error) {
		ranges, err = s.planRanges(ctx, bufferLimit, n)
		return err
	})
	return ranges, err
}

// RowBatch is some rows of one range.
type RowBatch struct {
	// Number counts the batches of a call of [ReadRanges], from 0.
	Range, Number int
	Data          []byte
}

// mostBatchBytes ends a batch, before it is compressed.
const mostBatchBytes = 1 << 20

// ReadRanges gives emit the live rows of a job's inputs. The same job gives the same batches.
func ReadRanges(ctx context.Context, st store.Store, job SortJob, ranges Ranges, emit func(RowBatch)) error {
	s, err := newSorting(st, &job)
	if err != nil {
		return err
	} else if s.isCurve() && len(ranges.Quantiles) != len(s.keyColumns) {
		return fmt.Errorf("sort into %q: the ranges were planned for another order", job.Dir)
	}
	emitted := 0
	return withMemory(ctx, &job.Job, s.format, func(bufferLimit pqfile.BufferLimit) error {
		waiting, made := make([][]byte, len(ranges.Bounds)+1), 0
		limit := min(s.sizes.RunBytes/len(waiting), mostBatchBytes)
		flush := func(i int) {
			if len(waiting[i]) == 0 {
				return
			}
			// A second start, with more memory, passes over what the first gave.
			if made++; made > emitted {
				emit(RowBatch{Range: i, Number: emitted, Data: extsort.AppendBlock(nil, waiting[i])})
				emitted++
			}
			if waiting[i] = waiting[i][:0]; cap(waiting[i]) > 2*limit {
				waiting[i] = nil
			}
		}
		err := s.readRows(ctx, bufferLimit, ranges, func(key, row []byte) error {
			i := sort.Search(len(ranges.Bounds), func(i int) bool { return bytes.Compare(ranges.Bounds[i], key) > 0 })
			if waiting[i] = extsort.AppendRecord(waiting[i], key, row); len(waiting[i]) >= limit*3/4 {
				flush(i)
			}
			return nil
		})
		for i := 0; i < len(waiting) && err == nil; i++ {
			flush(i)
		}
		return err
	})
}

// SortRange is [Sort] for the Data of all batches of one range. It reads none of the job's
// inputs, but needs the first, with whose sequence number the outputs start.
func SortRange(ctx context.Context, st store.Store, job SortJob, batches iter.Seq[[]byte]) (result Result, err error) {
	s, err := newSorting(st, &job)
	if err != nil {
		return result, err
	} else if len(job.Inputs) == 0 {
		return result, fmt.Errorf("sort into %q: no input was given", job.Dir)
	}
	rows := s.newSortedRows()
	defer rows.Close()
	var records []byte
	for batch := range batches {
		if records, err = extsort.ReadBlock(records, batch); err != nil {
			return result, fmt.Errorf("take rows from the shuffle: %w", err)
		}
		for rest := records; len(rest) > 0; {
			key, row, size := extsort.CutRecord(rest)
			if rest, err = rest[size:], rows.add(key, row); err != nil {
				return result, err
			}
		}
		if ctx.Err() != nil {
			return result, ctx.Err()
		}
	}
	err = withMemory(ctx, &job.Job, s.format, func(bufferLimit pqfile.BufferLimit) (err error) {
		result.Files, err = s.writeRows(ctx, bufferLimit, rows)
		return err
	})
	return result, err
}
