package compaction

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/model/paimon"
)

// Policy decides which small files of an append table are merged.
type Policy string

const (
	// PaimonPolicy merges a partition's small files whenever there are enough, so a file
	// that grows is rewritten many times. The empty policy is the same.
	PaimonPolicy Policy = "paimon"
	// TieredPolicy also waits until the files are of like size. A row is then rewritten
	// only when its file grows severalfold, or reaches the target size.
	TieredPolicy Policy = "tiered"
)

// Validate returns an error unless the policy is known or empty.
func (p Policy) Validate() error {
	if p != "" && p != PaimonPolicy && p != TieredPolicy {
		return field.Errorf("{Policy} takes paimon or tiered, not %q", string(p))
	}
	return nil
}

const (
	// quietAfter is how long after its newest small file a partition is taken to get no
	// more. It is long enough for a mistake in the writers' time zone to do no harm.
	quietAfter = 24 * time.Hour
	// maxQuietFiles is the most files that a coordinator holds of such partitions.
	maxQuietFiles = 10_000
	// maxGrowth is how many times larger than its largest input a merge has to be.
	maxGrowth = 3
)

// Merged returns how many of one partition's small files a batch run would put in tasks,
// if none has a deletion vector. It sorts their sizes. age is that of the newest.
func (p Policy) Merged(o Options, sizes []int64, age time.Duration) int {
	if p != TieredPolicy {
		return o.Merged(sizes)
	}
	slices.Sort(sizes)
	return o.tiered(sizes, age >= quietAfter)
}

// tiered is the tiered policy: how many of the first files are worth merging, as many as
// can be. If the result is no larger than they were, no merge is due after that one, as
// it would have been part of it.
func (o Options) tiered(sizes []int64, quiet bool) (count int) {
	// With a low compaction.min.file-num, that many files of about one size still qualify.
	growth := min(float64(max(o.MinFiles, 2)+1)/2, maxGrowth)
	var total, largest int64
	for i, size := range sizes {
		files := i + 1
		total, largest = total+size, max(largest, size)
		enough := o.mergesLastBin(files) || o.closesBin(files, total+int64(files)*o.OpenCostBytes)
		if enough && (quiet || total >= o.TargetBytes || float64(total) >= growth*float64(largest)) {
			count = files
		}
	}
	return count
}

// tiering is what a [Coordinator] needs for the tiered policy.
type tiering struct {
	taskFiles int
	now       time.Time
}

func (t *tiering) quiet(w *waiting) bool { return t.now.Sub(w.written) >= quietAfter }

// NewTieredCoordinator is [NewCoordinator] for the [TieredPolicy]. A task has about
// taskFiles files at most. Files do not age by rounds, and the time is always now.
func NewTieredCoordinator(options Options, taskFiles int, now time.Time) *Coordinator {
	c := NewCoordinator(options)
	// Its memory follows MaxPending, and short rounds would only sort the same files again.
	c.options.RoundFiles, c.tiering = MaxPending/2, &tiering{max(taskFiles, 2), now}
	return c
}

// planTiers ends a round. If more files are to come, it plans only the tasks that
// those could not add to.
func (c *Coordinator) planTiers(more bool) (round Round) {
	c.added = 0
	held, quiet := 0, 0
	for _, key := range slices.Sorted(maps.Keys(c.partitions)) {
		w := c.partitions[key]
		c.packTiers(key, more, &round)
		if held += len(w.files); !more && c.tiering.quiet(w) {
			quiet += len(w.files)
		}
	}
	excess := max(held-MaxPending, quiet-maxQuietFiles)
	if excess <= 0 {
		return round
	}
	for _, key := range slices.SortedFunc(maps.Keys(c.partitions), func(a, b string) int {
		return cmp.Or(c.partitions[a].written.Compare(c.partitions[b].written), cmp.Compare(a, b))
	}) {
		w := c.partitions[key]
		excess -= len(w.files)
		if c.packTiers(key, false, &round); len(w.files) > 0 {
			round.Forgotten = append(round.Forgotten, Task{Partition: []byte(key), Files: w.files})
		}
		if delete(c.partitions, key); excess <= 0 {
			break
		}
	}
	return round
}

// packTiers moves those of a partition's files that are due into tasks.
func (c *Coordinator) packTiers(key string, more bool, round *Round) {
	w := c.partitions[key]
	bins, plain := c.packVectors(w.files)
	sizes := make([]int64, len(plain))
	for i, f := range plain {
		sizes[i] = f.Bytes
	}
	due := c.options.tiered(sizes, !more && c.tiering.quiet(w))
	cut, open := c.options.cut(plain[:due], c.tiering.taskFiles)
	if more && open {
		due, cut = due-len(cut[len(cut)-1]), cut[:len(cut)-1]
	}
	for _, bin := range append(bins, cut...) {
		round.Tasks = append(round.Tasks, Task{Partition: []byte(key), Files: bin})
	}
	if w.files = slices.Clone(plain[due:]); len(w.files) == 0 {
		delete(c.partitions, key)
	}
}

// cut divides files into bins that each make one file of the target size, and reports
// whether the last has room for more. The cost of opening a file plays no part, or
// thousands of tiny files would become many small ones.
func (o Options) cut(files []File, maxFiles int) (bins [][]File, open bool) {
	start, bytes := 0, int64(0)
	for i, f := range files {
		bytes += f.Bytes
		left := len(files) - i - 1
		open = i == start || bytes < o.TargetBytes && i+1-start < maxFiles
		// A last file by itself would not be merged with any.
		if left == 0 || !open && left > 1 {
			bins, start, bytes = append(bins, slices.Clone(files[start:i+1])), i+1, 0
		}
	}
	return bins, open
}

// quietAt returns when the first partition that holds enough files for a task goes
// quiet, or zero.
func (c *Coordinator) quietAt() (first time.Time) {
	for _, w := range c.partitions {
		if c.tiering == nil || c.tiering.quiet(w) || !c.options.mergesLastBin(len(w.files)) {
			continue
		}
		if at := w.written.Add(quietAfter); first.IsZero() || at.Before(first) {
			first = at
		}
	}
	return first
}

// CreatedAt returns when a file was created, or zero. Writers record their wall clock as
// though it were UTC, so it takes the time now in their zone.
func CreatedAt(f *paimon.DataFile, now time.Time) time.Time {
	if f.CreationTimeMillis == nil {
		return time.Time{}
	}
	_, offset := now.Zone()
	return time.UnixMilli(*f.CreationTimeMillis - int64(offset)*1000).UTC()
}
