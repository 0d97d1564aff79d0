package main

import (
	"github.com/spf13/pflag"

	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/transforms/performing"
)

func init() {
	actionCommands = append(actionCommands, actionCommand{
		name: "reset_consumer", group: historyGroup, oneTable: true,
		short:   "Move a streaming reader's saved position, or delete it",
		example: "  dredge reset_consumer --warehouse /data/warehouse --database shop --table orders --consumer_id audit --next_snapshot 12",
		flags: func(flags *pflag.FlagSet) func(*performing.Params) (action.Action, error) {
			id, next := flags.String("consumer_id", "", "the consumer's `id` (required)"), 0
			positiveFlag(flags, &next, "next_snapshot", "the snapshot that it reads next; without this, the consumer is deleted")
			return func(*performing.Params) (action.Action, error) {
				return action.ResetConsumer{ConsumerID: *id, NextSnapshot: int64(next)}, nil
			}
		},
	}, actionCommand{
		name: "clear_consumers", group: historyGroup,
		short:   "Delete the saved positions of streaming readers",
		example: "  dredge clear_consumers --warehouse /data/warehouse --database shop --table orders --including_consumers 'test_.*' --dry_run",
		flags: func(flags *pflag.FlagSet) func(*performing.Params) (action.Action, error) {
			var a action.ClearConsumers
			flags.StringVar(&a.IncludingConsumers, "including_consumers", "", "delete those whose whole id matches this `regexp` (default: all)")
			flags.StringVar(&a.ExcludingConsumers, "excluding_consumers", "", "keep those whose whole id matches this `regexp`")
			return func(*performing.Params) (action.Action, error) { return a, nil }
		},
	})
}
