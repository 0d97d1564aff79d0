package bucketfiles_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/bucketfiles"
	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

func TestLargeManifestsOfOtherBucketsAreReadOnce(t *testing.T) {
	a := appendtest.Create(t, store.Local(), t.TempDir())
	// Each manifest has a thousand files of one bucket. The last deletes all but one of the first's.
	commit := func(kind paimon.FileKind, dt string, bucket int32, first int) {
		a.Commit(paimon.CommitAppend, func(*paimon.Snapshot) (entries []paimon.Entry) {
			for i := first; i <= 1000; i++ {
				entries = append(entries, paimon.Entry{Kind: kind, Partition: a.Partition(dt), Bucket: bucket, File: paimon.DataFile{FileName: fmt.Sprint(dt, bucket, "-", i)}})
			}
			return entries
		})
	}
	commit(paimon.Add, "a", 1, 0)
	commit(paimon.Add, "a", 2, 0)
	commit(paimon.Add, "b", 1, 0)
	commit(paimon.Delete, "a", 1, 1)

	var reader bucketfiles.Reader
	for _, wantReads := range []int{6, 2} {
		var names []string
		reads := 0
		counted := table.Open(storetest.Wrap(a.Store(), func(call storetest.Call) error {
			if !strings.Contains(call.Path, "manifest-list") {
				reads++
			}
			return nil
		}), a.Root())
		err := reader.Live(t.Context(), counted, a.Latest(), []compaction.BucketID{{Partition: string(a.Partition("a")), Number: 1}}, func(e paimon.Entry) error {
			names = append(names, e.File.FileName)
			return nil
		})
		if err != nil || !slices.Equal(names, []string{"a1-0"}) || reads != wantReads {
			t.Errorf("got %v, %v in %d reads, want %d", names, err, reads, wantReads)
		}
	}
}
