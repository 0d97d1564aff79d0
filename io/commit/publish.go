package commit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/internal/hint"
	"github.com/lakedredge/dredge/internal/waits"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

var (
	// errNotNewest means that the base is no longer the newest snapshot.
	errNotNewest = errors.New("another job committed first")
	// errInDoubt means that creating the snapshot failed, and may yet take
	// effect. The next attempt finds out.
	errInDoubt = errors.New("the snapshot may or may not have been created")
	// errWithdrawn means that our snapshot was created and then removed.
	errWithdrawn = Conflict("the table was rolled back or expired during the commit, so the new snapshot was withdrawn")
)

// publisher makes a draft part of its table, by creating its file under a lock or
// by handing it to a catalog's server.
type publisher struct {
	table compaction.Table
	lock  Lock
	// server is nil unless the catalog publishes. It then also keeps the hints, and
	// rules out a rollback by comparing the base.
	server catalog.Publisher
	close  func()
	note   func(format string, args ...any)
}

// publish returns nil if the draft is now part of the table.
func (p *publisher) publish(ctx context.Context, d *draft) error {
	return p.underLock(ctx, d, func(ctx context.Context) error {
		if err := d.base.confirm(ctx); err != nil {
			return err
		}
		createErr := p.create(ctx, d)
		// The rest goes on after an interrupt, since by now the table may have changed.
		ctx, cancel := waits.WithGrace(ctx)
		defer cancel()
		if createErr == nil {
			return p.verify(ctx, d)
		}
		// The reply may have been lost, and ErrExists may echo our own request.
		ours, err := d.isStored(ctx)
		switch {
		case ours:
			return p.verify(ctx, d)
		case err == nil:
			d.inDoubt = !errors.Is(createErr, store.ErrExists)
			return errNotNewest
		}
		d.inDoubt = true
		if errors.Is(createErr, store.ErrDenied) && errors.Is(err, store.ErrNotFound) {
			return createErr
		}
		return fmt.Errorf("%w: %w", errInDoubt, createErr)
	})
}

func (p *publisher) create(ctx context.Context, d *draft) error {
	t := d.base.Table
	if p.server == nil {
		return t.Store().WriteFile(ctx, t.SnapshotPath(d.snapshot.ID), d.snapshot.Raw, store.IfAbsent)
	}
	return p.server.Publish(ctx, catalog.Commit{
		Table: catalogTable(p.table), Branch: t.BranchName(), Base: d.base.Snapshot, Snapshot: d.snapshot, Schema: d.base.Schema, Delta: d.delta,
	})
}

// recheck reports whether a draft that was in doubt is part of the table. It makes
// the checks that follow a reply, without which the draft could undo a rollback.
func (p *publisher) recheck(ctx context.Context, d *draft) (stands bool, err error) {
	if ours, err := d.isStored(ctx); err != nil && !errors.Is(err, store.ErrNotFound) {
		return false, fmt.Errorf("%w: %w", errInDoubt, err)
	} else if !ours {
		return false, nil
	}
	err = p.underLock(ctx, d, func(ctx context.Context) error {
		ctx, cancel := waits.WithGrace(ctx)
		defer cancel()
		// It may have arrived while a writer had the lock, and had seen its id free.
		if ours, err := d.isStored(ctx); err == nil && !ours {
			return errNotNewest
		}
		return p.verify(ctx, d)
	})
	return err == nil, err
}

// underLock returns nil if work did. A failure to release the lock is only noted.
func (p *publisher) underLock(ctx context.Context, d *draft, work func(context.Context) error) error {
	succeeded := false
	err := p.lock.Hold(ctx, p.table, func(ctx context.Context) error {
		err := work(ctx)
		succeeded = err == nil
		return err
	})
	if !succeeded {
		return cmp.Or(err, errors.New("the commit guard did not run the commit"))
	} else if err != nil {
		p.note("snapshot %d is committed, but releasing the lock failed: %v", d.snapshot.ID, err)
	}
	return nil
}

// isStored reports whether the snapshot with the draft's id is the draft. A server
// may write it in other bytes, so it is known by its base list, which is its alone.
func (d *draft) isStored(ctx context.Context) (bool, error) {
	found, err := d.base.Table.Snapshot(ctx, d.snapshot.ID)
	return err == nil && found.BaseManifestList == d.snapshot.BaseManifestList, err
}

// verify checks that a snapshot we created follows on from its base, and then
// writes the hint. Rollback takes no lock and an expired id can be created
// again, so creating the file does not prove that.
func (p *publisher) verify(ctx context.Context, d *draft) error {
	base, ours := d.base, d.snapshot
	if p.server != nil {
		return nil
	} else if replaced(ctx, base.Table, ours) {
		d.inDoubt = true
		return errNotNewest
	}
	ids, err := base.Table.SnapshotIDs(ctx)
	detached := false
	if err == nil {
		detached, err = d.detached(ctx, ids)
	}
	switch {
	case err != nil:
		p.note("snapshot %d is committed, but could not be checked against a rollback, and LATEST was not updated: %v", ours.ID, err)
	case detached:
		d.inDoubt = true
		return p.withdraw(ctx, d)
	case len(ids) > 0 && slices.Max(ids) == ours.ID:
		p.raiseHint(ctx, base, ours.ID)
	}
	return nil
}

// replaced reports whether a writer on a local disk has renamed its snapshot over
// ours. If that cannot be told, the worst outcome is a commit wrongly reported.
func replaced(ctx context.Context, t *table.Table, ours *paimon.Snapshot) bool {
	if traits := store.TraitsOf(t.Root()); !traits.AtomicRename || traits.ExclusiveRename || t.AwaitRenames(ctx, ours.ID) != nil {
		return false
	}
	now, err := t.Snapshot(ctx, ours.ID)
	return err == nil && !bytes.Equal(now.Raw, ours.Raw)
}

// raiseHint moves LATEST up to id. Readers look past a stale hint, so a failure
// here does not fail the commit.
func (p *publisher) raiseHint(ctx context.Context, base *Base, id int64) {
	if p.server != nil {
		return
	}
	current, err := base.hint(ctx, table.LatestSnapshotHint)
	if err == nil && current < id {
		err = hint.Set(ctx, base.Table, table.LatestSnapshotHint, id)
	}
	if err != nil {
		p.note("snapshot %d is committed, but LATEST was not updated: %v", id, err)
	}
}

// confirm returns errNotNewest unless the base is the newest snapshot, with the
// bytes that were read.
func (b *Base) confirm(ctx context.Context) error {
	ids, err := b.Table.SnapshotIDs(ctx)
	if err != nil {
		return err
	}
	if len(ids) == 0 || slices.Max(ids) != b.Snapshot.ID {
		return errNotNewest
	}
	// Building on a snapshot that is then replaced would lose the new one's rows.
	if err := b.Table.AwaitRenames(ctx, b.Snapshot.ID); err != nil {
		return err
	}
	now, err := b.Table.Snapshot(ctx, b.Snapshot.ID)
	if errors.Is(err, store.ErrNotFound) || err == nil && !bytes.Equal(now.Raw, b.Snapshot.Raw) {
		return errNotNewest
	}
	return err
}

// hint returns 0 for a hint that is absent or unreadable, which Java ignores.
func (b *Base) hint(ctx context.Context, h table.Hint) (int64, error) {
	id, err := b.Table.Hint(ctx, h)
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, table.ErrDamaged) {
		return 0, nil
	}
	return id, err
}
