package mergetree

import (
	"maps"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/model/paimon"
)

// mergeOptions has, for each family of options that bears on merging, those that
// dredge either applies or knows to be of no concern to a compaction.
var mergeOptions = map[string][]string{
	"merge-engine.":       nil,
	"sequence.":           {"field", "field.sort-order", "snapshot-ordering"},
	"deduplicate.":        {"ignore-delete"},
	"first-row.":          {"ignore-delete"},
	"partial-update.":     {"ignore-delete", "remove-record-on-delete", "remove-record-on-sequence-group"},
	"aggregation.":        {"remove-record-on-delete"},
	"record-level.":       {"expire-time", "time-field"},
	"deletion-vectors.":   {"enabled", "bitmap64", "merge-on-read", "modifiable"},
	"changelog-file.":     {"prefix", "format", "compression", "stats-mode"},
	"primary-key.":        {"nullable"},
	"changelog-producer.": {"row-deduplicate", "row-deduplicate-ignore-fields", "ignore-update-before", "ignore-delete", "lookup-wait", "compaction-interval"},
}

// fieldOptions are the known ends of fields.<name>.*.
var fieldOptions = []string{
	"aggregate-function", "ignore-retract", "distinct", "list-agg-delimiter", "sum.fail-on-overflow", "product.fail-on-overflow",
	"sequence-group", "stats-mode", "default-value",
	// These do nothing without a function or a layout that is refused.
	"nested-key", "nested-key-null-strategy", "nested-sequence-field", "count-limit", "ts-field",
	"map.storage-layout", "map.shared-shredding.max-columns", "map.shared-shredding.column-placement-policy",
}

func isUnknownMergeOption(key string) bool {
	family, rest, _ := strings.Cut(key, ".")
	if family == "fields" {
		return rest != "default-aggregate-function" &&
			!slices.ContainsFunc(fieldOptions, func(end string) bool { return strings.HasSuffix(rest, "."+end) })
	}
	known, bears := mergeOptions[family+"."]
	return bears && rest != "" && !slices.Contains(known, rest)
}

func (o *rulesReader) checkKnown() {
	for _, key := range slices.Sorted(maps.Keys(o.schema.Options)) {
		switch value := o.schema.Options[key]; {
		case key == "pk-clustering-override":
			if o.flag(key) {
				o.refuseOption(key, "its files are not sorted by key")
			}
		case strings.HasPrefix(key, "pk-") && value != "":
			o.refuseOption(key, "dredge does not build primary-key indexes")
		case strings.HasPrefix(key, "fields.") && strings.HasSuffix(key, ".map.storage-layout") && !strings.EqualFold(value, "default"):
			o.refuseOption(key, "the physical layout differs from file to file")
		case isUnknownMergeOption(key):
			o.refuseOption(key, "dredge does not know this option, and it may change how records are merged")
		}
	}
	if o.flag("chain-table.enabled") {
		o.refuseOption("chain-table.enabled", "its records merge with those of other branches")
	}
	bucket, err := o.schema.Options.Bucket()
	if o.fail(err); bucket == paimon.PostponeBucket {
		o.refuseOption("bucket", "dredge does not assign postponed rows to buckets")
	}
}

// checkFiles refuses a table whose compactions read or write what dredge does not.
func (o *rulesReader) checkFiles(r *Rules) {
	const onlyParquet = "dredge reads and writes only Parquet"
	options := o.schema.Options
	if format := options.FileFormat(); format != "parquet" {
		o.refuse("it has file.format=%s: %s", format, onlyParquet)
	}
	formats, err := options.PerLevel("file.format.per.level")
	o.fail(err)
	for _, level := range slices.Sorted(maps.Keys(formats)) {
		if !strings.EqualFold(formats[level], "parquet") {
			o.refuse("its file.format.per.level gives level %d the format %s: %s", level, formats[level], onlyParquet)
		}
	}
	if r.Logs() && !strings.EqualFold(options.Text("changelog-file.format", "parquet"), "parquet") {
		o.refuseOption("changelog-file.format", onlyParquet)
	}
	if r.Lookup && o.flag("lookup.remote-file.enabled") {
		o.refuseOption("lookup.remote-file.enabled", "merged files would lose their lookup files")
	}
}

// checkCombination refuses what Paimon does not allow, or gets wrong.
func (o *rulesReader) checkCombination(r *Rules) {
	switch {
	case r.Lookup && r.Producer == ProduceFullCompaction:
		// Paimon then looks nothing up, and still discards a key's older records.
		o.refuseOption("changelog-producer", "it does not go with deletion vectors, first-row or force-lookup")
	case r.Engine == FirstRow && (r.DeletionVectors || r.Producer == ProduceInput || r.SequenceFields != nil):
		o.refuseOption("merge-engine", "it does not go with deletion vectors, sequence.field or changelog-producer=input")
	case r.SnapshotOrder && r.SequenceFields != nil:
		o.refuseOption("sequence.snapshot-ordering", "it does not go with sequence.field")
	}
}
