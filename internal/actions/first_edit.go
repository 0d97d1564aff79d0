package actions

import (
	"context"
	"errors"

	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/sweep"
)

// errFirstEdit ends an action that was only asked for its first edit.
var errFirstEdit = errors.New("the action has an edit to make")

// FirstEdit returns the edit that an action would begin with, or else the zero value and
// its notes. It is a dry run that ends there, and so needs no journal.
func (j Job) FirstEdit(ctx context.Context, s Setting, t catalog.Table, a action.Action) (action.Edit, []sweep.Note, error) {
	calls, err := Calls(a)
	w := &Work{Setting: s, Table: t, DryRun: true, job: j, stopsAtEdit: true}
	if err == nil {
		err = w.open(ctx)
	}
	if err == nil {
		err = functions[calls[0].Name](ctx, w, calls[0].Params)
	}
	if len(w.Report.Edits) > 0 {
		return w.Report.Edits[0], nil, nil
	} else if errors.As(err, new(format.Skip)) {
		err = nil
	}
	return action.Edit{}, w.notes.List(), err
}
