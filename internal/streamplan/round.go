package streamplan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lakedredge/dredge/model/compaction"
)

const (
	// firstPartFiles keeps a table's first commit small, so that it comes early.
	firstPartFiles = 1_000
	// TaskFiles is for the tiered policy and for bucketed append tables, whose tasks can have one file more.
	TaskFiles = firstPartFiles - 1
	// surplusParts bounds the planned tasks that are kept for a later round, in
	// parts' worth of files. More are left for a scan to find again.
	surplusParts = 2

	// Once other tables have crowdedAt files in flight in this process, a table gets
	// one part of crowdedPartFiles. Prism holds every queued part in memory, and
	// would otherwise need it for each table that has a backlog.
	crowdedAt, crowdedPartFiles = 50_000, 500
)

// Limits bound a table's work in flight, as those of coordinating.Params do.
type Limits struct {
	Parts, PartFiles int
	PartBytes        int64
	// PartBuckets is how many buckets a part takes before PartBytes can end it, and
	// BucketFiles bounds all the files of those buckets.
	PartBuckets, BucketFiles int
	// InFlightElsewhere counts the files that the process's other tables have in flight.
	InFlightElsewhere int
}

// ErrEnough ends the reading of a round that has found more work than there is room for.
var ErrEnough = errors.New("enough work is planned")

// Round plans the newest snapshot of a table, from a scan or from deltas.
type Round struct {
	t        *Table
	limits   Limits
	inFlight map[string]bool
	// live holds the quarantined and damaged files that a scan has met.
	live Files

	// parts holds the tasks that there is room for, and surplus the rest.
	parts   [][]compaction.Task
	size    compaction.Sizes // of the last part
	held    int              // the files of its buckets
	surplus []compaction.Task
	// full says that some task found no room, and cutShort that a file came after that.
	full, cutShort bool
}

// BeginRound returns nil if no round is due, or the table has no room for a part.
// Receipts must be read before the table, so that it shows the commits that they report.
func (t *Table) BeginRound(poll Poll, limits Limits, now time.Time) *Round {
	if limits.InFlightElsewhere >= crowdedAt {
		limits.Parts, limits.PartFiles = 1, min(limits.PartFiles, crowdedPartFiles)
	}
	if !t.needsRound(poll) || len(t.InFlight) >= limits.Parts {
		return nil
	}
	t.Version, t.SchemaID, t.RoundAt = poll.Version, poll.SchemaID, now
	for partition, b := range t.Backoffs {
		if !b.Until.IsZero() && !now.Before(b.Until) {
			t.Backoffs[partition] = Backoff{Failures: b.Failures, Reason: b.Reason}
			t.rescan()
		}
	}
	r := &Round{t: t, limits: limits, inFlight: map[string]bool{}}
	for task := range t.tasksInFlight {
		for _, name := range task.Names {
			r.inFlight[name] = true
		}
	}
	return r
}

// Accepts reports whether a live file may be planned. Its only error is [ErrEnough].
// The next scan then starts from the top: by then the files that this one took are
// gone or in flight.
func (r *Round) Accepts(partition []byte, name string) (bool, error) {
	if r.cutShort = r.full; r.cutShort {
		return false, ErrEnough
	}
	r.SeeLive(string(partition), name)
	return !r.t.Quarantined[name] && !r.inFlight[name] && r.t.Backoffs[string(partition)].Until.IsZero(), nil
}

// SeeLive keeps what is known against a live file through [Round.EndScan].
func (r *Round) SeeLive(partition, name string) {
	if file := (dataFile{partition, name}); r.t.Damaged[file] != "" {
		put(&r.live.Damaged, file, r.t.Damaged[file])
	}
	if r.t.Quarantined[name] {
		put(&r.live.Quarantined, name, true)
	}
}

// EndScan says that Accepts or SeeLive has had every live file, so that any other is gone.
func (r *Round) EndScan() { r.t.Quarantined, r.t.Damaged = r.live.Quarantined, r.live.Damaged }

