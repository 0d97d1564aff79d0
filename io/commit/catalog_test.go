package commit_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

type noTables struct{}

func (noTables) Tables(context.Context, string, string) ([]catalog.Table, error) { return nil, nil }
func (noTables) Uses(string) bool                                                { return false }
func (noTables) Close()                                                          {}

// server is a catalog that publishes, and locker one that locks, as the test says.
type (
	server struct{ noTables }
	locker struct{ noTables }
)

var (
	onPublish func(catalog.Commit) error
	lockCalls []string
)

func init() {
	catalog.Register("server", func(catalog.Config) (catalog.Catalog, error) { return server{}, nil })
	catalog.Register("locker", func(catalog.Config) (catalog.Catalog, error) { return locker{}, nil })
}

func (server) Publish(_ context.Context, c catalog.Commit) error { return onPublish(c) }

func (locker) CheckLock(_ context.Context, t catalog.Table) error {
	if t.Database == "" {
		return errors.New("the catalog does not list it")
	}
	return nil
}

func (locker) Hold(ctx context.Context, t catalog.Table, branch string, publish func(context.Context) error) error {
	lockCalls = append(lockCalls, t.Database, t.Name, branch)
	defer func() { lockCalls = append(lockCalls, "released") }()
	return publish(ctx)
}

