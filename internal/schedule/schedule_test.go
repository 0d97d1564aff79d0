package schedule

import (
	"fmt"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"
)

var noon = time.Date(2026, 3, 28, 12, 0, 0, 0, time.UTC)

func window(t *testing.T, text string) Window {
	t.Helper()
	w, zone, err := ParseWindow(text)
	if err == nil {
		w.Zone, err = time.LoadLocation(zone)
	}
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestAWindowOpensByTheClocksOfItsZone(t *testing.T) {
	for _, c := range [][3]string{
		{"22:00-06:00", "2026-03-20T12:00:30Z", "2026-03-20T22:00:00Z"},
		{"22:00-06:00", "2026-03-20T23:59:59Z", "2026-03-20T23:59:59Z"},
		{"22:00-06:00", "2026-03-21T05:59:59Z", "2026-03-21T05:59:59Z"},
		{"22:00-06:00", "2026-03-21T06:00:00Z", "2026-03-21T22:00:00Z"},
		{"9-17", "2026-03-20T17:00:00Z", "2026-03-21T09:00:00Z"},
		{"18:10 – 24:00", "2026-03-20T00:00:00Z", "2026-03-20T18:10:00Z"},
		{"0-24", "2026-03-20T07:00:00Z", "2026-03-20T07:00:00Z"},
		{"01:00-02:00 Asia/Kathmandu", "2026-03-20T12:00:00Z", "2026-03-20T19:15:00Z"},
		// Berlin's clocks go from 02:00 to 03:00 on 29 March, and back on 25 October.
		{"02:30-04:00 Europe/Berlin", "2026-03-28T12:00:00Z", "2026-03-29T01:00:00Z"},
		{"02:00-03:00 Europe/Berlin", "2026-03-28T12:00:00Z", "2026-03-30T00:00:00Z"},
		{"04:00-05:00 Europe/Berlin", "2026-10-24T12:00:00Z", "2026-10-25T03:00:00Z"},
	} {
		now, _ := time.Parse(time.RFC3339, c[1])
		if got := window(t, c[0]).Next(now).Format(time.RFC3339); got != c[2] {
			t.Errorf("at %s, %s is next open at %s, want %s", c[1], c[0], got, c[2])
		}
	}
	for _, text := range []string{"", "22:00", "25-3", "22:60-23:00", "6-6", "3-24:01", "10pm-6am"} {
		if _, _, err := ParseWindow(text); err == nil {
			t.Errorf("%q is taken for a window", text)
		}
	}
}

func TestPausesDoubleUpToABound(t *testing.T) {
	for failures, want := range map[int]time.Duration{1: 30 * time.Second, 2: time.Minute, 6: 16 * time.Minute, 1000: 16 * time.Minute} {
		if got := Backoff(30*time.Second, failures); got != want {
			t.Errorf("after %d failures the pause is %v, want %v", failures, got, want)
		}
	}
	for unchanged, most := range map[int]time.Duration{0: 30 * time.Second, 1: time.Minute, 4: 5 * time.Minute, 1 << 30: 5 * time.Minute} {
		if got := NextLook("t", noon, unchanged, 30*time.Second, 5*time.Minute).Sub(noon); got > most || got < most*3/4 {
			t.Errorf("after %d idle looks the pause is %v, want just under %v", unchanged, got, most)
		}
	}
}

func slotsOf(i int, w Window) Slots {
	return Slots{Name: fmt.Sprint("/lake/db.db/t", i), Period: day, Window: w}
}

func TestSlotsAreSpreadAndComeInEachPeriod(t *testing.T) {
	for _, w := range []Window{{}, window(t, "22:00-06:00 Europe/Berlin")} {
		byHour := map[time.Time]int{}
		for i := range 600 {
			slots, last := slotsOf(i, w), noon
			byHour[slots.First(noon).Truncate(time.Hour)]++
			for range 5 {
				next := slots.After(last)
				if longest := map[bool]time.Duration{true: day, false: 2 * day}[w.Always()]; !next.After(last) || next.Sub(last) > longest || !w.Open(next) {
					t.Fatalf("in the window %v, the slot after %v is %v", w, last, next)
				}
				// A process that starts in between comes to the same one.
				if between := last.Add(next.Sub(last) / 2); !slots.After(between).Equal(next) {
					t.Fatalf("the slot after %v is %v, but after %v it is %v", last, next, between, slots.After(between))
				}
				last = next
			}
		}
		for hour, tables := range byHour {
			if most := map[bool]int{true: 50, false: 150}[w.Always()]; tables > most {
				t.Errorf("in the window %v, %d of 600 tables have their slot in the hour from %v", w, tables, hour)
			}
		}
	}
}

func TestAProcessThatRestartsOftenRunsEachSlotAndFewAtOnce(t *testing.T) {
	for name, c := range map[string]struct{ up, every, within time.Duration }{
		"for a second in five minutes": {time.Second, 5 * time.Minute, day},
		"for the same hours each day":  {3 * time.Hour, day, 20 * day},
	} {
		const tables = 200
		ran := map[int]bool{}
		for start := noon; start.Before(noon.Add(c.within)); start = start.Add(c.every) {
			atOnce := 0
			for i := range tables {
				first := slotsOf(i, Window{}).First(start)
				if !first.After(start) {
					atOnce++
				}
				if first.Before(start.Add(c.up)) {
					ran[i] = true
				}
			}
			if atOnce > tables/20 {
				t.Fatalf("up %s: %d tables are due at the start", name, atOnce)
			}
		}
		if len(ran) != tables {
			t.Errorf("up %s: only %d of %d tables had a slot", name, len(ran), tables)
		}
	}
}

func TestTheNeediestGoesFirstAndNoneStarves(t *testing.T) {
	want := []Claim{
		{Since: noon.Add(-time.Hour), Need: 1},
		{Since: noon, Need: 1 << 40},
		{Since: noon, Need: 500},
		{Since: noon, Need: 5},
		{Since: noon, Need: 1 << 40, Failing: true},
	}
	got := slices.Clone(want)
	slices.Reverse(got)
	if slices.SortFunc(got, Claim.Compare); !slices.Equal(got, want) {
		t.Errorf("the order is %v", got)
	}
}

func TestFailingTablesLeaveHalfOfThePlaces(t *testing.T) {
	places := Places{Limit: 4}
	leave := places.Take(true)
	if places.Take(true); places.Free(true) || !places.Free(false) {
		t.Error("two failing tables should leave the other places to sound ones")
	}
	places.Take(false)
	if places.Take(false); places.Free(false) {
		t.Error("a fifth place is free")
	}
	if leave(); !places.Free(true) {
		t.Error("the place that a failing table left is not free")
	}
}
