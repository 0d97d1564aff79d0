package rewriting

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lakedredge/dredge/internal/bucketfiles"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/vectors"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sortedruns"
	"github.com/lakedredge/dredge/transforms/internal/parts"
)

// buckets is the newest state of the buckets of a part.
type buckets struct {
	meaning string
	entries map[compaction.BucketID][]paimon.Entry
	vectors map[compaction.BucketID][]paimon.IndexEntry
}

// readBuckets starts over from the newest snapshot if the one that it reads expires.
func readBuckets(ctx context.Context, st store.Store, reader *bucketfiles.Reader, part compaction.Part) (*commit.Base, *buckets, error) {
	const attempts = 10
	ids := make([]compaction.BucketID, len(part.Tasks))
	for i, task := range part.Tasks {
		ids[i] = task.BucketID()
	}
	var failed compaction.Basis
	for attempt := 1; ; attempt++ {
		base, err := commit.ReadCompactable(ctx, st, part.Table)
		if err != nil {
			return nil, nil, err
		}
		b := &buckets{compaction.MeaningOf(base.Schema), map[compaction.BucketID][]paimon.Entry{}, compaction.VectorsByBucket(base.Vectors.Entries())}
		err = reader.Live(ctx, base.Table, base.Snapshot, ids, func(e paimon.Entry) error {
			id := compaction.BucketOf(&e)
			b.entries[id] = append(b.entries[id], e)
			return nil
		})
		if !errors.Is(err, store.ErrNotFound) || compaction.BasisOf(base.Snapshot) == failed || attempt == attempts {
			return base, b, err
		}
		failed = compaction.BasisOf(base.Snapshot)
	}
}

// split returns the entries of a task's files, and then those of the levels above its
// output. It spares a rewrite that the commit would refuse.
func (b *buckets) split(task compaction.Task) (inputs, above []paimon.Entry, _ error) {
	id, planned := task.BucketID(), map[compaction.File]bool{}
	for _, f := range task.Files {
		planned[f] = true
	}
	var levels sortedruns.Levels
	for _, e := range b.entries[id] {
		if levels = append(levels, sortedruns.LevelFileOf(&e)); planned[compaction.FileOf(&e)] {
			inputs = append(inputs, e)
		} else if e.File.Level > task.Bucket.OutputLevel {
			above = append(above, e)
		}
	}
	if err := commit.CheckBucket(*task.Bucket, b.meaning, levels.Digest(b.vectors[id])); err != nil {
		return nil, nil, err
	} else if len(inputs) != len(task.Files) || len(inputs) == 0 {
		return nil, nil, commit.Conflict("one of its files is no longer in the table")
	}
	for i := range inputs {
		if err := compaction.CheckKeyedEntry(&inputs[i]); err != nil {
			return nil, nil, fmt.Errorf("%q cannot be rewritten: %w", inputs[i].File.FileName, err)
		}
	}
	return inputs, above, nil
}

// rewriteBucket sets no file aside: without one of its records, a key would merge wrongly.
func (r *rewriter) rewriteBucket(ctx context.Context, task compaction.Task, slot *slot) compaction.Rewrite {
	result := compaction.Rewrite{Task: task, Columns: r.columns, Bucket: &compaction.BucketRewrite{}}
	err := r.mergeBucket(ctx, &result, slot)
	if err == nil {
		return result
	}
	// What this misses is left to orphan removal.
	_ = discard(context.WithoutCancel(ctx), r.store, []compaction.Rewrite{result})
	return compaction.Rewrite{Task: task, Problem: parts.ProblemOf(err)}
}

// mergeBucket fills in result, which names all that was written even after an error.
func (r *rewriter) mergeBucket(ctx context.Context, result *compaction.Rewrite, slot *slot) error {
	task, done := result.Task, result.Bucket
	inputs, above, err := r.buckets.split(task)
	if err != nil {
		return err
	}
	if err := r.checkOwnVectors(task); err != nil {
		return err
	}
	files, err := r.openBucket(ctx, result, slices.Concat(inputs, above))
	if err != nil {
		return err
	}
	job := datafile.BucketJob{
		Job: datafile.Job{
			Schema: r.base.Schema, Partition: task.Partition, Dir: result.Dir, Inputs: files[:len(inputs):len(inputs)],
			Schemas: r.schemas.get, Enlarge: slot.enlarge, Zone: r.zone,
		},
		Above: files[len(inputs):], OutputLevel: task.Bucket.OutputLevel, TopLevel: task.Bucket.TopLevel, TopOnly: task.Bucket.TopOnly, Now: time.Now(),
	}
	merged, err := datafile.MergeBucket(ctx, r.store, job)
	if err != nil {
		return err
	}
	result.Outputs, done.Changelog, done.TotalBuckets = merged.Files, merged.Changelog, inputs[0].TotalBuckets
	rewritten, upgraded := setOf(merged.Rewritten), setOf(merged.Upgraded)
	if job = purgeOf(job, rewritten); task.Bucket.Purge && len(job.Inputs) > 0 {
		purged, err := datafile.MergeBucket(ctx, r.store, job)
		if err != nil {
			return err
		}
		result.Outputs = append(result.Outputs, purged.Files...)
		for _, name := range purged.Rewritten {
			rewritten[name] = true
		}
	}
	for _, e := range inputs {
		switch f := e.File; {
		case rewritten[f.FileName]:
			f.MinKey, f.MaxKey, f.KeyStats, f.ValueStats, f.ValueStatsCols = nil, nil, paimon.Stats{}, paimon.Stats{}, nil
			done.Rewritten = append(done.Rewritten, f)
		case upgraded[f.FileName]:
			done.Upgraded = append(done.Upgraded, f)
		case f.Level != job.OutputLevel:
			return fmt.Errorf("the merge left %q in level %d", f.FileName, f.Level)
		}
	}
	return r.writeVectors(ctx, result, files, rewritten, merged.Marked)
}

