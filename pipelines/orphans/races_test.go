package orphans_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/orphans"
)

// atEachCall runs a test with n = 0, 1, ... until the run that it makes has fewer
// than n storage calls. The test passes its action to at, for a hook that
// performs it before call n.
func atEachCall(t *testing.T, open func(*testing.T) *site, test func(s *site, at func(storetest.Hook) tweak)) {
	const fewestCalls = 20 // any run makes more, so a sweep that ends sooner proves nothing
	for n := 0; !t.Failed(); n++ {
		reached := false
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			s := open(t)
			test(s, func(action storetest.Hook) tweak {
				return s.hook(func(call storetest.Call) error {
					if call.Seq != n {
						return nil
					}
					reached = true
					t.Cleanup(func() {
						if t.Failed() {
							t.Logf("that was before %s %s", call.Op, call.Path)
						}
					})
					return action(call)
				})
			})
		})
		if !reached {
			if n < fewestCalls && !t.Failed() {
				t.Errorf("the run made only %d storage calls", n)
			}
			return
		}
	}
}

// A race is a table's history, and what a writer does to it during the clean.
type race struct{ before, during func(b *paimontest.Table) }

// replaceAll leaves old files live, but only through new manifests.
func replaceAll(b *paimontest.Table) {
	b.Append(write{})
	b.MergeManifests()
	b.Expire(paimontest.Expiry{Retain: 1})
}

// bury leaves a snapshot's files live only through whatever else holds it.
func bury(b *paimontest.Table) {
	b.Overwrite(write{})
	b.MergeManifests()
	b.Expire(paimontest.Expiry{Retain: 1})
}

var races = map[string]race{
	// With one retained snapshot, Paimon's own cleaner finds no used file at all.
	"commit and expiry": {
		func(b *paimontest.Table) { b.Expire(paimontest.Expiry{Retain: 1}) },
		replaceAll,
	},
	"compaction and expiry": {
		func(*paimontest.Table) {},
		func(b *paimontest.Table) { b.Compact(write{}); replaceAll(b) },
	},
	"tag, then expiry": {
		func(*paimontest.Table) {},
		func(b *paimontest.Table) { b.Tag("kept", b.Latest().ID); bury(b) },
	},
	"expiry into changelogs": {
		func(*paimontest.Table) {},
		func(b *paimontest.Table) {
			b.Overwrite(write{})
			b.MergeManifests()
			b.Expire(paimontest.Expiry{Retain: 1, KeepChangelogs: true})
		},
	},
	"tag replaced": {
		func(b *paimontest.Table) { b.Tag("daily", b.Latest().ID); bury(b) },
		func(b *paimontest.Table) { b.Tag("daily", b.Latest().ID); bury(b) },
	},
	"rollback, and its ids used again": {
		func(b *paimontest.Table) { b.Overwrite(write{}) },
		func(b *paimontest.Table) { b.Rollback(2); replaceAll(b) },
	},
	"rollback to an expired tag, which is then deleted": {
		func(b *paimontest.Table) { b.Tag("good", b.Latest().ID); bury(b) },
		func(b *paimontest.Table) { b.RollbackToTag("good"); b.DeleteTag("good") },
	},
	"branch from a tag, which is then deleted": {
		func(b *paimontest.Table) { b.Tag("base", b.Latest().ID); bury(b) },
		func(b *paimontest.Table) { replaceAll(b.CreateBranch("side", "base")); b.DeleteTag("base") },
	},
}

func TestNoLiveFileGoesWhateverAWriterDoesBetweenTwoCalls(t *testing.T) {
	for name, race := range races {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atEachCall(t, localSite, func(s *site, at func(storetest.Hook) tweak) { s.race(race, at) })
		})
		t.Run(name+", read ahead", func(t *testing.T) {
			t.Parallel()
			atEachCall(t, spreadSite, func(s *site, at func(storetest.Hook) tweak) { s.race(race, at) })
		})
		t.Run(name+", on S3", func(t *testing.T) {
			t.Parallel()
			atEachCall(t, s3Site, func(s *site, at func(storetest.Hook) tweak) { s.race(race, at) })
		})
	}
	t.Run("on GCS", func(t *testing.T) {
		t.Parallel()
		atEachCall(t, gcsSite, func(s *site, at func(storetest.Hook) tweak) { s.race(races["commit and expiry"], at) })
	})
}

func (s *site) race(race race, at func(storetest.Hook) tweak) {
	b := s.create("t", paimontest.Spec{})
	b.Append(write{Index: true})
	b.Append(write{})
	abandoned := b.AbandonCommit(write{})
	race.before(b)
	s.settle()
	result, gone, err := s.try(s.t.Context(), serially, at(func(storetest.Call) error {
		race.during(b)
		return nil
	}))
	s.must(errors.Join(err, result.Err()))
	if lost := b.Missing(); len(lost) > 0 {
		s.t.Errorf("lost %q", lost)
	}
	// No race brings a dead file back, so the plan must be right by itself. Reading
	// the roots again before deleting would otherwise hide a fault in the rounds.
	if result.SparedFiles > 0 {
		s.t.Errorf("the plan named %d live files", result.SparedFiles)
	}
	if left := without(abandoned, gone); len(left) > 0 {
		s.t.Errorf("left %q", left)
	}
}

