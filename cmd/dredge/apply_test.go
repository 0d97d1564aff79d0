package main

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/flusstest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/pipelines/apply"
)

func (got invocation) want(t *testing.T, code int, parts ...string) invocation {
	t.Helper()
	if got.code != code {
		t.Fatalf("exit code %d, want %d:\n%s%s", got.code, code, got.stdout, got.stderr)
	}
	wantFlussText(t, got.stdout+got.stderr, parts...)
	return got
}

func (got invocation) applied(t *testing.T) (result apply.Result) {
	t.Helper()
	if err := json.Unmarshal([]byte(got.stdout), &result); err != nil {
		t.Fatalf("%v in %+v", err, got)
	}
	return result
}

func filesUnder(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	storetest.WalkFiles(t, dir, dir, func(path string, data []byte, _ time.Time) { files[path] = string(data) })
	return files
}

func TestPlanApplyAndUndoNeedNoOtherFlag(t *testing.T) {
	s := newSample(t)
	before := filesUnder(t, s.dir)
	t.Chdir(filepath.Dir(s.dir))
	s.clean("remove_orphan_files --warehouse warehouse --database shop --plan shop.plan --trash new/trash", exitDone, 0).
		want(t, exitDone, "Nothing was deleted", "dredge apply ", "Applying it can be undone")
	if _, err := os.Stat("new"); err == nil {
		t.Error("planning made the trash folder")
	}
	t.Chdir(t.TempDir())
	s.clean("apply --dry_run $W/../shop.plan", exitDone, 0).want(t, exitDone, "has 18 files", "found 18 orphan files")
	got := s.clean("apply $W/../shop.plan --output json", exitDone, sampleOrphans).want(t, exitDone, "This run can be undone")
	s.clean("apply $W/../shop.plan", exitDone, 0).want(t, exitDone, "Deleted 0 orphan files", "18 of them")

	result := got.applied(t)
	taken := result.Files[0].Path
	s.plantOld(strings.TrimPrefix(taken, s.dir+"/shop.db/"))
	s.clean("undo "+result.AuditLog, exitPartial, 1-sampleOrphans).want(t, exitPartial, "Restored 17 files", taken+": another file")
	if err := os.Remove(taken); err != nil {
		t.Fatal(err)
	}
	s.clean("undo "+result.AuditLog+" --output json", exitDone, -1).want(t, exitDone, `"restored_files": 1,`, `"present_files": 17,`)
	if !maps.Equal(filesUnder(t, s.dir), before) {
		t.Error("the warehouse is not as it was")
	}
}

