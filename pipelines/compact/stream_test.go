package compact_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/compact"
	"github.com/lakedredge/dredge/runners"
)

func TestStreamFollowsATableAndAccountsForIt(t *testing.T) {
	for name, open := range map[string]func(*testing.T) site{"local": localSite, "gcs": gcsSite} {
		t.Run(name, func(t *testing.T) {
			s := open(t)
			table := s.create("t", "partition.expiration-time", "7 d")
			config := s.streamConfig()
			config.Runner.AuditLog = store.Join(s.root, "audit.jsonl")
			job := startStream(t, config)
			var ids []int64
			var bytes int64
			for round := range 3 {
				ids = append(ids, table.Append(5, "a")...)
				job.untilMetric("commits_total", float64(round+1))
				job.untilMetric("pending_files", 1)
				bytes += table.Live()[0].File.FileSize
			}
			job.untilMetric("in_flight_files", 0)
			job.untilMetric("snapshot_lag", 0)
			wantEqual(t, "bytes written", job.metric("written_bytes_total", "db.t"), float64(bytes))
			wantEqual(t, "a last success", job.metric("last_success_timestamp_seconds", "db.t") > 0, true)
			status, _ := job.get("/healthz")
			wantEqual(t, "health", status, http.StatusOK)

			result := job.stop()
			wantIDs(t, table, ids)
			wantEqual(t, "commits, inputs and outputs", fmt.Sprint(result.Commits, result.InputFiles, result.OutputFiles), "3 17 3")
			for line, times := range map[string]int{"msg=committed": 3, "not write-only": 1, "partition expiry": 1} {
				wantEqual(t, "lines with "+line, strings.Count(job.log.String(), line), times)
			}
			audit := must(table.Store().ReadFile(t.Context(), result.AuditLog, 1<<20))
			wantEqual(t, "audit lines", strings.Count(string(audit), `"status":"committed"`), 3)
		})
	}
}

// How often that request is made is tested in package watching, on a fake clock.
func TestStreamOfAnIdleTableOnlyLooksAtItsHint(t *testing.T) {
	s := localSite(t)
	table := s.create("t", "write-only", "true")
	table.Append(5, "a")
	// Any other request starts the count again, so this ends only if there are none.
	var polls atomic.Int64
	job := startStream(t, s.streamConfig(func(call storetest.Call) error {
		if polls.Add(1); call.Op != storetest.Stat || !strings.HasSuffix(call.Path, "/LATEST") {
			polls.Store(0)
		}
		return nil
	}))
	job.untilMetric("commits_total", 1)
	job.until("25 polls are all that happens", func() bool { return polls.Load() >= 25 })
	wantEqual(t, "a warning about write-only", strings.Contains(job.log.String(), "write-only"), false)
}

func TestStreamLosesOneTaskToADroppedPartition(t *testing.T) {
	s := localSite(t)
	table := s.create("t")
	table.Append(5, "dropped")
	ids := table.Append(5, strings.Split("a b c d e f g h i", " ")...)
	job := startStream(t, s.streamConfig(before(touchesData, func() { table.Drop("dropped") })))
	job.untilMetric("conflicts_total", 1)
	job.untilMetric("rescans_total", 1)
	wantEqual(t, "files", len(table.Live()), 9)
	wantEqual(t, "leftovers", fmt.Sprint(table.Leftovers()), "[]")

	ids = append(ids, table.Append(5, "dropped")...)
	job.untilFiles(table, 10)
	result := job.stop()
	wantEqual(t, "committed and conflicted tasks", fmt.Sprint(result.CommittedTasks, result.ConflictedTasks), "10 1")
	wantIDs(t, table, ids)
}

func TestStreamCarriesOnAfterARollbackUnderItsTask(t *testing.T) {
	s := localSite(t)
	table := s.create("t")
	ids := table.Append(3, "a")
	table.Append(3, "a")
	job := startStream(t, s.streamConfig(before(touchesData, func() {
		table.Rollback(1)
		ids = append(ids, table.Append(2, "a")...)
	})))
	job.untilMetric("conflicts_total", 1)
	job.untilFiles(table, 1)
	job.stop()
	wantIDs(t, table, ids)
}

