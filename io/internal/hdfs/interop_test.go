//go:build interop

package hdfs_test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	krbkeytab "github.com/jcmturner/gokrb5/v8/keytab"

	"github.com/lakedredge/dredge/internal/testkit/hdfstest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/store/conformance"
)

func TestMain(m *testing.M) {
	hdfstest.Isolate()
	os.Exit(m.Run())
}

// pageSize makes listings of a few files take several pages.
const pageSize = 20

// small also makes a file of a few megabytes span blocks.
func small(more map[string]string) map[string]string {
	properties := map[string]string{"dfs.ls.limit": fmt.Sprint(pageSize), "dfs.blocksize": "3m"}
	maps.Copy(properties, more)
	return properties
}

// lake is a store, and a new folder on a cluster.
type lake struct {
	*testing.T
	store.Store
	cluster *hdfstest.Cluster
	// dir is root as the cluster's own commands take it.
	root, dir string
}

func newLake(t *testing.T, c *hdfstest.Cluster, settings map[string]string) lake {
	dir := "/" + rand.Text()
	c.Must(t, "mkdir", dir, "777")
	return lake{t, open(t, settings), c, c.Root + dir, dir}
}

func open(t *testing.T, settings map[string]string) store.Store {
	cfg, err := store.NewConfig(settings)
	check(t, err)
	cfg.RetryDelay = time.Millisecond
	t.Cleanup(func() { store.Release(cfg.Job) })
	return storetest.Open(t, cfg)
}

func with(settings map[string]string, pairs ...string) map[string]string {
	settings = maps.Clone(settings)
	for pair := range slices.Chunk(pairs, 2) {
		if settings[pair[0]] = pair[1]; pair[1] == "" {
			delete(settings, pair[0])
		}
	}
	return settings
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantFailure requires one line with the words, which nobody could take for an absent file.
func wantFailure(t testing.TB, err error, words ...string) {
	t.Helper()
	if err == nil || errors.Is(err, store.ErrNotFound) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got %v, want a failure of one line", err)
	}
	t.Log(err)
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("%q does not say %q", err, word)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

func (l lake) path(name string) string { return store.Join(l.root, name) }

func (l lake) put(names ...string) {
	l.Helper()
	for _, name := range names {
		check(l, l.WriteFile(l.Context(), l.path(name), []byte(name), store.IfAbsent))
	}
}

func (l lake) want(name string, content []byte) {
	l.Helper()
	if data, err := l.ReadFile(l.Context(), l.path(name), 1<<30); err != nil || !bytes.Equal(data, content) {
		l.Fatalf("%s holds %.20q, %d bytes (%v), want %.20q", name, data, len(data), err, content)
	}
}

func (l lake) list(dir string) (names []string, entries map[string]store.Entry) {
	l.Helper()
	all, err := store.ListAll(l.Context(), l.Store, store.ListRequest{Dir: l.path(dir)})
	check(l, err)
	entries = map[string]store.Entry{}
	for _, entry := range all {
		names, entries[entry.Name] = append(names, entry.Name), entry
	}
	return names, entries
}

func (l lake) wantNames(dir string, want ...string) {
	l.Helper()
	if names, _ := l.list(dir); !slices.Equal(names, want) {
		l.Fatalf("%q holds %q, want %q", dir, names, want)
	}
}

func (l lake) wantCalls(want map[string]int) {
	l.Helper()
	if calls := l.cluster.Fronts[0].TakeCalls(); !maps.Equal(calls, want) {
		l.Fatalf("the name node got %v, want %v", calls, want)
	}
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data) // It never fails.
	return data
}

// conform runs the suite. What cannot be reached is a folder that the user may not enter.
func conform(t *testing.T, c *hdfstest.Cluster, settings map[string]string) {
	c.Must(t, "mkdir", "/locked", "700")
	conformance.Run(t, func(t *testing.T) conformance.Subject {
		l := newLake(t, c, settings)
		return conformance.Subject{Store: l.Store, Root: l.root, Unreachable: c.Root + "/locked/dir", PageSize: pageSize, Forbidden: ":"}
	})
}

