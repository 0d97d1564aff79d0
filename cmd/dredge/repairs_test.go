package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/clustertest"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/pipelines/healthcheck"
)

// printedRepair is one repair, as check's text has it.
type printedRepair struct {
	moveAway []string
	commands [][]string
}

// printedRepairs reads them as a person would. The paths of tests need no quotes.
func printedRepairs(text string) (repairs []printedRepair) {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "  Repair ") {
			repairs = append(repairs, printedRepair{})
		} else if len(repairs) == 0 {
			continue
		}
		last := &repairs[len(repairs)-1]
		if _, path, ok := strings.Cut(line, "out of the table: "); ok {
			last.moveAway = append(last.moveAway, strings.TrimSpace(path))
		} else if args, ok := strings.CutPrefix(line, "    dredge "); ok {
			last.commands = append(last.commands, strings.Fields(args))
		}
	}
	return repairs
}

// followRepairs does each repair that check prints, on the damaged table as it was, and
// calls after when check has found it whole. It returns what check first printed.
func followRepairs(t *testing.T, root string, after func(n int)) string {
	t.Helper()
	saved, first := filepath.Join(t.TempDir(), "saved"), invoke(t.Context(), "check", "--path", root)
	succeed(t, paimontest.CopyTree(root, saved))
	if strings.Contains(first.stdout, "    dredge rollback_to") != strings.Contains(first.stdout, "would undo that too") {
		t.Errorf("a rollback, and nothing else, needs a warning of the commits that follow the check:\n%s", first.stdout)
	}
	for n, repair := range printedRepairs(first.stdout) {
		for _, path := range repair.moveAway {
			succeed(t, os.Remove(path))
		}
		for _, args := range repair.commands {
			// Until the damaged history has expired, a deleted tag's files cannot be freed.
			if got := invoke(t.Context(), args...); got.code != exitDone && (args[0] != "delete_tag" || got.code != exitPartial) {
				t.Errorf("%q gives %+v, after\n%s", args, got, first.stdout)
			}
		}
		// A lost changelog of the newest snapshot has to wait for the next commit.
		if got := invoke(t.Context(), "check", "--path", root); got.code == exitDone {
			after(n)
		} else if !strings.Contains(first.stdout, "after the next commit") || !strings.Contains(got.stdout, "after the next commit") {
			t.Errorf("after repair %d of\n%s\ncheck gives\n%s", n+1, first.stdout, got.stdout)
		}
		succeed(t, os.RemoveAll(root))
		succeed(t, paimontest.CopyTree(saved, root))
	}
	return first.stdout
}

func TestEachPrintedRepairOfEachLostFileMakesTheTableWhole(t *testing.T) {
	original := filepath.ToSlash(t.TempDir()) + "/t"
	b := paimontest.Create(t, store.Local(), original, paimontest.Spec{
		PartitionKeys: []string{"p"}, Options: map[string]string{"changelog-producer": "input", "changelog.num-retained.min": "100"},
	})
	b.Append(paimontest.Write{Partition: []string{"a"}, Changelog: true})
	b.Tag("v2", b.Append(paimontest.Write{Partition: []string{"b"}, Files: 2, Changelog: true}).ID)
	b.CreateBranch("side", "v2").Append(paimontest.Write{Partition: []string{"c"}})
	b.Compact(paimontest.Write{Partition: []string{"b"}, Index: true})
	b.MergeManifests()
	b.Append(paimontest.Write{Partition: []string{"a"}, ExtraFiles: true, Changelog: true, Statistics: true})
	b.Expire(paimontest.Expiry{Retain: 4, KeepChangelogs: true})
	succeed(t, table.Open(store.Local(), original).SetConsumer(t.Context(), "reader", 3))
	repaired := 0
	for i, path := range storetest.Files(t, store.Local(), original) {
		root := filepath.ToSlash(t.TempDir()) + "/t"
		succeed(t, paimontest.CopyTree(original, root))
		if path = root + path[len(original):]; i%3 == 0 {
			succeed(t, os.WriteFile(path, []byte("9"), 0o644))
		} else {
			succeed(t, os.Remove(path))
		}
		text := followRepairs(t, root, func(int) { repaired++ })
		if strings.Contains(text, "is damaged") && !strings.Contains(text, "Repair 1") && !strings.Contains(text, "  Note: ") {
			t.Errorf("without %s, check gives neither a repair nor a reason:\n%s", path, text)
		}
	}
	if repaired < 30 {
		t.Errorf("only %d repairs were made", repaired)
	}
}

