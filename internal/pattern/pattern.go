// Package pattern is the regular expression by which every command includes or
// excludes databases and tables, on Paimon and on Fluss.
package pattern

import (
	"fmt"
	"log/slog"
	"regexp"
	"slices"
)

// Pattern matches whole names. The nil Pattern is one that was not given.
type Pattern struct {
	option, text string
	whole        *regexp.Regexp
	anyCase      *regexp.Regexp
}

// Compile reads the value of an option, which it names so in messages. It returns nil
// for an empty one.
func Compile(option, text string) (*Pattern, error) {
	if text == "" {
		return nil, nil
	}
	// Compiled alone first, so that "a)|(b" cannot escape the anchors.
	_, err := regexp.Compile(text)
	p := &Pattern{option: option, text: text}
	if err == nil {
		p.whole, err = anchored(text)
	}
	if err == nil {
		p.anyCase, err = anchored("(?i)" + text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s (Go syntax, which has no look-around): %w", option, err)
	}
	return p, nil
}

func anchored(text string) (*regexp.Regexp, error) { return regexp.Compile("^(?:" + text + ")$") }

// Matches is false for the nil Pattern.
func (p *Pattern) Matches(name string) bool { return p != nil && p.whole.MatchString(name) }

// MatchesInAnyCase is Matches for a name whose case means nothing.
func (p *Pattern) MatchesInAnyCase(name string) bool { return p != nil && p.anyCase.MatchString(name) }

// Admits is true for the nil Pattern.
func (p *Pattern) Admits(name string) bool { return p == nil || p.Matches(name) }

// WarnOfTables logs the pattern, or each of its alternatives, if it matches none of
// the names, which have the form "database.table".
func (p *Pattern) WarnOfTables(names []string) { p.warn("table's whole database.table", names) }

// WarnOfDatabases is [Pattern.WarnOfTables] for the names of databases.
func (p *Pattern) WarnOfDatabases(names []string) { p.warn("database's whole name", names) }

func (p *Pattern) warn(subject string, names []string) {
	if p == nil {
		return
	}
	if !slices.ContainsFunc(names, p.Matches) {
		slog.Warn(p.option+" matches no "+subject, "pattern", p.text)
		return
	}
	for _, part := range idleParts(p.text, names) {
		slog.Warn("a part of "+p.option+" matches nothing", "part", part)
	}
}

// Unmatched returns the pattern if it matches none of the names, and otherwise each of
// its alternatives that does not.
func (p *Pattern) Unmatched(names []string) []string {
	if p == nil {
		return nil
	} else if !slices.ContainsFunc(names, p.Matches) {
		return []string{p.text}
	}
	return idleParts(p.text, names)
}
