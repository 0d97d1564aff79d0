//go:build interop && unix

package maintain_test

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/internal/waits"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/upkeep"
	"github.com/lakedredge/dredge/pipelines/healthcheck"
)

const (
	// soakLength is the variable for how long the writers run, such as 30m.
	soakLength = "DREDGE_SOAK"

	rowsPerSecond, soakKeys = 20, 20
	// The bounds are what the writers, which commit every second, make in five minutes.
	mostLiveFiles, mostStoredFiles = 600, 5000
	// settledAfter is longer than any file waits for its commit.
	settledAfter = 4 * time.Minute
)

var soakTables = []string{"appended", "summed", "latest"}

// soak is a warehouse that Flink writes to while watches maintain it.
type soak struct {
	*lake
	length  time.Duration
	rows    int64
	log     *os.File
	scratch string
	// writing ends with the Flink job.
	writing context.Context
	// steady is the watch that is never killed.
	steady *process
}

// For a sixth of the time the only watch is killed again and again. Then a steady one
// starts, and the one that is killed is its rival. With -artifacts, their log is kept.
func TestInteropSoakBesideFlinkWriters(t *testing.T) {
	s := &soak{lake: newLake(t), length: must(time.ParseDuration(cmp.Or(os.Getenv(soakLength), "12s"))), scratch: t.TempDir()}
	s.rows, s.log = int64(s.length.Seconds())*rowsPerSecond, must(os.Create(t.ArtifactDir()+"/watches.log"))
	defer s.wantQuietLog()
	write := s.createTables()

	var helpers sync.WaitGroup
	defer helpers.Wait()
	writing, endWriting := context.WithCancel(t.Context())
	defer endWriting()
	s.writing = writing
	written := make(chan error, 1)
	go func() {
		defer endWriting()
		written <- write()
	}()
	for waiting := true; waiting; { // Flink takes a while to start.
		waiting = liveFiles(s.path("appended")) == 0 && s.pause(time.Second)
	}
	ok(os.WriteFile(s.Tables.Warehouse+flakyFile, nil, 0o644))
	helpers.Go(s.killWatches)
	helpers.Go(s.makeOrphans)
	_ = waits.Sleep(writing, s.length/6)
	s.steady = s.spawn(s.log, s.scratch, 0)
	s.steady.until("the steady watch has looked at a table", func() bool { return s.steady.metric("looks_total") > 0 })
	helpers.Go(s.makeOutages)
	helpers.Go(s.createAndDropTables)
	s.wantBoundedAndFlat(s.sample())

	// The job may not restart, so any failure of a writer ends it.
	if err := <-written; err != nil {
		t.Fatal(err)
	}
	helpers.Wait()
	ok(os.Remove(s.Tables.Warehouse + flakyFile))
	s.wantSteadyToRecover()
	report := s.run()
	for _, name := range soakTables {
		want(t, report, name, upkeep.Healthy)
	}
	ok(must(healthcheck.Run(t.Context(), healthcheck.Config{Tables: s.Tables})).Err())
	s.wantRows()
}

func (s *soak) path(name string) string { return s.Tables.Warehouse + "/db.db/" + name }

// pause sleeps for a random time, and reports whether the writers still run.
func (s *soak) pause(longest time.Duration) bool {
	return waits.Sleep(s.writing, rand.N(longest)) == nil
}

// await is for the helpers' goroutines, which may not end the test.
func (s *soak) await(what string, condition func() bool) {
	for ctx := storetest.UntilTimeout(s.t); !condition(); {
		if waits.Sleep(ctx, 250*time.Millisecond) != nil {
			s.t.Errorf("waited in vain until %s", what)
			return
		}
	}
}

// createTables returns the job that writes them. In latest, the odd ids replace each other.
func (s *soak) createTables() (write func() error) {
	sql := flinkSQL(s.t, s.Tables.Warehouse)
	const common, keyed = "write-only=true snapshot.time-retained=10s ", "(k BIGINT, v BIGINT, PRIMARY KEY (k) NOT ENFORCED) "
	ok(sql("CREATE TABLE appended (k BIGINT, v BIGINT) %s", withClause(common)))
	ok(sql("CREATE TABLE summed %s", keyed+withClause(common+"bucket=2 merge-engine=aggregation fields.v.aggregate-function=sum")))
	ok(sql("CREATE TABLE latest %s", keyed+withClause(common+"bucket=1 deletion-vectors.enabled=true")))
	ok(sql("CREATE TEMPORARY TABLE source (id BIGINT) %s", withClause(fmt.Sprintf(
		"connector=datagen rows-per-second=%d fields.id.kind=sequence fields.id.start=0 fields.id.end=%d", rowsPerSecond, s.rows-1))))
	return func() error {
		return sql(`EXECUTE STATEMENT SET BEGIN INSERT INTO appended SELECT id, id FROM source;
			INSERT INTO summed SELECT MOD(id, %d), CAST(1 AS BIGINT) FROM source;
			INSERT INTO latest SELECT IF(MOD(id, 2) = 0, id, CAST(MOD(id, %[1]d) AS BIGINT)), id FROM source; END`, soakKeys)
	}
}

