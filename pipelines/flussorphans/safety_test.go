package flussorphans

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/flusstest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/model/sweep"
)

func TestFailedCommitsInterruptedDropsAndStaleManifestsGo(t *testing.T) {
	onBothRunners(t, func(w *world) {
		interrupted, table := w.CreateTable("shop", "dropped", logTable), w.CreateTable("shop", "t", flusstest.Shape{Buckets: 2})
		healthy, unreadable := table.Bucket(0), table.Bucket(1)
		superseded := healthy.CommitLog()
		failedCommit := withOrphan(healthy)
		interruptedDrop := append(interrupted.Bucket(0).UploadSegment(0).Files, interrupted.Bucket(0).CommitLog())
		interrupted.Drop()
		unreadable.UploadSegment(0)
		w.must(os.Remove(unreadable.CommitLog()))
		w.age()
		w.config.Tables = everything
		o := w.clean().wantGone(files(superseded), failedCommit, interruptedDrop).wantStatus("shop.t", sweep.Partial).
			wantLines(1, "ERROR fluss.orphan.audit - action=bucket_aborted bucket=1:null:1 reason=Manifest not found")
		if err := o.Err(); err == nil || !strings.Contains(err.Error(), "bucket 1") {
			o.errorf("the result's error is %v", err)
		}
	})
}

func TestDoubtfulManifestStopsOnlyItsBucket(t *testing.T) {
	t.Parallel()
	for reason, spoil := range map[string]func(w *world, manifest *flusstest.Manifest, path, neighbour string){
		"Manifest parse failure*end of JSON": func(w *world, _ *flusstest.Manifest, path, _ string) { w.must(os.Truncate(path, 20)) },
		"Manifest parse failure*version 2": func(w *world, _ *flusstest.Manifest, path, _ string) {
			w.must(os.WriteFile(path, []byte(`{"version":2,"remote_log_segments":[]}`), 0o644))
		},
		"*not in the bucket's directory": func(_ *world, m *flusstest.Manifest, _, neighbour string) { m.URI = neighbour },
		"*abfs":                          func(_ *world, m *flusstest.Manifest, path, _ string) { m.URI = "abfs://name" + path },
	} {
		w := newWorld(t)
		table := w.CreateTable("shop", "t", flusstest.Shape{PrimaryKey: true, Buckets: 2})
		b := table.Bucket(0)
		path, snapshot := b.CommitLog(b.UploadSegment(0)), withDeadSnapshot(b)
		orphan := table.Bucket(1).UploadSegment(0)
		neighbour := table.Bucket(1).CommitLog()
		w.Change(func(*flusstest.State) { spoil(w, &table.Table.Manifests[0], path, neighbour) })
		w.age()
		w.clean().wantGone(orphan.Files, snapshot).wantLines(1, "action=bucket_aborted bucket=0:null:0 reason="+reason)
	}
}

func TestBucketsThatNeverCommittedAreKeptAndReported(t *testing.T) {
	onBothRunners(t, func(w *world) {
		b := w.CreateTable("shop", "t", flusstest.Shape{PrimaryKey: true, Partitioned: true}).CreatePartition("mon").Bucket(0)
		b.UploadSegment(0)
		b.UploadSnapshot(0, b.UploadSST())
		w.age()
		w.config.Tables = everything
		o := w.clean().wantGone().wantStatus("shop.t", sweep.Skipped).wantLines(0, "_target").
			wantLines(1, "action=skip_log_bucket reason=no_remote_manifest table_id=0 partition_id=0 bucket_id=0 ts=").
			wantLines(1, "action=skip_kv_bucket reason=empty_active_set table_id=0 partition_id=0 bucket_id=0 ts=")
		w.must(o.Err())
	})
}

func TestDroppedDatabaseIsKeptAndReported(t *testing.T) {
	onBothRunners(t, func(w *world) {
		withOrphan(w.CreateTable("gone", "t", logTable).Bucket(0))
		w.DropDatabase("gone")
		w.CreateTable("shop", "t", logTable)
		w.age()
		w.config.Tables = everything
		for range 2 {
			w.must(w.clean().wantGone().wantStatus("gone.*", sweep.Skipped).wantLines(1, "action=skip_db reason=NOT_FOUND db=gone ts=").Err())
			w.config.Tables.AllDatabases, w.config.Tables.Database = false, "gone"
		}
	})
}

