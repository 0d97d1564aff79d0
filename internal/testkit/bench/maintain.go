package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/bench/bucket"
	"github.com/lakedredge/dredge/io/store"
)

// What a watch of a large warehouse may cost.
const mostWatchBytes, mostRequestsPerLook = 400e6, 3

// maintainBenchmark watches a warehouse on a disk while some of its tables are written to,
// and then an idle one in an S3 server that counts requests.
func maintainBenchmark(flags *flag.FlagSet) func(workspace) error {
	b := &watchBenchmark{}
	flags.IntVar(&b.tables, "tables", 3000, "tables in the warehouse")
	flags.IntVar(&b.written, "written", 30, "how many of them are written to")
	flags.DurationVar(&b.duration, "duration", 10*time.Minute, "how long they are; the idle tables are watched for a quarter of that")
	flags.DurationVar(&b.look, "look", 10*time.Second, "the watch's look_every; writers commit five times as often")
	return func(w workspace) error {
		if b.workspace = w; b.written < 1 || b.tables <= b.written || b.duration < 4*b.look || b.look < 5*time.Millisecond {
			return errors.New("some but not all tables must be written to, for at least four looks")
		}
		b.template = filepath.Join(w.dir, "template")
		appendtest.Create(nil, store.Local(), b.template, "write-only", "true").Append(3, "a")
		return errors.Join(b.busy(), b.idle())
	}
}

type watchBenchmark struct {
	workspace
	tables, written int
	duration, look  time.Duration
	template        string
}

func tableFolder(i int) string { return fmt.Sprintf("db%d.db/t%d", i%10, i) }

func (b *watchBenchmark) busy() error {
	warehouse := filepath.Join(b.dir, "warehouse")
	writers := make([]*appendtest.Table, b.written)
	for i := range b.tables {
		if path := filepath.Join(warehouse, tableFolder(i)); i < b.written {
			writers[i] = appendtest.Create(nil, store.Local(), path, "write-only", "true", "snapshot.time-retained", fmt.Sprint(3*b.look.Milliseconds(), " ms"))
		} else if err := linkTree(b.template, path); err != nil {
			return err
		}
	}
	w, err := b.watch(warehouse)
	if err != nil {
		return err
	}
	var memory, goroutines []float64
	commits := 0
	for end, ticks := time.Now().Add(b.duration), time.Tick(b.look/5); time.Now().Before(end); commits++ {
		for _, t := range writers {
			t.Append(1, "a")
		}
		<-ticks
		m := w.metrics()
		memory, goroutines = append(memory, m["process_resident_memory_bytes"]/1e6), append(goroutines, m["go_goroutines"])
	}
	m := w.metrics()
	took, err := w.stop()
	mostFiles := 0
	for _, t := range writers {
		if mostFiles = max(mostFiles, len(t.Live())); len(t.IDs()) != 3*commits {
			err = errors.Join(err, fmt.Errorf("%s has %d rows, and %d were written", t.Root(), len(t.IDs()), 3*commits))
		}
	}
	fmt.Printf("%d tables on a disk, %d of them with %d commits each: %v\n", b.tables, b.written, commits, took)
	fmt.Printf("  all looked at after %.1f s; %.0f compactions and %.0f expired snapshots; at most %d live files in a table at the end\n",
		w.ready.Seconds(), m["dredge_maintain_commits_total"], m["dredge_maintain_expired_snapshots_total"], mostFiles)
	fmt.Printf("  the median of each fifth of the run: %.0f MB resident, %.0f goroutines\n", mediansOfFifths(memory), mediansOfFifths(goroutines))
	if took.peakBytes > mostWatchBytes || m["dredge_maintain_commits_total"] == 0 {
		err = errors.Join(err, errors.New("the watch took too much memory, or compacted nothing"))
	}
	return err
}

func mediansOfFifths(samples []float64) (medians []float64) {
	for part := range slices.Chunk(samples, (len(samples)+4)/5) {
		medians = append(medians, slices.Sorted(slices.Values(part))[len(part)/2])
	}
	return medians
}

