package compact_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/compact"
)

func (s site) bucketed(options ...string) *appendtest.Table {
	return s.create("t", append([]string{"bucket", "2", "bucket-key", "id", "write-only", "true"}, options...)...)
}

func tiny(files int) []int { return slices.Repeat([]int{3}, files) }

func numbered(sequence int64) func(*paimon.Entry) {
	return func(e *paimon.Entry) {
		e.File.MinSequenceNumber, e.File.MaxSequenceNumber = sequence, sequence+e.File.RowCount-1
	}
}

// keepsOrder returns a check that each bucket still has the rows that it has now.
func keepsOrder(t *testing.T, table *appendtest.Table) (check func()) {
	want := table.BucketIDs()
	return func() {
		t.Helper()
		if got := table.BucketIDs(); !maps.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("the buckets have %.2000s, want %.2000s", fmt.Sprint(got), fmt.Sprint(want))
		}
	}
}

// rowsOf lists the rows of each file of a bucket of the partition a.
func rowsOf(table *appendtest.Table, bucket int32) string {
	var rows []int64
	for _, e := range table.InOrder("a", bucket) {
		rows = append(rows, e.File.RowCount)
	}
	return fmt.Sprint(rows)
}

func TestBucketsOfAnAppendTableAreMergedInOrder(t *testing.T) {
	everywhere(t, func(s site) {
		t, table := s.t, s.bucketed("target-file-size", "40 kb", "source.split.open-file-cost", "1 b")
		// A row group of 1,800 ids is large enough to be copied, and 5,000 make a large file.
		table.AppendToBucket("a", 0, nil, 9, 1, 1_800, 7, 2, 5_000, 4, 3)
		table.AppendToBucket("a", 1, nil, 5, 4, 3)
		table.AppendToBucket("b", 1, nil, 2, 1)
		check, config := keepsOrder(t, table), s.config()
		config.TableOptions["file.compression"] = "none"
		result := run(t, config)
		check()
		wantEqual(t, "the files of the buckets", rowsOf(table, 0)+rowsOf(table, 1), "[1819 5000 4 3][12]")
		wantEqual(t, "files left", left(result, compaction.LeftApart), 4)
		wantEqual(t, "the second task's bucket", result.Tables[0].Tasks[1].Bucket, compaction.BucketTask{Number: 1, TotalBuckets: 2})
		wantEqual(t, "the sizes after", result.After, sizesOf(table))
		wantEqual(t, "a second run's commits", run(t, config).Commits, 0)
	})
}

func TestOutputsStayBeforeTheNextFileOfAWriterThatKeepsRunning(t *testing.T) {
	s := localSite(t)
	table, config := s.bucketed(), s.config()
	// As Java's compaction leaves them: a writer that starts now goes on from 1,000.
	table.AppendToBucket("a", 0, numbered(0), 1_000, 1_000, 1_000, 1_000)
	maps.Copy(config.TableOptions, map[string]string{"target-file-size": "20 kb", "file.compression": "none"})
	table.AppendToBucket("a", 0, nil, 1)
	run(t, config)
	if len(table.Live()) < 2 || len(table.Live()) > 4 {
		t.Fatalf("the files have %s rows", rowsOf(table, 0))
	}
	table.AppendToBucket("a", 0, numbered(1_001), 1)
	table.AppendToBucket("a", 0, nil, 1)
	for _, ids := range table.BucketIDs() {
		wantEqual(t, "the rows are in order", slices.IsSorted(ids) && len(ids) == 4_003, true)
	}
}

func TestNoRowMovesPastAFileThatIsSetAside(t *testing.T) {
	s := localSite(t)
	table := s.bucketed()
	table.AppendToBucket("a", 0, nil, 1, 1, 1, 9, 2, 2, 2, 2)
	check, path := keepsOrder(t, table), table.DataPath(table.InOrder("a", 0)[3])
	sound := must(table.Store().ReadFile(t.Context(), path, 1<<20))
	table.Write(path, make([]byte, len(sound)))
	for _, want := range []string{"[1 1 1 9 8]", "[3 9 8]", "[3 9 8]"} {
		wantError(t, must(compact.Run(t.Context(), s.config())).Err(), path)
		wantEqual(t, "the files", rowsOf(table, 0), want)
	}
	table.Write(path, sound)
	check()
}

