// Package maintain keeps the tables of a warehouse healthy: in one pass with [Run], or
// for as long as it is left running with [Watch].
//
// It only schedules. It finds what is due in each table, and launches the pipelines that
// do it, in this order: compaction, the duties on tags and partitions, expiry, and orphan
// removal. A check precedes any that deletes, and a damaged table is left alone. The first
// three are only for tables whose writers leave them to a dedicated job, unless a rule asks.
//
// It keeps no state but the tables. So it may be stopped at any point, and several may run at once.
package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/localzone"
	"github.com/lakedredge/dredge/internal/metrics"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/internal/rules"
	"github.com/lakedredge/dredge/internal/statuspage"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/upkeep"
	"github.com/lakedredge/dredge/pipelines/internal/launch"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms"
)

// Config describes the maintenance of some tables. Only Tables is required.
type Config struct {
	// Tables are treated alike, however few: none counts as named by the user.
	Tables catalog.Selection
	Policy Policy
	// Guard is what keeps other writers from overwriting our snapshots. If an object store
	// has none, the work that commits is reported as due, and the rest is done.
	Guard commit.Guard
	// TimeZone is that of the tables' writers: see [action.LoadZone]. By default it is the
	// policy's, or else this process's.
	TimeZone string
	// DryRun reports all that is due, and changes nothing. It is only for [Run].
	DryRun bool
	// Listener, if set, serves the status page, /metrics and /healthz. It is closed at the end.
	Listener net.Listener
	// Runner is for each pipeline, and its rate limit for all together. Its AuditLog is a
	// folder, with a file for each pipeline that had work. Prism is taken for Direct.
	Runner runners.Options
}

// Policy is the rules, windows and limits of a configuration file. The zero value is
// that of an empty one.
type Policy struct{ file *rules.File }

// ParsePolicy reads the YAML that docs/maintain.md describes. An error names its line.
func ParsePolicy(data []byte) (Policy, error) {
	file, err := rules.Parse(data)
	if err != nil {
		return Policy{}, err
	}
	return Policy{file}, nil
}

// MergesAtOnce returns how many merges the policy lets a process run, each with its own
// memory, or 0 if it does not say.
func (p Policy) MergesAtOnce() int { return p.rules().MergesAtOnce }

func (p Policy) rules() *rules.File { return cmp.Or(p.file, rules.Empty()) }

// Validate returns the first fault that shows without any connection, or nil.
func (c Config) Validate() error {
	zone := cmp.Or(c.TimeZone, c.Policy.rules().TimeZone)
	_, zoneErr := action.LoadZone(zone)
	r := c.Runner
	if err := cmp.Or(c.Tables.Validate(), r.Validate(), c.Guard.Validate(), zoneErr, r.CheckPaths(c.Tables.Location())); err != nil {
		return err
	}
	switch info, err := os.Stat(r.AuditLog); {
	case r.Detaches() || r.Cluster.Attach || r.Dataflow.Update:
		return field.Error("maintenance launches many jobs and waits for each, so {Cluster.Async}, {Cluster.Attach}, {Dataflow.Update} and {Dataflow.TemplateLocation} cannot be used")
	case r.OnCluster() && cmp.Or(zone, localzone.Name()) == "":
		return field.Error("this machine's time zone has no name that workers could be given; set {TimeZone}")
	case err == nil && !info.IsDir():
		return field.Errorf("{AuditLog} %q is a file; name a folder, since each job gets a file of its own", r.AuditLog)
	}
	return nil
}

// Run does what is due in each table, until nothing is left. Tables that are damaged or
// failing are in the report and are no error: see [upkeep.Report.Err]. After an interrupt
// the report says what had been done by then. Its Tables are nil if none could be listed.
func Run(ctx context.Context, config Config) (upkeep.Report, error) {
	report, err := maintain(ctx, config, false)
	return report, cmp.Or(err, ctx.Err())
}

// Watch is [Run] until ctx ends, which is no error. It takes up new tables, and runs orphan
// removal and checks on their own schedules. Once the tables have been listed, no failure
// of the store or the catalog ends it.
func Watch(ctx context.Context, config Config) (upkeep.Report, error) {
	report, err := maintain(ctx, config, true)
	if _, detached := errors.AsType[*runners.Detached](err); ctx.Err() != nil && !detached {
		err = nil
	}
	return report, err
}