// idle counts all requests, those of listings and scheduled checks too.
func (b *watchBenchmark) idle() error {
	var builder bucket.Builder
	err := fs.WalkDir(os.DirFS(b.template), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(b.template, name))
		for i := 0; i < b.tables && err == nil; i++ {
			err = builder.WriteFile(context.Background(), store.Join(bucket.Root, "w", tableFolder(i), name), data, store.Overwrite)
		}
		return err
	})
	if err != nil {
		return err
	}
	server := builder.Serve(time.Now(), 0)
	defer server.Close()
	args := []string{"--commit_guard", "conditional"}
	for _, setting := range server.Settings() {
		args = append(args, "--catalog_conf", setting)
	}
	w, err := b.watch(bucket.Root+"/w", args...)
	if err != nil {
		return err
	}
	looksBefore, requestsBefore := w.metrics()["dredge_looks_total"], server.Requests()
	time.Sleep(max(b.duration/4, 2*b.look))
	looks, requests := w.metrics()["dredge_looks_total"]-looksBefore, float64(server.Requests()-requestsBefore)
	took, err := w.stop()
	fmt.Printf("%d idle tables on S3: %v\n  %.1f requests for each at the start; then %.0f in %.0f looks, or %.2f a look\n",
		b.tables, took, float64(requestsBefore)/float64(b.tables), requests, looks, requests/looks)
	if looks == 0 || requests > mostRequestsPerLook*looks || took.peakBytes > mostWatchBytes {
		err = errors.Join(err, errors.New("the watch made too many requests, or took too much memory"))
	}
	return err
}

// runningWatch is dredge maintain --watch.
type runningWatch struct {
	cmd     *exec.Cmd
	stderr  bytes.Buffer
	ended   chan error
	address string
	started time.Time
	// ready is how long it took to look at every table.
	ready time.Duration
}

// watch returns once every table is healthy.
func (b *watchBenchmark) watch(warehouse string, args ...string) (*runningWatch, error) {
	config := filepath.Join(b.dir, "dredge.yaml")
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	w := &runningWatch{address: free.Addr().String(), started: time.Now(), ended: make(chan error, 1)}
	w.cmd = exec.Command(b.dredge, append([]string{"maintain", "--watch", "--warehouse", warehouse, "--config", config, "--listen", w.address}, args...)...)
	w.cmd.Env, w.cmd.Stderr = append(os.Environ(), "TMPDIR="+b.scratch, "AWS_EC2_METADATA_DISABLED=true"), &w.stderr
	pace := fmt.Sprintf("watch: {look_every: %dms, idle_look_every: %dms}", b.look.Milliseconds(), 10*b.look.Milliseconds())
	if err := errors.Join(free.Close(), os.WriteFile(config, []byte(pace), 0o644)); err != nil {
		return nil, err
	} else if err := w.cmd.Start(); err != nil {
		return nil, err
	}
	go func() { w.ended <- w.cmd.Wait() }()
	for m := w.metrics(); m[`dredge_tables{state="healthy"}`] < float64(b.tables); m = w.metrics() {
		if m[`dredge_tables{state="failing"}`]+m[`dredge_tables{state="damaged"}`]+m[`dredge_tables{state="blocked"}`] > 0 || len(w.ended) > 0 {
			_, err := w.stop()
			return nil, cmp.Or(err, fmt.Errorf("a table needs attention:\n%s", &w.stderr))
		}
		time.Sleep(500 * time.Millisecond)
	}
	w.ready = time.Since(w.started)
	return w, nil
}

// metrics is empty if the watch does not answer.
func (w *runningWatch) metrics() map[string]float64 {
	all := map[string]float64{}
	response, err := http.Get("http://" + w.address + "/metrics")
	if err != nil {
		return all
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	for line := range strings.Lines(string(body)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		all[name], _ = strconv.ParseFloat(value, 64)
	}
	return all
}

func (w *runningWatch) stop() (cost, error) {
	took := cost{wall: time.Since(w.started), peakBytes: peakBytes(w.cmd.Process.Pid)}
	_ = w.cmd.Process.Signal(syscall.SIGTERM) // It fails only if the watch has ended, which Wait shows.
	if err := <-w.ended; err != nil {
		return took, fmt.Errorf("the watch ended with %w\n%s", err, &w.stderr)
	}
	took.cpu = w.cmd.ProcessState.UserTime() + w.cmd.ProcessState.SystemTime()
	return took, nil
}
