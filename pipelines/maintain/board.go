package maintain

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakedredge/dredge/internal/isolate"
	"github.com/lakedredge/dredge/internal/metrics"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/upkeep"
)

// board is what has been found and done, for the report, the page and the metrics. No
// decision depends on it.
type board struct {
	mu sync.Mutex
	// report has no tables. They are in rows, by path, and are replaced but never changed.
	report upkeep.Report
	rows   map[string]row
	jobs   map[upkeep.Job]metrics.JobTotals
	// running has the ids of the runs under way.
	running map[string]bool

	lastLook, dispatched, listingFailingSince, listingBegan time.Time
	looks                                                   int64
	// detached says that a cluster's job may still be running.
	detached error
}

type row struct {
	upkeep.Table
	waitingSince time.Time
	// settled is its last state outside a turn.
	settled upkeep.State
}

func newBoard(report upkeep.Report) *board {
	return &board{report: report, jobs: map[upkeep.Job]metrics.JobTotals{}, running: map[string]bool{}}
}

func (b *board) locked(do func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	do()
}

// show replaces a table's row. A watch logs only a change in whether and why it needs
// attention, and only once a turn has ended, which tells a dropped table from a failing one.
func (b *board) show(s *subject) {
	next := row{Table: s.describe(time.Now())}
	if !s.working {
		next.waitingSince, next.settled = s.waitingSince(), next.State
	}
	var last upkeep.State
	b.locked(func() {
		last = b.rows[s.Path].settled
		next.settled = cmp.Or(next.settled, last)
		b.rows[s.Path], b.lastLook = next, later(b.lastLook, next.LastLook)
	})
	switch {
	case !s.watching || last == next.settled:
	case next.State.NeedsAttention():
		slog.Warn("a table is "+string(next.State), "table", next.Name, "reason", next.Reason)
	case last.NeedsAttention():
		slog.Info("a table is no longer "+string(last), "table", next.Name)
	}
}

// showSkipped replaces the rows of the tables that no job can work on. They go by name, since
// they may share a path or have none.
func (b *board) showSkipped(skipped []catalog.Skip) {
	const prefix = "\x00" // No path has it.
	b.locked(func() {
		maps.DeleteFunc(b.rows, func(key string, _ row) bool { return strings.HasPrefix(key, prefix) })
		for _, s := range skipped {
			b.rows[prefix+s.String()] = row{Table: upkeep.Table{Name: s.String(), Path: s.Path, State: upkeep.Skipped, Reason: s.Reason}}
		}
	})
}

func (b *board) remove(path string) { b.locked(func() { delete(b.rows, path) }) }

func (b *board) count(run upkeep.Run) {
	b.locked(func() {
		b.report.Work.Add(run.Work)
		totals := b.jobs[run.Job]
		if totals.Duration += run.Ended.Sub(run.Started); run.Error == "" {
			totals.Done, totals.LastSuccess = totals.Done+1, run.Ended
		} else {
			totals.Failed++
		}
		b.jobs[run.Job] = totals
	})
}

// track lists a run as under way until end is called.
func (b *board) track(run string) (end func()) {
	b.locked(func() { b.running[run] = true })
	return func() { b.locked(func() { delete(b.running, run) }) }
}

func (b *board) beginListing() { b.locked(func() { b.listingBegan = time.Now() }) }

// endListing reports whether this is the first of a series of failures.
func (b *board) endListing(err error) (first bool) {
	b.locked(func() {
		if b.listingBegan = (time.Time{}); err != nil {
			first = b.report.Problem == ""
			b.report.Problem, b.listingFailingSince = store.Redact(err.Error()), cmp.Or(b.listingFailingSince, time.Now())
			return
		}
		b.report.Problem, b.listingFailingSince, b.lastLook = "", time.Time{}, time.Now()
		if b.rows == nil {
			b.rows = map[string]row{}
		}
	})
	return first
}

func (b *board) detachedJob() (err error) {
	b.locked(func() { err = b.detached })
	return err
}

// status takes the context of the maintenance, whose end means that it is stopping.
func (b *board) status(ctx context.Context) (u metrics.Upkeep) {
	now := time.Now()
	b.locked(func() {
		u = metrics.Upkeep{
			Report: b.report, Jobs: maps.Clone(b.jobs), LastLook: b.lastLook, Looks: b.looks, Stopping: ctx.Err() != nil,
			ListingFailingSince: b.listingFailingSince, ListingBegan: b.listingBegan, Dispatched: b.dispatched,
		}
		if b.rows != nil {
			u.Tables = make([]upkeep.Table, 0, len(b.rows))
		}
		for _, r := range b.rows {
			if u.Tables = append(u.Tables, r.Table); r.waitingSince.Before(now) {
				u.OldestDue = earlier(u.OldestDue, r.waitingSince)
			}
		}
		for run := range b.running {
			u.Activities = append(u.Activities, isolate.Of(run).Activities()...)
		}
	})
	u.Time, u.NetBytes = now, u.Work.WrittenBytes-u.Work.FreedBytes
	states := upkeep.States()
	slices.SortFunc(u.Tables, func(a, b upkeep.Table) int {
		return cmp.Or(slices.Index(states, a.State)-slices.Index(states, b.State), cmp.Compare(a.Name, b.Name))
	})
	return u
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
