package datafile

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/engine"
	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// flush writes the window's records as a row group of each output that it has some for.
func (b *bucketMerge) flush(ctx context.Context) error {
	w := &b.window
	for _, s := range w.sources {
		w.steps[s.lastStep].flags |= lastOfFile
	}
	if err := b.compareUpdates(); err != nil {
		return err
	}
	sides := slices.DeleteFunc(w.sides(toData|toLog), func(s *windowSide) bool { return s.rows() == 0 })
	for _, side := range sides {
		if err := side.startGroup(ctx); err != nil {
			return err
		}
	}
	for i := 0; i < len(b.data.columns) && len(w.steps) > 0; i++ {
		if err := b.writeColumn(i, sides); err != nil {
			return err
		}
	}
	for _, side := range sides {
		if err := side.out.out.endGroup(); err != nil {
			return err
		}
	}
	w.reset()
	return ctx.Err()
}

func (s *windowSide) startGroup(ctx context.Context) error {
	w, err := s.out.out.writer(ctx)
	if err != nil {
		return err
	}
	w.StartGroup(s.rows())
	if n := s.out.records.copies + 1; s.pages == nil {
		s.pages, s.whole = make([]pqfile.HeldPages, n), make([]bool, n)
	}
	stats := noRecords
	stats.add(s.sequences, s.kinds)
	return s.out.cover(&s.keys, stats)
}

// writeColumn writes a column of the outputs. One of the key is encoded for its copy,
// which comes first, and the same pages are written again if they could all be held.
func (b *bucketMerge) writeColumn(i int, sides []*windowSide) (err error) {
	records := b.data.records
	field, held := records.fieldOf[i], min(i, records.copies)
	if n := slices.Index(records.key[:records.copies], field); n >= 0 && i >= records.firstValue() &&
		!slices.ContainsFunc(sides, func(s *windowSide) bool { return !s.canRepeat(n, i) }) {
		for _, side := range sides {
			err = cmp.Or(err, column.Repeat(side.out.out.current, side.out.columns[i].Codec, &side.pages[n]))
		}
		return err
	}
	for _, side := range sides {
		o := side.out
		side.encoder.Start(o.out.current, o.columns[i], &side.pages[held], i < records.copies)
		if i == records.sequenceColumn() {
			side.encoder.Append(&column.Block{Words: side.sequences, Dense: true}, 0, len(side.sequences))
		} else if i == records.kindColumn() {
			appendKinds(&side.encoder, side.kinds)
		}
	}
	if field >= 0 {
		if err := b.newGatherer(max(i, records.columnOf[field])).gather(); err != nil {
			return err
		}
	}
	for _, side := range sides {
		o := side.out
		if side.whole[held], err = side.encoder.Close(side.rows()); err != nil {
			return cmp.Or(o.out.current.Err(), fmt.Errorf("write column %q: %w", o.parquet.Column(i).Path(), err))
		}
	}
	return nil
}

func (s *windowSide) canRepeat(from, to int) bool {
	return s.whole[from] && s.out.columns[from] == s.out.columns[to]
}

func appendKinds(e *column.Encoder, kinds []engine.Kind) {
	words := make([]uint64, min(len(kinds), 1<<10))
	for part := range slices.Chunk(kinds, len(words)) {
		for i, kind := range part {
			words[i] = uint64(kind)
		}
		e.Append(&column.Block{Words: words, Dense: true}, 0, len(part))
	}
}

// gatherer follows the window's steps in one column.
type gatherer struct {
	*bucketMerge
	index, field int
	// cursors are by the slots of the window's files.
	cursors []*column.Cursor
	folder  *engine.Folder
}

func (b *bucketMerge) newGatherer(i int) *gatherer {
	g := &gatherer{bucketMerge: b, index: i, field: b.data.records.fieldOf[i]}
	for _, s := range b.window.sources {
		if s.valueCursors[i] == nil {
			s.valueCursors[i] = b.newCursor(s, i)
		}
		c := s.valueCursors[i]
		if m := &s.mapping.columns[i]; !m.Constant {
			// The window's part of the chunk is read with few requests, and little else.
			group := &s.file.Groups[s.file.GroupOf(s.firstRow)]
			share := min(float64(s.lastRow-s.firstRow+1)/float64(group.Rows), 1)
			most := min(mostReadBytes, b.sizes.fileBytes/2/int64(len(b.window.sources)))
			c.ReadBytes = leastReadBytes + min(int64(share*float64(group.Chunks[m.Index].Size)), most)
		}
		g.cursors = append(g.cursors, c)
	}
	if b.rules.Folds != nil {
		g.folder = engine.NewFolder(b.rules.Folds[g.field], b.job.Schema.Fields[g.field].Type, b.data.parquet.Column(i))
	}
	return g
}

func (g *gatherer) fault(s *step, err error) error {
	return g.window.sources[s.slot].columnFault(g.index, err)
}

// leave is called after the last step that reads a file.
func (g *gatherer) leave(s *step) {
	if g.window.sources[s.slot].finished || g.pool.Lent() > g.sizes.keptBytes {
		g.cursors[s.slot].Release()
	}
}

func (g *gatherer) append(flags stepFlags, b *column.Block, row, n int) {
	if flags&toData != 0 {
		g.window.data.encoder.Append(b, row, n)
	}
	if flags&toLog != 0 {
		g.window.log.encoder.Append(b, row, n)
	}
}

