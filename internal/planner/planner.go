// Package planner feeds a table's manifest entries to the coordinator, and cuts
// its tasks into parts. A batch job scans one snapshot and ends. A stream scans
// one, then offers the entries of each later snapshot and ends a round after it.
// In a table with buckets it reads whole buckets, and picks from each: see [Buckets].
package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/mergetree"
	"github.com/lakedredge/dredge/internal/partitions"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/io/vectors"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sortedruns"
)

// Config says what to plan. Its limits must be above zero.
type Config struct {
	Selection compaction.Selection
	Policy    compaction.Policy
	// IdleSince, unless zero, leaves partitions alone that have a newer file.
	// Only its wall-clock reading counts.
	IdleSince time.Time
	// Launched, unless zero, is when the job began. What was compacted since does not count as newer.
	Launched time.Time
	// Now, in the writers' zone, says which partitions have expired.
	Now time.Time
	// A part ends with the task that takes it to either limit.
	PartFiles int
	PartBytes int64
	// TaskFiles bounds a task of the tiered policy or of a bucketed append table, and a part of several such tasks.
	TaskFiles int

	// The rest is for tables with buckets, and for those that are sorted.
	Buckets compaction.BucketPolicy
	// Stream says that the plan is a stream's.
	Stream bool
	// PartTasks is how many tasks a part takes before PartBytes can end it.
	PartTasks int
	// Spread is the number of a cluster's workers, and Workers bounds concurrent reads.
	Spread, Workers int
	// RangeBytes, if above zero, leaves a sort to one worker if its ranges would be larger.
	RangeBytes int64
}

// Check returns what a table's schema alone has against the plan.
func (c Config) Check(schema *paimon.Schema) (err error) {
	if len(schema.PrimaryKeys) == 0 {
		if err = datafile.CheckTable(schema, schema.Options); err == nil && c.Stream && !compaction.ClusteringOf(schema.Options).IsZero() {
			err = errClusteredStream
		}
	} else if err = datafile.CheckBucketTable(schema); err == nil && c.Stream && c.Buckets.Is(compaction.Full) {
		err = errFullStream()
	}
	_, selectionErr := c.Selection.Bind(schema)
	_, bucketsErr := c.Buckets.Bind(schema)
	// Among many tables, one with buckets may be another job's, and must not fail the run.
	if err = cmp.Or(err, selectionErr); err != nil && (len(schema.PrimaryKeys) > 0 || compaction.IsBucketed(schema)) && !c.Buckets.Named {
		return compaction.Unsupported(err.Error())
	}
	return cmp.Or(err, bucketsErr)
}

// Planner plans one table. It is not safe for concurrent use.
type Planner struct {
	// Coordinator holds the files that wait for a task.
	Coordinator *compaction.Coordinator
	// Basis is a snapshot that is no newer than any removal of a waiting file.
	// Parts carry it. It starts as the base's.
	Basis compaction.Basis
	// Survey tallies what has been offered, and what was left out.
	Survey compaction.Survey
	// Unmatched are the parts of the selection that no file offered so far fits.
	Unmatched compaction.Unmatched

	table  compaction.Table
	base   *commit.Base
	config Config
	emit   func(compaction.Part) error

	filter      compaction.Filter
	picksBucket func(int32) bool
	// rules and picker are those of a primary-key table.
	rules  mergetree.Rules
	picker sortedruns.Picker
	// expiry is nil unless expired partitions are to be left alone.
	expiry *partitions.Expiry
	// Entries come in runs of one partition, so the last answers are kept.
	lastSeen      string
	lastPartition string
	lastReason    string
	busy          map[string]bool

	schemas map[int64]fileSchema
	// merged holds the partitions that have a task of the tiered policy.
	merged map[string]bool
}

// fileSchema is a schema that some files were written with.
type fileSchema struct {
	// reason says why they cannot be rewritten; "" if they can.
	reason string
	// schema is kept only where records expire, since those of a wide table are large.
	schema *paimon.Schema
	// clustering has the columns by which it clustered files.
	clustering []string
}

