package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	stdlog "log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/cmd/dredge/internal/demo"
	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/testkit/hivetest"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/runners"
)

// keepLogger returns what puts the default logger back. Restoring slog's alone would point package
// log and the handler that runners.Init has wrapped at each other, and the next warning would hang.
func keepLogger() (restore func()) {
	runners.Init()
	logger, output, flags := slog.Default(), stdlog.Writer(), stdlog.Flags()
	return func() {
		slog.SetDefault(logger)
		stdlog.SetOutput(output)
		stdlog.SetFlags(flags)
	}
}

// invocation is a finished command line.
type invocation struct {
	code           int
	stdout, stderr string
}

func invoke(ctx context.Context, args ...string) invocation {
	var stdout, stderr bytes.Buffer
	code := run(ctx, ui.NewConsole(&stdout, &stderr), args)
	return invocation{code, stdout.String(), stderr.String()}
}

// spawn is invoke in a process of its own, so its logs are in stderr too.
func spawn(t *testing.T, variable string, args ...string) invocation {
	t.Helper()
	binary, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	var stdout, stderr bytes.Buffer
	child := exec.Command(binary, args...)
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), variable, actAsCommand+"=1"), &stdout, &stderr
	if err := child.Run(); child.ProcessState == nil {
		t.Fatal(err)
	}
	return invocation{child.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// sample is a copy of the demo's warehouse.
type sample struct {
	t   *testing.T
	dir string
}

const sampleOrphans = 18

func newSample(t *testing.T) sample {
	s := sample{t, filepath.Join(t.TempDir(), "warehouse")}
	if err := demo.Unpack(s.dir); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s sample) count() (files int) {
	err := filepath.WalkDir(s.dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files++
		}
		return err
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return files
}

// clean runs a command line in which $W stands for the warehouse, ~ for a space and EMPTY
// for an empty word. It checks the exit code, and how many files went.
func (s sample) clean(line string, code, deleted int) invocation {
	s.t.Helper()
	args := strings.Fields(line)
	for i, arg := range args {
		args[i] = strings.NewReplacer("$W", s.dir, "~", " ", "EMPTY", "").Replace(arg)
	}
	before := s.count()
	got := invoke(s.t.Context(), args...)
	if gone := before - s.count(); got.code != code || gone != deleted {
		s.t.Errorf("dredge %s\nexits with %d and deletes %d files, want %d and %d:\n%s%s", line, got.code, gone, code, deleted, got.stdout, got.stderr)
	}
	return got
}

func (s sample) plantOld(name string) {
	path := filepath.Join(s.dir, "shop.db", name)
	if err := errors.Join(os.WriteFile(path, nil, 0o600), paimontest.SetAge(path, demo.Age)); err != nil {
		s.t.Fatal(err)
	}
}

const cleanShop = "remove_orphan_files --warehouse $W --database shop "

func TestEverySpellingOfADryRunDeletesNothing(t *testing.T) {
	s := newSample(t)
	for _, line := range []string{
		cleanShop + "--dry_run", cleanShop + "--dry_run true", cleanShop + "--dry-run=TRUE", cleanShop + "-dry_run True --table *",
		cleanShop + "--dry_run --dry_run TRUE --database shop",
		"Remove-Orphan-Files --dry_run -warehouse file:$W --all-databases",
		"remove_orphan_files --dry_run --warehouse /nowhere --catalog_conf warehouse=$W --catalog_conf metastore=hive --database shop",
	} {
		if got := s.clean(line, exitDone, 0); !strings.Contains(got.stdout, fmt.Sprintf("found %d orphan files", sampleOrphans)) || got.stderr != "" {
			t.Errorf("%s:\n%s%s", line, got.stdout, got.stderr)
		}
	}
	s.clean(cleanShop+"--dry_run false", exitDone, sampleOrphans)
}

func TestFoldersServeWhereNoHiveMetastoreDoes(t *testing.T) {
	down, stop := hivetest.StartFake(t).AddServer(t)
	stop()
	defer keepLogger()()
	for _, settings := range []string{"", " --catalog_conf uri=" + down} {
		var log strings.Builder
		slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
		newSample(t).clean(cleanShop+"--catalog_conf metastore=hive"+settings, exitDone, sampleOrphans)
		if strings.Count(log.String(), "level=WARN") != 1 || !strings.Contains(log.String(), "tables are found by their folders") {
			t.Errorf("%s: want one warning, got:\n%s", settings, &log)
		}
	}
}

func TestMistakesGiveAShortErrorAndDeleteNothing(t *testing.T) {
	s := newSample(t)
	for _, c := range []struct {
		line  string
		code  int
		cause string
	}{
		{cleanShop + "--dry_run yes", exitUsage, "true or false"},
		{cleanShop + "--dry_run=", exitUsage, "needs a value"},
		{cleanShop + "--dryrun", exitUsage, "unknown flag"},
		{cleanShop + "--audit_log --dry_run", exitUsage, "--audit_log needs a value"},
		{cleanShop + "--audit_log -dryrun", exitUsage, "--audit_log needs a value"},
		{cleanShop + "--audit_log -h", exitUsage, "--audit_log needs a value"},
		{"--warehouse $W remove_orphan_files --database shop --audit_log --dry_run", exitUsage, "command comes first"},
		{"--warehouse=$W remove_orphan_files --database shop --table EMPTY", exitUsage, "command comes first"},
		{cleanShop + "--dry_run --dry-run false", exitUsage, "--dry_run is given twice"},
		{cleanShop + "--older_than 7d --older_than 2d", exitUsage, "--older_than is given twice"},
		{cleanShop + "--excluding_tables shop.orders --excluding_tables shop.customers", exitUsage, "given twice"},
		{cleanShop + "--excluding_tables shop.orders,shop.customers", exitUsage, "write | for each comma"},
		{cleanShop + "--excluding_tables orders|customers", exitUsage, "database.table"},
		{cleanShop + "--table EMPTY", exitUsage, "--table needs a value"},
		{cleanShop + "--table ../shop.db/orders", exitUsage, "not a table name"},
		{cleanShop + "orders", exitUsage, "orders"},
		{cleanShop + "--all_databases", exitUsage, "cannot be combined"},
		{cleanShop + "--older_than yesterday", exitUsage, `"yesterday" is not a time`},
		{cleanShop + "--older_than 3", exitUsage, "not a time"},
		{cleanShop + "--older_than 2999-01-01~00:00:00 --allow_recent_cutoff", exitUsage, "in the future"},
		{cleanShop + "--older_than 1min", exitUsage, "--allow_recent_cutoff"},
		{cleanShop + "--parallelism 0", exitUsage, "at least 1"},
		{cleanShop + "--remote_fs_op_rate_limit_per_second -1", exitUsage, "at least 1"},
		{cleanShop + "--max_delete_fraction 50", exitUsage, "at most 1"},
		{cleanShop + "--output yaml", exitUsage, "text or json"},
		{cleanShop + "--runner spark", exitUsage, "unknown runner"},
		{cleanShop + "--excluding_tables (?!a)", exitUsage, "look-around"},
		{cleanShop + "--catalog_conf metastore", exitUsage, "key=value"},
		{cleanShop + "--force_start_flink_job maybe", exitUsage, "force_start_flink_job"},
		{"remove_orphan_files --warehouse $W", exitUsage, "needs --database"},
		{"remove_orphan_files --warehouse abfs://nn/w --database shop", exitUsage, "abfs"},
		{"remove_orphans", exitUsage, "unknown command"},
		{cleanShop + "--catalog_conf metastore=rest", exitUsage, "needs the setting uri"},
		{cleanShop + "--table order", exitFailed, `"order" does not exist`},
		{"remove_orphan_files --warehouse $W --database shoop", exitFailed, `"shoop" does not exist`},
		{"remove_orphan_files --warehouse $W/typo --database shop", exitFailed, "typo\" does not exist"},
		{"remove_orphan_files --warehouse $W/shop.db/orders --all_databases", exitFailed, "--path"},
		{"remove_orphan_files --path $W", exitFailed, "no Paimon table"},
		{"remove_orphan_files --warehouse gs://lake/w --database shop", exitFailed, "credentials"},
	} {
		got := s.clean(c.line, c.code, 0)
		if !strings.Contains(got.stderr, c.cause) || strings.Count(got.stderr, "\n") > 2 || got.stdout != "" {
			t.Errorf("dredge %s\nprints %q and %q, want a short error with %q", c.line, got.stdout, got.stderr, c.cause)
		}
	}
}

func TestJSONOutputIsOneObject(t *testing.T) {
	s := newSample(t)
	got := s.clean(cleanShop+"--output json --runner prism --audit_log $W/../logs/", exitDone, sampleOrphans)
	var result map[string]any
	if err := json.Unmarshal([]byte(got.stdout), &result); err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]any{
		"dry_run": false, "scanned_files": float64(s.count() + sampleOrphans), "orphan_files": float64(sampleOrphans),
		"deleted_files": float64(sampleOrphans), "deleted_bytes": result["orphan_bytes"], "failed_files": 0.0,
	} {
		if result[key] != want || want == nil {
			t.Errorf("%s is %v, want %v", key, result[key], want)
		}
	}
	log, err := os.ReadFile(fmt.Sprint(result["audit_log"]))
	if n := bytes.Count(log, []byte(`"action":"deleted"`)); err != nil || n != sampleOrphans || len(result["tables"].([]any)) != 2 {
		t.Errorf("the log has %d deleted files (%v), and the result is %v", n, err, result)
	}
}

