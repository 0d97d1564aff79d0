package paimonfmt

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
)

const (
	maxRounds = 20
	// problemPause gives a rollback or a tag that is half written time to end.
	problemPause = 50 * time.Millisecond
)

// memo is what has been marked. It is carried from the plan to its recheck.
type memo struct {
	// Whole holds the roots whose every file has been marked.
	Whole map[digest]bool
	// Partial holds the roots that were marked as far as they could be read.
	Partial map[digest]bool
	// Manifests holds the metadata files that need not be read again.
	Manifests map[digest]bool
	// Newest maps a branch to the id of its newest snapshot in the last round.
	Newest map[string]int64
	// IcebergFolders are those that may hold Iceberg metadata, by the schemas read so far.
	IcebergFolders []string
}

func newMemo() memo {
	return memo{Whole: map[digest]bool{}, Partial: map[digest]bool{}, Manifests: map[digest]bool{}, Newest: map[string]int64{}}
}

// marking finds a table's used files while others may be changing it.
//
// No listing is a snapshot of the table: by the time a listed root is read, it
// may have expired, and its files may belong to a newer one. So marking goes in
// rounds, until one finds that the roots which exist are those already marked.
type marking struct {
	memo
	table   *table.Table
	workers int
	walker  *walker
	// order, if set, names the roots that are expiring.
	order *Order
	// examined, if set, is a branch to look for damage in, though none of its snapshots expires.
	examined string
	// problems are the last round's signs of damage. One that is still there a
	// round later is not a writer caught in the act, and refuses the table.
	problems []error
	// unfinished are the last round's notes.
	unfinished []sweep.Note
	roots      int
	// branches are those that the last round found at its end.
	branches []string
	// commits are the last round's roots.
	commits []*paimon.Snapshot
}

func (rules) Mark(ctx context.Context, req format.MarkRequest, use func([]uint64)) (format.Marked, error) {
	return mark(ctx, req, nil, use)
}

func mark(ctx context.Context, req format.MarkRequest, order *Order, use func([]uint64)) (format.Marked, error) {
	m := &marking{order: order, table: table.Open(req.Store, req.Scope.Root), workers: req.Workers, memo: newMemo()}
	if order == nil { // An expiry has not listed its table, and so does not know its size.
		m.table = openForMarking(req)
	}
	if req.Memo != nil {
		if err := gob.NewDecoder(bytes.NewReader(req.Memo)).Decode(&m.memo); err != nil {
			return format.Marked{}, fmt.Errorf("resume marking: %w", err)
		}
	}
	m.walker = newWalker(m.table, req, m.Manifests, use)
	if order != nil {
		m.walker.locator = sync.OnceValues(func() (*table.Locator, error) { return pathLocator(ctx, m.table, req.Request) })
	}
	if err := m.addReadAhead(req.ReadAhead); err != nil {
		return format.Marked{}, err
	}
	if err := m.run(ctx); err != nil {
		return format.Marked{}, err
	}
	switch {
	case m.roots == 0 && req.Referable > 0:
		return format.Marked{}, errors.New("it has data or manifest files, but no snapshot, tag or changelog; it may be half copied, or its first commit may be under way")
	case m.roots == 0:
		return format.Marked{}, format.Skip("nothing has been committed to it")
	case req.Memo == nil:
		if err := checkUnknownFolders(ctx, m.table, m.workers); err != nil {
			return format.Marked{}, err
		}
	}
	if err := m.markIceberg(ctx, req); err != nil {
		return format.Marked{}, err
	}
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(m.memo)
	m.walker.notes.Add(m.unfinished...)
	marked := format.Marked{Memo: encoded.Bytes(), Notes: m.walker.notes.List(), NewestCommitMillis: lastWritten(m.commits)}
	err = cmp.Or(err, keepForWriters(&marked, req.Scope, m.commits))
	return marked, err
}

func (m *marking) run(ctx context.Context) (err error) {
	// An old listing lacks a new branch, which may be fast-forwarded and dropped before the
	// round ends. So it will do only if nothing is marked yet, when another round must follow.
	branches := listBranches
	if len(m.Whole)+len(m.Partial) == 0 {
		branches = lastBranches
	}
	if m.branches, err = branches(ctx, m.table); err != nil {
		return err
	}
	for range maxRounds {
		views, err := listRoots(ctx, m.table, m.branches, m.workers)
		if err != nil {
			return err
		}
		listed := m.branches
		if m.branches, err = listBranches(ctx, m.table); err != nil {
			return err
		}
		if err := m.markRoots(ctx, views); err != nil {
			return err
		}
		if settled, err := m.judge(views); err != nil || settled && slices.Equal(listed, m.branches) {
			return err
		}
		if len(m.problems) > 0 {
			time.Sleep(problemPause)
		}
	}
	return fmt.Errorf("its snapshots and tags changed in each of %d readings; run again, or retain snapshots for longer", maxRounds)
}

func (m *marking) markRoots(ctx context.Context, views []*branchView) error {
	if err := loadRoots(ctx, rootsOf(views), m.workers); err != nil {
		return err
	}
	for _, view := range views {
		if err := m.narrow(ctx, view); err != nil {
			return err
		}
	}
	err := m.walker.walk(ctx, slices.DeleteFunc(rootsOf(views), func(r *root) bool { return r.snapshot == nil || m.Whole[r.digest] }))
	for _, view := range views {
		if err == nil && (len(view.expiring) > 0 || view.table.BranchName() == m.examined) {
			err = m.lookForDamage(ctx, view)
		}
	}
	return err
}

