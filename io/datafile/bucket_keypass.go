package datafile

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/lakedredge/dredge/io/datafile/internal/engine"
	"github.com/lakedredge/dredge/io/datafile/internal/sortkey"
)

// keyPass merges sorted runs by their keys alone, and fills one window after another with
// the steps that then gather the values.
type keyPass struct {
	*bucketMerge
	// merger is nil if every record is to be kept.
	merger *engine.Merger
	// heap has the runs that have records left, the one with the least key first.
	heap []*runReader

	// waiting are the files in the order in which they are fetched, which is that of their least keys.
	waiting []*source
	fetch   func() (*fetched, bool)
	arrived map[*source]*fetched

	key     sortkey.Key
	records keyRecords
}

// runReader is a place in a sorted run.
type runReader struct {
	files sortedRun
	// head is the key at the place. While the first file is not open, it is that file's least key.
	head  sortkey.Key
	open  bool
	batch keyBatch
	at    int
	// fates says, by kind, what becomes of a record whose key has no other.
	fates [engine.Kinds]fate
	// triedGroup is the last row group of the file that was considered for copying.
	triedGroup int
}

// fate is what becomes of a record that is written as it is, or not at all.
type fate struct {
	// simple is false if the record needs the engine's work on its values.
	simple        bool
	to            stepFlags
	kind, logKind engine.Kind
}

// mergeRuns writes the merge of some runs to out, and their changes to the changelog.
func (b *bucketMerge) mergeRuns(ctx context.Context, runs []sortedRun, merger *engine.Merger, out *recordOutput) error {
	p := &keyPass{bucketMerge: b, merger: merger, waiting: slices.Concat(runs...), arrived: map[*source]*fetched{}}
	slices.SortStableFunc(p.waiting, func(x, y *source) int { return x.min.Compare(y.min) })
	inputs := make([]Input, len(p.waiting))
	for i, s := range p.waiting {
		inputs[i] = *s.Input
	}
	// A small file takes no more memory whole than the buffers for its columns would.
	whole := b.sizes.fileBytes / int64(min(max(len(runs), 2), 8))
	reads := firstReads{whole: whole, tail: recordTailBytes, ahead: max(b.sizes.fileBytes, recordTailBytes)}
	fetch, stop := iter.Pull(prefetch(ctx, b.st, inputs, reads, b.bufferLimit))
	defer stop()
	p.fetch = fetch
	b.keyReadBytes = leastReadBytes + b.sizes.fileBytes/int64(8*(len(runs)+len(b.finder.levels)+1))
	for _, run := range runs {
		p.heap = append(p.heap, &runReader{files: run, head: run[0].min, fates: p.fates(run[0])})
	}
	slices.SortFunc(p.heap, func(x, y *runReader) int { return x.head.Compare(y.head) })

	b.window.data.out, b.window.log.out = out, b.changelog
	b.window.aim()
	for len(p.heap) > 0 {
		if err := p.advance(ctx); err != nil {
			return err
		}
		if b.window.full(&b.sizes) {
			if err := b.flush(ctx); err != nil {
				return err
			}
		}
	}
	if err := b.flush(ctx); err != nil {
		return err
	}
	if err := out.endBatch(); err != nil {
		return err
	}
	return b.changelog.endBatch()
}

// fates asks the engine once about each kind, instead of about each record.
func (p *keyPass) fates(s *source) (fates [engine.Kinds]fate) {
	for kind := range engine.Kind(engine.Kinds) {
		if p.merger == nil {
			fates[kind] = fate{simple: true, to: toData, kind: kind}
			continue
		}
		o, err := p.merger.Merge([]engine.Record{{Level: s.File.Level, Kind: kind}}, nil)
		if err == nil && o.Folded == nil {
			fates[kind] = fate{simple: true, to: flagsOf(o), kind: o.Kind, logKind: o.AfterKind}
		}
	}
	return fates
}

// advance takes at least one step with the run that has the least key.
func (p *keyPass) advance(ctx context.Context) error {
	r := p.heap[0]
	if !r.open {
		return p.openFirst(ctx)
	}
	if limit, alone := p.aloneUntil(r); alone {
		copied, err := p.copyGroup(ctx, r, limit)
		if err != nil {
			return err
		}
		from := r.at
		if !copied {
			err = p.takeAlone(r, limit)
		}
		if err != nil {
			return err
		}
		if copied || r.at > from {
			return p.settle()
		}
	}
	return p.mergeKey(ctx)
}

