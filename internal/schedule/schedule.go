// Package schedule decides when a warehouse's tables are looked at, and whose turn is
// next. Its functions are pure: the time is passed in.
package schedule

import (
	"cmp"
	"hash/fnv"
	"math/bits"
	"time"
)

// Backoff is the pause after so many failures in a row. It doubles up to 32 times the first.
func Backoff(first time.Duration, failures int) time.Duration {
	return first << min(max(failures-1, 0), 5)
}

// NextLook returns when to look at a table again, after so many looks that found no
// change. Each table's pauses are a little different, so that looks do not come in bursts.
func NextLook(table string, now time.Time, unchanged int, shortest, longest time.Duration) time.Time {
	pause := shortest
	for ; unchanged > 0 && pause < longest; unchanged-- {
		pause *= 2
	}
	pause = min(pause, max(longest, shortest))
	return now.Add(pause - share(table, pause/4))
}

// share gives a name its own part of a length, from none of it to just under all.
func share(name string, length time.Duration) time.Duration {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name))
	// Names that differ only at their end have hashes with the same high bits.
	part, _ := bits.Mul64(hash.Sum64()*0x9e3779b97f4a7c15, uint64(length))
	return time.Duration(part)
}

// Slots are the times of a slow job on one table. They follow from the clock and the name,
// so a process needs no record of its last run, and tables are spread over the period.
type Slots struct {
	Name   string
	Period time.Duration
	Window Window
}

// drift shortens the period, so that slots move round the clock. Otherwise a process
// that is down at the same hours each day would never meet those of some tables.
const drift = 0.9382

// First returns the first slot of a process that starts now. It may be a little earlier,
// so as to take up one that fell during a restart.
func (s Slots) First(now time.Time) time.Time {
	return s.After(now.Add(-min(s.Period/24, 10*time.Minute)))
}

// After returns the first slot that follows t.
func (s Slots) After(t time.Time) time.Time {
	first := s.unmovedAfter(t)
	if s.Window.Always() || s.Period < time.Hour {
		return s.Window.Next(first)
	}
	// One that falls outside the window is moved into it, by up to two days.
	next := s.moved(first)
	for at := s.unmovedAfter(t.Add(-2 * day)); at.Before(next); at = s.unmovedAfter(at) {
		if moved := s.moved(at); moved.After(t) && moved.Before(next) {
			next = moved
		}
	}
	return next
}

func (s Slots) unmovedAfter(t time.Time) time.Time {
	period := max(time.Duration(float64(s.Period)*drift), 1)
	since := (time.Duration(t.UnixNano()) - share(s.Name, period)) % period
	return t.Round(0).Add(period - (since+period)%period)
}

// moved leaves the last quarter of the window for the work to be done in.
func (s Slots) moved(t time.Time) time.Time {
	if s.Window.Open(t) {
		return t
	}
	return s.Window.Next(s.Window.Next(t).Add(share(s.Name, s.Window.length()*3/4)))
}

// Claim is a table's claim to a turn.
type Claim struct {
	// Since is when its work fell due, and Need counts the files or snapshots that wait.
	Since time.Time
	Need  int64
	// Failing says that its last turn failed.
	Failing bool
}

// rank gives a head start of a minute for each doubling of the need. That is bounded, so
// a table that has waited for long enough comes before any newcomer.
func (c Claim) rank() time.Time {
	if c.Failing {
		return c.Since
	}
	return c.Since.Add(-time.Duration(bits.Len64(uint64(c.Need))) * time.Minute)
}

// Compare orders claims, the next to be served first.
func (c Claim) Compare(other Claim) int {
	return cmp.Or(c.rank().Compare(other.rank()), cmp.Compare(other.Need, c.Need))
}

// Places bound some kind of work. Failing tables get at most half of them, since each
// may spend minutes on retries.
type Places struct {
	Limit         int
	used, failing int
}

// Free reports whether a table can have a place now.
func (p *Places) Free(failing bool) bool {
	return p.used < p.Limit && (!failing || p.failing < max(p.Limit/2, 1))
}

// Take takes a place until leave is called.
func (p *Places) Take(failing bool) (leave func()) {
	share := 0
	if failing {
		share = 1
	}
	p.used, p.failing = p.used+1, p.failing+share
	return func() { p.used, p.failing = p.used-1, p.failing-share }
}

// Pause is how long to leave a table's history alone after work on it that took so long.
// That work reads all that the table retains, and is kept to a tenth of the time.
func Pause(took time.Duration) time.Duration { return min(9*took, 10*time.Minute) }
