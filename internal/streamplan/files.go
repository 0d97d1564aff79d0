package streamplan

import (
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/sortedruns"
)

const (
	// receiptTimeout is how long a receipt may take before its part counts as lost. It
	// allows for a long queue, since planning a part again only makes that longer.
	receiptTimeout = 6 * time.Hour
	// inheritedTimeout replaces it for a part of an earlier job, whose receipt may
	// have been removed with that job's files, or be out of this one's reach.
	inheritedTimeout = 15 * time.Minute
	// maxPartitionBackoff bounds the wait before a failing partition is tried again.
	maxPartitionBackoff = 5 * time.Minute
	// maxFaults bounds the quarantined files and the partitions that back off.
	maxFaults = 10_000
)

// Files are those that a table's coordinator knows of.
type Files struct {
	Pending compaction.Memory
	// Buckets are those that are due, or that time will make so.
	Buckets  map[compaction.BucketID]sortedruns.Wait
	InFlight []Part
	// Commits are the snapshots that receipts have reported since the last round.
	Commits []int64
	// Settled are the parts whose receipts have yet to be removed. That is left to a
	// later step, since the step that read them may be repeated.
	Settled []SettledPart
	// ReceiptsDir is where the job that saved this has its receipts written.
	ReceiptsDir string

	// Quarantined names the files that cannot be rewritten. Logs call them set aside.
	Quarantined map[string]bool
	// Damaged says what is wrong with each live file that could not be read for damage.
	Damaged map[dataFile]string
	// Backoffs is keyed by [task.unit]. A fault that is no file's then slows only its
	// own partition or bucket.
	Backoffs map[string]Backoff
}

type dataFile struct{ Partition, Name string }

// Part is one that has been emitted and not yet reported.
type Part struct {
	Ticket   string
	Deadline time.Time
	Tasks    []task
	// EarlierDirs hold the receipts of the jobs that it has outlasted. Its own is
	// written by whichever job finishes it.
	EarlierDirs []string
	// First says that it comes from the table's first round.
	First bool
}

type task struct {
	Partition string
	Names     []string
	// Keyed says that the task is one of Bucket, in a table that is planned by buckets.
	Keyed  bool
	Bucket int32
}

// unit is what backs off if the task fails.
func (t task) unit() string {
	if !t.Keyed {
		return t.Partition
	}
	return t.Partition + "/" + strconv.Itoa(int(t.Bucket))
}

// SettledPart is one that left flight at a time.
type SettledPart struct {
	Ticket string
	At     time.Time
}

// Backoff keeps a failing partition out of rounds.
type Backoff struct {
	// Until is zero once the partition is being tried again.
	Until    time.Time
	Failures int
	Reason   string
}

func (f *Files) tasksInFlight(yield func(task) bool) {
	for _, part := range f.InFlight {
		for _, task := range part.Tasks {
			if !yield(task) {
				return
			}
		}
	}
}

// Result is what became of a task, or of a file that was taken out of one.
type Result struct {
	Status     compaction.Status `json:"status"`
	SnapshotID int64             `json:"snapshot_id,omitempty"`
	Reason     string            `json:"reason,omitempty"`
	// File is the name of the input to blame, if there is one.
	File    string `json:"file,omitempty"`
	Damaged bool   `json:"damaged,omitempty"`
}

// Receipt is what a look for a part's receipt found.
type Receipt struct {
	// Results has one for each task, and then one for each file taken out of its task.
	Results []Result
	// Err says why it was not read, and Absent that this is because there is none yet.
	Err    error
	Absent bool
}

// Settle takes a part out of flight if it has a receipt, or has run out of time.
// After an error, call [Table.Fail].
func (t *Table) Settle(part Part, receipt Receipt, poll Poll, now time.Time) error {
	switch {
	case receipt.Err == nil && len(part.EarlierDirs) == 0:
		t.applyResults(part, receipt.Results, poll, now)
	case receipt.Err == nil:
		// An earlier job's part may have been for another branch, or failed for a setting
		// that has since been mended. So only a scan tells what is left to do.
		t.rescan()
	case now.After(part.Deadline):
		t.say(slog.LevelWarn, "a part was not reported in time; its files will be planned again", "error", receipt.Err)
		t.rescan()
	case receipt.Absent:
		return nil
	default:
		return receipt.Err
	}
	t.InFlight = slices.DeleteFunc(t.InFlight, func(p Part) bool { return p.Ticket == part.Ticket })
	t.Settled = append(t.Settled, SettledPart{part.Ticket, now})
	return nil
}

// CheckFaults follows the receipts of a step. After an error, call [Table.Fail].
func (t *Table) CheckFaults() error {
	faults := len(t.Quarantined) + len(t.Backoffs)
	if faults <= maxFaults {
		return nil
	}
	t.Quarantined, t.Backoffs, t.Failures = nil, nil, maxFaults
	return fmt.Errorf("%d of its files or partitions cannot be rewritten, so the fault is likely the table's; run dredge check", faults)
}

func (t *Table) applyResults(part Part, results []Result, poll Poll, now time.Time) {
	for i, task := range part.Tasks {
		result, before := results[i], t.Backoffs[task.unit()]
		t.noteDamage(task, result)
		switch {
		case result.Status == compaction.Committed:
			delete(t.Backoffs, task.unit())
			t.Commits, t.RoundDue = slices.Compact(append(t.Commits, result.SnapshotID)), true
			continue
		case result.Status == compaction.Conflicted:
		case slices.Contains(task.Names, result.File):
			put(&t.Quarantined, result.File, true)
		case before.Until.IsZero():
			put(&t.Backoffs, task.unit(), Backoff{now.Add(backoff(poll.Interval, before.Failures, maxPartitionBackoff)), before.Failures + 1, result.Reason})
		}
		// The task's other files are live, and in no later snapshot's delta.
		t.rescan()
	}
	for _, result := range results[len(part.Tasks):] {
		i := slices.IndexFunc(part.Tasks, func(task task) bool { return slices.Contains(task.Names, result.File) })
		if i < 0 {
			t.rescan() // The store refused the file, and may not next time.
			continue
		}
		t.noteDamage(part.Tasks[i], result)
		put(&t.Quarantined, result.File, true)
	}
}

// noteDamage puts damage that is no one input's, such as to a file of deletion
// vectors, down to all the task's inputs.
func (f *Files) noteDamage(task task, result Result) {
	names := task.Names
	if !result.Damaged {
		return
	} else if slices.Contains(names, result.File) {
		names = []string{result.File}
	}
	for _, name := range names[:min(len(names), maxFaults-len(f.Damaged))] {
		put(&f.Damaged, dataFile{task.Partition, name}, result.Reason)
	}
}

// put makes the map if need be, as gob decodes an empty one as nil.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
