package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/io/table/internal/avrofile"
	"github.com/lakedredge/dredge/io/table/internal/orcfile"
	"github.com/lakedredge/dredge/io/table/internal/parquetfile"
	"github.com/lakedredge/dredge/io/table/internal/rows"
	"github.com/lakedredge/dredge/model/paimon"
)

// maxManifestBytes is 64 times the size at which Paimon rolls a manifest.
const maxManifestBytes = 512 << 20

// recordFile says how to read one file of the manifest folder.
type recordFile struct {
	name string
	// size is the recorded size, or 0.
	size   int64
	target rows.Target
	// near, if set, leaves out the blocks that have none of these positions.
	near []int64
	// check validates the record just stored in target; its error is damage.
	check func() error
	// use takes the record and resets target; its error is returned as it is.
	use func() error
}

func (t *Table) readRecords(ctx context.Context, f recordFile) ([]paimon.UnknownField, error) {
	if err := paimon.CheckName(f.name); err != nil {
		return nil, fmt.Errorf("read manifest: %w", err)
	}
	return t.readRecordsAt(ctx, t.ManifestPath(f.name), f)
}

func (t *Table) readRecordsAt(ctx context.Context, path string, f recordFile) ([]paimon.UnknownField, error) {
	data, err := t.store.ReadFile(ctx, path, maxManifestBytes)
	if err != nil {
		return nil, err
	}
	if f.size != 0 && f.size != int64(len(data)) {
		return nil, damaged(path, fmt.Errorf("it has %d bytes, not the recorded %d", len(data), f.size))
	}
	file, err := openRecords(data)
	if err != nil {
		return nil, damaged(path, err)
	}
	if f.near != nil {
		file = someBlocks{file, f.near}
	}
	const recordsPerContextCheck = 4096
	var stopped error
	records := 0
	unknown, err := rows.Decode(file, f.target, func() error {
		if records++; records%recordsPerContextCheck == 0 && ctx.Err() != nil {
			stopped = fmt.Errorf("read %q: %w", path, ctx.Err())
			return stopped
		}
		if err := f.check(); err != nil {
			return fmt.Errorf("record %d: %w", records, err)
		}
		stopped = f.use()
		return stopped
	})
	if err != nil && stopped == nil {
		return nil, damaged(path, err)
	}
	return unknown, err
}

// someBlocks is the blocks of a file that hold some records, by ascending position.
type someBlocks struct {
	rows.File
	positions []int64
}

func (f someBlocks) Blocks(yield func(data []byte, count int64) error) error {
	var end int64
	return f.File.Blocks(func(data []byte, count int64) error {
		next, _ := slices.BinarySearch(f.positions, end)
		if end += count; next == len(f.positions) || f.positions[next] >= end {
			return nil
		}
		return yield(data, count)
	})
}

// openRecords goes by content, since these files have no extension and the
// table's manifest.format may have changed since they were written.
func openRecords(data []byte) (rows.File, error) {
	switch {
	case bytes.HasPrefix(data, []byte(avrofile.Magic)):
		return avrofile.Open(data)
	case bytes.HasPrefix(data, []byte(orcfile.Magic)):
		return orcfile.Open(data)
	case bytes.HasPrefix(data, []byte(pqfile.Magic)):
		return parquetfile.Open(data)
	}
	return nil, errors.New("it is not Avro, ORC or Parquet")
}

func checkVersion(got, want int32) error {
	if got > want {
		return fmt.Errorf("_VERSION %d is above %d: %w", got, want, paimon.ErrNewerVersion)
	}
	if got < want {
		return fmt.Errorf("_VERSION %d is not supported, by Paimon either", got)
	}
	return nil
}

func (h header) check(version int32) error {
	if err := checkVersion(h.version, version); err != nil {
		return err
	}
	if h.kind != int32(paimon.Add) && h.kind != int32(paimon.Delete) {
		return fmt.Errorf("_KIND %d is neither ADD nor DELETE", h.kind)
	}
	return nil
}

// checkDataNames only requires that names are not empty. Unlike the name of a
// manifest, that of a data file can hold a slash, from data-file.prefix.
func checkDataNames[S string | []byte](name S, extraFiles []S) error {
	if len(name) == 0 {
		return errors.New("file name is empty")
	}
	for _, extra := range extraFiles {
		if len(extra) == 0 {
			return fmt.Errorf("an extra file of %q has an empty name", name)
		}
	}
	return nil
}

func checkMeta(m *paimon.ManifestMeta) error {
	if err := paimon.CheckName(m.FileName); err != nil {
		return err
	}
	for _, extra := range m.ExtraFiles {
		if err := paimon.CheckName(extra); err != nil {
			return fmt.Errorf("extra file of %q: %w", m.FileName, err)
		}
	}
	if m.FileSize <= 0 || m.NumAddedFiles < 0 || m.NumDeletedFiles < 0 {
		return fmt.Errorf("%q cannot have %d bytes, %d added and %d deleted files", m.FileName, m.FileSize, m.NumAddedFiles, m.NumDeletedFiles)
	}
	return nil
}
