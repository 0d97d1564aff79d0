package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
)

// consumerFolder has the server's consumers beside the stored ones, which Paimon's readers write
// by themselves. Where both have one, the slower counts.
type consumerFolder struct{ *servedBranch }

func (d consumerFolder) served(ctx context.Context) (map[string]int64, error) {
	return askAbout(ctx, d.servedBranch, kindConsumers, d.client.Consumers)
}

func (d consumerFolder) list(ctx context.Context, req store.ListRequest) ([]store.Entry, error) {
	consumers, err := d.served(ctx)
	names := slices.Sorted(maps.Keys(consumers))
	if err := cmp.Or(err, d.checkNames(kindConsumers, names)); err != nil {
		return nil, err
	}
	entries, err := store.ListAll(ctx, d.store(), req)
	return withServed(entries, store.File, "consumer-", names), err
}

// nextOf returns 0 for a consumer that is damaged.
func nextOf(data []byte) int64 {
	var consumer struct{ NextSnapshot int64 }
	_ = json.Unmarshal(data, &consumer)
	return consumer.NextSnapshot
}

func (d consumerFolder) read(ctx context.Context, f file, limit int64) (_ []byte, served bool, _ error) {
	consumers, err := d.served(ctx)
	if err != nil {
		return nil, false, err
	}
	data, err := d.readFile(ctx, f, limit)
	next, known := consumers[f.name]
	if known && (errors.Is(err, store.ErrNotFound) || err == nil && next < nextOf(data)) {
		return table.ConsumerContent(next), true, nil
	}
	// If the server's has moved past the file, the file's time does not show that it is idle.
	return data, known && next != nextOf(data), err
}

func (d consumerFolder) stat(ctx context.Context, f file) (store.Entry, error) {
	return d.statAsRead(ctx, f)
}

// follow has the server's own record of a consumer, if it has one, agree with next. Zero deletes it.
func (d consumerFolder) follow(ctx context.Context, id string, next int64) error {
	consumers, err := d.served(ctx)
	if now, known := consumers[id]; err != nil || !known || now == next && next > 0 {
		return err
	} else if d.name.Branch != "" {
		// Paimon's own test server would reset the main branch's consumer of that name.
		return d.refusal(fmt.Sprintf("reset the consumer %q of a branch", id))
	} else if err := d.confirm(ctx); err != nil {
		return err
	}
	return d.client.ResetConsumer(ctx, d.name, id, next)
}

// write changes the file first: a server that only shows the files then has nothing to follow.
func (d consumerFolder) write(ctx context.Context, f file, data []byte, mode store.WriteMode) error {
	consumers, err := d.served(ctx)
	if err != nil {
		return err
	}
	_, known := consumers[f.name]
	if known && mode == store.IfAbsent {
		return fmt.Errorf("write %q: %w", f.path, store.ErrExists)
	} else if !known {
		return d.store().WriteFile(ctx, f.path, data, mode)
	} else if nextOf(data) <= 0 {
		return fmt.Errorf("write %q: the content names no next snapshot", f.path)
	}
	if _, err = d.store().Stat(ctx, f.path); err == nil {
		err = d.store().WriteFile(ctx, f.path, data, mode)
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return d.follow(ctx, f.name, nextOf(data))
}

func (d consumerFolder) remove(ctx context.Context, f file, version string) error {
	if exists, err := d.checkVersion(ctx, f, version); !exists {
		return err
	} else if strings.HasPrefix(version, servedVersion) {
		version = ""
	}
	if err := d.removeFile(ctx, f, version); err != nil {
		return err
	}
	return d.follow(ctx, f.name, 0)
}
