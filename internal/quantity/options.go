package quantity

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lakedredge/dredge/model/paimon"
)

// These are the table, catalog and client options that dredge reads as quantities.
var (
	durationOptions = []string{
		"changelog-producer.compaction-interval", "changelog.time-retained", "commit.max-retry-wait", "commit.min-retry-wait",
		"commit.timeout", "compaction.optimization-interval", "consumer.expiration-time", "continuous.discovery-interval",
		"partition.expiration-check-interval", "partition.expiration-time", "record-level.expire-time", "snapshot.time-retained",
		"tag.creation-delay", "tag.creation-period-duration", "tag.default-time-retained",
		"lock-acquire-timeout", "lock-check-max-sleep", "client.connect-timeout", "client.request-timeout",
	}
	sizeOptions = []string{
		"compaction.incremental-size-threshold", "compaction.total-size-threshold", "file.block-size",
		"manifest.full-compaction-threshold-size", "manifest.target-file-size", "parquet.block.size",
		"parquet.dictionary.page.size", "parquet.page.size", "source.split.open-file-cost", "target-file-size",
	}
	fractionOptions = []string{"compaction.delete-ratio-threshold", "compaction.small-file-ratio"}
	// percentOptions are whole numbers that count percent already.
	percentOptions = []string{"compaction.max-size-amplification-percent", "compaction.offpeak-ratio", "compaction.size-ratio"}
)

// Option returns a typed value of an option as Paimon spells it, such as "7 d" for
// "1w". A value that Paimon reads comes back as it is. So does one that is no
// quantity, for whatever reads the option to refuse.
func Option(key, value string) string {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(value), "%")
	switch {
	case slices.Contains(durationOptions, key):
		return DurationText(value)
	case slices.Contains(sizeOptions, key):
		_, paimonErr := paimon.ParseMemorySize(value)
		if size, err := Size(value); err == nil && paimonErr != nil {
			return strconv.FormatInt(size, 10)
		}
	case isPercent && slices.Contains(fractionOptions, key):
		if fraction, err := Fraction(value); err == nil && fraction >= 0 && fraction <= 1 {
			return strconv.FormatFloat(fraction, 'f', -1, 64)
		}
	case isPercent && slices.Contains(percentOptions, key):
		if percent, err := strconv.Atoi(strings.TrimSpace(number)); err == nil {
			return strconv.Itoa(percent)
		}
	}
	return value
}

// DurationText is [Option] for a value that is known to be a duration.
func DurationText(value string) string {
	_, paimonErr := paimon.ParseDuration(value)
	length, err := Duration(value)
	if err != nil || paimonErr == nil {
		return value
	}
	for _, unit := range []string{"d", "h", "min", "s", "ms"} {
		if one, _ := paimon.ParseDuration("1" + unit); length%one == 0 {
			return fmt.Sprintf("%d %s", length/one, unit)
		}
	}
	return fmt.Sprintf("%d ns", length.Nanoseconds())
}
