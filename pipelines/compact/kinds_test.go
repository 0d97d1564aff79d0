package compact_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/compact"
)

var sidecarIndex = []string{"file-index.bitmap.columns", "id", "file-index.in-manifest-threshold", "1 b"}

func writesIndex(call storetest.Call) bool {
	return call.Mutates && strings.HasSuffix(call.Path, ".index")
}

func TestTheSidecarsOfAConflictingTaskGoWithItsFiles(t *testing.T) {
	everywhere(t, func(s site) {
		t, table := s.t, s.create("t", sidecarIndex...)
		table.Append(5, "dropped")
		ids := table.Append(5, "kept")
		result := run(t, s.config(before(publishes, func() { table.Drop("dropped") })))
		wantEqual(t, "committed tasks", result.CommittedTasks, 1)
		wantIDs(t, table, ids)
		wantEqual(t, "the sidecar is there", table.Exists(table.DataPath(table.Live()[0])+".index"), true)
		wantEqual(t, "leftovers", len(table.Leftovers()), 0)
	})
}

func TestAnInterruptLeavesNoSidecar(t *testing.T) {
	s := localSite(t)
	table := s.create("t", sidecarIndex...)
	table.Append(5, "a", "b", "c", "d")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var sidecars atomic.Int64
	_, err := compact.Run(ctx, s.config(func(call storetest.Call) error {
		if writesIndex(call) && call.Op == storetest.Create && sidecars.Add(1) == 4 {
			interrupt()
		}
		return nil
	}))
	wantEqual(t, "interrupted", errors.Is(err, context.Canceled), true)
	wantEqual(t, "leftovers", len(table.Leftovers()), 0)
}

func TestOnlyFilesWithRowIDsAreMergedUnderRowTracking(t *testing.T) {
	everywhere(t, func(s site) {
		t, table := s.t, s.create("t", "row-tracking.enabled", "true")
		ids := table.Append(7, "a")
		table.Commit(paimon.CommitOverwrite, func(next *paimon.Snapshot) (entries []paimon.Entry) {
			for i, e := range table.Live()[:5] {
				old := e
				old.Kind, e.File.EmbeddedIndex = paimon.Delete, []byte("another identity")
				e.File.FirstRowID, e.File.MaxSequenceNumber = new(int64(3*i)), int64(2+i)
				entries = append(entries, old, e)
			}
			next.NextRowID = new(int64(15))
			return entries
		})
		wantEqual(t, "files without ids", left(run(t, s.config()), "has no row ids"), 2)
		wantIDs(t, table, ids)
		merged := table.Live()[2].File
		wantEqual(t, "rows and sequence numbers", [3]int64{merged.RowCount, merged.MinSequenceNumber, merged.MaxSequenceNumber}, [3]int64{15, 2, 6})
		wantEqual(t, "the next row id", *table.Latest().NextRowID, 15)
	})
}
