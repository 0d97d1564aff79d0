package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/bucketfiles"
	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/io/vectors"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sortedruns"
)

const (
	// MaxBucketFiles ends a part whose buckets have this many files, inputs or not, since
	// its rewrite and its commit hold their entries.
	MaxBucketFiles = 30_000
	// minSpreadBytes keeps a cluster from making many commits of little work.
	minSpreadBytes = 64 << 20
	// maxNamedObstacles bounds the notes on files that cannot be rewritten.
	maxNamedObstacles = 20
)

// errWritersCompact skips a primary-key table that was not named.
var errWritersCompact error = compaction.Unsupported("its writers may compact it themselves, as it is not write-only and no bucket has " +
	"more sorted runs than num-sorted-run.stop-trigger; set write-only=true, or name the table")

// Buckets plans a primary-key table, or an append table with fixed buckets. It is not safe for concurrent use.
type Buckets struct {
	*Planner
	// Obstacles are the files that kept a bucket from being compacted.
	Obstacles []Obstacle

	meaning string
	vectors map[compaction.BucketID][]paimon.IndexEntry
	read    map[compaction.BucketID]*bucket

	// In an append table, these are by file name: its deletion vector, and why it cannot be rewritten.
	appendVectors map[string]compaction.Vector
	reasons       map[string]string
}

const otherBucketCount = "written with another number of buckets than the rest of its bucket"

type bucket struct {
	levels sortedruns.Levels
	// files takes the place of levels in an append table.
	files        []compaction.BucketFile
	totalBuckets int32
	// obstacles has one for each level that has any.
	obstacles []Obstacle
}

// Obstacle is a file that cannot be rewritten.
type Obstacle struct {
	Name, Reason string
	level        int32
}

// Buckets returns nil for a bucket-unaware table.
func (p *Planner) Buckets() *Buckets {
	if !p.base.Keyed() && !p.base.Bucketed() {
		return nil
	}
	b := &Buckets{
		Planner: p, meaning: compaction.MeaningOf(p.base.Schema),
		vectors: compaction.VectorsByBucket(p.base.Vectors.Entries()), read: map[compaction.BucketID]*bucket{},
	}
	if !p.base.Keyed() {
		b.appendVectors, b.reasons = compaction.VectorsOf(p.base.Vectors.Entries()), map[string]string{}
	}
	return b
}

// WritersCompact is why a table that needs evidence, and gives none, is skipped.
func (b *Buckets) WritersCompact() error {
	if b.base.Keyed() {
		return errWritersCompact
	}
	return errWritersMerge
}

// Admit brings what is known of other compactors up to date, and gives a
// [compaction.Unsupported] if the table is left to one.
func (b *Buckets) Admit(ctx context.Context, other *compaction.OtherCompactor) (err error) {
	if *other, err = b.base.OtherCompactor(ctx, *other, b.config.Now, b.config.Workers); err != nil {
		return err
	}
	warning, err := b.config.Buckets.Admit(*other, b.rules.Lookup, b.config.Now)
	if warning != "" {
		b.Survey.Notes = append(b.Survey.Notes, warning)
	}
	return err
}

// NeedsEvidence reports whether the table is taken only if a bucket is [Buckets.Outgrown].
func (b *Buckets) NeedsEvidence() bool {
	return !b.config.Buckets.Named && !compaction.WriteOnly(b.base.Schema.Options)
}

// Unproven is for an error of [Buckets.ReadAll] in a table that needs evidence. A table
// whose manifests are damaged or denied gives none, so it is skipped like any that gives none.
func Unproven(err error) error {
	if errors.Is(err, table.ErrDamaged) || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrDenied) {
		return fmt.Errorf("%w: %w", compaction.Unsupported("its writers may compact it themselves, as it is not write-only, and the files of its buckets cannot be counted"), err)
	}
	return err
}

// Outgrown reports whether a bucket that was read shows that its writers do not compact.
func (b *Buckets) Outgrown() bool {
	for id, read := range b.read {
		if b.base.Keyed() && id.Number >= 0 && b.picker.Outgrown(b.picker.BacklogAfter(read.levels, nil)) ||
			!b.base.Keyed() && b.neighbourPicker().Outgrown(read.files) {
			return true
		}
	}
	return false
}

// ReadAll reads every bucket, and returns them in order.
func (b *Buckets) ReadAll(ctx context.Context) ([]compaction.BucketID, error) {
	unknown, err := b.base.Table.LiveEntries(ctx, b.base.Snapshot, table.Filter{}, func(e paimon.Entry) error { return b.add(ctx, &e) })
	if err := cmp.Or(err, compaction.CheckKnown("manifest", unknown)); err != nil {
		return nil, err
	}
	return slices.SortedFunc(maps.Keys(b.read), compaction.BucketID.Compare), nil
}

