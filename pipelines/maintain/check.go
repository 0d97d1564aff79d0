package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/internal/rules"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/upkeep"
	"github.com/lakedredge/dredge/pipelines/healthcheck"
	"github.com/lakedredge/dredge/runners"
)

// brokenHistory is the oldest history of a table, where it lacks files and is due to go.
// An expiry leaves that while it is under way, and when it is stopped.
type brokenHistory struct {
	// snapshot and changelog are the newest ids that lack files, or 0.
	snapshot, changelog int64
	// finish is the expiry that takes those and the older ones, and no newer snapshot.
	finish retention.Overrides
}

// verify checks some tables, and finishes an expiry that it finds unfinished.
func (m *maintainer) verify(ctx context.Context, group []*subject) {
	var repaired []*subject
	for _, s := range group {
		if s.damage != "" || s.doubt != "" || s.reading.err != "" || s.failure() != "" {
			repaired = append(repaired, s)
		}
	}
	unfinished := m.check(ctx, group)
	for _, s := range group {
		if broken, ok := unfinished[s]; ok {
			m.finishExpiry(ctx, s, broken)
			repaired = append(repaired, s)
		}
	}
	m.surveyAll(ctx, filter(group, func(s *subject) bool {
		if s.turn.verified.IsZero() || !slices.Contains(repaired, s) {
			return false
		}
		s.plannedAt, s.historyAt = time.Time{}, time.Time{}
		return true
	}))
}

func (m *maintainer) finishExpiry(ctx context.Context, s *subject, broken brokenHistory) {
	const what = "an expiry that was stopped halfway"
	switch {
	case s.settings.Jobs[upkeep.Expiry] == rules.Off:
		s.distrust(&s.doubt, "it has "+what+", and the configuration turns its expiry off")
	case m.config.DryRun:
		s.check.found(what+" to finish", 1, time.Now())
		s.turn.verified = time.Now()
	default:
		m.expireBy(ctx, []*subject{s}, broken.finish)
		failed := s.expiry.running.err
		// If newer history is broken by now, another job is expiring it.
		if still, ok := m.check(ctx, []*subject{s})[s]; ok && (still.snapshot > broken.snapshot || still.changelog > broken.changelog) {
			s.turn.verified = time.Now()
		} else if ok && failed != "" { // The store may be at fault, and the next attempt may succeed.
			s.distrust(&s.doubt, fmt.Sprintf("it has %s, which could not be finished: %s", what, failed))
			s.check.running.err = s.doubt
		} else if ok {
			s.distrust(&s.damage, fmt.Sprintf("it has %s, which could not be finished: %s", what, cmp.Or(s.expiry.stuck, "something holds its snapshots")))
		}
		if !s.gets(upkeep.Expiry) {
			s.expiry.found("", 0, time.Now())
		}
	}
}

// distrust sets the table's damage or doubt, and has it checked again after a pause.
func (s *subject) distrust(verdict *string, why string) {
	*verdict, s.check.running.failures = why, s.distrusted
	s.distrusted++
	s.check.want(time.Now())
	s.check.running.postpone(time.Now(), s.pace.LookEvery)
}

// check notes the verdict on each table, but for those whose expiry is unfinished, which it returns.
func (m *maintainer) check(ctx context.Context, group []*subject) map[*subject]brokenHistory {
	unfinished, reports := map[*subject]brokenHistory{}, map[string]health.Report{}
	m.runJob(ctx, upkeep.Check, group, nil, func(runner runners.Options, outcomes outcomes) error {
		result, err := healthcheck.Run(ctx, healthcheck.Config{Tables: m.config.Tables, Runner: runner})
		for _, r := range result.Tables {
			o, s := outcomes.of(r.Path)
			if r.Status == health.Failed || r.Status == health.Skipped {
				o.err = errors.New(r.Reason)
			} else if broken, only, err := m.findBrokenHistory(ctx, s, r); err != nil {
				o.err = err
			} else if !only && r.Status == health.Damaged && lacksOnlyHistory(r) && slices.ContainsFunc(r.Problems, unread) {
				o.err = undecidedHistory(describeProblems(r, unread))
			} else if reports[r.Path] = r; only {
				unfinished[s] = broken
			}
		}
		return err
	})
	for _, s := range group {
		r, checked := reports[s.Path]
		if s.turn.verified = (time.Time{}); !checked {
			s.check.want(time.Now())
			continue
		}
		s.takeShares(r)
		s.checked, s.damage, s.doubt, s.turn.changed = time.Now(), "", "", false
		if _, ok := unfinished[s]; ok {
			continue
		}
		switch r.Status {
		case health.Damaged:
			s.distrust(&s.damage, describeProblems(r, func(p health.Problem) bool { return p.Fault != health.Unreachable })+"; dredge check shows the ways back")
		case health.Unverified:
			s.distrust(&s.doubt, describeProblems(r, func(health.Problem) bool { return true }))
		default:
			s.turn.verified, s.distrusted = time.Now(), 0
		}
	}
	return unfinished
}

// lacksOnlyHistory reports whether all of a table's damage is of the kind that an expiry leaves.
func lacksOnlyHistory(r health.Report) bool {
	return !slices.ContainsFunc(r.Problems, func(p health.Problem) bool {
		root := p.NeededBy
		past := root.Branch == table.MainBranch && root.Kind != health.Tag && root.ID < r.Head.ID
		return p.Fault != health.Unreachable && (p.Fault != health.Missing || !past)
	})
}

// unread leaves out the changelog of the oldest root, which a check cannot judge if it is absent.
func unread(p health.Problem) bool {
	return p.Fault == health.Unreachable && p.Kind != changelogList
}

const changelogList = "changelog manifest list"