// checkOwnVectors refuses a bucket that would take another's deletion vector for its own.
// Paimon finds a vector by bucket and name, and [vectors.Index] by partition and name.
func (r *rewriter) checkOwnVectors(task compaction.Task) error {
	own, err := vectors.NewIndex(r.buckets.vectors[task.BucketID()])
	if err != nil {
		return err
	}
	for _, e := range r.buckets.entries[task.BucketID()] {
		if key := vectorKey(task, e.File.FileName); r.base.Vectors.Has(key) && !own.Has(key) {
			return compaction.Unsupported(fmt.Sprintf("another bucket has a deletion vector for a file that is also named %q", key.Name))
		}
	}
	return nil
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// purgeOf returns the job that rewrites the inputs which a full compaction has left in the
// top level with a deletion vector.
func purgeOf(job datafile.BucketJob, rewritten map[string]bool) datafile.BucketJob {
	job.TopOnly = true
	job.Inputs = slices.DeleteFunc(slices.Clone(job.Inputs), func(in datafile.Input) bool { return in.Deleted == nil || rewritten[in.File.FileName] })
	for i := range job.Inputs {
		job.Inputs[i].File.Level = job.TopLevel
	}
	return job
}

// openBucket finds some files of a bucket and reads their deletion vectors. It sets the
// folder of result.
func (r *rewriter) openBucket(ctx context.Context, result *compaction.Rewrite, entries []paimon.Entry) (_ []datafile.Input, err error) {
	all := compaction.Task{Partition: result.Task.Partition, Bucket: result.Task.Bucket}
	for i := range entries {
		all.Files = append(all.Files, compaction.FileOf(&entries[i]))
	}
	var dirs []string
	if dirs, result.Dir, err = r.locate(ctx, all); err != nil {
		return nil, err
	}
	files := make([]datafile.Input, len(entries))
	return files, par.Each(ctx, r.workers, len(files), func(ctx context.Context, i int) error {
		files[i] = datafile.Input{Path: store.Join(dirs[i], entries[i].File.FileName), File: entries[i].File}
		_, err := r.readVector(ctx, &files[i], all, result.Dir)
		return err
	})
}

// writeVectors gives the bucket a new index file, or none, if its deletion vectors change.
// files are the task's and those above it.
func (r *rewriter) writeVectors(ctx context.Context, result *compaction.Rewrite, files []datafile.Input, rewritten map[string]bool, marked map[string]*roaring64.Bitmap) error {
	task, done := result.Task, result.Bucket
	positions, opened, changed := map[string]*roaring64.Bitmap{}, map[string]bool{}, false
	for _, f := range files {
		name := f.File.FileName
		opened[name] = true
		switch marks := marked[name]; {
		case rewritten[name]:
			changed = changed || f.Deleted != nil
		case marks != nil && !marks.IsEmpty():
			if positions[name], changed = marks.Clone(), true; f.Deleted != nil {
				positions[name].Or(f.Deleted)
			}
		case f.Deleted != nil:
			positions[name] = f.Deleted
		}
	}
	if !changed {
		return nil
	}
	// The other files keep theirs: those between the inputs in the top level, and those that are new in level 0.
	for _, e := range r.buckets.entries[task.BucketID()] {
		if in := (datafile.Input{Path: store.Join(result.Dir, e.File.FileName), File: e.File}); !opened[e.File.FileName] {
			if _, err := r.readVector(ctx, &in, task, result.Dir); err != nil {
				return err
			} else if in.Deleted != nil {
				positions[e.File.FileName] = in.Deleted
			}
		}
	}
	if done.IndexRemoved = r.buckets.vectors[task.BucketID()]; len(positions) == 0 {
		return nil
	}
	wide, err := r.base.Schema.Options.Bool("deletion-vectors.bitmap64", false)
	if err != nil {
		return err
	}
	data, entry, err := vectors.Encode(positions, wide)
	if err != nil {
		return err
	}
	entry.Partition, entry.Bucket = task.Partition, task.Bucket.Number
	done.IndexAdded, done.IndexDir = []paimon.IndexEntry{entry}, r.base.IndexDir(result.Dir)
	// The name is fresh, so whatever is there comes from this very request.
	return r.store.WriteFile(ctx, store.Join(done.IndexDir, entry.FileName), data, store.Overwrite)
}
