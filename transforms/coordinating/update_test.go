package coordinating

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"

	"github.com/lakedredge/dredge/internal/saved"
	"github.com/lakedredge/dredge/internal/streamplan"
	"github.com/lakedredge/dredge/internal/testkit/statetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/watching"
)

// job is the Plan and Report steps of a stream on a cluster, for one table.
type job struct {
	*rig
	env    transforms.Env
	params Params
	state  statetest.Provider
}

func newJob(t *testing.T, params Params) *job {
	return (&job{rig: newRig(t, params), state: statetest.NewProvider()}).update(params)
}

// wait makes the state as old as if some time had passed.
func (j *job) wait(d time.Duration) {
	h, err := saved.Unmarshal[streamplan.Files](streamplan.StateVersion, j.state.Cells["holdings"].([]byte))
	if err != nil {
		j.t.Fatal(err)
	}
	for i := range h.InFlight {
		h.InFlight[i].Deadline = h.InFlight[i].Deadline.Add(-d)
	}
	for i := range h.Settled {
		h.Settled[i].At = h.Settled[i].At.Add(-d)
	}
	if j.state.Cells["holdings"], err = saved.Marshal(streamplan.StateVersion, h); err != nil {
		j.t.Fatal(err)
	}
}

// update returns the job that takes over the state, with a run and a journal of its own.
func (j *job) update(params Params, hooks ...storetest.Hook) *job {
	dir := j.t.TempDir()
	env := transforms.Env{Run: dir, Journal: filepath.Join(dir, "journal"), Store: storetest.Config(j.t, hooks...)}
	return &job{j.rig, env, params, j.state}
}

func (j *job) look() watching.Poll {
	poll := j.rig.look()
	poll.Run, poll.Interval = j.env.Run, time.Hour
	return poll
}

func (j *job) process(poll watching.Poll) (planned []compaction.Part) {
	j.t.Helper()
	fn := &planFn{
		Env: j.env, Params: j.params.withDefaults(j.env),
		Cursor: state.MakeValueState[[]byte]("cursor"), Files: state.MakeValueState[[]byte]("holdings"),
	}
	if err := fn.ProcessElement(j.t.Context(), j.state.Of(j.env.Run), "", poll, func(part compaction.Part) { planned = append(planned, part) }, func(string, watching.Poll) {}); err != nil {
		j.t.Fatal(err)
	}
	return planned
}

// expect polls, and compares the number of files in each task of each part.
func (j *job) expect(want string) []compaction.Part {
	j.t.Helper()
	planned := j.process(j.look())
	j.check(planned, want)
	return planned
}

func (j *job) settle(part compaction.Part, result compaction.TaskReport) {
	if err := (&reportFn{Env: j.env}).ProcessElement(j.t.Context(), j.outcome(part, result), nil); err != nil {
		j.t.Fatal(err)
	}
}

func (j *job) receiptsFolder() string { return j.env.Journal + ".receipts" }

// onePart leaves a table no room while it has a part in flight.
var onePart = Params{Parts: 1, PartFiles: 5}

func TestAnUpdatedJobFindsAReceiptWhicheverJobWroteIt(t *testing.T) {
	for writer := range 3 {
		j := newJob(t, onePart)
		j.Append(5, "a")
		part := j.expect("[[5]]")[0]
		j.Append(5, "b")
		for i := range 3 {
			if i > 0 {
				j = j.update(onePart)
			}
			if i <= writer {
				j.expect("[]") // The part is still at work, and is not planned twice.
			}
			if i == writer {
				j.settle(part, committed)
			}
		}
		j.expect("[[5]]")
	}
}

func TestAnUpdatedJobWaitsOnlyMinutesForAReceiptThatItCannotGet(t *testing.T) {
	for _, denied := range []bool{false, true} {
		old := newJob(t, onePart)
		old.Append(5, "a")
		old.settle(old.expect("[[5]]")[0], compaction.TaskReport{Status: compaction.Conflicted})
		j := old.update(onePart, func(call storetest.Call) error {
			if denied && store.Within(old.receiptsFolder(), call.Path) {
				return store.ErrDenied
			}
			return nil
		})
		if !denied {
			if err := os.RemoveAll(old.receiptsFolder()); err != nil {
				t.Fatal(err)
			}
		}
		j.expect("[]")
		j.wait(15 * time.Minute)
		j.expect("[[5]]")
	}
}

