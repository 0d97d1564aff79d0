package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/internal/rules"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/upkeep"
	"github.com/lakedredge/dredge/pipelines/compact"
	"github.com/lakedredge/dredge/runners"
)

// chooseStrategy makes the compactions of a primary-key table full if its readers wait for
// those. Where Flink counts commits between them, a watch counts looks.
func (s *subject) chooseStrategy(options paimon.Options) {
	looks, _ := options.Int("full-compaction.delta-commits", 0)
	interval, _ := options.Duration("changelog-producer.compaction-interval", 0)
	switch {
	case s.settings.Strategy != "":
		s.strategy = s.settings.Strategy
	case looks > 0 || strings.EqualFold(options.Text("changelog-producer", ""), "full-compaction"):
		const longest = 30 * 24 * time.Hour
		if s.strategy = compaction.Full; s.watching {
			s.fullEvery = min(cmp.Or(time.Duration(min(max(looks, 0), int64(longest/s.pace.LookEvery)))*s.pace.LookEvery, interval), longest)
		}
	}
}

// alternateStrategy makes the compactions minor until the next full one is due.
func (s *subject) alternateStrategy(now time.Time) {
	if s.fullEvery == 0 {
		return
	}
	strategy := compaction.Full
	if now.Before(s.fullAt) {
		strategy, s.surveyAt = compaction.Minor, earlier(s.surveyAt, s.fullAt)
	}
	if strategy != s.strategy {
		s.strategy, s.plannedAt = strategy, time.Time{}
	}
}

// compactConfig is for tables with the settings and the strategy of s.
func (m *maintainer) compactConfig(s *subject, runner runners.Options, dryRun bool) compact.Config {
	options := map[string]string{}
	maps.Copy(options, s.settings.Options)
	maps.DeleteFunc(options, func(key, _ string) bool { return !compaction.Overridable(key) })
	options["compaction.force-rewrite-all-files"] = "false" // Such work would never be finished.
	if m.rules.MergesAtOnce > 0 {
		options["sink.parallelism"] = strconv.Itoa(m.rules.MergesAtOnce)
	}
	return compact.Config{
		Tables: m.config.Tables, TableOptions: options, Strategy: s.strategy, Policy: s.settings.Policy, Guard: m.config.Guard,
		TimeZone: m.config.TimeZone, DryRun: dryRun, Runner: runner,
	}
}

// findCompaction plans the table, unless it is as it was when that was last done.
func (m *maintainer) findCompaction(ctx context.Context, s *subject, schema *paimon.Schema, now time.Time) (err error) {
	if err := m.lookAtCorruptFile(ctx, s, now); err != nil {
		return err
	}
	if s.planned == s.seen && now.Sub(s.plannedAt) < s.pace.RevisitEvery && s.compaction.finding.err == "" {
		return nil
	}
	t, skipped := &s.compaction, ""
	t.left, t.note, s.uncompacted = nil, "", "its compaction could not be planned"
	if !s.gets(upkeep.Compaction) {
		skipped = "its writers compact it, since it is not write-only"
		if s.settings.Jobs[upkeep.Compaction] == rules.Off {
			skipped = "the configuration turns its compaction off"
		}
	} else if skipped, err = m.plan(ctx, s, now); err != nil {
		t.what = ""
		return err
	}
	if skipped != "" {
		if err := m.findBacklog(ctx, s, schema, skipped, now); err != nil {
			return err
		}
	}
	if s.planned, s.plannedAt, s.uncompacted = s.seen, now, skipped; t.what == "" && s.corruptFile == "" {
		s.corrupt = ""
	}
	return nil
}

// lookAtCorruptFile forgets a corrupt file once it has been replaced, or has left the
// table. As files are added, a plan may leave it out, and need not meet it again.
func (m *maintainer) lookAtCorruptFile(ctx context.Context, s *subject, now time.Time) error {
	if s.corruptFile == "" {
		return nil
	}
	t := table.Open(m.store, s.Path)
	current, versionErr := version(ctx, t, s.corruptFile)
	snapshot, err := t.LatestSnapshot(ctx)
	if err := cmp.Or(versionErr, err); err != nil {
		return err
	}
	_, name := store.Split(s.corruptFile)
	live := false
	if _, err := t.LiveEntries(ctx, snapshot, table.Filter{}, func(e paimon.Entry) error {
		live = live || e.File.FileName == name
		return nil
	}); err != nil {
		return err
	}
	if s.corruptVersion = cmp.Or(s.corruptVersion, current); live && current == s.corruptVersion {
		s.surveyAt = earlier(s.surveyAt, now.Add(s.pace.RevisitEvery))
	} else {
		s.corrupt, s.corruptFile = "", ""
	}
	return nil
}

