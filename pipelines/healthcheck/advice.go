package healthcheck

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/retention"
)

// Advice is a command that is worth running.
type Advice struct {
	Table string `json:"table"`
	// Args are dredge's. They leave out catalog options, which may be secrets.
	Args []string `json:"args"`
	Why  string   `json:"why"`
	// Bytes is the space that it would free, if any.
	Bytes int64 `json:"bytes,omitempty"`
}

// onlyHints reports whether misleading hints are all that is wrong with a damaged table.
func onlyHints(r health.Report) bool {
	return r.Status == health.Damaged && !slices.ContainsFunc(r.Problems, func(p health.Problem) bool { return p.Kind != health.KindHint })
}

// scopeOf returns the arguments that name a table.
func scopeOf(config Config, r health.Report) []string {
	if config.Tables.Warehouse == "" {
		return []string{"--path", r.Path}
	}
	return []string{"--warehouse", store.Redact(config.Tables.Warehouse), "--database", r.Database, "--table", r.Name}
}

// completeRepairs names the table in each step. They are no part of the advice, which
// a script may follow without losing a row.
func completeRepairs(config Config, r health.Report) {
	for i := 0; r.WayBack != nil && i < len(r.WayBack.Repairs); i++ {
		steps := r.WayBack.Repairs[i].Steps
		for j, step := range steps {
			steps[j].Args = slices.Concat(step.Args[:1], scopeOf(config, r), step.Args[1:])
		}
	}
}

// damagedBranch returns the arguments that name a branch, if all the damage is in that one.
// A branch with no schema cannot be opened.
func damagedBranch(r health.Report) []string {
	var names []string
	for _, p := range r.Problems {
		name := p.NeededBy.Branch
		if below, inBranch := strings.CutPrefix(p.Path, r.Path+"/branch/branch-"); inBranch && p.Kind != "schema" {
			name, _, _ = strings.Cut(below, "/")
		}
		names = append(names, name)
	}
	if names = slices.Compact(names); len(names) != 1 || names[0] == "" || names[0] == table.MainBranch {
		return nil
	}
	return []string{"--branch", names[0]}
}

// addRemedies says how to release each hold. Like repairs, they give something up, and
// so are no part of the advice.
func addRemedies(config Config, r health.Report) {
	command := func(name string, flags ...string) []string {
		return slices.Concat([]string{name}, scopeOf(config, r), flags)
	}
	all := []string{"--max_deletes", fmt.Sprint(max(r.Roots, 1))}
	for i := range r.Holds {
		switch hold := &r.Holds[i]; hold.Holder {
		case health.HeldByConsumer:
			hold.Remedy = "if its reader is gone for good, delete it and then expire; consumer.expiration-time would do so unasked"
			hold.Commands = [][]string{command("reset_consumer", "--consumer_id="+hold.Name), command("expire_snapshots", all...)}
		case health.HeldByWriter:
			hold.Remedy = fmt.Sprintf("restart it, or wait until %s; only if it will never be restored from a checkpoint, release its files now",
				hold.Since.Add(retention.DefaultWriterTimeRetained).Format(time.RFC3339))
			hold.Commands = [][]string{
				command("expire_snapshots", append(all, "--writer_time_retained", "0")...), command("remove_orphan_files", "--writer_time_retained", "0"),
			}
		case health.HeldByTag:
			hold.Remedy = "if nobody reads it any more, delete it; what an older tag, a branch or a snapshot needs too will stay"
			if !strings.Contains(hold.Name, ",") { // The command would read that as two names.
				hold.Commands = [][]string{command("delete_tag", "--tag_name="+hold.Name)}
			}
		case health.HeldByBranch:
			hold.Remedy = "if nobody reads it any more, drop it with Paimon's delete_branch, which dredge does not have, and then remove its files"
			hold.Commands = [][]string{command("remove_orphan_files")}
		}
	}
}

