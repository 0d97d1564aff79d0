package compact_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/compact"
)

func (s site) sortConfig(hooks ...storetest.Hook) compact.Config {
	config := s.config(hooks...)
	config.Order = compaction.ParseOrder("ZOrder", "id, dt")
	return config
}

func wantFileLevels(t *testing.T, table *appendtest.Table, want ...int32) {
	t.Helper()
	var got []int32
	for _, e := range table.Live() {
		got = append(got, e.File.Level)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the files have the levels %v, want %v", got, want)
	}
}

func TestASortKeepsTheRowsThatAreAppendedMeanwhile(t *testing.T) {
	everywhere(t, func(s site) {
		table := s.create("t", "deletion-vectors.enabled", "true", "clustering.columns", "dt")
		table.Append(3, "a", "b")
		table.Append(1, "lone")
		table.Delete(1, 2, 11)
		ids := table.IDs()
		result := run(s.t, s.sortConfig(before(publishes, func() { ids = append(ids, table.Append(1, "a")...) })))
		wantIDs(s.t, table, ids)
		wantFileLevels(s.t, table, 0, 0, 0, 0)
		wantEqual(s.t, "tasks", result.CommittedTasks, 3)
		wantEqual(s.t, "order", result.Tables[0].Tasks[0].Order, "zorder(id, dt)")
		wantEqual(s.t, "kind", table.Latest().CommitKind, paimon.CommitCompact)
		wantEqual(s.t, "vectors", len(table.Vectors(table.Latest())), 0)
	})
}

func TestASortThatConflictsLosesNothing(t *testing.T) {
	for name, change := range map[string]func(*appendtest.Table){
		"a row is deleted":         func(table *appendtest.Table) { table.Delete(2) },
		"the partition is dropped": func(table *appendtest.Table) { table.Drop("a") },
	} {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			table := s.create("t", "deletion-vectors.enabled", "true")
			table.Append(2, "a")
			table.Append(2, "b")
			var ids []int64
			result := run(t, s.sortConfig(before(publishes, func() {
				change(table)
				ids = table.IDs()
			})))
			wantIDs(t, table, ids)
			wantEqual(t, "tasks", [2]int{result.CommittedTasks, result.ConflictedTasks}, [2]int{1, 1})
		})
	}
}

func TestADamagedFileStopsOnlyTheSortOfItsPartition(t *testing.T) {
	s := localSite(t)
	table := s.create("t")
	table.Append(3, "a", "b")
	bad := table.Live("a")[1]
	table.Write(table.DataPath(bad), make([]byte, bad.File.FileSize))
	result := must(compact.Run(t.Context(), s.sortConfig()))
	wantError(t, result.Err(), bad.File.FileName)
	wantEqual(t, "files", [2]int{len(table.Live("a")), len(table.Live("b"))}, [2]int{3, 1})
	wantEqual(t, "leftovers", len(table.Leftovers()), 0)
}

func TestAnInterruptedSortLeavesNothing(t *testing.T) {
	s, scratch := localSite(t), t.TempDir()
	table := s.create("t")
	table.Append(3, "a")
	files := table.Files()
	t.Setenv("TMPDIR", scratch)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	creates := func(call storetest.Call) bool { return call.Op == storetest.Create && touchesData(call) }
	if _, err := compact.Run(ctx, s.sortConfig(before(creates, cancel))); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	wantEqual(t, "files", fmt.Sprint(table.Files()), fmt.Sprint(files))
	wantEqual(t, "scratch files", len(must(os.ReadDir(scratch))), 0)
}

func TestWhatCannotBeSortedIsNamed(t *testing.T) {
	for text, alter := range map[string]func(*paimon.Schema){
		`no column "id"`: func(s *paimon.Schema) { s.Fields[0].Name = "renamed" },
		"have no order": func(s *paimon.Schema) {
			s.Fields[0].Type = paimon.DataType{Kind: paimon.TypeArray, Element: new(paimon.ParseType("INT"))}
		},
		"primary key":   func(s *paimon.Schema) { s.PrimaryKeys, s.Options["bucket"] = []string{"id", "dt"}, "1" },
		"fixed buckets": func(s *paimon.Schema) { s.Options["bucket"], s.Options["bucket-key"] = "1", "id" },
		"row ids":       func(s *paimon.Schema) { s.Options["row-tracking.enabled"] = "true" },
	} {
		s := localSite(t)
		table := s.create("t", "write-only", "true")
		table.Append(2, "a")
		table.Alter(alter)
		result, err := compact.Run(t.Context(), s.sortConfig())
		wantError(t, err, text)
		wantEqual(t, text, result.Tables[0].Status, compaction.Skipped)
		wantEqual(t, "snapshots", len(table.Snapshots()), 1)
	}
}

