package datafile

// Shrink gives a job windows of so many rows, and lets it read so many runs at once.
// Unless it is roomy, it holds no file whole and no cursor from one window to the next.
func (j *BucketJob) Shrink(windowRows, runs int, roomy bool) {
	sizes := usualSizes
	sizes.groupRows, sizes.leastRows, sizes.runBytes = int64(windowRows), 1, int64(runs)*leastRunBytes
	sizes.copiedRows = 1
	if !roomy {
		sizes.keptBytes, sizes.fileBytes = 0, 1
	}
	j.sizes = &sizes
}

// LimitPages limits the pages that a job holds before it is enlarged.
func (j *BucketJob) LimitPages(bytes int64) {
	sizes := usualSizes
	sizes.pageBytes = bytes
	j.sizes = &sizes
}

// Shrink has a sort spill runs of so many bytes, merge so many at once, and read in small slices.
// Unless it is roomy, no cursor keeps its place from one slice to the next.
func (j *SortJob) Shrink(runBytes, runs int, roomy bool) {
	sizes := usualSortSizes
	sizes.RunBytes, sizes.MergeBytes, sizes.groupBytes = runBytes, runs*runBytes, 4*runBytes
	sizes.leastRows, sizes.sliceBytes = 1, runBytes
	if !roomy {
		sizes.keptBytes = 0
	}
	j.sizes = &sizes
}
