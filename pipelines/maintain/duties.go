package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/duties"
	"github.com/lakedredge/dredge/internal/localzone"
	"github.com/lakedredge/dredge/internal/partitions"
	"github.com/lakedredge/dredge/internal/rules"
	"github.com/lakedredge/dredge/internal/tagging"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/model/upkeep"
	"github.com/lakedredge/dredge/pipelines/perform"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms/performing"
)

// followsCompaction reports whether a job belongs to whoever compacts the table.
func (s *subject) followsCompaction(job upkeep.Job) bool {
	return (job == upkeep.Duties || job == upkeep.Expiry) && s.settings.Jobs[job] != rules.On
}

// leftToCompactor says why the duties or the expiry of a write-only table are not dredge's.
// The job that compacts it has them, perhaps under options of its own.
func (s *subject) leftToCompactor(job upkeep.Job) string {
	if s.uncompacted == "" || !s.followsCompaction(job) {
		return ""
	}
	return fmt.Sprintf("dredge does not compact the table, and the job that does may have its own retention; a rule can turn %s on or off", job)
}

// optionsFor returns those of a table's replaced options that a job uses.
func (s *subject) optionsFor(uses func(string) bool) map[string]string {
	options := maps.Clone(s.settings.Options)
	maps.DeleteFunc(options, func(key, _ string) bool { return !uses(key) })
	return options
}

func (m *maintainer) findDuties(ctx context.Context, s *subject, options paimon.Options, now time.Time) error {
	t := &s.duties
	asked, err := m.dutiesToFind(ctx, s, options, now)
	if err != nil {
		return err
	}
	setting := actions.Setting{Run: m.env.Run, Store: m.store, Workers: m.env.Workers()}
	job := actions.Job{Options: s.optionsFor(performing.Uses), Zone: cmp.Or(m.config.TimeZone, localzone.Name()), Guard: m.guard}
	if slices.ContainsFunc(asked, isPartitionExpiry) {
		t.note = ""
	}
	due := duties.FindNoting(ctx, setting, job, s.Table, asked, func(d duties.Duty, note sweep.Note) {
		if isPartitionExpiry(d) { // It names partitions that will never be dropped.
			t.note = d.Shown.Name + ": " + note.Message
		}
	})

	var reasons []string
	t.left, s.chosen = nil, asked
	for _, d := range due {
		_, commits := d.Action.(action.Committing)
		switch unguarded := m.whyNoCommit(s.Table); {
		case errors.As(d.Err, new(compaction.Unsupported)):
			t.left = append(t.left, upkeep.Due{What: d.Shown.Name, Why: d.Err.Error()})
		case d.Err != nil:
			err = cmp.Or(err, fmt.Errorf("%s: %w", d.Shown.Name, d.Err))
		case commits && unguarded != "":
			t.left = append(t.left, upkeep.Due{What: d.Reason(), Why: unguarded})
		default:
			reasons = append(reasons, d.Reason())
			continue
		}
		// The duties stop at the first that fails, so it is left out.
		s.chosen = slices.DeleteFunc(s.chosen, func(duty duties.Duty) bool { return duty.Name == d.Name })
	}
	if m.whyNoCommit(s.Table) != "" {
		s.chosen = slices.DeleteFunc(s.chosen, isPartitionExpiry)
	}
	// While a partition is due, each survey has to tell whether it still is.
	if slices.ContainsFunc(due, func(d duties.Due) bool { return isPartitionExpiry(d.Duty) }) {
		s.partitionsAt = time.Time{}
	}
	t.found(strings.Join(reasons, ", and "), int64(len(reasons)), now)
	return err
}

func isPartitionExpiry(d duties.Duty) bool { return d.Name == duties.PartitionExpiry }

// dutiesToFind leaves out those that cannot have work. A search for expired partitions
// reads all the newest manifests, so a watch makes it only as often as Paimon does.
func (m *maintainer) dutiesToFind(ctx context.Context, s *subject, options paimon.Options, now time.Time) ([]duties.Duty, error) {
	tags, err := table.Open(m.store, s.Path).TagNames(ctx)
	if err != nil {
		return nil, err
	}
	tagged := len(tags) > 0 || !strings.EqualFold(options.Text(tagging.KeyMode, "none"), "none")
	_, partitionsExpire := options[partitions.TimeOption]
	if tagged || partitionsExpire {
		s.fallsDueIn(0)
	}
	searches := partitionsExpire && (!m.watching || !now.Before(s.partitionsAt))
	if searches {
		interval, _ := options.Duration("partition.expiration-check-interval", time.Hour)
		s.partitionsAt = now.Add(max(min(interval, s.pace.RevisitEvery), min(s.pace.LookEvery, s.pace.RevisitEvery)))
	}
	return slices.DeleteFunc(duties.Choice{}.Others(), func(d duties.Duty) bool {
		return s.seen.snapshot == 0 || isPartitionExpiry(d) && !searches || !isPartitionExpiry(d) && !tagged
	}), nil
}

func (m *maintainer) performDuties(ctx context.Context, batch []*subject) {
	params := performing.Params{
		Actions: duties.Actions(batch[0].chosen), TableOptions: batch[0].optionsFor(performing.Uses), TimeZone: m.config.TimeZone,
		Guard: m.config.Guard, DryRun: m.config.DryRun, PendingCommits: pendingCommits(batch), RefuseDamaged: true,
	}
	m.runJob(ctx, upkeep.Duties, batch, nil, func(runner runners.Options, outcomes outcomes) error {
		result, err := perform.Run(ctx, perform.Config{Tables: m.config.Tables, Params: params, Runner: runner})
		for _, r := range result.Tables {
			o, s := outcomes.of(r.Path)
			o.work, o.err, o.changed = workOfEdits(r.Edits), r.Err(), len(r.Edits) > 0
			// One run drops at most partition.expiration-max-num, and its commit may make a tag due.
			if o.again = o.work.DroppedPartitions > 0; r.Status == sweep.Skipped {
				o.stuck = r.Reason
			} else if len(r.Notes) > 0 {
				o.stuck = r.Notes[0].Message
			}
			if result.DryRun {
				s.turn.commits, s.turn.edits = s.turn.commits+int(o.work.Commits), r.Edits
				s.duties.what = cmp.Or(s.duties.what, foreseen(o.changed, "a tag on the compaction's snapshot"))
			}
		}
		for i := 0; result.Expiry != nil && i < len(result.Expiry.Tables); i++ {
			r := result.Expiry.Tables[i]
			o, s := outcomes.of(r.Path)
			// In a dry run, the expiry that follows counts the files of the deleted tags.
			if o.err = cmp.Or(o.err, r.Err()); !result.DryRun || !s.gets(upkeep.Expiry) {
				o.work.FreedBytes = freedBy(r, result.DryRun)
			}
		}
		return err
	})
}

func foreseen(due bool, what string) string {
	if !due {
		return ""
	}
	return what
}

func pendingCommits(batch []*subject) map[string]int {
	commits := map[string]int{}
	for _, s := range batch {
		commits[s.Path] = s.turn.commits
	}
	return commits
}

func workOfEdits(edits []action.Edit) upkeep.Work {
	counts, commits := map[action.Kind]int64{}, map[int64]bool{}
	for _, e := range edits {
		if counts[e.Kind]++; e.Kind == action.EditDropPartition {
			commits[e.Snapshot] = true
		}
	}
	return upkeep.Work{
		Commits: int64(len(commits)), CreatedTags: counts[action.EditCreateTag],
		DeletedTags: counts[action.EditDeleteTag], DroppedPartitions: counts[action.EditDropPartition],
	}
}