func TestTheOnlyLogIsTheWarningOfAnUnusedSetting(t *testing.T) {
	for _, runner := range []string{"direct", "prism"} {
		got := spawn(t, "DREDGE_DEBUG=0", "remove_orphan_files", "--warehouse", newSample(t).dir, "--all_databases", "--dry_run", "--runner", runner, "--catalog_conf", "colour=blue")
		if got.code != exitDone || strings.Count(got.stderr, "\n") != 1 || !strings.Contains(got.stderr, "key=colour") {
			t.Errorf("on %s: exit code %d, and logs:\n%s", runner, got.code, got.stderr)
		}
	}
}

func TestAnExclusionThatMatchesNothingGetsAWarning(t *testing.T) {
	s := newSample(t)
	for pattern, warns := range map[string]bool{"ord.*": true, "shop.ord.*": false, `shop\.[c,]{1,2}ustomers|a\,b`: false} {
		got := spawn(t, "DREDGE_DEBUG=0", "remove_orphan_files", "--warehouse", s.dir, "--database", "shop", "--dry_run", "--excluding_tables", pattern)
		if got.code != exitDone || strings.Contains(got.stderr, "matches no table") != warns {
			t.Errorf("with %s: exit code %d, and logs:\n%s", pattern, got.code, got.stderr)
		}
	}
}

