package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/flusstest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakegcs"
	"github.com/lakedredge/dredge/io/store"
)

// launcher is the command in a process of its own.
type launcher struct {
	t              *testing.T
	process        *exec.Cmd
	stdout, stderr bytes.Buffer
	exited         chan struct{}
}

func launch(t *testing.T, variables []string, line string) *launcher {
	t.Helper()
	binary, err := os.Executable()
	check(t, err)
	l := &launcher{t: t, exited: make(chan struct{}), process: exec.CommandContext(storetest.UntilTimeout(t), binary, strings.Fields(line)...)}
	l.process.Env = slices.Concat(os.Environ(), variables, []string{actAsCommand + "=1"})
	l.process.Dir, l.process.Stdout, l.process.Stderr = t.TempDir(), &l.stdout, &l.stderr
	check(t, l.process.Start())
	go func() {
		defer close(l.exited)
		_ = l.process.Wait() // the code says it
	}()
	return l
}

// wait requires an exit code, and some texts among the output.
func (l *launcher) wait(code int, texts ...string) invocation {
	l.t.Helper()
	<-l.exited
	got := invocation{l.process.ProcessState.ExitCode(), l.stdout.String(), l.stderr.String()}
	if got.code != code {
		l.t.Fatalf("dredge %s\nexits with %d, want %d:\n%s%s", l.process.Args[1:], got.code, code, got.stdout, got.stderr)
	}
	for _, text := range texts {
		if !strings.Contains(got.stdout+got.stderr, text) {
			l.t.Errorf("dredge %s\ndoes not say %q:\n%s%s", l.process.Args[1:], text, got.stdout, got.stderr)
		}
	}
	return got
}

