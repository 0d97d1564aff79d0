package actions_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/history"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/sweep"
)

var removal = action.RemoveUnexistingFiles{}

// tableWithLostFiles has four files in two partitions, and has lost one.
func tableWithLostFiles(t *testing.T) *partitionedTable {
	p := newPartitionedTable(t)
	p.Append(change{Partition: []string{"a"}, Files: 2})
	p.Append(change{Partition: []string{"b"}, Files: 2})
	p.ok(os.Remove(p.dataFiles("a")[0]))
	return p
}

func (p *partitionedTable) expectNewest(id, files int64) {
	p.t.Helper()
	if r := p.check(history.Point{Branch: "main"}); r.Status != health.Whole || r.Head.ID != id || r.Live.Files != files {
		p.t.Errorf("snapshot %d is %s with %d files, want %d with %d: %+v", r.Head.ID, r.Status, r.Live.Files, id, files, r.Problems)
	}
}

func TestRemovalTakesOnlyTheLostFilesAndLooksAtNoOther(t *testing.T) {
	external := filepath.ToSlash(t.TempDir())
	p := newPartitionedTable(t, "data-file.external-paths=file://"+external)
	p.Append(change{Partition: []string{"a"}, Files: 20})
	p.Append(change{Partition: []string{"x:y"}, Folder: "p=x:y"})
	p.Append(change{Partition: []string{"c"}, Files: 20, ExternalRoot: external})
	lost := []string{p.dataFiles("a")[3], storetest.Files(t, store.Local(), external)[5]}
	for _, path := range lost {
		p.ok(os.Remove(path))
	}
	p.perform(actions.Job{DryRun: true}, func(call storetest.Call) error {
		if call.Op == storetest.Stat && !slices.Contains(lost, call.Path) {
			t.Errorf("it looked at %s", call.Path)
		}
		return nil
	}, removal)
	r := p.repair(removal)
	if len(r.Edits) != 2 || r.Edits[0].Name != lost[0] || r.Edits[1].Name != lost[1] {
		t.Errorf("the edits are %+v", r.Edits)
	}
	p.expectNotes(r, "held 20 rows")
	p.repair(removal)
	p.expectNewest(4, 39)
}

func TestRemovalBelievesNoSingleAnswer(t *testing.T) {
	// The file is away for the first listing and the look, and back for the second listing.
	p := newPartitionedTable(t)
	p.Append(change{Partition: []string{"a"}, Files: 2})
	path, away := p.dataFiles("a")[0], filepath.Join(t.TempDir(), "file")
	p.ok(os.Rename(path, away))
	r, _ := p.perform(actions.Job{}, func(call storetest.Call) error {
		if call.Op == storetest.Stat && call.Path == path {
			p.ok(os.Rename(away, path))
			return store.ErrNotFound
		}
		return nil
	}, removal)
	if r.Status != sweep.Refused || !strings.Contains(r.Reason, "is listed") {
		t.Errorf("the removal is %s: %s", r.Status, r.Reason)
	}
	// Now only the first listing misses it.
	p.ok(os.Rename(path, away))
	r, _ = p.perform(actions.Job{}, func(call storetest.Call) error {
		if call.Op == storetest.Stat && call.Path == path {
			p.ok(os.Rename(away, path))
		}
		return nil
	}, removal)
	p.ok(r.Err())
	p.expectNewest(1, 2)
}

func TestRemovalRefusesWhatMayOnlyBeOutOfReach(t *testing.T) {
	for reason, harm := range map[string]func(p *partitionedTable, external string){
		"may not be mounted": func(p *partitionedTable, external string) { p.ok(os.RemoveAll(external)) },
		"none of its data files": func(p *partitionedTable, external string) {
			p.ok(os.RemoveAll(external + "/p=c"))
			p.put(external+"/another/table", "")
		},
		"another folder": func(p *partitionedTable, _ string) { p.ok(os.Rename(p.Root()+"/p=a", p.Root()+"/p=z")) },
		"link to a folder": func(p *partitionedTable, _ string) {
			p.ok(os.RemoveAll(p.Root() + "/p=a"))
			p.ok(os.Symlink(t.TempDir(), p.Root()+"/p=a"))
		},
		"rollback_to": func(p *partitionedTable, _ string) { p.ok(os.Remove(p.meta.ManifestPath(p.Latest().BaseManifestList))) },
	} {
		external := filepath.ToSlash(t.TempDir())
		p := newPartitionedTable(t, "data-file.external-paths=file://"+external)
		p.Append(into("a"))
		p.Append(into("b"))
		p.Append(change{Partition: []string{"c"}, Files: 2, ExternalRoot: external})
		harm(p, external)
		p.expectRefusal(removal, reason)
	}
	p := tableWithLostFiles(t)
	p.ok(errors.Join(os.RemoveAll(p.Root()+"/p=a"), os.RemoveAll(p.Root()+"/p=b")))
	p.expectRefusal(removal, "none of its data files")
	p.repair(action.RemoveUnexistingFiles{AllowAllMissing: true})
	p.expectNewest(3, 0)
}

func TestRemovalRefusesWhatItCannotCarryForward(t *testing.T) {
	for _, option := range []string{"data-evolution.enabled=true", "metadata.iceberg.storage=hadoop-catalog", "commit.callbacks=a.B"} {
		p := newPartitionedTable(t, option)
		p.Append(change{Partition: []string{"a"}, Files: 2})
		p.ok(os.Remove(p.dataFiles("a")[0]))
		p.expectRefusal(removal, option)
	}
	p := tableWithLostFiles(t)
	p.Append(change{Partition: []string{"a"}, Index: true, GlobalIndexRoot: p.Root() + "/index"})
	if r, _ := p.perform(actions.Job{DryRun: true}, nil, removal); !strings.Contains(r.Reason, "would go stale") {
		t.Errorf("with a global index, a dry run gives %+v", r)
	}
}

func TestAFileThatWasCompactedAndExpiredMeanwhileIsNoLoss(t *testing.T) {
	p := tableWithLostFiles(t)
	once := sync.OnceFunc(func() {
		p.Compact(into("b"))
		p.Expire(paimontest.Expiry{Retain: 1, Stop: paimontest.AfterData})
	})
	r, _ := p.perform(actions.Job{}, func(call storetest.Call) error {
		if call.Op == storetest.List && call.Path == p.Root() {
			once()
		}
		return nil
	}, removal)
	if p.ok(r.Err()); len(r.Edits) != 1 {
		t.Errorf("the edits are %+v", r.Edits)
	}
	p.expectNewest(4, 2)
}

func TestFailingEachCallOfARemovalLosesNoOtherFile(t *testing.T) {
	original := tableWithLostFiles(t)
	failEachCall(t, original.copy, removal, func(p *partitionedTable) {
		if r := p.check(history.Point{Branch: "main"}); r.Live.Files-int64(len(r.Problems)) != 3 {
			t.Errorf("the table has %d files, and the problems %+v", r.Live.Files, r.Problems)
		}
	}, func(p *partitionedTable) { p.expectNewest(3, 3) })
}
