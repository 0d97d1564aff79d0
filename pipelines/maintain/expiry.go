package maintain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/internal/localzone"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/model/upkeep"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms/scopes"
)

const (
	// snapshotsPerRun replaces snapshot.expire.limit, which suits an expiry after each
	// commit. It bounds the memory of a run, and runs repeat until none is left.
	snapshotsPerRun = 1000
	// deadAfter is how long a consumer may stand still before it is taken for dead. A
	// reader that runs writes its position at each checkpoint.
	deadAfter = 24 * time.Hour
)

func (m *maintainer) retentionOf(s *subject) retention.Overrides {
	overrides := retention.Overrides{
		Options: s.optionsFor(expire.Uses), MaxDeletes: snapshotsPerRun, WriterTimeRetained: s.settings.WriterTime, TimeZone: m.config.TimeZone,
	}
	if m.config.DryRun {
		overrides.MaxDeletes = retention.Unlimited
	}
	if overrides.TimeZone == "" && s.gets(upkeep.Duties) {
		overrides.TimeZone = localzone.Name() // It must agree with the tags that we make.
	}
	return overrides
}

func (m *maintainer) decideExpiry(ctx context.Context, s *subject, overrides retention.Overrides) (scopes.Expiry, error) {
	decided, err := scopes.PaimonExpiry(ctx, m.env, []catalog.Table{s.Table}, scopes.ExpiryParams{Overrides: overrides})
	if err != nil {
		return scopes.Expiry{}, err
	} else if decided[0].Status == sweep.Refused {
		return scopes.Expiry{}, damageError{errors.New(decided[0].Reason)}
	}
	return decided[0], nil
}

// findExpiry also finds a dead consumer, which holds space whoever expires the table.
func (m *maintainer) findExpiry(ctx context.Context, s *subject, now time.Time) error {
	t, ours := &s.expiry, s.gets(upkeep.Expiry)
	consumers, err := table.Open(m.store, s.Path).Consumers(ctx)
	if err != nil {
		return err
	} else if len(consumers) > 0 {
		s.fallsDueIn(0)
	}
	dead := slices.DeleteFunc(consumers, func(c retention.Consumer) bool {
		return !sweep.KnownTime(c.Modified) || now.Sub(c.Modified) < deadAfter
	})
	if t.left, t.note = nil, ""; !ours && len(s.optionsFor(retention.Uses)) > 0 {
		t.note = "the configuration sets its retention, but does not turn its expiry on"
	}
	if !ours && len(dead) == 0 {
		s.deadConsumer = ""
		return nil
	}
	e, err := m.decideExpiry(ctx, s, m.retentionOf(s))
	if err != nil {
		t.what = ""
		return err
	}
	plan := e.Plan
	if s.deadConsumer = ""; slices.ContainsFunc(dead, func(c retention.Consumer) bool { return c.ID == plan.HoldingConsumer }) {
		if s.deadConsumer = plan.HoldingConsumer; s.checked.IsZero() {
			s.check.want(now) // It tells how much is held.
		}
	}
	if ours {
		s.noteExpiry(e, now)
	}
	return nil
}

func (s *subject) noteExpiry(e scopes.Expiry, now time.Time) {
	t, plan := &s.expiry, e.Plan
	t.found(describeExpiry(int64(len(plan.Snapshots)), int64(len(plan.Changelogs)), int64(len(plan.Consumers))), int64(len(plan.Snapshots)), now)
	switch plan.Hold {
	case retention.HeldByAge:
		s.fallsDueIn(now.Sub(e.Policy.Snapshots.OlderThan))
	case retention.HeldByLimit:
		t.what = "at least " + t.what
	case retention.HeldByWriter:
		t.note = fmt.Sprintf("snapshot %d and those after it stay for the streaming writer %q, which needs it to be restored", plan.HoldingWriter.Snapshot, plan.HoldingWriter.User)
	case retention.HeldByTag:
		if s.duties.what == "" || s.leftToCompactor(upkeep.Duties) != "" {
			t.left = []upkeep.Due{{
				What: fmt.Sprintf("snapshot %d and those after it", plan.HoldingTag.Snapshot), Bytes: e.HeldBytes,
				Why: fmt.Sprintf("they stay until the automatic tag %q is created, which is one of the duties", plan.HoldingTag.Name),
			}}
		}
	}
	if plan.Hold != "" && plan.Hold != retention.HeldByMinimum || e.Policy.Changelogs != nil {
		s.fallsDueIn(0)
	}
}

// describeExpiry is empty if nothing expires.
func describeExpiry(snapshots, changelogs, consumers int64) string {
	var parts []string
	for i, count := range []int64{snapshots, changelogs, consumers} {
		if count > 0 {
			parts = append(parts, human.Plural(count, []string{"snapshot", "changelog", "idle consumer"}[i]))
		}
	}
	return foreseen(len(parts) > 0, strings.Join(parts, " and ")+" to expire")
}

func (m *maintainer) expire(ctx context.Context, batch []*subject) {
	m.expireBy(ctx, batch, m.retentionOf(batch[0]))
}

func (m *maintainer) expireBy(ctx context.Context, batch []*subject, overrides retention.Overrides) {
	params := expire.Params{Retention: overrides, DryRun: m.config.DryRun, PendingCommits: pendingCommits(batch), DeletedTags: map[string][]action.Edit{}, MaxFiles: 1}
	for _, s := range batch {
		params.DeletedTags[s.Path] = s.turn.edits
	}
	m.runJob(ctx, upkeep.Expiry, batch, nil, func(runner runners.Options, outcomes outcomes) error {
		result, err := expire.Run(ctx, expire.Config{Tables: m.config.Tables, Params: params, Runner: runner})
		for _, r := range result.Tables {
			o, s := outcomes.of(r.Path)
			o.work = upkeep.Work{ExpiredSnapshots: r.ExpiredSnapshots, FreedBytes: freedBy(r, result.DryRun)}
			o.err, o.changed = withCause(r.Err(), r.Path, result.Failures), r.DeletedFiles > 0
			if o.again = r.HeldBy == retention.HeldByLimit || r.ExpiredChangelogs >= snapshotsPerRun; len(r.Notes) > 0 {
				// If work is still due, a run that can do none of it shows that this is why.
				o.stuck, o.again = r.Notes[len(r.Notes)-1].Message, true
			}
			if result.DryRun && o.err == nil {
				s.expiry.found(describeExpiry(r.ExpiredSnapshots, r.ExpiredChangelogs, r.ExpiredConsumers), r.ExpiredSnapshots, time.Now())
				s.expiry.bytes = r.PlannedBytes
			}
		}
		return err
	})
}

func freedBy(r expire.Table, dryRun bool) int64 {
	if dryRun {
		return r.PlannedBytes
	}
	return r.DeletedBytes
}
