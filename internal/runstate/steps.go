package runstate

import (
	"context"
	"sync"
	"sync/atomic"
)

// execution is a pipeline that is running in its launcher's process.
type execution struct {
	failure atomic.Pointer[error]
	stopped context.Context
	// working is read-locked by each step at work.
	working sync.RWMutex
}

// Execute calls pipeline, then cancels its steps and waits for them: prism lets them
// outlive a cancelled job, and they may still have deletions to record. If pipeline
// fails, the error is the first that a step gave to [Fail], if there is one.
func Execute(id string, pipeline func() error) error {
	stopped, stop := context.WithCancel(context.Background())
	e := Put(id, &execution{stopped: stopped})
	defer func() {
		stop()
		e.working.Lock()
		defer e.working.Unlock()
		Drop[execution](id, "")
	}()
	err := pipeline()
	if failure := e.failure.Load(); err != nil && failure != nil {
		return *failure
	}
	return err
}

// Fail keeps a step's error for the launcher, since Beam hands on only its text.
func Fail(id string, err error) {
	if e := Find[execution](id); e != nil && err != nil {
		e.failure.CompareAndSwap(nil, &err)
	}
}

// Enter marks a step as at work until it calls leave. The context that it
// returns ends when the run is stopped.
//
// A step must make no call on Beam's state: that heeds no context, and can block for
// good once the job is cancelled, so [Execute] would never return.
func Enter(ctx context.Context, id string) (_ context.Context, leave func()) {
	e := Find[execution](id)
	if e == nil && ctx.Err() == nil {
		return ctx, hold(id)
	}
	ctx, cancel := context.WithCancel(ctx)
	if e == nil || e.stopped.Err() != nil || !e.working.TryRLock() {
		cancel()
		return ctx, func() {}
	}
	detach := context.AfterFunc(e.stopped, cancel)
	return ctx, func() {
		detach()
		cancel()
		e.working.RUnlock()
	}
}
