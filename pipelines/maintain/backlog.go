package maintain

import (
	"context"
	"errors"
	"math/bits"
	"strings"
	"time"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// backlogEstimate is for a table that the planner does not take.
type backlogEstimate struct {
	schema *paimon.Schema
	policy compaction.Policy
	// now is in the writers' zone.
	now time.Time
}

// count tallies the live files, and estimates how many of them a compaction would merge.
func (b backlogEstimate) count(ctx context.Context, t *table.Table) (live compaction.Sizes, waiting int64, err error) {
	// A snapshot may expire while it is read.
	const attempts = 3
	for range attempts {
		if live, waiting, err = b.countNewest(ctx, t); !errors.Is(err, store.ErrNotFound) {
			break
		}
	}
	return live, waiting, err
}

type bucketBacklog struct {
	// small has the sizes of an append table's small files, and written is the time of the newest.
	small   []int64
	written time.Time
	// files takes their place if the table has buckets.
	files []compaction.BucketFile
	// unsorted counts a primary-key table's files of level 0, and levels has a bit for each other level in use.
	unsorted int64
	levels   uint64
}

func (b backlogEstimate) countNewest(ctx context.Context, t *table.Table) (live compaction.Sizes, waiting int64, _ error) {
	schema, policy, now := b.schema, b.policy, b.now
	snapshot, err := t.LatestSnapshot(ctx)
	if errors.Is(err, table.ErrNoSnapshot) {
		return live, 0, nil
	} else if err != nil {
		return live, 0, err
	}
	// An option that cannot be read is the fault of whoever compacts the table.
	options, optionsErr := compaction.ReadOptions(schema.Options)
	if optionsErr != nil {
		options, _ = compaction.ReadOptions(nil)
	}
	trigger, _ := schema.Options.Int(compaction.TriggerOption, compaction.DefaultTrigger)

	bucketed, picker := compaction.IsBucketed(schema), compaction.NeighbourPicker{Options: options, Policy: policy, Unordered: !compaction.KeepsOrder(schema.Options), Now: now}
	keyed, buckets := len(schema.PrimaryKeys) > 0, map[compaction.BucketID]bucketBacklog{}
	_, err = t.LiveEntries(ctx, snapshot, table.Filter{}, func(e paimon.Entry) error {
		live.Count(e.File.FileSize)
		id := compaction.BucketOf(&e)
		b := buckets[id]
		switch {
		case keyed && e.File.Level > 0:
			b.levels |= 1 << min(e.File.Level, 63)
		case keyed:
			b.unsorted++
		case bucketed:
			b.files = append(b.files, compaction.BucketFile{File: compaction.FileOf(&e), Created: compaction.CreatedAt(&e.File, now)})
		case e.File.FileSize < options.SmallBytes:
			b.small, b.written = append(b.small, e.File.FileSize), later(b.written, compaction.CreatedAt(&e.File, now))
		}
		buckets[id] = b
		return nil
	})
	urgent := hidesLevelZero(schema.Options)
	for id, b := range buckets {
		if waiting += int64(policy.Merged(options, b.small, now.Sub(b.written)) + picker.Merged(b.files)); urgent || id.Number < 0 || b.unsorted+int64(bits.OnesCount64(b.levels)) >= trigger {
			waiting += b.unsorted
		}
	}
	return live, waiting, err
}

// hidesLevelZero reports whether some readers see new records only once they are compacted.
func hidesLevelZero(o paimon.Options) bool {
	vectors, _ := o.Bool("deletion-vectors.enabled", false)
	producer := strings.ToLower(o.Text("changelog-producer", ""))
	return vectors || producer == "lookup" || producer == "full-compaction" || strings.EqualFold(o.Text("merge-engine", ""), "first-row")
}
