package actions_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
)

const daily, byUpdate = "partition.expiration-time=1 d", "partition.expiration-strategy=update-time"

var partitionExpiry = action.ExpirePartitions{}

// tableWithDates has two partitions that have expired, and two that have not. Each has an index.
func tableWithDates(t *testing.T, options ...string) *partitionedTable {
	p := newPartitionedTable(t, append(options, daily)...)
	for _, value := range []string{"2020-01-01", "2020-01-02", "2999-01-01", "other"} {
		p.Append(change{Partition: []string{value}, Files: 2, Index: true})
	}
	return p
}

// holdings lists the partition of each live file, and then of each index file.
func (p *partitionedTable) holdings() string {
	p.t.Helper()
	base, err := commit.ReadNewest(p.t.Context(), store.Local(), compaction.Table{Path: p.Root(), Overrides: paimon.Options{"branch": p.meta.BranchName()}})
	p.ok(err)
	var files, indexes []string
	name := func(partition []byte) string {
		return strings.TrimPrefix(compaction.PartitionName(base.Schema, partition), "p=")
	}
	_, err = p.meta.LiveEntries(p.t.Context(), base.Snapshot, table.Filter{}, func(e paimon.Entry) error {
		files = append(files, name(e.Partition))
		return nil
	})
	p.ok(err)
	for _, e := range base.Vectors.Entries() {
		indexes = append(indexes, name(e.Partition))
	}
	return fmt.Sprint(slices.Sorted(slices.Values(files)), slices.Sorted(slices.Values(indexes)))
}

func (p *partitionedTable) expectHoldings(want string) {
	p.t.Helper()
	if got := p.holdings(); got != want {
		p.t.Errorf("the table holds %s, want %s", got, want)
	}
}

func expectDropped(t *testing.T, r action.Report, want string) {
	t.Helper()
	var got []string
	for _, e := range r.Edits {
		got = append(got, fmt.Sprintf("%s:%d@%d", e.Name, e.Files, e.Snapshot))
	}
	if strings.Join(got, " ") != want || r.Err() != nil {
		t.Errorf("dropped (partition:files@snapshot) %q with %v, want %s", got, r.Err(), want)
	}
}

// beforePublishing lets a writer win the race for the first snapshot that is written.
func beforePublishing(write func()) storetest.Hook {
	once := sync.OnceFunc(write)
	return func(call storetest.Call) error {
		if call.Op == storetest.WriteFile && strings.Contains(call.Path, "/snapshot/snapshot-") {
			once()
		}
		return nil
	}
}

const afterExpiry = "[2999-01-01 2999-01-01 other other] [2999-01-01 other]"

func TestExpiredPartitionsGoWithTheirIndexes(t *testing.T) {
	p := tableWithDates(t, "file.format=orc", "bucket=1")
	r := p.repair(partitionExpiry)
	expectDropped(t, r, "p=2020-01-01:2@5 p=2020-01-02:2@5")
	p.expectNotes(r, `kept p=other, whose time cannot be read: "other" does not fit`)
	p.expectHoldings(afterExpiry)
	expectDropped(t, p.repair(partitionExpiry), "")
	p.expectNewest(5, 4)
}

func TestPartitionExpiryKeepsToItsLimitsWhenABundleRunsTwice(t *testing.T) {
	p := tableWithDates(t, "partition.expiration-batch-size=1")
	p.Append(into("2020-01-03"))
	job := actions.Job{NowMillis: time.Now().UnixMilli()}
	for _, want := range []string{"p=2020-01-01:2@6 p=2020-01-02:2@7", ""} {
		r, _ := p.perform(job, nil, action.ExpirePartitions{MaxExpires: 2})
		expectDropped(t, r, want)
		p.expectNotes(r, "leaves 1 more")
	}
}

func TestPartitionsAreJudgedInTheWritersZone(t *testing.T) {
	p := newPartitionedTable(t, daily, byUpdate)
	written := p.Append(into("a")).Time() // The builder's wall clock is UTC's.
	now := written.Add(24 * time.Hour).UnixMilli()
	r, _ := p.perform(actions.Job{Zone: "-01:00", NowMillis: now + 1}, nil, partitionExpiry)
	expectDropped(t, r, "")
	r, _ = p.perform(actions.Job{Zone: "+01:00", NowMillis: now}, nil, partitionExpiry)
	if expectDropped(t, r, "p=a:1@2"); !r.Cutoff.Equal(written) {
		t.Errorf("the cutoff is %v, want %v", r.Cutoff, written)
	}
}

