package partitions

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/lakedredge/dredge/internal/javatime"
	"github.com/lakedredge/dredge/model/paimon"
)

// The table options of partition expiry.
const (
	TimeOption      = "partition.expiration-time"
	StrategyOption  = "partition.expiration-strategy"
	FormatterOption = "partition.timestamp-formatter"
	PatternOption   = "partition.timestamp-pattern"
	MaxOption       = "partition.expiration-max-num"
	BatchOption     = "partition.expiration-batch-size"
	SkipOption      = "compaction.skip-expired-partitions"
)

// The values of StrategyOption.
const (
	ValuesTime = "values-time"
	UpdateTime = "update-time"
)

// CheckStrategy returns an error unless a strategy is one of those.
func CheckStrategy(strategy string) error {
	if strategy != ValuesTime && strategy != UpdateTime {
		return fmt.Errorf("dredge does not implement the strategy %q; it has %s and %s", strategy, ValuesTime, UpdateTime)
	}
	return nil
}

// Expiry is a table's rule of partition expiry, at one moment.
type Expiry struct {
	// Cutoff is in the writers' zone. A partition expires if its time is strictly before it.
	Cutoff time.Time
	// WallCutoff is what the times in values are compared with. It reads as Cutoff does,
	// unless the zone's clocks skip that time.
	WallCutoff time.Time
	// Max bounds the partitions of one run, and Batch those of one commit.
	Max, Batch int

	printer *Printer
	// formatter is nil under update-time.
	formatter *javatime.Formatter
	pattern   []patternPart
}

// patternPart is the value of the partition key with some index, or for -1 a text.
type patternPart struct {
	key  int
	text string
}

// ReadExpiry returns nil if a table's partitions do not expire. now must be in its writers' zone.
func ReadExpiry(schema *paimon.Schema, now time.Time) (*Expiry, error) {
	o := schema.Options
	if _, set := o[TimeOption]; !set || len(schema.PartitionKeys) == 0 {
		return nil, nil
	}
	age, ageErr := o.Duration(TimeOption, 0)
	most, maxErr := o.Int(MaxOption, 100)
	batch, batchErr := o.Int(BatchOption, 0)
	strategy := o.Text(StrategyOption, ValuesTime)
	if err := cmp.Or(ageErr, maxErr, batchErr, CheckStrategy(strategy)); err != nil {
		return nil, err
	} else if most < 1 {
		return nil, fmt.Errorf("option %s: %d is not above 0", MaxOption, most)
	} else if age == math.MaxInt64 {
		return nil, nil // It is longer than can be counted, and means never.
	} else if batch < 1 {
		batch = most
	}
	// Java counts back on the wall clock, so a day may have 23 or 25 hours.
	e := &Expiry{WallCutoff: javatime.Wall(now).Add(-age), Max: int(most), Batch: int(batch), printer: NewPrinter(schema)}
	if e.Cutoff = javatime.AtZone(e.WallCutoff, now.Location()); strategy == UpdateTime {
		return e, nil
	}
	e.formatter, e.pattern = javatime.Default(), []patternPart{{key: 0}}
	if pattern, set := o[PatternOption]; set {
		e.pattern = splitPattern(pattern, schema.PartitionKeys)
	}
	if formatter, set := o[FormatterOption]; set {
		var err error
		if e.formatter, err = javatime.Compile(formatter); err != nil {
			return nil, err
		}
	}
	return e, nil
}

// splitPattern takes the longest key that follows each "$".
func splitPattern(pattern string, keys []string) (parts []patternPart) {
	for pattern != "" {
		part, length := patternPart{-1, pattern[:1]}, 1
		for i, key := range keys {
			if 1+len(key) > length && strings.HasPrefix(pattern, "$"+key) {
				part, length = patternPart{key: i}, 1+len(key)
			}
		}
		parts, pattern = append(parts, part), pattern[length:]
	}
	return parts
}

// ByValue reports whether a partition's values alone say whether it has expired.
func (e *Expiry) ByValue() bool { return e.formatter != nil }

// Verdict is what a rule says of a partition.
type Verdict int

// Only Expired lets a partition go.
const (
	Young Verdict = iota
	Expired
	// Unreadable means that the partition has no time that Java could read.
	Unreadable
)

