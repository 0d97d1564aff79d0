package perform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/duties"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/journal"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/performing"
)

// This file frees the files of the tags that a run deleted, by an expiry that takes nothing else.

func init() {
	beam.RegisterDoFn(&freeFn{})
	beam.RegisterFunction(tableOfFn)
}

const (
	// shownFreedFiles bounds the files that a result names. The journal has all.
	shownFreedFiles = 200
	noteFilesLeft   = "files_left"
	filesLeft       = "the files of its deleted tags were not all freed; remove_orphan_files takes the rest"
)

// freesFiles is false for a rollback, which deletes tags too and leaves their files.
func freesFiles(all []action.Action) bool {
	has := func(names ...string) bool {
		return slices.ContainsFunc(all, func(a action.Action) bool { return slices.Contains(names, a.Name()) })
	}
	return has(action.DeleteTag{}.Name(), action.ExpireTags{}.Name(), action.CreateAutomaticTags{}.Name(), action.TriggerTagAutomaticCreation{}.Name()) && !has(action.RollbackTo{}.Name())
}

// freeing returns the expiry, and those of some tables that it is for.
func freeing(ctx context.Context, log *journal.Journal, tables []catalog.Table, branch string) ([]catalog.Table, expire.Params, error) {
	edits, err := actions.TagEdits(ctx, log)
	tables = slices.DeleteFunc(slices.Clone(tables), func(t catalog.Table) bool { return !actions.DeletesTag(edits[t.Path]) })
	return tables, expire.Params{Branch: branch, Retention: retention.Overrides{Keep: duties.KeepAll}, DeletedTags: edits, MaxFiles: shownFreedFiles}, err
}

// free follows the actions, and passes on their error. A rerun would find the tags gone, so
// each table whose files are left gets a note.
func (r *Result) free(ctx context.Context, run *runners.Run, tables []catalog.Table, branch string, err error) error {
	var params expire.Params
	if err == nil {
		tables, params, err = freeing(ctx, run.Journal, tables, branch)
	}
	if params.DryRun = r.DryRun; err == nil && len(tables) > 0 {
		r.Expiry = new(expire.Result)
		*r.Expiry, err = expire.During(ctx, run, tables, params)
	}
	freed := map[string]bool{}
	if r.Expiry != nil {
		for _, t := range r.Expiry.Tables {
			freed[t.Path] = t.Err() == nil
		}
	}
	for i, t := range r.Tables {
		if actions.DeletesTag(t.Edits) && !freed[t.Path] && !r.DryRun {
			r.Tables[i].Notes = append(t.Notes, sweep.Note{Code: noteFilesLeft, Message: filesLeft})
		}
	}
	return err
}

// freeingErr describes each table whose files the expiry did not all free.
func freeingErr(expiry *expire.Result) error {
	var errs []error
	for i := 0; expiry != nil && i < len(expiry.Tables); i++ {
		if t := expiry.Tables[i]; t.Err() != nil {
			errs = append(errs, fmt.Errorf("table %q: %s: %s", t.Name, cmp.Or(t.Reason, "the expiry is "+string(t.Status)), filesLeft))
		}
	}
	return errors.Join(errs...)
}

// addFreeing is for a job whose launcher has gone by the time that the tags are deleted.
func addFreeing(s beam.Scope, env transforms.Env, reports beam.PCollection, params performing.Params) {
	s = s.Scope("perform.Free")
	beam.ParDo0(s, &freeFn{Env: env, Branch: params.Branch, DryRun: params.DryRun}, beam.Impulse(s), beam.SideInput{Input: beam.ParDo(s, tableOfFn, reports)})
}

func tableOfFn(r action.Report) catalog.Table { return catalog.Table{Name: r.Name, Path: r.Path} }

type freeFn struct {
	Env    transforms.Env
	Branch string
	DryRun bool
}

// ProcessElement starts once its side input is ready, which is when every table's actions have ended.
func (fn *freeFn) ProcessElement(ctx context.Context, _ []byte, next func(*catalog.Table) bool) error {
	var tables []catalog.Table
	for t := (catalog.Table{}); next(&t); {
		tables = append(tables, t)
	}
	log, err := fn.Env.OpenJournal(ctx)
	if err != nil {
		return err
	}
	tables, params, err := freeing(ctx, log, tables, fn.Branch)
	params.DryRun = fn.DryRun
	for i := 0; i < len(tables) && err == nil; i++ {
		var result expire.Table
		if result, err = expire.Inline(ctx, fn.Env, tables[i], params); result.Err() != nil {
			slog.Warn(filesLeft, "table", result.Name, "status", result.Status, "reason", result.Reason)
		}
	}
	return err
}