func TestUpdateTimeCountsDeletedFilesAndKeepsUndatedOnes(t *testing.T) {
	p := newPartitionedTable(t, daily, byUpdate)
	p.Append(change{Partition: []string{"undated"}, Age: 50 * time.Hour})
	p.Rewrite(func(e *paimon.Entry) { e.File.Level, e.File.CreationTimeMillis = 1, nil })
	p.Append(into("replaced"))
	p.Overwrite(change{Partition: []string{"replaced"}, Age: 50 * time.Hour})
	p.Append(change{Partition: []string{"old"}, Age: 50 * time.Hour})
	r := p.repair(partitionExpiry)
	expectDropped(t, r, "p=old:1@6")
	p.expectNotes(r, "no creation time")
}

func TestUpdateTimeIsJudgedAgainAtEachAttempt(t *testing.T) {
	p := newPartitionedTable(t, daily, byUpdate)
	for _, value := range []string{"idle", "revived"} {
		p.Append(change{Partition: []string{value}, Age: 50 * time.Hour, Index: true})
	}
	r, _ := p.perform(actions.Job{}, beforePublishing(func() { p.Append(into("revived")) }), partitionExpiry)
	expectDropped(t, r, "p=idle:1@4")
	p.expectNotes(r, "kept p=revived")
	p.expectHoldings("[revived revived] [revived]")
}

func TestExpiryDropsWholePartitionsAndOnlyThoseItRecorded(t *testing.T) {
	p := tableWithDates(t)
	r, _ := p.perform(actions.Job{}, beforePublishing(func() {
		p.Append(into("2020-01-02"))
		p.Append(into("2019-01-01"))
	}), partitionExpiry)
	expectDropped(t, r, "p=2020-01-01:2@7 p=2020-01-02:3@7")
	p.expectHoldings("[2019-01-01 " + afterExpiry[1:])
}

func TestNoPartitionIsDroppedUnderOptionsThatHaveChanged(t *testing.T) {
	p := tableWithDates(t)
	r, _ := p.perform(actions.Job{}, beforePublishing(func() {
		schema, err := p.meta.LatestSchema(t.Context())
		p.ok(err)
		schema.ID, schema.Options = 1, nil
		content, err := schema.Marshal()
		p.ok(err)
		p.put(p.meta.SchemaPath(1), string(content))
		p.Append(into("other"))
	}), partitionExpiry)
	if !strings.Contains(r.Reason, "options changed") {
		t.Errorf("the report is %+v", r)
	}
	p.expectNewest(5, 9)
}

func TestDroppingPartitionsRefusesWhatItCannotDoAsPaimonDoes(t *testing.T) {
	drop := action.DropPartition{Partitions: []string{"p=other"}}
	for _, option := range []string{"metastore.partitioned-table=true", "metadata.iceberg.storage=hadoop-catalog", "commit.callbacks=a.B"} {
		p := tableWithDates(t, option)
		p.expectRefusal(partitionExpiry, option)
		p.expectRefusal(drop, option)
	}
	tableWithDates(t, "partition.timestamp-formatter=YYYY-MM-dd").expectRefusal(partitionExpiry, `"YYYY"`)
	tableWithDates(t, byUpdate).expectRefusal(action.ExpirePartitions{ExpirationTime: "0 s", TimestampFormatter: "yyyy-MM-dd"}, "ExpireStrategy")
	tableWithDates(t).expectRefusal(action.DropPartition{Partitions: []string{"p=other", "q=1"}}, "not a partition key")

	root := filepath.ToSlash(t.TempDir())
	spec := paimontest.Spec{PartitionKeys: []string{"p"}, PartitionType: "TIMESTAMP(3) WITH LOCAL TIME ZONE"}
	p := &partitionedTable{paimontest.Create(t, store.Local(), root, spec), t, table.Open(store.Local(), root)}
	p.Append(change{Values: []any{paimon.Timestamp{}}})
	p.expectRefusal(action.DropPartition{Partitions: []string{"p=1970-01-01 00:00"}}, "with its offset")
	p.repair(action.DropPartition{Partitions: []string{"p=1970-01-01T08:00:00+08:00"}})
	p.expectHoldings("[] []")
}

