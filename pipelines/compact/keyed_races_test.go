package compact_test

import (
	"fmt"
	"maps"
	"strings"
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
			result := run(t, config)
			wantEqual(t, "commits and conflicts", [2]int{result.Commits, result.ConflictedTasks}, [2]int{c.commits, 1 - c.commits})
		})
	}
}
