package hdfs

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"sync"
	"time"
)

const (
	// heartbeatLag is more than the three seconds by which a data node's last heartbeat
	// is behind the name node's clock.
	heartbeatLag = 10 * time.Second
	clockLasts   = time.Minute
	// enoughSamples spares a listing of many files the decoding of all their blocks.
	enoughSamples = 20
	// clockListings bounds the search for a file.
	clockListings = 4
)

// clock follows the name node's. No call tells its time, but the location of a block says
// when the name node last heard from that data node.
type clock struct {
	mu      sync.Mutex
	since   time.Time
	samples int
	behind  time.Duration // The least of the samples.
}

func (c *clock) observe(blocks message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.since) > clockLasts {
		c.since, c.samples = time.Now(), 0
	} else if c.samples >= enoughSamples {
		return
	}
	for _, node := range blocks.child(2).children(3) {
		if heard := int64(node.number(6)); heard > 0 {
			if behind := time.Since(time.UnixMilli(heard)); c.samples == 0 || behind < c.behind {
				c.behind = behind
			}
			c.samples++
		}
	}
}

func (c *clock) now() (_ time.Time, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known = c.samples > 0 && time.Since(c.since) <= clockLasts; known && c.behind > heartbeatLag {
		return time.Now().Add(-c.behind), true
	}
	return time.Now(), known
}

// Now returns the name node's time if that is well behind this machine's, which would make
// files look old. Otherwise, or if no file is found near dir, it returns this machine's.
func (c *Cluster) Now(ctx context.Context, dir string) (time.Time, error) {
	queue := []string{dir}
	for listed := 0; ; listed++ {
		if now, known := c.clock.now(); known || listed == clockListings || len(queue) == 0 {
			return now, nil
		}
		dir := queue[0]
		entries, _, err := c.List(ctx, dir, "", true)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return time.Time{}, err
		}
		// The smallest folder is the cheapest to list. In a table, schema is small and holds files.
		entries = slices.DeleteFunc(entries, func(s Status) bool { return s.Kind != Dir || s.Children == 0 })
		slices.Reverse(entries)
		slices.SortStableFunc(entries, func(a, b Status) int { return cmp.Compare(a.Children, b.Children) })
		var below []string
		for _, entry := range entries[:min(len(entries), clockListings)] {
			below = append(below, path.Join(dir, entry.Name))
		}
		queue = append(below, queue[1:]...)
	}
}
