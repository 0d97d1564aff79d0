//go:build interop && linux

// These tests run dredge's jobs against real metastores. They are in one package, as
// each that has Beam takes long to link.
package hivetest_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/clustertest"
	"github.com/lakedredge/dredge/internal/testkit/hivetest"
	"github.com/lakedredge/dredge/internal/testkit/netns"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakes3"
	"github.com/lakedredge/dredge/internal/testkit/storetest/seaweed"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/pipelines/compact"
	"github.com/lakedredge/dredge/pipelines/maintain"
	"github.com/lakedredge/dredge/pipelines/orphans"
	"github.com/lakedredge/dredge/pipelines/perform"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms/performing"
)

func TestMain(m *testing.M) {
	clustertest.Main()
	netns.Isolate(hivetest.Install, seaweed.Install)
	os.Exit(m.Run())
}

// metastore is a real one, in the JVM that also has Paimon.
type metastore struct {
	jvm *hivetest.JVM
	uri string
}

func TestInteropHiveMetastore(t *testing.T) {
	// SeaweedFS spends its start waiting, so that goes on beside the others.
	var s3 *seaweed.Server
	var starting sync.WaitGroup
	defer starting.Wait()
	starting.Go(func() { s3 = seaweed.Start(t) })

	m := metastore{jvm: hivetest.Start(t)}
	m.uri = m.jvm.Serve(t, nil)
	t.Run("tables are found and cleaned", m.listing)
	t.Run("the locks are Java's", m.lockNames)
	t.Run("heartbeats keep a lock", m.heartbeats)
	t.Run("a lock whose reply is lost is released", m.lostReply)
	t.Run("partitions are dropped", m.partitions)
	t.Run("a table with no guard stops no other", m.unguarded)
	t.Run("maintain", m.maintain)
	t.Run("a watch and a stream outlast an outage", m.outage)
	t.Run("on a cluster", m.cluster)
	t.Run("Hive 4", m.hive4)
	if starting.Wait(); s3 != nil {
		t.Run("no commit is lost in a race", func(t *testing.T) { m.raceWithLock(t, s3) })
		t.Run("without our lock one is", func(t *testing.T) { m.raceWithoutLock(t, s3) })
	}
	t.Run("Kerberos", m.kerberos) // It changes the whole JVM.
}

// site is a warehouse in a metastore. Each test has databases of its own.
type site struct {
	hivetest.Paimon
	t        *testing.T
	root     string
	settings map[string]string
}

func (m metastore) site(t *testing.T, root string, settings ...string) site {
	s := site{t: t, root: root, settings: hivetest.With(nil, append([]string{"metastore", "hive", "uri", m.uri, "lock.enabled", "true", "lock-check-max-sleep", "10 ms"}, settings...)...)}
	s.Paimon = m.jvm.Paimon(t, hivetest.With(s.settings, "warehouse", root))
	return s
}

// selection takes "database" or "database.table".
func (s site) selection(name string, settings ...string) catalog.Selection {
	database, table, _ := strings.Cut(name, ".")
	return catalog.Selection{Warehouse: s.root, Database: database, Table: table, Settings: hivetest.With(s.settings, settings...)}
}

func (s site) compaction(name string, hooks ...storetest.Hook) compact.Config {
	return compact.Config{
		Tables: s.selection(name), TableOptions: map[string]string{"compaction.min.file-num": "2", "commit.max-retry-wait": "20 ms"},
		KeepSnapshots: true, Runner: runners.Options{Store: storetest.Config(s.t, hooks...)},
	}
}

func (s site) compact(config compact.Config) (commits int) {
	s.t.Helper()
	result, err := compact.Run(s.t.Context(), config)
	if err != nil || result.Err() != nil {
		s.t.Fatal(err, result.Err())
	}
	return result.Commits
}

func (s site) perform(tables catalog.Selection, a action.Action, hooks ...storetest.Hook) error {
	config := perform.Config{Tables: tables, Params: performing.Params{Actions: []action.Action{a}}, Runner: runners.Options{Store: storetest.Config(s.t, hooks...)}}
	return must(perform.Run(s.t.Context(), config)).Err()
}

func (s site) find(selection catalog.Selection) string {
	var names []string
	for _, t := range must(catalog.Find(s.t.Context(), store.Local(), selection)) {
		names = append(names, t.String()+"@"+must(filepath.Rel(s.root, t.Path)))
	}
	return strings.Join(names, " ")
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func want(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || strings.Count(err.Error(), "\n") > 1 {
		t.Errorf("got the error %v, want a line or two with %q", err, text)
	} else {
		t.Log(err)
	}
}

func until(t *testing.T, happened func() bool) {
	t.Helper()
	for ctx := storetest.UntilTimeout(t); !happened(); time.Sleep(20 * time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatal("it did not happen")
		}
	}
}

