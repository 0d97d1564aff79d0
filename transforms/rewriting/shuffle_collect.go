package rewriting

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// The steps of a shuffled sort.
const (
	sampled = iota
	shareRead
	rangeWritten
)

// sortReport is what one step of a shuffled sort did.
type sortReport struct {
	Step int
	// Number is that of the share or the range. From the sample, it counts the shares.
	Number  int
	Problem *compaction.Problem

	// These come from the sample.
	Part         *compaction.Part
	Dir, Columns string
	// Sum adds up the hashes of the batches that a share gave, or that a range took.
	Sum     uint64
	Vectors map[string]string
	Outputs []paimon.DataFile
}

// collectSortFn makes one rewrite of a sort's reports. It deletes no output, even of a sort
// that failed: another attempt at this bundle may have had other reports, and committed.
type collectSortFn struct{ Run string }

func (fn *collectSortFn) ProcessElement(ctx context.Context, _ string, next func(*[]byte) bool, emit func(compaction.Rewritten)) error {
	var reports []sortReport
	for encoded := []byte(nil); next(&encoded); {
		var report sortReport
		if err := json.Unmarshal(encoded, &report); err != nil {
			return err
		}
		reports = append(reports, report)
	}
	rewritten, err := collectSort(reports)
	if err == nil {
		progress.Add(ctx, fn.Run, progress.Settled, int64(len(rewritten.Rewrites[0].Task.Files)))
		emit(rewritten)
	}
	return err
}

// collectSort takes one report of each step, and gives a problem unless the ranges took
// exactly the batches that the shares gave.
func collectSort(reports []sortReport) (compaction.Rewritten, error) {
	failed := func(r sortReport) int {
		if r.Problem != nil {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(reports, func(a, b sortReport) int {
		return cmp.Or(cmp.Compare(a.Step, b.Step), cmp.Compare(a.Number, b.Number), cmp.Compare(failed(a), failed(b)))
	})
	reports = slices.CompactFunc(reports, func(a, b sortReport) bool { return a.Step == b.Step && a.Number == b.Number })
	if len(reports) == 0 || reports[0].Part == nil {
		return compaction.Rewritten{}, errors.New("the runner lost the plan of a sort")
	}
	plan := reports[0]
	result := compaction.Rewrite{Task: plan.Part.Tasks[0], Dir: plan.Dir, Columns: plan.Columns, Vectors: map[string]string{}}
	shares, unmatched := 0, uint64(0)
	for _, r := range reports {
		switch result.Problem = cmp.Or(result.Problem, r.Problem); r.Step {
		case shareRead:
			shares, unmatched = shares+1, unmatched+r.Sum
			maps.Copy(result.Vectors, r.Vectors)
		case rangeWritten:
			result.Outputs, unmatched = append(result.Outputs, r.Outputs...), unmatched-r.Sum
		}
	}
	if result.Problem == nil && (shares != plan.Number || unmatched != 0) {
		result.Problem = &compaction.Problem{Status: compaction.Failed, Reason: "the rows that came out of the shuffle are not those that went in; run again"}
	}
	return compaction.Rewritten{Table: plan.Part.Table, Basis: plan.Part.Basis, Ticket: plan.Part.Ticket, Rewrites: []compaction.Rewrite{result}}, nil
}
