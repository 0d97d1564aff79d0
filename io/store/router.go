package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lakedredge/dredge/io/internal/overlay"
)

// router hands each call to the backend of its path, and supplies what a [Backend]
// may leave out.
type router struct {
	session  session
	backends map[string]*lazyBackend // By the scheme's name.

	// overlays is nil unless the job's catalog gives its tables settings of their own.
	overlays overlay.Source
	mu       sync.Mutex
	byTable  map[string]tableRouter // By the table's folder.
}

func newRouter(s session) *router {
	r := &router{session: s, backends: map[string]*lazyBackend{}}
	r.overlays, r.byTable = overlay.Open(s.config.Job, s.config.Settings), map[string]tableRouter{}
	for _, scheme := range allSchemes {
		r.backends[scheme.Name] = &lazyBackend{scheme: scheme, lock: semaphore.NewWeighted(1)}
	}
	return r
}

func (r *router) backend(ctx context.Context, action, path string) (Backend, error) {
	r, err := r.routerFor(ctx, path)
	if err != nil {
		return nil, err
	}
	lazy, ok := r.backends[cmp.Or(schemeOf(path), schemeFile)]
	switch {
	case IsLocal(path) && !filepath.IsAbs(path), !ok && r == localOnly:
		return nil, failure(action, path, cmp.Or(ctx.Err(), errNotAbsolute))
	case !ok || !IsLocal(path) && !lazy.scheme.accepts(objectOf(path).bucket):
		return nil, fmt.Errorf("%q is not a canonical path", Redact(path))
	case lazy.scheme.Traits.OnThisMachine && r.session.config.NoLocalDisk:
		return nil, classified(ErrDenied, "%q is a local path, which the workers of a cluster cannot see", path)
	case ctx.Err() != nil:
		return nil, failure(action, path, ctx.Err())
	}
	b, err := lazy.get(ctx, r.session)
	return b, failure("open", path, err)
}

// routeValue returns no value beside an error.
func routeValue[T any](ctx context.Context, r *router, action, path string, call func(Backend) (T, error)) (none T, _ error) {
	b, err := r.backend(ctx, action, path)
	if err != nil {
		return none, err
	}
	value, err := call(b)
	if err != nil {
		return none, backendFailure(action, path, err)
	}
	return value, nil
}

// route makes a call that needs the given methods of a backend.
func route[Methods any](ctx context.Context, r *router, action, path string, call func(Methods) error) error {
	b, err := r.backend(ctx, action, path)
	if err != nil {
		return err
	} else if !has[Methods](b) {
		return failure(action, path, fmt.Errorf("this store cannot do that: %w", errors.ErrUnsupported))
	}
	return backendFailure(action, path, call(b.(Methods)))
}

// backendFailure names the action and the path, and hides secrets, unless the backend
// is one of ours and has done so.
func backendFailure(action, path string, err error) error {
	if named, ok := errors.AsType[*pathError](err); err == nil || ok && named.path == path {
		return err
	}
	return failure(action, path, classified(err, "%s", err))
}

func (r *router) Traits(path string) Traits {
	traits := TraitsOf(path)
	// A catalog that gives a table its settings may also keep some of its metadata.
	traits.CompleteListing = traits.CompleteListing && !traits.Directories && r.overlays == nil
	return traits
}

func (r *router) List(ctx context.Context, req ListRequest) (Page, error) {
	return routeValue(ctx, r, "list", req.Dir, func(b Backend) (Page, error) {
		if (req.Recursive || req.After != "" || req.Before != "") && TraitsOf(req.Dir).Directories {
			return Page{}, fmt.Errorf("a file system is listed one whole directory at a time: %w", errors.ErrUnsupported)
		}
		return b.List(ctx, req)
	})
}

func (r *router) Stat(ctx context.Context, path string) (Entry, error) {
	return routeValue(ctx, r, "stat", path, func(b Backend) (Entry, error) { return b.Stat(ctx, path) })
}

func (r *router) ReadFile(ctx context.Context, path string, limit int64) ([]byte, error) {
	return routeValue(ctx, r, "read", path, func(b Backend) ([]byte, error) {
		if reader, ok := b.(fileReader); ok {
			return reader.ReadFile(ctx, path, limit)
		}
		return readWhole(ctx, b, path, limit)
	})
}

