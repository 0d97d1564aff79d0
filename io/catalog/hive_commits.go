package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/io/internal/hive"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
)

// errMoved means that a job's folder is not the table that it was taken for.
var errMoved = errors.New("run the job again to use that")

// foundByPath holds the []Table that a search of a whole metastore last found at a path.
// They are only names to try first.
var foundByPath sync.Map

// ownersOf returns the metastore's tables that are in a table's folder. There is at least one.
func (c *hiveCatalog) ownersOf(ctx context.Context, t Table) (owners []hive.Table, _ error) {
	if known := c.owners[t]; known != nil {
		return known, nil
	} else if err := c.connect(ctx); err != nil {
		return nil, err
	}
	remembered, _ := foundByPath.Load(t.Path)
	names, _ := remembered.([]Table)
	names = append([]Table{t, namedByFolder(t.Path)}, names...)
	for i, name := range names {
		if name.Database == "" || slices.ContainsFunc(names[:i], func(earlier Table) bool { return sameName(earlier, name) }) {
			continue
		}
		switch listed, found, err := c.client.Table(ctx, name.Database, name.Name); {
		case err != nil && len(owners) == 0:
			return nil, err
		case found && c.isAt(listed, t.Path):
			owners = append(owners, listed)
		case found && i == 0:
			if _, err := c.pathOf(listed); err != nil && listed.Paimon {
				return nil, fmt.Errorf("%s has %q at %q, which is not known to be %q", c.client, listed, store.Redact(listed.Location), t.Path)
			}
			return nil, fmt.Errorf("%s has %q at %q, not at %q; %w", c.client, listed, listed.Location, t.Path, errMoved)
		case err != nil && !hive.IsRefusal(err): // The right to read one table need not reach to another.
			return nil, err
		}
	}
	if len(owners) == 0 {
		var err error
		if owners, err = c.search(ctx, t.Path); err != nil {
			return nil, err
		}
	}
	c.owners[t] = owners
	return owners, nil
}

// search finds a table that was given by its path, or has been renamed.
func (c *hiveCatalog) search(ctx context.Context, path string) ([]hive.Table, error) {
	all, err := c.client.Tables(ctx, "")
	if err != nil {
		return nil, err
	} else if all = slices.DeleteFunc(all, func(t hive.Table) bool { return !c.isAt(t, path) }); len(all) == 0 {
		return nil, fmt.Errorf("%s has no Paimon table at %q; check uri", c.client, path)
	}
	var names []Table
	for _, t := range all {
		names = append(names, Table{Database: t.Database, Name: t.Name})
	}
	foundByPath.Store(path, names)
	return all, nil
}

// lockedObjects returns all that a writer of a branch may lock, with a name in lower case first.
func lockedObjects(t Table, owners []hive.Table, branch string) (objects []hive.Object) {
	// A writer that names a branch by an option locks the table, and one that names it as
	// "table$branch_x" locks that.
	suffixes := []string{""}
	if branch != table.MainBranch {
		suffixes = append(suffixes, "$branch_"+branch)
	}
	// Hive 2 finds a table in any case, but tells locks apart by it. So we take each that we have seen.
	home := namedByFolder(t.Path)
	spellings := func(lower string, others ...string) []string {
		others = slices.DeleteFunc(others, func(other string) bool { return other == lower || !strings.EqualFold(other, lower) })
		return append([]string{lower}, slices.Compact(others)...)
	}
	for _, owner := range owners {
		for _, database := range spellings(owner.Database, t.Database, home.Database) {
			for _, name := range spellings(owner.Name, t.Name, home.Name) {
				for _, suffix := range suffixes {
					objects = append(objects, hive.Object{Database: database, Name: name + suffix})
				}
			}
		}
	}
	return objects
}

func (c *hiveCatalog) lockIsOptional() bool { return c.config.Settings[hive.OptionalLockKey] != "" }

// noLock says what to do about an error that keeps us from asking for the lock.
func noLock(err error) error {
	if err == nil || errors.Is(err, errMoved) || errors.Is(err, context.Canceled) {
		return err
	} else if !errors.Is(err, hive.ErrNoLock) {
		err = fmt.Errorf("%w: %w", hive.ErrNoLock, err)
	}
	return field.Errorf("%w\nTo commit without it, stop the table's other writers and pass {Guard.Kind} conditional", err)
}

func (c *hiveCatalog) CheckLock(ctx context.Context, t Table) error {
	if c.lockIsOptional() {
		return nil
	}
	owners, err := c.ownersOf(ctx, t)
	if err == nil {
		err = c.client.CheckLocks(ctx, hive.Object{Database: owners[0].Database, Name: owners[0].Name})
	}
	return noLock(err)
}

var (
	// slowRefusals holds the time.Time until which an optional lock is not asked for, by
	// settings, or by those and a table. Otherwise each commit would wait for the same answer.
	slowRefusals sync.Map
	// toldUnlocked holds the settings for which the log has said that there is no lock.
	toldUnlocked sync.Map
)

func (c *hiveCatalog) Hold(ctx context.Context, t Table, branch string, publish func(context.Context) error) error {
	settings, started := fmt.Sprint(c.config.Settings), time.Now()
	for _, key := range []string{settings, settings + t.Path} {
		if until, refused := slowRefusals.Load(key); refused && started.Before(until.(time.Time)) {
			return publish(ctx)
		}
	}
	owners, err := c.ownersOf(ctx, t)
	if err == nil {
		err = c.client.Hold(ctx, lockedObjects(t, owners, branch), publish)
		if !errors.Is(err, hive.ErrNoLock) {
			return err
		}
	}
	if !c.lockIsOptional() || errors.Is(err, errMoved) || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), noLock(err))
	} else if _, told := toldUnlocked.LoadOrStore(settings, true); !told {
		slog.Info(field.Text("committing without Hive's lock, as {Guard.Kind} conditional allows"), "table", t.String(), "reason", err)
	}
	if slow := time.Since(started) > time.Second; slow && c.client == nil {
		slowRefusals.Store(settings, time.Now().Add(time.Minute))
	} else if slow {
		slowRefusals.Store(settings+t.Path, time.Now().Add(time.Minute))
	}
	return publish(ctx)
}

func (c *hiveCatalog) CheckPartitions(ctx context.Context, t Table) error {
	_, err := c.ownersOf(ctx, t)
	return err
}

func (c *hiveCatalog) DropPartition(ctx context.Context, t Table, values []string) (restore func(context.Context) error, _ error) {
	owners, err := c.ownersOf(ctx, t)
	var restores []func(context.Context) error
	for i := 0; i < len(owners) && err == nil; i++ {
		var undo func(context.Context) error
		// One with no keys was registered before the table had the option, and has no partitions.
		if keys := owners[i].PartitionKeys; keys == len(values) {
			undo, err = c.client.DropPartition(ctx, owners[i], values)
		} else if keys > 0 {
			err = fmt.Errorf("%q has %d partition keys in %s, and %d in its schema; run Paimon's repair", owners[i], keys, c.client, len(values))
		}
		if undo != nil {
			restores = append(restores, undo)
		}
	}
	if len(restores) == 0 {
		return nil, err
	}
	return func(ctx context.Context) (err error) {
		for _, undo := range restores {
			err = cmp.Or(err, undo(ctx))
		}
		return err
	}, err
}