func TestStreamTakesUpNewOptions(t *testing.T) {
	s := localSite(t)
	table := s.create("t")
	table.Append(2, "a")
	job := startStream(t, s.streamConfig())
	job.untilMetric("pending_files", 2)
	table.Alter(func(schema *paimon.Schema) {
		schema.Options["compaction.min.file-num"], schema.Options["data-file.prefix"] = "2", "merged-"
	})
	table.Append(1, "a")
	job.untilFiles(table, 1)
	wantEqual(t, "the new prefix is used", strings.HasPrefix(table.Live()[0].File.FileName, "merged-"), true)
}

func TestStreamSetsADamagedFileAside(t *testing.T) {
	s := localSite(t)
	table := s.create("t")
	table.Append(6, "a")
	damaged := table.DataPath(table.Live()[2])
	table.Write(damaged, []byte("not Parquet"))
	var reads atomic.Int64
	job := startStream(t, s.streamConfig(func(call storetest.Call) error {
		if call.Path == damaged {
			reads.Add(1)
		}
		return nil
	}))
	job.untilFiles(table, 2)
	job.untilMetric("set_aside_files", 1)
	reads.Store(0)
	table.Alter(func(*paimon.Schema) {}) // which makes it scan
	table.Append(5, "a")
	job.untilFiles(table, 2)
	wantEqual(t, "later reads of it", reads.Load(), 0)
	wantEqual(t, "failed tasks", job.stop().FailedTasks, 1)
	wantEqual(t, "it is named", strings.Contains(job.log.String(), damaged), true)
}

func TestStreamWaitsOutAnOutage(t *testing.T) {
	for name, begins := range map[string]func(storetest.Call) bool{"in a rewrite": touchesData, "in a commit": publishes} {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			table := s.create("t")
			ids := table.Append(5, "a")
			var down atomic.Bool
			config := s.streamConfig(before(begins, func() { down.Store(true) }), func(call storetest.Call) error {
				if down.Load() && store.Within(s.root, call.Path) {
					return store.ErrUnavailable
				}
				return nil
			})
			config.Runner.AuditLog = store.Join(s.root, "audit.jsonl")
			job := startStream(t, config)
			health := func(want int) func() bool {
				return func() bool { status, _ := job.get("/healthz"); return status == want }
			}
			job.until("it is unhealthy", health(http.StatusServiceUnavailable))
			ids = append(ids, table.Append(5, "b")...)
			down.Store(false)
			job.untilFiles(table, 2)
			job.until("it is healthy", health(http.StatusOK))
			job.stop()
			wantIDs(t, table, ids)
		})
	}
}

func TestStreamOfADatabaseFollowsItsTablesPastABrokenOne(t *testing.T) {
	s := localSite(t)
	broken, keyed, dropped := s.create("broken"), s.create("keyed", "bucket", "4", "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1"), s.create("t")
	keyed.Append(5, "a")
	keyed.Append(5, "a")
	broken.Append(5, "a")
	manifest := broken.ManifestPath(broken.Latest().DeltaManifestList)
	intact := must(os.ReadFile(manifest))
	broken.Write(manifest, intact[:len(intact)/2])
	dropped.Append(5, "a")

	config := s.streamConfig()
	config.Tables = catalog.Selection{Warehouse: s.root, AllDatabases: true, ExcludingTables: `db\.excluded`}
	job := startStream(t, config)
	job.untilMetric("commits_total", 1)
	job.until("the broken table is failing", func() bool { return job.metric("table_failing", "db.broken") == 1 })
	status, body := job.get("/healthz")
	wantEqual(t, "healthy, and naming it", status == http.StatusOK && strings.Contains(body, "db.broken"), true)

	ok(os.Rename(dropped.Root(), filepath.Join(t.TempDir(), "gone")))
	job.untilMetric("commits_total", -1)
	excluded, created, again := s.create("excluded"), s.create("new"), s.create("t")
	excluded.Append(5, "a")
	created.Append(5, "a")
	ids := again.Append(6, "b")
	broken.Write(manifest, intact)
	job.untilFiles(created, 1)
	job.untilFiles(again, 1)
	job.untilFiles(broken, 1)
	job.stop()
	wantIDs(t, again, ids)
	wantEqual(t, "snapshots of the tables left alone", fmt.Sprint(keyed.Snapshots(), excluded.Snapshots()), "[1 2] [1]")
	for _, line := range []string{"table skipped", "table is failing", "table is gone"} {
		wantEqual(t, "lines with "+line, strings.Count(job.log.String(), line), 1)
	}
}

