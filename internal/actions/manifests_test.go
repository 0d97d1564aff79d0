package actions_test

import (
	"slices"
	"testing"

	"github.com/lakedredge/dredge/model/action"
)

func (p *partitionedTable) expectManifests(want int) {
	p.t.Helper()
	newest, err := p.meta.LatestSnapshot(p.t.Context())
	p.ok(err)
	manifests, _, err := p.meta.Manifests(p.t.Context(), newest)
	if p.ok(err); len(manifests) != want {
		p.t.Errorf("snapshot %d has %d manifests, want %d", newest.ID, len(manifests), want)
	}
}

func TestManifestsAreMergedOnce(t *testing.T) {
	p := newPartitionedTable(t, "manifest-sort.enabled=true")
	if r := p.repair(action.CompactManifest{}); len(r.Edits) > 0 {
		t.Errorf("an empty table has the edits %+v", r.Edits)
	}
	p.Append(change{Partition: []string{"a"}, Files: 3, Sidecars: true, Index: true})
	p.Append(change{Partition: []string{"b"}, Sidecars: true})
	p.Compact(into("a"))
	r := p.repair(action.CompactManifest{})
	if !slices.Equal(r.Edits, []action.Edit{{Kind: action.EditMergeManifests, Snapshot: 4}}) {
		t.Errorf("the edits are %+v", r.Edits)
	}
	p.expectNotes(r, "without the sorting", "no sidecar")
	p.expectManifests(1)
	p.expectHoldings("[a b] [a]")
	p.repair(action.CompactManifest{})
	p.expectNewest(4, 2)
}

func TestFailingEachCallOfAMergeLosesNoFile(t *testing.T) {
	original := tableWithDates(t, "commit.max-retries=1", "commit.max-retry-wait=1 ms")
	before := original.holdings()
	failEachCall(t, original.copy, action.CompactManifest{}, func(p *partitionedTable) { p.expectHoldings(before) }, func(p *partitionedTable) {
		p.expectNewest(5, 8)
		p.expectManifests(1)
	})
}
