//go:build interop && linux

package hivetest_test

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/hivetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest/seaweed"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/compact"
)

// commitsOfEach is the least that dredge and Java each make. A pair takes most of a
// second, so DREDGE_HIVE_RACE=200 gives the long run.
var commitsOfEach = must(strconv.Atoi(cmp.Or(os.Getenv("DREDGE_HIVE_RACE"), "20")))

var snapshotKey = regexp.MustCompile(`/snapshot/snapshot-\d+$`)

// worstMoment passes requests on to S3, and only delays them. Each snapshot of ours waits
// until Java has either asked again for the lock, or found that name free. In that case
// Java's copy waits until ours is in place.
func worstMoment(t *testing.T, s3 string, javasPolls *atomic.Int64) (endpoint string) {
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(s3)))
	var ours, javas sync.Map // By path. Ours is true once it is in place.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path, polls := r.URL.Path, javasPolls.Load()
		switch {
		case r.Method != http.MethodPut || !snapshotKey.MatchString(path):
		case r.Header.Get("X-Amz-Copy-Source") == "":
			ours.Store(path, false)
			defer ours.Store(path, true)
			waitAWhile(func() bool { _, came := javas.Load(path); return came || javasPolls.Load() > polls })
		default:
			javas.Store(path, true)
			waitAWhile(func() bool { inPlace, came := ours.Load(path); return !came || inPlace.(bool) })
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func waitAWhile(happened func() bool) {
	for deadline := time.Now().Add(10 * time.Second); !happened() && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
}

// race compacts a table on S3 while Java appends to it under Hive's lock. It ends once both
// have made their commits, or one of ours has been overwritten, and returns those that were.
func (m metastore) race(t *testing.T, s3 *seaweed.Server, name string, change func(*compact.Config)) (overwritten []int64) {
	var javasPolls atomic.Int64
	storage := s3.Config
	storage.Settings = hivetest.With(storage.Settings, "s3.endpoint", worstMoment(t, s3.URL, &javasPolls), "s3.endpoint.region", "us-east-1")
	settings := []string{"location-in-properties", "true", "lock-check-max-sleep", "40 ms"}
	for key, value := range storage.Settings {
		settings = append(settings, key, value)
	}
	s := m.site(t, s3.Root+"/w", settings...)
	javasURI := hivetest.Relay(t, m.uri, "check_lock", func() bool { javasPolls.Add(1); return true })
	s.Paimon = m.jvm.Paimon(t, hivetest.With(s.settings, "warehouse", s.root, "uri", javasURI))
	s.Create("race."+name, "write-only", "true", "manifest.merge-min-count", "8", "commit.max-retries", "1000", "commit.max-retry-wait", "20 ms")
	s.Write("race."+name, "x", 0)
	config := s.compaction("race." + name)
	config.Runner.Store = storage
	delete(config.Tables.Settings, "lock.enabled") // It is the default here.
	change(&config)

	var (
		stop    atomic.Bool
		writer  sync.WaitGroup
		written = []int64{0}
		ours    []int64
	)
	defer writer.Wait()
	defer stop.Store(true)
	writer.Go(func() {
		for !stop.Load() || len(overwritten) == 0 && !t.Failed() && len(written) < commitsOfEach {
			if err := s.TryWrite("race."+name, "x", int64(len(written))); err != nil {
				t.Error(err)
				return
			}
			written = append(written, int64(len(written)))
		}
	})
	history := table.Open(storetest.Open(t, s3.Config), s.root+"/race.db/"+name)
	isJavas := func(id int64) bool { return must(history.Snapshot(t.Context(), id)).CommitKind != paimon.CommitCompact }
	for len(ours) < commitsOfEach && !t.Failed() && !slices.ContainsFunc(ours[max(0, len(ours)-2):], isJavas) {
		for _, task := range must(compact.Run(t.Context(), config)).Tables[0].Tasks {
			switch task.Status {
			case compaction.Committed:
				ours = append(ours, task.SnapshotID)
			case compaction.Failed:
				t.Errorf("a task failed: %+v", task)
			}
		}
	}
	overwritten = slices.DeleteFunc(slices.Clone(ours), func(id int64) bool { return !isJavas(id) })
	stop.Store(true)
	writer.Wait()
	t.Logf("%d commits of ours raced %d of Java's", len(ours), len(written))
	if len(overwritten) == 0 {
		want(t, "snapshots", len(must(history.SnapshotIDs(t.Context()))), len(ours)+len(written))
		want(t, "rows", s.IDs("race."+name), written)
	}
	want(t, "locks left", s.Locks(), "[]")
	return overwritten
}

func (m metastore) raceWithLock(t *testing.T, s3 *seaweed.Server) {
	want(t, "our snapshots that Java overwrote", m.race(t, s3, "locked", func(*compact.Config) {}), "[]")
}

func (m metastore) raceWithoutLock(t *testing.T, s3 *seaweed.Server) {
	overwritten := m.race(t, s3, "unlocked", func(config *compact.Config) {
		config.Guard.Kind, config.Tables.Settings["lock.enabled"] = commit.Conditional, "false"
	})
	if len(overwritten) == 0 {
		t.Error("nothing was lost, so the race shows nothing of the lock")
	}
}
