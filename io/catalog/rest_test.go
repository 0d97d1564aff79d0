package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/resttest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakes3"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

// restFixture is a table with two snapshots, as a writer, its server and a job have it.
type restFixture struct {
	*testing.T
	server *resttest.Server
	served *resttest.Table
	writer *appendtest.Table
	viewed *table.Table
}

func newRESTFixture(t *testing.T, config resttest.Config) restFixture {
	f := restFixture{T: t, server: resttest.Start(t, config)}
	f.served = f.server.Add("db", "t")
	f.writer = appendtest.Create(t, f.served.Store(), f.served.Path)
	f.writer.Append(1, "mon")
	f.writer.Append(1, "mon")
	selection := Selection{Warehouse: resttest.Warehouse, Database: "db", Settings: f.server.Settings()}
	f.viewed = table.Open(storetest.Open(t, selection.Storage(storetest.Config(t))), f.served.Path)
	return f
}

func (f restFixture) ok(err error) {
	if f.Helper(); err != nil {
		f.Fatal(err)
	}
}

func (f restFixture) newest() *paimon.Snapshot {
	f.Helper()
	s, err := f.viewed.LatestSnapshot(f.Context())
	f.ok(err)
	return s
}

// plant writes a file behind the server's back.
func (f restFixture) plant(path string, data []byte) {
	f.ok(store.Local().WriteFile(f.Context(), path, data, store.Overwrite))
}

func TestASnapshotKeepsItsBytesWhenItMovesToItsFile(t *testing.T) {
	f := newRESTFixture(t, resttest.Config{Unfiled: 1})
	before := f.newest()
	f.writer.Append(1, "mon")
	if f.newest().ID != 3 {
		t.Fatal("the new snapshot is not listed")
	} else if after, err := f.viewed.Snapshot(t.Context(), 2); err != nil || !bytes.Equal(after.Raw, before.Raw) {
		t.Errorf("got %v, %v", after, err)
	}
}

func TestAnIDThatWasReusedIsTheServersWhateverItsFileSays(t *testing.T) {
	f := newRESTFixture(t, resttest.Config{Unfiled: 1})
	version := func() string {
		before := f.server.Counts()
		entry, err := f.viewed.Store().Stat(t.Context(), f.viewed.HintPath(table.LatestSnapshotHint))
		f.ok(err)
		if before["GET tables/*/snapshot"]++; !maps.Equal(before, f.server.Counts()) {
			t.Error("a look should be one request")
		}
		return entry.Version
	}
	undone, seen := f.newest(), version()
	if version() != seen {
		t.Error("the hint's version changed by itself")
	}
	f.served.RollBack(1)
	f.writer.Append(1, "tue")
	f.plant(f.viewed.SnapshotPath(2), undone.Raw)
	if got := f.newest(); got.ID != 2 || got.UUID == undone.UUID || version() == seen {
		t.Errorf("the undone snapshot still shows: %s", got.Raw)
	}
}

func TestAFieldThatTheServerDropsIsTakenFromTheFile(t *testing.T) {
	f := newRESTFixture(t, resttest.Config{Unfiled: 1})
	stored := f.newest()
	stored.Properties = map[string]string{"row-id-reassign.plan": "a-file"}
	data, err := stored.Marshal()
	f.ok(err)
	if f.plant(f.viewed.SnapshotPath(2), data); f.newest().ReassignPlan() != "a-file" {
		t.Error("a file that only the stored snapshot names would go unmarked")
	}
}

func TestWhatTheServerOwnsIsNotChangedAsAFile(t *testing.T) {
	f := newRESTFixture(t, resttest.Config{})
	st, raw, files := f.viewed.Store(), f.newest().Raw, f.writer.Files()
	latest := f.viewed.HintPath(table.LatestSnapshotHint)
	for change, err := range map[string]error{
		"a new snapshot":     st.WriteFile(t.Context(), f.viewed.SnapshotPath(3), raw, store.IfAbsent),
		"a new hint":         st.WriteFile(t.Context(), latest, []byte("1"), store.Overwrite),
		"a new schema":       st.WriteFile(t.Context(), f.viewed.SchemaPath(1), raw, store.IfAbsent),
		"a replaced tag":     st.WriteFile(t.Context(), f.viewed.TagPath("x"), raw, store.Overwrite),
		"no newest snapshot": store.Remove(t.Context(), st, f.viewed.SnapshotPath(2)),
		"no hint":            store.Remove(t.Context(), st, latest),
	} {
		if !errors.Is(err, store.ErrDenied) || !strings.Contains(err.Error(), `manages "db.t"`) || !slices.Equal(f.writer.Files(), files) {
			t.Errorf("%s: %v", change, err)
		}
	}
}

