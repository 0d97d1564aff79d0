// Package progress holds what a run shows of itself while it works: the counters
// behind progress bars and a runner's pages, and the gauges behind /metrics. They
// count attempts, and no decision or result is taken from them.
package progress

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/lakedredge/dredge/internal/runstate"
)

// Namespace is that of dredge's Beam counters.
const Namespace = "dredge"

// The counters of the jobs.
const (
	Listed        = "listed_files"
	ManifestsSeen = "manifests_seen"
	ManifestsRead = "manifests_read"
	Planned       = "planned_files"
	Settled       = "settled_files"
	DeletedFiles  = "deleted_files"
	DeletedBytes  = "deleted_bytes"

	// Tables and TablesDone are those of a warehouse's maintenance.
	Tables     = "tables"
	TablesDone = "tables_done"

	Commits        = "commits"
	RewrittenBytes = "rewritten_bytes"
	Conflicts      = "conflicts"
	FailedTasks    = "failed_tasks"
	// SortedRanges counts those of the sorts that a cluster shares out.
	SortedRanges = "sorted_ranges"
)

// ToRunner adds to a counter of the step that ctx belongs to. The transforms set
// it while they are initialised, so that this package needs no Beam.
var ToRunner = func(context.Context, string, int64) {}

// counters maps a name to its *atomic.Int64.
type counters struct{ sync.Map }

// Reset starts the counters of a pipeline that runs in its launcher's process.
func Reset(run string) { runstate.Put(run, new(counters)) }

// Add adds to the runner's counter, and to the launcher's if that is in this process.
func Add(ctx context.Context, run, name string, n int64) {
	counter(run, name).Add(n)
	ToRunner(ctx, name, n)
}

// AddInLauncher is [Add] outside any pipeline.
func AddInLauncher(run, name string, n int64) { counter(run, name).Add(n) }

// Value returns one of the launcher's counters.
func Value(run, name string) int64 { return counter(run, name).Load() }

func counter(run, name string) *atomic.Int64 {
	var c any = new(atomic.Int64)
	if all := runstate.Find[counters](run); all != nil {
		c, _ = all.LoadOrStore(name, c)
	}
	return c.(*atomic.Int64)
}
