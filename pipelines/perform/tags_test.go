package perform

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/orphans"
	"github.com/lakedredge/dredge/runners"
)

func TestMain(m *testing.M) { os.Exit(storetest.RunInMemory(m)) }

// tagged is a table whose tag "v" alone keeps its second snapshot.
type tagged struct {
	*paimontest.Table
	t *testing.T
}

func emptyTagged(t *testing.T) tagged {
	return tagged{paimontest.Create(t, store.Local(), filepath.ToSlash(t.TempDir())+"/db.db/t", paimontest.Spec{PartitionKeys: []string{"p"}}), t}
}

func newTagged(t *testing.T) tagged {
	l := emptyTagged(t)
	l.Append(paimontest.Write{Partition: []string{"a"}, Index: true})
	l.Tag("v", l.Append(paimontest.Write{Partition: []string{"b"}}).ID)
	l.Overwrite(paimontest.Write{Partition: []string{"a"}, Index: true})
	l.MergeManifests() // Orphan removal keeps a file for as long as an entry mentions it.
	l.Expire(paimontest.Expiry{Retain: 1})
	return l
}

func (l tagged) files() []string { return storetest.Files(l.t, store.Local(), l.Root()) }

func (l tagged) config(a action.Action, hooks ...storetest.Hook) (c Config) {
	c.Tables, c.Actions, c.Runner = catalog.Selection{Path: l.Root()}, []action.Action{a}, runners.Options{Store: storetest.Config(l.t, hooks...)}
	return c
}

func (l tagged) run(c Config) Result {
	l.t.Helper()
	result, err := Run(l.t.Context(), c)
	if err != nil || result.Err() != nil {
		l.t.Fatal(err, result.Err())
	}
	return result
}

// expectAsAfter checks that the files are exactly those that are left by the builder's own deleting of a tag.
func (l tagged) expectAsAfter(branch *paimontest.Table, tag string, before []string) {
	l.t.Helper()
	found, needed := l.files(), l.Needed()
	branch.DeleteTag(tag)
	for _, path := range before {
		was, is := slices.Contains(needed, path), slices.Contains(l.Needed(), path)
		if there := slices.Contains(found, path); is && !there || was && !is && there {
			l.t.Errorf("%s is needed: %t, and there: %t", path, is, there)
		}
	}
}

func TestDeletingATagFreesWhatNoRootOfAnyBranchNeeds(t *testing.T) {
	freed := int64(0)
	for seed := range uint64(6) {
		random, l := rand.New(rand.NewPCG(seed, 0)), emptyTagged(t)
		var names []string
		for i := range 10 {
			w := paimontest.Write{Partition: []string{fmt.Sprint(random.IntN(2))}, Index: random.IntN(3) == 0, ExtraFiles: random.IntN(3) == 0, Statistics: random.IntN(4) == 0}
			id := []func(paimontest.Write) *paimon.Snapshot{l.Append, l.Overwrite, l.Compact}[random.IntN(3)](w).ID
			if random.IntN(5) == 0 {
				id = l.MergeManifests().ID
			}
			for random.IntN(3) == 0 || len(names) == 0 && i == 3 {
				names = append(names, fmt.Sprint("t", len(names)))
				l.Tag(names[len(names)-1], id)
			}
		}
		side := l.CreateBranch("side", names[0])
		side.Overwrite(paimontest.Write{Partition: []string{"0"}})
		side.Expire(paimontest.Expiry{Retain: 1 + random.IntN(2)})
		l.Expire(paimontest.Expiry{Retain: 1 + random.IntN(3)})
		for _, i := range random.Perm(len(names) + 1) {
			branch, c := l.Table, l.config(action.DeleteTag{TagName: names[i%len(names)]})
			if i == len(names) {
				branch, c.Branch = side, "side"
			}
			before := l.files()
			c.DryRun = true
			dry := l.run(c).Expiry
			if c.DryRun = false; !slices.Equal(before, l.files()) {
				t.Fatal("the dry run changed the table")
			} else if seed == 0 && i == 0 {
				c.Runner.Runner = runners.Prism
			}
			got := l.run(c).Expiry
			if freed += got.DeletedFiles; !slices.Equal(dry.Files, got.Files) || int(got.DeletedFiles) != len(before)-len(l.files())-1 {
				t.Errorf("seed %d: the dry run gave\n%v\nand the real one\n%v", seed, dry.Files, got.Files)
			}
			l.expectAsAfter(branch, names[i%len(names)], before)
		}
	}
	if freed < 50 {
		t.Errorf("only %d files were freed", freed)
	}
}

