package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/clustertest"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/resttest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakes3"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms/scopes"
)

const retainOne = " --table_conf snapshot.num-retained.min=1 --table_conf snapshot.num-retained.max=1"

// restLake is a REST catalog with the database db.
type restLake struct {
	*resttest.Server
	t *testing.T
	// catalog has the flags that lead to it, with its token in a file.
	catalog string
}

func newRESTLake(t *testing.T, config resttest.Config) *restLake {
	l, dir := &restLake{Server: resttest.Start(t, config), t: t}, t.TempDir()
	for key, value := range l.Settings() {
		if key == "token" {
			check(t, os.WriteFile(filepath.Join(dir, key), []byte(value), 0o600))
			value = "${file:" + filepath.Join(dir, key) + "}"
		}
		l.catalog += " --catalog_conf=" + key + "=" + value
	}
	return l
}

// restTable is a table as a writer and the server have it.
type restTable struct {
	*appendtest.Table
	served *resttest.Table
}

func (l *restLake) create(name string, options ...string) restTable {
	served := l.Add("db", name)
	return restTable{appendtest.Create(l.t, served.Store(), served.Path, append(options, "write-only", "true")...), served}
}

func (l *restLake) dredge(code int, line string, parts ...string) invocation {
	l.t.Helper()
	return invoke(l.t.Context(), strings.Fields(line+l.catalog)...).want(l.t, code, parts...)
}

// on answers dredge's requests of one kind with a fault.
func (l *restLake) on(call string, fault resttest.Fault) {
	l.Inject(func(r resttest.Request) *resttest.Fault {
		if r.Call == call && r.FromDredge {
			return &fault
		}
		return nil
	})
}

// plantOrphan also makes all of a local table's files old enough to be orphans.
func plantOrphan(t *testing.T, root string) string {
	path := store.Join(root, "manifest", "manifest-"+uuid.NewString()+"-0")
	check(t, os.WriteFile(path, []byte("orphan"), 0o600))
	check(t, paimontest.SetAge(root, 72*time.Hour))
	return path
}

func (r restTable) wantFiles(t *testing.T, what string, paths map[string]bool) {
	t.Helper()
	for path := range paths {
		if !r.Exists(path) {
			t.Fatalf("%s has lost %s", what, path)
		}
	}
}

func (r restTable) wantRows(t *testing.T, ids []int64, files int) {
	t.Helper()
	if got := r.IDs(); !slices.Equal(got, ids) || len(r.Live()) != files {
		t.Errorf("the table has the rows %v in %d files, want %v in %d", got, len(r.Live()), ids, files)
	}
}

// withHiddenRoots has a tag, a branch and a newest snapshot, each with files of its own.
func (l *restLake) withHiddenRoots(name string) (restTable, map[string]map[string]bool) {
	table, needs := l.create(name), map[string]map[string]bool{}
	for _, root := range []string{"a tag/1", "branch", "x", "y", "newest"} {
		table.Append(1, "mon")
		id := table.Latest().ID
		if needs[root] = table.Needs(id); root != "newest" {
			table.served.Tag(root, id, time.Now(), 0)
			table.Drop("mon")
		}
	}
	table.served.Branch("b 1", "branch")
	table.served.DeleteTag("branch")
	return table, needs
}

func TestRootsThatOnlyTheServerHasKeepTheirFiles(t *testing.T) {
	t.Parallel()
	for _, unfiled := range []int{0, 1, 3, 100} {
		l := newRESTLake(t, resttest.Config{Unfiled: unfiled})
		table, needs := l.withHiddenRoots("t")
		l.dredge(exitDone, "expire_snapshots --table db.t --retain_min 1 --retain_max 1")
		// There is no call to expire a snapshot that has no file.
		if got := table.Snapshots(); len(got) != min(max(unfiled, 1), 9) {
			t.Errorf("with %d unfiled, the snapshots are %v", unfiled, got)
		}
		for _, scope := range []string{"--all_databases", "--path " + table.Root()} {
			orphan := plantOrphan(t, table.Root())
			if l.dredge(exitDone, "remove_orphan_files "+scope); table.Exists(orphan) {
				t.Errorf("with %d unfiled, %s left the orphan", unfiled, scope)
			}
		}
		for root, paths := range needs {
			table.wantFiles(t, fmt.Sprintf("with %d unfiled, %s", unfiled, root), paths)
		}
		l.dredge(exitDone, "check --database db --output json", `"roots": `+fmt.Sprint(4+len(table.Snapshots())))
		l.dredge(exitDone, "snapshots --table db.t", "a tag/1")
		for path := range needs["branch"] {
			if strings.HasSuffix(path, ".parquet") {
				l.dredge(exitDone, "explain "+path, "b 1")
			}
		}
	}
}

