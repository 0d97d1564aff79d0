// Package runners launches dredge's pipelines, and pipelines built from its
// transforms. Beam's global flags and the quirks of its runners end here.
//
// A program calls [Init] first. For each job it then calls [Start], builds a
// pipeline with the run's Env, and calls [Run.Execute] and [Run.Close].
//
// On a cluster the program is its own worker: the running executable is uploaded,
// and there [Init] does not return. So register every DoFn in an init function.
package runners

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/direct" //nolint:staticcheck // deprecated, but it starts at once and opens no socket

	"github.com/lakedredge/dredge/internal/permit"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/internal/scratch"
	"github.com/lakedredge/dredge/io/journal"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/transforms"
)

// The runners.
const (
	// Direct runs a batch pipeline in this process, and opens no socket.
	Direct = "direct"
	// Prism runs a batch or streaming pipeline in this process, over loopback. It keeps
	// the description of every job, and a goroutine of each that did not finish, so a
	// process that starts thousands of batch runs should use Direct.
	Prism = "prism"
	// Dataflow submits a pipeline to Google Cloud Dataflow.
	Dataflow = "dataflow"
	// Universal submits a pipeline to the job server of any portable runner.
	Universal = "universal"
	// Flink is Universal, with Beam's job server for Apache Flink.
	Flink = "flink"
)

// Options say how a job is run. The zero value runs it in this process.
type Options struct {
	// Runner is Direct by default.
	Runner string
	// Store says how to reach storage, and at what rate.
	Store store.Config
	// Parallelism bounds concurrent storage operations.
	Parallelism int
	// AuditLog is where to keep the run's journal: a file on any store, or a
	// folder for one file per run. Without it the journal is temporary.
	AuditLog string
	// ID identifies the run. By default it comes from [NewID].
	ID string

	// Cluster is for every runner whose workers are elsewhere, Dataflow for that
	// runner, and Portable for Flink and Universal.
	Cluster  ClusterOptions
	Dataflow DataflowOptions
	Portable PortableOptions
}

// Validate returns the first fault that shows without any connection, or nil.
func (o Options) Validate() error {
	switch o.Runner {
	case "", Direct, Prism, Dataflow, Flink, Universal:
	default:
		return fmt.Errorf("unknown runner %q: use %s, %s, %s, %s or %s", o.Runner, Direct, Prism, Dataflow, Flink, Universal)
	}
	if o.Parallelism < 0 {
		return fmt.Errorf("parallelism %d is negative", o.Parallelism)
	}
	if o.AuditLog != "" {
		if _, err := store.Canonical(o.AuditLog); err != nil {
			return fmt.Errorf("audit log: %w", err)
		}
	}
	return o.validateCluster()
}

// NewID returns a fresh run id. Ids sort by time.
func NewID() string {
	return time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:8])
}

// Run is one job, from before its pipeline is built until its results are read.
type Run struct {
	// Env is what the job's transforms take.
	Env transforms.Env
	// Journal is where the transforms record what they do.
	Journal *journal.Journal

	options Options
	job     string
	// release ends the hold on the run's state in this process.
	release func()
	// permit lets a cluster's workers work. A run in one process has none.
	permit *permit.Permit
	// submissions counts the pipelines that were handed to a cluster.
	submissions int
	// detached is set if one of them may still be writing to the journal.
	detached bool
	// stopped is set if that job has not ended, and does no work only because it has no permit.
	stopped  bool
	attached attachment
}

// Options returns those that the run was started with.
func (r *Run) Options() Options { return r.options }

// Start prepares a run of the named job, and starts its journal with details,
// which may be nil. The caller must Close the run.
func Start(ctx context.Context, options Options, job string, details any) (*Run, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	Init()
	options.ID = cmp.Or(options.ID, NewID())
	r := &Run{options: options, job: job, release: runstate.Open(options.ID), Env: transforms.Env{
		Run: options.ID, Store: options.Store, Parallelism: options.Parallelism,
	}}
	start := r.startLocally
	if options.OnCluster() {
		start = r.startOnCluster
	}
	if err := start(ctx, details); err != nil {
		r.release()
		return nil, err
	}
	return r, nil
}

func (r *Run) startLocally(ctx context.Context, details any) (err error) {
	r.Env.ScratchDir, err = scratch.MakeFolder("dredge-")
	if errors.Is(err, scratch.ErrNoFolder) {
		runstate.Get[sync.Once](runstate.HostOf(r.Env.Run), "no scratch").Do(func() {
			slog.Warn("no temporary folder can be written, so the run's scratch data stays in memory; TMPDIR says where it may go")
		})
	} else if err != nil {
		return err
	}
	if err := r.startJournal(ctx, details); err != nil {
		return errors.Join(err, os.RemoveAll(r.Env.ScratchDir))
	}
	return nil
}

