package datafile_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/model/paimon"
)

var tracked = &paimon.Schema{Fields: fieldsOf("n BIGINT"), Options: paimon.Options{"row-tracking.enabled": "true"}}

// The ways in which a file has the columns of row tracking: as written, as compacted, and as updated.
var trackedLayouts = [][]string{
	{"n BIGINT"},
	{"n BIGINT", "_ROW_ID BIGINT NOT NULL", "_SEQUENCE_NUMBER BIGINT NOT NULL"},
	{"n BIGINT", "_ROW_ID BIGINT", "_SEQUENCE_NUMBER BIGINT"},
}

// trackedInput returns a file, and the value, id and sequence number of each of its rows.
func trackedInput(t *testing.T, random *rand.Rand, columns []string) (in datafile.Input, want [][3]int64) {
	first, sequence := random.Int64N(1<<40), 100+random.Int64N(100)
	stored, records := &paimon.Schema{Fields: fieldsOf(columns...)}, make([]record, 1+random.IntN(5000))
	for i := range records {
		row := [3]int64{random.Int64(), first + int64(i), sequence}
		records[i] = record{0: big.NewRat(row[0], 1)}
		for c, f := range stored.Fields[1:] {
			if f.Type.NotNull || random.IntN(2) == 0 {
				row[c+1] = random.Int64N(100)
				records[i][f.ID] = big.NewRat(row[c+1], 1)
			}
		}
		want = append(want, row)
	}
	in = writeInput(t, stored, records, 1+len(records)/(1+random.IntN(3)), asPyarrow, zstd)
	in.Schema, in.File.FirstRowID, in.File.MaxSequenceNumber = tracked, &first, sequence
	return in, want
}

func wantTracked(t *testing.T, m merged, want [][3]int64) {
	t.Helper()
	var got [][3]int64
	for _, in := range m.inputs() {
		columns, least, greatest := readFile(in.Path).columns(), int64(math.MaxInt64), int64(0)
		for i := range columns[0] {
			row := [3]int64{columns[0][i].value.(int64), columns[1][i].value.(int64), columns[2][i].value.(int64)}
			got, least, greatest = append(got, row), min(least, row[2]), max(greatest, row[2])
		}
		if f := in.File; f.MinSequenceNumber != least || f.MaxSequenceNumber != greatest || f.FirstRowID != nil || fmt.Sprint(f.WriteCols) != "[n _ROW_ID _SEQUENCE_NUMBER]" {
			t.Errorf("sequence numbers from %d to %d are described as %+v", least, greatest, f)
		}
	}
	order := func(a, b [3]int64) int { return slices.Compare(a[:], b[:]) }
	if !slices.Equal(slices.SortedFunc(slices.Values(got), order), slices.SortedFunc(slices.Values(want), order)) {
		t.Fatalf("the %d rows differ from the %d that are wanted", len(got), len(want))
	}
}

func TestEveryRowKeepsItsIDAndSequenceNumber(t *testing.T) {
	copied := 0
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		job := datafile.Job{Schema: tracked, Options: paimon.Options{
			"row-tracking.enabled": "true", "target-file-size": "60 kb", "file.block-size": []string{"4 kb", "24 kb", "1 mb"}[seed%3],
		}}
		var want [][3]int64
		for _, columns := range trackedLayouts {
			in, rows := trackedInput(t, random, columns)
			in.Deleted = roaring64.New()
			for range random.IntN(3) * 10 {
				from := random.Uint64N(uint64(len(rows)))
				in.Deleted.AddRange(from, min(from+1+random.Uint64N(40), uint64(len(rows))))
			}
			for i, row := range rows {
				if !in.Deleted.ContainsInt(i) {
					want = append(want, row)
				}
			}
			job.Inputs = append(job.Inputs, in)
		}
		first := merge(t, job)
		wantTracked(t, first, want)
		job.Inputs = first.inputs()
		second := merge(t, job)
		wantTracked(t, second, want)
		copied += min(first.CopiedGroups, second.CopiedGroups)
	}
	if copied == 0 {
		t.Error("no row group was copied")
	}
}

func TestAFileWhoseRowIDsWouldChangeIsRefused(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, columns := range [][]string{trackedLayouts[0], trackedLayouts[2]} {
		in, _ := trackedInput(t, random, columns)
		expectVerdict(t, datafile.Job{Schema: tracked, Options: paimon.Options{}, Inputs: []datafile.Input{in}}, datafile.ErrUnsupported, in.Path, "row tracking")
		in.File.FirstRowID = nil
		expectVerdict(t, datafile.Job{Schema: tracked, Inputs: []datafile.Input{in}}, datafile.ErrUnsupported, in.Path, "has no id")
		in.File.WriteCols = []string{"n"}
		expectVerdict(t, datafile.Job{Schema: tracked, Inputs: []datafile.Input{in}}, datafile.ErrUnsupported, in.Path, "data evolution")
	}
}