func atPublishing(act func() error) storetest.Hook {
	return func(call storetest.Call) error {
		if call.Op == storetest.WriteFile && strings.Contains(call.Path, "/snapshot/snapshot-") {
			return act()
		}
		return nil
	}
}

func (m metastore) listing(t *testing.T) {
	dir := t.TempDir()
	s := m.site(t, dir+"/w")
	s.Create("found.a")
	s.Create("found.outside", "path", "file:"+dir+"/elsewhere")
	s.Create("found.within", "path", "file:"+s.root+"/found.db/a/dt=x/bucket-0/t")
	s.Create("found.gone")
	m.site(t, s.root, "location-in-properties", "true").Create("found.property", "path", "file:"+dir+"/by property")
	s.Register("found.text", "file:"+dir+"/text", false)
	s.Register("found.alias", "file:"+s.root+"/found.db/a", true)
	must(0, os.RemoveAll(s.root+"/found.db/gone"))
	want(t, "tables", s.find(s.selection("found", "location-in-properties", "true", "uri", "thrift://127.0.0.1:1,"+m.uri)),
		"found.a@found.db/a found.gone@found.db/gone found.outside@../elsewhere found.property@../by property found.within@found.db/a/dt=x/bucket-0/t")
	want(t, "a table in capitals", s.find(s.selection("FOUND.Outside")), "FOUND.Outside@../elsewhere")
	for _, name := range []string{"absent", "absent.t", "found.absent"} {
		_, err := catalog.Find(t.Context(), store.Local(), s.selection(name))
		wantError(t, err, m.uri[len("thrift://"):]+" has no")
	}

	written := []string{"found.a", "found.outside", "found.within"}
	for _, name := range written {
		s.Write(name, "x", 1, 2)
	}
	const orphan = "/dt=x/bucket-0/data-00000000-0000-4000-8000-000000000000-0.parquet"
	must(0, os.WriteFile(dir+"/elsewhere"+orphan, nil, 0o644))
	want(t, "commits", s.compact(s.compaction("found")), 3)
	cleaned := must(orphans.Run(t.Context(), orphans.Config{Tables: s.selection("found"), OlderThan: time.Now(), AllowRecentCutoff: true, DeleteUnrecognized: true}))
	want(t, "deleted files", fmt.Sprint(cleaned.DeletedFiles, cleaned.Err()), "1 <nil>")
	for _, name := range written {
		want(t, "rows of "+name, s.IDs(name), "[1 2]")
	}
}

func (m metastore) lockNames(t *testing.T) {
	s := m.site(t, t.TempDir())
	s.Create("Names.Mixed")
	s.Write("Names.Mixed", "x", 1, 2)
	s.Branch("Names.Mixed", "Fix")
	for _, test := range []struct{ java, branch string }{{"Names.Mixed", ""}, {"names.mixed", ""}, {"Names.Mixed$branch_Fix", "Fix"}, {"names.mixed", "Fix"}} {
		s.Write("Names.Mixed"+map[string]string{"Fix": "$branch_Fix"}[test.branch], "x", 3)
		unlock := s.Lock(test.java)
		javas := s.Locks()
		var ours []string
		config := s.compaction("names", atPublishing(func() error { ours = s.Locks(); return nil }))
		config.TableOptions["branch"] = test.branch
		done := make(chan int, 1)
		go func() {
			defer close(done)
			done <- s.compact(config)
		}()
		until(t, func() bool { return len(done) > 0 || strings.Contains(fmt.Sprint(s.Locks()), "WAITING") })
		want(t, "commits while Java has "+test.java, len(done), 0)
		unlock()
		if want(t, "commits", <-done, 1); len(javas) != 1 || !slices.Contains(ours, javas[0]) {
			t.Errorf("we published under %q, and Java under %q", ours, javas)
		}
		want(t, "locks left", s.Locks(), "[]")
	}
}

// hold takes a table's lock as a commit does.
func (s site) hold(selection catalog.Selection, work func(context.Context) error) error {
	c := must(catalog.Open(catalog.Config{Settings: selection.Options(), Store: store.Local()}))
	defer c.Close()
	return c.(catalog.Locker).Hold(s.t.Context(), must(catalog.Find(s.t.Context(), store.Local(), selection))[0], "main", work)
}

