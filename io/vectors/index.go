package vectors

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

// fileVersion is the first byte of an index file.
const fileVersion = 1

// DataFile names a data file within a table.
type DataFile struct {
	// Partition holds the bytes of the serialised partition row.
	Partition string
	Name      string
}

// Index is the deletion vectors of one snapshot. It is safe for concurrent use.
type Index struct {
	entries []paimon.IndexEntry
	places  map[DataFile]place
}

// place is the position of a range within the entries of an Index.
type place struct{ entry, vector int }

// NewIndex takes the entries of an index manifest, and keeps them.
func NewIndex(entries []paimon.IndexEntry) (*Index, error) {
	x := &Index{entries: entries, places: map[DataFile]place{}}
	for i := range entries {
		partition := string(entries[i].Partition)
		for j, r := range entries[i].DeletionVectors {
			file := DataFile{partition, r.DataFileName}
			if _, twice := x.places[file]; twice {
				return nil, fmt.Errorf("the index manifest gives %q two deletion vectors", file.Name)
			}
			x.places[file] = place{i, j}
		}
	}
	return x, nil
}

// Entries returns the entries of the index manifest. Do not change them.
func (x *Index) Entries() []paimon.IndexEntry { return x.entries }

// Has reports whether a data file has a vector.
func (x *Index) Has(file DataFile) bool {
	_, ok := x.places[file]
	return ok
}

// Read returns the vector of a data file that has one. dir is the folder of the
// index files of the data file's partition.
func (x *Index) Read(ctx context.Context, st store.Store, dir string, file DataFile) (Vector, error) {
	at, ok := x.places[file]
	if !ok {
		return Vector{}, fmt.Errorf("%q has no deletion vector", file.Name)
	}
	entry := &x.entries[at.entry]
	r := entry.DeletionVectors[at.vector]
	path := store.Join(dir, entry.FileName)
	if r.Offset < 1 || r.Length < 0 || r.Length > MaxBytes {
		return Vector{}, damagedVector(path, r, fmt.Errorf("%d bytes at offset %d are out of bounds", r.Length, r.Offset))
	}
	data := make([]byte, r.Length+framingBytes)
	n, err := st.ReadAt(ctx, path, data, int64(r.Offset))
	if err != nil && !errors.Is(err, io.EOF) {
		return Vector{}, vectorError(path, r, err)
	}
	v, err := cut(data[:n], int64(r.Length))
	if err != nil {
		return Vector{}, damagedVector(path, r, err)
	}
	return v, nil
}

func vectorError(path string, r paimon.DeletionVectorRange, err error) error {
	return fmt.Errorf("read the deletion vector of %q in %q: %w", r.DataFileName, path, err)
}

func damagedVector(path string, r paimon.DeletionVectorRange, err error) error {
	if errors.Is(err, paimon.ErrNewerVersion) { // Its checksum matches.
		return vectorError(path, r, err)
	}
	return vectorError(path, r, fmt.Errorf("%w: %w", table.ErrDamaged, err))
}

// Without returns the index manifest that is left once some data files are
// gone. An index file that also holds other vectors is replaced by a new one,
// with those copied unchanged. removed gives each data file's folder of index
// files. The paths of the new files are returned even with an error.
func (x *Index) Without(ctx context.Context, st store.Store, removed map[DataFile]string) (entries []paimon.IndexEntry, written []string, err error) {
	touched := map[int]string{}
	for file, dir := range removed {
		if at, ok := x.places[file]; ok {
			touched[at.entry] = dir
		}
	}
	for i, entry := range x.entries {
		dir, ok := touched[i]
		if !ok {
			entries = append(entries, entry)
			continue
		}
		kept := remaining(&entry, removed)
		if len(kept) == 0 {
			continue
		}
		data, err := extract(ctx, st, store.Join(dir, entry.FileName), kept)
		if err != nil {
			return nil, written, err
		}
		entry.FileName = newFileName()
		entry.FileSize, entry.RowCount, entry.DeletionVectors = int64(len(data)), int64(len(kept)), kept
		path := store.Join(dir, entry.FileName)
		written = append(written, path)
		// The name is fresh, so whatever is there comes from this very request.
		if err := st.WriteFile(ctx, path, data, store.Overwrite); err != nil {
			return nil, written, err
		}
		entries = append(entries, entry)
	}
	return entries, written, nil
}

// CheckRemoval reads the vectors that [Index.Without] would copy if files left. dir is as in
// [Index.Read]. With an error comes the position of a file whose index file is at fault.
func (x *Index) CheckRemoval(ctx context.Context, st store.Store, dir string, files []DataFile) (int, error) {
	removed, checked := map[DataFile]string{}, map[int]bool{}
	for _, file := range files {
		removed[file] = dir
	}
	for i, file := range files {
		at, ok := x.places[file]
		if !ok || checked[at.entry] {
			continue
		}
		checked[at.entry] = true
		if kept := remaining(&x.entries[at.entry], removed); len(kept) > 0 {
			if _, err := extract(ctx, st, store.Join(dir, x.entries[at.entry].FileName), kept); err != nil {
				return i, err
			}
		}
	}
	return 0, nil
}

// remaining returns a copy of those of an entry's ranges whose data files are not removed.
func remaining(entry *paimon.IndexEntry, removed map[DataFile]string) (kept []paimon.DeletionVectorRange) {
	for _, r := range entry.DeletionVectors {
		if _, gone := removed[DataFile{string(entry.Partition), r.DataFileName}]; !gone {
			kept = append(kept, r)
		}
	}
	return kept
}

// extract returns an index file with only the given vectors of the one at path,
// and updates their offsets.
func extract(ctx context.Context, st store.Store, path string, ranges []paimon.DeletionVectorRange) ([]byte, error) {
	old, err := st.ReadFile(ctx, path, 2*MaxBytes)
	if err != nil {
		return nil, err
	}
	if len(old) == 0 || old[0] != fileVersion {
		return nil, fmt.Errorf("read index file %q: it is not of version %d", path, fileVersion)
	}
	data := []byte{fileVersion}
	for i, r := range ranges {
		if r.Offset < 1 || int(r.Offset) > len(old) {
			return nil, damagedVector(path, r, fmt.Errorf("offset %d is out of bounds", r.Offset))
		}
		v, err := cut(old[r.Offset:], int64(r.Length))
		if err != nil {
			return nil, damagedVector(path, r, err)
		}
		ranges[i].Offset = int32(len(data))
		if data = append(data, v.frame...); len(data) > len(old) {
			return nil, damagedVector(path, r, errors.New("it overlaps another"))
		}
	}
	return data, nil
}
