package maintain_test

import (
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/model/upkeep"
)

func TestPartitionsThatCanNeverExpireAreNamed(t *testing.T) {
	l := newLake(t)
	l.create("t", with("partition.expiration-time", "1 d")...).Append(1, "20010101")
	want(t, l.run(), "t", upkeep.Healthy, "20010101", "whose time cannot be read")
}

func TestBranchesThatNobodyMaintainsAreNamed(t *testing.T) {
	l := newLake(t)
	b := paimontest.Create(t, l.store, l.Tables.Warehouse+"/db.db/t", paimontest.Spec{Options: map[string]string{"write-only": "true"}})
	b.CreateBranch("stream", "").Append(paimontest.Write{Files: 10})
	want(t, l.run(), "t", upkeep.Healthy, `branch \"stream\"`)
}

func TestOrphansThatAWatchHasSeenWaitForTheirTime(t *testing.T) {
	l := newLake(t)
	l.configure(quickly + "defaults: {check_every: 50ms, orphan_removal_every: 2000d}")
	table := l.create("t")
	table.Append(1, "2999-01-01")
	orphan := plantOrphan(table, old)
	w := l.watch()
	w.until("it is checked", func() bool { return w.metric(`job_runs_total{job_name="check",outcome="done"}`) > 1 })
	want(t, w.stop(), "t", upkeep.Waiting, "1 orphan file", "not_before")
	wantEqual(t, "the orphan exists", table.Exists(orphan), true)
}

func TestAJobThatHasPassedToAnotherCompactorIsNoLongerFailing(t *testing.T) {
	l := newLake(t, func(call storetest.Call) error {
		if call.Op == storetest.Delete && strings.Contains(call.Path, "/db.db/") {
			return storetest.ErrInjected
		}
		return nil
	})
	l.configure(quickly)
	table := l.create("t", keepsOne...)
	table.Append(1, "a")
	table.Append(1, "b")
	w := l.watch()
	w.untilTables(upkeep.Failing, 1)
	compactAs(table, "flink", 7)
	w.untilTables(upkeep.Blocked, 1)
}
