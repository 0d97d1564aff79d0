package appendtest

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/google/uuid"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

const (
	maxFileBytes = 64 << 20
	vectorMagic  = 1581511376
)

// DataPath returns where Java Paimon keeps the file of an entry.
func (a *Table) DataPath(e paimon.Entry) string {
	return store.Join(a.Root(), must(a.schema.PartitionPath(e.Partition)), paimon.BucketDir(e.Bucket), e.File.FileName)
}

func (a *Table) writeData(dt string, bucket int32, ids []int64) paimon.Entry {
	columns := schema.FieldList{
		schema.NewInt64Node("id", parquet.Repetitions.Required, 0),
		must(schema.NewPrimitiveNodeLogical("dt", parquet.Repetitions.Required, schema.StringLogicalType{}, parquet.Types.ByteArray, -1, 1)),
	}
	var data bytes.Buffer
	w := file.NewParquetWriter(&data, must(schema.NewGroupNode("paimon_schema", parquet.Repetitions.Required, columns, -1)),
		file.WithWriterProps(parquet.NewWriterProperties(parquet.WithDictionaryDefault(false))))
	group := must(w.AppendRowGroupChecked())
	must(must(group.NextColumn()).(*file.Int64ColumnChunkWriter).WriteBatch(ids, nil, nil))
	must(must(group.NextColumn()).(*file.ByteArrayColumnChunkWriter).WriteBatch(slices.Repeat([]parquet.ByteArray{[]byte(dt)}, len(ids)), nil, nil))
	check(w.Close())

	now := time.Now()
	_, offset := now.Zone()
	e := paimon.Entry{Partition: a.Partition(dt), Bucket: bucket, TotalBuckets: -1, File: paimon.DataFile{
		FileName: "data-" + uuid.NewString() + "-0.parquet", FileSize: int64(data.Len()), RowCount: int64(len(ids)),
		MinKey: paimon.EmptyRow(), MaxKey: paimon.EmptyRow(), KeyStats: paimon.EmptyStats(), ValueStats: paimon.EmptyStats(),
		ValueStatsCols: []string{}, CreationTimeMillis: new(now.UnixMilli() + int64(offset)*1000),
	}}
	a.Write(a.DataPath(e), data.Bytes())
	return e
}

func (a *Table) readData(e paimon.Entry) (ids []int64) {
	r := must(file.NewParquetReader(bytes.NewReader(must(a.Store().ReadFile(a.ctx, a.DataPath(e), maxFileBytes)))))
	for i := range r.NumRowGroups() {
		values := make([]int64, r.RowGroup(i).NumRows())
		_, n, err := must(r.RowGroup(i).Column(0)).(*file.Int64ColumnChunkReader).ReadBatch(int64(len(values)), values, nil, nil)
		check(err)
		ids = append(ids, values[:n]...)
	}
	return ids
}

// Live returns the live entries of the given partitions, or else of all.
func (a *Table) Live(partitions ...string) []paimon.Entry {
	return slices.DeleteFunc(a.liveIn(a.Latest()), func(e paimon.Entry) bool {
		return len(partitions) > 0 && !slices.ContainsFunc(partitions, func(dt string) bool { return bytes.Equal(a.Partition(dt), e.Partition) })
	})
}

// liveIn merges entries strictly in order, as Java's commit does.
func (a *Table) liveIn(snapshot *paimon.Snapshot) []paimon.Entry {
	manifests, _, err := a.Manifests(a.ctx, snapshot)
	check(err)
	var all []paimon.Entry
	live := map[paimon.Identity]int{}
	for _, manifest := range manifests {
		entries, _, err := a.Manifest(a.ctx, manifest)
		check(err)
		for _, e := range entries {
			if _, isLive := live[e.Identity()]; isLive == (e.Kind == paimon.Add) {
				a.t.Errorf("snapshot %d has a second or unmatched %s of %s", snapshot.ID, e.Kind, e.File.FileName)
			}
			delete(live, e.Identity())
			if e.Kind == paimon.Add {
				live[e.Identity()] = len(all)
				all = append(all, e)
			}
		}
	}
	var entries []paimon.Entry
	for i, e := range all {
		if at, ok := live[e.Identity()]; ok && at == i {
			entries = append(entries, e)
		}
	}
	return entries
}

func (a *Table) indexOf(snapshot *paimon.Snapshot) []paimon.IndexEntry {
	if snapshot.IndexManifest == "" {
		return nil
	}
	entries, _, err := a.IndexManifest(a.ctx, snapshot.IndexManifest)
	check(err)
	return entries
}

// Vectors returns the deleted positions in a snapshot, by data file name.
func (a *Table) Vectors(snapshot *paimon.Snapshot) map[string]*roaring.Bitmap {
	vectors := map[string]*roaring.Bitmap{}
	for _, index := range a.indexOf(snapshot) {
		data := must(a.Store().ReadFile(a.ctx, store.Join(a.Root(), "index", index.FileName), maxFileBytes))
		for _, r := range index.DeletionVectors {
			vectors[r.DataFileName] = roaring.New()
			bitmap := data[r.Offset+8:]
			if binary.BigEndian.Uint32(data[r.Offset+4:]) != vectorMagic {
				bitmap = bitmap[12:] // The 64-bit kind has a count and a high word first.
			}
			check(vectors[r.DataFileName].UnmarshalBinary(bitmap))
		}
	}
	return vectors
}

