package compact_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/compact"
)

func TestDryRunIsThePlanThatTheRunCommits(t *testing.T) {
	everywhere(t, func(s site) {
		t, table := s.t, s.create("t", "deletion-vectors.enabled", "true")
		table.Append(6, "a", "x:y/50%")
		table.Append(1, "lone")
		table.Delete(1, 4)
		ids, sizes := table.IDs(), sizesOf(table)

		dry := s.config(func(call storetest.Call) error {
			if call.Mutates && store.Within(s.root, call.Path) {
				t.Errorf("a dry run called %s on %s", call.Op, call.Path)
			}
			return nil
		})
		dry.DryRun, dry.Guard = true, commit.Guard{}
		plan, result := run(t, dry), run(t, s.config())

		wantIDs(t, table, ids)
		wantEqual(t, "sizes in the plan", plan.After, sizes)
		wantEqual(t, "sizes before", result.Before, sizes)
		wantEqual(t, "sizes after", result.After, sizesOf(table))
		wantEqual(t, "commits", result.Commits, 1)
		// In "a", the two files with vectors are one task, and four are too few.
		wantEqual(t, "committed tasks", result.CommittedTasks, 2)
		wantEqual(t, "files left as too few", left(result, compaction.LeftTooFew), 4)
		wantEqual(t, "files left alone", left(result, compaction.LeftAlone), 1)
		wantEqual(t, "leftovers", len(table.Leftovers()), 0)
		if !slices.EqualFunc(plan.Tables[0].Tasks, result.Tables[0].Tasks, func(a, b compaction.TaskReport) bool { return a.ID == b.ID }) {
			t.Errorf("planned %+v, ran %+v", plan.Tables[0].Tasks, result.Tables[0].Tasks)
		}
	})
}

func TestFewColdFilesAreMergedOnRequest(t *testing.T) {
	s := localSite(t)
	table := s.create("t")
	ids := slices.Concat(table.Append(2, "two"), table.Append(3, "three"), table.Append(4, "four"))
	result := run(t, s.config())
	wantEqual(t, "commits by default", result.Commits, 0)
	wantEqual(t, "files left with the remedy", left(result, "compaction.min.file-num=2"), 9)

	config := s.config()
	config.TableOptions["compaction.min.file-num"] = "2"
	wantEqual(t, "files after the request", run(t, config).After.Files, 3)
	wantEqual(t, "commits of a second run", run(t, config).Commits, 0)
	wantIDs(t, table, ids)
}

func TestOutputsThatAreStillSmallAreReported(t *testing.T) {
	s := localSite(t)
	s.create("t", "target-file-size", "4 mb").Append(6, "a")
	wantEqual(t, "files left", left(run(t, s.config()), compaction.LeftStillSmall), 3)
}

func TestPartitionsAreSelected(t *testing.T) {
	for name, selection := range map[string]compaction.Selection{
		"by value":     {Partitions: []string{"dt=b", "dt=c"}},
		"by condition": {Where: "dt > 'a'"},
	} {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			table := s.create("t")
			table.Append(5, "a", "b", "c")
			config := s.config()
			config.Partitions = selection
			wantEqual(t, "files left", left(run(t, config), compaction.LeftUnselected), 5)
			wantEqual(t, "files of a", len(table.Live("a")), 5)
			wantEqual(t, "files of b and c", len(table.Live("b", "c")), 2)

			config.Partitions = compaction.Selection{Where: "id = 1"}
			_, err := compact.Run(t.Context(), config)
			wantError(t, err, "not a partition key")
		})
	}
}

func TestBusyPartitionsAreLeft(t *testing.T) {
	s := localSite(t)
	table := s.create("t")
	table.Append(5, "cold", "warm")
	table.Commit(paimon.CommitOverwrite, func(*paimon.Snapshot) (entries []paimon.Entry) {
		for _, e := range table.Live() {
			aged := e
			e.Kind, aged.File.CreationTimeMillis = paimon.Delete, new(*e.File.CreationTimeMillis-(2*time.Hour).Milliseconds())
			aged.File.EmbeddedIndex = []byte("another identity")
			entries = append(entries, e, aged)
		}
		return entries
	})
	table.Append(1, "warm")
	config := s.config()
	config.PartitionIdleTime = time.Hour
	wantEqual(t, "files left", left(run(t, config), compaction.LeftBusy), 6)
	wantEqual(t, "files of the cold partition", len(table.Live("cold")), 1)
}

