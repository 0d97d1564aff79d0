package commit_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/keyedtest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sortedruns"
)

// bucketFixture is a primary-key table of one bucket in each partition.
type bucketFixture struct {
	fixture
	keyed *keyedtest.Table
}

func newBucketFixture(t *testing.T, options ...string) bucketFixture {
	k := keyedtest.Create(t, store.Local(), t.TempDir(), append([]string{"commit.max-retry-wait", "1 ms"}, options...)...)
	return bucketFixture{fixture{k.Table, t}, k}
}

// upgrade moves the files of level 0 of each partition to a level, as one task each.
func (f bucketFixture) upgrade(level int32, partitions ...string) compaction.Rewritten {
	base := must(commit.ReadCompactable(context.Background(), f.Store(), f.Target()))
	change := compaction.Rewritten{Table: f.Target(), Basis: compaction.BasisOf(base.Snapshot)}
	for _, dt := range partitions {
		r := compaction.Rewrite{Task: compaction.Task{Partition: f.Partition(dt)}, Bucket: &compaction.BucketRewrite{TotalBuckets: 1}, Columns: compaction.ColumnsOf(base.Schema)}
		var levels sortedruns.Levels
		for _, e := range f.Live(dt) {
			if levels = append(levels, sortedruns.LevelFileOf(&e)); e.File.Level == 0 {
				r.Task.Files, r.Bucket.Upgraded = append(r.Task.Files, compaction.FileOf(&e)), append(r.Bucket.Upgraded, e.File)
			}
			r.Dir, _ = store.Split(f.DataPath(e))
		}
		r.Task.Bucket = &compaction.Bucket{
			OutputLevel: level, TopLevel: 5, Schema: compaction.MeaningOf(base.Schema),
			Levels: levels.Digest(compaction.VectorsByBucket(base.Vectors.Entries())[r.Task.BucketID()]),
		}
		change.Rewrites = append(change.Rewrites, r)
	}
	return change
}

// addChangelog gives a rewrite a copy of its first file as its changelog.
func (f bucketFixture) addChangelog(r compaction.Rewrite) {
	file := r.Bucket.Upgraded[0]
	data := must(f.Store().ReadFile(context.Background(), store.Join(r.Dir, file.FileName), file.FileSize))
	file.FileName = "changelog-" + file.FileName[len("data-"):]
	f.Write(store.Join(r.Dir, file.FileName), data)
	r.Bucket.Changelog = []paimon.DataFile{file}
}

func TestRepeatedUpgradeRecognisesItselfAndRepeatsNoChangelog(t *testing.T) {
	f := newBucketFixture(t, "changelog-producer", "lookup")
	f.keyed.Put("a", 1, 2)
	change := f.upgrade(5, "a")
	f.addChangelog(change.Rewrites[0])
	for range 2 {
		outcome := f.commit(change)
		if f.wantFates(outcome, compaction.Committed); outcome.Tasks[0].SnapshotID != 2 {
			t.Errorf("got %+v", outcome)
		}
		f.keyed.Put("a", 3)
	}
	f.wantSnapshots(1, 2, 3, 4)
	f.keyed.Check()
	f.wantTidy()
}

// With no new data file, nothing shows that the snapshot which removed the inputs is not our own.
func TestChangelogOfABucketThatWasEmptiedIsNotTakenForUnused(t *testing.T) {
	f := newBucketFixture(t)
	f.keyed.Put("a", -1)
	change := f.upgrade(5, "a")
	r := change.Rewrites[0]
	f.addChangelog(r)
	r.Bucket.Rewritten, r.Bucket.Upgraded = r.Bucket.Upgraded, nil
	for range 2 {
		outcome := f.commit(change)
		f.wantFates(outcome, compaction.Committed)
	}
	if f.wantSnapshots(1, 2); !f.Exists(f.DataPath(f.Changelog(2)[0])) {
		t.Error("the committed changelog was deleted")
	}
}

func TestBucketIsCommittedOnlyAsItWasPlanned(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(bucketFixture)
		reason    string
	}{
		"a new file in level 0": {func(f bucketFixture) { f.keyed.Put("a", 1, 20) }, ""},
		"another bucket is compacted": {func(f bucketFixture) {
			f.keyed.Put("c", 1)
			f.commit(f.upgrade(5, "c"))
		}, ""},
		"a file above moves": {func(f bucketFixture) {
			f.Commit(paimon.CommitCompact, func(*paimon.Snapshot) []paimon.Entry {
				old := f.Live("a")[0]
				moved := old
				old.Kind, moved.File.Level = paimon.Delete, 6
				return []paimon.Entry{old, moved}
			})
		}, "levels or deletion vectors"},
		"the bucket gets an index file": {func(f bucketFixture) {
			f.Commit(paimon.CommitCompact, func(next *paimon.Snapshot) []paimon.Entry {
				next.IndexManifest = f.WriteIndex([]paimon.IndexEntry{{Partition: f.Partition("a"), IndexType: paimon.IndexDeletionVectors, FileName: "index-x", FileSize: 1}})
				f.Write(store.Join(f.Root(), "index", "index-x"), []byte{1})
				return nil
			})
		}, "levels or deletion vectors"},
		"the partition is overwritten": {func(f bucketFixture) { f.keyed.Drop("a") }, "removed one of its files"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newBucketFixture(t)
			f.keyed.Put("a", 1, 2)
			f.commit(f.upgrade(5, "a"))
			f.keyed.Put("a", 2, 3)
			f.keyed.Put("b", 1)
			// The first attempt has passed its checks, so the second finds the change.
			outcome := f.commit(f.upgrade(4, "a", "b"), before(writesList, func() { c.meanwhile(f) }))
			if c.reason == "" {
				f.wantFates(outcome, compaction.Committed, compaction.Committed)
			} else {
				f.wantFates(outcome, compaction.Conflicted, compaction.Committed)
			}
			f.wantReason(outcome, c.reason)
			f.keyed.Check()
		})
	}
}

