package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/lakedredge/dredge/internal/mergetree"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/io/vectors"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sortedruns"
)

// Base is the newest state of a table: what a plan, a rewrite or a commit starts
// from. It is safe for concurrent use.
type Base struct {
	Table    *table.Table
	Snapshot *paimon.Snapshot
	// Schema is the newest, with the job's overrides. It was read after Snapshot,
	// so no file of that snapshot has a newer one.
	Schema *paimon.Schema
	// Options are read only by [ReadBase] and [ReadCompactable].
	Options compaction.Options
	// Vectors holds the whole index manifest, with its entries of other types.
	Vectors *vectors.Index
	locator *table.Locator

	// These are read with the rest, so that a bad option stops a job before it
	// has rewritten anything.
	retry           retryPolicy
	merge           mergePolicy
	indexBesideData bool
	// rules are read only by [ReadCompactable], for a primary-key table. As a pointer
	// they leave Base comparable.
	rules *mergetree.Rules
}

// ReadNewest reads a table's newest state. It gives a [compaction.Unsupported] for
// a table that no commit of ours may change, and otherwise [table.ErrNoSnapshot] for
// one that is empty.
func ReadNewest(ctx context.Context, st store.Store, t compaction.Table) (*Base, error) {
	return readNewest(ctx, st, t, compaction.CheckCommit)
}

// ReadBase is [ReadNewest] for the compaction of a bucket-unaware append table, and also
// refuses a table that must not be compacted as one.
func ReadBase(ctx context.Context, st store.Store, t compaction.Table) (*Base, error) {
	return readCompactable(ctx, st, t, compaction.CheckTable)
}

// ReadCompactable is [ReadBase] that also takes a table whose buckets dredge can
// compact. It does not look for another compactor: see [Base.OtherCompactor].
func ReadCompactable(ctx context.Context, st store.Store, t compaction.Table) (*Base, error) {
	return readCompactable(ctx, st, t, func(schema *paimon.Schema) error {
		if len(schema.PrimaryKeys) == 0 && !compaction.IsBucketed(schema) {
			return compaction.CheckTable(schema)
		}
		return checkBuckets(schema)
	})
}

// checkBuckets skips a table with buckets that has an option that cannot be read. It may be
// another job's table, and is then no reason for a run over many to fail.
func checkBuckets(schema *paimon.Schema) (err error) {
	if compaction.IsBucketed(schema) {
		err = compaction.CheckAppendTable(schema)
	} else {
		_, rulesErr := mergetree.ReadRules(schema)
		_, pickerErr := sortedruns.ReadPicker(schema)
		err = cmp.Or(compaction.CheckKeyedTable(schema), rulesErr, pickerErr)
	}
	_, optionsErr := compaction.ReadOptions(schema.Options)
	if err := cmp.Or(err, optionsErr, new(Base).readOptions(schema.Options)); err != nil {
		return compaction.Unsupported(err.Error())
	}
	return nil
}

func readCompactable(ctx context.Context, st store.Store, t compaction.Table, check func(*paimon.Schema) error) (*Base, error) {
	b, err := readNewest(ctx, st, t, check)
	if err != nil {
		return nil, err
	}
	if b.Options, err = compaction.ReadOptions(b.Schema.Options); err != nil {
		return nil, err
	}
	if b.rules = new(mergetree.Rules); b.Bucketed() {
		err = compaction.CheckKeyedIndex(b.Vectors.Entries(), b.Options)
	} else if !b.Keyed() {
		err = compaction.CheckIndex(b.Vectors.Entries(), b.Options)
	} else if *b.rules, err = mergetree.ReadRules(b.Schema); err == nil {
		err = compaction.CheckKeyedIndex(b.Vectors.Entries(), b.Options)
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

// Keyed reports whether the table has a primary key.
func (b *Base) Keyed() bool { return len(b.Schema.PrimaryKeys) > 0 }

// Bucketed reports whether it is an append table with fixed buckets.
func (b *Base) Bucketed() bool { return compaction.IsBucketed(b.Schema) }

func readNewest(ctx context.Context, st store.Store, t compaction.Table, check func(*paimon.Schema) error) (*Base, error) {
	// The index manifest can expire as soon as its snapshot has a successor.
	const attempts = 5
	for attempt := 1; ; attempt++ {
		b, err := readOnce(ctx, st, t, check)
		if !errors.Is(err, store.ErrNotFound) || attempt == attempts {
			return b, err
		}
	}
}

func readOnce(ctx context.Context, st store.Store, t compaction.Table, check func(*paimon.Schema) error) (*Base, error) {
	b := &Base{Table: table.Open(st, t.Path).Branch(t.Overrides["branch"])}
	var snapshotErr error
	b.Snapshot, snapshotErr = b.Table.LatestSnapshot(ctx)
	schema, err := b.Table.LatestSchema(ctx)
	if err != nil {
		return nil, err
	}
	b.Schema = t.Override(schema)
	if err := check(b.Schema); err != nil {
		return nil, err
	}
	if snapshotErr != nil {
		return nil, snapshotErr
	}
	if err := compaction.CheckSnapshot(b.Snapshot); err != nil {
		return nil, err
	}
	if err := b.readOptions(b.Schema.Options); err != nil {
		return nil, err
	}
	b.merge.keepsOrder = b.Bucketed() && compaction.KeepsOrder(b.Schema.Options)
	if b.Vectors, err = b.readVectors(ctx); err != nil {
		return nil, err
	}
	b.locator = b.Table.Locator(b.Schema)
	return b, nil
}

func (b *Base) readOptions(o paimon.Options) error {
	var errs [3]error
	b.retry, errs[0] = readRetryPolicy(o)
	b.merge, errs[1] = readMergePolicy(o)
	b.indexBesideData, errs[2] = o.Bool("index-file-in-data-file-dir", false)
	return errors.Join(errs[:]...)
}

func (b *Base) readVectors(ctx context.Context) (*vectors.Index, error) {
	if b.Snapshot.IndexManifest == "" {
		return vectors.NewIndex(nil)
	}
	entries, unknown, err := b.Table.IndexManifest(ctx, b.Snapshot.IndexManifest)
	if err != nil {
		return nil, err
	}
	if err := compaction.CheckKnown("index manifest", unknown); err != nil {
		return nil, err
	}
	index, err := vectors.NewIndex(entries)
	if err != nil {
		return nil, fmt.Errorf("read %q: %w", b.Table.ManifestPath(b.Snapshot.IndexManifest), err)
	}
	return index, nil
}

// IndexDir returns the folder of the index files of the partition whose data
// files are in dataDir.
func (b *Base) IndexDir(dataDir string) string {
	if b.indexBesideData {
		return dataDir
	}
	return store.Join(b.Table.Root(), "index")
}
