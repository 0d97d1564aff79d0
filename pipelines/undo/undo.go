// Package undo restores the files that a run of orphan removal deleted, by its
// audit log: from the run's trash folder, or from a bucket's soft delete or
// versioning. From the trash of an expiry it brings back the snapshots too. It never replaces a file, and can be repeated.
package undo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/io/audit"
	"github.com/lakedredge/dredge/io/journal"
	"github.com/lakedredge/dredge/io/plan"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/internal/launch"
	"github.com/lakedredge/dredge/pipelines/internal/safeguard"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms/restoring"
)

// Job is this job's name in audit logs.
const Job = "undo"

const maxFailures = 200

// Config describes one undo. Only Log is required.
type Config struct {
	// Log is the URI of the audit log of the run to undo.
	Log string
	// DryRun counts the files that would come back and those that could not, and changes nothing.
	DryRun bool
	// Runner.Store overrides the storage settings that the log records.
	Runner runners.Options
}

// Validate returns the first fault that shows without any connection, or nil.
func (c Config) Validate() error {
	if _, err := store.Canonical(c.Log); err != nil {
		return fmt.Errorf("audit log: %w", err)
	}
	return cmp.Or(c.Runner.Validate(), c.Runner.CheckPaths(c.Log))
}

// Result is what an undo did, as its own journal has it. Its JSON form is the
// command's output.
type Result struct {
	Run string `json:"run"`
	// Undoes is the id of the run that deleted. It is empty if the undo did not start.
	Undoes   string `json:"undoes"`
	DryRun   bool   `json:"dry_run"`
	AuditLog string `json:"audit_log,omitempty"`

	RestoredFiles int64 `json:"restored_files"`
	RestoredBytes int64 `json:"restored_bytes"`
	// AbsentFiles are those that a dry run would try to restore.
	AbsentFiles int64 `json:"absent_files"`
	AbsentBytes int64 `json:"absent_bytes"`
	// PresentFiles had a file of their size at their path already, which was left.
	PresentFiles int64 `json:"present_files"`
	FailedFiles  int64 `json:"failed_files"`
	// Failures are 200 of the failed files at most, in order of path.
	Failures []Failure `json:"failures,omitempty"`
	// RestoredSnapshots and RestoredChangelogs are among the restored files, or in a dry
	// run the absent ones.
	RestoredSnapshots  int64 `json:"restored_snapshots,omitempty"`
	RestoredChangelogs int64 `json:"restored_changelogs,omitempty"`
	// FailedTables are those whose expiry could not be undone, in order of path.
	FailedTables []Failure `json:"failed_tables,omitempty"`
	// TornLines are the numbers of the lines of the log that held a torn record.
	TornLines []int `json:"torn_lines,omitempty"`
	// Incomplete says that the journal could not be read in full, so that more may
	// have been done than the counts say.
	Incomplete bool `json:"counts_incomplete,omitempty"`
}

// Failure is a file or a table that could not be restored.
type Failure struct {
	Path  string `json:"path"`
	Error string `json:"error"`
}

// Err describes the tables and files that could not be restored, or is nil.
func (r Result) Err() error {
	var errs []error
	for _, t := range r.FailedTables {
		errs = append(errs, fmt.Errorf("the expiry of %q was not undone: %s", t.Path, t.Error))
	}
	if len(r.Failures) > 0 {
		errs = append(errs, fmt.Errorf("%d of the files could not be restored; the first is %q: %s", r.FailedFiles, r.Failures[0].Path, r.Failures[0].Error))
	}
	return errors.Join(errs...)
}

// Run undoes a run, also one that was killed. Files that could not be restored
// are in the result and are no error: see [Result.Err].
func Run(ctx context.Context, config Config) (result Result, err error) {
	if err := config.Validate(); err != nil {
		return result, err
	}
	defer launch.Begin(&config.Runner)()
	log, _ := store.Canonical(config.Log)
	scopes := map[string]bool{}
	header, details, err := readLog(ctx, config.Runner, log, scopes)
	if err != nil {
		return result, err
	}
	if err := config.Runner.CheckPaths(details.Trash); err != nil {
		return result, err
	}
	config.Runner.Store = safeguard.Storage(details.Storage, config.Runner.Store)
	run, err := launch.Start(ctx, config.Runner, Job, map[string]any{"dry_run": config.DryRun, "log": log}, slices.Collect(maps.Keys(scopes)))
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, run.Close(ctx)) }()
	result = Result{Run: run.Env.Run, Undoes: header.Run, DryRun: config.DryRun, TornLines: header.TornLines}
	if config.Runner.AuditLog != "" {
		result.AuditLog = run.Env.Journal
	}
	expiry := header.Job == safeguard.ExpireJob
	p, s := beam.NewPipelineWithRoot()
	if err := restoring.Restore(s, run.Env, restoring.Params{Log: log, Trash: details.Trash, DryRun: config.DryRun, Expiry: expiry}); err != nil {
		return result, err
	}
	err = run.Execute(ctx, p)
	err = errors.Join(err, result.read(context.WithoutCancel(ctx), run.Journal, expiry))
	return result, err
}

