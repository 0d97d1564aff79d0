package expire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/io/audit"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms/scopes"
)

// Result is what an expiry did, as its journal has it. Its JSON form is the
// command's output.
type Result struct {
	Run    string `json:"run"`
	DryRun bool   `json:"dry_run"`
	// AuditLog is the journal's path, if it was kept.
	AuditLog string `json:"audit_log,omitempty"`
	// Trash is the run's own folder, if files were moved there.
	Trash string `json:"trash,omitempty"`
	// Undo is set by [Run]. In a dry run it speaks of the real one.
	Undo audit.Undo `json:"undo,omitzero"`
	Counts
	// Incomplete says that the journal could not be read in full, so that more may
	// have been done than the counts say.
	Incomplete bool `json:"counts_incomplete,omitempty"`
	// Tables is nil if the run failed before it looked at any.
	Tables []Table `json:"tables"`
	// Files were deleted, or in a dry run would be. They are in order of path.
	Files []sweep.File `json:"files"`
	// Failures are the first few errors of files that could not be deleted.
	Failures []string `json:"failures,omitempty"`
}

// Counts are the figures of a table, or of a run.
type Counts struct {
	// ExpiredSnapshots, ExpiredChangelogs and ExpiredConsumers are gone, or in a
	// dry run would go.
	ExpiredSnapshots  int64 `json:"expired_snapshots"`
	ExpiredChangelogs int64 `json:"expired_changelogs"`
	ExpiredConsumers  int64 `json:"expired_consumers"`
	// PlannedFiles are those, and the files that only they need.
	PlannedFiles int64 `json:"planned_files"`
	PlannedBytes int64 `json:"planned_bytes"`
	// DeletedFiles were planned and are now absent. A dry run has none.
	DeletedFiles int64 `json:"deleted_files"`
	DeletedBytes int64 `json:"deleted_bytes"`
	// FailedFiles could not be looked at or deleted, and hold their snapshots back.
	FailedFiles int64 `json:"failed_files"`
	// SparedFiles were planned, but needed again or rewritten before their turn.
	SparedFiles int64 `json:"spared_files"`
}

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.ExpiredSnapshots += other.ExpiredSnapshots
	c.ExpiredChangelogs += other.ExpiredChangelogs
	c.ExpiredConsumers += other.ExpiredConsumers
	c.PlannedFiles += other.PlannedFiles
	c.PlannedBytes += other.PlannedBytes
	c.DeletedFiles += other.DeletedFiles
	c.DeletedBytes += other.DeletedBytes
	c.FailedFiles += other.FailedFiles
	c.SparedFiles += other.SparedFiles
}

// Table is the outcome of one table.
type Table struct {
	Name   string       `json:"name"`
	Path   string       `json:"path"`
	Branch string       `json:"branch"`
	Status sweep.Status `json:"status"`
	// Reason says why the table was skipped, refused or done in part.
	Reason string           `json:"reason,omitempty"`
	Policy retention.Policy `json:"policy,omitzero"`
	Counts
	// FirstExpired and LastExpired are the lowest and the highest of the expired
	// snapshots' ids, or 0. The other two are those of long-lived changelogs.
	FirstExpired          int64 `json:"first_expired_snapshot,omitempty"`
	LastExpired           int64 `json:"last_expired_snapshot,omitempty"`
	FirstExpiredChangelog int64 `json:"first_expired_changelog,omitempty"`
	LastExpiredChangelog  int64 `json:"last_expired_changelog,omitempty"`
	// HeldBy says why no more snapshots were planned.
	HeldBy          retention.Hold   `json:"held_by,omitempty"`
	HoldingConsumer string           `json:"holding_consumer,omitempty"`
	HoldingWriter   retention.Writer `json:"holding_writer,omitzero"`
	HoldingTag      retention.DueTag `json:"holding_tag,omitzero"`
	// HeldBytes is at most what HoldingTag keeps from being freed.
	HeldBytes int64 `json:"held_bytes,omitempty"`
	// Duties are what the table's options ask for, and the job did not do.
	Duties []retention.Duty `json:"unperformed_duties,omitempty"`
	Notes  []sweep.Note     `json:"notes,omitempty"`
}

