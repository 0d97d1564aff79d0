package hive

import (
	"context"

	"github.com/lakedredge/dredge/internal/runstate"
)

// DropPartition removes a partition's record, and none of its files. Unless there was no
// record, restore puts it back as it was. It is also returned beside an error.
func (c *Client) DropPartition(ctx context.Context, t Table, values []string) (restore func(context.Context) error, _ error) {
	read := request{method: "get_partition", args: record{1: t.Database, 2: t.Name, 3: listOf(values...)}, absent: 2}
	reply, err := c.call(ctx, read)
	if isAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	restore = func(ctx context.Context) error {
		// Here the exception that passes is the one which says that it exists already.
		if _, err := c.call(ctx, request{method: "add_partition", args: record{1: get[record](reply, 0)}, result: shape{}, absent: 2}); !isAbsent(err) {
			return err
		}
		return nil
	}
	const deleteData = false
	// A job's stop holds for the drop. It does not for restore, which only undoes it.
	return restore, runstate.Change(ctx, func(ctx context.Context) error {
		drop := request{method: "drop_partition", args: record{1: t.Database, 2: t.Name, 3: listOf(values...), 4: deleteData}, absent: 1}
		if _, err := c.call(ctx, drop); !isAbsent(err) {
			return err
		}
		return nil
	})
}
