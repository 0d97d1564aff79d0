package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/google/uuid"

	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

// tableSize describes an append table of string columns, partitioned by date.
//
// Its first commit adds files and deletes, and its second removes the latter. Those
// DELETE entries stay in the base list, as they do in Paimon until its next full
// merge of manifests. Each later commit adds one file, and every thirtieth replaces
// those, so all snapshots have about as much metadata.
type tableSize struct {
	files, deletes, snapshots int
	// tags and branches each hold a commit whose snapshot has expired.
	tags, branches               int
	schemas, columns, partitions int
	// valueBytes is the size of the one value in each column of a data file.
	valueBytes int
	// snapshotBytes pads each snapshot's properties, and manifestBytes the statistics
	// in the first commit's one manifest.
	snapshotBytes, manifestBytes int
}

var smallTable = tableSize{files: 100, snapshots: 20, schemas: 1, columns: 2, partitions: 3, valueBytes: 8}

func (s tableSize) orphans() int { return s.files / 10 }

type sizedTable struct {
	tableSize
	root, liveFile string
}

const (
	commitsPerOverwrite = 30
	// linksPerFile leaves room under ext4's limit for a copy of the table.
	linksPerFile = 30_000
)

// unsynced is a disk that does not wait for its writes.
type unsynced struct {
	store.Store
	modified time.Time
}

func (u unsynced) WriteFile(_ context.Context, path string, data []byte, _ store.WriteMode) error {
	return cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644), os.Chtimes(path, u.modified, u.modified))
}

// sizedWriter keeps its first error, after which what it returns is of no use.
type sizedWriter struct {
	tableSize
	table  *table.Table
	schema *paimon.Schema
	writer *table.Writer
	when   time.Time
	// data is the content of every data file, and source the file that the next links to.
	data    []byte
	source  string
	created int
	rows    int64
	err     error
}

func (w *sizedWriter) check(err error) { w.err = cmp.Or(w.err, err) }

func (w *sizedWriter) write(path string, data []byte) {
	w.check(w.table.Store().WriteFile(context.Background(), path, data, store.Overwrite))
}

func writeSizedTable(root string, size tableSize) (_ sizedTable, err error) {
	w := &sizedWriter{tableSize: size, when: time.Now().Add(-paimontest.GeneratedAge)}
	w.table = table.Open(unsynced{store.Local(), w.when}, root)
	w.writeSchemas()
	if w.data, err = size.parquetFile(); err != nil {
		return sizedTable{}, err
	}
	if w.writer, err = w.table.NewWriter(w.schema); err != nil {
		return sizedTable{}, err
	}
	live := w.dataFiles(size.files, size.manifestBytes/size.files)
	w.dataFiles(size.orphans(), 0)
	w.writeHistory(live, w.dataFiles(size.deletes, 0))
	return sizedTable{size, root, w.pathOf(live[0])}, w.err
}

func (w *sizedWriter) writeSchemas() {
	w.schema = &paimon.Schema{Version: paimon.SchemaVersion, PartitionKeys: []string{"dt"}, HighestFieldID: w.columns, Options: paimon.Options{}}
	for id := range w.columns {
		w.schema.Fields = append(w.schema.Fields, paimon.Field{ID: id, Name: fmt.Sprint("c", id), Type: paimon.ParseType("STRING")})
	}
	w.schema.Fields = append(w.schema.Fields, paimon.Field{ID: w.columns, Name: "dt", Type: paimon.ParseType("DATE")})
	if w.manifestBytes > 0 {
		w.schema.Options["manifest.target-file-size"] = strconv.Itoa(2 * w.manifestBytes)
	}
	for id := range int64(w.schemas) {
		w.schema.ID = id
		w.writeSchema(w.table)
	}
}

func (w *sizedWriter) writeSchema(branch *table.Table) {
	data, err := w.schema.Marshal()
	w.check(err)
	w.write(branch.SchemaPath(w.schema.ID), data)
}

// parquetFile has one row, and leaves out the partition's column as a migrated file does.
func (s tableSize) parquetFile() ([]byte, error) {
	var columns pqschema.FieldList
	for id := range s.columns {
		column, err := pqschema.NewPrimitiveNodeLogical(fmt.Sprint("c", id), parquet.Repetitions.Optional, pqschema.StringLogicalType{}, parquet.Types.ByteArray, -1, int32(id))
		if err != nil {
			return nil, err
		}
		columns = append(columns, column)
	}
	root, err := pqschema.NewGroupNode("paimon_schema", parquet.Repetitions.Required, columns, -1)
	if err != nil {
		return nil, err
	}
	var data bytes.Buffer
	properties := parquet.NewWriterProperties(parquet.WithDictionaryDefault(false), parquet.WithCompression(compress.Codecs.Zstd))
	w := file.NewParquetWriter(&data, root, file.WithWriterProps(properties))
	group, err := w.AppendRowGroupChecked()
	for i := 0; i < s.columns && err == nil; i++ {
		var column file.ColumnChunkWriter
		if column, err = group.NextColumn(); err == nil {
			_, err = column.(*file.ByteArrayColumnChunkWriter).WriteBatch([]parquet.ByteArray{bytes.Repeat([]byte("v"), s.valueBytes)}, []int16{1}, nil)
		}
	}
	err = errors.Join(err, w.Close())
	return data.Bytes(), err
}

func (w *sizedWriter) columnStats() (stats paimon.Stats, names []string) {
	types := slices.Repeat([]paimon.DataType{w.schema.Fields[0].Type}, w.columns)
	lower, upper := slices.Repeat([]any{"v"}, w.columns), slices.Repeat([]any{"w"}, w.columns)
	stats = paimon.Stats{Min: w.row(lower, types), Max: w.row(upper, types), NullCounts: slices.Repeat([]*int64{new(int64)}, w.columns)}
	for _, field := range w.schema.Fields[:w.columns] {
		names = append(names, field.Name)
	}
	return stats, names
}

