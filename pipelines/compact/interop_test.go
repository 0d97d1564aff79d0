//go:build interop

package compact_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/pipelines/compact"
)

// seeds returns the first few seeds, or DREDGE_SEEDS of them.
func seeds(few int) (all []int64) {
	if many, err := strconv.Atoi(os.Getenv("DREDGE_SEEDS")); err == nil {
		few = many
	}
	for seed := range int64(few) {
		all = append(all, seed)
	}
	return all
}

func javaTable(t *testing.T) oracle.Table {
	return oracle.Table{Path: filepath.Join(t.TempDir(), "db.db", "t")}
}

// eagerly compacts any two small files of a table.
func eagerly(t *testing.T, table oracle.Table, hooks ...storetest.Hook) compact.Config {
	config := localSite(t).config(hooks...)
	config.Tables = catalog.Selection{Path: table.Path}
	config.TableOptions = map[string]string{"compaction.min.file-num": "2", "branch": table.Branch}
	return config
}

type reader interface {
	Digest(oracle.Table) (oracle.Digest, error)
	ReadFiltered(oracle.Table, []oracle.Filter) ([]oracle.Filtered, error)
}

// witness reads a table with each reader that can, and returns a check that they
// still read the same: whole, through filters on every column, and as of now.
func witness(t *testing.T, table oracle.Table, java *oracle.JVM, readers map[string]reader) (check func()) {
	filters, snapshot := must(java.Filters(table, 1)), slices.Max(must(java.Describe(table)).Snapshots)
	var checks []func()
	for _, name := range slices.Sorted(maps.Keys(readers)) {
		r := readers[name]
		digest, err := r.Digest(table)
		if err != nil && r != reader(java) {
			t.Logf("%s cannot read the table even before: %.200v", name, err)
			continue
		}
		ok(err)
		filtered, past := must(r.ReadFiltered(table, filters)), must(r.Digest(table.AtSnapshot(snapshot)))
		checks = append(checks, func() {
			wantEqual(t, name+" reads", must(r.Digest(table)), digest)
			wantEqual(t, name+" reads by time travel", must(r.Digest(table.AtSnapshot(snapshot))), past)
			for _, fault := range oracle.Degraded(filtered, must(r.ReadFiltered(table, filters))) {
				t.Errorf("%s: %s", name, fault)
			}
		})
	}
	return func() {
		for _, check := range checks {
			check()
		}
	}
}

func allReaders(t *testing.T) map[string]reader {
	return map[string]reader{"Java 2": oracle.Java(t, oracle.Paimon2), "Java 1": oracle.Java(t, oracle.Paimon1), "pypaimon": oracle.Python(t)}
}

// carryOn has Java append to, compact and expire a table that we have compacted.
func carryOn(t *testing.T, java *oracle.JVM, table oracle.Table, write oracle.Write) {
	rows := must(java.Digest(table)).Rows
	must(java.Write(table, write))
	appended := must(java.Digest(table))
	must(java.Compact(table.With("compaction.min.file-num", "2").With("manifest.merge-min-count", "2"), oracle.Compact{}))
	expired := must(java.Expire(table.Retaining(1)))
	wantEqual(t, "rows after Java compacted and expired", must(java.Digest(table)), appended)
	if appended.Rows <= rows || expired == 0 {
		t.Errorf("Java took the table from %d to %d rows, and expired %d snapshots", rows, appended.Rows, expired)
	}
}

