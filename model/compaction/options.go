package compaction

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/lakedredge/dredge/model/paimon"
)

// Options are the table options that drive a [Coordinator].
type Options struct {
	// TargetBytes is target-file-size.
	TargetBytes int64
	// SmallBytes is TargetBytes times compaction.small-file-ratio. A file is
	// small strictly below it.
	SmallBytes int64
	// OpenCostBytes is source.split.open-file-cost.
	OpenCostBytes int64
	// MinFiles is compaction.min.file-num: the fewest files of a task that is below the
	// size at which a bin closes.
	MinFiles int
	// DeleteRatio is compaction.delete-ratio-threshold.
	DeleteRatio float64
	// RoundFiles is compaction.file-num-limit: the most new files in a round.
	RoundFiles int
	// DeletionVectors is deletion-vectors.enabled.
	DeletionVectors bool
}

// ReadOptions reads a table's options, with Paimon's defaults.
func ReadOptions(o paimon.Options) (Options, error) {
	target, targetErr := o.MemorySize("target-file-size", 256<<20)
	openCost, openCostErr := o.MemorySize("source.split.open-file-cost", 4<<20)
	smallRatio, smallErr := ratio(o, "compaction.small-file-ratio", "0.7")
	deleteRatio, deleteErr := ratio(o, "compaction.delete-ratio-threshold", "0.2")
	minFiles, minErr := positive(o, "compaction.min.file-num", 5)
	roundFiles, roundErr := positive(o, "compaction.file-num-limit", 100_000)
	vectors, vectorsErr := o.Bool("deletion-vectors.enabled", false)
	if err := errors.Join(targetErr, openCostErr, smallErr, deleteErr, minErr, roundErr, vectorsErr); err != nil {
		return Options{}, err
	}
	if target == 0 {
		return Options{}, errors.New("option target-file-size: it must be above 0")
	}
	return Options{
		TargetBytes:     target,
		SmallBytes:      int64(float64(target) * smallRatio),
		OpenCostBytes:   openCost,
		MinFiles:        minFiles,
		DeleteRatio:     deleteRatio,
		RoundFiles:      roundFiles,
		DeletionVectors: vectors,
	}, nil
}

// MergesForWriters reports whether a table's writers leave the merging of its manifests
// to the compaction job.
func MergesForWriters(o paimon.Options) bool {
	// A writer would not start with a value that cannot be read.
	skips, _ := o.Bool("manifest.merge.skip-on-write-only", false)
	return WriteOnly(o) && skips
}

func ratio(o paimon.Options, key, fallback string) (float64, error) {
	text := o.Text(key, fallback)
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if inRange := value >= 0 && value <= 1; err != nil || !inRange {
		return 0, fmt.Errorf("option %s: %q is not a number from 0 to 1", key, text)
	}
	return value, nil
}

func positive(o paimon.Options, key string, fallback int64) (int, error) {
	value, err := o.Int(key, fallback)
	if err == nil && value < 1 {
		err = fmt.Errorf("option %s: %d is not above 0", key, value)
	}
	return int(value), err
}
