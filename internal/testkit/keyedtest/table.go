// Package keyedtest plays the writer and the readers of a primary-key table in tests
// that have no Java. It keeps a model of the rows, and holds the table against it. It
// shares no code with compaction's merge, and is not safe for concurrent use.
package keyedtest

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

// Table has the columns id BIGINT, dt STRING and v BIGINT. It is partitioned by dt, its
// primary key is (id, dt), and its merge engine is deduplicate. A row's bucket is its id
// modulo the number of buckets, or 0 if those are dynamic.
type Table struct {
	*appendtest.Table
	t       testing.TB
	ctx     context.Context
	options paimon.Options
	buckets int32

	random   *rand.Rand
	sequence int64
	model    map[key]int64
}

type key struct {
	partition string
	id        int64
}

// Create writes the schema of a table at root. options are key, value pairs, on top of
// bucket=1 and write-only=true.
func Create(t testing.TB, st store.Store, root string, options ...string) *Table {
	k := &Table{
		Table: appendtest.Create(t, st, root, append([]string{"bucket", "1", "write-only", "true"}, options...)...),
		t:     t, ctx: context.Background(), random: rand.New(rand.NewPCG(1, 2)), model: map[key]int64{},
	}
	schema := must(k.LatestSchema(k.ctx))
	schema.Fields = append(schema.Fields, paimon.Field{ID: 2, Name: "v", Type: paimon.ParseType("BIGINT NOT NULL")})
	schema.HighestFieldID, schema.PrimaryKeys = 2, []string{"id", "dt"}
	k.Write(k.SchemaPath(0), must(schema.Marshal()))
	k.options, k.buckets = schema.Options, int32(must(schema.Options.Bucket()))
	return k
}

// must panics, unlike t.Fatal, so that it also works in a store's hook.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic("keyedtest: " + err.Error())
	}
}

// Range returns the ids from first up to end.
func Range(first, end int64) (ids []int64) {
	for id := first; id < end; id++ {
		ids = append(ids, id)
	}
	return ids
}

// Put commits fresh values for some ids of a partition, as one file of level 0 for each
// bucket. A negative id deletes the row of its absolute value.
func (k *Table) Put(dt string, ids ...int64) {
	partition, byBucket := k.Partition(dt), map[int32][]record{}
	for _, id := range ids {
		k.sequence++
		r := record{key: key{string(partition), max(id, -id)}, sequence: k.sequence, value: k.random.Int64()}
		if k.model[r.key] = r.value; id < 0 {
			r.kind = deletion
			delete(k.model, r.key)
		}
		bucket := int32(r.id % int64(max(k.buckets, 1)))
		byBucket[bucket] = append(byBucket[bucket], r)
	}
	var entries []paimon.Entry
	for _, bucket := range slices.Sorted(maps.Keys(byBucket)) {
		entries = append(entries, k.writeFile(dt, bucket, byBucket[bucket]))
	}
	k.Commit(paimon.CommitAppend, func(*paimon.Snapshot) []paimon.Entry { return entries })
}

// Drop removes a partition's files and index entries, as an overwrite does.
func (k *Table) Drop(dt string) {
	partition := string(k.Partition(dt))
	maps.DeleteFunc(k.model, func(key key, _ int64) bool { return key.partition == partition })
	k.Commit(paimon.CommitOverwrite, func(next *paimon.Snapshot) []paimon.Entry {
		next.IndexManifest = k.WriteIndex(slices.DeleteFunc(k.Index(), func(e paimon.IndexEntry) bool { return string(e.Partition) == partition }))
		entries := k.Live(dt)
		for i := range entries {
			entries[i].Kind = paimon.Delete
		}
		return entries
	})
}

// Index returns the entries of the newest index manifest.
func (k *Table) Index() []paimon.IndexEntry {
	name := k.Latest().IndexManifest
	if name == "" {
		return nil
	}
	entries, _, err := k.IndexManifest(k.ctx, name)
	return must(entries, err)
}

// CompactAs commits a compaction by another job, which changes no file. edit may change its snapshot.
func (k *Table) CompactAs(user string, edit func(*paimon.Snapshot)) {
	k.Commit(paimon.CommitCompact, func(next *paimon.Snapshot) []paimon.Entry {
		if next.CommitUser, next.CommitIdentifier = user, next.ID; edit != nil {
			edit(next)
		}
		return nil
	})
}

// Levels returns the level of each live file, in ascending order.
func (k *Table) Levels(partitions ...string) (levels []int32) {
	for _, e := range k.Live(partitions...) {
		levels = append(levels, e.File.Level)
	}
	slices.Sort(levels)
	return levels
}