func TestInteropPlainCluster(t *testing.T) {
	c := hdfstest.Start(t, hdfstest.Options{DataNodes: 2, Properties: small(nil)})
	asGuest := with(c.Settings(), "hdfs.user", "guest")
	t.Run("conformance", func(t *testing.T) { conform(t, c, asGuest) })
	run := func(name string, test func(lake)) { t.Run(name, func(t *testing.T) { test(newLake(t, c, asGuest)) }) }
	run("no configuration", needsNoConfiguration)
	run("open files", keepsOpenFiles)
	run("calls", sparesTheNameNode)
	run("lost replies", survivesLostReplies)
	run("moves", movesByRenaming)
	run("safe mode", explainsSafeMode)
	run("what is refused", refusesByName)
	run("a dead data node", avoidsADeadDataNode) // It stays dead.
}

func needsNoConfiguration(l lake) {
	l.Store = open(l.T, nil)
	l.put("mine")
	l.want("mine", []byte("mine"))
	_, err := l.Stat(l.Context(), "hdfs://"+l.dir+"/mine")
	wantFailure(l, err, "fs.defaultFS is not set", "HADOOP_CONF_DIR")
	_, err = l.List(l.Context(), store.ListRequest{Dir: "hdfs://localhost:1/wh"})
	wantFailure(l, err, "localhost:1 does not answer", "RPC address")
	_, err = l.List(l.Context(), store.ListRequest{Dir: "hdfs://nameservice1/wh"})
	wantFailure(l, err, "nameservice1 is not known", "for a name service set HADOOP_CONF_DIR")

	l.Setenv("HADOOP_CONF_DIR", l.cluster.ConfDir)
	l.Setenv("HADOOP_USER_NAME", "ada")
	l.Store, l.root = open(l.T, map[string]string{"hadoop.fs.permissions.umask-mode": "027", "hadoop.dfs.replication": "1"}), "hdfs://"+l.dir
	l.put("hers")
	l.cluster.Must(l, "expect", l.dir+"/hers", "ada rw-r----- 1")
}

func keepsOpenFiles(l lake) {
	l.put("closed", "reopened")
	l.cluster.Must(l, "open", l.dir+"/open")
	l.cluster.Must(l, "date", l.dir, "1000000000000")
	_, before := l.list("")
	l.cluster.Must(l, "reopen", l.dir+"/reopened")
	_, listed := l.list("")
	for name, isOpen := range map[string]bool{"closed": false, "open": true, "reopened": true} {
		entry, err := l.Stat(l.Context(), l.path(name))
		if check(l, err); entry != listed[name] || entry.Modified.IsZero() != isOpen {
			l.Errorf("%s is listed as %+v, and its stat is %+v", name, listed[name], entry)
		}
	}
	if err := l.Delete(l.Context(), []store.Target{{Path: l.path("reopened"), Version: before["reopened"].Version}})[0]; !errors.Is(err, store.ErrChanged) {
		l.Errorf("deleting a file that was opened after its listing gave %v", err)
	}
	wantFailure(l, errorOf(l.ReadFile(l.Context(), l.path("open"), 1000)), "still being written")
	l.cluster.Must(l, "close", l.dir+"/open")
	l.cluster.Must(l, "close", l.dir+"/reopened")
	l.want("open", make([]byte, 100))
}

func sparesTheNameNode(l lake) {
	var names []string
	for i := range 9 {
		names = append(names, fmt.Sprint("d/file-", i))
	}
	l.put(names...)
	l.cluster.Fronts[0].TakeCalls()
	_, listed := l.list("d")
	l.wantCalls(map[string]int{"getListing": 1})
	l.want(names[0], []byte(names[0]))
	l.wantCalls(map[string]int{"getBlockLocations": 1})

	check(l, l.WriteFile(l.Context(), l.path(names[3]), []byte(names[3]), store.Overwrite))
	l.cluster.Fronts[0].TakeCalls()
	var targets []store.Target
	for _, name := range names[1:] {
		targets = append(targets, store.Target{Path: l.path(name), Version: listed[filepath.Base(name)].Version})
	}
	for i, err := range l.Delete(l.Context(), targets) {
		if (i == 2) != errors.Is(err, store.ErrChanged) || i != 2 && err != nil {
			l.Errorf("deleting %s gave %v", targets[i].Path, err)
		}
	}
	l.wantCalls(map[string]int{"getListing": 1, "delete": 7})
	l.wantNames("d", "file-0", "file-3")
}

