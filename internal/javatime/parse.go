package javatime

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// fields are what has been read of a text.
type fields struct {
	value [fieldCount]int64
	has   [fieldCount]bool
}

// element is a part of a pattern. It reads from the start of a text.
type element interface {
	read(text string, into *fields) (rest string, ok bool)
}

type literal string

func (l literal) read(text string, _ *fields) (string, bool) {
	return strings.CutPrefix(text, string(l))
}

type section []element

func (s section) read(text string, into *fields) (_ string, ok bool) {
	for _, e := range s {
		if text, ok = e.read(text, into); !ok {
			return "", false
		}
	}
	return text, true
}

// optional is read whole or not at all, and is not given back if what follows fails.
type optional section

func (o optional) read(text string, into *fields) (string, bool) {
	before := *into
	if rest, ok := section(o).read(text, into); ok {
		return rest, true
	}
	*into = before
	return text, true
}

type number struct {
	field                field
	minDigits, maxDigits int
	sign                 signStyle
	// reserved counts the digits to leave for the fixed-width numbers that follow at once.
	reserved int
	offset   int64
}

func (n *number) read(text string, into *fields) (string, bool) {
	plus, minus := strings.HasPrefix(text, "+"), strings.HasPrefix(text, "-")
	if plus && n.sign != plusIfLong || minus && n.sign == noSign {
		return "", false
	} else if plus || minus {
		text = text[1:]
	}
	available := len(text) - len(strings.TrimLeft(text, "0123456789"))
	digits := min(max(available-n.reserved, n.minDigits), n.maxDigits)
	if digits > available {
		return "", false
	}
	// An overflow gives the greatest value, which no field takes.
	value, _ := strconv.ParseInt(text[:digits], 10, 64)
	switch {
	case minus && value == 0, !minus && n.sign == plusIfLong && plus != (digits > n.minDigits):
		return "", false
	case minus:
		value = -value
	case n.field == nano:
		value *= int64(math.Pow10(9 - digits))
	}
	if value += n.offset; into.has[n.field] && into.value[n.field] != value {
		return "", false
	}
	into.value[n.field], into.has[n.field] = value, true
	return text[digits:], true
}

// maxYear bounds Java's years on both sides.
const maxYear = 999_999_999

// Parse returns the wall-clock reading that a whole text gives. As in Paimon, a text
// with a date and no usable time of day gives midnight.
func (f *Formatter) Parse(text string) (wall time.Time, ok bool) {
	var read fields
	if rest, ok := f.elements.read(text, &read); !ok || rest != "" {
		return time.Time{}, false
	}
	date, dateOK := read.date(f.lenient)
	sinceMidnight, timeOK := read.timeOfDay(f.lenient)
	wall = date.Add(sinceMidnight)
	return wall, dateOK && timeOK && inYears(int64(date.Year())) && inYears(int64(wall.Year()))
}

func inYears(y int64) bool { return -maxYear <= y && y <= maxYear }

func (f *fields) within(which field, lowest, highest int64) bool {
	return lowest <= f.value[which] && f.value[which] <= highest
}

func (f *fields) date(lenient bool) (time.Time, bool) {
	y := f.value[year] + f.value[yearOfEra] // A pattern has only one of them.
	if !inYears(y) || !f.has[year] && f.value[yearOfEra] < 1 {
		return time.Time{}, false
	}
	on := func(m, d int64) time.Time { return time.Date(int(y), time.Month(m), int(d), 0, 0, 0, 0, time.UTC) }
	switch m, d := f.value[month], f.value[dayOfMonth]; {
	case lenient:
		return on(m, d), inYears(int64(on(m, 1).Year()))
	case f.within(dayOfYear, 1, 366):
		date := on(1, f.value[dayOfYear])
		return date, date.Year() == int(y)
	case f.within(month, 1, 12) && f.within(dayOfMonth, 1, 31):
		// The 31st of a shorter month is its last day.
		return on(m, min(d, int64(on(m+1, 0).Day()))), true
	}
	return time.Time{}, false
}

func (f *fields) timeOfDay(lenient bool) (time.Duration, bool) {
	switch {
	case !f.has[hour]:
		return 0, f.within(minute, 0, 59) && f.within(second, 0, 59)
	case f.has[second] && !f.has[minute], f.has[nano] && !f.has[second]:
		// Java makes no time of an hour that a gap follows, and then checks nothing.
		return 0, true
	}
	since := time.Duration((f.value[hour]*60+f.value[minute])*60+f.value[second])*time.Second + time.Duration(f.value[nano])
	return since, lenient || f.within(hour, 0, 24) && f.within(minute, 0, 59) && f.within(second, 0, 59) && since <= 24*time.Hour
}
