//go:build interop

package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/internal/testkit/flinktest"
	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/compact"
	"github.com/lakedredge/dredge/pipelines/healthcheck"
)

func pathsUnder(t *testing.T, dir string) (paths []string) {
	storetest.WalkFiles(t, dir, dir, func(path string, _ []byte, _ time.Time) { paths = append(paths, path) })
	return paths
}

func TestInteropFlinkDeletesExactlyTheOrphansOfAJavaTable(t *testing.T) {
	t.Parallel()
	java, orders := oracle.Java(t, oracle.Paimon2), oracle.Table{Path: filepath.Join(t.TempDir(), "orders")}
	check(t, java.Create(orders, oracle.Schema{Columns: oracle.Columns("id BIGINT", "day STRING"), PartitionKeys: []string{"day"}}))
	days := []oracle.Partition{{"day": "mon"}, {"day": "x:y"}}
	write := func(w oracle.Write) {
		w.Partitions = days
		_, err := java.Write(orders, w)
		check(t, err)
	}
	write(oracle.Write{Commits: 4, Files: 2})
	write(oracle.Write{Overwrite: true}) // only older snapshots keep the files before it
	used := pathsUnder(t, orders.Path)
	write(oracle.Write{Files: 3, Abandon: true})
	check(t, os.WriteFile(filepath.Join(orders.Path, "manifest", "manifest-0c4e6f52-7a55-4b0c-9f0e-2d1a8f6b3c77-0"), []byte("x"), 0o600))
	check(t, paimontest.SetAge(orders.Path, 48*time.Hour))
	old := pathsUnder(t, orders.Path)
	write(oracle.Write{Abandon: true}) // a commit that may yet come
	want := slices.DeleteFunc(pathsUnder(t, orders.Path), func(path string) bool { return slices.Contains(old, path) && !slices.Contains(used, path) })
	before, err := java.ReadAll(orders)
	check(t, err)

	flink := useFlink(t, sessionCluster)
	got := launch(t, nil, "remove_orphan_files --output json --shared_file_system --path "+orders.Path+flink.flags()+"--temp_location "+t.TempDir()).wait(exitDone)
	flink.wantFinished()
	const planted = 7
	if left := pathsUnder(t, orders.Path); !slices.Equal(left, want) || len(old)-len(used) != planted || figures(t, got.stdout)["deleted_files"] != float64(planted) {
		t.Errorf("left\n%q, want\n%q\n%s", left, want, got.stdout)
	}
	after, err := java.ReadAll(orders)
	if check(t, err); len(after) != 5 || strings.Contains(fmt.Sprint(after), "Exception") || len(before.Lost(after)) > 0 {
		t.Errorf("Java reads %v, and has lost %q", after, before.Lost(after))
	}
}

func TestInteropFlinkSharesALargeTableBetweenItsWorkersAndHasTheirCounters(t *testing.T) {
	t.Parallel()
	size, dir := paimontest.Workload{LiveFiles: 16_000, Partitions: 16, Snapshots: 16, Orphans: 2000}, t.TempDir()
	check(t, paimontest.Generate(t.Context(), store.Local(), dir, size))
	orphans, err := paimontest.PlantOrphans(t.Context(), store.Local(), dir, size)
	check(t, err)
	l := newLake(t, "remove_orphan_files --parallelism 4 --path "+lakeWarehouse, "--catalog_conf=")
	l.Upload(t, dir, lakeWarehouse)
	planted := map[string]bool{}
	for _, path := range orphans {
		planted[strings.TrimPrefix(path, dir+"/")] = true
	}
	want := slices.DeleteFunc(l.names(lakeWarehouse), func(name string) bool { return planted[name] })

	flink := useFlink(t, sessionCluster)
	got := launch(t, nil, l.line+flink.flags()+"--audit_log "+auditLog).wait(exitDone)
	flink.wantFinished()
	if left := l.names(lakeWarehouse); !slices.Equal(left, want) || figures(t, got.stdout)["deleted_files"] != float64(size.Orphans) {
		t.Errorf("%d files are left, want %d:\n%s", len(left), len(want), got.stdout)
	}
	counters, err := flink.Counters(t.Context(), flink.jobs()[0], progress.Namespace)
	check(t, err)
	t.Log(counters)
	for name, total := range map[string]int{progress.Listed: len(want) + size.Orphans, progress.ManifestsRead: size.Snapshots, progress.DeletedFiles: size.Orphans} {
		if each := counters[name]; each[0] == 0 || each[1] == 0 || each[0]+each[1] != int64(total) {
			t.Errorf("the subtasks count %v as %s, want %d between them", each, name, total)
		}
	}
}

