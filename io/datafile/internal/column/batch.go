package column

// batchLevels is how many levels move at a time: enough to hide the cost of a
// call, and few enough to stay in the processor's cache.
const batchLevels = 2048

// batch is a run of a column. It may start and end inside a row.
type batch struct {
	// defs and reps have equal lengths, and are zero where a column stores none.
	defs, reps []int16
	// values has an item for each level that equals the greatest definition
	// level. It is nil if there is no such level.
	values Vector
}

// retain keeps the levels that keep marks, and their values. It overwrites keep.
func (b batch) retain(keep []bool, maxDef int16) batch {
	levels, values := 0, 0
	for i, def := range b.defs {
		kept := keep[i]
		if def == maxDef {
			keep[values] = kept
			values++
		}
		if kept {
			b.defs[levels], b.reps[levels] = def, b.reps[i]
			levels++
		}
	}
	b.defs, b.reps = b.defs[:levels], b.reps[:levels]
	if b.values != nil {
		b.values = b.values.retain(keep)
	}
	return b
}
