package retention_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
)

func TestWhatStaysForAnAutomaticTag(t *testing.T) {
	// Snapshots 1 to 12 are four hours apart, from 02:00 UTC on 1 February.
	all := commits("aaaaaaaaaaaa", 0)
	for i, s := range all {
		s.TimeMillis = time.Date(2025, 2, 1, 2+4*i, 0, 0, 0, time.UTC).UnixMilli()
	}
	type tags = map[string]int64
	utc, yesterday := retention.Overrides{TimeZone: "UTC"}, tags{"2025-01-31": 1, "v1": 9}
	due := func(name string, id int64) retention.DueTag { return retention.DueTag{Name: name, Snapshot: id} }
	anywhere := retention.DueTag{Name: "2025-02-01", Snapshot: 3, ZoneUnknown: true}
	for name, c := range map[string]struct {
		options          paimon.Options
		overrides        retention.Overrides
		assumed          bool
		tags             tags
		held, overridden retention.DueTag
	}{
		"with no tag, the first":       {overrides: utc, held: due("2025-01-31", 1)},
		"the first of the next day":    {overrides: utc, tags: yesterday, held: due("2025-02-01", 7)},
		"none once the tag exists":     {overrides: utc, tags: tags{"2025-01-31": 1, "2025-02-01": 7}},
		"a tag that vanished is due":   {overrides: utc, tags: tags{"2025-01-31": 1, "2025-02-02": 0}, held: due("2025-02-01", 7)},
		"in the writers' zone":         {overrides: retention.Overrides{TimeZone: "+08:00"}, tags: yesterday, held: due("2025-02-01", 5)},
		"the table's zone comes first": {options: paimon.Options{"sink.process-time-zone": "Asia/Shanghai"}, overrides: utc, tags: yesterday, held: due("2025-02-01", 5)},
		"no zone keeps the most":       {tags: yesterday, held: anywhere},
		"so does one that is not read": {options: paimon.Options{"sink.process-time-zone": "Mars"}, overrides: utc, tags: yesterday, held: anywhere},
		"an assumed zone that fits":    {overrides: utc, assumed: true, tags: yesterday, held: due("2025-02-01", 7)},
		"one that the tag belies":      {overrides: utc, assumed: true, tags: tags{"2025-02-01": 5}, held: retention.DueTag{Name: "2025-02-02", Snapshot: 9, ZoneUnknown: true}},
		"a given zone is believed":     {overrides: utc, tags: tags{"2025-02-01": 5}},
		"the table's maximum loses":    {options: paimon.Options{"snapshot.num-retained.max": "3"}, overrides: utc, tags: yesterday, held: due("2025-02-01", 7)},
		"RetainMax wins, and no more":  {overrides: retention.Overrides{TimeZone: "UTC", RetainMax: 4}, tags: yesterday, held: due("2025-02-01", 9), overridden: due("2025-02-01", 7)},
		"batch tags are never due":     {options: paimon.Options{"tag.automatic-creation": "batch"}, overrides: utc},
		"the option can be replaced":   {overrides: retention.Overrides{Options: paimon.Options{"tag.automatic-creation": "none"}}},
	} {
		options := paimon.Options{"tag.automatic-creation": "process-time"}
		maps.Copy(options, c.options)
		policy, h := policyOf(t, options, c.overrides), historyOf(all)
		if c.assumed {
			policy.AutomaticTags.ZoneAssumed = true
		}
		h.TagNames = func() []string { return slices.Collect(maps.Keys(c.tags)) }
		h.Tag = func(name string) *paimon.Snapshot { return append([]*paimon.Snapshot{nil}, all...)[c.tags[name]] }
		plan, hold, expired := policy.Decide(h), retention.HeldByMinimum, int64(9)
		if c.held.Name != "" {
			hold, expired = retention.HeldByTag, c.held.Snapshot-1
		}
		if again, _ := policy.HoldingTag(h); plan.Hold != hold || int64(len(plan.Snapshots)) != expired || plan.HoldingTag != c.held || plan.OverriddenTag != c.overridden || again != c.held {
			t.Errorf("%s: the plan is %+v, and its check gives %+v", name, plan, again)
		}
	}
	if _, err := retention.Resolve(paimon.Options{"tag.automatic-creation": "process-time", "tag.creation-period": "weekly"}, utc, now); err == nil {
		t.Error("a table whose tags cannot be foreseen has a policy")
	}
}
