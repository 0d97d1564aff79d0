package main

import (
	"maps"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakegcs"
	"github.com/lakedredge/dredge/io/audit"
	"github.com/lakedredge/dredge/pipelines/compact"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/pipelines/orphans"
	"github.com/lakedredge/dredge/pipelines/undo"
)

// compare makes a dry run and then the real one. They must end alike, and agree on
// the figures that pick takes from a result.
func compare[R any](s sample, line string, code int, pick func(R) []any) {
	t := s.t
	t.Helper()
	before := filesUnder(t, s.dir)
	dry := s.do(line+" --output json --dry_run").want(t, code)
	if !maps.Equal(before, filesUnder(t, s.dir)) {
		t.Fatalf("%s: the dry run changed the warehouse", line)
	}
	wet := s.do(line+" --output json").want(t, code)
	if foreseen, done := decodeOutput[ui.Outcome](t, dry), decodeOutput[ui.Outcome](t, wet); foreseen.Status != done.Status ||
		!strings.Contains(dry.stdout, `"run"`) && foreseen != done {
		t.Errorf("%s:\nforeseen %v\n    done %v", line, foreseen, done)
	}
	if foreseen, done := pick(decodeOutput[R](t, dry)), pick(decodeOutput[R](t, wet)); !reflect.DeepEqual(foreseen, done) {
		t.Errorf("%s:\nforeseen %v\n    done %v", line, foreseen, done)
	}
}

func ofOrphans(r orphans.Result) []any {
	if !r.DryRun {
		r.OrphanFiles, r.OrphanBytes = r.DeletedFiles, r.DeletedBytes
	}
	figures := []any{r.OrphanFiles, r.OrphanBytes, r.Paths(), r.Undo.Possible}
	for _, t := range r.Tables {
		figures = append(figures, t.Status, t.Reason)
	}
	return figures
}

func ofExpiry(r expire.Result) []any {
	if !r.DryRun {
		r.PlannedFiles, r.PlannedBytes = r.DeletedFiles, r.DeletedBytes
	}
	return append(ofExpiredRoots(r), r.PlannedFiles, r.PlannedBytes, r.Files)
}

func ofExpiredRoots(r expire.Result) (figures []any) {
	for _, t := range r.Tables {
		figures = append(figures, t.Status, t.Reason, t.HeldBy, t.ExpiredSnapshots, t.ExpiredChangelogs)
	}
	return figures
}

func ofCompaction(ofItsExpiry func(expire.Result) []any) func(compact.Result) []any {
	return func(r compact.Result) (figures []any) {
		for _, t := range r.Tables {
			if !r.DryRun {
				t.PlannedCommits = len(t.Snapshots)
			}
			figures = append(figures, t.Status, t.Reason, t.PlannedCommits, len(t.Tasks), t.Before)
		}
		if r.Expiry != nil {
			figures = append(figures, ofItsExpiry(*r.Expiry))
		}
		return figures
	}
}

func ofUndo(r undo.Result) []any {
	return []any{r.AbsentFiles + r.RestoredFiles, r.PresentFiles, r.Failures}
}

func TestADryRunOfACleanOrAnExpiryPredictsTheRealRun(t *testing.T) {
	for _, c := range []struct {
		flags, damage string
		code          int
	}{
		{"", "", exitDone},
		{"", "orders/tag/tag-torn", exitPartial},
		{"--table orders", "orders/tag/tag-torn", exitFailed},
		{"--table ordres", "", exitFailed},
		{"--audit_log $W/shop.db/orders/log", "", exitFailed},
	} {
		s, plan := newSample(t), t.TempDir()+"/plan"
		flags := " --warehouse $W --database shop " + c.flags
		if c.damage != "" {
			s.plantOld(c.damage)
		}
		compare(s, "remove_orphan_files"+flags, c.code, ofOrphans)
		compare(s, "expire_snapshots --retain_min 2"+flags, c.code, ofExpiry)
		if s = newSample(t); c.flags == "" {
			s.do("remove_orphan_files --plan "+plan+flags).want(t, exitDone)
			if c.damage != "" {
				s.plantOld(c.damage)
			}
			compare(s, "apply "+plan+" --trash "+plan, exitFailed, ofOrphans)
			compare(s, "apply "+plan, c.code, ofOrphans)
		}
	}
}

func TestADryRunOfACompactionPredictsItsExpiry(t *testing.T) {
	const least, most = " --table_conf snapshot.num-retained.min=", " --table_conf snapshot.num-retained.max="
	for _, flags := range []string{
		"", "--max_files_per_commit 2", least + "1", least + "13", least + "2" + most + "4 --max_files_per_commit 2",
		"--table_conf snapshot.expire.limit=1", "--table_conf changelog.num-retained.min=11", "--keep_snapshots",
	} {
		compare(newSample(t), "compact_database --warehouse $W "+flags, exitDone, ofCompaction(ofExpiry))
	}
	// What the commits themselves will free cannot be read beforehand.
	s, takesAll := newSample(t), "compact"+onOrders+"--max_files_per_commit 2"+least+"1"+most+"1"
	s.do(takesAll+" --dry_run").want(t, exitDone, "the count of files leaves out")
	compare(s, takesAll, exitDone, ofCompaction(ofExpiredRoots))

	compare(s, "compact --warehouse $W --database shop --table customers", exitDone, ofCompaction(ofExpiry))
	for _, refused := range []string{"customers --table_conf changelog-producer=lookup", "orders --table_conf branch=none", "orders --partition month=3"} {
		compare(s, "compact --warehouse $W --database shop --table "+refused, exitFailed, ofCompaction(ofExpiry))
	}
}

func TestADryRunNeedsNoGuardAndSaysThatTheRealRunDoes(t *testing.T) {
	server := fakegcs.Start(t)
	server.Upload(t, newSample(t).dir, server.Root)
	config := compact.Config{DryRun: true}
	config.Tables.Path, config.Runner.Store = server.Root+"/shop.db/orders", server.Config
	dry, err := compact.Run(t.Context(), config)
	succeed(t, err)
	config.DryRun = false
	if _, err := compact.Run(t.Context(), config); err == nil || dry.WouldRefuse != err.Error() || dry.PlannedTasks == 0 {
		t.Errorf("the dry run plans %d tasks and foresees %q, and the real one gives %v", dry.PlannedTasks, dry.WouldRefuse, err)
	}
}

func TestADryRunOfAnUndoPredictsTheRealRun(t *testing.T) {
	s, dir := newSample(t), t.TempDir()
	s.do(cleanShop+"--audit_log "+dir+"/log").want(t, exitDone)
	compare(s, "undo "+dir+"/log", exitFailed, ofUndo)

	s = newSample(t)
	r := decodeOutput[orphans.Result](t, s.do(cleanShop+"--output json --trash "+dir).want(t, exitDone))
	succeed(t, os.Remove(audit.InTrash(r.Trash, r.Files[0].Path)))
	succeed(t, os.WriteFile(audit.InTrash(r.Trash, r.Files[1].Path), []byte("cut"), 0o600))
	succeed(t, os.WriteFile(r.Files[2].Path, make([]byte, r.Files[2].Size), 0o600))
	compare(s, "undo "+r.AuditLog, exitPartial, ofUndo)
	compare(s, "undo "+r.AuditLog, exitPartial, ofUndo)
}
