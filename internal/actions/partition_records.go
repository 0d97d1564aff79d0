package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/partitions"
	"github.com/lakedredge/dredge/internal/waits"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

const (
	registeredOption = "metastore.partitioned-table"
	// doneSuffix on its last value makes the record by which Paimon marks a partition as done.
	doneSuffix = ".done"
	// valueSeparator joins a partition's values into the name of its record.
	valueSeparator = "\x00"
)

// partitionRecords are what a catalog keeps of the partitions of a table with
// metastore.partitioned-table=true. One record serves all branches. The methods of the
// nil value, which is for any other table, do nothing.
type partitionRecords struct {
	w       *Work
	catalog catalog.Catalog
	keeper  catalog.PartitionKeeper
	// withDone also drops each partition's mark of being done, as Paimon's expiry does.
	withDone bool
	// scans are by branch.
	scans map[string]*partitionScan
	// dropped has the way back for each record that the current commit has dropped, by the
	// name of its partition.
	dropped map[string][]func(context.Context) error
}

// openRecords makes no request. It refuses a table whose records are out of the job's reach.
func (w *Work) openRecords(withDone bool) (*partitionRecords, error) {
	if registered, err := w.Schema.Options.Bool(registeredOption, false); !registered {
		return nil, err
	}
	c, err := catalog.Open(catalog.Config{Settings: w.job.Guard.Catalog, Store: w.Store})
	if err != nil {
		return nil, err
	}
	keeper, keeps := c.(catalog.PartitionKeeper)
	if !keeps {
		c.Close()
		return nil, errors.New("it has " + registeredOption + "=true, so its partitions must also be dropped from the metastore; give the catalog's settings, such as metastore=hive and uri")
	}
	return &partitionRecords{w: w, catalog: c, keeper: keeper, withDone: withDone, scans: map[string]*partitionScan{}}, nil
}

func (r *partitionRecords) close() {
	if r != nil {
		r.catalog.Close()
	}
}

func (r *partitionRecords) check(ctx context.Context) error {
	if r == nil {
		return nil
	} else if err := r.keeper.CheckPartitions(ctx, r.w.Table); err != nil {
		return fmt.Errorf("it has %s=true, and its partitions cannot be dropped from the metastore: %w", registeredOption, err)
	}
	return nil
}

// around calls commit, which drops the files of some of the planned partitions, and reports
// whether writers got in before it. The records go first: a drop that is cut short then
// leaves files, by which a rerun finds the partition again.
func (r *partitionRecords) around(ctx context.Context, planned []partitions.Partition, commit func() (raced bool, _ error)) error {
	if r == nil {
		_, err := commit()
		return err
	}
	r.dropped = map[string][]func(context.Context) error{}
	raced, err := false, r.drop(ctx, planned, true)
	if err == nil {
		raced, err = commit()
	}
	ctx, cancel := waits.WithGrace(ctx)
	defer cancel()
	if err == nil && raced {
		err = r.drop(ctx, planned, false) // A writer may have made a record again, for files that went.
	}
	return errors.Join(err, r.restore(ctx))
}

// drop drops the records of those partitions that have no files in any branch. If they
// are about to go, their files in the job's branch do not count.
func (r *partitionRecords) drop(ctx context.Context, planned []partitions.Partition, aboutToGo bool) error {
	going := map[string]bool{}
	for _, p := range planned {
		going[p.Row] = aboutToGo
	}
	needed, err := r.needed(ctx, going)
	if err != nil {
		return err
	}
	for _, p := range planned {
		name, err := r.nameOf(p.Row)
		if err != nil {
			return err
		}
		records := []string{name}
		if r.withDone && !needed[name+doneSuffix] {
			records = append(records, name+doneSuffix)
		}
		for i := 0; i < len(records) && !needed[name]; i++ {
			restore, err := r.keeper.DropPartition(ctx, r.w.Table, strings.Split(records[i], valueSeparator))
			if restore != nil {
				r.dropped[name] = append(r.dropped[name], restore)
			}
			if err != nil {
				return fmt.Errorf("drop %s from the metastore: %w", partitions.NewPrinter(r.w.Schema).Name(p.Row), err)
			}
		}
	}
	return nil
}

// restore puts back the dropped records of partitions that have files after all. A
// running writer would not: it remembers which records it has made.
func (r *partitionRecords) restore(ctx context.Context) error {
	if len(r.dropped) == 0 {
		return nil
	}
	needed, err := r.needed(ctx, nil)
	if err != nil {
		return fmt.Errorf("the metastore may lack partitions that have files, which Paimon's repair adds again: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(r.dropped)) {
		for i := 0; i < len(r.dropped[name]) && needed[name]; i++ {
			if err := r.dropped[name][i](ctx); err != nil {
				return fmt.Errorf("the metastore may lack partitions that stay, such as %q; run this again, or Paimon's repair: %w", strings.Split(name, valueSeparator), err)
			}
		}
	}
	return nil
}

// needed returns the names of the partitions that have files in some branch, apart from
// those of the job's branch that are going. Null and a blank string have one name.
func (r *partitionRecords) needed(ctx context.Context, going map[string]bool) (map[string]bool, error) {
	branches, err := r.w.Branch.Branches(ctx)
	if err != nil {
		return nil, err
	}
	needed := map[string]bool{}
	for _, branch := range append(branches, table.MainBranch) {
		scan := r.scans[branch]
		if scan == nil {
			scan = r.w.newPartitionScan(func(string) (bool, error) { return true, nil })
			r.scans[branch] = scan
		}
		var all []partitions.Partition
		err := r.w.onNewest(ctx, r.w.Table.Target(paimon.Options{"branch": branch}), func(base *commit.Base) (err error) {
			all, _, err = scan.read(ctx, base)
			return err
		})
		for _, p := range all {
			if p.Files > 0 && (!going[p.Row] || branch != r.w.Branch.BranchName()) {
				name, nameErr := r.nameOf(p.Row)
				needed[name], err = true, cmp.Or(err, nameErr)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("read the partitions of branch %q: %w", branch, err)
		}
	}
	return needed, nil
}

func (r *partitionRecords) nameOf(row string) (string, error) {
	values, err := r.w.Schema.PartitionValues([]byte(row))
	return strings.Join(values, valueSeparator), err
}