func TestIncrementalClusteringSortsOnlyWhatIsDue(t *testing.T) {
	s := localSite(t)
	table := s.create("t", "clustering.incremental", "true", "clustering.columns", "id", compaction.TriggerOption, "3")
	cluster := func(strategy string, commits int, levels ...int32) compact.Result {
		t.Helper()
		config, ids := s.config(), table.IDs()
		config.Strategy = strategy
		result := run(t, config)
		wantEqual(t, "commits", result.Commits, commits)
		wantEqual(t, "commits of a second run", run(t, config).Commits, 0)
		wantIDs(t, table, ids)
		wantFileLevels(t, table, levels...)
		return result
	}
	table.Append(2, "a")
	wantEqual(t, "files that wait", left(cluster("", 0, 0, 0), compaction.LeftFewRuns), 2)
	table.Append(150, "a")
	cluster("", 1, 3)
	table.Append(2, "a")
	cluster("", 1, 2, 3)
	cluster("full", 1, 3)
	table.Alter(func(s *paimon.Schema) { s.Options["clustering.columns"] = "dt,id" })
	cluster("minor", 0, 3)
	wantEqual(t, "order", cluster("full", 1, 3).Tables[0].Tasks[0].Order, "zorder(dt, id)")

	// Rows in another order are not clustered, whatever level they had.
	run(t, s.sortConfig())
	wantFileLevels(t, table, 0)

	_, err := compact.Stream(t.Context(), compact.StreamConfig{Config: compact.Config{Tables: s.config().Tables}})
	wantError(t, err, "only by batch runs")
}

func TestClusteringOptionsThatCannotBeFollowedSkipTheTable(t *testing.T) {
	for options, text := range map[string]string{
		"clustering.incremental true":                                                "needs clustering.columns",
		"clustering.incremental maybe clustering.columns id":                         "clustering.incremental",
		"clustering.incremental true clustering.columns gone":                        `no column "gone"`,
		"clustering.incremental true clustering.columns id clustering.strategy none": "clustering.strategy takes",
		"clustering.columns id":                                                      "set clustering.incremental=true",
	} {
		s := localSite(t)
		s.create("t", strings.Fields(options)...).Append(6, "a")
		result, err := compact.Run(t.Context(), s.config())
		wantError(t, err, text)
		wantEqual(t, options, result.Tables[0].Status, compaction.Skipped)
	}
}

// Its new files would name the new schema, and so pass for sorted by the new columns.
func TestAClusteringIsDroppedIfItsColumnsChangeBeforeItsTurn(t *testing.T) {
	s := localSite(t)
	table := s.create("t", "clustering.incremental", "true", "clustering.columns", "dt")
	table.Append(6, "a")
	readsManifest := func(call storetest.Call) bool { return strings.Contains(call.Path, "/manifest/") }
	result := run(t, s.config(before(readsManifest, func() {
		table.Alter(func(s *paimon.Schema) { s.Options["clustering.columns"] = "id" })
	})))
	wantEqual(t, "conflicts", result.ConflictedTasks, 1)
	config := s.config()
	config.Strategy = compaction.Full
	wantEqual(t, "tasks of the next run", run(t, config).CommittedTasks, 1)
}

func TestASortOfRowsThatAreAllDeletedLeavesNoFile(t *testing.T) {
	s := localSite(t)
	table := s.create("t", "deletion-vectors.enabled", "true")
	table.Delete(table.Append(2, "a")...)
	wantEqual(t, "tasks", run(t, s.sortConfig()).CommittedTasks, 1)
	wantEqual(t, "files and vectors", len(table.Live())+len(table.Vectors(table.Latest())), 0)
}
