// Package compactlog writes a compaction's records to a run's journal, and reads
// its results back from them. Counts therefore come from the commits that
// happened, on any runner and after an interrupt.
package compactlog

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/lakedredge/dredge/io/journal"
	"github.com/lakedredge/dredge/model/compaction"
)

// The actions of a compaction's records.
const (
	// ActionPlanned lists the tasks of a part.
	ActionPlanned = "compaction_planned"
	// ActionSurveyed ends the planning of a table.
	ActionSurveyed = "compaction_surveyed"
	// ActionSettled gives the fate of each task of a part.
	ActionSettled = "compaction_settled"
)

type record struct {
	Action   string                  `json:"action"`
	Table    string                  `json:"table"`
	Path     string                  `json:"path"`
	Survey   *compaction.Survey      `json:"survey,omitempty"`
	Tasks    []compaction.TaskReport `json:"tasks,omitempty"`
	Notes    []string                `json:"notes,omitempty"`
	MergedIn int64                   `json:"manifests_merged_in,omitempty"`
}

// Planned records tasks before they are carried out.
func Planned(ctx context.Context, j *journal.Journal, table compaction.Table, tasks []compaction.TaskReport) error {
	return journal.Append(ctx, j, record{Action: ActionPlanned, Table: table.Name, Path: table.Path, Tasks: tasks})
}

// Surveyed records the end of a table's planning.
func Surveyed(ctx context.Context, j *journal.Journal, table compaction.Table, survey compaction.Survey) error {
	return journal.Append(ctx, j, record{Action: ActionSurveyed, Table: table.Name, Path: table.Path, Survey: &survey})
}

// Settled records what a commit did.
func Settled(ctx context.Context, j *journal.Journal, outcome compaction.Outcome) error {
	return journal.AppendOutcome(ctx, j, record{
		Action: ActionSettled, Table: outcome.Table.Name, Path: outcome.Table.Path, Tasks: outcome.Tasks, Notes: outcome.Notes, MergedIn: outcome.MergedIn,
	})
}

// Read returns a report for each table of the journal, in order of name.
func Read(ctx context.Context, j *journal.Journal) ([]compaction.TableReport, error) {
	type key struct{ name, path string }
	ledgers := map[key]*compaction.Ledger{}
	_, err := j.Read(ctx, func(action string, line []byte) error {
		if action != ActionPlanned && action != ActionSurveyed && action != ActionSettled {
			return nil
		}
		var r record
		if err := json.Unmarshal(line, &r); err != nil {
			return err
		}
		table := key{r.Table, r.Path}
		if ledgers[table] == nil {
			ledgers[table] = &compaction.Ledger{}
		}
		if r.Survey != nil {
			ledgers[table].Surveyed(*r.Survey)
		}
		ledgers[table].Record(r.Tasks, r.Notes)
		ledgers[table].Merged(r.MergedIn)
		return nil
	})
	reports := []compaction.TableReport{}
	for table, ledger := range ledgers {
		reports = append(reports, ledger.Report(table.name, table.path))
	}
	slices.SortFunc(reports, func(a, b compaction.TableReport) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Path, b.Path))
	})
	return reports, err
}
