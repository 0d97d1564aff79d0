package oracle

// Changes describes one commit of seeded changes to a primary-key table.
type Changes struct {
	Seed int64
	// KeySeed decides a pool of Keys keys, or of fewer if their type has fewer.
	KeySeed int64
	Keys    int
	// Batches each become a file of level 0 in every bucket that they touch.
	Batches []Batch
	// Choices has the only values of some columns, spelled as in a [Row]. The columns of
	// Few have five, which KeySeed decides. The others are random, as in a [Write].
	Choices map[string][]any
	Few     []string
	// Nulls is the chance that a field is null, besides that of a random value.
	Nulls float64
	// Repeats is the chance that a row is its key's usual one, but for one field at most.
	Repeats float64
	// OnlyDeletes makes every retraction a -D.
	OnlyDeletes bool
	// BareRetractions leaves a -D only its key and sequence fields. Under deduplicate, Paimon 2
	// allows that even if other columns are NOT NULL.
	BareRetractions bool
	// StoreIgnored writes retractions in spite of ignore-delete, as old releases did.
	StoreIgnored bool
	// Hold prepares the commit, and leaves it for [JVM.CommitHeld].
	Hold bool
}

// Batch is up to Rows records with distinct keys, from a range of the sorted pool.
type Batch struct {
	Rows        int
	From, To    float64 // from 0 to 1
	Retractions float64 // the chance of -D or -U, rather than +I or +U
}

// WriteChanges writes and commits changes.
func (j *JVM) WriteChanges(table Table, changes Changes) error {
	return j.Call("writeChanges", table, changes, nil)
}

// Picks describes a compaction of a primary-key table that picks once in each bucket.
type Picks struct {
	// Full takes all of a bucket. Otherwise the table's own strategy picks.
	Full bool
	// Purge follows a full compaction with another in the same commit, which rewrites
	// the files that the first has left with a deletion vector.
	Purge bool
	// Widen makes a full compaction of any pick that leaves out a run, and
	// WidenRetractions of such a pick that holds a retraction.
	Widen, WidenRetractions bool
	// Hold prepares the commit, and leaves it for [JVM.CommitHeld].
	Hold bool
}

// Picked is what became of a bucket.
type Picked struct {
	// LevelZeroInputs and UpperInputs count the files that were rewritten or upgraded.
	LevelZeroInputs, UpperInputs int
	// Outputs counts the data and index files that took their place.
	Outputs int
	Widened bool
	// Err is why Paimon could not merge it.
	Err string
}

// CompactBuckets runs Paimon's own compaction, and commits the buckets that do not fail.
// A bucket with a file above num-levels is compacted as if the option reached that far.
func (j *JVM) CompactBuckets(table Table, picks Picks) ([]Picked, error) {
	return call[[]Picked](j.process, "compactBuckets", table, picks)
}

// CommitHeld commits what was last prepared for a table.
func (j *JVM) CommitHeld(table Table) error { return j.Call("commitHeld", table, nil, nil) }

// Twin is a copy of a primary-key table that Paimon has compacted.
type Twin struct {
	Path string
	// Parted is the last snapshot that the two share. They have the same schemas.
	Parted int64
	// Seed decides the filters.
	Seed int64
	// Expired are the values of record-level.time-field that have expired.
	Expired []any
	// SameRows also demands that the table has the rows that it had at Parted.
	SameRows bool
}

// Comparison is how a table differs from its [Twin], or from what its own files hold.
type Comparison struct {
	// Faults has the first fault that each check found.
	Faults []struct{ Check, Detail string }
	// Counts says how much there was to check, such as "upgrades" and "marks".
	Counts map[string]int
	// Ours and Theirs are the files that compaction wrote in the table and in its twin.
	Ours, Theirs []NewFile
}

// NewFile is a data or changelog file.
type NewFile struct {
	Path      string
	Level     int
	Changelog bool
}

// CompareCompactions compares a table with its twin: the merged rows, filtered reads,
// each level's records, upgrades, marked keys and the changelog. Of the table's own
// compactions, it works out the manifests, snapshots and index entries again from the files,
// checks what readers assume of the levels, and replays the changelog.
func (j *JVM) CompareCompactions(table Table, twin Twin) (Comparison, error) {
	return call[Comparison](j.process, "compareCompactions", table, twin)
}
