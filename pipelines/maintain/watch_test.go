package maintain_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/upkeep"
)

// hintless drops the writes of LATEST while it is told to.
type hintless struct {
	store.Store
	drops *atomic.Bool
}

func (h hintless) WriteFile(ctx context.Context, path string, data []byte, mode store.WriteMode) error {
	if h.drops.Load() && strings.HasSuffix(path, "/LATEST") {
		return nil
	}
	return h.Store.WriteFile(ctx, path, data, mode)
}

func TestAWatchFollowsTablesAsTheyComeAndGo(t *testing.T) {
	goroutines := runtime.NumGoroutine()
	l := newLake(t)
	l.configure(quickly)
	var dying atomic.Bool
	l.store = hintless{l.store, &dying}
	first, _ := l.needy("first", keepsOne...)
	handedOver, _ := l.needy("handed_over")
	w := l.watch()
	merged := func(files float64) {
		t.Helper()
		w.until(fmt.Sprint(files, " files are merged"), func() bool { return w.metric("maintain_merged_files_total") == files })
	}
	merged(10)
	l.create("new", keepsOne...).Append(5, "x")
	merged(15)
	handedOver.Alter(func(s *paimon.Schema) { s.Options["write-only"] = "true" })
	merged(25)

	// This writer dies before it has written the hint.
	w.untilTables(upkeep.Healthy, 3)
	dying.Store(true)
	first.Append(5, "y")
	merged(30)

	w.until("its snapshots have expired", func() bool { return len(first.Snapshots()) == 1 })
	w.untilTables(upkeep.Healthy, 3)
	ok(os.RemoveAll(first.Root()))
	w.untilTables(upkeep.Healthy, 2)
	for path, text := range map[string]string{"/": "db.handed_over", "/healthz": "ok", "/livez": "ok", "/metrics": `dredge_job_runs_total{job_name="duties",outcome="failed"} 0`} {
		if status, body := w.get(path); status != http.StatusOK || !strings.Contains(body, text) {
			t.Errorf("%s gives %d, without %q", path, status, text)
		}
	}
	w.untilTables(upkeep.Skipped, 0)
	report := w.stop()
	wantEqual(t, "tables, and the files merged in them and in the dropped one", [2]int64{int64(len(report.Tables)), report.Work.MergedFiles}, [2]int64{2, 30})
	wantEqual(t, "runs whose state is still held", len(runstate.IDs()), 0)
	http.DefaultClient.CloseIdleConnections()
	w.until("its goroutines have ended", func() bool { return runtime.NumGoroutine() <= goroutines })
}

func TestATableThatIsDroppedInItsTurnGetsNoWarning(t *testing.T) {
	l := newLake(t, func(call storetest.Call) error {
		if database, _, found := strings.Cut(call.Path, "/vanishing/"); found && call.Mutates {
			ok(os.RemoveAll(database + "/vanishing"))
			return store.ErrNotFound
		}
		return nil
	})
	l.configure(quickly)
	l.needy("vanishing", keepsOne...)
	l.create("staying")
	w := l.watch()
	w.until("its compaction has failed", func() bool { return w.metric(`job_runs_total{job_name="compaction",outcome="failed"}`) == 1 })
	w.until("it is forgotten", func() bool {
		_, page := w.get("/")
		return !strings.Contains(page, "db.vanishing")
	})
	wantEqual(t, "its warnings", logged.count("WARN", "db.vanishing"), 0)
}

func TestAnIdleTableCostsTwoRequestsALookAndNoLog(t *testing.T) {
	var looks, requests atomic.Int64
	l := newLake(t, func(call storetest.Call) error {
		if strings.Contains(call.Path, "/idle") {
			if requests.Add(1); strings.HasSuffix(call.Path, "/LATEST") {
				looks.Add(1)
			}
		}
		return nil
	})
	l.configure(quickly + "defaults: {check_every: 2000d, orphan_removal_every: 2000d}")
	l.Runner.AuditLog = t.TempDir()
	l.needy("idle", with("commit.timeout", "100000")...)
	l.needy("idle_orc", with("file.format", "orc")...)
	w := l.watch()
	w.until("the work is done", func() bool { return w.metric("maintain_expired_snapshots_total") == 5 })
	w.untilTables(upkeep.Blocked, 1)
	// The surveys that follow its own commit and the pause after its expiry come to an end.
	var logs int
	w.until("twenty looks in a row cost two requests each", func() bool {
		logs = l.auditFiles()
		looksBefore, requestsBefore := looks.Load(), requests.Load()
		w.until("it has looked", func() bool { return looks.Load() >= looksBefore+20 })
		return requests.Load()-requestsBefore <= 2*(looks.Load()-looksBefore)+2
	})
	wantEqual(t, "audit logs, before and after", [2]int{logs, l.auditFiles()}, [2]int{2, 2})
	wantEqual(t, "warnings", [2]int{logged.count("WARN", "db.idle_orc", "blocked"), logged.count("WARN", "db.idle\n", "has no unit")}, [2]int{1, 1})
}

