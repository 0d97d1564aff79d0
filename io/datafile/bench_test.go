package datafile_test

import (
	"fmt"
	"math/big"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

var events = &paimon.Schema{Fields: fieldsOf("id BIGINT", "n INT", "at TIMESTAMP(3)", "x DOUBLE", "ok BOOLEAN",
	"price DECIMAL(12, 2)", "country STRING", "note STRING")}

// eventInput writes about 35 bytes for each row, as this package writes them:
// with checksums, a page index and Java's choice of dictionaries.
func eventInput(b *testing.B, seed, rows int) datafile.Input {
	g, records := newGenerator(seed), make([]record, rows)
	for i := range records {
		records[i] = record{
			0: big.NewRat(int64(seed*rows+i), 1), 1: big.NewRat(g.Int64N(1e6), 1), 2: paimon.Timestamp{Millis: 17e11 + g.Int64N(1e10)},
			3: g.NormFloat64(), 4: g.oneIn(2), 5: big.NewRat(g.Int64N(1e7), 100),
			6: fmt.Sprint("country ", g.IntN(200)), 7: fmt.Sprintf("order %x", g.Uint64()),
		}
	}
	return merge(b, datafile.Job{Schema: events, Inputs: []datafile.Input{writeInput(b, events, records, rows)}}).inputs()[0]
}

// BenchmarkMerge reports input bytes a second, for one task on a local disk.
func BenchmarkMerge(b *testing.B) {
	small := make([]datafile.Input, 128)
	for i := range small {
		small[i] = eventInput(b, i, 1400)
	}
	large := eventInput(b, 0, 230_000)
	deleting := large
	deleting.Deleted = roaring64.New()
	for row := uint64(0); row < 230_000; row += 4 {
		deleting.Deleted.Add(row)
	}
	slow := storetest.Wrap(store.Local(), func(storetest.Call) error { time.Sleep(20 * time.Millisecond); return nil })
	for _, c := range []struct {
		name   string
		st     store.Store
		inputs []datafile.Input
	}{
		{"50kB", store.Local(), small},
		{"50kB_20ms", slow, small},
		{"8MB", store.Local(), slices.Repeat([]datafile.Input{large}, 16)},
		{"8MB_20ms", slow, slices.Repeat([]datafile.Input{large}, 16)},
		{"8MB_deletions", store.Local(), slices.Repeat([]datafile.Input{deleting}, 4)},
	} {
		b.Run(c.name, func(b *testing.B) {
			job, size := datafile.Job{Schema: events, Dir: b.TempDir(), Inputs: c.inputs}, int64(0)
			for _, in := range c.inputs {
				size += in.File.FileSize
			}
			b.SetBytes(size)
			b.ReportAllocs()
			for b.Loop() {
				for _, f := range must(datafile.Merge(b.Context(), c.st, job)).Files {
					check(store.Remove(b.Context(), store.Local(), store.Join(job.Dir, f.FileName)))
				}
			}
		})
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // What a sync.Pool holds outlasts one collection.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The collector lets the heap grow to twice what is live, and further while it runs.
func TestLiveMemoryStaysWellWithinMergeBytes(t *testing.T) {
	held, _ := blobInput(t, 3500, 3500)
	streamed, _ := blobInput(t, 40_000, 40_000)
	streamed.Deleted = roaring64.BitmapOf(1)
	wideSchema := &paimon.Schema{Fields: fieldsOf(slices.Repeat([]string{"c BYTES"}, 2000)...)}
	g, rows := newGenerator(1), []record{{}, {}}
	for i := range wideSchema.Fields {
		wideSchema.Fields[i].Name = fmt.Sprint("c", i)
		rows[0][i], rows[1][i] = g.noise(700), g.noise(700)
	}
	wide := writeInput(t, wideSchema, rows, 2)
	for name, inputs := range map[string][]datafile.Input{
		"many files":      slices.Repeat([]datafile.Input{held}, 30),
		"large row group": {streamed, streamed},
		"many columns":    slices.Repeat([]datafile.Input{wide}, 14),
	} {
		st := inMemory(inputs[0])
		base, peak, written := liveHeap(), int64(0), 0
		st.onWrite = func(n int) error {
			if written += n; written > 4<<20 {
				written, peak = 0, max(peak, liveHeap()-base)
			}
			return nil
		}
		must(datafile.Merge(t.Context(), st, datafile.Job{Schema: inputs[0].Schema, Inputs: inputs, Options: paimon.Options{"file.compression": "none"}}))
		if t.Logf("%s: %d MiB", name, peak>>20); peak == 0 || peak > datafile.MergeBytes*2/5 {
			t.Errorf("%s took %d bytes", name, peak)
		}
	}
}
