package expire_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/inspect"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakegcs"
	"github.com/lakedredge/dredge/io/audit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/pipelines/undo"
	"github.com/lakedredge/dredge/runners"
)

func (l *lake) toTrash() tweak {
	dir := filepath.ToSlash(l.t.TempDir())
	return func(c *expire.Config) { c.Trash = dir }
}

func (l *lake) undo(log string, tweaks ...tweak) undo.Result {
	l.t.Helper()
	config := l.config(tweaks...)
	return must(undo.Run(l.t.Context(), undo.Config{Log: log, DryRun: config.DryRun, Runner: config.Runner}))
}

// bytes has every file but the changelogs' EARLIEST hint, which the builder does not write.
func (l *lake) bytes() map[string]string {
	all := map[string]string{}
	for _, path := range storetest.Files(l.t, l.meta.Store(), l.Root()) {
		all[path] = string(must(l.meta.Store().ReadFile(l.t.Context(), path, 1<<20)))
	}
	delete(all, l.meta.HintPath(table.EarliestChangelogHint))
	return all
}

func (l *lake) expectBytes(want map[string]string) {
	l.t.Helper()
	if got := l.bytes(); !maps.Equal(got, want) {
		paths, wanted := slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want))
		l.t.Errorf("the table differs: it lacks %q, and has %q besides", without(wanted, paths), without(paths, wanted))
	}
}

func (l *lake) expectWhole() {
	l.t.Helper()
	var r health.Report
	inspect.Check(l.t.Context(), inspect.Request{Workers: 1, Table: l.meta, Now: time.Now()}, &r)
	if r.Status != health.Whole || strings.Contains(fmt.Sprint(r.Notes), "jump") {
		l.t.Errorf("the table is %s: %s %+v %q", r.Status, r.Reason, r.Problems, r.Notes)
	}
}

// streamingLake has changelog 1 and snapshots 2 to 5. An expiry that retains one snapshot
// takes the changelog, drops snapshot 2, demotes 3 and 4, and takes an idle consumer.
func streamingLake(t *testing.T) *lake {
	l := newLake(t, "changelog-producer=input", "changelog.num-retained.min=3", "changelog.num-retained.max=3", "changelog.time-retained=100 d", "consumer.expiration-time=1 d")
	for range 5 {
		l.Overwrite(write{Partition: []string{"a"}, Changelog: true})
	}
	l.Expire(paimontest.Expiry{Retain: 4, KeepChangelogs: true})
	l.consume("idle", 2)
	if err := paimontest.SetAge(l.meta.ConsumerPath("idle"), 48*time.Hour); err != nil {
		t.Fatal(err)
	}
	return l
}

func TestUndoOfAnExpiryGivesTheSameBytes(t *testing.T) {
	for name, build := range map[string]func(*testing.T) (*lake, string){
		"changelogs": func(t *testing.T) (*lake, string) { return streamingLake(t), "" },
		"merged manifests": func(t *testing.T) (*lake, string) {
			l := newLake(t, "snapshot.clean-empty-directories=true")
			l.varied()
			l.MergeManifests()
			return l, ""
		},
		"a branch on gcs": func(t *testing.T) (*lake, string) {
			server := fakegcs.Start(t)
			l := lakeAt(t, storetest.Open(t, server.Config), server.Config, server.Root+"/db.db/t")
			side := l.CreateBranch("side", "")
			side.Append(in("a"))
			side.Overwrite(in("a"))
			l.options.Runner = runners.Prism
			return l, "side"
		},
	} {
		t.Run(name, func(t *testing.T) {
			l, branch := build(t)
			before := l.bytes()
			done := l.run(retain(1), l.toTrash(), func(c *expire.Config) { c.Branch = branch })
			expired := l.bytes()
			dry := l.undo(done.AuditLog, func(c *expire.Config) { c.DryRun = true })
			l.expectBytes(expired)
			for _, r := range []undo.Result{dry, l.undo(done.AuditLog)} {
				if r.Err() != nil || done.Undo.Possible != audit.Yes || r.AbsentFiles+r.RestoredFiles != done.DeletedFiles ||
					r.RestoredSnapshots != done.ExpiredSnapshots || r.RestoredChangelogs != done.ExpiredChangelogs || done.ExpiredSnapshots == 0 {
					t.Errorf("after %+v, the undo gives %+v", done.Counts, r)
				}
			}
			if again := l.undo(done.AuditLog); again.Err() != nil || again.RestoredFiles > 0 {
				t.Errorf("undone again: %+v", again)
			}
			l.expectBytes(before)
		})
	}
}

