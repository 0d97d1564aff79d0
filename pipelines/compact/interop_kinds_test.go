//go:build interop

package compact_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// kindCase is a seeded append table that Java writes.
type kindCase struct {
	*testing.T
	seed   int64
	random *rand.Rand
	java   *oracle.JVM
	table  oracle.Table
	next   oracle.Write
}

// eachKindCase runs a test for a few seeds. Odd ones use Paimon 1.
func eachKindCase(t *testing.T, few int, test func(*kindCase)) {
	for _, seed := range seeds(few) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			test(&kindCase{
				T: t, seed: seed, random: rand.New(rand.NewPCG(uint64(seed), 20)), table: javaTable(t),
				java: oracle.Java(t, []oracle.Version{oracle.Paimon2, oracle.Paimon1}[seed%2]),
				next: oracle.Write{Seed: 100 * seed, Files: 2, RowsPerFile: 30, IDColumn: "id"},
			})
		})
	}
}

// create adds an id, a partition key, and columns for [kindCase.alter].
func (c *kindCase) create(options map[string]string, columns ...string) {
	schema := oracle.Schema{
		Columns:       oracle.Columns(slices.Concat([]string{"id BIGINT NOT NULL", "narrow INT", "doomed STRING", "p INT"}, columns)...),
		PartitionKeys: []string{"p"},
		Options:       map[string]string{"write-only": "true", "deletion-vectors.enabled": "true", "deletion-vectors.bitmap64": strconv.FormatBool(c.seed%3 == 2)},
	}
	// With tiny blocks, row groups are copied or split.
	for _, option := range [][2]string{{"file.block-size", "4 kb"}, {"parquet.page.row.count.limit", "7"}, {"metadata.stats-dense-store", "false"}, {"metadata.stats-mode", "counts"}} {
		if c.random.IntN(3) == 0 {
			schema.Options[option[0]] = option[1]
		}
	}
	maps.Copy(schema.Options, options)
	c.Log(schema)
	c.next.Partitions = []oracle.Partition{{"p": 1}, {"p": 2}}
	ok(c.java.Create(c.table, schema))
}

func (c *kindCase) write() {
	c.next.Seed++
	c.next.FirstID = must(c.java.Write(c.table, c.next)).NextID
}

func (c *kindCase) alter(more ...oracle.Change) {
	ok(c.java.Alter(c.table, oracle.ChangeType("narrow", "BIGINT"), oracle.DropColumn("doomed")))
	ok(c.java.Alter(c.table, append(more, oracle.AddColumn("doomed", "STRING"), oracle.MoveColumn("p", "id"))...))
}

// deleteRows spares some files, whose row groups can then be copied.
func (c *kindCase) deleteRows() {
	if ids := must(c.java.DeleteRows(c.table, oracle.Delete{IDColumn: "id", IDs: []int64{c.next.FirstID - 1}, Fraction: 0.03, Seed: c.next.Seed})); len(ids) == 0 {
		c.Fatal("no row was deleted")
	}
}

// compact requires that each partition becomes one file, and that its rows read the same.
func (c *kindCase) compact() {
	c.Helper()
	before := must(c.java.ExactRows(c.table))
	config := eagerly(c.T, c.table)
	config.TableOptions["compaction.delete-ratio-threshold"] = "0"
	for round := 0; len(must(c.java.Describe(c.table)).Files) > 2 && round < 2; round++ {
		// The files with deletion vectors are a task of their own.
		if result := run(c.T, config); result.CommittedTasks != result.PlannedTasks || left(result, compaction.LeftAlone) > 2 {
			c.Fatalf("the result is %+v", result)
		}
		wantSameRows(c.T, must(c.java.ExactRows(c.table)), before)
	}
	wantEqual(c.T, "files", len(must(c.java.Describe(c.table)).Files), 2)
}

// twin returns a copy of the table that Java has compacted.
func (c *kindCase) twin() oracle.Table {
	twin := javaTable(c.T)
	ok(paimontest.CopyTree(c.table.Path, twin.Path))
	for range 2 {
		must(c.java.Compact(twin.With("compaction.min.file-num", "2").With("compaction.delete-ratio-threshold", "0"), oracle.Compact{}))
	}
	return twin
}

func wantSameRows(t *testing.T, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("row %d is\n%.3000s\nwant\n%.3000s", i, got[i], want[i])
		}
	}
	if len(got) != len(want) || len(got) == 0 {
		t.Fatalf("got %d rows, want %d", len(got), len(want))
	}
}