// Judge needs the partition's tally only if the rule is not [Expiry.ByValue].
func (e *Expiry) Judge(p Partition) Verdict {
	readable, expired := p.UpdatedMillis != Undated, p.UpdatedMillis < e.Cutoff.UnixMilli()
	if e.ByValue() {
		var wall time.Time
		text, complete := e.timeText(p.Row)
		wall, readable = e.formatter.Parse(text)
		readable, expired = readable && complete, wall.Before(e.WallCutoff)
	}
	switch {
	case !readable:
		return Unreadable
	case expired:
		return Expired
	}
	return Young
}

// timeText fills in the pattern, unless that needs a value which is null.
func (e *Expiry) timeText(row string) (_ string, complete bool) {
	values, texts, err := e.printer.print(&e.printer.internal, row)
	if err != nil {
		return "", false
	}
	var text strings.Builder
	for _, part := range e.pattern {
		if part.key < 0 {
			text.WriteString(part.text)
		} else if values[part.key] == nil {
			return "", false
		} else {
			text.WriteString(texts[part.key])
		}
	}
	return text.String(), true
}

// WhyUnreadable explains the verdict Unreadable.
func (e *Expiry) WhyUnreadable(p Partition) string {
	text, complete := e.timeText(p.Row)
	isDate := func(part patternPart) bool { return part.key >= 0 && e.printer.types[part.key].Kind == paimon.TypeDate }
	switch {
	case !e.ByValue():
		return "one of its files has no creation time"
	case !complete:
		return "it has a null or binary value"
	case slices.ContainsFunc(e.pattern, isDate):
		return fmt.Sprintf("Paimon reads a DATE as its number of days, and %q does not fit the formatter", text)
	}
	return fmt.Sprintf("%q does not fit the formatter", text)
}

// Choice is what one run does with a table's partitions.
type Choice struct {
	// Drop is in the order of dropping.
	Drop []Partition
	// Unreadable have that verdict. Unaddressable have expired, but Java fails to drop them.
	Unreadable, Unaddressable []Partition
	// Deferred counts the expired partitions that are past the limit.
	Deferred int
}

// Choose picks up to limit partitions, which are the first in Java's order and need not be the oldest.
func (e *Expiry) Choose(all []Partition, limit int) (c Choice) {
	type candidate struct {
		Partition
		order       []uint16
		addressable bool
	}
	var expired []candidate
	for _, p := range all {
		if p.Files <= 0 {
			continue
		}
		switch e.Judge(p) {
		case Unreadable:
			c.Unreadable = append(c.Unreadable, p)
		case Expired:
			values, texts, err := e.printer.print(&e.printer.internal, p.Row)
			expired = append(expired, candidate{p, utf16.Encode([]rune(strings.Join(texts, ","))), err == nil && !slices.ContainsFunc(values, e.misread)})
		}
	}
	slices.SortFunc(expired, func(a, b candidate) int { return cmp.Or(slices.Compare(a.order, b.order), cmp.Compare(a.Row, b.Row)) })
	for i, p := range expired {
		switch {
		case i >= limit:
			c.Deferred++
		case p.addressable && !e.shiftsInstants():
			c.Drop = append(c.Drop, p.Partition)
		default:
			c.Unaddressable = append(c.Unaddressable, p.Partition)
		}
	}
	return c
}

// misread reports whether Java, which drops a partition by the text of its values,
// takes a value's text for null.
func (e *Expiry) misread(value any) bool { return value == e.printer.nullName }

// shiftsInstants reports whether Java prints a key's values in UTC and reads them back
// in another zone.
func (e *Expiry) shiftsInstants() bool {
	_, offset := e.Cutoff.Zone()
	return offset != 0 && slices.ContainsFunc(e.printer.types, func(t paimon.DataType) bool { return t.Kind == paimon.TypeTimestampLTZ })
}

// ReadSkip returns the rule by which compaction leaves expired partitions alone, or nil
// if a table does not ask for that. As in Paimon, only values-time is such a rule.
func ReadSkip(schema *paimon.Schema, now time.Time) (*Expiry, error) {
	if skip, err := schema.Options.Bool(SkipOption, false); !skip || schema.Options.Text(StrategyOption, ValuesTime) != ValuesTime {
		return nil, err
	}
	return ReadExpiry(schema, now)
}
