package engine

import (
	"bytes"

	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/sortkey"
)

// Comparer tells whether an update changed one Parquet column of a row.
type Comparer struct {
	order         sortkey.Field
	maxDef        int16
	before, after []byte
}

// NewComparer returns the Comparer for a column of the output.
func NewComparer(stored *schema.Column) *Comparer {
	return &Comparer{order: sortkey.FieldOf(stored), maxDef: stored.MaxDefinitionLevel()}
}

// Remember takes note of the row before the update.
func (c *Comparer) Remember(b *column.Block, row int) { c.before = c.spell(c.before[:0], b, row) }

// Changed reports whether a row differs from the one remembered.
func (c *Comparer) Changed(b *column.Block, row int) bool {
	c.after = c.spell(c.after[:0], b, row)
	return !bytes.Equal(c.before, c.after)
}

func (c *Comparer) spell(dst []byte, b *column.Block, row int) []byte {
	from, to := b.Levels(row)
	for level := from; level < to; level++ {
		def, rep := c.maxDef, int16(0)
		if !b.Dense {
			def, rep = b.Defs[level], b.Reps[level]
		}
		if dst = append(dst, byte(def), byte(rep)); def == c.maxDef {
			dst = c.order.AppendValue(dst, b, level)
		}
	}
	return dst
}
