package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/pipelines/healthcheck"
)

// These bound the text. The JSON output has everything.
const (
	shownProblems   = 200
	shownPartitions = 10
	shownPerHolder  = 10
	shownAdvice     = 20
	chartWidth      = 30
)

func printCheck(console *ui.Console, r healthcheck.Result, hasCatalogConf bool) {
	if len(r.Tables) > 1 {
		printTotals(console, r)
		printRanking(console, r)
	}
	for _, t := range r.Tables {
		if len(r.Tables) == 1 && t.Reason == "" || len(t.Problems)+len(t.Files)+len(t.Notes) > 0 {
			if len(r.Tables) > 1 {
				console.Printf("\n")
			}
			printVerdict(console, t)
		}
		printLiveFiles(console, t)
		if len(r.Tables) == 1 || t.Gains.DueBuckets > 0 {
			printBuckets(console, t.FullName(), t.Buckets)
		}
	}
	if len(r.Tables) == 1 {
		printSmallFiles(console, r.Tables[0])
		printShares(console, r.Tables[0].Shares)
	} else {
		printShares(console, sumShares(r.Tables))
	}
	held := printHolds(console, r.Tables, hasCatalogConf)
	if len(r.Advice) == 0 && !held && r.Status == health.Whole && r.Tables[0].Shares != nil {
		console.Printf("\nNo orphan removal, compaction or expiry of snapshots is advised. For all that is due, such as tags and partitions, run maintain with --dry_run.\n")
	}
	printAdvice(console, r.CombinedAdvice, hasCatalogConf)
	for _, t := range r.Tables {
		printWayBack(console, t, hasCatalogConf)
	}
}

// printTotals is the verdict on several tables.
func printTotals(console *ui.Console, r healthcheck.Result) {
	var counts []string
	for _, status := range []health.Status{health.Damaged, health.Failed, health.Unverified, health.Whole, health.Skipped} {
		if n := r.Totals.Tables[status]; n > 0 {
			counts = append(counts, human.Count(n)+" "+string(status))
		}
	}
	verdict := map[health.Status]string{
		health.Damaged: "There is damage", health.Failed: "Not every table could be checked", health.Unverified: "No damage was found, but some files were out of reach",
		health.Whole: "No table is damaged", health.Skipped: "No folder is a table with snapshots",
	}[r.Status]
	console.Printf("%s: %s.\n", verdict, strings.Join(counts, ", "))
	if t := r.Totals; t.Stored.Files > 0 {
		console.Printf("They store %s, of which %s are live data. Expiry and orphan removal would free %s, and compaction would merge %s.\n",
			human.Bytes(t.Stored.Bytes), human.Bytes(t.Live.Bytes), human.Bytes(t.Gains.Bytes()), human.Plural(t.Gains.MergeableFiles, "file"))
		if t.Held.Bytes > 0 {
			console.Printf("Consumers, writers, tags or branches hold %s (%s); see below.\n", human.Bytes(t.Held.Bytes), percent(t.Held.Bytes, t.Stored.Bytes))
		}
	}
	console.Printf("\n")
}

func percent(part, whole int64) string {
	return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(max(whole, 1)))
}

func printRanking(console *ui.Console, r healthcheck.Result) {
	table := ui.Table{Header: []string{"TABLE", "STATUS", "STORED", "LIVE", "ORPHANS", "EXPIRABLE", "CAN FREE", "FILES TO MERGE"}, TextColumns: 2}
	row := func(name string, status health.Status, stored, live health.Amount, gains health.Gains) {
		table.Add(name, string(status), human.Bytes(stored.Bytes), human.Bytes(live.Bytes),
			human.Bytes(gains.Orphans.Bytes), human.Bytes(gains.Expiry.Bytes), human.Bytes(gains.Bytes()), human.Count(gains.MergeableFiles))
	}
	for _, t := range r.Tables {
		row(ui.Name(t.FullName()), t.Status, t.Stored, t.Live, t.Gains)
	}
	row("total", "", r.Totals.Stored, r.Totals.Live, r.Totals.Gains)
	console.Printf("%s", table.String())
	for _, t := range r.Tables {
		if t.Status == health.Skipped {
			console.Printf("%s: skipped: %s\n", ui.Name(t.FullName()), ui.Message(t.Reason))
		}
	}
}

func printVerdict(console *ui.Console, t health.Report) {
	console.Printf("%s is %s.", ui.Name(t.FullName()), t.Status)
	if t.Shares != nil {
		console.Printf(" Snapshots, tags and changelogs checked: %s.", human.Count(t.Roots))
	}
	if t.Head.Kind != "" {
		console.Printf("\nAt %s, committed %s, it has %s (%s).", t.Head, ui.Instant(t.HeadTime), human.Plural(t.Live.Files, "live data file"), human.Bytes(t.Live.Bytes))
	}
	console.Printf("\n")
	for _, note := range t.Notes {
		console.Printf("Note: %s\n", ui.Message(note))
	}
	shown := t.Problems[:min(len(t.Problems), shownProblems)]
	if len(shown) > 0 {
		console.Printf("\nProblems%s:\n", firstOf(len(shown), int64(len(t.Problems))+t.UnlistedProblems))
	}
	for _, p := range shown {
		about := p.Kind
		if p.NeededBy.Kind != "" {
			about += " of " + p.NeededBy.String()
		}
		if p.Detail != "" {
			about += ": " + ui.Message(p.Detail)
		}
		console.Printf("  %-11s  %s (%s)\n", strings.ReplaceAll(string(p.Fault), "_", " "), ui.Name(p.Path), about)
	}
	if t.UnlistedProblems > 0 {
		console.Printf("  To get %s of them, add --output json.\n", human.Count(int64(len(t.Problems))))
	} else if len(shown) < len(t.Problems) {
		console.Printf("  To get them all, add --output json.\n")
	}
}