func TestOnlyDeadIDsGoFromEitherRoot(t *testing.T) {
	onBothRunners(t, func(w *world) {
		second := w.t.TempDir()
		w.roots = append(w.roots, second)
		w.Configure("remote.data.dirs", "file://"+w.Root+"/,'file:"+second+"'")

		table := w.CreateTable("shop", "p", partitioned)
		dropped := table.CreatePartition("mon")
		dropped.Root = second
		dead := dropped.Bucket(0).UploadSegment(0).Files
		dropped.Drop()
		// It was assigned the second root, but the server wrote under the first.
		misplaced := table.CreatePartition("mon")
		w.Change(func(*flusstest.State) { misplaced.Partition.Root = "file:" + second })
		live := withOrphan(misplaced.Bucket(0))

		former := w.CreateTable("shop", "t", logTable)
		dead = append(dead, former.Bucket(0).UploadSegment(0).Files...)
		former.Drop()
		namesake := w.CreateTable("shop", "t", logTable)
		namesake.Root = second
		live = append(live, withOrphan(namesake.Bucket(0))...)
		w.age()

		w.clean().wantGone(live).wantLines(1, "action=skip_orphan_table ").wantLines(1, "action=skip_orphan_partition ")
		w.config.Tables = everything
		w.clean().wantGone(dead)
	})
}

func TestRootOutsideTheConfigurationIsLeftAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	table := w.CreateTable("shop", "t", logTable)
	withOrphan(table.Bucket(0))
	w.Change(func(*flusstest.State) { table.Table.Root = "file:///elsewhere" })
	w.age()
	w.clean().wantGone().wantLines(1, "action=skip_bucket_target reason=out-of-scope-root table_id=0 partition_id=null resolved_root=file:///elsewhere ts=")
}

func TestTableMissingFromTheListIsNotTakenForDropped(t *testing.T) {
	onBothRunners(t, func(w *world) {
		withOrphan(w.CreateTable("shop", "new", logTable).Bucket(0))
		w.age()
		w.fail(flusstest.ListTables, "", flusstest.Raw{}) // as when it is created just after the list
		w.config.Tables = everything
		w.clean().wantGone().wantLines(1, "action=skip_table reason=table-created-during-enumeration db=shop table=new ts=")
	})
}

func TestDirectoryWithALiveIDIsNotTakenForDropped(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	b := w.CreateTable("Shop", "t", logTable).Bucket(0)
	b.CommitLog(b.UploadSegment(0))
	w.CreateTable("shop", "newer", logTable)
	// This is how it looks where a file system ignores case.
	w.must(os.Rename(filepath.Join(w.Root, "log", "Shop"), filepath.Join(w.Root, "log", "shop")))
	w.age()
	w.config.Tables = everything
	w.clean().wantGone().wantLines(1, "action=skip_orphan_table reason=not proven dropped: the coordinator still knows its id path=*/shop/t-0 ")
}

func TestDropIsProvenWhenAuthorizationIsOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	segment := w.droppedTable(logTable).UploadSegment(0)
	w.age()
	w.fail(flusstest.ListSnapshots, "", &flusstest.Refusal{Code: flusstest.CodeUnknownTableID, Message: "This server does not know this table ID"})
	w.config.Tables = everything
	w.clean().wantGone(segment.Files)
}

