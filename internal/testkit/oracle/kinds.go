package oracle

import "slices"

type exactRead struct {
	Column string
	Paths  []string
}

// ExactRows is [JVM.Rows] with all that a rewrite must keep: under row tracking each row ends
// with its id and its sequence number, and each scalar in a VARIANT is given as its bytes.
func (j *JVM) ExactRows(table Table) ([]string, error) { return j.ExtractedRows(table, "") }

// ExtractedRows gives the first column, and some paths of a VARIANT column, such as "$.a[0]".
// Paimon looks for those in the typed columns of a shredded file, without assembling the value.
func (j *JVM) ExtractedRows(table Table, column string, paths ...string) ([]string, error) {
	rows, err := call[[]string](j.process, "readExactly", table, exactRead{column, paths})
	slices.Sort(rows)
	return rows, err
}

// UpdateRows rewrites one file of a table with row tracking and no deleted rows, as Spark's
// UPDATE does: with stored row ids, and with nulls for some of the sequence numbers.
func (j *JVM) UpdateRows(table Table, seed int64) error {
	return j.Call("updateRows", table, struct{ Seed int64 }{seed}, nil)
}

// AuditIndexes compares the file index of each file that a compaction wrote with the one that
// Paimon builds from the file's rows: a bloom filter byte for byte, and a bitmap by the rows
// that it gives for every value in the table. Among the counts, "bitmap prunes" and
// "bloom-filter prunes" are reads that return rows of a file only if its index is turned off.
func (j *JVM) AuditIndexes(table Table) (Comparison, error) {
	return call[Comparison](j.process, "auditIndexes", table, nil)
}
