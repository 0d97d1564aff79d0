package catalog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/pattern"
	"github.com/lakedredge/dredge/io/store"
)

// Selection names tables: one by Path, or those of a Warehouse.
type Selection struct {
	// Path is the URI of a table that is kept outside any warehouse.
	Path string
	// Warehouse is a URI, or a REST catalog's name for it. It needs either Database or AllDatabases.
	Warehouse    string
	Database     string
	AllDatabases bool
	// Table is one table of Database. Empty or "*" means all.
	Table string
	// IncludingDatabases must match a whole database name, and the other two a
	// whole "database.table". They are regular expressions, and excluding wins.
	IncludingDatabases, IncludingTables, ExcludingTables string
	// Settings are Paimon's catalog options, such as metastore. A value may be a
	// reference, as in [store.Config].
	Settings map[string]string
}

// MarshalJSON writes references in place of secrets, so a DoFn may hold a Selection.
func (s Selection) MarshalJSON() ([]byte, error) {
	type plain Selection
	config, err := store.NewConfig(s.Settings)
	if err != nil {
		return nil, err
	}
	s.Settings = config.Settings
	return json.Marshal(plain(s))
}

// NamesOneTable reports whether the selection asks for a single table by name.
func (s Selection) NamesOneTable() bool {
	return s.Path != "" || s.Table != "" && s.Table != "*"
}

// Location returns the Path or the Warehouse, or "" if that is only a name.
func (s Selection) Location() string {
	if isREST(s.Settings) {
		return s.Path
	}
	return s.Path + s.Warehouse
}

// Validate returns the first fault that shows without any connection, or nil.
func (s Selection) Validate() error {
	switch {
	case s.Path != "" && (s.Warehouse != "" || s.Database != "" || s.Table != "" || s.AllDatabases):
		return field.Error("{Path} names a table by itself; leave out {Warehouse}, {Database}, {Table} and {AllDatabases}")
	case s.Path == "" && s.Warehouse == "":
		return field.Error("say where the tables are: {Warehouse} with {Database} or {AllDatabases}, or {Path} for one table")
	case s.AllDatabases && (s.Database != "" || s.Table != ""):
		return field.Error("{AllDatabases} cannot be combined with {Database} or {Table}")
	case s.Warehouse != "" && s.Database == "" && !s.AllDatabases:
		return field.Error("{Warehouse} needs {Database}, or {AllDatabases}")
	}
	if _, err := store.Canonical(s.Location()); err != nil && s.Location() != "" {
		return err
	}
	if s.Database != "" {
		if err := errors.Join(checkName("database", s.Database), checkName("table", cmp.Or(s.Table, "*"))); err != nil {
			return err
		}
	}
	if CheckMetastore(s.Settings) == nil { // Finding the tables reports an unknown one.
		c, err := Open(Config{Settings: s.Options()})
		if err != nil {
			return err
		}
		c.Close()
	}
	if _, err := s.patterns(); err != nil || s.Path != "" {
		return err
	}
	return checkExclusion(s.ExcludingTables)
}

// notLiteral matches the parts of a pattern in which a comma is no separator.
var notLiteral = regexp.MustCompile(`\\.|\{[\d,]*\}|\[[^]]*\]`)

// checkExclusion catches the slips that would exclude nothing, and so widen a job.
func checkExclusion(pattern string) error {
	switch {
	case strings.Contains(notLiteral.ReplaceAllString(pattern, ""), ","):
		return field.Errorf("{ExcludingTables} is a regular expression, not a list: in %q, write | for each comma", pattern)
	case pattern != "" && !strings.ContainsAny(pattern, `.[\`):
		return field.Errorf("{ExcludingTables} %q can match no table: it must match the whole of database.table, as shop.orders does", pattern)
	}
	return nil
}

func checkName(kind, name string) error {
	if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\\\x00") {
		return fmt.Errorf("%q is not a %s name", name, kind)
	}
	return nil
}

// Options returns the Settings, with the Warehouse among them as Paimon has it.
func (s Selection) Options() map[string]string {
	options := map[string]string{}
	maps.Copy(options, s.Settings)
	if s.Warehouse != "" {
		options[warehouseKey] = s.Warehouse
	}
	return options
}

// Uses reports whether one of the Settings means anything to the catalog that they
// choose. If that catalog refuses the Settings, any may be the cause.
func (s Selection) Uses(key string) bool {
	c, err := Open(Config{Settings: s.Options()})
	if err != nil {
		return key == metastoreKey || key == warehouseKey || CheckMetastore(s.Settings) == nil
	}
	defer c.Close()
	_, locks := c.(Locker)
	return key == metastoreKey || key == warehouseKey || locks && (key == "lock.enabled" || key == "lock.type") || c.Uses(key)
}

type patterns struct{ databases, including, excluding *pattern.Pattern }

func (s Selection) patterns() (p patterns, err error) {
	var errs [3]error
	p.databases, errs[0] = pattern.Compile(field.Text("{IncludingDatabases}"), s.IncludingDatabases)
	p.including, errs[1] = pattern.Compile(field.Text("{IncludingTables}"), s.IncludingTables)
	p.excluding, errs[2] = pattern.Compile(field.Text("{ExcludingTables}"), s.ExcludingTables)
	return p, cmp.Or(errs[:]...)
}

func (p patterns) take(t Table) bool {
	return p.databases.Admits(t.Database) && p.including.Admits(t.String()) && !p.excluding.Matches(t.String())
}

// Choice is what a [Selection] comes to.
type Choice struct {
	// Tables are selected. LeftOut are those that only its patterns keep out, or that the
	// catalog has where no job can work on them. Both are in order of name.
	Tables, LeftOut []Table
	// Skipped are those that would be selected if a job could work on them, in order of name.
	Skipped []Skip
	// Incomplete, unless it is nil, says why a metastore may have tables that are in none of these.
	// It is also set beside an error.
	Incomplete error

	patterns patterns
	remarks  remarks
}

// Skip is a table that its catalog lists, and that no job can work on. Its Path may be
// empty, or lead nowhere. Its Name is "*" if it stands for a whole database.
type Skip struct {
	Table
	Reason string
}

// remarks are what one of our own catalogs has to say of a listing, beside its tables.
type remarks struct {
	warnings   []string
	leftOut    []Table
	skipped    []Skip
	incomplete error
	// ignoresCase is set if names in any case mean the same table.
	ignoresCase bool
	// again, unless it is nil, has the settings for later listings.
	again map[string]string
}

func (r remarks) warn() {
	for _, warning := range r.warnings {
		slog.Warn(warning)
	}
}

// Again returns the selection that was chosen from, for a job that lists its tables again
// or on its workers. If a Hive metastore gave this choice, it fails while that cannot be
// reached, and does not turn to the warehouse's folders.
func (c Choice) Again(sel Selection) Selection {
	if c.remarks.again != nil {
		sel.Settings = c.remarks.again
	}
	return sel
}

// Warn logs the catalog's warnings, each pattern or part of one that matches nothing, and
// a choice of no table.
func (c Choice) Warn() {
	c.remarks.warn()
	var databases, tables []string
	for _, t := range slices.Concat(c.Tables, c.LeftOut) {
		databases, tables = append(databases, t.Database), append(tables, t.String())
	}
	c.patterns.databases.WarnOfDatabases(databases)
	c.patterns.including.WarnOfTables(tables)
	c.patterns.excluding.WarnOfTables(tables)
	if len(c.Tables) == 0 {
		slog.Warn("no table is selected", "left_out_by_patterns", len(c.LeftOut))
	}
}