// plan makes a dry run, and returns why the table is skipped, if it is.
func (m *maintainer) plan(ctx context.Context, s *subject, now time.Time) (skipped string, _ error) {
	var result compact.Result
	err := m.launch([]*subject{s}, nil, inLauncher, func(runner runners.Options) (err error) {
		result, err = compact.Run(ctx, m.compactConfig(s, runner, true))
		return err
	})
	if err != nil {
		return "", err
	}
	r, t := result.Tables[0], &s.compaction
	switch {
	case r.Status == compaction.Skipped:
		return strings.TrimSuffix(r.Reason, ", or name the table"), nil
	case r.Damage != "":
		return "", damageError{errors.New(r.Damage)}
	case r.Status != compaction.Done:
		return "", errors.New(r.Reason)
	case r.Buckets == nil && !r.Bucketed && s.seen.snapshot > 0:
		if skipped, _, err = m.otherCompactor(ctx, s, now); skipped != "" || err != nil {
			return skipped, err
		}
	}
	s.countFiles(r.Before)
	var files int64
	for _, task := range r.Tasks {
		files += task.Inputs.Files
	}
	switch t.blocked = m.whyNoCommit(s.Table); {
	case files > 0 && r.Buckets != nil && r.Buckets.HiddenRows > 0:
		const asUrgent = 1 << 16
		t.found(fmt.Sprintf("%s to merge, with %s that readers do not see yet", human.Plural(files, "file"), human.Plural(r.Buckets.HiddenRows, "row")), files+asUrgent, now)
	case files > 0:
		t.found(human.Plural(files, "file")+" to merge", files, now)
	case r.MergesManifests:
		t.found("manifests to merge", 1, now)
	default:
		t.found("", 0, now)
	}
	for _, left := range r.Left {
		if left.Files > 1 && !slices.Contains(notDue, left.Reason) {
			t.left = append(t.left, upkeep.Due{What: human.Plural(left.Files, "file") + " to merge", Why: "they cannot be rewritten: " + left.Reason})
		}
	}
	return "", nil
}

// notDue are the reasons for which a policy leaves small files.
var notDue = []string{compaction.LeftUnlike, compaction.LeftApart, compaction.LeftAlone, compaction.LeftTooFew, compaction.LeftExpired, compaction.LeftStillSmall, compaction.LeftFewRuns}

// confirm sets s.turn.outdated if the table has been altered since it was surveyed, or has
// another compactor by now, as may happen during a long check. It may then be another job's.
func (m *maintainer) confirm(ctx context.Context, s *subject, job upkeep.Job) {
	if s.turn.outdated = false; s.seen.snapshot == 0 || job != upkeep.Compaction && !s.followsCompaction(job) {
		return
	}
	skipped, schema, err := m.otherCompactor(ctx, s, time.Now())
	if err == nil && skipped == "" && schema.ID == s.seen.schema && schema.TimeMillis == s.schemaMillis {
		return
	}
	s.turn.outdated, s.turn.again, s.plannedAt = true, true, time.Time{}
	if err != nil && ctx.Err() == nil {
		s.task(job).running.after(fmt.Errorf("look for another compactor: %w", err), time.Now(), s.pace.LookEvery)
	}
}

// otherCompactor says why a table is another job's. A compaction by itself does not look
// for one in a bucket-unaware table. No row is at risk there, but a conflict would restart that job.
func (m *maintainer) otherCompactor(ctx context.Context, s *subject, now time.Time) (skipped string, newest *paimon.Schema, _ error) {
	base, err := commit.ReadNewest(ctx, m.store, s.Target(nil))
	if err != nil {
		return "", nil, err
	} else if s.other, err = base.OtherCompactor(ctx, s.other, now, m.env.Workers()); err != nil {
		return "", nil, err
	} else if _, err := (compaction.BucketPolicy{}).Admit(s.other, false, now); err != nil {
		skipped = err.Error()
	}
	return skipped, base.Schema, nil
}

// findBacklog is for a table that dredge does not compact. What waits there is due if the
// job is dredge's, and otherwise gets a note.
func (m *maintainer) findBacklog(ctx context.Context, s *subject, schema *paimon.Schema, skipped string, now time.Time) error {
	estimate := backlogEstimate{schema: s.Target(s.settings.Options).Override(schema), policy: s.settings.Policy, now: now.In(m.zone)}
	live, waiting, err := estimate.count(ctx, table.Open(m.store, s.Path))
	if err != nil {
		return err
	}
	s.countFiles(live)
	t, what := &s.compaction, human.Plural(waiting, "file")+" to merge"
	t.found("", 0, now)
	switch {
	case waiting > 0 && s.gets(upkeep.Compaction):
		t.found(what, waiting, now)
		t.blocked = skipped
	case waiting > 0:
		t.note = "it has " + what + ", but " + skipped
	case s.gets(upkeep.Compaction):
		t.note = "dredge does not compact it: " + skipped
	}
	return nil
}

func (s *subject) countFiles(live compaction.Sizes) {
	s.report.Before, s.report.After = cmp.Or(s.report.Before, &live), &live
}

func (m *maintainer) compact(ctx context.Context, batch []*subject) {
	m.runJob(ctx, upkeep.Compaction, batch, nil, func(runner runners.Options, outcomes outcomes) error {
		result, err := compact.Run(ctx, m.compactConfig(batch[0], runner, m.config.DryRun))
		for _, r := range result.Tables {
			o, s := outcomes.of(r.Path)
			o.work.Commits, o.err = int64(len(r.Snapshots)), compact.Result{DryRun: result.DryRun, Tables: []compaction.TableReport{r}}.Err()
			if result.DryRun {
				o.work.Commits, s.turn.commits = int64(r.PlannedCommits), r.PlannedCommits
			}
			for _, task := range r.Tasks {
				if task.Status == compaction.Committed || result.DryRun {
					o.work.Add(upkeep.Work{MergedFiles: task.Inputs.Files, WrittenFiles: task.Outputs.Files, WrittenBytes: task.Outputs.Bytes})
				} else if task.Status == compaction.Skipped {
					o.stuck = task.Reason
				}
				if task.Damaged && strings.HasSuffix(task.File, ".parquet") {
					s.corruptFile, s.corruptVersion = task.File, ""
				}
			}
			if o.changed, o.again = o.work.Commits > 0, o.work.Commits > 0; r.Damage != "" || o.err == nil && s.corruptFile == "" {
				s.corrupt = r.Damage
			}
			if s.plannedAt = (time.Time{}); s.strategy == compaction.Full && o.changed && o.err == nil {
				s.fullAt = time.Now().Add(s.fullEvery)
			}
		}
		return err
	})
}
