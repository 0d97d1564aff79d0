package oracle

// State is all that maintenance can change in a table, by branch.
type State map[string]BranchState

// BranchState is one branch as Java sees it.
type BranchState struct {
	// Roots has keys such as "snapshot-3", "tag-v1" and "changelog-2".
	Roots map[string]Root
	// Partitions describes those of the newest snapshot, in order.
	Partitions []string
	// Consumers has the snapshot that each reads next.
	Consumers map[string]int64
	// Hints has the content of files such as "snapshot/LATEST".
	Hints map[string]string
	// Earliest and Latest are the snapshots that Java takes for the ends, or 0.
	Earliest, Latest int64
}

// Root is a snapshot, a tag or a long-lived changelog.
type Root struct {
	ID int64
	// Facts is zero for a changelog.
	Facts Facts
	// Created and Retained are those of a tag with a retention, as Java prints them.
	Created, Retained string
	// Rows is what a batch job reads, and fails as in [JVM.ReadAll]. Changes is what a
	// stream reads from a changelog, or from the changelog files of a snapshot.
	Rows, Changes Reading
}

// Facts is what a snapshot records, less what differs between two commits of one change.
type Facts struct {
	Kind                                          string
	Schema, TotalRecords, DeltaRecords, Watermark int64
	// Statistics names a file.
	Statistics string
	// Index has the type, partition, bucket and row count of each index entry.
	Index string
}

// Dump reads every branch of a table. It is quick for tables that share files with one
// dumped before: files of known names and sizes are not decoded again.
func (j *JVM) Dump(table Table) (State, error) { return call[State](j.process, "dump", table, nil) }
