package keyedtest

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/google/uuid"

	"github.com/lakedredge/dredge/model/paimon"
)

// The kinds of record. The odd ones are retractions.
const (
	insertion = iota
	updateBefore
	updateAfter
	deletion
)

type record struct {
	key
	sequence, value int64
	kind            int32
}

func (r record) retracts() bool { return r.kind == updateBefore || r.kind == deletion }

func keyRow(id int64) []byte {
	return must(paimon.EncodeRow([]any{id}, []paimon.DataType{paimon.ParseType("BIGINT NOT NULL")}))
}

func (k *Table) writeFile(dt string, bucket int32, records []record) paimon.Entry {
	slices.SortFunc(records, func(a, b record) int { return cmp.Compare(a.id, b.id) })
	var ids, sequences, values []int64
	var kinds []int32
	var retractions int64
	for _, r := range records {
		ids, sequences, values, kinds = append(ids, r.id), append(sequences, r.sequence), append(values, r.value), append(kinds, r.kind)
		if r.retracts() {
			retractions++
		}
	}
	required := parquet.Repetitions.Required
	columns := schema.FieldList{
		schema.NewInt64Node("_KEY_id", required, math.MaxInt32/2),
		schema.NewInt64Node("_SEQUENCE_NUMBER", required, math.MaxInt32-1),
		must(schema.NewPrimitiveNodeLogical("_VALUE_KIND", required, schema.NewIntLogicalType(8, true), parquet.Types.Int32, -1, math.MaxInt32-2)),
		schema.NewInt64Node("id", required, 0),
		must(schema.NewPrimitiveNodeLogical("dt", required, schema.StringLogicalType{}, parquet.Types.ByteArray, -1, 1)),
		schema.NewInt64Node("v", required, 2),
	}
	var data bytes.Buffer
	w := file.NewParquetWriter(&data, must(schema.NewGroupNode("paimon_schema", required, columns, -1)),
		file.WithWriterProps(parquet.NewWriterProperties(parquet.WithDictionaryDefault(false))))
	group := must(w.AppendRowGroupChecked())
	writeLongs := func(longs []int64) {
		must(must(group.NextColumn()).(*file.Int64ColumnChunkWriter).WriteBatch(longs, nil, nil))
	}
	writeLongs(ids)
	writeLongs(sequences)
	must(must(group.NextColumn()).(*file.Int32ColumnChunkWriter).WriteBatch(kinds, nil, nil))
	writeLongs(ids)
	must(must(group.NextColumn()).(*file.ByteArrayColumnChunkWriter).WriteBatch(slices.Repeat([]parquet.ByteArray{[]byte(dt)}, len(ids)), nil, nil))
	writeLongs(values)
	check(w.Close())

	now, first, last := time.Now(), keyRow(ids[0]), keyRow(ids[len(ids)-1])
	_, offset := now.Zone()
	e := paimon.Entry{Partition: k.Partition(dt), Bucket: bucket, TotalBuckets: k.buckets, File: paimon.DataFile{
		FileName: "data-" + uuid.NewString() + "-0.parquet", FileSize: int64(data.Len()), RowCount: int64(len(ids)),
		MinKey: first, MaxKey: last, KeyStats: paimon.Stats{Min: first, Max: last, NullCounts: []*int64{new(int64)}},
		ValueStats: paimon.EmptyStats(), ValueStatsCols: []string{},
		MinSequenceNumber: slices.Min(sequences), MaxSequenceNumber: slices.Max(sequences), DeleteRowCount: &retractions,
		FileSource: new(paimon.SourceAppend), CreationTimeMillis: new(now.UnixMilli() + int64(offset)*1000),
	}}
	k.Write(k.DataPath(e), data.Bytes())
	return e
}

// readFile reads a data or changelog file.
func (k *Table) readFile(e paimon.Entry) (records []record) {
	r := must(file.NewParquetReader(bytes.NewReader(must(k.Store().ReadFile(k.ctx, k.DataPath(e), e.File.FileSize)))))
	for i := range r.NumRowGroups() {
		group := r.RowGroup(i)
		ids, sequences, values := readColumn[int64](r, group, "id"), readColumn[int64](r, group, "_SEQUENCE_NUMBER"), readColumn[int64](r, group, "v")
		for j, kind := range readColumn[int32](r, group, "_VALUE_KIND") {
			records = append(records, record{key{string(e.Partition), ids[j]}, sequences[j], values[j], kind})
		}
	}
	return records
}

func readColumn[T int32 | int64](r *file.Reader, group *file.RowGroupReader, name string) []T {
	values := make([]T, group.NumRows())
	column := must(group.Column(r.MetaData().Schema.ColumnIndexByName(name))).(interface {
		ReadBatch(int64, []T, []int16, []int16) (int64, int, error)
	})
	_, n, err := column.ReadBatch(int64(len(values)), values, nil, nil)
	return must(values[:n], err)
}
