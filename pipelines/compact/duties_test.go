package compact_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/compact"
)

// neglected makes a table in which each duty is due, with files to merge if asked.
func (s site) neglected(name string, files int, options ...string) *appendtest.Table {
	table := s.create(name, append(options,
		"partition.expiration-time", "7 d", "partition.expiration-check-interval", "100 d", "tag.automatic-creation", "process-time",
		"consumer.expiration-time", "1 ms", "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1", "changelog.num-retained.max", "2")...)
	table.Append(1, "2999-01-01")
	tag := table.Latest()
	tag.TagCreateTime, tag.TagTimeRetained = json.RawMessage("[2020,1,1,0,0]"), json.RawMessage("60")
	table.Write(table.TagPath("brief"), must(tag.Marshal()))
	table.Write(table.ChangelogPath(1), table.Latest().Raw)
	table.Drop("2999-01-01")
	table.Write(table.ChangelogPath(2), table.Latest().Raw)
	table.Append(1, "2020-01-01")
	table.Append(files, "2999-01-02")
	table.Remove(table.SnapshotPath(1))
	table.Remove(table.SnapshotPath(2))
	table.Write(table.ConsumerPath("idle"), []byte(`{"nextSnapshot":99}`))
	time.Sleep(2 * time.Millisecond)
	return table
}

// performedIn names the duties of which a neglected table shows the effect.
func performedIn(t *testing.T, table *appendtest.Table) (performed []string) {
	tags := must(table.TagNames(t.Context()))
	for name, shows := range map[string]bool{
		"automatic_tags":   slices.ContainsFunc(tags, func(name string) bool { return name != "brief" }),
		"tag_expiry":       !slices.Contains(tags, "brief"),
		"partition_expiry": len(table.Live("2020-01-01")) == 0,
		"consumer_expiry":  !table.Exists(table.ConsumerPath("idle")),
		"snapshot_expiry":  !table.Exists(table.SnapshotPath(3)),
		"changelog_expiry": !table.Exists(table.ChangelogPath(1)),
	} {
		if shows {
			performed = append(performed, name)
		}
	}
	slices.Sort(performed)
	return performed
}

const allDuties = "automatic_tags changelog_expiry consumer_expiry partition_expiry snapshot_expiry tag_expiry"

func wantPerformed(t *testing.T, table *appendtest.Table, want string) {
	t.Helper()
	wantEqual(t, "the duties performed", strings.Join(performedIn(t, table), " "), want)
}

func TestABatchPerformsTheChosenDutiesAndNamesTheOthers(t *testing.T) {
	for list, c := range map[string]struct {
		performed, due string
		keepSnapshots  bool
	}{
		"all": {performed: allDuties},
		// The snapshot on which a tag is due stays.
		"":                               {performed: "changelog_expiry consumer_expiry", due: "automatic_tags tag_expiry partition_expiry"},
		"snapshot_expiry automatic_tags": {performed: "automatic_tags snapshot_expiry", due: "tag_expiry partition_expiry"},
		"Partition-Expiry":               {performed: "partition_expiry", due: "automatic_tags tag_expiry"},
		"tag_expiry consumer_expiry":     {performed: "consumer_expiry tag_expiry", due: "automatic_tags partition_expiry"},
		"changelog_expiry":               {performed: "changelog_expiry", due: "automatic_tags tag_expiry partition_expiry"},
		"all tag_expiry":                 {performed: "automatic_tags partition_expiry tag_expiry", keepSnapshots: true},
	} {
		t.Run(list, func(t *testing.T) {
			s := localSite(t)
			table, config := s.neglected("t", 1), s.config()
			config.Duties, config.KeepSnapshots = strings.Fields(list), c.keepSnapshots
			result := run(t, config)
			wantPerformed(t, table, c.performed)
			var due []string
			for _, d := range result.Due {
				due = append(due, d.Duty)
			}
			if wantEqual(t, "the duties due", strings.Join(due, " "), c.due); result.Expiry != nil {
				wantEqual(t, "unperformed duties", len(result.Expiry.Tables[0].Duties), len(due))
			}
		})
	}
}

