package column

import (
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// Forbidden marks, in Mapping.Defs, a null where the output allows none.
const Forbidden = -1

// Mapping says how a column of the output comes from an input file.
type Mapping struct {
	// From is the input's column, or nil if none is of use. Index is its place.
	From  *schema.Column
	Index int
	// Defs gives the output's definition level for each of the input's. It is
	// nil if they are the same.
	Defs []int16
	// Cast is nil if the values stay as they are.
	Cast Cast

	// Added says that the column is a field that was added to a ROW. From is
	// then a neighbour, read only to learn where that ROW occurs: at the
	// repetition levels up to RowRep.
	Added  bool
	RowRep int16

	// Constant says that every row holds Value, which is one value or nil for
	// null, whatever the input holds.
	Constant bool
	Value    Vector

	// Tracked, if set, says what takes the place of From's nulls, or of all its rows if it is nil.
	Tracked Tracked

	// Reshredded, if set, gives the column, which is its leaf number Index. From is nil.
	// Only a [Reshredder] can read it.
	Reshredded *Reshredding
}

// CopySource returns the chunk of a row group that can stand as the output's
// column byte for byte, or nil.
func (m *Mapping) CopySource(g *pqfile.Group, codec pqfile.Codec) *pqfile.Chunk {
	if m.From == nil || m.Defs != nil || m.Cast != nil || m.Added || m.Tracked != 0 {
		return nil
	}
	chunk := &g.Chunks[m.Index]
	if chunk.Stats == nil || !chunk.Portable() || chunk.Codec != codec.Method {
		return nil
	}
	if m.Constant && !m.isAll(chunk) {
		return nil
	}
	return chunk
}

// isAll reports whether the statistics prove that a chunk holds only Value.
func (m *Mapping) isAll(chunk *pqfile.Chunk) bool {
	got := chunk.Stats
	if m.Value == nil {
		return got.Nulls == chunk.Values
	}
	return got.IsOnly(m.Value.Stats().Min)
}

// adapt turns a batch of the input's column into one of the output's.
func (m *Mapping) adapt(b batch, keep []bool) (batch, error) {
	if m.Added {
		for i, rep := range b.reps {
			keep[i] = rep <= m.RowRep
		}
		b.values = nil
		b = b.retain(keep, m.From.MaxDefinitionLevel())
	}
	if m.Defs != nil {
		for i, def := range b.defs {
			if b.defs[i] = m.Defs[def]; b.defs[i] == Forbidden {
				return b, pqfile.Unsupported("it holds a null where the table's schema allows none")
			}
		}
	}
	var err error
	if m.Cast != nil && b.values != nil {
		b.values, err = m.Cast(b.values)
	}
	return b, err
}
