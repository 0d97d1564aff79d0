package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/io/store"
)

// readOnlyDisk is the scheme ro://disk. File modes would not stop a test that runs as root.
type readOnlyDisk struct{}

const readOnlyRoot = "ro://disk"

func init() {
	store.Register(store.Scheme{
		Name: "ro", Traits: store.Traits{Directories: true, ExclusiveCreate: true, AtomicRename: true, ExclusiveRename: true, OnThisMachine: true},
		Open: func(context.Context, store.OpenRequest) (store.Backend, error) { return readOnlyDisk{}, nil },
	})
}

func (readOnlyDisk) List(ctx context.Context, req store.ListRequest) (store.Page, error) {
	req.Dir = strings.TrimPrefix(req.Dir, readOnlyRoot)
	return store.Local().List(ctx, req)
}

func (readOnlyDisk) Stat(ctx context.Context, path string) (store.Entry, error) {
	return store.Local().Stat(ctx, strings.TrimPrefix(path, readOnlyRoot))
}

func (readOnlyDisk) ReadAt(ctx context.Context, path string, buf []byte, offset int64) (int, error) {
	return store.Local().ReadAt(ctx, strings.TrimPrefix(path, readOnlyRoot), buf, offset)
}

func (readOnlyDisk) Delete(_ context.Context, targets []store.Target) (errs []error) {
	for range targets {
		errs = append(errs, store.ErrDenied)
	}
	return errs
}

func (readOnlyDisk) WriteFile(context.Context, string, []byte, store.WriteMode) error {
	return store.ErrDenied
}
func (readOnlyDisk) RemoveDir(context.Context, string) error        { return store.ErrDenied }
func (readOnlyDisk) Now(context.Context, string) (time.Time, error) { return time.Now(), nil }

// workFor has the arguments that give each command something to do in the table orders.
var workFor = map[string]string{
	"remove_orphan_files": "", "apply": "$W/../plan", "undo": "$W/../log",
	"compact": "", "compact_database": "", "compact_manifest": "--table_conf manifest.merge-min-count=1",
	"expire_snapshots": "", "expire_changelogs": "--delete_all", "clear_consumers": "",
	"expire_tags": "--older_than 0s", "trigger_tag_automatic_creation": "--table_conf tag.automatic-creation=process-time",
	"expire_partitions": "--expiration_time 1d", "remove_unexisting_files": "", "check": "",
	"create_tag": "--table orders --tag_name new", "delete_tag": "--table orders --tag_name first-day",
	"reset_consumer": "--table orders --consumer_id etl", "drop_partition": "--table orders --partition day=2025-03-01",
	"rollback_to": "--table orders --version 11", "snapshots": "--table orders", "explain": "schema/schema-0 --table orders",
}

// documentedOutcomes returns the cells of each command's row in the manual.
func documentedOutcomes(t *testing.T) map[string][]string {
	page, err := os.ReadFile("../../docs/command-line.md")
	succeed(t, err)
	_, table, _ := strings.Cut(string(page), "| Command | Empty database | Missing database or table | Read-only warehouse | Usage error | Interrupt |\n")
	table, _, _ = strings.Cut(table, "\n\n")
	rows := map[string][]string{}
	for line := range strings.Lines(table) {
		cells := strings.Split(strings.Trim(line, "| \n"), " | ")
		for _, name := range regexp.MustCompile("`(\\w+)`").FindAllStringSubmatch(cells[0], -1) {
			rows[name[1]] = cells[1:]
		}
	}
	return rows
}

// prepareWork adds what the sample lacks for the commands that would have nothing to do.
// Their plans and logs name the warehouse with a prefix.
func prepareWork(s sample, command, prefix string) {
	t, orders := s.t, s.dir+"/shop.db/orders"
	write := func(path string, data []byte) {
		succeed(t, store.Local().WriteFile(t.Context(), filepath.ToSlash(path), data, store.Overwrite))
	}
	switch command {
	case "clear_consumers", "reset_consumer":
		write(orders+"/consumer/consumer-etl", []byte(`{"nextSnapshot":12}`))
	case "expire_changelogs":
		s.do("expire_snapshots"+onOrders+"--table_conf changelog.num-retained.min=12").want(t, exitDone)
	case "remove_unexisting_files":
		succeed(t, os.RemoveAll(orders+"/day=2025-03-02"))
	case "apply":
		s.do("remove_orphan_files --warehouse "+prefix+"$W --table shop.orders --plan $W/../plan").want(t, exitDone)
	case "undo":
		s.do("remove_orphan_files"+onOrders+"--trash $W/../trash --audit_log $W/../log").want(t, exitDone)
		if prefix == "" {
			return
		}
		log, err := os.ReadFile(s.dir + "/../log")
		succeed(t, err)
		write(filepath.Dir(s.dir)+"/log", []byte(strings.ReplaceAll(string(log), `"`+orders, `"`+prefix+orders)))
		trash, err := filepath.Glob(s.dir + "/../trash/*")
		succeed(t, err)
		succeed(t, os.Mkdir(trash[0]+"/ro", 0o700))
		succeed(t, os.Rename(trash[0]+"/file", trash[0]+"/ro/disk"))
		s.do("undo $W/../log --dry_run").want(t, exitDone)
	}
}