func TestATableIsRefusedUnlessEveryRootWasSeen(t *testing.T) {
	t.Parallel()
	l := newRESTLake(t, resttest.Config{Unfiled: 3})
	table, _ := l.withHiddenRoots("t")
	plantOrphan(t, table.Root())
	files := table.Files()
	for _, call := range []string{"snapshot", "snapshots", "snapshots/*", "tags", "tags/*", "branches", "consumers"} {
		for _, fault := range []resttest.Fault{{Status: 403}, {Status: 404, Body: "no such page"}, {Status: 404, Body: `{"resourceType":"TABLE"}`}, {Status: 501}} {
			jobs := []string{"remove_orphan_files", "expire_snapshots --retain_min 1 --retain_max 1"}
			lacksCall := fault.Status == 501 || fault.Body == "no such page"
			if lacksCall && (call == "consumers" || call == "snapshots/*") {
				continue // The files, or the listing, then have the answer.
			} else if call == "consumers" {
				jobs = jobs[1:]
			}
			l.on("GET tables/*/"+call, fault)
			for _, job := range jobs {
				got := invoke(t.Context(), strings.Fields(job+" --table db.t"+l.catalog)...)
				if got.code != exitFailed || !strings.Contains(got.stdout+got.stderr, "REST catalog") || !slices.Equal(table.Files(), files) {
					t.Fatalf("%s, with %v for %s: %v", job, fault, call, got)
				}
			}
		}
	}
	l.on("GET tables/*/tags", resttest.Fault{Status: 501})
	l.dredge(exitFailed, "remove_orphan_files --table db.t", "rest.only-in-folder")
	l.dredge(exitDone, "remove_orphan_files --table db.t --dry_run --catalog_conf rest.only-in-folder=tags")

	// The name now leads to a new table, which has no roots.
	var swapped atomic.Bool
	l.Inject(func(r resttest.Request) *resttest.Fault {
		if r.Call == "GET tables/*/snapshot" && swapped.CompareAndSwap(false, true) {
			table.served.Rename("db", "old")
			l.create("t")
		}
		return nil
	})
	if l.dredge(exitFailed, "remove_orphan_files --table db.t", "renamed or replaced"); !slices.Equal(table.Files(), files) {
		t.Error("files of the renamed table were deleted")
	}
}

func TestARootThatTheServerGainsAtAnyMomentBeforeTheDeletesKeepsItsFiles(t *testing.T) {
	t.Parallel()
	for at := int64(1); ; at++ {
		l := newRESTLake(t, resttest.Config{Unfiled: 1})
		table := l.create("t")
		table.Append(1, "mon")
		needs := table.Needs(1)
		table.served.Tag("first", 1, time.Now(), 0)
		table.Drop("mon")
		table.Append(1, "tue")
		table.Remove(table.SnapshotPath(1))
		orphan := plantOrphan(t, table.Root())
		// The root moves from a tag, which is listed later, to a branch, which is listed earlier.
		var requests atomic.Int64
		l.Inject(func(resttest.Request) *resttest.Fault {
			if requests.Add(1) == at {
				table.served.Branch("b", "first")
				table.served.DeleteTag("first")
				table.Append(1, "tue")
			}
			return nil
		})
		l.dredge(exitDone, "remove_orphan_files --table db.t")
		if table.wantFiles(t, fmt.Sprint("the root that moved at request ", at), needs); table.Exists(orphan) || len(table.IDs()) < 3 {
			t.Fatalf("at request %d the orphan stayed, or rows went", at)
		} else if requests.Load() < at {
			return
		}
	}
}

func TestAPlanIsNotAppliedPastTheCatalog(t *testing.T) {
	t.Parallel()
	l, dir := newRESTLake(t, resttest.Config{Unfiled: 1}), t.TempDir()
	table, needs := l.withHiddenRoots("t")
	l.dredge(exitDone, "expire_snapshots --table db.t --retain_min 3 --retain_max 3")
	orphan := plantOrphan(t, table.Root())

	// Without the catalog's settings, the files of the server's roots look like orphans.
	invoke(t.Context(), "remove_orphan_files", "--path", table.Root(), "--plan", dir+"/blind").want(t, exitDone, "data-")
	log := l.dredge(exitDone, "apply "+dir+"/blind --output json --trash "+dir+"/trash").applied(t).AuditLog
	for root, paths := range needs {
		table.wantFiles(t, root, paths)
	}
	if table.Exists(orphan) {
		t.Error("the orphan is still there")
	} else if invoke(t.Context(), "undo", log).want(t, exitDone); !table.Exists(orphan) {
		t.Error("the orphan is not back")
	}

	l.dredge(exitDone, "remove_orphan_files --database db --plan "+dir+"/plan")
	l.Add("other", "x")
	table.served.Rename("other", "t")
	if invoke(t.Context(), "apply", dir+"/plan").want(t, exitFailed, "has no table at"); !table.Exists(orphan) {
		t.Error("a table was cleaned whose roots could not be asked for")
	}
	l.dredge(exitFailed, "remove_orphan_files --path "+dir, "has no Paimon table at")
}

