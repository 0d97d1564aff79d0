package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/lakedredge/dredge/internal/testkit/bench/bucket"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

const (
	hugePeakTarget  = 1e9
	hugeRatioTarget = 12
)

// hugeBenchmark cleans a table that is too large to be generated, and one of a tenth
// of its size. It fails if the larger misses a target.
func hugeBenchmark(flags *flag.FlagSet) func(workspace) error {
	files := flags.Int("files", 100_000_000, "live files in the larger table, a multiple of 10,000,000; its run needs 250 bytes of disk for each")
	runs := flags.Int("runs", 1, "runs on each")
	return func(w workspace) error {
		if *files <= 0 || *files%(10*hugeSnapshots*manifestEntries) != 0 {
			return fmt.Errorf("-files %d is not a multiple of 10,000,000", *files)
		}
		base, err := serveHugeTable(*files / 10)
		if err != nil {
			return err
		}
		defer base.server.Close()
		huge, err := serveHugeTable(*files)
		if err != nil {
			return err
		}
		defer huge.server.Close()
		r := newRace(base, huge)
		err = r.turns(*runs, func() error {
			if err := w.cleanLap(r, "base", base); err != nil {
				return err
			}
			return w.cleanLap(r, "huge", huge)
		})
		if err != nil {
			return err
		}
		if small, large := r.median("base"), r.median("huge"); large.peakBytes > hugePeakTarget || large.wall > hugeRatioTarget*small.wall {
			return fmt.Errorf("the targets are %.0f MB, and %d times the base's time", hugePeakTarget/1e6, hugeRatioTarget)
		}
		return nil
	}
}

// A huge table has the shape of [workload]: each snapshot adds a file to every partition,
// and each partition has a tenth as many orphans. A file's name is computed from its
// partition and its number there, and the numbers after the snapshots' are the orphans.
const (
	hugeSnapshots     = 100
	filesPerPartition = hugeSnapshots + hugeSnapshots/10
	// Partitions come in groups, which each have a manifest in every snapshot.
	manifestEntries = 10_000
	// Manifests differ only in the digits of the group and of the file's number, which
	// take the place of these in a template.
	anyGroup, anyNumber = "GGGG", "NNNN"
)

func appendDigits(dst []byte, n int) []byte {
	return append(dst, byte('0'+n/1000), byte('0'+n/100%10), byte('0'+n/10%10), byte('0'+n%10))
}

// nameEnds holds, for each partition of a group, the random part of its files' names.
var nameEnds = func() (ends [manifestEntries]string) {
	for i := range ends {
		id := hex.EncodeToString(binary.BigEndian.AppendUint64(nil, xxhash.Sum64String(strconv.Itoa(i))))
		ends[i] = "-4000-" + id[:4] + "-" + id[4:] + "-0.parquet"
	}
	return ends
}()

// serveHugeTable starts a server that holds one table, of which it stores only the
// snapshots and manifest lists.
func serveHugeTable(files int) (*warehouse, error) {
	h := &warehouse{shape: bucketShape(1, files, files/hugeSnapshots), root: bucket.Root + "/warehouse"}
	fmt.Println(h.shape)
	builder := new(bucket.Builder)
	if err := writeHugeMetadata(builder, h.tablePath(0), h.Partitions/manifestEntries); err != nil {
		return nil, err
	}
	folder := strings.TrimPrefix(h.tablePath(0), bucket.Root+"/") + "/pt=p"
	builder.AddSeries(bucket.Series{Count: h.Partitions * filesPerPartition, AppendKey: func(key []byte, i int) []byte {
		partition, number := i/filesPerPartition, i%filesPerPartition
		group, member := partition/manifestEntries, partition%manifestEntries
		key = appendDigits(appendDigits(append(key, folder...), group), member)
		key = appendDigits(append(key, "/bucket-0/data-0000"...), number)
		return append(appendDigits(append(key, '-'), group), nameEnds[member]...)
	}})
	h.server = builder.Serve(time.Now().Add(-paimontest.GeneratedAge), 0)
	h.isOrphan = func(path string) bool {
		_, name, _ := strings.Cut(path, "/bucket-0/data-")
		number, _ := strconv.Atoi(name[:min(len(name), 8)])
		return number >= hugeSnapshots
	}
	return h, nil
}

