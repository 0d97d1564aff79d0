package compact

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/duties"
	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/permit"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/compactlog"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/performing"
)

func init() {
	beam.RegisterDoFn(&lastExpiryFn{})
	beam.RegisterFunction(dropOutcomeFn)
}

// shownExpiredFiles bounds the files that a result names. The journal has all.
const shownExpiredFiles = 200

func (c Config) expiry() expire.Params {
	options := maps.Clone(c.TableOptions)
	maps.DeleteFunc(options, func(key, _ string) bool { return !retention.Uses(key) })
	params := c.dutyParams().expiry(c.TableOptions["branch"], options, c.WriterTimeRetained)
	params.DryRun, params.MaxFiles = c.DryRun, shownExpiredFiles
	return params
}

// refusedExpiry is the outcome of a table that the compaction found damaged.
func refusedExpiry(t compaction.TableReport, branch string) expire.Table {
	return expire.Table{
		Name: t.Name, Path: t.Path, Branch: cmp.Or(branch, table.MainBranch), Status: sweep.Refused,
		Reason: field.Text("a file that it needs is missing or damaged, so no snapshot was expired; " +
			"dredge check shows which snapshots are whole; compact with {KeepSnapshots}, and without {Duties}, until it is repaired"),
	}
}

// plannedCommits counts the compaction's, by a table's path.
func (r *Result) plannedCommits() map[string]int {
	commits := map[string]int{}
	for _, t := range r.Tables {
		commits[t.Path] = t.PlannedCommits
	}
	return commits
}

// expire is the run's one expiry. It also frees the files of the tags that the duties deleted.
func (r *Result) expire(ctx context.Context, run *runners.Run, tables maintained, config Config) (err error) {
	params := config.expiry()
	params.PendingCommits = r.plannedCommits()
	if r.Duties != nil {
		if params.DeletedTags, err = actions.TagEdits(ctx, run.Journal); err != nil {
			return err
		}
		for _, t := range r.Duties.Tables {
			params.PendingCommits[t.Path] += actions.DropCommits(t.Edits)
		}
	}
	if params.Retention.Keep == duties.KeepAll {
		tables = maintained{sound: slices.DeleteFunc(slices.Clone(tables.sound), func(t catalog.Table) bool { return !actions.DeletesTag(params.DeletedTags[t.Path]) })}
	}
	if len(tables.sound)+len(tables.damaged)+len(tables.unchecked) == 0 {
		return nil
	}
	result := expire.Result{Run: r.Run, DryRun: r.DryRun, Files: []sweep.File{}}
	if len(tables.sound) > 0 {
		result, err = expire.During(ctx, run, tables.sound, params)
	}
	for _, t := range tables.damaged {
		result.Tables = append(result.Tables, refusedExpiry(t, params.Branch))
	}
	for _, t := range tables.unchecked {
		refused := refusedExpiry(t, params.Branch)
		refused.Reason = t.Reason
		result.Tables = append(result.Tables, refused)
	}
	slices.SortStableFunc(result.Tables, func(a, b expire.Table) int { return cmp.Compare(a.Name, b.Name) })
	r.Expiry = &result
	return err
}

// logHoldingWriter stands in for the summary of a job that has none.
func logHoldingWriter(t expire.Table) {
	if w := t.HoldingWriter; t.HeldBy == retention.HeldByWriter {
		slog.Info("keeping the last snapshot of a streaming writer, and those after it", "table", t.Name, "writer", w.User, "snapshot", w.Snapshot)
	}
}

// warnOfDueTag is [logHoldingWriter] for an automatic tag.
func warnOfDueTag(t expire.Table) {
	if tag := t.HoldingTag; t.HeldBy == retention.HeldByTag {
		advice := field.Text("set {Duties} to all, or run dredge trigger_tag_automatic_creation")
		if tag.ZoneUnknown {
			advice += field.Text("; without {TimeZone}, a tag counts as due once it is anywhere")
		}
		slog.Warn("keeping a snapshot on which an automatic tag is due, and those after it; "+advice,
			"table", t.Name, "tag", tag.Name, "snapshot", tag.Snapshot, "held_bytes", t.HeldBytes)
	}
}

// addFinalExpiry is for a job whose launcher has gone by the time of its last commit.
func addFinalExpiry(s beam.Scope, env transforms.Env, outcomes beam.PCollection, found []catalog.Table, config Config, policy compaction.BucketPolicy) {
	s = s.Scope("compact.Expire")
	params := config.expiry()
	fn := &lastExpiryFn{
		Env: env, Branch: params.Branch, Options: params.Retention.Options, WriterTimeRetained: config.WriterTimeRetained,
		Duties: config.dutyParams(), Tables: found, Buckets: policy,
	}
	// The side input is empty, and is ready only when every commit has ended.
	beam.ParDo0(s, fn, beam.Impulse(s), beam.SideInput{Input: beam.ParDo(s, dropOutcomeFn, outcomes)})
}

func dropOutcomeFn(compaction.Outcome, func([]byte)) {}

type lastExpiryFn struct {
	Env                transforms.Env
	Branch             string
	Options            map[string]string
	WriterTimeRetained time.Duration
	Duties             dutyParams
	Tables             []catalog.Table
	Buckets            compaction.BucketPolicy
}

func (fn *lastExpiryFn) ProcessElement(ctx context.Context, _ []byte, _ func(*[]byte) bool) error {
	log, err := fn.Env.OpenJournal(ctx)
	if err != nil {
		return err
	}
	reports, err := compactlog.Read(ctx, log)
	if err != nil {
		return err
	}
	tables := sortTables(reports, fn.Tables)
	for _, t := range tables.damaged {
		slog.Warn("expiry failed", "table", t.Name, "error", refusedExpiry(t, fn.Branch).Err())
	}
	why, err := tables.leaveToOthers(ctx, fn.Env, reports, fn.Branch, fn.Buckets)
	if err != nil {
		return err
	}
	for _, t := range reports {
		if why[t.Path] != "" {
			slog.Warn(why[t.Path], "table", t.Name)
		}
	}
	params := fn.Duties.expiry(fn.Branch, fn.Options, fn.WriterTimeRetained)
	err = permit.Step(ctx, fn.Env.Store, fn.Env.Control, fn.Env.Run, func(ctx context.Context) error { return fn.performActions(ctx, tables.sound) })
	if err == nil && len(fn.Duties.Actions) > 0 {
		// The journal also has the tags that an earlier attempt of this step deleted.
		params.DeletedTags, err = actions.TagEdits(ctx, log)
	}
	if err != nil {
		return err
	}
	for _, t := range tables.sound {
		result, err := expire.Inline(ctx, fn.Env, t, params)
		logHoldingWriter(result)
		warnOfDueTag(result)
		if err != nil {
			return err
		} else if err := result.Err(); err != nil {
			slog.Warn("expiry failed", "table", t.String(), "error", err)
		}
	}
	return nil
}

func (fn *lastExpiryFn) performActions(ctx context.Context, tables []catalog.Table) error {
	for i := 0; i < len(tables) && len(fn.Duties.Actions) > 0; i++ {
		report, err := performing.Inline(ctx, fn.Env, tables[i], fn.Duties.actionParams(fn.Branch, fn.Duties.Chosen()))
		if logEdits(report); err != nil {
			return err
		} else if err := report.Err(); err != nil {
			slog.Warn("a duty failed", "table", report.Name, "error", err)
		}
	}
	setting, job, err := fn.Duties.search(ctx, fn.Env, fn.Branch)
	if err == nil {
		fn.Duties.WarnOfOthers(ctx, setting, job, tables)
	}
	return err
}