func (m metastore) heartbeats(t *testing.T) {
	m.uri = m.jvm.Serve(t, map[string]string{"hive.txn.timeout": "6s"})
	s := m.site(t, t.TempDir())
	s.Create("beats.t")
	err := s.hold(s.selection("beats.t"), func(ctx context.Context) error {
		time.Sleep(7 * time.Second)
		s.TimeOutLocks("6s")
		want(t, "after the timeout", fmt.Sprint(s.Locks(), ctx.Err()), "[beats.t EXCLUSIVE ACQUIRED] <nil>")
		until(t, func() bool { s.TimeOutLocks("1ms"); return len(s.Locks()) == 0 })
		<-ctx.Done()
		return ctx.Err()
	})
	wantError(t, err, "has removed our lock")
}

func (m metastore) lostReply(t *testing.T) {
	s := m.site(t, t.TempDir())
	s.Create("lost.t")
	var lost atomic.Bool
	uri := hivetest.Relay(t, m.uri, "lock", func() bool { return lost.Swap(true) })
	must(0, s.hold(s.selection("lost.t", "uri", uri, "lock-acquire-timeout", "1 min"), func(context.Context) error {
		want(t, "locks", s.Locks(), "[lost.t EXCLUSIVE ACQUIRED]")
		return nil
	}))
	want(t, "a reply was lost, and the locks left", fmt.Sprint(lost.Load(), s.Locks()), "true []")
}

func (s site) createWithDates(name string) {
	s.Create(name, "metastore.partitioned-table", "true", "write-only", "true", "partition.expiration-time", "1 d")
	s.Write(name, "2020-01-01", 1)
	s.Write(name, "2999-01-01", 2, 3, 4, 5, 6)
}

func (m metastore) partitions(t *testing.T) {
	s := m.site(t, t.TempDir(), "lock.enabled", "false")
	s.createWithDates("parts.t")
	s.Branch("parts.t", "fix")
	s.Write("parts.t", "2020-01-02", 7)
	s.Write("parts.t", "a/b=c%", 8)
	s.MarkDone("parts.t", "2020-01-02")
	all := s.Partitions("parts.t")

	wantError(t, s.perform(s.selection("parts.t", "uri", ""), action.ExpirePartitions{}), "no Hive metastore is named")
	wantError(t, s.perform(s.selection("parts.t"), action.ExpirePartitions{}, atPublishing(func() error {
		want(t, "partitions just before the commit", s.Partitions("parts.t"), "dt=2020-01-01 dt=2999-01-01 dt=a%2Fb%3Dc%25")
		return store.ErrDenied
	})), "denied")
	want(t, "partitions after a failed commit", s.Partitions("parts.t"), all)

	must(0, s.perform(s.selection("parts.t"), action.ExpirePartitions{}))
	must(0, s.perform(catalog.Selection{Path: s.root + "/parts.db/t", Settings: s.settings}, action.DropPartition{Partitions: []string{"dt=a/b=c%"}}))
	want(t, "partitions", s.Partitions("parts.t"), "dt=2020-01-01 dt=2999-01-01")
	want(t, "rows", s.IDs("parts.t"), "[2 3 4 5 6]")
	want(t, "rows of the branch", s.IDs("parts.t$branch_fix"), "[1 2 3 4 5 6]")
	want(t, "files of a dropped partition", len(must(filepath.Glob(s.root+"/parts.db/t/dt=2020-01-02/bucket-0/*.parquet"))), 1)
}

func (m metastore) maintain(t *testing.T) {
	s := m.site(t, t.TempDir())
	s.createWithDates("kept.t")
	var locks []string
	report := must(maintain.Run(t.Context(), maintain.Config{
		Tables: catalog.Selection{Warehouse: t.TempDir(), Database: "kept", Settings: s.settings},
		Runner: runners.Options{Store: storetest.Config(t, atPublishing(func() error { locks = append(locks, s.Locks()...); return nil }))},
	}))
	must(0, report.Err())
	want(t, "locks of a compaction and a drop", locks, "[kept.t EXCLUSIVE ACQUIRED kept.t EXCLUSIVE ACQUIRED]")
	want(t, "partitions", s.Partitions("kept.t"), "dt=2999-01-01")
	want(t, "rows", s.IDs("kept.t"), "[2 3 4 5 6]")
}

