package actions

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/lakedredge/dredge/internal/partitions"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// partitionDrop is one commit that drops whole partitions.
type partitionDrop struct {
	w    *Work
	scan *partitionScan
	// records is nil unless a catalog keeps them.
	records *partitionRecords
	// planned are in the audit log before the commit.
	planned []partitions.Partition
	// choose returns those of them that are still to go, given the table's partitions at an attempt.
	choose func(base *commit.Base, all []partitions.Partition) ([]partitions.Partition, error)

	// edits holds what each attempt would do, by the id of its snapshot. An attempt that
	// was in doubt may turn out to be the one that stands.
	edits map[int64][]action.Edit
	// files are the live ones of chosen, as read from the manifests named in holding.
	files   []paimon.Entry
	chosen  map[string]int
	holding []string
}

// DropCommits counts the commits in which some edits drop partitions.
func DropCommits(edits []action.Edit) int {
	snapshots := map[int64]bool{}
	for _, e := range edits {
		if e.Kind == action.EditDropPartition {
			snapshots[e.Snapshot] = true
		}
	}
	return len(snapshots)
}

func (w *Work) dropEdits(all []partitions.Partition) []action.Edit {
	edits, printer := make([]action.Edit, len(all)), partitions.NewPrinter(w.Schema)
	for i, p := range all {
		edits[i] = action.Edit{Kind: action.EditDropPartition, Name: printer.Name(p.Row), Files: p.Files, Bytes: p.Bytes, Rows: p.Rows}
	}
	return edits
}

func (d *partitionDrop) commit(ctx context.Context, base *commit.Base) error {
	d.edits = map[int64][]action.Edit{}
	if !d.w.stopsAtEdit && len(d.planned) > 0 {
		if err := d.records.check(ctx); err != nil {
			return err
		} else if d.w.DryRun {
			return d.foresee(ctx, base)
		}
	}
	return d.w.Edit(ctx, d.w.dropEdits(d.planned), func(ctx context.Context) (made []action.Edit, _ error) {
		committer, err := d.w.Committer()
		if err != nil {
			return nil, err
		}
		err = d.records.around(ctx, d.planned, func() (raced bool, _ error) {
			results, notes := committer.Apply(ctx, d.w.Target(), commit.Change{Kind: paimon.CommitOverwrite, Basis: compaction.BasisOf(base.Snapshot), Replan: d.replan})
			d.w.noteCommit(notes)
			made = d.edits[results[0].SnapshotID]
			return results[0].SnapshotID != base.Snapshot.ID+1, results[0].Err
		})
		return made, err
	})
}

// foresee plans the commit as a real run does, and gives its edits the snapshot that they would be in.
func (d *partitionDrop) foresee(ctx context.Context, base *commit.Base) error {
	if err := d.replan(ctx, base, &commit.Change{}); err != nil {
		return err
	}
	edits := d.edits[base.Snapshot.ID+1]
	earlier := d.w.job.PendingCommits[d.w.Table.Path] + DropCommits(d.w.Report.Edits)
	for i := range edits {
		edits[i].Snapshot += int64(earlier)
	}
	return d.w.Edit(ctx, edits, nil)
}

// replan takes all that the partitions hold by now, so that none is dropped in part.
func (d *partitionDrop) replan(ctx context.Context, base *commit.Base, change *commit.Change) error {
	if base.Schema.ID != d.w.Schema.ID {
		return errors.New("its schema or options changed after the partitions were chosen; run it again")
	}
	all, manifests, err := d.scan.read(ctx, base)
	if err != nil {
		return err
	}
	going, err := d.choose(base, all)
	if err != nil {
		return err
	}
	chosen, expected := make(map[string]int, len(going)), int64(0)
	for i := range going {
		expected += max(going[i].Files, 0)
		chosen[going[i].Row], going[i].Tally = i, partitions.Tally{}
	}
	if holding := d.scan.holding(manifests, chosen); !slices.Equal(holding, d.holding) || !maps.Equal(chosen, d.chosen) {
		files, err := d.liveFiles(ctx, base, holding, chosen, expected)
		if err != nil {
			return err
		}
		d.files, d.holding, d.chosen = files, holding, chosen
	}
	change.Removed = d.files
	touched := map[string]bool{}
	for i := range d.files {
		row, f := d.scan.rowOf(d.files[i].Partition), &d.files[i].File
		going[chosen[row]].Add(partitions.Tally{Files: 1, Bytes: f.FileSize, Rows: f.RowCount})
		touched[row] = true
	}
	for _, e := range base.Vectors.Entries() {
		row := d.scan.rowOf(e.Partition)
		if _, goes := chosen[row]; goes {
			change.IndexRemoved, touched[row] = append(change.IndexRemoved, e), true
		}
	}
	edits := d.w.dropEdits(slices.DeleteFunc(going, func(p partitions.Partition) bool { return !touched[p.Row] }))
	for i := range edits {
		edits[i].Snapshot = base.Snapshot.ID + 1
	}
	d.edits[base.Snapshot.ID+1] = edits
	return nil
}

func (d *partitionDrop) liveFiles(ctx context.Context, base *commit.Base, holding []string, chosen map[string]int, expected int64) ([]paimon.Entry, error) {
	files := make([]paimon.Entry, 0, expected)
	buckets, err := base.Schema.Options.Bucket()
	if err != nil {
		return nil, err
	}
	_, err = base.Table.LiveEntries(ctx, base.Snapshot, table.Filter{
		Manifest: func(m paimon.ManifestMeta) bool { return slices.Contains(holding, m.FileName) },
		Bucket:   func(partition []byte, _ int32) bool { _, goes := chosen[d.scan.rowOf(partition)]; return goes },
	}, func(e paimon.Entry) error {
		if e.Bucket < 0 && buckets != paimon.PostponeBucket {
			d.w.Notef(noteKeptPartition, "the files of %s that await a bucket were kept, as Paimon keeps them once bucket is not -2", partitions.NewPrinter(d.w.Schema).Name(string(e.Partition)))
			return nil
		}
		// The commit reads each entry again, so what is large need not be held twice.
		e.File.KeyStats, e.File.ValueStats, e.File.ValueStatsCols, e.File.MinKey, e.File.MaxKey = paimon.Stats{}, paimon.Stats{}, nil, nil, nil
		files = append(files, e)
		return nil
	})
	return files, err
}

const noteCommit = "commit"

func (w *Work) noteCommit(notes []string) {
	for _, note := range notes {
		w.Notef(noteCommit, "%s", note)
	}
}

// onNewest calls read with the table's newest state, and again if that expires meanwhile.
// It does not call it for a table with no snapshot.
func (w *Work) onNewest(ctx context.Context, target compaction.Table, read func(*commit.Base) error) error {
	const attempts = 5
	for attempt := 1; ; attempt++ {
		base, err := commit.ReadNewest(ctx, w.Store, target)
		if errors.Is(err, table.ErrNoSnapshot) {
			return nil
		} else if err != nil {
			return err
		}
		if err = read(base); !errors.Is(err, store.ErrNotFound) || attempt == attempts {
			return err
		}
	}
}
