package main

import (
	"github.com/spf13/pflag"

	"github.com/lakedredge/dredge/internal/quantity"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/transforms/performing"
)

func init() {
	actionCommands = append(actionCommands, actionCommand{
		name: "expire_partitions", group: partitionGroup, commits: true, readsTimes: true, readsOptions: true,
		short:   "Drop the partitions that are past their retention",
		example: "  dredge expire_partitions --warehouse /data/warehouse --database shop --table orders --expiration_time '30 d' --timestamp_formatter yyyyMMdd --dry_run",
		flags: func(flags *pflag.FlagSet) func(*performing.Params) (action.Action, error) {
			var a action.ExpirePartitions
			flags.StringVar(&a.ExpirationTime, "expiration_time", "", "how long a partition is kept, as a `duration` such as '7 d' (default: partition.expiration-time)")
			flags.StringVar(&a.TimestampFormatter, "timestamp_formatter", "", "Java's `pattern` for a partition's time, such as yyyyMMdd (default: partition.timestamp-formatter)")
			flags.StringVar(&a.TimestampPattern, "timestamp_pattern", "", "the `text` to read that time from, such as '$dt $hour' (default: partition.timestamp-pattern, or the first key)")
			flags.StringVar(&a.ExpireStrategy, "expire_strategy", "", "the `strategy`: values-time or update-time (default: partition.expiration-strategy)")
			positiveFlag(flags, &a.MaxExpires, "max_expires", "the most partitions to drop from a table (default: partition.expiration-max-num, or 100)")
			return func(*performing.Params) (action.Action, error) {
				a.ExpirationTime = quantity.DurationText(a.ExpirationTime)
				return a, nil
			}
		},
	}, actionCommand{
		name: "drop_partition", group: partitionGroup, oneTable: true, commits: true, readsOptions: true,
		short:   "Drop partitions by their values",
		example: "  dredge drop_partition --warehouse /data/warehouse --database shop --table orders --partition dt=20240101,hr=08 --dry_run",
		flags: func(flags *pflag.FlagSet) func(*performing.Params) (action.Action, error) {
			var a action.DropPartition
			flags.StringArrayVar(&a.Partitions, "partition", nil, "drop the partitions with these values, as `k1=v1,k2=v2`; repeatable (required)")
			return func(*performing.Params) (action.Action, error) { return a, nil }
		},
	})
}
