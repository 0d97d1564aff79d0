package datafile_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/io/datafile/internal/layout"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

func sortJob(t testing.TB, strategy, columns string, job datafile.Job) datafile.SortJob {
	job.Dir = t.TempDir()
	t.Setenv("TMPDIR", t.TempDir())
	return datafile.SortJob{Job: job, Order: compaction.ParseOrder(strategy, columns)}
}

func sortWhole(t testing.TB, job datafile.SortJob) merged {
	return merged{must(datafile.Sort(t.Context(), store.Local(), job)), job.Job}
}

// sortInRanges does what a cluster does, with each input as a share.
func sortInRanges(t testing.TB, job datafile.SortJob, n int) merged {
	ranges := must(datafile.PlanRanges(t.Context(), store.Local(), job, n))
	batches, all := make([][][]byte, len(ranges.Bounds)+1), merged{job: job.Job}
	for i := range job.Inputs {
		share := job
		share.Inputs = job.Inputs[i : i+1]
		check(datafile.ReadRanges(t.Context(), store.Local(), share, ranges, func(b datafile.RowBatch) { batches[b.Range] = append(batches[b.Range], b.Data) }))
	}
	for _, ofRange := range batches {
		all.Files = append(all.Files, must(datafile.SortRange(t.Context(), store.Local(), job, slices.Values(ofRange))).Files...)
	}
	return all
}

func TestSortedRowsSurviveEvolutionAndDeletion(t *testing.T) {
	seeds(t, 60, func(t *testing.T, g *generator) {
		schema := &paimon.Schema{Fields: append(g.fields(1, 0), g.fields(1+g.IntN(5), 3)...)}
		var inputs []datafile.Input
		var live []record
		for range 1 + g.IntN(4) {
			records := g.records(schema.Fields, pick(g, 0, 1, 30, 30, 200, 200, 200, 2100))
			in := writeInput(t, schema, records, pick(g, 50, 5000), g.writerProperties(schema)...)
			if g.oneIn(3) {
				records = g.deleteSome(&in, records)
			}
			inputs, live = append(inputs, in), append(live, records...)
			if g.oneIn(2) {
				schema = &paimon.Schema{ID: schema.ID + 1, Fields: g.evolve(schema.Fields)}
			}
		}
		keys := slices.DeleteFunc(slices.Clone(schema.Fields), func(f paimon.Field) bool { return layout.IsNested(f.Type) })
		g.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		keys = keys[:1+g.IntN(len(keys))]
		var names []string
		for _, key := range keys {
			names = append(names, key.Name)
		}
		options := g.options()
		options["target-file-size"] = pick(g, "20 kb", "256 mb")
		job := sortJob(t, pick(g, "order", "order", "zorder", "hilbert"), strings.Join(names, ","), datafile.Job{Schema: schema, Options: options, Inputs: inputs})
		if job.Level = 3; !g.oneIn(4) {
			job.Shrink(pick(g, 2<<10, 32<<10), pick(g, 2, 100), g.oneIn(2))
		}
		var sorted merged
		if g.oneIn(2) {
			sorted = sortWhole(t, job)
		} else {
			sorted = sortInRanges(t, job, 4)
		}
		sorted.expect(t, live)
		expectEmpty(t, os.TempDir())
		if slices.ContainsFunc(sorted.Files, func(f paimon.DataFile) bool { return f.Level != job.Level }) {
			t.Errorf("the files are %+v", sorted.Files)
		}
		if job.Order.Strategy != compaction.LinearOrder {
			return
		}
		for _, key := range keys {
			for _, r := range live {
				// An integer may have been widened to a float.
				if exact, is := r[key.ID].(*big.Rat); is && key.Type.Contains(paimon.TypeFloat, paimon.TypeDouble) {
					r[key.ID], _ = exact.Float64()
				}
			}
		}
		slices.SortStableFunc(live, func(a, b record) int { return compareRows(keys, a, b, 1) })
		var got []string
		for _, out := range sorted.inputs() {
			got = append(got, rowsInOrder(readFile(out.Path).columns())...)
		}
		if diff := difference(got, rowsInOrder(shred(must(layout.Schema(schema.Fields)), schema.Fields, live))); diff != "" {
			t.Errorf("the order differs: %s", diff)
		}
	})
}

// skewed has two columns that a curve through their raw bytes could not both serve.
func skewed(t testing.TB, rows int) datafile.Job {
	g, schema := newGenerator(1), &paimon.Schema{Fields: fieldsOf("x BIGINT", "y STRING", "ballast BYTES")}
	records := make([]record, rows)
	for i := range records {
		records[i] = record{0: big.NewRat(1<<(g.IntN(40))+g.Int64N(1000), 1), 1: fmt.Sprintf("customer-%06d", g.IntN(100_000)), 2: g.noise(20)}
	}
	return datafile.Job{Schema: schema, Options: paimon.Options{"target-file-size": "16 kb", "metadata.stats-mode": "full"}, Inputs: []datafile.Input{writeInput(t, schema, records, rows)}}
}