// wantRows has Java read the three tables. A row that is lost or doubled changes a sum.
func (s *soak) wantRows() {
	values := map[string][]int64{"summed": slices.Repeat([]int64{s.rows / soakKeys}, soakKeys)}
	for id := range s.rows {
		if values["appended"] = append(values["appended"], id); id%2 == 0 || id >= s.rows-soakKeys {
			values["latest"] = append(values["latest"], id)
		}
	}
	java := oracle.Java(s.t, oracle.Paimon2)
	for name, want := range values {
		if got := must(java.IDs(oracle.Table{Path: s.path(name)}, "v")); !slices.Equal(got, want) {
			s.t.Errorf("Java reads %d rows from %s, which are not the %d that were written", len(got), name, len(want))
		}
	}
	s.t.Logf("%d rows were written to each table", s.rows)
}

// killWatches kills one watch after another, by turns at a random change and at a random time.
func (s *soak) killWatches() {
	kills := 0
	for ; s.writing.Err() == nil; kills++ {
		diesAt, lifetime := 0, rand.N(min(s.length/3, 30*time.Second))
		if kills%2 == 0 {
			diesAt, lifetime = 1+rand.IntN(1<<(1+rand.IntN(8))), time.Minute
		}
		p := s.spawn(s.log, s.scratch, diesAt)
		life, end := context.WithTimeout(s.writing, lifetime)
		context.AfterFunc(life, func() { _ = p.Process.Kill() }) // It may be dead already.
		if _ = p.Wait(); p.ProcessState.Exited() {
			s.t.Errorf("a watch ended by itself, with %v", p.ProcessState)
		}
		end()
	}
	s.t.Logf("%d watches were killed", kills)
}

// makeOutages lets each last at least until the steady watch says that it has met it.
func (s *soak) makeOutages() {
	outages := 0
	for ; s.pause(min(s.length/2, 2*time.Minute)) || outages == 0; outages++ {
		s.await("the watch can list", func() bool { return s.steady.metric("listing_failing") == 0 })
		ok(os.WriteFile(s.Tables.Warehouse+outageFile, nil, 0o644))
		s.await("the watch meets the outage", func() bool { return s.steady.metric("listing_failing") == 1 })
		s.pause(min(s.length/10, 15*time.Second))
		ok(os.Remove(s.Tables.Warehouse + outageFile))
	}
	s.t.Logf("the store had %d outages", outages)
}

// createAndDropTables by turns waits for a table to be compacted, and deletes one whenever it likes.
func (s *soak) createAndDropTables() {
	aside, created := newLake(s.t), 0
	for ; s.writing.Err() == nil || created == 0; created++ {
		// It is written elsewhere, since its writer does not expect an expiry.
		name := fmt.Sprint("brief", created)
		brief, ids := aside.needy(name, keepsOne...)
		ok(os.Rename(brief.Root(), s.path(name)))
		if created%2 == 0 {
			s.await(name+" is compacted", func() bool { return liveFiles(s.path(name)) == 1 })
			ok(os.Rename(s.path(name), brief.Root()))
			wantRows(s.t, appendtest.Create(s.t, aside.store, brief.Root()), ids)
		} else {
			s.pause(6 * time.Second)
			s.await(name+" is dropped", func() bool { return os.RemoveAll(s.path(name)) == nil })
		}
		s.pause(20 * time.Second)
	}
	s.t.Logf("%d tables were created and dropped", created)
}

// makeOrphans plants some. It also makes all settled files look old, so that orphan removal
// takes what the kills leave, and so that only a reference keeps the others.
func (s *soak) makeOrphans() {
	for more := true; more; more = s.pause(time.Minute) {
		orphan := s.path("appended") + "/bucket-0/data-" + uuid.NewString() + "-0.parquet"
		ok(os.WriteFile(orphan, nil, 0o644))
		ok(paimontest.SetAge(orphan, old))
		for _, path := range s.storedFiles() {
			if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > settledAfter && time.Since(info.ModTime()) < old {
				_ = paimontest.SetAge(path, old) // It may have expired since.
			}
		}
	}
}

