package maintain_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	_ "github.com/lakedredge/dredge/internal/testkit/testenv"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/upkeep"
	"github.com/lakedredge/dredge/pipelines/maintain"
	"github.com/lakedredge/dredge/runners"
)

// logged has all that the tests' runs log. Each test knows its lines by its tables' names.
var logged logBuffer

type logBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

// count returns how many lines have all the texts.
func (b *logBuffer) count(texts ...string) (lines int) {
	b.Lock()
	defer b.Unlock()
	for line := range strings.Lines(b.text.String()) {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
			lines++
		}
	}
	return lines
}

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
	runners.Init()
	os.Exit(storetest.RunInMemory(m))
}

func must[T any](value T, err error) T {
	ok(err)
	return value
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// lake is a warehouse, and how it is maintained.
type lake struct {
	t     *testing.T
	store store.Store
	maintain.Config
}

func newLake(t *testing.T, hooks ...storetest.Hook) *lake {
	l := &lake{t: t, store: store.Local()}
	l.Tables = catalog.Selection{Warehouse: must(store.Canonical(t.TempDir())), AllDatabases: true}
	l.Runner.Store, l.TimeZone = storetest.Config(t, hooks...), "UTC"
	return l
}

func (l *lake) configure(yaml string) { l.Policy = must(maintain.ParsePolicy([]byte(yaml))) }

// keepsOne are the options of a write-only table that retains only its newest snapshot.
var keepsOne = []string{"write-only", "true", "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1"}

func (l *lake) create(name string, options ...string) *appendtest.Table {
	return appendtest.Create(l.t, l.store, store.Join(l.Tables.Warehouse, "db.db", name), options...)
}

// needy returns a table with five commits of two small files each, and their rows.
func (l *lake) needy(name string, options ...string) (table *appendtest.Table, ids []int64) {
	table = l.create(name, options...)
	for range 5 {
		ids = append(ids, table.Append(2, "2999-01-01")...)
	}
	return table, ids
}

func plantOrphan(table *appendtest.Table, age time.Duration) string {
	path := store.Join(table.Root(), "dt=2999-01-01", "bucket-0", "data-"+uuid.NewString()+"-0.parquet")
	table.Write(path, []byte("orphan"))
	ok(paimontest.SetAge(path, age))
	return path
}

const old = 48 * time.Hour

func (l *lake) run() upkeep.Report {
	l.t.Helper()
	report, err := maintain.Run(l.t.Context(), l.Config)
	if err != nil {
		l.t.Fatal(err)
	}
	return report
}

func (l *lake) files() []string { return storetest.Files(l.t, l.store, l.Tables.Warehouse) }

func (l *lake) auditFiles() int { return len(must(filepath.Glob(l.Runner.AuditLog + "/*"))) }

// want requires a table's state, and some texts in its row.
func want(t *testing.T, report upkeep.Report, name string, state upkeep.State, texts ...string) upkeep.Table {
	t.Helper()
	i := slices.IndexFunc(report.Tables, func(row upkeep.Table) bool { return row.Name == "db."+name })
	if i < 0 {
		t.Fatalf("the report lacks %s: %+v", name, report)
	}
	row := string(must(json.Marshal(report.Tables[i])))
	if report.Tables[i].State != state || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(row, text) }) {
		brief := report.Tables[i]
		brief.Path, brief.Runs, brief.Space, brief.Before, brief.After = "", nil, nil, nil, nil
		t.Errorf("%s should be %s, with %q:\n%+v", name, state, texts, brief)
	}
	return report.Tables[i]
}

func wantRows(t *testing.T, table *appendtest.Table, ids []int64) {
	t.Helper()
	if got := table.IDs(); !slices.Equal(got, ids) {
		t.Errorf("%s has the rows %v, want %v", table.Root(), got, ids)
	}
}

// watch is a running one.
type watch struct {
	t   *testing.T
	url string
	// stop returns its last report.
	stop func() upkeep.Report
}

const quickly = "watch: {look_every: 20ms, idle_look_every: 40ms, list_every: 40ms}\n"

func (l *lake) watch() *watch {
	config := l.Config
	config.Listener = must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan upkeep.Report)
	go func() {
		report, err := maintain.Watch(ctx, config)
		if err != nil {
			l.t.Errorf("the watch ends with %v", err)
		}
		ended <- report
	}()
	w := &watch{t: l.t, url: "http://" + config.Listener.Addr().String(), stop: sync.OnceValue(func() upkeep.Report {
		cancel()
		return <-ended
	})}
	l.t.Cleanup(func() { w.stop() })
	return w
}

func (w *watch) get(path string) (status int, body string) {
	response, err := http.Get(w.url + path)
	ok(err)
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

// metric is 0 for a series that is absent.
func (w *watch) metric(series string) float64 { return w.series("dredge_" + series) }

func (w *watch) series(name string) float64 {
	_, body := w.get("/metrics")
	_, rest, _ := strings.Cut(body, "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseFloat(text, 64)
	return value
}

func (w *watch) until(what string, condition func() bool) {
	w.t.Helper()
	for ctx := storetest.UntilTimeout(w.t); !condition(); time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil {
			for _, row := range w.stop().Tables {
				w.t.Logf("%s is %s (%s), after %+v", row.Name, row.State, row.Reason, row.Work)
			}
			w.t.Fatalf("waited in vain until %s", what)
		}
	}
}

func (w *watch) untilTables(state upkeep.State, count float64) {
	w.t.Helper()
	w.until(fmt.Sprint(count, " tables are ", state), func() bool { return w.metric(fmt.Sprintf("tables{state=%q}", state)) == count })
}
