package store

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lakedredge/dredge/io/internal/overlay"
)

// tableRouter has the clients of a table whose catalog gave it settings. It shares
// the job's rate limit.
type tableRouter struct {
	*router
	table *overlay.Table
}

// viewer is an [overlay.Source] whose catalog keeps some of a table's metadata.
type viewer interface{ View(Store) Store }

// tableToken ties a table's clients to the source of their settings.
type tableToken struct {
	source overlay.Source
	// table has the settings that the clients last used.
	table atomic.Pointer[overlay.Table]
}

// latest returns the wanted ones of the table's newest settings, for a client that has outlived its own.
func (t *tableToken) latest(ctx context.Context, wanted []string) (map[string]string, error) {
	table, err := t.source.TableAt(ctx, t.table.Load().Root)
	if err != nil {
		return nil, err
	} else if table != nil {
		t.table.Store(table)
	}
	return foldSettings(t.table.Load().Settings, wanted)
}

// renew reports whether a request that was rejected is worth sending again with a new token.
// Unless the reply makes that certain, the token's time is the only sign.
func (t *tableToken) renew(certain bool) bool {
	if t == nil {
		return false
	}
	table := t.table.Load()
	if table.Expires.IsZero() || !certain && time.Until(table.Expires) > time.Minute {
		return false
	}
	t.source.Rejected(table)
	return true
}

// routerFor returns the router whose settings apply to path.
func (r *router) routerFor(ctx context.Context, path string) (*router, error) {
	if r.overlays == nil || IsLocal(path) {
		return r, nil
	}
	table, err := r.overlays.TableAt(ctx, path)
	if err != nil {
		// No other class may pass for an answer about the caller's file.
		classes := []error{ErrUnavailable, ErrThrottled, ErrDenied, context.Canceled, nil}
		class := classes[slices.IndexFunc(classes, func(class error) bool { return class == nil || errors.Is(err, class) })]
		return nil, failure("open", path, classified(class, "ask the catalog how to reach it: %s", err))
	} else if table == nil || len(table.Settings) == 0 {
		return r, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	own := r.byTable[table.Root]
	if own.table == table {
		return own.router, nil
	} else if own.table != nil {
		own.closeIdle()
	}
	s := r.session
	s.config.Settings = table.Settings // They stay out of the vault, which never forgets.
	s.token = &tableToken{source: r.overlays}
	s.token.table.Store(table)
	s.config, _ = Recorded{Settings: r.session.config.Settings}.Under(s.config)
	delete(s.config.Settings, overlay.Key)
	r.byTable[table.Root] = tableRouter{newRouter(s), table}
	return r.byTable[table.Root].router, nil
}

// sameClient reports whether one request can reach two paths.
func (r *router) sameClient(ctx context.Context, a, b string) bool {
	first, _ := r.routerFor(ctx, a) // The request itself meets any error.
	second, _ := r.routerFor(ctx, b)
	return schemeOf(a) == schemeOf(b) && first == second
}

func (r *router) closeIdle() {
	for _, backend := range r.backends {
		backend.closeIdle()
	}
	if closer, ok := r.overlays.(idleCloser); ok {
		closer.CloseIdleConnections()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, own := range r.byTable {
		own.closeIdle()
	}
}
