package datafile

import (
	"cmp"
	"container/heap"
	"context"
	"slices"

	"github.com/lakedredge/dredge/internal/mergetree"
	"github.com/lakedredge/dredge/io/datafile/internal/engine"
	"github.com/lakedredge/dredge/io/store"
)

// leastRunBytes and mostRunBytes bound the guess at what reading a run holds in memory.
// A temporary file has small pages.
const leastRunBytes, mostRunBytes, spilledRunBytes = 512 << 10, 3 << 20, 1792 << 10

// sortedRun is files of one level, each of whose keys are above those of the one before.
type sortedRun []*source

func (r sortedRun) bytes() (sum int64) {
	for _, s := range r {
		sum += s.File.FileSize
	}
	return sum
}

// runMemory guesses what reading a run holds.
func (b *bucketMerge) runMemory(r sortedRun) int64 {
	columns := int64(len(b.data.columns)) * (cursorMemory + 2*chunkMemory)
	if r[0].spilled {
		return columns + spilledRunBytes
	}
	largest := slices.MaxFunc(r, func(a, b *source) int { return cmp.Compare(a.File.FileSize, b.File.FileSize) })
	return columns + min(leastRunBytes+2*largest.File.FileSize, mostRunBytes)
}

// runsByEnd is a heap whose first run ends at the lowest key.
type runsByEnd []sortedRun

func (h runsByEnd) end(i int) *source  { return h[i][len(h[i])-1] }
func (h runsByEnd) Len() int           { return len(h) }
func (h runsByEnd) Less(i, j int) bool { return h.end(i).max.Compare(h.end(j).max) < 0 }
func (h runsByEnd) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *runsByEnd) Push(run any)      { *h = append(*h, run.(sortedRun)) }
func (h *runsByEnd) Pop() any          { panic("runs are never removed") }

// sortedRuns chains files into the fewest runs.
func sortedRuns(files []*source) (runs []sortedRun) {
	files = slices.Clone(files)
	slices.SortStableFunc(files, func(a, b *source) int {
		return cmp.Or(cmp.Compare(a.File.Level, b.File.Level), a.min.Compare(b.min))
	})
	var level runsByEnd
	for i, s := range files {
		if len(level) > 0 && level.end(0).max.Compare(s.min) < 0 {
			level[0] = append(level[0], s)
			heap.Fix(&level, 0)
		} else {
			heap.Push(&level, sortedRun{s})
		}
		if i+1 == len(files) || files[i+1].File.Level != s.File.Level {
			runs, level = append(runs, level...), nil
		}
	}
	return runs
}

// fitRuns merges runs of level 0 into temporary ones, the smallest first, until all can be
// read at once. A temporary run keeps every record, since most engines give another
// result if records are merged in parts.
func (b *bucketMerge) fitRuns(ctx context.Context, runs []sortedRun) ([]sortedRun, error) {
	var total int64
	for _, run := range runs {
		total += b.runMemory(run)
	}
	for total > b.sizes.runBytes {
		slices.SortStableFunc(runs, func(x, y sortedRun) int {
			return cmp.Or(cmp.Compare(x[0].File.Level, y[0].File.Level), cmp.Compare(x.bytes(), y.bytes()))
		})
		n, taken := 0, int64(0)
		for ; n < len(runs) && runs[n][0].File.Level == 0; n++ {
			if n >= 2 && (taken+b.runMemory(runs[n]) > b.sizes.runBytes || total-taken+spilledRunBytes <= b.sizes.runBytes) {
				break
			}
			taken += b.runMemory(runs[n])
		}
		if n < 2 {
			break
		}
		spilled, err := b.spillRuns(ctx, runs[:n])
		if err != nil {
			return nil, err
		}
		if runs, total = runs[n:], total-taken; len(spilled) > 0 {
			runs, total = append(runs, spilled), total+b.runMemory(spilled)
		}
	}
	return runs, nil
}

func (b *bucketMerge) spillRuns(ctx context.Context, runs []sortedRun) (spilled sortedRun, err error) {
	var merger *engine.Merger
	if b.rules.Engine == mergetree.Deduplicate && !b.rules.IgnoreDelete {
		// Only the last record of a key can matter.
		merger = engine.NewMerger(&b.rules, mergetree.Batch{Rewrite: true}, b.job.TopLevel)
	}
	out := b.spillage.out
	if err := b.mergeRuns(ctx, runs, merger, b.spillage); err != nil {
		return nil, err
	}
	b.removeSpilled(ctx, runs)
	var rows, bytes int64
	for _, s := range slices.Concat(runs...) {
		rows, bytes = rows+s.File.RowCount, bytes+s.rowBytes*s.File.RowCount
	}
	for _, file := range out.files {
		s, err := b.addSource(&Input{Path: store.Join(out.dir, file.FileName), File: file, Schema: b.job.Schema})
		if err != nil {
			return nil, err
		}
		s.spilled, s.rowBytes, spilled = true, max(bytes/rows, 1), append(spilled, s)
	}
	out.files = nil
	return spilled, nil
}

// removeSpilled removes the temporary files among some that have been merged. For one that
// stays, there is another try when the attempt ends.
func (b *bucketMerge) removeSpilled(ctx context.Context, runs []sortedRun) {
	out := b.spillage.out
	for _, s := range slices.Concat(runs...) {
		if s.spilled && store.Remove(ctx, b.st, s.Path) == nil {
			out.removed = append(out.removed, s.File.FileName)
		}
	}
}