func TestEveryCommandEndsAsTheManualSays(t *testing.T) {
	documented := documentedOutcomes(t)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for _, command := range newRootCommand(ui.NewConsole(nil, nil)).Commands() {
		name := command.Name()
		if command.Flags().Lookup("output") == nil {
			continue
		} else if len(documented[name]) != 5 {
			t.Errorf("docs/command-line.md has no row of exit codes for %s", name)
			continue
		}
		s := newSample(t)
		succeed(t, os.Mkdir(s.dir+"/empty.db", 0o700))
		prepareWork(s, name, readOnlyRoot)
		shop := "--warehouse " + readOnlyRoot + "$W --database shop --table orders"
		if command.Flags().Lookup("warehouse") == nil {
			shop = ""
		}
		for i, situation := range []struct {
			ctx   context.Context
			flags string
		}{
			{t.Context(), "--warehouse $W --database empty"}, {t.Context(), "--warehouse $W --database missing"},
			{t.Context(), shop}, {t.Context(), shop + " --parallelism none"}, {stopped, shop},
		} {
			want := documented[name][i]
			if want == "-" && shop == "" {
				continue
			}
			line := strings.Join([]string{name, workFor[name], situation.flags, "--output json --log_format json"}, " ")
			got := invoke(situation.ctx, strings.Fields(strings.ReplaceAll(line, "$W", s.dir))...)
			outcome := decodeOutput[ui.Outcome](t, got)
			if ended := fmt.Sprintf("%d `%s`", got.code, outcome.Status); ended != want || outcome.ExitCode != got.code || (outcome.Error == "") != (got.code == exitDone) {
				t.Errorf("dredge %s\nends with %s and %+v, but the manual says %s", line, ended, outcome, want)
			}
			wantJSONLines(t, got.stderr)
		}
	}
}

func wantJSONLines(t *testing.T, log string) {
	t.Helper()
	for line := range strings.Lines(log) {
		var record struct{ Time, Level, Msg string }
		if err := json.Unmarshal([]byte(line), &record); err != nil || record.Time == "" || record.Level == "" || record.Msg == "" {
			t.Errorf("the log has the line %q (%v)", line, err)
		}
	}
}

func TestACommandLineThatCannotBeParsedStillGivesJSON(t *testing.T) {
	for _, line := range []string{"chek --output json", "check --outptu text --output=json", "--output json check", "check -output json --table"} {
		got := invoke(t.Context(), strings.Fields(line+" --log-format json")...).want(t, exitUsage, `"level":"ERROR"`)
		if outcome := decodeOutput[ui.Outcome](t, got); outcome.Status != "usage_error" || outcome.Error == "" {
			t.Errorf("%s gives %+v", line, outcome)
		}
		wantJSONLines(t, got.stderr)
	}
	invoke(t.Context(), "version", "--log_format", "yaml").want(t, exitUsage, "text or json")
	invoke(t.Context(), "version", "--log_format", "json").want(t, exitDone)
}

func TestAJSONLogHasWarningsAndNoSecret(t *testing.T) {
	got := spawn(t, "DREDGE_DEBUG=0", "remove_orphan_files", "--warehouse", newSample(t).dir, "--all_databases", "--log_format", "json",
		"--catalog_conf", "colour=blue", "--excluding_tables", `shop\.x password="hunter2"`)
	got.want(t, exitDone, `"key":"colour"`, `"msg":"This run cannot be undone`, "password=")
	if wantJSONLines(t, got.stderr); strings.Contains(got.stderr, "hunter2") {
		t.Errorf("the log has the secret:\n%s", got.stderr)
	}
}

func TestAClosedPipeDoesNotEndARun(t *testing.T) {
	s := newSample(t)
	before := s.count()
	reader, writer, err := os.Pipe()
	succeed(t, err)
	succeed(t, reader.Close())
	// It writes to standard error before it deletes, and to standard output afterwards.
	child := commandIn(t, "remove_orphan_files", "--warehouse", s.dir, "--all_databases")
	child.Stdout, child.Stderr = writer, writer
	if err := child.Run(); err != nil || before-s.count() != sampleOrphans {
		t.Errorf("it ends with %v, and has deleted %d files", err, before-s.count())
	}
	succeed(t, writer.Close())
}