func (r *Result) read(ctx context.Context, run *runners.Run, query audit.Query, expiries []scopes.Expiry, branch string) error {
	summary, err := readJournal(ctx, run, query)
	r.Incomplete = err != nil
	r.Tables, r.Files = []Table{}, append([]sweep.File{}, summary.Files...)
	for _, failure := range summary.Failures {
		r.Failures = append(r.Failures, failure.Reason)
	}
	reports := map[string]sweep.Report{}
	for _, report := range summary.Scopes {
		reports[report.Path] = report
	}
	for _, e := range expiries {
		root := e.Scope.Root
		report, listed := reports[root]
		if !listed && !e.Plan.Empty() {
			report.Status = sweep.Unfinished
		}
		t := newTable(e, branch, report, summary.Kinds[root])
		if run.Options().Cluster.Attach {
			// The plan was made after the job had run.
			t.FirstExpired, t.LastExpired, t.FirstExpiredChangelog, t.LastExpiredChangelog = 0, 0, 0, 0
		}
		r.Tables = append(r.Tables, t)
		r.Add(t.Counts)
	}
	return err
}

const (
	noteFilesUncounted   = "files_uncounted"
	noteStrandedConsumer = "stranded_consumer"
)

// newTable takes the number of roots and consumers that went from gone, by kind.
func newTable(e scopes.Expiry, branch string, report sweep.Report, gone map[string]int64) Table {
	t := Table{
		Name: e.Scope.Name, Path: e.Scope.Root, Branch: cmp.Or(branch, table.MainBranch), Policy: e.Policy,
		Status: cmp.Or(e.Status, report.Status, sweep.Done), Reason: cmp.Or(e.Reason, report.Reason),
		HeldBy: e.Plan.Hold, HoldingConsumer: e.Plan.HoldingConsumer, HoldingWriter: e.Plan.HoldingWriter,
		HoldingTag: e.Plan.HoldingTag, HeldBytes: e.HeldBytes,
		Duties: e.Duties, Notes: slices.Concat(writerNotes(e.Plan), tagNotes(e), report.Notes),
		Counts: Counts{
			ExpiredSnapshots: gone[sweep.KindSnapshot], ExpiredChangelogs: gone[sweep.KindChangelog], ExpiredConsumers: gone[sweep.KindConsumer],
			PlannedFiles: report.OrphanFiles, PlannedBytes: report.OrphanBytes,
			DeletedFiles: report.DeletedFiles, DeletedBytes: report.DeletedBytes,
			FailedFiles: report.FailedFiles + report.FailedListings, SparedFiles: report.SparedFiles,
		},
	}
	for _, c := range e.Stranded {
		t.Notes = append(t.Notes, sweep.Note{Code: noteStrandedConsumer, Message: fmt.Sprintf(
			"the consumer %q reads changelog %d next, and cannot go on without it; reset_consumer moves it", c.ID, c.Next)})
	}
	if e.Later > 0 && t.Status == sweep.Done {
		t.ExpiredSnapshots += int64(e.Later)
		t.Notes = append(t.Notes, sweep.Note{Code: noteFilesUncounted, Message: "the newest snapshot would expire too, after the commits; " +
			"the count of files leaves out what it and later ones would free, such as the merged files"})
	}
	t.FirstExpired, t.LastExpired = idRange(e.Plan.Snapshots, t.ExpiredSnapshots)
	t.FirstExpiredChangelog, t.LastExpiredChangelog = idRange(e.Plan.Changelogs, t.ExpiredChangelogs)
	return t
}

// idRange returns the bounds of the n oldest ids. In a dry run, n may reach past the
// planned ones to those that follow them.
func idRange(planned []int64, n int64) (first, last int64) {
	known := min(n, int64(len(planned)))
	if known == 0 {
		return 0, 0
	}
	return planned[0], planned[known-1] + n - known
}

func readJournal(ctx context.Context, run *runners.Run, query audit.Query) (audit.Summary, error) {
	if len(query.Scopes) == 0 && !run.Options().Cluster.Attach {
		return audit.Summary{}, nil
	}
	st, err := run.Env.OpenStore(ctx)
	if err != nil {
		return audit.Summary{}, err
	}
	return audit.Summarize(ctx, st, run.Journal, query)
}

// Err describes each table whose expiry was not done in full, or is nil.
func (r Result) Err() error {
	var errs []error
	for _, t := range r.Tables {
		errs = append(errs, t.Err())
	}
	return errors.Join(errs...)
}

// Err says why the table's expiry was not done in full, or is nil.
func (t Table) Err() error {
	switch t.Status {
	case sweep.Refused:
		return fmt.Errorf("expiry of table %q was refused: %s", t.Name, t.Reason)
	case sweep.Partial:
		why := cmp.Or(t.Reason, fmt.Sprintf("%d of its files could not be deleted", t.FailedFiles))
		return fmt.Errorf("expiry of table %q was done in part: %s; run it again", t.Name, why)
	case sweep.Unfinished:
		return fmt.Errorf("expiry of table %q was not finished; run it again", t.Name)
	}
	return nil
}
