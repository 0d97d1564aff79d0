package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lakedredge/dredge/io/internal/rest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

// nameOf returns the server's name for a branch.
func (c *restCatalog) nameOf(ctx context.Context, t Table, branch string) (_ rest.Name, err error) {
	if t.Database == "" {
		t, err = tableAtPath(ctx, c, t.Path)
	}
	if branch == table.MainBranch {
		branch = ""
	}
	return rest.Name{Database: t.Database, Table: t.Name, Branch: branch}, err
}

// Publishes is false for an external table, whose writers create their snapshots' files.
func (c *restCatalog) Publishes(ctx context.Context, t Table) (bool, error) {
	name, err := c.nameOf(ctx, t, "")
	if err != nil {
		return false, err
	}
	described, err := c.describe(ctx, name, t.Path)
	if err != nil {
		return false, err
	}
	return !described.External, c.checkOursToMaintain(ctx)
}

func (c *restCatalog) Publish(ctx context.Context, commit Commit) error {
	published, err := c.publish(ctx, commit)
	switch {
	case err == nil && !published:
		return cmp.Or(c.checkBaseKnown(ctx, commit), fmt.Errorf("the REST catalog did not take snapshot %d on top of %d: %w", commit.Snapshot.ID, commit.Base.ID, store.ErrExists))
	case err == nil, ctx.Err() != nil, errors.Is(err, store.ErrUnavailable), errors.Is(err, store.ErrThrottled):
		return err
	}
	return denied{err}
}

// checkBaseKnown ends the attempts to build on a snapshot that has a file, and is ahead of the server's newest.
func (c *restCatalog) checkBaseKnown(ctx context.Context, commit Commit) error {
	if c.store == nil {
		return nil
	}
	branch := table.Open(c.store, commit.Table.Path).Branch(commit.Branch)
	if newest, err := branch.Hint(ctx, table.LatestSnapshotHint); err != nil || newest >= commit.Base.ID {
		return nil
	} else if _, err := c.store.Stat(ctx, branch.SnapshotPath(commit.Base.ID)); err != nil {
		return nil // A rollback took it, and the next attempt has another base.
	}
	return denied{fmt.Errorf("the REST catalog does not know %q, as if a writer had gone past it, or a rollback had not finished", branch.SnapshotPath(commit.Base.ID))}
}

func (c *restCatalog) publish(ctx context.Context, commit Commit) (bool, error) {
	statistics, err := statisticsOf(commit.Schema, commit.Delta, time.Now())
	if err != nil {
		return false, err
	}
	name, err := c.nameOf(ctx, commit.Table, commit.Branch)
	if err != nil {
		return false, err
	}
	described, err := c.describe(ctx, name, commit.Table.Path)
	if err != nil {
		return false, err
	}
	return c.client.Commit(ctx, name, rest.Commit{TableID: described.ID, BaseUUID: commit.Base.UUID, Snapshot: commit.Snapshot.Raw, Statistics: statistics})
}

// CheckPartitions and DropPartition have nothing to do: the server learns of a drop from the
// statistics of its commit.
func (c *restCatalog) CheckPartitions(context.Context, Table) error { return nil }

func (c *restCatalog) DropPartition(context.Context, Table, []string) (func(context.Context) error, error) {
	return nil, nil
}

// statisticsOf sums a commit's entries by partition.
func statisticsOf(schema *paimon.Schema, delta []paimon.Entry, now time.Time) ([]rest.Statistics, error) {
	all, places := []rest.Statistics{}, map[string]int{}
	for i := range delta {
		e := &delta[i]
		// Equal values have several encodings, and a server takes each partition once.
		values, err := schema.PartitionValues(e.Partition)
		if err != nil {
			return nil, err
		}
		key := fmt.Sprintf("%q", values)
		if _, known := places[key]; !known {
			spec := map[string]string{}
			for j, column := range schema.PartitionKeys {
				spec[column] = values[j]
			}
			places[key], all = len(all), append(all, rest.Statistics{Spec: spec})
		}
		s, sign := &all[places[key]], int64(1)
		if e.Kind == paimon.Delete {
			sign = -1
		}
		s.Rows, s.Bytes, s.Files = s.Rows+sign*e.File.RowCount, s.Bytes+sign*e.File.FileSize, s.Files+sign
		s.TotalBuckets = e.TotalBuckets
		if created := e.File.CreationTimeMillis; created != nil {
			// That is a wall time, which Java reads in its own zone.
			_, offset := time.UnixMilli(*created).In(now.Location()).Zone()
			s.LastFileMillis = max(s.LastFileMillis, min(*created-1000*int64(offset), now.UnixMilli()))
		}
	}
	return all, nil
}
