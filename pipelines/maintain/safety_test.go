package maintain_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/upkeep"
)

func TestATableThatChangesHandsDuringTheCheckIsLeftToItsOwner(t *testing.T) {
	alter := func(key, value string) func(*appendtest.Table) {
		return func(a *appendtest.Table) { a.Alter(func(s *paimon.Schema) { s.Options[key] = value }) }
	}
	for name, c := range map[string]struct {
		change func(*appendtest.Table)
		// files are in each of two commits, and five are enough to be merged.
		files           int
		state           upkeep.State
		live, snapshots int
	}{
		"to its writers, before an expiry":    {alter("write-only", "false"), 1, upkeep.Healthy, 2, 2},
		"to its writers, before a compaction": {alter("write-only", "false"), 5, upkeep.Healthy, 10, 2},
		"to a compactor, before an expiry":    {func(a *appendtest.Table) { compactAs(a, "flink", 7) }, 1, upkeep.Blocked, 2, 3},
		"to a compactor, before a compaction": {func(a *appendtest.Table) { compactAs(a, "flink", 7) }, 5, upkeep.Blocked, 10, 3},
		"but not one that is only altered":    {alter("owner", "shop"), 5, upkeep.Healthy, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var table *appendtest.Table
			var once sync.Once
			l := newLake(t, func(call storetest.Call) error {
				if strings.Contains(call.Path, "/dt=") { // The check is the first to look there.
					once.Do(func() { c.change(table) })
				}
				return nil
			})
			table = l.create("t", keepsOne...)
			table.Append(c.files, "a")
			table.Append(c.files, "a")
			want(t, l.run(), "t", c.state)
			wantEqual(t, "files and snapshots", [2]int{len(table.Live()), len(table.Snapshots())}, [2]int{c.live, c.snapshots})
		})
	}
}

// The writer's job retains more than the table says. It finishes before each listing in turn.
func TestAnExpiryThatItsWriterFinishesMeanwhileIsTakenNoFurther(t *testing.T) {
	var countdown atomic.Int64
	for listing := int64(1); countdown.Load() <= 0 && !t.Failed(); listing++ {
		l := newLake(t, func(call storetest.Call) error {
			if call.Op == storetest.List && strings.HasSuffix(call.Path, "/t/snapshot") && countdown.Add(-1) == 0 {
				for id := 1; id <= 3; id++ {
					ok(os.RemoveAll(fmt.Sprint(call.Path, "/snapshot-", id)))
				}
				ok(os.WriteFile(call.Path+"/EARLIEST", []byte("4"), 0o644))
			}
			return nil
		})
		b := l.halfExpired(map[string]string{"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"}, paimontest.AfterLists)
		countdown.Store(listing)
		want(t, l.run(), "t", upkeep.Healthy)
		wantEqual(t, fmt.Sprint("snapshots, if it finishes before listing ", listing), len(must(filepath.Glob(b.Root()+"/snapshot/snapshot-*"))), 3)
	}
}

func TestHistoryThatARuleRetainsIsNotTakenForAnUnfinishedExpiry(t *testing.T) {
	for yaml, state := range map[string]upkeep.State{"retention: {min: 100, max: 100}": upkeep.Damaged, "retention: {min: 3, max: 3}": upkeep.Healthy} {
		l := newLake(t)
		table := l.create("t", keepsOne...)
		table.Append(1, "a")
		table.Append(1, "b")
		lost := table.DataPath(table.Live("b")[0])
		table.Drop("b")
		table.Append(1, "c")
		table.Append(1, "d")
		table.Remove(lost) // Only the second snapshot needs it.
		l.configure("defaults: {" + yaml + "}")
		want(t, l.run(), "t", state)
		wantEqual(t, "snapshots under "+yaml, len(table.Snapshots()), map[upkeep.State]int{upkeep.Damaged: 5, upkeep.Healthy: 3}[state])
	}
}

func TestATableGivenByItsPathHasItsRules(t *testing.T) {
	l := newLake(t)
	table, _ := l.needy("by_path", keepsOne...)
	l.configure(`rules: [{name: keep, tables: 'db\.by_path', retention: {min: 100, max: 100}}]`)
	l.Tables = catalog.Selection{Path: table.Root()}
	row := l.run().Tables[0]
	wantEqual(t, "its rules, snapshots and warnings", fmt.Sprint(row.Rules, len(table.Snapshots()), logged.count("WARN", "by_path")), "[keep] 6 0")
}

func TestOrphanRemovalKnowsTheFoldersThatARuleGivesAnotherTable(t *testing.T) {
	l := newLake(t)
	host, _ := l.needy("host")
	guests := plantOrphan(host, old)
	l.create("guest")
	l.configure(fmt.Sprintf("rules: [{tables: db.guest, options: {data-file.external-paths: 'file://%s'}}]", host.Root()))
	want(t, l.run(), "host", upkeep.Failing, "db.guest")
	wantEqual(t, "the other table's file exists", host.Exists(guests), true)
}

func TestOnlyADenialExcusesOrphanRemovalFromListingOtherDatabases(t *testing.T) {
	for fault, state := range map[error]upkeep.State{storetest.ErrInjected: upkeep.Failing, store.ErrDenied: upkeep.Healthy} {
		l := newLake(t, func(call storetest.Call) error {
			if strings.HasSuffix(call.Path, "/other.db") {
				return fault
			}
			return nil
		})
		host, _ := l.needy("host")
		file := plantOrphan(host, old)
		appendtest.Create(t, l.store, l.Tables.Warehouse+"/other.db/t")
		l.Tables = catalog.Selection{Warehouse: l.Tables.Warehouse, Database: "db"}
		want(t, l.run(), "host", state)
		wantEqual(t, fmt.Sprint("the file exists after ", fault), host.Exists(file), state == upkeep.Failing)
	}
}

func TestAWatchDoesNotForgetATableThatKeepsDataInAnother(t *testing.T) {
	for _, event := range []string{"renamed", "out of reach"} {
		t.Run(event, func(t *testing.T) {
			var unreachable atomic.Bool
			l := newLake(t, func(call storetest.Call) error {
				if unreachable.Load() && strings.Contains(call.Path, "/guest/") {
					return storetest.ErrInjected
				}
				return nil
			})
			l.configure("watch: {look_every: 2ms}\nrules: [{tables: db.host, orphan_removal_every: 50ms}, {tables: db.guest, skip: true}]")
			host := l.create("host")
			host.Append(1, "2999-01-01")
			guests := plantOrphan(host, old)
			guest := l.create("guest", "data-file.external-paths", "file://"+host.Root())
			w := l.watch()
			refusals := func() float64 { return w.metric(`job_runs_total{job_name="orphan_removal",outcome="failed"}`) }
			w.until("the host is refused", func() bool { return refusals() > 0 })
			if unreachable.Store(event != "renamed"); event == "renamed" {
				ok(os.Rename(guest.Root(), guest.Root()+"_2"))
			}
			before := refusals()
			w.until("it is tried again", func() bool { return refusals() > before+1 || !host.Exists(guests) })
			wantEqual(t, "the other table's file exists", host.Exists(guests), true)
		})
	}
}
