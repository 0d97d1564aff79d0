package expire

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/transforms/scopes"
)

const noteCatalogHold = "held_by_catalog"

// writerNotes names the writers that a plan keeps snapshots for, or takes them from.
func writerNotes(plan retention.Plan) (notes []sweep.Note) {
	for _, w := range plan.OverriddenWriters {
		notes = append(notes, sweep.Note{Code: sweep.NoteWriterOverridden, Message: fmt.Sprintf(
			field.Text("{RetainMax} takes snapshot %d, the last of the streaming writer %q; if that job is restored, it may fail or commit rows twice"), w.Snapshot, w.User)})
	}
	if w := plan.HoldingWriter; plan.Hold == retention.HeldByWriter {
		notes = append(notes, sweep.Note{Code: sweep.NoteStoppedWriter, Message: fmt.Sprintf(
			field.Text("snapshot %d and those after it stay for the streaming writer %q, which last committed at %s and needs it to be restored; {WriterTimeRetained} says for how long"),
			w.Snapshot, w.User, w.Committed.UTC().Format(time.RFC3339))})
	}
	if plan.Hold == retention.HeldByCatalog {
		notes = append(notes, sweep.Note{Code: noteCatalogHold, Message: "some snapshots that are due stay: a writer may have the REST catalog " +
			"roll a compaction back until the next write, or for a day; and one that only its server has cannot be expired"})
	}
	return notes
}

// warnOfWriters comes before anything is deleted.
func warnOfWriters(expiries []scopes.Expiry) {
	for _, e := range expiries {
		for _, w := range e.Plan.OverriddenWriters {
			slog.Warn(field.Text("{RetainMax} takes the last snapshot of a streaming writer, which cannot be restored safely without it"),
				"table", e.Scope.Name, "writer", w.User, "snapshot", w.Snapshot)
		}
	}
}