func TestWorkFallsDueByTimeAlone(t *testing.T) {
	l := newLake(t)
	l.configure("watch: {look_every: 20ms, revisit_every: 100ms}\nrules: [{tables: db.orphans, orphan_removal_every: 200ms}, {tables: db.checked, check_every: 200ms}]")
	snapshots, partitions := l.create("snapshots", "write-only", "true", "snapshot.num-retained.min", "1", "snapshot.time-retained", "1 s"), l.create("partitions",
		"write-only", "true", "partition.expiration-time", "1 s", "partition.timestamp-formatter", "yyyyMMddHHmmss")
	tags, orphans, checked := l.create("tags", "write-only", "true"), l.create("orphans"), l.create("checked")
	for _, table := range []*appendtest.Table{snapshots, snapshots, tags, orphans, checked} {
		table.Append(1, "2999-01-01")
	}
	now := time.Now().UTC()
	partitions.Append(1, now.Add(time.Second).Format("20060102150405"))
	tags.Write(tags.TagPath("brief"), fmt.Appendf(nil, `{"tagCreateTime": [%d, %d, %d, %d, %d, %d], "tagTimeRetained": 2.0, %s`,
		now.Year(), now.Month(), now.Day(), now.Hour(), now.Minute(), now.Second(), tags.Latest().Raw[1:]))
	w := l.watch()
	w.untilTables(upkeep.Healthy, 5)
	plantOrphan(orphans, old)
	lost := checked.DataPath(checked.Live()[0])
	ok(os.Rename(lost, l.Tables.Warehouse+"/lost"))
	for _, series := range []string{
		"maintain_expired_snapshots_total", "maintain_dropped_partitions_total", "maintain_deleted_tags_total", "maintain_orphan_files_total",
		`table_state{state="damaged",table="db.checked"}`,
	} {
		w.until(series+" is 1", func() bool { return w.metric(series) == 1 })
	}
	ok(os.Rename(l.Tables.Warehouse+"/lost", lost))
	w.untilTables(upkeep.Healthy, 5)
}

func TestAWatchChecksBeforeEachExpiry(t *testing.T) {
	l := newLake(t)
	l.configure(quickly)
	table, _ := l.needy("t", keepsOne...)
	w := l.watch()
	w.until("the work is done", func() bool { return w.metric("maintain_expired_snapshots_total") == 5 })
	w.untilTables(upkeep.Healthy, 1)
	table.Remove(table.DataPath(table.Live()[0]))
	table.Append(1, "x")
	w.untilTables(upkeep.Damaged, 1)
	wantEqual(t, "snapshots", len(table.Snapshots()), 2)
}

func TestFailuresDelayNoOtherTableAndEndNoWatch(t *testing.T) {
	var listingFails, tableFails atomic.Bool
	var attempts atomic.Int64
	hanging, release := make(chan struct{}), make(chan struct{})
	hangs := sync.OnceFunc(func() { close(hanging) })
	l := newLake(t, func(call storetest.Call) error {
		switch {
		case strings.Contains(call.Path, "/hanging/") && call.Op == storetest.Create:
			hangs()
			<-release
		case strings.Contains(call.Path, "/flaky/") && tableFails.Load():
			attempts.Add(1)
			return storetest.ErrInjected
		case strings.HasSuffix(call.Path, "db.db") && listingFails.Load():
			return storetest.ErrInjected
		}
		return nil
	})
	l.configure(quickly)
	tableFails.Store(true)
	l.needy("flaky", keepsOne...)
	l.needy("hanging", keepsOne...)
	sound := l.create("sound", keepsOne...)
	w := l.watch()
	<-hanging
	w.untilTables(upkeep.Failing, 1)
	listingFails.Store(true)
	w.until("the listing fails", func() bool { return w.metric("listing_failing") == 1 })
	sound.Append(5, "x")
	w.until("the sound table is merged", func() bool { return w.metric("maintain_merged_files_total") == 5 })
	w.until("the flaky one is tried again", func() bool { return attempts.Load() > 3 })
	wantEqual(t, "its warnings", logged.count("WARN", "db.flaky"), 1)
	close(release)
	tableFails.Store(false)
	listingFails.Store(false)
	w.until("all is merged", func() bool { return w.metric("maintain_merged_files_total") == 25 && w.metric("listing_failing") == 0 })
	w.untilTables(upkeep.Healthy, 3)
}

func TestTwoWatchesBesideAWriterLoseNoRow(t *testing.T) {
	l := newLake(t)
	l.configure(quickly + "defaults: {check_every: 100ms, orphan_removal_every: 100ms, retention: {min: 8, max: 8}}")
	table := l.create("t", "write-only", "true")
	one, other := l.watch(), l.watch()
	var ids []int64
	for range 40 {
		ids = append(ids, table.Append(2, "x")...)
		time.Sleep(10 * time.Millisecond)
	}
	one.until("few snapshots and files are left", func() bool { return len(table.Snapshots()) == 8 && len(table.Live()) < 5 })
	one.untilTables(upkeep.Healthy, 1)
	other.untilTables(upkeep.Healthy, 1)
	one.stop()
	other.stop()
	wantRows(t, table, ids)
	want(t, l.run(), "t", upkeep.Healthy)
}

func TestAWatchSpacesFullCompactions(t *testing.T) {
	l := newLake(t)
	l.configure(quickly)
	soon, late := l.keyed("soon", 2, "full-compaction.delta-commits", "5"), l.keyed("late", 2, "full-compaction.delta-commits", "1000000")
	w := l.watch()
	w.until("both are compacted", func() bool { return w.metric("maintain_commits_total") == 2 })
	late.Put("a", 1)
	soon.Put("a", 1)
	w.until("one is compacted again", func() bool { return len(soon.Live()) == 1 })
	w.stop()
	wantEqual(t, "the other's files", len(late.Live()), 2)
}
