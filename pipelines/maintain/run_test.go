package maintain_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/keyedtest"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakegcs"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/upkeep"
	"github.com/lakedredge/dredge/pipelines/healthcheck"
	"github.com/lakedredge/dredge/pipelines/maintain"
)

func with(options ...string) []string { return slices.Concat(keepsOne, options) }

func TestOneRunFinishesTheWorkAndADryRunForeseesIt(t *testing.T) {
	var mutations atomic.Int64
	l := newLake(t, func(call storetest.Call) error {
		if call.Mutates && strings.Contains(call.Path, "db.db") {
			mutations.Add(1)
		}
		return nil
	})
	table, ids := l.needy("t", with("partition.expiration-time", "30 d", "partition.expiration-max-num", "2", "snapshot.expire.limit", "1", "tag.automatic-creation", "process-time")...)
	table.Append(1, "2001-01-01", "2001-01-02", "2001-01-03", "2001-01-04", "2001-01-05")
	orphan, young := plantOrphan(table, old), plantOrphan(table, time.Hour)
	l.create("empty", keepsOne...)
	ok(os.MkdirAll(l.Tables.Warehouse+"/db.db/folder", 0o755))

	l.DryRun = true
	dry := want(t, l.run(), "t", upkeep.Waiting, "10 files to merge", `2001-01-01\" has expired`, "snapshots to expire", "1 orphan file")
	wantEqual(t, "the dry run's mutations", mutations.Load(), 0)

	l.DryRun, l.Runner.AuditLog = false, t.TempDir()
	report := l.run()
	row := want(t, report, "t", upkeep.Healthy)
	want(t, report, "empty", upkeep.Healthy)
	want(t, report, "folder", upkeep.Skipped, "not a Paimon table")
	wantEqual(t, "merged, foreseen and dropped", [3]int64{row.Work.MergedFiles, dry.Work.MergedFiles, row.Work.DroppedPartitions}, [3]int64{10, 10, 5})
	wantEqual(t, "files before and after", [2]int64{row.Before.Files, row.After.Files}, [2]int64{15, 1})
	wantEqual(t, "snapshots, and tags", [2]int{len(table.Snapshots()), len(must(table.TagNames(t.Context())))}, [2]int{1, 1})
	wantEqual(t, "the old orphan and the young one exist", [2]bool{table.Exists(orphan), table.Exists(young)}, [2]bool{false, true})
	wantEqual(t, "the total", report.Work, row.Work)
	wantRows(t, table, ids)
	var order []upkeep.Job
	for _, run := range slices.Backward(row.Runs) {
		order = append(order, run.Job)
	}
	wantEqual(t, "the order", fmt.Sprint(slices.Compact(order)), "[check compaction duties expiry check orphan_removal]")

	logs := l.auditFiles()
	mutations.Store(0)
	wantEqual(t, "a second run's work", l.run().Work, upkeep.Work{})
	wantEqual(t, "its mutations and audit logs", [2]int{int(mutations.Load()), l.auditFiles() - logs}, [2]int{0, 0})
	ok(must(healthcheck.Run(t.Context(), healthcheck.Config{Tables: l.Tables})).Err())
	wantEqual(t, "runs whose state is still held", len(runstate.IDs()), 0)
}

