package maintain

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/duties"
	"github.com/lakedredge/dredge/internal/rules"
	"github.com/lakedredge/dredge/internal/schedule"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/upkeep"
)

// subject is a table, and what is known of it. One goroutine has it at a time.
type subject struct {
	catalog.Table
	settings rules.Settings
	// pace has the first pause after a failure, which is that between looks.
	pace             rules.Watch
	watching, dryRun bool
	// report has the parts that add up over time.
	report  upkeep.Table
	working bool
	// checkSlot and orphanSlot are the next times of the slow jobs, or zero for never.
	checkSlot, orphanSlot time.Time

	// seen is from the last survey, and surveyAt is when the next is due even without a change.
	seen               sighting
	surveyed, surveyAt time.Time
	// reading is the failure to read the table at all.
	reading retry
	// skipped says why the folder gets no maintenance.
	skipped string

	findings
}

// findings are forgotten when another table takes a table's place.
type findings struct {
	// hasSchema says that one has been read, which was written at schemaMillis.
	hasSchema    bool
	schemaMillis int64
	writeOnly    bool
	clustered    bool
	// strategy is for a primary-key table.
	strategy string
	// fullEvery, if set, spaces a watch's full compactions, of which the next is at fullAt.
	fullEvery time.Duration
	fullAt    time.Time
	// revisit is how soon time alone can make work due, or zero.
	revisit time.Duration

	compaction, duties, expiry, orphans, check task

	// planned is the table as it was when its compaction was planned, or its files counted.
	planned   sighting
	plannedAt time.Time
	// uncompacted says why dredge does not compact it, so that another job may.
	uncompacted string
	other       compaction.OtherCompactor
	// chosen are the duties that can be performed.
	chosen []duties.Duty
	// partitionsAt is when to look for expired partitions again.
	partitionsAt time.Time
	// historyAt is when the duties and the expiry may next be looked for.
	historyAt time.Time

	checked time.Time
	// damage is what the last check found, doubt what kept it from a verdict, and corrupt
	// what a compaction met, which a check cannot see.
	damage, doubt, corrupt string
	// corruptFile is the path of that file if it is known, and corruptVersion its version then.
	corruptFile, corruptVersion string
	// distrusted counts the checks in a row that did not find it whole.
	distrusted int
	// unreferenced says that the check saw files which orphan removal might take.
	unreferenced bool
	// laterOrphans are those that a check saw before the time of their removal.
	laterOrphans health.Amount
	// deadConsumer holds snapshots, and consumerBytes is what each consumer alone keeps.
	deadConsumer  string
	consumerBytes map[string]int64

	turn turnState
}

// turnState lasts for one turn.
type turnState struct {
	// verified is when a check found the table whole.
	verified time.Time
	changed  bool
	// again says that the last run left work that another would do.
	again bool
	// outdated says that the table must be surveyed again before the job that was to start.
	outdated bool
	// commits and edits are what a dry run takes for done.
	commits int
	edits   []action.Edit
}

// task is one job in one table.
type task struct {
	// what is empty unless the job has work. need is its size, in files or snapshots.
	what        string
	need, bytes int64
	since       time.Time
	// wanted asks for a run that finds its own work.
	wanted bool
	// blocked says why a compaction may not run, and stuck why its last run could do nothing.
	blocked, stuck string
	// left is further work that the job cannot do, and note is for the operator.
	left []upkeep.Due
	note string
	// finding is the failure to tell what is due, and running the failure to do it.
	finding, running retry
}

// retry is a series of failures.
type retry struct {
	err       string
	failures  int
	notBefore time.Time
}

// after notes an outcome, and so ends the series or makes the next pause longer.
func (r *retry) after(err error, now time.Time, first time.Duration) {
	if err == nil {
		*r = retry{}
	} else {
		r.postpone(now, first)
		r.err = store.Redact(err.Error())
	}
}

func (r *retry) postpone(now time.Time, first time.Duration) {
	r.failures++
	r.err, r.notBefore = "", now.Add(schedule.Backoff(first, r.failures))
}

// found notes the work that is due, which is none if what is empty.
func (t *task) found(what string, need int64, now time.Time) {
	if t.what, t.need, t.bytes, t.since = what, need, 0, cmp.Or(t.since, now); what == "" {
		t.since, t.stuck, t.running = time.Time{}, "", retry{}
	}
}

func (t *task) want(now time.Time) { t.wanted, t.since = true, cmp.Or(t.since, now) }

// nameInRules takes the database of a table that was given by its path from its folder's
// parent, so that it keeps the retention that it has in a run over its warehouse.
func nameInRules(t catalog.Table) string {
	parent, _ := store.Split(t.Path)
	if _, name := store.Split(parent); t.Database == "" && strings.HasSuffix(name, ".db") {
		t.Database = strings.TrimSuffix(name, ".db")
	}
	return t.String()
}

func (m *maintainer) settingsOf(t catalog.Table) rules.Settings {
	return m.rules.For(nameInRules(t), m.zone)
}

