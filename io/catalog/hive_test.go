package catalog_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/internal/testkit/hivetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
)

// lake is a folder with a warehouse, w, and a metastore.
type lake struct {
	*hivetest.Fake
	t    *testing.T
	root string
	// settings name the metastore.
	settings map[string]string
}

func newLake(t *testing.T, folders ...string) *lake {
	t.Setenv("HIVE_CONF_DIR", "")
	l := &lake{Fake: hivetest.StartFake(t), t: t, root: filepath.ToSlash(t.TempDir())}
	l.settings = map[string]string{"metastore": "hive", "uri": l.URI}
	for _, folder := range folders {
		l.write(folder+"/schema/schema-0", "{}")
	}
	return l
}

func (l *lake) ok(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *lake) write(name, content string) {
	l.ok(store.Local().WriteFile(l.t.Context(), l.root+"/"+name, []byte(content), store.Overwrite))
}

func (l *lake) register(name, folder string) {
	database, table, _ := strings.Cut(name, ".")
	l.Put(hivetest.Table{Database: database, Name: table, Location: "file:" + l.root + "/" + folder})
}

// stopped returns the URI of a server that is down.
func (l *lake) stopped() string {
	uri, stop := l.AddServer(l.t)
	stop()
	return uri
}

// selection takes "", "database" or "database.table".
func (l *lake) selection(name string, settings ...string) catalog.Selection {
	database, table, _ := strings.Cut(name, ".")
	return catalog.Selection{Warehouse: l.root + "/w", Database: database, Table: table, AllDatabases: name == "", Settings: hivetest.With(l.settings, settings...)}
}

// find gives the tables as "name@folder", or else the error, and the warnings.
func (l *lake) find(sel catalog.Selection) (found string, warnings []string) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	tables, err := catalog.Find(l.t.Context(), store.Local(), sel)
	var names []string
	for _, t := range tables {
		names = append(names, t.String()+"@"+strings.TrimPrefix(t.Path, l.root+"/"))
	}
	if found = strings.Join(names, " "); err != nil {
		found = "error: " + err.Error()
	}
	return found, strings.FieldsFunc(log.String(), func(r rune) bool { return r == '\n' })
}

// wantTables requires one warning for each text.
func (l *lake) wantTables(sel catalog.Selection, want string, texts ...string) {
	l.t.Helper()
	got, warnings := l.find(sel)
	if got != want || len(warnings) != len(texts) {
		l.t.Fatalf("found %q with the warnings %q, want %q and %q", got, warnings, want, texts)
	}
	for i, text := range texts {
		if !strings.Contains(warnings[i], text) {
			l.t.Errorf("the warning %q lacks %q", warnings[i], text)
		}
	}
}

func (l *lake) wantNoTables(sel catalog.Selection, cause string) {
	l.t.Helper()
	if got, _ := l.find(sel); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, cause) || strings.Count(got, "\n") > 1 {
		l.t.Errorf("found %q, want an error of a line or two with %q", got, cause)
	}
}

