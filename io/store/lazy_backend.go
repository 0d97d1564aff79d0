package store

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// failedOpenMemory is how long a failure to open stands, so that a thousand calls
// do not each search for credentials, while a long job can still recover.
const failedOpenMemory = 10 * time.Second

// session is what a driver has of its job.
type session struct {
	config  Config
	limiter *limiter
	retrier retrier
	// token is set if the settings are a table's, from its catalog.
	token *tableToken
}

// send paces and retries a request. A driver calls it for those that [governed] cannot see.
func (s session) send(ctx context.Context, action, path string, request func() error) error {
	return s.retrier.run(ctx, func() error { return s.limiter.run(ctx, action, path, request) })
}

// lazyBackend opens a scheme's backend on first use.
type lazyBackend struct {
	scheme *Scheme
	opened atomic.Pointer[Backend]

	lock     *semaphore.Weighted // A mutex that a caller can stop waiting for.
	err      error
	failedAt time.Time
}

func (b *lazyBackend) get(ctx context.Context, s session) (Backend, error) {
	if opened := b.opened.Load(); opened != nil {
		return *opened, nil
	}
	if err := b.lock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer b.lock.Release(1)
	if opened := b.opened.Load(); opened != nil {
		return *opened, nil
	} else if b.err != nil && time.Since(b.failedAt) < failedOpenMemory {
		return nil, b.err
	}
	backend, err := b.open(ctx, s)
	if err == nil {
		b.opened.Store(&backend)
	} else if ctx.Err() == nil && !retriable(err) {
		b.err, b.failedAt = err, time.Now()
	}
	return backend, err
}

func (b *lazyBackend) open(ctx context.Context, s session) (Backend, error) {
	settings, err := s.config.resolveSettings(ctx, b.scheme.Settings)
	if err != nil {
		return nil, err
	}
	backend, err := b.scheme.Open(ctx, OpenRequest{Settings: settings, session: s})
	switch {
	case err == nil:
		return backend, checkMethods(backend, b.scheme.Traits)
	case !isAnswer(err):
		return nil, classified(err, "%s", err)
	case retriable(err):
		return nil, classified(ErrUnavailable, "%s", err)
	}
	return nil, classified(nil, "%s", err) // A key file that is absent must not pass for the file that was asked for.
}

func (b *lazyBackend) closeIdle() {
	if opened := b.opened.Load(); opened != nil && has[idleCloser](*opened) {
		(*opened).(idleCloser).CloseIdleConnections()
	}
}
