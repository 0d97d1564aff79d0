package oracle

import (
	"fmt"
	"maps"
	"slices"
)

type read struct {
	As, IDColumn string
	Partition    Partition
}

// Rows returns a table's rows, sorted, each as the JSON text of a [Row]. Java and Python spell
// very large and small floats differently, so compare such rows from one oracle only.
func (p *process) Rows(table Table) ([]string, error) {
	rows, err := call[[]string](p, "read", table, read{As: "rows"})
	slices.Sort(rows)
	return rows, err
}

// IDs returns the values of an integer column, sorted, with any repeats.
func (p *process) IDs(table Table, column string) ([]int64, error) {
	return call[[]int64](p, "read", table, read{As: "ids", IDColumn: column})
}

// BucketIDs returns the values of an integer column in the order in which a batch job reads
// each bucket. The keys are the buckets' folders within the table.
func (j *JVM) BucketIDs(table Table, column string) (map[string][]int64, error) {
	return call[map[string][]int64](j.process, "read", table, read{As: "buckets", IDColumn: column})
}

// Count decodes every row and only counts them, which suits timing a scan.
func (j *JVM) Count(table Table) (int64, error) {
	return call[int64](j.process, "read", table, read{As: "count"})
}

// Digest stands for rows, whatever their order.
type Digest struct {
	Rows int64
	Sum  string
}

// Digest reads every row and returns their digest.
func (p *process) Digest(table Table) (Digest, error) {
	return call[Digest](p, "read", table, read{As: "digest"})
}

// Reading is the digest of some rows, or why Java could not read them.
type Reading struct {
	Digest Digest
	Err    string
}

// Readings has keys such as "main/snapshot-3", "main/tag-v1" and "audit/changelog-2", and
// "main/snapshot-3/changelog" for the changelog files of a snapshot that has any.
type Readings map[string]Reading

// ReadAll reads every snapshot, tag and long-lived changelog of every branch, with no cache. A
// snapshot or tag also fails if any of its data, extra, index or statistics files is missing.
func (j *JVM) ReadAll(table Table) (Readings, error) {
	return call[Readings](j.process, "readAll", table, nil)
}

// Lost describes everything that was readable in r and is gone, unreadable or different in after.
func (r Readings) Lost(after Readings) []string {
	var lost []string
	for _, key := range slices.Sorted(maps.Keys(r)) {
		was := r[key]
		switch now, ok := after[key]; {
		case was.Err != "":
		case !ok:
			lost = append(lost, key+" is gone")
		case now.Err != "":
			lost = append(lost, key+" is unreadable: "+now.Err)
		case now != was:
			lost = append(lost, fmt.Sprintf("%s had rows %v and has %v", key, was.Digest, now.Digest))
		}
	}
	return lost
}
