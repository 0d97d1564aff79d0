package store

import (
	"context"
	"fmt"
	"sync"

	"github.com/lakedredge/dredge/internal/runstate"
)

// routers holds what the stores of one job share: the clients and the limiter.
type routers struct{ sync.Map }

func routerOf(cfg Config) (*router, error) {
	if cfg.OpsPerSecond == 0 {
		cfg.RateFolder = ""
	}
	cfg.Job, cfg.Settings = runstate.HostOf(cfg.Job), protectAll(cfg.Settings)
	key := fmt.Sprintf("%d %q %d %t %q", cfg.OpsPerSecond, cfg.RateFolder, cfg.RetryDelay, cfg.NoLocalDisk, cfg.Settings) // fmt sorts a map.
	all := runstate.Get[routers](cfg.Job, "")
	shared, ok := all.Load(key)
	if !ok {
		limiter, err := limiterOf(cfg)
		if err != nil {
			return nil, err
		}
		cfg.Wrappers = nil
		shared, _ = all.LoadOrStore(key, newRouter(session{config: cfg, limiter: limiter, retrier: newRetrier(cfg.RetryDelay)}))
	}
	return shared.(*router), nil
}

func limiterOf(cfg Config) (*limiter, error) {
	l := newLimiter(cfg.OpsPerSecond)
	if cfg.RateFolder == "" {
		return l, nil
	}
	dir, err := Canonical(cfg.RateFolder)
	if err != nil {
		return nil, fmt.Errorf("open storage: the rate limit's folder: %w", err)
	}
	// A driver paces some requests by itself, which must not wait for the limiter
	// that is waiting for them.
	unlimited := cfg
	unlimited.OpsPerSecond = 0
	st, _, err := openWrapped(unlimited)
	l.member = newMember(st, dir, cfg.OpsPerSecond)
	return l, err
}

// Release frees what this process holds for the stores whose [Config.Job] is job:
// their clients, their idle connections and their share of the rate limit. A store
// that is still in use goes on working.
func Release(job string) { runstate.Drop[routers](job, "") }

// Release implements [runstate.Releaser].
func (all *routers) Release() {
	ctx, cancel := context.WithTimeout(context.Background(), lookTimeout)
	defer cancel()
	for _, r := range all.Range {
		r.(*router).session.limiter.leave(ctx) // It uses the connections of another of them.
	}
	for _, r := range all.Range {
		r.(*router).closeIdle()
	}
}
