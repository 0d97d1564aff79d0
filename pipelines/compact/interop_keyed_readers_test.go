//go:build interop

package compact_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
)

// Other readers must get the same from dredge's files as from Java's.
func TestInteropKeyedTablesReadTheSameElsewhere(t *testing.T) {
	java := oracle.Java(t, oracle.Paimon2)
	readers, rows := map[string]reader{"Java 1": oracle.Java(t, oracle.Paimon1), "pypaimon": oracle.Python(t)}, map[string]int64{}
	// These deduplicate without and with deletion vectors, and keep the first row.
	// None has a binary key, by which Paimon 1 filters as signed bytes and prunes pages as unsigned.
	for _, seed := range []int64{20, 23, 7} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newTwins(t, java, drawTable(seed))
			w.atEnd = func(twin oracle.Table) {
				filters := slices.DeleteFunc(must(java.Filters(twin, seed)), func(f oracle.Filter) bool { return f.Column != "k0" })
				for name, r := range readers {
					want, err := r.Digest(twin)
					if err != nil {
						t.Logf("%s cannot read Java's copy: %.200v", name, err)
						continue
					}
					rows[name] += want.Rows
					wantEqual(t, name+" reads", must(r.Digest(w.table)), want)
					for _, fault := range oracle.Degraded(must(r.ReadFiltered(twin, filters)), must(r.ReadFiltered(w.table, filters))) {
						t.Errorf("%s: %s", name, fault)
					}
				}
			}
			if w.playAll(w.drawRounds())["files written"] == 0 {
				t.Error("dredge wrote no file")
			}
		})
	}
	for name := range readers {
		if rows[name] == 0 {
			t.Errorf("%s read no row", name)
		}
	}
}