func TestWhatIsOnlyInTheFolderStillCounts(t *testing.T) {
	f := newRESTFixture(t, resttest.Config{Unfiled: 1})
	ctx, newest, branch := t.Context(), f.newest(), f.viewed.Branch("stored")
	schema, err := os.ReadFile(f.viewed.SchemaPath(0))
	f.ok(err)
	f.plant(branch.SchemaPath(0), schema)
	f.plant(branch.SnapshotPath(2), newest.Raw)
	f.plant(f.viewed.TagPath("stored"), newest.Raw)
	f.served.Tag("served", 1, time.Now(), 0)
	f.served.Branch("served", "served")
	for id, next := range map[string][2]int64{"slow file": {1, 2}, "slow server": {2, 1}} {
		f.plant(f.viewed.ConsumerPath(id), table.ConsumerContent(next[0]))
		f.served.SetConsumer(id, next[1])
		if got, err := f.viewed.Consumer(ctx, id); got != 1 {
			t.Errorf("the consumer %q is at %d: %v", id, got, err)
		}
	}
	tags, tagsErr := f.viewed.TagNames(ctx)
	branches, branchesErr := f.viewed.Branches(ctx)
	inBranch, err := branch.LatestSnapshot(ctx)
	f.ok(errors.Join(tagsErr, branchesErr, err))
	if both := []string{"served", "stored"}; !slices.Equal(tags, both) || !slices.Equal(branches, both) || inBranch.UUID != newest.UUID {
		t.Errorf("the tags are %v, and the branches %v", tags, branches)
	}
	if s, err := f.viewed.Branch("served").LatestSchema(ctx); err != nil || s.HighestFieldID != 1 || !slices.Equal(s.PartitionKeys, []string{"dt"}) {
		t.Errorf("the server's branch has the schema %v: %v", s, err)
	}
}

func TestAConsumerThatMovesOnTheServerIsNotIdleByItsFile(t *testing.T) {
	f := newRESTFixture(t, resttest.Config{Unfiled: 1})
	f.plant(f.viewed.ConsumerPath("reader"), table.ConsumerContent(1))
	for next, dated := range map[int64]bool{1: true, 2: false} {
		f.served.SetConsumer("reader", next)
		if got, err := f.viewed.DescribeConsumer(t.Context(), "reader"); err != nil || got.Next != 1 || got.Modified.IsZero() == dated {
			t.Errorf("with the server's at %d: %+v, %v", next, got, err)
		}
	}
}

func TestTheSchemaIsTheServersWhateverTheFolderHas(t *testing.T) {
	f := newRESTFixture(t, resttest.Config{})
	data, err := os.ReadFile(f.viewed.SchemaPath(0))
	f.ok(err)
	fields := fieldsOf(data)
	fields["options"] = map[string]any{"partition.expiration-time": "1 d", "data-file.external-paths": "s3://old"}
	f.plant(f.viewed.SchemaPath(0), documentOf(fields))
	fields["id"] = 1 // A change that the server began, and never made.
	f.plant(f.viewed.SchemaPath(1), documentOf(fields))
	f.server.Inject(func(r resttest.Request) *resttest.Fault {
		if r.Call != "GET tables/*" {
			return nil
		}
		return &resttest.Fault{Status: http.StatusOK, Body: fmt.Sprintf(`{"path": %q, "schemaId": 0, "schema": {"options": {"write-only": "true"}}}`, f.served.Path)}
	})
	s, err := f.viewed.LatestSchema(t.Context())
	if f.ok(err); s.ID != 0 {
		t.Error("files would be rewritten in a schema that no writer has")
	}
	s, err = f.viewed.Schema(t.Context(), 0)
	if f.ok(err); !maps.Equal(s.Options, paimon.Options{"write-only": "true", "data-file.external-paths": "s3://old"}) {
		t.Errorf("the options are %v", s.Options)
	}
}

func TestAFreshWorkerChangesNoTableThatItsServerMaintains(t *testing.T) {
	f := newRESTFixture(t, resttest.Config{})
	selection := Selection{Warehouse: resttest.Warehouse, Database: "db", Settings: f.server.Settings()}
	selection.Settings[keyServerMaintains] = "true"
	st, path := storetest.Open(t, selection.Storage(storetest.Config(t))), f.writer.DataPath(f.writer.Live()[0])
	if err := store.Remove(t.Context(), st, path); !errors.Is(err, store.ErrDenied) || !f.writer.Exists(path) {
		t.Errorf("the first request of a process was a delete: %v", err)
	}
}

