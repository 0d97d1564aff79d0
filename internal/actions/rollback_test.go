package actions_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/history"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
)

// tableWithHistory has changelogs 1 to 3, snapshots 4 to 7, and tags of 2, 5 and 6.
func tableWithHistory(t *testing.T) *partitionedTable {
	p := newPartitionedTable(t, "changelog-producer=input", "changelog.num-retained.min=100")
	for id := range int64(7) {
		if p.Overwrite(change{Partition: []string{"a"}, Changelog: true}); id == 1 || id == 4 || id == 5 {
			p.Tag(fmt.Sprint("v", id+1), id+1)
		}
	}
	p.Expire(paimontest.Expiry{Retain: 4, KeepChangelogs: true})
	return p
}

func TestRollbackLeavesWhatPaimonsDoes(t *testing.T) {
	for version, paimons := range map[string]func(*partitionedTable){
		"5":  func(p *partitionedTable) { p.Rollback(5) },
		"7":  func(p *partitionedTable) { p.Rollback(7) },
		"v6": func(p *partitionedTable) { p.RollbackToTag("v6") },
		"v2": func(p *partitionedTable) { p.RollbackToTag("v2") },
		"2":  func(p *partitionedTable) { p.RollbackToTag("v2") },
	} {
		p := tableWithHistory(t)
		p.expectNotes(p.repair(action.RollbackTo{Version: version}), "must be stopped")
		ours := p.contents()
		if paimons(p); !maps.Equal(ours, p.contents()) || len(p.Missing()) > 0 {
			t.Errorf("%s: Paimon's rollback leaves other files", version)
		}
		p.expectWhole(history.Point{})
		if again := p.repair(action.RollbackTo{Version: version}); len(again.Edits) > 0 {
			t.Errorf("%s: a second run made %+v", version, again.Edits)
		}
	}
}

// expectJavaReads takes the newest snapshot as Java does.
func (p *partitionedTable) expectJavaReads() {
	p.t.Helper()
	ids, err := p.meta.SnapshotIDs(p.t.Context())
	p.ok(err)
	newest, _ := p.meta.Hint(p.t.Context(), table.LatestSnapshotHint)
	if newest <= 0 || slices.Contains(ids, newest+1) {
		newest = slices.Max(ids)
	}
	p.expectWhole(history.Point{Snapshot: newest})
	if last, _ := p.meta.Hint(p.t.Context(), table.LatestChangelogHint); last > 0 {
		_, err := p.meta.Changelog(p.t.Context(), last)
		p.ok(err)
	}
}

func TestFailingEachCallOfARollbackLeavesATableThatIsRead(t *testing.T) {
	for version, newest := range map[string]int64{"5": 5, "v2": 2} {
		original := tableWithHistory(t)
		finished := original.copy(t)
		finished.repair(action.RollbackTo{Version: version})
		want := finished.contents()
		failEachCall(t, original.copy, action.RollbackTo{Version: version}, func(p *partitionedTable) {
			// Only a snapshot that is written from its tag has a gap after it for a while.
			if p.expectJavaReads(); version == "5" {
				p.expectWhole(history.Point{})
			}
		}, func(p *partitionedTable) {
			if !maps.Equal(p.contents(), want) || p.check(history.Point{}).Head.ID != newest {
				t.Errorf("%s: the table is not as after one whole run", version)
			}
		})
	}
}

func TestRollbackWorksOnADamagedTableAndRecordsWhatItDeletes(t *testing.T) {
	p := tableWithHistory(t)
	p.ok(os.Remove(p.meta.SnapshotPath(6)))
	p.put(p.meta.SnapshotPath(7), "torn")
	p.put(p.meta.SnapshotPath(5), "{")
	p.put(p.meta.HintPath(table.LatestSnapshotHint), "9")
	tagged, err := p.meta.Tag(t.Context(), "v5")
	p.ok(err)
	p.put(p.meta.TagPath("v5"), strings.Replace(string(tagged.Raw), "{", `{"tagCreateTime":[2025,1,1,0,0],"tagTimeRetained":60.0,`, 1))
	r, log := p.perform(actions.Job{}, nil, action.RollbackTo{Version: "5"})
	p.ok(r.Err())
	p.expectWhole(history.Point{})
	if restored, err := p.meta.Snapshot(t.Context(), 5); err != nil || restored.TagCreateTime != nil || restored.CommitIdentifier != paimon.BatchCommitIdentifier {
		t.Errorf("snapshot 5 is %+v: %v", restored, err)
	}
	for _, text := range []string{`"name":"7","content":"torn"`, `"name":"v6","snapshot":6,"content":"{`, `"content":"9"`} {
		if !strings.Contains(log, text) {
			t.Errorf("the log lacks %s:\n%s", text, log)
		}
	}
}

