//go:build interop

package compact_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/model/compaction"
)

// orderedHistory draws what Java does to a bucketed append table between our compactions.
type orderedHistory struct {
	random  *rand.Rand
	java    *oracle.JVM
	vectors bool
	nextID  int64
	changes []oracle.Change
}

// step does the same to each table.
func (h *orderedHistory) step(tables ...oracle.Table) {
	write := oracle.Write{
		Seed: h.random.Int64N(1 << 30), Commits: 1 + h.random.IntN(2), Files: 1 + h.random.IntN(3), RowsPerFile: pick(h.random, 4, 4, 30, 30, 300),
		IDColumn: "id", FirstID: h.nextID, Partitions: []oracle.Partition{{"p": h.random.IntN(3) / 2}},
	}
	deletion, draw := oracle.Delete{IDColumn: "id", Fraction: pick(h.random, 0.02, 0.3), Seed: write.Seed}, h.random.IntN(6)
	var change []oracle.Change
	if draw == 0 && len(h.changes) > 0 {
		change, h.changes = h.changes[:1], h.changes[1:]
	}
	for _, table := range tables {
		if change != nil {
			ok(h.java.Alter(table, change...))
		}
		h.nextID = must(h.java.Write(table, write)).NextID
		if draw <= 2 && h.vectors {
			must(h.java.DeleteRows(table, deletion))
		}
	}
}

// Each seed has twin tables with the same writes and deletes. Java and dredge take turns
// to compact one. The other is not compacted, and so has the order in which Java wrote.
func TestInteropBucketedAppendTablesKeepTheirOrder(t *testing.T) {
	java := oracle.Java(t, oracle.Paimon2)
	for _, seed := range seeds(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 20))
			h := orderedHistory{random: random, java: java, vectors: seed%3 > 0, changes: []oracle.Change{
				oracle.AddColumn("added", "STRING"), oracle.ChangeType("narrow", "BIGINT"), oracle.RenameColumn("text", "renamed"), oracle.DropColumn("c"),
			}}
			schema := oracle.Schema{
				Columns:       oracle.Columns("id BIGINT NOT NULL", "p INT", "narrow INT", "text STRING", "c "+randomType(random, 2)),
				PartitionKeys: []string{"p"},
				Options: map[string]string{
					"bucket": strconv.Itoa(1 + random.IntN(2)), "bucket-key": "id", "write-only": "true",
					"target-file-size": pick(random, "8 kb", "16 kb", "1 mb"), "source.split.open-file-cost": "1 b", "manifest.merge-min-count": pick(random, "3", "30"),
					"deletion-vectors.enabled": strconv.FormatBool(h.vectors), "deletion-vectors.bitmap64": strconv.FormatBool(seed%3 > 1),
					"index-file-in-data-file-dir": strconv.FormatBool(random.IntN(2) == 0),
				},
			}
			ours, twin := javaTable(t), javaTable(t)
			ok(java.Create(ours, schema))
			ok(paimontest.CopyTree(ours.Path, twin.Path))
			compare := func(after string) {
				t.Helper()
				got, want := must(java.BucketIDs(ours, "id")), must(java.BucketIDs(twin, "id"))
				if !maps.EqualFunc(got, want, slices.Equal) || len(want) == 0 {
					t.Fatalf("after %s, the buckets have\n%.3000s, want\n%.3000s", after, fmt.Sprint(got), fmt.Sprint(want))
				}
			}
			// Java's own compaction can reorder a bucket whose manifests do not list its files by
			// rising numbers. So it only has to keep the rows, and the twin then starts from its result.
			javaCompacted := func() {
				wantEqual(t, "the rows after Java compacted", must(java.Digest(ours)), must(java.Digest(twin)))
				twin = javaTable(t)
				ok(paimontest.CopyTree(ours.Path, twin.Path))
			}
			commits := 0
			for round := range 4 {
				for range 3 {
					h.step(ours, twin)
				}
				if round == 1 {
					must(java.Compact(ours, oracle.Compact{}))
					javaCompacted()
					continue
				}
				config := eagerly(t, ours)
				config.Policy, config.Strategy = pick(random, compaction.PaimonPolicy, compaction.TieredPolicy), pick(random, "", compaction.Minor)
				commits += run(t, config).Commits
				compare("dredge's compaction")
				wantEqual(t, "a second run's commits", run(t, config).Commits, 0)
			}
			filters := must(java.Filters(twin, seed))
			for _, fault := range oracle.Degraded(must(java.ReadFiltered(twin, filters)), must(java.ReadFiltered(ours, filters))) {
				t.Error(fault)
			}
			wantEqual(t, "the rows", must(java.Digest(ours)), must(java.Digest(twin)))
			if commits == 0 {
				t.Error("dredge compacted nothing")
			}
			// A writer that compacts takes up our files.
			h.step(ours.With("write-only", "false"), twin)
			must(java.Expire(ours.Retaining(1)))
			wantEqual(t, "the rows after a writer that compacts", must(java.Digest(ours)), must(java.Digest(twin)))
		})
	}
}

func TestInteropAStreamKeepsTheOrderThatJavaWrites(t *testing.T) {
	java, table := oracle.Java(t, oracle.Paimon2), javaTable(t)
	ok(java.Create(table, oracle.Schema{Columns: oracle.Columns("id BIGINT", "text STRING"), Options: map[string]string{
		"bucket": "2", "bucket-key": "id", "write-only": "true", "target-file-size": "8 kb", "source.split.open-file-cost": "1 b",
	}}))
	config := localSite(t).streamConfig()
	config.Tables, config.Policy = eagerly(t, table).Tables, compaction.TieredPolicy
	job := startStream(t, config)
	const commits, rows = 30, 60
	must(java.Write(table, oracle.Write{Commits: commits, RowsPerFile: rows, IDColumn: "id", Plain: true}))
	job.until("most files are merged", func() bool { return len(must(java.Describe(table)).Files) < commits })
	job.stop()
	read := 0
	for bucket, ids := range must(java.BucketIDs(table, "id")) {
		if read += len(ids); !slices.IsSorted(ids) {
			t.Errorf("%s has %v", bucket, ids)
		}
	}
	wantEqual(t, "rows", read, commits*rows)
}

// This is why the test above asks no order of Java, and what the manual warns of.
func TestInteropJavasFullCompactionGoesByTheOrderOfTheManifests(t *testing.T) {
	java, table := oracle.Java(t, oracle.Paimon2), javaTable(t)
	ok(java.Create(table, oracle.Schema{Columns: oracle.Columns("id BIGINT"), Options: map[string]string{"bucket": "1", "bucket-key": "id"}}))
	write := oracle.Write{Files: 8, RowsPerFile: 1, IDColumn: "id"}
	write.FirstID, write.Files = must(java.Write(table.With("write-only", "true"), write)).NextID, 1
	// This writer merges the first five files, and lists the result after the others.
	must(java.Write(table, write))
	order := func() []int64 { return must(java.BucketIDs(table, "id"))["/bucket-0"] }
	wantEqual(t, "the order after a writer's compaction", fmt.Sprint(order()), "[0 1 2 3 4 5 6 7 8]")
	must(java.Compact(table, oracle.Compact{}))
	if ids := order(); len(ids) != 9 || slices.IsSorted(ids) {
		t.Errorf("Java's full compaction now leaves %v; ask for the order above, and mend the manual", ids)
	}
}
