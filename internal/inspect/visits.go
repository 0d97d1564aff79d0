package inspect

import (
	"cmp"
	"slices"
	"time"

	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
)

// visit is a walk from one root to some or all of the files that it needs. Those that
// no earlier visit needs count for its share.
type visit struct {
	*root
	part  part
	share health.Share
	// due says that expiry would free the files that no earlier visit needs.
	due bool
	// head marks the visit whose data files the report describes.
	head bool
}

type part uint8

const (
	// rows is what a batch read needs, with the root's own file.
	rows part = 1 << iota
	// changes is the changelog files.
	changes
	// stream is those, and the appended files of a table that produces none.
	stream
)

// retention returns the branch's own policy, with no limit for one run, and its history.
func (b *branch) retention(now time.Time) (retention.Policy, retention.History, error) {
	policy, err := retention.Resolve(b.latestSchema().Options, retention.Overrides{MaxDeletes: retention.Unlimited}, now)
	policy.CatalogKeepsFrom = b.catalogKeepsFrom
	byID := map[int64]*paimon.Snapshot{}
	ids := func(roots []*root) (ids []int64) {
		for _, r := range roots {
			ids, byID[r.ID] = append(ids, r.ID), r.snapshot
		}
		return ids
	}
	return policy, retention.History{
		Changelogs: ids(b.changelogs), Snapshots: ids(b.snapshots), Consumers: b.consumers,
		CommitTime: func(id int64) time.Time { return byID[id].Time() },
		Snapshot:   func(id int64) *paimon.Snapshot { return byID[id] },
	}, err
}

// expiryPlan returns what the branch's own retention would expire, given enough runs,
// and marks those roots.
func (b *branch) expiryPlan(now time.Time) (retention.Plan, error) {
	policy, history, err := b.retention(now)
	if err != nil {
		return retention.Plan{}, err
	}
	plan := policy.Decide(history)
	for _, r := range slices.Concat(b.snapshots[:len(plan.Snapshots)], b.changelogs[:len(plan.Changelogs)]) {
		r.Due = true
	}
	return plan, nil
}

// visits orders the roots by how long they will stay, so that a file counts for
// the one that will keep it longest, and what is due to expire comes last.
func (s *subject) visits(plan retention.Plan) (visits []*visit) {
	add := func(r *root, p part, share health.Share, due bool) {
		visits = append(visits, &visit{root: r, part: p, share: share, due: due})
	}
	main := s.branches[0]
	older := slices.Clone(main.snapshots)
	if slices.Reverse(older); len(older) > 0 {
		add(older[0], rows|changes, health.Share{Holder: health.NewestSnapshot}, false)
		visits[0].head, older = true, older[1:]
	}
	newestFirst := func(a, b *root) int { return cmp.Compare(b.ID, a.ID) }
	for _, r := range slices.SortedStableFunc(slices.Values(main.tags), newestFirst) {
		add(r, r.parts(), health.Share{Holder: health.HeldByTag, Name: r.Tag}, false)
	}
	for _, b := range s.branches[1:] {
		for _, r := range slices.SortedStableFunc(slices.Values(b.roots()), newestFirst) {
			add(r, r.parts(), health.Share{Holder: health.HeldByBranch, Name: r.Branch}, false)
		}
	}
	history := slices.Concat(older, slices.SortedFunc(slices.Values(main.changelogs), newestFirst))
	for _, r := range history {
		if !r.Due {
			add(r, r.parts(), main.shareOf(r), false)
		} else if _, demoted := slices.BinarySearch(plan.Demoted, r.ID); demoted && r.Kind == health.Snapshot {
			add(r, stream, main.shareOf(r), false)
		}
	}
	for _, r := range history {
		if r.Due {
			add(r, r.parts(), main.shareOf(r), true)
		}
	}
	return visits
}

func (r *root) parts() part {
	if r.Kind == health.Changelog {
		return stream
	}
	return rows | changes
}

// shareOf gives a root of the past to the fastest consumer that has yet to read it.
func (b *branch) shareOf(r *root) health.Share {
	share, next := health.Share{Holder: health.OlderSnapshots}, int64(-1)
	if r.Kind == health.Changelog {
		share.Holder = health.Changelogs
	}
	for _, c := range b.consumers {
		if c.Next <= r.ID && c.Next > next && !r.Due {
			share, next = health.Share{Holder: health.HeldByConsumer, Name: c.ID}, c.Next
		}
	}
	return share
}

// mayLackChanges reports whether a healthy root can name a changelog that is gone.
// Paimon's expiry does not spare a tag's, and a branch or a rollback starts history
// with a copy of a tag.
func (r *root) mayLackChanges() bool {
	first := func(roots []*root) bool { return len(roots) == 0 || roots[0].ID >= r.ID }
	return r.Kind == health.Tag || first(r.branch.snapshots) && first(r.branch.changelogs)
}
