package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/duties"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/expire"
)

// shownExpiringFiles bounds the paths of a dry run, which say less than the ids do.
const shownExpiringFiles = 20

// limitsOf returns those that a table's hold is about.
func limitsOf(t expire.Table) retention.Limits {
	switch {
	case !t.Policy.Keep.Snapshots:
		return t.Policy.Snapshots
	case t.Policy.Changelogs != nil && !t.Policy.DeleteAllChangelogs:
		return *t.Policy.Changelogs
	}
	return retention.Limits{}
}

func keepsSnapshots(tables []expire.Table) bool {
	return slices.ContainsFunc(tables, func(t expire.Table) bool { return t.Policy.Keep.Snapshots })
}

// printCutoffs prints one line for each cutoff that the tables have.
func printCutoffs(console *ui.Console, tables []expire.Table) {
	names, what := map[time.Time][]string{}, "Snapshots superseded"
	if keepsSnapshots(tables) {
		what = "Changelogs committed"
	}
	for _, t := range tables {
		if cutoff := limitsOf(t).OlderThan; !cutoff.IsZero() {
			names[cutoff] = append(names[cutoff], t.Name)
		}
	}
	for _, cutoff := range slices.SortedFunc(maps.Keys(names), time.Time.Compare) {
		whose, age := "", human.Age(time.Since(cutoff))+" ago"
		if len(names) > 1 {
			whose = " for " + joinNames(names[cutoff]...)
		}
		if cutoff.After(time.Now()) {
			age = "in the future"
		}
		console.Printf("Cutoff%s: %s (%s). %s before it expire by age.\n", whose, ui.Instant(cutoff), age, what)
	}
	if len(names) > 0 {
		console.Printf("\n")
	}
}

func printExpiry(console *ui.Console, r expire.Result, withCutoffs bool) {
	printIfIncomplete(console, r.Incomplete)
	printSummed(console, r.DryRun, func() {
		printExpiryTotal(console, r, "Dry run: %s. Nothing was deleted.\n")
		net := netOfExpiry(&r)
		printNetChange(console, r.DryRun, net, trashRemark(r.Trash, net))
		printAuditLog(console, r.AuditLog)
		if r.Trash != "" && r.DeletedFiles > 0 {
			console.Printf("The files are in the trash: %s\nTo bring them back, run: dredge undo %s\n", ui.Name(r.Trash), ui.Name(r.AuditLog))
		}
	}, func() {
		if withCutoffs {
			printCutoffs(console, r.Tables)
		}
		printExpiredTables(console, r)
		printExpiryRemarks(console, r)
		if r.DryRun {
			printPlannedFiles(console, r.Files[:min(len(r.Files), shownExpiringFiles)], r.PlannedFiles, r.AuditLog)
		}
	})
}

func printExpiredTables(console *ui.Console, r expire.Result) {
	table := ui.Table{Header: []string{"TABLE", "STATUS", "THE REST ARE KEPT", "IDS", "SNAPSHOTS", "FILES", "SIZE", "DELETED", "FAILED"}, TextColumns: 4}
	expired := func(c expire.Counts) int64 { return c.ExpiredSnapshots }
	if keepsSnapshots(r.Tables) {
		table.Header[4], expired = "CHANGELOGS", func(c expire.Counts) int64 { return c.ExpiredChangelogs }
	}
	row := func(name string, status sweep.Status, hold, ids string, c expire.Counts) {
		table.Add(ui.Name(name), statusWord(status, r.DryRun), hold, ids, human.Count(expired(c)),
			human.Count(c.PlannedFiles), human.Bytes(c.PlannedBytes), human.Count(c.DeletedFiles), human.Count(c.FailedFiles))
	}
	for _, t := range r.Tables {
		row(t.Name, t.Status, describeHold(t), cmp.Or(expiredIDs(t), "-"), t.Counts)
	}
	if len(r.Tables) > 1 {
		row("total", "", "", "", r.Counts)
	}
	console.Printf("%s", table.String())
}

// expiredIDs returns those of the snapshots, or of the changelogs if only they expire.
func expiredIDs(t expire.Table) string {
	first, last := t.FirstExpired, t.LastExpired
	if t.Policy.Keep.Snapshots {
		first, last = t.FirstExpiredChangelog, t.LastExpiredChangelog
	}
	switch first {
	case 0:
		return ""
	case last:
		return fmt.Sprint(first)
	}
	return fmt.Sprintf("%d-%d", first, last)
}