func TestExitCodesTellPartialFromFailed(t *testing.T) {
	s := newSample(t)
	s.plantOld("orders/tag/tag-torn")
	if got := s.clean(cleanShop+"--table orders", exitFailed, 0); !strings.Contains(got.stderr, "tag-torn") {
		t.Errorf("the error does not name the file: %s", got.stderr)
	}
	s.clean(cleanShop, exitPartial, 7)

	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	if got := invoke(interrupted, "remove_orphan_files", "--warehouse", s.dir, "--all_databases"); got.code != exitInterrupted {
		t.Errorf("an interrupt gives %+v", got)
	}
}

func TestAResultThatCannotBeWrittenIsAFailure(t *testing.T) {
	reader, closed := io.Pipe()
	_ = reader.Close()
	for _, format := range []string{"text", "json"} {
		args := []string{"remove_orphan_files", "--warehouse", newSample(t).dir, "--all_databases", "--dry_run", "--output", format}
		if code := run(t.Context(), ui.NewConsole(closed, io.Discard), args); code != exitFailed {
			t.Errorf("as %s, the exit code is %d", format, code)
		}
	}
}

func TestADryRunShows200PathsAndEscapesNames(t *testing.T) {
	s := newSample(t)
	for i := range 250 {
		s.plantOld(fmt.Sprintf("orders/manifest/manifest-00000000-0000-4000-8000-000000000000-%d", i))
	}
	s.plantOld("orders/manifest/evil\x1b[2J\nname")
	out := s.clean(cleanShop+"--dry_run", exitDone, 0).stdout
	if shown := strings.Count(out, "  3d  "); shown != 200 || !strings.Contains(out, "first 200 of 268") || !strings.Contains(out, "--audit_log") {
		t.Errorf("%d paths in:\n%s", shown, out)
	}
	if strings.Contains(out, "\x1b") || !strings.Contains(out, `evil\x1b[2J\nname"`) {
		t.Errorf("the name is not escaped in:\n%q", out)
	}
}

func TestTheCutoffIsReadInTheLocalZoneAndPrinted(t *testing.T) {
	s := newSample(t)
	for zone, want := range map[string]string{"UTC": "2024-03-10T08:00:00Z", "Asia/Shanghai": "2024-03-10T00:00:00Z", "America/Los_Angeles": "2024-03-10T15:00:00Z"} {
		got := spawn(t, "TZ="+zone, "remove_orphan_files", "--warehouse", s.dir, "--database", "shop", "--older_than", "2024-03-10 08:00:00")
		if got.code != exitDone || !strings.Contains(got.stdout, want) {
			t.Errorf("in %s: %+v", zone, got)
		}
	}
}

func TestDemoCleansAndLeavesNothingBehind(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	got := invoke(t.Context(), "demo")
	left, _ := os.ReadDir(tmp)
	if got.code != exitDone || !strings.Contains(got.stdout, fmt.Sprintf("removed %d orphan files", sampleOrphans)) || len(left) > 0 {
		t.Errorf("got %+v, and it left %v", got, left)
	}
	if runs := strings.Split(got.stdout, "$ dredge maintain"); len(runs) != 4 || !strings.Contains(runs[3], "Nothing was changed.") {
		t.Errorf("the last of three runs of maintain should change nothing:\n%s", got.stdout)
	}
}
