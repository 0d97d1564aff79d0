package compact_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/keyedtest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/compact"
	"github.com/lakedredge/dredge/pipelines/healthcheck"
	"github.com/lakedredge/dredge/runners"
)

var (
	withVectors = []string{"deletion-vectors.enabled", "true"}
	withLookup  = []string{"deletion-vectors.enabled", "true", "changelog-producer", "lookup"}
	// neverSmall has every file that overlaps no other upgraded.
	neverSmall = []string{"compaction.small-file-ratio", "0"}
)

func (s site) createKeyed(name string, options ...string) *keyedtest.Table {
	return keyedtest.Create(s.t, storetest.Open(s.t, s.storage), store.Join(s.root, "db.db", name), options...)
}

func (s site) minor(hooks ...storetest.Hook) compact.Config {
	config := s.config(hooks...)
	config.Strategy = compaction.Minor
	return config
}

// withTop gives a partition a top level so large that small writes leave it out of a minor compaction.
func (s site) withTop(table *keyedtest.Table, partitions ...string) {
	for _, dt := range partitions {
		table.Put(dt, keyedtest.Range(1, 3000)...)
	}
	run(s.t, s.config())
}

func (s site) checkHealth() healthcheck.Result {
	config := s.config()
	result := must(healthcheck.Run(s.t.Context(), healthcheck.Config{Tables: config.Tables, Runner: config.Runner}))
	wantEqual(s.t, "the table's health", result.Status, health.Whole)
	return result
}

func wantLevels(t *testing.T, table *keyedtest.Table, want string) {
	t.Helper()
	table.Check()
	wantEqual(t, "levels", fmt.Sprint(table.Levels()), want)
}

func TestKeyedTableIsCompactedOnce(t *testing.T) {
	everywhere(t, func(s site) {
		t, table := s.t, s.createKeyed("t", append(withLookup, "bucket", "2")...)
		table.Put("a", 1, 2, 3, 4)
		table.Put("a", -1, 2, 5)
		table.Put("b", 2)
		dry := s.config()
		dry.DryRun = true
		wantEqual(t, "planned tasks", run(t, dry).PlannedTasks, 3)

		report := run(t, s.config()).Tables[0]
		wantLevels(t, table, "[5 5 5]")
		wantEqual(t, "sizes after", report.After, sizesOf(table.Table))
		wantEqual(t, "before", report.Buckets.Backlog, compaction.Backlog{SortedRuns: 5, HiddenRows: 8, UnstreamedRows: 8})
		wantEqual(t, "after", *report.Buckets.After, compaction.Backlog{SortedRuns: 3})
		worst := report.Buckets.Listed[0]
		wantEqual(t, "the worst bucket", fmt.Sprint(worst.Partition, worst.Number, worst.Backlog, *worst.After), "dt=a1 {2 4 4} {1 0 0}")
		wantEqual(t, "changes", *table.Latest().ChangelogRecordCount, 5)
		wantEqual(t, "tasks of the next run", run(t, s.config()).PlannedTasks, 0)
		wantEqual(t, "leftovers", len(table.Leftovers()), 0)
	})
}

func TestMinorCompactionKeepsTheRowsInEveryMode(t *testing.T) {
	for name, options := range map[string][]string{
		"plain": nil, "vectors": withVectors, "wide vectors": append(withLookup, "deletion-vectors.bitmap64", "true"),
		"lookup": {"changelog-producer", "lookup"}, "full-compaction": {"changelog-producer", "full-compaction"},
	} {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			table := s.createKeyed("t", options...)
			s.withTop(table, "a")
			top, commits := table.Live()[0].File.FileName, 0
			for round := range int64(4) {
				table.Put("a", 1+round, -(10 + round), 5000+round)
				table.Put("a", -(5000 + round), 10, 20+round)
				report := run(t, s.minor()).Tables[0]
				commits += len(report.Snapshots)
				table.Check()
				wantEqual(t, "sizes after", report.After, sizesOf(table.Table))
			}
			wantEqual(t, "the top level stayed", table.Live()[0].File.FileName == top && commits > 0, true)
			if index := table.Index(); slices.Contains(options, withVectors[0]) {
				data := must(table.Store().ReadFile(t.Context(), store.Join(table.Root(), "index", index[0].FileName), 1<<20))
				wantEqual(t, "the first byte of the magic number", data[5], map[string]byte{"vectors": 0x5e, "wide vectors": 0xd1}[name])
			}
			run(t, s.config())
			wantLevels(t, table, "[5]")
			wantEqual(t, "index entries", len(table.Index()), 0)
		})
	}
}

