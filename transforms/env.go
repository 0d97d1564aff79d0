// Package transforms holds what dredge's Beam transforms share. The transforms
// themselves are in the packages below it, one each.
//
// A transform checks its input and parameters while the graph is built, and
// returns an error. The examples here run every one of them; docs/library.md in
// the repository is the guide.
package transforms

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/internal/permit"
	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/io/journal"
	"github.com/lakedredge/dredge/io/store"
)

// DefaultParallelism is the number of concurrent storage operations in a lane
// when Env does not say.
const DefaultParallelism = 32

// Env is the setting of one run. It travels to every worker, so it holds no
// secret. The runners package makes one.
type Env struct {
	// Run identifies the run.
	Run string
	// Store says how to reach storage. Its rate limit is for the whole job: on a
	// cluster, the processes that are using [Env.OpenStore] divide it among them.
	Store store.Config
	// Parallelism bounds the concurrent storage operations of one lane.
	Parallelism int
	// Lanes is the number of keys that a runner may spread tables over. Within a
	// lane, work is spread over goroutines. Zero means one, which suits a single
	// process. There is also just one under a rate limit with no [Env.RateFolder].
	Lanes int
	// Spread is the number of workers that one large table is shared out for. Below
	// two, each table stays in its lane, which suits a single process.
	Spread int
	// GroupBytes, if above zero, is about the most that the runner can be trusted to group
	// under one key. A sort whose ranges would be larger stays on one worker.
	GroupBytes int64
	// ScratchDir, if set, is a folder that all workers share, where bulky
	// elements wait so that only references to them are shuffled.
	ScratchDir string
	// Journal is the path of the run's record, on any store that workers can reach.
	Journal string
	// Control, if set, is a folder through which the launcher and the workers of a
	// cluster signal to each other. A run in one process has none.
	Control string
}

// Validate returns the first fault of e, or nil.
func (e Env) Validate() error {
	switch {
	case e.Run == "":
		return errors.New("the Env has no run id; get one from runners.Start")
	case e.Parallelism < 0:
		return fmt.Errorf("parallelism %d is negative", e.Parallelism)
	case e.Lanes < 0:
		return fmt.Errorf("lane count %d is negative", e.Lanes)
	case e.Spread < 0:
		return fmt.Errorf("spread %d is negative", e.Spread)
	}
	return nil
}

// Workers returns Parallelism, or its default.
func (e Env) Workers() int {
	if e.Parallelism > 0 {
		return e.Parallelism
	}
	return DefaultParallelism
}

// OpenStore returns the run's store. Its clients are released when the run is
// closed, or on a cluster's worker some minutes after the run's last step.
func (e Env) OpenStore(ctx context.Context) (store.Store, error) {
	_, leave := runstate.Enter(ctx, e.Run)
	defer leave()
	config := e.Store
	config.Job, config.RateFolder = e.Run, e.RateFolder()
	if e.Control != "" {
		config.Wrappers = append(slices.Clip(config.Wrappers), permit.Gate)
	}
	return store.Open(ctx, config)
}

// RateFolder returns the folder through which processes share the rate limit, or ""
// if there is nothing to share.
func (e Env) RateFolder() string {
	if e.Store.OpsPerSecond == 0 {
		return ""
	} else if e.Control == "" {
		return e.Store.RateFolder
	}
	return e.Control + "/rate"
}

// OpenJournal returns the run's journal.
func (e Env) OpenJournal(ctx context.Context) (*journal.Journal, error) {
	if e.Journal == "" {
		return nil, errors.New("the Env has no journal; get one from runners.Start")
	}
	if store.TraitsOf(e.Journal).OnThisMachine {
		// The rate limit protects the tables' storage, not the launcher's disk.
		e.Store.OpsPerSecond = 0
	}
	st, err := e.OpenStore(ctx)
	if err != nil {
		return nil, err
	}
	return journal.OpenInRun(st, e.Journal, e.Run), nil
}