func TestStreamsSideBySideMergeEachRowOnce(t *testing.T) {
	s := localSite(t)
	table := s.create("t")
	ids := table.Append(5, "a")
	held := newGate(publishes)
	first := startStream(t, s.streamConfig(held.hook))
	first.untilAt(held)
	second := startStream(t, s.streamConfig())
	second.untilMetric("commits_total", 1)
	held.open()
	first.untilMetric("conflicts_total", 1)
	wantIDs(t, table, ids)
	wantEqual(t, "leftovers", fmt.Sprint(table.Leftovers()), "[]")
}

func readsB(call storetest.Call) bool {
	return touchesData(call) && strings.Contains(call.Path, "dt=b")
}

func TestStreamThatIsStoppedFinishesWhatItBegan(t *testing.T) {
	s := localSite(t)
	table := s.create("t")
	ids := table.Append(5, "a", "b", "c")
	held := newGate(readsB)
	config := s.streamConfig(held.hook)
	config.CommitFiles = 10
	job := startStream(t, config)
	job.untilAt(held)
	job.cancel()
	job.until("it is stopping", func() bool { _, body := job.get("/healthz"); return strings.HasPrefix(body, "stopping") })
	held.open()
	wantEqual(t, "commits", job.stop().Commits, 1)
	wantEqual(t, "files of a, b and c", fmt.Sprint(len(table.Live("a")), len(table.Live("b")), len(table.Live("c"))), "1 1 5")
	wantIDs(t, table, ids)
	wantEqual(t, "leftovers", fmt.Sprint(table.Leftovers()), "[]")
}

const hangingPlugin = "compact_test.hanging"

func init() {
	store.RegisterWrapper(hangingPlugin, func(inner store.Store, _ string) (store.Store, error) { return hanging{inner}, nil })
}

// hanging never gets to create a file in the partition b.
type hanging struct{ store.Store }

func (h hanging) wait(ctx context.Context, path string) {
	if strings.Contains(path, "dt=b") {
		<-ctx.Done()
	}
}

func (h hanging) Create(ctx context.Context, path string) (store.Writer, error) {
	h.wait(ctx, path)
	return h.Store.Create(ctx, path)
}

func (h hanging) WriteFile(ctx context.Context, path string, data []byte, mode store.WriteMode) error {
	h.wait(ctx, path)
	return h.Store.WriteFile(ctx, path, data, mode)
}

func TestStreamThatIsStoppedAbandonsWhatTakesTooLong(t *testing.T) {
	s := localSite(t)
	table := s.create("t")
	table.Append(5, "a", "b")
	reached := newGate(readsB)
	reached.open()
	config := s.streamConfig(reached.hook)
	config.Runner.Store.Wrappers = append(config.Runner.Store.Wrappers, store.Plugin{Name: hangingPlugin})
	// One task at a time has a's output written by then.
	config.StopTimeout, config.Runner.Parallelism = time.Millisecond, 1
	job := startStream(t, config)
	job.untilAt(reached)
	wantEqual(t, "files that no snapshot has yet", len(table.Leftovers()), 1)
	job.stop()
	wantEqual(t, "snapshots and leftovers", fmt.Sprint(table.Snapshots(), table.Leftovers()), "[1] []")
}

