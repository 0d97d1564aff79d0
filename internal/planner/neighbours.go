package planner

import (
	"context"

	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sortedruns"
)

// This file has what [Buckets] does in a bucketed append table.

// errWritersMerge is errWritersCompact for such a table.
var errWritersMerge error = compaction.Unsupported("its writers may compact it themselves, as it is not write-only and no bucket has " +
	"more small files in a row than twice compaction.min.file-num; set write-only=true, or name the table")

// neighbourPicker is full by default where Paimon's own job is: in a batch, under its policy.
func (b *Buckets) neighbourPicker() compaction.NeighbourPicker {
	c := b.config
	return compaction.NeighbourPicker{
		Options: b.base.Options, Policy: c.Policy, Unordered: !compaction.KeepsOrder(b.base.Schema.Options), TaskFiles: c.TaskFiles, Now: c.Now,
		Full: !c.Stream && (c.Buckets.Is(compaction.Full) || c.Buckets.Is("") && !b.tiered()),
	}
}

func (b *Buckets) addNeighbour(ctx context.Context, read *bucket, e *paimon.Entry) error {
	old, err := b.schemaOf(ctx, e.File.SchemaID)
	if err != nil {
		return err
	}
	reason := old.reason
	if unsupported := compaction.CheckBucketedEntry(e); unsupported != nil {
		reason = unsupported.Error()
	} else if e.TotalBuckets != read.totalBuckets {
		reason = otherBucketCount
	}
	file := compaction.BucketFile{
		File: compaction.FileOf(e), MaxSequence: e.File.MaxSequenceNumber, Created: compaction.CreatedAt(&e.File, b.config.Now), Stays: reason != "",
	}
	if vector, has := b.appendVectors[file.Name]; has {
		file.Vector = &vector
	}
	if read.files = append(read.files, file); reason != "" {
		b.reasons[file.Name] = reason
	}
	return nil
}

// neighbourTasks plans a bucket that was read, around the files that stay.
func (b *Buckets) neighbourTasks(id compaction.BucketID, stays map[string]bool) ([]compaction.Task, sortedruns.Wait) {
	read := b.read[id]
	if read == nil {
		return nil, sortedruns.Wait{}
	}
	for i := range read.files {
		read.files[i].Stays = read.files[i].Stays || stays[read.files[i].Name]
	}
	tasks, due := b.neighbourPicker().Pick(read.files)
	for i := range tasks {
		n := tasks[i].Neighbours
		tasks[i].Partition, n.Bucket, n.TotalBuckets, n.Yields = []byte(id.Partition), id.Number, read.totalBuckets, b.config.Buckets.Yields(false)
	}
	return tasks, sortedruns.Wait{Due: due}
}

// scanNeighbours is the end of [Buckets.scan].
func (b *Buckets) scanNeighbours(ids []compaction.BucketID) error {
	var all []compaction.Task
	for _, id := range ids {
		reason, err := b.reasonToLeaveBucket(id)
		if err != nil {
			return err
		}
		var tasks []compaction.Task
		if reason == "" {
			var wait sortedruns.Wait
			if tasks, wait = b.neighbourTasks(id, nil); wait.Due.IsZero() {
				reason = compaction.LeftApart
			} else {
				reason = compaction.LeftUnlike
			}
		}
		b.leaveNeighbours(b.read[id].files, tasks, reason)
		// A purge can leave a small file beside others. Our own work removes the evidence that a next plan would need.
		if len(tasks) > 0 && !b.NeedsEvidence() && (len(tasks) > 1 || len(b.vectors[id]) > 0 || tasks[0].Bytes() >= b.base.Options.TargetBytes) {
			b.Survey.Provisional = true
		}
		all = append(all, tasks...)
		delete(b.read, id)
	}
	b.Survey.Bucketed, b.Survey.Unmatched = true, b.Unmatched.Parts()
	if len(all) > 0 && b.config.Buckets.Named && !compaction.WriteOnly(b.base.Schema.Options) {
		b.Survey.Notes = append(b.Survey.Notes, "it is not write-only, and a writer that compacts it too will fail and restart; set write-only=true")
	}
	return b.emitParts(all)
}

// leaveNeighbours tallies the small files that are in no task.
func (b *Buckets) leaveNeighbours(files []compaction.BucketFile, tasks []compaction.Task, reason string) {
	taken := map[string]bool{}
	for _, task := range tasks {
		for _, f := range task.Files {
			taken[f.Name] = true
		}
	}
	selected := reason == compaction.LeftApart || reason == compaction.LeftUnlike
	for _, f := range files {
		switch {
		case taken[f.Name] || f.Bytes >= b.base.Options.SmallBytes:
		case f.Stays && selected:
			b.Survey.Leave(b.reasons[f.Name], f.Bytes)
		default:
			b.Survey.Leave(reason, f.Bytes)
		}
	}
}
