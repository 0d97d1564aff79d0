// Package performing carries out the actions of model/action on tables.
//
// Each edit is in the run's journal before it is made, and its outcome afterwards. An
// action takes what it finds done for success, so a bundle may run twice.
package performing

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/localzone"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/internal/lanes"
	"github.com/lakedredge/dredge/transforms/internal/parts"
	"github.com/lakedredge/dredge/transforms/internal/wire"
)

func init() {
	wire.Register[catalog.Table]()
	wire.Register[action.Report]()
	beam.RegisterDoFn(&laneFn{})
	beam.RegisterDoFn(&performFn{})
}

// tablesAtOnce bounds memory, as an action may hold the entries of many partitions.
const tablesAtOnce = 4

// Params configure Perform. Only Actions is required, and on an object store a Guard
// for those that commit.
type Params struct {
	// Actions are done to each table in this order, until one fails there.
	Actions []action.Action
	// Branch is main by default.
	Branch string
	// TableOptions replace each table's own, where [Uses] says so.
	TableOptions map[string]string
	// TimeZone is that of the tables' writers, which Paimon does not store: see
	// [action.LoadZone]. By default it is the zone of the process that builds the pipeline.
	TimeZone string
	// Now is the time that ages are judged by. By default it is when a table's turn comes.
	Now time.Time
	// Guard is what keeps other writers from overwriting our snapshots.
	Guard commit.Guard
	// DryRun records what would be done, and changes nothing.
	DryRun bool
	// PendingCommits counts, by a table's path, the compactions that a real run would have
	// committed first. Only a dry run heeds it, to foresee the tags that fall due on them.
	PendingCommits map[string]int
	// RefuseDamaged deletes no tag and drops no partition in a table whose metadata is
	// damaged. To tell, it reads all manifests before the first such edit.
	RefuseDamaged bool
}

// Uses reports whether a key of Params.TableOptions has any effect.
func Uses(key string) bool { return actions.Uses(key) }

// Validate returns the first fault that shows without any connection, or nil.
func (p Params) Validate() error {
	_, err := p.job()
	return err
}

func (p Params) job() (actions.Job, error) {
	job := actions.Job{Branch: p.Branch, Options: maps.Clone(p.TableOptions), Zone: cmp.Or(p.TimeZone, localzone.Name()), DryRun: p.DryRun, Guard: p.Guard}
	job.RefuseDamaged, job.PendingCommits = p.RefuseDamaged, p.PendingCommits
	// Any other could be a secret, and a DoFn's fields are visible in a job.
	maps.DeleteFunc(job.Options, func(key, _ string) bool { return !Uses(key) })
	if !p.Now.IsZero() {
		job.NowMillis = p.Now.UnixMilli()
	}
	if len(p.Actions) == 0 {
		return job, errors.New("no action is given")
	}
	_, zoneErr := action.LoadZone(job.Zone)
	var err error
	job.Calls, err = actions.Calls(p.Actions...)
	return job, cmp.Or(err, zoneErr, actions.CheckOptions(p.TableOptions), p.Guard.Validate())
}

// Perform does the actions to each table. A table that is refused stops no other.
//
// PCollection<catalog.Table> -> PCollection<action.Report>
func Perform(s beam.Scope, env transforms.Env, tables beam.PCollection, params Params) (beam.PCollection, error) {
	job, err := params.job()
	if err := cmp.Or(parts.Check[catalog.Table]("performing.Perform", env, tables), err); err != nil {
		return beam.PCollection{}, err
	} else if env.Journal == "" {
		return beam.PCollection{}, errors.New("performing.Perform: the Env has no journal, and nothing is changed without a record")
	} else if job.Zone == "" && env.Control != "" {
		return beam.PCollection{}, field.Error("this machine's time zone has no name that workers could be given; set {TimeZone}")
	}
	s = s.Scope("performing.Perform")
	reports := beam.ParDo(s, &performFn{Env: env, Job: job}, beam.GroupByKey(s, beam.ParDo(s, &laneFn{Env: env}, tables)))
	lanes.Sink(s, reports)
	return reports, nil
}

// Inline is [Perform] for one table, in the calling process. It is for a DoFn, which
// must have been given its launcher's TimeZone.
func Inline(ctx context.Context, env transforms.Env, t catalog.Table, params Params) (action.Report, error) {
	job, err := params.job()
	if err != nil {
		return action.Report{}, err
	}
	setting, err := open(ctx, env)
	if err != nil {
		return action.Report{}, err
	}
	return job.Perform(ctx, setting, t)
}

func open(ctx context.Context, env transforms.Env) (s actions.Setting, err error) {
	s = actions.Setting{Run: env.Run, Workers: env.Workers()}
	if s.Store, err = lanes.OpenStore(ctx, env); err == nil {
		s.Journal, err = env.OpenJournal(ctx)
	}
	return s, err
}

type laneFn struct{ Env transforms.Env }

func (fn *laneFn) ProcessElement(t catalog.Table) (int, catalog.Table) {
	return lanes.Of(fn.Env, t.Path), t
}

type performFn struct {
	Env transforms.Env
	Job actions.Job
}

func (fn *performFn) ProcessElement(ctx context.Context, _ int, next func(*catalog.Table) bool, emit func(action.Report)) error {
	setting, err := open(ctx, fn.Env)
	if err != nil {
		return err
	}
	tables := lanes.Distinct(next, func(t catalog.Table) string { return t.Path })
	return lanes.Each(ctx, fn.Env, min(tablesAtOnce, fn.Env.Workers()), lanes.Values(tables), func(ctx context.Context, t catalog.Table, post lanes.Post) error {
		report, err := fn.Job.Perform(ctx, setting, t)
		if err == nil {
			post(func() { emit(report) })
		}
		return err
	})
}
