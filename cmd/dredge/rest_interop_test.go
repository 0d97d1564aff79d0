//go:build interop

package main

import (
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/resttest"
)

var restSchema = oracle.Schema{
	Columns: oracle.Columns("id BIGINT", "dt STRING", "day DATE"), PartitionKeys: []string{"dt", "day"},
	Options: map[string]string{"write-only": "true", "deletion-vectors.enabled": "true", "continuous.discovery-interval": "100 ms"},
}

func restPartition(dt string) oracle.Partition {
	return oracle.Partition{"dt": dt, "day": "2024-01-31"}
}

func wantIDs(t *testing.T, who string, got []int64, err error, want []int64) {
	t.Helper()
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("%s reads %v, want %v: %v", who, got, want, err)
	}
}

// wantStatistics holds the sums that the server was given, by all clients, against the files that Java finds.
func wantStatistics(t *testing.T, java *oracle.JVM, table oracle.Table, served *resttest.Table) {
	t.Helper()
	described, err := java.Describe(table)
	check(t, err)
	var want, got [3]int64
	for _, file := range described.Files {
		want = [3]int64{want[0] + 1, want[1] + file.Rows, want[2] + file.Bytes}
	}
	files := map[[2]string]int64{}
	for _, p := range slices.Concat(served.Statistics()...) {
		got = [3]int64{got[0] + p.FileCount, got[1] + p.RecordCount, got[2] + p.FileSizeInBytes}
		files[[2]string{p.Spec["dt"], p.Spec["day"]}] += p.FileCount
	}
	// A partition that dredge spelled otherwise than Java would have fewer files than none.
	if got != want || slices.Min(slices.Collect(maps.Values(files))) < 0 {
		t.Errorf("the server counts %v files, rows and bytes, in %v; the table has %v", got, files, want)
	}
}

func TestInteropEveryJobRunsBesideJavaThroughARESTCatalog(t *testing.T) {
	java, l, dir := oracle.Java(t, oracle.Paimon2), newRESTLake(t, resttest.Config{}), t.TempDir()
	table := oracle.InREST(l.Settings(), "db", "t")
	check(t, java.Create(table, restSchema))
	_, err := java.Write(table, oracle.Write{IDColumn: "id", Commits: 2, Files: 3, Plain: true, Partitions: []oracle.Partition{restPartition("a:b c"), restPartition("old")}})
	check(t, err)
	tagged, err := java.IDs(table, "id")
	check(t, err)
	served := l.Table("db", "t")
	l.shake()
	l.dredge(exitDone, "create_tag --table db.t --tag_name first")
	check(t, java.CreateBranch(table, "b", "first"))
	l.dredge(exitDone, "drop_partition --table db.t --partition dt=old")

	orphan := plantOrphan(t, served.Path)
	writer, err := java.StartWriter(table, oracle.Writer{IDColumn: "id", Every: 100 * time.Millisecond, Files: 2, Plain: true, Partitions: []oracle.Partition{restPartition("a:b c")}})
	check(t, err)
	stream := launch(t, nil, "compact --streaming --table db.t --table_conf compaction.min.file-num=2"+l.catalog)
	waitUntil(t, "the stream has compacted", func() bool {
		return slices.ContainsFunc(served.Statistics()[3:], func(commit []resttest.Partition) bool { return len(commit) > 0 && commit[0].FileCount < 0 })
	})
	stream.interrupt()
	stream.wait(exitDone)
	for _, line := range []string{
		"compact --table_conf compaction.min.file-num=2", "compact_manifest", "remove_orphan_files --plan " + dir + "/plan --trash " + dir + "/trash",
		"reset_consumer --consumer_id c --next_snapshot 2", "clear_consumers --including_consumers c", "expire_tags",
		"expire_snapshots --retain_min 4 --retain_max 4", "snapshots", "explain " + orphan, "check",
	} {
		l.dredge(exitDone, line+" --table db.t")
	}
	log := l.dredge(exitDone, "apply --output json "+dir+"/plan").applied(t)
	if l.dredge(exitDone, "undo "+log.AuditLog); log.DeletedFiles != 1 {
		t.Errorf("the plan took %d files", log.DeletedFiles)
	}
	l.dredge(exitDone, "maintain")
	report, err := writer.Stop()
	check(t, err)
	ids, err := java.IDs(table, "id")
	wantIDs(t, "Java", ids, err, report.IDs)
	for _, root := range []oracle.Table{table.AtTag("first"), table.OnBranch("b")} {
		ids, err = java.IDs(root, "id")
		wantIDs(t, "Java, in a tag or branch,", ids, err, tagged)
	}
	wantStatistics(t, java, table, served)
	t.Logf("Java made %d commits; the requests were %v", report.Steps, l.Counts())
}