func TestABucketChangesDuringItsRewrite(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*appendtest.Table)
		files  string
	}{
		"a writer appends":           {func(a *appendtest.Table) { a.AppendToBucket("a", 0, nil, 1) }, "[15 1]"},
		"a second writer is behind":  {func(a *appendtest.Table) { a.AppendToBucket("a", 0, numbered(4), 1) }, "[3 3 1 3 3 3]"},
		"it equals the first input":  {func(a *appendtest.Table) { a.AppendToBucket("a", 0, numbered(0), 1) }, "[3 1 3 3 3 3]"},
		"it equals the last input":   {func(a *appendtest.Table) { a.AppendToBucket("a", 0, numbered(12), 1) }, "[15 1]"},
		"rows are deleted":           {func(a *appendtest.Table) { a.Delete(2) }, "[3 3 3 3 3]"},
		"the bucket count is raised": {func(a *appendtest.Table) { a.Alter(func(s *paimon.Schema) { s.Options["bucket"] = "4" }) }, "[15]"},
		"the buckets are given up":   {func(a *appendtest.Table) { a.Alter(func(s *paimon.Schema) { s.Options["bucket"] = "-1" }) }, "[3 3 3 3 3]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			table := s.bucketed("deletion-vectors.enabled", "true")
			table.AppendToBucket("a", 0, nil, tiny(5)...)
			var check func()
			run(t, s.config(before(touchesData, func() {
				c.change(table)
				check = keepsOrder(t, table)
			})))
			check()
			wantEqual(t, "the files", rowsOf(table, 0), c.files)
			wantEqual(t, "the number of buckets in an entry", table.Live()[0].TotalBuckets, 2)
		})
	}
}

// The commit of the second part finds the bucket's files through its cache of names.
func TestAFileThatComesBetweenInputsIsSeenInALaterPartToo(t *testing.T) {
	s := localSite(t)
	table := s.bucketed()
	table.AppendToBucket("a", 0, nil, tiny(3)...)
	table.AppendToBucket("a", 1, nil, tiny(3)...)
	var check func()
	config := s.config(before(touchesData, func() {
		table.AppendToBucket("a", 1, numbered(4), 1)
		check = keepsOrder(t, table)
	}))
	config.CommitFiles = 2
	result := run(t, config)
	check()
	wantEqual(t, "tasks committed and dropped", [2]int{result.CommittedTasks, result.ConflictedTasks}, [2]int{1, 1})
}

func TestABucketKeepsOneIndexFile(t *testing.T) {
	s := localSite(t)
	table := s.bucketed("deletion-vectors.enabled", "true", "target-file-size", "10 kb", "source.split.open-file-cost", "1 b", "file.compression", "none")
	table.AppendToBucket("a", 0, nil, 3, 1_000, 3)
	table.AppendToBucket("a", 1, nil, 3)
	table.Delete(1, 500, 1_005, 1_007, 1_008, 1_009)
	check, config := keepsOrder(t, table), s.config()
	config.Strategy = compaction.Minor
	run(t, config)
	check()
	index, _, err := table.IndexManifest(t.Context(), table.Latest().IndexManifest)
	wantEqual(t, "files, index files and vectors", fmt.Sprint(rowsOf(table, 0), rowsOf(table, 1), len(must(index, err)), len(table.Vectors(table.Latest()))), "[2 1000 2][]1 1")
	run(t, s.config())
	check()
	wantEqual(t, "vectors after a full compaction", len(table.Vectors(table.Latest())), 0)
}

func TestFilesOfAnotherBucketCountAreNotMerged(t *testing.T) {
	s := localSite(t)
	table := s.bucketed()
	table.AppendToBucket("a", 0, nil, tiny(3)...)
	table.Alter(func(s *paimon.Schema) { s.Options["bucket"] = "4" })
	table.AppendToBucket("a", 0, nil, tiny(3)...)
	check := keepsOrder(t, table)
	wantEqual(t, "files left", left(run(t, s.config()), "another number of buckets"), 3)
	check()
	wantEqual(t, "the files", rowsOf(table, 0), "[9 3 3 3]")
}

