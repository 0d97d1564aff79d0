package datafile_test

import (
	"context"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

// watchingStore keeps what is written out of the heap that it measures.
type watchingStore struct {
	*memoryStore
	base, peak int64
	written    int
}

func (s *watchingStore) Create(ctx context.Context, path string) (store.Writer, error) {
	w, err := s.memoryStore.Create(ctx, path)
	return &watchedWriter{w, s, w.(*memoryWriter)}, err
}

type watchedWriter struct {
	store.Writer
	store *watchingStore
	file  *memoryWriter
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	s := w.store
	n, err := w.Writer.Write(p)
	if s.written += n; s.written > 4<<20 {
		s.written, s.peak = 0, max(s.peak, liveHeap()-s.stored()-int64(cap(w.file.data))-s.base)
	}
	return n, err
}

func (s *watchingStore) stored() (bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for path, data := range s.files {
		if !strings.Contains(path, "input-") {
			bytes += int64(cap(data))
		}
	}
	return bytes
}

func TestMemoryFollowsNeitherTheBucketNorItsRuns(t *testing.T) {
	s := keyedSchema(fieldsOf("id BIGINT NOT NULL", "blob BYTES"), "file.compression=none", "merge-engine=partial-update")
	for name, c := range map[string]struct{ rows, runs int }{"large files": {40_000, 2}, "many runs": {400, 250}} {
		st, g := &watchingStore{memoryStore: newBucketStore()}, newGenerator(1)
		records, blob := make([]kv, c.rows), g.noise(2000)
		for i := range records {
			records[i] = kv{values: record{0: number(i), 1: fmt.Sprint(i, blob[i%1000:][:1000])}}
		}
		job := bucketJob(s, slices.Repeat([]datafile.Input{st.put(s, 0, records, c.rows, uncompressed)}, c.runs)...)
		job.Enlarge = func(context.Context) error { return fmt.Errorf("%s needed more memory", name) }
		st.base = liveHeap()
		if result := mergeBucket(t, st, job); result.Files[0].RowCount != int64(c.rows) {
			t.Errorf("%s gave %d rows", name, result.Files[0].RowCount)
		}
		if t.Logf("%s: %d MiB", name, st.peak>>20); st.peak == 0 || st.peak > datafile.MergeBytes*2/5 {
			t.Errorf("%s took %d bytes", name, st.peak)
		}
	}
}

func TestPagesThatDoNotFitEnlargeAMergeAndThenLowerItsFanIn(t *testing.T) {
	s, st := keyedSchema(noteFields), newBucketStore()
	job, enlarged := bucketJob(s), 0
	for version := range int64(12) {
		job.Inputs = append(job.Inputs, st.put(s, 0, notes(0, 50, 1, 100*version), 50))
	}
	job.LimitPages(100 << 10)
	job.Enlarge = func(context.Context) error { enlarged++; return nil }
	st.expectRecords(t, job, mergeBucket(t, st, job).Files, paimon.SourceCompact, notes(0, 50, 1, 1100))
	if enlarged != 1 || len(st.files) != 13 {
		t.Errorf("enlarged %d times, and left %d files", enlarged, len(st.files))
	}
}

// BenchmarkMergeBucket reports the bytes of the whole bucket a second, for one task in memory.
func BenchmarkMergeBucket(b *testing.B) {
	const rows = 400_000
	fields := slices.Clone(events.Fields)
	fields[0].Type.NotNull = true
	st, g, sequence := newBucketStore(), newGenerator(1), int64(0)
	write := func(level int32, from, to, oneIn int) datafile.Input {
		var records []kv
		for id := from; id < to; id++ {
			if sequence++; g.oneIn(oneIn) {
				records = append(records, kv{sequence: sequence, values: record{
					0: number(id), 1: number(g.IntN(1e6)), 2: paimon.Timestamp{Millis: 17e11 + g.Int64N(1e10)}, 3: g.NormFloat64(), 4: g.oneIn(2),
					5: big.NewRat(g.Int64N(1e7), 100), 6: fmt.Sprint("country ", g.IntN(200)), 7: fmt.Sprintf("order %x", g.Uint64()),
				}})
			}
		}
		return st.putOwn(b, keyedSchema(fields), level, records)
	}
	top, updates := write(5, 0, rows, 1), []datafile.Input{write(0, 0, rows, 40), write(0, 0, rows, 40), write(0, 0, rows, 40), write(0, 0, rows, 40)}
	for _, c := range []struct {
		name, settings string
		inputs, above  []datafile.Input
	}{
		{"full", "", append(slices.Clone(updates), top), nil},
		{"sums", "merge-engine=aggregation fields.n.aggregate-function=sum", append(slices.Clone(updates), top), nil},
		{"vectors", "deletion-vectors.enabled=true", updates, []datafile.Input{top}},
		{"lookup", "changelog-producer=lookup", updates, []datafile.Input{top}},
		{"rising", "", []datafile.Input{top, write(0, rows, 2*rows, 1)}, nil},
	} {
		b.Run(c.name, func(b *testing.B) {
			job, size := bucketJob(keyedSchema(fields, strings.Fields(c.settings)...), c.inputs...), int64(0)
			if job.Above = c.above; c.above != nil {
				job.OutputLevel = 4
			}
			for _, in := range slices.Concat(c.inputs, c.above) {
				size += in.File.FileSize
			}
			st.onWrite = func(int) error { return nil }
			b.SetBytes(size)
			b.ReportAllocs()
			for b.Loop() {
				mergeBucket(b, st, job)
			}
		})
	}
}
