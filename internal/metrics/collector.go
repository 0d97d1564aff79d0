package metrics

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakedredge/dredge/internal/progress"
)

type table = progress.Table

// series is a metric with one value for each table.
type series struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(table) float64
}

func define[N int | int64 | float64](name, help string, value func(table) N) series {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return series{prometheus.NewDesc("dredge_"+name, help, []string{"table"}, nil), kind, func(t table) float64 { return float64(value(t)) }}
}

var allSeries = []series{
	define("snapshot_lag", "Snapshots that the coordinator has yet to read.", func(t table) int64 { return t.Lag }),
	define("pending_files", "Small files of an append table that wait for a task.", func(t table) int { return t.PendingFiles }),
	define("in_flight_files", "Files in tasks that are planned and not yet settled.", func(t table) int { return t.InFlightFiles }),
	define("set_aside_files", "Files that are damaged or cannot be rewritten.", func(t table) int { return t.QuarantinedFiles }),
	define("table_failing", "1 if the table or one of its partitions or buckets is failing.", func(t table) int { return oneIf(t.Problem != "") }),
	define("expiry_failing", "1 if the last expiry, or another duty before it, failed.", func(t table) int { return oneIf(t.ExpiryProblem != "") }),
	define("last_success_timestamp_seconds", "When the table was last polled and was not failing.", func(t table) float64 { return seconds(t.LastSuccess) }),
	define("last_commit_timestamp_seconds", "When this job last committed to the table.", func(t table) float64 { return seconds(t.LastCommit) }),
	define("commits_total", "COMPACT snapshots committed.", func(t table) int64 { return t.Commits }),
	define("rewritten_files_total", "Input files of committed tasks, less those that only changed level.", func(t table) int64 { return t.InputFiles }),
	define("rewritten_bytes_total", "Input bytes of committed tasks.", func(t table) int64 { return t.InputBytes }),
	define("written_bytes_total", "Output bytes of committed tasks.", func(t table) int64 { return t.OutputBytes }),
	define("conflicts_total", "Tasks dropped because another job changed their files.", func(t table) int64 { return t.ConflictedTasks }),
	define("failed_tasks_total", "Tasks that met a storage error, or a file that is damaged or cannot be rewritten.", func(t table) int64 { return t.FailedTasks }),
	define("rescans_total", "Scans of the whole table after the first.", func(t table) int64 { return t.Rescans }),
	define("expired_snapshots_total", "Snapshots expired.", func(t table) int64 { return t.ExpiredSnapshots }),
	define("expired_changelogs_total", "Long-lived changelogs expired.", func(t table) int64 { return t.ExpiredChangelogs }),
	define("expired_consumers_total", "Idle consumers deleted.", func(t table) int64 { return t.ExpiredConsumers }),
	define("created_tags_total", "Automatic tags created.", func(t table) int64 { return t.CreatedTags }),
	define("deleted_tags_total", "Tags deleted, by their age or their number.", func(t table) int64 { return t.DeletedTags }),
	define("dropped_partitions_total", "Expired partitions dropped.", func(t table) int64 { return t.DroppedPartitions }),
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

func seconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}

// collector reads the board at each scrape, so a dropped table's series go with it.
type collector struct{ board *progress.Board }

func (c collector) Describe(descs chan<- *prometheus.Desc) {
	for _, s := range allSeries {
		descs <- s.desc
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	for name, t := range c.board.View().Tables {
		if t.Skipped {
			continue
		}
		for _, s := range allSeries {
			metrics <- prometheus.MustNewConstMetric(s.desc, s.kind, s.value(t), strings.ToValidUTF8(name, "\uFFFD"))
		}
	}
}
