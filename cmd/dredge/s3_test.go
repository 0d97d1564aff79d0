package main

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakedredge/dredge/cmd/dredge/internal/demo"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakes3"
	"github.com/lakedredge/dredge/io/audit"
	"github.com/lakedredge/dredge/io/journal"
	"github.com/lakedredge/dredge/io/store"
)

// s3Lake is the sample warehouse in a versioned bucket.
type s3Lake struct {
	*fakes3.Server
	t     *testing.T
	store store.Store
}

func newS3Lake(t *testing.T) s3Lake {
	server := fakes3.Start(t)
	server.SetRecovery(store.Recovery{Kind: store.RecoveryVersioning})
	server.Upload(t, newSample(t).dir, server.Root+"/wh")
	return s3Lake{server, t, storetest.Open(t, server.Config)}
}

// conf returns the flags that reach the bucket, with further settings.
func (l s3Lake) conf(more ...string) (flags []string) {
	for _, setting := range append([]string{"s3.endpoint=" + l.URL, "s3.path.style.access=true"}, more...) {
		flags = append(flags, "--catalog_conf", setting)
	}
	return flags
}

func (l s3Lake) names() (names []string) {
	entries, err := store.ListAll(l.t.Context(), l.store, store.ListRequest{Dir: l.Root, Recursive: true})
	if err != nil {
		l.t.Fatal(err)
	}
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names
}

func TestAPlantedSecretAppearsNowhere(t *testing.T) {
	const secret, core = "Zq8/planted+S3cret=", "S3cret"
	l, dir := newS3Lake(t), t.TempDir()
	keys := []string{"s3.access-key=id" + secret, "s3.secret-key=" + secret, "s3.session.token=token" + secret}
	conf := l.conf(append(keys, "jdbc.password="+secret, "mystery=odd"+secret)...)
	shop := slices.Concat([]string{"--warehouse", l.Root + "/wh", "--database", "shop"}, conf)
	written := map[string]string{}
	dredge := func(code int, flags []string, line string) invocation {
		t.Helper()
		got := spawn(t, "DREDGE_DEBUG=1", append(strings.Fields(line), flags...)...).want(t, code)
		written["the output of "+line] = got.stdout + got.stderr
		return got
	}
	// A careless server quotes the request in its errors.
	deny := func(kind storetest.RequestKind, part string) {
		l.Inject(func(req storetest.Request) *storetest.Fault {
			if req.Kind != kind || !strings.Contains(req.Path, part) {
				return nil
			}
			return &storetest.Fault{Status: http.StatusForbidden, Message: "no: " + secret + " " + req.HTTP.Header.Get("X-Amz-Security-Token")}
		})
	}

	deny(storetest.ListRequest, "customers/branch")
	dredge(exitPartial, shop, "remove_orphan_files --table_conf mystery="+core+" --plan "+dir+"/plan --audit_log "+dir+" --runner prism --output json")
	deny(storetest.DeleteRequest, "/manifest/")
	log := dredge(exitPartial, conf, "apply "+dir+"/plan --audit_log "+l.Root+"/logs/ --output json").applied(t).AuditLog
	deny(storetest.CopyRequest, "")
	dredge(exitFailed, conf, "undo "+log+" --audit_log "+dir)
	deny(storetest.WriteRequest, "/snapshot/")
	dredge(exitFailed, shop, "compact --table orders --commit_guard conditional --audit_log "+dir+" --output json")
	deny(storetest.ReadRequest, "/manifest/")
	dredge(exitFailed, shop, "expire_snapshots --retain_max 1 --retain_min 1 --audit_log "+dir+" --output json")
	l.Inject(nil)

	notADatabase := httptest.NewUnstartedServer(nil)
	notADatabase.Config.ReadTimeout = time.Millisecond
	notADatabase.Start()
	defer notADatabase.Close()
	for _, scheme := range []string{"postgresql", "mysql"} {
		uri := fmt.Sprintf("uri=jdbc:%s://%s/lake?user=ann&password=%s", scheme, notADatabase.Listener.Addr(), url.QueryEscape(secret))
		dredge(exitFailed, append(shop, "--catalog_conf", uri), "remove_orphan_files --catalog_conf metastore=jdbc --catalog_conf catalog-key="+scheme).want(t, exitFailed, "the JDBC catalog")
	}
	dredge(exitUsage, append(shop, "--catalog_conf", "s3.secret-key:"+secret[:len(secret)-1]), "remove_orphan_files")

	maps.Copy(written, filesUnder(t, dir))
	for _, name := range l.names() {
		data, err := l.store.ReadFile(t.Context(), l.Root+"/"+name, 1<<20)
		if written[name] = string(data); err != nil {
			t.Fatal(err)
		}
	}
	for _, where := range []string{dir + "/plan", strings.TrimPrefix(log, l.Root+"/")} {
		if !strings.Contains(written[where], "no: ***") {
			t.Errorf("%s does not have the server's error, so the search proves nothing:\n%s", where, written[where])
		}
	}
	for where, text := range written {
		for _, form := range []string{core, base64.StdEncoding.EncodeToString([]byte(secret))} {
			if at := strings.Index(text, form); at >= 0 {
				t.Errorf("the secret is in %s: %q", where, text[max(at-200, 0):at+len(form)])
			}
		}
	}
}

