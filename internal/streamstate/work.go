package streamstate

import (
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
)

// Work counts what a stream has done.
type Work struct {
	Commits, CommittedTasks, ConflictedTasks, FailedTasks int64
	InputFiles, OutputFiles, InputBytes, OutputBytes      int64
	ExpiredSnapshots, DeletedBytes, Rescans               int64
	ExpiredChangelogs, ExpiredConsumers                   int64
	CreatedTags, DeletedTags, DroppedPartitions           int64
}

// WorkOf sums up the tasks of one part, which is at most one commit.
func WorkOf(tasks []compaction.TaskReport) (work Work) {
	for _, task := range tasks {
		switch task.Status {
		case compaction.Committed:
			work.Commits = 1
			work.CommittedTasks++
			work.InputFiles, work.InputBytes = work.InputFiles+task.Inputs.Files, work.InputBytes+task.Inputs.Bytes
			work.OutputFiles, work.OutputBytes = work.OutputFiles+task.Outputs.Files, work.OutputBytes+task.Outputs.Bytes
		case compaction.Conflicted:
			work.ConflictedTasks++
		default:
			work.FailedTasks++
		}
	}
	return work
}

// WorkOfEdits counts what some duties did.
func WorkOfEdits(edits []action.Edit) Work {
	counts := map[action.Kind]int64{}
	for _, e := range edits {
		counts[e.Kind]++
	}
	return Work{CreatedTags: counts[action.EditCreateTag], DeletedTags: counts[action.EditDeleteTag], DroppedPartitions: counts[action.EditDropPartition]}
}

// Add adds more to w.
func (w *Work) Add(more Work) {
	w.Commits += more.Commits
	w.CommittedTasks += more.CommittedTasks
	w.ConflictedTasks += more.ConflictedTasks
	w.FailedTasks += more.FailedTasks
	w.InputFiles += more.InputFiles
	w.OutputFiles += more.OutputFiles
	w.InputBytes += more.InputBytes
	w.OutputBytes += more.OutputBytes
	w.ExpiredSnapshots += more.ExpiredSnapshots
	w.DeletedBytes += more.DeletedBytes
	w.Rescans += more.Rescans
	w.ExpiredChangelogs += more.ExpiredChangelogs
	w.ExpiredConsumers += more.ExpiredConsumers
	w.CreatedTags += more.CreatedTags
	w.DeletedTags += more.DeletedTags
	w.DroppedPartitions += more.DroppedPartitions
}
