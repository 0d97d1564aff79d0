//go:build interop

package expire_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
)

// Java keeps the Iceberg snapshots that its own retention does, and here that is three.
func TestInteropIcebergMetadataOfEachStorageKeepsItsFiles(t *testing.T) {
	for _, version := range []oracle.Version{oracle.Paimon2, oracle.Paimon1} {
		for _, options := range []map[string]string{
			{"metadata.iceberg.storage": "table-location", "metadata.iceberg.manifest-legacy-version": "true"},
			{"metadata.iceberg.storage": "hadoop-catalog", "metadata.iceberg.delete-after-commit.enabled": "false"},
			{"metadata.iceberg.storage": "hadoop-catalog", "metadata.iceberg.storage-location": "table-location", "metadata.iceberg.manifest-compression": "zstd"},
			{"metadata.iceberg.storage": "table-location", "metadata.iceberg.storage-location": "catalog-location"},
		} {
			java, ours := oracle.Java(t, version), newJavaTable(t)
			maps.Copy(options, map[string]string{"write-only": "true", "snapshot.num-retained.min": "3", "snapshot.num-retained.max": "3"})
			ok(t, java.Create(ours, oracle.Schema{Columns: oracle.Columns("id BIGINT", "v STRING"), Options: options}))
			var written []string
			for i := range int64(5) {
				must(java.Write(ours, oracle.Write{IDColumn: "id", FirstID: i, RowsPerFile: 1, Plain: true, Overwrite: true}))
				written = append(written, filepath.Base(must(java.Describe(ours)).Files[0].Path))
			}
			expireLikeJava(t, ours.Retaining(1))
			var left []string
			for _, entry := range must(os.ReadDir(ours.Path + "/bucket-0")) {
				left = append(left, entry.Name())
			}
			if found := orphansOf(t, ours.Path); len(found) > 0 || !slices.Equal(left, slices.Sorted(slices.Values(written[2:]))) {
				t.Errorf("Paimon %s with %v: of %q, %q are left, with the orphans %q", version, options, written, left, found)
			}
		}
	}
}
