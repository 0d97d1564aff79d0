package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/internal/statuspage"
	"github.com/lakedredge/dredge/model/upkeep"
)

// printMaintenance starts with the totals in a dry run, as every command does. After a
// real one they come last, and so stay on the screen however many tables there are.
func printMaintenance(console *ui.Console, r upkeep.Report) {
	if len(r.Tables) == 0 {
		console.Printf("No table was found in %s.\n", ui.Name(r.Warehouse))
		return
	}
	if r.DryRun {
		console.Printf("Dry run: nothing was changed.\n")
		printMaintenanceTotals(console, r)
		console.Printf("\n")
	}
	printMaintainedTables(console, r)
	printWhatIsLeft(console, r)
	printRemarks(console, r.Tables)
	if r.Problem != "" {
		console.Printf("\nThe last listing of the tables failed: %s\n", ui.Message(r.Problem))
	}
	if !r.DryRun {
		console.Printf("\n")
		printMaintenanceTotals(console, r)
	}
}

func printMaintenanceTotals(console *ui.Console, r upkeep.Report) {
	console.Printf("%s\n", describeStates(r.Tables))
	if work := statuspage.DescribeWork(r.Work, r.DryRun); work != "" {
		console.Printf("%s.\n", work)
		printNetChange(console, r.DryRun, r.NetBytes, maintenanceRemark(r))
	} else if r.DryRun {
		console.Printf("A run would change nothing.\n")
	} else {
		console.Printf("Nothing was changed.\n")
	}
	var toWriters int64
	for _, t := range r.Tables {
		if len(t.Jobs) > 0 && len(t.Rules) == 0 && !slices.Contains(t.Jobs, upkeep.Compaction) && !slices.Contains(t.Jobs, upkeep.Expiry) {
			toWriters++
		}
	}
	if toWriters > 0 {
		console.Printf("Compaction and expiry are left to the writers of %s. To hand them to dredge, set write-only=true, or turn them on in --config.\n", human.Plural(toWriters, "table"))
	}
}

func maintenanceRemark(r upkeep.Report) string {
	switch {
	case r.DryRun && r.Work.MergedFiles > 0:
		return ", not counting the merges"
	case r.NetBytes > 0:
		return besidesCommits + ", until the merged files expire"
	case r.Work.Commits > 0:
		return besidesCommits
	}
	return ""
}

func printMaintainedTables(console *ui.Console, r upkeep.Report) {
	ruled := slices.ContainsFunc(r.Tables, func(t upkeep.Table) bool { return len(t.Rules) > 0 })
	table := ui.Table{Header: []string{"Table", "State", "Due", "Files before", "Files after", "Freed"}, TextColumns: 3}
	if r.DryRun {
		table.Header = []string{"Table", "State", "Due", "Files", "To merge", "To free"}
	}
	if ruled {
		table.Header, table.TextColumns = slices.Insert(table.Header, 2, "Rules"), 4
	}
	for _, t := range r.Tables {
		var due []string
		for _, d := range t.Due {
			due = append(due, string(d.Job))
		}
		row := []string{ui.Name(t.Name), string(t.State), cmp.Or(strings.Join(slices.Compact(due), ", "), "-"), "-", "-", "-"}
		if t.Before != nil {
			row[3], row[4] = human.Count(t.Before.Files), human.Count(t.After.Files)
		}
		if t.State != upkeep.Skipped {
			if row[5] = human.Bytes(t.Work.FreedBytes); r.DryRun {
				row[4] = human.Count(t.Work.MergedFiles)
			}
		}
		if ruled {
			row = slices.Insert(row, 2, ui.Message(cmp.Or(strings.Join(t.Rules, ", "), "-")))
		}
		table.Add(row...)
	}
	console.Printf("%s", table.String())
}

func printWhatIsLeft(console *ui.Console, r upkeep.Report) {
	for _, t := range r.Tables {
		var lines []string
		if t.State == upkeep.Damaged || t.State == upkeep.Failing {
			lines = append(lines, string(t.State)+": "+t.Reason)
		}
		for _, d := range t.Due {
			line := fmt.Sprintf("%s is due: %s", d.Job, d.What)
			if d.Bytes > 0 {
				line += " (" + human.Bytes(d.Bytes) + ")"
			}
			if d.Blocked || !r.DryRun || !d.NotBefore.IsZero() {
				line += "; " + d.Why
			}
			lines = append(lines, strings.Replace(line, "duties is due", "duties are due", 1))
		}
		if len(lines) > 0 {
			console.Printf("\n%s\n", ui.Name(t.Name))
		}
		for _, line := range lines {
			console.Printf("  %s\n", ui.Message(line))
		}
	}
}

// printRemarks gives each note once, however many tables have it. The JSON output names them all.
func printRemarks(console *ui.Console, tables []upkeep.Table) {
	const shownNames = 5
	var remarks []string
	names := map[string][]string{}
	add := func(remark string, t upkeep.Table) {
		if names[remark] == nil {
			remarks = append(remarks, remark)
		}
		names[remark] = append(names[remark], ui.Name(t.Name))
	}
	for _, t := range tables {
		if t.State == upkeep.Skipped && len(t.Rules) == 0 {
			add("skipped: "+t.Reason, t)
		}
		for _, note := range t.Notes {
			add("note: "+note, t)
		}
	}
	for _, remark := range remarks {
		named := names[remark]
		heading := strings.Join(named[:min(len(named), shownNames)], ", ")
		if len(named) > shownNames {
			heading += " and " + human.Count(int64(len(named)-shownNames)) + " more"
		}
		console.Printf("\n%s\n  %s\n", heading, ui.Message(remark))
	}
}

func describeStates(tables []upkeep.Table) string {
	counts := map[upkeep.State]int64{}
	for _, t := range tables {
		counts[t.State]++
	}
	var parts []string
	for _, state := range upkeep.States() {
		if counts[state] > 0 {
			parts = append(parts, human.Count(counts[state])+" "+string(state))
		}
	}
	return human.Plural(int64(len(tables)), "table") + ": " + strings.Join(parts, ", ") + "."
}
