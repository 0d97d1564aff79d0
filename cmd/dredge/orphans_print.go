package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/orphans"
)

// printSummed puts a dry run's summary before its details, since that is its answer,
// and a real run's after them.
func printSummed(console *ui.Console, dryRun bool, summary, details func()) {
	first, second := details, summary
	if dryRun {
		first, second = summary, details
	}
	first()
	console.Printf("\n")
	second()
}

// statusWord keeps a dry run from calling a table done.
func statusWord[S ~string](status S, dryRun bool) string {
	if dryRun && string(status) == string(sweep.Done) {
		return "planned"
	}
	return string(status)
}

// printOrphans calls intro, if there is one, at the start of the details.
func printOrphans(console *ui.Console, r orphans.Result, intro func()) {
	printIfIncomplete(console, r.Incomplete)
	printSummed(console, r.DryRun, func() { printSweepTotal(console, r) }, func() {
		if intro != nil {
			intro()
		}
		printSweepReports(console, r, r.Tables)
		printOrphansLeft(console, r)
		if r.Plan != "" {
			printFirstFiles(console, r.Files, r.OrphanFiles)
		} else if r.DryRun {
			printPlannedFiles(console, r.Files, r.OrphanFiles, r.AuditLog)
		}
	})
}

func printOrphansLeft(console *ui.Console, r orphans.Result) {
	if len(r.Failures) > 0 {
		console.Printf("\nCould not delete%s:\n", firstOf(len(r.Failures), r.FailedFiles))
		for _, failure := range r.Failures {
			console.Printf("  %s\n", ui.Message(failure.Error))
		}
	}
	if len(r.Unrecognized) > 0 {
		console.Printf("\nKept, since Paimon does not write such names%s; --delete_unrecognized takes the old ones:\n", firstOf(len(r.Unrecognized), r.KeptUnrecognized))
		for _, file := range r.Unrecognized {
			console.Printf("  %s\n", ui.Name(file.Path))
		}
	}
}

func firstOf(shown int, total int64) string {
	if int64(shown) >= total {
		return ""
	}
	return fmt.Sprintf(" (the first %d of %s)", shown, human.Count(total))
}

func printFirstFiles(console *ui.Console, files []sweep.File, total int64) {
	if len(files) == 0 {
		return
	}
	console.Printf("\nWould delete%s:\n", firstOf(len(files), total))
	for _, file := range files {
		console.Printf("  %9s  %7s  %s\n", human.Bytes(file.Size), human.Age(time.Since(file.Modified)), ui.Name(file.Path))
	}
}

func printPlannedFiles(console *ui.Console, files []sweep.File, total int64, auditLog string) {
	if len(files) == 0 {
		return
	}
	printFirstFiles(console, files, total)
	if int64(len(files)) < total && auditLog == "" {
		console.Printf("  To get them all, add --audit_log FILE and read its would_delete lines.\n")
	} else if int64(len(files)) < total {
		console.Printf("  All of them are in the audit log, as would_delete lines.\n")
	}
}

// printSweepReports prints the cutoff and a row for each scope, then its reasons and notes.
func printSweepReports(console *ui.Console, result orphans.Result, reports []sweep.Report) {
	console.Printf("Cutoff: %s (%s ago). Only older files are taken.\n", ui.Instant(result.OlderThan), human.Age(time.Since(result.OlderThan)))
	table := ui.Table{Header: []string{"TABLE", "STATUS", "SCANNED", "ORPHANS", "SIZE", "DELETED", "FAILED", "KEPT YOUNG", "UNRECOGNISED"}, TextColumns: 2}
	row := func(name string, status sweep.Status, c sweep.Counts) {
		table.Add(ui.Name(name), statusWord(status, result.DryRun), human.Count(c.ScannedFiles), human.Count(c.OrphanFiles), human.Bytes(c.OrphanBytes),
			human.Count(c.DeletedFiles), human.Count(c.FailedFiles), human.Count(c.KeptYoung), human.Count(c.KeptUnrecognized))
	}
	var remarks []string
	for _, r := range reports {
		row(r.Name, r.Status, r.Counts)
		for _, remark := range remarksOn(r) {
			remarks = append(remarks, ui.Name(r.Name)+": "+ui.Message(remark))
		}
	}
	if len(reports) > 1 {
		row("total", "", result.Counts)
	}
	console.Printf("\n%s", table.String())
	for i, remark := range remarks {
		if i == 0 {
			console.Printf("\n")
		}
		console.Printf("%s\n", remark)
	}
}

func remarksOn(r sweep.Report) (remarks []string) {
	if r.WouldStop {
		remarks = append(remarks, "a real run would stop: "+r.Reason)
	} else if r.Reason != "" {
		remarks = append(remarks, string(r.Status)+": "+r.Reason)
	}
	if r.SparedFiles > 0 {
		remarks = append(remarks, human.Plural(r.SparedFiles, "planned file")+" spared: referenced or written again since the plan was made")
	}
	if r.KeptProtected > 0 {
		remarks = append(remarks, human.Plural(r.KeptProtected, "unreferenced file")+" kept: of a kind that is never deleted, such as managed blobs and links")
	}
	for _, note := range r.Notes {
		if note.Path != "" {
			note.Message = ui.Name(note.Path) + ": " + note.Message
		}
		remarks = append(remarks, note.Message)
	}
	return remarks
}

// printIfIncomplete goes before counts that may be too low.
func printIfIncomplete(console *ui.Console, incomplete bool) {
	if incomplete {
		console.Printf("The run's log could not be read in full, so more may have been done than these counts say.\n")
	}
}

func printSweepTotal(console *ui.Console, r orphans.Result) {
	folders := func(n int64) string {
		if n == 0 {
			return ""
		}
		return " and " + human.Plural(n, "empty folder")
	}
	if r.DryRun {
		console.Printf("Dry run: found %s (%s)%s. Nothing was deleted.\n", human.Plural(r.OrphanFiles, "orphan file"), human.Bytes(r.OrphanBytes), folders(r.EmptyDirs))
	} else {
		console.Printf("Deleted %s (%s)%s.\n", human.Plural(r.DeletedFiles, "orphan file"), human.Bytes(r.DeletedBytes), folders(r.DeletedDirs))
	}
	net := netOfOrphans(r)
	remark := trashRemark(r.Trash, net)
	if slices.ContainsFunc(r.Tables, func(t sweep.Report) bool { return t.WouldStop }) {
		remark += ", without the tables where a real run would stop"
	}
	printNetChange(console, r.DryRun, net, remark)
	printAuditLog(console, r.AuditLog)
	printNextStep(console, r)
}

func printAuditLog(console *ui.Console, auditLog string) {
	if auditLog != "" {
		console.Printf("Audit log: %s\n", ui.Name(auditLog))
	}
}