// A deletion leaves nothing that overlaps the file whose row it marked.
func TestFullCompactionLeavesNoDeletionVector(t *testing.T) {
	for _, more := range []bool{false, true} {
		s := localSite(t)
		table := s.createKeyed("t", append(withLookup, neverSmall...)...)
		s.withTop(table, "a")
		table.Put("a", keyedtest.Range(4000, 4010)...)
		run(t, s.config())
		untouched := table.Live()[1].File.FileName
		table.Put("a", -7)
		run(t, s.minor())
		wantEqual(t, "index entries", len(table.Index()), 1)
		if more {
			table.Put("a", 9000)
		}
		wantEqual(t, "files rewritten", run(t, s.config()).Tables[0].Tasks[0].Inputs.Files, 1)
		table.Check()
		wantEqual(t, "the first live file", table.Live()[0].File.FileName, untouched)
		wantEqual(t, "index entries", len(table.Index()), 0)
		wantEqual(t, "tasks of the next run", run(t, s.config()).PlannedTasks, 0)
	}
}

func TestBucketCountAndHashIndexAreCarriedOver(t *testing.T) {
	s := localSite(t)
	table := s.createKeyed("t", append(withVectors, "bucket", "-1")...)
	s.withTop(table, "a")
	hash := paimon.IndexEntry{Partition: table.Partition("a"), IndexType: paimon.IndexHash, FileName: "index-hash", FileSize: 4, RowCount: 1}
	table.Write(store.Join(table.Root(), "index", hash.FileName), make([]byte, 4))
	table.Commit(paimon.CommitAppend, func(next *paimon.Snapshot) []paimon.Entry {
		next.IndexManifest = table.WriteIndex([]paimon.IndexEntry{hash})
		return nil
	})
	// Check holds each entry to the count that the table was created with.
	table.Alter(func(schema *paimon.Schema) { schema.Options["bucket"] = "8" })
	for _, config := range []compact.Config{s.minor(), s.config()} {
		table.Put("a", 1, 2)
		wantEqual(t, "commits", run(t, config).Commits, 1)
		if table.Check(); !reflect.DeepEqual(table.Index()[0], hash) {
			t.Errorf("the index is %+v", table.Index())
		}
	}
}

// An upgrade deletes a file's entry, and adds it again.
func TestCleaningKeepsUpgradedFilesAndFreesOldChangelogs(t *testing.T) {
	s := localSite(t)
	table := s.createKeyed("t", append(withLookup, neverSmall...)...)
	table.Put("a", 1, 2)
	table.Put("a", 3, 4)
	upgraded := table.Live()
	wantEqual(t, "upgraded files", run(t, s.config()).Tables[0].Tasks[0].Bucket.UpgradedFiles, 2)
	changelog := table.DataPath(table.Changelog(3)[0])
	s.removeOrphans()
	table.Check()
	wantEqual(t, "orphans", s.checkHealth().Tables[0].Gains.Orphans.Files, 0)

	// The first expiry takes the snapshots before the upgrade, and the second the upgrade's own.
	config := s.config()
	maps.Copy(config.TableOptions, map[string]string{"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"})
	for _, last := range []int64{3, 5} {
		run(t, config)
		wantEqual(t, "snapshots", fmt.Sprint(table.Snapshots()), fmt.Sprint([]int64{last}))
		s.removeOrphans()
		table.Check()
		s.checkHealth()
		wantEqual(t, "the first changelog is kept", table.Exists(changelog), last == 3)
		wantEqual(t, "the upgraded files are kept", table.Exists(table.DataPath(upgraded[0])) && table.Exists(table.DataPath(upgraded[1])), true)
		wantEqual(t, "leftovers", len(table.Leftovers()), 0)
		table.Put("a", 10+last)
	}
}

