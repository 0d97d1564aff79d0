package rewriting

import (
	"slices"
	"testing"

	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

func TestAShuffledSortIsCommittedOnlyIfEveryBatchWasWrittenOnce(t *testing.T) {
	outputs := func(name string) []paimon.DataFile { return []paimon.DataFile{{FileName: name}} }
	whole := []sortReport{
		{Step: rangeWritten, Number: 1, Sum: 4, Outputs: outputs("b")},
		{Step: shareRead, Number: 0, Sum: 3, Vectors: map[string]string{"in": "digest"}},
		{Step: sampled, Number: 2, Part: &compaction.Part{Tasks: make([]compaction.Task, 1)}},
		{Step: rangeWritten, Number: 0, Sum: 6, Outputs: outputs("a")},
		{Step: shareRead, Number: 1, Sum: 7},
	}
	collect := func(reports ...[]sortReport) compaction.Rewrite {
		rewritten, err := collectSort(slices.Concat(reports...))
		if err != nil {
			t.Fatal(err)
		}
		return rewritten.Rewrites[0]
	}
	failure := []sortReport{{Step: rangeWritten, Number: 1, Problem: &compaction.Problem{Reason: "disk full"}}}
	if r := collect(failure, whole, whole); r.Problem != nil || len(r.Outputs) != 2 || r.Vectors["in"] != "digest" {
		t.Errorf("with repeats: %+v", r)
	}
	if r := collect(failure, whole[1:]); r.Problem == nil || r.Problem.Reason != "disk full" {
		t.Errorf("with a failed range: %+v", r)
	}
	for i, lost := range whole {
		rest := slices.Concat(whole[:i], whole[i+1:])
		if lost.Step == sampled {
			if _, err := collectSort(rest); err == nil {
				t.Error("it went on without its plan")
			}
			continue
		}
		if lost.Sum++; collect(rest).Problem == nil || collect(rest, []sortReport{lost}).Problem == nil {
			t.Errorf("a loss or a change of %+v was not noticed", lost)
		}
	}
}
