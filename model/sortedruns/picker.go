// Package sortedruns picks the sorted runs of a primary-key table's bucket that are
// compacted next, as Paimon's universal and full compactions do. It does no I/O.
package sortedruns

import (
	"math"
	"slices"
	"time"
)

// Pick is the files of a bucket to compact.
type Pick struct {
	// Files are all of the bucket's up to OutputLevel, unless TopOnly is set.
	Files []LevelFile
	// OutputLevel is above 0, and TopLevel is the highest that the bucket can have.
	OutputLevel, TopLevel int32
	// TopOnly says that Files are some of the top level, each to be rewritten by itself.
	TopOnly bool
}

// runList is a bucket that has files, as its sorted runs.
type runList struct {
	files Levels
	runs  []levelRun
	top   int32
}

func (p Picker) list(l Levels) runList {
	runs := l.runs()
	return runList{l, runs, max(p.top, runs[len(runs)-1].level)}
}

// settled reports whether the top level is all that there is.
func (r runList) settled() bool { return r.runs[0].level == r.top }

func (r runList) bytes(newest int) (sum int64) {
	for _, run := range r.runs[:newest] {
		sum += run.bytes
	}
	return sum
}

// take picks the newest runs, which leave none of level 0 or 1 behind. Their output lies
// just below the next, and so above any file that arrives later.
func (r runList) take(newest int) *Pick {
	if newest == 0 || r.settled() {
		return nil
	}
	pick := &Pick{Files: r.files[:r.runs[newest-1].end], OutputLevel: r.top, TopLevel: r.top}
	if newest < len(r.runs) {
		pick.OutputLevel = r.runs[newest].level - 1
	}
	return pick
}

// Full picks all of a bucket's runs. If it has only the top level, that leaves the files
// that have records to purge. It returns nil if there is nothing to do.
func (p Picker) Full(l Levels) *Pick {
	if len(l) == 0 {
		return nil
	}
	r := p.list(l)
	if !r.settled() {
		return r.take(len(r.runs))
	}
	files := slices.DeleteFunc(slices.Clone(l), func(f LevelFile) bool { return !f.Purgeable && !p.rules.RewriteAll })
	if len(files) == 0 {
		return nil
	}
	return &Pick{Files: files, OutputLevel: r.top, TopLevel: r.top, TopOnly: true}
}

// Minor picks as Paimon's universal compaction does, or returns nil. In lookup mode it
// takes level 0 even under lookup-compact=gentle, since no later attempt follows. now is
// in the writers' zone.
func (p Picker) Minor(l Levels, now time.Time) *Pick {
	if len(l) == 0 {
		return nil
	}
	r := p.list(l)
	if len(r.runs) > 1 && p.optimizeEvery >= 0 && !now.Before(r.lastFull(now).Add(p.optimizeEvery)) {
		return r.take(len(r.runs))
	}
	return p.universal(r, now, p.forcesUp)
}

// lastFull estimates when the bucket was last compacted fully, by the newest file of its
// top level. Without one it is long ago.
func (r runList) lastFull(now time.Time) time.Time {
	var newest int64
	for _, f := range r.files {
		if f.Level == r.top {
			newest = max(newest, f.CreatedMillis)
		}
	}
	if newest == 0 {
		return time.Time{}
	}
	_, offset := now.Zone()
	return time.UnixMilli(newest - int64(offset)*1000)
}

func (p Picker) universal(r runList, now time.Time, forceUp bool) *Pick {
	newest := p.runsToTake(r, now)
	if level0 := slices.IndexFunc(r.runs, func(run levelRun) bool { return run.level > 0 }); newest == 0 && forceUp && level0 != 0 {
		if newest = len(r.runs); level0 > 0 {
			newest = p.extend(r, level0, now)
		}
	}
	pick := r.take(newest)
	// Merging only the newer records of a key would change what readers get.
	if pick != nil && !p.rules.Associative(slices.ContainsFunc(pick.Files, func(f LevelFile) bool { return f.Retracts })) {
		return r.take(len(r.runs))
	}
	return pick
}

