package datafile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lakedredge/dredge/internal/mergetree"
	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/engine"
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

	// sizes is nil but in tests, which need small ones.
	sizes *bucketSizes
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
	// CopiedGroups counts the row groups that were written without being decoded.
	CopiedGroups int
}

// bucketSizes share out the memory of a bucket's merge.
type bucketSizes struct {
	// groupBytes, groupRows and planBytes end a window, which becomes a row group: by the
	// size of its records in the inputs, by their number, and by the memory of its steps.
	groupBytes, groupRows, planBytes int64
	// leastRows is how many rows a window has before the table's sizes can end it. Paimon
	// too looks at a file's size only once in so many.
	leastRows int64
	// copiedRows is how many rows a row group needs for its pages to be worth keeping.
	copiedRows int64
	// runBytes limits the estimated memory of the sorted runs that are merged at once.
	runBytes int64
	// pageBytes limits what the cursors do hold. Up to keptBytes, those of a column keep
	// their place for the next window.
	pageBytes, keptBytes int64
	// fileBytes limits the files that are held whole while they are read, and again those
	// that have been read and wait for their window's end.
	fileBytes int64
}

var usualSizes = bucketSizes{
	groupBytes: 24 << 20, groupRows: 1_000_000, planBytes: 8_000_000, leastRows: 1000, copiedRows: 10_000,
	runBytes: 36 << 20, pageBytes: 52 << 20, keptBytes: 16 << 20, fileBytes: 8 << 20,
}

// MergeBucket merges the records of each key as the table's options say. Like [Merge],
// it uses fresh names, removes what it wrote if it fails, and gives an [*InputError] for
// a file that is damaged, missing or unsupported. A file whose keys do not rise, or lie
// outside its manifest entry's bounds, is damaged. Records that Paimon would refuse to
// merge, such as a retraction that the engine does not take, give another error.
func MergeBucket(ctx context.Context, st store.Store, job BucketJob) (result BucketResult, err error) {
	table, err := newKeyedTable(job.Schema, job.Options, job.OutputLevel)
	if err != nil || len(job.Inputs) == 0 {
		return result, err
	}
	if err := job.checkLevels(); err != nil {
		return result, err
	}
	job.Schema = table.data.schema
	err = withMemory(ctx, &job.Job, table.data, func(bufferLimit pqfile.BufferLimit) error {
		sizes := usualSizes
		if job.sizes != nil {
			sizes = *job.sizes
		}
		if bufferLimit != pqfile.SharedLimit {
			sizes.pageBytes *= 3
		}
		for {
			b := &bucketMerge{keyedTable: table, job: &job, st: st, sizes: sizes, bufferLimit: bufferLimit}
			if result, err = b.run(ctx); !errors.Is(err, column.ErrPoolFull) {
				return err
			}
			if bufferLimit == pqfile.SharedLimit {
				return pqfile.ErrNeedsMemory
			}
			// Fewer runs at once hold fewer pages. With two, there is no other way.
			if sizes.runBytes /= 4; sizes.runBytes < 2*leastRunBytes {
				sizes.pageBytes = math.MaxInt64
			}
		}
	})
	return result, err
}

func (j *BucketJob) checkLevels() error {
	misplaced := j.OutputLevel < 1 || j.OutputLevel > j.TopLevel || j.TopOnly && j.OutputLevel != j.TopLevel ||
		slices.ContainsFunc(j.Inputs, func(in Input) bool { return in.File.Level < 0 || in.File.Level > j.OutputLevel }) ||
		slices.ContainsFunc(j.Above, func(in Input) bool { return in.File.Level <= j.OutputLevel || in.File.Level > j.TopLevel })
	if misplaced {
		return fmt.Errorf("merge into %q: the files' levels do not fit the output level %d of %d", j.Dir, j.OutputLevel, j.TopLevel)
	}
	return nil
}

// CheckBucketTable is [CheckTable] for [MergeBucket]. The refusal of an option on merging
// matches ErrUnsupported, and is a compaction.Unsupported too.
func CheckBucketTable(schema *paimon.Schema) error {
	levels := []int32{1}
	for option := range perLevelOptions {
		values, err := schema.Options.PerLevel(option)
		if err != nil {
			return err
		}
		levels = slices.AppendSeq(levels, maps.Keys(values))
	}
	// Level 0 is never written, and the last stands for the levels with no option of their own.
	slices.Sort(levels)
	for _, level := range append(levels[slices.Index(levels, 1):], math.MaxInt32) {
		if _, err := newKeyedTable(schema, nil, level); err != nil {
			return err
		}
	}
	return nil
}

