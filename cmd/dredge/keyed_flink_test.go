//go:build interop

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/pipelines/compact"
)

// changeWriter is a JVM with one Flink job that writes to some tables and may not
// restart, and with a streaming reader of each.
type changeWriter struct {
	t        *testing.T
	tables   []*keyedTable
	process  *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Reader
	stderr   bytes.Buffer
}

func startChangeWriter(t *testing.T, tables []*keyedTable) *changeWriter {
	jar, err := oracle.PeersJar()
	check(t, err)
	w := &changeWriter{t: t, tables: tables, process: oracle.QuickJava(jar, "-Djava.io.tmpdir="+t.TempDir())}
	w.process.Args, w.process.Stderr = append(w.process.Args, "changes", "file://"+t.TempDir()), &w.stderr
	for _, table := range tables {
		w.process.Args = append(w.process.Args, table.Path)
	}
	w.requests, err = w.process.StdinPipe()
	check(t, err)
	replies, err := w.process.StdoutPipe()
	check(t, err)
	w.replies = bufio.NewReader(replies)
	check(t, w.process.Start())
	t.Cleanup(w.end)
	return w
}

func (w *changeWriter) end() {
	_ = w.requests.Close()
	_ = w.process.Wait() // A failure shows as a missing reply.
}

func (w *changeWriter) ask(request string) (answer string) {
	w.t.Helper()
	_, writeErr := io.WriteString(w.requests, request)
	reply, err := w.replies.ReadString('\n')
	if err := cmp.Or(writeErr, err); err != nil {
		w.end()
		w.t.Fatalf("the Flink job or a reader failed: %v\n%s", err, &w.stderr)
	}
	_, answer, _ = strings.Cut(reply, " ")
	return answer
}

func (w *changeWriter) write(changes []rowChange) {
	w.ask("w" + strings.Trim(fmt.Sprint(changes), "[]") + "\n")
}

// read has each table's reader catch up.
func (w *changeWriter) read() {
	for i, list := range strings.Split(w.ask("r"), ";") {
		w.tables[i].replay(parseChanges(w.t, list))
	}
}

// stop commits all that was written. It fails unless the job is still in its first run.
func (w *changeWriter) stop() { w.ask("s") }

func (l *launcher) hasExited() bool {
	select {
	case <-l.exited:
		return true
	default:
		return false
	}
}

// DREDGE_KILLS sets how long this runs: each kill takes about a second.
func TestInteropAFlinkWriterOfKeyedTablesOutlivesAStreamThatIsKilled(t *testing.T) {
	t.Parallel()
	kills, err := strconv.Atoi(cmp.Or(os.Getenv("DREDGE_KILLS"), "16"))
	check(t, err)
	warehouse := t.TempDir()
	tables := []*keyedTable{
		createKeyedTable(t, filepath.Join(warehouse, "shop.db", "vectors"), withVectors),
		createKeyedTable(t, filepath.Join(warehouse, "shop.db", "lookup"), withLookup),
		// With dynamic buckets the writer commits index files too.
		createKeyedTable(t, filepath.Join(warehouse, "shop.db", "both"), withVectors, withLookup, "bucket=-1", "dynamic-bucket.target-row-num=6000"),
	}
	model, flink, guard := newSourceDatabase(10_000), startChangeWriter(t, tables), storetest.UntilTimeout(t)
	writeUntil := func(done func() bool) {
		for ; !done(); time.Sleep(50 * time.Millisecond) {
			check(t, guard.Err())
			flink.write(model.change(30))
			flink.read()
		}
	}
	flink.write(model.load())
	writeUntil(func() bool { return tables[0].events > 0 })

	// A process that is killed leaves its scratch folder.
	scratch, line := []string{"TMPDIR=" + t.TempDir()}, "compact --streaming --output json --database shop --warehouse "+warehouse
	random := rand.New(rand.NewPCG(1, 2))
	for i := range kills {
		command := launch(t, scratch, line)
		// Every other process is killed as it starts on its backlog, and the rest once each table has a new commit.
		if i%2 == 1 {
			var before []int
			for _, table := range tables {
				before = append(before, table.commits())
			}
			for j, table := range tables {
				writeUntil(func() bool { return table.commits() > before[j] || command.hasExited() })
			}
		}
		time.AfterFunc(time.Duration(random.Int64N(int64(time.Second))), func() { _ = command.process.Process.Kill() })
		writeUntil(command.hasExited)
		if status := command.process.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGKILL ||
			strings.Contains(command.stderr.String(), "level=WARN") || strings.Contains(command.stderr.String(), "level=ERROR") {
			t.Fatalf("process %d ended with %v, and said:\n%s", i, command.process.ProcessState, &command.stderr)
		}
	}
	for _, table := range tables {
		if table.commits() < max(kills/2, 1) || table.events == 0 {
			t.Errorf("%s had %d compactions and %d events between the kills, which proves nothing", table.Path, table.commits(), table.events)
		}
	}

	flink.write(model.change(30)) // so that the last process has work
	flink.stop()
	command := launch(t, scratch, line)
	for _, table := range tables {
		table.waitForCompaction(command)
	}
	command.interrupt()
	if result := decodeOutput[compact.StreamResult](t, command.wait(exitDone)); result.FailedTasks > 0 {
		t.Errorf("the last process reports %+v", result)
	}
	flink.read()
	for _, table := range tables {
		table.wantRows(model)
		table.wantEachKeyOnce()
		if !maps.Equal(table.replayed, model.rows) {
			t.Errorf("%s: the reader's events give %d rows that are not the model's %d", table.Path, len(table.replayed), len(model.rows))
		}
		t.Logf("%s: %d of %d snapshots are dredge's, the reader saw %d events, and the levels are %v",
			filepath.Base(table.Path), table.commits(), table.snapshotsRead, table.events, table.levels())
	}
	orphans := launch(t, nil, "remove_orphan_files --dry_run --output json --older_than 1ms --allow_recent_cutoff --database shop --warehouse "+warehouse)
	t.Logf("%d kills left %v unfinished files; %d versions were written, and %d rows remain",
		kills, figures(t, orphans.wait(exitDone).stdout)["orphan_files"], model.version, len(model.rows))
}