func rootsOf(views []*branchView) (roots []*root) {
	for _, view := range views {
		roots = append(roots, view.roots()...)
	}
	return roots
}

// narrow leaves out a branch's expiring roots, and settles what is live for its changelogs.
func (m *marking) narrow(ctx context.Context, view *branchView) error {
	if m.order != nil && m.order.Branch == view.table.BranchName() {
		stay, err := m.order.leaveOut(ctx, view, &m.walker.notes)
		if err != nil {
			return err
		}
		for _, path := range stay {
			m.walker.use([]uint64{format.FingerprintOf(path)})
		}
	}
	if m.walker.mode != sweep.Live || len(view.changelogs) == 0 {
		return nil
	}
	schema, err := view.table.LatestSchema(ctx)
	if err != nil && !errors.Is(err, table.ErrNoSchema) { // which the round reports
		return err
	}
	for _, r := range view.changelogs {
		r.streamsDelta = schema == nil || schema.StreamsDeltas()
		// Other files are live for a changelog than for the same content as a tag.
		r.digest = digestOf(fmt.Append(r.digest[:], r.streamsDelta))
	}
	return nil
}

// judge reports whether a round found nothing that calls for another, and
// remembers what it marked.
func (m *marking) judge(views []*branchView) (settled bool, err error) {
	settled, earlier := true, m.problems
	m.problems, m.unfinished, m.roots = nil, nil, 0
	for _, view := range views {
		m.problems = append(m.problems, view.problems...)
		m.judgeMissing(view)
		for _, r := range view.roots() {
			if m.roots++; r.damage != nil {
				m.problems = append(m.problems, r.damage)
			}
			settled = settled && m.expected(view, r)
		}
	}
	for _, problem := range m.problems {
		if slices.ContainsFunc(earlier, func(e error) bool { return e.Error() == problem.Error() }) {
			return false, problem
		}
	}
	m.remember(views)
	return settled && len(m.problems) == 0, nil
}

// expected reports whether a root was marked in an earlier round, or is a new
// commit on top of those. Anything else shows that roots were on the move.
func (m *marking) expected(view *branchView, r *root) bool {
	switch {
	case r.snapshot == nil:
		return false
	case m.Whole[r.digest]:
		return true
	case !r.whole() || r.Kind == changelogRoot:
		return m.Partial[r.digest]
	}
	newest, known := m.Newest[view.table.BranchName()]
	return r.Kind == snapshotRoot && known && r.snapshot.ID > newest
}

// judgeMissing tells what expiry leaves behind from damage.
//
// Expiry deletes the metadata of the oldest snapshots before their own files. It
// passes over the rows of one that is tagged, but not over its changelog. So a
// healthy tag can name a changelog that is gone, and so can a snapshot that was
// copied from a tag, which is the oldest of its branch.
func (m *marking) judgeMissing(view *branchView) {
	tagged := map[string]bool{}
	for _, r := range view.tags {
		if r.missing != nil {
			m.addProblem(r, r.missing)
		} else if r.snapshot != nil {
			tagged[r.snapshot.BaseManifestList] = true
		}
	}
	oldest := !slices.ContainsFunc(view.expiring, func(r *root) bool { return r.whole() && !tagged[r.snapshot.BaseManifestList] })
	for i, r := range view.snapshots {
		switch newest := i == len(view.snapshots)-1; {
		case r.snapshot == nil:
		case r.whole():
			oldest = oldest && tagged[r.snapshot.BaseManifestList]
		case !oldest, newest && r.missing != nil:
			m.addProblem(r, cmp.Or(r.missing, r.changesMissing))
		case r.missing != nil:
			m.noteUnfinished(r)
		}
	}
	for _, r := range view.changelogs {
		// Of a changelog's metadata, expiry keeps only what a stream reads.
		if r.changesMissing != nil {
			m.noteUnfinished(r)
		}
	}
}

func (m *marking) addProblem(r *root, missing error) {
	m.problems = append(m.problems, fmt.Errorf("%q needs metadata that is missing, so its files cannot be known: %w", r.path, missing))
}

func (m *marking) noteUnfinished(r *root) {
	m.unfinished = append(m.unfinished, sweep.Note{
		Code: sweep.NoteUnfinishedExpiry, Path: r.path,
		Message: "some of its metadata is gone, as after an expiry that did not finish; all that it still names is kept",
	})
}

func (m *marking) remember(views []*branchView) {
	clear(m.Newest)
	m.commits = snapshotsOf(rootsOf(views))
	for _, view := range views {
		for _, r := range view.roots() {
			switch {
			case r.snapshot == nil:
			case !r.whole():
				m.Partial[r.digest] = true
			default:
				m.Whole[r.digest] = true
			}
		}
		if n := len(view.snapshots); n > 0 && view.snapshots[n-1].snapshot != nil {
			m.Newest[view.table.BranchName()] = view.snapshots[n-1].snapshot.ID
		}
	}
}
