package compaction

import (
	"maps"
	"slices"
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
}

// Overridable reports whether a job may replace a table option. Those that tune
// the work may be replaced. Those that say what the table is may not, so no
// override can make an unsupported table look supported.
func Overridable(key string) bool {
	return slices.Contains(overridableKeys, key) || strings.HasPrefix(key, "fields.") && strings.HasSuffix(key, ".stats-mode")
}

// Override returns a copy of schema with those of the table's overrides that
// are [Overridable].
func (t Table) Override(schema *paimon.Schema) *paimon.Schema {
	result := *schema
	result.Options = paimon.Options{}
	maps.Copy(result.Options, schema.Options)
	for key, value := range t.Overrides {
		if Overridable(key) {
			result.Options[key] = value
		}
	}
	return &result
}
