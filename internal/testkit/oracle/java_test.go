//go:build interop

package oracle_test

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
)

var everyType = oracle.Columns("id BIGINT", "p STRING", "b BOOLEAN", "i8 TINYINT", "i16 SMALLINT", "i32 INT NOT NULL",
	"f FLOAT", "d DOUBLE", "c CHAR(3)", "s STRING", "bin BYTES", "d9 DECIMAL(9, 2)", "d38 DECIMAL(38, 10)", "day DATE",
	"tod TIME(3)", "ts3 TIMESTAMP(3)", "ts6 TIMESTAMP(6) WITH LOCAL TIME ZONE", "ts9 TIMESTAMP(9)",
	"arr ARRAY<ROW<x INT, y STRING>>", "m MAP<STRING, ARRAY<DECIMAL(18, 3)>>", "ms MULTISET<INT>", "r ROW<a INT, b ROW<c DATE>>")

// must unwraps a result; a failure ends the test binary with the oracle's message and stack.
func must[T any](value T, err error) T {
	ok(err)
	return value
}

func ok(err error) {
	if thrown, isThrown := errors.AsType[*oracle.Error](err); isThrown {
		panic(err.Error() + "\n" + thrown.Stack)
	}
	if err != nil {
		panic(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func newTable(t *testing.T, java *oracle.JVM, schema oracle.Schema) oracle.Table {
	table := oracle.Table{Path: filepath.Join(t.TempDir(), "db.db", "t")}
	ok(java.Create(table, schema))
	return table
}

func onBothVersions(t *testing.T, test func(*testing.T, *oracle.JVM)) {
	for _, version := range []oracle.Version{oracle.Paimon2, oracle.Paimon1} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			test(t, oracle.Java(t, version))
		})
	}
}

func TestInteropRowsOfEveryTypeSurviveBeingReadAndWrittenBack(t *testing.T) {
	onBothVersions(t, func(t *testing.T, java *oracle.JVM) {
		schema := oracle.Schema{Columns: everyType, PartitionKeys: []string{"p"}}
		table, twin := newTable(t, java, schema), newTable(t, java, schema)
		written := must(java.Write(table, oracle.Write{Seed: 1, Commits: 2, Files: 3, RowsPerFile: 40, IDColumn: "id"}))
		equal(t, "written", written, oracle.Written{NextID: 240, Snapshot: 2})
		equal(t, "files", len(must(java.Describe(table)).Files), 6)
		equal(t, "rows of snapshot 1", must(java.Count(table.AtSnapshot(1))), 120)

		texts := must(java.Rows(table))
		for _, edge := range []string{`"NaN"`, `"-0.0"`, `null`, `""`, `"0001-01-01`, `日本語`} {
			if !strings.Contains(strings.Join(texts, ""), edge) {
				t.Errorf("no random row holds %s", edge)
			}
		}
		var rows []oracle.Row
		decoder := json.NewDecoder(strings.NewReader("[" + strings.Join(texts, ",") + "]"))
		decoder.UseNumber()
		ok(decoder.Decode(&rows))
		must(java.Write(twin, oracle.Write{Rows: rows}))
		equal(t, "digest of the copy", must(java.Digest(twin)), must(java.Digest(table)))
	})
}

func TestInteropAlterChangesWhatOldRowsReadAs(t *testing.T) {
	onBothVersions(t, func(t *testing.T, java *oracle.JVM) {
		table := newTable(t, java, oracle.Schema{Columns: oracle.Columns("a INT", "b STRING", "r ROW<x INT, y INT>")})
		must(java.Write(table, oracle.Write{Rows: []oracle.Row{{1, "é", oracle.Row{2, 3}}}}))
		ok(java.Alter(table, oracle.ChangeType("a", "DOUBLE"), oracle.RenameColumn("b", "c"), oracle.MoveColumn("c", ""),
			oracle.DropColumn("r.x"), oracle.AddColumn("r.x", "ARRAY<INT>"), oracle.SetOption("write-only", "true")))
		equal(t, "rows", must(java.Rows(table)), []string{`["é",1.0,[3,null]]`})

		err := java.Alter(table, oracle.DropColumn("absent"))
		if err == nil || !strings.Contains(err.Error(), "ColumnNotExistException") {
			t.Errorf("dropping an absent column: got %v, want Java's exception", err)
		}
	})
}

