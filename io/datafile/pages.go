package datafile

import (
	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/internal/pqfile"
)

const (
	// Each page costs Java's reader about as much as a few kB of values, in every scan.
	leastCopiedBytes = 12 << 10
	// copiedGrowth is how much larger copied pages may be than new ones.
	copiedGrowth = 1.06
)

// dropStats frees the statistics of a piece's chunks, but for those whose pages may be copied.
// Decoding gathers its own, and bounds can be long.
func (p piece) dropStats() {
	whole := p.Count() == p.Group.Rows && p.Group.Size <= wholeFileBytes
	for i := range p.Group.Chunks {
		if chunk := &p.Group.Chunks[i]; !whole || !hasPagesToKeep(chunk) {
			chunk.Stats = nil
		}
	}
}

func hasPagesToKeep(c *pqfile.Chunk) bool {
	return c.Stats != nil && !c.Stats.Loose && c.IsPlain() && c.Size >= leastCopiedBytes && int64(len(c.Stats.Min)+len(c.Stats.Max)) <= c.Size/16
}

// copyPages adds a column of a small row group without decoding it, where the first page that
// the encoder made shows that compressing it again would save little.
func (p piece) copyPages(w *column.Encoder, from *column.Mapping, s column.Settings) (bool, error) {
	// The chunk's bounds stand for each of its pages, so it may not be longer than a new page.
	if from.From == nil || from.Constant || p.Count() != p.Group.Rows || p.Group.Rows > int64(s.PageRows) {
		return false, nil
	}
	if size := p.Group.Chunks[from.Index].Size; float64(size) > copiedGrowth*w.PlainRowBytes()*float64(p.Group.Rows) {
		return false, nil
	}
	return w.AppendChunk(from, p.Group, p.Data)
}