func TestHiveSaysWhichTablesThereAreAndWhere(t *testing.T) {
	l := newLake(t, "w/db.db/a", "w/db.db/moved", "w/db.db/unlisted", "w/db.db/text", "outside/moved", "w/Shop.db/Orders", "w/db.db/bare")
	l.register("db.a", "w/db.db/a")
	l.register("db.moved", "outside/moved")
	l.register("db.gone", "w/db.db/gone")
	l.register("shop.orders", "w/Shop.db/Orders")
	l.Put(
		hivetest.Table{Database: "db", Name: "bare"},
		hivetest.Table{Database: "db", Name: "text", Location: l.root + "/w/db.db/text", Foreign: true},
		hivetest.Table{Database: "db", Name: "objects", Location: l.root + "/objects", Parameters: map[string]string{"type": "object-table"}},
		hivetest.Table{Database: "other", Name: "p", Location: l.root + "/invented", Parameters: map[string]string{"paimon_location": l.root + "/outside/other.db/p"}},
		hivetest.Table{Database: "other", Name: "q", Location: l.root + "/q", Parameters: map[string]string{"paimon_location": l.root + "/copied"}},
	)
	const inDB = "db.a@w/db.db/a db.bare@w/db.db/bare db.gone@w/db.db/gone db.moved@outside/moved"
	l.wantTables(l.selection(""), "Shop.Orders@w/Shop.db/Orders "+inDB+" other.p@outside/other.db/p other.q@q")
	l.wantTables(l.selection("db"), inDB)
	l.wantTables(l.selection("db.moved"), "db.moved@outside/moved")
	l.wantTables(l.selection("other", "location-in-properties", "false"), "other.p@invented other.q@q")
	l.wantTables(l.selection("other", "location-in-properties", "TRUE"), "other.p@outside/other.db/p other.q@copied")
	l.wantTables(l.selection("SHOP.orders"), "SHOP.orders@w/Shop.db/Orders")
	l.wantNoTables(l.selection("db.text"), "another kind of table")
	l.wantNoTables(l.selection("db.gone"), "no Paimon table is there")

	excluding := l.selection("DB")
	excluding.ExcludingTables = `db\.(bare|gone|MOVED)`
	l.wantTables(excluding, "DB.a@w/db.db/a")

	l.FailAt("get_table_objects_by_name_req", 0, hivetest.UnknownMethod)
	l.wantTables(l.selection("db"), inDB)
}

func TestOneOddTableInHiveStopsNoOther(t *testing.T) {
	l := newLake(t, "w/db.db/a", "w/db.db/far", "shared")
	l.register("db.a", "w/db.db/a")
	l.register("alias.a", "w/db.db/a")
	l.register("db.one", "shared")
	l.register("db.two", "shared")
	l.Put(hivetest.Table{Database: "db", Name: "far", Location: "cosn://bucket/far"}, hivetest.Table{Database: "db", Name: "relative", Location: "w/db.db/a"})
	l.wantTables(l.selection(""), "db.a@w/db.db/a", "cannot be opened", "taken once", "are left out, since they share")
	l.wantTables(l.selection("db.two"), "db.two@shared")
	l.wantNoTables(l.selection("db.far"), `scheme "cosn" is not supported`)

	// A clean of external paths must know of those that it cannot read.
	choice, err := catalog.Choose(t.Context(), store.Local(), l.selection(""))
	if got := fmt.Sprint(choice.LeftOut, err); got != "[db.far db.one db.two] <nil>" {
		t.Errorf("left out %s", got)
	}
}

func TestFoldersStandInForHiveWithOneWarning(t *testing.T) {
	l := newLake(t, "w/db.db/a", "w/db.db/b", "w/own.db/c", "w/text.db/d", "w/text.db/e")
	l.write("w/plain.db/t/000000_0", "rows")
	l.register("db.a", "w/db.db/a")
	l.Put(hivetest.Table{Database: "text", Name: "d", Foreign: true}, hivetest.Table{Database: "plain", Name: "t", Foreign: true})
	l.wantTables(l.selection("db.b"), "db.b@w/db.db/b", "has no table")
	l.wantTables(l.selection("own"), "own.c@w/own.db/c", "has no database")
	l.wantTables(l.selection("text"), "text.e@w/text.db/e", "lists no Paimon table")
	l.wantTables(l.selection("plain"), "")
	l.wantNoTables(l.selection("db.absent"), "has no table")
	l.wantNoTables(l.selection("absent"), "has no database")

	for cause, settings := range map[string][]string{
		"no Hive metastore is named":    {"uri", ""},
		"check uri, and that it is":     {"uri", l.stopped()},
		"write thrift://host:9083":      {"uri", "jdbc:mysql://me:hunter22@localhost/hive"},
		"has no hive-site.xml":          {"hive-conf-dir", l.root},
		"use.SSL=true is not supported": {"metastore.use.SSL", "true"},
		"kerberos.principal, as in":     {"hive.metastore.sasl.enabled", "true"},
		"lock-acquire-timeout":          {"lock-acquire-timeout", "soon"},
	} {
		l.wantTables(l.selection("db", settings...), "db.a@w/db.db/a db.b@w/db.db/b", cause)
		if found, warnings := l.find(l.selection("db.absent", settings...)); strings.Contains(fmt.Sprint(found, warnings), "hunter22") {
			t.Errorf("a password is in %q, %q", found, warnings)
		}
	}
	for _, name := range []string{"plain", "absent", "db.absent"} {
		l.wantNoTables(l.selection(name, "uri", l.stopped()), "cannot reach the Hive metastore")
	}
}