func printLiveFiles(console *ui.Console, t health.Report) {
	if len(t.Files) == 0 {
		return
	}
	table := ui.Table{Header: []string{"LIVE FILE", "ROWS", "SIZE"}, TextColumns: 1}
	for _, f := range t.Files {
		table.Add(ui.Name(f.Path), human.Count(f.Rows), human.Bytes(f.Bytes))
	}
	console.Printf("\n%s", table.String())
}

func printSmallFiles(console *ui.Console, t health.Report) {
	shown := t.Partitions[:min(len(t.Partitions), shownPartitions)]
	if len(shown) == 0 {
		return
	}
	table := ui.Table{Header: []string{"  PARTITION", "FILES", "SMALL", "AVERAGE SMALL", "TO MERGE"}, TextColumns: 1}
	for _, p := range shown {
		table.Add("  "+partitionLabel(p.Name), human.Count(p.Files), human.Count(p.Small.Files), human.Bytes(p.Small.Bytes/p.Small.Files), human.Count(p.Mergeable))
	}
	console.Printf("\nFiles under %s, by partition%s:\n%s", human.Bytes(t.SmallBytes), firstOf(len(shown), int64(len(t.Partitions))), table.String())
}

var holderLabels = map[health.Holder]string{
	health.NewestSnapshot: "newest snapshot", health.OlderSnapshots: "older snapshots", health.Changelogs: "long-lived changelogs",
	health.HeldByTag: "tags", health.HeldByBranch: "branches", health.HeldByConsumer: "consumers", health.HeldByIceberg: "Iceberg snapshots",
	health.Superseded: "superseded files", health.Orphans: "orphans", health.RecentOrphans: "orphans under a day old",
	health.Undecided: "possible orphans", health.ManagedBlobs: "managed blobs", health.Unrecognized: "unrecognised files",
	health.Bookkeeping: "schemas and hints",
}

// sumShares adds up the tables' shares by holder, whatever their names.
func sumShares(tables []health.Report) (sums []health.Share) {
	for _, holder := range health.Holders() {
		sum, seen := health.Share{Holder: holder}, false
		for _, t := range tables {
			for _, share := range t.Shares {
				if share.Holder == holder {
					sum.Add(share.Amount)
					seen = true
				}
			}
		}
		if seen {
			sums = append(sums, sum)
		}
	}
	return sums
}

// foldShares keeps the largest of a table's many tags, and joins the rest under no name.
func foldShares(shares []health.Share) (folded []health.Share) {
	for _, holder := range health.Holders() {
		alike := slices.DeleteFunc(slices.Clone(shares), func(s health.Share) bool { return s.Holder != holder })
		if len(alike) > shownPerHolder+1 {
			slices.SortStableFunc(alike, func(a, b health.Share) int { return cmp.Compare(b.Bytes, a.Bytes) })
			rest := health.Share{Holder: holder}
			for _, share := range alike[shownPerHolder:] {
				rest.Add(share.Amount)
			}
			alike = append(alike[:shownPerHolder], rest)
		}
		folded = append(folded, alike...)
	}
	return folded
}

func printShares(console *ui.Console, shares []health.Share) {
	if shares = foldShares(shares); len(shares) == 0 {
		return
	}
	var total health.Amount
	longest := int64(1)
	for _, share := range shares {
		total.Add(share.Amount)
		longest = max(longest, share.Bytes)
	}
	table := ui.Table{Header: []string{"  KEPT AS", "", "SIZE", "SHARE", "FILES"}, TextColumns: 2}
	for i, share := range shares {
		label := holderLabels[share.Holder]
		if share.Name != "" {
			label = string(share.Holder) + " " + ui.Name(share.Name)
		} else if i > 0 && shares[i-1].Holder == share.Holder {
			label = "other " + label
		}
		table.Add("  "+label, strings.Repeat("#", int((share.Bytes*chartWidth+longest-1)/longest)),
			human.Bytes(share.Bytes), percent(share.Bytes, total.Bytes), human.Count(share.Files))
	}
	table.Add("  total", "", human.Bytes(total.Bytes), "", human.Count(total.Files))
	console.Printf("\nWhere the bytes are:\n%s", table.String())
}

func printAdvice(console *ui.Console, advice []healthcheck.Advice, hasCatalogConf bool) {
	shown := advice[:min(len(advice), shownAdvice)]
	if len(shown) == 0 {
		return
	}
	console.Printf("\nWorth running%s%s:\n", sameCatalogConf(hasCatalogConf), firstOf(len(shown), int64(len(advice))))
	for _, a := range shown {
		if a.Bytes > 0 {
			a.Why += "; frees " + human.Bytes(a.Bytes)
		}
		console.Printf("  # %s\n  %s\n", a.Why, commandLine(a.Args))
	}
}

func sameCatalogConf(hasCatalogConf bool) string {
	if hasCatalogConf {
		return ", with the same --catalog_conf"
	}
	return ""
}

func commandLine(args []string) string {
	words := []string{"dredge"}
	for _, arg := range args {
		words = append(words, shellWord(arg))
	}
	return strings.Join(words, " ")
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes a user's text so that pasting it into a shell runs nothing.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(ui.Message(text), "'", `'\''`) + "'"
}
