package datafile

import (
	"cmp"
	"math/bits"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/engine"
	"github.com/lakedredge/dredge/io/datafile/internal/sortkey"
	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// window is what the key pass has decided for the next row group of the data files and
// for that of the changelog. Its steps are then followed once for each column.
type window struct {
	steps []step
	// ops are those of the folds.
	ops []engine.Op
	// sources are the files that the steps read.
	sources   []*source
	data, log windowSide
	// updates are those that the changelog gets only if they change a row.
	updates     []update
	updateBytes int64

	// finished are the files that the key pass has left since the last window.
	finished      []*source
	finishedBytes int64
	lastMapping   *mapping
}

// step is rows of a file that go to the outputs as they are. Or it is a fold, and is
// followed by a step for each of its n records.
type step struct {
	// row is the first row, or for a fold the place of its first Op.
	row int64
	// n is the number of rows, or for a record of a fold its RemovedAt.
	n     int32
	slot  uint16
	flags stepFlags
}

const stepBytes = 16

type stepFlags uint8

const (
	toData stepFlags = 1 << iota
	toLog
	isFold
	// compared is on the two steps of an update.
	compared
	// lastOfFile says that no later step reads the file.
	lastOfFile
)

func flagsOf(o *engine.Outcome) (flags stepFlags) {
	if o.Keep {
		flags |= toData
	}
	if o.LogAfter {
		flags |= toLog
	}
	return flags
}

// update is the state of a key before a merge, and in the next step the result.
type update struct {
	key  sortkey.Key
	step int
	// logRow and logRows give its records in the changelog.
	logRow, logRows int
	changed         bool
}

// windowSide is the records that a window has for one output.
type windowSide struct {
	out       *recordOutput
	sequences []uint64
	kinds     []engine.Kind
	keys      keyRange
	// bytes is the records' size in the inputs, and room is where the table's options end them.
	bytes, room int64

	encoder column.Encoder
	// pages has the pages of each column of the key, and then those of any other. Those
	// that are whole can be written for both of a key's columns.
	pages []pqfile.HeldPages
	whole []bool
}

func (s *windowSide) rows() int64 { return int64(len(s.kinds)) }

// withRoom makes room for n more items. Doubling leaves much less garbage than append does.
func withRoom[T any](items []T, n int) []T {
	if len(items)+n <= cap(items) {
		return items
	}
	grown := make([]T, len(items), 1<<bits.Len(uint(len(items)+n-1)))
	copy(grown, items)
	return grown
}

func (s *windowSide) add(from *source, sequence int64, kind engine.Kind) {
	s.sequences, s.kinds = withRoom(s.sequences, 1), withRoom(s.kinds, 1)
	s.sequences, s.kinds, s.bytes = append(s.sequences, uint64(sequence)), append(s.kinds, kind), s.bytes+from.rowBytes
}

func (s *windowSide) addBatch(from *source, k *keyBatch, start, end int, kind engine.Kind) error {
	s.sequences, s.kinds = withRoom(s.sequences, end-start), withRoom(s.kinds, end-start)
	s.sequences, s.bytes = append(s.sequences, k.sequences[start:end]...), s.bytes+from.rowBytes*int64(end-start)
	for range end - start {
		s.kinds = append(s.kinds, kind)
	}
	return s.keys.extend(k.At(start), k.At(end-1))
}

func (s *windowSide) full(sizes *bucketSizes) bool {
	return s.bytes >= sizes.groupBytes || s.rows() >= sizes.groupRows || s.bytes >= s.room && s.rows() >= sizes.leastRows
}

func (w *window) sides(flags stepFlags) (sides []*windowSide) {
	if flags&toData != 0 {
		sides = append(sides, &w.data)
	}
	if flags&toLog != 0 {
		sides = append(sides, &w.log)
	}
	return sides
}

// aim sets where the window is to end, after something was written.
func (w *window) aim() { w.data.room, w.log.room = w.data.out.room(), w.log.out.room() }

// maxWindowFiles leaves room in a step's slot for the files of one more key.
const maxWindowFiles = 1 << 14

func (w *window) full(sizes *bucketSizes) bool {
	return w.data.full(sizes) || w.log.full(sizes) || w.finishedBytes >= sizes.fileBytes || len(w.sources) >= maxWindowFiles ||
		int64(stepBytes*len(w.steps)+len(w.ops))+w.updateBytes >= sizes.planBytes
}

// rowsLeft returns how many rows of a file may be added before the window is checked again.
func (w *window) rowsLeft(s *source, sizes *bucketSizes) int {
	bytes, rows := max(w.data.bytes, w.log.bytes), max(w.data.rows(), w.log.rows())
	if batch := int64(1 << 12); bytes+batch*s.rowBytes < min(w.data.room, w.log.room, sizes.groupBytes) {
		return int(max(min(batch, sizes.groupRows-rows), 1))
	}
	byOptions := max((min(w.data.room, w.log.room)-bytes)/s.rowBytes+1, sizes.leastRows-rows)
	return int(max(min(byOptions, (sizes.groupBytes-bytes)/s.rowBytes+1, sizes.groupRows-rows), 1))
}

// addStep adds a step that reads a file, up to the row last.
func (w *window) addStep(s *source, next step, last int64) {
	if s.slot < 0 {
		s.slot, s.firstRow, w.sources = len(w.sources), next.row, append(w.sources, s)
	}
	next.slot, s.lastStep, s.lastRow = uint16(s.slot), len(w.steps), last
	w.steps = append(withRoom(w.steps, 1), next)
}

// addRows adds a step, or lengthens the last.
func (w *window) addRows(s *source, row int64, n int, flags stepFlags) {
	if s.slot >= 0 && s.lastStep == len(w.steps)-1 && flags&compared == 0 {
		// The record of a fold has no flags.
		if last := &w.steps[s.lastStep]; last.flags == flags && last.row+int64(last.n) == row {
			last.n, s.lastRow = last.n+int32(n), row+int64(n)-1
			return
		}
	}
	w.addStep(s, step{row: row, n: int32(n), flags: flags}, row+int64(n)-1)
}

// addAlone adds records of one fate, each the only one of its key.
func (w *window) addAlone(s *source, k *keyBatch, start, end int, f *fate) (err error) {
	if f.to == 0 {
		return nil
	}
	w.addRows(s, k.first+int64(start), end-start, f.to)
	if f.to&toData != 0 {
		err = w.data.addBatch(s, k, start, end, f.kind)
	}
	if f.to&toLog != 0 && err == nil {
		err = w.log.addBatch(s, k, start, end, f.logKind)
	}
	return err
}

// addRecords keeps all records of a key.
func (w *window) addRecords(key sortkey.Key, records []engine.Record, sources []*source) error {
	for i := range records {
		r := &records[i]
		w.addRows(sources[r.Source], r.Row, 1, toData)
		w.data.add(sources[r.Source], r.Sequence, r.Kind)
	}
	return w.data.keys.extend(key, key)
}

func (w *window) addOutcome(key sortkey.Key, o *engine.Outcome, sources []*source) (err error) {
	var both stepFlags
	u := update{step: len(w.steps), logRow: len(w.log.kinds)}
	if o.IfChanged {
		both = compared
	}
	if r := o.Before; o.LogBefore {
		w.addRows(sources[r.Source], r.Row, 1, both|toLog)
		w.log.add(sources[r.Source], r.Sequence, o.BeforeKind)
	} else if r != nil {
		w.addRows(sources[r.Source], r.Row, 1, both)
	}
	from := w.addResult(o, both|flagsOf(o), sources)
	if o.Keep {
		w.data.add(from, o.Sequence, o.Kind)
		err = w.data.keys.extend(key, key)
	}
	if o.LogAfter {
		w.log.add(from, o.Sequence, o.AfterKind)
	}
	if o.IfChanged {
		u.key.Set(key)
		u.logRows = len(w.log.kinds) - u.logRow
		w.updates, w.updateBytes = append(w.updates, u), w.updateBytes+int64(2*stepBytes+key.Size())
	} else if o.LogBefore || o.LogAfter {
		err = cmp.Or(err, w.log.keys.extend(key, key))
	}
	return err
}

// addResult returns the file that has the widest of the result's records. A fold is made
// even if it goes nowhere, since a record that the engine does not take must not pass.
func (w *window) addResult(o *engine.Outcome, flags stepFlags, sources []*source) (from *source) {
	if o.From != nil && flags != 0 {
		from = sources[o.From.Source]
		w.addRows(from, o.From.Row, 1, flags)
	}
	if o.Folded == nil {
		return from
	}
	w.steps = append(withRoom(w.steps, 1), step{row: int64(len(w.ops)), n: int32(len(o.Folded)), flags: flags | isFold})
	w.ops = append(w.ops, o.Ops...)
	for i := range o.Folded {
		r := &o.Folded[i]
		s := sources[r.Source]
		w.addStep(s, step{row: r.Row, n: o.RemovedAt[i]}, r.Row)
		if from == nil || s.rowBytes > from.rowBytes {
			from = s
		}
	}
	return from
}

// dropUnchanged takes the updates that changed nothing out of the changelog.
func (w *window) dropUnchanged() {
	log, kept, next := &w.log, 0, 0
	keep := func(end int) {
		copy(log.sequences[kept:], log.sequences[next:end])
		kept += copy(log.kinds[kept:], log.kinds[next:end])
	}
	for i := range w.updates {
		u := &w.updates[i]
		if u.changed {
			log.keys.include(u.key)
			continue
		}
		w.steps[u.step].flags &^= toLog
		w.steps[u.step+1].flags &^= toLog
		keep(u.logRow)
		next = u.logRow + u.logRows
	}
	keep(len(log.kinds))
	log.sequences, log.kinds = log.sequences[:kept], log.kinds[:kept]
}

// reset empties the window, and closes the files that are no longer needed.
func (w *window) reset() {
	for _, s := range w.sources {
		s.slot = -1
	}
	for _, s := range w.finished {
		s.close()
	}
	clear(w.updates)
	w.steps, w.ops, w.sources, w.updates, w.finished = w.steps[:0], w.ops[:0], w.sources[:0], w.updates[:0], w.finished[:0]
	w.updateBytes, w.finishedBytes = 0, 0
	for _, side := range w.sides(toData | toLog) {
		side.sequences, side.kinds, side.bytes, side.keys.any = side.sequences[:0], side.kinds[:0], 0, false
	}
	w.aim()
}