var scalarTypes = []string{
	"BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL(7, 2)", "DECIMAL(18, 4)", "DECIMAL(30, 10)",
	"STRING", "VARCHAR(40)", "BYTES", "DATE", "TIME(3)", "TIMESTAMP(3)", "TIMESTAMP(6)", "TIMESTAMP(9)", "TIMESTAMP(6) WITH LOCAL TIME ZONE",
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomType(random *rand.Rand, depth int) string {
	if depth == 0 || random.IntN(4) > 0 {
		return pick(random, scalarTypes...)
	}
	inner := randomType(random, depth-1)
	return pick(random, "ARRAY<"+inner+">", "MAP<STRING, "+inner+">", "ROW<x "+inner+", y INT>")
}

func randomSchema(random *rand.Rand, seed int64) oracle.Schema {
	schema := oracle.Schema{Columns: oracle.Columns("id BIGINT NOT NULL", "narrow INT", "doomed STRING"), Options: map[string]string{"write-only": "true"}}
	for i := range 5 {
		schema.Columns = append(schema.Columns, oracle.Column{Name: fmt.Sprint("c", i), Type: randomType(random, 2)})
	}
	for i := range random.IntN(3) {
		key := oracle.Column{Name: fmt.Sprint("p", i), Type: pick(random, "STRING", "INT", "DATE", "BOOLEAN", "TIMESTAMP(6)", "DECIMAL(20, 2)")}
		schema.Columns, schema.PartitionKeys = append(schema.Columns, key), append(schema.PartitionKeys, key.Name)
	}
	// Seeds 0 to 2 cover no vectors and both widths.
	schema.Options["deletion-vectors.enabled"] = strconv.FormatBool(seed%3 > 0)
	schema.Options["deletion-vectors.bitmap64"] = strconv.FormatBool(seed%3 > 1)
	for _, option := range [][2]string{
		{"manifest.merge-min-count", "3"}, {"index-file-in-data-file-dir", "true"}, {"data-file.path-directory", "data"},
		{"partition.legacy-name", "false"}, {"file.compression", "snappy"}, {"metadata.stats-mode", "full"},
		{"metadata.stats-dense-store", "false"}, {"manifest.delete-file-drop-stats", "true"},
	} {
		if random.IntN(3) == 0 {
			schema.Options[option[0]] = option[1]
		}
	}
	return schema
}

func TestInteropRandomTablesReadTheSame(t *testing.T) {
	for _, seed := range seeds(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 7))
			java := oracle.Java(t, []oracle.Version{oracle.Paimon2, oracle.Paimon1}[seed%2])
			table, schema := javaTable(t), randomSchema(random, seed)
			t.Log(schema)
			ok(java.Create(table, schema))
			write := oracle.Write{Seed: seed, Commits: 2, Files: 3, IDColumn: "id"}
			write.FirstID = must(java.Write(table, write)).NextID
			if seed/2%2 == 1 {
				ok(java.Alter(table, oracle.ChangeType("narrow", "BIGINT"), oracle.RenameColumn("c0", "renamed"), oracle.DropColumn("doomed")))
				ok(java.Alter(table, oracle.AddColumn("doomed", "STRING"), oracle.MoveColumn("c1", "id")))
			}
			write.Seed++
			write.FirstID = must(java.Write(table, write)).NextID
			stream := must(java.ReadStream(table, oracle.Stream{IDColumn: "id"}))
			if seed%3 > 0 {
				must(java.DeleteRows(table, oracle.Delete{IDColumn: "id", Fraction: 0.1, Seed: seed}))
			}
			ok(java.Analyze(table))
			check := witness(t, table, java, allReaders(t))

			config := eagerly(t, table)
			config.CommitFiles = 4
			result := run(t, config)
			wantEqual(t, "files that Java sees", int64(len(must(java.Describe(table)).Files)), result.After.Files)
			if result.CommittedTasks == 0 || result.CommittedTasks != result.PlannedTasks {
				t.Errorf("the result is %+v", result)
			}
			check()
			wantEqual(t, "rows streamed again", len(must(java.ReadStream(table, oracle.Stream{IDColumn: "id", Next: stream.Next})).IDs), 0)
			carryOn(t, java, table, write)
		})
	}
}

func TestInteropCopiedPagesReadTheSame(t *testing.T) {
	for _, seed := range seeds(1) {
		java, table := oracle.Java(t, []oracle.Version{oracle.Paimon2, oracle.Paimon1}[seed/2%2]), javaTable(t)
		columns := oracle.Columns("id BIGINT NOT NULL", "wide DECIMAL(30, 10)", "text STRING", "other "+scalarTypes[int(seed)%len(scalarTypes)])
		ok(java.Create(table, oracle.Schema{Columns: columns, Options: map[string]string{"write-only": "true", "parquet.page.row.count.limit": "2200"}}))
		must(java.Write(table, oracle.Write{Seed: seed, Files: 3, RowsPerFile: 2000, IDColumn: "id", Plain: seed%2 == 0}))
		check, inputs := witness(t, table, java, allReaders(t)), must(java.Describe(table)).Files
		run(t, eagerly(t, table))
		check()

		// Most bytes are compressed, so they are the same only in a page that was copied.
		read := func(path string) []byte {
			return must(os.ReadFile(filepath.Join(table.Path, "bucket-0", filepath.Base(path))))
		}
		output, copied, all := read(must(java.Describe(table)).Files[0].Path), 0, 0
		for _, input := range inputs {
			for part := range slices.Chunk(read(input.Path), 1000) {
				if all++; bytes.Contains(output, part) {
					copied++
				}
			}
		}
		if copied < all/20 {
			t.Errorf("seed %d: only %d of %d kB were copied", seed, copied, all)
		}
	}
}