func TestCatalogIsTheGuardWhereItsWritersHaveItSo(t *testing.T) {
	const jdbc, hive = "metastore=JDBC uri=jdbc:postgresql://db/lake ", "metastore=Hive uri=thrift://localhost:9083 "
	for _, test := range []struct{ given, settings, path, want string }{
		{"", jdbc, "/lake", "guard "},
		{"", jdbc, "s3://lake", "guard jdbc"},
		{"conditional", jdbc + "lock.enabled=TRUE lock.type=jdbc", "/lake", "guard jdbc"},
		{"", jdbc + "lock.enabled=false", "gs://lake", "guard "},
		{"", jdbc + "lock.type=hive", "s3://lake", "lock.type=hive is not supported: dredge can take only the catalog's own lock"},
		{"jdbc", "uri=jdbc:postgresql://db/lake", "/lake", "guard jdbc"},
		{"test", jdbc, "s3://lake", "guard test"},
		{"conditional", "metastore=hive", "s3://lake", "guard conditional"},
		{"", "metastore=hive", "s3://lake", "guard "},
		{"", hive, "/lake", "guard "},
		{"", hive, "s3://lake", "guard hive"},
		{"conditional", hive + "lock.enabled=true lock.type=hive", "/lake", "guard hive"},
		{"", hive + "lock.type=jdbc", "s3://lake", "lock.type=jdbc is not supported: dredge can take only the catalog's own lock"},
		{"conditional", hive + "lock.type=jdbc", "s3://lake", "guard conditional"},
		{"test", hive, "s3://lake", "guard test"},
		{"", "metastore=hive lock.enabled=true", "/lake",
			"lock.enabled=true asks for Hive's lock, but no Hive metastore is named; set uri=thrift://host:9083 or hive-conf-dir, or pass Guard.Kind conditional"},
		{"", "metastore=locker", "s3://lake", "guard locker"},
		{"conditional", "metastore=server lock.enabled=false", "/lake", "guard server"},
		{"test", "metastore=server", "/lake", "metastore=server publishes the table's snapshots itself, so the commit guard test cannot be used"},
	} {
		settings := map[string]string{}
		for _, pair := range strings.Fields(test.settings) {
			key, value, _ := strings.Cut(pair, "=")
			settings[key] = value
		}
		guard, err := commit.Guard{Kind: test.given}.WithCatalog(settings, test.path)
		got := "guard " + guard.Kind
		if err = errors.Join(err, guard.Validate()); err != nil {
			got = err.Error()
		}
		if got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
	for _, kind := range []string{"filesystem", "hive"} {
		guard := commit.Guard{Kind: kind, Settings: map[string]string{"metastore": kind}}
		if _, err := commit.New(store.Local(), commit.Config{User: "us", Guard: guard}); err == nil {
			t.Errorf("metastore=%s, with no lock to take, passed for a guard", kind)
		}
	}
}

// commitThrough commits to a table that its catalog calls "a.b"."c.d", whatever its folder is.
func (f fixture) commitThrough(metastore string, change compaction.Rewritten, hook storetest.Hook) compaction.Outcome {
	guard := must(commit.Guard{}.WithCatalog(map[string]string{"metastore": metastore, "lock.enabled": "true"}, f.Root()))
	change.Table = catalog.Table{Database: "a.b", Name: "c.d", Path: f.Root()}.Target(nil)
	return must(commit.New(storetest.Wrap(f.Store(), hook), commit.Config{User: "us", Guard: guard})).Commit(f.t.Context(), change)
}

func TestCatalogLocksATableByItsOwnNames(t *testing.T) {
	f := newFixture(t)
	f.Append(2, "a")
	lockCalls = nil
	f.wantFates(f.commitThrough("locker", f.rewrite("a"), before(publishes, func() { lockCalls = append(lockCalls, "published") })), committed)
	if want := []string{"a.b", "c.d", "main", "published", "released"}; !slices.Equal(lockCalls, want) {
		t.Errorf("got %q, want %q", lockCalls, want)
	}
	guard := commit.Guard{Kind: "locker", Settings: map[string]string{"metastore": "locker"}}
	f.Append(1, "a")
	f.wantFates(must(commit.New(f.Store(), commit.Config{User: "us", Guard: guard})).Commit(t.Context(), f.rewrite("a")), failed)
}

func TestServerPublishes(t *testing.T) {
	// The server writes the snapshot in bytes of its own.
	write := func(f fixture, c catalog.Commit) {
		f.Write(f.SnapshotPath(c.Snapshot.ID), append(c.Snapshot.Raw, '\n'))
	}
	var accepted catalog.Commit
	for name, test := range map[string]struct {
		// reply answers the nth request. Without an error the snapshot is then written.
		reply     func(f fixture, n int, c catalog.Commit) error
		want      compaction.Status
		snapshots []int64
		tidy      bool
	}{
		"at once": {func(fixture, int, catalog.Commit) error { return nil }, committed, []int64{1, 2}, true},
		"after a lost race": {func(f fixture, n int, _ catalog.Commit) error {
			if n > 1 {
				return nil
			}
			f.Commit(paimon.CommitAppend, func(*paimon.Snapshot) []paimon.Entry { return nil })
			return store.ErrExists
		}, committed, []int64{1, 2, 3}, true},
		"its client's retry is refused": {func(f fixture, _ int, c catalog.Commit) error {
			write(f, c)
			return store.ErrExists
		}, committed, []int64{1, 2}, true},
		"the reply is lost, and the file comes late": {func(f fixture, n int, c catalog.Commit) error {
			switch n {
			case 1:
				accepted = c
				return errors.New("connection reset")
			case 3:
				write(f, accepted)
			}
			return store.ErrExists
		}, committed, []int64{1, 2}, false},
		"it denies": {func(_ fixture, n int, _ catalog.Commit) error {
			if n > 1 {
				return nil
			}
			return fmt.Errorf("bad token %s: %w", "t0ken-of-the-test", store.ErrDenied)
		}, failed, []int64{1}, false},
	} {
		t.Run(name, func(t *testing.T) {
			store.Protect("t0ken-of-the-test")
			f, requests := newFixture(t), 0
			ids := f.Append(2, "a")
			onPublish = func(c catalog.Commit) error {
				if got := fmt.Sprintf("%s %s %d %d", c.Table, c.Branch, c.Snapshot.ID-c.Base.ID, len(c.Delta)); got != "a.b.c.d main 1 3" {
					t.Errorf("the server got %s", got)
				}
				requests++
				err := test.reply(f, requests, c)
				if err == nil {
					write(f, c)
				}
				return err
			}
			outcome := f.commitThrough("server", f.rewrite("a"), func(call storetest.Call) error {
				if call.Mutates && strings.Contains(call.Path, "/snapshot/") {
					t.Errorf("the commit itself changed %s", call.Path)
				}
				return nil
			})
			f.wantFates(outcome, test.want)
			f.wantSnapshots(test.snapshots...)
			f.wantIDs(ids)
			if test.tidy {
				f.wantTidy()
			} else if test.want == failed {
				f.wantReason(outcome, "bad token ***")
			}
		})
	}
}