func (s *soak) storedFiles() (paths []string) {
	for _, name := range soakTables {
		ok(filepath.WalkDir(s.path(name), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				paths = append(paths, path)
			}
			return nil
		}))
	}
	return paths
}

// liveFiles is 0 if the snapshot expires while it is read.
func liveFiles(path string) (files int) {
	t := table.Open(store.Local(), path)
	snapshot, err := t.LatestSnapshot(context.Background())
	if err == nil {
		_, err = t.LiveEntries(context.Background(), snapshot, table.Filter{}, func(paimon.Entry) error {
			files++
			return nil
		})
	}
	if err != nil {
		return 0
	}
	return files
}

// flatSeries are the steady watch's, each with the rise that is taken for noise.
var flatSeries = map[string]float64{
	"process_resident_memory_bytes": 20e6, "go_memstats_heap_alloc_bytes": 3e6, "go_goroutines": 5, "process_open_fds": 5,
}

// sample returns each measure's values while the writers run.
func (s *soak) sample() map[string][]float64 {
	samples := map[string][]float64{}
	for more := true; more; more = waits.Sleep(s.writing, 2*time.Second) == nil {
		for name := range flatSeries {
			samples[name] = append(samples[name], s.steady.series(name))
		}
		live := 0
		for _, name := range soakTables {
			live = max(live, liveFiles(s.path(name)))
		}
		samples["live files"] = append(samples["live files"], float64(live))
		samples["stored files"] = append(samples["stored files"], float64(len(s.storedFiles())))
	}
	return samples
}

// wantBoundedAndFlat compares the least values of the second and the last fifth. Those rise
// with a leak, and not with the work that happens to be under way on a busy machine.
func (s *soak) wantBoundedAndFlat(samples map[string][]float64) {
	for _, name := range slices.Sorted(maps.Keys(samples)) {
		var least, medians []float64
		for part := range slices.Chunk(samples[name], (len(samples[name])+4)/5) {
			least, medians = append(least, slices.Min(part)), append(medians, slices.Sorted(slices.Values(part))[len(part)/2])
		}
		most := slices.Max(samples[name])
		s.t.Logf("%s: in each fifth at least %.0f, with the medians %.0f; at most %.0f", name, least, medians, most)
		switch noise, flat := flatSeries[name]; {
		case flat && most == 0:
			s.t.Errorf("the watch does not report %s", name)
		case flat && s.length >= 10*time.Minute && least[len(least)-1] > least[1]+noise:
			s.t.Errorf("%s has grown", name)
		case name == "live files" && most > mostLiveFiles, name == "stored files" && most > mostStoredFiles:
			s.t.Errorf("there were too many %s", name)
		}
	}
}

// wantSteadyToRecover requires that it forgets the dropped tables and finishes the others by itself.
func (s *soak) wantSteadyToRecover() {
	// A job that was under way may have written into the folder of a dropped table.
	s.await("the steady watch has only the written tables, and they are healthy", func() bool {
		for _, path := range must(filepath.Glob(s.path("brief*"))) {
			s.t.Logf("%s came back with %q", filepath.Base(path), must(fs.Glob(os.DirFS(path), "*/*")))
			_ = os.RemoveAll(path) // The next round tries again.
		}
		return !slices.ContainsFunc(upkeep.States(), func(state upkeep.State) bool {
			return s.steady.metric(fmt.Sprintf("tables{state=%q}", state)) != map[upkeep.State]float64{upkeep.Healthy: float64(len(soakTables))}[state]
		})
	})
	for _, work := range []string{"commits", "merged_files", "expired_snapshots", "orphan_files"} {
		done := s.steady.metric("maintain_" + work + "_total")
		if s.t.Logf("the steady watch's %s: %.0f", work, done); done == 0 && s.length >= 10*time.Minute {
			s.t.Errorf("the steady watch has no %s", work)
		}
	}
	if ok(s.steady.Process.Signal(syscall.SIGTERM)); s.steady.Wait() != nil {
		s.t.Errorf("the steady watch ends with %v", s.steady.ProcessState)
	}
}

// wantQuietLog requires that no watch took a kill, a fault of the store or its rival for damage.
func (s *soak) wantQuietLog() {
	ok(s.log.Close())
	for line := range strings.Lines(string(must(os.ReadFile(s.log.Name())))) {
		if strings.Contains(line, "panic") || strings.Contains(line, "is damaged") && !strings.Contains(line, "db.brief") {
			s.t.Errorf("a watch logged: %s", line)
		}
	}
}
