package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/io/vectors"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// Change is a set of edits to a table that is committed whole or not at all. A
// COMPACT change with no edits only merges manifests, and makes a snapshot only if
// the table's manifest.* options call for a merge.
//
// The Kind of each entry is ignored: the field that holds it says what it does.
type Change struct {
	// Kind is [paimon.CommitCompact] or [paimon.CommitOverwrite].
	Kind paimon.CommitKind
	// Basis is the snapshot that the change was planned from. A repeated commit is
	// looked for in the snapshots after it.
	Basis compaction.Basis

	// Removed must be live, in the same partition, bucket and level, and with the same
	// [compaction.FileOf]. They are deleted with whatever file index they have by then.
	Removed []paimon.Entry
	// Added are new files, or files of Removed that stay in their folder under another
	// [paimon.Identity], such as another level. A change that adds files must remove some
	// that it was given, and not only those that Replan finds: once they are gone, it
	// cannot be committed a second time.
	Added []paimon.Entry
	// Changelog are the new changelog files.
	Changelog []paimon.Entry
	// Columns is [compaction.ColumnsOf] the schema that the new data files were written with.
	Columns string
	// Dir is the bucket folder that holds the new files, if the caller knows it and
	// there is only one. Otherwise each file is looked for.
	Dir string

	// IndexRemoved must be in the newest index manifest, and IndexAdded are new index
	// files. All other entries are carried forward.
	IndexRemoved, IndexAdded []paimon.IndexEntry
	// DropVectors drops the deletion vectors of the files that leave the table, which
	// are otherwise a conflict. If the change keeps the rows of those files, Validate
	// must check that these are the vectors that it applied.
	DropVectors bool

	// Replan, if set, edits a fresh copy of the change at the start of each attempt.
	// It suits a change that follows the table, such as dropping a partition. It
	// may replace the slices and append to them, but must not write to their items.
	Replan func(ctx context.Context, base *Base, change *Change) error
	// Validate, if set, is called in each attempt once Removed holds the live entries.
	// An error drops the change, which it must not edit. Several are validated at once.
	//
	// The commit compares no keys. So in a primary-key table, this is where to check
	// that the files of a level do not overlap.
	Validate func(ctx context.Context, base *Base, change *Change) error

	// bucket is set by [Committer.Commit], which makes that check and others.
	bucket *bucketChange
	// span is set likewise in a bucketed append table, and yields in both: see [compaction.Bucket].
	span   *span
	yields bool
}

// Result is what became of a [Change].
type Result struct {
	// Committed says that the table has the change, from this call or an earlier one.
	// So it does if a snapshot of the same user and kind removed the same files.
	Committed bool
	// SnapshotID is the commit, or 0 if there is none or it has expired.
	SnapshotID int64
	// Err is nil if the change was committed, or there was nothing to do. A [Conflict]
	// or a [compaction.Unsupported] is expected; after any other, it may yet be committed.
	Err error
}

// Conflict is an error that says how the table has changed since a [Change] was
// planned. Plan it again.
type Conflict string

func (c Conflict) Error() string { return string(c) }

func conflictf(format string, args ...any) error { return Conflict(fmt.Sprintf(format, args...)) }

// Apply publishes, as one snapshot, those changes that are still valid. They must
// be of one kind. It returns a result for each, in order, and notes on faults that
// did not stop the commit.
//
// Delete no file because of a result: a conflict may be a repeat of a commit that
// has since expired. Apply itself deletes the new data files that it can prove unused.
func (c *Committer) Apply(ctx context.Context, t compaction.Table, changes ...Change) (results []Result, notes []string) {
	return c.apply(ctx, t, changes, ReadNewest)
}

// pendingChange is a change on its way into a snapshot.
type pendingChange struct {
	// Change is given, as it stands in the current attempt.
	Change
	given *Change
	// newFiles are those of Added that are not in Removed, and moved are the others.
	newFiles []paimon.Entry
	moved    map[vectors.DataFile]bool
	// misplaced is the conflict of an old file that is now in another bucket or level.
	// It waits for Validate, which may have a better reason.
	misplaced error
	// leaving are the files that the change takes out of the table.
	leaving map[vectors.DataFile]*paimon.Entry
	// filesChecked is set once the new files have been found as they were written.
	filesChecked bool

	result Result
	closed bool
	// unused is set once the history proves that newFiles may be deleted.
	unused bool
}

