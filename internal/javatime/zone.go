package javatime

import "time"

// Wall returns what the clocks of t's zone read at t.
func Wall(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// AtZone returns the instant of a wall-clock reading. One that occurs twice is the
// earlier, and one that the clocks skip moves on by the length of the gap. Go's
// time.Date promises neither.
func AtZone(wall time.Time, zone *time.Location) time.Time {
	withOffsetAt := func(t time.Time) time.Time {
		_, offset := t.In(zone).Zone()
		return wall.Add(-time.Duration(offset) * time.Second).In(zone)
	}
	// No offset reaches a day, so these are the offsets before and after any change nearby.
	before, after := withOffsetAt(wall.Add(-24*time.Hour)), withOffsetAt(wall.Add(24*time.Hour))
	if !Wall(before).Equal(wall) && Wall(after).Equal(wall) {
		return after
	}
	return before
}
