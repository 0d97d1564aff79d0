package main

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/quantity"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/runners"
)

// tableFlags say which Paimon tables a command works on.
type tableFlags struct {
	selection   catalog.Selection
	catalogConf []string
	// branch is set by resolve, from a table's name of the form t$branch_b.
	branch string
}

// addCatalog adds the flags that every Paimon command has.
func (f *tableFlags) addCatalog(flags *pflag.FlagSet) {
	flags.StringVar(&f.selection.Warehouse, "warehouse", "", "the warehouse: a path, or a file:, gs:, hdfs:, s3:, s3a: or oss: `URI`; for a REST catalog, its name")
	flags.StringArrayVar(&f.catalogConf, "catalog_conf", nil, "a catalog or storage option as `key=value`; repeatable")
	flags.StringVar(&f.selection.ExcludingTables, "excluding_tables", "", "skip the tables whose database.table matches this `regexp`")
}

// add adds those, and the flags that name a database or a table.
func (f *tableFlags) add(flags *pflag.FlagSet) {
	f.addCatalog(flags)
	flags.StringVar(&f.selection.Database, "database", "", "the database's `name`")
	flags.StringVar(&f.selection.Table, "table", "", "one table's `name`, or database.name in place of --database; by default, or with *, all of the database")
	boolFlag(flags, &f.selection.AllDatabases, "all_databases", "take every database")
	flags.StringVar(&f.selection.Path, "path", "", "the `URI` of one table that is kept outside a warehouse")
}

// addOne adds the flags of a command that reads one table.
func (f *tableFlags) addOne(flags *pflag.FlagSet) {
	borrowFlags(flags, f.add, "warehouse", "catalog_conf", "database", "table", "path")
	flags.Lookup("table").Usage = "the table's `name`, or database.name in place of --database"
}

// borrowFlags adds the named flags, out of all those that add defines.
func borrowFlags(flags *pflag.FlagSet, add func(*pflag.FlagSet), names ...string) {
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	add(all)
	for _, name := range names {
		flags.AddFlag(all.Lookup(name))
	}
}

// takeAllByDefault is for a command that needs no --all_databases to take the whole warehouse.
func (f *tableFlags) takeAllByDefault() {
	if f.selection.Database == "" && f.selection.Table == "" && f.selection.Path == "" {
		f.selection.AllDatabases = true
	}
}

// resolve returns the selection, and the storage settings among --catalog_conf.
func (f *tableFlags) resolve() (catalog.Selection, store.Config, error) {
	settings, err := parseSettings("catalog_conf", f.catalogConf)
	if err != nil {
		return catalog.Selection{}, store.Config{}, err
	}
	if err := catalog.CheckMetastore(settings); err != nil {
		return catalog.Selection{}, store.Config{}, err
	}
	selection := f.selection
	if name, branch, ok := strings.Cut(selection.Table, "$branch_"); ok && name != "" && branch != "" {
		selection.Table, f.branch = name, branch
	}
	selection.Database, selection.Table = splitTable(selection.Database, selection.Table)
	selection.Warehouse = cmp.Or(settings["warehouse"], selection.Warehouse)
	if f.selection.Warehouse != "" && f.selection.Warehouse != selection.Warehouse {
		slog.Warn("--catalog_conf warehouse replaces --warehouse, as in Paimon")
	}
	selection.Settings = settings
	if selection.Path != "" && selection.Warehouse != "" && selection.Location() == selection.Path {
		// The warehouse is a name, under which the catalog is asked about the path.
		settings["warehouse"], selection.Warehouse = selection.Warehouse, ""
	}
	config, err := store.NewConfig(settings)
	if err != nil {
		return selection, config, usage(err)
	}
	for _, key := range store.UnusedSettings(settings) {
		if !selection.Uses(key) {
			warnUnused("catalog_conf", key)
		}
	}
	return selection, config, usage(selection.Validate())
}

// splitTable reads --table db.t. With --database a dot is part of the table's own name.
// "db." stays as it is, since an unset shell variable must not choose the whole database.
func splitTable(database, table string) (string, string) {
	if before, after, _ := strings.Cut(table, "."); database == "" && before != "" && after != "" {
		return before, after
	}
	return database, table
}

// chooseBranch returns the branch that the table's name or any of the others gives. They must agree.
func (f *tableFlags) chooseBranch(others ...string) (string, error) {
	chosen := f.branch
	for _, other := range others {
		if chosen = cmp.Or(chosen, other); other != "" && other != chosen {
			return "", usagef("the branch is given as both %q and %q; give one", chosen, other)
		}
	}
	return chosen, nil
}

// resolveJob refuses a table option among the catalog's, if the job uses it, as the
// job would go on to delete what the option was meant to keep.
func resolveJob(tables *tableFlags, run *runFlags, uses func(option string) bool) (selection catalog.Selection, options runners.Options, err error) {
	settings, _ := parseSettings("catalog_conf", tables.catalogConf) // tables.resolve reports its faults
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if uses(key) {
			return selection, options, usagef("%s is a table option: give it with --table_conf, not --catalog_conf", key)
		}
	}
	selection, storage, err := tables.resolve()
	if err == nil {
		options, err = run.resolve(storage)
	}
	return selection, options, err
}

