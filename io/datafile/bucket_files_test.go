package datafile_test

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/io/datafile/internal/layout"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

const (
	insert = iota
	updateBefore
	updateAfter
	deletion

	bucketDir = "/bucket"
)

// kv is a record of a primary-key table.
type kv struct {
	values   record
	sequence int64
	kind     int
}

func (r kv) retracts() bool { return r.kind == updateBefore || r.kind == deletion }

func number(n int) *big.Rat { return big.NewRat(int64(n), 1) }

// keyedSchema has the first field for its key, and settings such as "a=b".
func keyedSchema(fields []paimon.Field, settings ...string) *paimon.Schema {
	s := &paimon.Schema{Fields: fields, PrimaryKeys: []string{fields[0].Name}, Options: paimon.Options{}}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		s.Options[key] = value
	}
	return s
}

func keyFields(s *paimon.Schema) (key []paimon.Field) {
	for _, name := range s.PrimaryKeys {
		if field, _ := s.Field(name); !slices.Contains(s.PartitionKeys, name) {
			key = append(key, field)
		}
	}
	return key
}

// storedRecords returns the fields of a table's files, and records as they have them.
func storedRecords(s *paimon.Schema, records []kv) (fields []paimon.Field, rows []record) {
	const keyIDs, sequenceID, kindID = 1073741823, 2147483646, 2147483645
	key := keyFields(s)
	if s.Options["data-file.thin-mode"] != "true" {
		for _, f := range key {
			fields = append(fields, paimon.Field{ID: keyIDs + f.ID, Name: "_KEY_" + f.Name, Type: f.Type})
		}
	}
	fields = append(fields, paimon.Field{ID: sequenceID, Name: "_SEQUENCE_NUMBER", Type: typeOf("BIGINT NOT NULL")},
		paimon.Field{ID: kindID, Name: "_VALUE_KIND", Type: typeOf("TINYINT NOT NULL")})
	for _, r := range records {
		row := maps.Clone(r.values)
		row[sequenceID], row[kindID] = big.NewRat(r.sequence, 1), number(r.kind)
		for _, f := range key {
			row[keyIDs+f.ID] = row[f.ID]
		}
		rows = append(rows, row)
	}
	for _, f := range s.Fields {
		f.Type.NotNull = f.Type.NotNull && !isStoredOptional(s, f)
		fields = append(fields, f)
	}
	return fields, rows
}

// isStoredOptional reports whether a retraction may lack a field even if it is NOT NULL.
func isStoredOptional(s *paimon.Schema, f paimon.Field) bool {
	return s.Options.Text("merge-engine", "deduplicate") == "deduplicate" && !slices.Contains(s.PrimaryKeys, f.Name) &&
		!slices.Contains(strings.Split(s.Options["sequence.field"], ","), f.Name)
}

// keyRow returns a record's key as a manifest has it.
func keyRow(s *paimon.Schema, r kv) []byte {
	var values []any
	var types []paimon.DataType
	for _, f := range keyFields(s) {
		values, types = append(values, rowValue(r.values[f.ID], f.Type)), append(types, f.Type)
	}
	return must(paimon.EncodeRow(values, types))
}

// rowValue is the inverse of modelOf.
func rowValue(v any, t paimon.DataType) any {
	switch v := v.(type) {
	case string:
		if t.Kind == paimon.TypeBinary || t.Kind == paimon.TypeVarBinary {
			return []byte(v)
		}
	case float64:
		if math.IsNaN(v) {
			v = math.Float64frombits(0x7ff8 << 48)
		}
		if t.Kind == paimon.TypeFloat {
			return float32(v)
		}
		return v
	case *big.Rat:
		n := new(big.Rat).Mul(v, new(big.Rat).SetInt(power(t.Scale))).Num()
		switch t.Kind {
		case paimon.TypeDecimal:
			return paimon.Decimal{Unscaled: n, Scale: t.Scale}
		case paimon.TypeTinyInt:
			return int8(n.Int64())
		case paimon.TypeSmallInt:
			return int16(n.Int64())
		case paimon.TypeBigInt:
			return n.Int64()
		}
		return int32(n.Int64())
	}
	return v
}

// entryOf returns what a manifest says of some records, whatever their bytes.
func entryOf(s *paimon.Schema, level int32, records []kv) paimon.DataFile {
	f := paimon.DataFile{
		RowCount: int64(len(records)), SchemaID: s.ID, Level: level, DeleteRowCount: new(int64(0)),
		MinKey: keyRow(s, records[0]), MaxKey: keyRow(s, records[len(records)-1]), MinSequenceNumber: math.MaxInt64,
	}
	for _, r := range records {
		f.MinSequenceNumber, f.MaxSequenceNumber = min(f.MinSequenceNumber, r.sequence), max(f.MaxSequenceNumber, r.sequence)
		if r.retracts() {
			*f.DeleteRowCount++
		}
	}
	return f
}

func newBucketStore() *memoryStore { return &memoryStore{files: map[string][]byte{}} }

