// Package compaction says which tables are compacted, describes the work and its
// outcome, and decides which files of an append table to merge. Package
// mergetree does that for a primary-key table. Neither does I/O.
//
// The [Coordinator] follows Paimon's AppendCompactCoordinator: given the same
// files in the same rounds it plans the same tasks, up to the order of files of
// equal size. It departs from Paimon in two ways: files that another job removed
// can be evicted, and the files it holds between rounds are capped. It can follow the
// [TieredPolicy] instead.
package compaction

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// CompactAge is how many rounds without a task a partition waits before its few
	// pending files are merged anyway.
	CompactAge = 5
	// RemoveAge is for how many such rounds a lone file is remembered.
	RemoveAge = 10
	// MaxPending is the most files held between rounds. Past it the partitions
	// that have waited longest are treated as though they had aged out.
	MaxPending = 200_000
)

// File is what planning and rewriting need to know about a live data file. It
// leaves out statistics, so that its size does not depend on the table's width.
type File struct {
	Name        string
	Bytes       int64
	Rows        int64
	SchemaID    int64
	MinSequence int64
	Tracking    Tracking
}

// Task is a set of files of one partition to merge.
type Task struct {
	// Partition is the serialised partition row, as the manifests hold it.
	Partition []byte
	Files     []File
	// Bucket is set in a primary-key table.
	Bucket *Bucket
	// Sort is set if the rows are to be sorted.
	Sort *Sort
	// Neighbours is set in a bucketed append table.
	Neighbours *Neighbours
}

// BucketID returns the bucket of the task's files. That of a bucket-unaware table is 0.
func (t Task) BucketID() BucketID {
	id := BucketID{Partition: string(t.Partition)}
	if t.Bucket != nil {
		id.Number = t.Bucket.Number
	} else if t.Neighbours != nil {
		id.Number = t.Neighbours.Bucket
	}
	return id
}

// Bytes is the total size of the task's files.
func (t Task) Bytes() int64 { return totalBytes(t.Files) }

// Vector is what planning needs to know about a file's deletion vector.
type Vector struct {
	// IndexFile names the index file that holds the vector.
	IndexFile string
	// Cardinality is the number of deleted rows, or negative if unknown.
	Cardinality int64
}

// Round is the outcome of one call of [Coordinator.Plan].
type Round struct {
	Tasks []Task
	// Forgotten holds the files that are no longer waited with, one partition per element.
	// Under Paimon's policy they are lone files that aged out.
	Forgotten []Task
}

// Coordinator turns a stream of new files into tasks, in rounds: call Add for
// each new file until Full or the stream pauses, then Plan. It keeps no durable
// state, and is not safe for concurrent use.
type Coordinator struct {
	options    Options
	vectors    map[string]Vector
	partitions map[string]*waiting
	added      int
	// tiering is nil under Paimon's policy.
	tiering *tiering
}

// waiting holds the files of a partition that no task has taken yet.
type waiting struct {
	files []File
	age   int
	// written is when the newest file that it was offered was created.
	written time.Time
}

// NewCoordinator returns a coordinator that holds no files.
func NewCoordinator(options Options) *Coordinator {
	return &Coordinator{options: options, partitions: map[string]*waiting{}}
}

// SetVectors replaces the table's deletion vectors, keyed by data file name.
func (c *Coordinator) SetVectors(vectors map[string]Vector) { c.vectors = vectors }

// Wants reports whether a file is worth rewriting: it is small, or too many of
// its rows are deleted.
func (c *Coordinator) Wants(f File) bool {
	if v, ok := c.vectors[f.Name]; ok {
		return c.options.wants(f, &v)
	}
	return c.options.wants(f, nil)
}

func (o Options) wants(f File, v *Vector) bool {
	return f.Bytes < o.SmallBytes || v != nil && (v.Cardinality < 0 || float64(v.Cardinality) > float64(f.Rows)*o.DeleteRatio)
}

