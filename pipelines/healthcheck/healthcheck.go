// Package healthcheck reports on Paimon tables, and changes nothing: whether each is
// whole, where its bytes are, and what maintenance would gain.
package healthcheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/history"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/pipelines/internal/launch"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms/checking"
)

// Job is this job's name in audit logs.
const Job = "check"

// Config describes one check. Only Tables is required.
type Config struct {
	Tables catalog.Selection
	// At, unless it is zero, confines the check to one snapshot of each table.
	At history.Point
	// ListFiles reports that snapshot's live data files, or the newest's.
	ListFiles bool
	Runner    runners.Options
}

// Validate returns the first fault that shows without any connection, or nil.
func (c Config) Validate() error {
	return cmp.Or(c.Tables.Validate(), c.Runner.Validate(), c.Runner.CheckPaths(c.Tables.Location()), c.At.Validate())
}

// Result is what a check found. Its JSON form is the command's output.
type Result struct {
	Run string `json:"run"`
	// Status is the worst of the tables'.
	Status health.Status `json:"status"`
	Totals Totals        `json:"totals"`
	// Tables are ranked: those with problems first, then by the bytes that can be
	// freed, then by the files that can be merged.
	Tables []health.Report `json:"tables"`
	// Advice follows the order of Tables.
	Advice []Advice `json:"advice"`
	// CombinedAdvice does the same work in fewer commands, of which some name no Table.
	// It may include maintain, which also does whatever else is due.
	CombinedAdvice []Advice `json:"combined_advice"`
}

// Totals add up the tables of a check.
type Totals struct {
	// Tables counts those of each status.
	Tables map[health.Status]int64 `json:"tables"`
	Stored health.Amount           `json:"stored"`
	Live   health.Amount           `json:"live"`
	// Held is the sum of the tables' Holds.
	Held health.Amount `json:"held"`
	// Gains leave out the damaged tables, for which no cleaning is advised.
	Gains health.Gains `json:"gains"`
}

func (t *Totals) add(r health.Report) {
	t.Tables[r.Status]++
	t.Stored.Add(r.Stored)
	t.Live.Add(r.Live)
	for _, hold := range r.Holds {
		t.Held.Add(hold.Amount)
	}
	if r.Status != health.Damaged {
		t.Gains.DueSnapshots += r.Gains.DueSnapshots
		t.Gains.DueChangelogs += r.Gains.DueChangelogs
		t.Gains.MergeableFiles += r.Gains.MergeableFiles
		t.Gains.DueBuckets += r.Gains.DueBuckets
		t.Gains.Expiry.Add(r.Gains.Expiry)
		t.Gains.Orphans.Add(r.Gains.Orphans)
	}
}

// Run checks the configured tables. Damage is in the result and is no error: see
// [Result.Err].
func Run(ctx context.Context, config Config) (result Result, err error) {
	config.Runner.Store = config.Tables.Storage(config.Runner.Store)
	if err := config.Validate(); err != nil {
		return Result{}, err
	}
	defer launch.Begin(&config.Runner)()
	_, choice, err := launch.Tables(ctx, config.Runner, config.Tables)
	tables := choice.Tables
	if err != nil {
		return Result{}, err
	} else if len(tables) == 0 {
		return Result{}, errors.New("no table matches, so nothing was checked")
	}
	run, err := launch.Start(ctx, config.Runner, Job, nil, launch.Folders(tables))
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, run.Close(ctx)) }()
	p, s := beam.NewPipelineWithRoot()
	if _, err := checking.Check(s, run.Env, beam.CreateList(s, tables), checking.Params{At: config.At, ListFiles: config.ListFiles}); err != nil {
		return Result{}, err
	}
	if err := run.Execute(ctx, p); err != nil {
		return Result{}, err
	}
	reports, err := checking.Reports(ctx, run.Journal)
	if err != nil {
		return Result{}, err
	}
	return newResult(config, choice, reports), nil
}

// worstFirst orders the verdicts.
var worstFirst = []health.Status{health.Damaged, health.Failed, health.Unverified, health.Whole, health.Skipped}

func newResult(config Config, choice catalog.Choice, reports map[string]health.Report) Result {
	result := Result{Run: config.Runner.ID, Advice: []Advice{}, Totals: Totals{Tables: map[health.Status]int64{}}}
	for _, t := range choice.Tables {
		report, checked := reports[t.Path]
		if !checked {
			report = health.Report{
				Database: t.Database, Name: t.Name, Path: t.Path,
				Status: health.Failed, Reason: "the run ended before it", Problems: []health.Problem{},
			}
		} else if report.Status == health.Skipped && config.Tables.NamesOneTable() {
			report.Status = health.Failed
		}
		result.Tables = append(result.Tables, report)
	}
	for _, s := range choice.Skipped {
		result.Tables = append(result.Tables, health.Report{
			Database: s.Database, Name: s.Name, Path: s.Path, Status: health.Skipped, Reason: s.Reason, Problems: []health.Problem{},
		})
	}
	slices.SortStableFunc(result.Tables, func(a, b health.Report) int {
		return cmp.Or(
			slices.Index(worstFirst, a.Status)-slices.Index(worstFirst, b.Status),
			cmp.Compare(b.Gains.Bytes(), a.Gains.Bytes()), cmp.Compare(b.Gains.MergeableFiles, a.Gains.MergeableFiles))
	})
	result.Status = result.Tables[0].Status
	for _, report := range result.Tables {
		completeRepairs(config, report)
		addRemedies(config, report)
		result.Advice = append(result.Advice, advise(config, report)...)
		result.Totals.add(report)
	}
	result.CombinedAdvice = combine(config, result.Tables)
	return result
}

// Err describes each table that is not known to be whole, or is nil.
func (r Result) Err() error {
	var errs []error
	for _, t := range r.Tables {
		switch name := t.FullName(); t.Status {
		case health.Damaged:
			remedy := "restore the files, or go back to a snapshot or tag that is whole"
			if t.WayBack != nil && len(t.WayBack.Repairs) > 0 {
				remedy = "restore the files, or run a repair that the check gives"
			}
			if onlyHints(t) {
				remedy = "delete the hints that mislead Paimon"
			}
			errs = append(errs, fmt.Errorf("table %q is damaged; %s", name, remedy))
		case health.Unverified:
			errs = append(errs, fmt.Errorf("table %q shows no damage, but %d of its files could not be reached or judged", name, int64(len(t.Problems))+t.UnlistedProblems))
		case health.Failed:
			errs = append(errs, fmt.Errorf("table %q could not be checked: %s", name, t.Reason))
		}
	}
	return errors.Join(errs...)
}
