package main

import (
	"slices"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/model/compaction"
)

// shownBuckets bounds the buckets listed for one table; the JSON output has more.
const shownBuckets = 20

// printBuckets lists the buckets of a primary-key table, the worst first.
func printBuckets(console *ui.Console, name string, s *compaction.BucketSurvey) {
	if s == nil || s.Count == 0 {
		return
	}
	table := ui.Table{Header: []string{"  PARTITION", "BUCKET", "SORTED RUNS"}, TextColumns: 1}
	if s.HiddenRows > 0 {
		table.Header = append(table.Header, "HIDDEN ROWS")
	}
	if s.UnstreamedRows > 0 {
		table.Header = append(table.Header, "UNSTREAMED ROWS")
	}
	row := func(partition, bucket string, before compaction.Backlog, after *compaction.Backlog) {
		cells, was := []string{"  " + partition, bucket}, backlogCells(s, before)
		for i := range was {
			if after != nil {
				was[i] += " -> " + backlogCells(s, *after)[i]
			}
		}
		table.Add(slices.Concat(cells, was)...)
	}
	shown := s.Listed[:min(len(s.Listed), shownBuckets)]
	for _, b := range shown {
		row(partitionLabel(b.Partition), human.Count(int64(b.Number)), b.Backlog, b.After)
	}
	if s.Count > 1 {
		row("total", "", s.Backlog, s.After)
	}
	console.Printf("\nBuckets of %s%s:\n%s", ui.Name(name), firstOf(len(shown), s.Count), table.String())
	if s.HiddenRows > 0 {
		console.Printf("  Batch reads do not see hidden rows until they are compacted.\n")
	}
	if s.UnstreamedRows > 0 {
		console.Printf("  Streaming reads do not get unstreamed rows until they are compacted.\n")
	}
}

// backlogCells leaves out the counts that are zero in all of a table.
func backlogCells(s *compaction.BucketSurvey, b compaction.Backlog) []string {
	cells := []string{human.Count(b.SortedRuns)}
	if s.HiddenRows > 0 {
		cells = append(cells, human.Count(b.HiddenRows))
	}
	if s.UnstreamedRows > 0 {
		cells = append(cells, human.Count(b.UnstreamedRows))
	}
	return cells
}
