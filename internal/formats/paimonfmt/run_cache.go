package paimonfmt

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/lakedredge/dredge/internal/formats"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/sweep"
)

const (
	// maxCacheBytes holds some 60,000 snapshots. The steps of a run go through the tables in
	// turn, so a full cache keeps what it has: evicting would leave nothing for the next step.
	maxCacheBytes = 64 << 20
	// maxDocumentBytes keeps a few large files from filling it.
	maxDocumentBytes = 256 << 10
	// settleTime is above the whole seconds in which S3 keeps a file's time.
	settleTime = 2 * time.Second
)

// runCache is what a process has learnt of tables in one run. It only saves requests: a
// worker that lacks it comes to the same result.
//
// A root is known by its content, since names and ids are reused, and here a listed version
// stands for the content. That holds only if a version never comes back. On S3 it can: a file
// may be replaced and put back within the second of its first writing, and some servers make
// up their ETags. So content is kept only if the file's time had passed, by the store's own
// clock, before it was read. Whatever is written to that path afterwards has a later time.
type runCache struct {
	// branches maps a table's root to the names that its last listing gave.
	branches sync.Map

	mu        sync.Mutex
	documents map[string]document
	bytes     int
}

type document struct {
	version  string
	modified time.Time
	data     []byte
}

func (d document) is(listed store.Entry) bool {
	return d.version != "" && d.version == listed.Version && d.modified.Equal(listed.Modified) && int64(len(d.data)) == listed.Size
}

// read returns the content of a file that has just been listed. If the file is replaced
// between the listing and the request, the new content is kept under the old version,
// which no later listing shows.
func (c *runCache) read(ctx context.Context, req format.Request, path string, listed store.Entry, limit int64) ([]byte, error) {
	c.mu.Lock()
	kept := c.documents[path]
	c.mu.Unlock()
	if kept.is(listed) && listed.Size <= limit {
		return bytes.Clone(kept.data), nil
	}
	now, clockErr := formats.StoreTime(ctx, req, req.Scope.Root)
	settled := clockErr == nil && sweep.KnownTime(listed.Modified) && now.Sub(listed.Modified) >= settleTime
	data, err := req.Store.ReadFile(ctx, path, limit)
	if read := (document{listed.Version, listed.Modified, data}); err == nil && settled && read.is(listed) && len(data) <= maxDocumentBytes {
		c.keep(path, read)
	}
	return data, err
}

func (c *runCache) keep(path string, d document) {
	const overhead = 200 // of a map's entry, and of the version
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bytes >= maxCacheBytes {
		return
	} else if c.documents == nil {
		c.documents = map[string]document{}
	}
	d.data = bytes.Clone(d.data)
	c.documents[path], c.bytes = d, c.bytes+len(path)+len(d.data)+overhead
}
