package watching

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lakedredge/dredge/internal/isolate"
	"github.com/lakedredge/dredge/internal/saved"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
)

const tableListVersion = 1

// tableList is the state of a watch of many tables.
type tableList struct {
	Tables []watchedTable
	// Search schedules the search for tables.
	Search probe
	// Fixed is set once a table that was named has been found.
	Fixed bool
	// Settings digests the run, the selection and the params.
	Settings string
	// Inherited says that Tables were found under other settings. None is polled
	// until a search has shown which are still selected.
	Inherited bool
}

type watchedTable struct {
	Table catalog.Table
	Probe probe
}

func (w *watchedTable) key() isolate.Table {
	return isolate.Table{Name: w.Table.String(), Path: w.Table.Path}
}

// makeDue has the tables polled now whose work in the background has ended, and
// returns those of them that are gone.
func (r *tableList) makeDue(ready map[isolate.Table]bool, now time.Time) (gone []catalog.Table) {
	for i := 0; i < len(r.Tables) && len(ready) > 0; i++ {
		if w := &r.Tables[i]; ready[w.key()] {
			w.Probe.Due = now
			delete(ready, w.key())
		}
	}
	for t := range ready {
		gone = append(gone, catalog.Table{Name: t.Name, Path: t.Path})
	}
	return gone
}

// resume returns the list that was saved, fit for this job's settings.
func (fn *tablesFn) resume(b bookmark) tableList {
	r, err := saved.Unmarshal[tableList](tableListVersion, b.Position)
	if err != nil {
		slog.Warn("searching for tables afresh", "reason", err)
	}
	if settings := saved.Digest(fn.Env.Run, fn.Selection, fn.Params); r.Settings != settings {
		r = tableList{Tables: r.Tables, Settings: settings, Inherited: true}
		for i := range r.Tables {
			r.Tables[i].Probe = probe{}
		}
	}
	return r
}

// due returns the tables to poll now, with those that have waited longest first.
func (r *tableList) due(now time.Time) (due []*watchedTable) {
	for i := range r.Tables {
		// Polling a little early lets tables fall into step, and share bundles.
		if p := &r.Tables[i].Probe; !r.Inherited && !now.Add(p.Interval/10).Before(p.Due) {
			due = append(due, &r.Tables[i])
		}
	}
	slices.SortStableFunc(due, func(a, b *watchedTable) int { return a.Probe.Due.Compare(b.Probe.Due) })
	return due
}

func (r *tableList) nextDue(now time.Time) time.Time {
	switch {
	case r.Inherited:
		return r.Search.Due
	case r.Fixed && len(r.Tables) == 0:
		return now.Add(r.Search.Interval) // Another shard has the table, but the watermark must move.
	}
	due := r.Search.Due
	for i, w := range r.Tables {
		if w.Probe.Due.Before(due) || r.Fixed && i == 0 {
			due = w.Probe.Due
		}
	}
	return due
}

// search brings the list up to date if that is due, and returns the tables that
// are gone. After a failure it keeps the tables that it knew.
func (fn *tablesFn) search(ctx context.Context, st store.Store, r *tableList, own shard) (gone []catalog.Table, err error) {
	if r.Fixed || time.Now().Before(r.Search.Due) {
		return nil, nil
	}
	step, all := isolate.Step[searchResult]{Run: fn.Env.Run, Name: "the search for tables", CanWait: true}, isolate.Table{Name: "*"}
	collect := func(s searchResult) { gone = fn.applySearch(s, r, own) }
	if r.Search.Due = time.Now().Add(recheckAfter); step.HasPending(all) {
		err = step.Resume(all, collect)
		return gone, err
	}
	err = step.Do(ctx, all, func(ctx context.Context, emit func(searchResult)) error {
		start, counted := time.Now(), &listCounter{Store: st}
		choice, err := catalog.Choose(ctx, counted, fn.Selection) // The launcher has given its warnings.
		if ctx.Err() == nil {
			emit(searchResult{start, choice.Tables, int(counted.lists.Load()), err})
		}
		return ctx.Err()
	}, collect)
	return gone, err
}

// searchResult is what a search came to.
type searchResult struct {
	start    time.Time
	found    []catalog.Table
	requests int
	err      error
}

func (fn *tablesFn) applySearch(s searchResult, r *tableList, own shard) (gone []catalog.Table) {
	start, found, err := s.start, s.found, s.err
	r.Search.Interval = cmp.Or(fn.Params.Interval, DefaultInterval)
	if err == nil {
		r.Fixed, r.Inherited = fn.Selection.NamesOneTable() && len(found) > 0, false
		gone = r.replace(slices.DeleteFunc(found, func(t catalog.Table) bool { return t.Linked || !own.has(t) }))
		r.Search.Interval *= time.Duration(own.searchEvery(s.requests, len(r.Tables)))
	} else if r.Search.Failures == 0 {
		slog.Warn("cannot search for tables; trying again", "error", err)
	}
	r.Search.schedule(start, err != nil)
	// A search that outlasts its interval still leaves half of the time to polls.
	if earliest := time.Now().Add(time.Since(start)); r.Search.Due.Before(earliest) {
		r.Search.Due = earliest
	}
	return gone
}

// replace keeps the probes of the tables that stay, and returns the others.
func (r *tableList) replace(found []catalog.Table) (gone []catalog.Table) {
	known := map[catalog.Table]probe{}
	for _, w := range r.Tables {
		known[w.Table] = w.Probe
	}
	r.Tables = nil
	for _, t := range found {
		r.Tables = append(r.Tables, watchedTable{t, known[t]})
		delete(known, t)
	}
	return slices.Collect(maps.Keys(known))
}

// listCounter tells what a search costs.
type listCounter struct {
	store.Store
	lists atomic.Int64
}

func (c *listCounter) List(ctx context.Context, req store.ListRequest) (store.Page, error) {
	c.lists.Add(1)
	return c.Store.List(ctx, req)
}
