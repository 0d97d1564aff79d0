package main

import (
	"slices"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/clustertest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/pipelines/compact"
)

func TestCompactSaysHowItSorts(t *testing.T) {
	root := t.TempDir()
	appendtest.Create(t, store.Local(), root).Append(2, "a", "b")
	command := "compact --path " + root + " --order_strategy Hilbert --order_by "
	wantCompaction(t, command+"id,dt --dry_run", exitDone, "It would sort 2 partitions by hilbert(id, dt).")
	wantCompaction(t, command+"id,day", exitFailed, `no column "day" to sort by`)
	wantCompaction(t, command+"id,dt --partition dt=a", exitDone, "Sorted 1 partition by hilbert(id, dt).")
}

// No writer clusters a table, so it need not be write-only.
func TestMaintainClustersOnce(t *testing.T) {
	warehouse := t.TempDir()
	table := appendtest.Create(t, store.Local(), warehouse+"/db.db/t", "clustering.incremental", "true", "clustering.columns", "id")
	table.Append(6, "due")
	table.Append(2, "waiting")
	ids := table.IDs()
	for range 2 {
		wantCompaction(t, "maintain --all_databases --warehouse "+warehouse, exitDone, "healthy")
		if due := table.Live("due"); len(due) != 1 || due[0].File.Level != 5 || len(table.Live("waiting")) != 2 || table.Latest().ID != 3 || !slices.Equal(table.IDs(), ids) {
			t.Fatalf("snapshot %d has %+v", table.Latest().ID, table.Live())
		}
	}
}

func TestALargeSortIsShuffledAmongWorkersThatRunEachBundleTwice(t *testing.T) {
	t.Parallel()
	l := newLake(t, "compact --commit_guard=conditional --order_strategy=zorder --order_by=id,dt --table_conf=target-file-size=1kb --path="+lakeWarehouse, "--catalog_conf=")
	table := appendtest.Create(t, l.store, lakeWarehouse, "deletion-vectors.enabled", "true")
	table.Append(20, "large")
	table.Append(2, "small")
	table.Delete(1, 30, 62)
	ids := table.IDs()
	result := decodeOutput[compact.Result](t, launch(t, nil, l.line+onFlink(clustertest.Start(t, clustertest.Config{Twice: true}))).wait(exitDone))
	// One worker would have put so few rows in one file.
	if large := len(table.Live("large")); large < 3 || large >= 20 || len(table.Live("small")) != 1 || result.Commits != 2 || !slices.Equal(table.IDs(), ids) {
		t.Errorf("%d commits left %d files of the large partition, and the rows %v", result.Commits, large, table.IDs())
	}
}
