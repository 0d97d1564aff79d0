package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/compact"
	"github.com/lakedredge/dredge/pipelines/perform"
)

const (
	// shownTasks bounds the tasks listed for one table; the JSON output has all.
	shownTasks = 50
	barWidth   = 20
)

func printCompaction(console *ui.Console, r compact.Result) {
	printIfIncomplete(console, r.Incomplete)
	printSummed(console, r.DryRun, func() { printCompactionTotal(console, r) }, func() {
		printCompactedTables(console, r)
		printHistogram(console, r)
		for _, t := range r.Tables {
			if len(r.Tables) == 1 || len(t.Tasks)+len(t.Left) > 0 {
				printBuckets(console, t.Name, t.Buckets)
			}
		}
		printCompactionRemarks(console, r.Tables)
		for _, t := range r.Tables {
			if r.DryRun {
				printPlan(console, t)
			}
		}
	})
}

func printCompactionTotal(console *ui.Console, r compact.Result) {
	inputs, outputs, upgraded := mergedFiles(r)
	switch {
	case r.DryRun:
		console.Printf("Dry run: %s would merge %s (%s). Nothing was changed.\n",
			human.Plural(int64(r.PlannedTasks), "task"), human.Plural(inputs.Files, "file"), human.Bytes(inputs.Bytes))
	case inputs.Files == 0 && r.Commits > 0:
		console.Printf("Made %s.\n", human.Plural(int64(r.Commits), "commit"))
	case r.CommittedTasks == 0:
		console.Printf("Nothing was merged.\n")
	default:
		console.Printf("Merged %s (%s) into %s (%s) in %s. The old files stay until their snapshots expire.\n",
			human.Plural(inputs.Files, "file"), human.Bytes(inputs.Bytes), human.Count(outputs.Files), human.Bytes(outputs.Bytes), human.Plural(int64(r.Commits), "commit"))
	}
	printSorted(console, r)
	if upgraded > 0 {
		console.Printf("Moved %s to a higher level without rewriting.\n", human.Plural(upgraded, "file"))
	}
	if r.Duties != nil {
		printDuties(console, *r.Duties)
	}
	if r.Expiry != nil {
		printExpiryAfterCompaction(console, *r.Expiry)
	}
	remark := ""
	if r.DryRun && r.PlannedTasks > 0 {
		remark = ", if merging leaves the data as large as it is"
	} else if r.Commits > 0 {
		remark = besidesCommits
	}
	printNetChange(console, r.DryRun, netOfCompaction(r), remark)
	if r.WouldRefuse != "" {
		console.Printf("A real run would be refused: %s\n", ui.Message(r.WouldRefuse))
	}
	printAuditLog(console, r.AuditLog)
}

// printSorted says in which orders the merged rows were put.
func printSorted(console *ui.Console, r compact.Result) {
	partitions, verb := map[string]int64{}, "Sorted"
	if r.DryRun {
		verb = "It would sort"
	}
	for _, t := range r.Tables {
		for _, task := range t.Tasks {
			if task.Order != "" && (r.DryRun || task.Status == compaction.Committed) {
				partitions[task.Order]++
			}
		}
	}
	for _, order := range slices.Sorted(maps.Keys(partitions)) {
		console.Printf("%s %s by %s.\n", verb, human.Plural(partitions[order], "partition"), ui.Message(order))
	}
}

func printDuties(console *ui.Console, r perform.Result) {
	printIfIncomplete(console, r.Incomplete)
	printEdits(console, r)
	switch summary := summarizeEdits(r); {
	case summary != "":
		console.Printf("Duties: %s.\n", summary)
	case r.Err() == nil && r.DryRun:
		console.Printf("Duties: no tag or partition would change.\n")
	case r.Err() == nil:
		console.Printf("Duties: no tag or partition was changed.\n")
	}
}

func partitionLabel(partition string) string {
	if partition == "" {
		return "the whole table"
	}
	return ui.Name(partition)
}

// taskLabel says where a task's files are.
func taskLabel(task compaction.TaskReport) string {
	switch {
	case task.Bucket == compaction.BucketTask{}:
		return partitionLabel(task.Partition)
	case task.Partition == "":
		return paimon.BucketDir(task.Bucket.Number)
	}
	return ui.Name(task.Partition + "/" + paimon.BucketDir(task.Bucket.Number))
}