// start reads the first rows of several files at once, so that the store's latency is
// waited for once for each column, and not for each file too.
func (g *gatherer) start() error {
	// Large rows make large pages, which the pool counts only once they have been read.
	const mostAtOnce, largeRowBytes = 16, 4 << 10
	if g.bufferLimit != pqfile.SharedLimit && g.job.Enlarge != nil {
		return nil
	}
	var slots []int
	for slot, s := range g.window.sources {
		if !s.file.Tail.IsWhole() && s.rowBytes < largeRowBytes && len(slots) < mostAtOnce {
			slots = append(slots, slot)
		}
	}
	if len(slots) < 2 {
		return nil
	}
	var reads errgroup.Group
	for _, slot := range slots {
		reads.Go(func() error {
			s := g.window.sources[slot]
			if _, err := g.cursors[slot].At(s.firstRow); err != nil {
				return s.columnFault(g.index, err)
			}
			return nil
		})
	}
	return reads.Wait()
}

// gather appends the column's values to the outputs' encoders.
func (g *gatherer) gather() error {
	if err := g.start(); err != nil {
		return err
	}
	steps := g.window.steps
	for i := 0; i < len(steps); i++ {
		s := &steps[i]
		if s.flags&isFold != 0 {
			result, err := g.fold(i, s.flags&(toData|toLog) != 0)
			if err != nil {
				return err
			}
			g.append(s.flags, result, 0, 1)
			i += int(s.n)
			continue
		}
		if err := g.gatherRows(s); err != nil {
			return g.fault(s, err)
		}
		if s.flags&lastOfFile != 0 {
			g.leave(s)
		}
	}
	return nil
}

func (g *gatherer) gatherRows(s *step) error {
	c, to := g.cursors[s.slot], s.flags&(toData|toLog)
	for row, end := s.row, s.row+int64(s.n); row < end && to != 0; {
		if end-row >= g.sizes.copiedRows && to == toData {
			if n, err := g.copyPages(g.window.sources[s.slot], row, end); err != nil {
				return err
			} else if row += n; n > 0 {
				continue
			}
		}
		at, err := c.At(row)
		if err != nil {
			return err
		}
		n := min(int(end-row), c.Rows-at)
		g.append(to, &c.Block, at, n)
		row += int64(n)
	}
	return nil
}

// fold returns the result of the fold at a step, if that is wanted.
func (g *gatherer) fold(i int, wanted bool) (result *column.Block, err error) {
	w := &g.window
	records, ops := w.steps[i+1:][:w.steps[i].n], w.ops[int(w.steps[i].row)+g.rules.Folds[g.field].Group:]
	g.folder.Start()
	var s *step
	for n := 0; n < len(records) && err == nil; n++ {
		op := ops[n*(1+len(g.rules.SequenceGroups))]
		if s = &records[n]; int32(g.field) >= s.n {
			op = op.WithoutAction()
		}
		if c := g.cursors[s.slot]; g.folder.Reads(op, n == len(records)-1) {
			at, readErr := c.At(s.row)
			if readErr != nil {
				return nil, g.fault(s, readErr)
			}
			err = g.folder.Apply(op, &c.Block, at)
		}
		if s.flags&lastOfFile != 0 {
			g.leave(s)
		}
	}
	if err == nil && wanted {
		result, err = g.folder.Result()
	}
	if err != nil {
		return nil, fmt.Errorf("merge column %q of row %d of %q: %w", g.job.Schema.Fields[g.field].Name, s.row, w.sources[s.slot].Path, err)
	}
	return result, nil
}

// compareUpdates finds the updates that change their rows, a column at a time, and
// leaves the others out of the changelog.
func (b *bucketMerge) compareUpdates() error {
	w, records := &b.window, b.data.records
	if len(w.updates) == 0 {
		return nil
	}
	for i := records.firstValue(); i < len(records.fieldOf) && slices.ContainsFunc(w.updates, func(u update) bool { return !u.changed }); i++ {
		if field := records.fieldOf[i]; !slices.Contains(b.rules.Changelog.Uncompared, field) && !slices.Contains(b.rules.Key, field) {
			if err := b.newGatherer(i).compare(); err != nil {
				return err
			}
		}
	}
	w.dropUnchanged()
	return nil
}

func (g *gatherer) compare() error {
	w, comparer := &g.window, engine.NewComparer(g.data.parquet.Column(g.index))
	updates := w.updates
	for i := range w.steps {
		if len(updates) > 0 && updates[0].step == i {
			if u := &updates[0]; !u.changed {
				b, row, err := g.value(i)
				if err != nil {
					return err
				}
				comparer.Remember(b, row)
				if b, row, err = g.value(i + 1); err != nil {
					return err
				}
				u.changed = comparer.Changed(b, row)
			}
			updates = updates[1:]
		}
		// The steps are followed again, so each cursor has to go back anyway.
		if s := &w.steps[i]; s.flags&lastOfFile != 0 {
			g.cursors[s.slot].Release()
		}
	}
	return nil
}

// value returns the one row of a step.
func (g *gatherer) value(i int) (b *column.Block, row int, err error) {
	s := &g.window.steps[i]
	if s.flags&isFold != 0 {
		b, err = g.fold(i, true)
		return b, 0, err
	}
	if row, err = g.cursors[s.slot].At(s.row); err != nil {
		return nil, 0, g.fault(s, err)
	}
	return &g.cursors[s.slot].Block, row, nil
}
