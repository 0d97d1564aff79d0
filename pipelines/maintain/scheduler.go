package maintain

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/internal/schedule"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/pipelines/internal/launch"
)

const (
	defaultTablesAtOnce = 4
	// clusterGroup is the most tables of one turn on a cluster, where a launch takes long.
	clusterGroup = 200
	// gatherFor is how long turns wait for a survey under way, which may find a needier
	// table. clusterGatherFor is how long a cluster's turn waits for its group to fill.
	gatherFor        = 5 * time.Second
	clusterGatherFor = time.Minute
)

func (m *maintainer) tablesAtOnce() int { return cmp.Or(m.rules.TablesAtOnce, defaultTablesAtOnce) }

// entry is a table in the schedule. While it is busy, another goroutine has its subject.
type entry struct {
	subject *subject
	table   catalog.Table
	busy    bool
	// dropped says that the last listing lacked it.
	dropped bool
	// The times of its next look, survey and turn are zero for never.
	lookAt, surveyAt, turnAt time.Time
	claim                    schedule.Claim
	// looks counts all, and unchanged those since the last change.
	looks, unchanged int
}

// scheduler gives out looks, surveys and turns, each of which has places of its own, so
// that slow work of one kind delays no other. Only its own goroutine uses it.
type scheduler struct {
	*maintainer
	entries []*entry
	// selection is for the next listing.
	selection catalog.Selection
	// listAt is zero while a listing is under way, and in a single pass.
	listAt time.Time

	looks, surveys, turns schedule.Places
	// lastSurvey is when the newest began, and surveying counts those under way.
	lastSurvey time.Time
	surveying  int
	// ended has the step that follows each piece of work, and running counts those to come.
	ended   chan func()
	running int
}

func newScheduler(m *maintainer) *scheduler {
	s := &scheduler{maintainer: m, ended: make(chan func())}
	s.looks.Limit, s.surveys.Limit, s.turns.Limit = m.env.Workers(), m.tablesAtOnce(), m.tablesAtOnce()
	if m.config.Runner.OnCluster() {
		s.turns.Limit = 1
	}
	return s
}

// run returns once no work is under way.
func (s *scheduler) run(ctx context.Context) error {
	if err := s.begin(ctx); err != nil {
		return err
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		now := time.Now()
		wake := earlier(s.dispatch(ctx, now), now.Add(time.Minute))
		s.board.locked(func() { s.board.dispatched = now })
		if !s.watching && s.running == 0 {
			break
		}
		// Looks that fall due close together are made together.
		timer.Reset(max(wake.Sub(now), min(s.rules.Watch.LookEvery/10, time.Second)))
		select {
		case follow := <-s.ended:
			follow()
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	for s.running > 0 {
		(<-s.ended)()
	}
	return nil
}

// begin lists the tables, and gives the warnings that are given only once.
func (s *scheduler) begin(ctx context.Context) error {
	choice, err := catalog.Choose(ctx, s.store, s.config.Tables)
	if err != nil {
		s.board.endListing(err)
		return err
	}
	folders := launch.Folders(choice.Tables)
	if err := cmp.Or(s.config.Runner.CheckPaths(folders...), launch.CheckPlaces(ctx, s.config.Runner, folders)); err != nil {
		return err
	}
	choice.Warn()
	s.config.Tables = choice.Again(s.config.Tables)
	s.selection = s.config.Tables
	var names []string
	for _, t := range slices.Concat(choice.Tables, choice.LeftOut) {
		names = append(names, nameInRules(t))
	}
	if s.rules.WarnOfUnmatched(names); s.unguarded != nil {
		slog.Warn("nothing will be compacted, and no partition dropped", "reason", s.unguarded)
	}
	s.takeListing(choice, nil)
	progress.AddInLauncher(s.env.Run, progress.Tables, int64(len(filter(s.entries, func(e *entry) bool { return !e.surveyAt.IsZero() }))))
	return nil
}

// takeListing keeps the tables that it has if there is an error.
func (s *scheduler) takeListing(choice catalog.Choice, err error) {
	now := time.Now()
	if s.watching {
		s.listAt = now.Add(s.rules.Watch.ListEvery)
	}
	if s.board.endListing(err) {
		slog.Warn("the tables cannot be listed; those that are known are still maintained", "error", err)
	}
	if err != nil {
		return
	}
	s.board.showSkipped(choice.Skipped)
	fresh := make(map[string]catalog.Table, len(choice.Tables))
	for _, t := range choice.Tables {
		fresh[t.Path] = t
	}
	s.entries = slices.DeleteFunc(s.entries, func(e *entry) bool {
		// A table that was renamed may have other rules, so it starts anew.
		if e.dropped = fresh[e.table.Path] != e.table; e.dropped && !e.busy {
			s.board.remove(e.table.Path)
			return true
		}
		delete(fresh, e.table.Path)
		return false
	})
	for _, path := range slices.Sorted(maps.Keys(fresh)) {
		e := &entry{subject: s.newSubject(fresh[path], now), table: fresh[path]}
		s.entries = append(s.entries, e)
		s.board.show(e.subject)
		s.plan(e, now)
	}
}

// plan sets the times of an entry that is not busy.
func (s *scheduler) plan(e *entry, now time.Time) {
	t, pace := e.subject, s.rules.Watch
	e.surveyAt, e.turnAt, e.claim = t.surveyAt, t.turnAt(now), t.claim(now)
	if !s.watching {
		e.claim.Since = s.board.report.Started // All are served in the end, so only the need counts.
	}
	if e.lookAt = (time.Time{}); s.watching && !t.report.LastLook.IsZero() && t.reading.err == "" {
		e.lookAt = schedule.NextLook(t.Path, t.report.LastLook, e.unchanged, pace.LookEvery, pace.IdleLookEvery)
	}
}

// start runs work on a goroutine, which has the entries until it ends.
func (s *scheduler) start(entries []*entry, places *schedule.Places, work func([]*subject), follow func(*entry)) {
	group := make([]*subject, len(entries))
	for i, e := range entries {
		e.busy, group[i] = true, e.subject
	}
	leave := places.Take(entries[0].claim.Failing)
	s.inBackground(func() func() {
		s.guarded(group, func() { work(group) })
		return func() {
			leave()
			for _, e := range entries {
				e.busy = false
				follow(e)
			}
		}
	})
}

func (s *scheduler) inBackground(work func() (follow func())) {
	s.running++
	go func() {
		follow := work()
		s.ended <- func() {
			s.running--
			follow()
		}
	}()
}

// dispatch starts all that is due and has a place, and returns when more falls due.
func (s *scheduler) dispatch(ctx context.Context, now time.Time) (wake time.Time) {
	due := func(at time.Time) bool {
		if at.After(now) {
			wake = earlier(wake, at)
		}
		return !at.IsZero() && !at.After(now)
	}
	if due(s.listAt) {
		s.list(ctx)
	}
	var looks, surveys, turns []*entry
	for _, e := range s.entries {
		switch {
		case e.busy || e.dropped:
		case due(e.turnAt):
			turns = append(turns, e)
		case due(e.surveyAt):
			surveys = append(surveys, e)
		case due(e.lookAt):
			looks = append(looks, e)
		}
	}
	for e := range served(&looks, &s.looks, func(a, b *entry) int { return a.lookAt.Compare(b.lookAt) }) {
		s.startLook(ctx, e)
	}
	for e := range served(&surveys, &s.surveys, func(a, b *entry) int { return a.surveyAt.Compare(b.surveyAt) }) {
		s.startSurvey(ctx, e, now)
	}
	if len(turns) > 0 && s.gathers(now, len(surveys), turns) {
		return earlier(wake, now.Add(time.Second))
	}
	byClaim := func(a, b *entry) int { return a.claim.Compare(b.claim) }
	for e := range served(&turns, &s.turns, byClaim) {
		group := []*entry{e}
		if s.config.Runner.OnCluster() {
			// Failing tables go in a group of their own.
			alike := filter(turns, func(other *entry) bool { return other.claim.Failing == e.claim.Failing })
			slices.SortStableFunc(alike, byClaim)
			group = append(group, alike[:min(len(alike), clusterGroup-1)]...)
		}
		s.startTurn(ctx, group)
	}
	return wake
}

// served takes the first entry out of a queue for as long as one can have a place.
func served(queue *[]*entry, places *schedule.Places, compare func(a, b *entry) int) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for places.Free(false) {
			first := -1
			for i, e := range *queue {
				if places.Free(e.claim.Failing) && (first < 0 || compare(e, (*queue)[first]) < 0) {
					first = i
				}
			}
			if first < 0 {
				return
			}
			e := (*queue)[first]
			if *queue = slices.Delete(*queue, first, first+1); !yield(e) {
				return
			}
		}
	}
}

