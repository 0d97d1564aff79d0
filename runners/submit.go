package runners

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/graphx"
	pipepb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/pipeline_v1"
	"google.golang.org/protobuf/proto"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/io/journal"
	"github.com/lakedredge/dredge/transforms"
)

// Job is a job that was handed to a cluster.
type Job struct {
	// Run is the id by which a later run attaches to the job.
	Run    string `json:"run"`
	Runner string `json:"runner"`
	// ID is the cluster's own. A job that was saved as a Template has none.
	ID       string `json:"job_id,omitempty"`
	Name     string `json:"job_name"`
	Console  string `json:"console,omitempty"`
	Template string `json:"template,omitempty"`
	// Journal is where the workers record what they do.
	Journal   string `json:"journal"`
	Streaming bool   `json:"streaming"`
}

// Detached is the error of an Execute that has left its job running. A run with
// [ClusterOptions.Attach] takes the job up again.
type Detached struct {
	Job Job
	// Cause is nil if the options asked for this.
	Cause error
	// Stopped says that no worker can change a table any more, so that the journal
	// is complete, though the job has not been seen to end.
	Stopped bool
}

func (d *Detached) Error() string {
	if d.Cause == nil {
		return fmt.Sprintf("the job %s was handed over, and has no result yet", d.Job.Name)
	} else if d.Stopped {
		return fmt.Sprintf("the job %s can change no table any more, but may still hold its place on the cluster: %v", cmp.Or(d.Job.ID, d.Job.Name), d.Cause)
	}
	return fmt.Sprintf(field.Text("the job %s may still be running: %v\nto follow it again, add {Cluster.Attach} %s"), cmp.Or(d.Job.ID, d.Job.Name), d.Cause, d.Job.Run)
}

func (d *Detached) Unwrap() error { return d.Cause }

// service is a cluster's interface for jobs.
type service interface {
	// submit fills in what the cluster says about the job. If the job may have been
	// accepted despite an error, the error wraps errUnanswered.
	submit(ctx context.Context, edges []*graph.MultiEdge, job *Job) error
	// find fills in a job whose id was not learnt when it was handed over.
	find(ctx context.Context, s *submission) error
	poll(ctx context.Context, job Job) (status, error)
	// cancel asks for the job to be ended. It is called again until it returns nil.
	cancel(ctx context.Context, job Job) error
	// howToCancel is advice for a user whose job did not end.
	howToCancel(job Job) string
	close()
}

var errUnanswered = errors.New("no answer says whether it was accepted")

// actionSubmitted is the journal's record of a submission.
const actionSubmitted = "job_submitted"

type submission struct {
	Action string    `json:"action"`
	Time   time.Time `json:"time"`
	Job
	// HeedsPermit says that the workers stop once the run's permit is gone. Those of
	// earlier releases do not, nor those that were given another Env than the run's.
	HeedsPermit bool `json:"heeds_permit,omitempty"`
}

// lanesPerWorker gives a runner several keys to balance over each worker.
const lanesPerWorker, minLanes = 4, 16

// assumedWorkers stands for the size of a cluster that chooses its own.
const assumedWorkers = 4

// flinkGroupBytes fits the sort buffer of a small task slot. Flink joins the values that come
// in a row for one key into one record, and fails the job if that does not fit.
const flinkGroupBytes = 8 << 20

func (r *Run) startOnCluster(ctx context.Context, details any) error {
	workers := cmp.Or(max(r.options.Cluster.Workers, r.options.Dataflow.MaxWorkers), assumedWorkers)
	r.Env.Lanes, r.Env.Spread = max(minLanes, lanesPerWorker*workers), workers
	if r.options.Runner != Dataflow {
		r.Env.GroupBytes = flinkGroupBytes
	}
	r.Env.Store.NoLocalDisk = !r.options.seesLocalDisk()
	if r.options.Cluster.Attach {
		r.options.Dataflow.TemplateLocation = "" // no launcher would start a further job
		return r.attach(ctx, details)
	}
	if err := r.startJournal(ctx, details); err != nil {
		return err
	}
	// The permit is granted at once, since a program may launch its pipeline by itself.
	if err := r.permit.Grant(ctx); err != nil {
		return errors.Join(err, r.Close(ctx))
	}
	return nil
}

func (r *Run) connect(ctx context.Context) (service, error) {
	if r.options.Runner == Dataflow {
		return connectToDataflow(ctx, r.options)
	}
	return connectToJobServer(r.options)
}

func (r *Run) executeOnCluster(ctx context.Context, p *beam.Pipeline) error {
	if r.attached.pending {
		return r.attached.take()
	} else if r.attached.closed {
		return field.Errorf("run %s has ended, and there is more to do: run the command without {Cluster.Attach}", r.Env.Run)
	} else if r.stopped { // a new permit would also let the old job go on
		return fmt.Errorf("run %s was stopped, and its job may still be on the cluster: start a new run", r.Env.Run)
	}
	cluster, err := r.connect(ctx)
	if err != nil {
		return err
	}
	defer cluster.close()
	submitted, err := r.submit(ctx, cluster, p)
	if err == nil && (submitted.ID == "" || r.options.Detaches() && ctx.Err() == nil) {
		err = &Detached{Job: submitted.Job}
	} else if err == nil {
		err = r.follow(ctx, cluster, submitted)
	}
	if left, ok := errors.AsType[*Detached](err); ok {
		r.detached, r.stopped = true, left.Stopped
	}
	return err
}