func TestAPlanLeavesAnExternalPathThatAnotherOfTheCatalogsTablesHas(t *testing.T) {
	t.Parallel()
	l, external, plan := newRESTLake(t, resttest.Config{}), t.TempDir(), t.TempDir()+"/plan"
	create := func(name string) {
		l.create(name, "data-file.external-paths", "file://"+external).Append(1, "mon")
	}
	create("t")
	path := store.Join(external, "dt=mon", "bucket-0", "data-"+uuid.NewString()+"-0.parquet")
	check(t, store.Local().WriteFile(t.Context(), path, []byte("the other's"), store.IfAbsent))
	check(t, paimontest.SetAge(external, 72*time.Hour))
	l.dredge(exitDone, "remove_orphan_files --table db.t --clean_external_paths --plan "+plan, filepath.Base(path))
	create("other")
	got := invoke(t.Context(), "apply", plan, "--clean_external_paths")
	if _, err := os.Stat(path); err != nil || !strings.Contains(got.stdout+got.stderr, "db.other") {
		t.Errorf("%v: %v", err, got)
	}
}

func TestTheServersConsumersAndOptionsHoldSnapshotsAndAnExpiryCanBeUndone(t *testing.T) {
	t.Parallel()
	l, dir := newRESTLake(t, resttest.Config{Unfiled: 1}), t.TempDir()
	table := l.create("t", "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1", "consumer.expiration-time", "1 ms")
	for range 6 {
		table.Append(1, "mon")
	}
	want := func(oldest int64) {
		t.Helper()
		if got := table.Snapshots(); got[0] != oldest || len(got) != int(7-oldest) {
			t.Fatalf("the snapshots are %v, want them from %d", got, oldest)
		}
	}
	table.served.SetConsumer("reader", 2)
	l.dredge(exitDone, "expire_snapshots --table db.t", "reader")
	want(2)
	l.dredge(exitDone, "reset_consumer --table db.t --consumer_id reader --next_snapshot 3")
	if got := table.served.Consumers(); got["reader"] != 3 || table.Exists(table.ConsumerPath("reader")) {
		t.Errorf("the server has %v", got)
	}
	l.dredge(exitDone, "clear_consumers --table db.t --including_consumers .*")
	table.served.SetOption("snapshot.num-retained.min", "3")
	table.served.SetOption("snapshot.num-retained.max", "3")
	l.dredge(exitDone, "expire_snapshots --table db.t --trash "+dir+"/trash --audit_log "+dir+"/log")
	want(4)
	invoke(t.Context(), "undo", dir+"/log").want(t, exitDone)
	want(2)
	table.wantFiles(t, "snapshot 2", table.Needs(2))
}

func TestTagsGoThroughTheServerAndARollbackIsRefused(t *testing.T) {
	t.Parallel()
	for _, unfiled := range []int{0, 1} {
		l := newRESTLake(t, resttest.Config{Unfiled: unfiled})
		table := l.create("t")
		table.Append(1, "mon")
		first := table.Needs(1)
		table.Drop("mon")
		table.Append(1, "tue")
		l.on("POST tables/*/tags", resttest.Fault{TakesEffect: true})
		l.dredge(exitDone, "create_tag --table db.t --tag_name first --snapshot 1")
		for range 2 {
			l.dredge(exitDone, "create_tag --table db.t --tag_name newest --time_retained 2h")
		}
		table.served.Tag("over", 2, time.Now().Add(-3*time.Hour), 2*time.Hour)
		if unfiled > 0 { // The server gives an instant, which no zone may shift.
			l.dredge(exitDone, "expire_tags --table db.t --time_zone Pacific/Kiritimati")
		} else {
			l.dredge(exitDone, "expire_tags --table db.t")
		}
		if got := table.served.Tags(); !maps.Equal(got, map[string]int64{"first": 1, "newest": 3}) || table.Exists(table.TagPath("first")) == (unfiled > 0) {
			t.Errorf("with %d unfiled, the server has the tags %v", unfiled, got)
		}
		l.dredge(exitDone, "expire_snapshots --table db.t --retain_min 1 --retain_max 1")
		table.wantFiles(t, "the tag", first)
		l.dredge(exitFailed, "rollback_to --table db.t --version first", "roll back through the catalog")

		l.on("DELETE tables/*/tags/*", resttest.Fault{TakesEffect: true})
		l.dredge(exitDone, "delete_tag --table db.t --tag_name first")
		for path := range first {
			if _, kept := table.served.Tags()["first"]; kept || strings.HasSuffix(path, ".parquet") && table.Exists(path) {
				t.Errorf("with %d unfiled, the tag or its file is still there", unfiled)
			}
		}
	}
}

