package permit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/internal/waits"
	"github.com/lakedredge/dredge/io/store"
)

// lease is the file by which a process says that it may be changing a table.
type lease struct {
	path string
	// users is guarded by the worker's lock.
	users int
	// renewing is held during a renewal, which writes the file and then looks.
	renewing sync.Mutex
	last     atomic.Pointer[renewal]
}

type renewal struct {
	began   time.Time
	stopped bool
}

// action is what a context carries within [Act].
type action struct {
	*step
	lease *lease
}

type actionKey struct{}

// Act runs work that changes a table and records the change. It does not start
// after a stop, and the launcher waits for it. It waits out an outage of the
// permit's store. Outside a cluster's step it only calls work.
func Act(ctx context.Context, work func(context.Context) error) error {
	s, ok := ctx.Value(stepKey{}).(*step)
	if !ok {
		return work(ctx)
	} else if err := ctx.Err(); err != nil {
		return err
	}
	a := &action{s, s.takeLease()}
	defer a.release(ctx)
	err := a.begin(ctx)
	for ; IsOutage(err) && waits.Sleep(ctx, lookEvery) == nil; err = a.begin(ctx) {
		slog.Warn("storage is unavailable; waiting", "error", err)
	}
	if err != nil {
		return err
	}
	// The lease has to outlast a stop, for as long as work is recording.
	alive, end := context.WithCancel(context.WithoutCancel(ctx))
	var renewer sync.WaitGroup
	defer renewer.Wait()
	defer end()
	renewer.Go(func() {
		for waits.Sleep(alive, lookEvery/4) == nil {
			_ = a.renew(alive, lookEvery) // the next change tries again, and fails for it
		}
	})
	return work(runstate.WithGate(context.WithValue(ctx, actionKey{}, a), change))
}

// IsOutage reports whether a store's error is one to wait out.
func IsOutage(err error) bool {
	return errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrThrottled)
}

// begin looks for the permit, with the lease in place.
func (a *action) begin(ctx context.Context) error {
	called := time.Now()
	if err := a.renew(ctx, lookEvery); err != nil {
		return err
	} else if a.lease.last.Load().began.After(called) { // the renewal has looked
		return ctx.Err()
	}
	return a.look(ctx)
}

func (s *step) takeLease() *lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lease == nil {
		s.lease = &lease{path: store.Join(s.leases, rand.Text())}
	}
	s.lease.users++
	return s.lease
}

func (a *action) release(ctx context.Context) {
	a.mu.Lock()
	a.lease.users--
	last := a.lease.users == 0
	if last {
		a.worker.lease = nil
	}
	a.mu.Unlock()
	if last {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lapsesAfter)
		defer cancel()
		_ = store.Remove(ctx, a.store, a.lease.path) // otherwise it lapses
	}
}

// renew makes sure that the lease was written, and the permit then looked for,
// less than age ago. If the permit was gone it stops the step, which is no error.
func (a *action) renew(ctx context.Context, age time.Duration) error {
	fresh := func(age time.Duration) bool {
		last := a.lease.last.Load()
		if last != nil && last.stopped {
			a.stop(ErrStopped)
		}
		return last != nil && time.Since(last.began) < age
	}
	if fresh(age) {
		return nil
	}
	a.lease.renewing.Lock()
	defer a.lease.renewing.Unlock()
	for ; !fresh(age); age = trustedFor {
		if err := ctx.Err(); err != nil {
			return err
		} else if err := a.renewOnce(ctx); err != nil {
			return err
		}
	}
	return nil
}

// renewOnce is not cut short with ctx, or its write might follow the lease's removal.
func (a *action) renewOnce(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lapsesAfter)
	defer cancel()
	began := time.Now()
	err := a.store.WriteFile(ctx, a.lease.path, nil, store.Overwrite)
	if err == nil {
		err = a.look(ctx)
	}
	switch {
	case err == nil || errors.Is(err, ErrStopped):
		a.lease.last.Store(&renewal{began: began, stopped: err != nil})
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("see whether the run was stopped: %w", store.ErrUnavailable)
	}
	return err
}

// Check is for the moment before each change within [Act], and seldom makes a
// request. It returns nil only if ctx is live and the launcher would wait for the
// change. Outside Act it returns ctx's error.
func Check(ctx context.Context) error {
	if a, ok := ctx.Value(actionKey{}).(*action); ok && ctx.Err() == nil {
		if err := a.renew(ctx, trustedFor); err != nil {
			return err
		}
	}
	return ctx.Err()
}
