package compact_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/model/compaction"
)

var skipExpired = []string{"compaction.skip-expired-partitions", "true", "partition.expiration-time", "1 d"}

func TestExpiredPartitionsAreLeftOnRequest(t *testing.T) {
	for options, want := range map[string]int64{
		"": 5, "compaction.skip-expired-partitions false": 0, "partition.expiration-strategy update-time": 0, "partition.timestamp-formatter YYYY-MM-dd": 0,
	} {
		s := localSite(t)
		table := s.create("t", slices.Concat(skipExpired, strings.Fields(options))...)
		ids := table.Append(5, "2020-01-01", "2999-01-01", "other")
		result := run(t, s.config())
		wantEqual(t, "files left with "+options, left(result, compaction.LeftExpired), want)
		wantEqual(t, "files of the others", len(table.Live("2999-01-01", "other")), 2)
		wantEqual(t, "a note on the formatter", strings.Contains(fmt.Sprint(result.Tables[0].Notes), `"YYYY"`), strings.Contains(options, "YYYY"))
		wantIDs(t, table, ids)
	}
}

func TestStreamLeavesExpiredPartitionsOnRequest(t *testing.T) {
	s := localSite(t)
	table := s.create("t", skipExpired...)
	table.Append(5, "2020-01-01", "2999-01-01")
	job := startStream(t, s.streamConfig())
	job.untilFiles(table, 6)
	wantEqual(t, "inputs", job.stop().InputFiles, 5)
}

// unmerged has a manifest for each of its partitions, and no data file to merge.
func (s site) unmerged(skipOnWriteOnly string) *appendtest.Table {
	table := s.create("t", "write-only", "true", "manifest.merge.skip-on-write-only", skipOnWriteOnly, "manifest.merge-min-count", "3")
	for _, partition := range []string{"a", "b", "c"} {
		table.Append(1, partition)
	}
	return table
}

func manifestsOf(t *testing.T, table *appendtest.Table) int {
	manifests, _, err := table.Manifests(t.Context(), table.Latest())
	ok(err)
	return len(manifests)
}

func TestManifestsAreMergedForWritersThatLeaveIt(t *testing.T) {
	s := localSite(t)
	s.unmerged("false")
	wantEqual(t, "commits where writers merge", run(t, s.config()).Commits, 0)

	s = localSite(t)
	table := s.unmerged("true")
	ids, dry := table.IDs(), s.config()
	dry.DryRun = true
	wantEqual(t, "planned commits", run(t, dry).Tables[0].PlannedCommits, 1)
	wantEqual(t, "manifests after a dry run", manifestsOf(t, table), 3)
	wantEqual(t, "commits", run(t, s.config()).Commits, 1)
	wantEqual(t, "manifests", manifestsOf(t, table), 1)
	wantEqual(t, "commits of a second run", run(t, s.config()).Commits, 0)
	wantIDs(t, table, ids)
}

func TestStreamMergesManifestsForWritersThatLeaveIt(t *testing.T) {
	s := localSite(t)
	table := s.unmerged("true")
	job := startStream(t, s.streamConfig())
	job.untilMetric("commits_total", 1)
	table.Append(1, "d")
	table.Append(1, "e")
	job.untilMetric("commits_total", 2)
	wantEqual(t, "commits", job.stop().Commits, 2)
	wantEqual(t, "manifests", manifestsOf(t, table), 1)
	wantEqual(t, "files", len(table.Live()), 5)
}

// Dated by a clock behind the writers', a partition would expire early under update-time.
func TestNewFilesAreDatedInTheWritersZone(t *testing.T) {
	s := localSite(t)
	table := s.create("t", skipExpired...)
	// A day ago by the clocks of +17:00, it was already 17 hours later than in UTC.
	expiredThere := time.Now().UTC().Add(-8 * time.Hour).Format(time.DateTime)
	table.Append(5, expiredThere, "2999-01-01")
	config, before := s.config(), time.Now()
	config.TimeZone = "+17:00"
	wantEqual(t, "files left", left(run(t, config), compaction.LeftExpired), 5)
	dated := time.UnixMilli(*table.Live("2999-01-01")[0].File.CreationTimeMillis + 1).Add(-17 * time.Hour)
	wantEqual(t, "dated during the run", dated.After(before) && dated.Before(time.Now().Add(time.Millisecond)), true)
}