func TestBucketsAndPartitionsAreSelected(t *testing.T) {
	s := localSite(t)
	table := s.createKeyed("t", "bucket", "4")
	table.Put("a", keyedtest.Range(0, 4)...)
	table.Put("b", keyedtest.Range(0, 4)...)
	config := s.config()
	config.PartitionIdleTime = time.Hour
	wantEqual(t, "files of busy partitions", left(run(t, config), "written within"), 8)

	config = s.config()
	config.Buckets, config.Partitions.Partitions, config.CommitFiles = "0, 2 - 3", []string{"dt=a"}, 1
	result := run(t, config)
	wantEqual(t, "commits", result.Commits, 3)
	wantEqual(t, "files of other buckets", left(result, "bucket was not selected"), 1)
	wantEqual(t, "files of other partitions", left(result, "partition was not selected"), 4)
	wantEqual(t, "the bucket that is left", table.Live("a")[0].Bucket, 1)
	wantLevels(t, table, "[0 0 0 0 0 5 5 5]")

	config.Buckets = "4"
	_, err := compact.Run(t.Context(), config)
	wantError(t, err, "the table's are 0 to 3")
	config.Buckets, config.Tables.Table = "0", "dynamic"
	s.createKeyed("dynamic", "bucket", "-1").Put("a", 1)
	_, err = compact.Run(t.Context(), config)
	wantError(t, err, "only for tables with fixed buckets")
}

func TestUnsupportedKeyedTablesAndFilesAreSkippedBeforeAnyWork(t *testing.T) {
	s := localSite(t)
	option := func(key, value string) func(*paimon.Schema) {
		return func(schema *paimon.Schema) { schema.Options[key] = value }
	}
	tables := map[string]func(*paimon.Schema){
		"postponed": option("bucket", "-2"), "file.format=orc": option("file.format", "orc"), "per.level": option("file.format.per.level", "0:avro"),
		"order of their keys": option("pk-clustering-override", "true"), "primary-key index": option("pk-btree.index.columns", "v"),
		"merge-engine":    option("merge-engine", "newest"),
		"cross-partition": func(schema *paimon.Schema) { schema.PrimaryKeys, schema.Options["bucket"] = []string{"id"}, "-1" },
	}
	for reason, change := range tables {
		table := s.createKeyed(reason)
		table.Put("a", 1)
		table.Alter(change)
	}
	files := map[string]func(*paimon.Entry){
		"not Parquet":       func(e *paimon.Entry) { e.File.FileName = "data-1.orc" },
		"outside the table": func(e *paimon.Entry) { e.File.ExternalPath = "file:/elsewhere/" + e.File.FileName },
		"row tracking":      func(e *paimon.Entry) { e.File.FirstRowID = new(int64) },
		"another number":    func(e *paimon.Entry) { e.TotalBuckets = 2 },
		"not yet sorted":    func(e *paimon.Entry) { e.Bucket = paimon.PostponeBucket },
	}
	for reason, change := range files {
		table := s.createKeyed(reason)
		table.Put("a", 1)
		table.Commit(paimon.CommitAppend, func(*paimon.Snapshot) []paimon.Entry {
			e := table.Live()[0]
			e.File.FileName = "data-1.parquet"
			change(&e)
			return []paimon.Entry{e}
		})
	}
	config := s.config(func(call storetest.Call) error {
		if touchesData(call) || call.Mutates && store.Within(s.root, call.Path) {
			t.Errorf("%s on %s", call.Op, call.Path)
		}
		return nil
	})
	config.Tables.Table, config.Strategy, config.KeepSnapshots = "", compaction.Minor, true
	config.TableOptions["compaction.force-up-level-0"] = "true"
	config.Partitions.Partitions, config.DryRun = []string{"dt=a"}, true
	for _, table := range run(t, config).Tables {
		reason := strings.TrimPrefix(table.Name, "db.")
		if tables[reason] != nil && (table.Status != compaction.Skipped || !strings.Contains(table.Reason, reason)) {
			t.Errorf("%s is %s: %s", table.Name, table.Status, table.Reason)
		}
		// A postponed file is a bucket of its own, so the real one has its task.
		if files[reason] != nil && ((len(table.Tasks) > 0) != (reason == "not yet sorted") || !strings.Contains(fmt.Sprint(table.Notes), reason) || !strings.Contains(table.Notes[0], "data-1.")) {
			t.Errorf("%s has the tasks %v and the notes %q", table.Name, table.Tasks, table.Notes)
		}
	}
}