func TestRollbackRefusesATargetThatIsNotWhole(t *testing.T) {
	p := newPartitionedTable(t)
	p.Append(into("a"))
	second := p.Append(into("b"))
	p.Tag("v2", 2)
	p.Overwrite(into("a"))
	p.expectRefusal(action.RollbackTo{Version: "8"}, "no snapshot 8")
	p.expectRefusal(action.RollbackTo{Version: "../schema"}, "no tag")
	p.put(p.meta.TagPath("other"), strings.Replace(string(second.Raw), `"id": 2`, `"id": 1`, 1))
	p.expectRefusal(action.RollbackTo{Version: "other"}, "another snapshot 1")

	p.ok(os.Remove(p.dataFiles("b")[0]))
	p.expectRefusal(action.RollbackTo{Version: "v2"}, "lacks 1 of its files")
	p.ok(os.Remove(p.meta.ManifestPath(p.Latest().DeltaManifestList)))
	p.expectRefusal(action.RollbackTo{Version: "3", AllowMissingFiles: true}, "its manifest list")
	p.expectNotes(p.repair(action.RollbackTo{Version: "2", AllowMissingFiles: true}), "cannot be read until")
}

func TestManyLostDataFilesHideNoLostIndexFromARollback(t *testing.T) {
	p := newPartitionedTable(t)
	p.Append(change{Partition: []string{"a"}, Files: health.MaxListedFiles})
	p.Append(change{Partition: []string{"b"}, Index: true})
	p.Overwrite(change{Partition: []string{"b"}, Index: true})
	p.ok(os.RemoveAll(p.Root() + "/p=a"))
	p.ok(os.RemoveAll(p.Root() + "/index"))
	p.expectRefusal(action.RollbackTo{Version: "2", AllowMissingFiles: true}, "its index file")
}

func TestRollbackDoesNotGoForwardToAHistoryThatWasUndone(t *testing.T) {
	p := newPartitionedTable(t)
	for range 4 {
		p.Append(into("a"))
	}
	undone := string(p.Latest().Raw)
	p.Rollback(1)
	p.Append(into("b"))
	p.put(p.meta.TagPath("left"), undone)
	p.expectRefusal(action.RollbackTo{Version: "left"}, "ahead of")
	p.expectRefusal(action.RollbackTo{Version: "4"}, "ahead of")

	// The hint shows that the branch had come that far, and has lost the snapshots.
	p.put(p.meta.HintPath(table.LatestSnapshotHint), "4")
	p.repair(action.RollbackTo{Version: "left"})
	p.expectWhole(history.Point{Snapshot: 4})
}

func TestRollbackSaysWhatElseItAffects(t *testing.T) {
	p := tableWithHistory(t)
	p.CreateBranch("side", "v6").Append(into("b"))
	p.put(p.meta.ConsumerPath("ahead"), `{"nextSnapshot":7}`)
	p.put(p.meta.ConsumerPath("level"), `{"nextSnapshot":6}`)
	p.put(p.meta.TagPath("torn"), "{")
	r := p.repair(action.RollbackTo{Version: "5"})
	if p.expectNotes(r, `consumer "ahead"`, `branch "side"`, `tag "torn"`); len(r.Notes) != 4 {
		t.Errorf("the notes are %+v", r.Notes)
	}
	p.expectWhole(history.Point{Branch: "side", Snapshot: 7})
	r, _ = p.perform(actions.Job{Branch: "side"}, nil, action.RollbackTo{Version: "v6"})
	if side, main := p.check(history.Point{Branch: "side"}), p.check(history.Point{Branch: "main"}); side.Head.ID != 6 || main.Head.ID != 5 {
		t.Errorf("after %+v, the branch is at %d and main at %d", r, side.Head.ID, main.Head.ID)
	}
}

func TestRollbackLeavesNoIcebergReaderWithUndoneCommits(t *testing.T) {
	p := newPartitionedTable(t, "metadata.iceberg.storage=table-location")
	p.Append(into("a"))
	p.Append(into("a"))
	p.expectRefusal(action.RollbackTo{Version: "1"}, "Iceberg")
	p.put(p.meta.HintPath(table.LatestSnapshotHint), "3")
	p.repair(action.RollbackTo{Version: "2"})
	p.expectWhole(history.Point{Branch: "main"}) // The table has none of its Iceberg metadata.
}

func TestRollbackSaysThatAWriterWasNotStopped(t *testing.T) {
	p := tableWithHistory(t)
	r, _ := p.perform(actions.Job{}, func(call storetest.Call) error {
		if call.Op == storetest.Delete && call.Path == p.meta.SnapshotPath(7) {
			p.Append(into("b"))
		}
		return nil
	}, action.RollbackTo{Version: "5"})
	if r.Status != sweep.Partial || !strings.Contains(r.Reason, "another job") {
		t.Errorf("the rollback is %s: %s", r.Status, r.Reason)
	}
	p.repair(action.RollbackTo{Version: "5"})
	p.expectWhole(history.Point{})
}