func TestNoStepOfAnUndoShowsAGapOrHalfASnapshot(t *testing.T) {
	l := streamingLake(t)
	done := l.run(retain(1), l.toTrash())
	if done.ExpiredChangelogs != 1 || done.ExpiredConsumers != 1 || len(must(l.meta.ChangelogIDs(t.Context()))) != 2 {
		t.Fatalf("the expiry gives %+v", done.Counts)
	}
	var order []string
	l.undo(done.AuditLog, serially, l.hook(func(call storetest.Call) error {
		if call.Mutates {
			l.expectWhole()
		}
		if _, name := store.Split(call.Path); call.Op == storetest.Clone {
			order = append(order, regexp.MustCompile(`^(manifest-list|manifest|(snapshot|changelog)-\d$|consumer)`).FindString(name))
		}
		return nil
	}))
	if want := []string{"", "manifest", "manifest-list", "snapshot-4", "snapshot-3", "snapshot-2", "changelog-1", "consumer"}; !slices.Equal(slices.Compact(order), want) {
		t.Errorf("files came back in the order %q", order)
	}
}

func TestFailingEachCallOfAnUndoLeavesAWholeTableAndARerunFinishes(t *testing.T) {
	t.Parallel()
	l := streamingLake(t)
	before, trash := l.bytes(), l.toTrash()
	calls, changed, log := 0, true, ""
	for reached := true; reached && !t.Failed(); calls++ {
		if changed {
			log = l.run(retain(1), trash).AuditLog
		}
		// A call that changes nothing fails alone. A change takes effect, and is the last.
		killed := false
		reached, changed = false, false
		r, err := undo.Run(t.Context(), undo.Config{Log: log, Runner: l.config(serially, l.hook(func(call storetest.Call) error {
			changed = changed || call.Mutates
			if reached = reached || call.Seq == calls; call.Seq == calls && call.Mutates {
				killed = true
				return storetest.LostReply(storetest.ErrInjected)
			} else if killed || call.Seq == calls {
				return storetest.ErrInjected
			}
			return nil
		})).Runner})
		if failed := err != nil || r.Err() != nil; failed && !changed {
			continue
		} else if failed {
			l.expectWhole()
			err = l.undo(log).Err()
		}
		if l.expectBytes(before); err != nil || t.Failed() {
			t.Errorf("after a failure of call %d: %v", calls, err)
		}
	}
	if calls < 100 && !t.Failed() {
		t.Errorf("the undo made only %d storage calls", calls)
	}
}

func TestUndoMovesNothingWhereSnapshotsCannotBeJoinedOn(t *testing.T) {
	for reason, move := range map[string]func(*lake){
		"undo any later expiry first":    func(l *lake) { l.Expire(paimontest.Expiry{Retain: 1}) },
		"no part of its history":         func(l *lake) { l.RollbackToTag("v1") },
		"not in this run's trash either": func(l *lake) { l.DeleteTag("v3") },
		"has another snapshot": func(l *lake) {
			l.RollbackToTag("v1")
			l.overwrite(3)
		},
		"not committed on top": func(l *lake) {
			// A branch keeps the files of the history that is undone.
			l.CreateBranch("side", "v3")
			l.RollbackToTag("v1")
			l.overwrite(3)
			l.Expire(paimontest.Expiry{Retain: 1})
		},
	} {
		l := newLake(t)
		l.overwrite(5)
		l.Tag("v1", 1)
		l.Tag("v3", 3)
		log := l.run(retain(2), l.toTrash()).AuditLog
		l.Expire(paimontest.Expiry{Retain: 2})
		move(l)
		before := l.bytes()
		if r := l.undo(log); len(r.FailedTables) != 1 || !strings.Contains(r.Err().Error(), reason) {
			t.Errorf("want a refusal with %q, got %+v", reason, r)
		}
		l.expectBytes(before)
	}
}

