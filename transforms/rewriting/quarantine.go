package rewriting

import (
	"slices"

	"github.com/lakedredge/dredge/model/compaction"
)

// taskSplit divides a task into the files that are merged and those that are set aside.
type taskSplit struct {
	planned compaction.Task
	// rest is the files in which no fault has been found.
	rest        compaction.Task
	quarantined []compaction.Rewrite
}

// quarantine takes out each file of rest that has a problem, and reports whether any did.
func (s *taskSplit) quarantine(problems fileProblems) bool {
	before := len(s.quarantined)
	for _, file := range s.rest.Files {
		if problem := problems[file.Name]; problem != nil {
			alone := compaction.Task{Partition: s.rest.Partition, Files: []compaction.File{file}, Neighbours: s.rest.Neighbours}
			s.quarantined = append(s.quarantined, compaction.Rewrite{Task: alone, Problem: problem, SetAside: true})
		}
	}
	s.rest = s.rest.Without(func(file compaction.File) bool { return problems[file.Name] != nil })
	return len(s.quarantined) > before
}

func (s *taskSplit) damaged() bool {
	return slices.ContainsFunc(s.quarantined, func(file compaction.Rewrite) bool { return file.Problem.Damaged })
}

// with returns what became of the rest, followed by the files set aside.
func (s *taskSplit) with(rest compaction.Rewrite) []compaction.Rewrite {
	if len(s.quarantined) > 0 {
		rest.PlannedID = s.planned.Report(nil).ID
	}
	return append([]compaction.Rewrite{rest}, s.quarantined...)
}

// unmerged is the result when too little is left to merge. The task then stands
// for the first file that was set aside.
func (s *taskSplit) unmerged() []compaction.Rewrite {
	task := compaction.Rewrite{Task: s.rest, Problem: s.quarantined[0].Problem, PlannedID: s.planned.Report(nil).ID}
	var others []compaction.Rewrite
	for i, file := range s.quarantined {
		// A store that refuses every file alike makes one failure.
		if i == 0 || task.Problem.File == "" && file.Problem.File == "" {
			task.Task.Files = append(task.Task.Files, file.Task.Files...)
		} else {
			others = append(others, file)
		}
	}
	return append([]compaction.Rewrite{task}, others...)
}
