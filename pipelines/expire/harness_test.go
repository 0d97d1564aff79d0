package expire_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	_ "github.com/lakedredge/dredge/internal/testkit/testenv"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/runners"
)

func TestMain(m *testing.M) { os.Exit(storetest.RunInMemory(m)) }

type write = paimontest.Write

// lake is one table, with the builder's own books of it.
type lake struct {
	*paimontest.Table
	t       *testing.T
	meta    *table.Table
	options runners.Options
}

func newLake(t *testing.T, options ...string) *lake {
	return lakeAt(t, store.Local(), storetest.Config(t), filepath.ToSlash(t.TempDir())+"/db.db/t", options...)
}

// lakeAt takes table options as "key=value". The partition key is p.
func lakeAt(t *testing.T, st store.Store, config store.Config, root string, options ...string) *lake {
	return typedLakeAt(t, st, config, root, "STRING", options...)
}

func newTypedLake(t *testing.T, keyType string, options ...string) *lake {
	return typedLakeAt(t, store.Local(), storetest.Config(t), filepath.ToSlash(t.TempDir())+"/db.db/t", keyType, options...)
}

func typedLakeAt(t *testing.T, st store.Store, config store.Config, root, keyType string, options ...string) *lake {
	spec := paimontest.Spec{PartitionKeys: []string{"p"}, PartitionType: keyType, Options: map[string]string{}}
	for _, option := range options {
		key, value, _ := strings.Cut(option, "=")
		spec.Options[key] = value
	}
	return &lake{Table: paimontest.Create(t, st, root, spec), t: t, meta: table.Open(st, root), options: runners.Options{Store: config}}
}

func in(partition string) write { return write{Partition: []string{partition}} }

func (l *lake) overwrite(times int) {
	for range times {
		l.Overwrite(in("a"))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (l *lake) put(path, content string) {
	l.t.Helper()
	if err := l.meta.Store().WriteFile(l.t.Context(), path, []byte(content), store.Overwrite); err != nil {
		l.t.Fatal(err)
	}
}

func (l *lake) consume(id string, next int64) {
	l.put(l.meta.ConsumerPath(id), fmt.Sprintf(`{"nextSnapshot":%d}`, next))
}

// files lists all but consumers and one hint, of which the builder keeps no books.
func (l *lake) files() []string {
	return slices.DeleteFunc(storetest.Files(l.t, l.meta.Store(), l.Root()), func(path string) bool {
		return strings.Contains(path, "/consumer/") || path == l.meta.HintPath(table.EarliestChangelogHint)
	})
}

type tweak = func(*expire.Config)

func retain(n int) tweak {
	return func(c *expire.Config) { c.Retention = retention.Overrides{RetainMin: n, RetainMax: n} }
}

func (l *lake) hook(hook storetest.Hook) tweak {
	return func(c *expire.Config) { c.Runner.Store.Wrappers = []store.Plugin{storetest.Intercept(l.t, hook)} }
}

func (l *lake) config(tweaks ...tweak) expire.Config {
	config := expire.Config{Tables: catalog.Selection{Path: l.meta.Root()}, Runner: l.options}
	for _, tweak := range tweaks {
		tweak(&config)
	}
	return config
}

func (l *lake) try(tweaks ...tweak) expire.Result {
	l.t.Helper()
	result, err := expire.Run(l.t.Context(), l.config(tweaks...))
	if err != nil {
		l.t.Fatal(err)
	}
	return result
}

// run is for an expiry in which nothing may go wrong.
func (l *lake) run(tweaks ...tweak) expire.Result {
	l.t.Helper()
	result := l.try(tweaks...)
	if err := result.Err(); err != nil {
		l.t.Fatal(err, result.Failures)
	}
	return result
}

func (l *lake) expectSnapshots(first, last int64) {
	l.t.Helper()
	if ids := must(l.meta.SnapshotIDs(l.t.Context())); ids[0] != first || ids[len(ids)-1] != last || len(ids) != int(last-first+1) {
		l.t.Errorf("the snapshots are %v, want %d to %d", ids, first, last)
	}
}

// expectAs checks that the table's files are exactly those that the builder needs
// after its own expiry of a branch.
func (l *lake) expectAs(branch *paimontest.Table, e paimontest.Expiry) {
	l.t.Helper()
	found := l.files()
	branch.Expire(e)
	if lost := without(l.Needed(), found); len(lost) > 0 {
		l.t.Errorf("lost %q", lost)
	}
	if left := without(found, l.Needed()); len(left) > 0 {
		l.t.Errorf("left %q", left)
	}
}

func (l *lake) expectRetained(n int) {
	l.t.Helper()
	l.expectAs(l.Table, paimontest.Expiry{Retain: n})
}

func without(paths, others []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return slices.Contains(others, path) })
}
