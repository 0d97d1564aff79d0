package datafile

import (
	"context"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/io/datafile/internal/extsort"
	"github.com/lakedredge/dredge/io/datafile/internal/layout"
	"github.com/lakedredge/dredge/io/datafile/internal/sortkey"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// SortJob is files of one partition of an append table to sort.
type SortJob struct {
	Job
	Order compaction.Order
	// Level is that of the outputs.
	Level int32

	// sizes is nil but in tests, which need small ones.
	sizes *sortSizes
}

// sortSizes share out the memory of a sort.
type sortSizes struct {
	extsort.Limits
	// groupBytes limits the packed rows that wait to become a row group.
	groupBytes int
	// leastRows is how many rows a row group has before the table's sizes can end it.
	leastRows int
	// sliceBytes limits the rows that are read a column at a time, and keptBytes the pages of
	// the columns that keep their place for the next such slice.
	sliceBytes int
	keptBytes  int64
}

var usualSortSizes = sortSizes{
	Limits:     extsort.Limits{RunBytes: 40 << 20, MergeBytes: 36 << 20},
	groupBytes: 32 << 20, leastRows: 100, sliceBytes: 8 << 20, keptBytes: 24 << 20,
}

// Sort is [Merge] that writes the rows in an order. It takes as much memory, whatever the
// size of its inputs, and spills the rest to a scratch file in TMPDIR, which is gone when it
// returns. A row above 16 MiB is unsupported.
func Sort(ctx context.Context, st store.Store, job SortJob) (result Result, err error) {
	s, err := newSorting(st, &job)
	if err != nil || len(job.Inputs) == 0 {
		return result, err
	}
	err = withMemory(ctx, &job.Job, s.format, func(bufferLimit pqfile.BufferLimit) (err error) {
		shredded, err := s.shreddedAsInputs(ctx, st, &job.Job, bufferLimit)
		if err != nil {
			return err
		}
		s, err := s.writing(shredded)
		if err != nil {
			return err
		}
		var ranges Ranges
		if s.isCurve() {
			if ranges, err = s.planRanges(ctx, bufferLimit, 1); err != nil {
				return err
			}
		}
		rows := s.newSortedRows()
		defer rows.Close()
		if err := s.readRows(ctx, bufferLimit, ranges, rows.add); err != nil {
			return err
		}
		if want := liveRows(job.Inputs); rows.count != want {
			return fmt.Errorf("sort into %q: read %d rows instead of %d; please report this", job.Dir, rows.count, want)
		}
		result.Files, err = s.writeRows(ctx, bufferLimit, rows)
		return err
	})
	return result, err
}

func liveRows(inputs []Input) (rows int64) {
	for _, in := range inputs {
		rows += in.File.RowCount - deleted(in.Deleted)
	}
	return rows
}

// sorting is what the steps of a sort share.
type sorting struct {
	*format
	job    *SortJob
	st     store.Store
	sizes  sortSizes
	mapper *mapper
	// keyColumns are the Parquet columns of the order.
	keyColumns []int
}

func newSorting(st store.Store, job *SortJob) (*sorting, error) {
	if err := job.Order.Check(job.Schema); err != nil {
		return nil, pqfile.Unsupported("%w", err)
	}
	f, err := newFormat(job.Schema, job.Options)
	if err != nil {
		return nil, err
	}
	s := &sorting{job: job, st: st, sizes: usualSortSizes}
	if job.sizes != nil {
		s.sizes = *job.sizes
	}
	return s.writing(f)
}

// writing returns the same sort for another format, whose variants may have other columns.
func (s sorting) writing(f *format) (_ *sorting, err error) {
	if s.mapper, err = f.newMapper(&s.job.Job); err != nil {
		return nil, err
	}
	s.format, s.keyColumns = f, nil
	for _, name := range s.job.Order.Columns {
		first, place := 0, slices.IndexFunc(f.schema.Fields, func(field paimon.Field) bool { return field.Name == name })
		for _, before := range f.schema.Fields[:place] {
			first += layout.Width(before.Type)
		}
		s.keyColumns = append(s.keyColumns, first)
	}
	return &s, nil
}

// isCurve is false for one column, along which every curve is the plain order.
func (s *sorting) isCurve() bool {
	return len(s.keyColumns) > 1 && s.job.Order.Strategy != compaction.LinearOrder
}

// keyMaker returns a function that appends a row's key, given its encoded values.
func (s *sorting) keyMaker(ranges Ranges) func(dst []byte, values [][]byte) []byte {
	if s.isCurve() {
		return sortkey.NewCurve(ranges.Quantiles, s.job.Order.Strategy == compaction.HilbertOrder).Append
	}
	return func(dst []byte, values [][]byte) []byte {
		for _, value := range values {
			dst = append(dst, value...)
		}
		return dst
	}
}

// sortedRows are packed rows on their way to the outputs.
type sortedRows struct {
	*extsort.Sorter
	count, bytes int64
}

func (s *sorting) newSortedRows() *sortedRows {
	return &sortedRows{Sorter: extsort.New(s.sizes.Limits)}
}

func (r *sortedRows) add(key, row []byte) error {
	r.count, r.bytes = r.count+1, r.bytes+int64(len(row))
	return r.Add(key, row)
}
