package statuspage

import (
	"fmt"
	"strings"

	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/upkeep"
)

// figure is one of the large numbers that answer "what did we save?".
type figure struct{ Label, Value, Detail string }

// savings is four large numbers, and a sentence on the rest of the work.
type savings struct {
	Large []figure
	Also  string
}

func figures(w upkeep.Work, dryRun bool) savings {
	space := figure{"Space freed", size(w.FreedBytes - w.WrittenBytes), ""}
	if w.WrittenBytes > w.FreedBytes {
		space = figure{"Space added", size(w.WrittenBytes - w.FreedBytes), "until the merged files expire"}
	} else if w.WrittenBytes > 0 {
		space.Detail = "net of " + size(w.WrittenBytes) + " written"
	}
	merged := figure{"Files merged", human.Count(w.MergedFiles), ""}
	if w.WrittenFiles > 0 {
		merged.Detail = "into " + human.Plural(w.WrittenFiles, "file")
	}
	expired := figure{"Snapshots expired", human.Count(w.ExpiredSnapshots), ""}
	orphans := figure{"Orphans removed", human.Count(w.OrphanFiles), ""}
	if dryRun {
		// What merging would write is not known until it is done, so there is no net figure.
		space = figure{"Would free", size(w.FreedBytes), ""}
		if w.MergedFiles > 0 {
			space.Detail = "or more, less what merging writes"
		}
		merged = figure{"Files to merge", human.Count(w.MergedFiles), ""}
		expired.Label, orphans.Label = "Snapshots to expire", "Orphans to remove"
	}
	rest := upkeep.Work{CreatedTags: w.CreatedTags, DeletedTags: w.DeletedTags, DroppedPartitions: w.DroppedPartitions}
	return savings{[]figure{space, merged, expired, orphans}, DescribeWork(rest, dryRun)}
}

// DescribeWork lists work in words, and is empty if there was none.
func DescribeWork(w upkeep.Work, dryRun bool) string {
	merged := human.Plural(w.MergedFiles, "file")
	if w.WrittenFiles > 0 && !dryRun {
		merged += " into " + human.Count(w.WrittenFiles)
	}
	var parts []string
	add := func(n int64, do, did, object string) {
		if dryRun {
			did = do
		}
		if n > 0 {
			parts = append(parts, did+" "+object)
		}
	}
	add(w.MergedFiles, "merge", "merged", merged)
	add(w.CreatedTags, "create", "created", human.Plural(w.CreatedTags, "tag"))
	add(w.DeletedTags, "delete", "deleted", human.Plural(w.DeletedTags, "tag"))
	add(w.DroppedPartitions, "drop", "dropped", human.Plural(w.DroppedPartitions, "partition"))
	add(w.ExpiredSnapshots, "expire", "expired", human.Plural(w.ExpiredSnapshots, "snapshot"))
	add(w.OrphanFiles, "remove", "removed", human.Plural(w.OrphanFiles, "orphan file"))
	add(w.FreedBytes, "free", "freed", size(w.FreedBytes))
	if len(parts) == 0 {
		add(w.Commits, "make", "made", human.Plural(w.Commits, "commit"))
	}
	text := strings.Join(parts, ", ")
	if dryRun && text != "" {
		return "Would " + text
	}
	return capitalize(text)
}

// storage is stored bytes, split by why they are there.
type storage struct {
	Bytes int64
	When  string
	Parts []part
}

type part struct {
	health.Amount
	Class, Label string
	// Start and Width place it in the bar.
	Start, Width string
}

func newStorage(space upkeep.Space, when string) *storage {
	s := &storage{When: when, Parts: []part{
		{Amount: space.Live, Class: "live", Label: "Live"},
		{Amount: space.History, Class: "history", Label: "History"},
		{Amount: space.Orphans, Class: "orphans", Label: "Orphans"},
		{Amount: space.Other, Class: "other", Label: "Other"},
	}}
	for _, p := range s.Parts {
		s.Bytes += p.Bytes
	}
	var start int64
	for i, p := range s.Parts {
		s.Parts[i].Start, s.Parts[i].Width = percent(start, s.Bytes), percent(p.Bytes, s.Bytes)
		start += p.Bytes
	}
	return s
}

// percent is a length in a bar. A part that is there at all is wide enough to see.
func percent(part, whole int64) string {
	if part <= 0 || whole <= 0 {
		return "0"
	}
	return fmt.Sprintf("%.1f%%", max(0.5, 100*float64(part)/float64(whole)))
}

func size(bytes int64) string {
	if bytes < 0 {
		return "−" + human.Bytes(-bytes)
	}
	return human.Bytes(bytes)
}

// capitalize is for our own words, which are ASCII.
func capitalize(text string) string {
	first := min(1, len(text))
	return strings.ToUpper(text[:first]) + text[first:]
}
