package mergetree

import (
	"bytes"
	"cmp"
	"slices"
)

// BatchInput is what [Rules.Batches] needs to know of a picked file.
type BatchInput struct {
	// MinKey and MaxKey are in any encoding whose bytes sort as the keys do.
	MinKey, MaxKey []byte
	Level          int32
	// Small files are merged with their neighbours even if they overlap none.
	Small bool
	// Retractions says that the file has some, or does not record that it has none.
	Retractions bool
	// Expired is the result of [Rules.HasExpired].
	Expired bool
}

// BatchTarget is where a compaction puts its files.
type BatchTarget struct {
	Level, TopLevel int32
	// FilesAbove says that some level above Level holds a file.
	FilesAbove bool
	// TopOnly says that each input is to be rewritten by itself, at the top level.
	TopOnly bool
}

// Batch is files that are merged together, or one that is upgraded. No output may span
// two batches, since a file that stays may lie between them.
type Batch struct {
	// Inputs are places in the list of inputs, in the order of their least keys.
	Inputs []int
	// Rewrite is false for a file that moves to the target level as it is.
	Rewrite bool
	// Changes says that the records are new to the target level. In lookup mode the keys
	// of level 0 are then looked up, and a changelog, if there is one, gets their changes.
	Changes bool
	// DropRetractions says that a retraction has nothing left to hide.
	DropRetractions bool
}

// Batches divides a compaction's inputs as Paimon does, in the order of their keys. An
// input that is in no batch is at the target level already, and stays.
func (r Rules) Batches(inputs []BatchInput, to BatchTarget) []Batch {
	b := batcher{rules: r, inputs: inputs, to: to}
	for _, section := range keySections(inputs) {
		switch {
		case to.TopOnly:
			b.rewrite(section)
		case len(section) > 1 || inputs[section[0]].Small:
			b.open = append(b.open, section...)
		default:
			b.close()
			b.upgrade(section[0])
		}
	}
	b.close()
	return b.batches
}

// keySections groups the files whose key ranges overlap, directly or through others.
func keySections(inputs []BatchInput) (sections [][]int) {
	order := make([]int, len(inputs))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(bytes.Compare(inputs[a].MinKey, inputs[b].MinKey), bytes.Compare(inputs[a].MaxKey, inputs[b].MaxKey))
	})
	var reach []byte
	for n, i := range order {
		if n == 0 || bytes.Compare(inputs[i].MinKey, reach) > 0 {
			sections, reach = append(sections, nil), inputs[i].MaxKey
		} else if bytes.Compare(inputs[i].MaxKey, reach) > 0 {
			reach = inputs[i].MaxKey
		}
		sections[len(sections)-1] = append(sections[len(sections)-1], i)
	}
	return sections
}

type batcher struct {
	rules   Rules
	inputs  []BatchInput
	to      BatchTarget
	open    []int
	batches []Batch
}

func (b *batcher) close() {
	if len(b.open) == 1 {
		b.upgrade(b.open[0])
	} else if len(b.open) > 1 {
		b.rewrite(b.open)
	}
	b.open = nil
}

func (b *batcher) changes(files []int) bool {
	if b.rules.Producer == ProduceFullCompaction {
		return b.to.Level == b.to.TopLevel
	}
	return b.rules.Lookup && slices.ContainsFunc(files, func(i int) bool { return b.inputs[i].Level == 0 })
}

func (b *batcher) rewrite(files []int) {
	// With deletion vectors, the row that a retraction hides is marked instead.
	drop := !b.to.FilesAbove || b.rules.DeletionVectors
	b.batches = append(b.batches, Batch{Inputs: files, Rewrite: true, Changes: b.changes(files), DropRetractions: drop})
}

func (b *batcher) upgrade(i int) {
	in, r, files, toTop := b.inputs[i], &b.rules, []int{i}, b.to.Level == b.to.TopLevel
	if toTop && in.Retractions || r.RewriteAll || in.Expired {
		b.rewrite(files)
		return
	}
	if in.Level == b.to.Level {
		return
	}
	batch := Batch{Inputs: files, Changes: b.changes(files)}
	if r.Lookup && batch.Changes {
		// A record above level 0 must be its key's whole state, which is sure only if
		// there is no older one, or if the newest always wins.
		whole := toTop || r.Engine == Deduplicate && r.SequenceFields == nil
		batch.Rewrite = !whole || r.DeletionVectors && in.Retractions
		batch.DropRetractions = batch.Rewrite && r.DeletionVectors
	}
	b.batches = append(b.batches, batch)
}
