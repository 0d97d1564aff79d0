package oracle

// ClusterPick is what incremental clustering takes in one partition.
type ClusterPick struct {
	Files       []string
	OutputLevel int32
}

// PickClusters returns what Paimon's incremental clustering would take, and changes nothing.
func (j *JVM) PickClusters(table Table, full bool) ([]ClusterPick, error) {
	return call[[]ClusterPick](j.process, "pickClusters", table, struct{ Full bool }{full})
}

// CountPlanned counts, for each query, the files that a scan plans. A query is filters that must all hold.
func (j *JVM) CountPlanned(table Table, queries [][]Filter) ([]int, error) {
	return call[[]int](j.process, "countPlanned", table, struct{ Queries [][]Filter }{queries})
}

// CountUnsorted counts the rows that are below the one before them in some columns, with each
// partition's files in the order of their first rows. It does not apply deletion vectors.
func (j *JVM) CountUnsorted(table Table, columns []string) (int, error) {
	return call[int](j.process, "countUnsorted", table, struct{ Columns []string }{columns})
}
