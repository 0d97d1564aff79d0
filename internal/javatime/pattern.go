// Package javatime reads dates and times as Java's DateTimeFormatter does, for the
// numeric letters of its patterns, and places them in a zone as Java does.
//
// A wall-clock reading, which is Java's LocalDateTime, is a time.Time in UTC.
package javatime

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// maxPatternBytes bounds the work for each text, and the nesting of optional sections.
const maxPatternBytes = 256

type field int

const (
	year field = iota
	yearOfEra
	month
	dayOfMonth
	dayOfYear
	hour
	minute
	second
	nano
	fieldCount
)

var fieldOfLetter = map[byte]field{
	'u': year, 'y': yearOfEra, 'M': month, 'd': dayOfMonth, 'D': dayOfYear, 'H': hour, 'm': minute, 's': second, 'S': nano,
}

// signStyle says which signs a number may have.
type signStyle int

const (
	noSign signStyle = iota
	minusOnly
	// plusIfLong takes a minus, and needs a plus exactly if there are more than minDigits.
	plusIfLong
)

// anyDigits is the width that Java gives a number which has no other limit.
const anyDigits = 19

// Formatter reads texts of one pattern.
type Formatter struct {
	elements section
	// lenient rolls an overflow forward, so that month 13 is next January.
	lenient bool
}

// Default returns the formatter of a Paimon table that names none: year-month-day,
// and an optional " hour:minute:second" with an optional fraction.
func Default() *Formatter {
	short := func(f field) *number { return &number{field: f, minDigits: 1, maxDigits: 2, sign: minusOnly} }
	return &Formatter{lenient: true, elements: section{
		&number{field: year, minDigits: 1, maxDigits: 10, sign: minusOnly}, literal("-"), short(month), literal("-"), short(dayOfMonth),
		optional{
			literal(" "), short(hour), literal(":"), short(minute), literal(":"), short(second),
			optional{literal("."), &number{field: nano, minDigits: 1, maxDigits: 9}},
		},
	}}
}

// Compile returns the formatter of a pattern. It refuses, by name, any part that it
// does not implement in full.
func Compile(pattern string) (*Formatter, error) {
	if len(pattern) > maxPatternBytes {
		return nil, fmt.Errorf("the formatter is longer than %d bytes", maxPatternBytes)
	}
	c := &compiler{rest: pattern}
	elements, err := c.section(false)
	switch {
	case err != nil:
	case c.used[year] && c.used[yearOfEra]:
		err = errors.New(`dredge does not implement "y" together with "u"`)
	case c.used[dayOfYear] && (c.used[month] || c.used[dayOfMonth]):
		err = errors.New(`dredge does not implement "D", the day of the year, together with "M" or "d"`)
	}
	if err != nil {
		return nil, fmt.Errorf("the formatter %q: %w", pattern, err)
	}
	return &Formatter{elements: elements}, nil
}

type compiler struct {
	rest string
	used [fieldCount]bool
}

// section compiles up to the end of the pattern, or if nested up to a "]".
func (c *compiler) section(nested bool) (elements section, _ error) {
	// leader is the number that the last run of fixed-width numbers follows.
	var leader *number
	for c.rest != "" {
		if c.rest[0] == ']' && nested {
			c.rest = c.rest[1:]
			break
		}
		next, err := c.element()
		if err != nil {
			return nil, err
		}
		if n, _ := next.(*number); n != nil && leader != nil && n.minDigits == n.maxDigits && n.sign == noSign {
			leader.reserved += n.maxDigits
		} else {
			if n != nil && leader != nil {
				leader.reserved = 0
			}
			leader = n
		}
		elements = append(elements, next)
	}
	return elements, nil
}

func (c *compiler) element() (element, error) {
	first := c.rest[0]
	if 'a' <= first && first <= 'z' || 'A' <= first && first <= 'Z' {
		return c.number()
	}
	text := c.rest[:1]
	switch c.rest = c.rest[1:]; first {
	case '\'':
		return c.quoted()
	case '[':
		inner, err := c.section(true)
		return optional(inner), err
	case ']', '{', '}', '#':
		return nil, fmt.Errorf("Java does not allow %q there", text) //nolint:staticcheck // It is a name.
	}
	return literal(text), nil
}

// quoted follows an opening quote. Two quotes stand for one, inside a literal or alone.
func (c *compiler) quoted() (element, error) {
	for end := 0; end < len(c.rest); end++ {
		if strings.HasPrefix(c.rest[end:], "''") {
			end++
		} else if c.rest[end] == '\'' {
			text := cmp.Or(strings.ReplaceAll(c.rest[:end], "''", "'"), "'")
			c.rest = c.rest[end+1:]
			return literal(text), nil
		}
	}
	return nil, errors.New("a quote is not closed")
}

func (c *compiler) number() (element, error) {
	rest := strings.TrimLeft(c.rest, c.rest[:1])
	letters := c.rest[:len(c.rest)-len(rest)]
	f, known := fieldOfLetter[letters[0]]
	count := len(letters)
	n := &number{field: f, minDigits: count, maxDigits: count}
	switch isYear := f == year || f == yearOfEra; {
	case isYear && count == 2:
		n.offset = 2000
	case isYear && count < 4, f != nano && count == 1:
		n.maxDigits, n.sign = anyDigits, minusOnly
	case isYear:
		n.maxDigits, n.sign, known = anyDigits, plusIfLong, known && count <= 10
	case f == nano:
		known = count <= 9
	case f == dayOfYear:
		known = count == 3 // Versions of Java differ on "DD".
	default:
		known = count == 2
	}
	if !known {
		return nil, fmt.Errorf("dredge does not implement %q; it has y, u, M, MM, d, dd, D, DDD, H, HH, m, mm, s, ss and S", letters)
	}
	c.rest, c.used[f] = rest, true
	return n, nil
}
