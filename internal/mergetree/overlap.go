package mergetree

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/model/paimon"
)

// CheckLevels returns an error if two files of a bucket share a level above 0, and their
// key ranges touch. Readers take such files one after the other, and merge nothing.
func (r Rules) CheckLevels(schema *paimon.Schema, files []*paimon.DataFile) error {
	var types []paimon.DataType
	for _, field := range r.Key {
		types = append(types, schema.Fields[field].Type)
	}
	type keyRange struct {
		*paimon.DataFile
		first, last []any
	}
	var ranges []keyRange
	for _, f := range files {
		first, firstErr := paimon.DecodeRow(f.MinKey, types)
		last, lastErr := paimon.DecodeRow(f.MaxKey, types)
		if err := cmp.Or(firstErr, lastErr); err != nil {
			return fmt.Errorf("read the key range of %q: %w", f.FileName, err)
		} else if compareBounds(first, last) > 0 {
			return fmt.Errorf("the key range of %q ends before it starts", f.FileName)
		}
		ranges = append(ranges, keyRange{f, first, last})
	}
	slices.SortFunc(ranges, func(a, b keyRange) int { return cmp.Or(cmp.Compare(a.Level, b.Level), compareBounds(a.first, b.first)) })
	for i := 1; i < len(ranges); i++ {
		if a, b := ranges[i-1], ranges[i]; a.Level > 0 && a.Level == b.Level && compareBounds(a.last, b.first) >= 0 {
			return fmt.Errorf("the keys of %q and %q would overlap in level %d", a.FileName, b.FileName, a.Level)
		}
	}
	return nil
}

func compareBounds(a, b []any) int {
	return slices.CompareFunc(a, b, func(a, b any) int {
		switch {
		case a != nil && b != nil:
			return paimon.Compare(a, b)
		case a != nil:
			return 1
		case b != nil:
			return -1
		}
		return 0
	})
}