func TestAHiveThatFailsIsNeverNoTables(t *testing.T) {
	l := newLake(t, "w/db.db/t0")
	for i := range 700 {
		l.register(fmt.Sprint("db.t", i), fmt.Sprint("w/db.db/t", i))
	}
	const fetch = "get_table_objects_by_name_req"
	choice, err := catalog.Choose(t.Context(), store.Local(), l.selection(""))
	if l.ok(err); len(choice.Tables) != 700 || l.Calls(fetch) != 3 {
		t.Errorf("found %d tables in %d batches", len(choice.Tables), l.Calls(fetch))
	}
	l.FailAt(fetch, 2, hivetest.Disconnect)
	if found, _ := l.find(l.selection("db")); strings.Count(found, "@") != 700 {
		t.Errorf("after a lost connection, found %.200s", found)
	}
	l.FailAt(fetch, 2, hivetest.Refuse)
	l.wantNoTables(l.selection("db"), "refused "+fetch)
	for _, method := range []string{"get_all_databases", "get_all_tables", fetch} {
		l.FailAt(method, 0, hivetest.Disconnect)
		l.wantNoTables(l.selection(""), "did not answer "+method)
	}
	l.wantNoTables(l.selection("db.t0"), "did not answer")

	// A job that lists again keeps to the metastore.
	l.FailAt("set_ugi", 0, hivetest.Disconnect)
	l.wantTables(l.selection(""), "db.t0@w/db.db/t0", "does not answer in plain Thrift")
	l.wantNoTables(choice.Again(l.selection("")), "cannot reach")
}

func TestHiveSiteNamesTheMetastoreAlsoForWorkers(t *testing.T) {
	l := newLake(t, "outside/t")
	l.register("db.t", "outside/t")
	l.write("conf/hive-site.xml", fmt.Sprintf(`<configuration><property><name>hive.metastore.uris</name><value>%s, %s</value></property>
		<property><name>javax.jdo.option.ConnectionPassword</name><value>hunter22</value></property></configuration>`, l.stopped(), l.URI))
	l.settings = map[string]string{"metastore": "hive", "lock.enabled": "true"}
	l.wantTables(l.selection("db", "hive-conf-dir", l.root+"/conf"), "db.t@outside/t")
	l.wantNoTables(l.selection("db", "hive-conf-dir", l.root+"/conf", "uri", l.stopped()), "cannot reach")

	t.Setenv("HIVE_CONF_DIR", l.root+"/conf")
	choice, err := catalog.Choose(t.Context(), store.Local(), l.selection("db"))
	l.ok(err)
	guard, err := commit.Guard{}.WithCatalog(l.selection("db").Options(), l.root)
	l.ok(errors.Join(err, os.RemoveAll(l.root+"/conf")))
	l.wantTables(choice.Again(l.selection("db")), "db.t@outside/t")
	l.ok(guard.CheckTable(t.Context(), store.Local(), choice.Tables[0].Target(nil)))
	if shipped, err := guard.MarshalJSON(); err != nil || guard.Kind != "hive" || bytes.Contains(shipped, []byte("ConnectionPassword")) {
		t.Errorf("the guard is %s, %v", shipped, err)
	}
}