func TestWritersKeepTheirJobsUnlessARuleAsks(t *testing.T) {
	l := newLake(t)
	theirs, _ := l.needy("theirs", keepsOne[2:]...)
	asked, ids := l.needy("asked")
	kept, _ := l.needy("kept", keepsOne...)
	skipped, _ := l.needy("skipped", keepsOne...)
	orphans := []string{plantOrphan(theirs, old), plantOrphan(asked, 2*time.Hour), plantOrphan(kept, old), plantOrphan(skipped, old)}
	l.configure(`
rules:
  - {name: ask, tables: db.asked, jobs: {compaction: on, expiry: on}, retention: {min: 2, max: 2, orphans: 90min}}
  - {name: keep, tables: db.kept, jobs: {expiry: off}, retention: {orphans: 1w}}
  - {tables: db.skipped, skip: true}
  - {tables: db.misspelt_in_a_rule, skip: true}`)
	report := l.run()
	want(t, report, "theirs", upkeep.Healthy, "it has 10 files to merge, but its writers compact it")
	want(t, report, "asked", upkeep.Healthy, `"rules":["ask"]`)
	want(t, report, "kept", upkeep.Healthy)
	want(t, report, "skipped", upkeep.Skipped, `"line 5"`)
	var got []string
	for i, table := range []*appendtest.Table{theirs, asked, kept, skipped} {
		got = append(got, fmt.Sprint(len(table.Live()), len(table.Snapshots()), table.Exists(orphans[i])))
	}
	wantEqual(t, "files, snapshots and the orphan", strings.Join(got, "; "), "10 5 false; 1 2 false; 1 6 true; 10 5 true")
	wantRows(t, asked, ids)
	if logged.count("WARN", "the rule at line 6", "misspelt_in_a_rule") == 0 {
		t.Error("a rule that matches no table gets no warning")
	}
}

func TestWorkThatDredgeLeavesToAnotherJobIsDue(t *testing.T) {
	l := newLake(t)
	orc, _ := l.needy("orc", with("file.format", "orc", "partition.expiration-time", "1 d")...)
	orc.Append(1, "2001-01-01")
	shared, _ := l.needy("shared", keepsOne...)
	compactAs(shared, "flink", 7)
	before := l.files()
	// One table is no more named than many.
	for name, texts := range map[string][]string{
		"orc":    {"10 files to merge", "dredge writes only Parquet", "5 snapshots to expire", "has expired", "a rule can turn duties on or off"},
		"shared": {"10 files to merge", "another compactor is active"},
	} {
		for _, l.Tables = range []catalog.Selection{{Warehouse: l.Tables.Warehouse, Database: "db", Table: name}, {Warehouse: l.Tables.Warehouse, AllDatabases: true}} {
			report := l.run()
			want(t, report, name, upkeep.Blocked, texts...)
			ok(report.Err())
		}
	}
	wantEqual(t, "the files are the same", slices.Equal(l.files(), before), true)

	l.configure("rules: [{tables: db.orc, jobs: {duties: on, expiry: on}}]")
	row := want(t, l.run(), "orc", upkeep.Blocked, "dredge writes only Parquet")
	wantEqual(t, "what is due, dropped and retained", [3]int{len(row.Due), int(row.Work.DroppedPartitions), len(orc.Snapshots())}, [3]int{1, 1, 1})
}

// compactAs commits a compaction of no files.
func compactAs(table *appendtest.Table, user string, identifier int64) {
	table.Commit(paimon.CommitCompact, func(next *paimon.Snapshot) []paimon.Entry {
		next.CommitUser, next.CommitIdentifier = user, identifier
		return nil
	})
}

// keyed returns a primary-key table with some sorted runs.
func (l *lake) keyed(name string, runs int, options ...string) *keyedtest.Table {
	table := keyedtest.Create(l.t, l.store, store.Join(l.Tables.Warehouse, "db.db", name), options...)
	for i := range int64(runs) {
		table.Put("a", keyedtest.Range(i+1, i+10)...)
	}
	return table
}

func TestPrimaryKeyTablesGetTheCompactionThatTheirReadersNeed(t *testing.T) {
	l := newLake(t)
	tables := []*keyedtest.Table{
		l.keyed("few", 3), l.keyed("many", 6), l.keyed("vectors", 2, "deletion-vectors.enabled", "true"),
		l.keyed("changelog", 2, "changelog-producer", "full-compaction", "compaction.force-rewrite-all-files", "true"), l.keyed("ruled", 2),
	}
	l.configure("rules: [{tables: db.ruled, strategy: full}]")
	l.DryRun = true
	want(t, l.run(), "vectors", upkeep.Waiting, "18 rows that readers do not see yet")
	l.DryRun = false
	wantEqual(t, "commits", l.run().Work.Commits, 4)
	var files []int
	for _, table := range tables {
		table.Check()
		files = append(files, len(table.Live()))
	}
	wantEqual(t, "live files", fmt.Sprint(files), "[3 1 1 1 1]")
	wantEqual(t, "a second run's work", l.run().Work, upkeep.Work{})
}

