package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/clustertest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/runners"
)

// neglect makes a table with an expired partition, and an automatic tag that is due.
func neglect(table *appendtest.Table) {
	table.Alter(func(s *paimon.Schema) {
		s.Options["partition.expiration-time"], s.Options["tag.automatic-creation"] = "7 d", "process-time"
	})
	table.Append(1, "2020-01-01")
}

func TestCompactWarnsOfDutiesAndPerformsThemOnRequest(t *testing.T) {
	table := appendtest.Create(t, store.Local(), filepath.ToSlash(t.TempDir()))
	neglect(table)
	compact := func(line string) invocation {
		return invoke(t.Context(), append([]string{"compact", "--path", table.Root()}, strings.Fields(line)...)...)
	}
	compact("--duties tags").want(t, exitUsage, "--duties takes all, automatic_tags")
	compact("--duties=").want(t, exitUsage, "--duties needs a value")
	compact("--duties snapshot_expiry --keep_snapshots").want(t, exitUsage, "--keep_snapshots turns off snapshot_expiry")
	compact("--dry_run --catalog_conf tag.automatic-creation=process-time").want(t, exitDone)
	compact("--duties all --catalog_conf partition.expiration-time=9999d").want(t, exitUsage, "give it with --table_conf")
	compact("--duties all --table_conf partition.expiration_time=9999d").want(t, exitUsage, "there is no option")
	compact("--duties all --time_zone Mars").want(t, exitUsage, "not a time zone")
	if got := spawn(t, "TZ=UTC", "compact", "--path", table.Root()); !strings.Contains(got.stderr, "a duty is due: partition expiry; set --duties to all") {
		t.Errorf("got %+v", got)
	}
	compact("--duties tag_expiry,partition_expiry --time_zone Asia/Tokyo --dry_run").want(t, exitDone, "(Asia/Tokyo)", "Duties: would drop 1 partition")
	compact("--duties all").want(t, exitDone, "Duties: created 1 tag, dropped 1 partition")
}

func TestExpireChangelogsTakesPaimonsFlags(t *testing.T) {
	root := filepath.Join(t.TempDir(), "t")
	check(t, os.CopyFS(root, os.DirFS("../../testdata/tables/long-lived-changelog")))
	expire := func(line string) invocation {
		return invoke(t.Context(), append([]string{"expire_changelogs", "--path", root}, strings.Fields(line)...)...)
	}
	expire("--retain_min 3 --retain_max 2").want(t, exitUsage, "at most 2 changelogs")
	expire("").want(t, exitDone, "Expired 0 changelogs")
	expire("--older_than 1s --max_deletes 1 --dry_run").want(t, exitDone, "Changelogs committed before it", "1 changelog would expire")
	expire("--retain_max 1").want(t, exitDone, "as the newest changelog")
	expire("--delete_all true").want(t, exitDone, "Expired 1 changelog")
	invoke(t.Context(), "check", "--path", root).want(t, exitDone)
}

func TestDutiesArePerformedOnACluster(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"followed", "left running", "streaming"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			l, cluster := compactionLake(t), clustertest.Start(t, clustertest.Config{})
			neglect(l.tables[0])
			line := l.line + onFlink(cluster) + " --duties all --time_zone UTC"
			switch mode {
			case "streaming":
				command := launch(t, nil, line+" --streaming --table_conf continuous.discovery-interval=100ms --table_conf snapshot.num-retained.max=50")
				waitUntil(t, "the duties are recorded", func() bool {
					return slices.ContainsFunc(l.names(auditLog+".parts"), func(part string) bool {
						return strings.Contains(l.read(store.Join(auditLog+".parts", part)), `"action":"performed"`)
					})
				})
				command.interrupt()
				command.wait(exitDone, `"dropped_partitions": 1`)
			case "left running":
				var job runners.Job
				check(t, json.Unmarshal([]byte(launch(t, nil, line+" --async").wait(exitDone).stdout), &job))
				if launch(t, nil, line+" --attach "+job.Run).wait(exitDone, `"drop_partition"`); len(cluster.Requests()) != 1 {
					t.Errorf("%d jobs were submitted", len(cluster.Requests()))
				}
			default:
				launch(t, nil, line).wait(exitDone, `"drop_partition"`)
			}
			if tags, err := l.tables[0].TagNames(t.Context()); err != nil || len(tags) == 0 || len(l.tables[0].Live("2020-01-01")) > 0 {
				t.Errorf("the tags are %q, and the expired partition has %d files: %v", tags, len(l.tables[0].Live("2020-01-01")), err)
			}
		})
	}
}
