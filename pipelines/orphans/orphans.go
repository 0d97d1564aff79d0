// Package orphans removes the files of Paimon tables that nothing references.
//
// It lists a table, then reads every snapshot, tag and changelog of every branch,
// and deletes what is unreferenced, old, and named as Paimon names its files. A
// table whose references cannot all be read is refused, and the others go on.
// Writers may keep committing, and a run may be interrupted at any point.
package orphans

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/internal/formats/paimonfmt"
	"github.com/lakedredge/dredge/io/audit"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/plan"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/internal/launch"
	"github.com/lakedredge/dredge/pipelines/internal/safeguard"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms/deletion"
	"github.com/lakedredge/dredge/transforms/scopes"
)

// Job is this job's name in audit logs.
const Job = safeguard.CleanJob

// DefaultAge is how old an orphan must be unless Config.OlderThan says otherwise.
const DefaultAge = 24 * time.Hour

// Config describes one clean. Only Tables is required.
type Config struct {
	Tables catalog.Selection
	// TableOptions add to each table's own, for options that writers set per job,
	// such as data-file.prefix.
	TableOptions map[string]string

	// OlderThan is the instant that an orphan must be strictly older than.
	// sweep.ParseCutoff reads one from text.
	OlderThan time.Time
	// WriterTimeRetained is how long after a streaming writer's last commit the files
	// stay that its checkpoint could name, whatever their age. Zero means a week
	// unless OlderThan is set, and a negative value not at all.
	WriterTimeRetained time.Duration
	// AllowRecentCutoff accepts an OlderThan less than an hour ago.
	AllowRecentCutoff bool
	// DeleteUnrecognized also takes names that Paimon's writers do not produce.
	DeleteUnrecognized bool
	// CleanExternalPaths also cleans the roots in data-file.external-paths, unless
	// another table of the warehouse uses them.
	CleanExternalPaths bool
	// MaxDeleteFraction is the share of a table's files above which a plan of more
	// than 1,000 is not carried out. Zero means a half, and 1 lifts the limit.
	MaxDeleteFraction float64

	// DryRun makes and reports the plan, and changes nothing.
	DryRun bool
	// Plan, if set, is the URI of a new file to save the plan in, for package
	// apply. It implies DryRun.
	Plan string
	// Trash, if set, is the URI of a folder that files are moved to. The audit log
	// goes there too, unless Runner names one.
	Trash string
	// BeforeDeleting, if set, is told whether the run can be undone.
	BeforeDeleting func(audit.Undo)
	// Only holds the run to the files of a saved plan, whose tables replace
	// Tables. Package apply sets it.
	Only *plan.Plan
	// Cleaner replaces deletion with an action of the caller's.
	Cleaner deletion.CleanerRef
	// MaxFiles bounds Result.Files. Zero means no bound.
	MaxFiles int

	Runner runners.Options
}

// Validate returns the first fault that shows without any connection, or nil.
func (c Config) Validate() error {
	if err := c.Tables.Validate(); err != nil && c.Only == nil {
		return err
	}
	if err := errors.Join(c.Runner.Validate(), c.safeguards().Validate()); err != nil {
		return err
	}
	if err := c.Runner.CheckPaths(c.Tables.Location()); err != nil {
		return err
	}
	if !(c.MaxDeleteFraction >= 0 && c.MaxDeleteFraction <= 1) {
		return fmt.Errorf("the largest fraction to delete must be between 0 and 1, not %v", c.MaxDeleteFraction)
	}
	if c.OlderThan.IsZero() {
		return nil
	}
	return paimon.AgeFloor.Check(c.OlderThan, time.Now(), c.AllowRecentCutoff)
}

// Run cleans the configured tables. Tables that were refused, and files that
// could not be deleted, are in the result and are no error: see [Result.Err].
// After an interrupt or a failure the result says what had been done by then.
func Run(ctx context.Context, config Config) (result Result, err error) {
	return clean(ctx, config, build)
}

func clean(ctx context.Context, config Config, build func(beam.Scope, *safeguard.Run, []sweep.Scope, Config) error) (result Result, err error) {
	config.Runner.Store = config.tablesRead().Storage(config.Runner.Store)
	if err := config.Validate(); err != nil {
		return Result{}, err
	}
	config.resolveCutoff(time.Now())
	defer launch.Begin(&config.Runner)()
	config.DryRun = config.DryRun || config.Plan != ""
	result = Result{DryRun: config.DryRun, OlderThan: config.OlderThan, Run: config.Runner.ID}
	found, skipped, err := findScopes(ctx, config)
	if err != nil {
		return result, err
	}
	run, err := safeguard.Start(ctx, config.safeguards(), found)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, run.Close(ctx)) }()
	result.AuditLog, result.Trash, result.Undo = run.AuditLog, run.Trash, run.Undo
	p, s := beam.NewPipelineWithRoot()
	if err := build(s, run, found, config); err != nil {
		return result, err
	}
	err = run.Execute(ctx, p)
	err = errors.Join(err, result.Read(context.WithoutCancel(ctx), run.Run, audit.Query{Scopes: found, MaxFiles: config.MaxFiles, DryRun: config.DryRun}))
	if err == nil {
		result.Plan, err = run.SavePlan(ctx, config.planHeader(), result.Tables)
	}
	for _, s := range skipped {
		result.Tables = append(result.Tables, sweep.Report{Name: s.String(), Path: s.Path, Status: sweep.Skipped, Reason: s.Reason})
	}
	return result, err
}

func (c *Config) resolveCutoff(now time.Time) {
	if c.OlderThan.IsZero() {
		c.OlderThan, c.WriterTimeRetained = now.Add(-DefaultAge), cmp.Or(c.WriterTimeRetained, retention.DefaultWriterTimeRetained)
	}
}

func (c Config) scopeParams() scopes.PaimonParams {
	return scopes.PaimonParams{TableOptions: c.TableOptions, CleanExternalPaths: c.CleanExternalPaths, WriterTimeRetained: c.WriterTimeRetained}
}

func findScopes(ctx context.Context, config Config) (found []sweep.Scope, _ []catalog.Skip, err error) {
	env := launch.Env(config.Runner)
	if config.Only != nil {
		found, err = plannedScopes(ctx, env, config)
		return found, nil, err
	}
	st, choice, err := launch.Tables(ctx, config.Runner, config.Tables)
	if err != nil {
		return nil, nil, err
	}
	params := config.scopeParams()
	params.Neighbours, err = findNeighbours(ctx, st, config, choice)
	unlisted := errors.Is(err, errUnlisted)
	if err != nil && !unlisted {
		return nil, nil, err
	}
	params.CleanExternalPaths = params.CleanExternalPaths && !unlisted
	found, scopesErr := scopes.Paimon(ctx, env, choice.Tables, params)
	for i := 0; unlisted && i < len(found); i++ {
		found[i].Settings[paimonfmt.ExternalNote] = err.Error()
	}
	return found, choice.Skipped, scopesErr
}

func build(s beam.Scope, run *safeguard.Run, found []sweep.Scope, config Config) error {
	steps, err := find(s, run.Run, found, config, beam.PCollection{})
	if err != nil {
		return err
	}
	_, err = deletion.Delete(s, steps.Plan, run.Deletion)
	return err
}
