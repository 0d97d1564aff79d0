package healthcheck

import (
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/health"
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
			add("snapshots", field.Text("see which snapshots and tags there are to go back to; check takes {At.Snapshot} and {At.Tag}"), 0)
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