// maintainer is what the work on all tables shares. It is safe for concurrent use.
type maintainer struct {
	config   Config
	rules    *rules.File
	watching bool
	zone     *time.Location
	// env and store are the launcher's own.
	env   transforms.Env
	store store.Store
	// guard has taken up the catalog's lock, and unguarded says why it allows no commit.
	guard     commit.Guard
	unguarded error

	board      *board
	neighbours neighbours
	// abort ends the maintenance for a fault that is no single table's.
	abort context.CancelCauseFunc
}

func maintain(ctx context.Context, config Config, watching bool) (_ upkeep.Report, err error) {
	if config.Listener != nil {
		defer func() { _ = config.Listener.Close() }()
	}
	m := &maintainer{config: config, rules: config.Policy.rules(), watching: watching}
	m.config.Runner.Store = config.Tables.Storage(config.Runner.Store)
	if err := m.config.Validate(); err != nil {
		return upkeep.Report{}, err
	} else if watching && config.DryRun {
		return upkeep.Report{}, field.Error("{DryRun} is for one pass; a watch would find the same work again and again")
	}
	defer launch.Begin(&m.config.Runner)()
	if err := m.prepare(ctx); err != nil {
		return upkeep.Report{}, err
	}
	ctx, m.abort = context.WithCancelCause(ctx)
	defer m.abort(nil)
	if config.Listener != nil {
		page := statuspage.Handler(func() upkeep.Report { return m.board.status(ctx).Report })
		defer metrics.ServeUpkeep(config.Listener, page, func() metrics.Upkeep { return m.board.status(ctx) })()
	}
	err = newScheduler(m).run(ctx)
	status := m.board.status(ctx)
	status.Watching = false
	return status.Report, cmp.Or(m.board.detachedJob(), err)
}

func (m *maintainer) prepare(ctx context.Context) (err error) {
	c, r := &m.config, &m.config.Runner
	c.TimeZone = cmp.Or(c.TimeZone, m.rules.TimeZone)
	m.zone, _ = action.LoadZone(c.TimeZone) // Validate has checked it.
	if r.Runner == runners.Prism {
		r.Runner = runners.Direct // Prism keeps something of each job for good.
	}
	if r.AuditLog != "" {
		r.AuditLog = strings.TrimSuffix(r.AuditLog, "/") + "/"
	}
	if r.Store.OpsPerSecond = cmp.Or(r.Store.OpsPerSecond, m.rules.RequestsPerSecond); r.OnCluster() {
		// One job runs at a time, and has half. The launcher goes on looking with the rest.
		r.Store.OpsPerSecond = max(r.Store.OpsPerSecond/2, min(r.Store.OpsPerSecond, 1))
	}
	if m.guard, err = launch.Guard(c.Guard, c.Tables); errors.Is(err, commit.ErrUnguarded) {
		m.unguarded = err
	} else if err != nil {
		return err
	}
	runners.Init()
	progress.Reset(r.ID)
	m.env = launch.Env(*r)
	m.board = newBoard(upkeep.Report{
		Warehouse: store.Redact(c.Tables.Path + c.Tables.Warehouse), DryRun: c.DryRun, Watching: m.watching, Started: time.Now(),
	})
	if m.store, err = m.env.OpenStore(ctx); err != nil {
		return fmt.Errorf("maintain %q: %w", m.board.report.Warehouse, err)
	}
	return nil
}

// whyNoCommit is empty if the table's snapshots are guarded.
func (m *maintainer) whyNoCommit(t catalog.Table) string {
	if cmp.Or(m.unguarded, m.guard.Allows(t.Path)) == nil {
		return ""
	} else if root, _ := store.Canonical(m.config.Tables.Location()); m.unguarded != nil && m.guard.Allows(root) == nil {
		return m.unguarded.Error() // The settings ask for a lock that the store does not need.
	}
	return field.Text("a commit to an object store needs {Guard.Kind}, or a catalog's lock")
}
