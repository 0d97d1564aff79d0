package paimonfmt

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
)

// ExpiryName is the Format of a scope that expires part of a Paimon table.
const ExpiryName = "paimon_expiry"

const orderSetting = "order"

// Order says what is to expire from one branch. It is a request, not a licence:
// marking holds it against the table as it then is.
type Order struct {
	Branch string
	Policy retention.Policy
	Plan   retention.Plan
	// Later is that of a [retention.Forecast].
	Later int `json:"-"`
	// Stranded are the consumers that would read one of Plan's changelogs next.
	Stranded []retention.Consumer `json:"-"`
	// Snapshots and Changelogs give each expiring root's content, since ids are reused.
	Snapshots, Changelogs map[int64]digest
	// Tags are the contents of the plan's deleted tags.
	Tags        []string `json:",omitempty"`
	PendingTags pendingTags
	// HeldBytes is at most what a due tag keeps from being freed.
	HeldBytes int64 `json:"-"`
}

// Scope returns the scope that carries out the order. It takes over table's settings.
func (o *Order) Scope(table sweep.Scope) (sweep.Scope, error) {
	encoded, err := json.Marshal(o)
	table.Format, table.Settings[orderSetting] = ExpiryName, string(encoded)
	return table, err
}

func orderOf(scope sweep.Scope) (*Order, error) {
	var order Order
	if err := json.Unmarshal([]byte(scope.Settings[orderSetting]), &order); err != nil {
		return nil, fmt.Errorf("the scope does not come from scopes.PaimonExpiry: %w", err)
	}
	return &order, nil
}

// commitLead is about how long the last commit of a compaction precedes its expiry.
const commitLead = 10 * time.Millisecond

// Earlier is what a run does to a branch before its expiry.
type Earlier struct {
	// DeletedTags are edits, of which those that deleted a tag have its files freed.
	DeletedTags []action.Edit
	// PendingCommits and PendingTags are what a dry run takes for done: a number of
	// dredge's commits, and edits that create and delete tags. Only a dry run may carry
	// out an order that has any.
	PendingCommits int
	PendingTags    []action.Edit
}

// NewOrder applies a policy to a branch. If nothing is due, that takes up to
// three listings, the consumers and a snapshot or two; if a writer or a tag holds
// them, all the snapshots.
func NewOrder(ctx context.Context, branch *table.Table, policy retention.Policy, earlier Earlier, workers int) (order *Order, err error) {
	h := history{branch: branch, workers: workers, read: map[string]*paimon.Snapshot{}}
	if h.Snapshots, err = branch.SnapshotIDs(ctx); err != nil {
		return nil, err
	}
	if policy.CatalogKeepsFrom, err = CatalogKeepsFrom(ctx, branch, h.Snapshots, earlier.PendingCommits, time.Now()); err != nil {
		return nil, err
	}
	if policy.Changelogs != nil {
		if h.Changelogs, err = branch.ChangelogIDs(ctx); err != nil {
			return nil, err
		}
	}
	if h.Consumers, err = branch.Consumers(ctx); err != nil {
		return nil, err
	}
	h.Snapshot = func(id int64) *paimon.Snapshot { return h.root(ctx, id) }
	h.CommitTime = func(id int64) time.Time {
		if s := h.root(ctx, id); s != nil {
			return s.Time()
		}
		return time.Time{}
	}
	pending := pendingTagsOf(earlier.PendingTags)
	h.useTags(ctx, pending)
	forecast := policy.Foresee(h.History, earlier.PendingCommits, time.Now().Add(-commitLead))
	order = &Order{Branch: branch.BranchName(), Policy: forecast.Policy, Plan: forecast.Plan, Later: forecast.Later, PendingTags: pending}
	order.addDeletedTags(ctx, &h, slices.Concat(earlier.DeletedTags, earlier.PendingTags))
	if order.Plan.Hold == retention.HeldByTag && h.err == nil {
		order.HeldBytes, err = h.heldBytes(ctx, order.Policy, order.Plan)
		h.fail(err)
	}
	for _, c := range h.Consumers {
		if policy.DeleteAllChangelogs && slices.Contains(order.Plan.Changelogs, c.Next) {
			order.Stranded = append(order.Stranded, c)
		}
	}
	if !order.Plan.Empty() {
		if err := h.checkGaps(ctx, order.Policy); err != nil {
			return order, cmp.Or(h.err, err)
		}
	}
	order.Snapshots = h.digests(ctx, order.Plan.Snapshots, branch.SnapshotPath, branch.Snapshot)
	order.Changelogs = h.digests(ctx, order.Plan.Changelogs, branch.ChangelogPath, branch.Changelog)
	return order, h.err
}

// history reads a branch's roots as they are asked for, and keeps the first failure.
type history struct {
	retention.History
	branch  *table.Table
	workers int
	// read maps a path to its root, or to nil if that has vanished.
	read map[string]*paimon.Snapshot
	// digestAt maps a path to the digest of the root that was read there.
	digestAt sync.Map
	err      error
}

func (h *history) fail(err error) { h.err = cmp.Or(h.err, err) }

type rootReader func(context.Context, int64) (*paimon.Snapshot, error)

// root returns a snapshot, or the changelog of an id that has none.
func (h *history) root(ctx context.Context, id int64) *paimon.Snapshot {
	ids, path, read := h.Snapshots, h.branch.SnapshotPath, h.branch.Snapshot
	at, found := slices.BinarySearch(ids, id)
	if !found {
		ids, path, read = h.Changelogs, h.branch.ChangelogPath, h.branch.Changelog
		at, _ = slices.BinarySearch(ids, id)
	}
	if _, known := h.read[path(id)]; !known {
		// Reading ahead doubles, so a long backlog is read in parallel and a quiet table is not.
		h.load(ctx, ids[at:min(at+max(at, 1), len(ids))], path, read)
	}
	return h.read[path(id)]
}

func (h *history) load(ctx context.Context, ids []int64, path func(int64) string, read rootReader) {
	loaded := make([]*paimon.Snapshot, len(ids))
	h.fail(par.Each(ctx, h.workers, len(ids), func(ctx context.Context, i int) (err error) {
		var known bool
		if loaded[i], known = h.read[path(ids[i])]; !known {
			if loaded[i], err = read(ctx, ids[i]); errors.Is(err, store.ErrNotFound) {
				return nil
			} else if err == nil {
				h.digestAt.Store(path(ids[i]), digestOf(loaded[i].Raw))
				loaded[i].Shrink()
			}
		}
		return err
	}))
	for i, id := range ids {
		h.read[path(id)] = loaded[i]
	}
}

func (h *history) digests(ctx context.Context, ids []int64, path func(int64) string, read rootReader) map[int64]digest {
	h.load(ctx, ids, path, read)
	digests := map[int64]digest{}
	for _, id := range ids {
		if content, ok := h.digestAt.Load(path(id)); ok {
			digests[id] = content.(digest)
		}
	}
	return digests
}
