package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/hivetest"
	"github.com/lakedredge/dredge/internal/testkit/resttest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakes3"
	"github.com/lakedredge/dredge/io/store"
)

// hiveLake is a folder with a warehouse, w, whose metastore has the database db.
type hiveLake struct {
	*hivetest.Fake
	t    *testing.T
	root string
}

func newHiveLake(t *testing.T) hiveLake {
	t.Setenv("HIVE_CONF_DIR", "")
	return hiveLake{hivetest.StartFake(t), t, filepath.ToSlash(t.TempDir())}
}

// create makes a table with enough files to compact, and registers it at a location.
func (l hiveLake) create(name, folder, location string) *appendtest.Table {
	table := appendtest.Create(l.t, store.Local(), l.root+"/"+folder, "write-only", "true")
	table.Append(6, "mon")
	l.Put(hivetest.Table{Database: "db", Name: name, Location: strings.ReplaceAll(location, "$F", table.Root())})
	return table
}

func (l hiveLake) args(line string) []string {
	return strings.Fields(line + " --warehouse " + l.root + "/w --catalog_conf metastore=hive --catalog_conf uri=" + l.URI)
}

func (l hiveLake) dredge(code int, line string, parts ...string) invocation {
	l.t.Helper()
	return invoke(l.t.Context(), l.args(line)...).want(l.t, code, parts...)
}

var scans = []string{"check", "maintain", "compact_database", "expire_snapshots", "remove_orphan_files", "expire_tags"}

// wantSkipped requires exactly those skipped tables, each with some words in its reason.
func wantSkipped(t *testing.T, command string, got invocation, want map[string]string) {
	t.Helper()
	var result struct {
		Tables []struct{ Database, Name, Status, State, Reason string }
	}
	check(t, json.Unmarshal([]byte(got.stdout), &result))
	found := 0
	for _, table := range result.Tables {
		if table.Status+table.State == "skipped" {
			words, wanted := want[strings.TrimPrefix(table.Name, "db.")]
			if found++; !wanted || !strings.Contains(table.Reason, words) {
				t.Errorf("%s skipped %+v", command, table)
			}
		}
	}
	if found != len(want) {
		t.Errorf("%s skipped %d tables, want %q", command, found, want)
	}
}

func TestEachScanReportsTheTablesThatItCannotOpen(t *testing.T) {
	l := newHiveLake(t)
	l.create("t", "w/db.db/t", "$F")
	shared := l.create("one", "shared", "$F")
	l.Put(
		hivetest.Table{Database: "db", Name: "two", Location: shared.Root()},
		hivetest.Table{Database: "db", Name: "far", Location: "cosn://bucket/far"},
		hivetest.Table{Database: "db", Name: "excluded", Location: "cosn://bucket/excluded"},
	)
	rest := newRESTLake(t, resttest.Config{})
	rest.create("t").Append(1, "mon")
	rest.create("closed")
	rest.Inject(func(r resttest.Request) *resttest.Fault {
		if r.Call == "GET table-details" || r.Table == "closed" {
			return &resttest.Fault{Status: http.StatusForbidden}
		}
		return nil
	})
	for _, command := range scans {
		line := command + " --database db --output json --excluding_tables db.excluded"
		wantSkipped(t, command, l.dredge(exitDone, line), map[string]string{"one": "db.two", "two": "db.one", "far": `"cosn" is not supported`})
		wantSkipped(t, command, rest.dredge(exitDone, line), map[string]string{"closed": "grant it"})
		l.dredge(exitDone, command+" --database db", "db.far")
	}
	if got := shared.Snapshots(); len(got) != 1 {
		t.Errorf("the shared table has the snapshots %v", got)
	}
	l.dredge(exitFailed, "remove_orphan_files --database db --excluding_tables db.(t|one|two|excluded)", "db.far", "cosn")
}

// The metastore may know a store by a scheme of Hadoop's, which dredge reaches by a mount or as S3.
func TestAFolderStandsInForALocationOnAnUnknownStore(t *testing.T) {
	l := newHiveLake(t)
	table := l.create("t", "w/db.db/t", "jfs://volume/w/db.db/t")
	l.dredge(exitDone, "check --database db --output json", `"status": "whole"`)
	l.dredge(exitFailed, "compact --table db.t --catalog_conf lock.enabled=true", "cannot take Hive's lock", "conditional")
	l.dredge(exitDone, "compact --table db.t --catalog_conf lock.enabled=true --commit_guard conditional")
	if live := len(table.Live()); live != 1 {
		t.Errorf("it has %d files", live)
	}
}

func TestMaintainDoesAllButCommitWithoutHivesLock(t *testing.T) {
	l := newHiveLake(t)
	table := l.create("t", "w/db.db/t", "$F")
	orphan := plantOrphan(t, table.Root())
	l.URI = ""
	got := invoke(t.Context(), l.args("maintain --catalog_conf lock.enabled=true")...)
	if table.Exists(orphan) || len(table.Snapshots()) != 1 || !strings.Contains(got.stdout, "asks for Hive's lock") {
		t.Errorf("the orphan is there: %v; the snapshots are %v; %+v", table.Exists(orphan), table.Snapshots(), got)
	}
}

// awaitedLog closes seen once some words have been logged.
type awaitedLog struct {
	words string
	seen  chan struct{}
	once  sync.Once
}

func (l *awaitedLog) Write(line []byte) (int, error) {
	if strings.Contains(string(line), l.words) {
		l.once.Do(func() { close(l.seen) })
	}
	return len(line), nil
}

func TestAStreamNeverCommitsUnguardedToALaterTable(t *testing.T) {
	l, s3 := newHiveLake(t), fakes3.Start(t)
	first := l.create("t", "w/db.db/t", "$F")
	later := appendtest.Create(t, storetest.Open(t, s3.Config), s3.Root+"/later", "write-only", "true")
	later.Append(6, "mon")
	line := "compact_database --streaming --database db --table_conf continuous.discovery-interval=50ms"
	for key, value := range s3.Config.Settings {
		line += " --catalog_conf " + key + "=" + value
	}
	log := &awaitedLog{words: "a commit to an object store needs", seen: make(chan struct{})}
	defer keepLogger()()
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	ended := make(chan invocation, 1)
	go func() { ended <- invoke(ctx, l.args(line)...) }()
	for len(first.Snapshots()) == 1 && ctx.Err() == nil && len(ended) == 0 {
		time.Sleep(20 * time.Millisecond)
	}
	l.Put(hivetest.Table{Database: "db", Name: "later", Location: later.Root()})
	select {
	case <-log.seen:
	case <-ctx.Done():
		t.Error("the commit was not refused")
	}
	stop()
	if got := <-ended; !slices.Equal(later.Snapshots(), []int64{1}) {
		t.Errorf("it has the snapshots %v: %+v", later.Snapshots(), got)
	}
}