// New returns a planner that hands each part to emit.
func New(t compaction.Table, base *commit.Base, config Config, emit func(compaction.Part) error) (*Planner, error) {
	if err := config.Check(base.Schema); err != nil {
		return nil, err
	}
	filter, err := config.Selection.Bind(base.Schema)
	if err != nil {
		return nil, err
	}
	p := &Planner{
		Coordinator: compaction.NewCoordinator(base.Options),
		Basis:       compaction.BasisOf(base.Snapshot),
		Survey:      compaction.Survey{SnapshotID: base.Snapshot.ID, SmallBytes: base.Options.SmallBytes},
		Unmatched:   filter.Unmatched(),

		table: t, base: base, config: config, emit: emit, filter: filter,
		schemas: map[int64]fileSchema{}, merged: map[string]bool{},
	}
	if p.tiered() {
		p.Coordinator = compaction.NewTieredCoordinator(base.Options, config.TaskFiles, config.Now)
	}
	if p.picksBucket, err = config.Buckets.Bind(base.Schema); err != nil {
		return nil, err
	}
	if base.Keyed() {
		p.Survey.SmallBytes = 0
		if p.rules, err = mergetree.ReadRules(base.Schema); err != nil {
			return nil, err
		}
		if p.picker, err = sortedruns.ReadPicker(base.Schema); err != nil {
			return nil, err
		}
	} else if !base.Bucketed() {
		p.Coordinator.SetVectors(compaction.VectorsOf(base.Vectors.Entries()))
	}
	// Compacting a partition that is about to go wastes work, and loses nothing.
	if p.expiry, err = partitions.ReadSkip(base.Schema, config.Now); err != nil {
		p.Survey.Notes = append(p.Survey.Notes, fmt.Sprintf("%s has no effect: %v", partitions.SkipOption, err))
	}
	return p, nil
}

func (p *Planner) tiered() bool { return p.config.Policy == compaction.TieredPolicy }

// Scan offers every live file of the base, and ends the last round. An append table's
// parts are emitted as it goes, so its memory does not follow the size of the table.
func (p *Planner) Scan(ctx context.Context) error {
	if sorts, err := p.sorts(); err != nil {
		return err
	} else if sorts != nil {
		return sorts.scan(ctx)
	}
	if buckets := p.Buckets(); buckets != nil {
		return buckets.scan(ctx)
	}
	if err := p.findBusyPartitions(ctx); err != nil {
		return err
	}
	unknown, err := p.base.Table.LiveEntries(ctx, p.base.Snapshot, table.Filter{}, func(e paimon.Entry) error {
		return p.Offer(ctx, &e)
	})
	if err == nil {
		// Parts that have already left meet the same check at their commit.
		err = compaction.CheckKnown("manifest", unknown)
	}
	if err != nil {
		return err
	}
	p.Survey.Unmatched = p.Unmatched.Parts()
	if err := p.EndRound(); err != nil {
		return err
	}
	p.leavePending(p.Coordinator.Pending())
	return nil
}

func (p *Planner) findBusyPartitions(ctx context.Context) error {
	if p.config.IdleSince.IsZero() {
		return nil
	}
	// Writers record their wall clock as though it were UTC.
	_, offset := p.config.IdleSince.Zone()
	cutoff, launched := p.config.IdleSince.UnixMilli()+int64(offset)*1000, int64(math.MaxInt64)
	if !p.config.Launched.IsZero() {
		launched = p.config.Launched.UnixMilli() + int64(offset)*1000
	}
	p.busy = map[string]bool{}
	_, err := p.base.Table.LiveEntries(ctx, p.base.Snapshot, table.Filter{}, func(e paimon.Entry) error {
		compacted := e.File.FileSource != nil && *e.File.FileSource == paimon.SourceCompact
		if created := e.File.CreationTimeMillis; created != nil && *created > cutoff && (!compacted || *created < launched) {
			p.busy[string(e.Partition)] = true
		}
		return nil
	})
	return err
}

// Offer takes the entry of a live file, and ends the round if that fills it.
func (p *Planner) Offer(ctx context.Context, e *paimon.Entry) error {
	file := compaction.FileOf(e)
	p.count(e)
	if !p.Coordinator.Wants(file) {
		return nil
	}
	if reason, err := p.reasonToLeave(ctx, e, compaction.CheckEntry); err != nil {
		return err
	} else if reason != "" {
		p.Survey.Leave(reason, file.Bytes)
		return nil
	}
	p.Coordinator.AddCreated(e.Partition, file, compaction.CreatedAt(&e.File, p.config.Now))
	if !p.Coordinator.Full() {
		return nil
	}
	round := p.Coordinator.PlanFull()
	// More files of a forgotten partition may follow.
	p.Survey.Provisional = p.Survey.Provisional || p.tiered() && len(round.Forgotten) > 0
	return p.emitRound(round)
}

func (p *Planner) count(e *paimon.Entry) {
	p.Survey.Live.Count(e.File.FileSize)
	if string(e.Partition) != p.lastSeen {
		p.lastSeen = string(e.Partition)
		p.Unmatched.See(e.Partition)
	}
}

