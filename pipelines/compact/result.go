package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/compactlog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/pipelines/perform"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms"
)

// Result is what a compaction did, as its journal has it. Its JSON form is the
// command's output.
type Result struct {
	Run    string `json:"run"`
	DryRun bool   `json:"dry_run"`
	// AuditLog is the journal's path, if it was kept.
	AuditLog string `json:"audit_log,omitempty"`
	// WouldRefuse says, in a dry run, why a real one with the same settings would not start.
	WouldRefuse string `json:"would_refuse,omitempty"`
	// Before and After add up those of Tables. In a dry run they are equal.
	Before compaction.Sizes `json:"before"`
	After  compaction.Sizes `json:"after"`
	// Commits counts the snapshots that the run created.
	Commits int `json:"commits"`
	// PlannedTasks counts all tasks, and the other four those of each status.
	PlannedTasks    int `json:"planned_tasks"`
	CommittedTasks  int `json:"committed_tasks"`
	ConflictedTasks int `json:"conflicted_tasks"`
	SkippedTasks    int `json:"skipped_tasks"`
	FailedTasks     int `json:"failed_tasks"`
	// Incomplete says that the journal could not be read in full, so that more may
	// have been done than the counts say.
	Incomplete bool `json:"counts_incomplete,omitempty"`
	// Tables is nil if the run failed before it looked at any.
	Tables []compaction.TableReport `json:"tables"`
	// Duties is what automatic tags, tag expiry and partition expiry did, or nil if none was chosen.
	Duties *perform.Result `json:"duties,omitempty"`
	// Due are those of the three that were not chosen, and have work.
	Due []DueDuty `json:"due_duties,omitempty"`
	// Expiry is what followed the commits, or nil. In a dry run it is what would
	// follow them.
	Expiry *expire.Result `json:"expiry,omitempty"`
}

const unfinished = "the run ended before the table was planned in full"

func (r *Result) read(ctx context.Context, run *runners.Run, planned []compaction.Table, skipped []compaction.TableReport, branch string, ranToEnd bool) error {
	reports, err := compactlog.Read(ctx, run.Journal)
	r.Incomplete = err != nil
	seen := map[string]bool{}
	for i := range reports {
		t := &reports[i]
		if seen[t.Path] = true; !t.Surveyed && t.Reason == "" {
			t.Status, t.Reason = compaction.Failed, unfinished
		}
	}
	for _, t := range planned {
		if !seen[t.Path] {
			reports = append(reports, problemReport(t.Name, t.Path, compaction.Failed, unfinished))
		}
	}
	for i := range reports {
		t := &reports[i]
		// In this process no outcome is lost. A cluster's worker may die between a commit and its record.
		unsettled := slices.ContainsFunc(t.Tasks, func(task compaction.TaskReport) bool { return task.Status == compaction.Planned })
		if !r.DryRun && (r.Incomplete || unsettled && run.Options().OnCluster() && !run.Options().Detaches()) {
			if err := addUnrecorded(ctx, run.Env, t, branch); err != nil {
				t.Notes, r.Incomplete = append(t.Notes, "it may have more commits than are counted: "+err.Error()), true
			}
		}
		if ranToEnd {
			dropSuperseded(t)
		}
	}
	r.Tables = append(reports, skipped...)
	slices.SortFunc(r.Tables, func(a, b compaction.TableReport) int { return strings.Compare(a.Name, b.Name) })

	byStatus := map[compaction.Status]int{}
	for _, t := range r.Tables {
		r.Before, r.After = r.Before.Plus(t.Before), r.After.Plus(t.After)
		r.Commits += len(t.Snapshots)
		r.PlannedTasks += len(t.Tasks)
		for _, task := range t.Tasks {
			byStatus[task.Status]++
		}
	}
	r.CommittedTasks, r.ConflictedTasks = byStatus[compaction.Committed], byStatus[compaction.Conflicted]
	r.SkippedTasks, r.FailedTasks = byStatus[compaction.Skipped], byStatus[compaction.Failed]
	return err
}

// addUnrecorded adds the run's snapshots that the table has and the journal lacks.
func addUnrecorded(ctx context.Context, env transforms.Env, t *compaction.TableReport, branchName string) error {
	st, err := env.OpenStore(ctx)
	if err != nil {
		return err
	}
	branch := table.Open(st, t.Path).Branch(branchName)
	ids, err := branch.SnapshotIDs(ctx)
	if err != nil {
		return err
	}
	ours := make([]bool, len(ids))
	err = par.Each(ctx, env.Workers(), len(ids), func(ctx context.Context, i int) error {
		s, err := branch.Snapshot(ctx, ids[i])
		if errors.Is(err, store.ErrNotFound) {
			return nil
		}
		ours[i] = err == nil && s.CommitUser == paimon.DredgeUserPrefix+env.Run
		return err
	})
	recorded := len(t.Snapshots)
	for i, id := range ids {
		if ours[i] && !slices.Contains(t.Snapshots, id) {
			t.Snapshots = append(t.Snapshots, id)
		}
	}
	if found := len(t.Snapshots) - recorded; found > 0 {
		slices.Sort(t.Snapshots)
		t.Notes = append(t.Notes, fmt.Sprintf("the log lacks %d of the run's commits; they are counted, but not their tasks or files", found))
	}
	return err
}

func (r *Result) warnOfUnmatched() {
	for _, t := range r.Tables {
		for _, part := range t.Unmatched {
			slog.Warn(field.Text("no partition matches this part of {Partitions} or {Where}"), "table", t.Name, "part", part)
		}
	}
}

// dropSuperseded is for a job that a cluster ran to its end. A task that has no
// outcome then belongs to an attempt that died, and the next one planned afresh.
func dropSuperseded(t *compaction.TableReport) {
	all := len(t.Tasks)
	t.Tasks = slices.DeleteFunc(t.Tasks, func(task compaction.TaskReport) bool { return task.Status == compaction.Planned })
	if dropped := all - len(t.Tasks); dropped > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("the runner planned the table again after a failure; the figures leave out %d earlier tasks, which may have been committed", dropped))
	}
}

// Err describes each table that was not compacted, or whose duties were not done, in full, or is nil.
// Skips and conflicts are expected, and are no error.
func (r Result) Err() error {
	var errs []error
	for _, t := range r.Tables {
		failed := slices.DeleteFunc(slices.Clone(t.Tasks), func(task compaction.TaskReport) bool {
			return task.Status != compaction.Failed && (task.Status != compaction.Planned || r.DryRun)
		})
		if t.Status == compaction.Failed && t.Reason != "" {
			errs = append(errs, fmt.Errorf("table %q failed: %s", t.Name, t.Reason))
		} else if len(failed) > 0 {
			errs = append(errs, fmt.Errorf("table %q: %d of %d tasks failed, the first because: %s",
				t.Name, len(failed), len(t.Tasks), cmp.Or(failed[0].Reason, "the run ended before it")))
		}
	}
	if r.Duties != nil {
		errs = append(errs, r.Duties.Err())
	}
	if r.Expiry != nil {
		errs = append(errs, r.Expiry.Err())
	}
	return errors.Join(errs...)
}
