package wayback

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
)

// The stages of a repair. Each needs those before it: an expiry refuses a table whose
// newest snapshots or tags lack metadata, and stops at a consumer.
const (
	mendNewest = iota
	mendConsumers
	mendTags
	mendHistory
	stages
)

// plan makes one branch whole, going on from its target.
type plan struct {
	Branch
	target Root
	// head is the newest snapshot after the first stage.
	head int64
	// cost counts what is lost, the weightiest first: commits of unknown size, rows, and commits.
	cost            [3]int64
	loses, moveAway []string
	steps           [stages][]health.Step
}

func newPlan(b Branch, target Root) *plan {
	p := &plan{Branch: b, target: target, head: target.ID}
	rollsBack := target.ID != b.newest() || target.Kind == health.Tag || b.Latest != 0
	if rollsBack {
		p.rollBack()
	}
	if target.LostFiles > 0 {
		p.removeLostFiles()
	} else if target.ChangesBroken {
		p.lose("the changelog of snapshot %d, so no stream can pass it; batch reads and commits work, and after the next commit check says how to expire it", target.ID)
	}
	for _, tag := range b.Tags {
		if !tag.whole() && (tag.ID <= target.ID || !rollsBack) {
			p.lose("tag %q, which is damaged", tag.Tag)
			p.add(mendTags, "delete a damaged tag", "delete_tag", "--tag_name", tag.Tag)
		}
	}
	p.moveConsumers(p.expire(), rollsBack)
	return p
}

func (p *plan) lose(format string, args ...any) { p.loses = append(p.loses, p.about(format, args...)) }

func (p *plan) add(stage int, why, command string, flags ...any) {
	step := health.Step{Args: []string{command}, Why: p.about("%s", why)}
	if p.Name != "main" {
		step.Args = append(step.Args, "--branch", p.Name)
	}
	for _, flag := range flags {
		step.Args = append(step.Args, fmt.Sprint(flag))
	}
	p.steps[stage] = append(p.steps[stage], step)
}

func span(noun string, first, last int64) string {
	if first == last {
		return fmt.Sprint(noun, " ", first)
	}
	return fmt.Sprintf("%ss %d to %d", noun, first, last)
}

func (p *plan) rollBack() {
	id := p.target.ID
	flags, why := []any{"--version", id}, "go back to "+p.target.String()
	if strings.Trim(p.target.Tag, "0123456789") != "" {
		flags[1] = p.target.Tag
	}
	if p.target.LostFiles > 0 {
		flags = append(flags, "--allow_missing_files")
	}
	if id == p.newest() && p.target.Kind != health.Tag {
		why = fmt.Sprintf("make the LATEST hint name snapshot %d, the newest", id)
	}
	p.add(mendNewest, why, "rollback_to", flags...)
	if last := max(p.newest(), p.Latest); last > id {
		p.loseCommits(last)
	}
	for _, tag := range p.Tags {
		if tag.ID > id {
			p.lose("tag %q, which is of a later snapshot", tag.Tag)
		}
	}
}

// loseCommits weighs those after the target. A compaction changed no row, and an
// overwrite records only the difference that it made.
func (p *plan) loseCommits(last int64) {
	all := last - p.target.ID
	unknown, rows, commits := all, int64(0), all
	for _, r := range p.Snapshots {
		switch s := r.Snapshot; {
		case r.ID <= p.target.ID || s == nil:
		case s.CommitKind == paimon.CommitCompact || s.CommitKind == paimon.CommitAnalyze:
			unknown, commits = unknown-1, commits-1
		case s.CommitKind == paimon.CommitAppend && s.DeltaRecordCount != nil:
			unknown, rows = unknown-1, rows+max(*s.DeltaRecordCount, -*s.DeltaRecordCount)
		}
	}
	p.cost = [3]int64{unknown, rows, commits}
	switch undone := span("snapshot", p.target.ID+1, last); {
	case commits == 0:
		p.lose("%s, where no row was changed", undone)
	case p.target.ID >= p.newest():
		p.lose("whatever was committed as %s, of which only the LATEST hint is left", undone)
	case unknown == commits:
		p.lose("whatever was committed as %s", undone)
	case unknown > 0:
		p.lose("%s: %d appended rows, and overwrites or commits of unknown size (%d)", undone, rows, unknown)
	default:
		p.lose("%s, with %d appended rows", undone, rows)
	}
}

