package expire

import (
	"fmt"
	"log/slog"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/transforms/scopes"
)

// tagNotes names the automatic tag that an expiry keeps snapshots for, or takes one from.
func tagNotes(e scopes.Expiry) (notes []sweep.Note) {
	add := func(code string, tag retention.DueTag, message string) {
		if tag.ZoneUnknown {
			message += field.Text("; the writers' time zone is not known, so the tag counts as due once it is anywhere: set {TimeZone}")
		}
		notes = append(notes, sweep.Note{Code: code, Message: message})
	}
	if tag := e.Plan.OverriddenTag; tag.Name != "" {
		add(sweep.NoteTagOverridden, tag, fmt.Sprintf(field.Text("{RetainMax} takes snapshot %d, on which the automatic tag %q is due, "+
			"and any later one that a tag is due on; dredge trigger_tag_automatic_creation would have kept them"), tag.Snapshot, tag.Name))
	}
	if tag := e.Plan.HoldingTag; e.Plan.Hold == retention.HeldByTag {
		add(sweep.NoteDueTag, tag, fmt.Sprintf(field.Text("snapshot %d and those after it stay until the automatic tag %q is created, which holds up to %d bytes; "+
			"run dredge trigger_tag_automatic_creation, or compact with {Duties} all"), tag.Snapshot, tag.Name, e.HeldBytes))
	}
	return notes
}

// warnOfOverriddenTags comes before anything is deleted.
func warnOfOverriddenTags(expiries []scopes.Expiry) {
	for _, e := range expiries {
		if tag := e.Plan.OverriddenTag; tag.Name != "" {
			slog.Warn(field.Text("{RetainMax} takes a snapshot on which an automatic tag is due"), "table", e.Scope.Name, "tag", tag.Name, "snapshot", tag.Snapshot)
		}
	}
}
