// Package appendtest plays the other jobs of an append table in tests that have
// no Java: it appends real Parquet files, deletes rows, drops partitions, expires
// and rolls back, and reads the rows back. It shares no code with compaction's
// commit or its Parquet reader, and is safe for concurrent use.
package appendtest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// Table has the columns id BIGINT and dt STRING, and is partitioned by dt.
type Table struct {
	*table.Table
	t      testing.TB
	ctx    context.Context
	schema *paimon.Schema
	lastID atomic.Int64
}

// Create writes the schema of a table at root. options are key, value pairs.
func Create(t testing.TB, st store.Store, root string, options ...string) *Table {
	schema := &paimon.Schema{
		Version: paimon.SchemaVersion, HighestFieldID: 1, PartitionKeys: []string{"dt"}, Options: paimon.Options{},
		Fields: []paimon.Field{
			{ID: 0, Name: "id", Type: paimon.ParseType("BIGINT NOT NULL")},
			{ID: 1, Name: "dt", Type: paimon.ParseType("STRING NOT NULL")},
		},
	}
	for pair := range slices.Chunk(options, 2) {
		schema.Options[pair[0]] = pair[1]
	}
	a := &Table{Table: table.Open(st, root), t: t, ctx: context.Background(), schema: schema}
	a.Write(a.SchemaPath(0), must(schema.Marshal()))
	return a
}

// must panics, unlike t.Fatal, so that it also works in a store's hook.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic("appendtest: " + err.Error())
	}
}

// Write replaces a file.
func (a *Table) Write(path string, data []byte) {
	check(a.Store().WriteFile(a.ctx, path, data, store.Overwrite))
}

// Remove deletes a file.
func (a *Table) Remove(path string) { check(store.Remove(a.ctx, a.Store(), path)) }

// Exists reports whether there is a file at path.
func (a *Table) Exists(path string) bool {
	_, err := a.Store().Stat(a.ctx, path)
	if !errors.Is(err, store.ErrNotFound) {
		check(err)
	}
	return err == nil
}

// Target names the table for compaction.
func (a *Table) Target() compaction.Table {
	_, name := store.Split(a.Root())
	return compaction.Table{Name: name, Path: a.Root()}
}

// Latest returns the newest snapshot.
func (a *Table) Latest() *paimon.Snapshot { return must(a.LatestSnapshot(a.ctx)) }

// Snapshots returns the ids of the snapshots.
func (a *Table) Snapshots() []int64 { return must(a.SnapshotIDs(a.ctx)) }

// Alter writes a new schema, which change makes from the newest.
func (a *Table) Alter(change func(*paimon.Schema)) {
	schema := must(a.LatestSchema(a.ctx))
	schema.ID++
	change(schema)
	a.Write(a.SchemaPath(schema.ID), must(schema.Marshal()))
}

// Partition returns the serialised row of a partition.
func (a *Table) Partition(dt string) []byte {
	return must(paimon.EncodeRow([]any{dt}, a.schema.PartitionTypes()))
}

// Append commits files of three fresh ids each to the partitions, and returns
// the ids.
func (a *Table) Append(files int, partitions ...string) (ids []int64) {
	var entries []paimon.Entry
	for _, dt := range partitions {
		for range files {
			last := a.lastID.Add(3)
			ids = append(ids, last-2, last-1, last)
			entries = append(entries, a.writeData(dt, 0, ids[len(ids)-3:]))
		}
	}
	a.Commit(paimon.CommitAppend, func(*paimon.Snapshot) []paimon.Entry { return entries })
	return ids
}

// Drop removes every file of a partition.
func (a *Table) Drop(dt string) {
	a.Commit(paimon.CommitOverwrite, func(*paimon.Snapshot) []paimon.Entry {
		entries := a.Live(dt)
		for i := range entries {
			entries[i].Kind = paimon.Delete
		}
		return entries
	})
}

// Commit publishes the entries that change returns. change may also edit the
// snapshot, and is called again after a lost race. No manifest is ever merged.
func (a *Table) Commit(kind paimon.CommitKind, change func(next *paimon.Snapshot) []paimon.Entry) {
	for {
		next := &paimon.Snapshot{Version: paimon.SnapshotVersion, TotalRecordCount: new(int64)}
		var manifests []paimon.ManifestMeta
		if previous, err := a.LatestSnapshot(a.ctx); !errors.Is(err, table.ErrNoSnapshot) {
			next = must(previous, err)
			manifests, _, err = a.Manifests(a.ctx, previous)
			check(err)
		}
		next.ID++
		next.UUID, next.CommitUser, next.CommitKind = uuid.NewString(), "appendtest", kind
		next.CommitIdentifier = paimon.BatchCommitIdentifier
		next.ChangelogManifestList, next.ChangelogManifestListSize, next.ChangelogRecordCount = "", 0, nil
		next.TimeMillis, next.DeltaRecordCount = time.Now().UnixMilli(), new(int64)
		entries := change(next)
		for _, e := range entries {
			*next.DeltaRecordCount += e.File.RowCount * (1 - 2*int64(e.Kind))
		}
		*next.TotalRecordCount += *next.DeltaRecordCount

		w := must(a.NewWriter(a.schema))
		base := must(w.WriteManifestList(a.ctx, manifests))
		delta := must(w.WriteManifestList(a.ctx, must(w.WriteManifests(a.ctx, entries))))
		next.BaseManifestList, next.BaseManifestListSize = base.Name, base.Size
		next.DeltaManifestList, next.DeltaManifestListSize = delta.Name, delta.Size
		err := a.Store().WriteFile(a.ctx, a.SnapshotPath(next.ID), must(next.Marshal()), store.IfAbsent)
		if !errors.Is(err, store.ErrExists) {
			check(err)
			a.setHint(table.LatestSnapshotHint, next.ID)
			return
		}
	}
}

func (a *Table) setHint(hint table.Hint, id int64) {
	a.Write(a.HintPath(hint), strconv.AppendInt(nil, id, 10))
}

// Rollback removes the snapshots after id, and leaves their files.
func (a *Table) Rollback(id int64) {
	a.setHint(table.LatestSnapshotHint, id)
	for _, later := range slices.Backward(a.Snapshots()) {
		if later > id {
			a.Remove(a.SnapshotPath(later))
		}
	}
}

// Expire removes all snapshots but the newest, and the files that only they need.
func (a *Table) Expire() {
	ids := a.Snapshots()
	newest := ids[len(ids)-1]
	keep := a.Needs(newest)
	doomed := map[string]bool{}
	for _, id := range ids[:len(ids)-1] {
		maps.Copy(doomed, a.Needs(id))
	}
	for path := range doomed {
		if !keep[path] {
			a.Remove(path)
		}
	}
	for _, id := range ids[:len(ids)-1] {
		a.Remove(a.SnapshotPath(id))
	}
	a.setHint(table.EarliestSnapshotHint, newest)
}
