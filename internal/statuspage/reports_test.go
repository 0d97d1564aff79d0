package statuspage

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/upkeep"
)

var noon = time.Date(2026, 3, 9, 12, 0, 0, 0, time.UTC)

func files(count int, bytes int64) *compaction.Sizes {
	var sizes compaction.Sizes
	for range count {
		sizes.Count(bytes)
	}
	return &sizes
}

func reportOf(tables ...upkeep.Table) upkeep.Report {
	return upkeep.Report{Warehouse: "s3://lake/warehouse", Watching: true, Started: noon.Add(-26 * time.Hour), Time: noon, Tables: tables}
}

// busy has a table in each state.
func busy() upkeep.Report {
	merge := upkeep.Work{Commits: 1, MergedFiles: 4120, WrittenFiles: 12, WrittenBytes: 1 << 30}
	all := merge
	all.ExpiredSnapshots, all.OrphanFiles, all.FreedBytes, all.CreatedTags = 1440, 37, 4<<30, 1
	before := files(4000, 90<<10).Plus(*files(120, 5<<20))
	run := func(job upkeep.Job, minutesAgo time.Duration, work upkeep.Work, failure string) upkeep.Run {
		start := noon.Add(-minutesAgo * time.Minute)
		return upkeep.Run{Job: job, Started: start, Ended: start.Add(83 * time.Second), Work: work, Error: failure}
	}
	r := reportOf(
		upkeep.Table{Name: "shop.refunds", State: upkeep.Damaged, Reason: "snapshot 41 needs manifest-7e1c-0, which is missing"},
		upkeep.Table{
			Name: "shop.orders", Path: "s3://lake/warehouse/shop.db/orders", Kind: "append", Rules: []string{"shop", "hot tables"}, LastLook: noon,
			Jobs:  upkeep.Jobs(),
			State: upkeep.Blocked, Reason: `the consumer "billing" has not moved for 19d, and holds 212 snapshots`,
			Before: &before, After: files(12, 90<<20), Work: all,
			Due: []upkeep.Due{
				{Job: upkeep.Expiry, What: "212 snapshots", Why: `the consumer "billing" holds them`, Bytes: 7 << 30, Blocked: true},
				{Job: upkeep.OrphanRemoval, What: "a daily run", Why: "outside the window", NotBefore: noon.Add(10 * time.Hour)},
			},
			Space: &upkeep.Space{
				Checked: noon.Add(-time.Hour), Live: health.Amount{Files: 12, Bytes: 2 << 30}, History: health.Amount{Files: 9100, Bytes: 7 << 30},
				Orphans: health.Amount{Files: 3, Bytes: 900 << 20}, Other: health.Amount{Files: 5, Bytes: 124 << 20},
			},
			Runs: []upkeep.Run{
				run(upkeep.Compaction, 5, merge, ""),
				run(upkeep.Expiry, 30, upkeep.Work{ExpiredSnapshots: 2}, "delete snapshot-7: access denied"),
				run(upkeep.Check, 60, upkeep.Work{}, ""),
			},
			Notes: []string{"the branch audit keeps 14 files"},
		},
		upkeep.Table{Name: "web.clicks", State: upkeep.Waiting, Reason: "compaction waits for the window at 22:00", Before: files(900, 1<<20), After: files(900, 1<<20)},
		upkeep.Table{Name: "web.sessions", State: upkeep.Working, Reason: "compacting", After: files(80, 3<<20), Work: upkeep.Work{WrittenBytes: 5 << 20}},
		upkeep.Table{Name: "shop.customers", State: upkeep.Healthy, After: files(3, 200<<20)},
		upkeep.Table{Name: "tmp.scratch", State: upkeep.Skipped, Reason: `the rule "tmp" leaves it out`},
	)
	r.Work = all
	return r
}

func many(count int) upkeep.Report {
	r := busy()
	for i := len(r.Tables); i < count; i++ {
		t := r.Tables[1]
		t.Name, t.State, t.Reason, t.Due = fmt.Sprintf("db%d.events_%d", i%7, i), upkeep.Healthy, "", nil
		t.After = files(1+i%50, int64(i)<<12)
		r.Tables = append(r.Tables, t)
	}
	return r
}

// oddTexts would run a script, leave their element or their link, or widen the page.
var oddTexts = []string{
	`db.<img src=x onerror="document.title='ran'"></td></script><script>document.title='ran'</script>`,
	`db."quoted" 'name' &amp; {{.}}`,
	`../a/b\c?table=x&q=1#top+%2F;`,
	"db." + strings.Repeat("long", 150),
	"..",
	"商店.订单",
}

// odd puts each odd text in every place that holds a user's text.
func odd() upkeep.Report {
	r := reportOf()
	r.Warehouse = strings.Join(oddTexts[:2], "/")
	for _, text := range oddTexts {
		t := busy().Tables[1]
		t.Name, t.Path, t.State, t.Reason = text, text, upkeep.Failing, strings.Repeat(text+" ", 3)
		t.Rules, t.Notes = []string{text}, []string{text}
		t.Due = []upkeep.Due{{Job: upkeep.Expiry, What: text, Why: text}}
		t.Runs = slices.Clone(t.Runs)
		t.Runs[1].Error = text
		r.Tables = append(r.Tables, t)
	}
	return r
}