// optionFlags replace table options, in the forms of Paimon's procedures and of its actions.
type optionFlags struct{ lists, pairs []string }

func (f *optionFlags) add(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.lists, "options", nil, "replace table options, as `k1=v1,k2=v2`")
	flags.StringArrayVar(&f.pairs, "table_conf", nil, "replace one table option, as `key=value`; repeatable")
}

// resolve returns the options but for "branch", and sets branch to the one that is chosen.
func (f *optionFlags) resolve(tables *tableFlags, branch *string) (map[string]string, error) {
	pairs := slices.Clone(f.pairs)
	for _, list := range f.lists {
		pairs = append(pairs, strings.Split(list, ",")...)
	}
	options, err := parseSettings("options", pairs)
	if err == nil {
		*branch, err = tables.chooseBranch(*branch, options["branch"])
	}
	delete(options, "branch")
	return options, err
}

func guardFlag(flags *pflag.FlagSet, guard *commit.Guard) {
	flags.StringVar(&guard.Kind, "commit_guard", "", "needed on an object store, unless the catalog locks; the `guard` conditional says that no other writer overwrites snapshots")
}

func warnUnused(flag, key string) {
	slog.Warn("nothing uses this setting", "flag", strings.Repeat("-", min(len(flag), 2))+flag, "key", key)
}

// logFormat only checks its value. [run] has acted on it before the flags are parsed.
type logFormat string

func addLogFlag(flags *pflag.FlagSet) {
	flags.Var(new(logFormat("text")), "log_format", "the `format` of logs and errors on standard error: text or json")
}

func (f *logFormat) Set(text string) error {
	if text != "text" && text != "json" {
		return errors.New("write text or json")
	}
	*f = logFormat(text)
	return nil
}

func (f *logFormat) String() string { return string(*f) }
func (f *logFormat) Type() string   { return "string" }

// runFlags say how a job is run and reported.
type runFlags struct {
	options      runners.Options
	opsPerSecond int
	output       string
}

func (f *runFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.options.Runner, "runner", "", "the Beam `runner`: direct (default), prism, dataflow, flink or universal; see dredge help runners")
	positiveFlag(flags, &f.options.Parallelism, "parallelism", "concurrent storage operations (default 32)")
	positiveFlag(flags, &f.opsPerSecond, "remote_fs_op_rate_limit_per_second", "the most storage operations per second, for the whole job")
	flags.StringVar(&f.options.AuditLog, "audit_log", "", "keep the run's JSON lines in this new file, or in a file in this folder (`URI`)")
	flags.StringVar(&f.output, "output", "text", "the result's `format`: text or json")
	addClusterFlags(flags, &f.options)
}

// addLocal adds the flags of a command that launches no pipeline.
func (f *runFlags) addLocal(flags *pflag.FlagSet) {
	borrowFlags(flags, f.add, "parallelism", "remote_fs_op_rate_limit_per_second", "output")
}

// resolve returns the options of a new run on the given storage.
func (f *runFlags) resolve(storage store.Config) (runners.Options, error) {
	if f.output != "text" && f.output != "json" {
		return runners.Options{}, usagef("--output takes text or json, not %q", f.output)
	}
	f.options = resolveCluster(f.options)
	options := f.options
	options.Store = storage
	options.Store.OpsPerSecond = f.opsPerSecond
	return options, usage(options.Validate())
}

// print keeps a result for the JSON output, which gets its status when the command
// has ended, or calls text. The fields of any more structs go in that output too. A job
// that is left running has no result yet.
func (f *runFlags) print(console *ui.Console, result any, text func(), more ...any) error {
	if f.options.Detaches() {
		return nil
	}
	if f.output == "json" {
		return console.SetResult(append(more, result)...)
	}
	text()
	return nil
}

// readTime reads a flag that names an instant. If it is absent, that is zero.
func readTime(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	instant, err := quantity.Cutoff(text, time.Now().Truncate(time.Millisecond))
	if err != nil {
		return instant, usagef("--%s: %w", flag, err)
	}
	return instant, nil
}

// readPastTime is readTime for a command that goes on with a future instant.
func readPastTime(flag, text string) (time.Time, error) {
	instant, err := readTime(flag, text)
	if instant.After(time.Now()) {
		slog.Warn("--"+flag+" is in the future, so all that there is counts as older", "time", instant.Format(time.RFC3339))
	}
	return instant, err
}

// resolveCutoff reads the --older_than of orphan removal, which counts back by
// defaultAge if it is absent. The job refuses a future one.
func resolveCutoff(text string, defaultAge time.Duration) (time.Time, error) {
	cutoff, err := readTime("older_than", text)
	return cmp.Or(cutoff, time.Now().Truncate(time.Millisecond).Add(-defaultAge)), err
}