// The coordinator disowns an id that it never gave out just as one that it dropped.
func TestIDAboveEveryLiveOneIsKeptAndReported(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	table := w.CreateTable("shop", "p", partitioned)
	partition, newest, copied := table.CreatePartition("mon"), w.CreateTable("shop", "t", logTable), w.CreateTable("shop", "p", logTable)
	partition.Drop()
	newest.Drop()
	copied.Drop()
	copied.Table.ID = 20240131
	copied.Bucket(0).UploadSegment(0)
	dropped := append(partition.Bucket(0).UploadSegment(0).Files, newest.Bucket(0).UploadSegment(0).Files...)
	w.age()
	w.config.Tables = everything
	w.must(w.clean().wantGone().
		wantLines(2, "action=skip_orphan_table reason=not proven dropped: no table in this run is newer").
		wantLines(1, "action=skip_orphan_partition reason=not proven dropped: no partition in this run is newer").Err())

	w.CreateTable("warehouse", "later", partitioned).CreatePartition("tue")
	w.clean().wantGone(dropped).wantLines(1, "action=skip_orphan_table *path=file:"+copied.Dir("log"))
}

// A tablet server restores the snapshot that ZooKeeper names, whatever the coordinator lists.
func TestSnapshotThatOnlyZooKeeperKnowsStays(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var dead []string
	for _, b := range []flusstest.Bucket{
		w.CreateTable("shop", "t", kvTable).Bucket(0),
		w.CreateTable("shop", "p", flusstest.Shape{PrimaryKey: true, Partitioned: true}).CreatePartition("mon").Bucket(0),
	} {
		dead = slices.Concat(dead, withDeadSnapshot(b), b.UploadSnapshot(3))
		shared := b.UploadSST()
		b.UploadSnapshot(2, shared)
		b.Register(2)
		flusstest.Date(t, old, b.Dir("kv"))
		flusstest.Date(t, ancient, shared)
	}
	w.config.Tables = everything
	w.clean().wantGone(dead)
}

func TestSystemPartitionIsCleanedLikeAnyOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	table := w.CreateTable("shop", "t", partitioned)
	orphans := withOrphan(table.CreatePartition(flusstest.SystemPartition).Bucket(0))
	table.CreatePartition("newer")
	w.age()
	w.config.Tables = everything
	w.must(w.clean().wantGone(orphans).wantLines(0, "action=skip_hidden_partition").Err())
}

func TestHiddenPartitionIsSafe(t *testing.T) {
	onBothRunners(t, func(w *world) {
		table := w.CreateTable("shop", "t", partitioned)
		hidden := table.CreatePartition("__historical__")
		w.Change(func(*flusstest.State) { hidden.Partition.Hidden = true })
		withOrphan(hidden.Bucket(0))
		table.CreatePartition("newer")
		w.age()
		w.config.Tables = everything
		w.must(w.clean().wantGone().wantLines(1, "action=skip_hidden_partition reason=live-but-unlisted path=file:"+hidden.Dir("log")).Err())
	})
}

func TestTableRecreatedWhileItsPartitionsAreListed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	table := w.CreateTable("shop", "t", partitioned)
	withOrphan(table.CreatePartition("mon").Bucket(0))
	w.age()
	w.Behave(flusstest.Behaviour{Hook: func(call flusstest.Call) error {
		if call.API == flusstest.ListPartitions {
			table.Drop()
			w.CreateTable("shop", "t", partitioned).CreatePartition("mon")
		}
		return nil
	}})
	w.config.Tables = everything
	w.clean().wantGone().wantLines(1, "action=skip_table reason=table-recreated-during-enumeration db=shop table=t ts=")
}

func TestUserWhoCannotSeeEverythingDeletesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.droppedTable(logTable).UploadSegment(0)
	w.age()
	w.fail(flusstest.ClusterConfigs, "", denied)
	w.config.Tables = everything
	o, err := w.try()
	if o.wantGone(); err == nil || !strings.Contains(err.Error(), "DESCRIBE on the cluster") {
		t.Errorf("got %v", err)
	}
}

func TestBucketsBeyondTheTablesCountAreCleaned(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	partition := w.CreateTable("shop", "t", partitioned).CreatePartition("mon")
	w.Change(func(*flusstest.State) { partition.Partition.Buckets = 3 })
	orphan := withOrphan(partition.Bucket(5))
	w.age()
	w.clean().wantGone(orphan).wantLines(3, "action=skip_log_bucket")
}

