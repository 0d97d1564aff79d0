package compact

import (
	"context"
	"log/slog"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/streamstate"
	"github.com/lakedredge/dredge/io/audit"
	"github.com/lakedredge/dredge/io/compactlog"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/journal"
	"github.com/lakedredge/dredge/model/sweep"
)

// read takes the counts from what a cluster's workers have recorded. They are
// not known if some of the records have been rotated away.
func (r *StreamResult) read(ctx context.Context, log *journal.Journal) error {
	header, expired, err := countExpired(ctx, log)
	if header.Continued {
		slog.Warn("the audit log was rotated, so the totals are not known", "log", log.Path())
		return nil
	} else if err != nil {
		return err
	}
	tables, err := compactlog.Read(ctx, log)
	if err != nil {
		return err
	}
	edits, err := actions.MadeEdits(ctx, log)
	if err != nil {
		return err
	}
	total, damage := streamstate.WorkOfEdits(edits), map[string]string{}
	total.Add(expired)
	for _, table := range tables {
		work := streamstate.WorkOf(table.Tasks)
		work.Commits = int64(len(table.Snapshots))
		if total.Add(work); table.Damage != "" {
			damage[table.Name] = table.Damage
		}
	}
	r.count(total, damage)
	return nil
}

func countExpired(ctx context.Context, log *journal.Journal) (journal.Header, streamstate.Work, error) {
	var work streamstate.Work
	// A pass may be repeated.
	deleted, kinds := map[uint64]bool{}, map[string]int64{}
	header, err := log.Read(ctx, func(action string, line []byte) error {
		if action != audit.Deleted {
			return nil
		}
		event, err := audit.ParseEvent(line)
		if path := format.FingerprintOf(event.Path); err == nil && !deleted[path] {
			deleted[path] = true
			kinds[event.Kind]++
			work.DeletedBytes += event.Size
		}
		return err
	})
	work.ExpiredSnapshots, work.ExpiredChangelogs, work.ExpiredConsumers = kinds[sweep.KindSnapshot], kinds[sweep.KindChangelog], kinds[sweep.KindConsumer]
	return header, work, err
}
