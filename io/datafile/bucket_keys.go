package datafile

import (
	"math"
	"slices"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/engine"
	"github.com/lakedredge/dredge/io/datafile/internal/layout"
	"github.com/lakedredge/dredge/io/datafile/internal/sortkey"
	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// keyBatch is the keys of some consecutive rows of one row group.
type keyBatch struct {
	sortkey.Keys
	// first is the row of the file that they start at.
	first int64
	// sequences, kinds and gone are read only for a file that is merged. A record is gone
	// if a deletion vector marks it, or if it has expired.
	sequences []uint64
	kinds     []engine.Kind
	gone      []bool

	cursors  []*column.Cursor
	previous sortkey.Key
}

func (k *keyBatch) end() int64        { return k.first + int64(k.Len()) }
func (k *keyBatch) last() sortkey.Key { return k.At(k.Len() - 1) }

// readKeys reads a batch from a row on, and checks its order. It stays within the blocks of
// the cursors of other columns, so that these hold every row of it afterwards.
func (b *bucketMerge) readKeys(k *keyBatch, s *source, row int64, others ...int) error {
	follows := row > 0 && row == k.end() && k.Len() > 0
	if follows {
		k.previous.Set(k.last())
	}
	n := math.MaxInt
	k.cursors = k.cursors[:0]
	for _, field := range b.rules.Key {
		c, at, err := b.keyCell(s, b.data.records.columnOf[field], row)
		if err != nil {
			return err
		}
		k.cursors, n = append(k.cursors, c), min(n, c.Rows-at)
	}
	for _, i := range others {
		c, at, err := b.keyCell(s, i, row)
		if err != nil {
			return err
		}
		n = min(n, c.Rows-at)
	}
	k.first = row
	b.keys.Encode(&k.Keys, k.cursors, row, n)
	unsorted := k.Unsorted(s.spilled)
	if order := k.previous.Compare(k.At(0)); follows && (order > 0 || order == 0 && !s.spilled) {
		unsorted = 0
	}
	switch {
	case unsorted >= 0:
		return s.fault(pqfile.Damaged("the key of row %d is not above the one before it", row+int64(unsorted)))
	case k.At(0).Compare(s.min) < 0 || k.last().Compare(s.max) > 0:
		return s.fault(pqfile.Damaged("it holds a key outside the bounds that the manifest records"))
	}
	return nil
}

// readRecords reads a batch of keys, and all else that the merge needs of every record.
func (b *bucketMerge) readRecords(k *keyBatch, s *source, row int64) error {
	records := b.data.records
	others := []int{records.sequenceColumn(), records.kindColumn(), records.kindColumn()}
	if b.rules.Expiry != nil {
		others[2] = records.columnOf[b.rules.Expiry.Field]
	}
	if err := b.readKeys(k, s, row, others...); err != nil {
		return err
	}
	n := k.Len()
	words := func(i int) []uint64 { return s.keyCursors[i].Words[row-s.keyCursors[i].First:][:n] }
	k.sequences = append(k.sequences[:0], words(records.sequenceColumn())...)
	if b.hasOneSequence(s) {
		for i := range k.sequences {
			k.sequences[i] = uint64(s.File.MinSequenceNumber)
		}
	}
	k.kinds = slices.Grow(k.kinds[:0], n)[:n]
	var all uint64
	for i, kind := range words(records.kindColumn()) {
		k.kinds[i], all = engine.Kind(kind), all|kind
	}
	if all >= engine.Kinds {
		return s.fault(errUnknownKind)
	}
	b.findGone(k, s)
	return nil
}

var errUnknownKind = pqfile.Damaged("it holds a record of no known kind")

func (b *bucketMerge) findGone(k *keyBatch, s *source) {
	k.gone = append(k.gone[:0], make([]bool, k.Len())...)
	if s.Deleted != nil {
		marked := s.Deleted.Iterator()
		for marked.AdvanceIfNeeded(uint64(k.first)); marked.HasNext() && marked.PeekNext() < uint64(k.end()); {
			k.gone[marked.Next()-uint64(k.first)] = true
		}
	}
	if b.dropsExpired {
		c, expired := s.keyCursors[b.data.records.columnOf[b.rules.Expiry.Field]], b.expiryTest()
		for i := range k.gone {
			k.gone[i] = k.gone[i] || expired(&c.Block, int(k.first-c.First)+i)
		}
	}
}

// expiryTest returns the test of a row of the time field.
func (b *bucketMerge) expiryTest() func(*column.Block, int) bool {
	if b.expired == nil {
		read, now := layout.Millis(b.job.Schema.Fields[b.rules.Expiry.Field].Type), b.job.Now.UnixMilli()
		b.expired = func(block *column.Block, row int) bool {
			return !block.IsNull(row) && b.rules.Expiry.Drops(read(block, row), now)
		}
	}
	return b.expired
}

// keyRecords gathers the records of one key.
type keyRecords struct {
	records []engine.Record
	// bytes and groups are the memory of the records' sort keys.
	bytes  []byte
	groups [][]byte
}

func (k *keyRecords) reset() { k.records, k.bytes, k.groups = k.records[:0], k.bytes[:0], k.groups[:0] }

// readOrder sets a record's Order and Groups, in the memory of k.
func (b *bucketMerge) readOrder(k *keyRecords, r *engine.Record) (err error) {
	if r.Order, _, err = b.sortKey(k, r, b.rules.SequenceFields, b.rules.Descending); err != nil {
		return err
	}
	start := len(k.groups)
	for _, group := range b.rules.SequenceGroups {
		key, null, err := b.sortKey(k, r, group.Sequence, false)
		if err != nil {
			return err
		}
		if null {
			key = nil
		}
		k.groups = append(k.groups, key)
	}
	r.Groups = k.groups[start:]
	return nil
}

// sortKey encodes some fields of a record, and reports whether all are null.
func (b *bucketMerge) sortKey(k *keyRecords, r *engine.Record, fields []int, descending bool) (key []byte, null bool, err error) {
	start, null := len(k.bytes), true
	for _, field := range fields {
		c, at, err := b.keyCell(b.sources[r.Source], b.data.records.columnOf[field], r.Row)
		if err != nil {
			return nil, false, err
		}
		order := sortkey.FieldOf(b.column(field))
		order.Descending = descending
		k.bytes, null = order.Append(k.bytes, &c.Block, at), null && c.IsNull(at)
	}
	return k.bytes[start:], null, nil
}

// restart empties the batch, so that the next starts at a row and follows no key.
func (k *keyBatch) restart(row int64) {
	k.Clear()
	k.first = row
}
