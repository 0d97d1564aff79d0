// Package upkeep holds what maintaining a warehouse finds and does.
package upkeep

import (
	"errors"
	"fmt"
	"time"

	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/health"
)

// Job is one kind of maintenance.
type Job string

// The jobs, in the order in which a table gets them. A check also precedes any that deletes.
const (
	Compaction    Job = "compaction"
	Duties        Job = "duties"
	Expiry        Job = "expiry"
	OrphanRemoval Job = "orphan_removal"
	Check         Job = "check"
)

// Jobs returns all of them.
func Jobs() []Job { return []Job{Compaction, Duties, Expiry, OrphanRemoval, Check} }

// State is how a table stands.
type State string

// The states, the worst first. The first three need attention.
const (
	// Damaged tables lack a file that they need, and are left alone.
	Damaged State = "damaged"
	// Failing tables met an error, and are tried again later.
	Failing State = "failing"
	// Blocked tables have work due that dredge cannot do, or that something holds back.
	Blocked State = "blocked"
	// Waiting tables have work due that dredge will do, or in a dry run would.
	Waiting State = "waiting"
	Working State = "working"
	Healthy State = "healthy"
	// Skipped folders are no tables, or a rule leaves them out.
	Skipped State = "skipped"
)

// States returns all of them, the worst first.
func States() []State { return []State{Damaged, Failing, Blocked, Waiting, Working, Healthy, Skipped} }

// NeedsAttention reports whether an operator should look at a table in this state.
func (s State) NeedsAttention() bool { return s == Damaged || s == Failing || s == Blocked }

// Due is work that a table needs and has not had.
type Due struct {
	Job Job `json:"job"`
	// What says how much, as in "412 small files", and Why what keeps it from being done.
	What string `json:"what"`
	Why  string `json:"why"`
	// Bytes is the space that it would free, if that is known.
	Bytes int64 `json:"bytes,omitempty"`
	// Blocked says that dredge will not do it as things are.
	Blocked bool `json:"blocked,omitempty"`
	// NotBefore is set if it waits for a time, such as the window's start.
	NotBefore time.Time `json:"not_before,omitzero"`
}

// Work counts what was done, or in a dry run would be.
type Work struct {
	Commits           int64 `json:"commits"`
	MergedFiles       int64 `json:"merged_files"`
	WrittenFiles      int64 `json:"written_files"`
	WrittenBytes      int64 `json:"written_bytes"`
	CreatedTags       int64 `json:"created_tags"`
	DeletedTags       int64 `json:"deleted_tags"`
	DroppedPartitions int64 `json:"dropped_partitions"`
	ExpiredSnapshots  int64 `json:"expired_snapshots"`
	OrphanFiles       int64 `json:"orphan_files"`
	// FreedBytes were deleted. Less WrittenBytes, they are the net change in storage.
	FreedBytes int64 `json:"freed_bytes"`
}

// Add adds other to w.
func (w *Work) Add(other Work) {
	w.Commits += other.Commits
	w.MergedFiles += other.MergedFiles
	w.WrittenFiles += other.WrittenFiles
	w.WrittenBytes += other.WrittenBytes
	w.CreatedTags += other.CreatedTags
	w.DeletedTags += other.DeletedTags
	w.DroppedPartitions += other.DroppedPartitions
	w.ExpiredSnapshots += other.ExpiredSnapshots
	w.OrphanFiles += other.OrphanFiles
	w.FreedBytes += other.FreedBytes
}

// Run is one job on one table.
type Run struct {
	Job     Job       `json:"job"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended"`
	Work    Work      `json:"work"`
	// Error is empty if the job did all that it set out to.
	Error string `json:"error,omitempty"`
}

// Space splits a table's stored bytes, as its last check found them.
type Space struct {
	Checked time.Time     `json:"checked"`
	Live    health.Amount `json:"live"`
	History health.Amount `json:"history"`
	Orphans health.Amount `json:"orphans"`
	// Other is bookkeeping, and files that dredge does not know.
	Other health.Amount `json:"other"`
}

// Table is the maintenance of one table.
type Table struct {
	// Name is "database.table".
	Name string `json:"name"`
	Path string `json:"path"`
	// Kind is "append" or "primary key", or empty if the schema was not read.
	Kind  string `json:"kind,omitempty"`
	State State  `json:"state"`
	// Reason is a sentence on any state but Healthy.
	Reason string `json:"reason,omitempty"`
	// Rules names those of the configuration that apply, and is empty if only its defaults do.
	Rules []string `json:"rules,omitempty"`
	// Jobs are those that the table gets when they are due.
	Jobs []Job `json:"jobs,omitempty"`
	// Before and After are the live data files when the table was first looked at, and now.
	// They are nil until they have been counted.
	Before *compaction.Sizes `json:"before,omitempty"`
	After  *compaction.Sizes `json:"after,omitempty"`
	Work   Work              `json:"work"`
	Due    []Due             `json:"due,omitempty"`
	// Space is nil until the table has been checked.
	Space *Space `json:"space,omitempty"`
	// Runs are the last few, the newest first.
	Runs     []Run     `json:"runs,omitempty"`
	Notes    []string  `json:"notes,omitempty"`
	LastLook time.Time `json:"last_look,omitzero"`
}

// Report is the maintenance of a warehouse: a run's result, or a watch's state at a moment.
type Report struct {
	Warehouse string `json:"warehouse"`
	DryRun    bool   `json:"dry_run"`
	// Watching says that the work goes on.
	Watching bool      `json:"watching"`
	Started  time.Time `json:"started"`
	Time     time.Time `json:"time"`
	// Problem says why the tables could not be listed. Those of Tables are then from before.
	Problem string `json:"problem,omitempty"`
	// Work adds up that of all tables, also of those that have been dropped since.
	Work Work `json:"work"`
	// NetBytes is the change in storage: the bytes that were written, less those freed.
	NetBytes int64 `json:"net_bytes"`
	// Tables has those that need attention first.
	Tables []Table `json:"tables"`
}

// Err describes the tables that are damaged or failing, or is nil. Work that is
// blocked or waiting is expected, and is no error.
func (r Report) Err() error {
	const named = 10
	var errs []error
	for _, t := range r.Tables {
		if t.State == Damaged || t.State == Failing {
			errs = append(errs, fmt.Errorf("table %q is %s: %s", t.Name, t.State, t.Reason))
		}
	}
	if more := len(errs) - named; more > 0 {
		errs = append(errs[:named], fmt.Errorf("so are %d more", more))
	}
	return errors.Join(errs...)
}
