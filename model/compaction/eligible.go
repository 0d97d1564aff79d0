package compaction

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/fileindex"
	"github.com/lakedredge/dredge/model/paimon"
)

// Unsupported is the reason why a table or a file is left as it is. As an
// error it marks an expected skip, not a failure.
type Unsupported string

func (u Unsupported) Error() string { return string(u) }

func unsupported(format string, args ...any) error { return Unsupported(fmt.Sprintf(format, args...)) }

// obstacle is an option that rules compaction out unless it is absent, empty or
// has a harmless value.
type obstacle struct {
	key      string
	harmless []string
	why      string
	rulesOut activity
}

// activity is what an obstacle rules out. Each includes those before it.
type activity int

const (
	committing activity = iota
	addingFiles
	compacting
)

var off = []string{"false"}

var obstacles = []obstacle{
	{"type", []string{"table", "materialized-table"}, "such a table has no snapshots to commit to", committing},
	{"data-evolution.enabled", off, "several files hold the columns of one row", addingFiles},
	{"file.format", []string{"parquet"}, "dredge writes only Parquet", compacting},
	{"file.format.per.level", nil, "dredge writes only Parquet", compacting},
	{"manifest.format", []string{"avro"}, "dredge writes only Avro manifests", committing},
	{"pk-clustering-override", off, "its files are not in the order of their keys", compacting},
	{"blob-field", nil, "blob files are aligned with rows", compacting},
	{"blob-descriptor-field", nil, "blob files are aligned with rows", compacting},
	{"blob.stored-descriptor-fields", nil, "blob files are aligned with rows", compacting}, // The older name.
	{"blob-view-field", nil, "blob files are aligned with rows", compacting},
	{"vector-field", nil, "vector files are aligned with rows", compacting},
	{"metadata.iceberg.storage", []string{"disabled"}, "the Iceberg metadata would go stale", committing},
	{"metadata.iceberg-compatible", off, "the Iceberg metadata would go stale", committing},
	{"commit.callbacks", nil, "the Java callbacks would not run", committing},
	{"chain-table.enabled", off, "the Java callbacks would not run", committing},
	{"data-file.external-paths", nil, "new files would land in the wrong storage", addingFiles},
	{"write.sequence-number-init-mode", []string{"scan"}, "each snapshot must carry the highest sequence number", committing},
	{"target-file-row-num", []string{"9223372036854775807"}, "dredge rolls files by size only", compacting},
}

// CheckTable returns an [Unsupported] if a table with this schema must not be
// compacted as a bucket-unaware append table, and another error if its options cannot be read.
func CheckTable(schema *paimon.Schema) error {
	if len(schema.PrimaryKeys) > 0 {
		return Unsupported("it has a primary key, so it cannot be compacted as an append table")
	}
	bucket, err := schema.Options.Bucket()
	if err != nil {
		return err
	}
	if bucket == 0 || bucket < -1 {
		return unsupported("it has bucket=%d, which this dredge does not know in an append table", bucket)
	} else if bucket != -1 {
		return unsupported("it has fixed buckets (bucket=%d), whose rows must stay in order", bucket)
	}
	return checkFormat(schema)
}

// IsBucketed reports whether a table is an append table with fixed buckets.
func IsBucketed(schema *paimon.Schema) bool {
	bucket, err := schema.Options.Bucket()
	return len(schema.PrimaryKeys) == 0 && err == nil && bucket > 0
}

// CheckAppendTable is [CheckTable] that also takes a table that [IsBucketed].
func CheckAppendTable(schema *paimon.Schema) error {
	if !IsBucketed(schema) {
		return CheckTable(schema)
	}
	// Paimon does not allow it, and both have a use for a file's sequence numbers.
	if tracks, err := schema.Options.Bool("row-tracking.enabled", false); err != nil || tracks {
		return cmp.Or(err, error(Unsupported("it has row-tracking.enabled=true together with fixed buckets")))
	}
	return checkFormat(schema)
}

