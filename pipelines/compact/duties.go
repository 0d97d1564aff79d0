package compact

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/duties"
	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/streamstate"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/pipelines/perform"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/performing"
)

// DueDuty is a duty that has work in a table, and that the run was not asked to perform.
type DueDuty struct {
	Table string `json:"table"`
	// Duty is as in Config.Duties.
	Duty string `json:"duty"`
	// Reason names the first tag or partition that is due, or says why that is not known.
	Reason string `json:"reason"`
}

// dutyParams are a config's duties, as a DoFn's field. The zero value is the expiry alone.
type dutyParams struct {
	duties.Choice
	// Options are those that the actions use.
	Options map[string]string
	// Zone is the one given, or else the launcher's.
	Zone      string
	ZoneGiven bool
	Guard     commit.Guard
}

func (c Config) dutyParams() dutyParams {
	choice, _ := duties.Choose(c.Duties) // Validate has checked them.
	d := dutyParams{Choice: choice, Options: maps.Clone(c.TableOptions), Zone: c.zone(), ZoneGiven: c.TimeZone != "", Guard: c.Guard}
	maps.DeleteFunc(d.Options, func(key, _ string) bool { return !performing.Uses(key) })
	d.Keep = c.keep()
	return d
}

func (c Config) keep() retention.Keep {
	if c.KeepSnapshots {
		return duties.KeepAll
	}
	choice, _ := duties.Choose(c.Duties)
	return choice.Keep
}

func (c Config) hasDuties() bool {
	return len(c.dutyParams().Actions) > 0 || c.keep() != duties.KeepAll
}

func (c Config) validateDuties() error {
	choice, err := duties.Choose(c.Duties)
	_, zoneErr := action.LoadZone(c.TimeZone)
	if err := cmp.Or(err, zoneErr); err != nil {
		return err
	}
	for _, name := range c.Duties {
		if c.KeepSnapshots && slices.Contains([]string{duties.ConsumerExpiry, duties.SnapshotExpiry, duties.ChangelogExpiry}, duties.Normalize(name)) {
			return field.Errorf("{KeepSnapshots} turns off %s, which {Duties} names; give one of them", name)
		}
	}
	if len(choice.Actions) == 0 {
		return nil
	} else if c.Runner.OnCluster() && c.dutyParams().Zone == "" {
		return field.Error("this machine's time zone has no name that workers could be given; set {TimeZone}")
	}
	return actions.CheckOptions(c.TableOptions)
}

// actionParams perform some of the first three duties.
func (d dutyParams) actionParams(branch string, chosen []duties.Duty) performing.Params {
	return performing.Params{Actions: duties.Actions(chosen), Branch: branch, TableOptions: d.Options, TimeZone: d.Zone, Guard: d.Guard, RefuseDamaged: true}
}

// expiry is the params of the other three.
func (d dutyParams) expiry(branch string, options paimon.Options, writerTimeRetained time.Duration) expire.Params {
	params := expire.Params{Branch: branch, Retention: retention.Overrides{Options: options, WriterTimeRetained: writerTimeRetained, Keep: d.Keep}}
	// An expiry has its own doubts about a zone that nobody gave, but must agree with the tags that we make.
	if d.ZoneGiven || slices.Contains(d.Actions, duties.AutomaticTags) {
		params.Retention.TimeZone = d.Zone
	}
	return params
}

// search returns what package duties needs to find those that are due.
func (d dutyParams) search(ctx context.Context, env transforms.Env, branch string) (actions.Setting, actions.Job, error) {
	st, err := env.OpenStore(ctx)
	return actions.Setting{Run: env.Run, Store: st, Workers: env.Workers()}, actions.Job{Branch: branch, Options: d.Options, Zone: d.Zone, Guard: d.Guard}, err
}

// maintained sorts a run's tables by what may follow their compaction.
type maintained struct {
	// sound tables include those that had nothing to merge, since their writers may leave
	// all upkeep to this job.
	sound []catalog.Table
	// damaged tables keep all that they have, since they may have to be rolled back.
	damaged []compaction.TableReport
	// others were skipped, could not be planned, or have another compactor. The job that compacts one
	// has its duties, perhaps under options of its own, and a dropped partition could fail its commit.
	others []compaction.TableReport
	// unchecked tables may have another compactor. Their Reason says why that is not known.
	unchecked []compaction.TableReport
}