func TestInteropBatchJobsOnFlinkGiveTheResultsOfALocalRun(t *testing.T) {
	t.Parallel()
	for name, build := range map[string]func(*testing.T) *lake{
		"fluss": flussLake, "expiry": expiryLake, "apply": applyLake, "undo": undoLake,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			local, l, flink := runLocally(t, build), build(t), useFlink(t, sessionCluster)
			local.matches(l, launch(t, nil, l.line+flink.flags()+"--audit_log "+auditLog).wait(exitDone))
			flink.wantFinished()
		})
	}
	t.Run("compaction", func(t *testing.T) {
		t.Parallel()
		model, orders := newSourceDatabase(5000), createKeyedTable(t, filepath.Join(t.TempDir(), "orders"), withVectors, withLookup)
		orders.write(model.load())
		_, err := oracle.Java(t, oracle.Paimon2).Compact(orders.Table, oracle.Compact{})
		check(t, err)
		loaded := maps.Clone(model.rows)
		orders.write(model.change(100))
		const remote = lakeWarehouse + "/shop.db/orders"
		build := func(t *testing.T) *lake {
			l := compactionLake(t)
			l.Upload(t, orders.Path, remote)
			l.line += "--compact_strategy minor " // a full one would leave no deletion vectors
			return l
		}
		local, l, flink := runLocally(t, build), build(t), useFlink(t, sessionCluster)
		local.matches(l, launch(t, nil, l.line+flink.flags()+"--audit_log "+auditLog).wait(exitDone))
		flink.wantFinished()

		check(t, os.RemoveAll(orders.Path))
		for _, name := range l.names(remote) {
			path := filepath.Join(orders.Path, name)
			check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(l.read(remote+"/"+name)), 0o600)))
		}
		if levels := orders.levels(); !slices.Equal(levels, []int32{4, 5}) {
			t.Errorf("the primary-key table has the levels %v", levels)
		}
		orders.wantRows(model)
		orders.wantChangelog(5, loaded, model) // Java made four commits
	})
	t.Run("sort", func(t *testing.T) {
		t.Parallel()
		java, events := oracle.Java(t, oracle.Paimon2), oracle.Table{Path: filepath.Join(t.TempDir(), "events")}
		check(t, java.Create(events, oracle.Schema{
			Columns: oracle.Columns("id BIGINT", "name STRING", "score DOUBLE", "tags ARRAY<STRING>"), Options: map[string]string{"deletion-vectors.enabled": "true"},
		}))
		_, err := java.Write(events, oracle.Write{Files: 8, RowsPerFile: 2000, IDColumn: "id"})
		check(t, err)
		_, err = java.DeleteRows(events, oracle.Delete{IDColumn: "id", Fraction: 0.1})
		check(t, err)
		before, err := java.Digest(events)
		check(t, err)

		flink := useFlink(t, sessionCluster)
		result := decodeOutput[compact.Result](t, launch(t, nil, "compact --output json --order_strategy order --order_by name,score --table_conf target-file-size=40kb "+
			"--shared_file_system --path "+events.Path+flink.flags()+"--temp_location "+t.TempDir()).wait(exitDone))
		flink.wantFinished()
		after, err := java.Digest(events)
		check(t, err)
		unsorted, err := java.CountUnsorted(events, []string{"name", "score"})
		if check(t, err); after != before || unsorted > 0 || result.Commits != 1 {
			t.Errorf("%d commits turned %v into %v, with %d rows out of order", result.Commits, before, after, unsorted)
		}
		counters, err := flink.Counters(t.Context(), flink.jobs()[0], progress.Namespace)
		if check(t, err); counters[progress.SortedRanges][0] == 0 || counters[progress.SortedRanges][1] == 0 {
			t.Errorf("the subtasks sorted %v ranges", counters[progress.SortedRanges])
		}
	})
	t.Run("check", func(t *testing.T) {
		t.Parallel()
		l, flink := checkLake(t), useFlink(t, sessionCluster)
		local := decodeOutput[healthcheck.Result](t, launch(t, nil, l.line).wait(exitDone))
		// Only the misspelt option is warned of.
		got := launch(t, nil, l.line+flink.flags()+"--temp_location gs://lake/tmp --runner_option maxBundleSize=100 --runner_option max_bundel_size=1").
			wait(exitDone, "max_bundel_size")
		flink.wantFinished()
		if remote := decodeOutput[healthcheck.Result](t, got); len(local.Tables[0].Files) == 0 || !reflect.DeepEqual(local.Tables, remote.Tables) {
			t.Errorf("on Flink:\n%+v\nlocally:\n%+v", remote.Tables, local.Tables)
		}
		if strings.Contains(got.stderr, "max_bundle_size") {
			t.Error(got.stderr)
		}
	})
}

