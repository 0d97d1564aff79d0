package datafile

import (
	"context"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/engine"
	"github.com/lakedredge/dredge/io/datafile/internal/sortkey"
)

// copyReadBytes is how much of a row group is read at once to copy it.
const copyReadBytes = 8 << 20

// copyGroup copies the row group that a run is at the start of, if that is large, lies
// wholly below a limit, and has no record that changes. Its keys are read all the same.
func (p *keyPass) copyGroup(ctx context.Context, r *runReader, limit *sortkey.Key) (copied bool, err error) {
	s, k, to := r.files[0], &r.batch, r.fates[engine.Insert].to
	if r.at > 0 || to == 0 || p.hasOneSequence(s) {
		return false, nil
	}
	g := s.file.GroupOf(k.first)
	if k.first != s.file.Starts[g] || g == r.triedGroup {
		return false, nil
	}
	r.triedGroup = g
	group := &s.file.Groups[g]
	whole := piece{path: s.Path, mapping: s.mapping, Rows: column.Rows{Group: group, First: k.first, From: k.first, To: k.first + group.Rows, Deleted: s.Deleted}}
	sides := p.window.sides(to)
	for _, side := range sides {
		if !side.out.copyable(whole) {
			return false, nil
		}
	}
	keys, stats, unchanged, err := p.scanGroup(r, whole.To, limit)
	if err != nil {
		return false, err
	}
	if !unchanged {
		return false, p.rewind(r, whole.First)
	}
	if err := p.flush(ctx); err != nil {
		return false, err
	}
	whole.Data = s.file.Tail.Narrow(&p.copyWindow, group.Offset+group.Size, copyReadBytes)
	// The key's columns are written first, and a window that starts at them would move back.
	if _, err := whole.Data.Bytes(group.Offset, 1); err != nil {
		return false, s.fault(err)
	}
	for _, side := range sides {
		if err := side.out.cover(&keys, stats); err != nil {
			return false, err
		}
		if err := side.out.writeGroup(ctx, []piece{whole}, s.file.Tail); err != nil {
			return false, err
		}
		p.result.CopiedGroups++
	}
	p.window.aim()
	r.at = k.Len()
	return true, nil
}

// scanGroup reads a run's records up to a row, or up to the first batch that rules copying out.
func (p *keyPass) scanGroup(r *runReader, end int64, limit *sortkey.Key) (keys keyRange, stats recordStats, unchanged bool, err error) {
	var stays [engine.Kinds]bool
	for kind, f := range r.fates {
		stays[kind] = f.simple && f.to == r.fates[engine.Insert].to &&
			(f.to&toData == 0 || f.kind == engine.Kind(kind)) && (f.to&toLog == 0 || f.logKind == engine.Kind(kind))
	}
	stats = noRecords
	for k := &r.batch; ; {
		if limit != nil && k.last().Compare(*limit) >= 0 {
			return keys, stats, false, nil
		}
		for i, kind := range k.kinds {
			if !stays[kind] || k.gone[i] {
				return keys, stats, false, nil
			}
		}
		stats.add(k.sequences, k.kinds)
		if err := keys.extend(k.At(0), k.last()); err != nil || k.end() == end {
			return keys, stats, true, err
		}
		if err := p.readRecords(k, r.files[0], k.end()); err != nil {
			return keys, stats, false, err
		}
	}
}

// rewind puts a run back at the row that it was at before a scan.
func (p *keyPass) rewind(r *runReader, row int64) error {
	if r.batch.first == row {
		return nil
	}
	r.batch.restart(row)
	if err := p.readRecords(&r.batch, r.files[0], row); err != nil {
		return err
	}
	r.head = r.batch.At(0)
	return nil
}

// copyPages copies the column's pages of a row group that starts at a row and ends by
// another, if it can, and returns how many rows they hold. So small row groups become part
// of a large one, at little more cost than copying each, which would slow their readers.
func (g *gatherer) copyPages(s *source, row, end int64) (int64, error) {
	i, m := s.file.GroupOf(row), &s.mapping.columns[g.index]
	group := &s.file.Groups[i]
	if row != s.file.Starts[i] || group.Rows > end-row || group.Rows < g.sizes.copiedRows || m.Constant {
		return 0, nil
	}
	chunk := &group.Chunks[m.Index]
	if chunk.Size > largeGroupBytes {
		return 0, nil // The pages are held until all are known to fit.
	}
	data := s.file.Tail.Narrow(&g.copyWindow, chunk.Offset+chunk.Size, copyReadBytes)
	if copied, err := g.window.data.encoder.AppendChunk(m, group, data); !copied {
		return 0, err
	}
	return group.Rows, nil
}