func (r *Run) submit(ctx context.Context, cluster service, p *beam.Pipeline) (submission, error) {
	edges, nodes, err := p.Build()
	if err != nil {
		return submission{}, withoutPlan(err)
	}
	if r.options.Portable.Environment != Loopback {
		if err := checkSteps(edges); err != nil {
			return submission{}, err
		}
	}
	s := submission{Action: actionSubmitted, Job: r.nextJob(!graph.Bounded(nodes)), HeedsPermit: heedsPermit(edges, r.Env)}
	if err = ctx.Err(); err == nil && r.submissions > 1 { // the end of the job before may have revoked it
		err = r.permit.Grant(ctx)
	}
	if err == nil {
		err = cluster.submit(ctx, edges, &s.Job)
	}
	if err != nil && !errors.Is(err, errUnanswered) {
		return s, cmp.Or(ctx.Err(), err)
	}
	s.Time = time.Now().UTC()
	if err := journal.Append(context.WithoutCancel(ctx), r.Journal, s); err != nil {
		slog.Warn(field.Text("the job's id was not recorded, so {Cluster.Attach} will not find it"), "error", err)
	}
	if err != nil {
		left := &Detached{Job: s.Job, Cause: err}
		if ctx.Err() != nil { // with no id the job cannot be ended, but it must not start work
			left.Stopped = r.options.revoke(ctx, r.permit) == nil && s.HeedsPermit
		}
		return s, left
	}
	return s, nil
}

// heedsPermit reports whether every step that has an Env takes its signals from the run.
func heedsPermit(edges []*graph.MultiEdge, run transforms.Env) bool {
	for _, edge := range edges {
		if edge.DoFn == nil || edge.DoFn.Recv == nil {
			continue
		}
		step := reflect.Indirect(reflect.ValueOf(edge.DoFn.Recv))
		for i := 0; step.Kind() == reflect.Struct && i < step.NumField(); i++ {
			if value := step.Field(i); value.CanInterface() {
				if env, ok := reflect.TypeAssert[transforms.Env](value); ok && env.Control != run.Control {
					return false
				}
			}
		}
	}
	return true
}

var notInJobName = regexp.MustCompile(`[^a-z0-9]+`)

func (r *Run) nextJob(streaming bool) Job {
	r.submissions++
	made := notInJobName.ReplaceAllString(strings.ToLower("dredge-"+r.job+"-"+r.Env.Run), "-")
	name := cmp.Or(r.options.Cluster.JobName, strings.TrimSuffix(made, "-"))
	if r.submissions > 1 {
		name = fmt.Sprintf("%s-%d", name, r.submissions)
	}
	return Job{Run: r.Env.Run, Runner: r.options.Runner, Name: name, Journal: r.Env.Journal, Streaming: streaming}
}

// checkSteps finds a secret that reached a step by any other way than the run's
// store settings. A step's exported fields are part of the visible job.
func checkSteps(edges []*graph.MultiEdge) error {
	for _, edge := range edges {
		if edge.DoFn == nil || edge.DoFn.Recv == nil {
			continue
		}
		fields, err := json.Marshal(edge.DoFn.Recv)
		if err != nil {
			return fmt.Errorf("encode the step %s: %w", edge.DoFn.Name(), err)
		}
		if strings.Contains(string(fields), "${vault:") { // as store.Protect writes one
			return fmt.Errorf("the step %s holds a secret that only this process knows: %s", edge.DoFn.Name(), secretAdvice)
		}
	}
	return nil
}

// marshal returns the portable form of a pipeline, whose worker binary is an
// artifact of the given type.
func marshal(edges []*graph.MultiEdge, environment *pipepb.Environment, artifactType string, worker proto.Message) (*pipepb.Pipeline, error) {
	model, err := graphx.Marshal(edges, &graphx.Options{Environment: environment})
	if err != nil {
		return nil, err
	}
	payload, err := proto.Marshal(worker)
	if err != nil {
		return nil, err
	}
	return model, graphx.UpdateDefaultEnvWorkerType(artifactType, payload, model)
}

func (r *Run) closeOnCluster(ctx context.Context) error {
	if r.detached {
		return r.attached.take()
	}
	defer func() { // A runner may end its workers before they remove their own files.
		if err := r.permit.RemoveFolder(ctx); err != nil {
			slog.Warn("the run's folder of signals was left behind", "folder", r.Env.Control, "error", err)
		}
	}()
	if r.options.AuditLog == "" {
		return errors.Join(r.attached.take(), r.Journal.Remove(ctx))
	}
	return errors.Join(r.attached.take(), r.Journal.Close(ctx))
}