func (p *Planner) reasonToLeave(ctx context.Context, e *paimon.Entry, check func(*paimon.Entry) error) (string, error) {
	if string(e.Partition) != p.lastPartition || p.lastPartition == "" {
		reason, err := p.reasonToLeavePartition(e.Partition)
		if err != nil {
			return "", err
		}
		p.lastPartition, p.lastReason = string(e.Partition), reason
	}
	if p.lastReason != "" {
		return p.lastReason, nil
	}
	if unsupported := cmp.Or(check(e), compaction.CheckTracking(p.base.Schema, &e.File)); unsupported != nil {
		return unsupported.Error(), nil
	}
	old, err := p.schemaOf(ctx, e.File.SchemaID)
	return old.reason, err
}

func (p *Planner) reasonToLeavePartition(partition []byte) (string, error) {
	switch picked, err := p.filter.Picks(partition); {
	case !picked:
		return compaction.LeftUnselected, err
	case p.hasExpired(partition):
		return compaction.LeftExpired, nil
	case p.busy[string(partition)]:
		return compaction.LeftBusy, nil
	}
	return "", nil
}

func (p *Planner) hasExpired(partition []byte) bool {
	return p.expiry != nil && p.expiry.Judge(partitions.Partition{Row: string(partition)}) == partitions.Expired
}

// ManifestsDue reports whether the table's writers leave the merging of manifests to
// this job, and it is due. A commit of tasks does that too. Without one, the job needs
// a part that has no task.
func (p *Planner) ManifestsDue(ctx context.Context) (bool, error) {
	if !compaction.MergesForWriters(p.base.Schema.Options) {
		return false, nil
	}
	due, notes, err := p.base.MergeDue(ctx)
	p.Survey.MergesManifests, p.Survey.Notes = due, append(p.Survey.Notes, notes...)
	return due, err
}

func (p *Planner) schemaOf(ctx context.Context, id int64) (fileSchema, error) {
	found, ok := p.schemas[id]
	if ok {
		return found, nil
	}
	old, err := p.base.Table.Schema(ctx, id)
	if err != nil {
		return found, err
	}
	check := datafile.CheckSchema
	if p.base.Keyed() {
		check = datafile.CheckBucketSchema
	}
	if err := check(old, p.base.Schema); errors.Is(err, datafile.ErrUnsupported) {
		found.reason = err.Error()
	} else if err != nil {
		return found, err
	}
	if _, expires := p.base.Schema.Options["record-level.expire-time"]; expires {
		found.schema = old
	}
	found.clustering = compaction.ClusteringOf(old.Options).Columns
	p.schemas[id] = found
	return found, nil
}

// EndRound plans the files offered since the last round, and emits the parts.
func (p *Planner) EndRound() error { return p.emitRound(p.Coordinator.Plan()) }

func (p *Planner) leavePending(partitions []compaction.Task) {
	for _, pending := range partitions {
		if len(pending.Files) < max(p.base.Options.MinFiles, 2) {
			p.Survey.LeavePending(pending)
			continue
		}
		for _, f := range pending.Files {
			p.Survey.Leave(compaction.LeftUnlike, f.Bytes)
		}
	}
}

// noteTiered finds whether the tiered policy can foresee what a task leaves: one file
// in the place of all those of its partition that were due.
func (p *Planner) noteTiered(task compaction.Task) {
	partition := string(task.Partition)
	purges := p.base.Vectors.Has(vectors.DataFile{Partition: partition, Name: task.Files[0].Name})
	if p.Survey.Provisional || purges || p.merged[partition] || task.Bytes() >= p.base.Options.TargetBytes {
		p.Survey.Provisional = true
	} else {
		p.merged[partition] = true
	}
}

func (p *Planner) emitRound(round compaction.Round) error {
	p.leavePending(round.Forgotten)
	// A stream's files may have waited since before their partition expired.
	round.Tasks = slices.DeleteFunc(round.Tasks, func(task compaction.Task) bool { return p.hasExpired(task.Partition) })
	var part compaction.Part
	var size compaction.Sizes
	for i, task := range round.Tasks {
		part.Tasks = append(part.Tasks, task)
		size.Files += int64(len(task.Files))
		size.Bytes += task.Bytes()
		takesNext := size.Files < int64(p.config.PartFiles) && size.Bytes < p.config.PartBytes && i < len(round.Tasks)-1
		if p.tiered() {
			p.noteTiered(task)
			takesNext = takesNext && int(size.Files)+len(round.Tasks[i+1].Files) <= p.config.TaskFiles
		}
		if takesNext {
			continue
		}
		part.Table, part.Basis = p.table, p.Basis
		if err := p.emit(part); err != nil {
			return err
		}
		part, size = compaction.Part{}, compaction.Sizes{}
	}
	return nil
}
