package compact

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/internal/stall"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/transforms"
)

// leftToOther starts the remark on a table whose duties are another compactor's.
const leftToOther = "its duties and expiry are left to another job: "

// hasOtherCompactor brings known up to date, and reports whether another compactor is active.
// That job has the table's duties, perhaps under a longer retention, even if we compact beside it.
func hasOtherCompactor(ctx context.Context, base *commit.Base, policy compaction.BucketPolicy, known *compaction.OtherCompactor, workers int) (_ bool, err error) {
	if !base.Keyed() && !base.Bucketed() {
		return false, nil
	}
	now := time.Now()
	if *known, err = base.OtherCompactor(ctx, *known, now, workers); err != nil {
		return false, err
	}
	// The duties follow the rule for lookup mode, which makes no exception for a named table.
	_, refusal := policy.Admit(*known, true, now)
	return refusal != nil, nil
}

// leaveToOthers looks at the sound tables with buckets again, since a compactor may have
// turned up in the hours since planning. It returns, by path, why some are no longer sound.
func (m *maintained) leaveToOthers(ctx context.Context, env transforms.Env, reports []compaction.TableReport, branch string, policy compaction.BucketPolicy) (map[string]string, error) {
	sound := map[string]bool{}
	for _, t := range m.sound {
		sound[t.Path] = true
	}
	keyed := slices.DeleteFunc(slices.Clone(reports), func(t compaction.TableReport) bool { return t.Buckets == nil && !t.Bucketed || !sound[t.Path] })
	st, err := env.OpenStore(ctx)
	if err != nil {
		return nil, err
	}
	const tablesAtOnce = 4 // Each holds its index manifest.
	found := make([]error, len(keyed))
	err = par.Each(ctx, min(env.Workers(), tablesAtOnce), len(keyed), func(ctx context.Context, i int) error {
		found[i] = checkStillOurs(ctx, st, keyed[i].Path, branch, policy, max(env.Workers()/tablesAtOnce, 1))
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	why := map[string]string{}
	for i, t := range keyed {
		if _, skipped := errors.AsType[compaction.Unsupported](found[i]); skipped {
			m.others, why[t.Path] = append(m.others, t), leftToOther+found[i].Error()
		} else if found[i] != nil {
			t.Reason = "it could not be checked for another compactor, so it was left as it is: " + store.Redact(found[i].Error())
			m.unchecked, why[t.Path] = append(m.unchecked, t), t.Reason
		}
	}
	m.sound = slices.DeleteFunc(m.sound, func(t catalog.Table) bool { return why[t.Path] != "" })
	return why, nil
}

// checkStillOurs gives a [compaction.Unsupported] if a table is another job's to maintain.
func checkStillOurs(ctx context.Context, st store.Store, path, branch string, policy compaction.BucketPolicy, workers int) error {
	ctx, cancel := stall.Timeout(ctx, path, time.Minute)
	defer cancel()
	base, err := commit.ReadCompactable(ctx, st, compaction.Table{Path: path, Overrides: paimon.Options{"branch": branch}})
	if err != nil {
		return err
	}
	var other compaction.OtherCompactor
	if active, err := hasOtherCompactor(ctx, base, policy, &other, workers); !active {
		return err
	}
	return compaction.Unsupported(other.String())
}
