package table

import (
	"github.com/lakedredge/dredge/io/table/internal/rows"
	"github.com/lakedredge/dredge/model/paimon"
)

// The fields of Paimon's records that we know, and where each one goes. Any
// other field is reported as unknown. They are written as Paimon 2.1 writes them,
// in this order: older readers skip the fields that they do not know, and some
// depend on the order.

// The _VERSION of each kind of record.
const (
	manifestVersion      = 2
	manifestListVersion  = 2
	indexManifestVersion = 1
)

func requiredText(p *string) rows.Target { return rows.Text(p).NotNull() }

func statsFields(s *paimon.Stats) rows.Target {
	return rows.Struct(
		rows.Required("_MIN_VALUES", rows.Copy(&s.Min)),
		rows.Required("_MAX_VALUES", rows.Copy(&s.Max)),
		rows.Optional("_NULL_COUNTS", rows.List(&s.NullCounts, rows.IntPointer[int64])),
	)
}

func metaFields(version *int32, m *paimon.ManifestMeta) rows.Target {
	return rows.Struct(
		rows.Required("_VERSION", rows.Int(version)),
		rows.Required("_FILE_NAME", rows.Text(&m.FileName)),
		rows.Required("_FILE_SIZE", rows.Int(&m.FileSize)),
		rows.Required("_NUM_ADDED_FILES", rows.Int(&m.NumAddedFiles)),
		rows.Required("_NUM_DELETED_FILES", rows.Int(&m.NumDeletedFiles)),
		rows.Required("_PARTITION_STATS", statsFields(&m.PartitionStats)),
		rows.Required("_SCHEMA_ID", rows.Int(&m.SchemaID)),
		rows.Optional("_MIN_BUCKET", rows.IntPointer(&m.MinBucket)),
		rows.Optional("_MAX_BUCKET", rows.IntPointer(&m.MaxBucket)),
		rows.Optional("_MIN_LEVEL", rows.IntPointer(&m.MinLevel)),
		rows.Optional("_MAX_LEVEL", rows.IntPointer(&m.MaxLevel)),
		rows.Optional("_MIN_ROW_ID", rows.IntPointer(&m.MinRowID)),
		rows.Optional("_MAX_ROW_ID", rows.IntPointer(&m.MaxRowID)),
		rows.Optional("_TOTAL_BUCKETS", rows.IntPointer(&m.TotalBuckets)),
		rows.Optional("_EXTRA_FILES", rows.List(&m.ExtraFiles, requiredText)),
	)
}

// header is the start of a manifest's or an index manifest's record.
type header struct{ version, kind int32 }

func entryFields(h *header, e *paimon.Entry) rows.Target {
	return rows.Struct(
		rows.Required("_VERSION", rows.Int(&h.version)),
		rows.Required("_KIND", rows.Int(&h.kind)),
		rows.Required("_PARTITION", rows.Copy(&e.Partition)),
		rows.Required("_BUCKET", rows.Int(&e.Bucket)),
		rows.Required("_TOTAL_BUCKETS", rows.Int(&e.TotalBuckets)),
		rows.Required("_FILE", dataFileFields(&e.File)),
	)
}

func dataFileFields(f *paimon.DataFile) rows.Target {
	return rows.Struct(
		rows.Required("_FILE_NAME", rows.Text(&f.FileName)),
		rows.Required("_FILE_SIZE", rows.Int(&f.FileSize)),
		rows.Required("_ROW_COUNT", rows.Int(&f.RowCount)),
		rows.Required("_MIN_KEY", rows.Copy(&f.MinKey)),
		rows.Required("_MAX_KEY", rows.Copy(&f.MaxKey)),
		rows.Required("_KEY_STATS", statsFields(&f.KeyStats)),
		rows.Required("_VALUE_STATS", statsFields(&f.ValueStats)),
		rows.Required("_MIN_SEQUENCE_NUMBER", rows.Int(&f.MinSequenceNumber)),
		rows.Required("_MAX_SEQUENCE_NUMBER", rows.Int(&f.MaxSequenceNumber)),
		rows.Required("_SCHEMA_ID", rows.Int(&f.SchemaID)),
		rows.Required("_LEVEL", rows.Int(&f.Level)),
		rows.Optional("_EXTRA_FILES", rows.List(&f.ExtraFiles, requiredText).WrittenNullable(false)),
		rows.Optional("_CREATION_TIME", rows.Millis(&f.CreationTimeMillis)),
		rows.Optional("_DELETE_ROW_COUNT", rows.IntPointer(&f.DeleteRowCount)),
		rows.Optional("_EMBEDDED_FILE_INDEX", rows.Copy(&f.EmbeddedIndex)),
		rows.Optional("_FILE_SOURCE", rows.IntPointer(&f.FileSource)),
		rows.Optional("_VALUE_STATS_COLS", rows.List(&f.ValueStatsCols, requiredText)),
		rows.Optional("_EXTERNAL_PATH", rows.Text(&f.ExternalPath)),
		rows.Optional("_FIRST_ROW_ID", rows.IntPointer(&f.FirstRowID)),
		rows.Optional("_WRITE_COLS", rows.List(&f.WriteCols, requiredText)),
		rows.Optional("_WRITE_COLS_SEQUENCES", rows.List(&f.WriteColsSequences, rows.Int[int64])),
	)
}

