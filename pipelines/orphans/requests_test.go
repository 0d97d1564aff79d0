package orphans_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/resttest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/pipelines/orphans"
)

// The server does the counting. Deletes count as one request, which on S3 they are.
func TestASmallTableCostsFewRequests(t *testing.T) {
	for name, c := range map[string]struct {
		create func(s *site) (orphans []string)
		most   int
	}{
		"no orphans": {most: 12, create: func(s *site) []string {
			s.create("t", paimontest.Spec{}).Append(write{})
			return nil
		}},
		"orphans": {most: 16, create: func(s *site) []string {
			_, abandoned := s.plain()
			return abandoned
		}},
		"tags, branches, changelogs and schemas": {most: 19, create: func(s *site) []string {
			b, abandoned := s.plain()
			for i := 1; i <= 3; i++ {
				b.Tag(fmt.Sprint("v", i), int64(i))
				b.CreateBranch(fmt.Sprint("side", i), "v1").Append(write{})
				s.write(fmt.Sprint("schema/schema-", i), s.read("schema/schema-0"))
				s.edit(fmt.Sprint("schema/schema-", i), `^([^\[]*"id":\s*)0`, fmt.Sprint("${1}", i))
			}
			b.Expire(paimontest.Expiry{Retain: 1, KeepChangelogs: true})
			return abandoned
		}},
		"two pages of files, and a tag": {most: 20, create: func(s *site) []string {
			w := paimontest.Workload{LiveFiles: 1000, Orphans: 10, Partitions: 10, Snapshots: 10}
			s.must(paimontest.Generate(s.t.Context(), s.store, s.rootOf("t"), w))
			s.write("tag/tag-first", s.read("snapshot/snapshot-1"))
			planted, err := paimontest.PlantOrphans(s.t.Context(), s.store, s.rootOf("t"), w)
			s.must(err)
			return planted
		}},
	} {
		for kind, open := range map[string]func(*testing.T) *site{"S3": s3Site, "GCS": gcsSite} {
			t.Run(name+", on "+kind, func(t *testing.T) {
				s := open(t)
				// An earlier table pays for what a run does once.
				first := s.create("a", paimontest.Spec{})
				first.Append(write{})
				want := slices.Concat(first.AbandonCommit(write{}), c.create(s))
				s.settle()
				trace := s.traceBeyondOneRead(s.rootOf("t"), want)
				s.expectClean(want, serially)
				if got := trace(); len(got) > c.most || len(got) == 0 {
					t.Errorf("%d requests, want at most %d:\n%s", len(got), c.most, strings.Join(got, "\n"))
				}
			})
		}
	}
}

// traceBeyondOneRead notes the requests for a table, but for the first read of each file, and for deletes after the first.
func (s *site) traceBeyondOneRead(root string, planned []string) func() []string {
	var (
		mu    sync.Mutex
		trace []string
		seen  = map[string]bool{}
		// A run tries out S3's conditional deletes on one orphan, of whichever table comes first.
		probed bool
	)
	s.bucket.Inject(func(req storetest.Request) *storetest.Fault {
		mu.Lock()
		defer mu.Unlock()
		if req.Kind == storetest.StatRequest && !probed && slices.Contains(planned, req.Path) {
			probed = true
			return nil
		}
		line := fmt.Sprint(req.Kind, " ", req.Path)
		if req.Kind == storetest.DeleteRequest {
			line = "delete"
		}
		if path := strings.TrimSuffix(req.Path, "/"); path != root && !store.Within(root, path) {
			return nil
		} else if repeated := seen[line]; req.Kind == storetest.ReadRequest && !repeated || req.Kind == storetest.DeleteRequest && repeated {
			seen[line] = true
			return nil
		}
		seen[line], trace = true, append(trace, line)
		return nil
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return trace
	}
}

// No listing of the bucket shows this table's tag, or its newest snapshot.
func TestNoRequestIsSavedAtTheCostOfACatalogsRoots(t *testing.T) {
	s := s3Site(t)
	server := resttest.Start(t, resttest.Config{Store: s.store, Root: s.warehouse, Unfiled: 1})
	served := server.Add("db", "t")
	b := paimontest.Create(t, served.Store(), served.Path, paimontest.Spec{})
	served.Tag("held", b.Append(write{}).ID, time.Now(), 0)
	for range 2 {
		b.Overwrite(write{})
	}
	abandoned := b.AbandonCommit(write{})
	s.must(store.Remove(t.Context(), s.store, served.Path+"/snapshot/snapshot-1"))
	s.settle()
	s.expectClean(abandoned, func(c *orphans.Config) {
		c.Tables = catalog.Selection{Warehouse: resttest.Warehouse, Database: "db", Settings: server.Settings()}
	})
}