func TestACurveNarrowsEveryColumnInFilesOfTheTargetSize(t *testing.T) {
	input := skewed(t, 30_000)
	for _, strategy := range []string{compaction.ZOrder, compaction.HilbertOrder} {
		job := sortJob(t, strategy, "x,y", input)
		job.Shrink(256<<10, 100, true)
		for way, sorted := range map[string]merged{"whole": sortWhole(t, job), "in ranges": sortInRanges(t, job, 4)} {
			var withX, withY, odd int
			for _, f := range sorted.Files {
				types := []paimon.DataType{job.Schema.Fields[0].Type, job.Schema.Fields[1].Type, job.Schema.Fields[2].Type}
				low, high := must(paimon.DecodeRow(f.ValueStats.Min, types)), must(paimon.DecodeRow(f.ValueStats.Max, types))
				if low[0].(int64) <= 1<<15 && high[0].(int64) >= 1<<15 {
					withX++
				}
				if low[1].(string) <= "customer-030000" && high[1].(string) >= "customer-030000" {
					withY++
				}
				if f.FileSize < 12<<10 || f.FileSize > 23<<10 {
					odd++
				}
			}
			// The last file of each range may be small.
			if n := len(sorted.Files); n < 40 || 3*max(withX, withY) > n || odd > 4 {
				t.Errorf("%s, %s: of %d files, %d may hold a value of x, %d one of y, and %d are of an odd size", strategy, way, n, withX, withY, odd)
			}
		}
	}
}

func TestASortThatFailsLeavesNothing(t *testing.T) {
	input := skewed(t, 3000)
	newJob := func() datafile.SortJob {
		job := sortJob(t, "zorder", "x,y", input)
		job.Shrink(8<<10, 100, true)
		return job
	}
	job := newJob()
	t.Setenv("TMPDIR", input.Inputs[0].Path)
	if _, err := datafile.Sort(t.Context(), store.Local(), job); err == nil || !strings.Contains(err.Error(), "TMPDIR") || datafile.IsInputFault(err) {
		t.Errorf("without a scratch folder: %v", err)
	}

	t.Setenv("TMPDIR", t.TempDir())
	job = newJob()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := datafile.Sort(ctx, &interruptedStore{store.Local(), 3, cancel}, job); !errors.Is(err, context.Canceled) {
		t.Errorf("after an interrupt: %v", err)
	}
	expectEmpty(t, job.Dir)
	expectEmpty(t, os.TempDir())

	job = newJob()
	job.Inputs = slices.Clone(job.Inputs)
	job.Inputs[0].File.RowCount++
	if _, err := datafile.Sort(t.Context(), store.Local(), job); !errors.Is(err, datafile.ErrDamaged) || !strings.Contains(err.Error(), job.Inputs[0].Path) {
		t.Errorf("with a wrong row count: %v", err)
	}
}

// interruptedStore cancels at the start of its nth file.
type interruptedStore struct {
	store.Store
	n      int
	cancel func()
}

func (s *interruptedStore) Create(ctx context.Context, path string) (store.Writer, error) {
	if s.n--; s.n == 0 {
		defer s.cancel()
	}
	return s.Store.Create(ctx, path)
}

func TestLargeRowsEnlargeASortOrAreNamed(t *testing.T) {
	values := append(slices.Repeat([]string{strings.Repeat("c", 100_000)}, 30), strings.Repeat("b", 5<<20), "a")
	in, records := textInput(t, values)
	enlarged := 0
	job := sortJob(t, "order", in.Schema.Fields[0].Name, datafile.Job{Schema: in.Schema, Inputs: []datafile.Input{in}, Enlarge: func(context.Context) error {
		enlarged++
		return nil
	}})
	sortWhole(t, job).expect(t, records)
	if enlarged != 1 {
		t.Errorf("it was enlarged %d times", enlarged)
	}
	// Batches leave before the large row is met, and must not be given again.
	job.Shrink(1<<20, 2, true)
	sortInRanges(t, job, 1).expect(t, records)

	in, _ = textInput(t, []string{"a", strings.Repeat("b", 17<<20)})
	job.Inputs = []datafile.Input{in}
	if _, err := datafile.Sort(t.Context(), store.Local(), job); !errors.Is(err, datafile.ErrUnsupported) || !strings.Contains(err.Error(), "row 1 needs more") {
		t.Errorf("got %v", err)
	}
}

func TestADamagedBatchIsRefused(t *testing.T) {
	job := sortJob(t, "order", "x", skewed(t, 10))
	var batch []byte
	check(datafile.ReadRanges(t.Context(), store.Local(), job, datafile.Ranges{}, func(b datafile.RowBatch) { batch = bytes.Clone(b.Data) }))
	batch[len(batch)-1]++
	if _, err := datafile.SortRange(t.Context(), store.Local(), job, slices.Values([][]byte{batch})); err == nil || len(must(os.ReadDir(job.Dir))) > 0 {
		t.Errorf("got %v", err)
	}
}

func TestSortedVariantsComeBackFromAnyShredding(t *testing.T) {
	for seed := range uint64(8) {
		random, rows := rand.New(rand.NewPCG(seed, 0)), make([]any, 200)
		for i := range rows {
			if random.IntN(10) > 0 {
				rows[i] = encodeVariant(randomVariant(random, 3))
			}
		}
		inputs := []datafile.Input{variantInput(t, plainVariant, rows...)}
		want := variantsOf(inputs...)
		inputs[0].Deleted = roaring64.BitmapOf(7)
		delete(want, 7)
		infers := paimon.Options{"variant.inferShreddingSchema": "true"}
		for step, options := range []paimon.Options{shredding(randomShape(random, 3)), shredding(textsShape), infers, {}} {
			job := sortJob(t, "order", "id", datafile.Job{Schema: variants, Options: options, Inputs: inputs})
			job.Shrink(8<<10, 100, true)
			if seed%2 == 0 {
				inputs = sortWhole(t, job).inputs()
			} else {
				inputs = sortInRanges(t, job, 2).inputs()
			}
			if plain := len(readFile(inputs[0].Path).columns()) == 3; step > 0 && plain != (step == 3 || step == 2 && seed%2 == 1) {
				t.Errorf("seed %d, step %d: the output is plain: %t", seed, step, plain)
			}
		}
		wantVariants(t, variantsOf(inputs...), want)
	}
}
