//go:build interop

package perform_test

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
)

func TestInteropEachCommandRunsBesideAJavaWriter(t *testing.T) {
	for kind, primaryKeys := range map[string][]string{"append": nil, "primary key": {"id", "dt"}} {
		t.Run(kind, func(t *testing.T) {
			whole := newShop(t, primaryKeys...)
			for _, c := range whole.commands() {
				if c.name == "rollback_to" {
					continue
				} else if c.name == "compact" && primaryKeys != nil {
					c = dutiesOneByOne
				}
				t.Run(c.name, func(t *testing.T) {
					s := shop{t, whole.java, copyOf(t, whole.table), whole.now}
					if c.name == "remove_unexisting_files" {
						s.lose("2001-01-02")
					}
					s.runBesideWriter(c)
				})
			}
		})
	}
}

func (s shop) runBesideWriter(c command) {
	alone := copyOf(s.t, s.table)
	ok(s.t, c.dredge(s.t.Context(), job{table: alone, now: s.now, store: storetest.Config(s.t)}))
	want := must(s.java.IDs(alone, "id"))

	var writer sync.Mutex
	commit := func() {
		writer.Lock()
		defer writer.Unlock()
		id := int64(100 + len(want))
		if _, err := s.java.Write(s.table, oracle.Write{Rows: []oracle.Row{{id, today}}}); err != nil {
			s.t.Error(err)
		}
		want = append(want, id)
	}
	// The writer commits before the first change to each of the table's folders, so that
	// dredge loses a race for a snapshot, and again while dredge goes on.
	var folders sync.Map
	var racing sync.WaitGroup
	err := c.dredge(s.t.Context(), job{table: s.table, now: s.now, store: storetest.Config(s.t, func(call storetest.Call) error {
		if call.Mutates && strings.HasPrefix(call.Path, s.table.Path) {
			if _, again := folders.LoadOrStore(filepath.Dir(call.Path), true); !again {
				commit()
				racing.Go(commit)
			}
		}
		return nil
	})})
	racing.Wait()
	ok(s.t, err)
	commit()

	if got := must(s.java.IDs(s.table, "id")); !slices.Equal(got, want) {
		s.t.Errorf("the table has the rows %v, want %v", got, want)
	}
	for key, root := range must(s.java.Dump(s.table))["main"].Roots {
		if c.name != "remove_unexisting_files" && root.Rows.Err+root.Changes.Err != "" {
			s.t.Errorf("%s is %+v", key, root)
		}
	}
}