func describeHold(t expire.Table) string {
	switch t.HeldBy {
	case retention.HeldByMinimum:
		return fmt.Sprintf("as the newest %d", limitsOf(t).Min)
	case retention.HeldAsNewest:
		return "as the newest changelog"
	case retention.HeldByAge:
		if limitsOf(t).OlderThan.IsZero() {
			return "as no age is given"
		}
		return "as in use since " + ui.Instant(limitsOf(t).OlderThan)
	case retention.HeldByConsumer:
		return "for consumer " + ui.Name(t.HoldingConsumer)
	case retention.HeldByWriter:
		return "for writer " + ui.Name(t.HoldingWriter.User)
	case retention.HeldByTag:
		return fmt.Sprintf("for the due tag %s (up to %s)", ui.Name(t.HoldingTag.Name), human.Bytes(t.HeldBytes))
	case retention.HeldByCatalog:
		return "as the catalog may still need them"
	case retention.HeldByLimit:
		return fmt.Sprintf("for now, by --max_deletes %d", t.Policy.MaxDeletes)
	}
	return "-"
}

// printExpiryAfterCompaction is silent if nothing was due.
func printExpiryAfterCompaction(console *ui.Console, r expire.Result) {
	if r.PlannedFiles+r.ExpiredSnapshots == 0 && r.Err() == nil && !slices.ContainsFunc(r.Tables, func(t expire.Table) bool {
		return t.HeldBy == retention.HeldByWriter || t.HeldBy == retention.HeldByTag || t.HeldBy == retention.HeldByCatalog
	}) {
		return
	}
	if slices.ContainsFunc(r.Tables, func(t expire.Table) bool { return t.Policy.Keep == duties.KeepAll }) {
		printFreedFiles(console, r)
		return
	}
	printIfIncomplete(console, r.Incomplete)
	printExpiryTotal(console, r, "Then %s.\n")
	for _, t := range r.Tables {
		if ids := expiredIDs(t); ids != "" && r.DryRun && len(r.Tables) > 1 {
			console.Printf("%s: ids to expire: %s\n", ui.Name(t.Name), ids)
		}
	}
	printExpiryRemarks(console, r)
	if !keepsSnapshots(r.Tables) && slices.ContainsFunc(r.Tables, func(t expire.Table) bool { return t.HeldBy == retention.HeldByLimit }) {
		console.Printf("More snapshots are due than snapshot.expire.limit allows at once; expire_snapshots --max_deletes takes them.\n")
	}
}

func printExpiryRemarks(console *ui.Console, r expire.Result) {
	for _, t := range r.Tables {
		for _, remark := range remarksOn(sweep.Report{Status: t.Status, Reason: t.Reason, Notes: t.Notes, Counts: sweep.Counts{SparedFiles: t.SparedFiles}}) {
			console.Printf("%s: %s\n", ui.Name(t.Name), ui.Message(remark))
		}
	}
	for _, failure := range r.Failures {
		console.Printf("Could not delete: %s\n", ui.Message(failure))
	}
}

// printExpiryTotal prints one sentence for the run, and the ids if it had one table.
func printExpiryTotal(console *ui.Console, r expire.Result, dryRunFormat string) {
	what := human.Plural(r.ExpiredSnapshots, "snapshot")
	if keepsSnapshots(r.Tables) {
		what = human.Plural(r.ExpiredChangelogs, "changelog")
	} else if r.ExpiredChangelogs > 0 {
		what += ", " + human.Plural(r.ExpiredChangelogs, "changelog")
	}
	if r.ExpiredConsumers > 0 {
		what += ", " + human.Plural(r.ExpiredConsumers, "idle consumer")
	}
	ids := ""
	if len(r.Tables) == 1 {
		ids = expiredIDs(r.Tables[0])
	}
	if strings.Contains(ids, "-") {
		ids = " (ids " + ids + ")"
	} else if ids != "" {
		ids = " (id " + ids + ")"
	}
	if r.DryRun {
		console.Printf(dryRunFormat, fmt.Sprintf("%s would expire%s, with %s (%s)", what, ids, human.Plural(r.PlannedFiles, "file"), human.Bytes(r.PlannedBytes)))
	} else {
		console.Printf("Expired %s%s, and deleted %s (%s).\n", what, ids, human.Plural(r.DeletedFiles, "file"), human.Bytes(r.DeletedBytes))
	}
}
