package actions

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/formats/paimonfmt"
	"github.com/lakedredge/dredge/internal/permit"
	"github.com/lakedredge/dredge/internal/waits"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/journal"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
)

// Work is the actions on one table. Its methods are not safe for concurrent use.
type Work struct {
	Setting
	Table  catalog.Table
	Branch *table.Table
	// Schema is the branch's newest, with the job's options.
	Schema *paimon.Schema
	// Now is in the job's zone.
	Now    time.Time
	DryRun bool
	// Report has the edits so far, so a dry run can allow for those of an earlier action.
	Report action.Report

	job        Job
	notes      sweep.Notes
	journalErr error
	// stopsAtEdit is set for [Job.FirstEdit].
	stopsAtEdit bool
	committer   *commit.Committer
	// examined says that the table has been looked at, and showed no damage.
	examined bool
}

func (w *Work) open(ctx context.Context) error {
	zone, err := action.LoadZone(w.job.Zone)
	if err != nil {
		return err
	} else if w.Table.Linked {
		return format.Skip(field.Text("it is a symbolic link; give its target as {Path}"))
	}
	w.Now = time.UnixMilli(cmp.Or(w.job.NowMillis, time.Now().UnixMilli())).In(zone)
	w.Branch = table.Open(w.Store, w.Table.Path).Branch(w.job.Branch)
	schema, err := w.Branch.LatestSchema(ctx)
	if errors.Is(err, table.ErrNoSchema) && w.Branch.BranchName() != table.MainBranch {
		return fmt.Errorf("it has no branch %q", w.job.Branch)
	} else if errors.Is(err, table.ErrNoSchema) {
		return paimonfmt.WhyNoSchema(ctx, w.Branch)
	} else if err != nil {
		return err
	}
	w.Schema = w.WithOptions(schema)
	return cmp.Or(paimonfmt.CheckType(schema), paimonfmt.CheckServed(w.Branch, w.Table.Served))
}

// WithOptions returns a copy of a schema with the job's options.
func (w *Work) WithOptions(schema *paimon.Schema) *paimon.Schema {
	changed := *schema
	changed.Options = maps.Clone(schema.Options)
	for key, value := range w.job.Options {
		if replaceable(key) {
			changed.Options[key] = value
		}
	}
	return &changed
}

// Target returns the table as package commit takes it.
func (w *Work) Target() compaction.Table {
	overrides := paimon.Options{"branch": w.job.Branch}
	maps.Copy(overrides, w.job.Options)
	return w.Table.Target(overrides)
}

// Committer returns one with the job's guard. It is the same each time, so that a
// later commit reads fewer manifests.
func (w *Work) Committer() (_ *commit.Committer, err error) {
	if w.committer == nil {
		w.committer, err = commit.New(w.Store, commit.Config{User: paimon.DredgeUserPrefix + w.Run, Guard: w.job.Guard, Workers: w.Workers})
	}
	return w.committer, err
}

// Notef tells the operator something about the table.
func (w *Work) Notef(code, message string, args ...any) {
	w.notes.Add(sweep.Note{Code: code, Message: store.Redact(fmt.Sprintf(message, args...))})
}

// Edit records some edits as planned, calls apply, and records those that apply says
// it made, also beside an error. It does not start once the run has been stopped. A dry
// run takes them all for made, and does not call apply.
func (w *Work) Edit(ctx context.Context, planned []action.Edit, apply func(context.Context) (made []action.Edit, _ error)) error {
	if len(planned) == 0 {
		return nil
	} else if err := w.refuseDamaged(ctx, planned); err != nil {
		return err
	}
	keepFirst := func(err error) error {
		w.journalErr = cmp.Or(w.journalErr, err)
		return err
	}
	if w.DryRun {
		if w.Report.Edits = append(w.Report.Edits, planned...); w.stopsAtEdit {
			return errFirstEdit
		}
		return keepFirst(journal.Append(ctx, w.Journal, editLines(wouldEdit, w.Table.Path, planned)...))
	}
	return permit.Act(ctx, func(ctx context.Context) error {
		if err := keepFirst(journal.Append(ctx, w.Journal, editLines(plannedEdit, w.Table.Path, planned)...)); err != nil {
			return err
		}
		made, err := apply(ctx)
		w.Report.Edits = append(w.Report.Edits, made...)
		return errors.Join(err, keepFirst(journal.AppendOutcome(ctx, w.Journal, editLines(madeEdit, w.Table.Path, made)...)))
	})
}

// refuseDamaged looks for damage before the first edit that gives data up, if the job asks for that.
func (w *Work) refuseDamaged(ctx context.Context, planned []action.Edit) error {
	givesUp := func(e action.Edit) bool { return e.Kind == action.EditDeleteTag || e.Kind == action.EditDropPartition }
	if !w.job.RefuseDamaged || w.examined || !slices.ContainsFunc(planned, givesUp) {
		return nil
	} else if err := paimonfmt.LookForDamage(ctx, w.Branch, w.Run, w.Workers); err != nil {
		return fmt.Errorf("no tag was deleted and no partition dropped, since it may have to be rolled back; dredge check shows what is whole: %w", err)
	}
	w.examined = true
	return nil
}

// EditEach is [Work.Edit] for edits that are made one after another, until one fails.
func (w *Work) EditEach(ctx context.Context, planned []action.Edit, apply func(context.Context, action.Edit) error) error {
	return w.Edit(ctx, planned, func(ctx context.Context) ([]action.Edit, error) {
		for i, edit := range planned {
			if err := ctx.Err(); err != nil {
				return planned[:i], err
			} else if err := apply(ctx, edit); err != nil {
				return planned[:i], err
			}
		}
		return planned, nil
	})
}

// Remove deletes a file, unless it has a version and has been written again. It
// takes a file that is gone for deleted, also if the reply was lost.
func (w *Work) Remove(ctx context.Context, file store.Target) error {
	err := w.Store.Delete(ctx, []store.Target{file})[0]
	if err == nil || errors.Is(err, store.ErrChanged) {
		return err
	}
	ctx, cancel := waits.WithGrace(ctx)
	defer cancel()
	if _, statErr := w.Store.Stat(ctx, file.Path); errors.Is(statErr, store.ErrNotFound) {
		return nil
	}
	return err
}

// Write writes a small file. It takes one that has the content for written, as it is
// after a reply that was lost.
func (w *Work) Write(ctx context.Context, path string, content []byte, mode store.WriteMode) error {
	err := w.Store.WriteFile(ctx, path, content, mode)
	if err == nil {
		return nil
	}
	ctx, cancel := waits.WithGrace(ctx)
	defer cancel()
	if found, readErr := w.Store.ReadFile(ctx, path, int64(len(content))); readErr == nil && bytes.Equal(found, content) {
		return nil
	}
	return err
}
