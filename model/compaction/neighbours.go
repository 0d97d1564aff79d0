package compaction

import (
	"cmp"
	"slices"
	"time"

	"github.com/lakedredge/dredge/model/paimon"
)

// Neighbours is what a [Task] of a bucketed append table says besides its files. Readers
// sort a bucket's files by their lowest sequence number, and equal ones by their place in
// the manifests. The task's files follow each other in that order, and its outputs have
// to take their place. Those come last in the manifests, so no task can end at a file whose
// successor has the same number.
type Neighbours struct {
	// TotalBuckets is that of the files' entries, whatever the option says by now.
	Bucket, TotalBuckets int32
	// MaxSequence is the highest of the files. A writer that starts goes on from the
	// highest of the bucket.
	MaxSequence int64
	// AfterEqual says that the file before the first has the same lowest number.
	AfterEqual bool
	// Unordered is as in a [NeighbourPicker].
	Unordered bool
	// Yields is as in a [Bucket].
	Yields bool
}

// KeepsOrder reports whether a bucketed append table promises its readers an order.
func KeepsOrder(o paimon.Options) bool {
	// With a value that cannot be read, keeping the order does no harm.
	ordered, err := o.Bool("bucket-append-ordered", true)
	return ordered || err != nil
}

// Number gives the outputs of a task with [Neighbours] consecutive ranges of sequence
// numbers, in their order.
//
// None starts above the last input. Java's compactions leave ranges that overlap, so a
// writer's next file is known only to come after that one.
func (t Task) Number(outputs []paimon.DataFile) {
	next, limit := slices.MinFunc(t.Files, bySequence).MinSequence, slices.MaxFunc(t.Files, bySequence).MinSequence
	if t.Neighbours.AfterEqual && next < limit {
		next++ // A merge of manifests can change the order of equal files.
	}
	for i, floor := 0, next; i < len(outputs); i++ {
		f := &outputs[i]
		f.MinSequenceNumber = min(max(min(next, limit-int64(len(outputs)-1-i)), floor), limit)
		f.MaxSequenceNumber = max(t.Neighbours.MaxSequence, f.MinSequenceNumber)
		if i > 0 {
			outputs[i-1].MaxSequenceNumber = max(f.MinSequenceNumber-1, outputs[i-1].MinSequenceNumber)
		}
		next, floor = next+f.RowCount, f.MinSequenceNumber+1
	}
}

func bySequence(a, b File) int { return cmp.Compare(a.MinSequence, b.MinSequence) }

// Without returns what can still be merged of a task if some of its files stay. In a bucket
// with an order that is the longest stretch between those, since a merge across one
// would move rows past it.
func (t Task) Without(stays func(File) bool) Task {
	rest := t
	if t.Neighbours == nil || t.Neighbours.Unordered {
		rest.Files = slices.DeleteFunc(slices.Clone(t.Files), stays)
		return rest
	}
	var from, to, start int
	for i, f := range t.Files {
		if stays(f) {
			start = i + 1
		} else if canEnd := i == len(t.Files)-1 || t.Files[i+1].MinSequence != f.MinSequence; canEnd && i+1-start > to-from {
			from, to = start, i+1
		}
	}
	place := *t.Neighbours
	if from > 0 {
		place.AfterEqual = t.Files[from-1].MinSequence == t.Files[from].MinSequence
	}
	if to < len(t.Files) {
		place.MaxSequence = t.Files[to].MinSequence - 1
	}
	rest.Files, rest.Neighbours = slices.Clone(t.Files[from:to]), &place
	return rest
}

// BucketFile is a live file of a bucketed append table.
type BucketFile struct {
	File
	MaxSequence int64
	Created     time.Time
	// Vector is nil if it has no deletion vector.
	Vector *Vector
	// Stays says that it cannot be rewritten.
	Stays bool
}

// NeighbourPicker decides which files of a bucket of an append table to merge. Unlike
// Paimon's BucketedAppendCompactManager, it rewrites no large file only to reach small ones.
type NeighbourPicker struct {
	Options Options
	Policy  Policy
	// Full merges any three small neighbours, and every file that has a deletion vector.
	Full bool
	// Unordered is the opposite of [KeepsOrder]. All small files are then neighbours.
	Unordered bool
	// TaskFiles is about the most files of a task, unless more have one sequence number.
	TaskFiles int
	Now       time.Time
}

const (
	// fullMinFiles is the fewest that Paimon's full compaction of a bucket merges.
	fullMinFiles = 3
	// targetsPerTask is large, since a task's last output may be small, and stays so
	// between large neighbours.
	targetsPerTask = 8
)

