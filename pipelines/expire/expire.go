// Package expire removes the old snapshots of Paimon tables, and the files that
// only they need.
//
// It retains the snapshots that Paimon does, a streaming writer's last one if only
// dredge's commits would expire it, and one on which an automatic tag is due. It spares whatever any branch, tag,
// changelog or consumer still needs. Writers may keep committing. A run may be
// stopped at any point, and the next one finishes its work.
package expire

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/io/audit"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/internal/launch"
	"github.com/lakedredge/dredge/pipelines/internal/safeguard"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/antijoin"
	"github.com/lakedredge/dredge/transforms/deletion"
	"github.com/lakedredge/dredge/transforms/listing"
	"github.com/lakedredge/dredge/transforms/scopes"
	"github.com/lakedredge/dredge/transforms/usedfiles"
)

// Job is this job's name in audit logs.
const Job = safeguard.ExpireJob

// Params say what expires. The zero value applies each table's own retention to
// its main branch.
type Params struct {
	// Branch is the one whose history expires. What any branch needs is kept.
	Branch string
	// Retention replaces the tables' own settings. Its Keep chooses among snapshots,
	// changelogs and consumers.
	Retention retention.Overrides
	// DryRun makes and reports the plan, and changes nothing.
	DryRun bool
	// PendingCommits counts, by a table's path, the commits that a real run would
	// have made first. Only a dry run heeds it.
	PendingCommits map[string]int
	// DeletedTags has, by a table's path, the edits that deleted tags of the branch: a
	// report's Edits will do, since other kinds are passed over. The files that only those
	// tags needed go too. A dry run takes the edits for made, also those that create tags.
	DeletedTags map[string][]action.Edit
	// MaxFiles bounds Result.Files. Zero means no bound.
	MaxFiles int

	// cleaner is the trash, in a run that has one.
	cleaner deletion.CleanerRef
}

// Uses reports whether a table option has an effect in Params.Retention.
func Uses(option string) bool { return retention.Uses(option) || paimon.ShapesLayout(option) }

// UnusedOptions returns the keys of Retention.Options that have no effect, in order.
func (p Params) UnusedOptions() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.Retention.Options)), Uses)
}

// Config describes one expiry. Only Tables is required.
type Config struct {
	Tables catalog.Selection
	Params
	// Trash is a folder, on any store, that the files are moved to, so that package undo
	// can bring the snapshots back. By default it also takes the audit log.
	Trash string
	// BeforeDeleting, if set, is told whether a real run can be undone.
	BeforeDeleting func(audit.Undo)
	Runner         runners.Options
}

func (c Config) safeguards() safeguard.Settings {
	return safeguard.Settings{Expiry: true, OlderThan: c.Retention.OlderThan, DryRun: c.DryRun, Trash: c.Trash, BeforeDeleting: c.BeforeDeleting, Runner: c.Runner}
}

// Validate returns the first fault that shows without any connection, or nil.
func (c Config) Validate() error {
	return cmp.Or(c.Tables.Validate(), c.Runner.Validate(), c.Runner.CheckPaths(c.Tables.Location()), c.Retention.Validate(), c.safeguards().Validate())
}

// Run expires snapshots of the configured tables. Tables that were refused, and
// files that could not be deleted, are in the result and are no error: see
// [Result.Err]. After an interrupt or a failure the result says what had been
// done by then.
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
	settings := config.safeguards()
	settings.Guarded = launch.Folders(choice.Tables)
	run, err := safeguard.Start(ctx, settings, nil)
	if err != nil {
		return Result{}, err
	}
	launch.WarnOfDurations(config.Retention.Options)
	config.cleaner = run.Deletion.Cleaner
	result, err = During(ctx, run.Run, choice.Tables, config.Params)
	for _, s := range choice.Skipped {
		skipped := scopes.Expiry{Scope: sweep.Scope{Name: s.String(), Root: s.Path}, Status: sweep.Skipped, Reason: s.Reason}
		if result.Tables != nil {
			result.Tables = append(result.Tables, newTable(skipped, config.Branch, sweep.Report{}, nil))
		}
	}
	result.AuditLog, result.Trash, result.Undo = run.AuditLog, run.Trash, run.Undo
	return result, errors.Join(err, run.Close(ctx))
}

// During is [Run] as part of another job, such as a compaction after its commits.
// It uses that run's storage and journal, so call it once for a run, while no
// other pipeline of the run is executing. For a table where nothing is due it
// makes a few requests, and if that holds for all it launches no pipeline.
func During(ctx context.Context, run *runners.Run, tables []catalog.Table, params Params) (Result, error) {
	result := Result{Run: run.Env.Run, DryRun: params.DryRun}
	expiries, err := params.decide(ctx, run.Env, tables...)
	if err != nil {
		return result, err
	}
	var due []sweep.Scope
	for _, e := range expiries {
		if !launch.Scheduled(run.Options()) {
			launch.WarnOfDurations(e.OwnOptions, "table", e.Scope.Name)
		}
		if !e.Plan.Empty() {
			due = append(due, e.Scope)
		}
	}
	if len(due) > 0 || run.Options().Detaches() { // whoever asked for a job expects one
		p, s := beam.NewPipelineWithRoot()
		if _, err := build(s, run.Env, due, params); err != nil {
			return result, err
		}
		err = run.Execute(ctx, p)
	}
	query := audit.Query{Scopes: due, MaxFiles: params.MaxFiles, DryRun: params.DryRun}
	return result, errors.Join(err, result.read(context.WithoutCancel(ctx), run, query, expiries, params.Branch))
}

// build returns a PCollection<sweep.Report>.
func build(s beam.Scope, env transforms.Env, due []sweep.Scope, params Params) (none beam.PCollection, err error) {
	reached, err := listing.List(s, env, beam.CreateList(s, due))
	if err != nil {
		return none, err
	}
	live, err := usedfiles.Collect(s, reached, usedfiles.Params{Mode: sweep.Live})
	if err != nil {
		return none, err
	}
	plan, err := antijoin.Subtract(s, reached, live)
	if err != nil {
		return none, err
	}
	return deletion.Delete(s, plan, deletion.Params{DryRun: params.DryRun, Cleaner: params.cleaner})
}

func (p Params) decide(ctx context.Context, env transforms.Env, tables ...catalog.Table) ([]scopes.Expiry, error) {
	params := scopes.ExpiryParams{Branch: p.Branch, Overrides: p.Retention}
	if p.DryRun {
		params.PendingCommits, params.PendingTags = p.PendingCommits, p.DeletedTags
	} else {
		params.DeletedTags = p.DeletedTags
	}
	expiries, err := scopes.PaimonExpiry(ctx, env, tables, params)
	warnOfWriters(expiries)
	warnOfOverriddenTags(expiries)
	return expiries, err
}