func TestOnePrimaryKeyTableIsNotTakenForNamed(t *testing.T) {
	l := newLake(t)
	table := l.keyed("t", 6, "write-only", "false")
	l.configure("defaults: {jobs: [compaction]}")
	l.Tables = catalog.Selection{Path: table.Root()}
	if row := l.run().Tables[0]; row.State != upkeep.Blocked || !strings.Contains(row.Reason, "its writers may compact it themselves") || len(table.Live()) != 6 {
		t.Errorf("the table should be left to its writers: %+v", row)
	}
}

func TestADamagedTableIsLeftAlone(t *testing.T) {
	for name, damage := range map[string]func(*appendtest.Table){
		"a data file is missing":   func(a *appendtest.Table) { a.Remove(a.DataPath(a.Live("2999-01-02")[0])) },
		"a manifest list is gone":  func(a *appendtest.Table) { a.Remove(a.ManifestPath(a.Latest().DeltaManifestList)) },
		"a snapshot is unreadable": func(a *appendtest.Table) { a.Write(a.SnapshotPath(a.Latest().ID), []byte("{")) },
		"the schema is unreadable": func(a *appendtest.Table) { a.Write(a.SchemaPath(0), []byte("{")) },
		"the schema is missing":    func(a *appendtest.Table) { a.Remove(a.SchemaPath(0)) },
		"a file to merge is rotten": func(a *appendtest.Table) {
			e := a.Live("2999-01-01")[0]
			a.Write(a.DataPath(e), make([]byte, e.File.FileSize))
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			table, _ := l.needy("t", with("partition.expiration-time", "1 d")...)
			table.Append(1, "2001-01-01", "2999-01-02")
			plantOrphan(table, old)
			l.needy("sound", keepsOne...)
			damage(table)
			before := table.Files()
			report := l.run()
			want(t, report, "t", upkeep.Damaged)
			want(t, report, "sound", upkeep.Healthy, `"merged_files":10`)
			if wantEqual(t, "the first row", report.Tables[0].Name, "db.t"); report.Err() == nil {
				t.Error("the report has no error")
			}
			want(t, l.run(), "t", upkeep.Damaged) // It knows nothing of the first run.
			after := table.Files()
			if lost := slices.DeleteFunc(before, func(path string) bool { return slices.Contains(after, path) }); len(lost) > 0 {
				t.Errorf("it lost %q", lost)
			}
		})
	}
}

// halfExpired returns a table of six snapshots, in which an expiry of three has reached a stage.
func (l *lake) halfExpired(options map[string]string, stage paimontest.Stage) *paimontest.Table {
	b := paimontest.Create(l.t, l.store, l.Tables.Warehouse+"/db.db/t", paimontest.Spec{Options: options})
	for i := range 6 {
		if i == 3 {
			b.Compact(paimontest.Write{})
		} else {
			b.Append(paimontest.Write{Files: 1})
		}
	}
	b.Expire(paimontest.Expiry{Retain: 3, Stop: stage})
	return b
}

func TestAnUnfinishedExpiryIsFinished(t *testing.T) {
	for name, c := range map[string]struct {
		options   map[string]string
		yaml      string
		state     upkeep.State
		snapshots int
	}{
		"of the writers, and no further": {map[string]string{"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"}, "", upkeep.Healthy, 3},
		"by the retention of a rule":     {nil, "defaults: {jobs: [expiry], retention: {min: 2, max: 2}}", upkeep.Healthy, 2},
		"unless expiry is off":           {map[string]string{"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"}, "defaults: {jobs: {expiry: off}}", upkeep.Blocked, 6},
		"unless the history is retained": {nil, "", upkeep.Damaged, 6},
	} {
		for _, stage := range []paimontest.Stage{paimontest.AfterData, paimontest.AfterLists} {
			t.Run(fmt.Sprint(name, stage), func(t *testing.T) {
				l := newLake(t)
				b := l.halfExpired(c.options, stage)
				l.configure(c.yaml)
				want(t, l.run(), "t", c.state)
				wantEqual(t, "snapshots", len(must(filepath.Glob(b.Root()+"/snapshot/snapshot-*"))), c.snapshots)
			})
		}
	}
}

