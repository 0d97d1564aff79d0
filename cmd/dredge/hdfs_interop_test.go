//go:build interop

package main

import (
	"encoding/base64"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/clustertest"
	"github.com/lakedredge/dredge/internal/testkit/hdfstest"
	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
)

// hdfsLake is a cluster with a warehouse at /wh that anyone may write.
type hdfsLake struct {
	*hdfstest.Cluster
	t     *testing.T
	store store.Store
}

func startHDFS(t *testing.T, options hdfstest.Options) hdfsLake {
	c := hdfstest.Start(t, options)
	c.Must(t, "mkdir", "/", "777")
	return hdfsLake{c, t, storetest.Open(t, store.Config{Settings: c.Settings(), Job: t.Name()})}
}

// line puts the cluster in place of $H, and adds its settings.
func (h hdfsLake) line(line string) string {
	for key, value := range h.Settings() {
		if !strings.Contains(line, key+"=") {
			line += " --catalog_conf " + key + "=" + value
		}
	}
	return strings.ReplaceAll(line, "$H", h.Root)
}

// dredge runs a command that must succeed, and have nothing to warn of.
func (h hdfsLake) dredge(line string, texts ...string) invocation {
	h.t.Helper()
	got := launch(h.t, nil, h.line(line)).wait(exitDone, texts...)
	if strings.Contains(strings.ToLower(got.stderr), "warn") {
		h.t.Errorf("dredge %s warns:\n%s", line, got.stderr)
	}
	return got
}

func (h hdfsLake) files(dir string) []string { return storetest.Files(h.t, h.store, h.Root+dir) }

func (h hdfsLake) age(dir string) {
	h.Must(h.t, "date", dir, strconv.FormatInt(time.Now().Add(-72*time.Hour).UnixMilli(), 10))
}

func (h hdfsLake) table(name string) oracle.Table {
	return oracle.Table{Path: h.Root + "/wh/shop.db/" + name, Options: h.Settings()}
}

func TestInteropEveryCommandRunsOnHDFSWithKerberos(t *testing.T) {
	t.Parallel()
	h := startHDFS(t, hdfstest.Options{Kerberos: true, Properties: map[string]string{"hadoop.rpc.protection": "integrity", "dfs.data.transfer.protection": "integrity"}})
	storetest.WalkFiles(t, newSample(t).dir, h.Root+"/wh", func(path string, data []byte, _ time.Time) {
		check(t, h.store.WriteFile(t.Context(), path, data, store.IfAbsent))
	})
	h.age("/wh")
	const shop, orders = " --warehouse $H/wh --database shop ", " --warehouse hdfs:///wh --database shop --table orders "
	before := h.files("/wh")

	// Each of these is the table under another name.
	byAddress := strings.Replace(h.Root, "localhost", "127.0.0.1", 1)
	for _, flag := range []string{"--trash hdfs:///wh/shop.db/orders/trash", "--audit_log " + byAddress + "/wh/shop.db/orders/snapshot/"} {
		launch(t, nil, h.line("remove_orphan_files"+shop+flag)).wait(exitFailed, "which this job works on")
	}
	h.dredge("remove_orphan_files" + shop + "--plan $H/plan --trash hdfs:///trash")
	h.dredge("apply $H/plan --audit_log $H/clean.jsonl")
	if gone, trash := len(before)-len(h.files("/wh")), h.files("/trash"); gone != sampleOrphans || len(trash) != gone {
		t.Fatalf("%d files went, and the trash holds %q", gone, trash)
	}
	h.dredge("undo $H/clean.jsonl")
	if !slices.Equal(h.files("/wh"), before) {
		t.Error("the undo did not bring back the warehouse")
	}

	// Workers get the keytab by reference, and the job's graph does not hold it.
	cluster := clustertest.Start(t, clustertest.Config{})
	onWorkers := " --runner flink --num_workers 2 --endpoint " + cluster.Endpoint + " --temp_location $H/tmp --catalog_conf security.kerberos.login.keytab="
	got := h.dredge("remove_orphan_files --output json" + shop + onWorkers + "${file:" + h.Keytab + "}")
	if figures(t, got.stdout)["deleted_files"] != float64(sampleOrphans) || len(h.files("/wh")) != len(before)-sampleOrphans {
		t.Errorf("the workers left %d of %d files:\n%s", len(h.files("/wh")), len(before), got.stdout)
	}
	h.dredge("compact"+orders+onWorkers+h.Keytab, "Merged 24 files") // It needs no --commit_guard.
	keys, err := os.ReadFile(h.Keytab)
	check(t, err)
	literal := base64.StdEncoding.EncodeToString(keys)
	if got := launch(t, nil, h.line("check"+shop+onWorkers+literal+" --environment_type docker --environment_config image")).wait(exitUsage, "is a secret"); strings.Contains(got.stderr, literal) {
		t.Errorf("the keytab is in the message %q", got.stderr)
	}

	h.dredge("create_tag" + orders + "--tag_name kept")
	h.dredge("expire_snapshots"+orders+"--retain_min 1 --retain_max 1", "Expired 9 snapshots")
	h.dredge("snapshots"+orders, "kept")
	h.dredge("explain $H/wh/shop.db/orders/tag/tag-kept")
	h.dredge("maintain --warehouse $H/wh")
	h.dredge("check" + shop)

	// Paimon logs in for its whole JVM, so this one is not that of the test below.
	java := oracle.Java(t, oracle.Paimon1)
	events := h.table("events")
	check(t, java.Create(events, oracle.Schema{Columns: oracle.Columns("id BIGINT", "note STRING"), Options: map[string]string{"write-only": "true"}}))
	_, err = java.Write(events, oracle.Write{Commits: 3, Files: 2, IDColumn: "id"})
	check(t, err)
	want, err := java.Digest(events)
	check(t, err)
	h.dredge("compact"+shop+"--table events", "Merged 6 files")
	if got, err := java.Digest(events); err != nil || got != want {
		t.Errorf("Java read %v, and now reads %v (%v)", want, got, err)
	}
}

