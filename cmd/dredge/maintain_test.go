package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/clustertest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/model/upkeep"
)

func configFile(t *testing.T, yaml string) string {
	path := filepath.Join(t.TempDir(), "dredge.yaml")
	check(t, os.WriteFile(path, []byte(yaml), 0o644))
	return path
}

func TestMaintainSummarizesAWarehouse(t *testing.T) {
	s, config := newSample(t), configFile(t, "rules:\n  - name: short\n    tables: shop.orders\n    retention: {min: 1, max: 1}\n")
	says := func(flags string, code int, texts ...string) {
		t.Helper()
		got := s.do("maintain --warehouse $W "+flags).want(t, code)
		for _, text := range texts {
			if !strings.Contains(got.stdout+got.stderr, text) {
				t.Errorf("maintain %s does not say %q:\n%s%s", flags, text, got.stdout, got.stderr)
			}
		}
	}
	files := s.count()
	says("--dry_run --config "+config, exitDone, "waiting  short", "compaction is due: 24 files to merge", "changed.\n2 tables: 2 waiting.\nWould merge 24 files", "left to the writers of 1 table")
	says("--dry_run --output html", exitDone, "</html>", "shop.orders")
	says("--watch --dry_run", exitUsage, "leave out --watch")
	says("--listen 9464", exitUsage, "host:port")
	says("--listen 127.0.0.1:99999", exitUsage, "host:port")
	says("--config absent.yaml", exitUsage, "absent.yaml")
	says("--config "+configFile(t, "rules:\n  - table: a.b\n"), exitUsage, `dredge.yaml: line 2: there is no key "table"`)
	says("--audit_log "+config, exitUsage, "name a folder")
	if s.count() != files {
		t.Fatal("the warehouse has changed")
	}
	says("--config "+config, exitDone, "2 tables: 2 healthy", "Merged 24 files into 3", "removed 18 orphan files", "The net change in stored bytes is -")
	says("--output json --config "+config, exitDone, `"status": "ok"`, `"net_bytes": 0`)

	for i := range 7 {
		check(t, os.MkdirAll(filepath.Join(s.dir, "表.db", fmt.Sprint(i)), 0o755))
	}
	says("--database 表", exitDone, "Table  State", "表.0   skipped", "表.3, 表.4 and 2 more\n  skipped: not a Paimon table")

	check(t, os.RemoveAll(filepath.Join(s.dir, "shop.db", "customers", "manifest")))
	says("", exitPartial, "1 damaged, 1 healthy", `table "shop.customers" is damaged`)
	says("--database shop --table customers", exitFailed, "1 table: 1 damaged")
}

func TestMaintainSaysWhyItCouldNotDelete(t *testing.T) {
	s := newSample(t)
	for _, job := range []string{"expiry", "orphan_removal"} {
		s.do("maintain --warehouse "+readOnlyRoot+"$W --table shop.orders --config "+configFile(t, "defaults: {jobs: ["+job+"]}")).
			want(t, exitFailed, "failing: "+job, "permission denied")
	}
}

func TestMaintainGoesOnUntilItIsTerminated(t *testing.T) {
	t.Parallel()
	s := newSample(t)
	watch := launch(t, nil, "maintain --watch --listen 127.0.0.1:0 --warehouse "+s.dir)
	waitUntil(t, "it has compacted", func() bool {
		_, err := os.Stat(filepath.Join(s.dir, "shop.db", "orders", "snapshot", "snapshot-1"))
		return err != nil
	})
	check(t, watch.process.Process.Signal(syscall.SIGTERM))
	watch.wait(exitDone, "Merged 24 files into 3", "serving the status page")
}

func TestMaintainTakesTablesTogetherOnACluster(t *testing.T) {
	t.Parallel()
	l, cluster := newLake(t, "maintain", "--catalog_conf="), clustertest.Start(t, clustertest.Config{})
	const tables = 3
	for i := range tables {
		table := appendtest.Create(t, storetest.Open(t, l.Config), fmt.Sprint("gs://lake/w/db.db/t", i), "write-only", "true", "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1")
		table.Append(5, "a")
	}
	got := launch(t, nil, "maintain --warehouse gs://lake/w --commit_guard conditional --time_zone UTC"+l.settings()+
		" --runner flink --endpoint "+cluster.Endpoint+" --audit_log gs://lake/logs").wait(exitDone)
	report := decodeOutput[upkeep.Report](t, got)
	if w, logs := report.Work, l.names("gs://lake/logs"); w.MergedFiles != 5*tables || w.ExpiredSnapshots != tables || len(logs) != 2 {
		t.Errorf("one compaction and one expiry should serve all tables, but the logs are %q:\n%s", logs, got.stdout)
	}
}
