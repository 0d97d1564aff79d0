package maintain

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/internal/schedule"
	"github.com/lakedredge/dredge/model/upkeep"
)

const (
	// surveyLasts and checkLasts are how old each may be when work starts on its word.
	surveyLasts = 5 * time.Second
	checkLasts  = 10 * time.Minute

	// fairRounds is how often a watch repeats a job before other tables get their turn.
	fairRounds = 2
	// compactionRounds ends a single pass on a table whose writers keep making small files.
	compactionRounds = 8
	otherRounds      = 1000
)

// turn does what is due in some tables, each job for all of them in one launch.
func (m *maintainer) turn(ctx context.Context, group []*subject) {
	for _, s := range group {
		s.takeSlots(time.Now())
		s.working, s.turn = true, turnState{}
		m.board.show(s)
	}
	m.surveyAll(ctx, filter(group, func(s *subject) bool { return s.hasWork() && time.Since(s.surveyed) > surveyLasts }))
	thorough := filter(group, func(s *subject) bool { return s.check.wanted || s.orphans.wanted })
	m.verify(ctx, filter(group, func(s *subject) bool { return s.ready(upkeep.Check) || s.checked.IsZero() && s.hasWork() }))

	// The commit that drops partitions can leave manifests to merge.
	for rest, pass := group, 0; len(rest) > 0 && pass < 2; pass++ {
		m.repeat(ctx, upkeep.Compaction, rest, m.compact)
		rest = m.tendHistory(ctx, rest)
	}

	// The sizes in the report, and the count of orphans, are of the table as it is left.
	m.verify(ctx, filter(thorough, func(s *subject) bool { return s.turn.changed && !s.turn.verified.IsZero() }))
	m.repeat(ctx, upkeep.OrphanRemoval, group, m.removeOrphans)

	// A table that was dropped during its turn has not failed.
	m.surveyAll(ctx, filter(group, func(s *subject) bool { return s.failure() != "" || s.damage != "" }))
	for _, s := range group {
		if s.working = false; s.orphans.wanted && s.orphans.what == "" && !s.settings.Window.Open(time.Now()) && (s.unreferenced || s.checked.IsZero()) {
			s.orphans.found("a search for orphan files", 0, time.Now())
		}
	}
}

func (s *subject) hasWork() bool {
	return s.ready(upkeep.Compaction) || s.ready(upkeep.Duties) || s.ready(upkeep.Expiry)
}

// tendHistory performs the duties and the expiry. It returns the tables that the duties
// committed to, if the work is to be finished at once.
func (m *maintainer) tendHistory(ctx context.Context, group []*subject) (committed []*subject) {
	started, before := time.Now(), map[*subject]upkeep.Work{}
	for _, s := range group {
		before[s] = s.report.Work
		if s.turn.commits > 0 && len(s.chosen) > 0 {
			s.duties.want(started)
		}
	}
	m.repeat(ctx, upkeep.Duties, group, m.performDuties)
	for _, s := range group {
		if (s.turn.commits > 0 || len(s.turn.edits) > 0) && s.gets(upkeep.Expiry) {
			s.expiry.want(started)
		}
	}
	m.repeat(ctx, upkeep.Expiry, group, m.expire)
	for _, s := range group {
		switch {
		case m.watching && s.report.Work != before[s] && !s.turn.again:
			// What has fallen due meanwhile is found again after the pause.
			s.historyAt = time.Now().Add(schedule.Pause(time.Since(started)))
			if s.surveyAt = earlier(s.surveyAt, s.historyAt); s.expiry.running.err == "" && s.leftToCompactor(upkeep.Expiry) == "" {
				s.expiry.found("", 0, started)
			}
		case !m.watching && !m.config.DryRun && s.report.Work.Commits > before[s].Commits:
			committed = append(committed, s)
		}
	}
	return committed
}

// repeat runs a job on the tables where it is due, until none has work left for it.
func (m *maintainer) repeat(ctx context.Context, job upkeep.Job, group []*subject, run func(context.Context, []*subject)) {
	rounds := otherRounds
	if m.watching {
		rounds = fairRounds
	} else if job == upkeep.Compaction {
		rounds = compactionRounds
	}
	ready := func(s *subject) bool { return s.ready(job) }
	for ; rounds > 0 && len(group) > 0 && ctx.Err() == nil; rounds-- {
		if group = filter(group, ready); deletes(job) {
			m.verify(ctx, filter(group, func(s *subject) bool { return time.Since(s.turn.verified) > checkLasts }))
			group = filter(group, func(s *subject) bool { return ready(s) && !s.turn.verified.IsZero() })
		}
		for _, batch := range batches(job, group) {
			// On a cluster the batch before it may have taken hours.
			batch = filter(batch, ready)
			m.each(ctx, batch, func(ctx context.Context, s *subject) { m.confirm(ctx, s, job) })
			if batch = filter(batch, func(s *subject) bool { return ready(s) && !s.turn.outdated }); len(batch) > 0 {
				run(ctx, batch)
			}
		}
		if m.config.DryRun || job == upkeep.OrphanRemoval {
			return
		}
		for _, s := range group {
			if deletes(job) {
				s.historyAt = time.Time{}
			}
		}
		m.surveyAll(ctx, group)
		group = filter(group, func(s *subject) bool { return s.turn.again })
	}
}

// batches splits a group by what a job's pipeline takes only one of.
func batches(job upkeep.Job, group []*subject) (all [][]*subject) {
	index := map[string]int{}
	for _, s := range group {
		key := fmt.Sprintf("%q", s.settings.Rules)
		switch job {
		case upkeep.Compaction:
			key += s.strategy
		case upkeep.Duties:
			key += fmt.Sprint(s.chosen)
		case upkeep.Expiry:
			key += fmt.Sprint(s.gets(upkeep.Duties))
		}
		if _, known := index[key]; !known {
			index[key], all = len(all), append(all, nil)
		}
		all[index[key]] = append(all[index[key]], s)
	}
	return all
}

func (m *maintainer) surveyAll(ctx context.Context, group []*subject) { m.each(ctx, group, m.survey) }

func (m *maintainer) each(ctx context.Context, group []*subject, read func(context.Context, *subject)) {
	_ = par.Each(ctx, m.tablesAtOnce(), len(group), func(ctx context.Context, i int) error {
		m.guarded(group[i:i+1], func() { read(ctx, group[i]) })
		return nil
	})
}

// guarded keeps a panic over some tables from ending the maintenance of the others.
func (m *maintainer) guarded(group []*subject, work func()) {
	err := par.Recover(func() error {
		work()
		return nil
	})
	for _, s := range group {
		if err != nil {
			s.reading.after(err, time.Now(), s.pace.RevisitEvery)
			s.working, s.surveyAt, s.check.running.notBefore = false, s.reading.notBefore, s.reading.notBefore
		}
		m.board.show(s)
	}
}

// filter returns a new slice.
func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}