// aloneUntil reports whether a run's next key is the only record of that key, and returns
// the key up to which that holds, or nil if it does to the end.
func (p *keyPass) aloneUntil(r *runReader) (limit *sortkey.Key, alone bool) {
	for _, other := range p.heap[1:min(3, len(p.heap))] {
		if limit == nil || other.head.Compare(*limit) < 0 {
			limit = &other.head
		}
	}
	if s := r.files[0]; s.spilled || limit != nil && limit.Compare(r.head) == 0 {
		return nil, false
	} else if s.File.Level > 0 || p.merger == nil || !p.merger.LooksUp() {
		return limit, true
	}
	next, inside := p.finder.nextFile(r.head)
	if limit == nil || next != nil && next.Compare(*limit) < 0 {
		limit = next
	}
	return limit, !inside
}

// takeAlone passes the records of a run's batch that are below a limit and have simple fates.
func (p *keyPass) takeAlone(r *runReader, limit *sortkey.Key) error {
	k, s, w := &r.batch, r.files[0], &p.window
	end := k.Len()
	if limit != nil {
		end = k.Search(r.at, *limit)
	}
	end = min(end, r.at+w.rowsLeft(s, &p.sizes))
	for r.at < end {
		from, kind := r.at, k.kinds[r.at]
		if k.gone[from] {
			r.at++
			continue
		}
		fate := &r.fates[kind]
		if !fate.simple {
			break
		}
		for r.at++; r.at < end && k.kinds[r.at] == kind && !k.gone[r.at]; {
			r.at++
		}
		if err := w.addAlone(s, k, from, r.at, fate); err != nil {
			return err
		}
	}
	return nil
}

// mergeKey takes every record of the least key.
func (p *keyPass) mergeKey(ctx context.Context) error {
	p.key.Set(p.heap[0].head)
	p.records.reset()
	for len(p.heap) > 0 && p.heap[0].head.Compare(p.key) == 0 {
		if err := p.takeRecord(ctx); err != nil {
			return err
		}
	}
	records := p.records.records
	if len(records) == 0 {
		return nil
	}
	engine.Sort(records)
	if p.merger == nil {
		return p.window.addRecords(p.key, records, p.sources)
	}
	var found *engine.Record
	if p.merger.NeedsLookup(records) {
		var err error
		if found, err = p.finder.find(ctx, p.key, &p.records, p.merger.ReadsFound()); err != nil {
			return err
		}
	}
	outcome, err := p.merger.Merge(records, found)
	if err != nil {
		last := &records[len(records)-1]
		return fmt.Errorf("merge the key of row %d of %q: %w", last.Row, p.sources[last.Source].Path, err)
	}
	return p.window.addOutcome(p.key, outcome, p.sources)
}

// takeRecord adds the first run's record to those of the key, or opens its file.
func (p *keyPass) takeRecord(ctx context.Context) error {
	r := p.heap[0]
	if !r.open {
		return p.openFirst(ctx)
	}
	if k, s := &r.batch, r.files[0]; !k.gone[r.at] {
		records := append(p.records.records, engine.Record{
			Source: s.number, Row: k.first + int64(r.at), Sequence: int64(k.sequences[r.at]), Level: s.File.Level, Kind: k.kinds[r.at],
		})
		if p.records.records = records; p.rules.SequenceFields != nil || p.rules.SequenceGroups != nil {
			if err := p.readOrder(&p.records, &records[len(records)-1]); err != nil {
				return err
			}
		}
	}
	r.at++
	return p.settle()
}

// openFirst opens the file of the first run.
func (p *keyPass) openFirst(ctx context.Context) error {
	r := p.heap[0]
	s := r.files[0]
	for p.arrived[s] == nil {
		p.arrived[p.waiting[0]], _ = p.fetch()
		p.waiting = p.waiting[1:]
	}
	if err := p.open(ctx, s, p.arrived[s]); err != nil {
		return err
	}
	delete(p.arrived, s)
	r.batch.restart(0)
	r.open, r.at, r.triedGroup = true, 0, -1
	return p.settle()
}

// settle finds the first run's next key, and its place in the heap.
func (p *keyPass) settle() error {
	r := p.heap[0]
	switch k := &r.batch; {
	case r.at < k.Len():
		r.head = k.At(r.at)
	case k.end() < r.files[0].File.RowCount:
		if err := p.readRecords(k, r.files[0], k.end()); err != nil {
			return err
		}
		r.head, r.at = k.At(0), 0
	default:
		p.finish(r.files[0])
		if r.files, r.open = r.files[1:], false; len(r.files) > 0 {
			r.head = r.files[0].min
		} else {
			last := len(p.heap) - 1
			p.heap[0], p.heap = p.heap[last], p.heap[:last]
		}
	}
	for h, i := p.heap, 0; 2*i+1 < len(h); {
		child := 2*i + 1
		if child+1 < len(h) && h[child+1].head.Compare(h[child].head) < 0 {
			child++
		}
		if h[i].head.Compare(h[child].head) <= 0 {
			break
		}
		h[i], h[child], i = h[child], h[i], child
	}
	return nil
}
