package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/keyedtest"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/io/history"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/healthcheck"
)

func checkOf(t *testing.T, code int, scope ...string) healthcheck.Result {
	t.Helper()
	return decodeOutput[healthcheck.Result](t, invoke(t.Context(), append([]string{"check", "--output", "json"}, scope...)...).want(t, code))
}

func TestCheckNamesWhatHoldsTheBytesAndItsCommandsFreeThem(t *testing.T) {
	const silence = 72 * time.Hour
	consume := func(table *appendtest.Table, ids ...string) {
		for _, id := range ids {
			succeed(t, table.SetConsumer(t.Context(), id, 1))
		}
	}
	copySnapshot := func(table *appendtest.Table, to string) { table.Write(to, table.Latest().Raw) }
	for _, c := range []struct {
		holders string
		hold    func(*appendtest.Table)
	}{
		{"consumer -dead", func(table *appendtest.Table) { consume(table, "-dead") }},
		{"consumer a,consumer b", func(table *appendtest.Table) { consume(table, "a", "b") }},
		{"tag old", func(table *appendtest.Table) { copySnapshot(table, table.TagPath("old")) }},
		{"branch trial", func(table *appendtest.Table) {
			schema, err := os.ReadFile(table.SchemaPath(0))
			succeed(t, err)
			table.Write(table.Branch("trial").SchemaPath(0), schema)
			copySnapshot(table, table.Branch("trial").SnapshotPath(1))
		}},
		{"writer flink-job", func(table *appendtest.Table) {
			table.Commit(paimon.CommitAppend, func(next *paimon.Snapshot) []paimon.Entry {
				next.CommitUser, next.CommitIdentifier, next.TimeMillis = "flink-job", 7, time.Now().Add(-silence).UnixMilli()
				return nil
			})
			table.Write(table.Root()+"/dt=a/bucket-0/data-6f1c2d3e-0000-4000-8000-000000000000-0.parquet", make([]byte, 5000))
		}},
	} {
		root := filepath.ToSlash(t.TempDir())
		table := appendtest.Create(t, store.Local(), root, "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1")
		table.Append(40, "a")
		c.hold(table)
		succeed(t, paimontest.SetAge(root, silence))
		invoke(t.Context(), "compact", "--path", root).want(t, exitDone)

		holder, _, _ := strings.Cut(c.holders, ",")
		if text := invoke(t.Context(), "check", "--path", root).want(t, exitDone, holder, "% of the table").stdout; strings.Contains(text, "is advised") {
			t.Errorf("with the %s, check prints:\n%s", holder, text)
		}
		before := checkOf(t, exitDone, "--path", root)
		var names []string
		for _, hold := range before.Tables[0].Holds {
			names = append(names, string(hold.Holder)+" "+hold.Name)
			if hold.Holder == health.HeldByBranch {
				succeed(t, os.RemoveAll(root+"/branch"))
			}
			for _, args := range hold.Commands {
				invoke(t.Context(), args...).want(t, exitDone)
			}
		}
		if slices.Sort(names); strings.Join(names, ",") != c.holders || len(before.Advice) > 0 {
			t.Fatalf("the holders are %q, want %s; the advice is %v", names, c.holders, before.Advice)
		}
		// The newest snapshot's manifests may still name what a branch held.
		after := checkOf(t, exitDone, "--path", root)
		freed, held := before.Totals.Stored.Bytes-after.Totals.Stored.Bytes, before.Totals.Held.Bytes
		if len(after.Tables[0].Holds) > 0 || holder != "branch trial" && (freed < held || freed > held+100) {
			t.Errorf("the %s held %d bytes, and %d were freed; now the holds are %+v", holder, held, freed, after.Tables[0].Holds)
		}
	}
}

func TestAConsumerWithinTheRetentionIsNamedOnlyIfItIsIdle(t *testing.T) {
	root := filepath.ToSlash(t.TempDir())
	table := appendtest.Create(t, store.Local(), root)
	table.Append(40, "a")
	succeed(t, table.SetConsumer(t.Context(), "live", 1))
	invoke(t.Context(), "compact", "--path", root).want(t, exitDone)
	invoke(t.Context(), "check", "--path", root).want(t, exitDone, "consumer live", "is advised")
	succeed(t, paimontest.SetAge(root+"/consumer", 48*time.Hour))
	invoke(t.Context(), "check", "--path", root).want(t, exitDone, "consumer live, which last moved 2d ago, holds")
}

