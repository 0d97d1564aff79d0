package schedule

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

const (
	day          = 24 * time.Hour
	minutesInDay = 24 * 60
)

// Window is the same hours of each day, by the clocks of a zone. The zero value is always open.
type Window struct {
	// start and end count minutes from midnight. The end is not included, and may come first.
	start, end int
	// Zone must be set unless the window is always open.
	Zone *time.Location
}

var hoursShape = regexp.MustCompile(`^(\d\d?)(?::([0-5]\d))?\s*[-–—]\s*(\d\d?)(?::([0-5]\d))?(?:\s+(\S+))?$`)

// ParseWindow reads hours such as "22:00-06:00", and returns the name of the zone that follows them, if any.
func ParseWindow(text string) (_ Window, zone string, _ error) {
	m := hoursShape.FindStringSubmatch(text)
	if m == nil {
		return Window{}, "", fmt.Errorf("%q is not a window such as 22:00-06:00 or 22:00-06:00 Europe/Berlin", text)
	}
	minute := func(hours, minutes string) int {
		h, _ := strconv.Atoi(hours)
		m, _ := strconv.Atoi(minutes) // absent is zero
		return h*60 + m
	}
	start, end := minute(m[1], m[2]), minute(m[3], m[4])
	if start >= minutesInDay || end > minutesInDay {
		return Window{}, "", fmt.Errorf("%q has an hour that no day has", text)
	} else if start == end {
		return Window{}, "", fmt.Errorf("%q ends when it starts; for no limit, write always", text)
	}
	return Window{start: start, end: end % minutesInDay}, m[5], nil
}

// Always reports whether the window never closes.
func (w Window) Always() bool { return w.start == w.end }

// minutesAfter is how many minutes a clock shows after another reading.
func minutesAfter(minute, earlier int) int { return (minute - earlier + minutesInDay) % minutesInDay }

func (w Window) length() time.Duration {
	return time.Duration(minutesAfter(w.end, w.start)) * time.Minute
}

func (w Window) minuteOf(t time.Time) int {
	hour, minute, _ := t.In(w.Zone).Clock()
	return hour*60 + minute
}

// Open reports whether t is within the window.
func (w Window) Open(t time.Time) bool {
	return w.Always() || minutesAfter(w.minuteOf(t), w.start) < minutesAfter(w.end, w.start)
}

// Next returns t if the window is open, and otherwise when it opens.
func (w Window) Next(t time.Time) time.Time {
	for !w.Open(t) {
		// It stops at each half hour, where the clocks may change.
		minute := w.minuteOf(t)
		t = t.Truncate(time.Minute).Add(time.Duration(min(minutesAfter(w.start, minute), 30-minute%30)) * time.Minute)
	}
	return t
}

func (w Window) String() string {
	if w.Always() {
		return "always"
	}
	return fmt.Sprintf("%02d:%02d-%02d:%02d %s", w.start/60, w.start%60, w.end/60, w.end%60, w.Zone)
}