func TestAnExternalTableIsComparedWithTheManagedOnesThatMayBeListed(t *testing.T) {
	f := newRESTFixture(t, resttest.Config{Unfiled: 1})
	alias := f.server.Add("db", "alias")
	alias.Path = f.served.Path
	alias.SetExternal()
	f.server.Inject(func(r resttest.Request) *resttest.Fault {
		return map[string]*resttest.Fault{"GET databases": {Status: http.StatusForbidden}}[r.Call]
	})
	selection := Selection{Warehouse: resttest.Warehouse, Database: "db", Table: "alias", Settings: f.server.Settings()}
	_, err := table.Open(storetest.Open(t, selection.Storage(storetest.Config(t))), alias.Path).SnapshotIDs(t.Context())
	if !strings.Contains(fmt.Sprint(err), `in the folder of "db.t"`) {
		t.Errorf("got %v", err)
	}
}

func TestARootThatAnotherWouldHideIsAnError(t *testing.T) {
	f := newRESTFixture(t, resttest.Config{Unfiled: 1})
	f.served.Tag("both", 1, time.Now(), 0)
	f.plant(f.viewed.TagPath("both"), f.newest().Raw)
	if _, err := f.viewed.Tag(t.Context(), "both"); err == nil || errors.Is(err, store.ErrNotFound) {
		t.Errorf("two tags of one name: %v", err)
	}
	for _, name := range []string{"", "a/../../b", "x5b1c0a52-3f0e-4c57-9d0b-7f6e1a2b3c4d.tmp", "success-file/x"} {
		f.server.Inject(func(r resttest.Request) *resttest.Fault {
			if r.Call == "GET tables/*/tags" || r.Call == "GET tables/*/branches" {
				return &resttest.Fault{Status: http.StatusOK, Body: fmt.Sprintf(`{"tags": [%q], "branches": [%[1]q]}`, name)}
			}
			return nil
		})
		_, tagsErr := f.viewed.TagNames(t.Context())
		if _, err := f.viewed.Branches(t.Context()); err == nil || tagsErr == nil {
			t.Errorf("the name %q: %v, %v", name, tagsErr, err)
		}
	}
}

func TestAnUploadOutlastsTheTokenThatItBeganWith(t *testing.T) {
	s3 := fakes3.Start(t)
	tokens := resttest.NewTokens(&s3.Front, time.Hour)
	f := newRESTFixture(t, resttest.Config{Store: storetest.Open(t, s3.Config), Root: s3.Root, Tokens: tokens.Issue})
	path := store.Join(f.served.Path, "large")
	w, err := f.viewed.Store().Create(t.Context(), path)
	f.ok(err)
	for range 2 {
		_, err = w.Write(make([]byte, 9<<20))
		f.ok(err)
		tokens.Lapse()
	}
	f.ok(w.Commit())
	if entry, err := f.viewed.Store().Stat(t.Context(), path); entry.Size != 18<<20 || tokens.Rejected.Load() != 2 {
		t.Errorf("after %d rejections: %v, %v", tokens.Rejected.Load(), entry, err)
	}
}

func TestStorageSettingsRankAsInJava(t *testing.T) {
	expires := time.UnixMilli(time.Now().Add(time.Hour).UnixMilli())
	f := newRESTFixture(t, resttest.Config{Tokens: func() (map[string]string, time.Time) {
		return map[string]string{"fs.s3a.access.key": "token's", "fs.oss.endpoint": "token's", "io-cache.policy": "read"}, expires
	}})
	f.server.Inject(func(r resttest.Request) *resttest.Fault {
		if r.Call != "GET config" {
			return nil
		}
		return &resttest.Fault{Status: http.StatusOK, Body: `{
			"defaults": {"prefix": "cat 1", "data-token.enabled": "true", "s3.endpoint": "default", "s3.region": "default", "header.X-Resttest-Instance": "1"},
			"overrides": {"s3.access-key": "override", "s3.path.style.access": "override", "uri": "elsewhere"}}`}
	})
	settings := f.server.Settings()
	settings["fs.s3a.endpoint"], settings["s3.path.style.access"], settings["dlf.oss-endpoint"] = "ours", "ours", "ours"
	c, err := openREST(settings)
	f.ok(err)
	defer c.Close()
	got, until, err := c.Storage(t.Context(), Table{Database: "db", Name: "t", Path: f.served.Path})
	want := map[string]string{"s3.region": "default", "s3.path.style.access": "override", "fs.s3a.access.key": "token's", "fs.oss.endpoint": "ours"}
	if err != nil || !maps.Equal(got, want) || !until.Equal(expires) {
		t.Errorf("got %v until %v: %v", got, until, err)
	}
}

func TestDLFIsKnownByItsHost(t *testing.T) {
	for host, want := range map[string]bool{"cn-hangzhou-vpc.dlf.aliyuncs.com": true, "dlfnext.cn-hangzhou.aliyuncs.com": true, "dlf.example": false} {
		if isDLF(host) != want {
			t.Errorf("%s: want %v", host, want)
		}
	}
}
