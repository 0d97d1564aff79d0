package restoring

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lakedredge/dredge/internal/hint"
	"github.com/lakedredge/dredge/internal/permit"
	"github.com/lakedredge/dredge/io/audit"
	"github.com/lakedredge/dredge/io/journal"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/sweep"
)

// An expiry is undone in the reverse of its own order: data, manifests, manifest lists, and
// then each snapshot and changelog from the newest down, once all that it needs is in place.

// expiredTable is what an expiry's log has about one table, but for its data files.
type expiredTable struct {
	restorer
	// branch is nil if no root expired.
	branch *table.Table
	// finished says that no later run had to complete the expiry.
	finished bool
	// roots are the snapshots and then the changelogs, each from the newest down.
	roots                       []expiredRoot
	manifests, lists, consumers []audit.Event

	// returning are the first of the absent roots, which can come back. why is about the others.
	returning []expiredRoot
	why       string
	// err stops the table.
	err error
}

type expiredRoot struct {
	health.Root
	event audit.Event
}

// undoExpiry moves nothing out of the trash for a table whose snapshots cannot come back,
// since there it would be an orphan.
func (r restorer) undoExpiry(ctx context.Context) error {
	tables, err := r.readExpiry(ctx)
	if err != nil {
		return err
	}
	refused := map[string]bool{}
	for root, t := range tables {
		// An expiry that took several runs has the data of one snapshot in several trash folders.
		t.err = t.prepare(ctx)
		refused[root] = t.err != nil && t.finished
	}
	err = r.restoreLogged(ctx, func(e audit.Event) bool {
		_, named := rootKinds[e.Kind]
		return tables[e.Scope] != nil && !refused[e.Scope] && !named && tables[e.Scope].later(e.Kind) == nil
	})
	for _, root := range slices.Sorted(maps.Keys(tables)) {
		t := tables[root]
		if err == nil && !refused[root] {
			err = t.restoreMetadata(ctx)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		report := sweep.Report{Path: root, Status: sweep.Done}
		if t.err != nil {
			report.Status, report.Reason = sweep.Refused, store.Redact(t.err.Error())
		}
		err = journal.AppendOutcome(ctx, r.outcomes, audit.ScopeEvent(audit.ScopeFinished, report))
	}
	return err
}

var rootKinds = map[string]health.RootKind{sweep.KindSnapshot: health.Snapshot, sweep.KindChangelog: health.Changelog}

// later returns where files of a kind wait for the data, or nil.
func (t *expiredTable) later(kind string) *[]audit.Event {
	switch kind {
	case "manifest", "index manifest":
		return &t.manifests
	case "manifest list":
		return &t.lists
	case sweep.KindConsumer:
		return &t.consumers
	}
	return nil
}

func (r restorer) readExpiry(ctx context.Context) (map[string]*expiredTable, error) {
	tables := map[string]*expiredTable{}
	tableOf := func(e audit.Event) *expiredTable {
		if tables[e.Scope] == nil {
			tables[e.Scope] = &expiredTable{restorer: r}
		}
		return tables[e.Scope]
	}
	err := r.eachDeletion(ctx, func(e audit.Event) error {
		t := tableOf(e)
		if _, isRoot := rootKinds[e.Kind]; isRoot {
			return t.addRoot(e)
		} else if events := t.later(e.Kind); events != nil {
			*events = append(*events, e)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	_, err = r.log.Read(ctx, func(action string, line []byte) error {
		if action != audit.ScopeFinished {
			return nil
		}
		e, err := audit.ParseEvent(line)
		if err == nil && e.Report != nil && e.Report.Status == sweep.Done {
			tableOf(e).finished = true
		}
		return err
	})
	for _, t := range tables {
		slices.SortStableFunc(t.roots, func(a, b expiredRoot) int { return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(b.ID, a.ID)) })
		// A job that was restarted has logged some twice.
		t.roots = slices.CompactFunc(t.roots, func(a, b expiredRoot) bool { return a.Path == b.Path })
	}
	return tables, err
}

var rootPath = regexp.MustCompile(`^(?:/branch/branch-([^/]+))?/(?:snapshot/snapshot|changelog/changelog)-(\d{1,18})$`)

func (t *expiredTable) addRoot(e audit.Event) error {
	rest, within := strings.CutPrefix(e.Path, e.Scope)
	match := rootPath.FindStringSubmatch(rest)
	if !within || match == nil || t.branch != nil && t.branch.BranchName() != cmp.Or(match[1], table.MainBranch) {
		return fmt.Errorf("the log is damaged: %q is no %s of the branch that expired in %q", e.Path, e.Kind, e.Scope)
	}
	id, _ := strconv.ParseInt(match[2], 10, 64) // It has few enough digits.
	t.branch = table.Open(t.store, e.Scope).Branch(match[1])
	t.roots = append(t.roots, expiredRoot{health.Root{Kind: rootKinds[e.Kind], Branch: t.branch.BranchName(), ID: id, Path: e.Path}, e})
	return nil
}

// restoreMetadata keeps in t.err what goes wrong with the table. The error is the run's.
func (t *expiredTable) restoreMetadata(ctx context.Context) error {
	for _, events := range [][]audit.Event{t.manifests, t.lists} {
		for batch := range slices.Chunk(events, batchFiles) {
			if err := t.restoreBatch(ctx, batch); err != nil {
				return err
			}
		}
	}
	if t.err == nil && !t.DryRun {
		// A file may not have come back, or have been taken for an orphan since.
		roots := t.returningPaths()
		t.err = t.keepWhole(ctx, func(path string) bool { return roots[path] })
	}
	if t.err != nil {
		return nil
	}
	return permit.Act(ctx, func(ctx context.Context) error {
		done, err := t.restoreRoots(ctx)
		for _, consumer := range t.consumers {
			// A reader that has come back knows its position better.
			if _, statErr := t.store.Stat(ctx, consumer.Path); statErr != nil {
				done = append(done, t.restore(ctx, consumer))
			}
		}
		t.err = err
		return t.record(ctx, done)
	})
}

func (t *expiredTable) returningPaths() map[string]bool {
	paths := map[string]bool{}
	for _, r := range t.returning {
		paths[r.Path] = true
	}
	return paths
}

// restoreRoots stops at the first that does not come back, so that ids have no gap.
func (t *expiredTable) restoreRoots(ctx context.Context) (done []audit.Event, _ error) {
	if t.branch == nil {
		return nil, nil
	}
	returning, withdraw := t.returningPaths(), sync.OnceValue(func() error { return t.withdrawChangelogs(ctx) })
	for _, root := range t.roots {
		if root.Kind == health.Changelog && withdraw() != nil {
			clear(returning)
		}
		event := t.restoreRoot(ctx, root, returning[root.Path])
		if returning[root.Path] && (event.Action == audit.NotRestored || ctx.Err() != nil) {
			clear(returning)
		}
		done = append(done, event)
	}
	if err := withdraw(); err != nil || t.DryRun {
		return done, err
	}
	return done, errors.Join(hint.Refresh(ctx, t.branch, table.EarliestSnapshotHint),
		hint.Refresh(ctx, t.branch, table.LatestChangelogHint), hint.Refresh(ctx, t.branch, table.EarliestChangelogHint))
}

// restoreRoot brings back only a root that returns. Another may be back already.
func (t *expiredTable) restoreRoot(ctx context.Context, root expiredRoot, returns bool) audit.Event {
	needed, why := root.Path, cmp.Or(t.why, "a later one did not come back")
	if returns {
		needed, why = t.branch.SnapshotPath(root.ID+1), "its successor was not found; another expiry may be running"
	}
	if !returns || root.Kind == health.Snapshot && !t.DryRun {
		if _, err := t.store.Stat(ctx, needed); err != nil {
			event := root.event
			event.Action, event.Reason, event.Time = audit.NotRestored, why, time.Now().UTC()
			return event
		}
	}
	return t.restore(ctx, root.event)
}

// withdrawChangelogs deletes those that the expiry made of snapshots which are back.
// Paimon would expire such a changelog, and with it the files of its snapshot.
func (t *expiredTable) withdrawChangelogs(ctx context.Context) error {
	if t.DryRun {
		return nil
	}
	changelogs, changelogsErr := t.branch.ChangelogIDs(ctx)
	snapshots, snapshotsErr := t.branch.SnapshotIDs(ctx)
	if err := cmp.Or(changelogsErr, snapshotsErr); err != nil {
		return err
	}
	var events []audit.Event
	for _, root := range t.roots {
		_, demoted := slices.BinarySearch(changelogs, root.ID)
		if _, back := slices.BinarySearch(snapshots, root.ID); root.Kind == health.Snapshot && demoted && back {
			events = append(events, audit.Event{
				Action: audit.Planned, Time: time.Now().UTC(), Scope: t.branch.Root(), Reason: "its snapshot is back",
				Batch: t.branch.ChangelogPath(root.ID), File: sweep.File{Path: t.branch.ChangelogPath(root.ID), Kind: sweep.KindChangelog},
			})
		}
	}
	if len(events) == 0 {
		return nil
	} else if err := journal.Append(ctx, t.outcomes, events...); err != nil {
		return err
	}
	// Java believes a hint without looking for the file that it names, and lists if there is none.
	for _, h := range []table.Hint{table.LatestChangelogHint, table.EarliestChangelogHint} {
		if err := store.Remove(ctx, t.store, t.branch.HintPath(h)); err != nil {
			return err
		}
	}
	for i := range events {
		if err := store.Remove(ctx, t.store, events[i].Path); err != nil {
			return errors.Join(err, t.record(ctx, events[:i]))
		}
		events[i].Action = audit.Deleted
	}
	return t.record(ctx, events)
}