func TestUnsupportedTablesAreSkippedAndUntouched(t *testing.T) {
	s := localSite(t)
	s.create("plain").Append(5, "a")
	s.create("empty")
	reasons := map[string]string{"db.empty": "", "db.plain": "", "db.folder": "not a Paimon table"}
	ok(store.Local().WriteFile(t.Context(), store.Join(s.root, "db.db", "folder", "notes.txt"), nil, store.IfAbsent))
	for reason, change := range map[string]func(*paimon.Schema){
		"postponed":      func(schema *paimon.Schema) { schema.PrimaryKeys, schema.Options["bucket"] = []string{"id", "dt"}, "-2" },
		"bucket=-2":      func(schema *paimon.Schema) { schema.Options["bucket"] = "-2" },
		"file-index.bsi": func(schema *paimon.Schema) { schema.Options["file-index.bsi.columns"] = "id" },
		"data-evolution": func(schema *paimon.Schema) { schema.Options["data-evolution.enabled"] = "true" },
		"Avro manifests": func(schema *paimon.Schema) { schema.Options["manifest.format"] = "orc" },
		"bloom":          func(schema *paimon.Schema) { schema.Options["parquet.bloom.filter.enabled"] = "true" },
	} {
		table := s.create(reason)
		table.Append(5, "a")
		table.Alter(change)
		reasons["db."+reason] = reason
	}
	config := s.config(func(call storetest.Call) error {
		if call.Mutates && store.Within(s.root, call.Path) && !strings.Contains(call.Path, "/plain/") {
			t.Errorf("%s on %s", call.Op, call.Path)
		}
		return nil
	})
	config.Tables.Table = ""
	config.TableOptions["bucket"], config.TableOptions["data-evolution.enabled"] = "-1", "false"
	wantEqual(t, "unused options", fmt.Sprint(config.UnusedOptions()), "[bucket data-evolution.enabled]")
	result := run(t, config)
	wantEqual(t, "tables", len(result.Tables), len(reasons))
	wantEqual(t, "commits", result.Commits, 1)
	for _, table := range result.Tables {
		if reason := reasons[table.Name]; (table.Status == compaction.Skipped) != (reason != "") || !strings.Contains(table.Reason, reason) {
			t.Errorf("%s is %s: %s", table.Name, table.Status, table.Reason)
		}
	}

	config.Tables.Table = "postponed"
	_, err := compact.Run(t.Context(), config)
	wantError(t, err, "cannot be compacted: it has postponed buckets")
}

func TestFilesThatCannotBeRewrittenExactlyAreLeft(t *testing.T) {
	s := localSite(t)
	table := s.create("t")
	table.Append(5, "a")
	table.Alter(func(schema *paimon.Schema) { schema.Fields[0].Type = paimon.ParseType("INT NOT NULL") })
	result := run(t, s.config())
	wantEqual(t, "tasks", result.PlannedTasks, 0)
	wantEqual(t, "files left for the column", left(result, `"id"`), 5)
}

func TestUnguardedObjectStoreIsRefusedBeforeAnyWork(t *testing.T) {
	s := gcsSite(t)
	s.create("t").Append(5, "a")
	config := s.config(func(call storetest.Call) error {
		t.Errorf("%s on %s", call.Op, call.Path)
		return nil
	})
	config.Guard = commit.Guard{}
	if _, err := compact.Run(t.Context(), config); !errors.Is(err, commit.ErrUnguarded) {
		t.Errorf("got %v", err)
	}
}

func TestInputsAreFoundWhereverTheirWriterPutThem(t *testing.T) {
	for name, test := range map[string]struct {
		dt, folder string
		moved      int
		output     string
	}{
		"unescaped":            {"x:y", "dt=x:y", 5, "dt=x:y"},
		"unescaped with slash": {"a/b", "dt=a/b", 5, "dt=a/b"},
		"in both spellings":    {"50%", "dt=50%", 3, "dt=50%25"},
		"under an old default": {"", "dt=NONE", 5, "dt=NONE"},
	} {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			table := s.create("t")
			table.Append(5, test.dt, "decoy")
			for _, e := range table.Live(test.dt)[:test.moved] {
				data := must(table.Store().ReadFile(t.Context(), table.DataPath(e), 1<<20))
				table.Write(store.Join(table.Root(), test.folder, "bucket-0", e.File.FileName), data)
				table.Remove(table.DataPath(e))
			}
			wantEqual(t, "committed tasks", run(t, s.config()).CommittedTasks, 2)
			output := table.Live(test.dt)[0].File
			if !table.Exists(store.Join(table.Root(), test.output, "bucket-0", output.FileName)) || output.RowCount != 15 {
				t.Errorf("%d rows are in %v", output.RowCount, table.Files())
			}
		})
	}
}

func TestNamesNeverLeadOutsideTheTable(t *testing.T) {
	s := localSite(t)
	table := s.create("t")
	table.Append(4, "a")
	table.Append(5, "x/../../../y")
	table.Commit(paimon.CommitAppend, func(*paimon.Snapshot) []paimon.Entry {
		e := table.Live("a")[0]
		e.File.FileName = "../../../other/data-0.parquet"
		return []paimon.Entry{e}
	})
	result := must(compact.Run(t.Context(), s.config(func(call storetest.Call) error {
		if strings.Contains(call.Path, "/../") {
			t.Errorf("%s on %s", call.Op, call.Path)
		}
		return nil
	})))
	wantError(t, result.Err(), "leads outside the table")
	wantEqual(t, "committed tasks", result.CommittedTasks, 1)
}

func TestALostInputIsNotReplacedByAnotherPartitionsFileOfThatName(t *testing.T) {
	s := localSite(t)
	table := s.create("t")
	table.Append(5, "x:y", "other")
	table.Commit(paimon.CommitOverwrite, func(*paimon.Snapshot) []paimon.Entry {
		lost, twin := table.Live("x:y")[0], table.Live("other")[0]
		migrated := lost
		lost.Kind, migrated.File = paimon.Delete, twin.File
		migrated.File.FileName = "000000_0.parquet"
		data := must(table.Store().ReadFile(t.Context(), table.DataPath(twin), 1<<20))
		table.Write(store.Join(table.Root(), "dt=other/bucket-0", migrated.File.FileName), data)
		return []paimon.Entry{lost, migrated}
	})
	wantError(t, must(compact.Run(t.Context(), s.config())).Err(), "000000_0.parquet")
}
