package datafile_test

import (
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

func TestAFileThatIsNotSortedOrNotAsDescribedIsDamaged(t *testing.T) {
	s := keyedSchema(noteFields, "changelog-producer=lookup", "file.block-size=300")
	for name, c := range map[string]struct {
		records func([]kv)
		entry   func(*paimon.DataFile)
		reason  string
	}{
		"swapped keys":                 {records: func(r []kv) { r[3], r[4] = r[4], r[3] }, reason: "row 4 is not above"},
		"a repeated key":               {records: func(r []kv) { r[4] = r[3] }, reason: "row 4 is not above"},
		"a key repeated across groups": {records: func(r []kv) { r[10] = r[9] }, reason: "row 10 is not above"},
		"an unknown kind":              {records: func(r []kv) { r[29].kind = 4 }, reason: "no known kind"},
		"a high least key":             {entry: func(f *paimon.DataFile) { f.MinKey = keyRow(s, notes(1, 2, 1, 0)[0]) }, reason: "outside the bounds"},
		"a low greatest key":           {entry: func(f *paimon.DataFile) { f.MaxKey = keyRow(s, notes(28, 29, 1, 0)[0]) }, reason: "outside the bounds"},
		"bounds out of order":          {entry: func(f *paimon.DataFile) { f.MinKey, f.MaxKey = f.MaxKey, f.MinKey }, reason: "key bounds"},
		"no bounds":                    {entry: func(f *paimon.DataFile) { f.MinKey = nil }, reason: "key bounds"},
		"another row count":            {entry: func(f *paimon.DataFile) { f.RowCount++ }, reason: "the manifest says 31"},
	} {
		st, records := newBucketStore(), notes(0, 30, 1, 0)
		if c.records != nil {
			c.records(records)
		}
		bad := st.put(s, 0, records, 10, asPyarrow, zstd)
		if c.entry != nil {
			c.entry(&bad.File)
		}
		above, others := bad, st.put(s, 0, notes(0, 30, 1, 1000), 30)
		above.File.Level = 5
		for way, job := range map[string]datafile.BucketJob{"merged": bucketJob(s, bad, others), "alone": bucketJob(s, bad), "looked up": lookupJob(s, others, above)} {
			_, err := datafile.MergeBucket(t.Context(), st, job)
			if fault, ok := errors.AsType[*datafile.InputError](err); !ok || fault.Path != bad.Path || !errors.Is(err, datafile.ErrDamaged) ||
				!strings.Contains(err.Error(), c.reason) || len(st.files) != 2 {
				t.Errorf("%s, %s: got %v and left %d files", name, way, err, len(st.files))
			}
		}
	}
}

// Pages are skipped, and a chunk may not be read to its end, so no total would show a wrong count.
func TestAFlippedBitNeverChangesARecord(t *testing.T) {
	st, s := newBucketStore(), keyedSchema(fieldsOf("id BIGINT NOT NULL", "note STRING", "list ARRAY<INT>"), "changelog-producer=lookup", "data-file.thin-mode=true")
	top := notes(0, 12, 1, 0)
	for i := range top {
		top[i].values[2] = []any{number(i), number(-i)}
	}
	above := st.putOwn(t, s, 5, top, "parquet.page.row.count.limit=4", "file.compression=none", "data-file.thin-mode=true")
	update := notes(3, 8, 4, 100)
	job, sound := lookupJob(s, st.put(s, 0, update, 9), above), st.files[above.Path]
	var want []kv
	for _, r := range update {
		want = append(want, kv{top[idOf(r)].values, idOf(r), updateBefore}, kv{r.values, r.sequence, updateAfter})
	}
	noticed := 0
	// The footer has no checksum, and may come to describe another file.
	for at := range footerStart(sound) {
		damaged := slices.Clone(sound)
		damaged[at] ^= 1 << (at % 3)
		st.files[above.Path] = damaged
		result, err := datafile.MergeBucket(t.Context(), st, job)
		if err == nil {
			st.expectRecords(t, job, result.Changelog, paimon.SourceAppend, want)
		} else if noticed++; !datafile.IsInputFault(err) {
			t.Errorf("a flip at %d gave %v", at, err)
		}
	}
	if noticed < 100 {
		t.Errorf("only %d flips were noticed", noticed)
	}
}

func TestEachStorageFailureOfABucketLeavesNothingAndBlamesNoInput(t *testing.T) {
	s, sound := keyedSchema(noteFields, "changelog-producer=lookup", "target-file-size=1"), newBucketStore()
	job := lookupJob(s, sound.put(s, 0, notes(0, 6, 1, 100), 9), sound.put(s, 5, notes(0, 6, 1, 0), 9))
	for version := range int64(3) {
		job.Inputs = append(job.Inputs, sound.put(s, 0, notes(0, 6, 1, 200+100*version), 9))
	}
	job.Shrink(3, 2, true)
	for _, fault := range []error{errors.Join(store.ErrUnavailable, io.EOF), storetest.LostReply(store.ErrUnavailable)} {
		for seq := 0; ; seq++ {
			var hit atomic.Bool
			st := &memoryStore{files: maps.Clone(sound.files)}
			result, err := datafile.MergeBucket(t.Context(), storetest.Wrap(st, func(c storetest.Call) error {
				if c.Seq != seq {
					return nil
				}
				hit.Store(true)
				return fault
			}), job)
			if left := st.written(sound.files); len(left) != len(result.Files)+len(result.Changelog) {
				t.Errorf("failing call %d left %v", seq, left)
			}
			if err == nil {
				st.expectRecords(t, job, result.Files, paimon.SourceCompact, notes(0, 6, 1, 400))
			} else if !errors.Is(err, store.ErrUnavailable) || datafile.IsInputFault(err) {
				t.Errorf("failing call %d gave %v", seq, err)
			}
			if !hit.Load() {
				if seq < 30 {
					t.Errorf("the merge took only %d calls", seq)
				}
				break
			}
		}
	}
}

func TestALostTemporaryFileIsNotADamagedInput(t *testing.T) {
	s, st := keyedSchema(noteFields), newBucketStore()
	job := bucketJob(s)
	for version := range int64(4) {
		job.Inputs = append(job.Inputs, st.put(s, 0, notes(0, 6, 1, 100*version), 9))
	}
	job.Shrink(9, 2, true)
	_, err := datafile.MergeBucket(t.Context(), storetest.Wrap(st, func(c storetest.Call) error {
		if c.Op == storetest.ReadAt && !strings.Contains(c.Path, "input-") {
			return store.ErrNotFound
		}
		return nil
	}), job)
	if err == nil || datafile.IsInputFault(err) || errors.Is(err, datafile.ErrDamaged) || len(st.files) != 4 {
		t.Errorf("got %v, and left %d files", err, len(st.files))
	}
}
