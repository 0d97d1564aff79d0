package datafile

import (
	"cmp"
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lakedredge/dredge/internal/mergetree"
	"github.com/lakedredge/dredge/io/datafile/internal/engine"
	"github.com/lakedredge/dredge/io/datafile/internal/sortkey"
	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// lookupReads read little more than the footer, since most columns may not be needed.
var lookupReads = firstReads{whole: 1 << 20, tail: recordTailBytes}

// finder looks keys up in the files above the output level. The keys that it is asked
// for must rise, so that it reads each file once, forward.
type finder struct {
	*bucketMerge
	// levels are the sorted runs, the lowest first.
	levels []*lookupRun
	found  engine.Record
}

type lookupRun struct {
	// files are those that the keys so far have not passed.
	files []*source
	// batch is of the first file, if that is open, and at is where the last search ended.
	batch keyBatch
	at    int
	// ceilings bound the key's first column in the pages of one row group.
	ceilings     []pqfile.Ceiling
	ceilingGroup int
	// overshot is a row that a skip found to be too far. Nothing is skipped until the batches
	// have reached it, or the same skip would be tried and undone for each of them.
	overshot int64
}

func newFinder(b *bucketMerge, above []*source) finder {
	f := finder{bucketMerge: b}
	runs := sortedRuns(above)
	slices.SortStableFunc(runs, func(x, y sortedRun) int { return cmp.Compare(x[0].File.Level, y[0].File.Level) })
	for _, run := range runs {
		f.levels = append(f.levels, &lookupRun{files: run})
	}
	return f
}

// pass leaves the files that lie below a key, and returns the next or nil.
func (f *finder) pass(r *lookupRun, key sortkey.Key) *source {
	for ; len(r.files) > 0; r.files = r.files[1:] {
		if r.files[0].max.Compare(key) >= 0 {
			return r.files[0]
		}
		f.finish(r.files[0])
	}
	return nil
}

// nextFile reports whether a key lies within the bounds of some file. If not, it returns
// the least key of the next file, or nil if there is none.
func (f *finder) nextFile(key sortkey.Key) (next *sortkey.Key, inside bool) {
	for _, r := range f.levels {
		if s := f.pass(r, key); s != nil && (next == nil || s.min.Compare(*next) < 0) {
			next = &s.min
		}
	}
	return next, next != nil && next.Compare(key) <= 0
}

// find returns the record of a key in the lowest level that has a live one, or nil. With
// deletion vectors it marks that record. If whole is false, only its place is read.
func (f *finder) find(ctx context.Context, key sortkey.Key, memory *keyRecords, whole bool) (*engine.Record, error) {
	for _, r := range f.levels {
		s := f.pass(r, key)
		if s == nil || s.min.Compare(key) > 0 {
			continue
		}
		row, err := f.search(ctx, r, key)
		if err != nil {
			return nil, err
		}
		if row < 0 || s.Deleted != nil && s.Deleted.Contains(uint64(row)) {
			continue
		}
		// Java leaves an expired row unmarked, and readers then get its key twice.
		if f.rules.DeletionVectors {
			f.mark(s, row)
		}
		if expired, err := f.hasExpired(s, row); err != nil {
			return nil, err
		} else if expired {
			continue
		}
		f.found = engine.Record{Source: s.number, Row: row, Level: s.File.Level}
		if whole {
			err = f.readFound(s, memory)
		}
		return &f.found, err
	}
	return nil, nil
}

func (f *finder) mark(s *source, row int64) {
	rows := f.result.Marked[s.File.FileName]
	if rows == nil {
		if rows = roaring64.New(); f.result.Marked == nil {
			f.result.Marked = map[string]*roaring64.Bitmap{}
		}
		f.result.Marked[s.File.FileName] = rows
	}
	rows.Add(uint64(row))
}

// hasExpired is false under first-row, where an expired row still keeps a new one out.
func (f *finder) hasExpired(s *source, row int64) (bool, error) {
	if f.rules.Expiry == nil || f.rules.Engine == mergetree.FirstRow {
		return false, nil
	}
	c, at, err := f.keyCell(s, f.data.records.columnOf[f.rules.Expiry.Field], row)
	return err == nil && f.expiryTest()(&c.Block, at), err
}

func (f *finder) readFound(s *source, memory *keyRecords) error {
	c, at, err := f.keyCell(s, f.data.records.sequenceColumn(), f.found.Row)
	if err != nil {
		return err
	}
	if f.found.Sequence = int64(c.Words[at]); f.hasOneSequence(s) {
		f.found.Sequence = s.File.MinSequenceNumber
	}
	if c, at, err = f.keyCell(s, f.data.records.kindColumn(), f.found.Row); err != nil {
		return err
	}
	if c.Words[at] >= engine.Kinds {
		return s.fault(errUnknownKind)
	}
	f.found.Kind = engine.Kind(c.Words[at])
	return f.readOrder(memory, &f.found)
}

// search returns the row of a key in a run's first file, or -1.
func (f *finder) search(ctx context.Context, r *lookupRun, key sortkey.Key) (int64, error) {
	s, k := r.files[0], &r.batch
	if s.openSource == nil {
		in := newFetched(ctx, f.st, s.Input, lookupReads, f.bufferLimit)
		in.load()
		if err := f.open(ctx, s, in); err != nil {
			return 0, err
		}
		*r = lookupRun{files: r.files, ceilingGroup: -1}
	}
	for k.Len() == 0 || k.last().Compare(key) < 0 {
		if k.end() == s.File.RowCount {
			return -1, nil
		}
		if err := f.readTowards(r, key); err != nil {
			return 0, err
		}
	}
	if r.at = k.Search(r.at, key); k.At(r.at).Compare(key) != 0 {
		return -1, nil
	}
	return k.first + int64(r.at), nil
}

// readTowards reads the next batch, or a later one if statistics show that the rows between
// are all below a key. They have no checksum, so it steps back until the keys prove that.
func (f *finder) readTowards(r *lookupRun, key sortkey.Key) error {
	s := r.files[0]
	starts, err := f.pageStarts(r, key)
	if err != nil {
		return s.fault(err)
	}
	r.at = 0
	for _, row := range slices.Backward(starts) {
		if err := f.readKeys(&r.batch, s, row); err != nil || r.batch.At(0).Compare(key) <= 0 {
			return err
		}
		r.overshot = row
	}
	return nil
}

// pageStarts returns the row after the run's batch, and the starts of the later pages and
// row groups up to the first that may hold a key.
func (f *finder) pageStarts(r *lookupRun, key sortkey.Key) (starts []int64, err error) {
	s, row := r.files[0], r.batch.end()
	starts = append(starts, row)
	m := &s.mapping.columns[f.data.records.columnOf[f.rules.Key[0]]]
	if m.Constant || m.Cast != nil || row < r.overshot {
		return starts, nil
	}
	for g := s.file.GroupOf(row); g < len(s.file.Groups); g++ {
		if g != r.ceilingGroup {
			if r.ceilings, err = pqfile.Ceilings(s.file.Tail, &s.file.Groups[g].Chunks[m.Index]); err != nil {
				return nil, err
			}
			r.ceilingGroup = g
		}
		// The pages before the batch are not needed again.
		for len(r.ceilings) > 0 && s.file.Starts[g]+r.ceilings[0].End <= row {
			r.ceilings = r.ceilings[1:]
		}
		for _, page := range r.ceilings {
			end := s.file.Starts[g] + page.End
			if end == s.File.RowCount || !f.keys.Exceeds(key, page.Max) {
				return starts, nil
			}
			starts = append(starts, end)
		}
		if len(r.ceilings) == 0 {
			break
		}
	}
	return starts, nil
}