func TestCheckSumsUpAWarehouseAndAdvisesFewCommands(t *testing.T) {
	warehouse := filepath.ToSlash(t.TempDir())
	var broken *appendtest.Table
	for i, name := range []string{"a", "b", "c", "d,e", "broken,too"} {
		root := warehouse + "/db.db/" + name
		broken = appendtest.Create(t, store.Local(), root, "write-only", fmt.Sprint(i < 2), "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1")
		broken.Append(3, "a")
		broken.Append(3, "a")
		broken.Write(root+"/dt=a/bucket-0/data-6f1c2d3e-0000-4000-8000-000000000000-0.parquet", []byte("orphan"))
	}
	succeed(t, paimontest.SetAge(warehouse, 72*time.Hour))
	broken.Remove(broken.DataPath(broken.Live()[0]))
	untouched := broken.Files()

	invoke(t.Context(), "check", "--warehouse", warehouse).want(t, exitFailed, "There is damage: 1 damaged, 4 whole.", "merge 24 files", "\ntotal ", "dredge maintain ")
	before := checkOf(t, exitFailed, "--warehouse", warehouse)
	var commands []string
	for _, advice := range before.CombinedAdvice {
		commands = append(commands, advice.Args[0])
		invoke(t.Context(), advice.Args...).want(t, exitDone)
	}
	if fmt.Sprint(commands) != "[snapshots maintain compact_database expire_snapshots]" || len(before.Advice) != 13 || before.Status != health.Damaged {
		t.Errorf("%q stand for %v", commands, before.Advice)
	}
	if after := checkOf(t, exitFailed, "--warehouse", warehouse); len(after.Advice) != 1 || after.Totals.Gains != (health.Gains{}) || !slices.Equal(untouched, broken.Files()) {
		t.Errorf("afterwards the advice is %v, and the damaged table has %q", after.Advice, broken.Files())
	}
}

func TestCheckDoesNotAdviseMaintainForWorkThatItWouldLeave(t *testing.T) {
	root := filepath.ToSlash(t.TempDir())
	table := appendtest.Create(t, store.Local(), root, "write-only", "true", "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1")
	table.Append(3, "a")
	table.Append(3, "a")
	invoke(t.Context(), "check", "--path", root).want(t, exitDone, "dredge maintain --path")
	table.Commit(paimon.CommitCompact, func(next *paimon.Snapshot) []paimon.Entry {
		next.CommitUser, next.CommitIdentifier = "flink-compactor", 7
		return nil
	})
	invoke(t.Context(), "check", "--path", root).want(t, exitDone, "dredge compact --path", "dredge expire_snapshots --path")
}

func TestCheckNamesThePrimaryKeyTablesThatAreCompactedOnlyByName(t *testing.T) {
	warehouse := filepath.ToSlash(t.TempDir())
	for _, name := range []string{"a", "b"} {
		table := keyedtest.Create(t, store.Local(), warehouse+"/db.db/"+name, "deletion-vectors.enabled", "true", "write-only", "false")
		table.Put("a", 1, 2, 3)
	}
	before := checkOf(t, exitDone, "--warehouse", warehouse)
	for _, advice := range before.CombinedAdvice {
		invoke(t.Context(), advice.Args...).want(t, exitDone)
	}
	if after := checkOf(t, exitDone, "--warehouse", warehouse); before.Totals.Gains.DueBuckets == 0 || after.Totals.Gains.DueBuckets > 0 {
		t.Errorf("after %v, the advice is %v", before.CombinedAdvice, after.CombinedAdvice)
	}
}

func TestSnapshotsListsWhatCanBeRead(t *testing.T) {
	for file, c := range map[string]struct {
		unreadable string
		rows       int
	}{
		"snapshot/snapshot-12": {"snapshot 12", 11}, "tag/tag-first-day": {"tag first-day", 12}, "consumer/consumer-etl": {"consumer etl", 12},
		"branch/branch-audit/snapshot/snapshot-5": {"snapshot 5", 1},
	} {
		s := newSample(t)
		succeed(t, store.Local().WriteFile(t.Context(), filepath.ToSlash(s.dir)+"/shop.db/orders/"+file, []byte("{"), store.Overwrite))
		advice := checkOf(t, exitFailed, "--warehouse", s.dir, "--table", "shop.orders").Advice[0].Args
		invoke(t.Context(), advice...).want(t, exitFailed, "Not listed: "+c.unreadable, "APPEND")
		if l := decodeOutput[history.Listing](t, invoke(t.Context(), append(advice, "--output", "json")...)); len(l.Snapshots) != c.rows || len(l.Unreadable) != 1 {
			t.Errorf("with %s torn, the listing is %+v", file, l)
		}
	}
	s := newSample(t)
	succeed(t, os.RemoveAll(s.dir+"/shop.db/orders/schema"))
	s.do("snapshots"+onOrders).want(t, exitFailed, "first-day", "no schema")
}
