package compaction

import (
	"errors"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/model/paimon"
)

func wantUnsupported(t *testing.T, err error, text string) {
	t.Helper()
	if _, ok := errors.AsType[Unsupported](err); !ok || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want it unsupported for %q", err, text)
	}
}

func TestTableOptionsThatRuleOutCompaction(t *testing.T) {
	for _, setting := range []string{
		"bucket=4", "type=format-table", "data-evolution.enabled=TRUE",
		"file.format=orc", "manifest.format=orc", "clustering.columns=a", "clustering.incremental=true",
		"blob-field=b", "vector-field=v", "metadata.iceberg.storage=hadoop-catalog", "commit.callbacks=a.B",
		"chain-table.enabled=true", "data-file.external-paths=s3://x", "write.sequence-number-init-mode=snapshot",
		"file-index.bsi.columns=a", "fields.m.map.storage-layout=shared-shredding", "target-file-row-num=10",
		"sink.clustering.by-columns=a", "blob.stored-descriptor-fields=b",
	} {
		key, value, _ := strings.Cut(setting, "=")
		wantUnsupported(t, CheckTable(&paimon.Schema{Options: paimon.Options{key: value}}), setting)
	}
	harmless := paimon.Options{
		"bucket": "-1", "write-only": "true", "row-tracking.enabled": "true", "data-evolution.enabled": "False", "file.format": "PARQUET",
		"metadata.iceberg.storage": "disabled", "deletion-vectors.enabled": "true", "file-index.read.enabled": "true",
	}
	if err := CheckTable(&paimon.Schema{Options: harmless}); err != nil {
		t.Error(err)
	}
}

func TestSchemasThatRuleOutCompaction(t *testing.T) {
	blob := paimon.ParseType("BLOB")
	for text, schema := range map[string]*paimon.Schema{
		"primary key": {PrimaryKeys: []string{"id"}},
		"BLOB":        {Fields: []paimon.Field{{Name: "v", Type: paimon.DataType{Kind: paimon.TypeArray, Element: &blob}}}},
		"HOLOGRAM":    {Fields: []paimon.Field{{Name: "h", Type: paimon.ParseType("HOLOGRAM")}}},
		"watermarks":  {Unknown: []paimon.UnknownField{{Name: "watermarks"}}},
	} {
		wantUnsupported(t, CheckTable(schema), text)
	}
}

func TestWhatOnlyAnAppendTableMayHave(t *testing.T) {
	for text, change := range map[string]func(*paimon.Schema){
		"row ids":    func(s *paimon.Schema) { s.Options["row-tracking.enabled"] = "true" },
		"file index": func(s *paimon.Schema) { s.Options["file-index.bitmap.columns"] = "v" },
		"VARIANT":    func(s *paimon.Schema) { s.Fields[0].Type = paimon.ParseType("VARIANT") },
	} {
		schema := &paimon.Schema{Fields: []paimon.Field{{Name: "v", Type: paimon.ParseType("INT")}}, Options: paimon.Options{}}
		change(schema)
		if err := CheckTable(schema); err != nil {
			t.Error(err)
		}
		schema.PrimaryKeys = []string{"id"}
		wantUnsupported(t, CheckKeyedTable(schema), text)
	}
}

func TestFileIndexesThatCannotBeBuilt(t *testing.T) {
	number, text := paimon.ParseType("INT"), paimon.ParseType("STRING")
	fields := []paimon.Field{
		{Name: "n", Type: number}, {Name: "price", Type: paimon.ParseType("DECIMAL(5, 2)")}, {Name: "flag", Type: paimon.ParseType("BOOLEAN")},
		{Name: "m", Type: paimon.DataType{Kind: paimon.TypeMap, Key: &text, Value: &number}},
	}
	for settings, reason := range map[string]string{
		"range-bitmap.columns=n":                           "builds only bloom-filter and bitmap",
		"bitmap.columns=n,gone":                            `no column "gone"`,
		"bitmap.columns=price":                             "DECIMAL(5, 2)",
		"bitmap.columns=m":                                 "MAP<STRING, INT>",
		"bitmap.columns=n[k]":                              "not a MAP",
		"bitmap.columns=n bitmap.n.version=3":              "versions 1 and 2",
		"bitmap.columns=n in-manifest-threshold=x":         "in-manifest-threshold",
		"bloom-filter.columns=flag":                        "BOOLEAN",
		"bloom-filter.columns=n bloom-filter.n.fpp=NaN":    "between 0 and 1",
		"bloom-filter.columns=m[k] bloom-filter.m.items=0": "above zero",
		"bloom-filter.columns=n bloom-filter.n.items=2e8":  "items",
		"bloom-filter.columns=n bloom-filter.n.fpp=1e-200": "64 MiB",
	} {
		options := paimon.Options{}
		for setting := range strings.FieldsSeq(settings) {
			key, value, _ := strings.Cut(setting, "=")
			options["file-index."+key] = value
		}
		wantUnsupported(t, CheckTable(&paimon.Schema{Fields: fields, Options: options}), reason)
	}
}

