package antijoin

import (
	"context"
	"maps"
	"slices"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/transforms/internal/flow"
)

// worthListing is how many files a page must describe to be cheaper than a Stat of each.
const worthListing = 4

// describeByListing fills in the sizes and times of files that metadata named, where a Stat
// is costly and their folder's listing has several of them. The others are left for a Stat.
func (j *judge) describeByListing(ctx context.Context, c *judgedScope, records []flow.Record) error {
	if !j.store.Traits(c.Root).CostlyStat {
		return nil
	}
	byDir := map[string]map[string]*flow.Record{}
	for i := range records {
		if r := &records[i]; !r.Detailed && !r.IsDir && r.Fate != sweep.SparedReferenced {
			dir, name := store.Split(r.File(c.Root).Path)
			if byDir[dir] == nil {
				byDir[dir] = map[string]*flow.Record{}
			}
			byDir[dir][name] = r
		}
	}
	maps.DeleteFunc(byDir, func(dir string, wanted map[string]*flow.Record) bool {
		return len(wanted) < worthListing || !j.store.Traits(dir).CostlyStat
	})
	dirs := slices.Collect(maps.Keys(byDir))
	return par.Each(ctx, j.workers, len(dirs), func(ctx context.Context, i int) error {
		wanted := byDir[dirs[i]]
		for page := range store.Pages(ctx, j.store, store.ListRequest{Dir: dirs[i]}) { // A Stat reports a failure.
			before := len(wanted)
			for _, entry := range page {
				if r := wanted[entry.Name]; r != nil && entry.Kind == store.File {
					r.Describe(entry)
					delete(wanted, entry.Name)
				}
			}
			if len(wanted) < worthListing || before-len(wanted) < worthListing {
				break
			}
		}
		return ctx.Err()
	})
}