func (p *plan) removeLostFiles() {
	var flags []any
	if p.NeedsGuard {
		flags = []any{"--commit_guard", "conditional"} // The writers are stopped.
	}
	p.add(mendNewest, "take the lost files out of the table, which can then be read", "remove_unexisting_files", flags...)
	p.head, p.moveAway = p.head+1, append(p.moveAway, p.target.WrongSize...)
	p.cost[1] += p.target.LostRows
	if p.lose("up to %d rows, in the lost data files (%d)", p.target.LostRows, p.target.LostFiles); len(p.Schema.PrimaryKeys) > 0 {
		p.lose("the updates and deletions in those files, so that older versions of rows may return")
	}
}

// expire gives up the history as far as the newest damage in it, since ids must have no
// gap. It returns the highest id that a consumer may no longer wait for.
func (p *plan) expire() int64 {
	past := func(roots []Root) []Root {
		return slices.DeleteFunc(slices.Clone(roots), func(r Root) bool { return r.ID >= p.head || r.ID > p.target.ID })
	}
	snapshots := past(p.Snapshots)
	if p.target.Kind == health.Tag {
		// Its file is written again, over one that cannot be read.
		snapshots = append(slices.DeleteFunc(snapshots, func(r Root) bool { return r.ID == p.target.ID }), past([]Root{p.target})...)
	}
	var last int64
	for i, r := range snapshots {
		next := p.head
		if i+1 < len(snapshots) {
			next = snapshots[i+1].ID
		}
		if p.moveAway = append(p.moveAway, r.Unparsable...); !r.whole() || next > r.ID+1 {
			last = next - 1
		}
	}
	changelogs, keep := past(p.Changelogs), p.head-last
	if last == 0 {
		return p.expireChangelogs(changelogs)
	}
	p.lose("travel in time to %s", span("snapshot", snapshots[0].ID, last))
	// The counts take no more if the table has grown meanwhile, or if this is run twice.
	p.add(mendHistory, "expire the history that is damaged", "expire_snapshots", "--retain_min", keep, "--retain_max", keep, "--max_deletes", last-snapshots[0].ID+1)
	policy, _ := retention.Resolve(p.Schema.Options, retention.Overrides{RetainMin: int(keep), RetainMax: int(keep)}, time.Time{}) // Its options were checked.
	for _, r := range snapshots {
		if s := r.Snapshot; policy.Changelogs != nil && r.ID <= last && s != nil {
			streamed := p.Schema.StreamsDeltas() && s.CommitKind == paimon.CommitAppend && s.ChangelogManifestList == ""
			changelogs = append(changelogs, Root{Root: r.Root, ChangesBroken: r.ChangesBroken || streamed && r.DeltaBroken})
		}
	}
	if policy.ConsumersHoldOnlyChangelogs {
		last = 0
	}
	return max(last, p.expireChangelogs(changelogs))
}

// expireChangelogs takes those that there will be once the snapshots have expired.
func (p *plan) expireChangelogs(changelogs []Root) (last int64) {
	for _, r := range changelogs {
		if p.moveAway = append(p.moveAway, r.Unparsable...); !r.whole() {
			last = max(last, r.ID)
		}
	}
	if last == 0 {
		return 0
	}
	flags := []any{"--retain_max", p.head - last, "--max_deletes", last - changelogs[0].ID + 1}
	if last == changelogs[len(changelogs)-1].ID {
		flags = []any{"--delete_all"} // Nothing else takes the newest.
	}
	p.lose("the streams of long-lived %s", span("changelog", changelogs[0].ID, last))
	p.add(mendHistory, "expire the changelogs that are damaged", "expire_changelogs", flags...)
	return last
}

func (p *plan) moveConsumers(expired int64, rollsBack bool) {
	for _, id := range p.UnreadableConsumers {
		p.lose("the position of consumer %q", id)
		p.add(mendConsumers, "delete a consumer that cannot be read", "reset_consumer", "--consumer_id", id)
	}
	for _, c := range p.Consumers {
		next, why := c.Next, "move a consumer back, so that it misses no new commit"
		if rollsBack {
			next = min(next, p.target.ID+1)
		}
		if next <= expired {
			p.lose("%s for consumer %q, which has yet to read that far", span("snapshot", next, expired), c.ID)
			next, why = expired+1, "move a consumer past the damage"
		}
		if next != c.Next {
			p.add(mendConsumers, why, "reset_consumer", "--consumer_id", c.ID, "--next_snapshot", next)
		}
	}
}
