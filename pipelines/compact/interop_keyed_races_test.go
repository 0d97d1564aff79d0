//go:build interop

package compact_test

import (
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/pipelines/compact"
)

// A twinRace has dredge compact the table while Java commits to it, and has Java alone
// do to the twin what should come of that.
type twinRace func(twin oracle.Table, full bool) ([]oracle.Picked, compact.Result)

// drawRace returns nil for most rounds.
func (w *twins) drawRace(oneBucket bool) twinRace {
	switch {
	case w.changes.StoreIgnored: // Java may crash, and so have nothing to commit.
		return nil
	case w.chance(0.08) && !w.has("sequence.snapshot-ordering"): // Its records would follow the order of the commits.
		return w.raceAppend
	case oneBucket && w.chance(0.06):
		return w.winAgainstJava
	}
	return nil
}

// raceAppend commits an append just before dredge's commit, or after it. Neither disturbs the other.
func (w *twins) raceAppend(twin oracle.Table, full bool) ([]oracle.Picked, compact.Result) {
	changes := w.drawChanges(w.drawBatches(1, 10))
	changes.Hold = true
	ok(w.java.WriteChanges(twin, changes))
	picked := w.compactInJava(twin, w.picks(full))
	ok(w.java.CommitHeld(twin))

	ok(w.java.WriteChanges(w.table, changes))
	early, committed := w.chance(0.5), false
	result := w.compact(full, before(publishes, func() {
		if committed = early; early {
			ok(w.java.CommitHeld(w.table))
		}
	}))
	if committed {
		w.counts["appends before our commit"] += result.Commits
	} else {
		ok(w.java.CommitHeld(w.table))
		w.counts["appends after our commit"] += result.Commits
	}
	return picked, result
}

// winAgainstJava commits a compaction of the same files after dredge's. Java must see the conflict.
func (w *twins) winAgainstJava(twin oracle.Table, full bool) ([]oracle.Picked, compact.Result) {
	picks := w.picks(full)
	picked := w.compactInJava(twin, picks)
	picks.Hold = true
	w.compactInJava(w.table, picks)
	result := w.compact(full)
	if err := w.java.CommitHeld(w.table); result.Commits == 0 {
		ok(err)
	} else if err == nil || !strings.Contains(err.Error(), "conflict") {
		w.t.Errorf("race: Java's commit after ours gave %v, want a conflict", err)
	}
	w.counts["compactions after our commit"] += result.Commits
	return picked, result
}

// loseToJava has Java append to the table's one bucket and compact it, just before dredge
// commits a full compaction. That must be dropped, even if the two share no input: Java may
// have marked rows of dredge's. It reports whether the table can take another round.
func (w *twins) loseToJava() bool {
	changes, picks := w.drawChanges(w.drawBatches(1, 2)), w.picks(w.chance(0.2))
	var rival []oracle.Picked
	var newest int64
	result := w.compact(true, before(publishes, func() {
		ok(w.java.WriteChanges(w.table, changes))
		rival, newest = w.compactInJava(w.table, picks), newestSnapshot(w.table)
	}))
	if result.FailedTasks > 0 || slices.ContainsFunc(rival, func(p oracle.Picked) bool { return p.Err != "" }) {
		return false // Java has no twin here to say whether it should have failed. Other rounds do.
	}
	if len(rival) == 0 || rival[0].UpperInputs+rival[0].Outputs == 0 {
		return true // The upper levels are as they were.
	}
	if result.ConflictedTasks != 1 || newestSnapshot(w.table) != newest {
		w.t.Errorf("race: after Java compacted %+v, dredge's tasks are %+v", rival, result.Tables[0].Tasks)
	}
	w.counts["compactions before our commit"]++
	if rival[0].LevelZeroInputs == 1 && rival[0].UpperInputs == 0 {
		w.counts["compactions of other files before our commit"]++
	}
	return !w.t.Failed()
}
