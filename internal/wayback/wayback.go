// Package wayback decides how a damaged table can be made whole. For each branch it
// chooses a snapshot to go on from, and then gives up the history that is damaged.
package wayback

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
)

// maxRepairs bounds the alternatives that are offered.
const maxRepairs = 3

// Root is a snapshot, tag or changelog, and what a check found wrong with it.
type Root struct {
	health.Root
	// Snapshot is nil if the root's own file cannot be read.
	Snapshot *paimon.Snapshot
	// Broken says that its rows need something other than data files, which is damaged.
	Broken bool
	// LostFiles are the data files that are missing or have the wrong size, and LostRows theirs.
	LostFiles, LostRows int64
	// ChangesBroken is about its changelog, and DeltaBroken about what its commit added.
	ChangesBroken, DeltaBroken bool
	// WrongSize are data files, and Unparsable metadata. The repairs take only what is absent.
	WrongSize, Unparsable []string
	// Misplaced is a lost file whose name is in another folder, and Unreachable one that may be whole.
	Misplaced, Unreachable string
}

func (r Root) readable() bool { return !r.Broken && r.LostFiles == 0 }
func (r Root) whole() bool    { return r.readable() && !r.ChangesBroken }

// Branch is what a check found in one.
type Branch struct {
	Name   string
	Schema *paimon.Schema
	// Snapshots and Changelogs are in ascending order.
	Snapshots, Changelogs, Tags []Root
	// Latest is the id in a LATEST hint that misleads Paimon, or 0.
	Latest    int64
	Consumers []retention.Consumer
	// UnreadableConsumers are ids.
	UnreadableConsumers []string
	// NoRollback and NoRemoval are why those commands would refuse the branch, if they would.
	NoRollback, NoRemoval error
	// NeedsGuard says that a commit there needs a declared guard.
	NeedsGuard bool
}

// Find returns the way back for a damaged table's branches.
func Find(branches []Branch) (way health.WayBack) {
	var choices [][]*plan
	alternatives := 0
	for _, b := range branches {
		if !b.damaged() {
			continue
		}
		plans, obstacles := b.plans()
		way.Obstacles = append(way.Obstacles, obstacles...)
		targets := b.targets()
		if i := slices.IndexFunc(targets, func(r Root) bool { return r.readable() && r.Unreachable == "" }); i >= 0 {
			way.NewestWhole = append(way.NewestWhole, targets[i].Root)
		}
		choices, alternatives = append(choices, plans), max(alternatives, len(plans))
	}
	if slices.ContainsFunc(choices, func(plans []*plan) bool { return len(plans) == 0 }) {
		return way // An expiry would be refused, after the other steps had given something up.
	}
	for n := range min(alternatives, maxRepairs) {
		way.Repairs = append(way.Repairs, join(choices, n))
	}
	if len(way.Repairs)+len(way.Obstacles) == 0 {
		way.Obstacles = []string{"it has no snapshot or tag to go back to"}
	}
	return way
}

// join takes each branch's nth plan, or its last. They go stage by stage, since an
// expiry reads every branch.
func join(choices [][]*plan, n int) health.Repair {
	repair := health.Repair{Loses: []string{}, Steps: []health.Step{}}
	var steps [stages][]health.Step
	for _, plans := range choices {
		p := plans[min(n, len(plans)-1)]
		repair.Loses, repair.MoveAway = append(repair.Loses, p.loses...), append(repair.MoveAway, p.moveAway...)
		for stage := range steps {
			steps[stage] = append(steps[stage], p.steps[stage]...)
		}
	}
	repair.Steps = append(repair.Steps, slices.Concat(steps[:]...)...)
	repair.MoveAway = slices.Compact(slices.Sorted(slices.Values(repair.MoveAway)))
	return repair
}

func (b Branch) damaged() bool {
	n := len(b.Snapshots)
	return b.Latest != 0 || len(b.UnreadableConsumers) > 0 ||
		n == 0 && len(b.Tags)+len(b.Changelogs) > 0 || n > 0 && b.newest()-b.Snapshots[0].ID >= int64(n) ||
		slices.ContainsFunc(b.roots(), func(r Root) bool { return !r.whole() })
}

func (b Branch) roots() []Root { return slices.Concat(b.Snapshots, b.Tags, b.Changelogs) }

// newest is the highest id that has a snapshot's file, or 0.
func (b Branch) newest() int64 {
	if len(b.Snapshots) == 0 {
		return 0
	}
	return b.Snapshots[len(b.Snapshots)-1].ID
}

// targets returns what a rollback can go to, from the newest. A tag stands in for a
// snapshot that is gone. One that is ahead of the branch is of a history that was undone.
func (b Branch) targets() (targets []Root) {
	taken := map[int64]bool{}
	for _, r := range slices.Concat(b.Snapshots, b.Tags) {
		if r.Snapshot != nil && !taken[r.ID] && (r.ID <= max(b.newest(), b.Latest) || len(b.Snapshots) == 0) {
			taken[r.ID], targets = true, append(targets, r)
		}
	}
	slices.SortFunc(targets, func(x, y Root) int { return cmp.Compare(y.ID, x.ID) })
	return targets
}

// about starts a sentence with the branch's name, unless that is main.
func (b Branch) about(format string, args ...any) string {
	if b.Name == "main" {
		return fmt.Sprintf(format, args...)
	}
	return fmt.Sprintf("on branch %q, %s", b.Name, fmt.Sprintf(format, args...))
}

// plans returns those worth offering, from the one that loses least. An older target is
// worth it only if it has lost less than each newer one.
func (b Branch) plans() (plans []*plan, obstacles []string) {
	for _, r := range b.roots() {
		if r.Unreachable != "" {
			return nil, []string{b.about("%q could not be reached, so what is lost is not known; check again once it can be", r.Unreachable)}
		} else if r.Misplaced != "" {
			return nil, []string{b.about("a file with the name of the missing %q is in another folder of the table; move it back, and check again", r.Misplaced)}
		}
	}
	fewest := int64(math.MaxInt64)
	for _, target := range b.targets() {
		if target.Broken || target.LostRows >= fewest && !target.whole() {
			continue
		} else if err := b.refusal(target); err != nil {
			obstacles = append(obstacles, b.about("%v", err))
		} else {
			plans, fewest = append(plans, newPlan(b, target)), target.LostRows
		}
		if target.whole() {
			break
		}
	}
	if len(plans)+len(obstacles) == 0 {
		obstacles = []string{b.about("no snapshot or tag has all its metadata; restore the files from a backup")}
		if b.Name != "main" {
			obstacles[0] += ", or delete the branch with Paimon, and check again"
		}
	}
	slices.SortStableFunc(plans, func(x, y *plan) int { return slices.Compare(x.cost[:], y.cost[:]) })
	return plans, slices.Compact(obstacles)
}

func (b Branch) refusal(target Root) error {
	switch total := target.Snapshot.TotalRecordCount; {
	case target.ID < b.newest() && b.NoRollback != nil:
		return fmt.Errorf("rollback_to would refuse, since %w", b.NoRollback)
	case target.LostFiles > 0 && b.NoRemoval != nil:
		return fmt.Errorf("remove_unexisting_files would refuse, since %w", b.NoRemoval)
	case target.LostFiles > 1 && total != nil && target.LostRows >= *total:
		return errors.New("a snapshot lacks all its data files, as when storage is not mounted or only metadata was copied")
	}
	return nil
}
