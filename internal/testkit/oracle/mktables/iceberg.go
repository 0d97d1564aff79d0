package main

import (
	"os"
	"path/filepath"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
)

// writeIceberg writes a table whose Iceberg metadata has every snapshot, and whose newest
// snapshot has let go of a data file and a deletion vector. The metadata holds whole paths,
// so it is written in a temporary folder and copied.
func writeIceberg(dir string) error {
	temp, err := os.MkdirTemp("", "warehouse")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(temp) }()
	s := newScript(oracle.Paimon2, filepath.Join(temp, "db.db", "t"), oracle.Schema{
		Columns: oracle.Columns("id BIGINT", "p STRING", "v STRING"), PartitionKeys: []string{"p"},
		Options: options{
			"metadata.iceberg.storage": "table-location", "metadata.iceberg.format-version": "3",
			"deletion-vectors.enabled": "true", "deletion-vectors.bitmap64": "true", "compaction.min.file-num": "2",
		},
	})
	s.write(fixtureRows)
	s.write(fixtureRows)
	s.deleteRows(1)
	s.compact()
	s.do(func() error { return os.CopyFS(dir, os.DirFS(s.table.Path)) })
	return s.err
}
