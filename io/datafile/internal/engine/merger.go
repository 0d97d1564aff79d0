// Package engine merges the records of one key as Paimon's merge engines do. A Merger
// decides from their kinds and their order alone what is written, and a Folder then
// works out one column of a result that is not simply one of the records.
package engine

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/lakedredge/dredge/internal/mergetree"
)

// Kind is a record's kind, as files store it.
type Kind uint8

// The kinds.
const (
	Insert Kind = iota
	UpdateBefore
	UpdateAfter
	Delete
	Kinds = 4
)

// Retracts reports whether a record takes a row back.
func (k Kind) Retracts() bool { return k&1 != 0 }

// Record is what merging needs to know of a stored record.
type Record struct {
	// Source and Row say where it is. Of two that tie, the one with the lower Source is older.
	Source   int
	Row      int64
	Sequence int64
	// Order is the sort key of its sequence fields.
	Order []byte
	// Groups has that of each sequence group, or nil where all the group's are null.
	Groups [][]byte
	Level  int32
	Kind   Kind
}

// Sort puts the records of a key in the order in which they are merged.
func Sort(records []Record) {
	for i := 1; i < len(records); i++ {
		if compareRecords(&records[i-1], &records[i]) > 0 {
			slices.SortStableFunc(records, func(a, b Record) int { return compareRecords(&a, &b) })
			return
		}
	}
}

func compareAges(a, b *Record) int {
	return cmp.Or(bytes.Compare(a.Order, b.Order), cmp.Compare(a.Sequence, b.Sequence))
}

func compareRecords(a, b *Record) int {
	if order := compareAges(a, b); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(b.Kind&1, a.Kind&1), cmp.Compare(a.Source, b.Source))
}

// Outcome is what becomes of a key. It is valid until the next is merged.
type Outcome struct {
	// The result has the values of From, or else is the fold of Folded. If both are nil,
	// there is none.
	From   *Record
	Folded []Record
	// Ops has, for each of Folded, an Op for the fields in no group and one for each group.
	Ops []Op
	// RemovedAt has, for each of Folded, the first field to which its Op does nothing but reset.
	RemovedAt []int32
	Kind      Kind
	Sequence  int64

	// Keep says that the result goes into a data file.
	Keep bool
	// Before, if not nil, is the state that the changelog takes back, as BeforeKind, or that
	// it compares the result with.
	Before     *Record
	BeforeKind Kind
	LogBefore  bool
	// LogAfter says that the result goes into the changelog, as AfterKind.
	LogAfter  bool
	AfterKind Kind
	// IfChanged says that the changelog gets nothing if the result equals Before.
	IfChanged bool
}

func (o *Outcome) exists() bool { return o.From != nil || o.Folded != nil }

func (o *Outcome) take(r *Record) { o.From, o.Kind, o.Sequence = r, r.Kind, r.Sequence }

// Merger merges the keys of one batch.
type Merger struct {
	rules    *mergetree.Rules
	batch    mergetree.Batch
	topLevel int32
	// looksUp and logs say what the batch's changes call for.
	looksUp, logs bool
	// firstRow and deduplicate spare each key the comparing of names.
	firstRow, deduplicate bool
	// dropsBlanks says that some column may change even if its key has one record.
	dropsBlanks bool

	outcome Outcome
	merged  []Record
	before  Record
	groups  [][]byte
}

// NewMerger returns the Merger for a batch of a bucket with this top level.
func NewMerger(rules *mergetree.Rules, batch mergetree.Batch, topLevel int32) *Merger {
	return &Merger{
		rules: rules, batch: batch, topLevel: topLevel,
		looksUp: batch.Changes && rules.Lookup, logs: batch.Changes && rules.Logs(),
		firstRow: rules.Engine == mergetree.FirstRow, deduplicate: rules.Engine == mergetree.Deduplicate,
		dropsBlanks: slices.ContainsFunc(rules.Folds, func(f mergetree.Fold) bool { return f.Function == mergetree.ListAgg }),
		groups:      make([][]byte, len(rules.SequenceGroups)),
	}
}

// LooksUp reports whether the keys of level 0 are looked up in the levels above the output.
func (m *Merger) LooksUp() bool { return m.looksUp }

// Logs reports whether the batch has a changelog.
func (m *Merger) Logs() bool { return m.logs }

// NeedsLookup reports whether a key's earlier state has to be looked up.
func (m *Merger) NeedsLookup(records []Record) bool {
	if !m.looksUp {
		return false
	}
	for i := range records {
		if r := &records[i]; r.Level > 0 && (!m.firstRow || !r.Kind.Retracts()) {
			return false
		}
	}
	return true
}

