package maintain

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lakedredge/dredge/internal/stall"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
)

// sighting tells one state of a table from another.
type sighting struct {
	// hint is the version of LATEST. Unlike the id in it, that also changes when a
	// rollback is followed by as many commits, or when the table is created anew.
	hint string
	// snapshot is the newest or 0, and schema the newest or -1.
	snapshot, schema int64
}

// look reports whether a table may have changed, in two requests however long its
// history is. Besides the hint, it asks in turn for the next schema, and for the next
// snapshot, whose writer may have died before it wrote the hint.
func (m *maintainer) look(ctx context.Context, s *subject, count int) (changed bool) {
	t := table.Open(m.store, s.Path)
	next := t.SchemaPath(s.seen.schema + 1)
	if count%2 == 1 {
		next = t.SnapshotPath(s.seen.snapshot + 1)
	}
	err := promptly(ctx, s.Path, s.reading.failures, func(ctx context.Context) error {
		hint, err := version(ctx, t, t.HintPath(table.LatestSnapshotHint))
		if changed = hint != s.seen.hint; changed || err != nil {
			return err
		}
		_, err = m.store.Stat(ctx, next)
		if changed = err == nil; errors.Is(err, store.ErrNotFound) {
			return nil
		}
		return err
	})
	m.board.locked(func() { m.board.looks++ })
	switch now := time.Now(); {
	case ctx.Err() != nil:
	case err != nil:
		s.reading.after(err, now, s.pace.LookEvery)
		s.surveyAt = s.reading.notBefore
	case changed:
		s.report.LastLook, s.surveyAt = now, now
	default:
		s.report.LastLook = now
	}
	return changed
}

// version is empty for a file that is absent.
func version(ctx context.Context, t *table.Table, path string) (string, error) {
	entry, err := t.Store().Stat(ctx, path)
	if errors.Is(err, store.ErrNotFound) {
		return "", nil
	}
	return entry.Version, err
}

// promptly gives up on a table whose store keeps it waiting, before the retries have run
// out, so that it does not hold a place that other tables wait for.
func promptly(ctx context.Context, path string, failures int, read func(context.Context) error) error {
	limit := 10 * time.Second * time.Duration(1+min(failures, 3))
	limited, cancel := stall.Timeout(ctx, path, limit)
	defer cancel()
	err := read(limited)
	if err == nil || limited.Err() == nil || ctx.Err() != nil {
		return err
	}
	lastErr := stall.Of(limited).Status().Err
	if lastErr == nil || errors.Is(lastErr, context.Canceled) {
		return fmt.Errorf("the store has not answered for %v", limit)
	}
	return fmt.Errorf("the store has failed for %v: %w", limit, lastErr)
}