func writeHugeMetadata(builder *bucket.Builder, root string, groups int) error {
	ctx, t := context.Background(), table.Open(builder, root)
	schema := &paimon.Schema{
		Version: paimon.SchemaVersion, PartitionKeys: []string{"pt"}, HighestFieldID: 1, Options: paimon.Options{},
		Fields: []paimon.Field{{ID: 0, Name: "id", Type: paimon.ParseType("BIGINT")}, {ID: 1, Name: "pt", Type: paimon.ParseType("STRING")}},
	}
	text, err := schema.Marshal()
	if err == nil {
		err = builder.WriteFile(ctx, t.SchemaPath(0), text, store.IfAbsent)
	}
	template, templateErr := newManifestTemplate(*schema)
	writer, writerErr := t.NewWriter(schema)
	if err := cmp.Or(err, templateErr, writerErr); err != nil {
		return err
	}
	var all []paimon.ManifestMeta
	for number := range hugeSnapshots {
		before := len(all)
		for group := range groups {
			meta := template.meta
			meta.FileName = fmt.Sprintf("manifest-%08d-0000-4000-8000-000000000000-%d", number, group)
			all = append(all, meta)
			builder.AddComputed(t.ManifestPath(meta.FileName), len(template.data), func() []byte { return template.fill(group, number) })
		}
		base, baseErr := writer.WriteManifestList(ctx, all[:before])
		delta, deltaErr := writer.WriteManifestList(ctx, all[before:])
		s := paimon.Snapshot{
			Version: paimon.SnapshotVersion, ID: int64(number + 1), CommitUser: "bench", CommitIdentifier: paimon.BatchCommitIdentifier,
			CommitKind: paimon.CommitAppend, TimeMillis: time.Now().Add(-paimontest.GeneratedAge).UnixMilli(),
			BaseManifestList: base.Name, BaseManifestListSize: base.Size, DeltaManifestList: delta.Name, DeltaManifestListSize: delta.Size,
		}
		text, err := s.Marshal()
		if err := cmp.Or(baseErr, deltaErr, err, builder.WriteFile(ctx, t.SnapshotPath(s.ID), text, store.IfAbsent)); err != nil {
			return err
		}
	}
	return builder.WriteFile(ctx, t.HintPath(table.LatestSnapshotHint), []byte(strconv.Itoa(hugeSnapshots)), store.IfAbsent)
}

// manifestTemplate is a manifest with no compression, so that digits can be changed in place.
type manifestTemplate struct {
	store.Store
	meta paimon.ManifestMeta
	data []byte
	// groups and numbers are the offsets of anyGroup and anyNumber.
	groups, numbers []int
}

// WriteFile takes the manifest from its writer.
func (m *manifestTemplate) WriteFile(_ context.Context, _ string, data []byte, _ store.WriteMode) error {
	m.data = bytes.Clone(data)
	return nil
}

func newManifestTemplate(schema paimon.Schema) (*manifestTemplate, error) {
	m, random := new(manifestTemplate), rand.New(rand.NewPCG(1, 1))
	schema.Options = paimon.Options{"manifest.compression": "none"}
	types := []paimon.DataType{schema.Fields[0].Type, schema.Fields[1].Type}
	entries := make([]paimon.Entry, manifestEntries)
	for i := range entries {
		value, rows := string(appendDigits([]byte("p"+anyGroup), i)), 1000+random.Int64N(100_000)
		partition, partitionErr := paimon.EncodeRow([]any{value}, types[1:])
		lower, lowerErr := paimon.EncodeRow([]any{int64(0), value}, types)
		upper, upperErr := paimon.EncodeRow([]any{rows, value}, types)
		if err := cmp.Or(partitionErr, lowerErr, upperErr); err != nil {
			return nil, err
		}
		entries[i] = paimon.Entry{Partition: partition, TotalBuckets: -1, File: paimon.DataFile{
			FileName: "data-0000" + anyNumber + "-" + anyGroup + nameEnds[i], FileSize: 40 * rows, RowCount: rows, MaxSequenceNumber: rows,
			KeyStats: paimon.EmptyStats(), ValueStats: paimon.Stats{Min: lower, Max: upper, NullCounts: []*int64{new(int64), new(int64)}},
		}}
	}
	writer, err := table.Open(m, bucket.Root).NewWriter(&schema)
	if err != nil {
		return nil, err
	}
	metas, err := writer.WriteManifests(context.Background(), entries)
	if err != nil {
		return nil, err
	}
	m.meta, m.groups, m.numbers = metas[0], offsetsOf(m.data, anyGroup), offsetsOf(m.data, anyNumber)
	if len(m.numbers) != manifestEntries {
		return nil, fmt.Errorf("the template manifest names %d files, not %d", len(m.numbers), manifestEntries)
	}
	return m, nil
}

func offsetsOf(data []byte, text string) (offsets []int) {
	for at := range data {
		if bytes.HasPrefix(data[at:], []byte(text)) {
			offsets = append(offsets, at)
		}
	}
	return offsets
}

func (m *manifestTemplate) fill(group, number int) []byte {
	data := bytes.Clone(m.data)
	for _, at := range m.groups {
		appendDigits(data[:at], group)
	}
	for _, at := range m.numbers {
		appendDigits(data[:at], number)
	}
	return data
}
