package maintain_test

import (
	"fmt"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/model/upkeep"
	"github.com/lakedredge/dredge/pipelines/healthcheck"
)

func TestThePolicyIsTieredAndEveryEstimateAgrees(t *testing.T) {
	l := newLake(t)
	tables := []*appendtest.Table{l.create("t", "write-only", "true"), l.create("ruled", "write-only", "true"), l.create("shared", "write-only", "true")}
	appendToAll := func(files int) {
		for _, table := range tables {
			table.Append(files, "a")
		}
	}
	advice := func() string {
		result := must(healthcheck.Run(t.Context(), healthcheck.Config{Tables: l.Tables}))
		for _, a := range result.Advice {
			if a.Table == "db.t" {
				return fmt.Sprint(a.Args[0], a.Args[len(a.Args)-2:], a.Why)
			}
		}
		return ""
	}
	l.configure("rules: [{tables: db.ruled, policy: paimon}]")
	appendToAll(300)
	wantEqual(t, "files merged in one run", l.run().Work.MergedFiles, 900)
	compactAs(tables[2], "flink", 7)

	appendToAll(4)
	wantEqual(t, "the advice while files are unlike", advice(), "")
	report := l.run()
	wantEqual(t, "files merged", want(t, report, "t", upkeep.Healthy).Work.MergedFiles, 0)
	wantEqual(t, "files merged under Paimon's policy", want(t, report, "ruled", upkeep.Healthy).Work.MergedFiles, 7)
	want(t, report, "shared", upkeep.Healthy)

	appendToAll(1)
	wantEqual(t, "the advice", advice(), "compact[--policy tiered]small files to merge: 5")
	report = l.run()
	wantEqual(t, "files merged", want(t, report, "t", upkeep.Healthy).Work.MergedFiles, 5)
	want(t, report, "shared", upkeep.Blocked, "5 files to merge")
	wantEqual(t, "the advice afterwards", advice(), "")
}

func TestABucketedAppendTableIsMaintainedUnlessItsWritersAre(t *testing.T) {
	l := newLake(t)
	ours, theirs := l.create("ours", with("bucket", "2")...), l.create("theirs", "bucket", "2")
	for _, table := range []*appendtest.Table{ours, theirs} {
		table.AppendToBucket("a", 0, nil, 3, 3, 3, 3, 3)
		table.AppendToBucket("a", 1, nil, 3, 3, 3)
	}
	mergeable := func() int64 {
		return must(healthcheck.Run(t.Context(), healthcheck.Config{Tables: l.Tables})).Totals.Gains.MergeableFiles
	}
	wantEqual(t, "files that check counts", mergeable(), 10)
	before, report := fmt.Sprint(ours.BucketIDs()), l.run()
	row := want(t, report, "ours", upkeep.Healthy)
	wantEqual(t, "files merged, and snapshots left", [2]int64{row.Work.MergedFiles, int64(len(ours.Snapshots()))}, [2]int64{5, 1})
	wantEqual(t, "the rows of its buckets", fmt.Sprint(ours.BucketIDs()), before)
	want(t, report, "theirs", upkeep.Healthy, "it has 5 files to merge, but its writers compact it")
	wantEqual(t, "files that check counts afterwards", mergeable(), 5)

	l.configure("defaults: {jobs: {compaction: on}}")
	want(t, l.run(), "theirs", upkeep.Blocked, "its writers may compact it themselves")
}

func TestCheckCountsWhatClusteringWouldTake(t *testing.T) {
	l := newLake(t)
	table := l.create("t", "clustering.incremental", "true", "clustering.columns", "id", "num-sorted-run.compaction-trigger", "8")
	for _, step := range []struct{ appended, merged int64 }{{6, 0}, {2, 8}, {6, 0}, {1, 8}} {
		table.Append(int(step.appended), "a")
		counted := must(healthcheck.Run(t.Context(), healthcheck.Config{Tables: l.Tables})).Totals.Gains.MergeableFiles
		wantEqual(t, "files counted and merged", [2]int64{counted, l.run().Work.MergedFiles}, [2]int64{step.merged, step.merged})
	}
}

func TestATableWithBucketsIsLeftToTheWritersThatClusterIt(t *testing.T) {
	l := newLake(t)
	l.create("t", "bucket", "2", "bucket-append-ordered", "false", "clustering.incremental", "true", "clustering.columns", "id").AppendToBucket("a", 0, nil, 3, 3, 3, 3, 3)
	want(t, l.run(), "t", upkeep.Healthy, "its writers compact it")
}