// hold locks "database.table", or with no name a table that is given by its folder, as a
// commit with some guard does. It gives the locks that work ran under, or else the error.
func (l *lake) hold(ctx context.Context, kind, name, folder, branch string, work func(context.Context) error) string {
	guard, err := commit.Guard{Kind: kind}.WithCatalog(hivetest.With(l.settings, "lock.enabled", "true"), l.root)
	l.ok(err)
	c, err := catalog.Open(catalog.Config{Settings: guard.Settings, Store: store.Local()})
	l.ok(err)
	defer c.Close()
	database, table, _ := strings.Cut(name, ".")
	t, held := catalog.Table{Database: database, Name: table, Path: l.root + "/" + folder}, "work was not called"
	if err = c.(catalog.Locker).CheckLock(ctx, t); err == nil {
		err = c.(catalog.Locker).Hold(ctx, t, cmp.Or(branch, "main"), func(ctx context.Context) error {
			if held = cmp.Or(l.Locks(), "no lock"); work == nil {
				return nil
			}
			return work(ctx)
		})
	}
	if err != nil {
		return held + ": " + err.Error()
	}
	return held
}

// lockedLake has the table db.t, which holdT locks.
func lockedLake(t *testing.T) *lake {
	l := newLake(t)
	l.register("db.t", "w/db.db/t")
	return l
}

func (l *lake) holdT(kind string, work func(context.Context) error) string {
	return l.hold(l.t.Context(), kind, "db.t", "w/db.db/t", "", work)
}

// want requires that got starts with one text and holds the others, and that some locks are left.
func (l *lake) want(got, left string, texts ...string) {
	l.t.Helper()
	for _, text := range texts {
		if !strings.HasPrefix(got, texts[0]) || !strings.Contains(got, text) || len(texts) == 1 && got != text {
			l.t.Errorf("got %q, want %q", got, texts)
		}
	}
	if l.Locks() != left {
		l.t.Errorf("the locks %q are left, want %q", l.Locks(), left)
	}
}

const refused = "work was not called"

func TestHivesLockHasEachNameThatAWriterMayUse(t *testing.T) {
	l := lockedLake(t)
	l.register("alias.x", "w/db.db/t")
	l.register("shop.orders", "w/Shop.db/orders")
	l.register("db.renamed", "w/db.db/old")
	for _, test := range []struct{ name, folder, branch, want string }{
		{"db.t", "w/db.db/t", "", "db.t"},
		{"db.t", "w/db.db/t", "Fix", "db.t db.t$branch_Fix"},
		{"", "w/db.db/t", "", "db.t"},
		{"alias.x", "w/db.db/t", "", "alias.x db.t"},
		{"shop.ORDERS", "w/Shop.db/orders", "", "shop.orders shop.ORDERS Shop.orders Shop.ORDERS"},
		{"db.old", "w/db.db/old", "", "db.renamed"},
		{"", "w/db.db/old", "", "db.renamed"},
	} {
		l.want(l.hold(t.Context(), "", test.name, test.folder, test.branch, nil), "", test.want)
	}
	if searches := l.Calls("get_all_databases"); searches != 1 {
		t.Errorf("the whole metastore was searched %d times", searches)
	}
	for _, kind := range []string{"", commit.Conditional} {
		l.want(l.hold(t.Context(), kind, "db.t", "copy/db.db/t", "", nil), "", refused, "run the job again")
	}
	l.want(l.hold(t.Context(), "", "", "copy/db.db/t", "", nil), "", refused, "has no Paimon table at", "conditional")
	l.want(l.hold(t.Context(), commit.Conditional, "db.absent", "w/db.db/absent", "", nil), "", "no lock")
}

func TestOnlyTheOperatorsWordReplacesHivesLock(t *testing.T) {
	for name, test := range map[string]func(*lake){
		"the metastore is down": func(l *lake) { l.settings["uri"] = l.stopped() },
		"it gives no lock":      func(l *lake) { l.FailAt("lock", 0, hivetest.Refuse) },
		"every reply is lost":   func(l *lake) { l.FailAt("lock", 0, hivetest.LoseReply) },
	} {
		t.Run(name, func(t *testing.T) {
			l := lockedLake(t)
			l.want(l.holdT(commit.Conditional, nil), "", "db.t")
			test(l)
			l.want(l.holdT("", nil), "", refused, "cannot take Hive's lock", "conditional")
			l.want(l.holdT(commit.Conditional, nil), "", "no lock")
		})
	}
	t.Run("a writer has it", func(t *testing.T) {
		l := lockedLake(t)
		l.Lock("db.t")
		l.settings["lock-acquire-timeout"] = "30 ms"
		l.want(l.holdT(commit.Conditional, nil), "db.t", refused, "was not free within", `"writer@its-host" holds it as lock 1`)
		l.settings["lock-acquire-timeout"] = "1 h"
		l.FailAt("check_lock", 0, hivetest.Disconnect)
		l.want(l.holdT(commit.Conditional, nil), "db.t", refused, "wait for the lock")
	})
}