func TestABucketIsLeftToWritersThatMayCompactIt(t *testing.T) {
	s := localSite(t)
	table, config := s.bucketed("write-only", "false"), s.config()
	config.Tables = catalog.Selection{Warehouse: s.root, AllDatabases: true}
	wantSkip := func(why string) {
		t.Helper()
		if got := run(t, config).Tables[0]; got.Status != compaction.Skipped || !strings.Contains(got.Reason, why) {
			t.Errorf("the table is %s: %s", got.Status, got.Reason)
		}
	}
	table.AppendToBucket("a", 0, nil, tiny(10)...)
	wantSkip("its writers may compact it")
	table.AppendToBucket("a", 0, nil, 3)
	wantEqual(t, "commits once a bucket has outgrown them", run(t, config).Commits, 1)

	table.AppendToBucket("a", 0, nil, tiny(11)...)
	turnsUp := s.config(before(touchesData, func() {
		table.Commit(paimon.CommitCompact, func(next *paimon.Snapshot) []paimon.Entry {
			next.CommitUser, next.CommitIdentifier = "flink", 7
			return nil
		})
	}))
	turnsUp.Tables = config.Tables
	result := run(t, turnsUp)
	wantEqual(t, "tasks dropped, and whether snapshots expired", fmt.Sprint(result.ConflictedTasks, result.Expiry != nil && len(result.Expiry.Tables) > 0), "1 false")
	wantSkip("another compactor is active")

	named := run(t, s.config())
	wantEqual(t, "commits, and a warning, if it is named", fmt.Sprint(named.Commits, strings.Contains(fmt.Sprint(named.Tables[0].Notes), "will fail and restart")), "1 true")
}

func TestAStreamKeepsTheOrderOfBuckets(t *testing.T) {
	for _, policy := range []compaction.Policy{compaction.PaimonPolicy, compaction.TieredPolicy} {
		t.Run(string(policy), func(t *testing.T) {
			s := localSite(t)
			table := s.bucketed("deletion-vectors.enabled", "true")
			table.AppendToBucket("a", 0, nil, tiny(60)...)
			path := table.DataPath(table.InOrder("a", 0)[30])
			sound := must(table.Store().ReadFile(t.Context(), path, 1<<20))
			table.Write(path, make([]byte, len(sound)))
			config := s.streamConfig()
			// There is room for only some of the bucket's tasks at a time.
			config.Policy, config.CommitFiles, config.KeepSnapshots = policy, 7, true
			job := startStream(t, config)
			job.untilMetric("set_aside_files", 1)
			for i := range 20 {
				table.AppendToBucket("a", int32(i%2), nil, 3)
			}
			job.until("the buckets are compact", func() bool { return len(table.InOrder("a", 0)) <= 13 && len(table.InOrder("a", 1)) <= 5 })
			table.Write(path, sound)
			wantEqual(t, "failed tasks", job.stop().FailedTasks, 1)
			rows := 0
			for id, ids := range table.BucketIDs() {
				if rows += len(ids); !slices.IsSorted(ids) {
					t.Errorf("bucket %d has %v", id.Number, ids)
				}
			}
			wantEqual(t, "rows", rows, 3*80)

			job = startStream(t, config)
			job.until("the mended file is merged", func() bool { return len(table.InOrder("a", 0)) <= 8 })
			job.untilMetric("in_flight_files", 0)
			table.Delete(1)
			job.until("the deleted row is purged", func() bool { return len(table.Vectors(table.Latest())) == 0 })
		})
	}
}

// Its write-only writers read no manifest, so each numbers its rows from 0.
func TestADamagedFileSeparatesNoneInABucketWithoutAnOrder(t *testing.T) {
	s := localSite(t)
	table := s.bucketed("bucket-append-ordered", "false")
	table.AppendToBucket("a", 0, numbered(0), 300, 300, 100, 1, 1)
	damaged := table.InOrder("a", 0)[2]
	path := table.DataPath(damaged)
	table.Write(path, make([]byte, damaged.File.FileSize))
	wantError(t, must(compact.Run(t.Context(), s.config())).Err(), path)
	wantEqual(t, "the files", rowsOf(table, 0), "[100 602]")
}

func TestABucketedTableWithABadOptionFailsNoRunOverMany(t *testing.T) {
	s := localSite(t)
	for i, key := range []string{"compaction.min.file-num", "commit.timeout", "row-tracking.enabled"} {
		table := s.create(fmt.Sprint("t", i), "bucket", "2", "bucket-key", "id", key, "x")
		table.AppendToBucket("a", 0, nil, 1)
	}
	config := s.config()
	config.Tables = catalog.Selection{Warehouse: s.root, AllDatabases: true}
	for _, got := range run(t, config).Tables {
		wantEqual(t, got.Reason, got.Status, compaction.Skipped)
	}
}

func TestARunsOwnFilesMakeNoPartitionBusy(t *testing.T) {
	s := localSite(t)
	table := s.bucketed()
	table.AppendToBucket("a", 0, func(e *paimon.Entry) { e.File.CreationTimeMillis = new(int64(1)) }, tiny(3*128)...)
	check, config := keepsOrder(t, table), s.config()
	config.CommitFiles, config.PartitionIdleTime = 100, time.Hour
	wantEqual(t, "files left as busy", left(run(t, config), compaction.LeftBusy), 0)
	wantEqual(t, "files", len(table.Live()), 1)
	check()
}