func TestTheDutiesGoThroughTheServer(t *testing.T) {
	t.Parallel()
	l := newRESTLake(t, resttest.Config{Unfiled: 1})
	table := l.create("t", "tag.automatic-creation", "process-time", "tag.creation-period", "daily", "tag.num-retained-max", "1",
		"partition.expiration-time", "30 d", "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1")
	table.Append(1, "2001-01-01")
	table.served.Tag("2001-01-01", 1, time.Now(), 0)
	old := table.Live()[0]
	table.Drop("2001-01-01")
	table.Append(1, "2002-02-02")
	ids := table.Append(5, "2999-01-01")
	l.shake()
	l.dredge(exitDone, "compact --table db.t --duties all --dry_run")
	l.dredge(exitDone, "compact --table db.t --duties all")
	table.wantRows(t, ids, 1)
	tags := table.served.Tags()
	if _, kept := tags["2001-01-01"]; kept || len(tags) != 1 || len(table.Snapshots()) != 1 || table.Exists(table.DataPath(old)) {
		t.Errorf("the server has the tags %v, and the snapshots %v", tags, table.Snapshots())
	}
}

func TestCommitsGoThroughTheServerWithTheirStatistics(t *testing.T) {
	t.Parallel()
	l := newRESTLake(t, resttest.Config{Unfiled: 1})
	table := l.create("t", "metastore.partitioned-table", "true")
	ids := table.Append(6, "mon")
	table.Append(5, "tue")
	sizeOf := func(dt string) (size int64) {
		for _, e := range table.Live(dt) {
			size += e.File.FileSize
		}
		return size
	}
	before, started := sizeOf("mon"), time.Now().UnixMilli()
	l.dredge(exitDone, "compact --table db.t --partition dt=mon")
	dropped := sizeOf("tue")
	l.dredge(exitDone, "drop_partition --table db.t --partition dt=tue")
	table.wantRows(t, ids, 1)
	all := table.served.Statistics()
	if len(all) != 2 || len(all[0]) != 1 || len(all[1]) != 1 || table.Exists(table.SnapshotPath(4)) {
		t.Fatalf("the commits had %v, or one wrote a snapshot's file", all)
	}
	if s := all[0][0]; s.Spec["dt"] != "mon" || s.RecordCount != 0 || s.FileCount != -5 || s.FileSizeInBytes != sizeOf("mon")-before ||
		s.LastFileCreationTime < started || s.LastFileCreationTime > time.Now().UnixMilli() {
		t.Errorf("the compaction had %+v", s)
	}
	if s := all[1][0]; s.Spec["dt"] != "tue" || s.RecordCount != -15 || s.FileCount != -5 || s.FileSizeInBytes != -dropped {
		t.Errorf("the drop had %+v", s)
	}
}

func TestPartitionsThatTheServerCountsExpireByACommit(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"expire_partitions", "compact --duties all", "maintain"} {
		l := newRESTLake(t, resttest.Config{Unfiled: 1})
		table := l.create("t", "metastore.partitioned-table", "true", "partition.expiration-time", "30 d")
		table.Append(1, "2001-01-01")
		table.served.Branch("empty", "")
		ids := table.Append(1, "2999-01-01")
		l.dredge(exitDone, line+" --table db.t --dry_run")
		l.dredge(exitDone, line+" --table db.t")
		table.wantRows(t, ids, 1)
		if all := table.served.Statistics(); len(all) != 1 || all[0][0].FileCount != -1 || table.Latest().CommitKind != paimon.CommitOverwrite {
			t.Errorf("%s: the commits had %v", line, all)
		}
	}
}

func TestALostReplyFromTheServerDeletesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault   resttest.Fault
		always  bool
		code    int
		commits int
	}{
		"lost":               {resttest.Fault{TakesEffect: true}, false, exitDone, 1},
		"failed after all":   {resttest.Fault{Status: 500, TakesEffect: true}, false, exitDone, 1},
		"echo of a proxy":    {resttest.Fault{Status: 200, Body: `{"success": false}`, TakesEffect: true}, false, exitDone, 1},
		"garbled":            {resttest.Fault{Status: 200, Body: `{}`, TakesEffect: true}, false, exitDone, 1},
		"never arrived":      {resttest.Fault{}, false, exitDone, 1},
		"throttled":          {resttest.Fault{Status: 429}, false, exitDone, 1},
		"no request arrives": {resttest.Fault{}, true, exitFailed, 0},
		"may not be changed": {resttest.Fault{Status: 403}, true, exitFailed, 0},
	} {
		l := newRESTLake(t, resttest.Config{Unfiled: 1})
		table := l.create("t", "commit.max-retries", "2")
		ids := table.Append(5, "mon")
		var atFault atomic.Pointer[[]string]
		l.Inject(func(r resttest.Request) *resttest.Fault {
			if r.Call == "POST tables/*/commit" && (atFault.CompareAndSwap(nil, new(table.Files())) || c.always) {
				return &c.fault
			}
			return nil
		})
		l.dredge(c.code, "compact --table db.t")
		table.wantRows(t, ids, 5-4*c.commits)
		if got := len(table.served.Statistics()); got != c.commits || slices.ContainsFunc(*atFault.Load(), func(path string) bool { return !table.Exists(path) }) {
			t.Errorf("%s: there were %d commits, or a file that the request named has gone", name, got)
		}
	}
}

// undoCompaction does what a writer does whose delete conflicts with the newest snapshot.
func (r restTable) undoCompaction(t *testing.T, ids []int64) []int64 {
	t.Helper()
	compaction := r.Latest()
	if compaction.CommitKind != paimon.CommitCompact {
		t.Fatalf("the newest snapshot is %s", compaction.CommitKind)
	}
	r.wantFiles(t, "the snapshot beneath the compaction", r.Needs(compaction.ID-1))
	r.served.RollBack(compaction.ID - 1)
	r.Delete(ids[0])
	return ids[1:]
}

func TestARollbackJustBeforeOurCommitIsALostRace(t *testing.T) {
	t.Parallel()
	for _, reuse := range []bool{false, true} {
		l := newRESTLake(t, resttest.Config{})
		table := l.create("t")
		ids := table.Append(5, "mon")
		table.Append(1, "tue")
		var once sync.Once
		l.Inject(func(r resttest.Request) *resttest.Fault {
			if r.Call == "POST tables/*/commit" {
				once.Do(func() {
					if table.served.RollBack(1); reuse {
						table.Commit(paimon.CommitAppend, func(*paimon.Snapshot) []paimon.Entry { return nil })
					}
				})
			}
			return nil
		})
		l.dredge(exitDone, "compact --table db.t")
		table.wantRows(t, ids, 1)
	}
}

func TestAWriterCanRollBackACompactionAndReuseItsID(t *testing.T) {
	t.Parallel()
	create := func(t *testing.T) (*restLake, restTable, []int64) {
		t.Parallel()
		l := newRESTLake(t, resttest.Config{Unfiled: 1})
		table := l.create("t", "deletion-vectors.enabled", "true", "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1", "continuous.discovery-interval", "50 ms")
		return l, table, append(table.Append(3, "mon"), table.Append(3, "mon")...)
	}
	t.Run("in a batch, and the expiry that follows", func(t *testing.T) {
		l, table, ids := create(t)
		l.dredge(exitDone, "compact --table db.t", "roll a compaction back")
		ids = table.undoCompaction(t, ids)
		l.dredge(exitDone, "compact --table db.t")
		table.wantRows(t, ids, 2) // The file with a deleted row is a task of its own.
		ids = append(ids, table.Append(1, "tue")...)
		l.dredge(exitDone, "expire_snapshots --table db.t")
		plantOrphan(t, table.Root())
		l.dredge(exitDone, "remove_orphan_files --table db.t")
		if table.wantRows(t, ids, 3); len(table.Snapshots()) != 1 || len(table.Leftovers()) > 0 {
			t.Errorf("there are the snapshots %v, and %v", table.Snapshots(), table.Leftovers())
		}
	})
	t.Run("but not after a day", func(t *testing.T) {
		l, table, _ := create(t)
		table.Commit(paimon.CommitCompact, func(s *paimon.Snapshot) []paimon.Entry {
			s.TimeMillis -= (25 * time.Hour).Milliseconds()
			return nil
		})
		if l.dredge(exitDone, "expire_snapshots --table db.t"); len(table.Snapshots()) != 1 {
			t.Errorf("the snapshots are %v", table.Snapshots())
		}
	})
	for name, line := range map[string]string{
		"in a stream": "compact --streaming --table db.t",
		"in a watch":  "maintain --watch --config " + configFile(t, "watch: {look_every: 50ms, idle_look_every: 50ms}"),
	} {
		t.Run(name, func(t *testing.T) {
			l, table, ids := create(t)
			command := launch(t, nil, line+l.catalog)
			waitUntil(t, "the table is compacted and expired", func() bool { return slices.Equal(table.Snapshots(), []int64{2, 3}) })
			ids = table.undoCompaction(t, ids)
			waitUntil(t, "it is compacted again", func() bool { return len(table.served.Statistics()) == 2 })
			command.interrupt()
			command.wait(exitDone)
			if got := table.IDs(); !slices.Equal(got, ids) || len(table.Live()) > 2 {
				t.Errorf("the table has the rows %v in %d files", got, len(table.Live()))
			}
		})
	}
}

