package healthcheck

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/health"
)

const maintain = "maintain"

// adviceGroup is the advice that one command can stand for.
type adviceGroup struct {
	advice []Advice
	tables []health.Report
}

// combine replaces two or more pieces of advice with one command wherever it can. With
// no rule to ask for more, maintain removes the orphans of every table, but compacts and
// expires only those that are left to dredge.
func combine(config Config, reports []health.Report) []Advice {
	combined, groups := []Advice{}, map[string]adviceGroup{}
	// expire_snapshots has no flag for either.
	narrowed := config.Tables.IncludingDatabases+config.Tables.IncludingTables != ""
	for _, r := range reports {
		for _, a := range advise(config, r) {
			// Unless it is named, a table with buckets whose writers may compact it is skipped.
			mustBeNamed := a.Args[0] == "compact" && (r.Gains.DueBuckets > 0 || r.Bucketed) && !r.LeftToDredge
			if r.Status == health.Damaged || narrowed || mustBeNamed {
				combined = append(combined, a)
				continue
			}
			command := a.Args[0]
			if r.LeftToDredge || command == "remove_orphan_files" {
				command = maintain
			}
			group := groups[command]
			if n := len(group.tables); n == 0 || group.tables[n-1].Path != r.Path {
				group.tables = append(group.tables, r)
			}
			group.advice = append(group.advice, a)
			groups[command] = group
		}
	}
	for _, command := range []string{maintain, "compact", "expire_snapshots"} {
		if group := groups[command]; len(group.advice) < 2 {
			combined = append(combined, group.advice...)
		} else {
			combined = append(combined, group.as(wideCommand(config, reports, command, group.tables)))
		}
	}
	return combined
}

func (g adviceGroup) as(args []string) Advice {
	one, tables := Advice{Args: args}, map[string]int{}
	for _, a := range g.advice {
		one.Bytes += a.Bytes
		tables[a.Args[0]]++
	}
	var whys []string
	for _, work := range [][2]string{{"compact", "files to merge"}, {"expire_snapshots", "history past its retention"}, {"remove_orphan_files", "orphan files"}} {
		if n := tables[work[0]]; n > 0 {
			whys = append(whys, fmt.Sprintf("%s in %s", work[1], human.Plural(int64(n), "table")))
		}
	}
	if one.Why = strings.Join(whys, ", "); args[0] == maintain {
		one.Why += ", and whatever else is due"
	} else {
		one.Why += ", which maintain leaves to other jobs unless a rule asks"
	}
	if tables["compact"] > 0 && !store.TraitsOf(g.tables[0].Path).AtomicRename {
		one.Why += field.Text("; to compact on an object store it needs {Guard.Kind}")
	}
	if len(g.tables) == 1 {
		one.Table = g.tables[0].FullName()
	}
	return one
}

// patternOf matches the names of some tables, and no others.
func patternOf(tables []health.Report) string {
	names := make([]string, len(tables))
	for i, r := range tables {
		// A bare comma is taken for a mistaken list.
		names[i] = strings.ReplaceAll(regexp.QuoteMeta(r.FullName()), ",", `\,`)
	}
	slices.Sort(names)
	return strings.Join(names, "|")
}
