package maintain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/model/upkeep"
)

// describe returns the table's row. It shares nothing that is changed later.
func (s *subject) describe(now time.Time) upkeep.Table {
	t := s.report
	if s.skipped != "" {
		t.State, t.Reason = upkeep.Skipped, s.skipped
		return t
	}
	for _, job := range upkeep.Jobs() {
		if s.gets(job) && !s.surveyed.IsZero() {
			t.Jobs = append(t.Jobs, job)
		}
		if t.Due = append(t.Due, s.dueOf(job, now)...); s.task(job).note != "" {
			t.Notes = append(t.Notes, s.task(job).note)
		}
	}
	blocked := slices.IndexFunc(t.Due, func(d upkeep.Due) bool { return d.Blocked })
	switch {
	case s.damage != "" || s.corrupt != "":
		t.State, t.Reason = upkeep.Damaged, cmp.Or(s.damage, s.corrupt)
	case s.failure() != "":
		t.State, t.Reason = upkeep.Failing, s.failure()
	case blocked >= 0:
		t.State, t.Reason = upkeep.Blocked, t.Due[blocked].What+": "+t.Due[blocked].Why
	case s.working:
		t.State, t.Reason = upkeep.Working, "it is having its turn"
	case len(t.Due) > 0:
		t.State, t.Reason = upkeep.Waiting, t.Due[0].What+": "+t.Due[0].Why
	case s.surveyed.IsZero():
		t.State, t.Reason = upkeep.Waiting, "it has not been looked at yet"
	case !s.watching && (!s.checkSlot.IsZero() || s.check.wanted):
		t.State, t.Reason = upkeep.Waiting, "it has not been checked yet"
	default:
		t.State = upkeep.Healthy
	}
	return t
}

func (s *subject) dueOf(job upkeep.Job, now time.Time) (all []upkeep.Due) {
	t := s.task(job)
	if t.what != "" {
		due := upkeep.Due{Job: job, What: t.what, Bytes: t.bytes, Why: cmp.Or(s.heldBack(job), t.stuck)}
		if due.Blocked = due.Why != ""; !due.Blocked {
			due.Why, due.NotBefore = s.whyWaiting(job, now)
		}
		all = append(all, due)
	}
	for _, due := range t.left {
		due.Job, due.Blocked = job, true
		all = append(all, due)
	}
	if job == upkeep.Expiry && s.deadConsumer != "" {
		all = append(all, upkeep.Due{
			Job: job, What: fmt.Sprintf("snapshots that the consumer %q holds", s.deadConsumer), Bytes: s.consumerBytes[s.deadConsumer], Blocked: true,
			Why: "it has not moved for over a day; if its reader is gone, delete it with dredge reset_consumer, or set consumer.expiration-time",
		})
	}
	if job == upkeep.OrphanRemoval && t.what == "" && s.laterOrphans.Files > 0 {
		all = append(all, upkeep.Due{
			Job: job, What: human.Plural(s.laterOrphans.Files, "orphan file"), Bytes: s.laterOrphans.Bytes,
			Why: "it waits for the table's next orphan removal", NotBefore: s.orphanSlot,
		})
	}
	if job == upkeep.Check && s.doubt != "" {
		all = append(all, upkeep.Due{Job: job, What: "a check that finds it whole, before anything is deleted", Why: s.doubt, Blocked: true})
	}
	return all
}

func (s *subject) whyWaiting(job upkeep.Job, now time.Time) (why string, notBefore time.Time) {
	if at := s.startAt(job, now); at.After(now) && (s.watching || heavy(job) && !s.settings.Window.Open(now)) {
		notBefore = at
	}
	switch {
	case s.task(job).running.err != "":
		why = "its last run failed"
	case heavy(job) && !s.settings.Window.Open(now):
		why = "it waits for the window " + s.settings.Window.String()
	case s.reading.err != "" || s.check.running.err != "":
		why = "the table could not be read or checked"
	case s.dryRun:
		why = "this is a dry run"
	case s.watching:
		why = "it waits for its turn"
	default:
		why = "it is left for the next run"
	}
	return why, notBefore
}
