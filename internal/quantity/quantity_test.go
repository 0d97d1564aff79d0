package quantity

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lakedredge/dredge/model/paimon"
)

const day = 24 * time.Hour

func checkAll[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); got != want || err != nil {
			t.Errorf("%q gives %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range bad {
		if got, err := parse(text); err == nil {
			t.Errorf("%q gives %v, and no error", text, got)
		}
	}
}

func TestSize(t *testing.T) {
	checkAll(t, Size, map[string]int64{
		"128 mb": 128 << 20, "128MiB": 128 << 20, " 128 Mi ": 128 << 20, "1.5GB": 3 << 29, "0.1k": 102, "7": 7, "010kib": 10 << 10, "2TiB": 2 << 40,
	}, "", "1.5", "-1mib", "1,5gb", "1gb5mb", "mib", "9999999999tib", "1e3mb", "1pb")
}

func TestDuration(t *testing.T) {
	checkAll(t, Duration, map[string]time.Duration{
		"1w": 7 * day, "2 Weeks": 14 * day, "1h30m": 90 * time.Minute, "1d 12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "1m30s": 90 * time.Second,
		"010.5h": 630 * time.Minute, "6M": 6 * time.Minute, "7": 7 * time.Millisecond, "99999w": math.MaxInt64,
	}, "", "1h30", "1.5", "1.5M", "6M2s", "1m2w", "1h1h", "1y", "6mo", "-1w", "1w-1d", "1,5h", "w")
}

func TestCutoff(t *testing.T) {
	now := time.Date(2025, 3, 15, 0, 0, 0, 0, time.UTC)
	checkAll(t, func(text string) (time.Time, error) { return Cutoff(text, now) }, map[string]time.Time{
		"2w": now.Add(-14 * day), "1h30m": now.Add(-90 * time.Minute), "0s": now, "2025-03-01": now.Add(-14 * day),
	}, "6M", "7", "5ns", "99999w", "999999999999d", "")
}

func TestFraction(t *testing.T) {
	checkAll(t, Fraction, map[string]float64{"50%": 0.5, "0.5": 0.5, "70 %": 0.7, "100%": 1, "1.1%": 0.011, "50": 50}, "", "%", "half", "5%%", "NaN%")
}

func TestOption(t *testing.T) {
	for _, c := range [][3]string{
		{"snapshot.time-retained", "1w", "7 d"}, {"snapshot.time-retained", "1h30m", "90 min"}, {"snapshot.time-retained", "6M", "6M"},
		{"snapshot.time-retained", "7", "7"}, {"snapshot.time-retained", "soon", "soon"}, {"lock-acquire-timeout", "1m30s", "90 s"},
		{"target-file-size", "128MiB", "134217728"}, {"target-file-size", "1m", "1m"}, {"target-file-size", "1w", "1w"},
		{"compaction.small-file-ratio", "70%", "0.7"}, {"compaction.small-file-ratio", "170%", "170%"}, {"compaction.size-ratio", "5%", "5"},
		{"branch", "1w", "1w"}, {"partition.default-name", "50%", "50%"},
	} {
		if got := Option(c[0], c[1]); got != c[2] {
			t.Errorf("%s=%s becomes %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestPaimonReadsARespelledDurationAsItWasMeant(t *testing.T) {
	texts := rapid.StringMatching(`([0-9]{1,6}(\.[0-9]{1,3})? ?(w|d|h|m|M|s|ms|us|)){1,3}`)
	for seed := range 500 {
		text := texts.Example(seed)
		want, wantErr := Duration(text)
		if got, err := paimon.ParseDuration(DurationText(text)); got != want || (err == nil) != (wantErr == nil) {
			t.Errorf("%q is %v (%v), but Paimon reads %q as %v (%v)", text, want, wantErr, DurationText(text), got, err)
		}
	}
}
