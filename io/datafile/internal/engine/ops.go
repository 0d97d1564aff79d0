package engine

import (
	"bytes"
	"errors"
	"math"
	"slices"

	"github.com/lakedredge/dredge/internal/mergetree"
)

// Op is what a record does to some columns of a fold: an action, and flags.
type Op uint8

const (
	skip Op = iota
	add
	retract
	// addOlder and retractOlder are for a record that is behind its group's sequence.
	addOlder
	retractOlder
	actions Op = 7

	// seed makes the record's values the state before the action, and reset after it.
	seed  Op = 8
	reset Op = 16
)

// WithoutAction returns the Op for a field at or past its record's RemovedAt.
func (op Op) WithoutAction() Op { return op &^ actions }

const notRemoved = math.MaxInt32

var errPartialRetraction = errors.New("merge-engine=partial-update takes no retraction without ignore-delete, " +
	"partial-update.remove-record-on-delete or sequence groups; set one of them")

// fold works out the Ops of partial-update and aggregation.
func (m *Merger) fold(records []Record) error {
	o, last := &m.outcome, &records[len(records)-1]
	if len(records) == 1 && !last.Kind.Retracts() && !m.dropsBlanks && m.hasEveryGroup(last) {
		o.From, o.Kind, o.Sequence = last, Insert, last.Sequence
		return nil
	}
	o.Folded = records
	if m.rules.Engine == mergetree.PartialUpdate {
		return m.foldPartial(records)
	}
	o.Sequence = last.Sequence
	for i := range records {
		op := add
		switch o.Kind = Insert; {
		case records[i].Kind == Delete && m.rules.RemoveOnDelete:
			op, o.Kind = reset, Delete
		case records[i].Kind.Retracts():
			op = retract
		}
		o.Ops, o.RemovedAt = append(o.Ops, op), append(o.RemovedAt, notRemoved)
	}
	return nil
}

func (m *Merger) hasEveryGroup(r *Record) bool {
	return len(r.Groups) == len(m.groups) && !slices.ContainsFunc(r.Groups, func(key []byte) bool { return key == nil })
}

func (m *Merger) foldPartial(records []Record) error {
	o := &m.outcome
	clear(m.groups)
	added, removed := false, false
	for i := range records {
		r, start := &records[i], len(o.Ops)
		o.Ops, o.RemovedAt = append(o.Ops, make([]Op, 1+len(m.groups))...), append(o.RemovedAt, notRemoved)
		ops := o.Ops[start:]
		if i == 0 && r.Kind.Retracts() {
			m.restart(r, ops, seed)
		}
		switch {
		case !r.Kind.Retracts():
			ops[0], added = add, true
			if m.advanceGroups(r, ops, add, addOlder) != notRemoved || len(m.groups) == 0 {
				removed = false
			}
		case m.rules.IgnoreDelete:
			continue
		case len(m.groups) > 0:
			if at := m.advanceGroups(r, ops, retract, retractOlder); at != notRemoved && r.Kind == Delete {
				o.RemovedAt[i], removed = at, true
				m.restart(r, ops, reset)
			}
		case !m.rules.RemoveOnDelete:
			return errPartialRetraction
		case r.Kind == Delete:
			removed = true
			m.restart(r, ops, reset)
		}
		o.Sequence = r.Sequence
	}
	if o.Kind = Insert; removed || !added {
		o.Kind = Delete
	}
	return nil
}

// restart makes a record's values the whole state.
func (m *Merger) restart(r *Record, ops []Op, flag Op) {
	copy(m.groups, r.Groups)
	for i := range ops {
		ops[i] |= flag
	}
}

// advanceGroups sets a record's action on each group. It returns the first sequence
// field of the groups that remove the row and that the record is not behind.
func (m *Merger) advanceGroups(r *Record, ops []Op, newer, older Op) (removingField int32) {
	removingField = notRemoved
	for g, key := range r.Groups {
		switch {
		case key == nil:
		case bytes.Compare(key, m.groups[g]) < 0:
			ops[1+g] |= older
		default:
			ops[1+g] |= newer
			m.groups[g] = key
			if group := &m.rules.SequenceGroups[g]; group.Removes {
				removingField = min(removingField, int32(slices.Min(group.Sequence)))
			}
		}
	}
	return removingField
}