// lineageOf spells what a table's metadata says of row tracking.
func lineageOf(t *testing.T, written oracle.Table) string {
	opened := table.Open(store.Local(), written.Path)
	snapshot := must(opened.LatestSnapshot(t.Context()))
	lines := []string{fmt.Sprint("next row id ", *snapshot.NextRowID)}
	must(opened.LiveEntries(t.Context(), snapshot, table.Filter{}, func(e paimon.Entry) error {
		f := e.File
		// Java lists the two columns of row tracking too.
		if own := slices.Index(f.ValueStatsCols, "_ROW_ID"); own >= 0 {
			f.ValueStatsCols, f.ValueStats.NullCounts = f.ValueStatsCols[:own], f.ValueStats.NullCounts[:own]
		}
		lines = append(lines, fmt.Sprintf("%x: %d rows from %v, sequences %d to %d, source %d, columns %q, %d statistics of %q",
			e.Partition, f.RowCount, f.FirstRowID, f.MinSequenceNumber, f.MaxSequenceNumber, *f.FileSource, f.WriteCols, len(f.ValueStats.NullCounts), f.ValueStatsCols))
		return nil
	}))
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func TestInteropRowIDsAreKept(t *testing.T) {
	eachKindCase(t, 2, func(c *kindCase) {
		c.create(map[string]string{"row-tracking.enabled": "true"}, "a "+randomType(c.random, 2), "b "+randomType(c.random, 2))
		c.write()
		c.write()
		ok(c.java.UpdateRows(c.table, c.seed))
		c.alter(oracle.RenameColumn("a", "renamed"))
		// The second round takes in files that we have merged, and the third files that Java has.
		for round := range 3 {
			c.write()
			c.deleteRows()
			if round == 2 {
				c.table = c.twin()
				c.write()
			}
			twin := c.twin()
			c.compact()
			wantSameRows(c.T, must(c.java.ExactRows(c.table)), must(c.java.ExactRows(twin)))
			if c.seed%2 == 0 { // Paimon 1 does not record the true bounds of the sequence numbers.
				wantEqual(c.T, "the metadata", lineageOf(c.T, c.table), lineageOf(c.T, twin))
			}
		}
	})
}

func shapeOf(fields ...string) string {
	var spelled []string
	for i, f := range fields {
		name, t, _ := strings.Cut(f, " ")
		if !strings.HasPrefix(t, "{") {
			t = strconv.Quote(t)
		}
		spelled = append(spelled, fmt.Sprintf(`{"id":%d,"name":%q,"type":%s}`, i, name, t))
	}
	return `{"type":"ROW","fields":[` + strings.Join(spelled, ",") + `]}`
}

// randomShape shreds some fields of the oracle's random variants, mostly into their usual types.
func (c *kindCase) randomShape(depth int) string {
	fields := []string{"long " + pick(c.random, "BIGINT", "INT", "DECIMAL(20, 0)")}
	choices := []string{
		"tiny " + pick(c.random, "TINYINT", "SMALLINT"), "text " + pick(c.random, "STRING", "VARIANT"), "cents " + pick(c.random, "DECIMAL(9, 2)", "DECIMAL(18, 2)"),
		"wide " + pick(c.random, "DECIMAL(38, 10)", "DECIMAL(21, 10)"), "float FLOAT", "double DOUBLE", "flag BOOLEAN",
		`texts {"type":"ARRAY","element":"` + pick(c.random, "STRING", "VARIANT") + `"}`,
	}
	if c.seed%4 != 3 { // Paimon 1 fails at these, if it heeds the option.
		fields = append(fields, "bytes BYTES")
		choices = append(choices, "day DATE", "instant TIMESTAMP(6) WITH LOCAL TIME ZONE", "clock TIMESTAMP(6)")
	}
	if depth > 0 {
		choices = append(choices, "object "+c.randomShape(depth-1), `objects {"type":"ARRAY","element":`+c.randomShape(depth-1)+`}`)
	}
	for _, choice := range choices {
		if c.random.IntN(4) > 0 {
			fields = append(fields, choice)
		}
	}
	return shapeOf(fields...)
}

// columnsOf returns the paths and types of the Parquet columns of one of a table's files,
// and the number of values in its typed ones.
func (c *kindCase) columnsOf(written oracle.Table) (columns string, typed int64) {
	r := must(file.OpenParquetFile(must(c.java.Describe(written)).Files[0].Path, false))
	defer func() { ok(r.Close()) }()
	for i, column := range r.MetaData().Schema.Columns() {
		columns += fmt.Sprintln(column.Path(), column.PhysicalType(), column.LogicalType(), column.MaxRepetitionLevel())
		for g := 0; g < r.NumRowGroups() && column.Name() == "typed_value"; g++ {
			chunk := r.MetaData().RowGroups[g].Columns[i].MetaData
			typed += chunk.NumValues - chunk.Statistics.GetNullCount()
		}
	}
	return columns, typed
}

func TestInteropVariantsAreKeptHoweverTheyAreShredded(t *testing.T) {
	eachKindCase(t, 2, func(c *kindCase) {
		// Paimon 1 heeds only the option's older name. It must still read what we shred by the newer.
		configured, inferred, ignored := "variant.shreddingSchema", "variant.inferShreddingSchema", c.seed%4 == 1
		if c.seed%4 == 3 {
			configured = "parquet." + configured
		}
		c.next.Files, c.next.Plain = 1, c.seed%2 == 1 // Paimon 1 fails to shred dates and bytes.
		c.create(nil, "v VARIANT", "sure VARIANT NOT NULL", "r ROW<n INT, w VARIANT>", "list ARRAY<VARIANT>", "m MAP<STRING, ROW<x VARIANT>>")
		shred := func() {
			ok(c.java.Alter(c.table, oracle.SetOption(configured, shapeOf("v "+c.randomShape(2), "sure "+pick(c.random, c.randomShape(0), "STRING")))))
		}
		c.write()
		shred()
		c.write()
		ok(c.java.Alter(c.table, oracle.ResetOption(configured), oracle.SetOption(inferred, "true")))
		c.write()
		// Paimon 1 shreds a nested field as it does the column of that name, so the names differ.
		c.alter(oracle.AddColumn("late", "VARIANT"), oracle.AddColumn("r.later", "VARIANT"), oracle.DropColumn("r.n"), oracle.RenameColumn("r", "renamed"))

		// Each way of writing takes in the files of the others.
		for _, way := range c.random.Perm(3) {
			if way == 0 {
				shred()
			} else {
				ok(c.java.Alter(c.table, oracle.ResetOption(configured), oracle.SetOption(inferred, strconv.FormatBool(way == 1))))
			}
			c.write()
			c.write()
			c.deleteRows()
			paths := []string{"$.long", "$.cents", "$.texts[1]", "$.object.long", "$.objects[0].cents", "$.uuid"}
			extracted, extractErr := c.java.ExtractedRows(c.table, "v", paths...)
			var theirs string
			if way == 2 || way == 0 && !ignored {
				theirs, _ = c.columnsOf(c.twin())
			}
			c.compact()
			ours, typed := c.columnsOf(c.table)
			if theirs != "" {
				wantEqual(c.T, "the columns", ours, theirs)
			}
			wantEqual(c.T, "has typed values", typed > 0, way != 2)
			if extractErr == nil {
				wantSameRows(c.T, must(c.java.ExtractedRows(c.table, "v", paths...)), extracted)
			} else if c.Logf("Java could not extract before: %.300v", extractErr); c.seed%2 == 0 {
				c.Fail()
			}
		}
	})
}

var indexedTypes = []string{
	"TINYINT", "SMALLINT", "INT", "BIGINT NOT NULL", "FLOAT", "DOUBLE", "STRING", "CHAR(1)", "DATE", "TIME(3)",
	"TIMESTAMP(0)", "TIMESTAMP(6)", "TIMESTAMP(9)", "TIMESTAMP(3) WITH LOCAL TIME ZONE", "TIMESTAMP(9) WITH LOCAL TIME ZONE",
}

// auditIndexes returns the counts of [oracle.JVM.AuditIndexes].
func auditIndexes(t *testing.T, java *oracle.JVM, table oracle.Table) map[string]int {
	t.Helper()
	audit := must(java.AuditIndexes(table))
	for _, fault := range audit.Faults {
		t.Errorf("%s: %s", fault.Check, fault.Detail)
	}
	t.Log(audit.Counts)
	return audit.Counts
}

func TestInteropFileIndexesAreThoseOfJava(t *testing.T) {
	eachKindCase(t, 2, func(c *kindCase) {
		embeds := c.seed%4 == 1 || c.seed%4 == 2
		columns := []string{"flag BOOLEAN", "bytes BYTES", "é😀 INT", "m MAP<CHAR(1), " + strings.TrimSuffix(pick(c.random, indexedTypes...), " NOT NULL") + ">"}
		both := []string{"narrow", "é😀", "m[é]", "m[]", "m[absent]"}
		bloom, bitmap := []string{"id", "bytes", "m[z]"}, []string{"flag", "p", "m[ ]"}
		options := map[string]string{
			"file-index.in-manifest-threshold": map[bool]string{true: "1 mb", false: "500 b"}[embeds], "row-tracking.enabled": strconv.FormatBool(c.seed%4 > 1),
			// Parquet's own pruning would hide that of the indexes.
			"parquet.enable.dictionary": "false", "parquet.page.row.count.limit": "20000",
			"file-index.bloom-filter.m.items": "50", "file-index.bloom-filter.m[é].fpp": "0.001", "file-index.bitmap.m[é].version": "1",
		}
		for i, t := range indexedTypes {
			name := fmt.Sprint("c", i)
			columns, both = append(columns, name+" "+t), append(both, name)
			options["file-index.bitmap."+name+".version"] = pick(c.random, "1", "2", "2")
			if t != "STRING" {
				options["file-index.bitmap."+name+".index-block-size"] = pick(c.random, "64 b", "16 kb")
			}
		}
		for _, name := range slices.Concat(both, bloom) {
			if name != "id" || embeds {
				options["file-index.bloom-filter."+name+".items"] = fmt.Sprint(1 + c.random.IntN(2000))
			}
		}
		options["file-index.bloom-filter.columns"] = strings.Join(slices.Concat(both, bloom), ", ")
		options["file-index.bitmap.columns"] = strings.Join(slices.Concat(both, bitmap), ",")
		c.create(options, columns...)
		c.write()
		// An index may be newer than a file, and so may its column.
		c.alter(oracle.AddColumn("late", "INT"))
		ok(c.java.Alter(c.table, oracle.SetOption("file-index.bitmap.columns", options["file-index.bitmap.columns"]+",doomed,late")))
		c.write()
		c.deleteRows()
		twin, filters := c.twin(), must(c.java.Filters(c.table, c.seed))
		filters = slices.DeleteFunc(filters, func(f oracle.Filter) bool { return f.Op == "<" || f.Op == ">" || c.random.IntN(3) > 0 })
		c.compact()

		counts := auditIndexes(c.T, c.java, c.table)
		wantEqual(c.T, "files", counts[map[bool]string{true: "embedded", false: "sidecars"}[embeds]], 2)
		if counts["bitmap prunes"] < 10 || counts["bloom-filter prunes"] < 10 {
			c.Errorf("too few files were pruned: %v", counts)
		}
		theirs := must(c.java.ReadFiltered(twin, filters))
		for _, fault := range oracle.Degraded(theirs, must(c.java.ReadFiltered(c.table, filters))) {
			c.Error(fault)
		}
		if exact := len(slices.DeleteFunc(theirs, func(f oracle.Filtered) bool { return !f.Exact() })); exact < len(filters)*9/10 {
			c.Errorf("only %d of %d filters were compared", exact, len(filters))
		}
	})
}

// Its bitmaps are sorted in several runs, and have rows past 65,535.
func TestInteropFileIndexesOfALargeFile(t *testing.T) {
	if len(seeds(0)) == 0 {
		t.Skip("set DREDGE_SEEDS")
	}
	java, table := oracle.Java(t, oracle.Paimon2), javaTable(t)
	ok(java.Create(table, oracle.Schema{Columns: oracle.Columns("id BIGINT", "n TINYINT", "flag BOOLEAN")}))
	must(java.Write(table, oracle.Write{Files: 2, RowsPerFile: 150_000, IDColumn: "id"}))
	ok(java.Alter(table, oracle.SetOption("file-index.bitmap.columns", "id,n,flag"), oracle.SetOption("file-index.bloom-filter.columns", "id")))
	run(t, eagerly(t, table))
	wantEqual(t, "indexed files", auditIndexes(t, java, table)["sidecars"], 1)
}

func TestInteropStreamKeepsRowIDsVariantsAndIndexes(t *testing.T) {
	java, table := oracle.Java(t, oracle.Paimon2), javaTable(t)
	ok(java.Create(table, oracle.Schema{Columns: oracle.Columns("id BIGINT", "v VARIANT", "n TINYINT"), Options: map[string]string{
		"write-only": "true", "row-tracking.enabled": "true", "variant.inferShreddingSchema": "true",
		"file-index.bitmap.columns": "n", "file-index.bloom-filter.columns": "id",
	}}))
	config := localSite(t).streamConfig()
	config.Tables, config.TableOptions["compaction.min.file-num"] = catalog.Selection{Path: table.Path}, "2"
	job := startStream(t, config)
	write := oracle.Write{IDColumn: "id"}
	for commits := range 4 {
		write.Seed++
		written := must(java.Write(table, write))
		write.FirstID = written.NextID
		job.until("the new file is merged", func() bool { return commits == 0 || job.metric("commits_total", "t") == float64(commits) })
		wantSameRows(t, must(java.ExactRows(table)), must(java.ExactRows(table.AtSnapshot(written.Snapshot))))
	}
	wantEqual(t, "indexed files", auditIndexes(t, java, table)["sidecars"], 1)
	wantEqual(t, "pypaimon reads", must(oracle.Python(t).IDs(table, "id"))[39], 39)
}