func TestOnlyFilesKnownToBeOlderThanTheCutoffGo(t *testing.T) {
	onBothRunners(t, func(w *world) {
		orphan := withOrphan(w.CreateTable("shop", "t", logTable).Bucket(0))
		w.age()
		for i, modified := range []time.Time{cutoff.Add(-time.Millisecond), cutoff, time.Now(), time.Unix(0, 0)} {
			flusstest.Date(w.t, modified, orphan[i])
		}
		w.clean().wantGone(orphan[:1]).wantLines(1, "action=skip_unknown_age rule=log-segment path=file:"+orphan[3])
	})
}

func TestStrangersStayAndCannotForgeLines(t *testing.T) {
	onBothRunners(t, func(w *world) {
		b := w.CreateTable("shop", "t", logTable).Bucket(0)
		orphan := withOrphan(b)
		inSegment := b.Write("log", filepath.Base(filepath.Dir(orphan[0]))+"/notes.txt")
		nested := b.Write("log", "backup/"+flusstest.UUID()+"/00000000000000000000.log")
		b.Write("log", "x\naction=summary")
		elsewhere := w.CreateTable("other", "t", logTable).Bucket(0).UploadSegment(0)
		w.must(os.Symlink(filepath.Dir(elsewhere.Files[0]), filepath.Join(b.Dir("log"), "0", elsewhere.ID)))
		w.age()
		o := w.clean().wantGone(orphan).wantLines(1, "action=symbolic_link").wantLines(1, `/x\naction=summary" ts=`).
			wantLines(1, "WARN  fluss.orphan.audit - action=skip_unknown rule=log-segment path=file:"+inSegment+" ts=").
			wantLines(1, "action=skip_unknown rule=unknown path=file:"+nested+" ts=")
		o.wantLines(len(o.lines), " fluss.orphan.audit - action=")
	})
}

// whenPlanned runs change once, as the plan goes into the journal.
func (w *world) whenPlanned(change func()) {
	var listed atomic.Bool
	once := sync.OnceFunc(change)
	w.config.Runner.Store.Wrappers = append(w.config.Runner.Store.Wrappers, storetest.Intercept(w.t, func(call storetest.Call) error {
		if call.Op == storetest.Now {
			listed.Store(true)
		} else if call.Op == storetest.Append && listed.Load() {
			once()
		}
		return nil
	}))
}

func TestReferencesAreReadAgainBeforeDeleting(t *testing.T) {
	onBothRunners(t, func(w *world) {
		b := w.CreateTable("shop", "t", kvTable).Bucket(0)
		orphan, late := withOrphan(b), b.UploadSegment(200)
		withDeadSnapshot(b)
		w.age()
		w.whenPlanned(func() {
			b.CommitLog(late)
			b.Activate(0, 1)
		})
		w.clean().wantGone(orphan).wantLines(6, "action=spared")
	})
}

func TestDropIsProvenAgainBeforeDeleting(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	b := w.droppedTable(logTable)
	b.UploadSegment(0)
	w.age()
	w.config.Tables = everything
	w.whenPlanned(func() {
		w.Change(func(s *flusstest.State) { s.Databases[0].Tables = append(s.Databases[0].Tables, b.Table) })
	})
	w.clean().wantGone().wantLines(1, "action=scope_refused")
}

func TestFailoverDuringARun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	orphan := withOrphan(w.CreateTable("shop", "t", logTable).Bucket(0))
	w.age()
	var successor *flusstest.Coordinator
	w.Change(func(s *flusstest.State) { successor = flusstest.Serve(t, s, flusstest.Behaviour{}) })
	tablet := flusstest.Serve(t, new(flusstest.State), flusstest.Behaviour{Tablet: true})
	w.Behave(flusstest.Behaviour{TabletServer: tablet.Address()})
	var failed atomic.Bool
	w.hookStore(func(call storetest.Call) error {
		if call.Op == storetest.List && call.Path == filepath.Dir(orphan[0]) && !failed.Swap(true) {
			w.Stop()
			tablet.Behave(flusstest.Behaviour{Tablet: true, Leader: successor.Address()})
		}
		return nil
	})
	if w.clean().wantGone(orphan); !failed.Load() {
		t.Error("there was no failover")
	}
}