func TestInteropAPrimaryKeyTableIsCompactedThroughARESTCatalog(t *testing.T) {
	java, l := oracle.Java(t, oracle.Paimon2), newRESTLake(t, resttest.Config{})
	table := oracle.InREST(l.Settings(), "db", "t")
	check(t, java.Create(table, oracle.Schema{
		Columns: oracle.Columns("id BIGINT NOT NULL", "v STRING"), PrimaryKeys: []string{"id"}, Options: map[string]string{"bucket": "2", "write-only": "true"},
	}))
	for seed := range int64(3) {
		_, err := java.Write(table, oracle.Write{IDColumn: "id", FirstID: 5 * seed, Seed: seed, Plain: true})
		check(t, err)
	}
	want, err := java.Digest(table)
	check(t, err)
	l.shake()
	l.dredge(exitDone, "compact --table db.t --compact_strategy full"+retainOne, "Merged 6 files")
	if got, err := java.Digest(table); got != want {
		t.Errorf("Java reads %v, want %v: %v", got, want, err)
	}
	wantStatistics(t, java, table, l.Table("db", "t"))
}

func TestInteropJavaRollsBackOurCompactionAfterItsExpiry(t *testing.T) {
	java, l := oracle.Java(t, oracle.Paimon2), newRESTLake(t, resttest.Config{})
	table := oracle.InREST(l.Settings(), "db", "t")
	check(t, java.Create(table, restSchema))
	_, err := java.Write(table, oracle.Write{IDColumn: "id", Commits: 2, Files: 3, Plain: true, Partitions: []oracle.Partition{restPartition("a")}})
	check(t, err)
	want, err := java.IDs(table, "id")
	check(t, err)
	// Java's delete is ready to commit, and dredge gets in first.
	arrived, compacted := make(chan struct{}), make(chan struct{})
	announce, release := sync.OnceFunc(func() { close(arrived) }), sync.OnceFunc(func() { close(compacted) })
	defer release()
	l.Inject(func(r resttest.Request) *resttest.Fault {
		if r.Call == "POST tables/*/commit" && !r.FromDredge {
			announce()
			<-compacted
		}
		return nil
	})
	deleted := make(chan error, 1)
	go func() {
		_, err := java.DeleteRows(table, oracle.Delete{IDColumn: "id", IDs: want[:1]})
		announce()
		deleted <- err
	}()
	<-arrived
	l.dredge(exitDone, "compact --table db.t"+retainOne)
	release()
	if err := <-deleted; err != nil || l.Counts()["POST tables/*/rollback"] != 1 {
		t.Fatalf("Java should have rolled back once: %v, %v", l.Counts(), err)
	}
	for _, next := range []string{"compact" + retainOne, "remove_orphan_files", "check"} {
		plantOrphan(t, l.Table("db", "t").Path)
		l.dredge(exitDone, next+" --table db.t")
		ids, err := java.IDs(table, "id")
		wantIDs(t, "Java, after "+next+",", ids, err, want[1:])
	}
}

func TestInteropPypaimonWorksBesideDredgeThroughARESTCatalog(t *testing.T) {
	python, java := oracle.Python(t), oracle.Java(t, oracle.Paimon2)
	for _, unfiled := range []int{0, 1} {
		l := newRESTLake(t, resttest.Config{Unfiled: unfiled})
		table := oracle.InREST(l.Settings(), "db", "t")
		check(t, python.Create(table, oracle.Schema{Columns: oracle.Columns("id BIGINT", "dt STRING"), PartitionKeys: []string{"dt"}}))
		l.shake()
		var want []int64
		for range 2 {
			for range 5 {
				want = append(want, int64(len(want)))
				check(t, python.Write(table, oracle.Row{want[len(want)-1], "mon"}))
			}
			plantOrphan(t, l.Table("db", "t").Path)
			l.dredge(exitDone, "remove_orphan_files --table db.t", "Deleted 1 orphan")
			l.dredge(exitDone, "compact --table db.t"+retainOne)
			ids, err := python.IDs(table, "id")
			wantIDs(t, "pypaimon", ids, err, want)
		}
		if commits := len(l.Table("db", "t").Statistics()); commits != 12 {
			t.Errorf("there were %d commits", commits)
		} else if unfiled == 0 {
			wantStatistics(t, java, table, l.Table("db", "t"))
		}
	}
}
