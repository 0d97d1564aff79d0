package tagging

import (
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/lakedredge/dredge/model/paimon"
)

// Retention is a tag's own. A tag without one is permanent.
type Retention struct {
	// Created is a wall time.
	Created time.Time
	// exact says that Created is an instant instead, as a REST catalog gives it.
	exact  bool
	Length time.Duration
}

// Content returns the file of a tag on a snapshot, or on another tag's. Fields that we do
// not know are kept. Retention may be nil.
func Content(source *paimon.Snapshot, retention *Retention) ([]byte, error) {
	if retention == nil && source.TagCreateTime == nil && source.TagTimeRetained == nil {
		return source.Raw, nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(source.Raw, &fields); err != nil {
		return nil, err
	}
	delete(fields, "tagCreateTime")
	delete(fields, "tagTimeRetained")
	if retention != nil {
		t, length := retention.Created, retention.Length
		fields["tagCreateTime"] = fmt.Appendf(nil, "[%d,%d,%d,%d,%d,%d,%d]", t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond())
		fields["tagTimeRetained"] = fmt.Appendf(nil, "%d.%09d", int64(length/time.Second), int64(length%time.Second))
	}
	return json.MarshalIndent(fields, "", "  ")
}

// RetentionOf returns nil for a permanent tag, and an error for a form that Paimon does not write.
func RetentionOf(tag *paimon.Snapshot) (*Retention, error) {
	if tag.TagCreateTime == nil || tag.TagTimeRetained == nil {
		return nil, nil
	}
	var (
		parts   []int
		n       [7]int // Seconds and nanoseconds are left out if they are zero.
		seconds float64
	)
	err := json.Unmarshal(tag.TagCreateTime, &parts)
	copy(n[:], parts)
	t := time.Date(n[0], time.Month(n[1]), n[2], n[3], n[4], n[5], n[6], time.UTC)
	exact := err != nil && json.Unmarshal(tag.TagCreateTime, &t) == nil
	if !exact && (err != nil || len(parts) < 5 || len(parts) > len(n) || n != [7]int{t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond()}) {
		return nil, fmt.Errorf("its tagCreateTime, %.60q, is not a date and time", tag.TagCreateTime)
	}
	if err := json.Unmarshal(tag.TagTimeRetained, &seconds); err != nil || seconds < 0 {
		return nil, fmt.Errorf("its tagTimeRetained, %.60q, is not a number of seconds", tag.TagTimeRetained)
	}
	retention := &Retention{Created: t, exact: exact, Length: math.MaxInt64}
	if whole, fraction := math.Modf(seconds); whole < float64(retention.Length/time.Second) {
		retention.Length = time.Duration(whole)*time.Second + time.Duration(math.Round(fraction*1e6))*time.Microsecond
	}
	return retention, nil
}

// WhyExpired returns "" for a tag that stays. Wall times are read in now's zone, and are
// compared as Paimon does: a retention of a day ends at the same time of the next day, also
// across a change to daylight saving. olderThan may be zero. It dates a permanent tag, whose
// retention is nil, by its file's time, which is zero if it is not known.
func WhyExpired(retention *Retention, modified, now, olderThan time.Time) string {
	const layout = time.DateTime
	if retention != nil && retention.exact {
		retention = &Retention{Created: Wall(retention.Created.In(now.Location())), Length: retention.Length}
	}
	cutoff := Wall(olderThan.In(now.Location()))
	switch written := Wall(modified.In(now.Location())); {
	case retention != nil && Wall(now).After(retention.Created.Add(retention.Length)):
		return "its retention ended at " + retention.Created.Add(retention.Length).Format(layout)
	case olderThan.IsZero():
	case retention != nil && retention.Created.Before(cutoff):
		return "it was created at " + retention.Created.Format(layout)
	// In the hour that repeats, the wall times alone could take a tag that is younger.
	case retention == nil && !modified.IsZero() && written.Before(cutoff) && modified.Before(olderThan):
		return "it has no retention, and was written at " + written.Format(layout)
	}
	return ""
}
