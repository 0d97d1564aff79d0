//go:build interop

package perform_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/retention"
)

// shop is a small table of Java's in which every command and duty has work. Its days
// of 2001 are past their retention. Snapshots 1 to 3 remain as changelogs, and the tag
// "replaced" alone needs a data file.
type shop struct {
	t     *testing.T
	java  *oracle.JVM
	table oracle.Table
	// now is in a zone whose midnight is hours away, since a compaction names tags by the real date.
	now time.Time
}

const (
	today         = "2999-01-01"
	shopSnapshots = 5
)

func newShop(t *testing.T, primaryKeys ...string) shop {
	clocked := oracle.ClockedJava(t)
	s := shop{t: t, java: clocked.JVM, table: newTable(t), now: time.Now().Truncate(time.Minute)}
	s.now = s.now.In(must(action.LoadZone(fmt.Sprintf("%+03d:00", 12-s.now.UTC().Hour()))))
	ok(t, s.java.Create(s.table, oracle.Schema{Columns: oracle.Columns("id BIGINT", "dt STRING"), PartitionKeys: []string{"dt"}, PrimaryKeys: primaryKeys, Options: map[string]string{
		"write-only": "true", "compaction.min.file-num": "2", "commit.max-retries": "1000", "commit.max-retry-wait": "20 ms",
		"partition.expiration-time": "30 d", "tag.automatic-creation": "process-time", "consumer.expiration-time": "1 d",
		"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "2", "changelog.num-retained.max": "4",
	}}))
	for i, dt := range []string{"2001-01-01", "2001-01-01", today, today, "2001-01-02"} {
		ok(t, clocked.SetClock(s.now.Add(time.Duration(i-shopSnapshots)*day)))
		must(s.java.Write(s.table, oracle.Write{Rows: []oracle.Row{{i, dt}}, Overwrite: i == 1}))
		if i == 0 {
			s.prepare(action.CreateTag{TagName: "replaced", TimeRetained: day})
		}
	}
	must(s.java.Expire(s.table.With("changelog.num-retained.max", "9").With("changelog.time-retained", "9 d")))
	s.prepare(action.CreateTag{TagName: "newest"})
	s.prepare(action.ResetConsumer{ConsumerID: "idle", NextSnapshot: 4})
	ok(t, paimontest.SetAge(filepath.Join(s.table.Path, "consumer"), 2*day))
	ok(t, clocked.SetClock(s.now))
	return s
}

func (s shop) prepare(a action.Action) { ok(s.t, s.java.Run(s.table, procedure(a, s.now))) }

// lose deletes the one live data file of a day.
func (s shop) lose(dt string) {
	for _, file := range must(s.java.Describe(s.table)).Files {
		if strings.Contains(file.Path, dt) {
			ok(s.t, os.Remove(file.Path))
		}
	}
}

// commands are such that a second run changes nothing more.
func (s shop) commands() (all []command) {
	for _, a := range []action.Action{
		action.ResetConsumer{ConsumerID: "idle", NextSnapshot: 5}, action.ClearConsumers{}, action.CompactManifest{},
		action.CreateTag{TagName: "v1", Snapshot: 4, TimeRetained: day}, action.DeleteTag{TagName: "replaced"}, action.ExpireTags{}, action.TriggerTagAutomaticCreation{},
		action.DropPartition{Partitions: []string{"dt=2001-01-01"}}, action.ExpirePartitions{},
		action.RemoveUnexistingFiles{}, action.RollbackTo{Version: "replaced"},
	} {
		all = append(all, performs(a, s.now))
	}
	return append(all, expiresChangelogs(retention.ChangelogOverrides{RetainMax: 2}, 0, s.now), compactsWithDuties)
}