func TestHivesLockIsReleasedWhateverReplyIsLost(t *testing.T) {
	for _, method := range []string{"get_config_value", "show_locks", "lock", "unlock"} {
		for _, fault := range []hivetest.Fault{hivetest.Disconnect, hivetest.LoseReply} {
			l := lockedLake(t)
			l.FailAt(method, 1, fault)
			l.want(l.holdT("", nil), "", "db.t")
		}
	}
	l := lockedLake(t)
	l.want(l.holdT("", func(context.Context) error { return errors.New("it failed") }), "", "db.t: it failed")
	for _, method := range []string{"lock", "check_lock"} {
		l.RemoveLocks()
		l.Lock("db.t")
		ctx, interrupt := context.WithCancel(t.Context())
		l.Inject(func(called string) hivetest.Fault {
			if called == method {
				interrupt()
			}
			return hivetest.NoFault
		})
		l.want(l.hold(ctx, commit.Conditional, "db.t", "w/db.db/t", "", nil), "db.t", refused, "canceled")
		interrupt()
	}
	// A request that timed out in the queue is made again.
	l.Inject(func(called string) hivetest.Fault {
		if called == "check_lock" {
			l.RemoveLocks()
		}
		return hivetest.NoFault
	})
	l.want(l.holdT("", nil), "", "db.t")
}

func TestALockThatMayHaveLapsedIsNotReliedOn(t *testing.T) {
	untilTheEnd := func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}
	t.Run("the server has removed it", func(t *testing.T) {
		l := lockedLake(t)
		l.SetLockTimeout("5")
		l.want(l.holdT("", func(ctx context.Context) error { l.RemoveLocks(); return untilTheEnd(ctx) }), "", "db.t", "has removed our lock")
	})
	t.Run("heartbeats hang", func(t *testing.T) {
		l := lockedLake(t)
		l.SetLockTimeout("1000ms")
		l.Inject(func(method string) hivetest.Fault {
			if method == "heartbeat" {
				<-t.Context().Done()
			}
			return hivetest.NoFault
		})
		l.want(l.holdT("", untilTheEnd), "", "db.t", "answered no heartbeat for 500ms")
	})
	t.Run("another server takes the heartbeats", func(t *testing.T) {
		l := lockedLake(t)
		first, stop := l.AddServer(t)
		l.settings["uri"], l.settings["hive.txn.timeout"] = first+","+l.URI, "4s"
		l.want(l.holdT("", func(ctx context.Context) error {
			// Six heartbeats outlast what the lock is trusted for without any.
			for stop(); l.Calls("heartbeat") < 6 && ctx.Err() == nil; {
				time.Sleep(10 * time.Millisecond)
			}
			return ctx.Err()
		}), "", "db.t")
	})
}

func TestAStoppedJobDropsNoPartitionFromHive(t *testing.T) {
	l := newLake(t)
	l.Put(hivetest.Table{Database: "db", Name: "t", Location: l.root + "/t", Partitions: []string{"a"}})
	c, err := catalog.Open(catalog.Config{Settings: l.settings, Store: store.Local()})
	l.ok(err)
	defer c.Close()
	stopped := errors.New("the job was stopped")
	ctx := runstate.WithGate(t.Context(), func(context.Context, func(context.Context) error) error { return stopped })
	_, err = c.(catalog.PartitionKeeper).DropPartition(ctx, catalog.Table{Database: "db", Name: "t", Path: l.root + "/t"}, []string{"a"})
	if drops := l.Calls("drop_partition"); !errors.Is(err, stopped) || drops > 0 {
		t.Errorf("%d drops were sent: %v", drops, err)
	}
}