func survivesLostReplies(l lake) {
	for _, method := range []string{"create", "addBlock", "complete", "rename2"} {
		lost := false
		l.cluster.Fronts[0].LoseReply(method, func() { lost = true })
		if l.put(method); !lost {
			l.Errorf("%s was never called", method)
		}
		l.want(method, []byte(method))
	}
	l.wantNames("", "addBlock", "complete", "create", "rename2")

	// The second attempt at a delete must not take the file that has the name by then.
	other := open(l.T, nil)
	l.cluster.Fronts[0].LoseReply("delete", func() {
		if err := other.WriteFile(l.Context(), l.path("create"), []byte("new"), store.IfAbsent); err != nil {
			l.Error(err)
		}
	})
	check(l, store.Remove(l.Context(), l.Store, l.path("create")))
	l.want("create", []byte("new"))
}

func movesByRenaming(l lake) {
	l.put("t/file")
	before, err := l.Stat(l.Context(), l.path("t/file"))
	check(l, err)
	// The trash is named without the host, and the file is the same all the same.
	check(l, store.Move(l.Context(), l.Store, store.Target{Path: l.path("t/file"), Version: before.Version}, "hdfs://"+l.dir+"/trash/a/file"))
	if after, err := l.Stat(l.Context(), l.path("trash/a/file")); err != nil || after != before {
		l.Errorf("%+v became %+v (%v)", before, after, err)
	}
	l.wantNames("t")
	byAddress := strings.Replace(l.path("trash/a/file"), "localhost", "127.0.0.1", 1)
	wantFailure(l, store.Move(l.Context(), l.Store, store.Target{Path: l.path("trash/a/file")}, byAddress), "itself")
	l.want("trash/a/file", []byte("t/file"))
}

func explainsSafeMode(l lake) {
	l.put("file")
	l.cluster.Must(l, "enterSafeMode")
	defer l.cluster.Must(l, "leaveSafeMode")
	l.wantNames("", "file")
	wantFailure(l, store.Remove(l.Context(), l.Store, l.path("file")), "is in safe mode")
	wantFailure(l, l.WriteFile(l.Context(), l.path("new"), nil, store.IfAbsent), "is in safe mode")
	l.want("file", []byte("file"))
}

func refusesByName(l lake) {
	for _, name := range []string{"coded", "secret", "kept"} {
		l.cluster.Must(l, "mkdir", l.dir+"/"+name, "777")
	}
	l.cluster.Must(l, "erasureCode", l.dir+"/coded")
	l.cluster.Must(l, "encrypt", l.dir+"/secret")
	for _, name := range []string{"coded", "secret", "kept"} {
		l.cluster.Must(l, "open", l.dir+"/"+name+"/theirs")
		l.cluster.Must(l, "close", l.dir+"/"+name+"/theirs")
	}
	l.cluster.Must(l, "snapshot", l.dir+"/kept", "monday")

	wantFailure(l, errorOf(l.ReadFile(l.Context(), l.path("coded/theirs"), 1000)), "erasure-coded")
	l.put("coded/ours")
	l.want("coded/ours", []byte("coded/ours"))
	l.cluster.Must(l, "expect", l.dir+"/coded/ours", "guest rw-r--r-- 2")

	wantFailure(l, errorOf(l.ReadFile(l.Context(), l.path("secret/theirs"), 1000)), "encryption zone")
	wantFailure(l, l.WriteFile(l.Context(), l.path("secret/ours"), []byte("plain"), store.IfAbsent), "encryption zone")
	wantFailure(l, store.Move(l.Context(), l.Store, store.Target{Path: l.path("secret/theirs")}, l.path("out")), "encryption zone")
	l.wantNames("secret", "theirs")

	wantFailure(l, errorOf(l.List(l.Context(), store.ListRequest{Dir: l.path("kept/.snapshot/monday")})), ".snapshot")
	wantFailure(l, errorOf(l.Stat(l.Context(), l.cluster.Root+"/.reserved/raw"+l.dir)), "/.reserved")
	wantFailure(l, errorOf(l.ReadFile(l.Context(), l.path("kept"), 1000)), "directory")
	wantFailure(l, l.WriteFile(l.Context(), l.path("a:b"), nil, store.IfAbsent), `":"`)
	wantFailure(l, l.WriteFile(l.Context(), l.path("kept/theirs/below"), nil, store.IfAbsent), "not a directory")
	for _, name := range []string{"coded", "secret", "kept"} {
		check(l, store.Remove(l.Context(), l.Store, l.path(name+"/theirs")))
	}
	l.wantNames("kept")
}

