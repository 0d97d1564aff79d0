//go:build interop

package perform_test

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/retention"
)

func TestInteropEachCommandLeavesATableAsPaimonDoes(t *testing.T) {
	counts, count, ran := tally{}, seeds(14), 0
	for seed := range count {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			ran++
			h := drawHistory(t, seed)
			state := must(h.java.Dump(h.table))
			if h.options["tag.automatic-creation"] != "" && h.expiryCostsNoTag() {
				counts["expiry before tags"]++
			}
			for _, group := range draws {
				for _, i := range h.Perm(len(group)) {
					table := h.table
					if h.branched && h.oneIn(4) {
						table = table.OnBranch("b")
					}
					c := group[i](h, table, state[cmp.Or(table.Branch, "main")])
					if c.name == "remove_unexisting_files" {
						state = must(h.java.Dump(h.table))
					}
					after, ours := h.compare(c, table, state)
					counts.add(c.name, table.Branch, state, after)
					// Half of what they do is thrown away, so that a later command finds the same work.
					if h.oneIn(2) {
						state, h.table.Path = after, ours.Path
					}
				}
			}
		})
	}
	t.Log(counts)
	if ran == count && count >= 14 {
		counts.requireEach(t)
	}
}

// compare runs a command on one copy of a table and Paimon's on another, and returns the first.
func (h *history) compare(c command, table oracle.Table, before oracle.State) (oracle.State, oracle.Table) {
	h.t.Logf("%s %+v %s", c.name, c.java.Args, table.Branch)
	ours, now, ourErr := h.runOnCopy(c, table)
	theirs, branch := copyOf(h.t, table), cmp.Or(table.Branch, "main")
	ok(h.t, h.java.SetClock(now))
	theirErr := h.java.Run(forPaimon(c, theirs), c.java)

	got, want := must(h.java.Dump(ours)), must(h.java.Dump(theirs))
	if h.keptForARemovedFile(c, job{table: ours, now: now, store: storetest.Config(h.t)}, got[branch], want[branch]) {
		return got, ours
	} else if c.realClock && got[branch].Earliest < want[branch].Earliest {
		theirs = copyOf(h.t, table)
		theirErr = h.runHolding(c, theirs, h.dueForATag(ours, got[branch]))
		want = must(h.java.Dump(theirs))
	}
	outcome := outcome{command: c, options: h.options, branch: branch, before: before, got: got, want: want, ourErr: ourErr, theirErr: theirErr}
	outcome.allowForDepartures()
	if lines := differences(got, outcome.want); len(lines) > 0 || (ourErr == nil) != (outcome.theirErr == nil) {
		h.t.Fatalf("dredge says %v, and Paimon %v; at %v\n%s", ourErr, theirErr, now, strings.Join(lines, "\n"))
	}
	h.requireFreed(table, ours, theirs)
	return got, ours
}

// runOnCopy also returns the time that dredge went by.
func (h *history) runOnCopy(c command, table oracle.Table) (oracle.Table, time.Time, error) {
	for {
		ours, now := copyOf(h.t, table), h.now
		if c.realClock {
			now = time.Now().In(h.now.Location())
		}
		err := c.dredge(h.t.Context(), job{table: ours, now: now, store: storetest.Config(h.t)})
		// All that can fall due does so on a whole minute.
		if !c.realClock || now.Add(-time.Millisecond).Truncate(time.Minute).Equal(time.Now().Truncate(time.Minute)) {
			return ours, now, err
		}
	}
}

// expiryCostsNoTag expires all the snapshots that dredge will, and requires that Paimon then
// makes the same automatic tags as if none had expired. It reports whether any did.
func (h *history) expiryCostsNoTag() bool {
	expired, untouched := copyOf(h.t, h.table), copyOf(h.t, h.table)
	ok(h.t, expires(h.t.Context(), job{table: expired.Retaining(1), now: h.now, store: storetest.Config(h.t)}, retention.Overrides{}))
	ok(h.t, h.java.SetClock(h.now))
	var states []oracle.BranchState
	for _, table := range []oracle.Table{expired, untouched} {
		ok(h.t, h.java.Run(table, procedure(action.TriggerTagAutomaticCreation{}, h.now)))
		state := must(h.java.Dump(table))["main"]
		maps.DeleteFunc(state.Roots, func(key string, _ oracle.Root) bool { return !strings.HasPrefix(key, "tag-") })
		states = append(states, state)
	}
	if !maps.Equal(states[0].Roots, states[1].Roots) {
		h.t.Fatalf("after dredge's expiry Paimon has the tags\n%+v, and without it\n%+v", states[0].Roots, states[1].Roots)
	}
	return states[0].Earliest > states[1].Earliest
}

