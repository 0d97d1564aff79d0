package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/perform"
)

// shownEdits bounds a table's lines. The JSON output and the audit log have all.
const shownEdits = 200

// editWords say what was done and what would be, to which thing.
var editWords = map[action.Kind]struct{ did, would, noun string }{
	action.EditCreateTag:        {"created", "create", "tag"},
	action.EditDeleteTag:        {"deleted", "delete", "tag"},
	action.EditWriteSuccessFile: {"wrote", "write", "success file"},
	action.EditMoveConsumer:     {"reset", "reset", "consumer"},
	action.EditDeleteConsumer:   {"deleted", "delete", "consumer"},
	action.EditDropPartition:    {"dropped", "drop", "partition"},
	action.EditRemoveEntry:      {"removed", "remove", "missing file"},
	action.EditMergeManifests:   {"merged", "merge", "manifest"},
	action.EditDeleteSnapshot:   {"deleted", "delete", "snapshot"},
	action.EditRestoreSnapshot:  {"restored", "restore", "snapshot"},
	action.EditDeleteChangelog:  {"deleted", "delete", "changelog"},
	action.EditWriteHint:        {"wrote", "write", "hint"},
}

func verbOf(kind action.Kind, dryRun bool) string {
	if dryRun {
		return "would " + editWords[kind].would
	}
	return editWords[kind].did
}

func printActions(console *ui.Console, r perform.Result) {
	printIfIncomplete(console, r.Incomplete)
	if r.DryRun {
		printActionsTotal(console, r)
	}
	printEdits(console, r)
	if r.Expiry != nil {
		printFreedFiles(console, *r.Expiry)
	}
	if !r.DryRun {
		printActionsTotal(console, r)
	}
}

// netRemark says why edits change the stored bytes less than one might think.
func netRemark(r perform.Result) string {
	has := func(kind action.Kind) bool {
		return slices.ContainsFunc(r.Tables, func(t action.Report) bool {
			return slices.ContainsFunc(t.Edits, func(e action.Edit) bool { return e.Kind == kind })
		})
	}
	const besidesEdits = ", not counting small metadata files"
	switch {
	case has(action.EditDropPartition):
		return besidesCommits + "; a dropped partition's files stay until their snapshots expire"
	case has(action.EditMergeManifests), has(action.EditRemoveEntry):
		return besidesCommits
	case has(action.EditDeleteSnapshot):
		return besidesEdits + "; the files of deleted snapshots stay until remove_orphan_files takes them"
	case has(action.EditDeleteConsumer), has(action.EditMoveConsumer):
		return besidesEdits + "; what a consumer held stays until its snapshots expire"
	}
	return besidesEdits
}

func printActionsTotal(console *ui.Console, r perform.Result) {
	summary := summarizeEdits(r)
	switch {
	case summary != "" && r.DryRun:
		console.Printf("Dry run: %s. Nothing was changed.\n", summary)
	case summary != "":
		console.Printf("%s%s.\n", strings.ToUpper(summary[:1]), summary[1:])
	case r.DryRun:
		console.Printf("Dry run: nothing would change.\n")
	case r.Err() == nil:
		console.Printf("Nothing needed doing.\n")
	}
	if net := netOfExpiry(r.Expiry); summary != "" || net != 0 {
		printNetChange(console, r.DryRun, net, netRemark(r))
	}
	if r.WouldRefuse != "" {
		console.Printf("A real run would be refused: %s\n", ui.Message(r.WouldRefuse))
	}
	printAuditLog(console, r.AuditLog)
}

// printEdits prints each table's cutoff, edits and remarks.
func printEdits(console *ui.Console, r perform.Result) {
	for _, t := range r.Tables {
		name := ui.Name(t.Name)
		if !t.Cutoff.IsZero() {
			zone, _ := action.LoadZone(r.TimeZone) // The run has checked it.
			console.Printf("%s: cutoff %s (%s)\n", name, ui.Instant(t.Cutoff.In(zone)), zone)
		}
		for _, edit := range t.Edits[:min(len(t.Edits), shownEdits)] {
			console.Printf("%s: %s\n", name, describeEdit(edit, r.DryRun))
		}
		if more := len(t.Edits) - shownEdits; more > 0 {
			console.Printf("%s: and %s more, which --output json lists\n", name, human.Count(int64(more)))
		}
		for _, remark := range remarksOn(sweep.Report{Status: t.Status, Reason: t.Reason, Notes: t.Notes}) {
			console.Printf("%s: %s\n", name, ui.Message(remark))
		}
	}
}

func describeEdit(e action.Edit, dryRun bool) string {
	text := verbOf(e.Kind, dryRun) + " " + editWords[e.Kind].noun + " " + ui.Name(e.Name)
	if e.Kind == action.EditMergeManifests {
		text = verbOf(e.Kind, dryRun) + " manifests"
	}
	var details []string
	if e.Files > 0 && e.Kind != action.EditMergeManifests {
		details = append(details, human.Plural(e.Files, "file"), human.Bytes(e.Bytes), human.Plural(e.Rows, "row"))
	}
	if e.Snapshot > 0 {
		details = append(details, fmt.Sprint("snapshot ", e.Snapshot))
	}
	if len(details) > 0 {
		text += " (" + strings.Join(details, ", ") + ")"
	}
	if e.Reason != "" {
		text += ": " + ui.Message(e.Reason)
	}
	return text
}

// summarizeEdits adds up the edits of each kind, in the order in which they first occur.
func summarizeEdits(r perform.Result) string {
	var kinds []action.Kind
	counts, rows := map[action.Kind]int64{}, map[action.Kind]int64{}
	for _, t := range r.Tables {
		for _, e := range t.Edits {
			if counts[e.Kind] == 0 {
				kinds = append(kinds, e.Kind)
			}
			counts[e.Kind]++
			rows[e.Kind] += e.Rows
		}
	}
	phrases := make([]string, len(kinds))
	for i, kind := range kinds {
		phrases[i] = verbOf(kind, r.DryRun) + " " + human.Plural(counts[kind], editWords[kind].noun)
		if kind == action.EditMergeManifests {
			phrases[i] = verbOf(kind, r.DryRun) + " the manifests of " + human.Plural(counts[kind], "table")
		} else if rows[kind] > 0 {
			phrases[i] += " with " + human.Plural(rows[kind], "row")
		}
	}
	return strings.Join(phrases, ", ")
}