func (r *router) ReadAt(ctx context.Context, path string, buf []byte, offset int64) (int, error) {
	b, err := r.backend(ctx, "read", path)
	if err != nil {
		return 0, err
	}
	n, err := readRange(ctx, b, path, buf, offset)
	if errors.Is(err, io.EOF) {
		return n, io.EOF
	}
	return n, backendFailure("read", path, err)
}

func (r *router) WriteFile(ctx context.Context, path string, data []byte, mode WriteMode) error {
	return route(ctx, r, "write", path, func(b Backend) error { return b.WriteFile(ctx, path, data, mode) })
}

func (r *router) Create(ctx context.Context, path string) (Writer, error) {
	return routeValue(ctx, r, "write", path, func(b Backend) (w Writer, err error) {
		if streamer, ok := b.(creator); ok {
			w, err = streamer.Create(ctx, path)
		} else {
			w = &heldWriter{write: func(data []byte) error { return r.WriteFile(ctx, path, data, IfAbsent) }}
		}
		return routedWriter{w, path}, err
	})
}

// routedWriter names the path in the errors of a backend's writer.
type routedWriter struct {
	Writer
	path string
}

func (w routedWriter) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	return n, backendFailure("write", w.path, err)
}

func (w routedWriter) Commit() error { return backendFailure("write", w.path, w.Writer.Commit()) }

func (r *router) Append(ctx context.Context, path string, data []byte) error {
	return route(ctx, r, "append to", path, func(b appender) error { return b.Append(ctx, path, data) })
}

// Delete passes on each run of targets that share a client, and a host or bucket.
func (r *router) Delete(ctx context.Context, targets []Target) []error {
	errs := make([]error, 0, len(targets))
	for len(targets) > 0 {
		first, n := targets[0].Path, 1
		for batch := min(TraitsOf(first).DeleteBatch, len(targets)); n < batch && bucketOf(targets[n].Path) == bucketOf(first) && r.sameClient(ctx, first, targets[n].Path); {
			n++
		}
		if b, err := r.backend(ctx, "delete", first); err != nil {
			errs = append(errs, slices.Repeat([]error{err}, n)...)
		} else if results := b.Delete(ctx, targets[:n]); len(results) != n {
			errs = append(errs, deleteFailures(targets[:n], fmt.Errorf("the backend gave %d results for %d files", len(results), n))...)
		} else {
			for i, err := range results {
				errs = append(errs, backendFailure("delete", targets[i].Path, err))
			}
		}
		targets = targets[n:]
	}
	return errs
}

// bucketOf returns "scheme://bucket", or nothing for a local path.
func bucketOf(path string) string {
	if IsLocal(path) {
		return ""
	}
	scheme, bucket, _ := splitObject(path)
	return path[:len(scheme)+len("://")+len(bucket)]
}

// deleteFailures gives every target the same cause.
func deleteFailures(targets []Target, cause error) []error {
	errs := make([]error, len(targets))
	for i, target := range targets {
		errs[i] = failure("delete", target.Path, cause)
	}
	return errs
}

func (r *router) RemoveDir(ctx context.Context, path string) error {
	return route(ctx, r, "remove directory", path, func(b dirRemover) error { return b.RemoveDir(ctx, path) })
}

func (r *router) Now(ctx context.Context, dir string) (time.Time, error) {
	return routeValue(ctx, r, "read the clock of", dir, func(b Backend) (time.Time, error) { return b.Now(ctx, dir) })
}

func (r *router) Recovery(ctx context.Context, path string) (Recovery, error) {
	return routeValue(ctx, r, "read the recovery policy of", path, func(b Backend) (Recovery, error) {
		if keeper, ok := b.(restorer); ok {
			return keeper.Recovery(ctx, path)
		}
		return Recovery{Kind: RecoveryNone}, nil
	})
}

func (r *router) Restore(ctx context.Context, target Target) error {
	return route(ctx, r, "restore", target.Path, func(b restorer) error { return b.Restore(ctx, target) })
}

func (r *router) Clone(ctx context.Context, from Target, to string) error {
	if !r.sameClient(ctx, from.Path, to) {
		return failure(copyAction(from.Path), to, fmt.Errorf("they are on different stores: %w", errors.ErrUnsupported))
	}
	return route(ctx, r, copyAction(from.Path), to, func(b cloner) error { return b.Clone(ctx, from, to) })
}
