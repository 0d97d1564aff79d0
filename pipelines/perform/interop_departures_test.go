//go:build interop

package perform_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
)

// outcome is what came of one command, for dredge and for Paimon.
type outcome struct {
	command
	branch            string
	options           map[string]string
	before, got, want oracle.State
	ourErr, theirErr  error
}

// allowForDepartures changes what Paimon did into what dredge does on purpose instead.
func (o *outcome) allowForDepartures() {
	o.spareWhatPaimonDamaged()
	o.allowHintsThatAreRight()
	was, theirs := o.before[o.branch], o.want[o.branch]
	switch {
	case o.name == "drop_partition" && slices.Equal(theirs.Partitions, was.Partitions) && newest(theirs).Facts.Index == newest(was).Facts.Index:
		// Paimon commits though no file and no index matches.
		o.want = o.before
	case o.name == "remove_unexisting_files" && o.theirErr != nil && o.options["deletion-vectors.enabled"] != "":
		o.allowRemovingAFileWithAVector()
	case o.realClock:
		o.allowTheSameMinute()
	}
}

// keptForARemovedFile reports whether dredge kept partitions that Paimon dropped, only because
// manifests still mention a newer file that is gone. Under update-time Paimon 2.1 goes by
// live files, and earlier releases by every entry. dredge drops them once the manifests are merged.
func (h *history) keptForARemovedFile(c command, ours job, got, want oracle.BranchState) bool {
	a, asked := c.java.Args.(action.ExpirePartitions)
	if !asked && !c.realClock || cmp.Or(a.ExpireStrategy, h.options["partition.expiration-strategy"]) != "update-time" || len(got.Partitions) <= len(want.Partitions) {
		return false
	}
	ours.table = copyOf(h.t, ours.table)
	ok(h.t, performAll(h.t.Context(), ours, action.CompactManifest{}))
	merged, branch := must(h.java.Dump(ours.table)), cmp.Or(ours.table.Branch, "main")
	ok(h.t, performAll(h.t.Context(), ours, a))
	return merged[branch].Latest > got.Latest && slices.Equal(must(h.java.Dump(ours.table))[branch].Partitions, want.Partitions)
}

// dueForATag returns the first snapshot that Paimon would tag next. dredge's expiry keeps it.
// After all the duties there can be one, if they dropped partitions or the last automatic tag.
func (h *history) dueForATag(ours oracle.Table, now oracle.BranchState) int64 {
	tagged, due := copyOf(h.t, ours), now.Latest
	ok(h.t, h.java.Run(tagged.With("tag.num-retained-max", "999").With("tag.time-expire-enabled", "false"), procedure(action.TriggerTagAutomaticCreation{}, h.now)))
	for key, root := range must(h.java.Dump(tagged))[cmp.Or(ours.Branch, "main")].Roots {
		if _, had := now.Roots[key]; !had {
			due = min(due, root.ID)
		}
	}
	return due
}

// runHolding has Paimon keep a snapshot, by means of a consumer that is there only meanwhile.
func (h *history) runHolding(c command, theirs oracle.Table, snapshot int64) error {
	path := table.Open(store.Local(), theirs.Path).Branch(theirs.Branch).ConsumerPath("hold")
	ok(h.t, store.Local().WriteFile(h.t.Context(), path, table.ConsumerContent(snapshot), store.Overwrite))
	return errors.Join(h.java.Run(theirs, c.java), os.Remove(path))
}

// allowHintsThatAreRight lets an EARLIEST differ from Paimon's, if it is right or not yet
// needed. Paimon also writes one when nothing expires, and its rollback leaves a stale one.
func (o *outcome) allowHintsThatAreRight() {
	ours, theirs := o.got[o.branch], o.want[o.branch]
	for _, kind := range []string{"snapshot", "changelog"} {
		var ids []int64
		for _, id := range named(ours, kind+"-") {
			ids = append(ids, ours.Roots[kind+"-"+id].ID)
		}
		if len(ids) == 0 {
			ids = []int64{-1}
		}
		if hint := kind + "/EARLIEST"; ours.Hints[hint] == fmt.Sprint(slices.Min(ids)) {
			theirs.Hints[hint] = ours.Hints[hint]
		} else if ours.Hints[hint] == "" && ours.Earliest == o.before[o.branch].Earliest {
			delete(theirs.Hints, hint)
		}
	}
}

// allowRemovingAFileWithAVector is for a commit that Paimon cannot make, since it leaves
// the file's deletion vector behind. dredge makes one snapshot, which Java can read.
func (o *outcome) allowRemovingAFileWithAVector() {
	ours, theirs := o.got[o.branch], o.want[o.branch]
	if added := newest(ours); added.Facts.Kind == "OVERWRITE" && added.Facts.DeltaRecords < 0 && added.Rows.Err == "" {
		theirs.Latest++
		theirs.Roots[fmt.Sprint("snapshot-", theirs.Latest)], theirs.Hints["snapshot/LATEST"] = added, fmt.Sprint(theirs.Latest)
		theirs.Partitions, o.theirErr = ours.Partitions, nil
		o.want[o.branch] = theirs
	}
}

// allowTheSameMinute is for tags that dredge made by a clock that was running.
func (o *outcome) allowTheSameMinute() {
	const minute = len("2006-01-02T15:04")
	for key, theirs := range o.want[o.branch].Roots {
		if ours := o.got[o.branch].Roots[key].Created; len(theirs.Created) > minute && strings.HasPrefix(ours, theirs.Created[:minute]) {
			theirs.Created = ours
			o.want[o.branch].Roots[key] = theirs
		}
	}
}

// forPaimon gives a table the options under which Paimon does what dredge does on purpose.
func forPaimon(c command, theirs oracle.Table) oracle.Table {
	if c.name == "remove_unexisting_files" {
		// With deletion vectors, Paimon overlooks a partition whose files are all on level 0.
		return theirs.With("deletion-vectors.merge-on-read", "true")
	}
	return theirs
}

// spareWhatPaimonDamaged has each root that Paimon made unreadable read as it did before.
// Paimon frees files without asking other branches.
func (o *outcome) spareWhatPaimonDamaged() {
	for name, branch := range o.want {
		for key, root := range branch.Roots {
			was, existed := o.before[name].Roots[key]
			if existed && (root.Rows.Err != "" || root.Changes.Err != "") {
				branch.Roots[key] = was
			}
		}
		if name != o.branch {
			branch.Partitions = o.before[name].Partitions
			o.want[name] = branch
		}
	}
}