func (r *Run) startJournal(ctx context.Context, details any) error {
	if err := r.openJournal(ctx); err != nil {
		return err
	}
	return r.Journal.Create(ctx, r.Env.Run, r.job, details)
}

func (r *Run) openJournal(ctx context.Context) (err error) {
	if r.Env.Journal, err = r.journalPath(ctx); err != nil {
		return err
	}
	if r.Journal, err = r.Env.OpenJournal(ctx); err == nil && r.options.OnCluster() {
		r.Env.Control = r.Env.Journal + ".control"
		r.permit, err = permit.Open(ctx, r.Env.Store, r.Env.Control, r.Env.Run)
	}
	return err
}

func (r *Run) journalPath(ctx context.Context) (string, error) {
	given := r.options.AuditLog
	if given == "" && r.options.OnCluster() {
		given = r.options.tempLocation() + "/"
	} else if given == "" && r.Env.ScratchDir == "" {
		return journal.InMemory(r.Env.Run), nil
	} else if given == "" {
		return store.Canonical(filepath.Join(r.Env.ScratchDir, "journal.jsonl"))
	}
	path, err := store.Canonical(given)
	if err != nil {
		return "", err
	}
	folder := strings.HasSuffix(given, "/")
	if !folder {
		if folder, err = r.isFolder(ctx, path); err != nil {
			return "", fmt.Errorf("audit log: %w", err)
		}
	}
	if folder {
		path = store.Join(path, r.job+"-"+r.Env.Run+".jsonl")
	}
	return path, nil
}

func (r *Run) isFolder(ctx context.Context, path string) (bool, error) {
	if store.IsLocal(path) {
		info, err := os.Stat(path)
		return err == nil && info.IsDir(), nil
	}
	st, err := r.Env.OpenStore(ctx)
	if err != nil {
		return false, err
	}
	if st.Traits(path).Directories {
		entry, err := st.Stat(ctx, path)
		if errors.Is(err, store.ErrNotFound) {
			return false, nil
		}
		return entry.Kind == store.Dir, err
	}
	page, err := st.List(ctx, store.ListRequest{Dir: path})
	return len(page.Entries) > 0, err
}

// Execute runs a pipeline, and returns once none of its steps is at work. If
// ctx ended, the error wraps ctx's. A nil error does not prove that the job was
// complete: the journal says what was done.
//
// On a cluster, the end of ctx stops the workers and ends the job; a stream on
// Dataflow is drained first. If Execute returns while the job may still be running,
// the error is a [*Detached].
func (r *Run) Execute(ctx context.Context, p *beam.Pipeline) error {
	if r.options.OnCluster() {
		return r.executeOnCluster(ctx, p)
	}
	execute := executeDirectly
	if r.options.Runner == Prism {
		execute = executeOnPrism
	}
	progress.Reset(r.Env.Run)
	err := runstate.Execute(r.Env.Run, func() error { return withoutPlan(execute(ctx, p)) })
	return cmp.Or(ctx.Err(), err)
}

// ExecuteInline runs a small batch pipeline in the calling process, with no job
// and no socket. A DoFn may call it, on any runner: that is how a streaming job
// repeats work that is built from batch transforms.
func ExecuteInline(ctx context.Context, p *beam.Pipeline) error {
	err := executeDirectly(ctx, p)
	return cmp.Or(ctx.Err(), withoutPlan(err))
}

func executeDirectly(ctx context.Context, p *beam.Pipeline) error {
	_, err := direct.Execute(ctx, p)
	return err
}

func withoutPlan(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(rootCause(err.Error()))
}

// rootCause cuts the plan and the stack out of the text of a Beam error.
func rootCause(text string) string {
	for _, marker := range []string{"caused by:\n", "] failed:\n"} {
		if i := strings.LastIndex(text, marker); i >= 0 {
			text = text[i+len(marker):]
		}
	}
	text, _, _ = strings.Cut(text, " goroutine ")
	return strings.TrimSpace(text)
}

// Close completes the audit log, removes the run's scratch files and releases all
// that this process holds for it. It does so even if ctx has ended. The journal of
// a detached job is left to its workers.
func (r *Run) Close(ctx context.Context) error {
	defer r.release()
	if r.options.OnCluster() {
		return r.closeOnCluster(context.WithoutCancel(ctx))
	}
	return errors.Join(r.Journal.Close(context.WithoutCancel(ctx)), os.RemoveAll(r.Env.ScratchDir))
}
