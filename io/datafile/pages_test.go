package datafile_test

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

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