func undecidedHistory(why string) error {
	return fmt.Errorf("its older snapshots lack files, which may be an unfinished expiry or damage: %s", why)
}

func describeProblems(r health.Report, counts func(health.Problem) bool) string {
	problems := filter(r.Problems, counts)
	p := problems[0]
	text := fmt.Sprintf("the %s %q is %s", p.Kind, p.Path, map[health.Fault]string{
		health.Missing: "missing", health.WrongSize: "of the wrong size", health.Unreadable: "unreadable", health.Unreachable: "out of reach",
	}[p.Fault])
	if p.Detail != "" {
		text += " (" + p.Detail + ")"
	}
	if more := int64(len(problems)-1) + r.UnlistedProblems; more > 0 {
		text += ", and there is a fault in " + human.Plural(more, "more file")
	}
	return text
}

// findBrokenHistory reports whether all of a table's problems lie in history that is due
// to expire, by its own retention or by the configuration's.
func (m *maintainer) findBrokenHistory(ctx context.Context, s *subject, r health.Report) (b brokenHistory, only bool, _ error) {
	// Where no other job expires the table, a rule's retention is the only one that counts.
	dueByOwn := !s.writeOnly || !s.gets(upkeep.Expiry) || s.leftToCompactor(upkeep.Expiry) != "" || len(s.optionsFor(retention.Uses)) == 0
	for _, p := range r.Problems {
		switch root := p.NeededBy; {
		case p.Fault != health.Missing && p.Fault != health.Unreachable || root.Branch != table.MainBranch || root.Kind == health.Tag:
			return b, false, nil
		case root.Kind == health.Snapshot:
			b.snapshot = max(b.snapshot, root.ID)
		default:
			b.changelog = max(b.changelog, root.ID)
		}
		dueByOwn = dueByOwn && p.NeededBy.Due
	}
	// A file that is only out of reach may be there, and is no sign of an expiry.
	if r.Status != health.Damaged && !slices.ContainsFunc(r.Problems, func(p health.Problem) bool { return p.Kind == changelogList }) {
		return b, false, nil
	}
	t := table.Open(m.store, s.Path)
	snapshots, snapshotsErr := t.SnapshotIDs(ctx)
	changelogs, changelogsErr := t.ChangelogIDs(ctx)
	if err := cmp.Or(snapshotsErr, changelogsErr); err != nil || len(snapshots) == 0 {
		return b, false, err
	}
	// Those that another job has expired since the check began no longer count.
	upTo := func(ids []int64, last int64) int { return len(filter(ids, func(id int64) bool { return id <= last })) }
	brokenSnapshots, brokenChangelogs := upTo(snapshots, b.snapshot), upTo(changelogs, b.changelog)
	b.finish = m.retentionOf(s)
	if b.finish.MaxDeletes, b.finish.LastID = max(brokenSnapshots, brokenChangelogs, 1), max(b.snapshot, b.changelog); dueByOwn {
		b.finish.Options = nil
	}
	b.finish.Keep = retention.Keep{Snapshots: brokenSnapshots == 0, Changelogs: brokenSnapshots+brokenChangelogs == 0, Consumers: !s.gets(upkeep.Expiry)}
	if dueByOwn || brokenSnapshots+brokenChangelogs == 0 {
		return b, true, nil
	} else if !s.gets(upkeep.Expiry) {
		return b, false, nil
	}
	e, err := m.decideExpiry(ctx, s, b.finish)
	if refused := errors.As(err, new(damageError)); refused && r.Status == health.Damaged && lacksOnlyHistory(r) {
		return b, false, undecidedHistory(err.Error())
	} else if refused {
		return b, false, nil
	}
	return b, len(e.Plan.Snapshots) >= brokenSnapshots && len(e.Plan.Changelogs) >= brokenChangelogs, err
}

// takeShares notes where the table's bytes are.
func (s *subject) takeShares(r health.Report) {
	space, doubtful := upkeep.Space{Checked: time.Now()}, false
	s.consumerBytes, s.check.note = nil, ""
	for _, share := range r.Shares {
		switch share.Holder {
		case health.NewestSnapshot:
			space.Live.Add(share.Amount)
		case health.Orphans, health.RecentOrphans:
			space.Orphans.Add(share.Amount)
		case health.Undecided, health.Unrecognized, health.ManagedBlobs, health.Bookkeeping:
			space.Other.Add(share.Amount)
		default:
			space.History.Add(share.Amount)
		}
		switch {
		case share.Files == 0:
		case share.Holder == health.HeldByConsumer && s.consumerBytes == nil:
			s.consumerBytes = map[string]int64{share.Name: share.Bytes}
		case share.Holder == health.HeldByConsumer:
			s.consumerBytes[share.Name] = share.Bytes
		case share.Holder == health.HeldByBranch && s.writeOnly:
			s.check.note = cmp.Or(s.check.note, fmt.Sprintf("branches are not maintained, and the branch %q has files of its own; run compact and expire_snapshots on that branch", share.Name))
		case share.Holder == health.Undecided, s.hasOwnOrphanRules() && (share.Holder == health.RecentOrphans || share.Holder == health.Unrecognized):
			doubtful = true
		}
	}
	s.report.Space, s.unreferenced = &space, doubtful || r.Gains.Orphans.Files > 0
	switch s.laterOrphans = (health.Amount{}); {
	case s.hasOwnOrphanRules():
	case s.orphans.wanted:
		s.foundOrphans(r.Gains.Orphans.Files, r.Gains.Orphans.Bytes)
	case s.gets(upkeep.OrphanRemoval) && r.Status == health.Whole:
		s.laterOrphans = r.Gains.Orphans
	}
}
