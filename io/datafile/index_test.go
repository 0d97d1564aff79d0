package datafile_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

func TestAFileIndexIsTheOneThatJavaWrote(t *testing.T) {
	written := table.Open(store.Local(), must(filepath.Abs("../../testdata/tables/extra-files")))
	job := must(jobsAt(t.Context(), written, must(written.LatestSnapshot(t.Context()))))[0]
	job.Inputs = job.Inputs[:1]
	want := must(os.ReadFile(job.Inputs[0].Path + ".index"))

	out := merge(t, job).inputs()[0]
	if got := must(os.ReadFile(out.Path + ".index")); !bytes.Equal(got, want) || out.File.EmbeddedIndex != nil || len(out.File.ExtraFiles) != 1 {
		t.Errorf("got %x and %+v, want %x", got, out.File, want)
	}
	delete(job.Schema.Options, "file-index.in-manifest-threshold")
	if got := merge(t, job).Files[0]; !bytes.Equal(got.EmbeddedIndex, want) || len(got.ExtraFiles) != 0 {
		t.Errorf("got %+v, want %x embedded", got, want)
	}
}

func TestTheRowsOfCopiedGroupsAreIndexed(t *testing.T) {
	in, records := blobInput(t, 300, 100)
	options := paimon.Options{"file-index.bitmap.columns": "id", "file-index.bloom-filter.columns": "id", "file-index.in-manifest-threshold": "1 mb"}
	job := datafile.Job{Schema: blobs, Options: options, Inputs: []datafile.Input{in}}
	decoded := merge(t, job)
	options["file.block-size"] = largestGroup(in)
	copied := merge(t, job)
	copied.expect(t, records)
	if decoded.CopiedGroups != 0 || copied.CopiedGroups != 3 || !bytes.Equal(copied.Files[0].EmbeddedIndex, decoded.Files[0].EmbeddedIndex) {
		t.Errorf("the indexes of %v and of %v differ", decoded, copied)
	}
}

func TestAValueTooLongForABitmapIsBlamedOnItsFile(t *testing.T) {
	short, _ := textInput(t, []string{"a"})
	long, _ := textInput(t, []string{strings.Repeat("x", 64<<10+1)})
	job := datafile.Job{Schema: texts, Options: paimon.Options{"file-index.bitmap.columns": "s"}, Inputs: []datafile.Input{short, long}}
	expectVerdict(t, job, datafile.ErrUnsupported, long.Path, "bitmap index")
}

func TestAFailureWhileIndexingLeavesNoFile(t *testing.T) {
	in, _ := blobInput(t, 300, 100)
	options := paimon.Options{"file-index.bloom-filter.columns": "blob", "target-file-size": "150 kb"}
	for _, fault := range []error{storetest.ErrInjected, storetest.LostReply(storetest.ErrInjected), store.ErrNotFound} {
		for n, failed := 1, true; failed; n++ {
			job, calls := datafile.Job{Schema: blobs, Options: options, Inputs: []datafile.Input{in}, Dir: t.TempDir()}, 0
			result, err := datafile.Merge(t.Context(), storetest.Wrap(store.Local(), func(call storetest.Call) error {
				if call.Path != in.Path {
					if calls++; calls == n {
						return fault
					}
				}
				return nil
			}), job)
			left := must(os.ReadDir(job.Dir))
			if failed = err != nil; len(left) != 2*len(result.Files) || datafile.IsInputFault(err) || !failed && (len(left) < 4 || calls >= n) {
				t.Fatalf("failing call %d gave %v, and left %v", n, err, left)
			}
		}
	}
}