func TestWhatAStaleHintHoldsIsDue(t *testing.T) {
	l := newLake(t)
	table := l.create("t", keepsOne...)
	for _, partition := range []string{"a", "b", "c"} {
		table.Append(1, partition)
	}
	table.Write(table.HintPath("snapshot/LATEST"), []byte("2"))
	want(t, l.run(), "t", upkeep.Blocked, "the next commit corrects a stale hint")
	wantEqual(t, "snapshots", len(table.Snapshots()), 2)
}

func TestSpaceThatADeadConsumerHoldsIsDue(t *testing.T) {
	l := newLake(t)
	for name, age := range map[string]time.Duration{"dead": old, "alive": time.Minute} {
		table, _ := l.needy(name, keepsOne...)
		ok(table.SetConsumer(t.Context(), "reader", 2))
		ok(paimontest.SetAge(table.ConsumerPath("reader"), age))
	}
	report := l.run()
	want(t, report, "alive", upkeep.Healthy)
	if row := want(t, report, "dead", upkeep.Blocked, `consumer \"reader\"`); len(row.Due) != 1 || row.Due[0].Bytes < row.Before.Bytes {
		t.Errorf("it holds all %d bytes that were merged, but what is due is %+v", row.Before.Bytes, row.Due)
	}
}

func TestWithoutAGuardOnlyWhatCommitsIsLeft(t *testing.T) {
	local, server := newLake(t), fakegcs.Start(t)
	table, _ := local.needy("t", with("partition.expiration-time", "1 d", "tag.automatic-creation", "process-time")...)
	table.Append(1, "2001-01-01")
	plantOrphan(table, old)
	server.Upload(t, local.Tables.Warehouse, server.Root+"/w")
	l := newLake(t)
	l.Tables.Warehouse, l.Runner.Store = server.Root+"/w", server.Config
	row := want(t, l.run(), "t", upkeep.Blocked, "10 files to merge", "has expired", "a commit to an object store needs")
	w := row.Work
	wantEqual(t, "commits, tags, snapshots and orphans", [4]int64{w.Commits, w.CreatedTags, w.ExpiredSnapshots, w.OrphanFiles}, [4]int64{0, 1, 5, 1})
	l.Guard.Kind = commit.Conditional
	want(t, l.run(), "t", upkeep.Healthy, `"merged_files":10`, `"dropped_partitions":1`)
}

func TestHeavyWorkWaitsForItsWindow(t *testing.T) {
	l := newLake(t)
	table, _ := l.needy("t", keepsOne...)
	orphan, hour := plantOrphan(table, old), time.Now().UTC().Hour()
	l.configure(fmt.Sprintf("defaults: {window: %d-%d}", (hour+6)%24, (hour+8)%24))
	row := want(t, l.run(), "t", upkeep.Waiting, "10 files to merge", "1 orphan file", "waits for the window")
	wantEqual(t, "files and snapshots", [2]int{len(table.Live()), len(table.Snapshots())}, [2]int{10, 1})
	wantEqual(t, "the orphan exists", table.Exists(orphan), true)
	for _, due := range row.Due {
		wantEqual(t, "the hour of "+due.What, due.NotBefore.UTC().Hour(), (hour+6)%24)
	}
}

func TestOrphanRemovalKnowsATableThatIsNotSelected(t *testing.T) {
	l := newLake(t)
	host, _ := l.needy("host")
	guests := plantOrphan(host, old)
	appendtest.Create(t, l.store, l.Tables.Warehouse+"/other.db/guest", "data-file.external-paths", "file://"+host.Root())
	l.Tables = catalog.Selection{Warehouse: l.Tables.Warehouse, Database: "db", Table: "host"}
	want(t, l.run(), "host", upkeep.Failing, "other.guest")
	wantEqual(t, "the other table's file exists", host.Exists(guests), true)
}

