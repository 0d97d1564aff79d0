package datafile

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/bits"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/extsort"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

// A sorted file ends between these shares of target-file-size. The least is above
// Paimon's share for a small file, so that no later merge takes it.
const leastFileShare, mostFileShare = 0.75, 1.25

// sortedOutput writes packed rows, which come in order.
type sortedOutput struct {
	*sorting
	out *outputs
	// rows wait for the next row group, and start at places.
	rows   []byte
	places []uint32
	// left counts the packed bytes that have yet to come.
	left int64
	// ratio is what a packed byte took in the last row group, or 0 before the first.
	ratio float64
	// On a curve, start is the first key of the open file, and end the one that it should end
	// before, or 0 while that is not known. Both are the keys' first eight bytes.
	start, end uint64

	block   column.Block
	encoder column.Encoder
	pages   pqfile.HeldPages
}

// writeRows removes what it wrote if it fails.
func (s *sorting) writeRows(ctx context.Context, bufferLimit pqfile.BufferLimit, rows *sortedRows) ([]paimon.DataFile, error) {
	roomy := *s.format
	roomy.targetBytes = int64(min(mostFileShare*float64(s.targetBytes), math.MaxInt64/2))
	o := &sortedOutput{sorting: s, out: newOutputs(s.st, &roomy, &s.job.Job, bufferLimit), left: rows.bytes}
	err := rows.Each(ctx, func(key, row []byte) error { return o.add(ctx, key, row) })
	if err == nil {
		err = o.flush(ctx)
	}
	if err == nil {
		err = o.out.finish()
	}
	var written int64
	for i := range o.out.files {
		o.out.files[i].Level, written = s.job.Level, written+o.out.files[i].RowCount
	}
	if err == nil && written != rows.count {
		err = fmt.Errorf("sort into %q: wrote %d rows instead of %d; please report this", s.job.Dir, written, rows.count)
	}
	out := o.out
	if *o = (sortedOutput{}); err == nil { // Its buffers make room for the indexes.
		err = out.index(ctx)
	}
	if err != nil {
		out.discard(ctx)
		return nil, err
	}
	return out.files, nil
}

func (o *sortedOutput) add(ctx context.Context, key, row []byte) (err error) {
	head, mayEnd := column.Head(key), len(o.places) >= o.sizes.leastRows
	switch {
	case mayEnd && o.endsFileBefore(head):
		// The size was an estimate.
		if err = o.flush(ctx); err == nil && float64(o.out.size()) >= leastFileShare*float64(o.targetBytes) {
			err = o.out.finish()
		}
	case len(o.rows)+len(row)+4*len(o.places) > o.sizes.groupBytes, mayEnd && o.groupIsFull():
		err = o.flush(ctx)
	}
	if len(o.places) == 0 && o.out.current == nil {
		o.start, o.end = head, 0
	}
	o.rows = extsort.Grow(o.rows, len(row), o.sizes.groupBytes)
	o.places = append(extsort.Grow(o.places, 1, o.sizes.groupBytes/4), uint32(len(o.rows)))
	o.rows, o.left = append(o.rows, row...), o.left-int64(len(row))
	return err
}

// groupIsFull ends the first row group early, to learn how well the rows compress.
func (o *sortedOutput) groupIsFull() bool {
	if o.ratio == 0 {
		return int64(len(o.rows)) >= min(o.blockBytes, o.targetBytes/2)
	}
	return o.ratio*float64(len(o.rows)) >= float64(o.blockBytes)
}

// endsFileBefore reports whether the open file should end before a key. On a curve it ends
// where the largest cell does that is within reach, since a file that only just enters the
// next cell has bounds that cover much of both.
func (o *sortedOutput) endsFileBefore(head uint64) bool {
	size, target := float64(o.out.size())+o.ratio*float64(len(o.rows)), float64(o.targetBytes)
	const planFrom = 0.8 // a little above the least, as the size is an estimate
	switch {
	case size < planFrom*target || size+o.ratio*float64(o.left) <= mostFileShare*target:
		return false
	case !o.isCurve():
		return size >= target
	case o.end == 0:
		// Half as far again is still below the most.
		if reach, carry := bits.Add64(head, (head-o.start)/2, 0); carry == 0 && reach > head {
			finer := bits.Len64(head^reach) - 1
			o.end = reach >> finer << finer
		}
	case head >= o.end:
		o.end = 0
		return true
	}
	return size >= mostFileShare*target
}

// flush writes the waiting rows as a row group.
func (o *sortedOutput) flush(ctx context.Context) error {
	if len(o.places) == 0 {
		return nil
	}
	w, err := o.out.writer(ctx)
	if err != nil {
		return err
	}
	before := w.Size()
	w.StartGroup(int64(len(o.places)))
	for i, settings := range o.columns {
		o.encoder.Start(w, settings, &o.pages, false)
		packer := column.PackerOf(o.parquet.Column(i))
		for rest := o.places; len(rest) > 0; {
			n := packer.Unpack(&o.block, o.rows, rest)
			o.encoder.Append(&o.block, 0, n)
			rest = rest[n:]
		}
		if _, err := o.encoder.Close(int64(len(o.places))); err != nil {
			return cmp.Or(w.Err(), fmt.Errorf("write column %q: %w", o.parquet.Column(i).Path(), err))
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	o.ratio = float64(w.Size()-before) / float64(len(o.rows))
	o.rows, o.places = o.rows[:0], o.places[:0]
	return o.out.endGroup()
}
