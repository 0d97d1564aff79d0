package datafile_test

import (
	"errors"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/parquet/compress"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

var blobs = &paimon.Schema{Fields: fieldsOf("id INT", "blob BYTES")}

// blobInput writes about a kilobyte for each row.
func blobInput(t testing.TB, rows, groupRows int) (datafile.Input, []record) {
	g, records := newGenerator(rows), make([]record, rows)
	for i := range records {
		records[i] = record{0: big.NewRat(int64(i), 1), 1: g.noise(1000)}
	}
	return writeInput(t, blobs, records, groupRows, asPyarrow, zstd), records
}

func (m merged) groupRows() (rows []int64) {
	for _, in := range m.inputs() {
		for _, group := range openFile(in.Path).MetaData().RowGroups {
			rows = append(rows, group.NumRows)
		}
	}
	return rows
}

func TestLargeRowGroupsAreCopiedAndTinyOnesDoNotSurvive(t *testing.T) {
	large, largeRecords := blobInput(t, 4510, 4500)
	tiny, tinyRecords := blobInput(t, 30, 10)
	m := merge(t, datafile.Job{Schema: blobs, Inputs: []datafile.Input{tiny, large, tiny, large}})
	m.expect(t, slices.Repeat(slices.Concat(largeRecords, tinyRecords), 2))
	if got := m.groupRows(); m.CopiedGroups != 2 || m.DecodedGroups != 8 || !slices.Equal(got, []int64{4500, 4500, 80}) {
		t.Errorf("made %v, with row groups of %v", m, got)
	}

	deleting := large
	deleting.Deleted = roaring64.BitmapOf(7)
	for name, job := range map[string]datafile.Job{
		"a deleted row": {Schema: blobs, Inputs: []datafile.Input{deleting}},
		"another codec": {Schema: blobs, Inputs: []datafile.Input{large}, Options: paimon.Options{"file.compression": "snappy"}},
	} {
		if m := merge(t, job); m.CopiedGroups != 0 {
			t.Errorf("with %s, made %v", name, m)
		}
	}
}

func TestOutputsRollAtTheTargetSize(t *testing.T) {
	const target = 100 << 10
	small, _ := blobInput(t, 10, 10)
	large, _ := blobInput(t, 1000, 1000)
	for _, inputs := range [][]datafile.Input{slices.Repeat([]datafile.Input{small}, 100), {large}} {
		m := merge(t, datafile.Job{Schema: blobs, Inputs: inputs, Options: paimon.Options{"target-file-size": "100 kb"}})
		for i, f := range m.Files {
			if f.FileSize > target*8/5 || f.FileSize < target && i < len(m.Files)-1 {
				t.Errorf("file %d of %d has %d bytes", i, len(m.Files), f.FileSize)
			}
		}
		if rows := len(m.rows(t)); rows != 1000 {
			t.Errorf("%d rows", rows)
		}
	}
}

func TestAFileTooLargeToHoldIsReadInFewRanges(t *testing.T) {
	in, records := blobInput(t, 18_000, 17_500)
	for _, deleted := range [][]uint64{nil, {0, 17_999}} {
		in.Deleted = roaring64.BitmapOf(deleted...)
		var reads atomic.Int64
		st := storetest.Wrap(store.Local(), func(c storetest.Call) error {
			if c.Op == storetest.ReadAt {
				reads.Add(1)
			}
			return nil
		})
		job := datafile.Job{Schema: blobs, Dir: t.TempDir(), Inputs: []datafile.Input{in}}
		m := merged{must(datafile.Merge(t.Context(), st, job)), job}
		if m.expect(t, records[len(deleted)/2:len(records)-len(deleted)/2]); reads.Load() > 5 {
			t.Errorf("%d reads for %d bytes", reads.Load(), in.File.FileSize)
		}
	}
}

func TestSmallFilesAreReadOnceAndTogether(t *testing.T) {
	const files = 20
	in, _ := blobInput(t, 5, 2)
	var allStarted sync.WaitGroup
	allStarted.Add(files)
	// A further read would panic, and reads in turn would never end.
	st := storetest.Wrap(store.Local(), func(c storetest.Call) error {
		if !c.Mutates {
			allStarted.Done()
			allStarted.Wait()
		}
		return nil
	})
	result := must(datafile.Merge(t.Context(), st, datafile.Job{Schema: blobs, Dir: t.TempDir(), Inputs: slices.Repeat([]datafile.Input{in}, files)}))
	if got := result.Files[0].RowCount; got != 5*files {
		t.Errorf("%d rows", got)
	}
}

func TestDeletingEveryRowWritesNothing(t *testing.T) {
	in, _ := blobInput(t, 3, 2)
	in.Deleted = roaring64.BitmapOf(0, 1, 2)
	m := merge(t, datafile.Job{Schema: blobs, Inputs: []datafile.Input{in}})
	if expectEmpty(t, m.job.Dir); len(m.Files) != 0 {
		t.Errorf("made %v", m)
	}
}

func TestOptionsShapeTheOutputAndEachAttemptHasNewNames(t *testing.T) {
	in, _ := blobInput(t, 3, 2)
	in.File.MinSequenceNumber = 40
	job := datafile.Job{Schema: blobs, Inputs: slices.Repeat([]datafile.Input{in}, 50), Options: paimon.Options{
		"data-file.prefix": "part-", "file.suffix.include.compression": "true", "file.compression": "zstd",
		"parquet.compression": "GZIP", "parquet.compression#blob": "snappy", "parquet.enable.dictionary#id": "false",
	}}
	first, second := merge(t, job), merge(t, job)
	f := first.Files[0]
	if !regexp.MustCompile(`^part-[0-9a-f-]{36}-0\.zstd\.parquet$`).MatchString(f.FileName) || f.FileName == second.Files[0].FileName {
		t.Errorf("two attempts wrote %s and %s", f.FileName, second.Files[0].FileName)
	}
	if f.MinSequenceNumber != 40 || f.MaxSequenceNumber != 189 {
		t.Errorf("sequence numbers %d to %d", f.MinSequenceNumber, f.MaxSequenceNumber)
	}
	group := openFile(first.inputs()[0].Path).RowGroup(0).MetaData()
	id, blob := must(group.ColumnChunk(0)), must(group.ColumnChunk(1))
	if id.Compression() != compress.Codecs.Gzip || id.HasDictionaryPage() || blob.Compression() != compress.Codecs.Snappy || !blob.HasDictionaryPage() {
		t.Errorf("the columns are stored as %v", group)
	}
}

func TestOwnOutputIsReadBackInEveryCodec(t *testing.T) {
	in, records := blobInput(t, 300, 300)
	for _, codec := range []string{"lz4", "gzip"} {
		first := merge(t, datafile.Job{Schema: blobs, Inputs: []datafile.Input{in}, Options: paimon.Options{"file.compression": codec}})
		merge(t, datafile.Job{Schema: blobs, Inputs: first.inputs()}).expect(t, records)
	}
}

func TestAFileNewerThanTheJobsSchemaIsRefused(t *testing.T) {
	newer := &paimon.Schema{ID: 1, Fields: fieldsOf("id INT", "blob BYTES", "added INT")}
	in := writeInput(t, newer, []record{{2: big.NewRat(1, 1)}}, 1)
	expectVerdict(t, datafile.Job{Schema: blobs, Inputs: []datafile.Input{in}}, datafile.ErrUnsupported, in.Path, "newer")
}

func TestCheckTable(t *testing.T) {
	for _, c := range []struct {
		column      string
		options     paimon.Options
		unsupported bool
		reason      string
	}{
		{"v ARRAY<BLOB>", nil, true, `column "v": the type BLOB`},
		{"v VARIANT", shredding(`"TIMESTAMP(9)"`), true, `shred a VARIANT into "TIMESTAMP(9)"`},
		{"v VARIANT", shredding(`{"type":"MAP"}`), true, `shred a VARIANT into "MAP"`},
		{"v VARIANT", paimon.Options{"parquet.variant.shreddingSchema": "{"}, true, "variant.shreddingSchema"},
		{"_ROW_ID INT", paimon.Options{"row-tracking.enabled": "true"}, true, "_ROW_ID"},
		{"v INT", paimon.Options{"data-evolution.enabled": "true"}, true, "data-evolution"},
		{"v INT", paimon.Options{"file-index.bsi.columns": "v"}, true, "file-index.bsi.columns"},
		{"v INT", paimon.Options{"file.format": "orc"}, true, "only Parquet"},
		{"v INT", paimon.Options{"file.compression": "lzo"}, true, `"lzo"`},
		{"v INT", paimon.Options{"parquet.bloom.filter.enabled#v": "true"}, true, "bloom"},
		{"v INT", paimon.Options{"parquet.encryption.footer.key": "k"}, true, "encrypt"},
		{"v INT", paimon.Options{"target-file-size": "0"}, false, "target-file-size"},
		{"v INT", paimon.Options{"fields.v.stats-mode": "truncate(0)"}, false, "fields.v.stats-mode"},
		{"v INT", paimon.Options{"data-file.prefix": "../"}, false, "data-file.prefix"},
	} {
		err := datafile.CheckTable(&paimon.Schema{Fields: fieldsOf(c.column)}, c.options)
		if err == nil || errors.Is(err, datafile.ErrUnsupported) != c.unsupported || !strings.Contains(err.Error(), c.reason) {
			t.Errorf("%s with %v gave %v", c.column, c.options, err)
		}
	}
}

func TestCheckSchemaAllowsOnlyExactChanges(t *testing.T) {
	change := func(from, to paimon.DataType) error {
		return datafile.CheckSchema(&paimon.Schema{Fields: []paimon.Field{{Type: from}}}, &paimon.Schema{Fields: []paimon.Field{{Type: to}}})
	}
	for _, from := range slices.Sorted(maps.Keys(widenings)) {
		for _, to := range widenings[from] {
			if err := change(typeOf(from), typeOf(to)); err != nil {
				t.Errorf("%s to %s: %v", from, to, err)
			}
			if err := change(typeOf("ARRAY<"+to+">"), typeOf("ARRAY<"+from+">")); !errors.Is(err, datafile.ErrUnsupported) {
				t.Errorf("%s to %s: %v", to, from, err)
			}
		}
	}
	for _, pair := range [][2]string{
		{"INT", "FLOAT"}, {"BIGINT", "DOUBLE"}, {"INT", "DECIMAL(11, 2)"}, {"DECIMAL(5, 2)", "DECIMAL(5, 3)"}, {"INT", "STRING"},
		{"CHAR(2)", "CHAR(3)"}, {"BINARY(2)", "BINARY(3)"}, {"DATE", "TIMESTAMP(3)"}, {"TIMESTAMP(3)", "TIMESTAMP(3) WITH LOCAL TIME ZONE"},
	} {
		if err := change(typeOf(pair[0]), typeOf(pair[1])); !errors.Is(err, datafile.ErrUnsupported) {
			t.Errorf("%s to %s: %v", pair[0], pair[1], err)
		}
	}
	row := func(fields ...paimon.Field) paimon.DataType {
		return paimon.DataType{Kind: paimon.TypeRow, Fields: fields}
	}
	f := fieldsOf("a INT", "b INT", "c INT NOT NULL")
	for _, to := range []paimon.DataType{row(f[1]), row(f[0], f[2])} {
		if err := change(row(f[0]), to); !errors.Is(err, datafile.ErrUnsupported) {
			t.Errorf("to %s: %v", to, err)
		}
	}
}