func TestOtherKindsOfTableAndThoseThatMayNotBeReadStopNoOther(t *testing.T) {
	l := newRESTLake(t, resttest.Config{})
	orphans := map[string]string{}
	for _, name := range []string{"a b+c", "closed", "format", "no roots", "z"} {
		table := l.create(name)
		table.Append(1, "mon")
		if orphans[name] = plantOrphan(t, table.Root()); name == "format" {
			table.served.SetOption("type", "format-table")
		}
	}
	l.Inject(func(r resttest.Request) *resttest.Fault {
		if r.Call == "GET table-details" || r.Table == "closed" || r.Table == "no roots" && r.Call == "GET tables/*/tags" {
			return &resttest.Fault{Status: http.StatusForbidden}
		}
		return nil
	})
	l.dredge(exitFailed, "remove_orphan_files --database db --clean_external_paths", "db.closed")
	spawn(t, "A=1", strings.Fields("remove_orphan_files --all_databases"+l.catalog)...).want(t, exitPartial, "db.closed", "db.no roots", "grant it")
	for name, path := range orphans {
		if _, err := os.Stat(path); (err != nil) != (name == "a b+c" || name == "z") {
			t.Errorf("the orphan of %s: %v", name, err)
		}
	}
	l.dredge(exitFailed, "remove_orphan_files --table db.format", `has the type "format-table"`)
	l.dredge(exitFailed, "remove_orphan_files --table db.absent", "does not exist")
	l.dredge(exitFailed, "remove_orphan_files --database absent", "does not exist")
	l.on("GET tables", resttest.Fault{Status: http.StatusForbidden})
	l.dredge(exitFailed, "remove_orphan_files --all_databases", "permission denied")
}

func TestAServerThatCannotBeUsedIsOneLineAndNeverNoTables(t *testing.T) {
	t.Parallel()
	l := newRESTLake(t, resttest.Config{})
	l.create("t").Append(1, "mon")
	wantLine := func(more, want string) {
		t.Helper()
		got := spawn(t, "A=1", strings.Fields("maintain --catalog_conf metastore=rest --catalog_conf uri="+l.URL+more)...).want(t, exitFailed, want)
		if strings.Count(got.stderr, "\n") > 2 || strings.Contains(got.stdout+got.stderr, "planted") || strings.Contains(got.stdout, "No table") {
			t.Errorf("got %v", got)
		}
	}
	wantLine(" --warehouse w --catalog_conf token=planted-token", "give a token that is valid")
	wantLine(" --warehouse w", "set token.provider")
	wantLine(" --warehouse w --catalog_conf token="+resttest.Token, `the warehouse "w" is a name that the server knows`)
	l.on("GET config", resttest.Fault{})
	wantLine(" --warehouse w --catalog_conf token=planted-token", "that the server is up")
}

