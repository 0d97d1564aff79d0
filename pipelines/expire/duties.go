package expire

import (
	"context"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/duties"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/transforms"
)

// WarnOfDuties logs, by name, the upkeep that is due in the tables and that Paimon's
// compaction job would do, but an expiry does not. A job that replaces that one with an
// expiry alone calls it once.
func WarnOfDuties(ctx context.Context, env transforms.Env, tables []catalog.Table, branch string) {
	if st, err := env.OpenStore(ctx); err == nil {
		duties.Choice{}.WarnOfOthers(ctx, actions.Setting{Run: env.Run, Store: st, Workers: env.Workers()}, actions.Job{Branch: branch}, tables)
	}
}
