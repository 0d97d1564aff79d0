package paimonfmt

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

// digest stands for a root's content or a manifest's name. Unlike a fingerprint
// it must not collide, since it says that something need not be read.
type digest [16]byte

func digestOf(data []byte) digest {
	sum := sha256.Sum256(data)
	return digest(sum[:])
}

type rootKind uint8

const (
	snapshotRoot rootKind = iota
	tagRoot
	changelogRoot
)

// rootName says where a root is. A tag has Tag, and the others ID.
type rootName struct {
	Branch string
	Kind   rootKind
	ID     int64
	Tag    string
}

// root is a snapshot, a tag or a long-lived changelog, as one round saw it.
type root struct {
	rootName
	path string
	read func(context.Context) (*paimon.Snapshot, error)

	// snapshot is nil if the file vanished or is damaged.
	snapshot *paimon.Snapshot
	damage   error
	digest   digest
	// streamsDelta says that a stream reads this changelog's delta.
	streamsDelta bool
	// missing is the first metadata file that was not found among those that make
	// up the root's rows, and changesMissing among those of its changelog.
	missing, changesMissing error
}

func newRoot(branch *table.Table, name rootName) *root {
	r := &root{rootName: name}
	switch r.Branch = branch.BranchName(); name.Kind {
	case snapshotRoot:
		r.path, r.read = branch.SnapshotPath(name.ID), func(ctx context.Context) (*paimon.Snapshot, error) { return branch.Snapshot(ctx, name.ID) }
	case tagRoot:
		r.path, r.read = branch.TagPath(name.Tag), func(ctx context.Context) (*paimon.Snapshot, error) { return branch.Tag(ctx, name.Tag) }
	case changelogRoot:
		r.path, r.read = branch.ChangelogPath(name.ID), func(ctx context.Context) (*paimon.Snapshot, error) { return branch.Changelog(ctx, name.ID) }
	}
	return r
}

func (r *root) whole() bool { return r.snapshot != nil && r.missing == nil && r.changesMissing == nil }

// branchView is one round's listing of a branch.
type branchView struct {
	table *table.Table
	// snapshots are in ascending order.
	snapshots, tags, changelogs []*root
	// expiring are the snapshots that an expiry has left out of the view. They are
	// read only to tell damage from an earlier expiry that did not finish.
	expiring []*root
	schemas  []int64
	// latest is the id in the LATEST hint, or 0.
	latest int64
	// problems are the signs of damage that the listing itself showed.
	problems []error
}

func (b *branchView) roots() []*root {
	newestFirst := slices.Clone(b.snapshots)
	slices.Reverse(newestFirst)
	return slices.Concat(newestFirst, b.tags, b.changelogs)
}

// listRoots lists the snapshots of all branches, and only then their tags and
// changelogs. Tagging and expiry copy a snapshot into those folders before they
// delete it, so in this order a root on the move is seen at least once.
//
// A rollback or a fast-forward moves a root the other way, which shows when the
// snapshots are read after all that. A shared listing may vouch for them before it
// reaches the tags. So the tags that were listed with the snapshots count too: one
// that has gone since calls for another round.
func listRoots(ctx context.Context, t *table.Table, branches []string, workers int) ([]*branchView, error) {
	views := []*branchView{{table: t}}
	for _, name := range branches {
		views = append(views, &branchView{table: t.Branch(name)})
	}
	shared, earlierTags := listAfresh(t), make([][]string, len(views))
	err := par.Each(ctx, workers, len(views), func(ctx context.Context, i int) (err error) {
		if err = views[i].listSnapshots(ctx); err == nil && shared {
			earlierTags[i], err = views[i].table.TagNames(ctx)
		}
		return err
	})
	if err == nil {
		listAfresh(t)
		err = par.Each(ctx, workers, len(views), func(ctx context.Context, i int) error { return views[i].listCopies(ctx, earlierTags[i]) })
	}
	return views, err
}

func (b *branchView) listSnapshots(ctx context.Context) error {
	// A commit writes its snapshot and then the hint, so the hint is read first.
	latest, err := b.table.Hint(ctx, table.LatestSnapshotHint)
	hinted := !errors.Is(err, store.ErrNotFound)
	if hinted && err != nil && !errors.Is(err, table.ErrDamaged) {
		return err
	}
	ids, err := b.table.SnapshotIDs(ctx)
	ahead := func() bool { return hinted && (len(ids) == 0 || latest > ids[len(ids)-1]) }
	if err == nil && ahead() && listAfresh(b.table) { // A shared listing may have come before the hint.
		ids, err = b.table.SnapshotIDs(ctx)
	}
	if err != nil {
		return err
	}
	b.latest = latest
	for _, id := range ids {
		b.snapshots = append(b.snapshots, newRoot(b.table, rootName{Kind: snapshotRoot, ID: id}))
	}
	if ahead() {
		b.addProblem("%q names snapshot %d, which is not there; restore it, or correct the hint", b.table.HintPath(table.LatestSnapshotHint), latest)
	}
	return nil
}

func (b *branchView) listCopies(ctx context.Context, earlierTags []string) error {
	names, err := b.table.TagNames(ctx)
	if err != nil {
		return err
	}
	names = append(names, earlierTags...)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		b.tags = append(b.tags, newRoot(b.table, rootName{Kind: tagRoot, Tag: name}))
	}
	ids, err := b.table.ChangelogIDs(ctx)
	if err != nil {
		return err
	}
	for _, id := range ids {
		b.changelogs = append(b.changelogs, newRoot(b.table, rootName{Kind: changelogRoot, ID: id}))
	}
	if b.schemas, err = b.table.SchemaIDs(ctx); err == nil && len(b.schemas) == 0 {
		b.addProblem("the branch %q has no schema; restore it, or remove %q", b.table.BranchName(), b.table.BranchRoot())
	}
	if err == nil && len(b.snapshots) == 0 {
		err = b.checkNeverCommitted(ctx)
	}
	return err
}

// checkNeverCommitted tells a new branch from one that has lost its snapshots.
func (b *branchView) checkNeverCommitted(ctx context.Context) error {
	_, err := b.table.Hint(ctx, table.EarliestSnapshotHint)
	hinted := !errors.Is(err, store.ErrNotFound)
	if hinted && err != nil && !errors.Is(err, table.ErrDamaged) {
		return err
	}
	if hinted || len(b.tags)+len(b.changelogs) > 0 {
		b.addProblem("the branch %q once had snapshots, and now has none; restore them", b.table.BranchName())
	}
	return nil
}

func (b *branchView) addProblem(format string, args ...any) {
	b.problems = append(b.problems, fmt.Errorf(format, args...))
}

func loadRoots(ctx context.Context, roots []*root, workers int) error {
	return par.Each(ctx, workers, len(roots), func(ctx context.Context, i int) error { return roots[i].load(ctx) })
}

// load reads a root. Paimon writes tags and changelogs in place, so one that
// does not parse may only be half written: that is left for the round to judge.
func (r *root) load(ctx context.Context) (err error) {
	r.snapshot, err = r.read(ctx)
	switch {
	case err == nil:
		r.digest = digestOf(r.snapshot.Raw)
		r.snapshot.Shrink()
	case errors.Is(err, table.ErrDamaged):
		r.damage = err
	case !errors.Is(err, store.ErrNotFound):
		return err
	}
	return nil
}