// The name node takes ten minutes to learn of it, and offers it for every block until then.
func avoidsADeadDataNode(l lake) {
	l.put("before")
	l.cluster.Must(l, "stopDataNode")
	l.want("before", []byte("before"))
	l.put("after")
	l.want("after", []byte("after"))
	l.wantNames("", "after", "before")
}

func TestInteropKerberos(t *testing.T) {
	c := hdfstest.Start(t, hdfstest.Options{Kerberos: true, Properties: small(map[string]string{
		"hadoop.rpc.protection": "privacy", "dfs.data.transfer.protection": "privacy", "dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding",
	})})
	const keytab, principal, krb5 = "security.kerberos.login.keytab", "security.kerberos.login.principal", "security.kerberos.krb5-conf.path"
	t.Run("conformance", func(t *testing.T) { conform(t, c, c.Settings()) })

	keys, err := os.ReadFile(c.Keytab)
	check(t, err)
	for name, settings := range map[string]map[string]string{
		"no Hadoop configuration": with(c.Settings(), "hadoop-conf-dir", ""),
		"references":              with(c.Settings(), keytab, "${file:"+c.Keytab+"}", krb5, "${file:"+c.Krb5Conf+"}", principal, "lake"),
		"base64":                  with(c.Settings(), keytab, base64.StdEncoding.EncodeToString(keys), principal, ""),
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t, c, settings)
			l.put("file")
			l.want("file", []byte("file"))
			c.Must(t, "expect", l.dir+"/file", "lake rw-r--r-- 1")
		})
	}

	stale := filepath.Join(t.TempDir(), "stale.keytab")
	others := krbkeytab.New()
	check(t, others.AddEntry("lake", "EXAMPLE.COM", "an old password", time.Now(), 1, etypeID.AES128_CTS_HMAC_SHA1_96))
	staleKeys, err := others.Marshal()
	check(t, errors.Join(err, os.WriteFile(stale, staleKeys, 0o600)))
	noKDC := "[libdefaults]\ndefault_realm = EXAMPLE.COM\n[realms]\nEXAMPLE.COM = {\nkdc = localhost:1\n}\n"
	t.Setenv("KRB5CCNAME", "FILE:"+filepath.Join(t.TempDir(), "cache"))
	for says, settings := range map[string]map[string]string{
		"has keys for lake@EXAMPLE.COM": with(c.Settings(), principal, "other"),
		"export the keytab again":       with(c.Settings(), keytab, stale),
		"no such file":                  with(c.Settings(), keytab, stale+".absent"),
		"no Kerberos KDC answers":       with(c.Settings(), krb5, noKDC),
		"does not know this service":    with(c.Settings(), "hadoop.dfs.namenode.kerberos.principal", "nn/_HOST@EXAMPLE.COM"),
		"refused the Kerberos ticket":   with(c.Settings(), "hadoop.dfs.namenode.kerberos.principal", "HTTP/_HOST@EXAMPLE.COM"),
		"no Kerberos ticket":            with(c.Settings(), keytab, "", principal, ""),
		"KRB5_CONFIG":                   with(c.Settings(), krb5, stale+".absent"),
	} {
		t.Run(says, func(t *testing.T) {
			wantFailure(t, errorOf(open(t, settings).List(t.Context(), store.ListRequest{Dir: c.Root + "/absent"})), says)
		})
	}

	t.Run("tickets outlast their ends", func(t *testing.T) {
		cache := filepath.Join(t.TempDir(), "cache")
		t.Setenv("KRB5CCNAME", cache)
		t.Setenv("KRB5_CONFIG", c.Krb5Conf)
		conf, err := os.ReadFile(c.Krb5Conf)
		check(t, err)
		byKeytab := newLake(t, c, with(c.Settings(), krb5, "[libdefaults]\nticket_lifetime = 4s\n"+string(conf)))
		byCache := newLake(t, c, map[string]string{"hadoop-conf-dir": c.ConfDir})
		byKeytab.put("first")
		end, err := c.Kinit(cache, 4*time.Second)
		check(t, err)
		byCache.put("first")

		time.Sleep(time.Until(end.Add(time.Second)))
		c.Fronts[0].HangUp()
		byKeytab.put("second")
		wantFailure(t, errorOf(byCache.Stat(t.Context(), byCache.path("first"))), "expired at", "run kinit")
		check(t, errorOf(c.Kinit(cache, time.Hour)))
		time.Sleep(time.Second) // A failed login stands for that long.
		byCache.put("second")
	})
}

