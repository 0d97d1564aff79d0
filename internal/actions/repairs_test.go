package actions_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/inspect"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/history"
	"github.com/lakedredge/dredge/io/journal"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/sweep"
)

type change = paimontest.Write

// partitionedTable is a table that actions are tried on. Its partition key is p.
type partitionedTable struct {
	*paimontest.Table
	t    *testing.T
	meta *table.Table
}

func newPartitionedTable(t *testing.T, options ...string) *partitionedTable {
	root, spec := filepath.ToSlash(t.TempDir())+"/db.db/t", paimontest.Spec{PartitionKeys: []string{"p"}, Options: map[string]string{}}
	for _, option := range options {
		key, value, _ := strings.Cut(option, "=")
		spec.Options[key] = value
	}
	return &partitionedTable{paimontest.Create(t, store.Local(), root, spec), t, table.Open(store.Local(), root)}
}

// copy returns one without a builder.
func (p *partitionedTable) copy(t *testing.T) *partitionedTable {
	root := filepath.ToSlash(t.TempDir()) + "/t"
	p.ok(paimontest.CopyTree(p.Root(), root))
	return &partitionedTable{nil, t, table.Open(store.Local(), root)}
}

func (p *partitionedTable) Root() string { return p.meta.Root() }

func into(partition string) change { return change{Partition: []string{partition}} }

func (p *partitionedTable) ok(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *partitionedTable) put(path, content string) {
	p.ok(store.Local().WriteFile(p.t.Context(), path, []byte(content), store.Overwrite))
}

// contents has the table's files, by their paths within it.
func (p *partitionedTable) contents() map[string]string {
	all := map[string]string{}
	for _, path := range storetest.Files(p.t, store.Local(), p.Root()) {
		content, _ := os.ReadFile(path) // A link may lead nowhere.
		all[path[len(p.Root()):]] = string(content)
	}
	return all
}

func (p *partitionedTable) dataFiles(partition string) []string {
	return storetest.Files(p.t, store.Local(), p.Root()+"/p="+partition)
}

func (p *partitionedTable) check(at history.Point) (report health.Report) {
	inspect.Check(p.t.Context(), inspect.Request{Workers: 1, Table: p.meta, Now: time.Now(), At: at}, &report)
	return report
}

func (p *partitionedTable) expectWhole(at history.Point) {
	p.t.Helper()
	if r := p.check(at); r.Status != health.Whole {
		p.t.Errorf("at %+v the table is %s: %s %+v", at, r.Status, r.Reason, r.Problems)
	}
}

func (p *partitionedTable) perform(job actions.Job, hook storetest.Hook, a action.Action) (report action.Report, log string) {
	p.t.Helper()
	st, path := store.Local(), filepath.ToSlash(p.t.TempDir())+"/log"
	setting := actions.Setting{Run: "test", Store: st, Journal: journal.Open(st, path), Workers: 1}
	p.ok(setting.Journal.Create(p.t.Context(), "test", a.Name(), nil))
	if hook != nil {
		setting.Store = storetest.Wrap(st, hook)
	}
	var err error
	job.Calls, err = actions.Calls(a)
	p.ok(err)
	report, err = job.Perform(p.t.Context(), setting, catalog.Table{Name: "t", Path: p.Root()})
	p.ok(err)
	text, err := os.ReadFile(path)
	p.ok(err)
	return report, string(text)
}

// repair also requires that a dry run changes nothing, and predicts the edits and notes.
func (p *partitionedTable) repair(a action.Action) action.Report {
	p.t.Helper()
	before := p.contents()
	dry, _ := p.perform(actions.Job{DryRun: true}, nil, a)
	if !maps.Equal(before, p.contents()) {
		p.t.Error("the dry run changed the table")
	}
	report, _ := p.perform(actions.Job{}, nil, a)
	p.ok(report.Err())
	same := func(a, b action.Edit) bool { a.Snapshot = b.Snapshot; return a == b }
	if !slices.EqualFunc(dry.Edits, report.Edits, same) || !slices.Equal(dry.Notes, report.Notes) {
		p.t.Errorf("the dry run gave\n%+v\nand the real one\n%+v", dry, report)
	}
	return report
}

func (p *partitionedTable) expectRefusal(a action.Action, reason string) {
	p.t.Helper()
	before := p.contents()
	if r, _ := p.perform(actions.Job{}, nil, a); r.Status != sweep.Refused || !strings.Contains(r.Reason, reason) {
		p.t.Errorf("%+v is %s: %s; want a refusal with %q", a, r.Status, r.Reason, reason)
	}
	if !maps.Equal(before, p.contents()) {
		p.t.Errorf("%+v changed the table", a)
	}
}

func (p *partitionedTable) expectNotes(r action.Report, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		if !slices.ContainsFunc(r.Notes, func(n sweep.Note) bool { return strings.Contains(n.Message, text) }) {
			p.t.Errorf("no note says %q: %+v", text, r.Notes)
		}
	}
}

// failEachCall runs an action on a new table for each of its storage calls, which fails
// or is the last, and then again without a fault.
func failEachCall(t *testing.T, build func(*testing.T) *partitionedTable, a action.Action, between, after func(*partitionedTable)) {
	for diesAfter, fault := range map[bool]error{false: storetest.ErrInjected, true: storetest.LostReply(storetest.ErrInjected)} {
		n := 0
		for reached := true; reached && !t.Failed(); n++ {
			p := build(t)
			reached = false
			r, _ := p.perform(actions.Job{}, func(call storetest.Call) error {
				if call.Seq == n {
					reached = true
					return fault
				} else if call.Seq > n && diesAfter {
					return storetest.ErrInjected
				}
				return nil
			}, a)
			if between(p); r.Err() == nil {
				after(p)
			}
			r, _ = p.perform(actions.Job{}, nil, a)
			p.ok(r.Err())
			if after(p); t.Failed() {
				t.Logf("call %d failed with %#v", n, fault)
			}
		}
		if n < 20 {
			t.Errorf("there were only %d calls", n)
		}
	}
}
