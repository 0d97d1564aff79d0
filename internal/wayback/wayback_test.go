package wayback_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/wayback"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
)

// history makes a root of each word: its id, then "c" for a compaction and "o" for an
// overwrite, then "!" if it is broken, "?" if unreadable, "~" if its changelog is, or "-N"
// if it has lost N rows. Each append has 100 rows.
func history(kind health.RootKind, words string) (roots []wayback.Root) {
	for word := range strings.FieldsSeq(words) {
		word, lost, _ := strings.Cut(word, "-")
		r := wayback.Root{Root: health.Root{Kind: kind, Branch: "main"}, Broken: strings.ContainsAny(word, "!?"), ChangesBroken: strings.Contains(word, "~")}
		r.ID, _ = strconv.ParseInt(strings.TrimRight(word, "co!?~"), 10, 64)
		r.LostRows, _ = strconv.ParseInt(lost, 10, 64)
		r.LostFiles = min(r.LostRows, 1)
		r.Snapshot = &paimon.Snapshot{CommitKind: paimon.CommitAppend, DeltaRecordCount: new(int64(100))}
		if strings.Contains(word, "c") {
			r.Snapshot.CommitKind = paimon.CommitCompact
		} else if strings.Contains(word, "o") {
			r.Snapshot.CommitKind = paimon.CommitOverwrite
		} else if strings.Contains(word, "?") {
			r.Snapshot = nil
		}
		if kind == health.Tag {
			r.Tag = fmt.Sprint("v", r.ID)
		}
		roots = append(roots, r)
	}
	return roots
}

func TestTheRepairThatLosesLeastIsFirst(t *testing.T) {
	const (
		remove = "remove_unexisting_files"
		only   = "expire_snapshots --retain_min 1 --retain_max 1 --max_deletes "
	)
	for name, c := range map[string]struct {
		snapshots, tags, changelogs string
		change                      func(*wayback.Branch)
		// want has each repair's commands, and then each obstacle's start.
		want []string
	}{
		"a small file":          {snapshots: "1 2-5 3-5", want: []string{remove + "; " + only + "3", "rollback_to --version 1"}},
		"a compaction's output": {snapshots: "1 2 3c-200 4-200", want: []string{"rollback_to --version 2", remove + "; " + only + "4"}},
		"across an overwrite":   {snapshots: "1 2o-500", want: []string{remove + "; " + only + "2", "rollback_to --version 1"}},
		"a file and a manifest": {snapshots: "1-5 2-5 3!", want: []string{"rollback_to --version 2 --allow_missing_files; " + remove + "; " + only + "2"}},
		"only a tag is whole":   {snapshots: "7! 8!", tags: "2 3!", want: []string{"rollback_to --version v2"}},
		"a tag of the newest":   {snapshots: "1 2?", tags: "2", want: []string{"rollback_to --version v2"}},
		"a tag that was undone": {snapshots: "1 2!", tags: "9", want: []string{"rollback_to --version 1"}},
		"a gap":                 {snapshots: "3 5 6", want: []string{"expire_snapshots --retain_min 2 --retain_max 2 --max_deletes 2"}},
		"an old tag":            {snapshots: "5", tags: "1-5 2", want: []string{"delete_tag --tag_name v1"}},
		"the newest changelog":  {snapshots: "1 2~", want: []string{"", "rollback_to --version 1"}},
		"an old changelog":      {snapshots: "4", changelogs: "1 2~ 3", want: []string{"expire_changelogs --retain_max 2 --max_deletes 2"}},
		"the last changelog":    {snapshots: "4", changelogs: "2 3~", want: []string{"expire_changelogs --delete_all"}},
		"nothing whole":         {snapshots: "1! 2!", want: []string{"no snapshot or tag"}},
		"consumers": {
			snapshots: "1! 2 3 4!", change: func(b *wayback.Branch) {
				b.Consumers = []retention.Consumer{{ID: "slow", Next: 1}, {ID: "level", Next: 4}, {ID: "fast", Next: 5}}
			},
			want: []string{"rollback_to --version 3; reset_consumer --consumer_id slow --next_snapshot 2; reset_consumer --consumer_id fast --next_snapshot 4; " +
				"expire_snapshots --retain_min 2 --retain_max 2 --max_deletes 1"},
		},
		"a dangling hint": {snapshots: "1 2", change: func(b *wayback.Branch) { b.Latest, b.Name = 3, "b" }, want: []string{"rollback_to --branch b --version 2"}},
		"an object store": {snapshots: "1-5", change: func(b *wayback.Branch) { b.NeedsGuard = true }, want: []string{remove + " --commit_guard conditional; " + only + "1"}},
		"a refusal":       {snapshots: "1 2-5", change: func(b *wayback.Branch) { b.NoRemoval = errors.New("") }, want: []string{"rollback_to --version 1", remove + " would refuse"}},
		"a doubt":         {snapshots: "1 2-5", change: func(b *wayback.Branch) { b.Snapshots[1].Unreachable = "f" }, want: []string{`"f" could not be reached`}},
		"another folder":  {snapshots: "1 2-5", change: func(b *wayback.Branch) { b.Snapshots[1].Misplaced = "f" }, want: []string{"a file with the name"}},
	} {
		b := wayback.Branch{
			Name: "main", Schema: &paimon.Schema{},
			Snapshots: history(health.Snapshot, c.snapshots), Tags: history(health.Tag, c.tags), Changelogs: history(health.Changelog, c.changelogs),
		}
		if c.change != nil {
			c.change(&b)
		}
		way := wayback.Find([]wayback.Branch{b})
		var got []string
		for _, repair := range way.Repairs {
			var commands []string
			for _, step := range repair.Steps {
				commands = append(commands, strings.Join(step.Args, " "))
			}
			if got = append(got, strings.Join(commands, "; ")); len(repair.Loses) == 0 && name != "a tag of the newest" {
				t.Errorf("%s: %q is said to lose nothing", name, commands)
			}
		}
		if !slices.EqualFunc(append(got, way.Obstacles...), c.want, func(have, want string) bool {
			return have == want || slices.Contains(way.Obstacles, have) && strings.HasPrefix(have, want)
		}) {
			t.Errorf("%s: got %q and %q, want %q", name, got, way.Obstacles, c.want)
		}
	}
}
