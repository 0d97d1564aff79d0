package datafile_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

var noteFields = fieldsOf("id BIGINT NOT NULL", "note STRING")

// notes returns inserts of the keys from one up to another, in steps.
func notes(from, to, step int, sequence int64) (records []kv) {
	for id := from; id < to; id += step {
		records = append(records, kv{values: record{0: number(id), 1: fmt.Sprint("note ", id, " of ", sequence)}, sequence: sequence + int64(id)})
	}
	return records
}

func idOf(r kv) int64 { return r.values[0].(*big.Rat).Num().Int64() }

// newest returns each key's last record, of files that are given oldest first.
func newest(files ...[]kv) []kv {
	byID := map[int64]kv{}
	for _, r := range slices.Concat(files...) {
		if byID[idOf(r)] = r; r.retracts() {
			delete(byID, idOf(r))
		}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b kv) int { return cmp.Compare(idOf(a), idOf(b)) })
}

func mergeBucket(t testing.TB, st store.Store, job datafile.BucketJob) datafile.BucketResult {
	t.Helper()
	result, err := datafile.MergeBucket(t.Context(), st, job)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestRowGroupsThatOverlapNothingAndDoNotChangeAreCopied(t *testing.T) {
	// The groups are longer than a batch of keys, so that a scan has to go back.
	const rows = 3000
	for name, c := range map[string]struct {
		settings []string
		change   func(top []kv, in *datafile.Input) (update []kv)
		copied   int
	}{
		"an update":    {nil, func([]kv, *datafile.Input) []kv { return notes(2*rows-1, 2*rows, 1, 1e6) }, 2},
		"a new key":    {nil, func([]kv, *datafile.Input) []kv { return notes(3*rows, 3*rows+1, 1, 1e6) }, 3},
		"a retraction": {nil, func(top []kv, _ *datafile.Input) []kv { top[rows-1].kind = deletion; return notes(-1, 0, 1, 1e6) }, 2},
		"a marked row": {nil, func(_ []kv, in *datafile.Input) []kv {
			in.Deleted = roaring64.BitmapOf(rows)
			return notes(-1, 0, 1, 1e6)
		}, 2},
		"a changelog": {[]string{"changelog-producer=lookup", "data-file.thin-mode=true"}, func([]kv, *datafile.Input) []kv { return notes(-1, 0, 1, 1e6) }, 6},
		"a new codec": {[]string{"file.compression.per.level=5:snappy"}, func([]kv, *datafile.Input) []kv { return notes(-1, 0, 1, 1e6) }, 0},
	} {
		st, top, marks := newBucketStore(), notes(0, 3*rows, 1, 0), datafile.Input{}
		update := c.change(top, &marks)
		s := keyedSchema(noteFields, c.settings...)
		in := st.put(keyedSchema(noteFields), 0, top, rows, asPyarrow, zstd, parquet.WithDictionaryDefault(false))
		in.Deleted, s.Options["file.block-size"] = marks.Deleted, fmt.Sprint(in.File.FileSize/3)
		job := bucketJob(s, in, st.put(s, 0, update, 1))
		result := mergeBucket(t, st, job)
		if result.CopiedGroups != c.copied {
			t.Errorf("with %s, %d row groups were copied", name, result.CopiedGroups)
		}
		if marks.Deleted != nil {
			top = slices.Delete(top, rows, rows+1)
		}
		st.expectRecords(t, job, result.Files, paimon.SourceCompact, newest(top, update))
		if result.Changelog != nil {
			st.expectRecords(t, job, result.Changelog, paimon.SourceAppend, newest(top, update))
		}
	}
}

func TestSmallRowGroupsJoinALargeOneWithTheirPlainPagesCopied(t *testing.T) {
	const rows = 300
	s := keyedSchema(fieldsOf("id BIGINT NOT NULL", "note STRING", "sparse STRING", "few INT", "list ARRAY<BIGINT>"))
	files := make([][]kv, 5)
	for id := range len(files) * rows {
		values := record{0: number(id), 1: fmt.Sprint("note ", id), 2: fmt.Sprint("sparse ", id), 3: number(id % 3), 4: []any{number(id)}}
		if id%7 == 0 {
			delete(values, 2)
		}
		files[id/rows] = append(files[id/rows], kv{values: values, sequence: int64(id)})
	}
	update := []kv{{files[3][5].values, 1e6, deletion}}
	// The pages of each column show which were copied. One ends wherever copying was tried.
	for name, c := range map[string]struct {
		write func(*memoryStore, []kv) datafile.Input
		pages []int
	}{
		"one page": {func(st *memoryStore, f []kv) datafile.Input { return st.putOwn(t, s, 0, f) }, []int{5, 1, 1, 5, 5, 5, 1, 1}},
		"three pages": {func(st *memoryStore, f []kv) datafile.Input {
			return st.putOwn(t, s, 0, f, "parquet.page.row.count.limit=100")
		}, []int{13, 1, 1, 13, 13, 4, 1, 1}},
		"another codec": {func(st *memoryStore, f []kv) datafile.Input {
			return st.putOwn(t, s, 0, f, "file.compression=snappy")
		}, []int{1, 1, 1, 1, 1, 1, 1, 1}},
		"version 2": {func(st *memoryStore, f []kv) datafile.Input {
			return st.put(s, 0, f, rows, asPyarrow, zstd, parquet.WithDictionaryDefault(false), parquet.WithDataPageVersion(parquet.DataPageV2))
		}, nil},
	} {
		st := newBucketStore()
		job := bucketJob(s, st.put(s, 0, update, 1))
		for _, f := range files {
			job.Inputs = append(job.Inputs, c.write(st, f))
		}
		job.Shrink(1<<20, 64, true)
		result := mergeBucket(t, st, job)
		st.expectRecords(t, job, result.Files, paimon.SourceCompact, newest(slices.Concat(files...), update))
		out := must(file.NewParquetReader(bytes.NewReader(st.files[store.Join(bucketDir, result.Files[0].FileName)])))
		var pages []int
		for i := range out.MetaData().NumColumns() {
			pages = append(pages, len(must(must(out.GetPageIndexReader().RowGroup(0)).GetOffsetIndex(i)).GetPageLocations()))
		}
		if out.NumRowGroups() != 1 || c.pages != nil && !slices.Equal(pages, c.pages) {
			t.Errorf("%s gave %d row groups, and the pages %v", name, out.NumRowGroups(), pages)
		}

		copied := job.Inputs[2].Path
		offset := must(must(file.NewParquetReader(bytes.NewReader(st.files[copied]))).RowGroup(0).MetaData().ColumnChunk(5)).DataPageOffset()
		if st.files[copied][offset-1] ^= 1; c.pages != nil {
			_, err := datafile.MergeBucket(t.Context(), st, job)
			if fault, ok := errors.AsType[*datafile.InputError](err); !ok || fault.Path != copied || !errors.Is(err, datafile.ErrDamaged) {
				t.Errorf("%s with a changed bit gave %v", name, err)
			}
		}
	}
}

// countingStore counts the bytes that are read of one file.
type countingStore struct {
	store.Store
	path  string
	bytes atomic.Int64
}

func (s *countingStore) ReadAt(ctx context.Context, path string, buf []byte, offset int64) (int, error) {
	if path == s.path {
		s.bytes.Add(int64(len(buf)))
	}
	return s.Store.ReadAt(ctx, path, buf, offset)
}

func lookupJob(s *paimon.Schema, in datafile.Input, above ...datafile.Input) datafile.BucketJob {
	job := bucketJob(s, in)
	job.OutputLevel, job.Above = 4, above
	return job
}

func TestALookupReadsOnlyThePagesOfItsKeys(t *testing.T) {
	st, s := newBucketStore(), keyedSchema(fieldsOf("id STRING NOT NULL", "note STRING"), "deletion-vectors.enabled=true")
	var top []kv
	for id := range 20_000 {
		top = append(top, kv{values: record{0: fmt.Sprintf("%06d%0200d", id, 0), 1: "old"}})
	}
	above := st.putOwn(t, s, 5, top, "file.compression=none", "parquet.page.row.count.limit=100", "file.block-size=1 mb")
	beyond := datafile.Input{Path: "/absent", File: entryOf(s, 5, []kv{{values: record{0: "z"}}})}
	update := []kv{{top[7].values, 1, updateAfter}, {record{0: "019000 is new"}, 2, insert}, {top[19_990].values, 3, updateAfter}}
	counted := &countingStore{Store: st, path: above.Path}
	job := lookupJob(s, st.put(s, 0, update, 10), above, beyond)
	job.Shrink(100, 64, false)
	result := mergeBucket(t, counted, job)
	if got := result.Marked[above.File.FileName].ToArray(); !slices.Equal(got, []uint64{7, 19_990}) || len(result.Upgraded) != 1 {
		t.Errorf("marked %v and upgraded %v", got, result.Upgraded)
	}
	if read := counted.bytes.Load(); read > above.File.FileSize/10 {
		t.Errorf("read %d of %d bytes", read, above.File.FileSize)
	}
}

func TestALookupOfAKeyBetweenTwoRowGroupsReadsThemOnlyAFewTimes(t *testing.T) {
	const rows = 30_000
	st, s := newBucketStore(), keyedSchema(fieldsOf("id STRING NOT NULL"), "deletion-vectors.enabled=true", "data-file.thin-mode=true")
	key := func(id int) kv { return kv{values: record{0: fmt.Sprintf("%030d", id)}} }
	var top []kv
	for id := range rows + 100 {
		top = append(top, key(2*id))
	}
	above := st.put(s, 5, top, rows, asPyarrow, uncompressed, parquet.WithDictionaryDefault(false))
	counted := &countingStore{Store: st, path: above.Path}
	result := mergeBucket(t, counted, lookupJob(s, st.put(s, 0, []kv{key(2*rows - 1), key(2*rows + 2)}, 9), above))
	if got := result.Marked[above.File.FileName].ToArray(); !slices.Equal(got, []uint64{rows + 1}) {
		t.Errorf("marked %v", got)
	}
	if read := counted.bytes.Load(); read > 3*above.File.FileSize {
		t.Errorf("read %d bytes of a file of %d", read, above.File.FileSize)
	}
}

func TestAFileWithAnotherKeyIsRefusedEvenIfItWouldNotBeOpened(t *testing.T) {
	st, old := newBucketStore(), keyedSchema(fieldsOf("id INT NOT NULL", "note STRING"))
	s := keyedSchema(noteFields, "deletion-vectors.enabled=true")
	s.ID = 1
	// Read as a BIGINT, the bound -1 is above four billion.
	narrow, wide := st.put(old, 5, notes(-1, 0, 1, 10), 9), st.put(s, 0, notes(-1, 0, 1, 20), 9)
	for name, job := range map[string]datafile.BucketJob{"above": lookupJob(s, wide, narrow), "an input": bucketJob(s, narrow)} {
		_, err := datafile.MergeBucket(t.Context(), st, job)
		if fault, ok := errors.AsType[*datafile.InputError](err); !ok || fault.Path != narrow.Path || !errors.Is(err, datafile.ErrUnsupported) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestAFalsePageBoundHidesNoKey(t *testing.T) {
	st, s := newBucketStore(), keyedSchema(noteFields, "deletion-vectors.enabled=true", "data-file.thin-mode=true")
	above := st.putOwn(t, s, 5, notes(0, 1000, 1, 5000), "parquet.page.row.count.limit=100", "data-file.thin-mode=true")
	data, bound := st.files[above.Path], append([]byte{8}, plain(int64(499))...)
	if bytes.Count(data, bound) != 1 {
		t.Fatal("the page's greatest key is not in the index once")
	}
	st.files[above.Path] = bytes.Replace(data, bound, append([]byte{8}, plain(int64(401))...), 1)
	result := mergeBucket(t, st, lookupJob(s, st.put(s, 0, notes(450, 451, 1, 1e6), 1), above))
	if rows := result.Marked[above.File.FileName]; rows == nil || !rows.Contains(450) {
		t.Errorf("marked %v", result.Marked)
	}
}

func TestLevelsAndChangelogsHaveTheirOwnOptions(t *testing.T) {
	st, s := newBucketStore(), keyedSchema(fieldsOf("id STRING NOT NULL", "a INT", "b INT"),
		"changelog-producer=lookup", "compaction.force-rewrite-all-files=true", "data-file.thin-mode=true",
		"file.compression.per.level=4:gzip,5:snappy", "metadata.stats-mode.per.level=5:counts", "metadata.stats-keep-first-n-columns=1",
		"changelog-file.prefix=log-", "changelog-file.compression=none", "changelog-file.stats-mode=full")
	key := strings.Repeat("k", 200)
	result := mergeBucket(t, st, bucketJob(s, st.put(s, 0, []kv{{values: record{0: key, 1: number(1), 2: number(2)}}}, 1)))
	for prefix, c := range map[string]struct {
		file   paimon.DataFile
		codec  compress.Compression
		bounds bool
	}{"data-": {result.Files[0], compress.Codecs.Snappy, false}, "log-": {result.Changelog[0], compress.Codecs.Uncompressed, true}} {
		r := must(file.NewParquetReader(bytes.NewReader(st.files[store.Join(bucketDir, c.file.FileName)])))
		stats := statsByName(s, c.file)
		keyLow := must(paimon.DecodeRow(c.file.KeyStats.Min, []paimon.DataType{s.Fields[0].Type}))[0]
		if !strings.HasPrefix(c.file.FileName, prefix) || must(r.RowGroup(0).MetaData().ColumnChunk(0)).Compression() != c.codec ||
			!slices.Equal(c.file.ValueStatsCols, []string{"id", "a"}) || (stats["a"].low != nil) != c.bounds || stats["id"].low != key[:128] || keyLow != key[:128] {
			t.Errorf("wrote %+v with the statistics %v", c.file, stats)
		}
	}
}

func TestPartitionColumnsAreNoPartOfTheStoredKey(t *testing.T) {
	st, s := newBucketStore(), keyedSchema(fieldsOf("id BIGINT NOT NULL", "day STRING NOT NULL", "n INT"), "merge-engine=aggregation", "fields.default-aggregate-function=sum")
	s.PrimaryKeys, s.PartitionKeys = []string{"day", "id"}, []string{"day"}
	row := func(id, n int, sequence int64, kind int) kv {
		return kv{record{0: number(id), 1: "monday", 2: number(n)}, sequence, kind}
	}
	job := bucketJob(s, st.put(s, 0, []kv{row(1, 3, 0, deletion), row(2, 3, 1, deletion), row(3, 5, 2, updateAfter)}, 9), st.put(s, 0, []kv{row(2, 4, 3, deletion)}, 9))
	job.Partition = must(paimon.EncodeRow([]any{"monday"}, s.PartitionTypes()))
	// A key's only record never meets the engine, and two deletes add up to an insert.
	st.expectRecords(t, job, mergeBucket(t, st, job).Files, paimon.SourceCompact, []kv{row(2, -7, 3, insert), row(3, 5, 2, updateAfter)})
}

func TestLongRowsAndChunksThatOutgrowTheirDictionaries(t *testing.T) {
	st, s := newBucketStore(), keyedSchema(fieldsOf("id BIGINT NOT NULL", "list ARRAY<STRING>", "n INT", "ok BOOLEAN"), "parquet.page.row.count.limit=700", "parquet.dictionary.page.size=2000")
	var files [2][]kv
	for version, step := range []int{1, 7} {
		for id := 0; id < 6000; id += step {
			list := make([]any, id%3)
			if id%1000 < 8 {
				list = make([]any, 2500)
			}
			for i := range list {
				list[i] = fmt.Sprint(version, id/50, i%5)
			}
			files[version] = append(files[version], kv{values: record{0: number(id), 1: list, 2: number(id / 4), 3: id%900 < 450}, sequence: int64(version)})
		}
	}
	job := bucketJob(s, st.put(s, 5, files[0], 5000, parquet.WithDataPageSize(300), parquet.WithBatchSize(1000)), st.putOwn(t, s, 0, files[1]))
	job.Shrink(2900, 64, false)
	st.expectRecords(t, job, mergeBucket(t, st, job).Files, paimon.SourceCompact, newest(files[0], files[1]))
}

func TestAKeyColumnTooLargeToHoldIsGatheredTwice(t *testing.T) {
	st, s := newBucketStore(), keyedSchema(fieldsOf("id BYTES NOT NULL"), "file.compression=none")
	var records []kv
	for id := range 90 {
		records = append(records, kv{values: record{0: fmt.Sprintf("%03d%s", id, strings.Repeat("k", 100_000))}})
	}
	job := bucketJob(s, st.put(s, 0, records, 90, parquet.WithBatchSize(1), parquet.WithStats(false)), st.put(s, 0, records[:1], 1))
	columns := st.read(bucketDir, datafile.Result{Files: mergeBucket(t, st, job).Files}).groups[0]
	for _, i := range []int{0, 3} {
		if !slices.EqualFunc(columns[i], records, func(c cell, r kv) bool { return string(c.value.(parquet.ByteArray)) == r.values[0] }) {
			t.Errorf("column %d does not hold the keys", i)
		}
	}
}

func TestExpiryLeavesNoKeyTwiceUnderDeletionVectors(t *testing.T) {
	st, s := newBucketStore(), keyedSchema(fieldsOf("id INT NOT NULL", "at INT"),
		"deletion-vectors.enabled=true", "record-level.expire-time=10 s", "record-level.time-field=at")
	at := func(id, seconds int) kv { return kv{values: record{0: number(id), 1: number(seconds)}} }
	// No statistics show the expired records, so both files stay as they are.
	above := st.put(s, 5, []kv{at(1, 0), at(2, 100), at(3, 0)}, 9)
	job := lookupJob(s, st.put(s, 0, []kv{at(1, 100), at(2, 0)}, 9), above)
	job.Now = time.Unix(100, 0)
	result := mergeBucket(t, st, job)
	if got := result.Marked[above.File.FileName].ToArray(); len(result.Upgraded) != 1 || !slices.Equal(got, []uint64{0, 1}) {
		t.Errorf("upgraded %v and marked %v", result.Upgraded, got)
	}
}

func TestWhatPaimonRefusesToMergeFailsAndBlamesNoFile(t *testing.T) {
	for reason, c := range map[string]struct {
		settings []string
		kind     int
	}{
		"first-row takes no retraction":      {[]string{"merge-engine=first-row"}, deletion},
		"partial-update takes no retraction": {[]string{"merge-engine=partial-update"}, updateBefore},
		"max takes no retraction":            {[]string{"merge-engine=aggregation", "fields.n.aggregate-function=max"}, deletion},
		"the sum overflows":                  {[]string{"merge-engine=aggregation", "fields.n.aggregate-function=sum", "fields.n.sum.fail-on-overflow=true"}, insert},
		"the column is NOT NULL":             {[]string{"merge-engine=aggregation"}, deletion},
	} {
		st, s := newBucketStore(), keyedSchema(fieldsOf("id INT NOT NULL", "n TINYINT NOT NULL"), c.settings...)
		row := record{0: number(1), 1: number(100)}
		job := bucketJob(s, st.put(s, 5, []kv{{row, 0, insert}}, 1), st.put(s, 0, []kv{{row, 1, c.kind}}, 1))
		_, err := datafile.MergeBucket(t.Context(), st, job)
		if err == nil || !strings.Contains(err.Error(), reason) || !strings.Contains(err.Error(), job.Inputs[1].Path) || datafile.IsInputFault(err) || len(st.files) != 2 {
			t.Errorf("got %v, want %q", err, reason)
		}
	}
}

func TestCheckBucketTableAndSchema(t *testing.T) {
	for _, setting := range []string{"file.compression.per.level=3:lzo", "file.compression=lzo", "fields.note.new=1", "parquet.bloom.filter.enabled=true"} {
		if err := datafile.CheckBucketTable(keyedSchema(noteFields, "file.compression.per.level=1:zstd", setting)); !errors.Is(err, datafile.ErrUnsupported) {
			t.Errorf("%s gave %v", setting, err)
		}
	}
	if _, ok := errors.AsType[compaction.Unsupported](datafile.CheckBucketTable(keyedSchema(noteFields, "bucket=-2"))); !ok {
		t.Error("the refusal of the rules was lost")
	}
	current := keyedSchema(noteFields, "file.compression.per.level=0:lzo")
	if err := errors.Join(datafile.CheckBucketTable(current), datafile.CheckBucketSchema(keyedSchema(fieldsOf("id BIGINT NOT NULL")), current)); err != nil {
		t.Error(err)
	}
	if err := datafile.CheckBucketSchema(keyedSchema(fieldsOf("id INT NOT NULL")), current); !errors.Is(err, datafile.ErrUnsupported) {
		t.Errorf("a key of another type gave %v", err)
	}
}