// readLog checks that a log can be undone, and adds the roots that it names to scopes.
func readLog(ctx context.Context, runner runners.Options, log string, scopes map[string]bool) (header journal.Header, details audit.Details, err error) {
	st, err := launch.Env(runner).OpenStore(ctx)
	if err != nil {
		return header, details, err
	}
	header, err = journal.OpenInRun(st, log, runner.ID).Read(ctx, func(action string, line []byte) error {
		if action != audit.ScopePlanned {
			return nil
		}
		event, err := audit.ParseEvent(line)
		if err == nil {
			scopes[event.Scope] = true
		}
		return err
	})
	if err != nil {
		if _, planErr := plan.Read(ctx, st, log); planErr == nil {
			err = fmt.Errorf("%q is a plan; undo takes the audit log of the run that applied it", log)
		}
		return header, details, err
	}
	if !slices.Contains([]string{safeguard.CleanJob, safeguard.ApplyJob, safeguard.ExpireJob}, header.Job) {
		return header, details, refuseJob(log, header.Job)
	}
	if err := json.Unmarshal(header.Details, &details); err != nil {
		return header, details, fmt.Errorf("read the first line of the log %q: %w", log, err)
	}
	if details.DryRun {
		return header, details, fmt.Errorf("%q is the log of a dry run, which deleted nothing", log)
	} else if header.Job == safeguard.ExpireJob && details.Trash == "" {
		return header, details, field.Errorf("%q is the log of an expiry without {Trash}; snapshots come back only from a trash, where they can be checked first", log)
	}
	if trash, err := store.Canonical(details.Trash); details.Trash != "" && trash != details.Trash {
		return header, details, fmt.Errorf("the trash folder in the log %q: %w", log, cmp.Or(err, errors.New("it is not a full, plain path")))
	}
	// Files are moved out of this folder, so it must not be just any.
	if _, name := store.Split(details.Trash); details.Trash != "" && name != header.Run {
		return header, details, fmt.Errorf("the trash folder %q in the log %q is not named after its run, %q", details.Trash, log, header.Run)
	}
	return header, details, nil
}

func (r *Result) read(ctx context.Context, j *journal.Journal, expiry bool) error {
	err := audit.EachOutcome(ctx, j, []string{audit.NotRestored, audit.WouldRestore, audit.Present, audit.Restored}, func(event audit.Event) error {
		if back := event.Action == audit.Restored || event.Action == audit.WouldRestore; back && event.Kind == sweep.KindSnapshot {
			r.RestoredSnapshots++
		} else if back && event.Kind == sweep.KindChangelog {
			r.RestoredChangelogs++
		}
		switch event.Action {
		case audit.Restored:
			r.RestoredFiles++
			r.RestoredBytes += event.Size
		case audit.WouldRestore:
			r.AbsentFiles++
			r.AbsentBytes += event.Size
		case audit.Present:
			r.PresentFiles++
		default:
			if r.FailedFiles++; len(r.Failures) < maxFailures {
				r.Failures = append(r.Failures, Failure{event.Path, event.Reason})
			}
		}
		return nil
	})
	if err == nil && expiry {
		err = r.readTables(ctx, j)
	}
	r.Incomplete = err != nil
	slices.SortFunc(r.Failures, func(a, b Failure) int { return strings.Compare(a.Path, b.Path) })
	return err
}

// readTables takes each table's last outcome, since a bundle may have run twice.
func (r *Result) readTables(ctx context.Context, j *journal.Journal) error {
	reasons := map[string]string{}
	_, err := j.Read(ctx, func(action string, line []byte) error {
		if action != audit.ScopeFinished {
			return nil
		}
		event, err := audit.ParseEvent(line)
		if err == nil && event.Report != nil {
			reasons[event.Scope] = event.Report.Reason
		}
		return err
	})
	for _, path := range slices.Sorted(maps.Keys(reasons)) {
		if reasons[path] != "" {
			r.FailedTables = append(r.FailedTables, Failure{path, reasons[path]})
		}
	}
	return err
}