// IDs returns the ids of the newest snapshot in order, with any repeats. It also
// checks the snapshot's record count.
func (a *Table) IDs() (ids []int64) {
	snapshot := a.Latest()
	vectors := a.Vectors(snapshot)
	var stored int64
	for _, e := range a.liveIn(snapshot) {
		for position, id := range a.readData(e) {
			stored++
			if deleted := vectors[e.File.FileName]; deleted == nil || !deleted.ContainsInt(position) {
				ids = append(ids, id)
			}
		}
	}
	if stored != *snapshot.TotalRecordCount {
		a.t.Errorf("snapshot %d counts %d rows, and its files hold %d", snapshot.ID, *snapshot.TotalRecordCount, stored)
	}
	slices.Sort(ids)
	return ids
}

// Delete marks rows as deleted. Each bucket gets one new index file.
func (a *Table) Delete(ids ...int64) {
	a.Commit(paimon.CommitOverwrite, func(next *paimon.Snapshot) []paimon.Entry {
		vectors := a.Vectors(a.Latest())
		names := map[compaction.BucketID][]string{}
		for _, e := range a.Live() {
			name := e.File.FileName
			deleted := roaring.New()
			if vectors[name] != nil {
				deleted = vectors[name]
			}
			for position, id := range a.readData(e) {
				if slices.Contains(ids, id) {
					deleted.AddInt(position)
				}
			}
			if vectors[name] = deleted; !deleted.IsEmpty() {
				names[compaction.BucketOf(&e)] = append(names[compaction.BucketOf(&e)], name)
			}
		}
		var index []paimon.IndexEntry
		for id := range names {
			index = append(index, a.writeVectors([]byte(id.Partition), names[id], vectors))
			index[len(index)-1].Bucket = id.Number
		}
		next.IndexManifest = a.WriteIndex(index)
		return nil
	})
}

// WriteIndex writes an index manifest, and returns its name.
func (a *Table) WriteIndex(entries []paimon.IndexEntry) string {
	return must(must(a.NewWriter(a.schema)).WriteIndexManifest(a.ctx, entries))
}

func (a *Table) writeVectors(partition []byte, names []string, vectors map[string]*roaring.Bitmap) paimon.IndexEntry {
	entry := paimon.IndexEntry{
		Partition: partition, IndexType: paimon.IndexDeletionVectors,
		FileName: "index-" + uuid.NewString() + "-0", RowCount: int64(len(names)),
	}
	data := []byte{1}
	for _, name := range names {
		payload := append(binary.BigEndian.AppendUint32(nil, vectorMagic), must(vectors[name].ToBytes())...)
		entry.DeletionVectors = append(entry.DeletionVectors, paimon.DeletionVectorRange{
			DataFileName: name, Offset: int32(len(data)), Length: int32(len(payload)),
			Cardinality: new(int64(vectors[name].GetCardinality())),
		})
		data = append(binary.BigEndian.AppendUint32(data, uint32(len(payload))), payload...)
		data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(payload))
	}
	entry.FileSize = int64(len(data))
	a.Write(store.Join(a.Root(), "index", entry.FileName), data)
	return entry
}

// Changelog returns the entries of a snapshot's changelog files.
func (a *Table) Changelog(id int64) (entries []paimon.Entry) {
	for _, manifest := range a.changelogManifests(must(a.Snapshot(a.ctx, id))) {
		more, _, err := a.Manifest(a.ctx, manifest)
		entries = append(entries, must(more, err)...)
	}
	return entries
}

func (a *Table) changelogManifests(snapshot *paimon.Snapshot) []paimon.ManifestMeta {
	if snapshot.ChangelogManifestList == "" {
		return nil
	}
	manifests, _, err := a.ManifestList(a.ctx, snapshot.ChangelogManifestList, snapshot.ChangelogManifestListSize)
	return must(manifests, err)
}

// Needs returns the paths of the manifests, index files, data and changelog of a snapshot.
func (a *Table) Needs(id int64) map[string]bool {
	snapshot := must(a.Snapshot(a.ctx, id))
	paths := map[string]bool{}
	for _, list := range snapshot.Lists() {
		paths[a.ManifestPath(list.Name)] = true
	}
	manifests, _, err := a.Manifests(a.ctx, snapshot)
	check(err)
	for _, manifest := range append(manifests, a.changelogManifests(snapshot)...) {
		paths[a.ManifestPath(manifest.FileName)] = true
	}
	for _, e := range append(a.liveIn(snapshot), a.Changelog(id)...) {
		dir, name := store.Split(a.DataPath(e))
		for _, name := range append([]string{name}, e.File.ExtraFiles...) {
			paths[store.Join(dir, name)] = true
		}
	}
	if snapshot.IndexManifest != "" {
		paths[a.ManifestPath(snapshot.IndexManifest)] = true
	}
	for _, index := range a.indexOf(snapshot) {
		paths[store.Join(a.Root(), "index", index.FileName)] = true
	}
	return paths
}

// Files returns the path of every file under the table, in order.
func (a *Table) Files() (paths []string) {
	var walk func(dir string)
	walk = func(dir string) {
		for _, entry := range must(store.ListAll(a.ctx, a.Store(), store.ListRequest{Dir: dir, NamesOnly: true})) {
			if path := store.Join(dir, entry.Name); entry.Kind == store.Dir {
				walk(path)
			} else {
				paths = append(paths, path)
			}
		}
	}
	walk(a.Root())
	slices.Sort(paths)
	return paths
}

// Leftovers returns the files that no snapshot needs.
func (a *Table) Leftovers() []string {
	needed := map[string]bool{}
	for _, id := range a.Snapshots() {
		needed[a.SnapshotPath(id)] = true
		maps.Copy(needed, a.Needs(id))
	}
	return slices.DeleteFunc(a.Files(), func(path string) bool {
		dir, name := store.Split(path)
		return needed[path] || dir == store.Join(a.Root(), "schema") || name == "LATEST" || name == "EARLIEST"
	})
}