// A committer that has read a manifest goes back only to the entries that it needs.
func TestCommitterFindsABucketsLevelsInManifestsThatItHasCached(t *testing.T) {
	f := newBucketFixture(t)
	committer := must(commit.New(f.Store(), commit.Config{User: "us"}))
	for i, dt := range []string{"a", "b", "a", "b", "a"} {
		f.keyed.Put(dt, 1)
		f.wantFates(committer.Commit(t.Context(), f.upgrade(int32(5-i), dt)), compaction.Committed)
	}
	f.keyed.Check()
}

func TestBucketIsNotCommittedUnderOtherMergeOptions(t *testing.T) {
	for name, alter := range map[string]func(*paimon.Schema){
		"a new schema":               func(s *paimon.Schema) { s.Options["changelog-producer"] = "lookup" },
		"a schema under the same id": func(s *paimon.Schema) { s.ID, s.Options["changelog-producer"] = 0, "lookup" },
	} {
		t.Run(name, func(t *testing.T) {
			f := newBucketFixture(t)
			f.keyed.Put("a", 1)
			change := f.upgrade(5, "a")
			f.Alter(alter)
			outcome := f.commit(change)
			f.wantFates(outcome, compaction.Conflicted)
			f.wantReason(outcome, "schema or options have changed")
		})
	}
}

func TestLevelWhoseKeysWouldOverlapIsRefused(t *testing.T) {
	for first, want := range map[int64]compaction.Status{2: compaction.Failed, 3: compaction.Failed, 4: compaction.Committed} {
		f := newBucketFixture(t)
		f.keyed.Put("a", 1, 3)
		f.commit(f.upgrade(5, "a"))
		f.keyed.Put("a", first, 300)
		f.wantFates(f.commit(f.upgrade(5, "a")), want)
	}
}

func TestAppendRewriteAndReadBaseStillRefuseAPrimaryKeyTable(t *testing.T) {
	f := newBucketFixture(t)
	f.keyed.Put("a", 1)
	if _, err := commit.ReadBase(t.Context(), f.Store(), f.Target()); commit.ProblemOf(err).Status != compaction.Skipped {
		t.Errorf("got %v", err)
	}
	change := f.upgrade(5, "a")
	change.Rewrites[0].Task.Bucket = nil
	f.wantFates(f.commit(change), compaction.Skipped)
}

func TestOtherCompactorIsFoundWithoutReadingHistoryTwice(t *testing.T) {
	f := newBucketFixture(t)
	var reads atomic.Int64
	var other compaction.OtherCompactor
	look := func(wantSnapshot, wantReads int64) {
		t.Helper()
		base := must(commit.ReadCompactable(t.Context(), storetest.Wrap(f.Store(), func(storetest.Call) error {
			reads.Add(1)
			return nil
		}), f.Target()))
		reads.Store(0)
		if other = must(base.OtherCompactor(t.Context(), other, time.Now(), 4)); other.SnapshotID != wantSnapshot || reads.Load() > wantReads {
			t.Fatalf("got %+v in %d reads, want snapshot %d in %d", other, reads.Load(), wantSnapshot, wantReads)
		}
	}
	write := func(commits int) {
		for range commits {
			f.Commit(paimon.CommitAppend, func(next *paimon.Snapshot) []paimon.Entry {
				next.CommitIdentifier = next.ID
				return nil
			})
		}
	}
	f.keyed.CompactAs("too old", func(s *paimon.Snapshot) { s.TimeMillis -= 26 * time.Hour.Milliseconds() })
	f.Commit(paimon.CommitAppend, func(next *paimon.Snapshot) []paimon.Entry {
		next.TimeMillis -= 25 * time.Hour.Milliseconds()
		return nil
	})
	f.keyed.CompactAs("batch", func(s *paimon.Snapshot) { s.CommitIdentifier = paimon.BatchCommitIdentifier })
	write(9)
	look(0, 11)
	look(0, 0)
	write(2)
	look(0, 2)

	// A rollback gives the ids that were read to other snapshots.
	f.Rollback(12)
	f.keyed.CompactAs("flink", nil)
	write(2)
	look(13, 6)

	// What was seen is remembered once it has expired.
	write(1)
	f.Expire()
	if look(13, 1); !slices.Equal(f.Snapshots(), []int64{16}) || !other.Active(time.Now()) || other.Active(time.Now().Add(compaction.ActiveFor)) {
		t.Errorf("got %+v with snapshots %v", other, f.Snapshots())
	}
}
