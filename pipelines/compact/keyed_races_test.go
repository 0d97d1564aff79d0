package compact_test

import (
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/internal/testkit/keyedtest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/compactlog"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/compact"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms/committing"
	"github.com/lakedredge/dredge/transforms/planning"
	"github.com/lakedredge/dredge/transforms/rewriting"
)

func writesManifest(call storetest.Call) bool {
	return call.Op == storetest.WriteFile && strings.Contains(call.Path, "/manifest/")
}

// prepare runs a compaction up to its commit. The function that it returns lets it finish.
func (s site) prepare(strategy string) (finish func() compact.Result) {
	g, done := newGate(writesManifest), make(chan compact.Result, 1)
	config := s.config(g.hook)
	config.Strategy = strategy
	s.t.Cleanup(g.open)
	go func() { done <- must(compact.Run(s.t.Context(), config)) }()
	select {
	case <-g.reached:
	case result := <-done:
		s.t.Fatalf("it had nothing to commit: %+v", result)
	}
	return func() compact.Result {
		g.open()
		return <-done
	}
}

// One compaction rewrites levels 4 and 5. The other moves a new file to level 3, and marks
// a row of the old top level. Paimon commits both, and the table then has that key twice.
func TestCompactionsWithOtherInputsCannotBothCommit(t *testing.T) {
	for _, fullFirst := range []bool{true, false} {
		t.Run(fmt.Sprint("full first: ", fullFirst), func(t *testing.T) {
			s := localSite(t)
			table := s.createKeyed("t", withLookup...)
			s.withTop(table, "a")
			table.Put("a", keyedtest.Range(1, 400)...)
			run(t, s.minor())
			first := s.prepare(compaction.Full)
			table.Put("a", 2000)
			second, levels := s.prepare(compaction.Minor), "[0 5]"
			if !fullFirst {
				first, second, levels = second, first, "[3 4 5]"
			}
			wantEqual(t, "committed tasks of the first", first().CommittedTasks, 1)
			lost := second().Tables[0].Tasks[0]
			wantEqual(t, "the second", string(lost.Status)+": "+lost.Reason, "conflicted: another job has changed the bucket's levels or deletion vectors")
			wantLevels(t, table, levels)
			run(t, s.config())
			wantLevels(t, table, "[5]")
		})
	}
}

func TestLoserOfARaceRemovesItsChangelogAndIndexFile(t *testing.T) {
	s := localSite(t)
	table := s.createKeyed("t", withLookup...)
	s.withTop(table, "a")
	table.Put("a", 1, 2)
	table.Put("a", 2, 3)
	finish := s.prepare(compaction.Minor)
	run(t, s.minor())
	wantEqual(t, "conflicts", finish().ConflictedTasks, 1)
	wantLevels(t, table, "[4 5]")
	wantEqual(t, "leftovers", fmt.Sprint(table.Leftovers()), "[]")
}

func TestWritesDuringACompactionStayInLevel0(t *testing.T) {
	for name, moment := range map[string]func(storetest.Call) bool{"rewrite": touchesData, "commit": writesManifest} {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			table := s.createKeyed("t", withLookup...)
			s.withTop(table, "a")
			table.Put("a", 1, -2, 3)
			wantEqual(t, "commits", run(t, s.config(before(moment, func() { table.Put("a", -1, 2) }))).Commits, 1)
			wantLevels(t, table, "[0 5]")
		})
	}
}

func TestBucketThatChangedBeforeItsTurnIsNotRewritten(t *testing.T) {
	s := localSite(t)
	table := s.createKeyed("t", withVectors...)
	s.withTop(table, "a", "b")
	table.Put("a", 1, 2)
	table.Put("b", 1, 2)
	// The two buckets are parts of their own, and this happens while the first is committed.
	var overtaken bool
	config := s.config(before(writesManifest, func() {
		other := s.minor()
		other.Partitions.Partitions = []string{"dt=b"}
		overtaken = run(t, other).Commits == 1
	}), func(call storetest.Call) error {
		if touchesData(call) && strings.Contains(call.Path, "dt=b") {
			t.Errorf("%s on %s", call.Op, call.Path)
		}
		return nil
	})
	config.CommitFiles = 1
	result := run(t, config)
	wantEqual(t, "fates", fmt.Sprint(overtaken, result.CommittedTasks, result.ConflictedTasks), "true 1 1")
	wantLevels(t, table, "[4 5 5]")
}