func TestATableThatNeverHoldsStillIsRefused(t *testing.T) {
	// The listing that follows that of the snapshots is a shared one on an object store.
	for folder, s := range map[string]*site{"/tag": localSite(t), "/t": s3Site(t)} {
		b, _ := s.plain()
		s.settle()
		result, _, err := s.try(t.Context(), serially, s.hook(func(call storetest.Call) error {
			if call.Op == storetest.List && strings.HasSuffix(call.Path, folder) {
				replaceAll(b) // every snapshot that was just listed is gone
			}
			return nil
		}))
		s.must(err)
		if table := result.Tables[0]; table.Status != sweep.Refused || table.DeletedFiles > 0 || len(b.Missing()) > 0 {
			t.Errorf("got %+v, and lost %q", table, b.Missing())
		}
	}
}

func TestAWriterThatKeepsCommittingDoesNotHoldUpTheClean(t *testing.T) {
	for _, s := range []*site{localSite(t), s3Site(t)} {
		b, abandoned := s.plain()
		s.settle()
		s.expectClean(abandoned, serially, s.hook(func(call storetest.Call) error {
			if call.Op == storetest.List || strings.HasSuffix(call.Path, "/LATEST") {
				b.Append(write{})
			}
			return nil
		}))
	}
}

func TestARootThatCannotBeReadAgainStopsTheDeletes(t *testing.T) {
	s := localSite(t)
	s.plain()
	s.settle()
	s.expectRefused("reading the references again", s.hook(func(call storetest.Call) error {
		if call.Op == storetest.Append { // the plan is being recorded
			s.write("tag/tag-late", "{")
		}
		return nil
	}))
}

func TestRootsAreReadAgainBeforeDeleting(t *testing.T) {
	for _, root := range []string{"tag/tag-late", "tag/tag-reused", "branch/branch-late/snapshot/snapshot-4"} {
		everywhere(t, func(t *testing.T, s *site) {
			b, abandoned := s.plain()
			b.Tag("reused", 1)
			b.Append(write{})
			snapshot := s.read("snapshot/snapshot-4")
			b.Rollback(3)
			revived := without(b.Orphans(), abandoned)
			s.settle()
			var once sync.Once
			result := s.expectClean(abandoned, s.hook(func(call storetest.Call) error {
				if call.Op == storetest.Append { // the plan is being recorded
					once.Do(func() {
						s.write("branch/branch-late/schema/schema-0", s.read("schema/schema-0"))
						s.write(root, snapshot)
					})
				}
				return nil
			}))
			if result.SparedFiles != int64(len(revived)) || len(revived) == 0 {
				t.Errorf("spared %d files, want %d", result.SparedFiles, len(revived))
			}
		})
	}
}

func TestAFileWrittenAgainAfterListingIsNotMovedToTheTrash(t *testing.T) {
	s := localSite(t)
	_, abandoned := s.plain()
	s.settle()
	rewrite := sync.OnceValue(func() error {
		return s.store.WriteFile(t.Context(), abandoned[0], []byte("new content"), store.Overwrite)
	})
	s.expectClean(abandoned[1:], trashTo(t.TempDir()), s.hook(func(call storetest.Call) error {
		if call.Op == storetest.Append { // the plan is being recorded
			return rewrite()
		}
		return nil
	}))
}

func TestAFileWrittenAgainAfterListingStays(t *testing.T) {
	everywhere(t, func(t *testing.T, s *site) {
		_, abandoned := s.plain()
		s.settle()
		result := s.expectClean(abandoned[1:], s.hook(func(call storetest.Call) error {
			if call.Op == storetest.Delete && call.Path == abandoned[0] {
				return s.store.WriteFile(t.Context(), call.Path, []byte("new content"), store.Overwrite)
			}
			return nil
		}))
		if result.SparedFiles != 1 {
			t.Errorf("spared %d files", result.SparedFiles)
		}
	})
}

func TestOverlappingRunsAreSafe(t *testing.T) {
	atEachCall(t, localSite, func(s *site, at func(storetest.Hook) tweak) {
		_, abandoned := s.plain()
		s.settle()
		result, gone, err := s.try(s.t.Context(), serially, at(func(storetest.Call) error {
			other, err := orphans.Run(context.Background(), s.config())
			return errors.Join(err, other.Err())
		}))
		s.must(errors.Join(err, result.Err()))
		s.expectSame("deleted", gone, abandoned)
		if extra := without(result.Paths(), abandoned); len(extra) > 0 || !slices.IsSorted(result.Paths()) {
			s.t.Errorf("reported %q", result.Paths())
		}
	})
}
