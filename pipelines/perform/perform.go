// Package perform runs the maintenance actions of model/action, which read no rows:
// on partitions, tags, consumers and manifests, and the repairs of a damaged table.
//
// A table that is refused stops no other. A run may be stopped at any point, and the
// same one again finishes its work.
package perform

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/localzone"
	"github.com/lakedredge/dredge/io/audit"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/pipelines/internal/launch"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms/performing"
)

// Config describes one run. It needs Tables and Actions.
type Config struct {
	Tables catalog.Selection
	performing.Params
	Runner runners.Options
}

// Validate returns the first fault that shows without any connection, or nil.
func (c Config) Validate() error {
	return cmp.Or(c.Tables.Validate(), c.Params.Validate(), c.Runner.Validate(), c.Runner.CheckPaths(c.Tables.Location()))
}

// Result is what a run did, as its journal has it. Its JSON form is the command's output.
type Result struct {
	Run    string `json:"run"`
	DryRun bool   `json:"dry_run"`
	// AuditLog is the journal's path, if it was kept.
	AuditLog string `json:"audit_log,omitempty"`
	// WouldRefuse says, in a dry run, why a real one with the same settings would not start.
	WouldRefuse string `json:"would_refuse,omitempty"`
	// TimeZone is the one that times were read in. It is empty if that has no name.
	TimeZone string `json:"time_zone,omitempty"`
	// Incomplete says that the journal could not be read in full, so that more may
	// have been done than Tables say.
	Incomplete bool `json:"counts_incomplete,omitempty"`
	// Tables is nil if the run failed before it looked at any.
	Tables []action.Report `json:"tables"`
	// Expiry freed the files of the deleted tags. It is nil if none was deleted.
	Expiry *expire.Result `json:"expiry,omitempty"`
}

// Err describes each table that was not done in full, or is nil.
func (r Result) Err() error {
	var errs []error
	for _, t := range r.Tables {
		errs = append(errs, t.Err())
	}
	return errors.Join(append(errs, freeingErr(r.Expiry))...)
}

// Run does the actions to the configured tables. Tables that were refused are in the
// result and are no error: see [Result.Err]. After an interrupt or a failure the result
// says what had been done by then. The job's name in audit logs is the first action's.
func Run(ctx context.Context, config Config) (result Result, err error) {
	config.Runner.Store = config.Tables.Storage(config.Runner.Store)
	if err := config.Validate(); err != nil {
		return Result{}, err
	}
	defer launch.Begin(&config.Runner)()
	_, choice, err := launch.Tables(ctx, config.Runner, config.Tables)
	if err != nil {
		return Result{}, err
	}
	if err := config.checkRollback(); err != nil {
		return Result{}, err
	}
	var unguarded error
	if slices.ContainsFunc(config.Actions, func(a action.Action) bool { _, ok := a.(action.Committing); return ok }) {
		if config.Guard, unguarded = launch.Guard(config.Guard, config.Tables); unguarded != nil && !config.DryRun {
			return Result{}, unguarded
		}
	}
	launch.WarnOfDurations(config.TableOptions)
	run, err := launch.Start(ctx, config.Runner, config.Actions[0].Name(), audit.Details{DryRun: config.DryRun}, launch.Folders(choice.Tables))
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, run.Close(ctx)) }()
	frees := freesFiles(config.Actions)
	result, err = execute(ctx, run, choice.Tables, config.Params, frees && config.Runner.Detaches())
	if frees {
		err = result.free(ctx, run, choice.Tables, config.Branch, err)
	}
	for _, s := range choice.Skipped {
		result.Tables = append(result.Tables, action.Report{
			Name: s.String(), Path: s.Path, Branch: cmp.Or(config.Branch, table.MainBranch), Status: sweep.Skipped, Reason: s.Reason, Edits: []action.Edit{},
		})
	}
	if unguarded != nil {
		result.WouldRefuse = unguarded.Error()
	}
	if config.Runner.AuditLog != "" {
		result.AuditLog = run.Env.Journal
	}
	// What is an expected skip among many tables is a failure for the one that was named.
	if config.Tables.NamesOneTable() && !launch.Scheduled(config.Runner) && len(result.Tables) == 1 && result.Tables[0].Status == sweep.Skipped {
		result.Tables[0].Status = sweep.Refused
	}
	return result, err
}

// During is [Run] as part of another job. It uses that run's storage and journal, so
// call it once for a run, while no other pipeline of the run is executing. It does not
// free the files of deleted tags: pass their edits to that job's expiry, in [expire.Params].
func During(ctx context.Context, run *runners.Run, tables []catalog.Table, params performing.Params) (Result, error) {
	return execute(ctx, run, tables, params, false)
}

func execute(ctx context.Context, run *runners.Run, tables []catalog.Table, params performing.Params, freesInJob bool) (result Result, err error) {
	if params.TimeZone = cmp.Or(params.TimeZone, localzone.Name()); params.Now.IsZero() {
		params.Now = time.Now()
	}
	result = Result{Run: run.Env.Run, DryRun: params.DryRun, TimeZone: params.TimeZone}
	p, s := beam.NewPipelineWithRoot()
	reports, err := performing.Perform(s, run.Env, beam.CreateList(s, tables), params)
	if err != nil {
		return result, err
	} else if freesInJob {
		addFreeing(s, run.Env, reports, params)
	}
	err = run.Execute(ctx, p)
	var readErr error
	result.Tables, readErr = actions.Reports(context.WithoutCancel(ctx), run.Journal, tables, params.Branch)
	result.Incomplete = readErr != nil
	return result, errors.Join(err, readErr)
}