func TestAnUpdatedJobPlansAnIdleTableByItsOwnSettings(t *testing.T) {
	for name, c := range map[string]struct {
		before, after Params
		want          string
	}{
		"more partitions": {before: Params{Selection: compaction.Selection{Partitions: []string{"dt=a"}}}, want: "[[5]]"},
		"other options": {
			before: Params{Overrides: paimon.Options{"compaction.min.file-num": "9"}},
			after:  Params{Overrides: paimon.Options{"compaction.min.file-num": "4"}}, want: "[[4 5]]",
		},
		"a selection that fits the table": {before: Params{Selection: compaction.Selection{Where: "nothing = 1"}}, want: "[[5]]"},
	} {
		for _, newRun := range []bool{true, false} {
			t.Run(fmt.Sprint(name, "/", newRun), func(t *testing.T) {
				j := newJob(t, c.before)
				j.Append(4, "a")
				j.Append(5, "b")
				j.expect("[]")
				if j.params = c.after; newRun {
					j = j.update(c.after)
				}
				j.expect(c.want)
			})
		}
	}
}

func TestAnUpdatedJobDropsThePendingFilesOfOtherPartitions(t *testing.T) {
	j := newJob(t, Params{})
	j.Append(2, "a")
	j.expect("[]")
	j = j.update(Params{Selection: compaction.Selection{Partitions: []string{"dt=b"}}, Parts: 100})
	// By now the two files would have been merged for their age.
	for range compaction.CompactAge + 1 {
		j.Append(5, "b")
		j.expect("[[5]]")
	}
}

func TestAnUpdatedJobTriesAgainWhatFailedBeforeIt(t *testing.T) {
	for _, read := range []bool{true, false} {
		j := newJob(t, Params{})
		j.Append(5, "a")
		part := j.expect("[[5]]")[0]
		j.settle(part, compaction.TaskReport{Status: compaction.Failed, File: "/t/dt=a/bucket-0/" + part.Tasks[0].Files[0].Name})
		if read {
			j.expect("[]")
		}
		j.update(Params{}).expect("[[5]]")
	}
}

func TestAPollThatAnEarlierJobLeftInLinePlansNothing(t *testing.T) {
	old := newJob(t, Params{})
	old.Append(1, "a")
	old.expect("[]")
	old.Append(4, "a")
	j := old.update(Params{})
	if planned := j.process(old.look()); len(planned) > 0 {
		t.Error("a table was planned that the job may not have selected")
	}
	// No other poll would say that the table is gone.
	gone := old.look()
	gone.SchemaID = watching.NoSchema
	if j.process(gone); len(j.state.Cells) > 0 {
		t.Errorf("%d cells of state are left", len(j.state.Cells))
	}
}

func TestStateOfAnotherVersionIsScannedAgain(t *testing.T) {
	later, err := saved.Marshal(streamplan.StateVersion+1, struct{ Version, Flights string }{"1", "2"})
	if err != nil {
		t.Fatal(err)
	}
	for _, cells := range [][]string{{"cursor"}, {"holdings"}, {"cursor", "holdings"}} {
		for _, data := range [][]byte{later, statetest.Unversioned(t, struct{ Owed, Spent bool }{true, true})} {
			j := newJob(t, Params{})
			j.Append(4, "a")
			j.expect("[]")
			for _, cell := range cells {
				j.state.Cells[cell] = data
			}
			j.Append(1, "a")
			j.expect("[[5]]")
		}
	}
}

// Each stored state has the part "t1" in flight, from a job that this one replaces.
func TestStoredStateOfEachVersionIsTakenOverOrScannedAgain(t *testing.T) {
	for _, version := range []int{1, 3, streamplan.StateVersion} {
		j := newJob(t, onePart)
		for cell, name := range map[string]string{"cursor": "cursor", "holdings": "files"} {
			data, err := os.ReadFile(fmt.Sprintf("testdata/%s.v%d", name, version))
			if j.state.Cells[cell] = data; err != nil {
				t.Fatal(err)
			}
		}
		if j.Append(5, "a"); version == streamplan.StateVersion {
			j.expect("[]")
			j.settle(compaction.Part{Ticket: "t1"}, compaction.TaskReport{})
		}
		j.expect("[[5]]")
	}
}

