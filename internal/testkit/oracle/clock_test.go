//go:build interop

package oracle_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
)

func TestInteropPaimonGoesByTheClockAndZoneThatAreSet(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	java, table := oracle.ClockedJava(t), oracle.Table{Path: filepath.Join(t.TempDir(), "t")}
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	must(err)
	must(java.SetClock(time.Date(2020, 3, 3, 1, 30, 0, 0, tokyo))) // In UTC it is still the 2nd.
	must(java.Create(table, oracle.Schema{Columns: oracle.Columns("day STRING", "id INT"), PartitionKeys: []string{"day"}, Options: map[string]string{
		"write-only": "true", "file.format": "avro", "partition.expiration-time": "1 d", "tag.automatic-creation": "process-time", "tag.default-time-retained": "1 h",
		"snapshot.num-retained.min": "1",
	}}))
	_, err = java.Write(table, oracle.Write{Rows: []oracle.Row{{"2020-03-02", 1}, {"2020-03-03", 2}}})
	must(err)
	must(java.Run(table, oracle.Duties(false)))

	state, err := java.Dump(table)
	must(err)
	main := state["main"]
	if tag := main.Roots["tag-2020-03-02"]; tag.ID != 1 || tag.Created != "2020-03-03T01:30" || tag.Rows.Digest.Rows != 2 {
		t.Errorf("the roots are %+v", main.Roots)
	}
	if main.Earliest != 1 {
		t.Error("a snapshot has expired, though the clock stood still")
	}
	if want := []string{`["2020-03-03"] has 1 records in 1 files`}; !slices.Equal(main.Partitions, want) {
		t.Errorf("the partitions are %q, want %q", main.Partitions, want)
	}
	if digest, err := java.Digest(table); err != nil || main.Roots["snapshot-2"].Rows.Digest != digest {
		t.Errorf("a plain read gives %v, %v, and the dump %+v", digest, err, main.Roots)
	}
}
