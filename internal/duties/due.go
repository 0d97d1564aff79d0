package duties

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/sweep"
)

// Due is a duty that has work in a table, or of which that could not be told.
type Due struct {
	Duty
	// First is the first edit that it would make, unless Err is set.
	First action.Edit
	Err   error
}

// Find returns those of some duties that are due in a table. It reads what each action
// does before its first edit, and writes nothing. The job's calls are not used.
func Find(ctx context.Context, s actions.Setting, job actions.Job, t catalog.Table, asked []Duty) []Due {
	return FindNoting(ctx, s, job, t, asked, func(Duty, sweep.Note) {})
}

// FindUnchosen is [Find] for duties that the job will not perform. It also logs the note of one
// that has nothing due, as when no partition's time can be read: silence would pass for good news.
func FindUnchosen(ctx context.Context, s actions.Setting, job actions.Job, t catalog.Table, asked []Duty) []Due {
	return FindNoting(ctx, s, job, t, asked, func(d Duty, note sweep.Note) {
		slog.Info(d.Shown.Name+" has nothing due", "table", t.String(), "note", note.Message)
	})
}

// FindNoting is [Find] that also passes on the notes of the duties that are not due.
func FindNoting(ctx context.Context, s actions.Setting, job actions.Job, t catalog.Table, asked []Duty, noted func(Duty, sweep.Note)) (due []Due) {
	for _, d := range asked {
		first, notes, err := job.FirstEdit(ctx, s, t, d.Action)
		if first.Kind != "" || err != nil && ctx.Err() == nil {
			due = append(due, Due{d, first, err})
		} else if len(notes) > 0 {
			noted(d, notes[0])
		}
	}
	return due
}

// Reason says in a few words what is due.
func (d Due) Reason() string {
	switch {
	case d.Err != nil:
		return "it may be due, and would fail as things are: " + store.Redact(d.Err.Error())
	case d.First.Kind == action.EditDropPartition:
		return fmt.Sprintf("the partition %q has expired", d.First.Name)
	case d.First.Kind == action.EditCreateTag:
		return fmt.Sprintf("the tag %q is due on snapshot %d", d.First.Name, d.First.Snapshot)
	case d.First.Kind == action.EditDeleteTag:
		return fmt.Sprintf("the tag %q has expired: %s", d.First.Name, d.First.Reason)
	}
	return fmt.Sprintf("%q has yet to be written", d.First.Name)
}

// Warn tells the operator of a duty that the job was not asked to perform.
func (d Due) Warn(table string) {
	state := "a duty is due"
	if d.Err != nil {
		state = "a duty could not be judged"
	}
	slog.Warn(fmt.Sprintf(field.Text("%s: %s; set {Duties} to all, or add %s to it"), state, d.Shown.Name, d.Name),
		"table", table, "option", d.Shown.Option, "reason", d.Reason())
}

// WarnOfOthers warns of each duty that is due in the tables and is not chosen, and returns
// them by table.
func (c Choice) WarnOfOthers(ctx context.Context, s actions.Setting, job actions.Job, tables []catalog.Table) [][]Due {
	due := make([][]Due, len(tables))
	// A search for expired partitions holds all of a table's in memory.
	const tablesAtOnce = 4
	_ = par.Each(ctx, min(s.Workers, tablesAtOnce), len(tables), func(ctx context.Context, i int) error {
		due[i] = FindUnchosen(ctx, s, job, tables[i], c.Others())
		return nil
	})
	for i, t := range tables {
		for _, d := range due[i] {
			d.Warn(t.String())
		}
	}
	return due
}
