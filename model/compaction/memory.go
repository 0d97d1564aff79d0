package compaction

import (
	"slices"
	"time"
)

// Memory is what a [Coordinator] holds, as plain data that a stream can keep
// between rounds.
type Memory struct {
	Partitions []Waiting
	// Unplanned counts the files that were added since the last round.
	Unplanned int
	// Due, unless zero, is when a round will find a task without any new file.
	Due time.Time
}

// Waiting is the pending files of a partition, and how many rounds gave it no task.
type Waiting struct {
	Task
	Age int
	// Written is when its newest small file was created, under the tiered policy.
	Written time.Time
}

// Files counts the pending files.
func (m Memory) Files() (files int) {
	for _, w := range m.Partitions {
		files += len(w.Files)
	}
	return files
}

// Memory returns a copy of what the coordinator holds.
func (c *Coordinator) Memory() Memory {
	m := Memory{Unplanned: c.added, Due: c.quietAt()}
	for _, task := range c.Pending() {
		w := c.partitions[string(task.Partition)]
		m.Partitions = append(m.Partitions, Waiting{task, w.age, w.written})
	}
	return m
}

// Recall replaces what the coordinator holds.
func (c *Coordinator) Recall(m Memory) {
	c.added, c.partitions = m.Unplanned, make(map[string]*waiting, len(m.Partitions))
	for _, w := range m.Partitions {
		c.partitions[string(w.Partition)] = &waiting{files: slices.Clone(w.Files), age: w.Age, written: w.Written}
	}
}
