//go:build interop

package compact_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

func TestInteropSortedTablesReadTheSameAndInOrder(t *testing.T) {
	for _, seed := range seeds(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random, java := rand.New(rand.NewPCG(uint64(seed), 20)), oracle.Java(t, oracle.Paimon2)
			table, schema := javaTable(t), randomSchema(random, seed)
			schema.Columns = append(schema.Columns, oracle.Column{Name: "k0", Type: pick(random, scalarTypes...)}, oracle.Column{Name: "k1", Type: pick(random, scalarTypes...)})
			order := compaction.Order{Strategy: []string{"order", "zorder", "order", "hilbert"}[seed%4], Columns: []string{"k0", "k1", "narrow"}}
			t.Log(schema, order)
			ok(java.Create(table, schema))
			write := oracle.Write{Seed: seed, Files: 3, RowsPerFile: 150, IDColumn: "id"}
			write.FirstID = must(java.Write(table, write)).NextID
			if seed%4 > 0 {
				ok(java.Alter(table, oracle.ChangeType("narrow", "BIGINT"), oracle.RenameColumn("c0", "renamed"), oracle.DropColumn("doomed")))
				ok(java.Alter(table, oracle.AddColumn("doomed", "STRING"), oracle.MoveColumn("k1", "id")))
				order.Columns[2] = pick(random, "narrow", "doomed")
			}
			write.Seed++
			write.FirstID = must(java.Write(table, write)).NextID
			stream := must(java.ReadStream(table, oracle.Stream{IDColumn: "id"}))
			if seed%3 > 0 {
				must(java.DeleteRows(table, oracle.Delete{IDColumn: "id", Fraction: 0.1, Seed: seed}))
			}
			check, unsorted := witness(t, table, java, map[string]reader{"Java 2": java}), must(java.CountUnsorted(table, order.Columns))

			config := eagerly(t, table)
			config.Order, config.TableOptions["target-file-size"] = order, "8 kb"
			if result := run(t, config); result.CommittedTasks == 0 || result.CommittedTasks != result.PlannedTasks || result.After.Files <= int64(result.PlannedTasks) {
				t.Errorf("the result is %+v", result)
			}
			check()
			if left := must(java.CountUnsorted(table, order.Columns)); order.Strategy == compaction.LinearOrder && (left > 0 || unsorted == 0) {
				t.Errorf("%d rows were out of order, and %d are", unsorted, left)
			}
			wantEqual(t, "rows streamed again", len(must(java.ReadStream(table, oracle.Stream{IDColumn: "id", Next: stream.Next})).IDs), 0)
			carryOn(t, java, table, write)
		})
	}
}

func levelsOf(t *testing.T, root string) map[string]int32 {
	opened, levels := table.Open(store.Local(), root), map[string]int32{}
	must(opened.LiveEntries(t.Context(), must(opened.LatestSnapshot(t.Context())), table.Filter{}, func(e paimon.Entry) error {
		levels[e.File.FileName] = e.File.Level
		return nil
	}))
	return levels
}

func TestInteropClusteringTakesWhatPaimonWould(t *testing.T) {
	for _, seed := range seeds(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random, java, clustered := rand.New(rand.NewPCG(uint64(seed), 21)), oracle.Java(t, oracle.Paimon2), javaTable(t)
			ok(java.Create(clustered, oracle.Schema{Columns: oracle.Columns("id BIGINT", "x INT", "y STRING"), Options: map[string]string{
				"clustering.incremental": "true", "clustering.columns": "x,y", "deletion-vectors.enabled": "true",
				compaction.TriggerOption: pick(random, "3", "5"), "compaction.size-ratio": pick(random, "1", "50"),
			}}))
			write, outputLevels := oracle.Write{IDColumn: "id", Plain: true, Files: 6, RowsPerFile: 3000}, map[int32]bool{}
			for step := range 8 {
				write.Seed++
				write.FirstID = must(java.Write(clustered, write)).NextID
				write.Files, write.RowsPerFile = 1+random.IntN(6), pick(random, 20, 100, 500)
				if step == 4 {
					must(java.DeleteRows(clustered, oracle.Delete{IDColumn: "id", Fraction: 0.05, Seed: seed}))
				}
				config := eagerly(t, clustered)
				if step == 7 {
					config.Strategy = compaction.Full
				}
				rows, before, picks := must(java.Digest(clustered)), levelsOf(t, clustered.Path), must(java.PickClusters(clustered, step == 7))
				run(t, config)
				after := levelsOf(t, clustered.Path)
				var got, want oracle.ClusterPick
				for name := range before {
					if _, stays := after[name]; !stays {
						got.Files = append(got.Files, name)
					}
				}
				for name, level := range after {
					if _, old := before[name]; !old {
						got.OutputLevel, outputLevels[level] = level, true
					}
				}
				if len(picks) > 0 {
					want = picks[0]
				}
				slices.Sort(got.Files)
				slices.Sort(want.Files)
				wantEqual(t, fmt.Sprint("step ", step, " of ", before), fmt.Sprint(got), fmt.Sprint(want))
				wantEqual(t, "rows", must(java.Digest(clustered)), rows)
				wantEqual(t, "commits of a second run", run(t, config).Commits, 0)
			}
			wantEqual(t, "partitions that Paimon would still cluster", len(must(java.PickClusters(clustered, true))), 0)
			if len(outputLevels) < 2 {
				t.Errorf("every pick went to %v", outputLevels)
			}
		})
	}
}

func TestInteropSortedFilesKeepTheirVariantsAndIndexes(t *testing.T) {
	eachKindCase(t, 2, func(c *kindCase) {
		c.create(map[string]string{"file-index.bitmap.columns": "n", "file-index.bloom-filter.columns": "id"}, "v VARIANT", "list ARRAY<VARIANT>", "n TINYINT")
		c.write()
		ok(c.java.Alter(c.table, oracle.SetOption("variant.shreddingSchema", shapeOf("v "+c.randomShape(1)))))
		c.write()
		c.deleteRows()
		before, config := must(c.java.ExactRows(c.table)), eagerly(c.T, c.table)
		config.Order = compaction.ParseOrder("order", "n")
		wantEqual(c.T, "files", run(c.T, config).After.Files, 2)
		wantSameRows(c.T, must(c.java.ExactRows(c.table)), before)
		wantEqual(c.T, "rows out of order", must(c.java.CountUnsorted(c.table, []string{"n"})), 0)
		wantEqual(c.T, "indexed files", auditIndexes(c.T, c.java, c.table)["sidecars"], 2)
	})
}
