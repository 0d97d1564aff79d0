package compaction

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/model/paimon"
)

// The strategies of a [BucketPolicy].
const (
	// Full merges all of a bucket's sorted runs into its top level.
	Full = "full"
	// Minor merges the sorted runs that Paimon's universal compaction picks, if any.
	Minor = "minor"
)

// BucketPolicy says which primary-key and bucketed append tables a job takes, and what it
// does in them. The zero value suits a job over many tables.
type BucketPolicy struct {
	// Strategy is [Full] or [Minor], in any case. By default it is full in a batch, and
	// minor in a stream, which cannot be full.
	Strategy string
	// Buckets, unless empty, lists the only buckets to compact, as in "0-9,20". It needs
	// a table with fixed buckets.
	Buckets string
	// Named says that the user named the table. It is then compacted whatever its writers
	// do, and outside lookup mode even beside another compactor.
	Named bool
	// StoppedBeforeMillis is the word of a user who named the table that any other
	// compactor had stopped by this Unix time. Compactions before it then do not count.
	StoppedBeforeMillis int64
	// Assumed are the job's options that [BearsOnMerging]. A primary-key table is skipped
	// unless it has the same: the job that they were written for would merge it otherwise.
	Assumed paimon.Options
}

// BearsOnMerging reports whether an option decides a primary-key table's rows or its
// changelog, so that it can be neither replaced nor passed over.
func BearsOnMerging(key string) bool {
	family, _, _ := strings.Cut(key, ".")
	return !Overridable(key) && slices.Contains([]string{
		"merge-engine", "deduplicate", "first-row", "partial-update", "aggregation", "fields", "sequence", "ignore-delete",
		"changelog-producer", "deletion-vectors", "force-lookup", "num-levels", "record-level",
	}, family)
}

// Validate returns the first fault that shows without a table.
func (p BucketPolicy) Validate() error {
	if !p.Is("") && !p.Is(Full) && !p.Is(Minor) {
		return field.Errorf("{Strategy} takes full or minor, not %q", p.Strategy)
	} else if p.StoppedBeforeMillis != 0 && !p.Named {
		return field.Error("{OtherCompactorStopped} speaks for one table; name it with {Table} or {Path}")
	}
	_, err := p.ranges()
	return err
}

// Is reports whether a strategy is the one that was given.
func (p BucketPolicy) Is(strategy string) bool {
	return strings.EqualFold(strings.TrimSpace(p.Strategy), strategy)
}

var bucketRange = regexp.MustCompile(`^\s*(\d{1,10})(?:\s*-\s*(\d{1,10}))?\s*$`)

func (p BucketPolicy) ranges() (ranges [][2]int64, _ error) {
	if p.Buckets == "" {
		return nil, nil
	}
	for item := range strings.SplitSeq(p.Buckets, ",") {
		m := bucketRange.FindStringSubmatch(item)
		if m == nil {
			return nil, field.Errorf("{Buckets} takes numbers and ranges, as in 0-9,20, not %q", item)
		}
		first, _ := strconv.ParseInt(m[1], 10, 64) // Ten digits fit.
		last, err := strconv.ParseInt(m[2], 10, 64)
		if err != nil {
			last = first
		} else if last < first {
			return nil, field.Errorf("{Buckets} has the range %q, which ends before it starts", item)
		}
		ranges = append(ranges, [2]int64{first, last})
	}
	return ranges, nil
}

// Bind checks Assumed and Buckets against a table, and returns a test for the number of a bucket.
func (p BucketPolicy) Bind(schema *paimon.Schema) (picks func(bucket int32) bool, _ error) {
	for _, key := range slices.Sorted(maps.Keys(p.Assumed)) {
		if len(schema.PrimaryKeys) > 0 && !strings.EqualFold(p.Assumed[key], schema.Options[key]) {
			return nil, unsupported(field.Text("{TableOptions} has %s=%s and the table does not, and dredge merges only by the table's own options; alter the table, or leave it out"), key, p.Assumed[key])
		}
	}
	ranges, err := p.ranges()
	if err != nil || ranges == nil {
		return func(int32) bool { return true }, err
	}
	count, err := schema.Options.Bucket()
	if err != nil {
		return nil, err
	} else if count < 1 {
		return nil, Unsupported(field.Text("{Buckets} is only for tables with fixed buckets, as in Paimon"))
	}
	for _, r := range ranges {
		if r[1] >= count {
			return nil, field.Errorf("{Buckets} names bucket %d, and the table's are 0 to %d", r[1], count-1)
		}
	}
	return func(bucket int32) bool {
		return slices.ContainsFunc(ranges, func(r [2]int64) bool { return r[0] <= int64(bucket) && int64(bucket) <= r[1] })
	}, nil
}

// ActiveFor is how long after its last compaction another compactor counts as active.
const ActiveFor = 24 * time.Hour

// OtherCompactor is the last compaction by a streaming job other than dredge, as far
// as a table's history has been read. Such a job keeps its own picture of the levels. If
// that goes stale it fails, and with deletion vectors it may leave duplicate rows.
type OtherCompactor struct {
	// Read is the newest snapshot that has been looked at.
	Read Basis
	// SnapshotID is 0 if no such compaction is known.
	SnapshotID int64
	User       string
	TimeMillis int64
}

// See takes note of a snapshot, and reports whether it is such a compaction.
func (o *OtherCompactor) See(s *paimon.Snapshot) bool {
	if s.CommitKind != paimon.CommitCompact || !s.ByStream() {
		return false
	}
	if s.TimeMillis >= o.TimeMillis {
		o.SnapshotID, o.User, o.TimeMillis = s.ID, s.CommitUser, s.TimeMillis
	}
	return true
}

// Active reports whether the compaction is recent enough for its job to count as running.
func (o OtherCompactor) Active(now time.Time) bool {
	return o.SnapshotID != 0 && now.Sub(time.UnixMilli(o.TimeMillis)) < ActiveFor
}

func (o OtherCompactor) String() string {
	return fmt.Sprintf("the streaming job %q compacted it in snapshot %d, at %s", o.User, o.SnapshotID, time.UnixMilli(o.TimeMillis).UTC().Format(time.RFC3339))
}

// Yields reports whether a table is left to another compactor that is active. lookup
// says that it is in lookup mode.
func (p BucketPolicy) Yields(lookup bool) bool { return lookup || !p.Named }

// Admit gives an [Unsupported] if a table is left to another compactor, and a warning if
// it is compacted beside one.
func (p BucketPolicy) Admit(other OtherCompactor, lookup bool, now time.Time) (warning string, _ error) {
	switch {
	case !other.Active(now) || other.TimeMillis < p.StoppedBeforeMillis:
		return "", nil
	case !p.Yields(lookup):
		return fmt.Sprintf("the streaming job %q also compacts it, and will fail and restart if dredge changes a bucket that it holds; stop it, or make it write-only", other.User), nil
	case !p.Named:
		return "", unsupported("another compactor is active: %s", other)
	case p.StoppedBeforeMillis != 0:
		return "", unsupported("another compactor is still active: %s, after this job was launched; stop it, and launch again", other)
	}
	return "", unsupported(field.Text("another compactor is active: %s. In lookup mode, two compactors can corrupt a table; stop that one, then pass {OtherCompactorStopped}"), other)
}

// WriteOnly reports whether a table's own options keep its writers from compacting.
func WriteOnly(o paimon.Options) bool {
	// A writer would not start with a value that cannot be read.
	older, _ := o.Bool("write.compaction-skip", false)
	writeOnly, _ := o.Bool("write-only", older)
	return writeOnly
}
