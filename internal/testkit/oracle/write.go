package oracle

// Row is one value for each column. Reads give a row as its JSON text, in the same spelling:
//
//	BOOLEAN, integers, strings  themselves
//	FLOAT, DOUBLE               a number, "NaN", "Infinity", "-Infinity" or "-0.0"
//	DECIMAL                     "12.50"
//	BINARY, VARBINARY           []byte, which is base64 in JSON
//	DATE, TIME, TIMESTAMP       "2024-01-31", "10:00:00.123", "2024-01-31T10:00:00.123456" (in UTC)
//	ARRAY, ROW                  a list
//	MAP, MULTISET               a list of [key, value] or [element, count] pairs
//	VARIANT                     a string holding JSON
type Row []any

// Partition gives a value, spelled as in a [Row], for each partition key.
type Partition map[string]any

// Write describes rows to write: those given, or else random ones.
type Write struct {
	// Rows are written to one file in each partition and bucket, or to new files every RowsPerFile.
	Rows []Row
	// Kind is "-D" to delete the rows' keys from a primary-key table. The default is "+I".
	Kind string

	// Seed decides random rows. They include nulls, NaN, infinities, -0.0, empty, long and
	// non-ASCII strings, and the extremes of every type.
	Seed        int64
	Commits     int // default 1
	Files       int // in each commit; default 1
	RowsPerFile int // default 10
	// Partitions each get Files files in every commit. If none is given, the files of a partitioned
	// table go in turn to three partitions that depend only on the keys' types.
	Partitions []Partition
	// IDColumn, if set, counts up from FirstID in random rows.
	IDColumn string
	FirstID  int64
	// Plain leaves nulls and edge cases out of random rows.
	Plain bool

	// Overwrite replaces the partitions that are written to, or an unpartitioned table.
	Overwrite bool
	// Abandon writes the files and never commits, as a job that crashed.
	Abandon bool
	// Watermark, if set, is committed with an append, in milliseconds.
	Watermark int64
}

// Written is the outcome of a [Write].
type Written struct {
	NextID   int64 // the FirstID that keeps a later write's ids unique
	Snapshot int64 // the newest, or 0
}

// Write writes and commits rows.
func (j *JVM) Write(table Table, write Write) (Written, error) {
	return call[Written](j.process, "write", table, write)
}

// DropPartitions removes the rows of some partitions, or of the whole table if none is given.
func (j *JVM) DropPartitions(table Table, partitions ...Partition) error {
	return j.Call("dropPartitions", table, struct{ Partitions []Partition }{partitions}, nil)
}

// Delete chooses rows by an integer column: those in IDs, and a seeded Fraction of the others.
type Delete struct {
	IDColumn string
	IDs      []int64
	Fraction float64
	Seed     int64
}

// DeleteRows deletes rows of an append table that has deletion-vectors.enabled, and returns their
// ids in order. The option deletion-vectors.bitmap64 chooses the width of the vectors.
func (j *JVM) DeleteRows(table Table, rows Delete) ([]int64, error) {
	return call[[]int64](j.process, "deleteRows", table, rows)
}

// Analyze commits a statistics file.
func (j *JVM) Analyze(table Table) error { return j.Call("analyze", table, nil, nil) }

// Compact describes a run of Paimon's own compaction.
type Compact struct {
	Threads int  // for a bucket-unaware table's tasks; default 1
	Abandon bool // rewrite, but never commit
}

// Compacted counts a table's live files around a compaction.
type Compacted struct{ FilesBefore, FilesAfter int }

// Compact runs one batch round of AppendCompactCoordinator and its tasks on a bucket-unaware
// table, and a full compaction of every bucket on any other.
func (j *JVM) Compact(table Table, compact Compact) (Compacted, error) {
	return call[Compacted](j.process, "compact", table, compact)
}