func (p *pendingChange) commitIn(snapshotID int64) {
	p.result, p.closed = Result{Committed: true, SnapshotID: snapshotID}, true
}

// drop closes the change, unless err is nil.
func (p *pendingChange) drop(err error) {
	if err != nil {
		p.result, p.closed = Result{Err: err}, true
	}
}

// plan makes the change ready for validation on top of base.
func (p *pendingChange) plan(ctx context.Context, base *Base) error {
	c := *p.given
	c.Removed, c.Added, c.Changelog = slices.Clone(c.Removed), slices.Clip(c.Added), slices.Clip(c.Changelog)
	c.IndexRemoved, c.IndexAdded = slices.Clip(c.IndexRemoved), slices.Clip(c.IndexAdded)
	if c.Replan != nil {
		if err := c.Replan(ctx, base, &c); err != nil {
			return err
		}
		c.Kind, c.Removed, p.filesChecked = p.given.Kind, slices.Clone(c.Removed), false
	}
	p.Change, p.newFiles, p.moved, p.misplaced = c, nil, map[vectors.DataFile]bool{}, nil
	p.leaving = make(map[vectors.DataFile]*paimon.Entry, len(p.Removed))
	for i := range p.Removed {
		p.leaving[keyOf(&p.Removed[i])] = &p.Removed[i]
	}
	for _, e := range p.Added {
		switch old := p.leaving[keyOf(&e)]; {
		case old == nil:
			p.newFiles = append(p.newFiles, e)
		case old.Identity() == e.Identity():
			return fmt.Errorf("the change removes %q and adds it as it was, which readers would take for a removal", e.File.FileName)
		case old.Bucket != e.Bucket || old.File.ExternalPath != e.File.ExternalPath:
			return fmt.Errorf("the change lists %q in another folder than the one that it is in", e.File.FileName)
		default:
			p.moved[keyOf(&e)] = true
		}
	}
	removesGiven := slices.ContainsFunc(p.given.Removed, func(e paimon.Entry) bool { return p.leaving[keyOf(&e)] != nil })
	if !removesGiven && len(p.given.Added)+len(p.newFiles)+len(p.Changelog) > 0 {
		return errors.New("the change adds files and removes none that it was given, so a repeat of it could add their rows twice")
	}
	for file := range p.moved {
		delete(p.leaving, file)
	}
	if len(p.newFiles) > 0 {
		return cmp.Or(compaction.CheckNewFiles(base.Schema), p.checkRowIDs(base.Schema))
	}
	return nil
}

// checkRowIDs requires that the new files of a table with row tracking store their rows' ids.
// A commit of ours gives out none, and so carries the snapshot's next row id forward.
func (p *pendingChange) checkRowIDs(schema *paimon.Schema) error {
	for i := range p.newFiles {
		file := &p.newFiles[i].File
		if err := compaction.CheckTracking(schema, file); err != nil {
			return fmt.Errorf("a new file: %w", err)
		} else if file.FirstRowID != nil {
			return compaction.Unsupported("a new file has a first row id, and dredge gives out no row ids")
		}
	}
	return nil
}

func (p *pendingChange) isEmpty() bool {
	return len(p.Removed)+len(p.IndexRemoved)+len(p.IndexAdded) == 0
}

// dirOf returns the folder of one of the change's files.
func (p *pendingChange) dirOf(ctx context.Context, base *Base, file table.Address) (string, error) {
	switch {
	case p.Dir == "":
		return base.locator.Find(ctx, file)
	case file.Index:
		return base.IndexDir(p.Dir), nil
	}
	return p.Dir, nil
}

func (p *pendingChange) pathOf(ctx context.Context, base *Base, file table.Address) (string, error) {
	dir, err := p.dirOf(ctx, base, file)
	return store.Join(dir, file.Name), err
}

func keyOf(e *paimon.Entry) vectors.DataFile {
	return vectors.DataFile{Partition: string(e.Partition), Name: e.File.FileName}
}

func addressOf(e *paimon.Entry) table.Address {
	return table.Address{Partition: e.Partition, Bucket: e.Bucket, Name: e.File.FileName}
}

// sidecarsOf returns the extra files that are named after a data file, as its file index is,
// and so belong to no other.
func sidecarsOf(e *paimon.Entry) (files []table.Address) {
	for _, name := range e.File.ExtraFiles {
		if strings.HasPrefix(name, e.File.FileName+".") {
			files = append(files, table.Address{Partition: e.Partition, Bucket: e.Bucket, Name: name})
		}
	}
	return files
}
