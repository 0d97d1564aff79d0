package commit

import (
	"cmp"
	"errors"
	"slices"

	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// span is the part of an append table's bucket in which a change replaces files.
type span struct {
	id compaction.BucketID
	// from and to bound the lowest sequence numbers of its inputs.
	from, to int64
}

func spanOf(task compaction.Task) *span {
	s := &span{id: task.BucketID()}
	for i, f := range task.Files {
		if i == 0 {
			s.from, s.to = f.MinSequence, f.MinSequence
		}
		s.from, s.to = min(s.from, f.MinSequence), max(s.to, f.MinSequence)
	}
	return s
}

func (s *span) holds(e *paimon.Entry) bool {
	return s.from <= e.File.MinSequenceNumber && e.File.MinSequenceNumber <= s.to
}

// readOrders has the live files that the finder has met in each bucket, in the order in
// which Paimon reads them.
type readOrders map[compaction.BucketID][]foundEntry

func (tx *transaction) readOrders(live netEntries) readOrders {
	if len(tx.finder.spans) == 0 || !compaction.KeepsOrder(tx.base.Schema.Options) {
		return nil
	}
	orders := readOrders{}
	for _, entries := range live {
		for _, e := range entries {
			if id := compaction.BucketOf(e.Entry); e.Kind == paimon.Add {
				orders[id] = append(orders[id], e)
			}
		}
	}
	for _, entries := range orders {
		slices.SortFunc(entries, func(a, b foundEntry) int {
			return cmp.Or(cmp.Compare(a.File.MinSequenceNumber, b.File.MinSequenceNumber), cmp.Compare(a.position, b.position))
		})
	}
	return orders
}

// check accepts a change only if readers will find its outputs just where they find its
// inputs. Live inputs are not enough: a second writer of the bucket can put a file among them.
func (o readOrders) check(p *pendingChange) error {
	if p.span == nil || o == nil {
		return nil
	}
	order := o[p.span.id]
	at := slices.IndexFunc(order, func(e foundEntry) bool { return keyOf(e.Entry) == keyOf(&p.Removed[0]) })
	for i := range p.Removed {
		if at < 0 || at+i >= len(order) || keyOf(order[at+i].Entry) != keyOf(&p.Removed[i]) {
			return conflictf("%q no longer follows the file that it followed in its bucket", p.Removed[i].File.FileName)
		}
	}
	floor := p.span.from
	for i := range p.Added {
		if !p.span.holds(&p.Added[i]) || p.Added[i].File.MinSequenceNumber < floor {
			return errors.New("the sequence numbers of its new files would change the order of the bucket")
		}
		floor = p.Added[i].File.MinSequenceNumber
	}
	if after := order[at+len(p.Removed):]; len(p.Added) > 0 && len(after) > 0 && after[0].File.MinSequenceNumber <= floor {
		return conflictf("its new files would be read after %q, which follows them", after[0].File.FileName)
	}
	return nil
}
