package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/compact"
	"github.com/lakedredge/dredge/transforms/rewriting"
)

// softMemory leaves room under 512 MB for the program's own pages, which Go
// does not count. About half of an unlimited run's peak is garbage.
const softMemory = 384 << 20

// limitMemory makes Go collect garbage sooner as a compaction nears its memory,
// unless the user has set a limit or asked for more tasks at once. The limit is
// soft: a run that needs more gets it.
func limitMemory(config compact.Config) (restore func()) {
	raised := func(key string) bool {
		tasks, _ := paimon.Options(config.TableOptions).Int(key, 0)
		return tasks > rewriting.DefaultTasks
	}
	if raised("sink.parallelism") || raised("unaware-bucket.compaction.parallelism") {
		return func() {}
	}
	return setSoftMemory()
}

// setSoftMemory sets that limit, unless the user has set one.
func setSoftMemory() (restore func()) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	before := debug.SetMemoryLimit(softMemory)
	return func() { debug.SetMemoryLimit(before) }
}

// heapFloor is allocated to raise the heap size at which Go collects. It is never
// touched, and so takes no pages.
const heapFloor = 32 << 20

// collectLessOften lets garbage grow by heapFloor more between collections. A
// batch job holds so little that Go would otherwise collect after every 10 MB or
// so, and scan the program's large static data each time.
func collectLessOften() (restore func()) {
	floor := make([]byte, heapFloor)
	return func() { runtime.KeepAlive(floor) }
}

// collectSooner lets garbage grow by a third of what is held, not by all of it, unless
// the user has chosen. A check holds something for each file of a table.
func collectSooner() (restore func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	before := debug.SetGCPercent(33)
	keepFloor := collectLessOften()
	return func() {
		keepFloor()
		debug.SetGCPercent(before)
	}
}