// CheckKeyedTable is [CheckTable] for a primary-key table. It leaves the options that say
// how records merge to mergetree.ReadRules.
func CheckKeyedTable(schema *paimon.Schema) error {
	bucket, err := schema.Options.Bucket()
	crosses := slices.ContainsFunc(schema.PartitionKeys, func(key string) bool { return !slices.Contains(schema.PrimaryKeys, key) })
	switch {
	case err != nil:
		return err
	case len(schema.PrimaryKeys) == 0:
		return Unsupported("it has no primary key")
	case bucket == paimon.PostponeBucket:
		return Unsupported("it has postponed buckets (bucket=-2), whose rows have yet to be sorted into real ones")
	case bucket == 0 || bucket < -1:
		return unsupported("it has bucket=%d, which this dredge does not know", bucket)
	case bucket == -1 && crosses:
		return Unsupported("its primary key lacks a partition key, and Paimon's own job does not compact a table with cross-partition updates either")
	}
	if tracks, err := schema.Options.Bool(trackingOption, false); err != nil || tracks {
		return cmp.Or(err, unsupported("it has %s=true: row ids would change", trackingOption))
	}
	return checkFormat(schema)
}

// checkFormat makes the checks that hold for tables of both kinds.
func checkFormat(schema *paimon.Schema) error {
	if err := cmp.Or(checkObstacles(schema, compacting), checkClustering(schema)); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(schema.Options)) {
		if why := patternObstacle(key, schema.Options[key], len(schema.PrimaryKeys) > 0); why != "" {
			return unsupported("it has %s=%s: %s", key, schema.Options[key], why)
		}
	}
	for _, field := range schema.Fields {
		if field.Type.Contains(paimon.TypeBlob, paimon.TypeVector, paimon.TypeGeometry, paimon.TypeGeography, paimon.TypeUnknown) {
			return unsupported("column %q has type %s, which dredge does not rewrite", field.Name, field.Type)
		} else if len(schema.PrimaryKeys) > 0 && field.Type.Contains(paimon.TypeVariant) {
			return unsupported("column %q has type %s, which dredge rewrites only in an append table", field.Name, field.Type)
		}
	}
	if _, err := fileindex.Read(schema.Fields, schema.Options); err != nil {
		return Unsupported(err.Error())
	}
	return CheckKnown("schema", schema.Unknown)
}

// CheckCommit returns an [Unsupported] if dredge must commit nothing to a table with
// this schema, whatever the change.
func CheckCommit(schema *paimon.Schema) error {
	return cmp.Or(checkObstacles(schema, committing), CheckKnown("schema", schema.Unknown))
}

// CheckNewFiles returns an [Unsupported] if a commit must add no data file to a table
// with this schema, though it may remove some. Each new file must pass [CheckTracking] too.
func CheckNewFiles(schema *paimon.Schema) error { return checkObstacles(schema, addingFiles) }

func checkObstacles(schema *paimon.Schema, doing activity) error {
	for _, o := range obstacles {
		value := strings.TrimSpace(schema.Options[o.key])
		if o.rulesOut <= doing && value != "" && !slices.Contains(o.harmless, strings.ToLower(value)) {
			return unsupported("it has %s=%s: %s", o.key, value, o.why)
		}
	}
	return nil
}

// patternObstacle judges the options whose keys have a variable part.
func patternObstacle(key, value string, keyed bool) (why string) {
	switch {
	case value == "":
	case keyed && fileindex.IsColumnsOption(key, value):
		return "the merged files of a primary-key table would lose their file index"
	case strings.HasPrefix(key, "pk-") && strings.HasSuffix(key, ".index.columns"):
		return "its primary-key index would go stale"
	case strings.HasPrefix(key, "fields.") && strings.HasSuffix(key, ".map.storage-layout") && !strings.EqualFold(value, "default"):
		return "the physical layout differs from file to file"
	}
	return ""
}

// CheckSnapshot returns an [Unsupported] if no commit may be built on snapshot,
// because it holds something that might have to be carried forward.
func CheckSnapshot(snapshot *paimon.Snapshot) error {
	if snapshot.TotalRecordCount == nil {
		return Unsupported("its newest snapshot has no record count")
	}
	return CheckKnown("newest snapshot", snapshot.Unknown)
}

// CheckKnown returns an [Unsupported] if some metadata, which where names, has
// fields that a rewrite of it would drop.
func CheckKnown(where string, unknown []paimon.UnknownField) error {
	if len(unknown) > 0 {
		return unsupported("its %s has the field %q, which this dredge does not know", where, unknown[0].Name)
	}
	return nil
}

// CheckIndex returns an [Unsupported] if an append table's index files rule out
// compaction.
func CheckIndex(entries []paimon.IndexEntry, options Options) error {
	return checkIndex(entries, options.DeletionVectors, false)
}

