// Package tagging holds the decisions about tags that Paimon makes: on which snapshot
// an automatic tag is due and under what name, what a tag's file holds, and when a tag
// has expired.
//
// Paimon works in wall times, which have no zone. Here they are time.Time values in UTC.
package tagging

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/model/paimon"
)

// The options that other packages name.
const (
	KeyMode          = "tag.automatic-creation"
	KeyRetainedMax   = "tag.num-retained-max"
	KeyTimeRetained  = "tag.default-time-retained"
	KeyExpireEnabled = "tag.time-expire-enabled"
)

const (
	keyPeriod        = "tag.creation-period"
	keyDuration      = "tag.creation-period-duration"
	keyDelay         = "tag.creation-delay"
	keyFormatter     = "tag.period-formatter"
	keyCompletion    = "tag.automatic-completion"
	keyProcessZone   = "sink.process-time-zone"
	keyWatermarkZone = "sink.watermark-time-zone"
)

// Uses reports whether [ReadSchedule] reads a table option.
func Uses(option string) bool {
	return slices.Contains([]string{KeyMode, keyPeriod, keyDuration, keyDelay, keyFormatter, keyCompletion, keyProcessZone, keyWatermarkZone}, option)
}

// Schedule says when a table's automatic tags are due.
type Schedule struct {
	// Zone is the one that the table names. If it is empty, the writers' own applies.
	Zone string

	byWatermark, completes bool
	period, delay          time.Duration
	layout                 string
	// daily names may go on after a space.
	daily bool
}

// Scheduled reports whether a table's options ask for tags by the clock. Those of the
// mode "batch" are made by each batch writer.
func Scheduled(options paimon.Options) bool {
	return !slices.Contains([]string{"", "none", "batch"}, word(options, KeyMode, ""))
}

func word(options paimon.Options, key, fallback string) string {
	return strings.ToLower(strings.TrimSpace(options.Text(key, fallback)))
}

// choose reads an option that has one of a few values.
func choose[T any](options paimon.Options, key, fallback string, meanings map[string]T) (T, error) {
	meaning, known := meanings[word(options, key, fallback)]
	if !known {
		return meaning, fmt.Errorf("option %s: %q is none of %s", key, options[key], strings.Join(slices.Sorted(maps.Keys(meanings)), ", "))
	}
	return meaning, nil
}

// ReadSchedule returns nil unless the options are [Scheduled].
func ReadSchedule(options paimon.Options) (*Schedule, error) {
	if !Scheduled(options) {
		return nil, nil
	}
	s := &Schedule{Zone: strings.TrimSpace(options[keyProcessZone])}
	var modeErr, delayErr, completionErr error
	s.byWatermark, modeErr = choose(options, KeyMode, "", map[string]bool{"none": false, "batch": false, "process-time": false, "watermark": true})
	s.delay, delayErr = options.Duration(keyDelay, 0)
	s.completes, completionErr = options.Bool(keyCompletion, false)
	if err := cmp.Or(modeErr, delayErr, completionErr, s.readPeriod(options)); err != nil {
		return nil, err
	} else if s.delay >= s.period {
		return nil, fmt.Errorf("option %s: %v is not less than the period of tags, %v", keyDelay, s.delay, s.period)
	}
	if s.byWatermark {
		s.Zone = cmp.Or(strings.TrimSpace(options[keyWatermarkZone]), "UTC")
	}
	return s, nil
}

func (s *Schedule) readPeriod(options paimon.Options) (err error) {
	if _, set := options[keyDuration]; set {
		s.layout = "200601021504"
		if s.period, err = options.Duration(keyDuration, 0); err == nil && s.period < time.Millisecond {
			err = fmt.Errorf("option %s: %v is too short", keyDuration, s.period)
		}
		return err
	}
	const dashed = "2006-01-02 15"
	s.period, err = choose(options, keyPeriod, "daily", map[string]time.Duration{"daily": 24 * time.Hour, "hourly": time.Hour, "two-hours": 2 * time.Hour})
	if s.layout = dashed; err != nil || s.period == 2*time.Hour { // which has one form
		return err
	}
	layouts := map[string]string{"with_dashes": dashed, "without_dashes": "20060102 15", "without_dashes_and_spaces": "2006010215"}
	if s.layout, err = choose(options, keyFormatter, "with_dashes", layouts); s.period == 24*time.Hour {
		s.layout, s.daily = strings.TrimRight(s.layout, " 15"), true
	}
	return err
}

// start returns that of the period which a tag stands for. Any tag whose name has the
// form is automatic, whoever made it.
func (s *Schedule) start(name string) (_ time.Time, automatic bool) {
	if strings.Contains(name, "/") { // Paimon does not list such a tag
		return time.Time{}, false
	} else if s.daily {
		name, _, _ = strings.Cut(name, " ")
	}
	t, err := time.Parse(s.layout, name)
	return t, err == nil && t.Format(s.layout) == name
}

// Automatic returns those of some tags that are automatic, from the latest period back.
func (s *Schedule) Automatic(names []string) (automatic []string) {
	starts := map[string]time.Time{}
	for _, name := range names {
		if start, ok := s.start(name); ok {
			automatic, starts[name] = append(automatic, name), start
		}
	}
	slices.SortFunc(automatic, func(a, b string) int { return cmp.Or(starts[b].Compare(starts[a]), strings.Compare(a, b)) })
	return automatic
}

// timeOf returns a snapshot's wall time, if it has one that a name could show.
func (s *Schedule) timeOf(snapshot *paimon.Snapshot, zone *time.Location) (time.Time, bool) {
	millis := &snapshot.TimeMillis
	if s.byWatermark {
		millis = snapshot.Watermark
	}
	// The bounds are the years 1 and 9999. Flink marks the two ends of time with the extreme values.
	if millis == nil || *millis < -62135596800000 || *millis > 253370764800000 {
		return time.Time{}, false
	}
	return Wall(time.UnixMilli(*millis).In(zone)), true
}

// MadeEarly reports whether an automatic tag is on a snapshot from before its period
// ended in a zone. If Paimon made it, its writers are east of that zone.
func (s *Schedule) MadeEarly(name string, tagged *paimon.Snapshot, zone *time.Location) bool {
	start, _ := s.start(name)
	at, timed := s.timeOf(tagged, zone)
	return timed && at.Before(start.Add(s.period))
}

// Wall returns what a clock in t's zone shows at t.
func Wall(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}