func TestATagThatIsWrittenAgainKeepsItsFiles(t *testing.T) {
	l := newTagged(t)
	before := l.files()
	content, err := os.ReadFile(l.Root() + "/tag/tag-v")
	restore := sync.OnceFunc(func() { err = errors.Join(err, os.WriteFile(l.Root()+"/tag/tag-v", content, 0o600)) })
	result := l.run(l.config(action.DeleteTag{TagName: "v"}, func(call storetest.Call) error {
		if call.Op == storetest.Stat && strings.Contains(call.Path, "/data-") { // the plan is made
			restore()
		}
		return nil
	}))
	if err != nil || result.Expiry.SparedFiles == 0 || !slices.Equal(before, l.files()) {
		t.Errorf("got %+v, %v", result.Expiry, err)
	}
}

func TestARollbackLeavesTheFilesOfTheTagsThatItDeletes(t *testing.T) {
	l := newTagged(t)
	l.Tag("later", l.Overwrite(paimontest.Write{Partition: []string{"c"}}).ID)
	if result := l.run(l.config(action.RollbackTo{Version: "4"})); result.Expiry != nil || !actions.DeletesTag(result.Tables[0].Edits) {
		t.Errorf("got %+v", result)
	}
}

func TestFailingEachCallOfDeletingATagLosesNothingAndSaysWhatIsLeft(t *testing.T) {
	for _, fault := range []error{storetest.ErrInjected, storetest.LostReply(storetest.ErrInjected)} {
		n := 0
		for reached := true; reached && !t.Failed(); n++ {
			l := newTagged(t)
			before, a := l.files(), action.DeleteTag{TagName: "v"}
			reached = false
			c := l.config(a, func(call storetest.Call) error {
				reached = reached || call.Seq == n
				return storetest.FailAt(n, fault)(call)
			})
			c.Runner.Parallelism = 1
			result, err := Run(t.Context(), c)
			_, tagErr := os.Stat(l.Root() + "/tag/tag-v")
			if failed := err != nil || result.Err() != nil; failed && tagErr == nil {
				l.run(l.config(a))
			} else if failed {
				if l.removeOrphans() > 0 && len(result.Tables[0].Edits) > 0 && !strings.Contains(fmt.Sprint(result.Tables[0].Notes), "remove_orphan_files") {
					t.Errorf("after call %d, got %+v", n, result)
				}
			}
			if l.expectAsAfter(l.Table, "v", before); t.Failed() {
				t.Logf("call %d failed with %#v", n, fault)
			}
		}
		if n < 40 && !t.Failed() {
			t.Errorf("there were only %d calls", n)
		}
	}
}

func (l tagged) removeOrphans() int64 {
	l.t.Helper()
	err := paimontest.SetAge(l.Root(), 48*time.Hour)
	result, runErr := orphans.Run(l.t.Context(), orphans.Config{Tables: catalog.Selection{Path: l.Root()}})
	if err := errors.Join(err, runErr, result.Err()); err != nil {
		l.t.Fatal(err)
	}
	return result.DeletedFiles
}

func TestAJobThatIsLeftRunningFreesTheFilesItself(t *testing.T) {
	for _, runner := range []string{runners.Direct, runners.Prism} {
		l := newTagged(t)
		before, c := l.files(), l.config(action.DeleteTag{TagName: "v"})
		c.Runner.Runner = runner
		run, err := runners.Start(t.Context(), c.Runner, "delete_tag", nil)
		if err != nil {
			t.Fatal(err)
		}
		tables := []catalog.Table{{Name: "t", Path: l.Root()}}
		result, err := execute(t.Context(), run, tables, c.Params, true)
		l.expectAsAfter(l.Table, "v", before)
		// A launcher that attaches later finds nothing left to submit.
		if err = errors.Join(result.free(t.Context(), run, tables, "", err), run.Close(t.Context())); err != nil || result.Expiry.PlannedFiles > 0 {
			t.Errorf("got %+v, %v", result.Expiry, err)
		}
	}
}
