package main

import (
	"encoding/json"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/keyedtest"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakegcs"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/compact"
)

// wantCompaction runs a command line, whose words are split at spaces, and looks
// for texts in what it prints. It returns the standard output.
func wantCompaction(t *testing.T, line string, code int, texts ...string) []byte {
	t.Helper()
	got := invoke(t.Context(), strings.Fields(line)...)
	printed := got.stdout + got.stderr
	if got.code != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(printed, text) }) {
		t.Errorf("dredge %s\nexits with %d and prints:\n%s\nwant %d and %q", line, got.code, printed, code, texts)
	}
	return []byte(got.stdout)
}

func TestDemoCompacts(t *testing.T) {
	wantCompaction(t, "demo", exitDone, "Merged 24 files into 3,")
}

func TestCompactLimitsMemoryUnlessTheUserSizedTheJob(t *testing.T) {
	for name, test := range map[string]struct {
		variable string
		options  map[string]string
		limited  bool
	}{
		"by default":       {"", nil, true},
		"GOMEMLIMIT":       {"2GiB", nil, false},
		"sink.parallelism": {"", map[string]string{"sink.parallelism": "8"}, false},
		"fewer tasks":      {"", map[string]string{"sink.parallelism": "2"}, true},
	} {
		t.Setenv("GOMEMLIMIT", test.variable)
		restore := limitMemory(compact.Config{TableOptions: test.options})
		limit := debug.SetMemoryLimit(-1)
		restore()
		if limited := limit == softMemory; limited != test.limited {
			t.Errorf("%s: the limit is %d", name, limit)
		}
	}
}

func TestCompactPrintsThePlanAndTheSummary(t *testing.T) {
	warehouse := t.TempDir()
	table := appendtest.Create(t, store.Local(), warehouse+"/db.db/t")
	table.Append(5, "a", "b\x1b[2J")
	table.Append(3, "few")
	command := "compact --warehouse " + warehouse + " --database db --table t"
	wantCompaction(t, command+" --dry_run", exitDone, "Tasks for db.t", "dt=b%1B%5B2J", "2 tasks would merge 10 files")
	wantCompaction(t, command+" --partition dt=a --compact_strategy FULL", exitDone, "Merged 5 files", "under 128 KiB  13 ####", "8 small files", "not selected")
	wantCompaction(t, command+" --partition-idle-time 1d", exitDone, "Nothing was merged", "written within")
	wantCompaction(t, command, exitDone, "left 3 small files", "--table_conf compaction.min.file-num=2")
	wantCompaction(t, command+" --table_conf compaction.min.file-num=2 --where dt='few'", exitDone, "Merged 3 files")
}

func TestCompactAndCheckPrintTheBucketsOfAPrimaryKeyTable(t *testing.T) {
	table := keyedtest.Create(t, store.Local(), t.TempDir(), "bucket", "2", "deletion-vectors.enabled", "true")
	table.Put("a", 1, 2, 3)
	table.Put("a", 3)
	command := "compact --path " + table.Root()
	wantCompaction(t, "check --path "+table.Root(), exitDone, "SORTED RUNS  HIDDEN ROWS", "cannot see until a compaction: 4", "dredge "+command)
	wantCompaction(t, command+" --dry_run", exitDone, "dt=a/bucket-1", "2 tasks would merge 3 files")
	table.CompactAs("flink", func(s *paimon.Snapshot) { s.TimeMillis -= 1000 })
	wantCompaction(t, command, exitFailed, "then pass --other_compactor_stopped")
	command += " --other_compactor_stopped"
	wantCompaction(t, command+" --buckets 1", exitDone, "2 -> 1", "3 -> 0", "4 -> 1", "Merged 2 files", "left 1 file (")
	wantCompaction(t, command+" --compact_strategy minor", exitDone, "Made 1 commit", "Moved 1 file to a higher level")
	wantCompaction(t, command+" --output json", exitDone, `"sorted_runs": 2`, `"hidden_rows": 0`)
	table.Check()
}

func TestCompactDatabaseSkipsWhatCompactRefuses(t *testing.T) {
	warehouse := t.TempDir()
	for _, name := range []string{"a.db/t", "a.db/tmp", "ab.db/t"} {
		appendtest.Create(t, store.Local(), warehouse+"/"+name).Append(5, "x")
	}
	appendtest.Create(t, store.Local(), warehouse+"/a.db/orc", "file.format", "orc")
	wantCompaction(t, "compact --warehouse "+warehouse+" --database a --table orc", exitFailed, "cannot be compacted", "only Parquet")
	command := "compact_database --warehouse " + warehouse
	wantCompaction(t, command+" --including_tables t", exitFailed, "no table matches")

	var result compact.Result
	out := wantCompaction(t, command+` --including_databases a --excluding_tables .*\.tmp --mode combined --output json`, exitDone, "only Parquet")
	if err := json.Unmarshal(out, &result); err != nil || len(result.Tables) != 2 || result.Before.Files != 5 || result.After.Files != 1 {
		t.Errorf("%v in %s", err, out)
	}
}

func TestCompactNamesADamagedFileAndExitsWith3(t *testing.T) {
	server := fakegcs.Start(t)
	gcs, err := store.Open(t.Context(), server.Config)
	if err != nil {
		t.Fatal(err)
	}
	for root, st := range map[string]store.Store{t.TempDir(): store.Local(), server.Root + "/t": gcs} {
		table := appendtest.Create(t, st, root)
		table.Append(5, "a")
		damaged := table.DataPath(table.Live()[0])
		table.Write(damaged, []byte("PAR1"))
		wantCompaction(t, "compact --path "+root+" --commit_guard conditional --catalog_conf gs.auth.type=UNAUTHENTICATED --catalog_conf gs.storage.root.url="+server.URL,
			exitPartial, damaged)
	}
}

func TestCompactRefusesBadArguments(t *testing.T) {
	for flags, text := range map[string]string{
		"--where dt=":                                      "expected a number",
		"--where dt=1 --partition dt=1":                    "exclude each other",
		"--partition dt":                                   "key=value",
		"--partition_idle_time soon":                       "not a duration",
		"--table_conf target-file-size=big":                "target-file-size",
		"--table_conf sink.parallelism=0":                  "parallelism 0",
		"--commit_guard trust":                             "use conditional",
		"--compact_strategy major":                         "full or minor",
		"--order_by id":                                    "--order_by needs --order_strategy",
		"--order_strategy zorder":                          "--order_strategy needs --order_by",
		"--order_strategy none --order_by id":              "order, zorder or hilbert",
		"--order_strategy order --order_by id,,dt":         "an empty name",
		"--order_strategy order --order_by id,id":          `"id" twice`,
		"--order_strategy order --order_by id --streaming": "for batch runs only",
		"--buckets 3-0":                                    "ends before it starts",
		"--buckets 1,,2":                                   "--buckets takes numbers and ranges",
		"--table_conf lookup-compact=soft":                 "neither radical nor gentle",
		"--policy leveled":                                 "--policy takes paimon or tiered",
	} {
		wantCompaction(t, "compact --path /nowhere "+flags, exitUsage, text)
	}
	server := fakegcs.Start(t)
	wantCompaction(t, "compact --path "+server.Root+"/t --catalog_conf gs.auth.type=UNAUTHENTICATED --catalog_conf gs.storage.root.url="+server.URL,
		exitFailed, "--commit_guard conditional", "paimon-gs")
}
