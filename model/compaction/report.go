package compaction

import (
	"cmp"
	"maps"
	"slices"
)

// Why small files are left as they are. [CheckEntry] gives further reasons.
const (
	LeftAlone      = "no other small file of the partition to merge with"
	LeftTooFew     = "fewer than compaction.min.file-num in the partition; --table_conf compaction.min.file-num=2 merges them"
	LeftUnselected = "the partition was not selected"
	LeftBusy       = "the partition was written within --partition_idle_time"
	LeftExpired    = "the partition has expired, and compaction.skip-expired-partitions is set"
	LeftStillSmall = "just merged and still small; another run can merge them further"
	// LeftUnlike is the tiered policy's.
	LeftUnlike = "too unlike in size to be worth merging, until more files come or the partition has been quiet for a day"
	// LeftApart is for a bucketed append table.
	LeftApart = "too few small files follow each other in the bucket, whose order has to be kept"
	// LeftUnselectedBucket is also for the files of a primary-key table, which need not be small.
	LeftUnselectedBucket = "the bucket was not selected"
)

// Survey is what planning found in a table.
type Survey struct {
	// SnapshotID is the snapshot that was planned, or 0 for an empty table.
	SnapshotID int64 `json:"snapshot_id"`
	// SmallBytes is the size below which a file is small.
	SmallBytes int64 `json:"small_bytes,omitempty"`
	// Live tallies all the snapshot's data files.
	Live Sizes `json:"live"`
	// Left tallies, by reason, the small files that are in no task.
	Left map[string]Sizes `json:"left,omitempty"`
	// Unmatched are the parts of the selection that fit no partition.
	Unmatched []string `json:"unmatched,omitempty"`
	// MergesManifests says that there is no task, and a part that only merges manifests.
	MergesManifests bool `json:"merges_manifests,omitempty"`
	// Bucketed says that it is an append table with fixed buckets.
	Bucketed bool `json:"bucketed,omitempty"`
	// Provisional says that what the tasks leave may be due itself. It is found only under
	// the tiered policy, and in a bucketed append table.
	Provisional bool `json:"provisional,omitempty"`
	// Buckets is set for a primary-key table. SmallBytes is then 0, and Left has the files
	// that would otherwise have been picked.
	Buckets *BucketSurvey `json:"buckets,omitempty"`
	// Notes are faults that did not stop the planning.
	Notes []string `json:"notes,omitempty"`
	// Problem says why the table was skipped, or its planning failed.
	Problem *Problem `json:"problem,omitempty"`
}

// Leave counts a small file that is in no task.
func (s *Survey) Leave(reason string, bytes int64) {
	if s.Left == nil {
		s.Left = map[string]Sizes{}
	}
	sizes := s.Left[reason]
	sizes.Count(bytes)
	s.Left[reason] = sizes
}

// LeavePending counts the files of a partition that no task took.
func (s *Survey) LeavePending(pending Task) {
	reason := LeftTooFew
	if len(pending.Files) == 1 {
		reason = LeftAlone
	}
	for _, f := range pending.Files {
		s.Leave(reason, f.Bytes)
	}
}

// Left is a set of small files that stay, and why.
type Left struct {
	Reason string `json:"reason"`
	Files  int64  `json:"files"`
	Bytes  int64  `json:"bytes"`
}

// The statuses that only a table has.
const (
	// Done tables were planned, and none of their tasks failed.
	Done Status = "done"
	// Partial tables were planned, and some of their tasks failed.
	Partial Status = "partial"
)

// TableReport is what a job did to one table.
type TableReport struct {
	Name string `json:"name"`
	Path string `json:"path"`
	// Status is Skipped or Failed if planning was, and Reason says why. Otherwise
	// it is Partial if a task failed, and else Done.
	Status Status `json:"status"`
	Reason string `json:"reason,omitempty"`
	// Damage describes the first missing or corrupt file that the job met, if any.
	Damage string `json:"damage,omitempty"`
	// Surveyed says that planning ran to its end. Without that, Before and After
	// cover only the files of committed tasks.
	Surveyed bool `json:"surveyed"`
	// After is Before with this job's commits applied. Neither counts what other
	// jobs did meanwhile.
	Before Sizes `json:"before"`
	After  Sizes `json:"after"`
	// Snapshots are the ids of the job's commits.
	Snapshots []int64      `json:"snapshots"`
	Tasks     []TaskReport `json:"tasks"`
	Left      []Left       `json:"left"`
	Notes     []string     `json:"notes,omitempty"`
	// Unmatched are the parts of the selection that fit no partition.
	Unmatched []string `json:"unmatched_selection,omitempty"`
	// MergesManifests says that no data file needed merging, and that a commit was
	// planned to merge manifests alone. Snapshots has it, if it was made.
	MergesManifests bool `json:"merges_manifests,omitempty"`
	// PlannedCommits counts the parts that the tasks were planned in.
	PlannedCommits int `json:"planned_commits"`
	// Bucketed and Provisional are those of the last [Survey].
	Bucketed    bool `json:"bucketed,omitempty"`
	Provisional bool `json:"-"`
	// Buckets is set for a primary-key table that was surveyed.
	Buckets *BucketSurvey `json:"buckets,omitempty"`
}