func TestADutyThatIsAskedForButNotDueGetsNoWarning(t *testing.T) {
	s := localSite(t)
	s.create("t", "partition.expiration-time", "7 d").Append(1, "2999-01-01")
	if result := run(t, s.config()); len(result.Due) > 0 || len(result.Expiry.Tables[0].Duties) != 1 {
		t.Errorf("%v are due, and %v unperformed", result.Due, result.Expiry.Tables[0].Duties)
	}
}

func TestADryRunForeseesTheDutiesAndDeletedTagsAreFreed(t *testing.T) {
	s := localSite(t)
	table, config := s.neglected("t", 6, "partition.expiration-batch-size", "1"), s.config()
	table.Append(1, "2020-01-02")
	tagged := filepath.Join(table.Root(), "dt=2999-01-01/bucket-0/*")
	config.Duties, config.DryRun = []string{"all"}, true
	before := table.Files()
	foreseen := run(t, config)
	if !slices.Equal(table.Files(), before) {
		t.Error("the dry run changed the table")
	}
	config.DryRun = false
	done := run(t, config)
	names := func(r compact.Result) (all string) {
		for _, e := range r.Duties.Tables[0].Edits {
			all += string(e.Kind) + " "
		}
		return all
	}
	wantEqual(t, "the edits", names(done), "create_tag delete_tag drop_partition drop_partition ")
	wantEqual(t, "the edits foreseen", names(foreseen), names(done))
	wantEqual(t, "the snapshots foreseen", foreseen.Expiry.ExpiredSnapshots, done.Expiry.ExpiredSnapshots)
	wantEqual(t, "the files that only the tag needed", len(must(filepath.Glob(tagged))), 0)
}

func TestTheFilesOfAnExpiredTagAreFreedWithoutAnyOtherExpiry(t *testing.T) {
	s := localSite(t)
	table, config := s.neglected("t", 1), s.config()
	table.Remove(table.ChangelogPath(1))
	table.Remove(table.ChangelogPath(2))
	config.Duties = []string{"tag_expiry"}
	run(t, config)
	wantEqual(t, "the files that only the tag needed", len(must(filepath.Glob(table.Root()+"/dt=2999-01-01/bucket-0/*"))), 0)
	wantEqual(t, "snapshots", len(table.Snapshots()), 2)
}

func TestASkippedOrDamagedTableGetsNoDuty(t *testing.T) {
	s := localSite(t)
	damaged, skipped, sound := s.neglected("damaged", 6), s.neglected("skipped", 6, "data-evolution.enabled", "true"), s.neglected("sound", 6)
	damaged.Remove(damaged.DataPath(damaged.Live("2999-01-02")[0]))
	config := s.config()
	config.Tables.Table, config.Duties = "*", []string{"all"}
	result := must(compact.Run(t.Context(), config))
	wantPerformed(t, damaged, "")
	wantPerformed(t, skipped, "")
	wantPerformed(t, sound, allDuties)
	for i, status := range []sweep.Status{sweep.Refused, sweep.Skipped, sweep.Done} {
		wantEqual(t, result.Duties.Tables[i].Name, result.Duties.Tables[i].Status, status)
	}
}

func TestNoDutyGivesAnythingUpWhereOnlyOlderMetadataIsDamaged(t *testing.T) {
	for name, damage := range map[string]func(*appendtest.Table){
		"a gap": func(table *appendtest.Table) { table.Remove(table.SnapshotPath(4)) },
		"a lost list": func(table *appendtest.Table) {
			table.Remove(table.ManifestPath(must(table.Snapshot(t.Context(), 4)).DeltaManifestList))
		},
		"a lost schema": func(table *appendtest.Table) {
			for _, id := range []int64{7, 0} {
				table.Commit(paimon.CommitAppend, func(next *paimon.Snapshot) []paimon.Entry { next.SchemaID = id; return nil })
			}
		},
	} {
		for _, duty := range []string{"tag_expiry", "partition_expiry"} {
			t.Run(name+" "+duty, func(t *testing.T) {
				s := localSite(t)
				table, config := s.neglected("t", 1), s.config()
				table.Append(1, "2999-01-03")
				damage(table)
				config.Duties = []string{duty}
				for _, config.DryRun = range []bool{true, false} {
					wantEqual(t, "the status", must(compact.Run(t.Context(), config)).Duties.Tables[0].Status, sweep.Refused)
				}
				wantPerformed(t, table, "")
			})
		}
	}
}