// Read reads some buckets.
func (b *Buckets) Read(ctx context.Context, reader *bucketfiles.Reader, ids []compaction.BucketID) error {
	return reader.Live(ctx, b.base.Table, b.base.Snapshot, ids, func(e paimon.Entry) error { return b.add(ctx, &e) })
}

// Levels returns the files of a bucket that was read.
func (b *Buckets) Levels(id compaction.BucketID) sortedruns.Levels {
	if read := b.read[id]; read != nil {
		return read.levels
	}
	return nil
}

// Names returns those of the files of a bucket that was read.
func (b *Buckets) Names(id compaction.BucketID) (names []string) {
	if read := b.read[id]; read != nil {
		for _, f := range read.levels {
			names = append(names, f.Name)
		}
		for _, f := range read.files {
			names = append(names, f.Name)
		}
	}
	return names
}

func (b *Buckets) add(ctx context.Context, e *paimon.Entry) error {
	b.count(e)
	id, file := compaction.BucketOf(e), sortedruns.LevelFileOf(e)
	read := b.read[id]
	if read == nil {
		read = &bucket{totalBuckets: e.TotalBuckets}
		b.read[id] = read
	}
	if !b.base.Keyed() {
		return b.addNeighbour(ctx, read, e)
	}
	old, err := b.schemaOf(ctx, e.File.SchemaID)
	if err != nil {
		return err
	}
	reason := old.reason
	if unsupported := compaction.CheckKeyedEntry(e); unsupported != nil {
		reason = unsupported.Error()
	} else if e.TotalBuckets != read.totalBuckets {
		reason, file.Level = otherBucketCount, 0
	}
	if reason != "" && !slices.ContainsFunc(read.obstacles, func(o Obstacle) bool { return o.level == file.Level }) {
		read.obstacles = append(read.obstacles, Obstacle{file.Name, reason, file.Level})
	}
	file.Level = e.File.Level
	file.Purgeable = b.base.Vectors.Has(vectors.DataFile{Partition: id.Partition, Name: file.Name}) ||
		reason == "" && old.schema != nil && b.rules.HasExpired(&e.File, old.schema, b.config.Now.UnixMilli())
	read.levels = append(read.levels, file)
	return nil
}

// Next returns a stream's tasks for a bucket that was read: see [sortedruns.Picker.Next].
// None has a file that is set aside.
func (b *Buckets) Next(id compaction.BucketID, interval time.Duration, last sortedruns.Wait, setAside map[string]bool) ([]compaction.Task, sortedruns.Wait, error) {
	if reason, err := b.reasonToLeaveBucket(id); reason != "" || err != nil {
		return nil, sortedruns.Wait{}, err
	} else if !b.base.Keyed() {
		tasks, next := b.neighbourTasks(id, setAside)
		return tasks, next, nil
	}
	pick, next := b.picker.Next(b.Levels(id), b.config.Now, interval, last)
	task := b.task(id, pick)
	if task == nil {
		return nil, next, nil
	} else if slices.ContainsFunc(task.Files, func(f compaction.File) bool { return setAside[f.Name] }) {
		return nil, sortedruns.Wait{}, nil
	}
	return []compaction.Task{*task}, next, nil
}

func (b *Buckets) reasonToLeaveBucket(id compaction.BucketID) (string, error) {
	reason, err := b.reasonToLeavePartition([]byte(id.Partition))
	if reason == "" && !b.picksBucket(id.Number) {
		reason = compaction.LeftUnselectedBucket
	}
	return reason, err
}

// task returns nil if there is no pick, or if it needs a file that cannot be rewritten.
func (b *Buckets) task(id compaction.BucketID, pick *sortedruns.Pick) *compaction.Task {
	if pick == nil {
		return nil
	}
	read, picker := b.read[id], b.picker
	for _, o := range read.obstacles {
		if o.level <= pick.OutputLevel || b.rules.Lookup {
			b.Obstacles = append(b.Obstacles, o)
			b.leave(pick, "their bucket has a file that cannot be rewritten: "+o.Reason)
			return nil
		}
	}
	task := &compaction.Task{Partition: []byte(id.Partition), Files: make([]compaction.File, len(pick.Files)), Bucket: &compaction.Bucket{
		Number: id.Number, OutputLevel: pick.OutputLevel, TopLevel: pick.TopLevel, TopOnly: pick.TopOnly,
		Yields: b.config.Buckets.Yields(b.rules.Lookup), Schema: b.meaning, Levels: read.levels.Digest(b.vectors[id]),
		Files: len(read.levels), Before: picker.BacklogAfter(read.levels, nil), After: picker.BacklogAfter(read.levels, pick),
	}}
	for i, f := range pick.Files {
		task.Files[i] = f.File
	}
	return task
}

