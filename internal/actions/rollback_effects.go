package actions

import (
	"context"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/inspect"
	"github.com/lakedredge/dredge/model/action"
)

// The codes of a repair's notes.
const (
	noteStopWriters   = "stop_writers"
	noteConsumerAhead = "consumer_ahead"
	noteBranchOrigin  = "branch_origin"
	noteNotTold       = "not_told"
	noteUnreadableTag = "unreadable_tag"
	noteRowsLost      = "rows_lost"
	noteWrongSize     = "wrong_size"
)

// noteEffects says what a rollback leaves for the operator, and refuses one that would
// leave other readers with rows that are gone.
func (r *rollback) noteEffects(ctx context.Context) error {
	if slices.ContainsFunc(r.edits, func(e action.Edit) bool { return e.Kind == action.EditDeleteSnapshot }) {
		if err := inspect.CheckRollback(r.Schema); err != nil {
			return err
		}
		for _, key := range []string{"commit.callbacks", "tag.callbacks", "metastore.partitioned-table", "metastore.tag-to-partition"} {
			if value := r.Schema.Options.Text(key, ""); value != "" && !strings.EqualFold(value, "false") {
				r.Notef(noteNotTold, "it has %s, and what that keeps up to date is not told of a rollback, as with Paimon's", key)
			}
		}
	}
	r.Notef(noteStopWriters, "writers, compaction and expiry must be stopped during a rollback; the ids after %d are used again, "+
		"so restore no job from a checkpoint that it took after that snapshot", r.target.ID)
	if err := r.noteConsumers(ctx); err != nil {
		return err
	}
	return r.noteBranches(ctx)
}

func (r *rollback) noteConsumers(ctx context.Context) error {
	ids, err := r.Branch.ConsumerIDs(ctx)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if next, err := r.Branch.Consumer(ctx, id); err != nil && !isLost(err) {
			return err
		} else if next > r.target.ID+1 {
			r.Notef(noteConsumerAhead, "consumer %q reads snapshot %d next, so it has read commits that are undone and would miss new ones; move it to %d with reset_consumer",
				id, next, r.target.ID+1)
		}
	}
	return nil
}

// noteBranches names those that were made from a tag that goes. Paimon's expiry does not
// look at branches, so that tag was what kept the files which they share with this one.
func (r *rollback) noteBranches(ctx context.Context) error {
	names, err := r.Branch.Branches(ctx)
	if err != nil {
		return err
	}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == r.Branch.BranchName() }) {
		tags, err := r.Branch.Branch(name).TagNames(ctx)
		if err != nil {
			return err
		}
		for _, tag := range tags {
			if ours := r.tags[tag]; ours != nil && ours.ID > r.target.ID {
				r.Notef(noteBranchOrigin, "branch %q stays as it is, but also has tag %q, which goes here; tag snapshot %d, or Paimon's own expiry may delete files of that branch",
					name, tag, r.target.ID)
			}
		}
	}
	return nil
}