func TestATableThatItsServerMaintainsIsOnlyRead(t *testing.T) {
	t.Parallel()
	l := newRESTLake(t, resttest.Config{})
	l.catalog += " --catalog_conf rest.server-maintenance=true"
	table := l.create("t")
	table.Append(5, "mon")
	table.Append(1, "mon")
	plantOrphan(t, table.Root())
	files := table.Files()
	l.dredge(exitDone, "check --table db.t")
	l.dredge(exitDone, "remove_orphan_files --table db.t --dry_run")
	for _, line := range []string{"remove_orphan_files", "expire_snapshots --retain_min 1 --retain_max 1", "compact", "create_tag --tag_name x", "drop_partition --partition dt=mon", "maintain"} {
		got := invoke(t.Context(), strings.Fields(line+" --table db.t"+l.catalog)...)
		if got.code != exitFailed || !strings.Contains(got.stdout+got.stderr, "rest.server-maintenance=false") || !slices.Equal(table.Files(), files) {
			t.Errorf("%s: %v", line, got)
		}
	}
}

// newTokenLake keeps its tables on an S3 server that only the catalog's tokens lead to.
func newTokenLake(t *testing.T, life time.Duration) (*restLake, *fakes3.Server, *resttest.Tokens) {
	s3 := fakes3.Start(t)
	tokens := resttest.NewTokens(&s3.Front, life)
	return newRESTLake(t, resttest.Config{Store: storetest.Open(t, s3.Config), Root: s3.Root, Unfiled: 1, Tokens: tokens.Issue}), s3, tokens
}

// shake throttles some of dredge's requests, and loses the replies to some, among them every other commit's.
func (l *restLake) shake() {
	var requests, commits atomic.Int64
	l.Inject(func(r resttest.Request) *resttest.Fault {
		if !r.FromDredge {
			return nil
		}
		switch n := requests.Add(1); {
		case n%23 == 0:
			return &resttest.Fault{Status: http.StatusTooManyRequests}
		case n%37 == 0 && strings.HasPrefix(r.Call, "GET"), r.Call == "POST tables/*/commit" && commits.Add(1)%2 == 1:
			return &resttest.Fault{TakesEffect: true}
		}
		return nil
	})
}

func TestStorageTokensAreRenewedAndALapsedOneIsReplaced(t *testing.T) {
	t.Parallel()
	for _, lapseEarly := range []bool{false, true} {
		l, s3, tokens := newTokenLake(t, map[bool]time.Duration{false: 400 * time.Millisecond, true: time.Hour}[lapseEarly])
		table := l.create("t")
		ids := append(table.Append(5, "mon"), table.Append(5, "tue")...)
		orphan := store.Join(table.Root(), "manifest", "manifest-"+uuid.NewString()+"-0")
		s3.Put(t, orphan, []byte("orphan"), time.Now().Add(-72*time.Hour))
		var requests atomic.Int64
		s3.Inject(func(r storetest.Request) *storetest.Fault {
			if r.HTTP.Header.Get("X-Amz-Security-Token") == "" {
				return nil
			} else if !lapseEarly {
				time.Sleep(15 * time.Millisecond)
			} else if requests.Add(1)%13 == 0 {
				tokens.Lapse()
			}
			return tokens.Check(r)
		})
		l.shake()
		log := filepath.Join(t.TempDir(), "log")
		got := l.dredge(exitDone, "compact --table db.t --audit_log "+log+retainOne)
		l.dredge(exitDone, "remove_orphan_files --table db.t")
		table.wantRows(t, ids, 2)
		logged, err := os.ReadFile(log)
		check(t, err)
		if table.Exists(orphan) || tokens.Issued.Load() < 4 || lapseEarly && tokens.Rejected.Load() == 0 || strings.Contains(got.stdout+got.stderr+string(logged), resttest.TokenSecret) {
			t.Errorf("with %d tokens and %d rejections, the orphan stayed or a secret shows: %v", tokens.Issued.Load(), tokens.Rejected.Load(), got)
		}
	}
}

func TestAnExternalTableIsCommittedByItsFilesUnderItsOwnGuard(t *testing.T) {
	t.Parallel()
	l, s3, tokens := newTokenLake(t, time.Hour)
	for key, value := range s3.Config.Settings {
		l.catalog += " --catalog_conf " + key + "=" + value
	}
	served := l.Add("db", "t")
	served.SetExternal()
	table := restTable{appendtest.Create(t, storetest.Open(t, s3.Config), served.Path, "write-only", "true"), served}
	ids := table.Append(5, "mon")
	files := table.Files()
	if l.dredge(exitFailed, "compact --table db.t", "external table", "--commit_guard conditional"); !slices.Equal(table.Files(), files) {
		t.Error("files were rewritten for a commit that had to be refused")
	}
	l.dredge(exitDone, "maintain --commit_guard conditional")
	if table.wantRows(t, ids, 1); l.Counts()["POST tables/*/commit"] > 0 || tokens.Issued.Load() > 0 {
		t.Errorf("the server was asked %v", l.Counts())
	}
}