func TestStreamRefusesWhatWaitingWouldNotMend(t *testing.T) {
	s := localSite(t)
	s.create("t")
	s.create("evolving", "data-evolution.enabled", "true")
	for text, change := range map[string]func(*compact.StreamConfig){
		"cannot stream":                 func(c *compact.StreamConfig) { c.Runner.Runner = runners.Direct },
		"DryRun":                        func(c *compact.StreamConfig) { c.DryRun = true },
		"batch runs only":               func(c *compact.StreamConfig) { c.PartitionIdleTime = time.Hour },
		"host:port":                     func(c *compact.StreamConfig) { c.MetricsAddr = "9464" },
		"continuous.discovery-interval": func(c *compact.StreamConfig) { c.TableOptions["continuous.discovery-interval"] = "0 s" },
		"does not exist":                func(c *compact.StreamConfig) { c.Tables.Table = "absent" },
		"data-evolution.enabled":        func(c *compact.StreamConfig) { c.Tables.Table = "evolving" },
		"select partitions":             func(c *compact.StreamConfig) { c.Partitions.Where = "nope = 1" },
		commit.ErrUnguarded.Error():     func(c *compact.StreamConfig) { *c = gcsSite(t).streamConfig(); c.Guard.Kind = "" },
		"no lock in a JDBC catalog": func(c *compact.StreamConfig) {
			c.Tables = catalog.Selection{Path: appendtest.Create(t, store.Local(), t.TempDir()).Root()}
			c.Guard = commit.Guard{Kind: commit.JDBC, Settings: map[string]string{"uri": "jdbc:postgresql://127.0.0.1/unused"}}
		},
	} {
		config := s.streamConfig()
		change(&config)
		_, err := compact.Stream(t.Context(), config)
		wantError(t, err, text)
	}
}

// retaining are the options of a table that keeps its three newest snapshots.
var retaining = []string{"snapshot.num-retained.min", "3", "snapshot.time-retained", "0 s"}

func TestStreamLevelsOffStorageUnderSteadyOverwrites(t *testing.T) {
	s := localSite(t)
	table := s.create("t", retaining...)
	// The test's writer merges no manifests, so it leaves that to our commits.
	config := s.streamConfig()
	config.TableOptions["manifest.merge-min-count"], config.TableOptions["manifest.full-compaction-threshold-size"] = "2", "1"
	job := startStream(t, config)
	var files []int
	var bytes []int64
	var ids []int64
	for cycle := range 15 {
		if cycle > 0 {
			table.Drop("a")
		}
		ids = table.Append(5, "a")
		job.untilMetric("commits_total", float64(cycle+1))
		if cycle%5 < 4 {
			continue
		}
		job.until("three snapshots are left", func() bool { return len(table.Snapshots()) <= 3 })
		var sum int64
		paths := table.Files()
		for _, path := range paths {
			if file, err := os.Stat(path); err == nil {
				sum += file.Size()
			}
		}
		files, bytes = append(files, len(paths)), append(bytes, sum)
	}
	job.stop()
	t.Logf("after every five overwrites: %v files, %v bytes", files, bytes)
	if slices.Min(files[1:]) > files[0]+2 || slices.Min(bytes[1:]) > bytes[0]*6/5 {
		t.Error("storage keeps growing")
	}
	wantIDs(t, table, ids)
	wantEqual(t, "leftovers", fmt.Sprint(table.Leftovers()), "[]")
}

func TestStreamCommitsWhileExpiryIsStuck(t *testing.T) {
	s := localSite(t)
	table := s.create("t", append([]string{"snapshot.expire.limit", "1"}, retaining...)...)
	for range 30 {
		table.Commit(paimon.CommitAppend, func(*paimon.Snapshot) []paimon.Entry { return nil })
	}
	held := newGate(func(call storetest.Call) bool { return call.Op == storetest.Delete && store.Within(s.root, call.Path) })
	job := startStream(t, s.streamConfig(held.hook))
	job.untilAt(held)
	for round := range 2 {
		table.Append(5, "a")
		job.untilMetric("commits_total", float64(round+1))
	}
	held.open()
	job.untilMetric("expired_snapshots_total", 31)
	wantEqual(t, "the first pass is capped", strings.Contains(job.log.String(), "msg=expired table=db.t snapshots=20 "), true)
}

func TestStreamKeepsSnapshotsOnRequest(t *testing.T) {
	s := localSite(t)
	table := s.create("t", retaining...)
	config := s.streamConfig()
	config.KeepSnapshots = true
	job := startStream(t, config)
	for round := range 5 {
		table.Append(5, "a")
		job.untilMetric("commits_total", float64(round+1))
	}
	job.stop()
	wantEqual(t, "snapshots", len(table.Snapshots()), 10)
}
