package coordinating

import (
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/streamplan"
	"github.com/lakedredge/dredge/internal/testkit/keyedtest"
	"github.com/lakedredge/dredge/model/compaction"
)

// A record that the merge engine rejects fails its bucket in this way, at every try.
func TestABucketThatFailsWithNoFileToBlameWaitsLongerEachTime(t *testing.T) {
	r := newRig(t, Params{})
	table := keyedtest.Create(t, r.Store(), t.TempDir(), "deletion-vectors.enabled", "true")
	r.Table = table.Table
	table.Put("a", 1)
	for _, want := range []time.Duration{30 * time.Second, time.Minute, 2 * time.Minute, 4 * time.Minute, 5 * time.Minute} {
		parts := r.poll()
		if len(parts) != 1 {
			t.Fatalf("planned %d parts before the pause of %s (problem: %q)", len(parts), want, r.f.Problem)
		}
		r.settle(parts[0], compaction.TaskReport{Status: compaction.Failed, Reason: "takes no retraction"})
		before := time.Now()
		if err := r.f.readReceipts(t.Context(), streamplan.Poll{Interval: time.Minute}); err != nil {
			t.Fatal(err)
		}
		after := time.Now()
		// New records do not end the pause.
		table.Put("a", 1)
		if r.expect("[]"); len(r.f.Backoffs) != 1 || r.f.Summary.Problem != "takes no retraction" {
			t.Fatalf("the pauses are %v, and the problem is %q", r.f.Backoffs, r.f.Summary.Problem)
		}
		for unit, b := range r.f.Backoffs {
			if failed := b.Until.Add(-want); failed.Before(before.Add(-time.Second)) || failed.After(after) {
				t.Errorf("the pause is %s, want %s", b.Until.Sub(before), want)
			}
			b.Until = time.Now()
			r.f.Backoffs[unit], r.f.NextRetry = b, b.Until
		}
	}
}
