package store

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Config says how to reach storage. It is plain data, fit for the exported
// field of a Beam DoFn. The zero value uses ambient credentials and no limit.
type Config struct {
	// Settings holds Paimon's and Fluss's file system options, such as
	// gs.storage.root.url or s3.endpoint. A value may be a reference: see
	// [NewConfig] and [Config.Resolve].
	Settings map[string]string `json:"settings,omitempty"`
	// OpsPerSecond limits requests of every kind together, and counts each
	// deleted file as one. Zero means no limit until the store throttles us.
	OpsPerSecond int `json:"ops_per_second,omitempty"`
	// RateFolder, if set, makes OpsPerSecond a limit for all processes together that
	// name this folder: the busy ones each keep a file there, and take equal shares.
	// While it cannot be reached, calls fail with [ErrUnavailable]. Without a limit it
	// is not used.
	RateFolder string `json:"rate_folder,omitempty"`
	// RetryDelay is the wait before the first of nine retries; later waits double,
	// up to 128 times as long. Zero means 100 ms.
	RetryDelay time.Duration `json:"retry_delay,omitempty"`
	// Wrappers go around the backends, the first innermost, and beneath retries
	// and pacing.
	Wrappers []Plugin `json:"wrappers,omitempty"`
	// NoLocalDisk refuses paths with Traits.OnThisMachine. On a cluster's worker they
	// lead to another machine's disk, where a table would look absent.
	NoLocalDisk bool `json:"no_local_disk,omitempty"`
	// Job identifies a run. In one process, stores whose Configs differ at most
	// in Wrappers share one rate limit and their clients, until [Release].
	Job string `json:"job,omitempty"`
}

// Plugin names a wrapper given to [RegisterWrapper], and its configuration.
type Plugin struct {
	Name   string `json:"name"`
	Config string `json:"config,omitempty"`
}

type wrapFunc = func(inner Store, config string) (Store, error)

var wrappers sync.Map // Name to wrapFunc.

// RegisterWrapper makes a wrapper available to [Config.Wrappers]. Call it from
// an init function, so that workers have it too. It panics if the name is taken.
func RegisterWrapper(name string, wrap func(inner Store, config string) (Store, error)) {
	if _, taken := wrappers.LoadOrStore(name, wrap); taken {
		panic(fmt.Sprintf("store wrapper %q is registered twice", name))
	}
}

// Open returns a store that routes each path by its scheme. It is cheap, makes
// no request and needs no closing: a cloud client starts when a path first
// needs it. Every attempt at a call, retries included, is paced and passes
// through the configured wrappers.
func Open(ctx context.Context, cfg Config) (Store, error) {
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("open storage: %w", err)
	}
	if cfg.OpsPerSecond < 0 || cfg.RetryDelay < 0 {
		return nil, fmt.Errorf("open storage: the rate limit (%d) and retry delay (%s) cannot be negative", cfg.OpsPerSecond, cfg.RetryDelay)
	}
	st, shared, err := openWrapped(cfg)
	if err != nil {
		return nil, err
	}
	return governed{st, shared}, nil
}

// openWrapped returns a store that is neither paced nor retried.
func openWrapped(cfg Config) (Store, session, error) {
	shared, err := routerOf(cfg)
	if err != nil {
		return nil, session{}, err
	}
	var st Store = shared
	for _, plugin := range cfg.Wrappers {
		wrap, ok := wrappers.Load(plugin.Name)
		if !ok {
			return nil, session{}, fmt.Errorf("open storage: no wrapper is named %q: call store.RegisterWrapper from an init function", plugin.Name)
		}
		if st, err = wrap.(wrapFunc)(st, plugin.Config); err != nil {
			return nil, session{}, fmt.Errorf("open storage wrapper %q: %w", plugin.Name, err)
		}
	}
	if catalog, ok := shared.overlays.(viewer); ok {
		st = catalog.View(st)
	}
	return st, shared.session, nil
}
