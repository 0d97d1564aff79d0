package catalog

import "context"

// PartitionKeeper is a [Catalog] with its own record of the partitions of each table that
// has metastore.partitioned-table=true. Such a table's partitions are dropped only
// through one. A record goes before the commit that drops the partition's files, so that
// an interrupted drop is finished by running it again.
//
// A table that was given by its path has no Database: find it by its Path, or refuse it.
type PartitionKeeper interface {
	// CheckPartitions returns an error unless it can drop the table's partitions. It
	// changes nothing.
	CheckPartitions(ctx context.Context, t Table) error
	// DropPartition removes the record of a partition, and no file. The values are in the
	// order of the partition keys, as [paimon.Schema.PartitionValues] gives them.
	//
	// Unless there was no such record it returns restore, which puts the record back, and
	// is called if the partition turns out to stay. Return it beside an error too, if the
	// record may be gone.
	DropPartition(ctx context.Context, t Table, values []string) (restore func(context.Context) error, err error)
}
