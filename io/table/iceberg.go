package table

import (
	"context"

	"github.com/lakedredge/dredge/io/table/internal/rows"
)

// Paimon can describe a table's files to Iceberg readers as well. That metadata may lie
// outside the table, so these methods take whole paths.

// IcebergManifestList calls yield with each manifest of an Iceberg manifest list, as its
// writer spelled the path. Unless it returns nil, what yield has seen is not all.
func (t *Table) IcebergManifestList(ctx context.Context, path string, yield func(manifest string, size int64)) error {
	var (
		manifest string
		size     int64
	)
	_, err := t.readRecordsAt(ctx, path, recordFile{
		target: rows.Some(rows.Required("manifest_path", rows.Text(&manifest)), rows.Required("manifest_length", rows.Int(&size))),
		check:  func() error { return checkDataNames(manifest, nil) },
		use: func() error {
			yield(manifest, size)
			return nil
		},
	})
	return err
}

// icebergDeleted is the status of an entry whose file has left the snapshot.
const icebergDeleted = 2

// IcebergManifest is [Table.IcebergManifestList] for the live files of a manifest: its
// data files, or the index files that hold deletion vectors. Size is the recorded one.
func (t *Table) IcebergManifest(ctx context.Context, path string, size int64, yield func(file string)) error {
	var (
		status int32
		file   string
	)
	_, err := t.readRecordsAt(ctx, path, recordFile{
		size:   size,
		target: rows.Some(rows.Required("status", rows.Int(&status)), rows.Required("data_file", rows.Some(rows.Required("file_path", rows.Text(&file))))),
		check:  func() error { return checkDataNames(file, nil) },
		use: func() error {
			if status != icebergDeleted {
				yield(file)
			}
			return nil
		},
	})
	return err
}