func TestInteropDeletesOverwritesAndCompaction(t *testing.T) {
	onBothVersions(t, func(t *testing.T, java *oracle.JVM) {
		for _, wide := range []string{"false", "true"} {
			table := newTable(t, java, oracle.Schema{Columns: oracle.Columns("id INT", "p STRING"), PartitionKeys: []string{"p"},
				Options: map[string]string{"deletion-vectors.enabled": "true", "deletion-vectors.bitmap64": wide}})
			must(java.Write(table, oracle.Write{Rows: []oracle.Row{{1, "a"}, {2, "a"}, {3, "a"}, {4, nil}, {5, "é/:"}}}))
			equal(t, "deleted", must(java.DeleteRows(table, oracle.Delete{IDColumn: "id", IDs: []int64{1}})), []int64{1})
			equal(t, "deleted", must(java.DeleteRows(table, oracle.Delete{IDColumn: "id", IDs: []int64{1, 3}})), []int64{3})
			ok(java.DropPartitions(table, oracle.Partition{"p": nil}))
			must(java.Write(table, oracle.Write{Overwrite: true, Partitions: []oracle.Partition{{"p": "é/:"}},
				Files: 5, RowsPerFile: 1, IDColumn: "id", FirstID: 10}))
			equal(t, "compaction", must(java.Compact(table, oracle.Compact{})), oracle.Compacted{FilesBefore: 6, FilesAfter: 2})
			equal(t, "ids", must(java.IDs(table, "id")), []int64{2, 10, 11, 12, 13, 14})
		}
	})
}

func TestInteropReadAllNoticesEveryKindOfMissingFile(t *testing.T) {
	onBothVersions(t, func(t *testing.T, java *oracle.JVM) {
		table := newTable(t, java, oracle.Schema{Columns: oracle.Columns("id INT", "v STRING"), PrimaryKeys: []string{"id"},
			Options: map[string]string{"changelog-producer": "input", "changelog.time-retained": "1 d"}})
		must(java.Write(table, oracle.Write{Commits: 2, IDColumn: "id"}))
		ok(java.CreateTag(table, "v", 0))
		ok(java.CreateBranch(table, "b", "v"))
		ok(java.Analyze(table))
		equal(t, "expired", must(java.Expire(table.Retaining(1).With("changelog.num-retained.max", "3"))), 2)

		before := must(java.ReadAll(table))
		for key, rows := range map[string]int64{"main/changelog-1": 10, "main/snapshot-3": 20, "main/tag-v": 20, "b/snapshot-2/changelog": 10} {
			equal(t, key+" "+before[key].Err, before[key].Digest.Rows, rows)
		}
		for _, pattern := range []string{"statistics/*", "bucket-0/changelog-*", "bucket-0/data-*", "tag/*"} {
			path := must(filepath.Glob(filepath.Join(table.Path, pattern)))[0]
			hidden := filepath.Join(t.TempDir(), "hidden")
			ok(os.Rename(path, hidden))
			if len(before.Lost(must(java.ReadAll(table)))) == 0 {
				t.Errorf("nothing was lost with %s", path)
			}
			ok(os.Rename(hidden, path))
		}
		ok(os.RemoveAll(filepath.Join(table.Path, "index")))
		if len(before.Lost(must(java.ReadAll(table)))) == 0 {
			t.Error("nothing was lost with the hash index")
		}
	})
}

func TestInteropCleanerTakesAnAbandonedCommit(t *testing.T) {
	java := oracle.Java(t, oracle.Paimon2)
	table := newTable(t, java, oracle.Schema{Columns: oracle.Columns("id INT")})
	must(java.Write(table, oracle.Write{Abandon: true, Files: 2}))
	abandoned := must(filepath.Glob(filepath.Join(table.Path, "bucket-0", "*")))
	equal(t, "abandoned files", len(abandoned), 2)
	must(java.Write(table, oracle.Write{}))

	soon := time.Now().Add(time.Hour)
	argv := must(oracle.CommandLine(oracle.Paimon2, "clean", table, oracle.Clean{OlderThan: soon, DryRun: true}))
	var planned []string
	ok(json.Unmarshal(must(exec.Command(argv[0], argv[1:]...).Output()), &planned))
	equal(t, "dry run in its own process", planned, abandoned)
	equal(t, "real run", must(java.Clean(table, oracle.Clean{OlderThan: soon})), abandoned)
	if left := must(filepath.Glob(filepath.Join(table.Path, "bucket-0", "*"))); len(left) != 1 || slices.Contains(abandoned, left[0]) {
		t.Errorf("left %v, want only the committed file", left)
	}
}

// CI runs this first, to install the oracles while the rest compiles.
func TestInteropOraclesStart(t *testing.T) {
	onBothVersions(t, func(t *testing.T, java *oracle.JVM) {
		err := java.Call("absent", oracle.Table{}, nil, nil)
		if err == nil || !strings.Contains(err.Error(), "no command is named absent") {
			t.Errorf("got %v, want the oracle's refusal", err)
		}
	})
	if _, err := oracle.Python(t).Rows(oracle.Table{Path: t.TempDir()}); err == nil || !strings.Contains(err.Error(), "no table at") {
		t.Errorf("got %v, want pypaimon's refusal", err)
	}
}

func TestInteropFlinkCompiles(t *testing.T) {
	if _, err := oracle.FlinkJar(); err != nil {
		t.Fatal(err)
	}
}

func TestInteropHDFSCompiles(t *testing.T) {
	if _, err := oracle.HDFSJar(); err != nil {
		t.Fatal(err)
	}
}

func TestInteropPeersCompile(t *testing.T) {
	if _, err := oracle.PeersJar(); err != nil {
		t.Fatal(err)
	}
}
