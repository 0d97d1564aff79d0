package planner_test

import (
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/lakedredge/dredge/internal/planner"
	"github.com/lakedredge/dredge/internal/testkit/keyedtest"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// listed returns a table whose manifests list files of some size that do not exist.
func listed(t *testing.T, partitions, buckets, files int, bytes int64) *keyedtest.Table {
	table := keyedtest.Create(t, store.Local(), t.TempDir(), "bucket", fmt.Sprint(buckets))
	for partition := range partitions {
		table.Commit(paimon.CommitAppend, func(*paimon.Snapshot) (entries []paimon.Entry) {
			row := table.Partition(fmt.Sprint(partition))
			for i := range buckets * files {
				entries = append(entries, paimon.Entry{Partition: row, Bucket: int32(i % buckets), TotalBuckets: int32(buckets), File: paimon.DataFile{
					FileName: "data-" + uuid.NewString() + "-0.parquet", FileSize: bytes, RowCount: 1,
				}})
			}
			return entries
		})
	}
	return table
}

func scan(t *testing.T, table *keyedtest.Table, config planner.Config, emit func(compaction.Part)) compaction.Survey {
	base, err := commit.ReadCompactable(t.Context(), table.Store(), table.Target())
	if err != nil {
		t.Fatal(err)
	}
	config.Now, config.PartFiles, config.PartBytes = time.Now(), 10_000, 8<<30
	p, err := planner.New(table.Target(), base, config, func(part compaction.Part) error {
		emit(part)
		return nil
	})
	if err == nil {
		err = p.Scan(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return p.Survey
}

func TestPartsKeepEveryCoreAndWorkerBusy(t *testing.T) {
	for name, c := range map[string]struct {
		bucketBytes int64
		spread      int
		want        string
	}{
		"small buckets":              {1 << 20, 0, "[8]"},
		"small buckets on a cluster": {1 << 20, 4, "[8]"},
		"huge buckets":               {20 << 30, 0, "[3 3 2]"},
		"large buckets on a cluster": {200 << 20, 4, "[2 2 2 2]"},
		"a worker for each bucket":   {200 << 20, 16, "[1 1 1 1 1 1 1 1]"},
	} {
		var tasks []int
		scan(t, listed(t, 1, 8, 2, c.bucketBytes/2), planner.Config{PartTasks: 3, Spread: c.spread}, func(part compaction.Part) { tasks = append(tasks, len(part.Tasks)) })
		if got := fmt.Sprint(tasks); got != c.want {
			t.Errorf("%s: the parts have %s tasks, want %s", name, got, c.want)
		}
	}
}

// DREDGE_LONG=1 plans a million files.
func TestPlanningKeepsLittleForEachFile(t *testing.T) {
	const buckets, filesEach, maxBytesEach = 1_000, 10, 250
	partitions := 2
	if os.Getenv("DREDGE_LONG") != "" {
		partitions = 100
	}
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	table, files, held := listed(t, partitions, buckets, filesEach, 1<<20), partitions*buckets*filesEach, 0
	before := heap()
	survey := scan(t, table, planner.Config{}, func(compaction.Part) {
		if held == 0 {
			held = heap() - before
		}
	})
	t.Logf("planning %d files holds %d bytes", files, held)
	if b := survey.Buckets; held > files*maxBytesEach || b.SortedRuns != int64(files) || len(b.Listed) != 1_000 {
		t.Errorf("it holds %d bytes for %d sorted runs, and lists %d buckets", held, b.SortedRuns, len(b.Listed))
	}
}
