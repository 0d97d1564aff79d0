package coordinating

import (
	"testing"
	"time"

	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// listFiles commits entries of some sizes. Planning opens no data file.
func (r *rig) listFiles(partition string, sizes ...int64) {
	r.Append(1, "model")
	model := r.Live("model")[0]
	r.Drop("model")
	r.Commit(paimon.CommitAppend, func(*paimon.Snapshot) (entries []paimon.Entry) {
		for i, size := range sizes {
			e := model
			e.Partition, e.File.FileSize, e.File.FileName = r.Partition(partition), size, string(rune('a'+i))+e.File.FileName
			entries = append(entries, e)
		}
		return entries
	})
}

func TestMiddleTiersOutlastAnyNumberOfRounds(t *testing.T) {
	r := newRig(t, Params{Policy: compaction.TieredPolicy, Parts: 100})
	r.listFiles("a", 500, 500)
	r.listFiles("lone", 500)
	r.expect("[]")
	for range compaction.RemoveAge + 2 {
		r.Append(5, "b")
		r.expect("[[5]]")
	}
	r.listFiles("a", 100, 100, 100, 100, 100)
	r.listFiles("lone", 500, 500, 500, 500)
	if r.expect("[[7 5]]"); r.scanned() {
		t.Error("the files were found by a scan")
	}
}

func TestAnIdleTableGetsARoundWhenAPartitionGoesQuiet(t *testing.T) {
	r := newRig(t, Params{Policy: compaction.TieredPolicy})
	r.listFiles("a", 1, 10, 100, 1_000, 10_000)
	r.expect("[]")
	if wait := time.Until(r.f.NextRetry); wait < 23*time.Hour || wait > 24*time.Hour {
		t.Fatalf("the next round is in %v", wait)
	}
	r.f.NextRetry, r.f.Pending.Partitions[0].Written = time.Now(), time.Now().Add(-24*time.Hour)
	if r.expect("[[5]]"); !r.f.NextRetry.IsZero() {
		t.Errorf("another round is due at %v", r.f.NextRetry)
	}
}