// The files hold the endpoint and references to the keys, so the later commands have no flag.
func TestAKilledRunIsResumedAndUndoneAndTheTotalsAddUp(t *testing.T) {
	const planted, killAt = 600, 300
	l, plan := newS3Lake(t), filepath.Join(t.TempDir(), "plan")
	for i := range planted {
		l.Put(t, fmt.Sprintf("%s/wh/shop.db/orders/manifest/manifest-00000000-0000-4000-8000-000000000000-%d", l.Root, i), []byte("x"), time.Now().Add(-demo.Age))
	}
	before := l.names()
	t.Setenv("LAKE_KEY", "fakes3-key")
	invoke(t.Context(), append([]string{"remove_orphan_files", "--warehouse", l.Root + "/wh", "--all_databases", "--plan", plan},
		l.conf("s3.access-key=${env:LAKE_KEY}", "s3.secret-key=${env:LAKE_KEY}")...)...).want(t, exitDone)

	child := commandIn(t, "apply", plan, "--parallelism", "1")
	var deletes atomic.Int64
	halfway, killed := make(chan struct{}), make(chan struct{})
	l.Inject(func(req storetest.Request) *storetest.Fault {
		if req.Kind != storetest.DeleteRequest || deletes.Add(1) < killAt {
			return nil
		}
		close(halfway)
		<-killed
		return &storetest.Fault{}
	})
	exited := start(t, child)
	select {
	case <-halfway:
	case <-exited:
		t.Fatal("the run ended before it was killed")
	}
	_ = child.Process.Kill() // It may only fail if the process has ended.
	<-exited
	l.Inject(nil)
	close(killed)

	logs, _ := filepath.Glob(plan + ".*.log")
	first := summarize(t, l.store, logs[0])
	if gone := len(before) - len(l.names()); first.DeletedFiles != int64(gone) || gone == 0 || gone > killAt {
		t.Errorf("the killed run's log shows %d deleted files, and %d are gone", first.DeletedFiles, gone)
	}
	second := invoke(t.Context(), "apply", plan, "--output", "json").want(t, exitDone).applied(t)
	if first.DeletedFiles+second.DeletedFiles != planted+sampleOrphans || first.DeletedBytes+second.DeletedBytes != second.PlannedBytes {
		t.Errorf("deleted %+v, and then %+v", first.Counts, second)
	}
	for _, log := range []string{logs[0], second.AuditLog} {
		invoke(t.Context(), "undo", log).want(t, exitDone)
	}
	if !slices.Equal(l.names(), before) {
		t.Errorf("%d of %d objects are there after the undo", len(l.names()), len(before))
	}
}

func commandIn(t *testing.T, args ...string) *exec.Cmd {
	binary, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	child := exec.CommandContext(t.Context(), binary, args...)
	child.Env = append(os.Environ(), actAsCommand+"=1", "TMPDIR="+t.TempDir()) // A killed run leaves its scratch folder.
	return child
}

func start(t *testing.T, child *exec.Cmd) <-chan struct{} {
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = child.Wait() // Its ProcessState says how it ended.
		close(exited)
	}()
	return exited
}

func summarize(t *testing.T, st store.Store, log string) audit.Summary {
	summary, err := audit.Summarize(t.Context(), st, journal.Open(st, log), audit.Query{MaxFiles: 1})
	if err != nil {
		t.Fatal(err)
	}
	return summary
}