// ReadsFound reports whether more matters of a record that a lookup finds than its place.
func (m *Merger) ReadsFound() bool {
	newestWins := m.deduplicate && m.rules.SequenceFields == nil
	return !m.firstRow && (m.logs || !m.rules.DeletionVectors || !newestWins)
}

// Merge decides about the sorted records of a key. A lookup found one more, or nil.
func (m *Merger) Merge(records []Record, found *Record) (*Outcome, error) {
	o := &m.outcome
	*o = Outcome{Ops: o.Ops[:0], RemovedAt: o.RemovedAt[:0]}
	var err error
	switch {
	case m.looksUp && m.firstRow:
		err = m.mergeFirstRow(records, found)
	case m.looksUp:
		err = m.mergeLookup(records, found)
	default:
		err = m.mergeStored(records)
	}
	o.Keep = m.batch.Rewrite && o.exists() && (!m.batch.DropRetractions || !o.Kind.Retracts())
	return o, err
}

// mergeStored is for a batch that looks nothing up.
func (m *Merger) mergeStored(records []Record) (err error) {
	switch {
	case len(records) == 1:
		// A key's only record never meets the engine.
		m.outcome.take(&records[0])
	case m.rules.Lookup && !m.firstRow:
		m.dropOlderStates(records)
		err = m.reduce(m.merged)
	default:
		err = m.reduce(records)
	}
	if !m.logs {
		return err
	}
	if top := slices.IndexFunc(records, func(r Record) bool { return r.Level == m.topLevel }); top < 0 {
		m.logChange(nil)
	} else if len(records) > 1 {
		m.logChange(&records[top])
	}
	return err
}

// dropOlderStates sets merged to the records of level 0 and that of the lowest other
// level, which it returns. That one has all that the higher ones have.
func (m *Merger) dropOlderStates(records []Record) (state *Record) {
	for i := range records {
		if r := &records[i]; r.Level > 0 && (state == nil || r.Level < state.Level) {
			state = r
		}
	}
	m.merged = m.merged[:0]
	for i := range records {
		if r := &records[i]; r.Level == 0 || r == state {
			m.merged = append(m.merged, *r)
		}
	}
	return state
}

func (m *Merger) mergeLookup(records []Record, found *Record) error {
	state := m.dropOlderStates(records)
	changed := state == nil || len(m.merged) > 1
	if found != nil && m.ReadsFound() {
		place := 0
		for place < len(m.merged) && compareAges(found, &m.merged[place]) >= 0 {
			place++
		}
		state, m.merged = found, slices.Insert(m.merged, place, *found)
	}
	if err := m.reduce(m.merged); err != nil || !m.logs || !changed {
		return err
	}
	if state != nil && state.Kind.Retracts() {
		state = nil
	}
	m.logChange(state)
	return nil
}

func (m *Merger) mergeFirstRow(records []Record, found *Record) error {
	o := &m.outcome
	if err := m.reduce(records); err != nil || !m.NeedsLookup(records) {
		return err
	}
	if found != nil {
		o.From = nil
	}
	o.LogAfter, o.AfterKind = m.logs && o.exists(), o.Kind
	return nil
}

// logChange says how the result differs from the row that readers had, or from none.
func (m *Merger) logChange(before *Record) {
	o, rules := &m.outcome, &m.rules.Changelog
	switch {
	case !o.exists():
	case before == nil:
		o.LogAfter, o.AfterKind = !o.Kind.Retracts(), Insert
	case o.Kind.Retracts():
		o.BeforeKind, o.LogBefore = Delete, !rules.NoDelete
	default:
		o.BeforeKind, o.LogBefore, o.IfChanged = UpdateBefore, !rules.NoUpdateBefore, rules.Deduplicate
		o.LogAfter, o.AfterKind = true, UpdateAfter
	}
	if o.LogBefore || o.IfChanged {
		m.before = *before
		o.Before = &m.before
	}
}

var errFirstRowRetraction = errors.New("merge-engine=first-row takes no retraction; set ignore-delete=true to pass over them")

// reduce applies the engine.
func (m *Merger) reduce(records []Record) error {
	o := &m.outcome
	if !m.firstRow && !m.deduplicate {
		return m.fold(records)
	}
	for i := range records {
		switch r := &records[i]; {
		case r.Kind.Retracts() && m.rules.IgnoreDelete:
		case r.Kind.Retracts() && m.firstRow:
			return errFirstRowRetraction
		case m.deduplicate || o.From == nil:
			o.take(r)
		}
	}
	return nil
}