func printPlan(console *ui.Console, t compaction.TableReport) {
	if len(t.Tasks) == 0 {
		return
	}
	shown := t.Tasks[:min(len(t.Tasks), shownTasks)]
	plan := ui.Table{Header: []string{"  PARTITION", "FILES", "SIZE"}, TextColumns: 1}
	for _, task := range shown {
		plan.Add("  "+taskLabel(task), human.Count(task.Inputs.Files), human.Bytes(task.Inputs.Bytes))
	}
	console.Printf("\nTasks for %s%s:\n%s", ui.Name(t.Name), firstOf(len(shown), int64(len(t.Tasks))), plan.String())
}

func printCompactedTables(console *ui.Console, r compact.Result) {
	table := ui.Table{Header: []string{"TABLE", "STATUS", "TASKS", "FILES BEFORE", "SIZE BEFORE", "FILES AFTER", "SIZE AFTER"}, TextColumns: 2}
	if r.DryRun {
		table.Header = []string{"TABLE", "STATUS", "TASKS", "FILES", "SIZE"}
	}
	row := func(name string, status compaction.Status, tasks int, before, after compaction.Sizes) {
		cells := []string{ui.Name(name), statusWord(status, r.DryRun), human.Count(int64(tasks)),
			human.Count(before.Files), human.Bytes(before.Bytes), human.Count(after.Files), human.Bytes(after.Bytes)}
		if status != compaction.Done && before.Files == 0 {
			cells = append(cells[:2], slices.Repeat([]string{"-"}, len(cells)-2)...)
		}
		table.Add(cells[:len(table.Header)]...)
	}
	for _, t := range r.Tables {
		row(t.Name, t.Status, len(t.Tasks), t.Before, t.After)
	}
	if len(r.Tables) > 1 {
		row("total", "", r.PlannedTasks, r.Before, r.After)
	}
	console.Printf("%s", table.String())
}

func printHistogram(console *ui.Console, r compact.Result) {
	tallest := max(slices.Max(r.Before.Histogram[:]), slices.Max(r.After.Histogram[:]))
	if tallest == 0 {
		return
	}
	digits := len(human.Count(tallest))
	bar := func(files int64) string {
		return fmt.Sprintf("%*s %s", digits, human.Count(files), strings.Repeat("#", int((max(files, 0)*barWidth+tallest-1)/tallest)))
	}
	table := ui.Table{Header: []string{"FILE SIZE", "BEFORE", "AFTER"}, TextColumns: 3}
	if r.DryRun {
		table.Header = []string{"FILE SIZE", "FILES"}
	}
	limits := compaction.ClassLimits()
	for class := range compaction.SizeClasses {
		label := "larger"
		if class < len(limits) {
			label = "under " + strings.Replace(human.Bytes(limits[class]), ".0", "", 1)
		}
		table.Add([]string{label, bar(r.Before.Histogram[class]), bar(r.After.Histogram[class])}[:len(table.Header)]...)
	}
	console.Printf("\n%s", table.String())
}

func printCompactionRemarks(console *ui.Console, tables []compaction.TableReport) {
	separator := "\n"
	for _, t := range tables {
		for _, remark := range compactionRemarks(t) {
			console.Printf("%s%s: %s\n", separator, ui.Name(t.Name), ui.Message(remark))
			separator = ""
		}
	}
}

func compactionRemarks(t compaction.TableReport) (remarks []string) {
	if t.Reason != "" {
		remarks = append(remarks, string(t.Status)+": "+t.Reason)
	}
	incomplete := slices.DeleteFunc(slices.Clone(t.Tasks), func(task compaction.TaskReport) bool { return task.Reason == "" })
	for _, task := range incomplete[:min(len(incomplete), shownTasks)] {
		remarks = append(remarks, fmt.Sprintf("%s: a task of %s in %s: %s", task.Status, human.Plural(task.Inputs.Files, "file"), taskLabel(task), task.Reason))
	}
	if more := len(incomplete) - shownTasks; more > 0 {
		remarks = append(remarks, human.Plural(int64(more), "more task")+" did not commit; --output json lists them")
	}
	if t.MergesManifests && len(t.Snapshots) > 0 {
		remarks = append(remarks, fmt.Sprintf("no data file needed merging; merged its manifests in snapshot %d", t.Snapshots[0]))
	} else if t.MergesManifests {
		remarks = append(remarks, "no data file needs merging, but its manifests do, since its writers leave that to compaction")
	}
	noun := "small file"
	if t.Buckets != nil {
		noun = "file"
	}
	for _, left := range t.Left {
		remarks = append(remarks, fmt.Sprintf("left %s (%s): %s", human.Plural(left.Files, noun), human.Bytes(left.Bytes), left.Reason))
	}
	return append(remarks, t.Notes...)
}