// CheckBucketSchema is [CheckSchema] for [MergeBucket].
func CheckBucketSchema(old, current *paimon.Schema) error {
	return cmp.Or(checkSameKey(old, current), CheckSchema(old, current))
}

// bucketMerge is one attempt at a job.
type bucketMerge struct {
	*keyedTable
	job         *BucketJob
	st          store.Store
	sizes       bucketSizes
	bufferLimit pqfile.BufferLimit

	mapper *mapper
	pool   *column.Pool
	// sources has every file by its number, which rises with the age of its records.
	sources                    []*source
	finder                     finder
	files, changelog, spillage *recordOutput
	window                     window
	// dropsExpired says that the batch's inputs are read without their expired records.
	dropsExpired bool
	expired      func(*column.Block, int) bool
	// keyReadBytes is how much a cursor of the key pass reads at once.
	keyReadBytes int64
	// copyWindow is the buffer through which row groups and pages are copied.
	copyWindow pqfile.Window
	result     BucketResult
}

func (b *bucketMerge) run(ctx context.Context) (_ BucketResult, err error) {
	if b.mapper, err = newMapper(&b.job.Job); err != nil {
		return BucketResult{}, err
	}
	b.mapper.records, b.pool = b.data.records, column.NewPool(ctx, b.bufferLimit, b.sizes.pageBytes)
	b.files = b.newOutput(b.data, b.job.OutputLevel, paimon.SourceCompact)
	b.changelog = b.newOutput(b.log, b.job.OutputLevel, paimon.SourceAppend)
	b.spillage = b.newOutput(b.spill, 0, paimon.SourceCompact)
	defer b.spillage.out.discard(ctx)
	if err := b.mergeBatches(ctx); err != nil {
		b.files.out.discard(ctx)
		b.changelog.out.discard(ctx)
		return BucketResult{}, err
	}
	b.result.Files, b.result.Changelog = b.files.out.files, b.changelog.out.files
	return b.result, nil
}

func (b *bucketMerge) mergeBatches(ctx context.Context) error {
	inputs, err := b.addSources(ctx)
	if err != nil {
		return err
	}
	described, err := b.describe(ctx, inputs)
	if err != nil {
		return err
	}
	to := mergetree.BatchTarget{Level: b.job.OutputLevel, TopLevel: b.job.TopLevel, FilesAbove: len(b.job.Above) > 0, TopOnly: b.job.TopOnly}
	for _, batch := range b.rules.Batches(described, to) {
		files, names := make([]*source, len(batch.Inputs)), &b.result.Upgraded
		if batch.Rewrite {
			names = &b.result.Rewritten
		}
		for n, i := range batch.Inputs {
			files[n], *names = inputs[i], append(*names, inputs[i].File.FileName)
		}
		if err := b.mergeBatch(ctx, batch, files); err != nil {
			return err
		}
	}
	return nil
}

func (b *bucketMerge) describe(ctx context.Context, inputs []*source) (_ []mergetree.BatchInput, err error) {
	described := make([]mergetree.BatchInput, len(inputs))
	for i, in := range inputs {
		file, schema := &in.File, in.Schema
		if b.rules.Expiry != nil && schema == nil && b.job.Schemas != nil {
			if schema, err = b.job.Schemas(ctx, file.SchemaID); err != nil {
				return nil, err
			}
		}
		described[i] = mergetree.BatchInput{
			MinKey: in.min.Bytes(), MaxKey: in.max.Bytes(), Level: file.Level, Small: file.FileSize < b.smallBytes,
			Retractions: file.DeleteRowCount == nil || *file.DeleteRowCount > 0,
			Expired:     schema != nil && b.rules.HasExpired(file, schema, b.job.Now.UnixMilli()),
		}
	}
	return described, nil
}

func (b *bucketMerge) mergeBatch(ctx context.Context, batch mergetree.Batch, files []*source) error {
	merger := engine.NewMerger(&b.rules, batch, b.job.TopLevel)
	if !batch.Rewrite && !merger.Logs() {
		// An upgraded file is then read only to mark the rows that it replaces.
		next, inside := b.finder.nextFile(files[0].min)
		if !merger.LooksUp() || !b.rules.DeletionVectors || !inside && (next == nil || next.Compare(files[0].max) > 0) {
			return nil
		}
	}
	// An expired record of an upgraded file stays, so the row that it replaces must be marked.
	b.dropsExpired = b.rules.Expiry != nil && (batch.Rewrite || !b.rules.DeletionVectors || len(b.job.Above) == 0)
	runs, err := b.fitRuns(ctx, sortedRuns(files))
	if err != nil {
		return err
	}
	if err := b.mergeRuns(ctx, runs, merger, b.files); err != nil {
		return err
	}
	b.removeSpilled(ctx, runs)
	return nil
}
