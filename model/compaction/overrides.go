package compaction

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/lakedredge/dredge/model/paimon"
)

var overridableKeys = []string{
	"branch", "target-file-size", "source.split.open-file-cost",
	"compaction.min.file-num", "compaction.small-file-ratio", "compaction.delete-ratio-threshold", "compaction.file-num-limit",
	"compaction.skip-expired-partitions",
	"partition.expiration-time", "partition.expiration-strategy", "partition.timestamp-formatter", "partition.timestamp-pattern",
	"sink.parallelism", "unaware-bucket.compaction.parallelism",
	"file.compression", "file.compression.zstd-level", "file.block-size", "file.suffix.include.compression", "data-file.prefix",
	"parquet.compression", "parquet.compression.codec.zstd.level", "parquet.block.size", "parquet.page.size",
	"parquet.page.row.count.limit", "parquet.enable.dictionary", "parquet.dictionary.page.size",
	"metadata.stats-mode", "metadata.stats-dense-store", "metadata.stats-keep-first-n-columns",
	"manifest.target-file-size", "manifest.merge-min-count", "manifest.full-compaction-threshold-size", "manifest.compression",
	"commit.max-retries", "commit.min-retry-wait", "commit.max-retry-wait", "commit.timeout",

	TriggerOption, "compaction.max-size-amplification-percent", "compaction.size-ratio",
	"compaction.offpeak.start.hour", "compaction.offpeak.end.hour", "compaction.offpeak-ratio",
	"compaction.optimization-interval", "compaction.total-size-threshold", "compaction.incremental-size-threshold",
	"compaction.force-up-level-0", "compaction.force-rewrite-all-files", "lookup-compact", "lookup-compact.max-interval",
	"full-compaction.delta-commits", "changelog-producer.compaction-interval",
	"file.compression.per.level", "metadata.stats-mode.per.level", "changelog-file.compression", "changelog-file.stats-mode",
}

// The option for how many sorted runs call for a compaction, and its default.
const (
	TriggerOption  = "num-sorted-run.compaction-trigger"
	DefaultTrigger = 5
)

// Overridable reports whether a job may replace a table option. Those that tune
// the work may be replaced. Those that say what the table is may not, so no
// override can make an unsupported table look supported.
func Overridable(key string) bool {
	return slices.Contains(overridableKeys, key) || strings.HasPrefix(key, "fields.") && strings.HasSuffix(key, ".stats-mode")
}

// Override returns a copy of schema with those of the table's overrides that
// are [Overridable]. An Order takes the place of its options for clustering.
func (t Table) Override(schema *paimon.Schema) *paimon.Schema {
	result := *schema
	result.Options = paimon.Options{}
	maps.Copy(result.Options, schema.Options)
	if !t.Order.IsZero() {
		maps.DeleteFunc(result.Options, func(key, _ string) bool { return slices.Contains(clusteringOptions, key) })
	}
	// Two defaults follow the trigger. Readers and writers go by the table's own, and a
	// read-optimized query would miss a top level that had moved.
	trigger, err := schema.Options.Int(TriggerOption, DefaultTrigger)
	if _, replaced := t.Overrides[TriggerOption]; replaced && err == nil && (len(schema.PrimaryKeys) > 0 || !ClusteringOf(schema.Options).IsZero()) {
		for key, more := range map[string]int64{"num-levels": 1, "num-sorted-run.stop-trigger": 3} {
			result.Options[key] = schema.Options.Text(key, strconv.FormatInt(min(trigger+more, math.MaxInt32), 10))
		}
	}
	for key, value := range t.Overrides {
		if Overridable(key) {
			result.Options[key] = value
		}
	}
	return &result
}
