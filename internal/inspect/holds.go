package inspect

import (
	"cmp"
	"slices"
	"time"

	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
)

// idleConsumer is the silence after which a consumer's reader may be gone.
const idleConsumer = 24 * time.Hour

// holds counts the bytes that stay for the sake of a consumer or a writer.
type holds struct {
	all []*health.Hold
	// byRoot has the hold that a root's files count for.
	byRoot map[*root]*health.Hold
}

func (h *holds) of(holder health.Holder, name string, since time.Time) *health.Hold {
	i := slices.IndexFunc(h.all, func(hold *health.Hold) bool { return hold.Holder == holder && hold.Name == name })
	if i < 0 {
		if !sweep.KnownTime(since) {
			since = time.Time{}
		}
		i, h.all = len(h.all), append(h.all, &health.Hold{Holder: holder, Name: name, Since: since.UTC()})
	}
	return h.all[i]
}

// find names the consumers and the writer that keep a root past the branch's retention,
// and the idle consumers that soon will. As in the shares, a root counts for the fastest
// of them that has yet to read it.
func (h *holds) find(b *branch, plan retention.Plan, now time.Time) {
	policy, history, err := b.retention(now)
	if err != nil || len(b.snapshots) == 0 {
		return
	}
	history.Consumers, history.Snapshot = nil, nil
	unheld := policy.Decide(history)
	due := func(r *root) bool { return r.Due }
	overdue := slices.DeleteFunc(slices.Concat(b.snapshots[:len(unheld.Snapshots)], b.changelogs[:len(unheld.Changelogs)]), due)
	past := slices.DeleteFunc(slices.Concat(b.snapshots[:len(b.snapshots)-1], b.changelogs), due)
	h.byRoot = map[*root]*health.Hold{}
	slowestFirst := func(x, y retention.Consumer) int { return cmp.Compare(x.Next, y.Next) }
	for _, c := range slices.SortedStableFunc(slices.Values(b.consumers), slowestFirst) {
		keeps := func(r *root) bool {
			return c.Next <= r.ID && (r.Kind == health.Changelog || !policy.ConsumersHoldOnlyChangelogs)
		}
		idle := sweep.KnownTime(c.Modified) && now.Sub(c.Modified) > idleConsumer
		if slices.Contains(plan.Consumers, c) || !idle && !slices.ContainsFunc(overdue, keeps) {
			continue
		}
		for _, r := range past {
			if keeps(r) {
				h.byRoot[r] = h.of(health.HeldByConsumer, c.ID, c.Modified)
			}
		}
	}
	for _, r := range overdue {
		if h.byRoot[r] == nil && plan.Hold == retention.HeldByWriter {
			h.byRoot[r] = h.of(health.HeldByWriter, plan.HoldingWriter.User, plan.HoldingWriter.Committed)
		}
	}
}

// largeHolds returns the holders of each kind that together keep a quarter of the
// table or more, the largest first. The report must have its shares.
func (c *checker) largeHolds() (large []health.Hold) {
	all := c.tagAndBranchHolds()
	for _, hold := range c.holds.all {
		all = append(all, *hold)
	}
	byKind := map[health.Holder]int64{}
	for _, hold := range all {
		byKind[hold.Holder] += hold.Bytes
	}
	for _, hold := range all {
		if bytes := byKind[hold.Holder]; bytes > 0 && 4*bytes >= c.report.Stored.Bytes {
			large = append(large, hold)
		}
	}
	slices.SortStableFunc(large, func(x, y health.Hold) int { return cmp.Compare(y.Bytes, x.Bytes) })
	return large
}

func (c *checker) tagAndBranchHolds() (all []health.Hold) {
	add := func(holder health.Holder, name string, newest *root) {
		if share := c.shareOf[health.Share{Holder: holder, Name: name}]; share != nil && share.Files > 0 {
			all = append(all, health.Hold{Holder: holder, Name: name, Since: newest.snapshot.Time().UTC(), Amount: share.Amount})
		}
	}
	for _, tag := range c.branches[0].tags {
		add(health.HeldByTag, tag.Tag, tag)
	}
	for _, b := range c.branches[1:] {
		if len(b.snapshots) > 0 {
			add(health.HeldByBranch, b.table.BranchName(), b.snapshots[len(b.snapshots)-1])
		}
	}
	return all
}