func TestAFileHasRowIDsJustIfItsTableTracksThem(t *testing.T) {
	tracking := &paimon.Schema{Options: paimon.Options{"row-tracking.enabled": "true"}}
	wantUnsupported(t, CheckTracking(tracking, &paimon.DataFile{MaxSequenceNumber: 7}), "no row ids")
	for _, file := range []paimon.DataFile{{FirstRowID: new(int64)}, {WriteCols: []string{"a", "_ROW_ID"}, MaxSequenceNumber: 7}} {
		file.FileName = "data-1.parquet"
		e := &paimon.Entry{TotalBuckets: -1, File: file}
		if err := errors.Join(CheckEntry(e), CheckTracking(tracking, &file)); err != nil {
			t.Error(err)
		}
		if planned := FileOf(e); FileOf(&paimon.Entry{File: planned.DataFile()}) != planned || planned.Tracking.Sequence != file.MaxSequenceNumber {
			t.Errorf("%+v is planned as %+v", file, planned)
		}
		wantUnsupported(t, CheckTracking(&paimon.Schema{}, &file), "row tracking")
		wantUnsupported(t, CheckKeyedEntry(e), "row tracking")
	}
}

func TestFilesThatAreLeftAlone(t *testing.T) {
	for text, change := range map[string]func(*paimon.Entry){
		"Parquet":       func(e *paimon.Entry) { e.File.FileName = "data-1.orc" },
		"fixed buckets": func(e *paimon.Entry) { e.TotalBuckets = 1 },
		"sort order":    func(e *paimon.Entry) { e.File.Level = 5 },
		"evolution":     func(e *paimon.Entry) { e.File.WriteCols = []string{} },
		"outside":       func(e *paimon.Entry) { e.File.ExternalPath = "s3://b/data-1.parquet" },
		"retractions":   func(e *paimon.Entry) { e.File.DeleteRowCount = new(int64(1)) },
		"sidecar":       func(e *paimon.Entry) { e.File.ExtraFiles = []string{"data-1.parquet.blobref"} },
	} {
		e := &paimon.Entry{TotalBuckets: -1, File: paimon.DataFile{FileName: "data-1.parquet", ExtraFiles: []string{"data-1.parquet.index"}}}
		if err := CheckEntry(e); err != nil {
			t.Fatal(err)
		}
		change(e)
		wantUnsupported(t, CheckEntry(e), text)
	}
}

func TestIndexesThatRuleOutCompaction(t *testing.T) {
	vectors := []paimon.IndexEntry{{IndexType: paimon.IndexDeletionVectors, DeletionVectors: []paimon.DeletionVectorRange{{}}}}
	if err := CheckIndex(vectors, Options{DeletionVectors: true}); err != nil {
		t.Error(err)
	}
	wantUnsupported(t, CheckIndex(vectors, Options{}), "is off")
	wantUnsupported(t, CheckIndex([]paimon.IndexEntry{{IndexType: "btree"}}, Options{}), "btree")
}

func TestOptions(t *testing.T) {
	want := Options{TargetBytes: 256 << 20, SmallBytes: 187904819, OpenCostBytes: 4 << 20, MinFiles: 5, DeleteRatio: 0.2, RoundFiles: 100_000}
	if got, err := ReadOptions(nil); err != nil || got != want {
		t.Errorf("the defaults are %+v, %v", got, err)
	}
	for key, value := range map[string]string{
		"target-file-size": "0", "compaction.small-file-ratio": "NaN", "compaction.min.file-num": "few",
		"compaction.file-num-limit": "0", "compaction.delete-ratio-threshold": "-1",
	} {
		if _, err := ReadOptions(paimon.Options{key: value}); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s=%s gave %v", key, value, err)
		}
	}
}
