package compaction

import (
	"cmp"
	"maps"
	"slices"
)

// pack splits one partition's files into bins to merge and a rest that waits.
// It reorders files, and no result shares memory with it.
func (c *Coordinator) pack(files []File) (bins [][]File, rest []File) {
	bins, plain := c.packVectors(files)
	full, last := c.fill(slices.Collect(slices.Chunk(plain, 1)))
	bins = append(bins, full...)
	if c.options.mergesLastBin(len(last)) {
		return append(bins, last), nil
	}
	return bins, last
}

// packVectors puts the files that have a deletion vector in bins, and returns the others,
// smallest first. It reorders files.
func (c *Coordinator) packVectors(files []File) (bins [][]File, plain []File) {
	slices.SortFunc(files, func(a, b File) int {
		return cmp.Or(cmp.Compare(a.Bytes, b.Bytes), cmp.Compare(a.Name, b.Name))
	})
	// A file that was offered twice must not have its rows merged twice.
	files = slices.CompactFunc(files, func(a, b File) bool { return a.Name == b.Name })

	plain, groups := c.groupByIndexFile(files)
	// Dropping deleted rows is worthwhile even for one file, so here the last
	// bin never waits.
	bins, last := c.fill(groups)
	if len(last) > 0 {
		bins = append(bins, last)
	}
	return bins, plain
}

// groupByIndexFile separates the files that have a deletion vector. Those whose
// vectors share an index file form a group; the smallest group comes first.
func (c *Coordinator) groupByIndexFile(files []File) (plain []File, groups [][]File) {
	if len(c.vectors) == 0 {
		return files, nil
	}
	byIndexFile := map[string][]File{}
	for _, f := range files {
		if v, ok := c.vectors[f.Name]; ok {
			byIndexFile[v.IndexFile] = append(byIndexFile[v.IndexFile], f)
		} else {
			plain = append(plain, f)
		}
	}
	return plain, slices.SortedFunc(maps.Values(byIndexFile), func(a, b []File) int {
		return cmp.Or(cmp.Compare(totalBytes(a), totalBytes(b)), cmp.Compare(a[0].Name, b[0].Name))
	})
}

// fill puts whole groups into bins, in order. A bin closes once it has two files
// and weighs twice the target size, each file weighing its size plus the cost
// of opening it.
func (c *Coordinator) fill(groups [][]File) (full [][]File, last []File) {
	var weight int64
	for _, group := range groups {
		last = append(last, group...)
		weight += totalBytes(group) + int64(len(group))*c.options.OpenCostBytes
		if c.options.closesBin(len(last), weight) {
			full = append(full, last)
			last, weight = nil, 0
		}
	}
	return full, last
}

func (o Options) closesBin(files int, weight int64) bool {
	return files > 1 && weight/2 >= o.TargetBytes
}

// One file without a vector would be rewritten as it is, forever.
func (o Options) mergesLastBin(files int) bool { return files >= max(o.MinFiles, 2) }

// Merged returns how many of one partition's small files a round would put in
// tasks, if none has a deletion vector. It needs only their sizes, and sorts them.
func (o Options) Merged(sizes []int64) int {
	slices.Sort(sizes)
	last, weight := 0, int64(0)
	for _, size := range sizes {
		if last, weight = last+1, weight+size+o.OpenCostBytes; o.closesBin(last, weight) {
			last, weight = 0, 0
		}
	}
	if o.mergesLastBin(last) {
		return len(sizes)
	}
	return len(sizes) - last
}

func totalBytes(files []File) (sum int64) {
	for _, f := range files {
		sum += f.Bytes
	}
	return sum
}