func TestMistakesWithPlansAndLogs(t *testing.T) {
	s := newSample(t)
	s.clean(cleanShop+"--plan $W/../plan --audit_log $W/../dry.log", exitDone, 0)
	s.clean("compact_database --warehouse $W --dry_run --audit_log $W/../compact.log", exitDone, 0)
	const jdbc = cleanShop + "--catalog_conf metastore=jdbc"
	for _, c := range []struct {
		line  string
		code  int
		cause string
	}{
		{"apply", exitUsage, "one argument"},
		{"undo a b", exitUsage, "one argument"},
		{"apply abfs://nn/plan", exitUsage, "abfs"},
		{"apply $W/../plan --trash abfs://nn/trash", exitUsage, "--trash"},
		{"apply $W/../plan --max_delete_fraction 0", exitUsage, "above 0"},
		{"apply $W/../plan --warehouse $W", exitUsage, "unknown flag"},
		{cleanShop + "--plan abfs://nn/plan", exitUsage, "--plan"},
		{jdbc, exitUsage, "needs a uri"},
		{jdbc + " --catalog_conf uri=jdbc:sqlite:catalog.db", exitUsage, "only PostgreSQL and MySQL"},
		{cleanShop + "--plan $W/../plan", exitFailed, "never overwritten"},
		{cleanShop + "--plan $W/../same --audit_log $W/../same", exitFailed, "the same file"},
		{cleanShop + "--trash $W/shop.db/orders/trash", exitFailed, "choose one outside"},
		{cleanShop + "--plan $W/shop.db/orders/tag/tag-plan", exitFailed, "choose one outside"},
		{cleanShop + "--audit_log $W/shop.db/orders", exitFailed, "choose one outside"},
		{"apply $W/../plan --audit_log $W/shop.db/orders/logs/", exitFailed, "choose one outside"},
		{"compact_database --warehouse $W --audit_log $W/shop.db/orders/snapshot/snapshot-99", exitFailed, "choose one outside"},
		{"compact_database --warehouse $W --streaming --audit_log $W/shop.db/orders/log", exitFailed, "choose one outside"},
		{"expire_snapshots --warehouse $W --database shop --audit_log $W/shop.db/orders/log", exitFailed, "choose one outside"},
		{"check --warehouse $W --database shop --audit_log $W/shop.db/orders/log", exitFailed, "choose one outside"},
		{"expire_snapshots --warehouse $W --database shop --catalog_conf snapshot.time-retained=7d", exitUsage, "--table_conf"},
		{cleanShop + "--trash $W/../plan", exitFailed, "not a directory"},
		{"apply $W/../absent", exitFailed, "absent"},
		{"apply $W", exitFailed, "read the plan"},
		{"apply $W/../dry.log", exitFailed, "not a plan"},
		{"undo $W/../absent", exitFailed, "absent"},
		{"undo $W/../plan", exitFailed, "is a plan"},
		{"undo $W/../dry.log", exitFailed, "dry run"},
		{"undo $W/../compact.log", exitFailed, "can be undone"},
	} {
		got := s.clean(c.line, c.code, 0)
		if !strings.Contains(got.stderr, c.cause) || strings.Count(got.stderr, "\n") > 2 || got.stdout != "" {
			t.Errorf("dredge %s\nprints %q and %q, want a short error with %q", c.line, got.stdout, got.stderr, c.cause)
		}
	}
	result := s.clean("apply $W/../plan --output json", exitDone, sampleOrphans).want(t, exitDone, "This run cannot be undone").applied(t)
	s.clean("undo "+result.AuditLog, exitFailed, 0).want(t, exitFailed, "had no --trash")
}

func TestAFlussPlanIsCheckedAgainstTheCluster(t *testing.T) {
	cluster := flusstest.NewCluster(t)
	b := cluster.CreateTable("shop", "t", flusstest.Shape{}).Bucket(0)
	b.CommitLog(b.UploadSegment(0))
	orphan, late := b.UploadSegment(100), b.UploadSegment(200)
	flusstest.Date(t, time.Now().Add(-73*time.Hour), cluster.Root)
	cluster.Behave(flusstest.Behaviour{User: "ann", Password: "from-the-environment"})
	t.Setenv("FLUSS_PASSWORD", "from-the-environment")
	plan := filepath.Join(t.TempDir(), "plan")
	onFluss(t, cluster.Coordinator, exitDone, "SERVER --database shop --plan "+plan+" --remote-fs-op-rate-limit-per-second 100000"+
		" --conf client.security.protocol=SASL --conf client.security.sasl.username=ann --conf client.security.sasl.password=${env:FLUSS_PASSWORD}")

	b.CommitLog(late)
	b.UploadSegment(300) // an orphan that nobody reviewed
	flusstest.Date(t, time.Now().Add(-73*time.Hour), b.UploadSegment(400).Files...)
	before := filesUnder(t, cluster.Root)
	result := invoke(t.Context(), "apply", plan, "--trash", t.TempDir(), "--output", "json").want(t, exitDone).applied(t)
	if gone := len(before) - len(filesUnder(t, cluster.Root)); gone != len(orphan.Files) || result.SparedFiles != int64(len(late.Files)) ||
		filepath.Dir(result.Files[0].Path) != filepath.Dir(orphan.Files[0]) {
		t.Errorf("%d files went: %+v", gone, result)
	}
	if invoke(t.Context(), "undo", result.AuditLog).want(t, exitDone); !maps.Equal(filesUnder(t, cluster.Root), before) {
		t.Error("the remote storage is not as it was")
	}
}