func fileRefFields(h *header, r *FileRef) rows.Target {
	file := dataFileFields(new(paimon.DataFile)).Skipped().
		With("_FILE_NAME", rows.View(&r.Name)).
		With("_FILE_SIZE", rows.Int(&r.Size)).
		With("_ROW_COUNT", rows.Int(&r.Rows)).
		With("_CREATION_TIME", rows.Int(&r.CreationTimeMillis)).
		With("_LEVEL", rows.Int(&r.Level)).
		With("_EXTRA_FILES", rows.List(&r.ExtraFiles, rows.View)).
		With("_EMBEDDED_FILE_INDEX", rows.View(&r.EmbeddedIndex)).
		With("_EXTERNAL_PATH", rows.View(&r.ExternalPath))
	return entryFields(h, new(paimon.Entry)).
		With("_PARTITION", rows.View(&r.Partition)).
		With("_BUCKET", rows.Int(&r.Bucket)).
		With("_FILE", file)
}

func indexFields(h *header, e *paimon.IndexEntry) rows.Target {
	return rows.Struct(
		rows.Required("_VERSION", rows.Int(&h.version)),
		rows.Required("_KIND", rows.Int(&h.kind)),
		rows.Required("_PARTITION", rows.Copy(&e.Partition)),
		rows.Required("_BUCKET", rows.Int(&e.Bucket)),
		rows.Required("_INDEX_TYPE", rows.Text(&e.IndexType)),
		rows.Required("_FILE_NAME", rows.Text(&e.FileName)),
		rows.Required("_FILE_SIZE", rows.Int(&e.FileSize)),
		rows.Required("_ROW_COUNT", rows.Int(&e.RowCount)),
		rows.Optional("_DELETIONS_VECTORS_RANGES", rows.List(&e.DeletionVectors, rangeFields)),
		rows.Optional("_EXTERNAL_PATH", rows.Text(&e.ExternalPath)),
		rows.Optional("_GLOBAL_INDEX", rows.Pointer(&e.GlobalIndex, globalIndexFields)),
	)
}

func rangeFields(r *paimon.DeletionVectorRange) rows.Target {
	return rows.Struct(
		rows.Required("f0", rows.Text(&r.DataFileName)),
		rows.Required("f1", rows.Int(&r.Offset)),
		rows.Required("f2", rows.Int(&r.Length)),
		rows.Optional("_CARDINALITY", rows.IntPointer(&r.Cardinality)),
	).NotNull().WrittenNullable(true)
}

func globalIndexFields(g *paimon.GlobalIndex) rows.Target {
	return rows.Struct(
		rows.Required("_ROW_RANGE_START", rows.Int(&g.RowRangeStart)),
		rows.Required("_ROW_RANGE_END", rows.Int(&g.RowRangeEnd)),
		rows.Required("_INDEX_FIELD_ID", rows.Int(&g.IndexFieldID)),
		rows.Optional("_EXTRA_FIELD_IDS", rows.List(&g.ExtraFieldIDs, rows.Int[int32])),
		rows.Optional("_INDEX_META", rows.Copy(&g.IndexMeta)),
		rows.Optional("_SOURCE_META", rows.Copy(&g.SourceMeta)),
	)
}
