package actions_test

import (
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/testkit/hivetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/paimon"
)

const registered, allRecords = "metastore.partitioned-table=true", "2020-01-01 2020-01-01.done 2020-01-02 2999-01-01 other"

// inMetastore returns a job whose catalog has the table, with some partitions.
func (p *partitionedTable) inMetastore(records string) (*hivetest.Fake, actions.Job) {
	fake := hivetest.StartFake(p.t, hivetest.Table{Database: "db", Name: "t", Location: p.Root(), Partitions: strings.Fields(records)})
	guard, err := commit.Guard{}.WithCatalog(map[string]string{"metastore": "hive", "uri": fake.URI}, p.Root())
	p.ok(err)
	return fake, actions.Job{Guard: guard}
}

func (p *partitionedTable) expectRecords(fake *hivetest.Fake, want string) {
	p.t.Helper()
	if got := fake.Partitions("db.t"); got != want {
		p.t.Errorf("the metastore has %q, want %q", got, want)
	}
}

func TestARecordStaysWhileAnyFilesNeedIt(t *testing.T) {
	p := tableWithDates(t, registered)
	p.Tag("first", 1)
	p.CreateBranch("fix", "first")
	p.Append(change{Values: []any{nil}})
	p.Append(into(" "))
	const null = " " + paimon.DefaultPartitionName
	fake, job := p.inMetastore(allRecords + null)

	job.DryRun = true
	r, _ := p.perform(job, nil, partitionExpiry)
	expectDropped(t, r, "p=2020-01-01:2@7 p=2020-01-02:2@7")
	p.expectRecords(fake, "2020-01-01 2020-01-01.done 2020-01-02 2999-01-01"+null+" other")

	job.DryRun = false
	p.perform(job, nil, partitionExpiry)
	r, _ = p.perform(job, nil, action.DropPartition{Partitions: []string{"p=other", "p=" + null}})
	if p.ok(r.Err()); len(r.Edits) != 2 {
		t.Errorf("dropped %+v", r.Edits)
	}
	p.expectRecords(fake, "2020-01-01 2020-01-01.done 2999-01-01"+null)

	job.Branch = "fix"
	p.perform(job, nil, partitionExpiry)
	p.expectRecords(fake, "2999-01-01"+null)
}

func TestARerunFinishesADropWhateverCallFailed(t *testing.T) {
	finish := func(p *partitionedTable, fake *hivetest.Fake, job actions.Job) {
		t.Helper()
		fake.Inject(nil)
		r, _ := p.perform(job, nil, partitionExpiry)
		p.ok(r.Err())
		p.expectHoldings(afterExpiry)
		p.expectRecords(fake, "2999-01-01 other")
	}
	original := tableWithDates(t, registered, "commit.max-retry-wait=1 ms")
	for seq, calls := 0, 1; seq < calls; seq++ {
		// From one call on all fail, as when the process is killed.
		p := original.copy(t)
		fake, job := p.inMetastore(allRecords)
		p.perform(job, func(call storetest.Call) error {
			if call.Seq < seq {
				return nil
			}
			calls = seq + 2
			return storetest.ErrInjected
		}, partitionExpiry)
		finish(p, fake, job)
	}
	for n := 1; n <= 3; n++ {
		p := original.copy(t)
		fake, job := p.inMetastore(allRecords)
		fake.FailAt("drop_partition", n, hivetest.Refuse)
		if r, _ := p.perform(job, nil, partitionExpiry); !strings.Contains(r.Reason, "from the metastore") || len(r.Edits) > 0 {
			t.Errorf("the report is %+v", r)
		}
		p.expectRecords(fake, allRecords)
		finish(p, fake, job)
	}
}

func TestRecordsFollowWhatTheCommitDid(t *testing.T) {
	t.Run("a partition is kept after all", func(t *testing.T) {
		p := newPartitionedTable(t, registered, daily, byUpdate)
		p.Append(into("a"))
		last := p.Append(into("b")).Time()
		fake, job := p.inMetastore("a a.done b b.done")
		job.Zone, job.NowMillis = "UTC", last.AddDate(0, 0, 1).UnixMilli()+1
		r, _ := p.perform(job, beforePublishing(func() {
			p.expectRecords(fake, "")
			p.Append(into("a"))
		}), partitionExpiry)
		expectDropped(t, r, "p=b:1@4")
		p.expectRecords(fake, "a a.done")
	})
	t.Run("a writer makes a record again", func(t *testing.T) {
		p := tableWithDates(t, registered)
		fake, job := p.inMetastore("other")
		r, _ := p.perform(job, beforePublishing(func() {
			p.Append(into("other"))
			fake.Put(hivetest.Table{Database: "db", Name: "t", Location: p.Root(), Partitions: []string{"other"}})
		}), action.DropPartition{Partitions: []string{"p=other"}})
		expectDropped(t, r, "p=other:3@6")
		p.expectRecords(fake, "")
	})
	t.Run("the metastore is down", func(t *testing.T) {
		p := tableWithDates(t, registered)
		fake, job := p.inMetastore(allRecords)
		fake.FailAt("set_ugi", 0, hivetest.Disconnect)
		for _, job.DryRun = range []bool{true, false} {
			if r, _ := p.perform(job, nil, partitionExpiry); !strings.Contains(r.Reason, "cannot reach the Hive metastore") {
				t.Errorf("the report is %+v", r)
			}
		}
		p.expectNewest(4, 8)
	})
}
