// Package fakes3 runs gofakes3 on loopback, behind a front that adds what real S3
// honours and the emulator does not: conditions on delete, copy and multipart
// completion, a result for each key of a batch, exact prefixes, URL-encoded
// listings, old versions, copies in parts, and the attributes that a copy keeps or
// loses. It checks no signatures.
package fakes3

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
)

const (
	bucket = "lake"
	root   = "s3://" + bucket
)

// Server is a fake S3 with one bucket.
type Server struct {
	storetest.Front
	t        testing.TB
	backend  *s3mem.Backend
	emulator http.Handler

	mu         sync.Mutex // Makes a request's checks and its effect one step.
	stamp      stamp
	versioning bool
	careless   bool
	quotes     bool
	oss        bool
	retired    []version
	uploads    map[string]Attributes // by id
	attributes map[string]Attributes // by key
}

// stamp is the time that the emulator gives to the next object.
type stamp struct{ time.Time }

func (s *stamp) Now() time.Time                  { return s.Time }
func (s *stamp) Since(t time.Time) time.Duration { return s.Sub(t) }

// Start runs a server until the test ends. Its bucket keeps no deleted objects.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{t: t, uploads: map[string]Attributes{}, attributes: map[string]Attributes{}}
	s.backend = s3mem.New(s3mem.WithTimeSource(&s.stamp))
	if err := s.backend.CreateBucket(bucket); err != nil {
		t.Fatal(err)
	}
	s.emulator = gofakes3.New(s.backend, gofakes3.WithTimeSource(&s.stamp), gofakes3.WithTimeSkewLimit(0)).Server()
	listener := httptest.NewServer(http.HandlerFunc(s.serveHTTP))
	t.Cleanup(listener.Close)
	s.Root, s.URL, s.Config = root, listener.URL, storetest.Config(t)
	s.Config.Settings = map[string]string{
		"s3.endpoint": s.URL, "s3.path.style.access": "true",
		"s3.access-key": "fakes3-access-key", "s3.secret-key": "fakes3-secret-key",
	}
	return s
}

// SetRecovery sets whether the bucket keeps the versions deleted from now on.
func (s *Server) SetRecovery(recovery store.Recovery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.versioning = recovery.Kind == store.RecoveryVersioning
}

// IgnoreConditions makes the server accept every conditional request, as some
// S3-compatible servers do.
func (s *Server) IgnoreConditions() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.careless = true
}

// ActAsOSS follows what Alibaba documents of OSS: x-oss-forbid-overwrite in place of S3's
// conditions on a write, which a bucket with versioning ignores; none on a delete; and no
// chunked encoding. It returns what replaces Config and Root.
func (s *Server) ActAsOSS() (store.Config, string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.oss = true
	config := s.Config
	config.Settings = map[string]string{
		"fs.oss.endpoint": s.URL, "fs.oss.sld.enabled": "true", "fs.oss.accessKeyId": "oss-access-key", "fs.oss.accessKeySecret": "oss-secret-key",
	}
	return config, "oss://" + bucket
}

// checkOSS fails the test on a request that OSS would not honour.
func (s *Server) checkOSS(r *http.Request, body []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.oss {
		return
	}
	query, writes := r.URL.Query(), r.Method != http.MethodGet && r.Method != http.MethodHead
	for what, sent := range map[string]bool{
		"a condition of S3's": writes && r.Header.Get("If-None-Match")+r.Header.Get("If-Match") != "" || query.Has("delete") && bytes.Contains(body, []byte("<ETag>")),
		"chunked encoding":    strings.Contains(r.Header.Get("Content-Encoding"), "aws-chunked") || strings.HasPrefix(r.Header.Get("X-Amz-Content-Sha256"), "STREAMING"),
		"a checksum of S3's":  r.Header.Get("X-Amz-Checksum-Crc32")+r.Header.Get("X-Amz-Checksum-Mode")+r.Header.Get("X-Amz-Trailer") != "",
	} {
		if sent {
			s.t.Errorf("%s %s has %s, which OSS lacks", r.Method, r.URL, what)
		}
	}
}

// WantQuotedETags makes a delete compare ETags as listings spell them, quotes and all.
func (s *Server) WantQuotedETags() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quotes = true
}

// OpenUploads counts the multipart uploads that were neither completed nor aborted.
func (s *Server) OpenUploads() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.uploads)
}

// Put stores an object of any name with the given time, without a request.
func (s *Server) Put(t testing.TB, path string, data []byte, modified time.Time) {
	t.Helper()
	key, ok := strings.CutPrefix(path, root+"/")
	if !ok {
		t.Fatalf("%q is not under %s", path, root)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stamp.Time = modified
	s.create(key, data, nil)
}

// Upload copies a directory's files below root, and keeps their times.
func (s *Server) Upload(t testing.TB, localDir, root string) {
	t.Helper()
	storetest.WalkFiles(t, localDir, root, func(path string, data []byte, modified time.Time) { s.Put(t, path, data, modified) })
}

func (s *Server) create(key string, data []byte, attributes Attributes) {
	s.attributes[key] = attributes
	headers := map[string]string{"Last-Modified": s.stamp.UTC().Format(http.TimeFormat)}
	if _, err := s.backend.PutObject(bucket, key, headers, bytes.NewReader(data), int64(len(data)), nil); err != nil {
		s.t.Error(err)
	}
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body) // Outside the lock, as a client may be slow.
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	s.checkOSS(r, body)
	req := parse(r)
	s.Serve(w, req.Request, func(w http.ResponseWriter) {
		if req.Kind == storetest.BatchRequest && req.bucket == bucket {
			s.deleteBatch(w, req, body)
			return
		}
		reply := httptest.NewRecorder()
		s.handle(reply, req)
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w) // The client may have gone.
	}, refuse)
}