func (l *launcher) interrupt() { check(l.t, l.process.Process.Signal(os.Interrupt)) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func waitUntil(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for guard := storetest.UntilTimeout(t); !condition(); time.Sleep(20 * time.Millisecond) {
		if guard.Err() != nil {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// lake is a bucket, and a command line that works on it.
type lake struct {
	t *testing.T
	*fakegcs.Server
	store store.Store
	line  string
	// tables are those of a compaction.
	tables []*appendtest.Table
	// content describes the tables in a way that any correct run leaves the same.
	content func() any
	// isCritical picks the request at which losing a worker hurts most.
	isCritical func(storetest.Request) bool
}

const lakeWarehouse = "gs://lake/warehouse"

func newLake(t *testing.T, command, settingsFlag string) *lake {
	l := &lake{t: t, Server: fakegcs.Start(t)}
	l.store = storetest.Open(t, l.Config)
	l.line = fmt.Sprintf("%s --output=json %[2]sgs.storage.root.url=%[3]s %[2]sgs.auth.type=UNAUTHENTICATED ", command, settingsFlag, l.URL)
	l.content = func() any { return l.names(lakeWarehouse) }
	var deletes atomic.Int32
	l.isCritical = func(r storetest.Request) bool { // the first is done, and not yet recorded
		return r.Kind == storetest.DeleteRequest && store.Within(lakeWarehouse, r.Path) && deletes.Add(1) > 1
	}
	return l
}

// settings returns the end of the line, which says how to reach the bucket.
func (l *lake) settings() string { return l.line[strings.Index(l.line, " --output"):] }

func (l *lake) names(dir string) (names []string) {
	entries, err := store.ListAll(l.t.Context(), l.store, store.ListRequest{Dir: dir, Recursive: true})
	check(l.t, err)
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names
}

func (l *lake) read(path string) string {
	data, err := l.store.ReadFile(l.t.Context(), path, 1<<24)
	check(l.t, err)
	return string(data)
}

// atCritical calls act during the first critical request, which then fails, as do
// the others that arrive meanwhile.
func (l *lake) atCritical(act func()) {
	var over atomic.Bool
	once := sync.OnceFunc(func() { act(); over.Store(true) })
	l.Inject(func(r storetest.Request) *storetest.Fault {
		if over.Load() || !l.isCritical(r) {
			return nil
		}
		once()
		return &storetest.Fault{Status: http.StatusServiceUnavailable}
	})
}

func sampleLake(t *testing.T, command string) *lake {
	l := newLake(t, command+" --warehouse="+lakeWarehouse+" --database=shop", "--catalog_conf=")
	l.Upload(t, newSample(t).dir, lakeWarehouse)
	return l
}

func orphansLake(t *testing.T) *lake { return sampleLake(t, "remove_orphan_files") }

func expiryLake(t *testing.T) *lake {
	return sampleLake(t, "expire_snapshots --retain_min=1 --retain_max=1")
}

func checkLake(t *testing.T) *lake { return sampleLake(t, "check --list_files") }

const lakeTrash = "gs://lake/trash"

func applyLake(t *testing.T) *lake {
	l := orphansLake(t)
	launch(t, nil, l.line+"--plan gs://lake/plan").wait(exitDone)
	l.line = "apply gs://lake/plan --trash=" + lakeTrash + l.settings()
	return l
}

func undoLake(t *testing.T) *lake {
	l := orphansLake(t)
	launch(t, nil, l.line+"--audit_log gs://lake/clean.jsonl --trash "+lakeTrash).wait(exitDone)
	l.line = "undo gs://lake/clean.jsonl" + l.settings()
	l.isCritical = func(r storetest.Request) bool { return r.Kind == storetest.CopyRequest }
	return l
}

func flussLake(t *testing.T) *lake {
	cluster := flusstest.NewCluster(t)
	table := cluster.CreateTable("shop", "t", flusstest.Shape{Buckets: 3})
	for id := range int32(3) {
		segment := func(n int64) flusstest.Segment {
			return table.Bucket(id).UploadSegmentAs(fmt.Sprintf("%08d-0000-4000-8000-%012d", id, n), 0)
		}
		table.Bucket(id).CommitLog(segment(0))
		segment(1)
	}
	flusstest.Date(t, time.Now().Add(-100*time.Hour), cluster.Root)
	l := newLake(t, "remove_orphan_files --all-databases --remote_fs_op_rate_limit_per_second=100000 --bootstrap-server="+cluster.Address(), "--conf=fs.")
	l.Upload(t, cluster.Root, lakeWarehouse)
	cluster.Change(func(s *flusstest.State) {
		text, err := json.Marshal(s)
		check(t, err)
		moved := strings.NewReplacer("file://"+cluster.Root, lakeWarehouse, "file:"+cluster.Root, lakeWarehouse).Replace(string(text))
		check(t, json.Unmarshal([]byte(moved), s))
	})
	l.content = func() any { // a manifest's name is random
		all := l.names(lakeWarehouse)
		return fmt.Sprint(len(all), slices.DeleteFunc(all, func(name string) bool { return strings.HasSuffix(name, ".manifest") }))
	}
	return l
}

func compactionLake(t *testing.T) *lake {
	l := newLake(t, "compact_database --commit_guard=conditional --max_files_per_commit=5 --warehouse="+lakeWarehouse+
		" --table_conf=snapshot.num-retained.min=1 --table_conf=snapshot.num-retained.max=1", "--catalog_conf=")
	var tables []*appendtest.Table
	for _, name := range []string{"a", "b"} {
		table := appendtest.Create(t, l.store, lakeWarehouse+"/shop.db/"+name)
		table.Append(5, "mon", "tue")
		tables = append(tables, table)
	}
	l.tables = tables
	l.content = func() any {
		var content []any
		for _, table := range tables {
			content = append(content, table.IDs(), len(table.Live()), table.Snapshots())
		}
		return content
	}
	l.isCritical = func(r storetest.Request) bool {
		return r.Kind == storetest.WriteRequest && strings.HasSuffix(r.Path, "/snapshot/LATEST")
	}
	return l
}

// figures returns the counts at the top of a JSON result, and each table's status.
func figures(t *testing.T, stdout string) map[string]any {
	t.Helper()
	var result map[string]any
	if err := json.Unmarshal([]byte(stdout), &result); err != nil {
		t.Fatalf("%v:\n%s", err, stdout)
	}
	return figuresOf(result)
}

func figuresOf(result map[string]any) map[string]any {
	kept := map[string]any{}
	for key, value := range result {
		switch value := value.(type) {
		case float64, bool:
			kept[key] = value
		case map[string]any:
			if kept[key] = figuresOf(value); value["bytes"] != nil || key == "expiry" { // new files' sizes vary
				kept[key] = fmt.Sprint(figuresOf(value)["files"], value["expired_snapshots"], value["deleted_files"])
			}
		case []any:
			kept[key] = len(value)
		}
	}
	if result["after"] != nil || result["expiry"] != nil {
		delete(kept, "net_bytes") // It is made of the sizes that are left out above.
	}
	tables, _ := result["tables"].([]any)
	for _, table := range tables {
		table := table.(map[string]any)
		kept[fmt.Sprint(cmp.Or(table["name"], table["path"]))] = table["status"]
	}
	return kept
}

// localOutcome is what a job does on the direct runner.
type localOutcome struct {
	figures map[string]any
	content any
	log     string
}

func runLocally(t *testing.T, build func(*testing.T) *lake) localOutcome {
	l := build(t)
	before := l.content()
	got := launch(t, nil, l.line+" --audit_log "+auditLog).wait(exitDone)
	local := localOutcome{figures(t, got.stdout), l.content(), l.read(auditLog)}
	if fmt.Sprint(before) == fmt.Sprint(local.content) {
		t.Fatal("the job changes nothing")
	}
	return local
}

func (want localOutcome) matches(l *lake, got invocation) {
	l.t.Helper()
	if figures := figures(l.t, got.stdout); fmt.Sprint(figures) != fmt.Sprint(want.figures) {
		l.t.Errorf("the summary is\n%v, and that of a local run\n%v", figures, want.figures)
	}
	want.matchesContent(l)
}

func (want localOutcome) matchesContent(l *lake) {
	l.t.Helper()
	if content := l.content(); fmt.Sprint(content) != fmt.Sprint(want.content) {
		l.t.Errorf("the tables hold\n%v, and after a local run\n%v", content, want.content)
	}
}
