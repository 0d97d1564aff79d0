package runners

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/io/store"
)

// The states of a job that need telling apart. Dataflow and Beam's job API use
// the same words.
const (
	stateRunning   = "RUNNING"
	stateDone      = "DONE"
	stateFailed    = "FAILED"
	stateCancelled = "CANCELLED"
	stateDrained   = "DRAINED"
	stateUpdated   = "UPDATED"
)

// passingStates are those that a job leaves by itself, and in which a request to
// stop it may be rejected. A new job is STOPPED.
var passingStates = []string{"STOPPED", "PENDING", "STARTING", "CANCELLING", "RESOURCE_CLEANING_UP"}

type status struct {
	state string
	// failure is the cluster's last word on why the job failed.
	failure string
}

func (s status) ended() bool {
	return s.state == stateDone || s.state == stateFailed || s.state == stateCancelled || s.state == stateDrained || s.state == stateUpdated
}

func (s status) err(job Job) error {
	switch s.state {
	case stateFailed:
		return fmt.Errorf("the job %s failed: %s", job.ID, cmp.Or(s.failure, "see the cluster's logs"))
	case stateCancelled:
		return fmt.Errorf("the job %s was cancelled by someone else", job.ID)
	}
	return nil
}

// errRejected marks a cluster's answer that asking again is unlikely to change.
var errRejected = errors.New("the request was rejected")

const (
	// Polls start close together, for short jobs, and thin out to spare the quota.
	firstPollDelay, lastPollDelay = 20 * time.Millisecond, 10 * time.Second
	requestTimeout                = time.Minute
	// A job is given up for lost after this long without an answer, or after so
	// many rejections in a row.
	longestSilence = 30 * time.Minute
	mostRejections = 5
)

// follower watches one job.
type follower struct {
	cluster service
	job     Job

	state      string
	stopAsked  bool
	lastAnswer time.Time
	rejections int
}

// follow returns once the job has ended, or cannot be reached any more. When ctx
// ends it stops the job, and still waits, so that the journal is complete.
func follow(ctx context.Context, cluster service, job Job) error {
	fields := []any{"job_id", job.ID, "job_name", job.Name, "run", job.Run}
	if job.Console != "" {
		fields = append(fields, "console", job.Console)
	}
	slog.Info("following the job", fields...)
	f := follower{cluster: cluster, job: job, lastAnswer: time.Now()}
	interrupt := ctx.Done()
	for delay := firstPollDelay; ; delay = min(delay*5/4, lastPollDelay) {
		current, err := f.step(ctx)
		if err = f.tolerate(err); err != nil {
			return &Detached{Job: job, Cause: err}
		} else if current.ended() {
			return cmp.Or(ctx.Err(), current.err(job))
		}
		select {
		case <-time.After(delay):
		case <-interrupt:
			interrupt, delay = nil, firstPollDelay
		}
	}
}

// step polls, and asks for the job to be stopped if that is due.
func (f *follower) step(ctx context.Context) (status, error) {
	request, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	current, err := f.cluster.poll(request, f.job)
	if err == nil && current.state != f.state {
		f.state = current.state
		slog.Info("the job is "+strings.ToLower(f.state), "job_id", f.job.ID)
	}
	if ctx.Err() != nil && !f.stopAsked && !current.ended() {
		// The state is the last one seen, so that a failed poll does not make a rejection final.
		if stopErr := f.cluster.stop(request, f.job, f.state); errors.Is(stopErr, errRejected) && slices.Contains(passingStates, f.state) {
			// To give up now would leave the job to start, and to delete, after an interrupt.
			slog.Info("the job cannot be stopped yet; a second interrupt leaves it as it is", "job_id", f.job.ID, "error", stopErr)
			return current, err
		} else if stopErr != nil {
			return current, fmt.Errorf("stop it: %w", stopErr)
		}
		f.stopAsked = true
		slog.Info("waiting for the job to stop; a second interrupt leaves it stopping", "job_id", f.job.ID)
	}
	return current, err
}

// tolerate returns err only once it is time to give up.
func (f *follower) tolerate(err error) error {
	if err == nil {
		f.lastAnswer, f.rejections = time.Now(), 0
		return nil
	}
	if errors.Is(err, errRejected) {
		f.rejections++
	}
	if f.rejections >= mostRejections || time.Since(f.lastAnswer) > longestSilence {
		return err
	}
	slog.Warn("the cluster did not answer; trying again", "job_id", f.job.ID, "error", err)
	return nil
}

const longestMessage = 500

// brief makes one line of a cluster's message, which may hold a plan or a stack.
func brief(text string) string {
	text, _, _ = strings.Cut(rootCause(store.Redact(text)), "\n")
	if len(text) > longestMessage {
		text = strings.ToValidUTF8(text[:longestMessage], "") + "..."
	}
	return text
}