// sortTables takes each table's names from found, since a catalog's lock goes by them.
func sortTables(reports []compaction.TableReport, found []catalog.Table) (m maintained) {
	byPath := map[string]catalog.Table{}
	for _, t := range found {
		byPath[t.Path] = t
	}
	for _, t := range reports {
		switch {
		case t.Damage != "":
			m.damaged = append(m.damaged, t)
		case t.Surveyed && (t.Status == compaction.Done || t.Status == compaction.Partial):
			m.sound = append(m.sound, cmp.Or(byPath[t.Path], catalog.Table{Name: t.Name, Path: t.Path}))
		default:
			m.others = append(m.others, t)
		}
	}
	return m
}

// performDuties follows the last commit, so it delays none.
func (r *Result) performDuties(ctx context.Context, run *runners.Run, found []catalog.Table, config Config, policy compaction.BucketPolicy) error {
	d, branch, tables := config.dutyParams(), config.TableOptions["branch"], sortTables(r.Tables, found)
	if config.hasDuties() {
		why, err := tables.leaveToOthers(ctx, run.Env, r.Tables, branch, policy)
		if err != nil {
			return err
		}
		for i, t := range r.Tables {
			if why[t.Path] != "" {
				r.Tables[i].Notes = append(t.Notes, why[t.Path])
			}
		}
	}
	if len(d.Actions) > 0 {
		if err := r.performActions(ctx, run, tables, d, branch); err != nil {
			return err
		}
	}
	setting, job, err := d.search(ctx, run.Env, branch)
	if err != nil {
		return err
	}
	unperformed := map[string][]retention.Duty{}
	for i, due := range d.WarnOfOthers(ctx, setting, job, tables.sound) {
		for _, duty := range due {
			t := tables.sound[i]
			r.Due = append(r.Due, DueDuty{Table: t.String(), Duty: duty.Name, Reason: duty.Reason()})
			if duty.Err == nil {
				unperformed[t.Path] = append(unperformed[t.Path], duty.Shown)
			}
		}
	}
	err = r.expire(ctx, run, tables, config)
	for i := 0; r.Expiry != nil && i < len(r.Expiry.Tables); i++ {
		t := &r.Expiry.Tables[i]
		t.Duties = d.unperformed(t.Duties, unperformed[t.Path])
	}
	return cmp.Or(err, ctx.Err())
}

// unperformed returns the duties that a table's options ask for, or that are due, and are not chosen.
func (d dutyParams) unperformed(asked, due []retention.Duty) (left []retention.Duty) {
	for _, duty := range slices.Concat(asked, due) {
		if !slices.Contains(left, duty) && !slices.ContainsFunc(d.Chosen(), func(chosen duties.Duty) bool { return chosen.Shown == duty }) {
			left = append(left, duty)
		}
	}
	return left
}

func (r *Result) performActions(ctx context.Context, run *runners.Run, tables maintained, d dutyParams, branch string) (err error) {
	result := perform.Result{Run: r.Run, DryRun: r.DryRun, TimeZone: d.Zone, Tables: []action.Report{}}
	pending := len(tables.sound) > 0
	if pending && run.Options().Cluster.Attach { // The job may have done them.
		result.Tables, err = actions.Reports(ctx, run.Journal, tables.sound, branch)
		pending = err == nil && slices.ContainsFunc(result.Tables, func(t action.Report) bool { return t.Status == sweep.Unfinished })
	}
	if pending {
		params := d.actionParams(branch, d.Chosen())
		params.DryRun, params.PendingCommits = r.DryRun, r.plannedCommits()
		result, err = perform.During(ctx, run, tables.sound, params)
	}
	add := func(reports []compaction.TableReport, status sweep.Status, reason string) {
		for _, t := range reports {
			result.Tables = append(result.Tables, action.Report{
				Name: t.Name, Path: t.Path, Branch: cmp.Or(branch, table.MainBranch), Status: status, Reason: cmp.Or(reason, t.Reason), Edits: []action.Edit{},
			})
		}
	}
	add(tables.damaged, sweep.Refused, "a file that it needs is missing or damaged, so its tags and partitions were left as they are")
	add(tables.unchecked, sweep.Refused, "")
	add(tables.others, sweep.Skipped, "its duties are left to the job that compacts it")
	slices.SortStableFunc(result.Tables, func(a, b action.Report) int { return cmp.Compare(a.Name, b.Name) })
	r.Duties = &result
	return err
}

// logEdits stands in for the summary of a job that has none.
func logEdits(report action.Report) {
	if w := streamstate.WorkOfEdits(report.Edits); w != (streamstate.Work{}) {
		slog.Info("performed duties", "table", report.Name, "created_tags", w.CreatedTags, "deleted_tags", w.DeletedTags, "dropped_partitions", w.DroppedPartitions)
	}
	for _, note := range report.Notes {
		slog.Info(note.Message, "table", report.Name)
	}
}
