// Package bucket is an S3 server for benchmarks. It holds millions of empty
// objects in memory, answers quickly, counts requests, and can delay each one.
// It knows only the requests that orphan removal makes, and checks no signatures.
package bucket

import (
	"context"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakedredge/dredge/io/store"
)

const name = "lake"

// Root is the bucket's URI.
const Root = "s3://" + name

// Builder is a store that can only be written, to fill a bucket before it is served.
type Builder struct {
	store.Store

	mu       sync.Mutex
	keys     []string
	contents map[string][]byte
	computed map[string]computed
	series   Series
}

// WriteFile implements [store.Store]. Writing a key again does not replace its content.
func (b *Builder) WriteFile(_ context.Context, path string, data []byte, _ store.WriteMode) error {
	key := strings.TrimPrefix(path, Root+"/")
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.keys = append(b.keys, key); len(data) > 0 {
		if b.contents == nil {
			b.contents = map[string][]byte{}
		}
		b.contents[key] = slices.Clone(data)
	}
	return nil
}

// Server serves what a Builder was given, on loopback.
type Server struct {
	objects
	temp     tempFolder
	workers  workers
	delay    time.Duration
	requests atomic.Int64
	http     *httptest.Server
}

// objects are in order of key, and can only be deleted.
type objects struct {
	keys     keySpace
	contents map[string][]byte
	computed map[string]computed
	deleted  places
	modified time.Time
}

// Serve starts a server whose objects were all modified at one time. It ends the builder's use.
func (b *Builder) Serve(modified time.Time, delay time.Duration) *Server {
	slices.Sort(b.keys)
	s := &Server{objects: objects{keys: newKeySpace(slices.Compact(b.keys), b.series), contents: b.contents, computed: b.computed, modified: modified.UTC()}, delay: delay}
	s.deleted, s.temp.contents, s.workers.byKey = newPlaces(s.keys.len()), map[string][]byte{}, map[string]*worker{}
	s.http = httptest.NewServer(s)
	return s
}

// Close stops the server.
func (s *Server) Close() { s.http.Close() }

// Settings returns Paimon's settings for the server, as key=value.
func (s *Server) Settings() []string {
	return []string{
		"s3.endpoint=" + s.http.URL, "s3.path.style.access=true", "s3.endpoint.region=us-east-1",
		"s3.access-key=benchmark-access-key", "s3.secret-key=benchmark-secret-key",
	}
}

// Requests counts the requests so far.
func (s *Server) Requests() int64 { return s.requests.Load() }

// Undelete brings back every deleted object, and returns their paths in order.
func (s *Server) Undelete() (paths []string) {
	s.UndeleteEach(func(path string) { paths = append(paths, path) })
	return paths
}

// UndeleteEach is [Server.Undelete] for more paths than can be held.
func (s *Server) UndeleteEach(each func(path string)) {
	s.deleted.drain(func(i int) { each(string(s.keys.append([]byte(Root+"/"), i))) })
}

// find returns the place of a key, and whether it is there.
func (s *objects) find(key string) (int, bool) {
	i, found := s.keys.search(key)
	return i, found && !s.deleted.has(i)
}

func (s *objects) size(i int, key []byte) int {
	if s.keys.inSeries(i) {
		return 0
	}
	return max(len(s.contents[string(key)]), s.computed[string(key)].size)
}

func (s *objects) content(key string) []byte {
	if c, ok := s.computed[key]; ok {
		return c.content()
	}
	return s.contents[key]
}
