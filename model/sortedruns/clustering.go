package sortedruns

import (
	"errors"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/mergetree"
	"github.com/lakedredge/dredge/model/paimon"
)

// ClusterPicker chooses the files of a partition that incremental clustering sorts next.
// Its sorted runs are those of a bucket, without the keys.
type ClusterPicker struct{ picker Picker }

// ReadClusterPicker reads the four options of universal compaction that clustering heeds.
func ReadClusterPicker(options paimon.Options) (ClusterPicker, error) {
	o := &pickerOptions{Options: options}
	p := o.universalPicker()
	p.rules.Engine = mergetree.Deduplicate // Any runs may be merged without the others.
	p.offPeakStart, p.offPeakEnd, p.optimizeEvery, p.totalBytes, p.incrementalBytes = -1, -1, -1, -1, -1
	return ClusterPicker{p}, errors.Join(o.errs...)
}

// Minor picks as Paimon's universal compaction does, or returns nil. Unlike Paimon it waits
// for a new file, so that one clustering never calls for the next.
func (c ClusterPicker) Minor(l Levels) *Pick {
	if !slices.ContainsFunc(l, func(f LevelFile) bool { return f.Level == 0 }) {
		return nil
	}
	return c.picker.Minor(l, time.Time{})
}

// Full picks all files. It returns nil if they are all in the top level, and sorted says of
// each that it is in the table's present order.
func (c ClusterPicker) Full(l Levels, sorted func(LevelFile) bool) *Pick {
	if len(l) == 0 {
		return nil
	}
	r := c.picker.list(l)
	if r.settled() && !slices.ContainsFunc(l, func(f LevelFile) bool { return !sorted(f) }) {
		return nil
	}
	return &Pick{Files: l, OutputLevel: r.top, TopLevel: r.top}
}