func TestInteropFailover(t *testing.T) {
	c := hdfstest.Start(t, hdfstest.Options{Standby: true, Properties: small(nil)})
	active := 0
	failOver := func(t *testing.T) {
		if err := c.Do("failover"); err != nil {
			t.Error(err)
		}
		active = 1 - active
	}

	t.Run("a standby is not an empty folder", func(t *testing.T) {
		l := newLake(t, c, c.Settings())
		l.put("file")
		standby := "hdfs://" + c.Fronts[1].Address + l.dir
		wantFailure(t, errorOf(open(t, nil).List(t.Context(), store.ListRequest{Dir: standby})), "is a standby", "HADOOP_CONF_DIR")
		l.root = standby // The configuration knows its partner.
		l.wantNames("", "file")
	})
	t.Run("a reply is lost, and the other node takes over", func(t *testing.T) {
		l := newLake(t, c, c.Settings())
		content := randomBytes(13 << 20)
		for _, method := range []string{"create", "addBlock", "complete", "rename2"} {
			before := active
			c.Fronts[active].LoseReply(method, func() { failOver(t) })
			w, err := l.Create(t.Context(), l.path(method))
			check(t, err)
			for part := range slices.Chunk(content, 1<<20) {
				check(t, errorOf(w.Write(part)))
			}
			if check(t, w.Commit()); active == before {
				t.Errorf("%s was never called", method)
			}
			l.want(method, content)
		}
		l.wantNames("", "addBlock", "complete", "create", "rename2")
	})
	t.Run("racing writers never replace a file", func(t *testing.T) {
		l := newLake(t, c, c.Settings())
		const files, writers = 60, 4
		var winners [files]atomic.Int32
		var group sync.WaitGroup
		for writer := range int32(writers) {
			cfg, err := store.NewConfig(c.Settings())
			check(t, err)
			st := storetest.Open(t, cfg)
			group.Go(func() {
				for i := range files {
					if writer == 0 && i == files/3 {
						failOver(t)
					} else if writer == 0 && i == 2*files/3 {
						if err := c.Do("stopNameNode"); err != nil {
							t.Error(err)
						}
					}
					err := st.WriteFile(t.Context(), l.path(fmt.Sprint("snapshot-", i)), fmt.Append(nil, writer+1), store.IfAbsent)
					if err == nil && !winners[i].CompareAndSwap(0, writer+1) {
						t.Errorf("two writers published snapshot-%d", i)
					} else if err != nil && !errors.Is(err, store.ErrExists) {
						t.Error(err)
					}
				}
			})
		}
		group.Wait()
		for i := range files {
			data, err := l.ReadFile(t.Context(), l.path(fmt.Sprint("snapshot-", i)), 10)
			// A winner can be told ErrExists, as the echo of its own first attempt.
			if winner := winners[i].Load(); err != nil || len(data) != 1 || winner != 0 && string(data) != fmt.Sprint(winner) {
				t.Errorf("writer %d published snapshot-%d, which holds %q (%v)", winner, i, data, err)
			}
		}
	})
}