func TestInteropAnEmbeddedFlinkKeepsTwoWorkersForAWholeJob(t *testing.T) {
	t.Parallel()
	local, l, flink := runLocally(t, orphansLake), orphansLake(t), useFlink(t, flinktest.Config{Embedded: true})
	// Each worker leaves a file as it starts.
	dir := t.TempDir()
	binary, err := os.Executable()
	check(t, err)
	wrapper := filepath.Join(t.TempDir(), "worker")
	check(t, os.WriteFile(wrapper, fmt.Appendf(nil, "#!/bin/sh\n: >'%s'/$$\nexec '%s' \"$@\"\n", dir, binary), 0o700))
	local.matches(l, launch(t, nil, l.line+flink.flags()+"--environment_config "+wrapper+" --audit_log "+auditLog).wait(exitDone))
	if workers := pathsUnder(t, dir); len(workers) != 2 {
		t.Errorf("%d workers were started", len(workers))
	}
}

// It is not parallel, since it kills any worker of the cluster.
func TestInteropAStreamOnFlinkSurvivesItsWorkersBesideAJavaWriter(t *testing.T) {
	warehouse := t.TempDir()
	model, orders := newSourceDatabase(5000), createKeyedTable(t, filepath.Join(warehouse, "shop.db", "orders"), withVectors, withLookup)
	orders.write(model.load())
	java, events := oracle.Java(t, oracle.Paimon2), oracle.Table{Path: filepath.Join(warehouse, "shop.db", "events")}
	check(t, java.Create(events, oracle.Schema{Columns: oracle.Columns("id BIGINT", "day STRING"), PartitionKeys: []string{"day"}, Options: map[string]string{
		"write-only": "true", "commit.max-retries": "100", "commit.max-retry-wait": "100 ms", "continuous.discovery-interval": "200 ms",
	}}))
	writer, err := java.StartWriter(events, oracle.Writer{Every: time.Second, IDColumn: "id", Files: 3, Partitions: []oracle.Partition{{"day": "mon"}, {"day": "tue"}}})
	check(t, err)
	stopWriter := sync.OnceValues(writer.Stop)
	t.Cleanup(func() { _, _ = stopWriter() })
	flink, opened := useFlink(t, sessionCluster), table.Open(store.Local(), events.Path)
	compactions, read := 0, int64(0)
	compacted := func() int {
		for ; ; read++ {
			snapshot, err := opened.Snapshot(t.Context(), read+1)
			if errors.Is(err, store.ErrNotFound) {
				return compactions
			} else if check(t, err); snapshot.CommitKind == paimon.CommitCompact {
				compactions++
			}
		}
	}
	command := launch(t, nil, "compact --streaming --output json --shared_file_system --database shop --warehouse "+warehouse+flink.flags()+"--audit_log "+t.TempDir())
	waitUntil(t, "the stream has committed", func() bool { return compacted() >= 2 })
	orders.waitForCompaction(command)
	orders.write(model.change(100))
	waitUntil(t, "Flink has a checkpoint", func() bool { completed, _ := flink.checkpoints(); return completed > 0 })

	orders.write(model.change(100))
	for _, pid := range flink.Workers() {
		_ = syscall.Kill(pid, syscall.SIGKILL) // one of an earlier job may have ended since
	}
	waitUntil(t, "Flink has restored a checkpoint", func() bool { _, restored := flink.checkpoints(); return restored > 0 })
	atRestart := compacted()
	orders.write(model.change(100))
	waitUntil(t, "the stream commits again", func() bool { return compacted() >= atRestart+2 })
	orders.waitForCompaction(command)

	written, err := stopWriter()
	check(t, err)
	command.interrupt()
	result := decodeOutput[compact.StreamResult](t, command.wait(exitDone))
	flink.cancel()
	ids, err := java.IDs(events, "id")
	if check(t, err); !slices.Equal(ids, written.IDs) {
		t.Errorf("the table has the rows %v, want %v", ids, written.IDs)
	}
	orders.wantRows(model)
	orders.wantEachKeyOnce()
	orders.wantChangelog(1, nil, model)
	if commits := compacted() + orders.commits(); result.Commits == 0 || int(result.Commits) > commits || result.FailedTasks > 0 {
		t.Errorf("the tables have %d compactions, and the summary is %+v", commits, result)
	}
}