// Add splits a task that is too large for a commit, and finds room for the pieces.
func (r *Round) Add(task compaction.Task) {
	for files := range slices.Chunk(task.Files, r.limits.PartFiles) {
		piece := compaction.Task{Partition: task.Partition, Files: files}
		if len(files) == 1 && len(task.Files) > 1 || !r.place(piece) {
			r.surplus = append(r.surplus, piece)
		}
	}
}

// Idle reports whether the table has no part, planned or in flight.
func (r *Round) Idle() bool { return len(r.parts)+len(r.t.InFlight) == 0 }

// AddManifestMerge gives an idle table a part with no task, after its last task was added.
func (r *Round) AddManifestMerge() { r.parts = append(r.parts, nil) }

func (r *Round) place(task compaction.Task) bool {
	limit := r.limits.PartFiles
	if r.t.LastRead == 0 && len(r.parts) == 1 {
		limit = min(limit, firstPartFiles)
	}
	files, bytes := int64(len(task.Files)), task.Bytes()
	tooLarge, held := r.size.Bytes+bytes > r.limits.PartBytes, 0
	if task.Bucket != nil && len(r.parts) > 0 {
		tooLarge = tooLarge && len(r.parts[len(r.parts)-1]) >= r.limits.PartBuckets || r.held+task.Bucket.Files > r.limits.BucketFiles
	}
	if task.Bucket != nil {
		held = task.Bucket.Files
	}
	if len(r.parts) == 0 || r.size.Files+files > int64(limit) || tooLarge {
		if len(r.t.InFlight)+len(r.parts) >= r.limits.Parts {
			r.full = true
			return false
		}
		r.parts, r.size, r.held = append(r.parts, nil), compaction.Sizes{}, 0
	}
	r.parts[len(r.parts)-1] = append(r.parts[len(r.parts)-1], task)
	r.size.Files, r.size.Bytes, r.held = r.size.Files+files, r.size.Bytes+bytes, r.held+held
	return true
}

// Finish puts the round's parts in flight, and keeps what c still holds for the next.
// Each part is a copy of blank, whose ticket must be new, with a number after that.
func (r *Round) Finish(blank compaction.Part, schemaID int64, c *compaction.Coordinator, now time.Time) (planned []compaction.Part) {
	t := r.t
	for i, tasks := range r.parts {
		part := blank
		part.Tasks, part.Ticket = tasks, fmt.Sprint(blank.Ticket, i+1)
		planned, t.InFlight = append(planned, part), append(t.InFlight, Part{
			Ticket: part.Ticket, Deadline: now.Add(receiptTimeout), Tasks: namesOf(tasks), First: t.LastRead == 0,
		})
	}
	t.LastRead = blank.Basis.SnapshotID
	t.clearProblem()

	surplus := 0
	for _, task := range r.surplus {
		surplus += len(task.Files)
	}
	if r.cutShort || surplus > surplusParts*max(r.limits.PartFiles, crowdedPartFiles) {
		t.rescan()
		return planned
	}
	for _, task := range r.surplus {
		for _, file := range task.Files {
			c.Add(task.Partition, file)
		}
	}
	t.Pending, t.Commits, t.RoundDue = c.Memory(), nil, surplus > 0
	t.Read, t.ReadSchema = blank.Basis, schemaID

	// A partition whose backoff has ended has recovered if it has no task that could
	// fail again, as when it was dropped meanwhile.
	retried := map[string]bool{}
	for task := range t.tasksInFlight {
		retried[task.unit()] = true
	}
	maps.DeleteFunc(t.Backoffs, func(partition string, b Backoff) bool { return b.Until.IsZero() && !retried[partition] })
	return planned
}

func namesOf(tasks []compaction.Task) []task {
	named := make([]task, len(tasks))
	for i, t := range tasks {
		named[i] = task{Partition: string(t.Partition), Keyed: t.Bucket != nil || t.Neighbours != nil, Bucket: t.BucketID().Number}
		for _, file := range t.Files {
			named[i].Names = append(named[i].Names, file.Name)
		}
	}
	return named
}
