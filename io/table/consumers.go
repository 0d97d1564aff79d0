package table

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/retention"
)

const (
	consumerAttempts = 10
	consumerPause    = 20 * time.Millisecond
)

// ConsumerPath is where a consumer of this branch is kept.
func (t *Table) ConsumerPath(id string) string { return t.path(consumers, id) }

// Consumers reads the branch's consumers, in order of id. Paimon rewrites a
// consumer in place, so one that is empty or gone is tried again for a moment.
func (t *Table) Consumers(ctx context.Context) ([]retention.Consumer, error) {
	ids, err := t.ConsumerIDs(ctx)
	if err != nil {
		return nil, err
	}
	var all []retention.Consumer
	for _, id := range ids {
		consumer, err := t.DescribeConsumer(ctx, id)
		for attempt := 1; attempt < consumerAttempts && (errors.Is(err, ErrDamaged) || errors.Is(err, store.ErrNotFound)); attempt++ {
			time.Sleep(consumerPause)
			consumer, err = t.DescribeConsumer(ctx, id)
		}
		if err == nil {
			all = append(all, consumer)
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return all, nil
}

// DescribeConsumer reads one consumer: the position first, so that it is never
// newer than the time and version that go with it.
func (t *Table) DescribeConsumer(ctx context.Context, id string) (retention.Consumer, error) {
	next, err := t.Consumer(ctx, id)
	if err != nil {
		return retention.Consumer{}, err
	}
	entry, err := t.store.Stat(ctx, t.ConsumerPath(id))
	return retention.Consumer{ID: id, Next: next, Modified: entry.Modified, Version: entry.Version}, err
}

// SetConsumer creates or moves a consumer, as Paimon's streaming readers do.
// Expiry keeps the snapshots from nextSnapshot on.
func (t *Table) SetConsumer(ctx context.Context, id string, nextSnapshot int64) error {
	path := t.path(consumers, id)
	if err := t.checkWithin(path); err != nil {
		return err
	}
	return t.store.WriteFile(ctx, path, ConsumerContent(nextSnapshot), store.Overwrite)
}

// ConsumerContent returns the file of a consumer, as Paimon writes it.
func ConsumerContent(nextSnapshot int64) []byte {
	return fmt.Appendf(nil, "{\n  \"nextSnapshot\" : %d\n}", nextSnapshot)
}
