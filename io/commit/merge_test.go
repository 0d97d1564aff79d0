package commit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/model/paimon"
)

func (f fixture) manifests() []paimon.ManifestMeta {
	manifests, _, err := f.Manifests(f.t.Context(), f.Latest())
	return must(manifests, err)
}

// The other writer never merges, as if it were write-only and very old.
func TestManifestsStayFewAndMeanTheSame(t *testing.T) {
	for name, options := range map[string][]string{
		"by count":   {"manifest.merge-min-count", "6"},
		"by size":    {"manifest.target-file-size", "7 kb"},
		"fully":      {"manifest.full-compaction-threshold-size", "9 kb"},
		"large kept": {"manifest.target-file-size", "2400 b", "manifest.full-compaction-threshold-size", "9 kb"},
	} {
		t.Run(name, func(t *testing.T) {
			f, random := newFixture(t, options...), rand.New(rand.NewPCG(1, 2))
			const rounds = 16
			for round := range rounds {
				dt := fmt.Sprint(random.IntN(4))
				f.Append(2, dt, "kept")
				if round%5 == 4 {
					dropped := f.Live("kept")[:3]
					change := func(kind paimon.FileKind) func(*paimon.Snapshot) []paimon.Entry {
						for i := range dropped {
							dropped[i].Kind = kind
						}
						return func(*paimon.Snapshot) []paimon.Entry { return dropped }
					}
					f.Commit(paimon.CommitOverwrite, change(paimon.Delete))
					dropped = dropped[:1]
					f.Commit(paimon.CommitOverwrite, change(paimon.Add))
				}
				ids := f.IDs()
				f.wantFates(f.commit(f.rewrite(dt)), committed)
				f.wantIDs(ids)
			}
			if n := len(f.manifests()); n > rounds {
				t.Errorf("%d manifests after %d snapshots", n, f.Latest().ID)
			}
			f.wantTidy()
		})
	}
}

func TestManifestWithUnknownFieldsIsNotMerged(t *testing.T) {
	for _, option := range []string{"manifest.merge-min-count", "manifest.full-compaction-threshold-size"} {
		f := newFixture(t, option, "2")
		ids := f.Append(1, "other")
		opaque := f.manifests()[0]
		f.makeOpaque(opaque)
		ids = append(ids, f.Append(2, "a")...)
		f.wantFates(f.commit(f.rewrite("a")), committed)
		f.wantIDs(ids)
		if !slices.ContainsFunc(f.manifests(), func(m paimon.ManifestMeta) bool { return m.FileName == opaque.FileName }) {
			t.Errorf("%s: the manifest was rewritten", option)
		}
	}
}

func TestManifestWithASidecarIsNotMerged(t *testing.T) {
	f := newFixture(t, "manifest.merge-min-count", "2")
	f.Append(1, "other")
	first, manifests := f.Latest(), f.manifests()
	manifests[0].ExtraFiles = []string{manifests[0].FileName + ".sidecar"}
	list := must(must(f.NewWriter(must(f.LatestSchema(t.Context())))).WriteManifestList(t.Context(), manifests))
	first.DeltaManifestList, first.DeltaManifestListSize = list.Name, list.Size
	f.Write(f.SnapshotPath(1), must(first.Marshal()))
	f.Append(2, "a")
	f.wantFates(f.commit(f.rewrite("a")), committed)
	if got := f.manifests()[0]; !slices.Equal(got.ExtraFiles, manifests[0].ExtraFiles) {
		t.Errorf("the first manifest is now %+v", got)
	}
	due, notes, err := must(commit.ReadNewest(t.Context(), f.Store(), f.Target())).MergeDue(t.Context())
	if due || err != nil || len(notes) != 1 || !strings.Contains(notes[0], "left unmerged") {
		t.Errorf("a merge is due: %v, with %q and %v", due, notes, err)
	}
}

// pypaimon gives all the files of a bucket one sequence number, so the manifests alone order them.
func TestMergingManifestsKeepsTheOrderOfABucket(t *testing.T) {
	f := newFixture(t, "bucket", "1", "bucket-key", "id")
	for _, files := range []int{1, 40, 1} {
		f.AppendToBucket("a", 0, func(e *paimon.Entry) { e.File.MinSequenceNumber, e.File.MaxSequenceNumber = 1, 1 }, slices.Repeat([]int{1}, files)...)
	}
	want, target := fmt.Sprint(f.BucketIDs()), f.Target()
	target.Overrides = paimon.Options{"manifest.target-file-size": fmt.Sprint(f.manifests()[1].FileSize), "manifest.full-compaction-threshold-size": "1"}
	results, _ := must(commit.New(f.Store(), commit.Config{User: "us"})).Apply(t.Context(), target, commit.Change{Kind: paimon.CommitCompact})
	if got := fmt.Sprint(f.BucketIDs()); !results[0].Committed || got != want {
		t.Errorf("after %+v the bucket has %q, want %q", results[0], got, want)
	}
}
