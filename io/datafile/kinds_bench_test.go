package datafile_test

import (
	"fmt"
	"runtime/metrics"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

// peakLiveHeap returns the most that the collector found alive while work ran.
func peakLiveHeap(work func()) (peak int64) {
	base, done := liveHeap(), make(chan struct{})
	var sampling sync.WaitGroup
	sampling.Go(func() {
		for sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}; ; {
			metrics.Read(sample)
			peak = max(peak, int64(sample[0].Value.Uint64())-base)
			select {
			case <-done:
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	})
	work()
	close(done)
	sampling.Wait()
	return peak
}

// BenchmarkKinds shows what row tracking, file indexes and shredding add to a merge of large
// row groups, in time and in memory.
func BenchmarkKinds(b *testing.B) {
	plain := slices.Repeat([]datafile.Input{eventInput(b, 0, 230_000)}, 16)
	withIDs := slices.Clone(plain)
	for i := range withIDs {
		withIDs[i].File.FirstRowID = new(int64(i) * withIDs[i].File.RowCount)
	}
	rows := make([]any, 50_000)
	for i := range rows {
		rows[i] = encodeVariant(map[string]any{"a": fmt.Sprintf("order %0200d", i), "b": []any{i, 7}, "c": float64(i)})
	}
	unshredded := slices.Repeat([]datafile.Input{variantInput(b, plainVariant, rows...)}, 16)
	for _, c := range []struct {
		name    string
		options paimon.Options
		inputs  []datafile.Input
	}{
		{"none", paimon.Options{}, plain},
		{"row_tracking", paimon.Options{"row-tracking.enabled": "true"}, withIDs},
		{"bloom_filter", paimon.Options{"file-index.bloom-filter.columns": "note"}, plain},
		{"bitmap_of_200", paimon.Options{"file-index.bitmap.columns": "country"}, plain},
		{"bitmap_of_230000", paimon.Options{"file-index.bitmap.columns": "note"}, plain},
		{"plain_variants", paimon.Options{}, unshredded},
		{"shredded_variants", shredding(textsShape), unshredded},
	} {
		b.Run(c.name, func(b *testing.B) {
			var peak int64
			for b.Loop() {
				job := datafile.Job{Schema: c.inputs[0].Schema, Options: c.options, Dir: b.TempDir(), Inputs: c.inputs}
				peak = max(peak, peakLiveHeap(func() { must(datafile.Merge(b.Context(), store.Local(), job)) }))
			}
			b.ReportMetric(float64(peak)/(1<<20), "live-MiB")
		})
	}
}