func TestRepeatedBundlesCommitABucketOnce(t *testing.T) {
	for _, runner := range []string{runners.Direct, runners.Prism} {
		t.Run(runner, func(t *testing.T) {
			s := localSite(t)
			s.runner = runner
			table := s.createKeyed("t", append(withLookup, "commit.max-retries", "100", "commit.max-retry-wait", "20 ms")...)
			table.Put("merged", 1, 2)
			table.Put("merged", -1, 3)
			table.Put("upgraded", 1)
			job := must(runners.Start(t.Context(), s.config().Runner, "test", nil))
			defer func() { ok(job.Close(t.Context())) }()
			job.Env.Lanes = 2

			p, scope := beam.NewPipelineWithRoot()
			twice := func(c beam.PCollection) beam.PCollection {
				return beam.Reshuffle(scope, beam.Flatten(scope, c, beam.Reshuffle(scope, c)))
			}
			planned := must(planning.Plan(scope, job.Env, beam.Create(scope, table.Target()), planning.Params{PartFiles: 1}))
			rewritten := must(rewriting.Rewrite(scope, job.Env, twice(planned), rewriting.Params{}))
			must(committing.Commit(scope, job.Env, twice(rewritten), committing.Params{}))
			ok(job.Execute(t.Context(), p))

			report := must(compactlog.Read(t.Context(), job.Journal))[0]
			wantLevels(t, table, "[5 5]")
			wantEqual(t, "status", report.Status, compaction.Done)
			wantEqual(t, "snapshots", fmt.Sprint(report.Snapshots, table.Latest().ID), "[4 5] 5")
			wantEqual(t, "sizes after", report.After, sizesOf(table.Table))
		})
	}
}

func ago(d time.Duration) func(*paimon.Snapshot) {
	return func(s *paimon.Snapshot) { s.TimeMillis -= d.Milliseconds() }
}

func TestAmongManyTablesOnlyThoseThatNobodyCompactsAreTaken(t *testing.T) {
	s := localSite(t)
	reasons := map[string]string{}
	create := func(name, writeOnly string, files int, reason string) *keyedtest.Table {
		table := s.createKeyed(name, "write-only", writeOnly)
		for range files {
			table.Put("a", 1)
		}
		reasons["db."+name] = reason
		return table
	}
	create("write-only", "true", 2, "")
	create("at the stop trigger", "false", 8, "its writers may compact it")
	create("past the stop trigger", "false", 9, "")
	create("active", "true", 2, `another compactor is active: the streaming job "flink"`).CompactAs("flink", ago(23*time.Hour))
	create("active and behind", "false", 9, "another compactor is active").CompactAs("flink", nil)
	create("long ago", "true", 2, "").CompactAs("flink", ago(25*time.Hour))
	create("by a batch", "true", 2, "").CompactAs("spark", func(s *paimon.Snapshot) { s.CommitIdentifier = paimon.BatchCommitIdentifier })

	config := s.config()
	config.Tables.Table = ""
	maps.Copy(config.TableOptions, map[string]string{"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1", compaction.TriggerOption: "2"})
	result := run(t, config)
	for _, table := range result.Tables {
		if reason := reasons[table.Name]; (len(table.Snapshots) == 1) != (reason == "") || !strings.Contains(table.Reason, reason) {
			t.Errorf("%s is %s: %s", table.Name, table.Status, table.Reason)
		}
	}
	for _, table := range result.Expiry.Tables {
		wantEqual(t, "why the expired table "+table.Name+" was to be skipped", reasons[table.Name], "")
	}
	config.OtherCompactorStopped = true
	wantError(t, config.Validate(), "speaks for one table")
}

func TestNamedTableIsRefusedBesideACompactorOnlyInLookupMode(t *testing.T) {
	s := localSite(t)
	plain := s.createKeyed("plain", "write-only", "false")
	plain.Put("a", 1)
	plain.CompactAs("flink", nil)
	config := s.config()
	config.Tables.Table = "plain"
	report := run(t, config).Tables[0]
	wantLevels(t, plain, "[5]")
	wantEqual(t, "the warning", strings.Contains(fmt.Sprint(report.Notes), `"flink" also compacts it`), true)

	table := s.createKeyed("t", withVectors...)
	table.Put("a", 1)
	table.CompactAs("flink", ago(time.Second))
	table.Put("a", 2)
	config = s.config()
	_, err := compact.Run(t.Context(), config)
	if wantError(t, err, "stop that one, then pass OtherCompactorStopped"); t.Failed() {
		return // The stream would not end.
	}
	_, err = compact.Stream(t.Context(), s.streamConfig())
	wantError(t, err, "stop that one, then pass OtherCompactorStopped")
	config.OtherCompactorStopped = true
	wantEqual(t, "commits once it has stopped", run(t, config).Commits, 1)

	table.Put("a", 3)
	table.CompactAs("flink", ago(-time.Hour))
	_, err = compact.Run(t.Context(), config)
	wantError(t, err, "after this job was launched")
	wantLevels(t, table, "[0 5]")
}

// It may hold our bucket, though it has only compacted another so far.
func TestCompactorThatTurnsUpStopsTheCommit(t *testing.T) {
	for name, c := range map[string]struct {
		options []string
		table   string
		commits int
	}{"lookup mode": {withVectors, "t", 0}, "among many": {nil, "*", 0}, "named": {nil, "t", 1}} {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			table := s.createKeyed("t", c.options...)
			table.Put("a", 1)
			config := s.config(before(writesManifest, func() {
				table.CompactAs("flink", nil)
				table.Put("a", 2)
			}))
			config.Tables.Table = c.table
			maps.Copy(config.TableOptions, retainOne)
			result := run(t, config)
			wantEqual(t, "commits and conflicts", [2]int{result.Commits, result.ConflictedTasks}, [2]int{c.commits, 1 - c.commits})
			wantEqual(t, "the oldest snapshot", table.Snapshots()[0], 1)
			wantEqual(t, "the remark", strings.Contains(fmt.Sprint(result.Tables[0].Notes), `left to another job: the streaming job "flink"`), true)
		})
	}
}

