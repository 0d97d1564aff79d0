package tagging

import (
	"time"

	"github.com/lakedredge/dredge/model/paimon"
)

// Cursor walks a branch's snapshots in ascending order, and finds the tags that are
// due. The tags themselves are all the state that Paimon keeps.
type Cursor struct {
	schedule *Schedule
	zone     *time.Location
	exists   map[string]bool
	// after is the snapshot of the latest automatic tag, and next the start of the
	// period that follows that tag's. Without such a tag, resumed is false.
	after   int64
	next    time.Time
	resumed bool
}

// Start returns the cursor of a branch with the given tags. If some are automatic,
// pass the latest to [Cursor.Resume].
func (s *Schedule) Start(zone *time.Location, names []string) *Cursor {
	c := &Cursor{schedule: s, zone: zone, exists: map[string]bool{}}
	for _, name := range names {
		c.exists[name] = true
	}
	return c
}

// Resume goes on after an automatic tag.
func (c *Cursor) Resume(name string, snapshot int64) {
	start, _ := c.schedule.start(name)
	c.pass(start, snapshot)
}

func (c *Cursor) pass(start time.Time, snapshot int64) {
	c.after, c.next, c.resumed = snapshot, start.Add(c.schedule.period), true
}

// Passed reports whether a snapshot is too old to be looked at.
func (c *Cursor) Passed(id int64) bool { return id <= c.after }

// Due returns the name of the tag that is due on a snapshot, or "".
func (c *Cursor) Due(s *paimon.Snapshot) string {
	start, due := c.period(s)
	if name := start.Format(c.schedule.layout); due && !c.exists[name] {
		return name
	}
	return ""
}

// Advance moves past a snapshot, once the tag that was due on it, if any, exists.
func (c *Cursor) Advance(s *paimon.Snapshot) {
	if start, due := c.period(s); due {
		c.exists[start.Format(c.schedule.layout)] = true
		c.pass(start, s.ID)
	}
}

// period returns the start of the one that a snapshot closes.
func (c *Cursor) period(s *paimon.Snapshot) (start time.Time, due bool) {
	length := c.schedule.period
	at, timed := c.schedule.timeOf(s, c.zone)
	switch {
	case !timed || c.Passed(s.ID) || c.resumed && at.Add(-c.schedule.delay).Before(c.next.Add(length)):
		return time.Time{}, false
	case c.resumed && c.schedule.completes:
		return c.next, true
	}
	return time.UnixMilli(at.UnixMilli() / length.Milliseconds() * length.Milliseconds()).UTC().Add(-length), true
}
