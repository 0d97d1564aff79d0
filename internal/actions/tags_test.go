package actions_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/history"
	"github.com/lakedredge/dredge/io/journal"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/sweep"
)

// daysOfCommits has two snapshots on each of the first days of March 2025, at 06:00 and
// 18:00 UTC. Each replaces all of the one before.
func daysOfCommits(t *testing.T, days int, options ...string) *partitionedTable {
	p := newPartitionedTable(t, options...)
	for i := range 2 * days {
		p.Overwrite(change{Partition: []string{"a"}, Index: true, Age: time.Since(time.Date(2025, 3, 1, 6+12*i, 0, 0, 0, time.UTC))})
	}
	return p
}

const (
	dailyTags, tagsInUTC = "tag.automatic-creation=process-time", "sink.process-time-zone=UTC"
	successFiles         = "tag.create-success-file=true"
)

// expectTags takes "name:snapshot".
func (p *partitionedTable) expectTags(want ...string) {
	p.t.Helper()
	names, err := p.meta.TagNames(p.t.Context())
	p.ok(err)
	for i, name := range names {
		tag, err := p.meta.Tag(p.t.Context(), name)
		p.ok(err)
		names[i] = fmt.Sprint(name, ":", tag.ID)
	}
	if !slices.Equal(names, want) {
		p.t.Errorf("the tags are %q, want %q", names, want)
	}
}

