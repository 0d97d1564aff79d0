package maintain

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/upkeep"
	"github.com/lakedredge/dredge/pipelines/internal/launch"
	"github.com/lakedredge/dredge/runners"
)

// manner says where a pipeline runs, and whether its journal is kept.
type manner int

const (
	audited manner = iota
	unaudited
	// inLauncher is unaudited, and on Direct whatever the runner is.
	inLauncher
)

// launch gives run the options of a new run on some tables. Those in this process share
// the launcher's rate limit and connections.
func (m *maintainer) launch(batch []*subject, neighbours []catalog.Table, how manner, run func(runners.Options) error) error {
	runner := m.config.Runner
	switch how {
	case inLauncher:
		runner = runners.Options{Store: runner.Store, Parallelism: runner.Parallelism}
	case unaudited:
		if runner.OnCluster() && runner.Dataflow.StagingLocation == "" { // Workers need some place for the journal.
			runner.Cluster.TempLocation = cmp.Or(runner.Cluster.TempLocation, runner.AuditLog)
		}
		runner.AuditLog = ""
	}
	runner.ID = runners.NewID()
	defer launch.Begin(&runner)()
	defer m.board.track(runner.ID)()
	if !runner.OnCluster() {
		runstate.Within(runner.ID, m.env.Run)
	}
	choice := catalog.Choice{LeftOut: neighbours}
	for _, s := range batch {
		choice.Tables = append(choice.Tables, s.Table)
	}
	launch.Schedule(runner, choice)
	err := par.Recover(func() error { return run(runner) })
	if _, detached := errors.AsType[*runners.Detached](err); detached {
		// Nobody would stop that job, or learn what it does.
		m.board.locked(func() { m.board.detached = err })
		m.abort(err)
	}
	return err
}

// outcome is what a run did in one table.
type outcome struct {
	subject *subject
	work    upkeep.Work
	err     error
	// changed says that it did something, and again that another run may do more.
	changed, again bool
	// stuck says why it did nothing, if that is known.
	stuck string
}

// outcomes are by path.
type outcomes map[string]*outcome

func (all outcomes) of(path string) (*outcome, *subject) { return all[path], all[path].subject }

// runJob launches a job on some tables, and notes the outcomes that run fills in.
func (m *maintainer) runJob(ctx context.Context, job upkeep.Job, batch []*subject, neighbours []catalog.Table, run func(runners.Options, outcomes) error) {
	if len(batch) == 0 || ctx.Err() != nil {
		return
	}
	all, how, started := outcomes{}, audited, time.Now()
	for _, s := range batch {
		all[s.Path] = &outcome{subject: s}
	}
	if job == upkeep.Check {
		how = unaudited
	}
	err := m.launch(batch, neighbours, how, func(runner runners.Options) error { return run(runner, all) })
	for _, s := range batch {
		o := all[s.Path]
		if o.err = cmp.Or(err, o.err); ctx.Err() == nil {
			s.settle(job, o)
		} else if o.err = nil; o.work == (upkeep.Work{}) {
			continue // An interrupt is no failure of the table's.
		}
		m.record(s, upkeep.Run{Job: job, Started: started, Ended: time.Now(), Work: o.work, Error: s.task(job).running.err})
	}
}

// settle says when a job may run again. One that had work and could do none backs off
// like one that failed.
func (s *subject) settle(job upkeep.Job, o *outcome) {
	t, now := s.task(job), time.Now()
	s.turn.changed, s.turn.again = s.turn.changed || o.changed && !s.dryRun, o.again && o.changed && o.err == nil
	t.wanted, t.stuck = t.wanted && o.err != nil, ""
	switch {
	case o.err != nil:
		t.running.after(o.err, now, s.pace.LookEvery)
	case o.changed || s.dryRun || t.what == "":
		t.running, t.since = retry{}, now
	default:
		if t.running.postpone(now, s.pace.LookEvery); o.stuck != "" {
			t.stuck, t.running.notBefore = o.stuck, now.Add(s.pace.RevisitEvery)
		}
	}
}

// keptRuns is how many a table's row has.
const keptRuns = 10

func (m *maintainer) record(s *subject, run upkeep.Run) {
	run.Error = store.Redact(run.Error)
	s.report.Work.Add(run.Work)
	s.report.Runs = slices.Concat([]upkeep.Run{run}, s.report.Runs[:min(len(s.report.Runs), keptRuns-1)])
	m.board.count(run)
	m.board.show(s)
	if !m.watching || run.Work == (upkeep.Work{}) {
		return
	}
	attrs := []any{"table", s.String(), "job", run.Job, "took", run.Ended.Sub(run.Started).Round(time.Millisecond)}
	for field, count := range reflect.ValueOf(run.Work).Fields() {
		if count.Int() != 0 {
			attrs = append(attrs, field.Tag.Get("json"), count.Int())
		}
	}
	slog.Info("ran a job", attrs...)
}
