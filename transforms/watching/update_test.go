package watching

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"

	"github.com/lakedredge/dredge/internal/saved"
	"github.com/lakedredge/dredge/internal/testkit/statetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/transforms"
)

// describe gives the table and newest snapshot of each poll, in order of name.
func describe(polls []Poll) string {
	var words []string
	for _, poll := range polls {
		if poll.SchemaID == NoSchema {
			words = append(words, poll.Table.Name+":gone")
		} else {
			words = append(words, fmt.Sprint(poll.Table.Name, ":", poll.SnapshotID, poll.Problem))
		}
	}
	slices.Sort(words)
	return fmt.Sprint(words)
}

func (r *runner) expectPolls(fn *tablesFn, want string) []Poll {
	r.t.Helper()
	polls := r.polls(fn)
	if got := describe(polls); got != want {
		r.t.Fatalf("polled %s, want %s", got, want)
	}
	for _, poll := range polls {
		if poll.FromEarlierRun(fn.Env) || !poll.FromEarlierRun(transforms.Env{Run: "the next"}) {
			r.t.Fatalf("the run %q made a poll of the run %q", fn.Env.Run, poll.Run)
		}
	}
	return polls
}

func (r *runner) expectIDs(fn *snapshotsFn, want ...int64) {
	r.t.Helper()
	if got := r.ids(fn); !slices.Equal(got, want) {
		r.t.Fatalf("saw %v, want %v", got, want)
	}
}

func TestSavedTablesFollowANewSelectionBranchAndInterval(t *testing.T) {
	w := newWarehouse(t, 2)
	f := w.create("db", "branched")
	f.commit(1)
	f.CreateBranch("b", "")
	synctest.Test(t, func(t *testing.T) {
		r := &runner{t: t}
		r.expectPolls(&tablesFn{Env: r.env("1"), Selection: w.one("t0")}, "[t0:0]")
		r.expectPolls(&tablesFn{Env: r.env("2"), Selection: w.one("t1")}, "[t0:gone t1:0]")
		r.expectPolls(&tablesFn{Env: r.env("3"), Selection: w.all()}, "[branched:1 t0:0 t1:0]")
		fn := &tablesFn{Env: r.env("4"), Selection: w.one("branched")}
		r.expectPolls(fn, "[branched:1 t0:gone t1:gone]")

		// The run's id stays, as when a program gives its own.
		fn.Params.Interval = time.Hour
		if poll := r.expectPolls(fn, "[branched:1]")[0]; poll.Interval != time.Hour {
			t.Errorf("the interval is %v", poll.Interval)
		}
		fn.Params = TablesParams{Branch: "b"}
		if poll := r.expectPolls(fn, "[branched:0]")[0]; poll.Interval != DefaultInterval {
			t.Errorf("the interval is %v", poll.Interval)
		}
	})
}

func TestTablesOfAnEarlierSelectionAreNotPolledWhileTheSearchFails(t *testing.T) {
	w := newWarehouse(t, 2)
	synctest.Test(t, func(t *testing.T) {
		r := &runner{t: t}
		r.expectPolls(&tablesFn{Env: r.env("1"), Selection: w.all()}, "[t0:0 t1:0]")
		r.fault = func(call storetest.Call) error {
			if call.Path == w.root {
				return storetest.ErrInjected
			}
			return nil
		}
		fn := &tablesFn{Env: r.env("2"), Selection: w.all()}
		fn.Selection.ExcludingTables = "db.t0"
		start := time.Now()
		r.expectPolls(fn, "[]")
		if r.expectPolls(fn, "[]"); time.Since(start) < 2*DefaultInterval {
			t.Errorf("it tried again twice within %v", time.Since(start))
		}
		r.fault = nil
		r.expectPolls(fn, "[t0:gone t1:0]")
	})
}

func TestTablesThatWereSavedWithNoVersionAreRead(t *testing.T) {
	w := newWarehouse(t, 2)
	found, err := catalog.Find(t.Context(), w.store, w.one("t0"))
	if err != nil {
		t.Fatal(err)
	}
	type watchedTable struct{ Table catalog.Table }
	synctest.Test(t, func(t *testing.T) {
		r := &runner{t: t, rest: bookmark{Position: statetest.Unversioned(t, struct {
			Tables []watchedTable
			Fixed  bool
		}{[]watchedTable{{found[0]}}, true})}}
		r.expectPolls(&tablesFn{Env: r.env(""), Selection: w.one("t1")}, "[t0:gone t1:0]")
	})
}

func TestSavedSnapshotsFollowANewTableBranchAndInterval(t *testing.T) {
	first, second := newFixture(t, 2), newFixture(t, 4)
	synctest.Test(t, func(t *testing.T) {
		r := &runner{t: t}
		r.expectIDs(&snapshotsFn{Env: r.env("1"), Path: first.Root(), FromID: 1}, 1, 2)

		// Where to start matters only for a table that is new to the watch.
		first.commit(2)
		fn := &snapshotsFn{Env: r.env("2"), Path: first.Root(), FromID: 4}
		r.expectIDs(fn, 3, 4)
		fn.Interval = time.Hour
		start := time.Now()
		if r.expectIDs(fn); time.Since(start) != time.Hour {
			t.Errorf("the next poll is after %v", time.Since(start))
		}

		fn = &snapshotsFn{Env: r.env("3"), Path: second.Root(), FromID: 2}
		r.expectIDs(fn, 2, 3, 4)
		fixture{Table: second.CreateBranch("b", "")}.commit(3)
		fn.Branch = "b"
		r.expectIDs(fn, 2, 3)
	})
}

