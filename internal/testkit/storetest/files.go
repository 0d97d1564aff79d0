package storetest

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/io/store"
)

// Files returns the path of everything below dir but folders, in order.
func Files(t testing.TB, st store.Store, dir string) []string {
	t.Helper()
	entries, err := store.ListAll(t.Context(), st, store.ListRequest{Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	var paths []string
	for _, entry := range entries {
		if path := store.Join(dir, entry.Name); entry.Kind == store.Dir {
			paths = append(paths, Files(t, st, path)...)
		} else {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// RunInMemory runs a package's tests with their temporary files in memory, where
// the system offers that. Tests that build hundreds of tables sync each file.
func RunInMemory(m *testing.M) int {
	if strings.HasPrefix(os.TempDir(), "/dev/shm/") {
		return m.Run() // A test's child process, which may be killed, leaves the cleaning to its parent.
	}
	if dir, err := os.MkdirTemp("/dev/shm", "dredge-test-"); err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		_ = os.Setenv("TMPDIR", dir)
	}
	return m.Run()
}
