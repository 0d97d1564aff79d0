package datafile_test

import (
	"bytes"
	"context"
	"os"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/io/store"
)

// memoryStore has what a merge needs of a store, for tests that merge thousands
// of times and cannot wait for a disk to sync.
type memoryStore struct {
	store.Store
	mu    sync.Mutex
	files map[string][]byte
	// onWrite, if set, takes the place of keeping what is written.
	onWrite func(n int) error
}

func inMemory(in datafile.Input) *memoryStore {
	return &memoryStore{files: map[string][]byte{in.Path: must(os.ReadFile(in.Path))}}
}

func (s *memoryStore) ReadAt(_ context.Context, path string, buf []byte, offset int64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return bytes.NewReader(s.files[path]).ReadAt(buf, offset)
}

func (s *memoryStore) Create(_ context.Context, path string) (store.Writer, error) {
	return &memoryWriter{store: s, path: path}, nil
}

func (s *memoryStore) Delete(_ context.Context, targets []store.Target) []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, target := range targets {
		delete(s.files, target.Path)
	}
	return make([]error, len(targets))
}

// read returns the only output of a merge.
func (s *memoryStore) read(dir string, result datafile.Result) parquetFile {
	return decodeFile(must(file.NewParquetReader(bytes.NewReader(s.files[store.Join(dir, result.Files[0].FileName)]))))
}

type memoryWriter struct {
	store *memoryStore
	path  string
	data  []byte
}

func (w *memoryWriter) Write(p []byte) (int, error) {
	if w.store.onWrite != nil {
		return len(p), w.store.onWrite(len(p))
	}
	w.data = append(w.data, p...)
	return len(p), nil
}

func (w *memoryWriter) Commit() error {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	w.store.files[w.path] = w.data
	return nil
}

func (w *memoryWriter) Abort() {}
