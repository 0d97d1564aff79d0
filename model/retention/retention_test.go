package retention_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
)

var now = time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)

// history has snapshots 1 to 100, ten minutes apart. The last is from now.
func history(consumers ...retention.Consumer) retention.History {
	h := retention.History{Consumers: consumers, CommitTime: func(id int64) time.Time { return now.Add(time.Duration(id-100) * 10 * time.Minute) }}
	for id := range int64(100) {
		h.Snapshots = append(h.Snapshots, id+1)
	}
	return h
}

func TestWhatExpires(t *testing.T) {
	type flags = retention.Overrides
	for name, c := range map[string]struct {
		options   paimon.Options
		overrides flags
		consumers []retention.Consumer
		expired   int
		hold      retention.Hold
	}{
		"fifty at a time": {expired: 50, hold: retention.HeldByLimit},
		"ten stay":        {overrides: flags{MaxDeletes: 99}, expired: 90, hold: retention.HeldByMinimum},
		// Snapshot 94 is an hour old and no older, so 93 was still the newest then.
		"an hour stays":         {overrides: flags{MaxDeletes: 99, RetainMin: 1}, expired: 92, hold: retention.HeldByAge},
		"the maximum beats age": {overrides: flags{MaxDeletes: 99, RetainMin: 1, RetainMax: 3}, expired: 97, hold: retention.HeldByAge},
		"the newest stays":      {overrides: flags{MaxDeletes: 999, RetainMin: 1, OlderThan: now.Add(time.Hour)}, expired: 99, hold: retention.HeldByMinimum},
		"forever":               {options: paimon.Options{"snapshot.time-retained": "999999999 d"}, hold: retention.HeldByAge},
		"a consumer beats the maximum": {
			overrides: flags{RetainMin: 1, RetainMax: 1}, consumers: []retention.Consumer{{Next: 9}, {Next: 7}}, expired: 6, hold: retention.HeldByConsumer,
		},
		"a consumer of unknown age is not idle": {
			options: paimon.Options{"consumer.expiration-time": "1 ms"}, consumers: []retention.Consumer{{Next: 7}}, expired: 6, hold: retention.HeldByConsumer,
		},
		"a consumer can hold only changelogs": {
			options:   paimon.Options{"consumer.changelog-only": "true", "changelog.time-retained": "2 h"},
			consumers: []retention.Consumer{{Next: 7}}, expired: 50, hold: retention.HeldByLimit,
		},
		"but not if none is kept": {
			options: paimon.Options{"consumer.changelog-only": "true"}, consumers: []retention.Consumer{{Next: 7}}, expired: 6, hold: retention.HeldByConsumer,
		},
	} {
		policy, err := retention.Resolve(c.options, c.overrides, now)
		plan := policy.Decide(history(c.consumers...))
		if err != nil || len(plan.Snapshots) != c.expired || plan.Hold != c.hold {
			t.Errorf("%s: %d expire, held by %s, %v", name, len(plan.Snapshots), plan.Hold, err)
		}
		if policy.ConsumersHoldOnlyChangelogs && plan.Demoted[0] != 7 {
			t.Errorf("%s: the changelogs start at %d", name, plan.Demoted[0])
		}
	}
}

func TestAnExpiryLeavesWhatItIsToldToKeep(t *testing.T) {
	// Ids 1 to 20 are changelogs, and an idle consumer reads 31 next.
	h := history(retention.Consumer{ID: "idle", Next: 31, Modified: now.Add(-time.Hour)})
	h.Changelogs, h.Snapshots = h.Snapshots[:20], h.Snapshots[20:]
	options := paimon.Options{"changelog.num-retained.min": "60", "consumer.expiration-time": "1 min"}
	for keep, want := range map[retention.Keep][4]int{ // snapshots, demoted, changelogs, consumers
		{}:                 {50, 30, 20, 1},
		{Snapshots: true}:  {0, 0, 19, 1}, // the newest changelog stays
		{Changelogs: true}: {50, 50, 0, 1},
		{Consumers: true}:  {10, 1, 20, 0},
		{Snapshots: true, Changelogs: true, Consumers: true}: {},
	} {
		policy, err := retention.Resolve(options, retention.Overrides{Keep: keep}, now)
		plan := policy.Decide(h)
		if got := [4]int{len(plan.Snapshots), len(plan.Demoted), len(plan.Changelogs), len(plan.Consumers)}; err != nil || got != want {
			t.Errorf("keeping %+v takes %v, not %v: %v", keep, got, want, err)
		}
	}
}

func TestOverridesOfSnapshotsDoNotCutLongLivedChangelogsShort(t *testing.T) {
	for _, c := range []struct {
		options paimon.Options
		first   int64
	}{
		{paimon.Options{"changelog.time-retained": "7 d"}, 1},
		{paimon.Options{"changelog.num-retained.min": "20", "snapshot.time-retained": "7 d"}, 1},
		{paimon.Options{"changelog.time-retained": "61 min"}, 91}, // the table's minimum of ten
	} {
		policy, err := retention.Resolve(c.options, retention.Overrides{RetainMin: 1, RetainMax: 1, OlderThan: now, MaxDeletes: 999}, now)
		if plan := policy.Decide(history()); err != nil || len(plan.Snapshots) != 99 || plan.Demoted[0] != c.first {
			t.Errorf("with %v, the changelogs are %v: %v", c.options, plan.Demoted, err)
		}
	}
}

func TestAMisspeltRetentionOptionIsRefused(t *testing.T) {
	for key, refused := range map[string]bool{
		"snapshot.time_retained": true, "snaphot.time-retained": true, "snapshot.time-reatined": true, "SNAPSHOT.TIME-RETAINED": true,
		"snapshot.num-retained-min": true, "changelog.retention": true, "retain_min": true, "older_than": true,
		"snapshot.num-retained.min": false, "tag.num-retained-max": false, "snapshot.expire.execution-mode": false, "changelog-producer": false,
	} {
		if err := (retention.Overrides{Options: paimon.Options{key: "20"}}).Validate(); (err != nil) != refused {
			t.Errorf("%s gives %v", key, err)
		}
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for key, value := range map[string]string{
		"snapshot.num-retained.min": "0", "snapshot.num-retained.max": "5", "snapshot.time-retained": "soon",
		"snapshot.expire.limit": "-1", "changelog.time-retained": "1 week", "consumer.expiration-time": "-1 d",
	} {
		_, err := retention.Resolve(paimon.Options{key: value}, retention.Overrides{}, now)
		if err == nil || !strings.Contains(err.Error(), strings.TrimSuffix(key, "max")) {
			t.Errorf("%s=%s gives %v", key, value, err)
		}
	}
}

func TestUnperformedDuties(t *testing.T) {
	got := retention.UnperformedDuties(paimon.Options{"partition.expiration-time": "7 d", "tag.automatic-creation": "NONE"})
	if !slices.Equal(got, []retention.Duty{{Name: "partition expiry", Option: "partition.expiration-time"}}) {
		t.Errorf("got %v", got)
	}
}
