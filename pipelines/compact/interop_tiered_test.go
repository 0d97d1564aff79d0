//go:build interop

package compact_test

import (
	"os"
	"strconv"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// churn follows the live files of a table from one commit of its writer to the next.
type churn struct {
	table *table.Table
	// read is the last snapshot that is counted.
	read                         int64
	written, rewritten, fileSums int64
}

func (c *churn) sizes(t *testing.T) (sizes []int64) {
	must(c.table.LiveEntries(t.Context(), must(c.table.LatestSnapshot(t.Context())), table.Filter{}, func(e paimon.Entry) error {
		sizes = append(sizes, e.File.FileSize)
		return nil
	}))
	return sizes
}

// count takes the bytes that compactions have read, since those are what the policies choose.
func (c *churn) count(t *testing.T) {
	for latest := must(c.table.LatestSnapshot(t.Context())).ID; c.read < latest; c.read++ {
		s := must(c.table.Snapshot(t.Context(), c.read+1))
		manifests, _, err := c.table.ManifestList(t.Context(), s.DeltaManifestList, s.DeltaManifestListSize)
		for _, manifest := range must(manifests, err) {
			must(c.table.EachEntry(t.Context(), manifest, func(e *paimon.Entry) error {
				if e.Kind == paimon.Delete {
					c.rewritten += e.File.FileSize
				} else if s.CommitKind == paimon.CommitAppend {
					c.written += e.File.FileSize
				}
				return nil
			}))
		}
	}
	c.fileSums += int64(len(c.sizes(t)))
}

// The simulated day of model/compaction, with every size divided by about 50 and with no
// pause between commits. By default it ends after the first file of the target size, and
// with DREDGE_LONG=1 after 1,440 commits.
func TestInteropATieredStreamRewritesAThirdOfWhatPaimonsDoes(t *testing.T) {
	commits, rows := 280, 500
	if os.Getenv("DREDGE_LONG") != "" {
		commits = 24 * 60
	}
	java, tables := oracle.Java(t, oracle.Paimon2), []oracle.Table{javaTable(t), javaTable(t)}
	var churns []*churn
	write := func(commit int) {
		for _, written := range tables {
			must(java.Write(written, oracle.Write{Seed: int64(commit), RowsPerFile: rows, Plain: true, IDColumn: "id", FirstID: int64(commit * rows)}))
		}
	}
	for _, written := range tables {
		columns := oracle.Columns("id BIGINT", "a BIGINT", "b BIGINT", "c BIGINT", "d DOUBLE", "e DOUBLE", "name STRING")
		ok(java.Create(written, oracle.Schema{Columns: columns, Options: map[string]string{"write-only": "true"}}))
		churns = append(churns, &churn{table: table.Open(store.Local(), written.Path)})
	}
	write(0)
	ours, paimons := churns[0], churns[1]
	commitBytes := ours.sizes(t)[0]
	scaled := func(bytes int64) string { return strconv.FormatInt(bytes*commitBytes/1_000_000, 10) }
	options := paimon.Options{"target-file-size": scaled(256 << 20), "source.split.open-file-cost": scaled(4 << 20)}
	config := localSite(t).streamConfig()
	config.Tables, config.Policy, config.KeepSnapshots = catalog.Selection{Path: tables[0].Path}, compaction.TieredPolicy, true
	peer := tables[1]
	for key, value := range options {
		config.TableOptions[key], peer = value, peer.With(key, value)
	}
	job, scale := startStream(t, config), must(compaction.ReadOptions(options))
	for commit := 1; commit <= commits; commit++ {
		ok(java.Call("followCompaction", peer, nil, nil))
		job.until("nothing is due", func() bool {
			var small []int64
			for _, size := range ours.sizes(t) {
				if size < scale.SmallBytes {
					small = append(small, size)
				}
			}
			return compaction.TieredPolicy.Merged(scale, small, 0) == 0
		})
		ours.count(t)
		if paimons.count(t); commit < commits {
			write(commit)
		}
	}
	job.stop()
	wantEqual(t, "the rows", must(java.Digest(tables[0])), must(java.Digest(tables[1])))
	for i, c := range churns {
		t.Logf("%s: %d commits of %d bytes; %.2f bytes rewritten for each, and %.2f live files on average",
			[]string{"dredge, tiered", "Paimon"}[i], commits, commitBytes, float64(c.rewritten)/float64(c.written), float64(c.fileSums)/float64(commits))
	}
	if ours.rewritten < ours.written || 3*ours.rewritten > paimons.rewritten || ours.fileSums > 2*paimons.fileSums {
		t.Fail()
	}
}
