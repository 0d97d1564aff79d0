package actions

import (
	"context"

	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/paimon"
)

func init() { register(compactManifest) }

func compactManifest(ctx context.Context, w *Work, _ action.CompactManifest) error {
	target := w.Target()
	target.Overrides["manifest.merge-min-count"], target.Overrides["manifest.full-compaction-threshold-size"] = "1", "1"
	var planned []action.Edit
	err := w.onNewest(ctx, target, func(base *commit.Base) error {
		due, notes, err := base.MergeDue(ctx)
		if w.noteCommit(notes); due {
			planned = []action.Edit{{Kind: action.EditMergeManifests}}
		}
		return err
	})
	if err != nil {
		return err
	}
	return w.Edit(ctx, planned, func(ctx context.Context) ([]action.Edit, error) {
		committer, err := w.Committer()
		if err != nil {
			return nil, err
		}
		results, notes := committer.Apply(ctx, target, commit.Change{Kind: paimon.CommitCompact})
		if w.noteCommit(notes); !results[0].Committed {
			return nil, results[0].Err
		}
		return []action.Edit{{Kind: action.EditMergeManifests, Snapshot: results[0].SnapshotID}}, nil
	})
}