func (p *partitionedTable) expectSuccessFiles(want ...string) {
	p.t.Helper()
	var got []string
	for path, content := range p.contents() {
		if name, ok := strings.CutPrefix(path, "/tag/tag-success-file/"); ok && strings.Contains(content, "modificationTime") {
			got = append(got, strings.TrimSuffix(name, "_SUCCESS"))
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		p.t.Errorf("the success files are %q, want %q", got, want)
	}
}

// beforeTagChanges runs act when a tag's file is about to be written or deleted for the first time.
func beforeTagChanges(act func()) storetest.Hook {
	once := sync.OnceFunc(act)
	return func(call storetest.Call) error {
		if call.Mutates && strings.Contains(call.Path, "/tag/") {
			once()
		}
		return nil
	}
}

func TestATagIsCreatedOnceAndReplacesNone(t *testing.T) {
	p := daysOfCommits(t, 2, successFiles, "tag.default-time-retained=1 d")
	p.expectNotes(p.repair(action.CreateTag{TagName: "new"}), "does not expire")
	p.repair(action.CreateTag{TagName: "old", Snapshot: 1, TimeRetained: time.Hour})
	p.expectNotes(p.repair(action.CreateTag{TagName: "new"}), "already has")
	p.expectNotes(p.repair(action.CreateTag{TagName: "old", Snapshot: 1, TimeRetained: time.Hour}), "already has")
	p.expectRefusal(action.CreateTag{TagName: "old"}, "on snapshot 1")
	p.expectRefusal(action.CreateTag{TagName: "new", Snapshot: 2}, "on snapshot 4")
	p.expectRefusal(action.CreateTag{TagName: "old", Snapshot: 1}, "another retention")
	p.expectRefusal(action.CreateTag{TagName: "x", Snapshot: 9}, "no snapshot 9")
	newPartitionedTable(t).expectRefusal(action.CreateTag{TagName: "x"}, "nothing has been committed")

	p.ok(os.Remove(p.meta.SnapshotPath(1)))
	p.repair(action.CreateTag{TagName: "copy", Snapshot: 1})
	p.expectTags("copy:1", "new:4", "old:1")
	p.expectSuccessFiles("copy", "new", "old")
	if files := p.contents(); files["/tag/tag-new"] != files["/snapshot/snapshot-4"] || strings.Contains(files["/tag/tag-copy"], "tagTime") {
		t.Errorf("the permanent tags are\n%s\n%s", files["/tag/tag-new"], files["/tag/tag-copy"])
	}

	// A bundle that runs again finds its own tag, though a writer has gone on.
	began := time.Now().Add(-time.Minute)
	p.Append(into("a"))
	r, _ := p.perform(actions.Job{NowMillis: began.UnixMilli()}, nil, action.CreateTag{TagName: "new"})
	p.ok(r.Err())

	r, _ = p.perform(actions.Job{}, beforeTagChanges(func() { p.Tag("raced", 2) }), action.CreateTag{TagName: "raced"})
	if r.Status != sweep.Refused {
		t.Errorf("a name that was taken meanwhile gives %+v", r)
	}
	p.expectTags("copy:1", "new:4", "old:1", "raced:2")
}

func TestNamesThatAreNoTagsAreRefused(t *testing.T) {
	for _, a := range []action.Action{
		action.CreateTag{TagName: " "}, action.CreateTag{TagName: "a/b"}, action.CreateTag{TagName: "success-file"}, action.CreateTag{TagName: "a.tmp"},
		action.DeleteTag{TagName: ","}, action.DeleteTag{TagName: "a,b/../../snapshot/LATEST"},
	} {
		if a.Validate() == nil {
			t.Errorf("%+v is accepted", a)
		}
	}
}

func TestATagIsWithdrawnIfItsSnapshotWentMeanwhile(t *testing.T) {
	a := action.CreateTag{TagName: "v", Snapshot: 2}
	for name, meanwhile := range map[string]func(*partitionedTable){
		"an expiry took its data":     func(p *partitionedTable) { p.Expire(paimontest.Expiry{Stop: paimontest.AfterData}) },
		"an expiry took its metadata": func(p *partitionedTable) { p.Expire(paimontest.Expiry{Stop: paimontest.AfterLists}) },
		"an expiry took it all":       func(p *partitionedTable) { p.Expire(paimontest.Expiry{}) },
		"a rollback":                  func(p *partitionedTable) { p.Rollback(1) },
		"a rollback and a commit":     func(p *partitionedTable) { p.Rollback(1); p.Append(into("a")) },
	} {
		p := daysOfCommits(t, 2, successFiles)
		if r, _ := p.perform(actions.Job{}, beforeTagChanges(func() { meanwhile(p) }), a); r.Status != sweep.Refused || !strings.Contains(r.Reason, "withdrawn") {
			t.Errorf("%s: got %+v", name, r)
		}
		p.expectTags()
		p.expectSuccessFiles()
	}

	p := daysOfCommits(t, 2)
	p.Tag("source", 2)
	p.Expire(paimontest.Expiry{})
	p.perform(actions.Job{}, beforeTagChanges(func() { p.ok(os.Remove(p.meta.TagPath("source"))) }), a)
	p.expectTags()

	p = daysOfCommits(t, 2)
	p.Expire(paimontest.Expiry{Stop: paimontest.AfterData})
	if r, _ := p.perform(actions.Job{DryRun: true}, nil, a); !strings.Contains(r.Reason, "not whole") {
		t.Errorf("a snapshot that is expiring gives %+v", r)
	}

	// An expiry that spared the files leaves a good tag.
	p = daysOfCommits(t, 2)
	r, _ := p.perform(actions.Job{}, beforeTagChanges(func() { p.Tag("other", 2); p.Expire(paimontest.Expiry{}) }), a)
	p.ok(r.Err())
	p.expectWhole(history.Point{Tag: "v"})
}

func TestTagsAreDeletedByNameAndOnlyAsTheyWereRead(t *testing.T) {
	p := daysOfCommits(t, 1, successFiles)
	for _, name := range []string{"a", "b", "a,b", "c"} {
		p.repair(action.CreateTag{TagName: name})
	}
	p.put(p.meta.TagPath("torn"), "{")
	content := p.contents()["/tag/tag-a"]
	p.expectNotes(p.repair(action.DeleteTag{TagName: "b, a,torn,typo,success-file"}), `no tag "typo"`)
	if r := p.repair(action.DeleteTag{TagName: "a,b"}); len(r.Edits) != 1 || r.Edits[0].Name != "a,b" || r.Edits[0].Content != content {
		t.Errorf("got %+v", r)
	}
	p.expectSuccessFiles("c")
	if r, _ := p.perform(actions.Job{}, beforeTagChanges(func() { p.Tag("c", 1) }), action.DeleteTag{TagName: "c"}); !strings.Contains(r.Reason, "replaced") {
		t.Errorf("got %+v", r)
	}
	p.expectTags("c:1")
}

func TestDeletingATagTwiceTakesNoOther(t *testing.T) {
	for _, name := range []string{"a,b", "a "} {
		p := daysOfCommits(t, 1)
		p.Tag("a", 1)
		p.Tag(name, 1)
		for range 2 {
			p.expectRefusal(action.DeleteTag{TagName: name}, `the tag "a"`)
		}
	}
}

func TestTagsExpireByTheWallClockOfTheZone(t *testing.T) {
	p, noon := daysOfCommits(t, 1, "tag.time-expire-enabled=false"), time.Date(2025, 3, 29, 11, 0, 0, 0, time.UTC)
	run := func(after time.Duration, enabled string, a action.Action) action.Report {
		job := actions.Job{Zone: "Europe/Berlin", NowMillis: noon.Add(after).UnixMilli(), Options: map[string]string{"tag.time-expire-enabled": enabled}}
		r, _ := p.perform(job, nil, a)
		p.ok(r.Err())
		return r
	}
	run(0, "false", action.CreateTag{TagName: "day", TimeRetained: 24 * time.Hour})
	content := p.contents()["/tag/tag-day"]
	if got := strings.Join(strings.Fields(content), ""); !strings.Contains(got, `"tagCreateTime":[2025,3,29,12,0,0,0],"tagTimeRetained":86400.000000000`) {
		t.Errorf("the tag is %s", got)
	}
	p.Tag("permanent", 1)
	p.Tag("hidden/tag", 1)
	p.put(p.meta.TagPath("odd"), strings.Replace(content, "86400.000000000", `"PT1S"`, 1))
	run(23*time.Hour, "true", action.ExpireTags{})
	run(99*time.Hour, "false", action.ExpireTags{})
	run(99*time.Hour, "false", action.TriggerTagAutomaticCreation{})
	p.expectTags("day:2", "hidden/tag:1", "odd:2", "permanent:1")
	p.expectNotes(run(23*time.Hour+time.Second, "true", action.TriggerTagAutomaticCreation{}), `"odd" stays`)
	p.ok(paimontest.SetAge(p.Root(), time.Hour))
	p.repair(action.ExpireTags{OlderThan: time.Now().Add(-2 * time.Hour)})
	p.expectTags("hidden/tag:1", "odd:2", "permanent:1")
	p.repair(action.ExpireTags{OlderThan: time.Now()})
	p.expectTags("hidden/tag:1", "odd:2")

	p.Tag("permanent", 1)
	p.put(p.meta.TagPath("torn"), "{")
	p.expectRefusal(action.ExpireTags{OlderThan: time.Now().Add(time.Hour)}, "cannot be read")
}

func TestAutomaticTagsAreCreatedWithoutACommit(t *testing.T) {
	p := daysOfCommits(t, 4, dailyTags, tagsInUTC, successFiles, "tag.num-retained-max=2")
	p.Tag("by-hand", 1)
	p.repair(action.TriggerTagAutomaticCreation{})
	p.expectTags("2025-03-02:5", "2025-03-03:7", "by-hand:1")
	p.expectSuccessFiles("2025-03-02", "2025-03-03")
	if r := p.repair(action.CreateAutomaticTags{}); len(r.Edits) > 0 || p.contents()["/snapshot/snapshot-9"] != "" {
		t.Errorf("a second run gives %+v", r)
	}
	p.expectRefusal(action.CreateTag{TagName: "2025-01-01", Snapshot: 7}, "only one")

	p = daysOfCommits(t, 2, dailyTags, "tag.num-retained-max=1", "tag.default-time-retained=7 d")
	r, _ := p.perform(actions.Job{Zone: "+08:00"}, nil, action.CreateAutomaticTags{})
	p.ok(r.Err())
	if p.expectTags("2025-03-02:4"); !strings.Contains(p.contents()["/tag/tag-2025-03-02"], "604800.0") {
		t.Error("the tag lacks the table's retention")
	}

	p = daysOfCommits(t, 2, dailyTags, tagsInUTC)
	p.Tag("2025-02-28", 1)
	p.Tag("2020-01-01", 3)
	p.expectRefusal(action.CreateAutomaticTags{}, "only one")
	daysOfCommits(t, 1, dailyTags, "tag.num-retained-max=0").expectRefusal(action.CreateAutomaticTags{}, "tag.num-retained-max")
	daysOfCommits(t, 1, dailyTags, "sink.process-time-zone=Mars").expectRefusal(action.CreateAutomaticTags{}, "Mars")
	if r := daysOfCommits(t, 1, "tag.automatic-creation=batch").repair(action.CreateAutomaticTags{}); r.Status != sweep.Skipped {
		t.Errorf("got %+v", r)
	}
}

func TestAnAutomaticTagPassesOverSnapshotsThatAreExpiring(t *testing.T) {
	p := daysOfCommits(t, 2, dailyTags, tagsInUTC)
	p.Expire(paimontest.Expiry{Retain: 3, Stop: paimontest.AfterData})
	p.expectNotes(p.repair(action.CreateAutomaticTags{}), "left to a later snapshot")
	p.expectTags("2025-02-28:2", "2025-03-01:3")
}

func TestTagsAreLeftToPaimonWhereItDoesMoreWithThem(t *testing.T) {
	for _, option := range []string{"tag.callbacks=com.example.Hook", "metastore.tag-to-partition=dt", "metadata.iceberg.storage=table-location"} {
		p := daysOfCommits(t, 1, dailyTags, option)
		p.Tag("v", 1)
		for _, a := range []action.Action{
			action.CreateTag{TagName: "w"}, action.DeleteTag{TagName: "v"}, action.ExpireTags{OlderThan: time.Now().Add(time.Hour)}, action.TriggerTagAutomaticCreation{},
		} {
			p.expectRefusal(a, option)
		}
	}
}

func TestFailingEachCallOfATagActionLosesNothingAndARerunFinishes(t *testing.T) {
	first := daysOfCommits(t, 3, dailyTags, tagsInUTC, successFiles, "tag.num-retained-max=2")
	first.repair(action.CreateTag{TagName: "2025-02-28", Snapshot: 1})
	build := func(t *testing.T) *partitionedTable {
		p := first.copy(t)
		p.ok(paimontest.SetAge(p.Root(), -time.Minute)) // A file's time may lag the schema's.
		return p
	}
	for a, want := range map[action.Action][]string{
		action.CreateTag{TagName: "v", Snapshot: 2, TimeRetained: time.Hour}: {"2025-02-28:1", "v:2"},
		action.TriggerTagAutomaticCreation{}:                                 {"2025-03-01:3", "2025-03-02:5"},
	} {
		failEachCall(t, build, a, func(p *partitionedTable) {
			if len(p.dataFiles("a")) != 6 {
				t.Error("data was deleted")
			}
		}, func(p *partitionedTable) {
			p.expectTags(want...)
			p.expectSuccessFiles(strings.Split(want[0], ":")[0], strings.Split(want[1], ":")[0])
		})
	}
}

func TestAJobCanTellOfIcebergReadersAndCannotHideThem(t *testing.T) {
	for inSchema, inJob := range map[string]string{"disabled": "hadoop-catalog", "hadoop-catalog": "disabled"} {
		p := daysOfCommits(t, 1, "metadata.iceberg.storage="+inSchema)
		p.Tag("v", 1)
		job := actions.Job{Options: map[string]string{"metadata.iceberg.storage": inJob}}
		if r, _ := p.perform(job, nil, action.DeleteTag{TagName: "v"}); !strings.Contains(r.Reason, "hadoop-catalog") {
			t.Errorf("got %+v", r)
		}
		p.expectTags("v:1")
	}
}

func TestARepeatedBundleSparesATagThatWasCreatedAgain(t *testing.T) {
	p := daysOfCommits(t, 1)
	setting := actions.Setting{Run: "test", Store: store.Local(), Journal: journal.Open(store.Local(), filepath.ToSlash(t.TempDir())+"/log"), Workers: 1}
	calls, err := actions.Calls(action.DeleteTag{TagName: "v"})
	p.ok(errors.Join(err, setting.Journal.Create(t.Context(), "test", "delete_tag", nil)))
	for attempt, want := range [][]string{nil, {"v:2"}} {
		p.Tag("v", int64(1+attempt))
		_, err := actions.Job{Calls: calls}.Perform(t.Context(), setting, catalog.Table{Name: "t", Path: p.Root()})
		p.ok(err)
		p.expectTags(want...)
	}
}
