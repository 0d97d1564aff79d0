package audit

import (
	"context"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/io/journal"
)

// EachOutcome calls visit once for each file that has events with any of the
// actions, which are in rising order of finality, and gives it the most final. It
// reads the journal twice, and so needs only a byte for each file.
func EachOutcome(ctx context.Context, j *journal.Journal, actions []string, visit func(Event) error) error {
	ranks := map[string][]uint8{}
	pass := func(use func(event Event, rank uint8, best *uint8) error) error {
		_, err := j.Read(ctx, func(action string, line []byte) error {
			rank := uint8(slices.Index(actions, action) + 1)
			if rank == 0 {
				return nil
			}
			event, err := ParseEvent(line)
			if err != nil {
				return err
			} else if event.Index < 0 || event.Index > maxIndex {
				return fmt.Errorf("index %d is out of range", event.Index)
			}
			if missing := event.Index + 1 - len(ranks[event.Batch]); missing > 0 {
				ranks[event.Batch] = append(ranks[event.Batch], make([]uint8, missing)...)
			}
			return use(event, rank, &ranks[event.Batch][event.Index])
		})
		return err
	}
	err := pass(func(_ Event, rank uint8, best *uint8) error {
		*best = max(*best, rank)
		return nil
	})
	if err != nil {
		return err
	}
	return pass(func(event Event, rank uint8, best *uint8) error {
		if rank != *best {
			return nil
		}
		*best = 0
		return visit(event)
	})
}
