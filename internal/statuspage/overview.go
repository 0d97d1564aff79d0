package statuspage

import (
	"fmt"
	"html/template"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/upkeep"
)

var functions = template.FuncMap{
	"count":  human.Count,
	"plural": human.Plural,
	"bytes":  size,
	"name":   human.Printable,
	"text":   func(text string) string { return human.Printable(store.Redact(text)) },
	"job":    jobName,
	"policy": policy,
	"css":    func() template.CSS { return template.CSS(pageCSS) },
	"js":     func() template.JS { return template.JS(pageJS) },
}

// The kinds of page.
const (
	overviewView = "overview"
	tableView    = "table"
	missingView  = "missing"
)

// attentionShown is how many tables the first screen names.
const attentionShown = 3

// page is what the template is given.
type page struct {
	upkeep.Report
	View   string
	Served bool
	// Rows are the tables of an overview, or the one table of its page.
	Rows []table
	// Wanted is the name that a table's page was asked for.
	Wanted string
}

func newOverview(report upkeep.Report, served bool) *page {
	p := &page{Report: report, View: overviewView, Served: served, Rows: make([]table, len(report.Tables))}
	for i := range report.Tables {
		p.Rows[i] = table{&report.Tables[i], p, i}
	}
	return p
}

func newTablePage(report upkeep.Report, name string) *page {
	p := &page{Report: report, View: missingView, Served: true, Wanted: name}
	if i := slices.IndexFunc(report.Tables, func(t upkeep.Table) bool { return t.Name == name }); i >= 0 {
		p.View, p.Rows = tableView, []table{{&report.Tables[i], p, i}}
	}
	return p
}

// verdict answers "is anything wrong?".
type verdict struct {
	// Tone is the state whose colour it has.
	Tone     upkeep.State
	Headline string
	// Named are the first tables that need attention, and More counts the rest.
	Named []table
	More  int64
	// Unchecked counts the other tables in which no check has looked for damage.
	Unchecked int64
}

func (p *page) Verdict() verdict {
	v := verdict{Tone: upkeep.Blocked}
	var attention, maintained int64
	for _, t := range p.Rows {
		if t.State != upkeep.Skipped {
			maintained++
		}
		if !t.State.NeedsAttention() {
			if t.State != upkeep.Skipped && t.Space == nil {
				v.Unchecked++
			}
			continue
		}
		if t.State != upkeep.Blocked {
			v.Tone = upkeep.Failing
		}
		if attention++; attention <= attentionShown {
			v.Named = append(v.Named, t)
		} else {
			v.More++
		}
	}
	switch {
	case p.Problem != "":
		v.Tone, v.Headline = upkeep.Failing, "The tables could not be listed"
	case attention == 1:
		v.Headline = "1 table needs attention"
	case attention > 1:
		v.Headline = human.Count(attention) + " tables need attention"
	case len(p.Rows) == 0 && p.Watching:
		v.Tone, v.Headline = upkeep.Skipped, "No tables found yet"
	case len(p.Rows) == 0:
		v.Tone, v.Headline = upkeep.Skipped, "No tables found"
	case maintained == 0:
		v.Tone, v.Headline = upkeep.Skipped, "Every table is skipped"
	case v.Unchecked > 0:
		v.Tone, v.Headline = upkeep.Waiting, "Nothing needs attention so far"
	default:
		v.Tone, v.Headline = upkeep.Healthy, "Nothing needs attention"
	}
	return v
}

type stateCount struct {
	State  upkeep.State
	Tables int64
}

// States counts the tables of each state that has any.
func (p *page) States() (counts []stateCount) {
	tables := map[upkeep.State]int64{}
	for _, t := range p.Tables {
		tables[t.State]++
	}
	for _, state := range upkeep.States() {
		if tables[state] > 0 {
			counts = append(counts, stateCount{state, tables[state]})
		}
	}
	return counts
}

func (p *page) Figures() savings { return figures(p.Work, p.DryRun) }

// Storage adds up the tables that have been checked, and is nil if none has.
func (p *page) Storage() *storage {
	var sum upkeep.Space
	var checked int64
	for _, t := range p.Tables {
		if t.Space != nil {
			checked++
			sum.Live.Add(t.Space.Live)
			sum.History.Add(t.Space.History)
			sum.Orphans.Add(t.Space.Orphans)
			sum.Other.Add(t.Space.Other)
		}
	}
	if checked == 0 {
		return nil
	}
	return newStorage(sum, fmt.Sprintf("in %s of %s, each as of its last check", human.Count(checked), human.Plural(int64(len(p.Tables)), "table")))
}

// Clock writes a time in the report's zone. Times are never relative, since the page may be read
// days later.
func (p *page) Clock(t time.Time) string {
	t = t.In(p.Time.Location())
	if t.Year() != p.Time.Year() {
		return t.Format("2 Jan 2006 15:04")
	}
	return t.Format("2 Jan 15:04")
}

// Stamp says when the report was made.
func (p *page) Stamp() string { return p.Time.Format("2 Jan 2006 15:04:05 MST") }
