package action

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/javatime"
	"github.com/lakedredge/dredge/internal/partitions"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// ExpirePartitions drops the partitions that are past their retention. A zero field
// means the table's own option, so the zero value is the duty of a compaction job. It
// skips a table that has no expiration time.
type ExpirePartitions struct {
	// ExpirationTime is a duration with its unit, such as "7 d".
	ExpirationTime string
	// TimestampFormatter is a pattern of Java's DateTimeFormatter, such as "yyyyMMdd".
	TimestampFormatter string
	// TimestampPattern makes the text to parse out of a partition's values, such as "$dt $hour".
	TimestampPattern string
	// ExpireStrategy is "values-time" or "update-time".
	ExpireStrategy string
	// MaxExpires bounds the partitions that one run drops from a table.
	MaxExpires int
}

// Name implements [Action].
func (ExpirePartitions) Name() string { return "expire_partitions" }

func (ExpirePartitions) commits() {}

// Validate implements [Action].
func (a ExpirePartitions) Validate() error {
	if _, err := paimon.ParseDuration(a.ExpirationTime); a.ExpirationTime != "" && err != nil {
		return field.Errorf("{ExpirationTime}: %w", err)
	} else if n, err := strconv.Atoi(strings.TrimSpace(a.ExpirationTime)); err == nil && n > 0 {
		return field.Errorf("{ExpirationTime} %d would be milliseconds; give the unit, as in \"%[1]d d\"", n)
	}
	if a.MaxExpires < 0 {
		return field.Error("{MaxExpires} is negative")
	}
	_, err := javatime.Compile(a.TimestampFormatter)
	if a.ExpireStrategy == partitions.UpdateTime {
		err = nil // Paimon's action needs a formatter even where it reads none.
	}
	return cmp.Or(partitions.CheckStrategy(cmp.Or(a.ExpireStrategy, partitions.ValuesTime)), err)
}

// DropPartition drops partitions by their values, in one commit.
type DropPartition struct {
	// Partitions are alternatives of the form "k1=v1,k2=v2". Each may name any subset of
	// the keys. The table's default partition name stands for null.
	Partitions []string
}

// Name implements [Action].
func (DropPartition) Name() string { return "drop_partition" }

func (DropPartition) commits() {}

// Validate implements [Action].
func (a DropPartition) Validate() error {
	if len(a.Partitions) == 0 {
		return field.Error("say which partitions, with {Partitions}")
	}
	return compaction.Selection{Partitions: a.Partitions}.Validate()
}

// CompactManifest merges all of a table's manifests that are small or delete files.
type CompactManifest struct{}

// Name implements [Action].
func (CompactManifest) Name() string { return "compact_manifest" }

func (CompactManifest) commits() {}

// Validate implements [Action].
func (CompactManifest) Validate() error { return nil }