func TestTheNeediestTableGoesFirstAndAFailingOneStopsNoOther(t *testing.T) {
	l := newLake(t, func(call storetest.Call) error {
		if call.Op == storetest.Create && strings.Contains(call.Path, "/failing/") {
			return storetest.ErrInjected
		}
		return nil
	})
	for name, files := range map[string]int{"a": 5, "b": 40, "c": 12, "failing": 20} {
		l.create(name, keepsOne...).Append(files, "x")
	}
	l.configure("limits: {tables_at_once: 1}")
	report := l.run()
	want(t, report, "failing", upkeep.Failing, "injected fault", "20 files to merge")
	began := func(name string) time.Time { return want(t, report, name, upkeep.Healthy).Runs[0].Started }
	if !began("b").Before(began("c")) || !began("c").Before(began("a")) {
		t.Errorf("b, c and a had their turns at %v, %v and %v", began("b"), began("c"), began("a"))
	}
}

func TestAFailedListingIsAnError(t *testing.T) {
	l := newLake(t, func(call storetest.Call) error {
		if strings.HasSuffix(call.Path, "db.db") {
			return storetest.ErrInjected
		}
		return nil
	})
	l.needy("t")
	for _, start := range []func(context.Context, maintain.Config) (upkeep.Report, error){maintain.Run, maintain.Watch} {
		if report, err := start(t.Context(), l.Config); !errors.Is(err, storetest.ErrInjected) || report.Tables != nil {
			t.Errorf("it gives %v, and %+v", err, report)
		}
	}
}

// Each run makes a few requests, so a limit for each would let them all through at once.
func TestTheRateLimitIsForAllRunsTogether(t *testing.T) {
	var mu sync.Mutex
	var times []time.Time
	l := newLake(t)
	l.Runner.Store = storetest.Config(t, func(call storetest.Call) error {
		if strings.HasPrefix(call.Path, l.Tables.Warehouse) {
			mu.Lock()
			defer mu.Unlock()
			times = append(times, time.Now())
		}
		return nil
	})
	for i := range 8 {
		l.create(fmt.Sprint("t", i), keepsOne...).Append(1, "x")
	}
	const limit = 400
	l.configure(fmt.Sprintf("limits: {requests_per_second: %d, tables_at_once: 8}", limit))
	started := time.Now()
	l.run()
	for i, at := range times {
		if allowed := limit/10 + limit*at.Sub(started).Seconds(); float64(i) > allowed {
			t.Fatalf("%d requests were made within %v", i+1, at.Sub(started))
		}
	}
}

func TestARunThatIsStoppedOrFailsAnywhereIsFinishedByTheNext(t *testing.T) {
	step := 47
	if os.Getenv("DREDGE_LONG") != "" {
		step = 1
	}
	for seq, reached := 0, true; reached; seq += step {
		ctx, cancel := context.WithCancel(t.Context())
		var hit atomic.Bool
		l := newLake(t, func(call storetest.Call) error {
			if call.Seq != seq {
				return nil
			} else if hit.Store(true); seq%2 == 0 {
				cancel()
			}
			return storetest.ErrInjected
		})
		table, ids := l.needy("t", with("partition.expiration-time", "1 d")...)
		table.Append(1, "2001-01-01")
		orphan := plantOrphan(table, old)
		report, err := maintain.Run(ctx, l.Config)
		if reached = hit.Load(); err == nil && report.Tables[0].State == upkeep.Healthy && (table.Exists(orphan) || len(table.Live()) > 1 || len(table.Snapshots()) > 1) {
			t.Errorf("after a fault at call %d, it is called healthy with work left: %+v", seq, report)
		}
		cancel()
		l.Runner.Store = store.Config{}
		// A hint that was not raised looks like a rollback under way, until the next commit.
		if hint := must(os.ReadFile(table.HintPath("snapshot/LATEST"))); string(hint) != fmt.Sprint(table.Latest().ID) {
			compactAs(table, "batch", math.MaxInt64)
		}
		want(t, l.run(), "t", upkeep.Healthy)
		wantRows(t, table, ids)
		wantEqual(t, fmt.Sprint("files and snapshots after a fault at call ", seq), [2]int{len(table.Live()), len(table.Snapshots())}, [2]int{1, 1})
	}
}
