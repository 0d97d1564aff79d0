package datafile_test

import (
	"bytes"
	"fmt"
	"math/big"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/parquet"

	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

// pagesOf counts the data pages of a file's first chunk that use a dictionary, and the others.
func pagesOf(in datafile.Input) (numbered, plain int) {
	const dictionaryPage = 2
	for _, pages := range openFile(in.Path).MetaData().RowGroups[0].Columns[0].MetaData.EncodingStats {
		switch {
		case pages.PageType == dictionaryPage:
		case parquet.Encoding(pages.Encoding) == parquet.Encodings.Plain:
			plain += int(pages.Count)
		default:
			numbered += int(pages.Count)
		}
	}
	return numbered, plain
}

func TestADictionaryIsKeptWhileItPays(t *testing.T) {
	const pages = 5
	s, g := &paimon.Schema{Fields: fieldsOf("n BIGINT")}, newGenerator(1)
	for _, c := range []struct {
		name, codec string
		value       func(row int64) int64
		numbered    int
	}{
		{"distinct", "zstd", func(row int64) int64 { return row }, 0},
		{"from a large set", "zstd", func(int64) int64 { return g.Int64N(30_000) }, pages},
		{"half are new", "zstd", func(row int64) int64 { return row / 2 }, 3},
		{"half are new, uncompressed", "none", func(row int64) int64 { return row / 2 }, pages},
	} {
		records := make([]record, pages*20_000)
		for row := range records {
			records[row] = record{0: big.NewRat(c.value(int64(row)), 1)}
		}
		in := writeInput(t, s, records, len(records))
		m := merge(t, datafile.Job{Schema: s, Inputs: []datafile.Input{in}, Options: paimon.Options{"file.compression": c.codec}})
		if numbered, plain := pagesOf(m.inputs()[0]); numbered != c.numbered || plain != pages-c.numbered {
			t.Errorf("%s: %d pages use the dictionary and %d do not, want %d of %d to", c.name, numbered, plain, c.numbered, pages)
		}
		for row, cell := range readFile(m.inputs()[0].Path).columns()[0] {
			if want := records[row][0].(*big.Rat).Num().Int64(); cell.value != want {
				t.Fatalf("%s: row %d is %v, want %d", c.name, row, cell.value, want)
			}
		}
	}
}

func TestALargeValueStartsAPage(t *testing.T) {
	in, records := textInput(t, []string{"a", strings.Repeat("x", 2<<20), "b"})
	m := merge(t, jobOf(in))
	m.expect(t, records)
	if numbered, plain := pagesOf(m.inputs()[0]); numbered+plain != 3 {
		t.Errorf("it wrote %d pages, want 3", numbered+plain)
	}
}

// The dictionary makes the file small, so only the encoder can tell. The next file must
// find nothing of the page that was given up.
func TestARowThatIsTooLargeIsBlamedOnItsFile(t *testing.T) {
	s := &paimon.Schema{Fields: fieldsOf("list ARRAY<STRING>")}
	input := func(elements int) datafile.Input {
		return writeInput(t, s, []record{{0: slices.Repeat([]any{strings.Repeat("x", 100<<10)}, elements)}}, 1, zstd, parquet.WithStats(false))
	}
	small, large := input(2), input(500)
	job := datafile.Job{Schema: s, Inputs: []datafile.Input{small, large, small}}
	expectVerdict(t, job, datafile.ErrUnsupported, large.Path, "a row needs")
	faults := must(datafile.Vet(t.Context(), store.Local(), job))
	if got := fmt.Sprint(verdictOf(faults[0]), " ", verdictOf(faults[1]), " ", verdictOf(faults[2])); got != "sound unsupported sound" {
		t.Errorf("the files are %s", got)
	}
}

// smallFiles returns ten files of 2,400 rows of one column, whose pages are plain and have checksums.
func smallFiles(t *testing.T, value func(row int) any) (job datafile.Job, records []record) {
	job = datafile.Job{Schema: &paimon.Schema{Fields: fieldsOf("n BIGINT")}, Options: paimon.Options{"parquet.page.row.count.limit": "6000"}}
	for row := range 10 * 2400 {
		records = append(records, record{0: value(row)})
	}
	for part := range slices.Chunk(records, 2400) {
		first := datafile.Job{Schema: job.Schema, Inputs: []datafile.Input{writeInput(t, job.Schema, part, len(part))}, Options: paimon.Options{"parquet.enable.dictionary": "false"}}
		job.Inputs = append(job.Inputs, merge(t, first).inputs()...)
	}
	return job, records
}

func TestPagesOfSmallFilesAreCopiedUnlessNewOnesAreSmaller(t *testing.T) {
	g := newGenerator(1)
	random := func(int) any { return big.NewRat(g.Int64(), 1) }
	set := make([]any, 2400)
	for i := range set {
		set[i] = random(i)
	}
	// Three files make a page of 6,000 rows and one of 1,200. If the others are copied, each adds a page.
	const encoded, copied = 4, 2 + 7
	for name, c := range map[string]struct {
		value   func(row int) any
		options []string
		pages   int
	}{
		"random":                      {value: random, pages: copied},
		"with nulls":                  {value: func(row int) any { return []any{nil, random(row), random(row)}[row%3] }, pages: copied},
		"small pages":                 {value: func(int) any { return big.NewRat(g.Int64N(1<<20), 1) }, pages: encoded},
		"a dictionary pays":           {value: func(row int) any { return set[row%2400] }, pages: encoded},
		"a longer page compresses":    {value: func(row int) any { return set[row%2400] }, options: []string{"parquet.enable.dictionary", "false", "file.compression.zstd-level", "9"}, pages: encoded},
		"the codec changes":           {value: random, options: []string{"file.compression", "snappy"}, pages: encoded},
		"new pages are to be shorter": {value: random, options: []string{"parquet.page.row.count.limit", "2000"}, pages: 12},
	} {
		t.Run(name, func(t *testing.T) {
			job, records := smallFiles(t, c.value)
			for option := range slices.Chunk(c.options, 2) {
				job.Options[option[0]] = option[1]
			}
			m := merge(t, job)
			m.expect(t, records)
			if numbered, plain := pagesOf(m.inputs()[0]); numbered+plain != c.pages {
				t.Errorf("it wrote %d pages, want %d", numbered+plain, c.pages)
			}
		})
	}
}

func TestCopyingPagesKeepsNoDeletedRowAndNoDamage(t *testing.T) {
	g := newGenerator(1)
	job, records := smallFiles(t, func(int) any { return big.NewRat(g.Int64(), 1) })
	job.Inputs[5].Deleted = roaring64.BitmapOf(7)
	merge(t, job).expect(t, slices.Delete(slices.Clone(records), 5*2400+7, 5*2400+8))

	// The zstd frame of this page no longer starts as one. It has no checksum, so only decoding shows that.
	unchecked := writeInput(t, job.Schema, records[:2400], 2400, zstd, asPyarrow, parquet.WithDictionaryDefault(false))
	for reason, in := range map[string]datafile.Input{"checksum": job.Inputs[9], "decompress": unchecked} {
		data := must(os.ReadFile(in.Path))
		data[bytes.Index(data, []byte("\x28\xb5\x2f\xfd"))]++
		if err := os.WriteFile(in.Path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		job.Inputs[9] = in
		expectVerdict(t, job, datafile.ErrDamaged, in.Path, reason)
	}
}
