package statuspage

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/upkeep"
)

// table is a row of the overview, or a table's own page.
type table struct {
	*upkeep.Table
	Page  *page
	Index int
}

// Link leads to the table's page. A name goes in the query, since a path cannot hold "." or "..".
func (t table) Link() string {
	if t.Page.Served {
		return "?table=" + url.QueryEscape(t.Name)
	}
	return fmt.Sprintf("#table-%d", t.Index)
}

// Rank orders the states, the worst first.
func (t table) Rank() int { return slices.Index(upkeep.States(), t.State) }

// Freed is the net change in storage, and negative while merged files have yet to expire.
func (t table) Freed() int64 {
	if t.Page.DryRun {
		return t.Work.FreedBytes
	}
	return t.Work.FreedBytes - t.Work.WrittenBytes
}

// Now is the live data files, or nil if they have not been counted.
func (t table) Now() *compaction.Sizes {
	if t.After == nil || t.Page.DryRun {
		return t.Before
	}
	return t.After
}

// Changed reports whether there are live data files from before and after the work, which differ.
func (t table) Changed() bool {
	return !t.Page.DryRun && t.Before != nil && t.After != nil && *t.Before != *t.After
}

func (t table) Figures() savings { return figures(t.Work, t.Page.DryRun) }

func (t table) Storage() *storage {
	if t.Space == nil {
		return nil
	}
	return newStorage(*t.Space, "as of the check on "+t.Page.Clock(t.Space.Checked))
}

// sizeClass is a line of the histogram of file sizes.
type sizeClass struct {
	Label string
	// Bars are before and now, or only now.
	Bars []bar
}

// bar is as wide as its share of the files, so that a few large files show beside many small ones.
type bar struct {
	Files int64
	Width string
	Past  bool
}

func (t table) SizeClasses() (classes []sizeClass) {
	series := []*compaction.Sizes{t.Now()}
	if t.Changed() {
		series = []*compaction.Sizes{t.Before, t.After}
	}
	limits := compaction.ClassLimits()
	for i := range compaction.SizeClasses {
		class := sizeClass{Label: "larger"}
		if i < len(limits) {
			class.Label = "under " + strings.Replace(human.Bytes(limits[i]), ".0", "", 1)
		}
		for n, sizes := range series {
			files := sizes.Histogram[i]
			class.Bars = append(class.Bars, bar{files, percent(files, sizes.Files), n < len(series)-1})
		}
		classes = append(classes, class)
	}
	return classes
}

// Took says how long a run lasted.
func (table) Took(run upkeep.Run) string {
	took := run.Ended.Sub(run.Started)
	switch {
	case run.Ended.IsZero():
		return "running"
	case took < time.Second:
		return fmt.Sprintf("%dms", took.Milliseconds())
	}
	return human.Age(took)
}

// Outcome says what a run did, which one that failed may also have.
func (t table) Outcome(run upkeep.Run) string {
	if text := DescribeWork(run.Work, t.Page.DryRun); text != "" || run.Error != "" || run.Ended.IsZero() {
		return text
	}
	if run.Job == upkeep.Check {
		return "Checked"
	}
	return "Nothing to do"
}

func jobName(job upkeep.Job) string { return capitalize(strings.ReplaceAll(string(job), "_", " ")) }