func TestRepairsFromTheCommandLine(t *testing.T) {
	s := newSample(t)
	const rollback = "rollback_to" + onOrders
	s.do(rollback).want(t, exitUsage, "--version")
	s.do(rollback+"--version 3 --tag first-day").want(t, exitUsage, "only one")
	s.do(rollback+"--tag 2025").want(t, exitUsage, "taken for an id")
	s.do(rollback+"--version 0").want(t, exitUsage, "not a snapshot's id")
	s.do(rollback+"--tag first-day --dry_run").want(t, exitDone, "would delete snapshot 12", "must be stopped")
	log := filepath.Join(t.TempDir(), "log")
	s.do(rollback+"--snapshot_id 11 --runner prism --audit_log "+log).want(t, exitDone, "deleted 1 snapshot")
	s.do("undo "+log).want(t, exitFailed, "written back by hand")

	files := decodeOutput[healthcheck.Result](t, s.onOrders("check --list_files --output json", exitDone)).Tables[0].Files
	succeed(t, os.Remove(files[0].Path))
	result := decodeOutput[healthcheck.Result](t, s.onOrders("check --output json", exitFailed))
	if way := result.Tables[0].WayBack; way == nil || len(way.Repairs) == 0 || !slices.Contains(way.Repairs[0].Steps[0].Args, "orders") || result.Advice[0].Args[0] != "snapshots" {
		t.Errorf("check gives %+v, and the advice %+v", way, result.Advice)
	}
	s.do("remove_unexisting_files --warehouse $W --database shop").want(t, exitDone, fmt.Sprintf("Removed 1 missing file with %d row", files[0].Rows))

	expiry := s.do("expire_snapshots"+onOrders+"--retain_min 1 --retain_max 1 --trash "+t.TempDir()).want(t, exitDone, "This run can be undone", "dredge undo ")
	_, log, _ = strings.Cut(expiry.stdout, "dredge undo ")
	s.do("undo "+log).want(t, exitFailed, "was not undone", "needs the data file")
}

func TestNoRollbackGoesBehindTheBackOfACatalogThatPublishes(t *testing.T) {
	l := newListedLake(t)
	listed, _ := l.create("t")
	listed.Append(1, "mon")
	invoke(t.Context(), strings.Fields(l.command("rollback_to --table=t --version=1"))...).want(t, exitFailed, "through the catalog")
	if len(listed.Snapshots()) != 2 {
		t.Errorf("the snapshots are %v", listed.Snapshots())
	}
}

func TestRepairsOnSeparateWorkersThatRunEachBundleTwice(t *testing.T) {
	t.Parallel()
	l, cluster := newLake(t, "", "--catalog_conf="), clustertest.Start(t, clustertest.Config{Twice: true})
	b := paimontest.Create(t, l.store, lakeWarehouse+"/db.db/t", paimontest.Spec{})
	b.Append(paimontest.Write{Files: 2})
	b.Overwrite(paimontest.Write{Name: "kept"})
	b.Append(paimontest.Write{Name: "lost"})
	local := func(line string) []string { return strings.Fields(line + " " + l.line) }
	onTable := " --output=json --path=" + b.Root()
	expiry := decodeOutput[expire.Result](t, invoke(t.Context(), local("expire_snapshots --retain_min=1 --retain_max=1 --trash=gs://lake/trash"+onTable)...))
	succeed(t, store.Remove(t.Context(), l.store, b.Root()+"/bucket-0/lost"))
	for _, c := range []struct{ line, says string }{
		{"undo --output=json " + expiry.AuditLog, `"restored_snapshots": 2`},
		{"remove_unexisting_files --commit_guard=conditional" + onTable, `"snapshot": 4`},
		{"rollback_to --version=2" + onTable, `"name": "3"`},
	} {
		launch(t, nil, c.line+" "+l.line+strings.Replace(onFlink(cluster), auditLog, "gs://lake/repairs/", 1)).wait(exitDone).want(t, exitDone, c.says)
	}
	invoke(t.Context(), local("check"+onTable)...).want(t, exitDone, `"roots": 2`)
}
