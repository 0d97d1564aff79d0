package flussorphans

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/flusstest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakegcs"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakes3"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/runners"
)

// A healthy cluster leaves nothing behind but the manifests that it supersedes.
func TestRecordedClusterLosesOnlyItsStaleManifests(t *testing.T) {
	t.Parallel()
	w := worldOf(t, flusstest.Replay(t))
	var active []string
	w.Change(func(s *flusstest.State) { active = s.ManifestPaths() })
	var stale []string
	w.age()
	for _, file := range flusstest.Files(t, w.Root) {
		if strings.Contains(file, "/shared/") {
			flusstest.Date(t, ancient, file)
		} else if strings.HasSuffix(file, ".manifest") && !slices.Contains(active, file) {
			stale = append(stale, file)
		}
	}
	w.config.Tables = everything
	o := w.clean().wantGone(stale).wantLines(0, "action=skip_")
	if w.must(o.Err()); len(stale) == 0 || o.ScannedFiles != int64(len(flusstest.Recorded(t).Files)) {
		o.errorf("%d stale manifests among %d scanned files", len(stale), o.ScannedFiles)
	}
}

func TestObjectStores(t *testing.T) {
	t.Parallel()
	s3, gcs := fakes3.Start(t), fakegcs.Start(t)
	for _, c := range []struct {
		*storetest.Front
		upload func(t testing.TB, dir, root string)
	}{{&s3.Front, s3.Upload}, {&gcs.Front, gcs.Upload}} {
		w, garbage := littered(t)
		root := c.Root + "/fluss"
		c.upload(t, w.Root, root)
		w.Change(func(s *flusstest.State) {
			uri := strings.Replace(root, "s3:", "s3a:", 1)
			text, err := json.Marshal(s)
			w.must(err)
			w.must(json.Unmarshal([]byte(strings.NewReplacer("file://"+w.Root, uri, "file:"+w.Root, uri).Replace(string(text))), s))
		})
		w.config.Runner.Store = store.Config{OpsPerSecond: 1e6, Settings: map[string]string{}}
		for key, value := range c.Config.Settings {
			w.config.Runner.Store.Settings["client.fs."+strings.TrimPrefix(key, "fs.")] = value
		}
		o := w.clean().wantLines(len(garbage), "action=deleted *path="+root)
		w.must(o.Err())

		entries, err := store.ListAll(t.Context(), storetest.Open(t, c.Config), store.ListRequest{Dir: root, Recursive: true})
		w.must(err)
		remaining := garbage
		for _, entry := range entries {
			remaining = append(remaining, filepath.Join(w.Root, entry.Name))
		}
		if all := flusstest.Files(t, w.Root); !slices.Equal(slices.Sorted(slices.Values(remaining)), slices.Sorted(slices.Values(all))) {
			o.errorf("%s holds %d objects, want %d", root, len(entries), len(all)-len(garbage))
		}
	}
}

func TestOtherSchemesAreRefusedByName(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	orphan := withOrphan(w.CreateTable("shop", "t", logTable).Bucket(0))
	w.age()
	w.Configure("remote.data.dirs", "abfs://name:8020/fluss,remote/data")
	w.clean().wantGone(orphan).wantLines(2, "action=skip_root").wantStatus("abfs://name:8020/fluss", sweep.Refused)

	w.Configure("remote.data.dirs", "")
	w.Configure("remote.data.dir", "abfs://name:8020/fluss")
	if _, err := w.try(); err == nil || !strings.Contains(err.Error(), "abfs") {
		t.Errorf("got %v", err)
	}
}

// A slow machine only delays calls, so it cannot make this test fail.
func TestRateLimitHoldsJobWideForEveryVerb(t *testing.T) {
	t.Parallel()
	var runs sync.WaitGroup
	for _, c := range []struct {
		runner            string
		parallelism, rate int
	}{{runners.Direct, 1, 3}, {runners.Direct, 8, 3}, {runners.Prism, 8, 3}, {runners.Direct, 64, 0}} {
		w := newWorld(t)
		b := w.CreateTable("shop", "t", logTable).Bucket(0)
		b.CommitLog()
		orphans := b.UploadSegment(0).Files
		for i := 0; c.rate == 0 && i < 20; i++ {
			orphans = append(orphans, b.UploadSegment(0).Files...)
		}
		w.age()
		var (
			mu    sync.Mutex
			calls int
			verbs = map[storetest.Op]bool{}
		)
		rate, start := cmp.Or(c.rate, DefaultOpsPerSecond), time.Now()
		w.hookStore(func(call storetest.Call) error {
			mu.Lock()
			defer mu.Unlock()
			verbs[call.Op] = true
			burst := max(1, rate/10)
			if calls++; float64(calls-burst) > float64(rate)*time.Since(start).Seconds() {
				t.Errorf("%+v: call %d came after only %v", c, calls, time.Since(start))
			}
			return nil
		})
		w.config.Runner.Runner, w.config.Runner.Parallelism, w.config.Runner.Store.OpsPerSecond = c.runner, c.parallelism, c.rate
		runs.Go(func() {
			o, err := w.try()
			if o.wantGone(orphans); err != nil || !verbs[storetest.List] || !verbs[storetest.ReadFile] || !verbs[storetest.RemoveDir] {
				t.Errorf("%+v: got %v after the calls %v", c, err, verbs)
			}
		})
	}
	runs.Wait()
}

// At a hundred operations a second, a stat of each would take hours on a real cluster.
func TestKeptManifestsCostNoOperationEach(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	b := w.CreateTable("shop", "t", logTable).Bucket(0)
	for range 10 {
		b.CommitLog()
	}
	w.hookStore(func(call storetest.Call) error {
		if call.Op == storetest.Stat {
			t.Errorf("stat of %s", call.Path)
		}
		return nil
	})
	if o := w.clean(); o.KeptProtected != 9 {
		o.errorf("got %+v", o.Counts)
	}
}

func TestAuditLogHasSkipsAndNoPassword(t *testing.T) {
	onBothRunners(t, func(w *world) {
		const password = "correct horse"
		orphan := withOrphan(w.CreateTable("shop", "t", flusstest.Shape{Buckets: 2}).Bucket(0))
		withOrphan(w.CreateTable("shop", "excluded", logTable).Bucket(0))
		w.age()
		w.Behave(flusstest.Behaviour{User: "ann", Password: password})
		w.config.Runner.Store.Settings = map[string]string{
			"client.security.protocol": "SASL", "client.security.sasl.username": "ann", "client.security.sasl.password": password,
		}
		w.config.Tables.ExcludingTables, w.config.Runner.AuditLog = `shop\.ex.*`, w.t.TempDir()
		o := w.clean().wantGone(orphan).wantLines(0, password)
		log, err := os.ReadFile(o.AuditLog)
		w.must(err)
		for text, want := range map[string]int{password: 0, `"action":"deleted"`: 4, `"action":"skip_log_bucket"`: 1, "shop.t bucket 1: no_remote_manifest": 1} {
			if got := strings.Count(string(log), text); got != want {
				w.t.Errorf("the audit log has %q %d times, want %d:\n%s", text, got, want, log)
			}
		}
	})
}
