package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/io/vectors"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// validate closes every open change that cannot be committed on top of the base,
// whose manifests are given.
func (tx *transaction) validate(ctx context.Context, manifests []paimon.ManifestMeta) error {
	base := tx.base
	if err := tx.check(ctx, 1, func(ctx context.Context, p *pendingChange) error { return p.plan(ctx, base) }); err != nil {
		return err
	}
	if slices.ContainsFunc(tx.open, func(p *pendingChange) bool { return p.Replan != nil }) {
		tx.finder, tx.delta = nil, writtenDelta{}
	}
	if tx.finder == nil {
		tx.finder = newFinder(base.Table, tx.open, &tx.names, tx.config.Workers)
	}
	tx.names.retain(base.Table.Root(), manifests)
	live, err := tx.finder.in(ctx, manifests)
	if err != nil {
		return err
	}
	tx.explainChanged(ctx, live)

	index, columns, buckets := indexByPartition(base), map[int64]string{}, tx.bucketStates(live)
	orders := tx.readOrders(live)
	err = tx.check(ctx, 1, func(ctx context.Context, p *pendingChange) error {
		if err := p.takeLiveEntries(live); err != nil {
			return err
		}
		return p.checkColumns(ctx, base, columns)
	})
	if err != nil {
		return err
	}
	err = tx.check(ctx, tx.config.Workers, func(ctx context.Context, p *pendingChange) error {
		if p.Validate != nil {
			if err := p.Validate(ctx, base, &p.Change); err != nil {
				return err
			}
		}
		if err := cmp.Or(buckets.check(p), p.misplaced, orders.check(p)); err != nil {
			return err
		}
		if err := p.checkIndex(base, index, live); err != nil || p.closed {
			return err
		}
		return p.checkNewFiles(ctx, base)
	})
	if err != nil {
		return err
	}
	if err := tx.yieldToOthers(ctx); err != nil {
		return err
	}
	claims := map[vectors.DataFile]bool{}
	return tx.check(ctx, 1, func(_ context.Context, p *pendingChange) error { return p.claim(claims) })
}

// check drops each open change for which test returns an error. An error that says
// nothing about the change, such as an outage, ends the attempt instead.
func (tx *transaction) check(ctx context.Context, workers int, test func(context.Context, *pendingChange) error) error {
	err := par.Each(ctx, workers, len(tx.open), func(ctx context.Context, i int) (err error) {
		if tx.open[i].closed {
			return nil
		} else if err = test(ctx, tx.open[i]); err == nil {
			return nil
		}
		outage := errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrThrottled)
		if outage || worthRetrying(ctx, tx.base, err) || ctx.Err() != nil {
			return err
		}
		tx.open[i].drop(err)
		return nil
	})
	tx.open = slices.DeleteFunc(tx.open, func(p *pendingChange) bool { return p.closed })
	return err
}

// takeLiveEntries puts the live entries in Removed, so that their DELETEs are exact
// copies, whatever has happened to their file indexes since planning.
func (p *pendingChange) takeLiveEntries(live netEntries) error {
	for i := range p.Removed {
		planned := &p.Removed[i]
		found := live[keyOf(planned)]
		if len(found) != 1 || compaction.FileOf(found[0].Entry) != compaction.FileOf(planned) {
			return relisted(planned)
		} else if now := found[0]; now.Bucket != planned.Bucket || now.File.Level != planned.File.Level {
			p.misplaced = relisted(planned)
		}
		if err := compaction.CheckKnown("manifest", found[0].unknown); err != nil {
			return err
		}
		*planned = *found[0].Entry
	}
	return nil
}

func relisted(e *paimon.Entry) error {
	return conflictf("%q is no longer listed as it was planned", e.File.FileName)
}

// checkColumns refuses new files that name a schema which is gone, or whose id now
// belongs to other columns. They could lack a column that is back. columns caches
// the digest of each schema.
func (p *pendingChange) checkColumns(ctx context.Context, base *Base, columns map[int64]string) error {
	for i := range p.newFiles {
		id := p.newFiles[i].File.SchemaID
		if _, known := columns[id]; !known && id == base.Schema.ID {
			columns[id] = compaction.ColumnsOf(base.Schema)
		} else if !known && id < base.Schema.ID {
			schema, err := base.Table.Schema(ctx, id)
			if err != nil {
				return err
			}
			columns[id] = compaction.ColumnsOf(schema)
		}
		if id > base.Schema.ID || columns[id] != p.Columns {
			return conflictf("schema %d is no longer the one that its new files were written with", id)
		}
	}
	return nil
}

// checkNewFiles checks that each new file is still as it was written. One that
// waited long enough is an orphan to any cleaner.
func (p *pendingChange) checkNewFiles(ctx context.Context, base *Base) (err error) {
	if p.filesChecked {
		return nil
	}
	const anySize = -1 // No manifest records that of a sidecar.
	check := func(file table.Address, size int64, externalPath string) error {
		if externalPath != "" {
			return compaction.Unsupported("a new file lies outside the table")
		}
		var found store.Entry
		path, err := p.pathOf(ctx, base, file)
		if err == nil {
			found, err = base.Table.Store().Stat(ctx, path)
		}
		if errors.Is(err, store.ErrNotFound) || err == nil && found.Size != size && size != anySize {
			return fmt.Errorf("the new file %q was removed or changed before its commit, perhaps as an orphan; run again", path)
		}
		return err
	}
	for _, e := range slices.Concat(p.newFiles, p.Changelog) {
		if err := check(addressOf(&e), e.File.FileSize, e.File.ExternalPath); err != nil {
			return err
		}
		for _, sidecar := range sidecarsOf(&e) {
			if err := check(sidecar, anySize, ""); err != nil {
				return err
			}
		}
	}
	for _, e := range p.IndexAdded {
		if err := check(indexAddressOf(&e), e.FileSize, e.ExternalPath); err != nil {
			return err
		}
	}
	p.filesChecked = true
	return nil
}

// claim reserves the change's files, and the indexes of its buckets. Each change was
// validated against the base alone, so no two may touch the same.
func (p *pendingChange) claim(claims map[vectors.DataFile]bool) error {
	own := make(map[vectors.DataFile]bool, len(p.Removed)+len(p.Added))
	for file := range p.leaving {
		own[file] = true
	}
	for i := range p.Added {
		own[keyOf(&p.Added[i])] = true
	}
	if len(own) < len(p.Removed)+len(p.newFiles) || len(p.moved)+len(p.newFiles) < len(p.Added) {
		return errors.New("the change names a file twice")
	}
	for _, e := range slices.Concat(p.IndexRemoved, p.IndexAdded) {
		own[vectors.DataFile{Partition: string(e.Partition), Name: fmt.Sprintf("%s/%s", paimon.BucketDir(e.Bucket), e.IndexType)}] = true
		for _, r := range e.DeletionVectors {
			own[vectors.DataFile{Partition: string(e.Partition), Name: r.DataFileName}] = true
		}
	}
	for key := range own {
		if claims[key] {
			return conflictf("%q is in two changes of one commit", key.Name)
		}
	}
	maps.Copy(claims, own)
	return nil
}