// gathers reports whether turns wait for surveys: in a single pass so that the neediest
// table goes first, and on a cluster so that groups are large.
func (s *scheduler) gathers(now time.Time, surveysDue int, turns []*entry) bool {
	if s.surveying == 0 || surveysDue == 0 && now.Sub(s.lastSurvey) > gatherFor {
		return false
	}
	return !s.watching || s.config.Runner.OnCluster() && len(turns) < clusterGroup &&
		!slices.ContainsFunc(turns, func(e *entry) bool { return now.Sub(e.turnAt) > clusterGatherFor })
}

func (s *scheduler) list(ctx context.Context) {
	s.listAt = time.Time{}
	s.board.beginListing()
	selection := s.selection
	s.inBackground(func() func() {
		choice, err := catalog.Choose(ctx, s.store, selection)
		return func() {
			if ctx.Err() == nil {
				s.selection = choice.Again(selection)
				s.takeListing(choice, err)
			}
		}
	})
}

func (s *scheduler) startLook(ctx context.Context, e *entry) {
	changed, count := false, e.looks
	s.start([]*entry{e}, &s.looks, func(group []*subject) { changed = s.look(ctx, group[0], count) }, func(e *entry) {
		if e.looks, e.unchanged = e.looks+1, e.unchanged+1; changed && e.subject.followed() {
			e.unchanged = 0
		}
		s.plan(e, time.Now())
	})
}

func (s *scheduler) startSurvey(ctx context.Context, e *entry, now time.Time) {
	s.surveying, s.lastSurvey = s.surveying+1, now
	s.start([]*entry{e}, &s.surveys, func(group []*subject) { s.survey(ctx, group[0]) }, func(e *entry) {
		now := time.Now()
		s.surveying--
		if s.plan(e, now); !s.watching {
			if e.surveyAt = (time.Time{}); e.turnAt.IsZero() || e.turnAt.After(now) {
				s.finish(e)
			}
		}
	})
}

func (s *scheduler) startTurn(ctx context.Context, entries []*entry) {
	s.start(entries, &s.turns, func(group []*subject) { s.turn(ctx, group) }, func(e *entry) {
		if now := time.Now(); s.watching {
			// It leaves the others a moment to claim the place, and can never spin.
			if s.plan(e, now); !e.turnAt.IsZero() {
				e.turnAt = later(e.turnAt, now.Add(s.rules.Watch.LookEvery/10))
			}
		} else {
			s.finish(e)
		}
	})
}

// finish ends a table's part in a single pass.
func (s *scheduler) finish(e *entry) {
	e.surveyAt, e.turnAt = time.Time{}, time.Time{}
	progress.AddInLauncher(s.env.Run, progress.TablesDone, 1)
}