func TestUndoStopsAtTheFirstSnapshotThatWouldNotBeWhole(t *testing.T) {
	for _, late := range []bool{false, true} {
		l := newLake(t)
		l.overwrite(1)
		l.Overwrite(write{Partition: []string{"a"}, Name: "second"})
		l.overwrite(2)
		done := l.run(retain(1), l.toTrash())
		lost := l.Root() + "/p=a/bucket-0/second"
		if !late {
			_ = os.Remove(audit.InTrash(done.Trash, lost))
		}
		r := l.undo(done.AuditLog, l.hook(func(call storetest.Call) error {
			if call.Op == storetest.Clone && strings.Contains(call.Path, "manifest-list") {
				_ = os.Remove(lost) // as orphan removal would
			}
			return nil
		}))
		if l.expectSnapshots(3, 4); r.RestoredSnapshots != 1 || !strings.Contains(fmt.Sprint(r.Failures), "snapshot 2 needs the data file") {
			t.Errorf("the undo gives %+v", r)
		}
		l.expectWhole()
	}
}

func TestUndoPutsNoSnapshotBeforeOneThatExpiresMeanwhile(t *testing.T) {
	l := newLake(t)
	l.overwrite(4)
	log := l.run(retain(2), l.toTrash()).AuditLog
	r := l.undo(log, serially, l.hook(func(call storetest.Call) error {
		if call.Op == storetest.Delete && strings.HasSuffix(call.Path, "/snapshot-2") {
			_ = os.Remove(l.meta.SnapshotPath(2))
		}
		return nil
	}))
	if l.expectSnapshots(3, 4); !strings.Contains(fmt.Sprint(r.Failures), "successor") {
		t.Errorf("the undo gives %+v", r)
	}
}

func TestAnExpiryThatTookTwoRunsIsUndone(t *testing.T) {
	l := newLake(t)
	l.overwrite(5)
	before := l.bytes()
	first := l.try(retain(1), l.toTrash(), l.hook(func(call storetest.Call) error {
		if call.Op == storetest.Clone && strings.HasSuffix(call.Path, "/snapshot-2") {
			return storetest.ErrInjected
		}
		return nil
	}))
	second := l.run(retain(1), l.toTrash())
	if err := l.undo(first.AuditLog).Err(); err == nil || !strings.Contains(err.Error(), "did not finish") {
		t.Errorf("the first undo gives %v", err)
	}
	if err := errors.Join(l.undo(second.AuditLog).Err(), l.undo(first.AuditLog).Err()); err != nil {
		t.Error(err)
	}
	l.expectBytes(before)
}

func TestAnExpiryWithoutATrashSaysThatItCannotBeUndone(t *testing.T) {
	l := newLake(t)
	l.overwrite(2)
	log := filepath.ToSlash(t.TempDir()) + "/log"
	done := l.run(retain(1), func(c *expire.Config) { c.Runner.AuditLog = log })
	if _, err := undo.Run(t.Context(), undo.Config{Log: log}); done.Undo.Possible != audit.No || err == nil || !strings.Contains(err.Error(), "without Trash") {
		t.Errorf("the run says %+v, and the undo %v", done.Undo, err)
	}
	if _, err := expire.Run(t.Context(), l.config(func(c *expire.Config) { c.Trash = l.Root() + "/trash" })); err == nil {
		t.Error("a trash inside the table was taken")
	}
}

func TestUndoJoinsNoChangelogToAnotherHistory(t *testing.T) {
	l := newLake(t, "changelog-producer=input", "changelog.num-retained.min=2", "changelog.num-retained.max=2", "changelog.time-retained=100 d")
	l.Tag("v1", l.Append(write{Partition: []string{"a"}, Changelog: true}).ID)
	for range 3 {
		l.Append(write{Partition: []string{"a"}, Changelog: true})
	}
	l.Expire(paimontest.Expiry{Retain: 1, KeepChangelogs: true})
	done := l.run(retain(1), l.toTrash())
	if done.ExpiredChangelogs != 2 || done.ExpiredSnapshots != 0 {
		t.Fatalf("the expiry gives %+v", done.Counts)
	}
	l.RollbackToTag("v1")
	l.overwrite(2)
	l.Expire(paimontest.Expiry{Retain: 1})
	before := l.bytes()
	if r := l.undo(done.AuditLog); len(r.FailedTables) != 1 || !strings.Contains(r.Err().Error(), "do not follow on") {
		t.Errorf("got %+v", r)
	}
	l.expectBytes(before)
}