// advise never proposes to change a table that is damaged, except to finish an
// expiry: old snapshots and orphans may be what it can be repaired from.
func advise(config Config, r health.Report) (advice []Advice) {
	scope := scopeOf(config, r)
	add := func(command, why string, bytes int64, flags ...string) {
		advice = append(advice, Advice{Table: r.FullName(), Args: slices.Concat([]string{command}, scope, flags), Why: why, Bytes: bytes})
	}
	expire := func(why string) {
		add("expire_snapshots", why, r.Gains.Expiry.Bytes, "--max_deletes", fmt.Sprint(max(r.Gains.DueSnapshots+r.Gains.DueChangelogs, 1)))
	}
	if onlyHints(r) {
		return nil // each problem says what to do
	}
	if r.Status == health.Damaged {
		if slices.ContainsFunc(r.Problems, func(p health.Problem) bool {
			return p.Fault != health.Unreachable && (p.Fault != health.Missing || !p.NeededBy.Due)
		}) {
			add("snapshots", field.Text("see which snapshots and tags there are to go back to; check takes {At.Snapshot} and {At.Tag}"), 0, damagedBranch(r)...)
		} else {
			expire("only history that is due to expire lacks files, as after an expiry that is under way or was stopped")
		}
		return advice
	}
	if r.Gains.Orphans.Files > 0 {
		add("remove_orphan_files", fmt.Sprintf("orphan files: %d", r.Gains.Orphans.Files), r.Gains.Orphans.Bytes)
	}
	switch {
	case !config.At.IsZero():
	case r.Gains.DueBuckets > 0 && r.Buckets.HiddenRows+r.Buckets.UnstreamedRows > 0:
		add("compact", fmt.Sprintf("rows that readers cannot see until a compaction: %d", max(r.Buckets.HiddenRows, r.Buckets.UnstreamedRows)), 0)
	case r.Gains.DueBuckets > 0:
		add("compact", fmt.Sprintf("buckets with too many sorted runs: %d", r.Gains.DueBuckets), 0)
	case r.Gains.MergeableFiles > 0 && r.LeftToDredge:
		add("compact", fmt.Sprintf("small files to merge: %d", r.Gains.MergeableFiles), 0, "--policy", string(compaction.TieredPolicy))
	case r.Gains.MergeableFiles > 0:
		add("compact", fmt.Sprintf("small files to merge: %d", r.Gains.MergeableFiles), 0)
	}
	if r.Gains.DueSnapshots > 0 {
		expire(fmt.Sprintf("snapshots past their retention: %d", r.Gains.DueSnapshots))
	} else if r.Gains.DueChangelogs > 0 {
		expire(fmt.Sprintf("changelogs past their retention: %d", r.Gains.DueChangelogs))
	}
	return advice
}

// wideCommand returns the arguments of a command on several of the checked tables. Those
// that are damaged, or could not be checked, are kept out of it.
func wideCommand(config Config, all []health.Report, name string, tables []health.Report) []string {
	selection := config.Tables
	if len(all) == 1 {
		return append([]string{name}, scopeOf(config, all[0])...)
	}
	args := []string{name, "--warehouse", store.Redact(selection.Warehouse)}
	if name == "compact" {
		// It would also rewrite the tables that the check has said nothing of.
		args[0] = "compact_database"
		return append(args, "--including_tables", patternOf(tables))
	}
	if selection.Database != "" {
		args = append(args, "--database", selection.Database)
	} else if name != maintain {
		args = append(args, "--all_databases")
	}
	unsafe := slices.DeleteFunc(slices.Clone(all), func(r health.Report) bool { return r.Status != health.Damaged && r.Status != health.Failed })
	if excluded := slices.DeleteFunc([]string{patternOf(unsafe), selection.ExcludingTables}, func(p string) bool { return p == "" }); len(excluded) > 0 {
		args = append(args, "--excluding_tables", strings.Join(excluded, "|"))
	}
	if name == "expire_snapshots" {
		most := int64(1)
		for _, r := range tables {
			most = max(most, r.Gains.DueSnapshots+r.Gains.DueChangelogs)
		}
		args = append(args, "--max_deletes", fmt.Sprint(most))
	}
	return args
}