// Add offers a live file to the next round, and resets its partition's
// age. A file that the coordinator does not want is ignored.
func (c *Coordinator) Add(partition []byte, f File) { c.AddCreated(partition, f, time.Time{}) }

// AddCreated is [Coordinator.Add] with the time at which the file was created. The
// tiered policy takes a file with none for old.
func (c *Coordinator) AddCreated(partition []byte, f File, created time.Time) {
	if !c.Wants(f) {
		return
	}
	w := c.partitions[string(partition)]
	if w == nil {
		w = &waiting{}
		c.partitions[string(partition)] = w
	}
	w.files = append(w.files, f)
	if w.age = 0; c.tiering != nil && created.After(w.written) {
		w.written = created
	}
	c.added++
}

// Full reports whether the next round has as many new files as a round takes.
func (c *Coordinator) Full() bool { return c.added >= c.options.RoundFiles }

// Evict forgets the named files of a partition, which are no longer live.
func (c *Coordinator) Evict(partition []byte, names map[string]bool) {
	w := c.partitions[string(partition)]
	if w == nil {
		return
	}
	w.files = slices.DeleteFunc(w.files, func(f File) bool { return names[f.Name] })
	if len(w.files) == 0 {
		delete(c.partitions, string(partition))
	}
}

// PlanFull is [Coordinator.Plan] for a round that ends only because it is full.
func (c *Coordinator) PlanFull() Round {
	if c.tiering != nil {
		return c.planTiers(true)
	}
	return c.Plan()
}

// Plan ends a round. Under Paimon's policy, without new files it plans nothing and
// nothing ages, so an idle table stays as it is.
func (c *Coordinator) Plan() Round {
	var round Round
	if c.tiering != nil {
		return c.planTiers(false)
	} else if c.added == 0 {
		return round
	}
	c.added = 0
	held := 0
	for _, key := range slices.Sorted(maps.Keys(c.partitions)) {
		w := c.partitions[key]
		bins, rest := c.pack(w.files)
		w.files = rest
		for _, bin := range bins {
			round.Tasks = append(round.Tasks, Task{Partition: []byte(key), Files: bin})
		}
		if len(bins) == 0 {
			w.age++
		}
		overdue := len(bins) == 0 && w.age > CompactAge && len(rest) > 1
		if overdue || len(rest) == 0 || w.age > RemoveAge {
			c.release(key, &round)
		} else {
			held += len(rest)
		}
	}
	c.releaseOldest(held-MaxPending, &round)
	return round
}

// Pending returns the files that wait for more, one partition per element.
func (c *Coordinator) Pending() []Task {
	pending := make([]Task, 0, len(c.partitions))
	for _, key := range slices.Sorted(maps.Keys(c.partitions)) {
		pending = append(pending, Task{Partition: []byte(key), Files: slices.Clone(c.partitions[key].files)})
	}
	return pending
}

// release drops a partition, merging its files if it has several.
func (c *Coordinator) release(key string, round *Round) {
	task := Task{Partition: []byte(key), Files: c.partitions[key].files}
	delete(c.partitions, key)
	switch {
	case len(task.Files) > 1:
		round.Tasks = append(round.Tasks, task)
	case len(task.Files) == 1:
		round.Forgotten = append(round.Forgotten, task)
	}
}

// releaseOldest releases the oldest partitions until excess files are gone.
func (c *Coordinator) releaseOldest(excess int, round *Round) {
	if excess <= 0 {
		return
	}
	oldestFirst := slices.SortedFunc(maps.Keys(c.partitions), func(a, b string) int {
		return cmp.Or(cmp.Compare(c.partitions[b].age, c.partitions[a].age), cmp.Compare(a, b))
	})
	for _, key := range oldestFirst {
		if excess <= 0 {
			return
		}
		excess -= len(c.partitions[key].files)
		c.release(key, round)
	}
}
