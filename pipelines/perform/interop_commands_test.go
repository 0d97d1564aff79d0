//go:build interop

package perform_test

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/retention"
)

// draws has a way to draw each command for a branch as it is. Those that destroy most
// come last, so that the others find work.
var draws = [][]func(*history, oracle.Table, oracle.BranchState) command{
	{(*history).createTag, (*history).resetConsumer, (*history).compactManifest, (*history).expireChangelogs},
	{(*history).triggerTags, (*history).expireTags, (*history).deleteTag, (*history).expirePartitions, (*history).compact},
	{(*history).dropPartition, (*history).clearConsumers, (*history).rollbackTo},
	{(*history).removeUnexistingFiles},
}

// named returns the rest of each root's key that has a prefix, in order.
func named(branch oracle.BranchState, prefix string) (names []string) {
	for _, key := range slices.Sorted(maps.Keys(branch.Roots)) {
		if name, has := strings.CutPrefix(key, prefix); has {
			names = append(names, name)
		}
	}
	return names
}

// aSnapshot is one that is there, or that a tag is of.
func (h *history) aSnapshot(branch oracle.BranchState) int64 {
	if tags := named(branch, "tag-"); len(tags) > 0 && h.oneIn(3) {
		return branch.Roots["tag-"+pick(h.dice, tags...)].ID
	}
	return branch.Earliest + h.Int64N(branch.Latest-branch.Earliest+1)
}

func (h *history) aTag(branch oracle.BranchState) string {
	if tags := named(branch, "tag-"); len(tags) > 0 && !h.oneIn(10) {
		return pick(h.dice, tags...)
	}
	return "absent"
}

func (h *history) createTag(_ oracle.Table, branch oracle.BranchState) command {
	// A name that reads as a day makes a tag automatic.
	name := pick(h.dice, "release 1.0", "année", "v3", h.now.Add(-h.anAge()).Format(time.DateOnly))
	return performs(action.CreateTag{TagName: name, Snapshot: pick(h.dice, 0, h.aSnapshot(branch), h.aSnapshot(branch)), TimeRetained: pick(h.dice, 0, h.anAge())}, h.now)
}

func (h *history) deleteTag(_ oracle.Table, branch oracle.BranchState) command {
	return performs(action.DeleteTag{TagName: pick(h.dice, h.aTag(branch), h.aTag(branch)+","+h.aTag(branch))}, h.now)
}

func (h *history) expireTags(oracle.Table, oracle.BranchState) command {
	return performs(action.ExpireTags{OlderThan: pick(h.dice, time.Time{}, h.aPastTime())}, h.now)
}

func (h *history) triggerTags(oracle.Table, oracle.BranchState) command {
	return performs(action.TriggerTagAutomaticCreation{}, h.now)
}

func (h *history) resetConsumer(_ oracle.Table, branch oracle.BranchState) command {
	next := pick(h.dice, 0, branch.Latest, (branch.Earliest+branch.Latest)/2)
	return performs(action.ResetConsumer{ConsumerID: pick(h.dice, consumers...), NextSnapshot: next}, h.now)
}

func (h *history) clearConsumers(oracle.Table, oracle.BranchState) command {
	return performs(action.ClearConsumers{IncludingConsumers: pick(h.dice, "", "", "audit", "audit.*|test"), ExcludingConsumers: pick(h.dice, "", `.*\d`, "audit")}, h.now)
}

func (h *history) compactManifest(oracle.Table, oracle.BranchState) command {
	return performs(action.CompactManifest{}, h.now)
}

func (h *history) expirePartitions(oracle.Table, oracle.BranchState) command {
	var a action.ExpirePartitions
	if h.options["partition.expiration-time"] == "" || h.oneIn(3) {
		a.ExpirationTime = minutes(max(time.Minute, h.expiration+pick(h.dice, 0, -h.layout.period, time.Hour)))
	}
	if h.oneIn(4) {
		a.ExpireStrategy, a.ExpirationTime = pick(h.dice, "values-time", "update-time"), minutes(h.anAge())
	}
	a.MaxExpires = pick(h.dice, 0, 0, 1, 100)
	return performs(a, h.now)
}

func (h *history) dropPartition(oracle.Table, oracle.BranchState) command {
	a := action.DropPartition{Partitions: []string{"dt=1"}}
	if len(h.partitions) > 0 {
		a.Partitions = []string{h.aSpec(), h.aSpec()}[:1+h.IntN(2)]
	}
	return performs(a, h.now)
}

// aSpec names a partition by all of its keys, or by one.
func (h *history) aSpec() string {
	partition, keys := pick(h.dice, h.partitions...), h.layout.names()
	if h.oneIn(3) {
		keys = []string{pick(h.dice, keys...)}
	}
	for i, key := range keys {
		value := cmp.Or(partition[key], any("__DEFAULT_PARTITION__")).(string)
		if strings.Contains(h.layout.keys[0], "TIMESTAMP") && partition[key] != nil {
			value = strings.Replace(value, "T", " ", 1) + ":00"
		}
		keys[i] = key + "=" + value
	}
	return strings.Join(keys, ",")
}

func (h *history) rollbackTo(_ oracle.Table, branch oracle.BranchState) command {
	return performs(action.RollbackTo{Version: pick(h.dice, h.aTag(branch), fmt.Sprint(h.aSnapshot(branch)))}, h.now)
}

// removeUnexistingFiles first loses a data file.
func (h *history) removeUnexistingFiles(table oracle.Table, _ oracle.BranchState) command {
	if files := must(h.java.Describe(table)).Files; len(files) > 1 {
		slices.SortStableFunc(files, func(a, b oracle.LiveFile) int { return strings.Compare(filepath.Dir(a.Path), filepath.Dir(b.Path)) })
		ok(h.t, os.Remove(pick(h.dice, files...).Path))
	}
	return performs(action.RemoveUnexistingFiles{}, h.now)
}

func (h *history) expireChangelogs(oracle.Table, oracle.BranchState) command {
	least := 1 + h.IntN(6)
	return expiresChangelogs(retention.ChangelogOverrides{
		RetainMin: least, RetainMax: pick(h.dice, 0, least+h.IntN(12)), OlderThan: pick(h.dice, time.Time{}, h.aPastTime(), h.aPastTime()), DeleteAll: h.oneIn(5),
	}, pick(h.dice, 0, 0, 2), h.now)
}

// aPastTime is one that Paimon reads back from its text. An hour that comes twice is read as the first.
func (h *history) aPastTime() time.Time {
	t := h.now.Add(-h.anAge())
	for _, shift := range []time.Duration{time.Hour, 30 * time.Minute} {
		if wallClock(t).Equal(wallClock(t.Add(-shift))) {
			return t.Add(-shift)
		}
	}
	return t
}

func (h *history) compact(oracle.Table, oracle.BranchState) command {
	if h.kind != oracle.UnawareAppend {
		return dutiesOneByOne
	}
	return compactsWithDuties
}
