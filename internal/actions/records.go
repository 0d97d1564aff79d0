package actions

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/journal"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/sweep"
)

// The actions of the journal's lines.
const (
	plannedEdit = "planned_edit"
	madeEdit    = "made_edit"
	wouldEdit   = "would_edit"
	performed   = "performed"
)

type line struct {
	Action string    `json:"action"`
	Time   time.Time `json:"time"`
	Table  string    `json:"table"`
	// Edit is set in each line but a table's last, which has Report without its edits.
	Edit   *action.Edit   `json:"edit,omitempty"`
	Report *action.Report `json:"result,omitempty"`
}

func editLines(kind, table string, edits []action.Edit) []line {
	lines, now := make([]line, len(edits)), time.Now().UTC()
	for i := range edits {
		lines[i] = line{Action: kind, Time: now, Table: table, Edit: &edits[i]}
	}
	return lines
}

func recordEnd(ctx context.Context, log *journal.Journal, report action.Report) error {
	report.Edits = nil
	return journal.AppendOutcome(ctx, log, line{Action: performed, Time: time.Now().UTC(), Table: report.Path, Report: &report})
}

// Reports reads what a run has done to some tables, and returns a report for each. If
// the journal cannot be read in full, they have what could be.
func Reports(ctx context.Context, log *journal.Journal, tables []catalog.Table, branch string) ([]action.Report, error) {
	type editID struct {
		table string
		kind  action.Kind
		name  string
	}
	ends, edits, seen := map[string]action.Report{}, map[string][]action.Edit{}, map[editID]bool{}
	_, err := log.Read(ctx, func(kind string, text []byte) error {
		if kind != madeEdit && kind != wouldEdit && kind != performed {
			return nil
		}
		var l line
		if err := json.Unmarshal(text, &l); err != nil {
			return err
		}
		// A bundle may have run twice. The attempt that finished is the one that counts.
		if l.Report != nil && ends[l.Table].Status != sweep.Done {
			ends[l.Table] = *l.Report
		} else if l.Edit != nil {
			if id := (editID{l.Table, l.Edit.Kind, l.Edit.Name}); !seen[id] {
				seen[id], edits[l.Table] = true, append(edits[l.Table], *l.Edit)
			}
		}
		return nil
	})
	reports := make([]action.Report, len(tables))
	for i, t := range tables {
		report, ended := ends[t.Path]
		if !ended {
			report = action.Report{Name: t.String(), Path: t.Path, Branch: cmp.Or(branch, table.MainBranch), Status: sweep.Unfinished}
		}
		report.Edits = append([]action.Edit{}, edits[t.Path]...)
		reports[i] = report
	}
	return reports, err
}

// TagEdits returns, by table, a run's edits of tags in their order. It has those that were
// only planned too, since a worker may have died before it could record that it made one.
func TagEdits(ctx context.Context, log *journal.Journal) (map[string][]action.Edit, error) {
	edits := map[string][]action.Edit{}
	_, err := log.Read(ctx, func(kind string, text []byte) error {
		if kind != plannedEdit && kind != wouldEdit {
			return nil
		}
		var l line
		err := json.Unmarshal(text, &l)
		if e := l.Edit; err == nil && e != nil && (e.Kind == action.EditCreateTag || e.Kind == action.EditDeleteTag) && !slices.Contains(edits[l.Table], *e) {
			edits[l.Table] = append(edits[l.Table], *e)
		}
		return err
	})
	return edits, err
}

// MadeEdits returns a run's edits of all tables, each once, without their contents.
func MadeEdits(ctx context.Context, log *journal.Journal) (edits []action.Edit, _ error) {
	type madeIn struct {
		table string
		edit  action.Edit
	}
	seen := map[madeIn]bool{}
	_, err := log.Read(ctx, func(kind string, text []byte) error {
		var l line
		if kind != madeEdit {
			return nil
		} else if err := json.Unmarshal(text, &l); err != nil || l.Edit == nil {
			return err
		}
		l.Edit.Content = ""
		if made := (madeIn{l.Table, *l.Edit}); !seen[made] {
			seen[made], edits = true, append(edits, *l.Edit)
		}
		return nil
	})
	return edits, err
}

// DeletesTag reports whether some edits leave files for an expiry to free.
func DeletesTag(edits []action.Edit) bool {
	return slices.ContainsFunc(edits, func(e action.Edit) bool { return e.Kind == action.EditDeleteTag })
}