func TestANewConsumerStartsWhereTheSavedWatchWas(t *testing.T) {
	f := newFixture(t, 2)
	synctest.Test(t, func(t *testing.T) {
		r := &runner{t: t}
		r.expectIDs(&snapshotsFn{Env: r.env("1"), Path: f.Root()}, 2)
		f.commit(2)
		found, err := r.snapshots(&snapshotsFn{Env: r.env("2"), Path: f.Root(), ConsumerID: "job"})
		if err != nil || len(found) != 2 || found[0].ID != 3 || found[0].FirstID != 3 || !f.consumerAt(t.Context(), 3)() {
			t.Fatalf("saw %d snapshots, or the consumer does not hold them: %v", len(found), err)
		}
		if err := f.meta.SetConsumer(t.Context(), "other", 2); err != nil {
			t.Fatal(err)
		}
		r.expectIDs(&snapshotsFn{Env: r.env("3"), Path: f.Root(), ConsumerID: "other"}, 2, 3, 4)
	})
}

func TestSnapshotsThatWereSavedWithNoVersionGoOn(t *testing.T) {
	f, other := newFixture(t, 2), newFixture(t, 4)
	last, err := f.meta.Snapshot(t.Context(), 2)
	if err != nil {
		t.Fatal(err)
	}
	old := bookmark{Position: statetest.Unversioned(t, struct {
		Probe       probe
		First, Next int64
		Last        compaction.Basis
	}{probe{Interval: time.Second}, 1, 3, compaction.BasisOf(last)})}
	f.commit(2)
	synctest.Test(t, func(t *testing.T) {
		r := &runner{t: t, rest: old}
		r.expectIDs(&snapshotsFn{Env: r.env("1"), Path: f.Root()}, 3, 4)
		// Such state does not name its table, but another one has other snapshots.
		r.rest = old
		if found, err := r.snapshots(&snapshotsFn{Env: r.env("2"), Path: other.Root()}); err == nil {
			t.Errorf("another table went on with %d snapshots", len(found))
		}
	})
}

// fromALaterRelease has fields that today's state has, with other meanings.
func fromALaterRelease(t *testing.T) []byte {
	data, err := saved.Marshal(99, struct {
		Next  int64
		Fixed bool
	}{1000, true})
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestWatchersRebuildStateOfAnotherVersionAndSkipNothing(t *testing.T) {
	w := newWarehouse(t, 1)
	f := w.create("db", "t1")
	f.commit(2)
	synctest.Test(t, func(t *testing.T) {
		r := &runner{t: t, rest: bookmark{Position: fromALaterRelease(t)}}
		r.expectPolls(&tablesFn{Env: r.env(""), Selection: w.all()}, "[t0:0 t1:2]")

		r = &runner{t: t}
		fn := &snapshotsFn{Env: r.env(""), Path: f.Root()}
		r.expectIDs(fn, 2)
		f.commit(2)
		r.rest.Position = fromALaterRelease(t)
		r.expectIDs(fn, 3, 4)

		r.rest = bookmark{Position: fromALaterRelease(t)}
		if found, err := r.snapshots(fn); !errors.Is(err, saved.ErrUnreadable) {
			t.Errorf("with no mark it emitted %d snapshots: %v", len(found), err)
		}
	})
}

func TestAdvanceGoesOnFromSavedProgressOrTheConsumer(t *testing.T) {
	f := newFixture(t, 0)
	for name, c := range map[string]struct {
		state                 []byte
		first, finished, want int64
	}{
		"no version":                    {statetest.Unversioned(t, completed{5, []int64{6}}), 1, 5, 7},
		"another version":               {fromALaterRelease(t), 1, 5, 6},
		"another version, and a gap":    {fromALaterRelease(t), 1, 6, 5},
		"a watch that began further on": {statetest.Unversioned(t, completed{2, []int64{3}}), 5, 5, 6},
	} {
		sp := statetest.NewProvider()
		sp.Cells["progress"] = c.state
		fn := &advanceFn{Env: (&runner{t: t}).env(""), Progress: state.MakeValueState[[]byte]("progress")}
		err := errors.Join(f.meta.SetConsumer(t.Context(), "job", 5),
			fn.ProcessElement(t.Context(), sp.Of(fn.Env.Run), "", Snapshot{Path: f.Root(), ConsumerID: "job", FirstID: c.first, ID: c.finished}, nil))
		if got, _ := f.meta.Consumer(t.Context(), "job"); err != nil || got != c.want {
			t.Errorf("%s: the consumer is at %d, want %d: %v", name, got, c.want, err)
		}
	}
}

func TestSavedFieldsChangeOnlyWithTheirVersion(t *testing.T) {
	// State from before REST catalogs has no Served, and is right without it.
	const probe = "{Seen:{Hint:string Newest:int64 SchemaID:int64} Interval:int64 CheckedUp:time Due:time Failures:int}"
	statetest.Pin[tableList](t, tableListVersion, `1 {Tables:[]{Table:{Database:string Name:string Path:string Linked:bool Served:bool} Probe:`+probe+`}
		Search:`+probe+` Fixed:bool Settings:string Inherited:bool}`)
	statetest.Pin[polling](t, pollingVersion, `1 {Probe:`+probe+` Settings:string}`)
	statetest.Pin[completed](t, completedVersion, `1 {Next:int64 Early:[]int64}`)
	// These have no version to raise.
	statetest.Pin[Poll](t, 0, `0 {Run:string Table:{Database:string Name:string Path:string Linked:bool Served:bool} Time:time Interval:int64
		Version:string SnapshotID:int64 SchemaID:int64 Problem:string}`)
	statetest.Pin[bookmark](t, 0, `0 {Position:[]uint8 Mark:{Path:string Branch:string ConsumerID:string First:int64 Next:int64
		Last:{SnapshotID:int64 Digest:string} WatermarkMillis:int64} Closed:bool}`)
}
