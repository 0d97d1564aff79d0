//go:build interop

package perform_test

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	_ "github.com/lakedredge/dredge/internal/testkit/testenv"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/pipelines/compact"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/pipelines/perform"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms/performing"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// seeds returns the usual number of them, or DREDGE_SEEDS.
func seeds(usual int) int {
	if n, err := strconv.Atoi(os.Getenv("DREDGE_SEEDS")); err == nil {
		return n
	}
	return usual
}

func newTable(t *testing.T) oracle.Table { return oracle.Table{Path: filepath.Join(t.TempDir(), "t")} }

// filesOf returns the paths within a table, in order.
func filesOf(table oracle.Table) (paths []string) {
	must(0, fs.WalkDir(os.DirFS(table.Path), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	slices.Sort(paths)
	return paths
}

// copyOf keeps the files' times, by which tags and consumers expire.
func copyOf(t *testing.T, table oracle.Table) oracle.Table {
	from, to := table.Path, newTable(t).Path
	ok(t, paimontest.CopyTree(from, to))
	for _, path := range filesOf(table) {
		ok(t, os.Chtimes(filepath.Join(to, path), time.Time{}, must(os.Stat(filepath.Join(from, path))).ModTime()))
	}
	table.Path = to
	return table
}

// job is where and when a command of dredge's runs.
type job struct {
	table oracle.Table
	// now is in the writers' zone.
	now   time.Time
	store store.Config
}

// command is one of dredge's, with what Paimon has for it.
type command struct {
	name   string
	java   oracle.Procedure
	dredge func(context.Context, job) error
	// realClock says that dredge's cannot be set.
	realClock bool
}

// procedure returns Paimon's for an action. Its times are spelled in the zone of now.
func procedure(a action.Action, now time.Time) oracle.Procedure {
	p := oracle.Procedure{Name: a.Name(), Args: a}
	switch a := a.(type) {
	case action.CreateTag:
		args := map[string]any{"tagName": a.TagName, "snapshot": a.Snapshot}
		if p.Args = args; a.TimeRetained > 0 {
			args["timeRetained"] = minutes(a.TimeRetained)
		}
	case action.RollbackTo:
		p.Args = map[string]any{"version": a.Version}
	case action.RemoveUnexistingFiles:
		p.Args = nil
	case action.ExpireTags:
		p.Args = map[string]any{"olderThan": timestamp(a.OlderThan, now)}
	}
	return p
}

func timestamp(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.In(now.Location()).Format(time.DateTime)
}

func performs(a action.Action, now time.Time) command {
	return command{name: a.Name(), java: procedure(a, now), dredge: func(ctx context.Context, j job) error {
		if a.Name() == "expire_tags" {
			j.table = j.table.With("tag.time-expire-enabled", "true") // as the command line does
		}
		return performAll(ctx, j, a)
	}}
}

func performAll(ctx context.Context, j job, actions ...action.Action) error {
	result, err := perform.Run(ctx, perform.Config{
		Tables: catalog.Selection{Path: j.table.Path}, Runner: runners.Options{Store: j.store},
		Params: performing.Params{Actions: actions, Branch: j.table.Branch, TableOptions: j.table.Options, TimeZone: j.now.Location().String(), Now: j.now},
	})
	return cmp.Or(err, result.Err())
}

func expires(ctx context.Context, j job, overrides retention.Overrides) error {
	overrides.Options, overrides.TimeZone = j.table.Options, j.now.Location().String()
	result, err := expire.Run(ctx, expire.Config{
		Tables: catalog.Selection{Path: j.table.Path}, Runner: runners.Options{Store: j.store},
		Params: expire.Params{Branch: j.table.Branch, Retention: overrides},
	})
	return cmp.Or(err, result.Err())
}

func expiresChangelogs(limits retention.ChangelogOverrides, maxDeletes int, now time.Time) command {
	java := oracle.Procedure{Name: "expire_changelogs", Args: map[string]any{
		"retainMin": limits.RetainMin, "retainMax": limits.RetainMax, "olderThan": timestamp(limits.OlderThan, now), "deleteAll": limits.DeleteAll, "maxDeletes": maxDeletes,
	}}
	return command{name: java.Name, java: java, dredge: func(ctx context.Context, j job) error {
		return expires(ctx, j, retention.Overrides{Keep: retention.Keep{Snapshots: true, Consumers: true}, Changelogs: limits, MaxDeletes: maxDeletes})
	}}
}

var compactsWithDuties = command{name: "compact", java: oracle.Duties(true), realClock: true, dredge: func(ctx context.Context, j job) error {
	result, err := compact.Run(ctx, compact.Config{
		Tables: catalog.Selection{Path: j.table.Path}, TableOptions: map[string]string{"branch": cmp.Or(j.table.Branch, "main")},
		Duties: []string{"all"}, TimeZone: j.now.Location().String(), Runner: runners.Options{Store: j.store},
	})
	return cmp.Or(err, result.Err())
}}

// dutiesOneByOne is what the manual advises for a table that dredge does not compact.
var dutiesOneByOne = command{name: "duties", java: oracle.Duties(false), realClock: true, dredge: func(ctx context.Context, j job) error {
	if err := performAll(ctx, j, action.TriggerTagAutomaticCreation{}, action.ExpirePartitions{}); err != nil {
		return err
	}
	return expires(ctx, j, retention.Overrides{})
}}

// flatten gives each thing in a state a key such as "main/tag-v1" or "main/consumer-audit".
func flatten(state oracle.State) map[string]any {
	flat := map[string]any{}
	for name, branch := range state {
		for key, root := range branch.Roots {
			flat[name+"/"+key] = root
		}
		for id, next := range branch.Consumers {
			flat[name+"/consumer-"+id] = next
		}
		for hint, content := range branch.Hints {
			flat[name+"/"+hint] = content
		}
		flat[name+"/partitions"] = strings.Join(branch.Partitions, "; ")
		flat[name+"/ends"] = [2]int64{branch.Earliest, branch.Latest}
	}
	return flat
}

// differences describes each thing that two states do not agree on.
func differences(got, want oracle.State) (lines []string) {
	ours, theirs := flatten(got), flatten(want)
	either := maps.Clone(ours)
	maps.Copy(either, theirs)
	for _, key := range slices.Sorted(maps.Keys(either)) {
		if ours[key] != theirs[key] {
			lines = append(lines, fmt.Sprintf("%s is %+v, want %+v", key, ours[key], theirs[key]))
		}
	}
	return lines
}

func newest(branch oracle.BranchState) oracle.Root {
	return branch.Roots[fmt.Sprint("snapshot-", branch.Latest)]
}
