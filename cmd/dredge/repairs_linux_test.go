package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/io/history"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

func TestRepairsOfAMillionFilesStayWithin512MB(t *testing.T) {
	files, _ := strconv.Atoi(os.Getenv("DREDGE_TEST_FILES"))
	if files == 0 {
		t.Skip("it takes minutes; set DREDGE_TEST_FILES=1000000")
	}
	root := filepath.Join(t.TempDir(), "t")
	succeed(t, paimontest.Generate(t.Context(), store.Local(), root, paimontest.Workload{LiveFiles: files, Partitions: 1000, Snapshots: 100}))
	// The generator's files are empty, which a check would take for damage.
	newest, err := history.Point{}.Find(t.Context(), table.Open(store.Local(), root))
	succeed(t, err)
	succeed(t, newest.Files(t.Context(), func(path string, e paimon.Entry) error { return os.Truncate(path, e.File.FileSize) }))
	partitions, err := filepath.Glob(root + "/*=*")
	succeed(t, err)
	succeed(t, os.RemoveAll(partitions[0]))
	for _, c := range []struct {
		command, says string
	}{
		{"check", "Repair 1"},
		{"remove_unexisting_files", fmt.Sprintf("Removed %s missing files", human.Count(int64(files/1000)))},
		{"rollback_to --version 100 --allow_missing_files", "deleted 1 snapshot"},
	} {
		// A child's peak starts at its parent's, unless that is reset.
		debug.FreeOSMemory()
		if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
			t.Log(err)
		}
		child := commandIn(t, append(strings.Fields(c.command), "--path", root)...)
		var output strings.Builder
		child.Stdout = &output
		<-start(t, child)
		state := child.ProcessState
		peak := state.SysUsage().(*syscall.Rusage).Maxrss << 10
		t.Logf("%s: peak memory %d MB, CPU time %v", c.command, peak/1e6, state.UserTime()+state.SystemTime())
		if peak > 512e6 || !strings.Contains(output.String(), c.says) {
			t.Errorf("%s: %v, with the output %.2000s", c.command, state, output.String())
		}
	}
}