// Ledger folds the records of one table, which may repeat and come in any
// order, into a [TableReport]. The zero value is ready to use.
type Ledger struct {
	survey *Survey
	tasks  map[string]TaskReport
	notes  []string
	// parts holds the first task of each part that was planned.
	parts map[string]bool
	// merges are the snapshots that only merged manifests.
	merges []int64
}

// Surveyed records the end of planning. Of several that ran to their end, the one of the
// newest snapshot counts.
func (l *Ledger) Surveyed(survey Survey) {
	if l.survey == nil || survey.Problem != nil || survey.SnapshotID >= l.survey.SnapshotID {
		l.survey = &survey
	}
	l.notes = append(l.notes, survey.Notes...)
}

// Merged records an [Outcome.MergedIn].
func (l *Ledger) Merged(snapshotID int64) {
	if snapshotID > 0 {
		l.merges = append(l.merges, snapshotID)
	}
}

// finality orders the reports of one task. A repeated bundle can fail or
// conflict after its other attempt has committed.
var finality = map[Status]int{Planned: 0, Failed: 1, Skipped: 2, Conflicted: 3, Committed: 4}

// Record takes reports of tasks, and notes.
func (l *Ledger) Record(tasks []TaskReport, notes []string) {
	if l.tasks == nil {
		l.tasks, l.parts = map[string]TaskReport{}, map[string]bool{}
	}
	if len(tasks) > 0 && tasks[0].Status == Planned {
		l.parts[tasks[0].ID] = true
	}
	for _, task := range tasks {
		if known, ok := l.tasks[task.ID]; !ok || finality[task.Status] > finality[known.Status] {
			task.Partition = cmp.Or(task.Partition, known.Partition)
			l.tasks[task.ID] = task
		}
	}
	l.notes = append(l.notes, notes...)
}

// Report sums up what has been recorded.
func (l *Ledger) Report(name, path string) TableReport {
	r := TableReport{Name: name, Path: path, Status: Done, Snapshots: append([]int64{}, l.merges...), Notes: slices.Compact(slices.Sorted(slices.Values(l.notes)))}
	r.Tasks = slices.AppendSeq([]TaskReport{}, maps.Values(l.tasks))
	slices.SortFunc(r.Tasks, func(a, b TaskReport) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Bucket.Number, b.Bucket.Number),
			cmp.Compare(a.Inputs.Bytes, b.Inputs.Bytes), cmp.Compare(a.ID, b.ID))
	})
	var survey Survey
	if l.survey != nil && l.survey.Problem == nil {
		survey, r.Surveyed = *l.survey, true
	}
	r.Before, r.After, r.Bucketed = survey.Live, survey.Live, survey.Bucketed
	r.Unmatched, r.PlannedCommits, r.Provisional = survey.Unmatched, len(l.parts), survey.Provisional
	if r.MergesManifests = survey.MergesManifests; r.MergesManifests {
		r.PlannedCommits++
	}
	for _, task := range r.Tasks {
		r.apply(task, survey.SnapshotID)
	}
	slices.Sort(r.Snapshots)
	r.Snapshots = slices.Compact(r.Snapshots)
	r.Left, r.Buckets = leftFiles(survey, r.Tasks), survey.Buckets.after(r.Tasks, survey.SnapshotID)
	if l.survey != nil && l.survey.Problem != nil {
		if r.Status, r.Reason = l.survey.Problem.Status, l.survey.Problem.Reason; l.survey.Problem.Damaged {
			r.Damage = r.Reason
		}
	}
	return r
}

func (r *TableReport) apply(task TaskReport, surveyed int64) {
	if task.Status == Failed {
		r.Status = Partial
	}
	if task.Damaged {
		r.Damage = cmp.Or(r.Damage, task.Reason)
	}
	if task.Status != Committed {
		return
	}
	if task.SnapshotID > 0 {
		r.Snapshots = append(r.Snapshots, task.SnapshotID)
	}
	switch {
	case !r.Surveyed:
		r.Before, r.After = r.Before.Plus(task.Inputs), r.After.Plus(task.Outputs)
	case task.SnapshotID > 0 && task.SnapshotID <= surveyed:
		// Planning started over after this commit, so the survey includes it.
		r.Before = r.Before.Plus(task.Inputs).Minus(task.Outputs)
	default:
		r.After = r.After.Minus(task.Inputs).Plus(task.Outputs)
	}
}

func leftFiles(survey Survey, tasks []TaskReport) []Left {
	left := []Left{}
	for reason, sizes := range survey.Left {
		left = append(left, Left{reason, sizes.Files, sizes.Bytes})
	}
	small := map[string]Sizes{}
	for _, task := range tasks {
		surveyed := task.SnapshotID > 0 && task.SnapshotID <= survey.SnapshotID
		if !surveyed && !survey.Bucketed && task.Outputs.Files == 1 && task.Outputs.Bytes < survey.SmallBytes {
			small[task.Partition] = small[task.Partition].Plus(task.Outputs)
		}
	}
	var mergeable Sizes
	for _, sizes := range small {
		if sizes.Files > 1 {
			mergeable = mergeable.Plus(sizes)
		}
	}
	if mergeable.Files > 0 {
		left = append(left, Left{LeftStillSmall, mergeable.Files, mergeable.Bytes})
	}
	slices.SortFunc(left, func(a, b Left) int { return cmp.Or(cmp.Compare(b.Files, a.Files), cmp.Compare(a.Reason, b.Reason)) })
	return left
}