// Java takes no lock for a warehouse on a disk, whatever the store of a table.
func (m metastore) unguarded(t *testing.T) {
	s, s3 := m.site(t, t.TempDir(), "lock.enabled", "false"), fakes3.Start(t)
	s.Create("mixed.near")
	s.Write("mixed.near", "x", 1, 2)
	s3.Upload(t, s.root+"/mixed.db/near", s3.Root+"/mixed.db/far")
	s.Create("mixed.far", "paimon_location", s3.Root+"/mixed.db/far")
	config := s.compaction("mixed")
	config.Runner.Store = s3.Config
	result := must(compact.Run(t.Context(), config))
	want(t, "commits, and why not", fmt.Sprintln(result.Commits, result.Tables[0].Name, result.Tables[0].Reason), fmt.Sprintln(1, "mixed.far", commit.ErrUnguarded))
}

// Each table has a stale copy in the warehouse, which a turn to the folders would compact.
func (m metastore) outage(t *testing.T) {
	for database, run := range map[string]func(context.Context, compact.Config) error{
		"watched": func(ctx context.Context, c compact.Config) error {
			policy := must(maintain.ParsePolicy([]byte("watch: {look_every: 50ms, idle_look_every: 50ms, list_every: 50ms}")))
			_, err := maintain.Watch(ctx, maintain.Config{Tables: c.Tables, Policy: policy, Runner: c.Runner})
			return err
		},
		"streamed": func(ctx context.Context, c compact.Config) error {
			c.TableOptions["continuous.discovery-interval"] = "50 ms"
			_, err := compact.Stream(ctx, compact.StreamConfig{Config: c})
			return err
		},
	} {
		s, name, elsewhere := m.site(t, t.TempDir(), "lock.enabled", "false"), database+".t", t.TempDir()+"/t"
		s.Create(name, "write-only", "true", "path", "file:"+elsewhere)
		s.Write(name, "x", 1, 2, 3, 4, 5)
		must(0, os.CopyFS(s.root+"/"+database+".db/t", os.DirFS(elsewhere)))
		var down atomic.Bool
		var refused, commits atomic.Int32
		config := s.compaction(database, func(call storetest.Call) error {
			if strings.HasPrefix(call.Path, s.root+"/"+database+".db") {
				t.Errorf("the stale folder was used: %+v", call)
			}
			return nil
		}, atPublishing(func() error { commits.Add(1); return nil }))
		config.Tables.Settings["uri"] = hivetest.Relay(t, m.uri, "set_ugi", func() bool { return !down.Load() || refused.Add(1) == 0 })

		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		go func() { ended <- run(ctx, config) }()
		until(t, func() bool { return commits.Load() > 0 || len(ended) > 0 })
		down.Store(true)
		until(t, func() bool { return refused.Load() > 1 || len(ended) > 0 })
		s.Write(name, "y", 6, 7, 8, 9, 10)
		until(t, func() bool { return commits.Load() > 1 || len(ended) > 0 || t.Failed() })
		stop()
		want(t, "the end of "+database, <-ended, nil)
		want(t, "rows", s.IDs(name), "[1 2 3 4 5 6 7 8 9 10]")
	}
}

// Only the launcher has the site file: it is gone by the time a worker waits for the lock.
func (m metastore) cluster(t *testing.T) {
	s, conf := m.site(t, t.TempDir()), t.TempDir()
	s.createWithDates("far.t")
	must(0, os.WriteFile(conf+"/hive-site.xml", []byte("<configuration><property><name>hive.metastore.uris</name><value>"+m.uri+"</value></property></configuration>"), 0o644))
	cluster := clustertest.Start(t, clustertest.Config{Twice: true})
	config := s.compaction("far")
	config.Tables, config.Duties = s.selection("far", "uri", "", "hive-conf-dir", conf), []string{"partition_expiry"}
	config.Runner = runners.Options{
		Runner: runners.Flink, Cluster: runners.ClusterOptions{TempLocation: t.TempDir()},
		Portable: runners.PortableOptions{Endpoint: cluster.Endpoint, Environment: runners.External, EnvironmentConfig: cluster.Endpoint, SharedFileSystem: true},
	}
	unlock, done := s.Lock("far.t"), make(chan int, 1)
	go func() {
		defer close(done)
		done <- s.compact(config)
	}()
	until(t, func() bool { return t.Failed() || len(done) > 0 || len(s.Locks()) > 1 })
	must(0, os.RemoveAll(conf))
	want(t, "commits while Java has the lock", len(done), 0)
	unlock()
	want(t, "commits", <-done, 1)
	want(t, "partitions", s.Partitions("far.t"), "dt=2999-01-01")
	want(t, "rows and locks", fmt.Sprint(s.IDs("far.t"), s.Locks()), "[2 3 4 5 6] []")
}

