package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/model/upkeep"
)

// printMaintenance ends with the totals, which stay on the screen however many tables there are.
func printMaintenance(console *ui.Console, r upkeep.Report) {
	if len(r.Tables) == 0 {
		console.Printf("No table was found in %s.\n", ui.Name(r.Warehouse))
		return
	}
	if r.DryRun {
		console.Printf("Dry run: nothing was changed.\n\n")
	}
	printMaintainedTables(console, r)
	printWhatIsLeft(console, r)
	if r.Problem != "" {
		console.Printf("\nThe last listing of the tables failed: %s\n", ui.Message(r.Problem))
	}
	console.Printf("\n%s\n%s\n", describeStates(r.Tables), describeWork(r))
	toWriters := 0
	for _, t := range r.Tables {
		if len(t.Jobs) > 0 && len(t.Rules) == 0 && !slices.Contains(t.Jobs, upkeep.Compaction) && !slices.Contains(t.Jobs, upkeep.Expiry) {
			toWriters++
		}
	}
	if toWriters > 0 {
		console.Printf("Compaction and expiry are left to the writers of %s. To hand them to dredge, set write-only=true, or turn them on in --config.\n", ui.Plural(int64(toWriters), "table"))
	}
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
		row := []string{ui.Name(t.Name), string(t.State), cmp.Or(strings.Join(slices.Compact(due), ", "), "-"), "-", "-", ui.Bytes(t.Work.FreedBytes)}
		if t.Before != nil {
			row[3], row[4] = ui.Count(t.Before.Files), ui.Count(t.After.Files)
		}
		if r.DryRun {
			row[4] = ui.Count(t.Work.MergedFiles)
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
		if t.State == upkeep.Damaged || t.State == upkeep.Failing || t.State == upkeep.Skipped && len(t.Rules) == 0 {
			lines = append(lines, string(t.State)+": "+t.Reason)
		}
		for _, d := range t.Due {
			line := fmt.Sprintf("%s is due: %s", d.Job, d.What)
			if d.Bytes > 0 {
				line += " (" + ui.Bytes(d.Bytes) + ")"
			}
			if d.Blocked || !r.DryRun || !d.NotBefore.IsZero() {
				line += "; " + d.Why
			}
			lines = append(lines, strings.Replace(line, "duties is due", "duties are due", 1))
		}
		for _, note := range t.Notes {
			lines = append(lines, "note: "+note)
		}
		if len(lines) > 0 {
			console.Printf("\n%s\n", ui.Name(t.Name))
		}
		for _, line := range lines {
			console.Printf("  %s\n", ui.Message(line))
		}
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
			parts = append(parts, ui.Count(counts[state])+" "+string(state))
		}
	}
	return ui.Plural(int64(len(tables)), "table") + ": " + strings.Join(parts, ", ") + "."
}

func describeWork(r upkeep.Report) string {
	w := r.Work
	var parts []string
	add := func(count int64, future, past, noun, rest string) {
		if r.DryRun {
			past = future
		}
		if count > 0 {
			parts = append(parts, past+" "+ui.Plural(count, noun)+rest)
		}
	}
	into := ""
	if !r.DryRun {
		into = " into " + ui.Count(w.WrittenFiles)
	}
	add(w.MergedFiles, "merge", "merged", "file", into)
	add(w.CreatedTags, "create", "created", "tag", "")
	add(w.DeletedTags, "delete", "deleted", "tag", "")
	add(w.DroppedPartitions, "drop", "dropped", "partition", "")
	add(w.ExpiredSnapshots, "expire", "expired", "snapshot", "")
	add(w.OrphanFiles, "remove", "removed", "orphan file", "")
	add(w.Commits, "make", "made", "commit", "")
	done := strings.Join(parts, ", ")
	switch {
	case w == upkeep.Work{} && r.DryRun:
		return "A run would change nothing."
	case w == upkeep.Work{}:
		return "Nothing was changed."
	case r.DryRun:
		return fmt.Sprintf("A run would %s. It would delete at least %s.", cmp.Or(done, "expire changelogs or consumers"), ui.Bytes(w.FreedBytes))
	}
	done = cmp.Or(done, "expired changelogs or consumers")
	change := "shrank by " + ui.Bytes(-r.NetBytes)
	if r.NetBytes > 0 {
		change = "grew by " + ui.Bytes(r.NetBytes) + ", until the merged files expire"
	}
	return fmt.Sprintf("%s%s.\nFreed %s and wrote %s: storage %s.", strings.ToUpper(done[:1]), done[1:], ui.Bytes(w.FreedBytes), ui.Bytes(w.WrittenBytes), change)
}