func (m *maintainer) newSubject(t catalog.Table, now time.Time) *subject {
	s := &subject{
		Table: t, settings: m.settingsOf(t), pace: m.rules.Watch,
		watching: m.watching, dryRun: m.config.DryRun, surveyAt: now,
	}
	s.report = upkeep.Table{Name: t.String(), Path: t.Path, Rules: s.settings.Rules}
	switch {
	case s.settings.Skip:
		s.skipped, s.surveyAt = "the configuration skips it", time.Time{}
	case t.Linked:
		s.skipped, s.surveyAt = "it is a symbolic link, which a scan does not follow", time.Time{}
	case m.watching:
		s.checkSlot, s.orphanSlot = s.slots(upkeep.Check).First(now), s.slots(upkeep.OrphanRemoval).First(now)
	default:
		s.checkSlot, s.orphanSlot = now, now
	}
	if !s.gets(upkeep.Check) {
		s.checkSlot = time.Time{}
	}
	if !s.gets(upkeep.OrphanRemoval) {
		s.orphanSlot = time.Time{}
	}
	return s
}

// slots are the same for both slow jobs if their periods are, so that one check serves both.
func (s *subject) slots(job upkeep.Job) schedule.Slots {
	slots := schedule.Slots{Name: s.Path, Period: s.settings.CheckEvery, Window: s.settings.Window}
	if job == upkeep.OrphanRemoval {
		slots.Period = s.settings.OrphanRemovalEvery
	}
	return slots
}

// takeSlots asks for the slow jobs whose time has come.
func (s *subject) takeSlots(now time.Time) {
	for job, slot := range map[upkeep.Job]*time.Time{upkeep.Check: &s.checkSlot, upkeep.OrphanRemoval: &s.orphanSlot} {
		if slot.IsZero() || slot.After(now) {
			continue
		}
		if *slot = (time.Time{}); s.watching {
			*slot = s.slots(job).After(now)
		}
		s.task(job).want(now)
	}
}

func (s *subject) task(job upkeep.Job) *task {
	switch job {
	case upkeep.Compaction:
		return &s.compaction
	case upkeep.Duties:
		return &s.duties
	case upkeep.Expiry:
		return &s.expiry
	case upkeep.OrphanRemoval:
		return &s.orphans
	}
	return &s.check
}

// gets reports whether a job is dredge's to do in this table.
func (s *subject) gets(job upkeep.Job) bool {
	if asked := s.settings.Jobs[job]; asked != rules.Auto {
		return asked == rules.On
	}
	// No writer clusters a table without buckets.
	return s.writeOnly || job == upkeep.Compaction && s.clustered || job == upkeep.OrphanRemoval || job == upkeep.Check
}

// followed reports whether a commit to the table can make work due.
func (s *subject) followed() bool {
	return s.skipped == "" && slices.ContainsFunc([]upkeep.Job{upkeep.Compaction, upkeep.Duties, upkeep.Expiry}, s.gets)
}

func deletes(job upkeep.Job) bool { return job != upkeep.Compaction && job != upkeep.Check }

func heavy(job upkeep.Job) bool { return job == upkeep.Compaction || job == upkeep.OrphanRemoval }

// heldBack says why the table's own state keeps a job from running, or is empty.
func (s *subject) heldBack(job upkeep.Job) string {
	switch {
	case job == upkeep.Check:
	case s.damage != "" || s.corrupt != "" && deletes(job):
		return "the table is damaged"
	case s.doubt != "" && deletes(job):
		return "the table is not known to be whole"
	}
	return cmp.Or(s.task(job).blocked, s.leftToCompactor(job))
}

// startAt returns when a job can start, which is zero if it has no work or may not run.
func (s *subject) startAt(job upkeep.Job, now time.Time) time.Time {
	t := s.task(job)
	if t.what == "" && !t.wanted || s.skipped != "" || s.heldBack(job) != "" || s.reading.err != "" && job != upkeep.Check {
		return time.Time{}
	}
	at := later(now, t.running.notBefore)
	if deletes(job) || s.checked.IsZero() { // It needs a check first.
		at = later(at, s.check.running.notBefore)
	}
	if heavy(job) {
		at = s.settings.Window.Next(at)
	}
	return at
}

func (s *subject) ready(job upkeep.Job) bool {
	now := time.Now()
	return s.startAt(job, now).Equal(now)
}

// turnAt returns when the table next needs a turn, or zero.
func (s *subject) turnAt(now time.Time) (at time.Time) {
	if s.skipped == "" && s.reading.err == "" && !s.surveyed.IsZero() {
		at = earlier(s.checkSlot, s.orphanSlot)
	}
	for _, job := range upkeep.Jobs() {
		at = earlier(at, s.startAt(job, now))
	}
	return at
}

// waitingSince returns since when some work has lacked only its turn, or its success.
func (s *subject) waitingSince() (since time.Time) {
	for _, job := range upkeep.Jobs() {
		switch t := s.task(job); {
		case t.what == "" || t.stuck != "" || s.skipped != "" || s.heldBack(job) != "":
		case !heavy(job):
			since = earlier(since, t.since)
		case s.settings.Window.Open(time.Now()):
			since = earlier(since, s.settings.Window.Next(t.since))
		}
	}
	return since
}

func (s *subject) claim(now time.Time) schedule.Claim {
	c := schedule.Claim{Since: cmp.Or(s.waitingSince(), now), Failing: s.failure() != ""}
	for _, job := range upkeep.Jobs() {
		if s.heldBack(job) == "" {
			c.Need += s.task(job).need
		}
	}
	return c
}

// failure returns the first error that stands, or is empty.
func (s *subject) failure() string {
	for _, job := range upkeep.Jobs() {
		t := s.task(job)
		err := cmp.Or(t.running.err, t.finding.err)
		if t.blocked != "" || s.leftToCompactor(job) != "" { // It is another job's now, and no run will end the series.
			err = t.finding.err
		}
		if err != "" && s.reading.err == "" {
			return string(job) + ": " + err
		}
	}
	return s.reading.err
}
