package datafile

import (
	"context"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

// BucketJob is the files of one bucket of a primary-key table to compact. Each
// Input.File is the file's whole manifest entry, with its level and key bounds.
type BucketJob struct {
	// Job's Inputs are the picked files. They are all of the bucket's files up to
	// OutputLevel, unless TopOnly is set.
	Job
	// Above are the bucket's files in the levels above OutputLevel. They stay, and in
	// lookup mode keys are looked up in them.
	Above []Input
	// OutputLevel is above 0, and TopLevel is the highest that the bucket can have.
	OutputLevel, TopLevel int32
	// TopOnly says that the inputs are some files of the top level, each to be rewritten
	// by itself, since the files between them stay.
	TopOnly bool
	// Now is the time by which records expire.
	Now time.Time
}

// BucketResult is what compacting a bucket wrote, and what becomes of its inputs. One
// that is neither rewritten nor upgraded is at the output level already, and stays.
type BucketResult struct {
	// Rewritten names the inputs that Files replace. They lose their deletion vectors.
	Rewritten []string
	// Upgraded names the inputs that move to the output level as they are.
	Upgraded []string
	// Files and Changelog lie in Job.Dir, and have the output level.
	Files, Changelog []paimon.DataFile
	// Marked has, by the name of a file of Above, the rows to add to its deletion vector.
	Marked map[string]*roaring64.Bitmap
}

// MergeBucket merges the records of each key as the table's options say. Like [Merge],
// it uses fresh names, removes what it wrote if it fails, and gives an [*InputError] for
// a file that is damaged, missing or unsupported.
func MergeBucket(ctx context.Context, st store.Store, job BucketJob) (BucketResult, error) {
	return BucketResult{}, pqfile.Unsupported("not built yet")
}

// CheckBucketTable is [CheckTable] for [MergeBucket].
func CheckBucketTable(schema *paimon.Schema) error { return CheckTable(schema, nil) }

// CheckBucketSchema is [CheckSchema] for [MergeBucket].
func CheckBucketSchema(old, current *paimon.Schema) error { return CheckSchema(old, current) }
