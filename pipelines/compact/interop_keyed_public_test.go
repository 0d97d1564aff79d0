//go:build interop

package compact_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/compact"
)

func TestInteropPublicKeyedTablesAreCompactedOrSkipped(t *testing.T) {
	java, compacted := oracle.Java(t, oracle.Paimon2), 0
	for _, shared := range paimontest.SharedTables(t) {
		if shared.Index["kind"] != "primary-key" {
			continue
		}
		t.Run(shared.Name, func(t *testing.T) {
			w := newTwins(t, java, &drawnTable{})
			ok(paimontest.CopyTree(shared.Dir, w.table.Path))
			parted, twin := newestSnapshot(w.table), w.copy()
			result, err := compact.Run(t.Context(), w.config(true))
			if len(result.Tables) == 1 && result.Tables[0].Status == compaction.Skipped {
				t.Log("skipped:", result.Tables[0].Reason)
				wantTrueReason(t, shared, result.Tables[0].Reason)
				wantEqual(t, "the newest snapshot", newestSnapshot(w.table), parted)
				return
			}
			ok(err)
			if left := result.Tables[0].Left; result.PlannedTasks == 0 && len(left) > 0 {
				for _, files := range left {
					t.Log("left:", files.Reason)
					wantTrueTypeChange(t, w.table, files.Reason)
				}
				wantEqual(t, "the newest snapshot", newestSnapshot(w.table), parted)
				return
			} else if result.PlannedTasks == 0 {
				// The table is compact already, so have its files written again.
				ok(java.Alter(w.table, oracle.SetOption("compaction.force-rewrite-all-files", "true")))
				twin, result = w.copy(), w.compact(true)
			}
			// Java's commit would otherwise expire snapshots.
			w.compareOutcomes(w.compactInJava(twin.With("write-only", "true"), oracle.Picks{Full: true, Purge: true}), result)
			// The rows of before include those of level 0, which a query may not have seen.
			counts := w.compare(oracle.Twin{Path: twin.Path, Parted: parted, SameRows: true})
			t.Log("compacted:", counts)
			if compacted++; result.Commits == 0 || counts["merged rows"] == 0 {
				t.Errorf("nothing was compared: %+v", result)
			}
		})
	}
	if compacted == 0 {
		t.Error("no table was compacted")
	}
}

var (
	optionInReason = regexp.MustCompile(`([a-z][\w.-]+)=([^\s:)]+)`)
	changeInReason = regexp.MustCompile(`column "(\w+)": its type changed from (.+) to (.+), which is not an exact widening`)
)

// wantTrueTypeChange holds the reason for leaving a table's buckets to its first and newest schemas.
func wantTrueTypeChange(t *testing.T, table oracle.Table, reason string) {
	change := changeInReason.FindStringSubmatch(reason)
	if change == nil {
		t.Errorf("this test cannot verify the reason %q", reason)
		return
	}
	now, _ := newestSchema(table).Field(change[1])
	first := must(paimon.ParseSchema(must(os.ReadFile(filepath.Join(table.Path, "schema", "schema-0"))))).Fields
	had := slices.ContainsFunc(first, func(f paimon.Field) bool { return f.ID == now.ID && f.Type.String() == change[2] })
	if !had || now.Type.String() != change[3] || widerTypes[change[2]] == change[3] {
		t.Errorf("the reason %q is not true", reason)
	}
}

// wantTrueReason holds the reason for skipping a table to its schema, and to the formats that
// an independent reader found in its files.
func wantTrueReason(t *testing.T, shared paimontest.SharedTable, reason string) {
	option := optionInReason.FindStringSubmatch(reason)
	if option == nil {
		t.Errorf("this test cannot verify the reason %q", reason)
		return
	}
	key, value, holds := option[1], option[2], false
	switch {
	case key == "file.format":
		holds = value != "parquet" && shared.Index["data_format"] == value
	case key == "manifest.format":
		holds = value != "avro" && strings.HasPrefix(shared.Index["manifest_format"], value+"/")
	case key == "data-file.external-paths", strings.HasSuffix(key, ".columns") && strings.Contains(key, "index."):
		holds = strings.HasPrefix(newestSchema(oracle.Table{Path: shared.Dir}).Options[key], value)
	}
	if !holds {
		t.Errorf("the reason %q is not true, or is no reason", reason)
	}
}
