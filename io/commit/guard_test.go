package commit_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakegcs"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakes3"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
)

func TestObjectStoreNeedsAGuard(t *testing.T) {
	for advice, server := range map[string]*storetest.Front{
		"gcs-connector 2.2.3":         &fakegcs.Start(t).Front,
		"do not commit conditionally": &fakes3.Start(t).Front,
	} {
		st := storetest.Open(t, server.Config)
		f := fixture{appendtest.Create(t, st, store.Join(server.Root, "t")), t}
		ids := f.Append(2, "a")
		change, files := f.rewrite("a"), f.Files()
		outcome := f.commit(change)
		f.wantFates(outcome, failed)
		f.wantReason(outcome, advice)
		if !slices.Equal(f.Files(), files) {
			t.Error("a refused commit changed the table")
		}

		probed := false
		watched := storetest.Wrap(st, func(call storetest.Call) error {
			probed = probed || strings.Contains(call.Path, "probe")
			return nil
		})
		guarded := must(commit.New(watched, commit.Config{User: "us", Guard: commit.Guard{Kind: commit.Conditional}}))
		f.wantFates(guarded.Commit(t.Context(), change), committed)
		f.wantIDs(ids)
		f.wantTidy()
		if probed != strings.HasPrefix(server.Root, "s3:") {
			t.Errorf("%s: probed is %v", server.Root, probed)
		}
	}
}

// catalogLock stands for the lock of a catalog that Java writers also take.
type catalogLock struct {
	sync.Mutex
	waiting    func()
	releaseErr error
}

var testLock catalogLock

func init() {
	commit.RegisterLock("test", func(map[string]string) (commit.Lock, error) { return &testLock, nil })
}

func (l *catalogLock) Hold(ctx context.Context, _ compaction.Table, publish func(context.Context) error) error {
	l.waiting()
	l.Lock()
	defer l.Unlock()
	return errors.Join(publish(ctx), l.releaseErr)
}

// Under the lock, a Java writer has seen that snapshot 2 is absent, and renames
// its own over whatever is there by the time we reach the lock.
func TestLockKeepsACheckThenRenameWriterOut(t *testing.T) {
	f := newFixture(t)
	ids := f.Append(2, "a")
	change := f.rewrite("a")
	ids = append(ids, f.Append(1, "b")...)
	java := f.Latest().Raw
	f.Rollback(1)
	testLock.Lock()
	rename := sync.OnceFunc(func() {
		f.Write(f.SnapshotPath(2), java)
		testLock.Unlock()
	})
	testLock.waiting, testLock.releaseErr = rename, errors.New("connection lost")

	c := must(commit.New(f.Store(), commit.Config{User: "us", Guard: commit.Guard{Kind: "test"}}))
	outcome := c.Commit(t.Context(), change)
	rename()
	f.wantFates(outcome, committed)
	f.wantSnapshots(1, 2, 3)
	f.wantIDs(ids)
	if len(outcome.Notes) != 1 || !strings.Contains(outcome.Notes[0], "connection lost") {
		t.Errorf("the notes are %q", outcome.Notes)
	}
}

// Our request arrives late, when a Java writer has the lock and has seen that snapshot 2 is absent.
func TestUnansweredSnapshotCountsOnlyIfItIsThereUnderTheLock(t *testing.T) {
	s3 := fakes3.Start(t)
	f := fixture{appendtest.Create(t, storetest.Open(t, s3.Config), store.Join(s3.Root, "t"), "commit.max-retry-wait", "20 ms"), t}
	ids := f.Append(2, "a")
	change := f.rewrite("a")
	ids = append(ids, f.Append(1, "b")...)
	java, turns := f.Latest().Raw, 0
	f.Rollback(1)
	testLock.releaseErr, testLock.waiting = nil, func() {
		if turns++; turns == 2 {
			f.Write(f.SnapshotPath(2), java)
		}
	}
	c := must(commit.New(storetest.Wrap(f.Store(), unanswered(func() {})), commit.Config{User: "us", Guard: commit.Guard{Kind: "test"}}))
	f.wantFates(c.Commit(t.Context(), change), committed)
	f.wantSnapshots(1, 2, 3)
	f.wantIDs(ids)
}

func TestUnansweredSnapshotIsWithdrawnUnderTheLock(t *testing.T) {
	f, _ := threeAppends(t)
	testLock.waiting, testLock.releaseErr = func() {}, nil
	st := storetest.Wrap(f.Store(), func(call storetest.Call) error {
		if call.Mutates && call.Path == f.SnapshotPath(4) && testLock.TryLock() {
			testLock.Unlock()
			t.Errorf("%s of the snapshot without the lock", call.Op)
		}
		return nil
	})
	st = storetest.Wrap(storetest.Wrap(st, before(publishes, func() { f.Rollback(1) })), unanswered(func() {}))
	c := must(commit.New(st, commit.Config{User: "us", Guard: commit.Guard{Kind: "test"}}))
	f.wantFates(c.Commit(t.Context(), f.rewrite("a")), conflicted)
	f.wantSnapshots(1)
}

func TestUnknownGuardIsAnError(t *testing.T) {
	if _, err := commit.New(store.Local(), commit.Config{User: "us", Guard: commit.Guard{Kind: "hope"}}); err == nil || !strings.Contains(err.Error(), "use conditional") {
		t.Errorf("got %v", err)
	}
}
