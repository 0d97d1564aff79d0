package actions

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/inspect"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

func init() { register(removeUnexistingFiles) }

// removeUnexistingFiles starts again if the table moves on beneath it: a file that
// another job has compacted and expired is absent too, and is no loss.
func removeUnexistingFiles(ctx context.Context, w *Work, a action.RemoveUnexistingFiles) error {
	const attempts = 5
	for attempt := 1; ; attempt++ {
		base, err := commit.ReadNewest(ctx, w.Store, w.Target())
		if errors.Is(err, table.ErrNoSnapshot) {
			return nil
		} else if err != nil {
			return err
		}
		if err = w.removeUnexisting(ctx, base, a); err == nil || attempt == attempts || w.journalErr != nil {
			return err
		}
		if now, readErr := w.Branch.LatestSnapshot(ctx); readErr != nil || bytes.Equal(now.Raw, base.Snapshot.Raw) {
			return err
		}
	}
}

func (w *Work) removeUnexisting(ctx context.Context, base *commit.Base, a action.RemoveUnexistingFiles) error {
	found, err := inspect.FindAbsent(ctx, inspect.Request{Run: w.Run, Workers: w.Workers, Table: base.Table}, base.Snapshot)
	if isLost(err) {
		return fmt.Errorf("%w; check prints the rollback_to that repairs that", err)
	} else if err != nil {
		return err
	} else if found.EmptyRoot != "" && !a.AllowAllMissing {
		return field.Errorf("none of its data files under %q is there, as when storage is not mounted or only metadata was copied; if they are lost, give {AllowAllMissing}", found.EmptyRoot)
	}
	for _, path := range found.WrongSize {
		w.Notef(noteWrongSize, "%q is there with the wrong size, and stays; to give up its rows, move it out of the table and run again", path)
	}
	if len(found.Entries) == 0 {
		return nil
	} else if err := cmp.Or(inspect.CheckRemoval(base.Schema), checkIndexes(base, found.Entries)); err != nil {
		return err
	}
	edits, vectors := make([]action.Edit, len(found.Entries)), compaction.VectorsOf(base.Vectors.Entries())
	for i := range found.Entries {
		f := &found.Entries[i].File
		edits[i] = action.Edit{Kind: action.EditRemoveEntry, Name: found.Paths[i], Files: 1, Bytes: f.FileSize, Rows: f.RowCount - max(vectors[f.FileName].Cardinality, 0)}
	}
	err = w.Edit(ctx, edits, func(ctx context.Context) ([]action.Edit, error) {
		return w.commitRemoval(ctx, commit.Change{Kind: paimon.CommitOverwrite, Basis: compaction.BasisOf(base.Snapshot), Removed: found.Entries, DropVectors: true}, edits)
	})
	if err == nil {
		w.noteLoss(base, edits)
	}
	return err
}

func (w *Work) commitRemoval(ctx context.Context, change commit.Change, edits []action.Edit) (made []action.Edit, _ error) {
	committer, err := w.Committer()
	if err != nil {
		return nil, err
	}
	results, notes := committer.Apply(ctx, w.Target(), change)
	if w.noteCommit(notes); !results[0].Committed {
		return nil, results[0].Err
	}
	for i := range edits {
		edits[i].Snapshot = results[0].SnapshotID
	}
	return edits, nil
}

func (w *Work) noteLoss(base *commit.Base, edits []action.Edit) {
	var rows int64
	for _, e := range edits {
		rows += e.Rows
	}
	w.Notef(noteRowsLost, "the missing files held %d rows, which are lost; the snapshots up to %d and their tags may still name them, and check says how to be rid of those", rows, base.Snapshot.ID)
	if len(base.Schema.PrimaryKeys) > 0 {
		w.Notef(noteRowsLost, "it has a primary key: where those files held a row's update or deletion, an older version of the row may return")
	}
}

// checkIndexes refuses what the commit would, so that a dry run does too.
func checkIndexes(base *commit.Base, lost []paimon.Entry) error {
	partitions := map[string]bool{}
	for i := range lost {
		partitions[string(lost[i].Partition)] = true
	}
	for _, e := range base.Vectors.Entries() {
		if partitions[string(e.Partition)] && e.IndexType != paimon.IndexHash && e.IndexType != paimon.IndexDeletionVectors {
			return fmt.Errorf("it has an index of type %q, which would go stale", e.IndexType)
		}
	}
	return nil
}
