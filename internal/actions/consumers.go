package actions

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/paimon"
)

func init() {
	register(resetConsumer)
	register(clearConsumers)
}

const noteUnmatched = "unmatched"

func resetConsumer(ctx context.Context, w *Work, a action.ResetConsumer) error {
	if a.NextSnapshot == 0 {
		edits, err := w.consumerDeletions(ctx, a.ConsumerID)
		if err == nil && len(edits) == 0 {
			w.Notef(noteUnmatched, "it has no consumer %q", a.ConsumerID)
		}
		return cmp.Or(err, w.deleteConsumers(ctx, edits))
	}
	if err := checkReadable(ctx, w.Branch, a.NextSnapshot); err != nil {
		return err
	}
	before, err := w.Store.ReadFile(ctx, w.Branch.ConsumerPath(a.ConsumerID), paimon.MaxJSONBytes)
	if errors.Is(err, store.ErrNotFound) {
		w.Notef(noteUnmatched, "it had no consumer %q; the new one keeps snapshots from expiring until it moves on or is deleted", a.ConsumerID)
	} else if err != nil {
		return err
	}
	move := action.Edit{Kind: action.EditMoveConsumer, Name: a.ConsumerID, Snapshot: a.NextSnapshot, Content: string(before)}
	err = w.EditEach(ctx, []action.Edit{move}, func(ctx context.Context, _ action.Edit) error {
		return w.Write(ctx, w.Branch.ConsumerPath(a.ConsumerID), table.ConsumerContent(a.NextSnapshot), store.Overwrite)
	})
	if err != nil {
		return err
	}
	// An expiry that had not seen the consumer may have taken the snapshot meanwhile.
	return checkReadable(ctx, w.Branch, a.NextSnapshot)
}

// checkReadable accepts an id that a stream can go on from: a snapshot's, a long-lived
// changelog's, or the one after the newest.
func checkReadable(ctx context.Context, branch *table.Table, id int64) error {
	// A snapshot becomes a changelog before it goes, so this order misses neither.
	snapshots, err := branch.SnapshotIDs(ctx)
	if err != nil {
		return err
	}
	changelogs, err := branch.ChangelogIDs(ctx)
	if err != nil {
		return err
	}
	ids := append(changelogs, snapshots...)
	if len(ids) == 0 {
		ids = []int64{0}
	}
	if newest := slices.Max(ids); id != newest+1 && !slices.Contains(ids, id) {
		return fmt.Errorf("it has no snapshot %d, so the consumer could not go on; choose one from %d to %d", id, max(slices.Min(ids), 1), newest+1)
	}
	return nil
}

func clearConsumers(ctx context.Context, w *Work, a action.ClearConsumers) error {
	ids, err := w.Branch.ConsumerIDs(ctx)
	if err != nil || len(ids) == 0 {
		return err
	}
	chosen, unmatched, err := a.Choose(ids)
	if err != nil {
		return err
	}
	for _, part := range unmatched {
		w.Notef(noteUnmatched, "no consumer's whole id matches %q", part)
	}
	edits, err := w.consumerDeletions(ctx, chosen...)
	if err != nil {
		return err
	}
	return w.deleteConsumers(ctx, edits)
}

// consumerDeletions leaves out the consumers that are gone. It takes one that is
// damaged, since that stops expiry and deleting it is the repair.
func (w *Work) consumerDeletions(ctx context.Context, ids ...string) (edits []action.Edit, _ error) {
	for _, id := range ids {
		content, err := w.Store.ReadFile(ctx, w.Branch.ConsumerPath(id), paimon.MaxJSONBytes)
		if errors.Is(err, store.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		var position struct{ NextSnapshot int64 }
		_ = json.Unmarshal(content, &position) // It is only shown.
		edits = append(edits, action.Edit{Kind: action.EditDeleteConsumer, Name: id, Snapshot: position.NextSnapshot, Content: string(content)})
	}
	return edits, nil
}

func (w *Work) deleteConsumers(ctx context.Context, edits []action.Edit) error {
	return w.EditEach(ctx, edits, func(ctx context.Context, e action.Edit) error {
		return w.Remove(ctx, store.Target{Path: w.Branch.ConsumerPath(e.Name)})
	})
}