func (m metastore) hive4(t *testing.T) {
	old := m.site(t, t.TempDir())
	old.Create("written.t", "metastore.partitioned-table", "true")
	old.Write("written.t", "a", 1)
	old.Write("written.t", "b", 2, 3)

	m.uri = hivetest.StartHive4(t)
	s := m.site(t, old.root)
	s.Register("four.t", "file:"+s.root+"/written.db/t", true)
	s.Register("four.text", "file:"+t.TempDir(), false)
	for _, selection := range []catalog.Selection{s.selection("four"), s.selection("four.t"), {Warehouse: s.root, AllDatabases: true, Settings: s.settings}} {
		want(t, "tables", s.find(selection), "four.t@written.db/t")
	}
	want(t, "a table that it lacks", s.find(s.selection("written.t")), "written.t@written.db/t")

	// This server has no tables for locks.
	config := s.compaction("four")
	_, err := compact.Run(t.Context(), config)
	wantError(t, err, "cannot take Hive's lock")
	config.Guard.Kind = commit.Conditional
	want(t, "commits", s.compact(config), 1)

	unlocked, drop := s.selection("four.t", "lock.enabled", "false"), action.DropPartition{Partitions: []string{"dt=a"}}
	wantError(t, s.perform(unlocked, drop, atPublishing(func() error { return store.ErrDenied })), "denied")
	want(t, "partitions after a failed commit", s.Partitions("four.t"), "dt=a dt=b")
	must(0, s.perform(unlocked, drop))
	want(t, "partitions and rows", fmt.Sprint(s.Partitions("four.t"), old.IDs("written.t")), "dt=b[2 3]")
}

func (m metastore) kerberos(t *testing.T) {
	s := m.site(t, t.TempDir())
	protections := []string{"authentication", "integrity", "privacy"}
	for _, protection := range protections {
		s.Create(protection+".t", "metastore.partitioned-table", "true")
		s.Write(protection+".t", "a", 1, 2)
		s.Write(protection+".t", "b", 3)
	}
	kdc := m.jvm.StartKDC(t)
	for _, protection := range protections {
		uri := m.jvm.Serve(t, hivetest.With(kdc.Server, "hadoop.rpc.protection", protection))
		s.settings = hivetest.With(kdc.Client, "metastore", "hive", "uri", uri, "lock.enabled", "true", "hadoop.rpc.protection", protection)
		want(t, "commits under "+protection, s.compact(s.compaction(protection)), 1)
		must(0, s.perform(s.selection(protection+".t"), action.DropPartition{Partitions: []string{"dt=b"}}))
		want(t, "partitions", s.Partitions(protection+".t"), "dt=a")
		// A request that takes several frames.
		_, err := catalog.Find(t.Context(), store.Local(), catalog.Selection{Warehouse: t.TempDir(), Database: protection, Table: strings.Repeat("t", 70_000), Settings: s.settings})
		if text := fmt.Sprint(err); !strings.Contains(text, "has no table") && !strings.Contains(text, "refused") {
			t.Errorf("under %s: %.300s", protection, text)
		}
		if protection == "authentication" {
			s.wantNoLogin("less protection", "hadoop.rpc.protection", "privacy")
		}
	}
	s.wantNoLogin("hive.metastore.sasl.enabled=true", "hive.metastore.sasl.enabled", "false")
	s.wantNoLogin("check hive.metastore.kerberos.principal", "hive.metastore.kerberos.principal", "other/localhost@EXAMPLE.COM")
	s.wantNoLogin("absent/localhost", "hive.metastore.kerberos.principal", "absent/_HOST@EXAMPLE.COM")
	s.wantNoLogin("nobody", "security.kerberos.login.principal", "nobody@EXAMPLE.COM")
	s.wantNoLogin("check hive.metastore.kerberos.principal", "uri", m.uri, "hive.metastore.client.socket.timeout", "2s")
}

// wantNoLogin looks in a warehouse that has no folders to fall back on.
func (s site) wantNoLogin(advice string, settings ...string) {
	s.t.Helper()
	_, err := catalog.Find(s.t.Context(), store.Local(), catalog.Selection{Warehouse: s.t.TempDir(), AllDatabases: true, Settings: hivetest.With(s.settings, settings...)})
	wantError(s.t, err, advice)
}