// runsToTake applies the first of the rules on sizes and counts that fires, or returns 0.
func (p Picker) runsToTake(r runList, now time.Time) int {
	all := len(r.runs)
	total, oldest := r.bytes(all), r.runs[all-1]
	belowTop := total
	if oldest.level == r.top {
		belowTop -= oldest.bytes
	}
	switch {
	case all == 1:
		return 0
	case total < p.totalBytes || p.incrementalBytes >= 0 && belowTop > p.incrementalBytes:
		return all
	case int64(all) < p.trigger:
		return 0
	case float64(total-oldest.bytes)*100 > float64(oldest.bytes)*float64(p.amplification):
		return all
	case p.isNear(r.runs[0].bytes, r.runs[1], now):
		return p.extend(r, 2, now)
	case int64(all) > p.trigger:
		return p.extend(r, all-int(p.trigger)+1, now)
	}
	return 0
}

// extend adds to the newest runs each next one that is near their size. Those of levels
// 0 and 1 are added whatever their size, as the output needs a free level above 0.
func (p Picker) extend(r runList, newest int, now time.Time) int {
	for bytes := r.bytes(newest); newest < len(r.runs) && (r.runs[newest].level <= 1 || p.isNear(bytes, r.runs[newest], now)); newest++ {
		bytes += r.runs[newest].bytes
	}
	return newest
}

func (p Picker) isNear(takenBytes int64, next levelRun, now time.Time) bool {
	const hours = 24
	ratio, hour := p.sizeRatio, int64(now.Hour())
	start, end := p.offPeakStart, p.offPeakEnd
	if end < start { // They span midnight.
		if end += hours; hour < start {
			hour += hours
		}
	}
	if min(p.offPeakStart, p.offPeakEnd) >= 0 && start <= hour && hour < end {
		ratio += p.offPeakRatio
	}
	return float64(next.bytes) <= float64(takenBytes)*float64(100+ratio)/100
}

// Wait is what a stream remembers of a bucket that time alone will give work. The zero
// value is a bucket that waits for nothing.
type Wait struct {
	// Level0 and BelowTop are since when the stream has left files there.
	Level0, BelowTop time.Time
	// Due is when to pick again, even if the bucket has not changed.
	Due time.Time
}

// Next is [Picker.Minor] for a stream that polls at some interval, with the options that
// count attempts or time. It takes the Wait that it last returned for the bucket. The new
// one holds only if the pick is carried out.
func (p Picker) Next(l Levels, now time.Time, interval time.Duration, last Wait) (*Pick, Wait) {
	if len(l) == 0 {
		return nil, Wait{}
	}
	r := p.list(l)
	if r.settled() {
		return nil, Wait{}
	}
	var next Wait
	if every, ok := p.fullPeriod(r, interval); ok {
		// The files' dates outlast a restart, but a writer's clock or zone may be ahead of ours.
		next.BelowTop = earliest(last.BelowTop, now)
		next.Due = next.BelowTop.Add(every)
		if byFiles := r.lastFull(now).Add(every); byFiles.Before(next.Due) {
			next.Due = byFiles
		}
		if !now.Before(next.Due) {
			return r.take(len(r.runs)), Wait{}
		}
	}
	forceUp := p.forcesUp
	if p.gentlePolls > 0 && r.runs[0].level == 0 {
		next.Level0 = earliest(last.Level0, now)
		due := next.Level0.Add(polls(p.gentlePolls-1, interval))
		forceUp, next.Due = !now.Before(due), earliest(next.Due, due)
	}
	switch pick := p.universal(r, now, forceUp); {
	case pick == nil:
		return nil, next
	case pick.OutputLevel == r.top:
		return pick, Wait{}
	default:
		return pick, Wait{BelowTop: next.BelowTop}
	}
}

// fullPeriod returns how long a stream may leave files below the top level.
func (p Picker) fullPeriod(r runList, interval time.Duration) (every time.Duration, ok bool) {
	every, optimizes := p.optimizeEvery, p.optimizeEvery >= 0 && len(r.runs) > 1
	if period := polls(p.fullPolls, interval) + p.fullEvery; p.periodic && (!optimizes || period < every) {
		every = period
	}
	return every, optimizes || p.periodic
}

func polls(count int64, interval time.Duration) time.Duration {
	return time.Duration(min(float64(count)*float64(interval), math.MaxInt64/2))
}

// earliest returns b if a is not set.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}