// put writes records with arrow-go's own writer, so many to a row group.
func (s *memoryStore) put(table *paimon.Schema, level int32, records []kv, groupRows int, props ...parquet.WriterProperty) datafile.Input {
	fields, rows := storedRecords(table, records)
	stored := must(layout.Schema(fields))
	var groups [][][]cell
	for group := range slices.Chunk(rows, groupRows) {
		groups = append(groups, shred(stored, fields, group))
	}
	data, entry := encodeFile(stored, groups, props...), entryOf(table, level, records)
	entry.FileName, entry.FileSize, entry.FileSource = fmt.Sprint("input-", len(s.files), ".parquet"), int64(len(data)), new(min(level, 1))
	in := datafile.Input{Path: store.Join(bucketDir, entry.FileName), File: entry, Schema: table}
	s.files[in.Path] = data
	return in
}

// putOwn writes records as a merge does: with checksums and a page index.
func (s *memoryStore) putOwn(t testing.TB, table *paimon.Schema, level int32, records []kv, settings ...string) datafile.Input {
	in := s.put(table, 0, records, len(records))
	job := bucketJob(table, in)
	job.Options = keyedSchema(table.Fields, append(settings, "compaction.force-rewrite-all-files=true")...).Options
	job.OutputLevel, job.Above = 1, []datafile.Input{{File: entryOf(table, 2, records[:1])}}
	own := outputsOf(table, must(datafile.MergeBucket(t.Context(), s, job)).Files)[0]
	own.File.Level = level
	delete(s.files, in.Path)
	return own
}

// bucketJob is a full compaction.
func bucketJob(s *paimon.Schema, inputs ...datafile.Input) datafile.BucketJob {
	return datafile.BucketJob{Job: datafile.Job{Schema: s, Dir: bucketDir, Inputs: inputs}, OutputLevel: 5, TopLevel: 5}
}

func outputsOf(s *paimon.Schema, files []paimon.DataFile) (inputs []datafile.Input) {
	for _, f := range files {
		inputs = append(inputs, datafile.Input{Path: store.Join(bucketDir, f.FileName), File: f, Schema: s})
	}
	return inputs
}

func columnNames(s *schema.Schema) (names []string) {
	for _, c := range s.Columns() {
		names = append(names, fmt.Sprint(c.Path(), " ", c.SchemaNode().FieldID(), " ", c.MaxDefinitionLevel()))
	}
	return names
}

// expectRecords checks that files hold these records in this order, and every field of their entries.
func (s *memoryStore) expectRecords(t testing.TB, job datafile.BucketJob, files []paimon.DataFile, source int32, want []kv) {
	t.Helper()
	fields, rows := storedRecords(job.Schema, want)
	stored, firstValue := must(layout.Schema(fields)), len(fields)-len(job.Schema.Fields)
	var got []string
	for _, in := range outputsOf(job.Schema, files) {
		f := decodeFile(must(file.NewParquetReader(bytes.NewReader(s.files[in.Path]))))
		if !slices.Equal(columnNames(f.MetaData().Schema), columnNames(stored)) || int64(len(s.files[in.Path])) != in.File.FileSize || f.NumRows() != in.File.RowCount {
			t.Fatalf("a file of %d rows with the schema %s is described as %+v", f.NumRows(), f.MetaData().Schema, in.File)
		}
		columns := f.columns()
		got = append(got, rowsInOrder(columns)...)
		checkFooterStats(t, f)
		checkManifestStats(t, in, columns[firstValue:])
		key, keyColumns := &paimon.Schema{Fields: keyFields(job.Schema)}, [][]cell{}
		for _, field := range key.Fields {
			keyColumns = append(keyColumns, columns[stored.ColumnIndexByName(field.Name)])
		}
		checkManifestStats(t, datafile.Input{Schema: key, File: paimon.DataFile{ValueStats: in.File.KeyStats}}, keyColumns)
	}
	if diff := difference(got, rowsInOrder(shred(stored, fields, rows))); diff != "" {
		t.Fatal(diff)
	}
	for _, f := range files {
		e := entryOf(job.Schema, job.OutputLevel, want[:f.RowCount])
		if want = want[f.RowCount:]; !bytes.Equal(f.MinKey, e.MinKey) || !bytes.Equal(f.MaxKey, e.MaxKey) || f.Level != e.Level ||
			f.MinSequenceNumber != e.MinSequenceNumber || f.MaxSequenceNumber != e.MaxSequenceNumber ||
			*f.DeleteRowCount != *e.DeleteRowCount || *f.FileSource != source || f.SchemaID != e.SchemaID {
			t.Fatalf("the entry is\n%+v\nwant\n%+v", f, e)
		}
	}
}

// written returns the paths of the files that a merge made.
func (s *memoryStore) written(before map[string][]byte) (paths []string) {
	for path := range s.files {
		if _, old := before[path]; !old {
			paths = append(paths, path)
		}
	}
	return paths
}
