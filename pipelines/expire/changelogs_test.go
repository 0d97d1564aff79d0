package expire_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/pipelines/expire"
)

// withChangelogs returns a table with the changelogs 1 to 5, and the snapshots 6 and 7.
func withChangelogs(t *testing.T) *lake {
	l := newLake(t, "changelog-producer=input", "changelog.num-retained.min=50")
	for range 7 {
		l.Overwrite(write{Partition: []string{"a"}, Changelog: true})
	}
	l.run(retain(2))
	return l
}

func changelogsBy(limits retention.ChangelogOverrides) tweak {
	return func(c *expire.Config) {
		c.Retention.Keep, c.Retention.Changelogs = retention.Keep{Snapshots: true, Consumers: true}, limits
	}
}

func TestChangelogsExpireAloneByPaimonsFlags(t *testing.T) {
	type limits = retention.ChangelogOverrides
	soon := time.Now().Add(time.Hour)
	for name, c := range map[string]struct {
		limits   limits
		consumer int64
		left     int
		hold     retention.Hold
	}{
		"by the table's options": {left: 5, hold: retention.HeldByMinimum},
		"a minimum alone":        {limits: limits{RetainMin: 1}, left: 5, hold: retention.HeldByAge},
		"a maximum":              {limits: limits{RetainMax: 4}, left: 2, hold: retention.HeldByAge},
		"an age":                 {limits: limits{OlderThan: soon}, left: 1, hold: retention.HeldAsNewest},
		"an age and a minimum":   {limits: limits{OlderThan: soon, RetainMin: 5}, left: 3, hold: retention.HeldByMinimum},
		"a consumer":             {limits: limits{RetainMax: 1}, consumer: 2, left: 4, hold: retention.HeldByConsumer},
		"all":                    {limits: limits{DeleteAll: true, RetainMin: 9}, consumer: 2},
	} {
		t.Run(name, func(t *testing.T) {
			l := withChangelogs(t)
			if c.consumer > 0 {
				l.consume("reader", c.consumer)
			}
			before := l.files()
			foreseen := l.run(changelogsBy(c.limits), func(c *expire.Config) { c.DryRun = true })
			if !slices.Equal(l.files(), before) {
				t.Error("the dry run changed the table")
			}
			done := l.run(changelogsBy(c.limits)).Tables[0]
			left := must(l.meta.ChangelogIDs(t.Context()))
			if len(left) != c.left || done.HeldBy != c.hold || done.ExpiredChangelogs != int64(5-c.left) || foreseen.PlannedFiles != done.DeletedFiles {
				t.Errorf("%v are left after %+v; the dry run had %d files", left, done, foreseen.PlannedFiles)
			}
			if stranded := len(done.Notes) == 1 && strings.Contains(done.Notes[0].Message, `"reader"`); stranded != c.limits.DeleteAll {
				t.Errorf("the notes are %v", done.Notes)
			}
			l.expectSnapshots(6, 7)
		})
	}
}

func TestDeletingAllChangelogsSurvivesEachFailingCall(t *testing.T) {
	all := changelogsBy(retention.ChangelogOverrides{DeleteAll: true})
	l := newLake(t, "changelog-producer=input", "changelog.num-retained.min=50")
	for range 3 {
		l.Overwrite(write{Partition: []string{"a"}, Changelog: true})
	}
	l.run(retain(1))
	files, original := func() []string { return storetest.Files(t, l.meta.Store(), l.Root()) }, t.TempDir()
	must(0, os.CopyFS(original, os.DirFS(l.Root())))
	l.run(all)
	want := files()
	if left := orphansOf(t, l.Root()); len(left) > 0 || strings.Contains(strings.Join(want, " "), "/changelog/") {
		t.Fatalf("%q are left, with the orphans %q", want, left)
	}
	for lostReply, fault := range map[bool]error{false: storetest.ErrInjected, true: storetest.LostReply(storetest.ErrInjected)} {
		for n, reached := int64(1), true; reached && !t.Failed(); n++ {
			must(0, errors.Join(os.RemoveAll(l.Root()), os.CopyFS(l.Root(), os.DirFS(original))))
			var calls atomic.Int64
			_, _ = expire.Run(t.Context(), l.config(all, serially, l.hook(func(call storetest.Call) error {
				if (call.Mutates || !lostReply) && calls.Add(1) == n {
					return fault
				}
				return nil
			})))
			reached = calls.Load() >= n
			if l.run(all); !slices.Equal(files(), want) {
				t.Errorf("after call %d failed, a rerun leaves %q and loses %q", n, without(files(), want), without(want, files()))
			}
		}
	}
}