var retainOne = map[string]string{"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"}

// No commit of ours meets this compactor, since it comes after the last.
func TestTableIsCheckedForACompactorBeforeItsDuties(t *testing.T) {
	for name, oldest := range map[string]int64{"nothing": 3, "a compactor": 1, "an outage": 1} {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			table := s.createKeyed("t")
			table.Put("a", 1)
			table.Put("a", 2)
			var outage atomic.Bool
			writesHint := func(call storetest.Call) bool { return call.Mutates && strings.HasSuffix(call.Path, "/LATEST") }
			config := s.config(before(writesHint, func() {
				if outage.Store(name == "an outage"); name == "a compactor" {
					table.CompactAs("flink", nil)
				}
			}), func(call storetest.Call) error {
				if strings.Contains(call.Path, "/schema") && outage.Swap(false) {
					return storetest.ErrInjected
				}
				return nil
			})
			config.Tables.Table, config.Duties = "*", []string{"all"}
			maps.Copy(config.TableOptions, retainOne)
			result := must(compact.Run(t.Context(), config))
			wantEqual(t, "commits", result.Commits, 1)
			wantEqual(t, "the oldest snapshot", table.Snapshots()[0], oldest)
			wantEqual(t, "it failed", result.Err() != nil, name == "an outage")
		})
	}
}

func TestKeyedTableThatMayBeAnotherJobsFailsNoRunOverMany(t *testing.T) {
	s := localSite(t)
	for i, options := range [][]string{
		{"num-levels", "1"}, {"compaction.min.file-num", "0"}, {"commit.max-retries", "many"}, {"ignore-delete", "yes"},
		{"file.compression.per.level", "zstd"}, {"write-only", "false"},
	} {
		table := s.createKeyed(fmt.Sprint("t", i), options...)
		if table.Put("a", 1); options[0] == "write-only" {
			table.Write(table.ManifestPath(table.Latest().DeltaManifestList), []byte("damaged"))
		}
	}
	config := s.config()
	config.Tables.Table = "*"
	for _, table := range run(t, config).Tables {
		wantEqual(t, table.Name, table.Status, compaction.Skipped)
	}
	s.createKeyed("u").Put("a", 1)
	config.Partitions.Partitions = []string{"region=eu"}
	wantEqual(t, "commits", run(t, config).Commits, 0)
	config.Tables.Table = "u"
	_, err := compact.Run(t.Context(), config)
	wantError(t, err, "region")
}

// Paimon's job would write a changelog under this option, and its readers would miss what we moved without one.
func TestKeyedTableIsNotMergedAgainstTheJobsOptions(t *testing.T) {
	s := localSite(t)
	agrees, differs := s.createKeyed("t", "changelog-producer", "lookup"), s.createKeyed("u")
	agrees.Put("a", 1)
	differs.Put("a", 1)
	config := s.config()
	config.Tables.Table, config.TableOptions["changelog-producer"], config.TableOptions["write-only"] = "*", "LOOKUP", "false"
	reason := run(t, config).Tables[1].Reason
	wantLevels(t, agrees, "[5]")
	wantLevels(t, differs, "[0]")
	wantEqual(t, reason, strings.Contains(reason, "changelog-producer=LOOKUP and the table does not"), true)
}

func TestNamedTableInLookupModeWarnsOfWritersThatCompact(t *testing.T) {
	for _, writeOnly := range []bool{true, false} {
		s := localSite(t)
		s.createKeyed("t", append(withVectors, "write-only", fmt.Sprint(writeOnly))...).Put("a", 1)
		wantEqual(t, "the warning", strings.Contains(fmt.Sprint(run(t, s.config()).Tables[0].Notes), "duplicate rows"), !writeOnly)
	}
}

func TestVectorOfAnotherBucketsFileOfTheSameNameIsNotApplied(t *testing.T) {
	s := localSite(t)
	table := s.createKeyed("t", append(withVectors, "bucket", "2")...)
	s.withTop(table, "a")
	top := table.Live()
	old, renamed := top[1], top[1]
	old.Kind, renamed.File.FileName = paimon.Delete, top[0].File.FileName
	table.Write(table.DataPath(renamed), must(table.Store().ReadFile(t.Context(), table.DataPath(old), old.File.FileSize)))
	table.Commit(paimon.CommitOverwrite, func(*paimon.Snapshot) []paimon.Entry { return []paimon.Entry{old, renamed} })
	// Each is the first row of its bucket's file.
	table.Put("a", 2)
	wantEqual(t, "commits", run(t, s.minor()).Commits, 1)
	table.Put("a", 1)
	task := run(t, s.minor()).Tables[0].Tasks[0]
	wantEqual(t, "the other bucket", fmt.Sprint(task.Status, " ", strings.Contains(task.Reason, "also named")), "skipped true")
}
