//go:build interop

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/flinktest"
	"github.com/lakedredge/dredge/internal/testkit/oracle"
)

func init() {
	isolate = func(...func() error) {
		flinktest.Isolate(func() error {
			_, err := oracle.PeersJar()
			return err
		}, func() error {
			_, err := oracle.HDFSJar()
			return errors.Join(err, oracle.InstallJava(oracle.Paimon1), oracle.InstallPython())
		})
	}
}

// sessionCluster has room for two jobs of two workers.
var sessionCluster = flinktest.Config{TaskManagers: 2, Slots: 2}

// room makes a third test wait, where its job would take half of the slots that another needs.
var room = make(chan struct{}, 2)

// flinkRun is one test's use of a cluster that the tests share.
type flinkRun struct {
	*flinktest.Cluster
	t *testing.T
	// name starts the names of the test's jobs.
	name string
}

// useFlink cancels the jobs that the test leaves running.
func useFlink(t *testing.T, config flinktest.Config) flinkRun {
	room <- struct{}{}
	t.Cleanup(func() { <-room })
	f := flinkRun{flinktest.Shared(t, config), t, "j" + strings.ToLower(rand.Text()[:8])}
	if !config.Embedded {
		t.Cleanup(f.cancel)
	}
	return f
}

// flags are for a job with two workers. It still needs a place for its journal.
func (f flinkRun) flags() string {
	binary, err := os.Executable()
	check(f.t, err)
	return " " + strings.Join(f.Flags(binary), " ") + " --num_workers 2 --job_name " + f.name + " "
}

func (f flinkRun) jobs() []flinktest.Job {
	time.Sleep(100 * time.Millisecond) // tests poll this, and Flink's answer is no fresher
	jobs, err := f.Jobs(context.WithoutCancel(f.t.Context()), f.name)
	check(f.t, err)
	return jobs
}

// cancel has Flink end the test's jobs, and waits until it has.
func (f flinkRun) cancel() {
	waitUntil(f.t, "Flink has ended the jobs", func() bool {
		ended := true
		for _, job := range f.jobs() {
			if !job.Ended() {
				ended = false
				_ = f.Cancel(context.WithoutCancel(f.t.Context()), job) // it may have ended since
			}
		}
		return ended
	})
}

// wantFinished requires that Flink itself saw each of the test's jobs through, in parallel.
func (f flinkRun) wantFinished() {
	f.t.Helper()
	jobs := f.jobs()
	if len(jobs) == 0 {
		f.t.Error("Flink had no job")
	}
	for _, job := range jobs {
		var details struct{ Vertices []struct{ Parallelism int } }
		check(f.t, f.Get(f.t.Context(), "/jobs/"+job.ID, &details))
		widest := 0
		for _, vertex := range details.Vertices {
			widest = max(widest, vertex.Parallelism)
		}
		if job.State != "FINISHED" || widest != 2 {
			f.t.Errorf("Flink has the job %+v, with a parallelism of %d", job, widest)
		}
	}
}

// checkpoints counts those that the test's only job has completed, and its recoveries from one.
func (f flinkRun) checkpoints() (completed, restored int) {
	var reply struct {
		Counts struct{ Completed, Restored int }
	}
	if jobs := f.jobs(); len(jobs) > 0 && jobs[0].State == "RUNNING" {
		check(f.t, f.Get(f.t.Context(), "/jobs/"+jobs[0].ID+"/checkpoints", &reply))
	}
	return reply.Counts.Completed, reply.Counts.Restored
}
