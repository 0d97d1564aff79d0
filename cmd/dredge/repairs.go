package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/transforms/performing"
)

func init() {
	actionCommands = append(actionCommands, actionCommand{
		name: "rollback_to", group: repairGroup, oneTable: true,
		short: "Go back to a snapshot or tag, and delete the later ones; stop the writers first",
		example: "  dredge rollback_to --warehouse /data/warehouse --database shop --table orders --version 9 --dry_run\n" +
			"  dredge rollback_to --warehouse /data/warehouse --database shop --table orders --version first-day --audit_log rollback.jsonl",
		flags: rollbackFlags,
	}, actionCommand{
		name: "remove_unexisting_files", group: repairGroup, commits: true, readsOptions: true,
		short:   "Give up the rows of data files that are lost, so that the rest can be read",
		example: "  dredge remove_unexisting_files --warehouse /data/warehouse --database shop --table orders --dry_run",
		flags: func(flags *pflag.FlagSet) func(*performing.Params) (action.Action, error) {
			var a action.RemoveUnexistingFiles
			boolFlag(flags, &a.AllowAllMissing, "allow_all_missing", "go on though every data file of the table, or of an external root, is absent")
			return func(*performing.Params) (action.Action, error) { return a, nil }
		},
	})
}

// rollbackFlags takes --version from Paimon's action, and the other two from its procedure.
func rollbackFlags(flags *pflag.FlagSet) func(*performing.Params) (action.Action, error) {
	var a action.RollbackTo
	flags.StringVar(&a.Version, "version", "", "the snapshot's `id` if it is all digits, and otherwise a tag's name")
	tag, id := flags.String("tag", "", "the tag's `name`, in place of --version"), 0
	positiveFlag(flags, &id, "snapshot_id", "the snapshot's id, in place of --version")
	boolFlag(flags, &a.AllowMissingFiles, "allow_missing_files", "go back though that snapshot lacks data files")
	return func(*performing.Params) (action.Action, error) {
		a := a
		switch {
		case a.Version != "" && (*tag != "" || id > 0), *tag != "" && id > 0:
			return nil, errors.New("give only one of --version, --tag and --snapshot_id")
		case *tag != "" && strings.Trim(*tag, "0123456789") == "":
			return nil, fmt.Errorf("the tag %s would be taken for an id; give the id of its snapshot, which dredge snapshots shows", *tag)
		case id > 0:
			a.Version = strconv.Itoa(id)
		}
		a.Version = cmp.Or(a.Version, *tag)
		return a, nil
	}
}