func TestADryRunForeseesTheTagOnTheCompactionsSnapshot(t *testing.T) {
	s := localSite(t)
	table := s.create("t", "tag.automatic-creation", "process-time", "tag.num-retained-max", "1", "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1")
	table.Append(6, "a")
	table.Append(1, "b")
	// Nothing has been committed since the day of the last tag.
	for _, id := range table.Snapshots() {
		old := must(table.Snapshot(t.Context(), id))
		old.TimeMillis = time.Date(2020, 1, 2, 12, 0, 0, 0, time.UTC).UnixMilli()
		table.Write(table.SnapshotPath(id), must(old.Marshal()))
	}
	table.Write(table.TagPath("2020-01-01"), must(table.Snapshot(t.Context(), 1)).Raw)
	config := s.config()
	config.Duties, config.TimeZone, config.WriterTimeRetained = []string{"all"}, "UTC", -1
	for _, config.DryRun = range []bool{true, false} {
		result, edits := run(t, config), ""
		for _, e := range result.Duties.Tables[0].Edits {
			edits += fmt.Sprintf("%s@%d ", e.Kind, e.Snapshot)
		}
		wantEqual(t, "the edits", edits, "create_tag@3 delete_tag@1 ")
		wantEqual(t, "expired snapshots", result.Expiry.ExpiredSnapshots, 2)
	}
}

func TestARerunFinishesTheDutiesWhicheverChangeFails(t *testing.T) {
	for _, fault := range []error{storetest.ErrInjected, storetest.LostReply(storetest.ErrInjected)} {
		for n, reached := int64(1), true; reached && !t.Failed(); n++ {
			s := localSite(t)
			table := s.neglected("t", 1)
			var changes atomic.Int64
			failing, config := s.config(func(call storetest.Call) error {
				if call.Mutates && store.Within(table.Root(), call.Path) && changes.Add(1) == n {
					return fault
				}
				return nil
			}), s.config()
			failing.Duties, config.Duties = []string{"all"}, []string{"all"}
			_, _ = compact.Run(t.Context(), failing)
			reached = changes.Load() >= n
			run(t, config)
			wantPerformed(t, table, allDuties)
			wantIDs(t, table, []int64{7, 8, 9})
			wantEqual(t, "the snapshot of the automatic tag", must(table.Tag(t.Context(), must(table.TagNames(t.Context()))[0])).ID, 3)
		}
	}
}

func TestAStreamPerformsAllDutiesAndCountsThem(t *testing.T) {
	s := localSite(t)
	table, config := s.neglected("t", 1), s.streamConfig()
	config.Duties = []string{"all"}
	job := startStream(t, config)
	for _, name := range []string{"created_tags_total", "deleted_tags_total", "dropped_partitions_total", "expired_consumers_total"} {
		job.until(name+" counts", func() bool { return job.metric(name, "db.t") >= 1 })
	}
	result := job.stop()
	wantPerformed(t, table, allDuties)
	if result.CreatedTags == 0 || result.DeletedTags != 1 || result.DroppedPartitions != 1 || result.ExpiredConsumers != 1 || result.ExpiredChangelogs == 0 {
		t.Errorf("the totals are %+v", result)
	}
}

func TestAStreamWarnsOnceOfEachDueDuty(t *testing.T) {
	s := localSite(t)
	table, config := s.neglected("t", 1), s.streamConfig()
	job := startStream(t, config)
	for range 2 {
		table.Write(table.ConsumerPath("idle"), []byte(`{"nextSnapshot":99}`))
		time.Sleep(2 * time.Millisecond) // The consumer is then idle.
		table.Append(1, fmt.Sprint("p", table.Latest().ID))
		job.until("a pass is made", func() bool { return !table.Exists(table.ConsumerPath("idle")) })
	}
	job.stop()
	wantEqual(t, "warnings", strings.Count(job.log.String(), "a duty is due"), 3)
	wantPerformed(t, table, "changelog_expiry consumer_expiry")
}
