//go:build interop && unix

package maintain_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/internal/waits"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/upkeep"
	"github.com/lakedredge/dredge/pipelines/maintain"
)

const (
	// soakLength is the variable for how long the writers run, such as 30m.
	soakLength = "DREDGE_SOAK"
	// soakWarehouse makes the test binary a watch, which the soak can kill.
	soakWarehouse = "DREDGE_SOAK_WAREHOUSE"
	// While a warehouse has these files, its store fails: always, or at random.
	outageFile, flakyFile = "/outage", "/flaky"

	rowsPerSecond, soakKeys = 50, 100
	// mostLiveFiles is a few minutes of commits, which come every second.
	mostLiveFiles = 200
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// TestInteropSoakWatch is the soak's other process. It serves at the listener that it inherits.
func TestInteropSoakWatch(t *testing.T) {
	warehouse := os.Getenv(soakWarehouse)
	if warehouse == "" {
		t.Skip("the soak starts it")
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
	l := &lake{t: t}
	l.Tables, l.Listener = catalog.Selection{Warehouse: warehouse, AllDatabases: true}, must(net.FileListener(os.NewFile(3, "listener")))
	l.configure("watch: {look_every: 500ms, idle_look_every: 2s, list_every: 1s}\ndefaults: {check_every: 20s, orphan_removal_every: 20s}")
	var listed atomic.Bool
	l.Runner.Store = storetest.Config(t, func(call storetest.Call) error {
		switch chance := rand.IntN(1000); {
		case !strings.HasPrefix(call.Path, warehouse):
		case !listed.Load(): // A watch that cannot list its tables at the start ends.
			listed.Store(strings.Contains(call.Path, "db.db/"))
		case exists(warehouse + outageFile):
			return store.ErrUnavailable
		case chance < 10 && exists(warehouse+flakyFile):
			return []error{store.ErrUnavailable, storetest.LostReply(store.ErrUnavailable), storetest.ErrInjected}[chance/4]
		}
		return nil
	})
	l.Runner.Store.RetryDelay = 5 * time.Millisecond
	ctx, stop := signal.NotifyContext(t.Context(), syscall.SIGTERM)
	defer stop()
	must(maintain.Watch(ctx, l.Config))
}

// process is a watch that runs by itself.
type process struct {
	*exec.Cmd
	watch
}

func (l *lake) spawn(log *os.File, scratch string) *process {
	listener := must(net.Listen("tcp", "127.0.0.1:0")).(*net.TCPListener)
	socket := must(listener.File())
	p := &process{Cmd: exec.CommandContext(l.t.Context(), must(os.Executable()), "-test.run=^TestInteropSoakWatch$")}
	p.watch = watch{t: l.t, url: "http://" + listener.Addr().String(), stop: func() upkeep.Report { return upkeep.Report{} }}
	p.Env, p.ExtraFiles, p.Stdout, p.Stderr = append(os.Environ(), soakWarehouse+"="+l.Tables.Warehouse, "TMPDIR="+scratch), []*os.File{socket}, log, log
	ok(errors.Join(p.Start(), socket.Close(), listener.Close()))
	return p
}

// liveFiles is 0 if the snapshot expires while it is read.
func liveFiles(path string) (files int) {
	t := table.Open(store.Local(), path)
	if snapshot, err := t.LatestSnapshot(context.Background()); err == nil {
		_, _ = t.LiveEntries(context.Background(), snapshot, table.Filter{}, func(paimon.Entry) error {
			files++
			return nil
		})
	}
	return files
}

// For a sixth of the time the only watch is killed again and again. Then a steady one
// starts, and the one that is killed is its rival.
func TestInteropSoakBesideFlinkWriters(t *testing.T) {
	length, l := must(time.ParseDuration(cmp.Or(os.Getenv(soakLength), "10s"))), newLake(t)
	warehouse, rows := l.Tables.Warehouse, int64(length.Seconds())*rowsPerSecond/soakKeys*soakKeys
	sql, log, scratch := flinkSQL(t, warehouse), must(os.Create(t.TempDir()+"/log")), t.TempDir()
	const common, keyed = "write-only=true snapshot.time-retained=10s ", "(k BIGINT, v BIGINT, PRIMARY KEY (k) NOT ENFORCED) "
	ok(sql("CREATE TABLE appended (k BIGINT, v BIGINT) %s", withClause(common)))
	ok(sql("CREATE TABLE summed %s", keyed+withClause(common+"bucket=2 merge-engine=aggregation fields.v.aggregate-function=sum")))
	ok(sql("CREATE TABLE latest %s", keyed+withClause(common+"bucket=1 deletion-vectors.enabled=true")))
	ok(sql("CREATE TEMPORARY TABLE source (id BIGINT) %s", withClause(fmt.Sprintf(
		"connector=datagen rows-per-second=%d fields.id.kind=sequence fields.id.start=0 fields.id.end=%d", rowsPerSecond, rows-1))))
	written := []string{warehouse + "/db.db/appended", warehouse + "/db.db/summed", warehouse + "/db.db/latest"}

	writing, endWriting := context.WithCancel(t.Context())
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer endWriting()
	pause := func(longest time.Duration) bool { return waits.Sleep(writing, rand.N(longest)) == nil }
	var writerErr error
	go func() {
		defer endWriting()
		writerErr = sql(`EXECUTE STATEMENT SET BEGIN INSERT INTO appended SELECT id, id FROM source;
			INSERT INTO summed SELECT MOD(id, %d), CAST(1 AS BIGINT) FROM source; INSERT INTO latest SELECT MOD(id, %[1]d), id FROM source; END`, soakKeys)
	}()
	for liveFiles(written[0]) == 0 && writing.Err() == nil {
		pause(time.Second) // Flink takes a while to start.
	}
	var kills, outages, created int
	helpers.Go(func() {
		for ; writing.Err() == nil; kills++ {
			p := l.spawn(log, scratch)
			pause([]time.Duration{time.Second, min(length/3, 30*time.Second)}[kills%2])
			if _ = p.Process.Kill(); p.Wait() == nil || p.ProcessState.Exited() {
				t.Errorf("a watch ended by itself, with %v", p.ProcessState)
			}
		}
	})
	helpers.Go(func() {
		ok(os.WriteFile(warehouse+flakyFile, nil, 0o644))
		for ; pause(min(length/2, time.Minute)); outages++ {
			ok(os.WriteFile(warehouse+outageFile, nil, 0o644))
			pause(min(length/10, 15*time.Second))
			ok(os.Remove(warehouse + outageFile))
		}
		ok(os.Remove(warehouse + flakyFile))
	})
	helpers.Go(func() {
		for ; writing.Err() == nil; created++ {
			brief, _ := l.needy(fmt.Sprint("brief", created), keepsOne...)
			pause(min(length/3, 20*time.Second))
			// A compaction may go on writing into the folder, so it is moved away first.
			ok(os.Rename(brief.Root(), fmt.Sprint(scratch, "/dropped", created)))
		}
	})

	_ = waits.Sleep(writing, length/6)
	steady := l.spawn(log, scratch)
	var memory, goroutines, live, stored []float64
	for waits.Sleep(writing, time.Second) == nil {
		memory, goroutines = append(memory, steady.series("process_resident_memory_bytes")/1e6), append(goroutines, steady.series("go_goroutines"))
		live = append(live, float64(max(liveFiles(written[0]), liveFiles(written[1]), liveFiles(written[2]))))
		stored = append(stored, float64(len(must(filepath.Glob(warehouse+"/db.db/*/snapshot/snapshot-*")))))
	}
	if helpers.Wait(); writerErr != nil {
		t.Fatal(writerErr)
	}
	steady.until("the tables are compact", func() bool { return max(liveFiles(written[0]), liveFiles(written[1]), liveFiles(written[2])) <= 12 })
	commits := steady.metric("maintain_commits_total")
	if ok(steady.Process.Signal(syscall.SIGTERM)); steady.Wait() != nil {
		t.Errorf("the steady watch ends with %v", steady.ProcessState)
	}
	report := l.run()
	for _, name := range []string{"appended", "summed", "latest"} {
		want(t, report, name, upkeep.Healthy)
	}
	wantSoakRows(t, written, rows)

	logs := string(must(os.ReadFile(log.Name())))
	t.Logf("%v: %d rows, %d kills, %d outages, %d tables created and dropped, %v commits by the steady watch", length, rows, kills, outages, created, commits)
	for line := range strings.Lines(logs) {
		if strings.Contains(line, "panic") || strings.Contains(line, "is damaged") && !strings.Contains(line, "db.brief") {
			t.Errorf("a watch logged: %s", line)
		}
	}
	if len(live) > 0 && slices.Max(live) > mostLiveFiles {
		t.Errorf("a table had %v live files", slices.Max(live))
	}
	for name, samples := range map[string][]float64{"resident MB": memory, "goroutines": goroutines, "live files": live, "snapshots": stored} {
		var fifths []float64
		for part := range slices.Chunk(samples, len(samples)/5+1) {
			fifths = append(fifths, slices.Sorted(slices.Values(part))[len(part)/2])
		}
		t.Logf("%s, the median of each fifth: %.0f", name, fifths)
		if length >= 10*time.Minute && fifths[4] > 1.3*fifths[1]+20 {
			t.Errorf("%s have grown", name)
		}
	}
}

// wantSoakRows has Java read the three tables. A row that is lost or doubled changes a sum.
func wantSoakRows(t *testing.T, paths []string, rows int64) {
	var appended, summed, latest []int64
	for id := range rows {
		if appended = append(appended, id); id >= rows-soakKeys {
			summed, latest = append(summed, rows/soakKeys), append(latest, id)
		}
	}
	for i, want := range [][]int64{appended, summed, latest} {
		if got := must(oracle.Java(t, oracle.Paimon2).IDs(oracle.Table{Path: paths[i]}, "v")); !slices.Equal(got, want) {
			t.Errorf("Java reads %d rows from %s, which are not the %d that were written", len(got), paths[i], len(want))
		}
	}
}