func TestNoOtherWayToAManagedFolderGoesPastItsServer(t *testing.T) {
	t.Parallel()
	l := newRESTLake(t, resttest.Config{Unfiled: 1})
	table, _ := l.withHiddenRoots("t")
	plantOrphan(t, table.Root())
	files := table.Files()

	// A pipeline of one's own, whose author left out Selection.Storage.
	tables, err := catalog.Find(t.Context(), store.Local(), catalog.Selection{Warehouse: resttest.Warehouse, Database: "db", Settings: l.Settings()})
	check(t, err)
	run, err := runners.Start(t.Context(), runners.Options{}, "own", nil)
	check(t, err)
	defer func() { check(t, run.Close(t.Context())) }()
	cleans, err := scopes.Paimon(t.Context(), run.Env, tables, scopes.PaimonParams{})
	check(t, err)
	rules, err := format.Of(cleans[0])
	check(t, err)
	_, err = rules.Survey(t.Context(), format.Request{Store: store.Local(), Scope: cleans[0], Workers: 1})
	expiries, expiryErr := scopes.PaimonExpiry(t.Context(), run.Env, tables, scopes.ExpiryParams{})
	if check(t, expiryErr); !strings.Contains(fmt.Sprint(err), "Selection.Storage") || !strings.Contains(expiries[0].Reason, "Selection.Storage") {
		t.Errorf("got %v and %q", err, expiries[0].Reason)
	}

	alias := l.Add("other", "alias")
	alias.Path = table.Root()
	alias.SetExternal()
	if l.dredge(exitFailed, "remove_orphan_files --table other.alias", `in the folder of "db.t"`); !slices.Equal(table.Files(), files) {
		t.Error("files were deleted through an external table")
	}
}

func TestASnapshotThatTheServerDoesNotKnowIsKeptAndNotBuiltOn(t *testing.T) {
	t.Parallel()
	l := newRESTLake(t, resttest.Config{})
	table := l.create("t")
	table.Append(5, "mon")
	newest, needs := table.Latest(), table.Needs(1)
	table.Drop("mon")
	table.Append(5, "tue")
	maps.Copy(needs, table.Needs(3))
	l.Inject(func(r resttest.Request) *resttest.Fault {
		return map[string]*resttest.Fault{
			"GET tables/*/snapshot": {Status: http.StatusOK, Body: fmt.Sprintf(`{"snapshot": {"snapshot": %s}}`, newest.Raw)},
			"POST tables/*/commit":  {Status: http.StatusOK, Body: `{"success": false}`},
		}[r.Call]
	})
	plantOrphan(t, table.Root())
	l.dredge(exitDone, "remove_orphan_files --table db.t")
	l.dredge(exitDone, "expire_snapshots --table db.t --retain_min 1 --retain_max 1")
	l.dredge(exitFailed, "compact --table db.t", "does not know")
	table.wantFiles(t, "the server's newest snapshot, or the folder's,", needs)
}

func TestWorkersAskARESTCatalogAndNoSecretTravels(t *testing.T) {
	t.Parallel()
	l, _, _ := newTokenLake(t, time.Hour)
	own, cluster := newLake(t, "", "--catalog_conf="), clustertest.Start(t, clustertest.Config{})
	table := l.create("t")
	ids := append(table.Append(5, "mon"), table.Append(1, "mon")...)
	got := launch(t, nil, "compact --table db.t"+retainOne+l.catalog+own.line+onFlink(cluster)).wait(exitDone)
	if table.wantRows(t, ids, 1); !slices.Equal(table.Snapshots(), []int64{2, 3}) || !json.Valid([]byte(got.stdout)) {
		t.Errorf("the snapshots are %v", table.Snapshots())
	}
	seen := []byte(got.stdout + got.stderr + cluster.Logs() + own.read(auditLog))
	for _, request := range cluster.Requests() {
		data, err := proto.Marshal(request)
		check(t, err)
		seen = append(seen, data...)
	}
	// A graph has the fields of its DoFns in base64, in which a text has three forms.
	shows := func(text string) bool {
		return bytes.Contains(seen, []byte(text)) || slices.ContainsFunc([]string{"", "x", "xx"}, func(offset string) bool {
			form := base64.StdEncoding.EncodeToString([]byte(offset + text))
			return bytes.Contains(seen, []byte(form[4:len(form)-4]))
		})
	}
	if !shows(l.URL) || shows(resttest.Token) || shows(resttest.TokenSecret) {
		t.Error("the job should name the catalog, and no token")
	}
}