func (w *sizedWriter) entry(partition []byte, schemaID int, stats paimon.Stats, names []string) paimon.Entry {
	return paimon.Entry{Partition: partition, TotalBuckets: -1, File: paimon.DataFile{
		FileName: "data-" + uuid.NewString() + "-0.parquet", FileSize: int64(len(w.data)), RowCount: 1, SchemaID: int64(schemaID),
		MinKey: paimon.EmptyRow(), MaxKey: paimon.EmptyRow(), KeyStats: paimon.EmptyStats(), ValueStats: stats, ValueStatsCols: names,
		CreationTimeMillis: new(w.when.UnixMilli()), FileSource: new(paimon.SourceAppend),
	}}
}

// dataFiles creates files, whose entries have statistics for each column, or else
// about padding bytes of them.
func (w *sizedWriter) dataFiles(n, padding int) []paimon.Entry {
	stats, names := w.columnStats()
	types, upper := slices.Repeat([]paimon.DataType{w.schema.Fields[0].Type}, w.columns), slices.Repeat([]any{"w"}, w.columns)
	entries := make([]paimon.Entry, n)
	for i := range entries {
		if padding > 0 {
			// The writer's fast compression leaves random letters at their size.
			text := make([]byte, padding)
			for j := range text {
				text[j] = '0' + byte(rand.IntN(64))
			}
			upper[0] = "w" + string(text)
			stats.Max = w.row(upper, types)
		}
		entries[i] = w.entry(w.row([]any{int32(i % w.partitions)}, w.schema.PartitionTypes()), i%w.schemas, stats, names)
		if path := w.pathOf(entries[i]); w.created%linksPerFile == 0 {
			w.write(path, w.data)
			w.source = path
		} else if i < w.partitions {
			w.check(cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.Link(w.source, path)))
		} else {
			w.check(os.Link(w.source, path))
		}
		w.created++
	}
	return entries
}

func (w *sizedWriter) row(values []any, types []paimon.DataType) []byte {
	row, err := paimon.EncodeRow(values, types)
	w.check(err)
	return row
}

func (w *sizedWriter) pathOf(e paimon.Entry) string {
	dir, err := w.schema.PartitionPath(e.Partition)
	w.check(err)
	return store.Join(w.table.Root(), dir, paimon.BucketDir(0), e.File.FileName)
}

func removals(entries []paimon.Entry) []paimon.Entry {
	entries = slices.Clone(entries)
	for i := range entries {
		entries[i].Kind = paimon.Delete
	}
	return entries
}

func (w *sizedWriter) writeHistory(live, deleted []paimon.Entry) {
	first := w.commit(1, nil, slices.Concat(live, deleted))
	lasting := append(first, w.commit(2, first, removals(deleted))...)
	var (
		base   = lasting
		recent []paimon.Entry
	)
	for id := 3; id <= w.snapshots+w.tags+w.branches && w.err == nil; id++ {
		if len(recent) == commitsPerOverwrite {
			w.commit(id, base, removals(recent))
			base, recent = lasting, nil // what a merge of the later manifests leaves
			continue
		}
		added := w.dataFiles(1, 0)
		base, recent = slices.Concat(base, w.commit(id, base, added)), append(recent, added...)
	}
	w.write(w.table.HintPath(table.EarliestSnapshotHint), []byte(strconv.Itoa(w.tags+w.branches+1)))
	w.write(w.table.HintPath(table.LatestSnapshotHint), []byte(strconv.Itoa(w.tags+w.branches+w.snapshots)))
}

// commit returns the manifests of its delta.
func (w *sizedWriter) commit(id int, base []paimon.ManifestMeta, changes []paimon.Entry) []paimon.ManifestMeta {
	ctx, kind, before := context.Background(), paimon.CommitAppend, w.rows
	for _, e := range changes {
		if w.rows++; e.Kind == paimon.Delete {
			kind, w.rows = paimon.CommitOverwrite, w.rows-2
		}
	}
	delta, manifestsErr := w.writer.WriteManifests(ctx, changes)
	baseList, baseErr := w.writer.WriteManifestList(ctx, base)
	deltaList, deltaErr := w.writer.WriteManifestList(ctx, delta)
	s := paimon.Snapshot{
		Version: paimon.SnapshotVersion, ID: int64(id), SchemaID: w.schema.ID,
		BaseManifestList: baseList.Name, BaseManifestListSize: baseList.Size, DeltaManifestList: deltaList.Name, DeltaManifestListSize: deltaList.Size,
		CommitUser: uuid.NewString(), CommitIdentifier: paimon.BatchCommitIdentifier, CommitKind: kind, TimeMillis: w.when.UnixMilli() + int64(id),
		TotalRecordCount: new(w.rows), DeltaRecordCount: new(w.rows - before),
	}
	if w.snapshotBytes > 0 {
		s.Properties = map[string]string{"offsets": strings.Repeat("0", w.snapshotBytes)}
	}
	data, err := s.Marshal()
	w.check(cmp.Or(manifestsErr, baseErr, deltaErr, err))
	switch {
	case id <= w.tags:
		w.write(w.table.TagPath(uuid.NewString()), data)
	case id <= w.tags+w.branches:
		branch := w.table.Branch(uuid.NewString())
		w.writeSchema(branch)
		w.write(branch.SnapshotPath(s.ID), data)
	default:
		w.write(w.table.SnapshotPath(s.ID), data)
	}
	return delta
}