// Pick takes all of a bucket's files, in the order of the manifests, and reorders them.
// The tasks lack their partition, and Neighbours their bucket. due, unless zero, is when
// time alone will call for another.
func (p NeighbourPicker) Pick(files []BucketFile) (tasks []Task, due time.Time) {
	if p.Full {
		p.Policy, p.Options.MinFiles = PaimonPolicy, min(p.Options.MinFiles, fullMinFiles)
	}
	b := p.arrange(files)
	taken, quietAt := make([]bool, len(files)), b.written.Add(quietAfter)
	for from, to := range stretches(b.wanted) {
		sizes := make([]int64, to-from)
		for i := range sizes {
			sizes[i] = files[from+i].Bytes
		}
		anySize := p.Policy != TieredPolicy || !p.Now.Before(quietAt)
		if p.Options.markTiers(sizes, anySize, taken[from:to]) && slices.Contains(taken[from:to], false) {
			due = quietAt
		}
	}
	for i, f := range files {
		purged := b.movable[i] && f.Vector != nil && (p.Full || p.Options.wants(f.File, f.Vector))
		taken[i] = taken[i] || purged || i > 0 && taken[i-1] && b.equalsNext(i-1)
	}
	for from, to := range stretches(taken) {
		tasks = append(tasks, b.cut(from, to)...)
	}
	return tasks, due
}

// Merged returns how many of a bucket's files Pick puts in tasks.
func (p NeighbourPicker) Merged(files []BucketFile) (count int) {
	tasks, _ := p.Pick(files)
	for _, task := range tasks {
		count += len(task.Files)
	}
	return count
}

// Outgrown reports whether a bucket has more small neighbours than writers that compact
// would leave. It reorders files.
func (p NeighbourPicker) Outgrown(files []BucketFile) bool {
	for from, to := range stretches(p.arrange(files).wanted) {
		if to-from > 2*p.Options.MinFiles {
			return true
		}
	}
	return false
}

// orderedBucket is a bucket's files in the order in which they can be merged.
type orderedBucket struct {
	NeighbourPicker
	files []BucketFile
	// A movable file can be rewritten together with the equal ones after it, and a wanted
	// one is worth that.
	movable, wanted []bool
	// written is when the newest wanted file was created.
	written time.Time
}

func (p NeighbourPicker) arrange(files []BucketFile) *orderedBucket {
	b := &orderedBucket{NeighbourPicker: p, files: files, movable: make([]bool, len(files)), wanted: make([]bool, len(files))}
	wants := func(f BucketFile) bool { return !f.Stays && p.Options.wants(f.File, f.Vector) }
	slices.SortStableFunc(files, func(x, y BucketFile) int {
		switch {
		case !p.Unordered:
			return bySequence(x.File, y.File)
		case wants(x) == wants(y):
			return cmp.Compare(y.Bytes, x.Bytes)
		case wants(x):
			return 1
		}
		return -1
	})
	for i, f := range slices.Backward(files) {
		b.movable[i] = !f.Stays && (!b.equalsNext(i) || b.movable[i+1])
		if b.wanted[i] = wants(f) && (!b.equalsNext(i) || b.wanted[i+1]); b.wanted[i] && f.Created.After(b.written) {
			b.written = f.Created
		}
	}
	return b
}

func (b *orderedBucket) equalsNext(i int) bool {
	return !b.Unordered && i+1 < len(b.files) && b.files[i].MinSequence == b.files[i+1].MinSequence
}

// cut divides a stretch into tasks.
func (b *orderedBucket) cut(from, to int) (tasks []Task) {
	var bytes int64
	for i := from; i < to; i++ {
		bytes += b.files[i].Bytes
		full := i > from && (i+1-from >= b.TaskFiles || bytes/targetsPerTask >= b.Options.TargetBytes)
		if left := to - i - 1; left > 0 && (!full || left == 1 || b.equalsNext(i)) {
			continue
		}
		task := Task{Neighbours: &Neighbours{AfterEqual: from > 0 && b.equalsNext(from-1), Unordered: b.Unordered}}
		for _, f := range b.files[from : i+1] {
			task.Files, task.Neighbours.MaxSequence = append(task.Files, f.File), max(task.Neighbours.MaxSequence, f.MaxSequence)
		}
		tasks, from, bytes = append(tasks, task), i+1, 0
	}
	return tasks
}

// markTiers applies the tiered policy to neighbours, from the newest back, and reports
// whether there are enough of them for any task.
func (o Options) markTiers(sizes []int64, anySize bool, taken []bool) (enough bool) {
	if slices.Reverse(sizes); o.tiered(sizes, true) == 0 {
		return false
	}
	for passed := 0; passed < len(sizes); {
		count := o.tiered(sizes[passed:], anySize)
		for i := range count {
			taken[len(taken)-1-passed-i] = true
		}
		passed += max(count, 1)
	}
	return true
}

// stretches yields the bounds of each unbroken series of true values.
func stretches(marks []bool) func(yield func(from, to int) bool) {
	return func(yield func(from, to int) bool) {
		for from := 0; from < len(marks); from++ {
			to := from
			for to < len(marks) && marks[to] {
				to++
			}
			if to > from && !yield(from, to) {
				return
			}
			from = to
		}
	}
}
