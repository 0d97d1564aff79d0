// Package quantity reads sizes, durations and fractions as people type them, in
// flags and in config files. Whatever Paimon accepts means what it does there.
//
// It is not for the options that a table stores. Java must be able to read those
// too, so package paimon reads them exactly as Java does.
package quantity

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
)

// term matches a number and its unit, at the start of a text.
var term = regexp.MustCompile(`^(\d{1,19}(?:\.\d{1,19})?)\s*(\pL+)\s*`)

// These map the units that Paimon lacks to a quantity that it reads.
var (
	moreSizeUnits = map[string]string{
		"byte": "1b", "kib": "1k", "ki": "1k", "mib": "1m", "mi": "1m", "gib": "1g", "gi": "1g", "tib": "1t", "ti": "1t",
	}
	moreTimeUnits = map[string]string{
		"w": "7d", "wk": "7d", "week": "7d", "weeks": "7d", "hr": "1h", "hrs": "1h", "mins": "1min", "us": "1micro",
	}
)

func oneOf(unit string, more map[string]string) string {
	if one, ok := more[strings.ToLower(unit)]; ok {
		return one
	}
	return "1" + unit
}

// times multiplies a decimal number exactly, and rounds down.
func times(number string, unit int64) *big.Int {
	product, _ := new(big.Rat).SetString(number) // term has matched it
	product.Mul(product, big.NewRat(unit, 1))
	return new(big.Int).Quo(product.Num(), product.Denom())
}

// Size reads a number of bytes, such as "128 mb", "128MiB" or "1.5G". As in Paimon,
// every unit is binary.
func Size(text string) (int64, error) {
	if size, err := paimon.ParseMemorySize(text); err == nil {
		return size, nil
	}
	if m := term.FindStringSubmatch(strings.TrimSpace(text)); m != nil && m[0] == strings.TrimSpace(text) {
		unit, err := paimon.ParseMemorySize(oneOf(m[2], moreSizeUnits))
		if size := times(m[1], unit); err == nil && size.IsInt64() {
			return size.Int64(), nil
		}
	}
	return 0, fmt.Errorf("%q is not a size such as 128mb, 128MiB or 1.5gb", text)
}

// Duration reads a length of time, such as "30 min", "1w", "1.5d" or "1h30m". As in
// Paimon, a bare number counts milliseconds and "6M" is six minutes: see
// field.WarnOfDuration. What is too long for a time.Duration gives its largest value.
func Duration(text string) (time.Duration, error) {
	if length, err := paimon.ParseDuration(text); err == nil {
		return length, nil
	} else if length, ok := sumOfTerms(text); ok {
		return length, nil
	}
	return 0, fmt.Errorf("%q is not a duration such as 30min, 1h30m, 7d or 2w; write months and years in days", text)
}

// sumOfTerms refuses the spellings in which m could be meant for months: a capital,
// or one that a longer unit follows.
func sumOfTerms(text string) (time.Duration, bool) {
	sum, previous := new(big.Int), time.Duration(math.MaxInt64)
	for rest := strings.TrimSpace(text); ; {
		m := term.FindStringSubmatch(rest)
		if m == nil || m[2] == "M" {
			return 0, false
		}
		unit, err := paimon.ParseDuration(oneOf(m[2], moreTimeUnits))
		if err != nil || unit >= previous {
			return 0, false
		}
		sum.Add(sum, times(m[1], int64(unit)))
		if rest, previous = rest[len(m[0]):], unit; rest == "" && sum.IsInt64() {
			return time.Duration(sum.Int64()), true
		} else if rest == "" {
			return math.MaxInt64, true
		}
	}
}

// Cutoff is [sweep.ParseCutoff] that also takes ages such as "2w" and "1h30m".
func Cutoff(text string, now time.Time) (time.Time, error) {
	cutoff, err := sweep.ParseCutoff(text, now)
	if err == nil {
		return cutoff, nil
	}
	// An age in nanoseconds is more likely a slip than a wish to take everything.
	if age, ok := sumOfTerms(text); ok && age >= time.Second && age < math.MaxInt64 {
		return now.Add(-age), nil
	}
	return cutoff, err
}

// Fraction reads "0.5" or "50%". The caller checks its range.
func Fraction(text string) (float64, error) {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	if isPercent {
		number = strings.TrimSpace(number) + "e-2" // dividing would round twice
	}
	value, err := strconv.ParseFloat(number, 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not a fraction such as 0.5 or 50%%", text)
	}
	return value, nil
}
