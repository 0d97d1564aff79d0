package compact_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/keyedtest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/compact"
)

// untilSnapshot reads the levels of each new snapshot once.
func (s *stream) untilSnapshot(table *keyedtest.Table, what string, holds func(levels []int32) bool) {
	s.t.Helper()
	var seen int64
	s.until(what, func() bool {
		last := seen
		seen = slices.Max(table.Snapshots())
		return seen != last && holds(table.Levels())
	})
}

func (s *stream) untilLevels(table *keyedtest.Table, want string) {
	s.t.Helper()
	s.untilSnapshot(table, "the levels are "+want, func(levels []int32) bool { return fmt.Sprint(levels) == want })
}

func (s *stream) untilLevel0IsEmpty(table *keyedtest.Table) {
	s.t.Helper()
	s.untilSnapshot(table, "level 0 is empty", func(levels []int32) bool { return levels[0] > 0 })
}

func (s *stream) untilLogged(text string) {
	s.t.Helper()
	s.until("it logs "+text, func() bool { return strings.Contains(s.log.String(), text) })
}

func TestStreamFollowsAKeyedTable(t *testing.T) {
	s := localSite(t)
	table := s.createKeyed("t", append(withLookup, "bucket", "2")...)
	s.withTop(table, "a")
	config := s.streamConfig()
	config.CommitFiles = 2
	st := startStream(t, config)
	for round := range int64(4) {
		table.Put("a", 1+round, -(20 + round), 40+round)
		table.Put("b", 1+round%4, -(5 + round%3), 8)
		if round%2 == 1 {
			st.untilLevel0IsEmpty(table)
		}
	}
	wantEqual(t, "rescans", st.metric("rescans_total", "db.t"), 0)
	result := st.stop()
	table.Check()
	wantEqual(t, "conflicts and failures", result.ConflictedTasks+result.FailedTasks, 0)
}

func TestStreamNeitherSplitsABucketNorPlansOneInFlight(t *testing.T) {
	s := localSite(t)
	table := s.createKeyed("t", withVectors...)
	for range 5 {
		table.Put("a", 1, 2)
	}
	g := newGate(touchesData)
	config := s.streamConfig(g.hook)
	config.CommitFiles = 2
	st := startStream(t, config)
	st.untilAt(g)
	table.Put("a", 2)
	table.Put("b", 1)
	// The round that planned the new partition has seen the bucket's new file too.
	st.untilMetric("in_flight_files", 6)
	g.open()
	st.untilLevel0IsEmpty(table)
	result := st.stop()
	table.Check()
	wantEqual(t, "committed and conflicted tasks", [2]int64{result.CommittedTasks, result.ConflictedTasks}, [2]int64{3, 0})
}

func TestStreamLeavesNoRowsWaitingInAnIdleTable(t *testing.T) {
	for name, c := range map[string]struct {
		options []string
		levels  string
	}{
		"gentle lookup":         {append(withLookup, "lookup-compact", "gentle"), "[4 5]"},
		"full-compaction":       {[]string{"changelog-producer", "full-compaction"}, "[5]"},
		"delta commits":         {[]string{"changelog-producer", "full-compaction", "full-compaction.delta-commits", "10"}, "[5]"},
		"optimization interval": {[]string{"compaction.optimization-interval", "300 ms"}, "[5]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			table := s.createKeyed("t", c.options...)
			s.withTop(table, "a")
			st := startStream(t, s.streamConfig())
			st.untilLogged("following table")
			table.Put("a", 1, -2)
			st.untilLevels(table, c.levels)
			st.stop()
			table.Check()
		})
	}
}

func TestStreamLeavesATableToACompactorThatTurnsUp(t *testing.T) {
	s := localSite(t)
	table := s.createKeyed("t", withVectors...)
	table.Put("a", 1)
	table.CompactAs("flink", ago(time.Second))
	config := s.streamConfig()
	config.OtherCompactorStopped = true
	st := startStream(t, config)
	st.untilLevels(table, "[5]")
	table.CompactAs("flink", nil)
	table.Put("a", 2)
	st.untilLogged("after this job was launched")

	// A new schema has the table looked at again, by when the evidence has expired.
	table.Expire()
	table.Alter(func(schema *paimon.Schema) { schema.Options["bucket"] = "-2" })
	table.Put("a", 3)
	st.untilLogged("postponed")
	table.Alter(func(schema *paimon.Schema) { schema.Options["bucket"] = "1" })
	table.Put("a", 4)
	st.until("it has looked again", func() bool {
		return strings.Count(st.log.String(), "after this job was launched") == 2 || table.Levels()[0] > 0
	})
	st.stop()
	wantLevels(t, table, "[0 0 0 5]")
}

