//go:build interop

package perform_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
)

// dice makes the seeded choices of a test.
type dice struct{ *rand.Rand }

func newDice(seed int) dice { return dice{rand.New(rand.NewPCG(uint64(seed), 16))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// layout is a way to partition a table by time.
type layout struct {
	// keys are columns, and values has for each a layout of package time, or "" for a region.
	keys, values       []string
	pattern, formatter string
	// period is the time between two partitions.
	period time.Duration
}

const day = 24 * time.Hour

var layouts = []layout{
	{keys: []string{"dt STRING"}, values: []string{"2006-01-02"}, period: day},
	{keys: []string{"dt STRING"}, values: []string{"2006-01-02 15:04:05"}, period: 30 * time.Minute},
	{keys: []string{"dt STRING", "hr STRING"}, values: []string{"20060102", "15"}, pattern: "$dt $hr", formatter: "yyyyMMdd HH", period: time.Hour},
	{keys: []string{"dt STRING", "region STRING"}, values: []string{"20060102", ""}, formatter: "yyyyMMdd", period: day},
	{keys: []string{"region STRING", "dt STRING"}, values: []string{"", "2006/01/02"}, pattern: "$dt", formatter: "yyyy/MM/dd", period: day},
	{keys: []string{"d INT", "dm INT", "dmy INT"}, values: []string{"2", "1", "2006"}, pattern: "$dmy-$dm-$d", period: day},
	{keys: []string{"dt STRING", "hr INT"}, values: []string{"2006-01-02", "15"}, pattern: "$dt $hr:00:00", period: time.Hour},
	{keys: []string{"dt INT"}, values: []string{"20060102"}, formatter: "yyyyMMdd", period: day},
	{keys: []string{"dt BIGINT"}, values: []string{"2006010215"}, formatter: "yyyyMMddHH", period: time.Hour},
	{keys: []string{"dt STRING"}, values: []string{"200601021504"}, formatter: "yyyyMMddHHmm", period: 30 * time.Minute},
	{keys: []string{"dt STRING"}, values: []string{"2.1.06"}, formatter: "d.M.yy", period: day},
	{keys: []string{"dt STRING"}, values: []string{"2006-01-02T15:04:05.000"}, formatter: "uuuu-MM-dd'T'HH:mm:ss.SSS", period: time.Hour},
	{keys: []string{"dt TIMESTAMP(3)"}, values: []string{"2006-01-02T15:04"}, formatter: "yyyy-MM-dd'T'HH:mm", period: time.Hour},
	// Java finds no time in these two: a month has no day, and a DATE is read as a number of days.
	{keys: []string{"dt STRING"}, values: []string{"2006-01"}, formatter: "yyyy-MM", period: 30 * day},
	{keys: []string{"dt DATE"}, values: []string{"2006-01-02"}, period: day},
}

func (l layout) names() (names []string) {
	for _, column := range oracle.Columns(l.keys...) {
		names = append(names, column.Name)
	}
	return names
}

// options are those under which Java reads the layout's times.
func (l layout) options() map[string]string {
	options := map[string]string{"partition.timestamp-pattern": l.pattern, "partition.timestamp-formatter": l.formatter}
	maps.DeleteFunc(options, func(_, value string) bool { return value == "" })
	return options
}

// partition returns that of a time on the wall clock. An odd one has one value
// that is null, or that a careless job could have written.
func (l layout) partition(d dice, wall time.Time, odd, nullable bool) oracle.Partition {
	partition, spoilt := oracle.Partition{}, d.IntN(len(l.keys))
	for i, column := range oracle.Columns(l.keys...) {
		value := wall.Format(l.values[i])
		if l.values[i] == "" {
			value = pick(d, "eu", "us west", "50%", "日本")
		}
		switch partition[column.Name] = value; {
		case !odd || i != spoilt:
		case nullable && d.oneIn(4):
			partition[column.Name] = nil
		case column.Type == "STRING":
			partition[column.Name] = misspell(d, value)
		case strings.HasSuffix(column.Type, "INT"):
			partition[column.Name] = pick(d, "0", "-1", "-"+value, "24", "31", "99", value[:len(value)-1]+"0", "20230230")
		}
	}
	return partition
}

func misspell(d dice, value string) string {
	letters := []rune(value)
	at := d.IntN(len(letters))
	head, tail := string(letters[:at]), string(letters[at+1:])
	return pick(d,
		head+tail, head+"9"+tail, head+"3"+tail, head+"0"+tail, head+"0"+string(letters[at:]), head+"x"+tail, head+"٣"+tail,
		" "+value, value+" ", "+"+value, "-"+value, value+"0", value+".5", value+" 7:5:3", value+" 24:00:00", value+"T00:00:00",
		strings.ReplaceAll(value, "-0", "-"), strings.ReplaceAll(value, "-", ""),
		pick(d, "", "unknown", "null", "0-1-1", "2023-02-30", "20230230", "2023/02/29", "2023-13-01", "00000000", "24", "9999-12-31"))
}

// zones have no daylight saving, the usual kind, one of half an hour, and one at midnight.
var zones = []string{"America/New_York", "Asia/Shanghai", "Europe/Berlin", "Australia/Lord_Howe", "UTC", "America/Santiago", "+05:45"}

// nearDaylightSaving returns a time of 2024 that is close to a change of a zone's offset, if it has any.
func nearDaylightSaving(d dice, zone *time.Location) time.Time {
	at := time.Date(2024, pick(d, time.February, time.July), 1, 0, 0, 0, 0, zone)
	if _, change := at.ZoneBounds(); change.Year() == 2024 {
		at = change
	}
	return at.Add(pick(d, -30*time.Minute, 0, 30*time.Minute, 90*time.Minute, 5*time.Hour, 23*time.Hour, 2*day))
}

// wallClock returns what a clock in the time's zone shows, as a time that no daylight saving moves.
func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// minutes spells a duration for Paimon.
func minutes(d time.Duration) string { return fmt.Sprintf("%d min", d/time.Minute) }
