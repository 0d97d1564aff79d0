package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/transforms/performing"
)

func init() {
	actionCommands = append(actionCommands, actionCommand{
		name: "compact_manifest", group: compactGroup, commits: true, readsOptions: true,
		short:   "Merge small manifests, and drop the entries of deleted files",
		example: "  dredge compact_manifest --warehouse /data/warehouse --database shop --table orders",
		flags:   manifestSortFlags,
	})
}

// manifestSortFlags takes the flags of Paimon's action and of its procedure, so as to refuse sorting by name.
func manifestSortFlags(flags *pflag.FlagSet) func(*performing.Params) (action.Action, error) {
	var given []*pflag.Flag
	for _, prefix := range []string{"manifest_sort.", "manifest_sort_"} {
		boolFlag(flags, new(bool), prefix+"enabled", "")
		flags.String(prefix+"partition_field", "", "")
		flags.String(prefix+"max_rewrite_size", "", "")
		for _, name := range []string{"enabled", "partition_field", "max_rewrite_size"} {
			flag := flags.Lookup(prefix + name)
			flag.Hidden, given = true, append(given, flag)
		}
	}
	return func(*performing.Params) (action.Action, error) {
		for _, flag := range given {
			if flag.Value.String() != flag.DefValue {
				return nil, fmt.Errorf("--%s is not supported: dredge merges manifests, and does not sort them", flag.Name)
			}
		}
		return action.CompactManifest{}, nil
	}
}