func TestStreamExpiresNothingOfATableThatItCompactsBesideAnother(t *testing.T) {
	s := localSite(t)
	table := s.createKeyed("t")
	for range 6 {
		table.Put("a", 1)
	}
	table.CompactAs("flink", nil)
	config := s.streamConfig()
	maps.Copy(config.TableOptions, retainOne)
	st := startStream(t, config)
	st.until("it has made a pass", func() bool {
		return strings.Contains(st.log.String(), "left to another job") || table.Snapshots()[0] > 1
	})
	st.stop()
	wantLevels(t, table, "[5]")
	wantEqual(t, "the oldest snapshot", table.Snapshots()[0], 1)
}

func TestStreamOfManyTablesKeepsOneWhoseWritersWereShownNotToCompact(t *testing.T) {
	s := localSite(t)
	behind, level := s.createKeyed("t", "write-only", "false"), s.createKeyed("level", "write-only", "false")
	for range 8 {
		behind.Put("a", 1)
		level.Put("a", 1)
	}
	behind.Put("a", 1)
	config := s.streamConfig()
	config.Tables.Table = ""
	config.TableOptions["snapshot.num-retained.min"], config.TableOptions["snapshot.num-retained.max"] = "5", "5"
	st := startStream(t, config)
	st.untilLogged("its writers may compact it")
	st.untilLevels(behind, "[5]")
	// The new schema calls for a scan, which finds no bucket past the stop trigger.
	behind.Alter(func(schema *paimon.Schema) { schema.Options["compaction.total-size-threshold"] = "1 mb" })
	behind.Put("a", 2)
	st.untilLevels(behind, "[5]")
	st.until("its snapshots expire", func() bool { return behind.Snapshots()[0] > 1 })
	st.stop()
	behind.Check()
	wantEqual(t, "snapshots of the table that is skipped", fmt.Sprint(level.Snapshots()), "[1 2 3 4 5 6 7 8]")
}

func TestStreamGoesOnWithTheBucketsThatAreNotFailing(t *testing.T) {
	s := localSite(t)
	table := s.createKeyed("t", append(withVectors, "bucket", "3")...)
	table.Put("a", 3, 4, 5)
	table.Put("a", 3, 4, 5)
	damaged := table.DataPath(table.Live()[0])
	sound := must(table.Store().ReadFile(t.Context(), damaged, 1<<20))
	table.Write(damaged, sound[:10])
	var failing atomic.Bool
	failing.Store(true)
	st := startStream(t, s.streamConfig(func(call storetest.Call) error {
		if call.Op == storetest.Create && strings.Contains(call.Path, "/bucket-1/") && failing.Load() {
			return storetest.ErrInjected
		}
		return nil
	}))
	untilInLevel0 := func(files int) {
		t.Helper()
		st.untilSnapshot(table, fmt.Sprint(files, " files are in level 0"), func(levels []int32) bool {
			return slices.IndexFunc(levels, func(level int32) bool { return level > 0 }) == files
		})
	}
	untilInLevel0(4)
	st.untilMetric("set_aside_files", 1)
	st.untilMetric("table_failing", 1)
	table.Put("a", 3, 5)
	untilInLevel0(5)
	failing.Store(false)
	untilInLevel0(3)
	st.untilMetric("table_failing", 0)
	wantEqual(t, "the damage is named", strings.Contains((*st.stop().Damaged)["db.t"], damaged), true)
	wantEqual(t, "tries of the damaged bucket", strings.Count(st.log.String(), "stops its bucket"), 1)
	table.Write(damaged, sound)
	table.Check()
}

func TestStreamRefusesTheFullStrategyForAKeyedTable(t *testing.T) {
	s := localSite(t)
	s.createKeyed("t").Put("a", 1)
	config := s.streamConfig()
	config.Strategy = compaction.Full
	_, err := compact.Stream(t.Context(), config)
	wantError(t, err, "for batch runs only")
}