func TestAJobThatGoesBackToACheckpointFindsItsReceiptsAgain(t *testing.T) {
	j := newJob(t, onePart)
	j.Append(5, "a")
	j.settle(j.expect("[[5]]")[0], committed)
	checkpoint := maps.Clone(j.state.Cells)
	for range 10 {
		j.expect("[]")
		j.wait(time.Minute)
	}
	j.state.Cells = checkpoint
	j.Append(5, "b")
	j.settle(j.expect("[[5]]")[0], committed)

	j.expect("[]")
	j.wait(time.Hour)
	j.expect("[]")
	if left, err := store.ListAll(t.Context(), j.Store(), store.ListRequest{Dir: j.receiptsFolder()}); err != nil || len(left) > 0 {
		t.Errorf("receipts were left: %v, %v", left, err)
	}
}

func TestSavedFieldsChangeOnlyWithTheirVersion(t *testing.T) {
	// State from before primary-key tables has no Bucket, Buckets or Keyed, and is right without them.
	// So is state from before the tiered policy without Written and Due, and from before row tracking without Tracking.
	const backlog = "{SortedRuns:int64 HiddenRows:int64 UnstreamedRows:int64}"
	const task = `{Partition:[]uint8 Files:[]{Name:string Bytes:int64 Rows:int64 SchemaID:int64 MinSequence:int64
		Tracking:{StoresRowIDs:bool HasFirstRowID:bool FirstRowID:int64 Sequence:int64}}
		Bucket:{Number:int32 OutputLevel:int32 TopLevel:int32 TopOnly:bool Purge:bool Yields:bool Schema:string Levels:string
		Files:int Before:` + backlog + ` After:` + backlog + `}
		Sort:{Order:{Strategy:string Columns:[]string} InputLevels:[]int32 OutputLevel:int32 Ranges:int}
		Neighbours:{Bucket:int32 TotalBuckets:int32 MaxSequence:int64 AfterEqual:bool Unordered:bool Yields:bool}}`
	statetest.Pin[streamplan.Cursor](t, streamplan.StateVersion, `4 {Settings:string Version:string SchemaID:int64 RoundAt:time
		Read:{SnapshotID:int64 Digest:string} ReadSchema:int64 LastRead:int64 RoundDue:bool AwaitsReceipts:bool NextRetry:time
		Problem:string Skipped:bool Failures:int NotBefore:time Unreadable:bool MayExpire:bool
		Keyed:{Is:bool Other:{Read:{SnapshotID:int64 Digest:string} SnapshotID:int64 User:string TimeMillis:int64}
		Outgrown:bool Declined:{SnapshotID:int64 Digest:string} DeclinedSchema:int64} Warned:[]string
		Summary:{Pending:int InFlight:int Quarantined:int Problem:string Damage:string}}`)
	statetest.Pin[streamplan.Files](t, streamplan.StateVersion, `4 {Pending:{Partitions:[]{Task:`+task+` Age:int Written:time} Unplanned:int Due:time}
		Buckets:map[{Partition:string Number:int32}]{Level0:time BelowTop:time Due:time}
		InFlight:[]{Ticket:string Deadline:time Tasks:[]{Partition:string Names:[]string Keyed:bool Bucket:int32} EarlierDirs:[]string First:bool}
		Commits:[]int64 Settled:[]{Ticket:string At:time} ReceiptsDir:string
		Quarantined:map[string]bool Damaged:map[{Partition:string Name:string}]string
		Backoffs:map[string]{Until:time Failures:int Reason:string}}`)
	// A part waits in a shuffle, with no version to raise. One with no Database is named by its folder.
	statetest.Pin[compaction.Part](t, 0, `0 {Table:{Name:string Path:string Overrides:map[string]string Database:string ShortName:string Order:{Strategy:string Columns:[]string}}
		Basis:{SnapshotID:int64 Digest:string} Tasks:[]`+task+` Ticket:string}`)
}