// partitionsOf reads a table's partitions from its files' paths. The keys must be
// integers or plain text.
func partitionsOf(description oracle.Description) (partitions []oracle.Partition) {
	for _, file := range description.Files {
		partition := oracle.Partition{}
		for _, column := range description.Columns {
			if _, rest, found := strings.Cut(file.Path, "/"+column.Name+"="); found {
				value, _, _ := strings.Cut(rest, "/")
				if partition[column.Name] = value; strings.Contains(column.Type, "INT") {
					partition[column.Name] = must(strconv.Atoi(value))
				}
			}
		}
		if len(partition) > 0 && !slices.ContainsFunc(partitions, func(p oracle.Partition) bool { return maps.Equal(p, partition) }) {
			partitions = append(partitions, partition)
		}
	}
	return partitions
}

func TestInteropPublicTablesAreCompactedOrSkipped(t *testing.T) {
	java, compacted := oracle.Java(t, oracle.Paimon2), 0
	for _, shared := range paimontest.SharedTables(t) {
		// There a compaction reveals rows, and a second write replaces them. They have a test of their own.
		if shared.Index["kind"] == "primary-key" {
			continue
		}
		config := eagerly(t, oracle.Table{Path: shared.Dir})
		config.DryRun = true
		if plan, _ := compact.Run(t.Context(), config); plan.Tables[0].Status == compaction.Skipped {
			continue
		}
		t.Run(shared.Name, func(t *testing.T) {
			// With a fallback branch, Java would look for main's snapshot ids there too.
			table := javaTable(t).With("scan.fallback-branch", "")
			ok(paimontest.CopyTree(shared.Dir, table.Path))
			// Most of these partitions have one file, which needs company.
			write := oracle.Write{Seed: 1, Files: 2, Plain: true, Partitions: partitionsOf(must(java.Describe(table)))}
			must(java.Write(table.With("write-only", "true"), write))
			check := witness(t, table, java, allReaders(t))
			result := run(t, eagerly(t, table))
			wantEqual(t, "commits", result.Commits, 1)
			wantEqual(t, "files left alone", left(result, compaction.LeftAlone), 0)
			t.Logf("from %d to %d files; left: %v", result.Before.Files, result.After.Files, result.Tables[0].Left)
			compacted += result.Commits
			check()
			carryOn(t, java, table, write)
		})
	}
	if compacted == 0 {
		t.Error("no table was compacted")
	}
}

func TestInteropUnescapedPartitionsStayReadableToTheirWriter(t *testing.T) {
	python, table := oracle.UnescapingPython(t), javaTable(t)
	ok(oracle.Java(t, oracle.Paimon2).Create(table, oracle.Schema{Columns: oracle.Columns("id INT", "p STRING", "d DATE"), PartitionKeys: []string{"p", "d"}}))
	for id := range 3 {
		ok(python.Write(table, oracle.Row{id, "x:y", "2024-01-01"}, oracle.Row{id, "50%", "2024-01-02"}, oracle.Row{id, "plain", "2024-01-03"}))
	}
	digest := must(python.Digest(table))
	wantEqual(t, "files after", run(t, eagerly(t, table)).After.Files, 3)
	wantEqual(t, "rows", must(python.Digest(table)), digest)
}

func TestInteropBranchIsCompactedAlone(t *testing.T) {
	java, table := oracle.Java(t, oracle.Paimon2), javaTable(t)
	ok(java.Create(table, oracle.Schema{Columns: oracle.Columns("id BIGINT")}))
	must(java.Write(table, oracle.Write{Files: 3}))
	ok(java.CreateTag(table, "v1", 0))
	ok(java.CreateBranch(table, "side", "v1"))
	readings := must(java.ReadAll(table))
	run(t, eagerly(t, table.OnBranch("side")))
	wantEqual(t, "lost readings", fmt.Sprint(readings.Lost(must(java.ReadAll(table)))), "[]")
	wantEqual(t, "files of the branch", len(must(java.Describe(table.OnBranch("side"))).Files), 1)
	wantEqual(t, "files of main", len(must(java.Describe(table)).Files), 3)
}