func TestInteropJavaReadsATableWhicheverCallFailsAndARerunFinishes(t *testing.T) {
	whole := newShop(t)
	for _, c := range whole.commands() {
		t.Run(c.name, func(t *testing.T) {
			s := shop{t, whole.java, copyOf(t, whole.table), whole.now}
			if c.name == "remove_unexisting_files" {
				s.lose("2001-01-02")
			}
			s.failEachCall(c)
		})
	}
}

func (s shop) failEachCall(c command) {
	run := func(table oracle.Table, hooks ...storetest.Hook) error {
		return c.dredge(s.t.Context(), job{table: table, now: s.now, store: storetest.Config(s.t, hooks...)})
	}
	clean := copyOf(s.t, s.table)
	ok(s.t, run(clean))
	before, want := must(s.java.Dump(s.table)), must(s.java.Dump(clean))
	if len(differences(want, before)) == 0 {
		s.t.Fatal("the command has no work")
	}
	seen, calls := map[string]bool{}, 0
	for seq, reached := 0, true; reached; seq++ {
		for _, fault := range []error{storetest.ErrInjected, storetest.LostReply(storetest.ErrInjected)} {
			table, failed := copyOf(s.t, s.table), atomic.Pointer[storetest.Call]{}
			err := run(table, func(call storetest.Call) error {
				if call.Seq != seq {
					return nil
				}
				failed.Store(&call)
				return fault
			})
			call := failed.Load()
			if reached, calls = call != nil, seq; !reached {
				break
			}
			// Most faults leave files that Java has been shown before.
			if key := fmt.Sprint(err == nil, shape(table)); !seen[key] {
				seen[key] = true
				state := must(s.java.Dump(table))
				s.requireReadable(state, before, want, *call)
				if err != nil {
					ok(s.t, run(table))
					state = must(s.java.Dump(table))
				}
				s.requireFinished(c, state, want, *call, err)
			}
			if ok(s.t, os.RemoveAll(table.Path)); !call.Mutates {
				break
			}
		}
	}
	s.t.Logf("%d calls were failed, which left the table in %d ways", calls, len(seen))
}

var uuid = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// shape is the same for tables that differ only in the random parts of new files.
func shape(table oracle.Table) []string {
	paths := filesOf(table)
	for i, path := range paths {
		if strings.Contains(path, "EST") || strings.Contains(path, "consumer") {
			paths[i] += string(must(os.ReadFile(filepath.Join(table.Path, path))))
		} else {
			paths[i] = uuid.ReplaceAllString(path, "")
		}
	}
	slices.Sort(paths)
	return paths
}

// requireReadable allows only roots that were on their way out to have lost files, and never the newest snapshot.
func (s shop) requireReadable(state, before, want oracle.State, call storetest.Call) {
	is, was, willBe := state["main"], before["main"], want["main"]
	if rows := newest(is).Rows; rows != newest(was).Rows && rows != newest(willBe).Rows {
		s.t.Fatalf("after %+v failed, Java reads %+v", call, rows)
	}
	for key, root := range willBe.Roots {
		if root == was.Roots[key] && root != is.Roots[key] {
			s.t.Fatalf("after %+v failed, %s is %+v, want %+v", call, key, is.Roots[key], root)
		}
	}
}

// requireFinished allows a hint that was not written, so long as Java finds the same ends.
func (s shop) requireFinished(c command, state, want oracle.State, call storetest.Call, err error) {
	main := state["main"]
	main.Hints = want["main"].Hints
	if c.name == "compact" && newest(main).Rows == newest(want["main"]).Rows {
		// A merge that fails does not hold up the duties, so the same two commits can come in the other order.
		for key, root := range want["main"].Roots {
			if ours := main.Roots[key]; root.ID > shopSnapshots && ours.ID == root.ID && ours.Rows.Err+ours.Changes.Err == "" {
				main.Roots[key] = root
			}
		}
	}
	if lines := differences(oracle.State{"main": main}, want); len(lines) > 0 {
		s.t.Errorf("after %+v failed with %v, and any rerun:\n%s", call, err, strings.Join(lines, "\n"))
	}
}