func TestDamagedFileStopsItsBucketAndTheExpiry(t *testing.T) {
	for name, damaged := range map[string]func(*keyedtest.Table) string{
		"an input":     func(table *keyedtest.Table) string { return table.DataPath(table.Live("a")[2]) },
		"a file above": func(table *keyedtest.Table) string { return table.DataPath(table.Live("a")[0]) },
		"the vectors": func(table *keyedtest.Table) string {
			return store.Join(table.Root(), "index", table.Index()[0].FileName)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			table := s.createKeyed("t", withLookup...)
			s.withTop(table, "a")
			table.Put("a", 1)
			run(t, s.minor())
			table.Put("a", 2, 3)
			table.Put("a", 3, 4)
			table.Put("b", 1)
			path := damaged(table)
			sound := must(table.Store().ReadFile(t.Context(), path, 1<<20))
			table.Write(path, sound[:10])

			config := s.minor()
			maps.Copy(config.TableOptions, map[string]string{"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"})
			result := must(compact.Run(t.Context(), config))
			wantError(t, result.Err(), path)
			wantError(t, result.Expiry.Err(), "no snapshot was expired")
			wantEqual(t, "tasks", [2]int{result.FailedTasks, result.CommittedTasks}, [2]int{1, 1})
			wantEqual(t, "leftovers", len(table.Leftovers()), 0)
			table.Write(path, sound)
			wantLevels(t, table, "[0 0 4 5 5]")
		})
	}
}

func TestCheckShowsSortedRunsAndAdvisesCompaction(t *testing.T) {
	s := localSite(t)
	table := s.createKeyed("t", withVectors...)
	s.withTop(table, "a")
	wantEqual(t, "advice for a compact table", len(s.checkHealth().Advice), 0)
	table.Put("a", 1, 2)
	table.Put("a", 2)
	result := s.checkHealth()
	wantEqual(t, "the bucket", result.Tables[0].Buckets.Listed[0], compaction.ListedBucket{Partition: "dt=a", Backlog: compaction.Backlog{SortedRuns: 3, HiddenRows: 3}})
	wantEqual(t, "the advice", result.Advice[0].Args[0]+": "+result.Advice[0].Why, "compact: rows that readers cannot see until a compaction: 3")
	table.CompactAs("flink", nil)
	wantEqual(t, "advice beside another compactor", len(s.checkHealth().Advice), 0)
}

// Each call on the table fails in turn. One that changes something also fails after taking effect.
func TestEveryStorageFailureLeavesTheKeyedRows(t *testing.T) {
	for runner, step := range map[string]int64{runners.Direct: 1, runners.Prism: 11} {
		t.Run(runner, func(t *testing.T) {
			s := localSite(t)
			table := s.createKeyed("t", append(withLookup, "manifest.merge-min-count", "2")...)
			table.Put("a", keyedtest.Range(1, 400)...)
			run(t, s.config())
			table.Put("a", 1, -2)
			run(t, s.minor())
			table.Put("a", 1, 3, -4)
			table.Put("a", 2, 3, 500)
			files, planned := table.Files(), table.Latest().ID

			try := func(n int64, fault error) (failed storetest.Call, reached bool) {
				var calls atomic.Int64
				config := s.minor(func(call storetest.Call) error {
					if store.Within(s.root, call.Path) && calls.Add(1) == n {
						failed = call
						return fault
					}
					return nil
				})
				config.Runner.Runner, config.KeepSnapshots = runner, true
				result, err := compact.Run(t.Context(), config)
				table.Check()
				commits := int(table.Latest().ID - planned)
				if result.Commits != commits || commits == 0 && err == nil && result.Err() == nil {
					t.Fatalf("failing %+v made %d commits, and gave %+v, %v", failed, commits, result, err)
				}
				rerun := s.minor()
				rerun.KeepSnapshots = true
				wantEqual(t, "commits of both runs", commits+run(t, rerun).Commits, 1)
				wantLevels(t, table, "[4 5]")
				table.Rollback(planned)
				s.removeOrphans()
				if now := table.Files(); !slices.Equal(now, files) {
					t.Fatalf("failing %+v and removing orphans turned %v into %v", failed, files, now)
				}
				return failed, calls.Load() >= n
			}
			for n, reached := int64(1), true; reached; n += step {
				var failed storetest.Call
				if failed, reached = try(n, storetest.ErrInjected); failed.Mutates {
					try(n, storetest.LostReply(storetest.ErrInjected))
				}
			}
		})
	}
}