func (b *Buckets) leave(pick *sortedruns.Pick, reason string) {
	for _, f := range pick.Files {
		b.Survey.Leave(reason, f.Bytes)
	}
}

// scan is [Planner.Scan]. The files of a bucket may lie in any manifest, so no part
// leaves before all have been read.
func (b *Buckets) scan(ctx context.Context) error {
	if err := b.Admit(ctx, &compaction.OtherCompactor{}); err != nil {
		return err
	}
	if err := b.findBusyPartitions(ctx); err != nil {
		return err
	}
	ids, err := b.ReadAll(ctx)
	switch {
	case err != nil && b.NeedsEvidence():
		return Unproven(err)
	case err != nil:
		return err
	case b.NeedsEvidence() && !b.Outgrown():
		return b.WritersCompact()
	case !b.base.Keyed():
		return b.scanNeighbours(ids)
	}
	writersMayCompact := !compaction.WriteOnly(b.base.Schema.Options) && !b.Outgrown()
	var tasks []compaction.Task
	backlogs := make(map[compaction.BucketID]compaction.Backlog, len(ids))
	for _, id := range ids {
		backlogs[id] = b.picker.BacklogAfter(b.Levels(id), nil)
		if task, err := b.batchTask(id); err != nil {
			return err
		} else if task != nil {
			tasks = append(tasks, *task)
		}
		delete(b.read, id)
	}
	b.Survey.Buckets, b.Survey.Unmatched = compaction.SurveyBuckets(b.base.Schema, backlogs), b.Unmatched.Parts()
	// A batch writer, or a stream that has only just begun, does not show as another compactor.
	if len(tasks) > 0 && b.rules.Lookup && writersMayCompact {
		b.Survey.Notes = append(b.Survey.Notes, "it is not write-only, and in lookup mode a writer that compacts beside dredge can leave duplicate rows; set write-only=true")
	}
	for _, o := range b.Obstacles[:min(len(b.Obstacles), maxNamedObstacles)] {
		b.Survey.Notes = append(b.Survey.Notes, fmt.Sprintf("the bucket of %q was not compacted, since that file cannot be rewritten: %s", o.Name, o.Reason))
	}
	return b.emitParts(tasks)
}

func (b *Buckets) batchTask(id compaction.BucketID) (*compaction.Task, error) {
	var pick *sortedruns.Pick
	full := !b.config.Buckets.Is(compaction.Minor)
	if full {
		pick = b.picker.Full(b.Levels(id))
	} else {
		pick = b.picker.Minor(b.Levels(id), b.config.Now)
	}
	reason, err := b.reasonToLeaveBucket(id)
	if pick == nil || err != nil {
		return nil, err
	} else if reason != "" {
		b.leave(pick, reason)
		return nil, nil
	}
	task := b.task(id, pick)
	if task != nil {
		// A file that kept its deletion vector would give the next run work.
		task.Bucket.Purge = full
	}
	return task, nil
}

// emitParts cuts tasks into parts. One bucket or sort can pass any limit on bytes, so a part also
// has to have a task for each core. On a cluster, each worker has to get a part.
func (p *Planner) emitParts(tasks []compaction.Task) error {
	partBytes, partTasks := p.config.PartBytes, p.config.PartTasks
	if workers := p.config.Spread; workers > 1 {
		var total int64
		for _, task := range tasks {
			total += task.Bytes()
		}
		partBytes, partTasks = min(partBytes, max(total/int64(2*workers), minSpreadBytes)), min(partTasks, len(tasks)/workers)
	}
	var start, files, held int
	var bytes int64
	for i, task := range tasks {
		files, bytes = files+len(task.Files), bytes+task.Bytes()
		hasRoom := files < p.config.PartFiles && i < len(tasks)-1
		if task.Bucket != nil {
			held += task.Bucket.Files
		} else if task.Neighbours != nil {
			hasRoom = hasRoom && files+len(tasks[i+1].Files) <= p.config.TaskFiles
		}
		if hasRoom && held < MaxBucketFiles && (bytes < partBytes || i+1-start < partTasks) {
			continue
		}
		part := compaction.Part{Table: p.table, Basis: p.Basis, Tasks: slices.Clone(tasks[start : i+1])}
		// The largest start first, so that the cores finish together.
		slices.SortStableFunc(part.Tasks, func(x, y compaction.Task) int { return cmp.Compare(y.Bytes(), x.Bytes()) })
		if err := p.emit(part); err != nil {
			return err
		}
		clear(tasks[start : i+1])
		start, files, held, bytes = i+1, 0, 0, 0
	}
	return nil
}

// errFullStream skips a primary-key table in a stream that was asked for the full strategy.
func errFullStream() error {
	return compaction.Unsupported(field.Text("{Strategy} full is for batch runs only, as in Paimon; " +
		"for a stream, set full-compaction.delta-commits or compaction.optimization-interval in {TableOptions}"))
}
