package compaction

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"

	"github.com/lakedredge/dredge/model/paimon"
)

// BucketID names a bucket of a table.
type BucketID struct {
	// Partition holds the bytes of the serialised partition row.
	Partition string
	Number    int32
}

// BucketOf returns the bucket of an entry's file.
func BucketOf(e *paimon.Entry) BucketID { return BucketID{string(e.Partition), e.Bucket} }

// Compare orders buckets by partition, and then by number.
func (b BucketID) Compare(other BucketID) int {
	return cmp.Or(cmp.Compare(b.Partition, other.Partition), cmp.Compare(b.Number, other.Number))
}

// Bucket is what a [Task] of a primary-key table says besides its files, which are all
// of one bucket. Such a task is carried out whole or not at all.
type Bucket struct {
	Number int32
	// OutputLevel is above 0, and TopLevel is the highest that the bucket can have.
	OutputLevel, TopLevel int32
	// TopOnly says that the files are some of the top level. Otherwise they are all of
	// the bucket's up to OutputLevel.
	TopOnly bool
	// Purge says that none of the files may be left with a deletion vector.
	Purge bool
	// Yields says that the task is dropped if another compactor turns up before its commit.
	Yields bool
	// Schema is [MeaningOf] the schema that the task was planned under. Levels digests the
	// bucket's files above level 0 and its deletion vectors. Neither may change.
	Schema, Levels string
	// Files counts all of the bucket's files, whose entries a rewrite has to hold.
	Files int
	// Before is the bucket as it was planned, and After as the task is expected to leave it.
	Before, After Backlog
}

// BucketRewrite is what a [Rewrite] of a bucket does besides adding its outputs. A file
// of the task that is neither rewritten nor upgraded stays as it is.
type BucketRewrite struct {
	// TotalBuckets is that of the inputs' entries, whatever the option says by now.
	TotalBuckets int32
	// Rewritten are the inputs that the outputs replace, without their statistics.
	Rewritten []paimon.DataFile
	// Upgraded are the inputs that move to the output level, as they are listed now.
	Upgraded []paimon.DataFile
	// Changelog lies in the same folder as the outputs.
	Changelog []paimon.DataFile
	// IndexRemoved and IndexAdded replace the bucket's deletion vectors. The new file is in IndexDir.
	IndexRemoved, IndexAdded []paimon.IndexEntry
	IndexDir                 string
}

// MeaningOf digests what gives the records of a primary-key table their meaning: the
// schema, but for the options that a job may replace.
func MeaningOf(schema *paimon.Schema) string {
	options := maps.Clone(schema.Options)
	maps.DeleteFunc(options, func(key, _ string) bool { return Overridable(key) })
	sum := sha256.New()
	// These always marshal, and a hash takes any bytes.
	_ = json.NewEncoder(sum).Encode([]any{schema.ID, schema.Fields, schema.PartitionKeys, schema.PrimaryKeys, options})
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

// VectorsByBucket returns the entries of an index manifest that hold deletion vectors.
func VectorsByBucket(entries []paimon.IndexEntry) map[BucketID][]paimon.IndexEntry {
	byBucket := map[BucketID][]paimon.IndexEntry{}
	for _, e := range entries {
		if id := (BucketID{string(e.Partition), e.Bucket}); e.IndexType == paimon.IndexDeletionVectors {
			byBucket[id] = append(byBucket[id], e)
		}
	}
	return byBucket
}

// Backlog is what compaction has yet to do in a bucket, or in several.
type Backlog struct {
	// SortedRuns counts each file of level 0, and each higher level that has files.
	SortedRuns int64 `json:"sorted_runs"`
	// HiddenRows are the records that batch reads pass over until they are compacted.
	HiddenRows int64 `json:"hidden_rows"`
	// UnstreamedRows are the records whose changelog compaction has yet to produce.
	UnstreamedRows int64 `json:"unstreamed_rows"`
}

func (b Backlog) plus(other Backlog, sign int64) Backlog {
	return Backlog{b.SortedRuns + sign*other.SortedRuns, b.HiddenRows + sign*other.HiddenRows, b.UnstreamedRows + sign*other.UnstreamedRows}
}

// BucketTask is the part of a [TaskReport] that only a bucket has.
type BucketTask struct {
	Number int32 `json:"number"`
	// TotalBuckets is set only in an append table, where the fields after it are zero.
	TotalBuckets int32 `json:"total_buckets,omitempty"`
	OutputLevel  int32 `json:"output_level"`
	// Before and After are as in a [Bucket].
	Before Backlog `json:"before"`
	After  Backlog `json:"after"`
	// UpgradedFiles moved to the output level as they were. Once the task is committed,
	// its inputs count only the files that were rewritten.
	UpgradedFiles int64 `json:"upgraded_files"`
	// ChangelogRows counts the changes that the commit gave to streaming readers.
	ChangelogRows int64 `json:"changelog_rows"`
}

// maxListedBuckets is how many buckets a [BucketSurvey] lists.
const maxListedBuckets = 1_000

// BucketSurvey describes the buckets of a primary-key table.
type BucketSurvey struct {
	Count int64 `json:"count"`
	// Backlog adds up those of all the buckets.
	Backlog
	// After is Backlog with a job's commits applied, or nil if it made none.
	After *Backlog `json:"after,omitempty"`
	// Listed are the 1,000 buckets with the most hidden rows, and then the most sorted runs.
	Listed []ListedBucket `json:"listed"`
}

// ListedBucket is one bucket of a [BucketSurvey].
type ListedBucket struct {
	// Partition is as in a [TaskReport].
	Partition string `json:"partition"`
	Number    int32  `json:"bucket"`
	Backlog
	After *Backlog `json:"after,omitempty"`
}

// SurveyBuckets sums up the backlogs of all of a table's buckets.
func SurveyBuckets(schema *paimon.Schema, backlogs map[BucketID]Backlog) *BucketSurvey {
	s := &BucketSurvey{Count: int64(len(backlogs)), Listed: []ListedBucket{}}
	ids := slices.SortedFunc(maps.Keys(backlogs), func(a, b BucketID) int {
		x, y := backlogs[a], backlogs[b]
		return cmp.Or(cmp.Compare(y.HiddenRows, x.HiddenRows), cmp.Compare(y.SortedRuns, x.SortedRuns), a.Compare(b))
	})
	for i, id := range ids {
		if s.Backlog = s.plus(backlogs[id], 1); i < maxListedBuckets {
			s.Listed = append(s.Listed, ListedBucket{Partition: PartitionName(schema, []byte(id.Partition)), Number: id.Number, Backlog: backlogs[id]})
		}
	}
	return s
}

// after returns the survey of a snapshot with the tasks that were committed since.
func (s *BucketSurvey) after(tasks []TaskReport, snapshotID int64) *BucketSurvey {
	if s == nil {
		return nil
	}
	result, total, left := *s, s.Backlog, map[BucketID]Backlog{}
	for _, task := range tasks {
		if task.Status == Committed && (task.SnapshotID == 0 || task.SnapshotID > snapshotID) {
			total = total.plus(task.Bucket.After, 1).plus(task.Bucket.Before, -1)
			result.After, left[BucketID{task.Partition, task.Bucket.Number}] = &total, task.Bucket.After
		}
	}
	result.Listed = slices.Clone(s.Listed)
	for i, b := range result.Listed {
		if after, compacted := left[BucketID{b.Partition, b.Number}]; compacted {
			result.Listed[i].After = &after
		}
	}
	return &result
}
