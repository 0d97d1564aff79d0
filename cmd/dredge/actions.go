package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/perform"
	"github.com/lakedredge/dredge/transforms/performing"
)

// actionCommand describes the command of one of model/action's actions.
type actionCommand struct {
	// name is the action's.
	name, group, short, example string
	// oneTable says that it makes no sense for several tables at once.
	oneTable bool
	// commits adds --commit_guard, readsTimes --time_zone, and readsOptions --options and --table_conf.
	commits, readsTimes, readsOptions bool
	// flags adds the command's own, and returns what makes the action once they are read.
	// That may change the job's params.
	flags func(*pflag.FlagSet) func(*performing.Params) (action.Action, error)
}

// actionCommands is filled by the file of each.
var actionCommands []actionCommand

type actionFlags struct {
	tables  tableFlags
	run     runFlags
	params  performing.Params
	options optionFlags
	make    func(*performing.Params) (action.Action, error)
}

func (c actionCommand) build(console *ui.Console) *cobra.Command {
	var f actionFlags
	command := &cobra.Command{
		Use: c.name, GroupID: c.group, Short: c.short, Example: c.example, Args: onlyFlags,
		RunE: func(command *cobra.Command, _ []string) error {
			config, err := f.resolve()
			if err != nil {
				return err
			} else if c.oneTable && !config.Tables.NamesOneTable() {
				return usagef("name one table with --table")
			}
			return f.perform(command.Context(), console, config)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	if c.oneTable {
		f.tables.addOne(flags)
	} else {
		f.tables.add(flags)
	}
	flags.StringVar(&f.params.Branch, "branch", "", "the branch's `name` (default main)")
	f.make = c.flags(flags)
	if c.readsTimes {
		timeZoneFlag(flags, &f.params.TimeZone)
	}
	if c.readsOptions {
		f.options.add(flags)
	}
	if c.commits {
		guardFlag(flags, &f.params.Guard)
	}
	boolFlag(flags, &f.params.DryRun, "dry_run", "show what would be done, and change nothing")
	f.run.add(flags)
	return command
}

func timeZoneFlag(flags *pflag.FlagSet, zone *string) {
	flags.StringVar(zone, "time_zone", "", "the `zone` of the table's writers, such as Asia/Shanghai or +08:00 (default: this machine's)")
}

func (f *actionFlags) resolve() (config perform.Config, err error) {
	config.Params = f.params
	if config.Tables, config.Runner, err = resolveJob(&f.tables, &f.run, performing.Uses); err != nil {
		return config, err
	}
	if config.TableOptions, err = f.options.resolve(&f.tables, &config.Branch); err != nil {
		return config, err
	}
	for _, key := range slices.Sorted(maps.Keys(config.TableOptions)) {
		if !performing.Uses(key) {
			warnUnused("options", key)
		}
	}
	a, err := f.make(&config.Params)
	config.Actions = []action.Action{a}
	if err != nil {
		return config, usage(err)
	}
	return config, usage(config.Validate())
}

func (f *actionFlags) perform(ctx context.Context, console *ui.Console, config perform.Config) error {
	defer setSoftMemory()()
	result, err := perform.Run(ctx, config)
	if result.Tables != nil {
		err = errors.Join(err, f.run.print(console, result, func() { printActions(console, result) }, netChange{netOfExpiry(result.Expiry)}))
	}
	return cmp.Or(err, partialIf(slices.ContainsFunc(result.Tables, func(t action.Report) bool {
		return t.Status == sweep.Done || t.Status == sweep.Partial
	}), result.Err()))
}