// DREDGE_HDFS_ROUNDS makes it longer. Each round has a failover.
func TestInteropJobsRunBesideAJavaWriterOnHDFSThroughFailovers(t *testing.T) {
	t.Parallel()
	rounds, _ := strconv.Atoi(os.Getenv("DREDGE_HDFS_ROUNDS"))
	h, java := startHDFS(t, hdfstest.Options{Standby: true}), oracle.Java(t, oracle.Paimon2)
	orders, days := h.table("orders"), []oracle.Partition{{"day": "mon"}, {"day": "12:30"}}
	check(t, java.Create(orders, oracle.Schema{
		Columns: oracle.Columns("id BIGINT", "day STRING", "note STRING"), PartitionKeys: []string{"day"},
		Options: map[string]string{"write-only": "true", "compaction.min.file-num": "2"},
	}))
	_, err := java.Write(orders, oracle.Write{Commits: 4, Files: 2, Partitions: days, IDColumn: "id"})
	check(t, err)
	used := h.files("/wh")
	_, err = java.Write(orders, oracle.Write{Files: 3, Partitions: days, Abandon: true})
	check(t, err)
	orphans := slices.DeleteFunc(h.files("/wh"), func(path string) bool { return slices.Contains(used, path) })
	const open = "/wh/shop.db/orders/day=mon/bucket-0/data-0c4e6f52-7a55-4b0c-9f0e-2d1a8f6b3c77-0.parquet"
	h.Must(t, "open", open)
	h.age("/wh")

	writer, err := java.StartWriter(orders, oracle.Writer{Every: 150 * time.Millisecond, IDColumn: "id", Partitions: days, Files: 2})
	check(t, err)
	defer writer.Stop() //nolint:errcheck // It is checked below, if the test gets there.
	const table = " --output json --warehouse $H/wh --database shop --table orders"
	jobs := []string{"compact --max_files_per_commit 2", "compact --max_files_per_commit 2", "remove_orphan_files", "expire_snapshots --retain_min 8 --retain_max 8 --max_deletes 100"}
	done := map[string]float64{}
	latest := func() int {
		hint, err := h.store.ReadFile(t.Context(), orders.Path+"/snapshot/LATEST", 20)
		check(t, err)
		id, err := strconv.Atoi(string(hint))
		check(t, err)
		return id
	}
	var failovers atomic.Int32
	for round := range max(rounds, 3) {
		since := latest()
		waitUntil(t, "Java has committed for every job to have work", func() bool { return latest() >= since+5 })
		// The reply to a change is lost, be it Java's or ours, and the other node takes over.
		method := []string{"rename2", "delete", "complete"}[round%3]
		h.Fronts[round%2].LoseReply(method, func() {
			if err := h.Do("failover"); err != nil {
				t.Error(err)
			}
			failovers.Add(1)
		})
		var running []*launcher
		for _, job := range jobs {
			running = append(running, launch(t, nil, h.line(job+table)))
		}
		for i, l := range running {
			for key, value := range figures(t, l.wait(exitDone).stdout) {
				if n, ok := value.(float64); ok {
					done[strings.Fields(jobs[i])[0]+" "+key] += n
				}
			}
		}
		waitUntil(t, "the failover is over", func() bool { return int(failovers.Load()) > round })
	}
	report, err := writer.Stop()
	check(t, err)
	t.Logf("%d failovers, %d commits of Java's, and %v", failovers.Load(), report.Steps, done)

	if ids, err := java.IDs(orders, "id"); err != nil || !slices.Equal(ids, report.IDs) {
		t.Errorf("Java reads %d rows (%v), and wrote %d", len(ids), err, len(report.IDs))
	}
	left := h.files("/wh")
	if len(orphans) != 6 || slices.ContainsFunc(orphans, func(path string) bool { return slices.Contains(left, path) }) || !slices.Contains(left, h.Root+open) {
		t.Errorf("the orphans %q must go, and the open file stay: %q", orphans, left)
	}
	for _, figure := range []string{"compact commits", "expire_snapshots expired_snapshots", "expire_snapshots deleted_files"} {
		if done[figure] == 0 {
			t.Errorf("%s is 0", figure)
		}
	}
	described, err := java.Describe(orders)
	check(t, err)
	for _, id := range described.Snapshots {
		if _, err := java.Count(orders.AtSnapshot(id)); err != nil {
			t.Errorf("snapshot %d: %v", id, err)
		}
	}
	h.dredge("check" + table)

	// No job makes a call for each file that a listing describes.
	_, err = java.Write(orders, oracle.Write{Files: 100, RowsPerFile: 1, Partitions: days[:1]})
	check(t, err)
	h.dredge("compact" + table)
	front := h.Fronts[int(failovers.Load())%2]
	for _, job := range []string{"check", "remove_orphan_files --dry_run", "expire_snapshots --retain_min 1 --retain_max 1 --max_deletes 1000"} {
		front.TakeCalls()
		h.dredge(job + table)
		calls := front.TakeCalls()
		if t.Log(job, calls); calls["getLocatedFileInfo"] > 5+calls["delete"]/2 {
			t.Errorf("%s made the calls %v", job, calls)
		}
	}
}
