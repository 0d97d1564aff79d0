package compaction

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/lakedredge/dredge/model/paimon"
)

// Table is a table to compact.
type Table struct {
	// Name is what reports call it, such as "db.events".
	Name string
	// Path is its canonical folder.
	Path string
	// Overrides replace table options for this job; see [Overridable].
	Overrides paimon.Options
	// Database and ShortName are the two parts of its name in a catalog. Database is
	// empty for a table that was given by its path.
	Database, ShortName string
	// Order, unless zero, has a batch job sort whole partitions, in the place of merging
	// small files or of the table's own clustering.
	Order Order
}

// Basis is the snapshot in which the files of a plan were seen live.
type Basis struct {
	SnapshotID int64
	// Digest tells the snapshot from another that took its id after a rollback.
	Digest string
}

// BasisOf identifies a snapshot that was read from a table.
func BasisOf(snapshot *paimon.Snapshot) Basis {
	sum := sha256.Sum256(snapshot.Raw)
	return Basis{SnapshotID: snapshot.ID, Digest: hex.EncodeToString(sum[:16])}
}

// ColumnsOf digests a schema's columns. A schema's id does not identify them:
// fast-forwarding a branch, or rolling a schema back, gives the id to another.
func ColumnsOf(schema *paimon.Schema) string {
	sum := sha256.New()
	// Fields always marshal, and a hash takes any bytes.
	_ = json.NewEncoder(sum).Encode(schema.Fields)
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

// Part is the unit of work: tasks of one table that are rewritten together and
// committed as one snapshot. It needs no other part, so parts can be handled in
// any order and on any worker, in a batch or in a stream.
type Part struct {
	Table Table
	Basis Basis
	// Tasks is empty in a part that only merges manifests: see [MergesForWriters].
	Tasks []Task
	// Ticket is handed on to the part's [Outcome], for whoever waits for that.
	Ticket string
}

// Keyed reports whether the part's tasks are buckets of a primary-key table.
func (p Part) Keyed() bool {
	return len(p.Tasks) > 0 && !slices.ContainsFunc(p.Tasks, func(t Task) bool { return t.Bucket == nil })
}

// Rewritten is a part whose new files are written, and not yet committed.
type Rewritten struct {
	Table Table
	Basis Basis
	// Rewrites has one for each task of the part, in order, and then one for each
	// file that was set aside.
	Rewrites []Rewrite
	Ticket   string
}

// Rewrite is what became of one task.
type Rewrite struct {
	Task Task
	// Dir is the folder that holds Outputs.
	Dir string
	// Outputs hold the rows of the task's files, less the deleted ones. There
	// are none if every row was deleted.
	Outputs []paimon.DataFile
	// Vectors has, by input name, the digest of each deletion vector applied.
	Vectors map[string]string
	// Columns is [ColumnsOf] the schema that Outputs were written with.
	Columns string
	// Problem, if set, says why there is nothing to commit.
	Problem *Problem
	// SetAside says that Task is one file, taken out of a planned task for its Problem.
	SetAside bool
	// PlannedID is the id of the task as planned, if files were taken out of it.
	PlannedID string
	// Bucket is set if Task has one, and there is no Problem. Outputs then replace only
	// some of the task's files, and Vectors is empty.
	Bucket *BucketRewrite
}

// Status is the fate of a task or a table.
type Status string

// The fates of a task. Only Committed changes the table.
const (
	// Planned tasks have not been carried out.
	Planned Status = "planned"
	// Committed tasks are in a snapshot.
	Committed Status = "committed"
	// Conflicted tasks were dropped because another job changed their files.
	Conflicted Status = "conflicted"
	// Skipped tasks met something that dredge does not rewrite.
	Skipped Status = "skipped"
	// Failed tasks met a damaged file or a storage error.
	Failed Status = "failed"
)

// Problem is why a task was not committed, or a table not planned.
type Problem struct {
	Status Status `json:"status"`
	Reason string `json:"reason"`
	// File is the path of the input to blame, if there is one.
	File string `json:"file,omitempty"`
	// Damaged says that a file which the table needs is missing or corrupt. A failure
	// of storage is not damage, and neither is a valid file that cannot be rewritten.
	Damaged bool `json:"damaged,omitempty"`
}

// TaskReport describes a task and its fate.
type TaskReport struct {
	ID string `json:"id"`
	// Partition is as in a path, such as "dt=20240101/hr=10".
	Partition string `json:"partition"`
	Status    Status `json:"status"`
	// SnapshotID is the commit, or 0 if there is none or it has expired.
	SnapshotID int64  `json:"snapshot_id,omitempty"`
	Inputs     Sizes  `json:"inputs"`
	Outputs    Sizes  `json:"outputs,omitzero"`
	Reason     string `json:"reason,omitempty"`
	File       string `json:"file,omitempty"`
	// Damaged is as in a [Problem].
	Damaged bool `json:"damaged,omitempty"`
	// Order is the one that the rows are sorted in, such as "zorder(x, y)", if there is one.
	Order string `json:"order,omitempty"`
	// Bucket is zero in a bucket-unaware table.
	Bucket BucketTask `json:"bucket,omitzero"`
}

// Outcome is what committing a [Rewritten] did.
type Outcome struct {
	Table Table
	// Tasks has one report for each rewrite, in order. A file that was set aside has
	// none if another job has removed it.
	Tasks []TaskReport
	// Notes are faults that did not stop the commit.
	Notes  []string
	Ticket string
	// MergedIn is the snapshot of a part with no task, or 0 if that made none.
	MergedIn int64
}

// Report describes the task as planned. Without a schema, the partition is
// left unnamed.
func (t Task) Report(schema *paimon.Schema) TaskReport {
	report := TaskReport{Status: Planned}
	if schema != nil {
		report.Partition = PartitionName(schema, t.Partition)
	}
	names := make([]string, len(t.Files))
	for i, f := range t.Files {
		names[i] = f.Name
		report.Inputs.Count(f.Bytes)
	}
	slices.Sort(names)
	id := sha256.New()
	id.Write(t.Partition)
	for _, name := range names {
		id.Write([]byte(name + "/"))
	}
	if b := t.Bucket; b != nil {
		// A file that is upgraded can be the whole of a later task too.
		id.Write([]byte(b.Levels))
		report.Bucket = BucketTask{Number: b.Number, OutputLevel: b.OutputLevel, Before: b.Before, After: b.After}
	}
	if t.Sort != nil {
		report.Order = t.Sort.Order.String()
	}
	if n := t.Neighbours; n != nil {
		report.Bucket = BucketTask{Number: n.Bucket, TotalBuckets: n.TotalBuckets}
	}
	report.ID = hex.EncodeToString(id.Sum(nil)[:12])
	return report
}

// PartitionName names a partition for people, with dates as dates.
func PartitionName(schema *paimon.Schema, partition []byte) string {
	readable := *schema
	readable.Options = paimon.Options{
		"partition.legacy-name":  "false",
		"partition.default-name": schema.Options.Text("partition.default-name", paimon.DefaultPartitionName),
	}
	name, err := readable.PartitionPath(partition)
	if err != nil {
		return hex.EncodeToString(partition)
	}
	return name
}
