package planner_test

import (
	"fmt"
	"testing"

	"github.com/lakedredge/dredge/internal/planner"
	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

func TestASortIsCutOnlyIntoRangesThatTheRunnerCanGroup(t *testing.T) {
	for _, c := range []struct {
		bytes, target, rangeBytes int64
		want                      int
	}{
		{1 << 30, 256 << 20, 0, 4},
		{1 << 40, 256 << 20, 0, 1024},
		{1 << 30, 256 << 20, 8 << 20, 0},
		{1 << 30, 8 << 20, 8 << 20, 128},
		{1 << 40, 8 << 20, 8 << 20, 0},
	} {
		table := appendtest.Create(t, store.Local(), t.TempDir(), "target-file-size", fmt.Sprint(c.target))
		table.Commit(paimon.CommitAppend, func(*paimon.Snapshot) []paimon.Entry {
			return []paimon.Entry{{Partition: table.Partition("a"), TotalBuckets: -1, File: paimon.DataFile{FileName: "data-0.parquet", FileSize: c.bytes, RowCount: 1}}}
		})
		target, ranges := table.Target(), -1
		target.Order = compaction.ParseOrder("order", "id")
		base, err := commit.ReadBase(t.Context(), table.Store(), target)
		if err != nil {
			t.Fatal(err)
		}
		p, err := planner.New(target, base, planner.Config{PartFiles: 1, PartBytes: 1, Spread: 2, RangeBytes: c.rangeBytes}, func(part compaction.Part) error {
			ranges = part.Tasks[0].Sort.Ranges
			return nil
		})
		if err == nil {
			err = p.Scan(t.Context())
		}
		if err != nil || ranges != c.want {
			t.Errorf("%+v gives %d ranges, %v", c, ranges, err)
		}
	}
}