func TestATableWithoutPartitionExpiryIsSkippedUnread(t *testing.T) {
	p := newPartitionedTable(t)
	p.Append(into("2020-01-01"))
	r, _ := p.perform(actions.Job{}, func(call storetest.Call) error {
		if !strings.Contains(call.Path, "/schema") {
			t.Errorf("it called %s on %s", call.Op, call.Path)
		}
		return nil
	}, partitionExpiry)
	if r.Status != sweep.Skipped {
		t.Errorf("the report is %+v", r)
	}
}

func TestDropTakesWhatMatchesByThenAndRecordsItFirst(t *testing.T) {
	root := filepath.ToSlash(t.TempDir())
	p := &partitionedTable{paimontest.Create(t, store.Local(), root, paimontest.Spec{PartitionKeys: []string{"p", "q"}}), t, table.Open(store.Local(), root)}
	for _, values := range [][]any{{"a", "1"}, {"b", "1"}, {"b", nil}, {"b", ""}} {
		p.Append(change{Values: values, Index: true})
	}
	drop := action.DropPartition{Partitions: []string{"p=a", "q=" + paimon.DefaultPartitionName, "p=typo"}}
	r, log := p.perform(actions.Job{}, beforePublishing(func() { p.Append(change{Partition: []string{"a", "2"}}) }), drop)
	expectDropped(t, r, "p=a/q=1:1@6 p=b/q="+paimon.DefaultPartitionName+":1@6 p=a/q=2:1@6")
	if len(r.Notes) != 1 || strings.Count(log, "p=a/q=2") != 2 {
		t.Errorf("the notes are %+v, and the log\n%s", r.Notes, log)
	}
	p.expectNotes(r, `no partition matches "p=typo"`)
	p.expectNewest(6, 2)
}

func TestDropLeavesOtherBranchesAndPostponedFilesThatPaimonLeaves(t *testing.T) {
	p := newPartitionedTable(t, "bucket=1")
	p.Append(into("a"))
	p.Append(change{Partition: []string{"a"}, Bucket: paimon.PostponeBucket})
	p.Tag("v", 2)
	p.CreateBranch("b", "v")
	for _, dry := range []bool{true, false} {
		r, _ := p.perform(actions.Job{Branch: "b", DryRun: dry}, nil, action.DropPartition{Partitions: []string{"p=a"}})
		expectDropped(t, r, "p=a:1@3")
		p.expectNotes(r, "await a bucket")
	}
	p.expectHoldings("[a a] []")
	p.meta = p.meta.Branch("b")
	p.expectHoldings("[a] []")
}

func TestFailingEachCallOfADropLeavesWholePartitions(t *testing.T) {
	original := tableWithDates(t, "commit.max-retries=1", "commit.max-retry-wait=1 ms")
	before := original.holdings()
	for _, a := range []action.Action{partitionExpiry, action.DropPartition{Partitions: []string{"p=2020-01-01", "p=2020-01-02"}}} {
		failEachCall(t, original.copy, a, func(p *partitionedTable) {
			if got := p.holdings(); got != before && got != afterExpiry {
				t.Errorf("%s left %s", a.Name(), got)
			}
		}, func(p *partitionedTable) {
			p.expectNewest(5, 4)
			p.expectHoldings(afterExpiry)
		})
	}
}

func TestTheActionsFormDoesNotTakeTheTablesPatternUnasked(t *testing.T) {
	p := newPartitionedTable(t, "partition.timestamp-pattern=$p-01")
	p.Append(into("2020-01"))
	a := action.ExpirePartitions{ExpirationTime: "1 d", TimestampFormatter: "yyyy-MM-dd"}
	p.expectRefusal(a, "TimestampPattern")
	a.TimestampPattern = "$p-01"
	expectDropped(t, p.repair(a), "p=2020-01:1@2")
}

func TestAMisspeltOptionOfExpiryIsRefused(t *testing.T) {
	for key, known := range map[string]bool{
		"partition.expiration-time": true, "tag.num-retained-max": true, "partition.default-name": true, "snapshot.time-retained": true,
		"partition.expiration-tme": false, "partition.expiration_time": false, "tag.num-retained.max": false, "expiration_time": false,
	} {
		if err := actions.CheckOptions(map[string]string{key: "9"}); (err == nil) != known {
			t.Errorf("%s gives %v", key, err)
		}
	}
}