// CheckKeyedIndex is [CheckIndex] for a table with buckets. The hash index of dynamic
// buckets stays true, since no row changes its bucket.
func CheckKeyedIndex(entries []paimon.IndexEntry, options Options) error {
	return checkIndex(entries, options.DeletionVectors, true)
}

func checkIndex(entries []paimon.IndexEntry, vectorsEnabled, keyed bool) error {
	for i := range entries {
		switch e := &entries[i]; {
		case keyed && e.IndexType == paimon.IndexHash && e.Kind == paimon.Add:
		case e.IndexType != paimon.IndexDeletionVectors:
			return unsupported("it has an index of type %q, which would go stale", e.IndexType)
		case e.Kind != paimon.Add || e.Bucket != 0 && !keyed:
			return unsupported("its index manifest has a %s entry for bucket %d", e.Kind, e.Bucket)
		case e.ExternalPath != "":
			return Unsupported("its deletion vectors lie outside the table")
		case len(e.DeletionVectors) > 0 && !vectorsEnabled:
			return Unsupported("it has deletion vectors although deletion-vectors.enabled is off")
		}
	}
	return nil
}

// CheckEntry returns an [Unsupported] if the file of an append table's manifest entry
// must not be rewritten. The reason does not name the file, so reasons can be tallied.
func CheckEntry(e *paimon.Entry) error { return checkEntry(e, false) }

// CheckBucketedEntry is [CheckEntry] for a bucketed append table.
func CheckBucketedEntry(e *paimon.Entry) error {
	if e.Bucket < 0 || e.TotalBuckets < 1 {
		return Unsupported("written without fixed buckets")
	}
	unaware := *e
	unaware.Bucket, unaware.TotalBuckets = 0, -1
	return CheckEntry(&unaware)
}

// CheckKeyedEntry is [CheckEntry] for a primary-key table.
func CheckKeyedEntry(e *paimon.Entry) error { return checkEntry(e, true) }

func checkEntry(e *paimon.Entry, keyed bool) error {
	switch f := &e.File; {
	case keyed && (e.Bucket < 0 || f.Level < 0):
		return Unsupported("not yet sorted into a bucket")
	case !strings.HasSuffix(f.FileName, ".parquet"):
		return Unsupported("not Parquet")
	case !keyed && (e.Bucket != 0 || e.TotalBuckets != -1):
		return Unsupported("written with fixed buckets")
	case !keyed && f.Level != 0:
		return Unsupported("clustered, and merging would undo the sort order")
	case keyed && trackingOf(f) != Tracking{}:
		return Unsupported("written with row tracking")
	case f.WriteCols != nil && !trackingOf(f).StoresRowIDs || f.WriteColsSequences != nil:
		return Unsupported("written with data evolution")
	case f.ExternalPath != "":
		return Unsupported("stored outside the table")
	case !keyed && f.DeleteRowCount != nil && *f.DeleteRowCount != 0:
		return Unsupported("holds retractions")
	case slices.ContainsFunc(f.ExtraFiles, func(name string) bool { return !strings.HasSuffix(name, ".index") }):
		return Unsupported("has a sidecar file that is not a file index")
	}
	return nil
}

// FileOf returns the part of an entry that planning keeps.
func FileOf(e *paimon.Entry) File {
	f := &e.File
	return File{Name: f.FileName, Bytes: f.FileSize, Rows: f.RowCount, SchemaID: f.SchemaID, MinSequence: f.MinSequenceNumber, Tracking: trackingOf(f)}
}

// DataFile returns as much of a manifest's description as f has, so that [FileOf] gives f again.
func (f File) DataFile() paimon.DataFile {
	file := paimon.DataFile{FileName: f.Name, FileSize: f.Bytes, RowCount: f.Rows, SchemaID: f.SchemaID, MinSequenceNumber: f.MinSequence}
	f.Tracking.describe(&file)
	return file
}

// VectorsOf returns the part of an index manifest that planning keeps.
func VectorsOf(entries []paimon.IndexEntry) map[string]Vector {
	vectors := map[string]Vector{}
	for i := range entries {
		for _, r := range entries[i].DeletionVectors {
			v := Vector{IndexFile: entries[i].FileName, Cardinality: -1}
			if r.Cardinality != nil {
				v.Cardinality = *r.Cardinality
			}
			vectors[r.DataFileName] = v
		}
	}
	return vectors
}