// requireFreed fails if dredge has left a file that Paimon deleted and that nothing needs.
func (h *history) requireFreed(original, ours, theirs oracle.Table) {
	ourFiles, theirFiles := filesOf(ours), filesOf(theirs)
	left := slices.DeleteFunc(filesOf(original), func(path string) bool {
		return slices.Contains(theirFiles, path) || !slices.Contains(ourFiles, path)
	})
	if len(left) == 0 {
		return
	}
	orphans := must(h.java.Clean(ours.OnBranch(""), oracle.Clean{OlderThan: time.Now().Add(time.Hour), DryRun: true}))
	if left = slices.DeleteFunc(left, func(path string) bool { return !slices.Contains(orphans, filepath.Join(ours.Path, path)) }); len(left) > 0 {
		h.t.Fatalf("Paimon has freed %q, and dredge has not", left)
	}
}

// tally counts the runs that changed something, by command, and for a compaction by duty.
type tally map[string]int

func (c tally) add(name, branch string, before, after oracle.State) {
	if len(differences(after, before)) == 0 {
		return
	}
	if c[name]++; branch != "" {
		c["on a branch"]++
	}
	if name != "compact" && name != "duties" {
		return
	}
	was, is := before[cmp.Or(branch, "main")], after[cmp.Or(branch, "main")]
	lacks := func(lacking, having oracle.BranchState, prefix string) bool {
		return slices.ContainsFunc(named(having, prefix), func(name string) bool { return lacking.Roots[prefix+name].ID == 0 })
	}
	for duty, done := range map[string]bool{
		"automatic_tags": lacks(was, is, "tag-"), "tag_expiry": lacks(is, was, "tag-"), "partition_expiry": len(is.Partitions) < len(was.Partitions),
		"consumer_expiry": len(is.Consumers) < len(was.Consumers), "snapshot_expiry": is.Earliest > was.Earliest, "changelog_expiry": lacks(is, was, "changelog-"),
	} {
		if done {
			c[duty]++
		}
	}
}

func (c tally) requireEach(t *testing.T) {
	for _, kind := range []string{
		"expire_partitions", "drop_partition", "create_tag", "delete_tag", "expire_tags", "trigger_tag_automatic_creation", "expire_changelogs",
		"reset_consumer", "clear_consumers", "compact_manifest", "rollback_to", "remove_unexisting_files", "compact", "duties", "on a branch", "expiry before tags",
		"automatic_tags", "tag_expiry", "partition_expiry", "consumer_expiry", "snapshot_expiry", "changelog_expiry",
	} {
		if c[kind] == 0 {
			t.Errorf("nothing was ever changed by %q", kind)
		}
	}
}

// The histories have few partitions. Here a table has many, most of them misspelt.
func TestInteropExactlyThePartitionsExpireWhoseValuesJavaCanRead(t *testing.T) {
	java, expired, kept := oracle.ClockedJava(t), 0, 0
	for seed := range seeds(len(layouts)) {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			h := &history{dice: newDice(seed), t: t, java: java, table: newTable(t), layout: layouts[seed%len(layouts)]}
			h.now = nearDaylightSaving(h.dice, must(action.LoadZone(pick(h.dice, zones...))))
			expiration := pick(h.dice, time.Hour, day, 3*day, 200*day)
			write := oracle.Write{Plain: true, RowsPerFile: 1}
			for i := range 40 {
				wall := wallClock(h.now).Add(time.Duration(i%8-5)*h.layout.period - expiration)
				write.Partitions = append(write.Partitions, h.layout.partition(h.dice, wall, i >= 8, true))
			}
			ok(t, java.Create(h.table, oracle.Schema{
				Columns: oracle.Columns(append([]string{"id INT"}, h.layout.keys...)...), PartitionKeys: h.layout.names(),
				Options: map[string]string{"write-only": "true", "file.format": "avro"},
			}))
			must(java.Write(h.table, write))
			before := must(java.Dump(h.table))
			a := action.ExpirePartitions{ExpirationTime: minutes(expiration), TimestampFormatter: h.layout.formatter, TimestampPattern: h.layout.pattern}
			after, _ := h.compare(performs(a, h.now), h.table, before)
			expired, kept = expired+len(before["main"].Partitions)-len(after["main"].Partitions), kept+len(after["main"].Partitions)
		})
	}
	if t.Logf("%d partitions expired, and %d were kept", expired, kept); expired == 0 || kept == 0 {
		t.Fail()
	}
}
