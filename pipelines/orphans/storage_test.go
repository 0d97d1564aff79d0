package orphans_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/orphans"
)

func TestAFailedListingIsNotEmpty(t *testing.T) {
	s := localSite(t)
	b := s.create("t", paimontest.Spec{PartitionKeys: []string{"p"}})
	b.Append(write{Partition: []string{"a"}})
	b.AbandonCommit(write{Partition: []string{"a"}})
	b.AbandonCommit(write{Partition: []string{"b"}})
	s.settle()
	unlisted := store.Join(b.Root(), "p=a")
	_, want := splitByFolder(b.Orphans(), unlisted)
	result := s.expectGone(want, s.hook(func(call storetest.Call) error {
		if call.Mutates && store.Within(unlisted, call.Path) || call.Mutates && call.Path == unlisted {
			t.Errorf("%s %s", call.Op, call.Path)
		} else if call.Op == storetest.List && call.Path == unlisted {
			return storetest.ErrInjected
		}
		return nil
	}))
	if result.Tables[0].Status != sweep.Partial || result.FailedListings != 1 {
		t.Errorf("got %+v", result.Tables[0])
	}
	expectNote(t, result.Tables[0], sweep.NoteListingFailed)
}

// plantMany adds old orphans to a GCS table, each in the folder that dir gives.
func (s *site) plantMany(n int, dir func(i int) string) (paths []string) {
	for i := range n {
		paths = append(paths, store.Join(s.rootOf("t"), dir(i), dataName()))
		s.bucket.Put(s.t, paths[i], nil, time.Now().Add(-old))
	}
	return paths
}

func noLimit(c *orphans.Config) { c.MaxDeleteFraction = 1 }

func TestAFolderThatWasListedInPartIsLeftAlone(t *testing.T) {
	s := localSite(t)
	_, abandoned := s.plain()
	first := s.write("bucket-1/"+dataName(), "")
	for range 16_400 { // more than a page of a disk's listing
		s.must(os.Link(first, s.rootOf("t/bucket-1/"+dataName())))
	}
	s.settle()
	s.expectGone(abandoned, noLimit, s.hook(func(call storetest.Call) error {
		if call.Token != "" {
			return storetest.ErrInjected
		}
		return nil
	}))
}

func TestAFailedMiddlePageHidesNoNestedTable(t *testing.T) {
	s := gcsSite(t)
	s.create("t", paimontest.Spec{PartitionKeys: []string{"p"}}).Append(write{Partition: []string{"a"}})
	reachable := s.plantMany(5, func(int) string { return "p=a/bucket-0" })
	// The first page ends among the nested table's data, before its schema.
	s.create("t/p=b", paimontest.Spec{}).Append(write{})
	s.plantMany(1100, func(int) string { return "p=b/bucket-0" })
	s.settle()
	result := s.expectGone(reachable, noLimit, s.hook(func(call storetest.Call) error {
		if call.Token != "" {
			return storetest.ErrInjected
		}
		return nil
	}))
	if result.Tables[0].Status != sweep.Partial {
		t.Errorf("got %+v", result.Tables[0])
	}
}

func TestAFailedPageHidesNoTableAtAnExternalRoot(t *testing.T) {
	s := gcsSite(t)
	// No scan finds this table, and the first page ends before its schema.
	stranger := s.create("../stranger", paimontest.Spec{})
	stranger.Append(write{})
	for range 1100 {
		s.bucket.Put(t, store.Join(stranger.Root(), "bucket-1", dataName()), nil, time.Now().Add(-old))
	}
	_, own := splitByFolder(s.withExternal("t", stranger.Root()), stranger.Root())
	s.settle()
	s.expectGone(own, cleanExternal, noLimit, s.hook(func(call storetest.Call) error {
		if call.Token != "" {
			return storetest.ErrInjected
		}
		return nil
	}))
}

// unshared is a store on which a small table is marked as a large one is, folder by folder.
type unshared struct{ store.Store }

func (u unshared) Traits(path string) store.Traits {
	traits := u.Store.Traits(path)
	traits.CompleteListing = false
	return traits
}

func init() {
	store.RegisterWrapper("unshared", func(inner store.Store, _ string) (store.Store, error) { return unshared{inner}, nil })
}

func TestListRequestsFollowObjectsNotFolders(t *testing.T) {
	const objects = 12_000
	for name, dir := range map[string]func(int) string{
		"a folder each": func(i int) string { return fmt.Sprintf("p=%d/bucket-0", i) },
		"one folder":    func(int) string { return "p=a/bucket-0" },
		"skewed":        func(i int) string { return fmt.Sprintf("p=%d/bucket-%d", max(i-objects*3/4, 0), i%2) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := gcsSite(t)
			s.create("t", paimontest.Spec{PartitionKeys: []string{"p"}}).Append(write{Partition: []string{"a"}})
			s.settle()
			lists := func() (int, orphans.Result) {
				s.bucket.ResetCounts()
				// Marking must cost the same before the table has grown and after.
				result, err := orphans.Run(t.Context(), s.config(dryRun, func(c *orphans.Config) {
					c.Runner.Store.Wrappers = append(slices.Clone(c.Runner.Store.Wrappers), store.Plugin{Name: "unshared"})
				}))
				s.must(err)
				return s.bucket.Counts()[storetest.ListRequest], result
			}
			fixed, _ := lists()
			want := s.plantMany(objects, dir)
			total, result := lists()
			s.expectSame("planned", result.Paths(), want)
			// A page for each thousand objects, one for each thousand folders to choose
			// ranges and one to look for unknown roots, and a short page for each range.
			if extra := total - fixed; extra > 4*objects/1000 {
				t.Errorf("%d objects took %d more list requests", objects, extra)
			}
		})
	}
}

func TestDeniedDeletesAreCountedAsFailed(t *testing.T) {
	s := gcsSite(t)
	s.create("t", paimontest.Spec{}).Append(write{})
	planted := s.plantMany(1000, func(int) string { return "bucket-0" })
	s.settle()
	s.bucket.Inject(func(req storetest.Request) *storetest.Fault {
		if req.Kind == storetest.DeleteRequest && slices.Contains(planted[:3], req.Path) {
			return &storetest.Fault{Status: http.StatusForbidden}
		}
		return nil
	})
	result := s.expectGone(planted[3:])
	if result.FailedFiles != 3 || len(result.Failures) != 3 || result.Err() == nil {
		t.Fatalf("%d failed: %v", result.FailedFiles, result.Failures)
	}
	if cause := result.Failures[0].Error; !strings.Contains(cause, "storage.objects.delete") {
		t.Errorf("the cause does not name the permission: %s", cause)
	}
}
