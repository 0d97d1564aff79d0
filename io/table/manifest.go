package table

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lakedredge/dredge/model/paimon"
)

// ManifestList reads a manifest list. Size is the length that the snapshot
// recorded for it, or 0 if none.
func (t *Table) ManifestList(ctx context.Context, name string, size int64) ([]paimon.ManifestMeta, []paimon.UnknownField, error) {
	var (
		version int32
		meta    paimon.ManifestMeta
		metas   []paimon.ManifestMeta
	)
	unknown, err := t.readRecords(ctx, recordFile{
		name: name, size: size, target: metaFields(&version, &meta),
		check: func() error { return cmp.Or(checkVersion(version, manifestListVersion), checkMeta(&meta)) },
		use: func() error {
			metas, meta = append(metas, meta), paimon.ManifestMeta{}
			return nil
		},
	})
	if err != nil {
		return nil, nil, err
	}
	return metas, unknown, nil
}

// Manifest reads a manifest, and checks it against the size and counts in meta.
func (t *Table) Manifest(ctx context.Context, meta paimon.ManifestMeta) ([]paimon.Entry, []paimon.UnknownField, error) {
	var entries []paimon.Entry
	unknown, err := t.EachEntry(ctx, meta, func(e *paimon.Entry) error {
		entries = append(entries, *e)
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return entries, unknown, nil
}

// EachEntry is [Table.Manifest] for one entry at a time. It reuses the Entry that
// it yields, but nothing that it points to. Unless it returns nil, what yield
// has seen is not the whole manifest.
func (t *Table) EachEntry(ctx context.Context, meta paimon.ManifestMeta, yield func(*paimon.Entry) error) ([]paimon.UnknownField, error) {
	return t.EachEntryNear(ctx, meta, nil, yield)
}

// EachEntryNear is [Table.EachEntry] for the entries at some positions, which count
// from 0 and ascend, and for those stored in the same blocks. It cannot check the
// manifest's counts, so it is for one that has been read whole. Nil means all.
func (t *Table) EachEntryNear(ctx context.Context, meta paimon.ManifestMeta, positions []int64, yield func(*paimon.Entry) error) ([]paimon.UnknownField, error) {
	var h header
	var e paimon.Entry
	return t.readManifest(ctx, meta, &h, recordFile{
		near:   positions,
		target: entryFields(&h, &e),
		check:  func() error { return checkDataNames(e.File.FileName, e.File.ExtraFiles) },
		use: func() error {
			e.Kind = paimon.FileKind(h.kind)
			err := yield(&e)
			e = paimon.Entry{}
			return err
		},
	})
}

// FileRef is the part of a manifest entry that says which files it is about.
// It and its slices are valid only during the call that receives it.
//
// Name and ExtraFiles are never empty, but they are a writer's text and may hold
// slashes or dots: check a path made from one with store.Within.
type FileRef struct {
	Kind          paimon.FileKind
	Partition     []byte
	Bucket, Level int32
	Name          []byte
	Size          int64
	ExtraFiles    [][]byte
	EmbeddedIndex []byte
	// ExternalPath is empty unless the file lies outside the table.
	ExternalPath []byte
	// Rows and CreationTimeMillis are as in [paimon.DataFile]. A missing time is 0.
	Rows, CreationTimeMillis int64
}

// AppendIdentity appends the bytes of the entry's [paimon.Identity] to dst.
func (r *FileRef) AppendIdentity(dst []byte) []byte {
	return paimon.AppendIdentity(dst, r.Partition, r.Bucket, r.Level, r.Name, r.ExtraFiles, r.EmbeddedIndex, r.ExternalPath)
}

// ScanManifest calls yield for each entry of a manifest, and allocates nothing
// per entry. It makes the checks of [Table.Manifest], some of them at the end:
// unless it returns nil, what yield has seen is not the whole manifest. An error
// from yield ends the scan, and is returned as it is.
func (t *Table) ScanManifest(ctx context.Context, meta paimon.ManifestMeta, yield func(*FileRef) error) ([]paimon.UnknownField, error) {
	var h header
	var r FileRef
	return t.readManifest(ctx, meta, &h, recordFile{
		target: fileRefFields(&h, &r),
		check:  func() error { return checkDataNames(r.Name, r.ExtraFiles) },
		use: func() error {
			r.Kind = paimon.FileKind(h.kind)
			err := yield(&r)
			r.ExtraFiles, r.EmbeddedIndex, r.ExternalPath, r.CreationTimeMillis = r.ExtraFiles[:0], nil, nil, 0
			return err
		},
	})
}

// readManifest adds to f the checks that every manifest gets.
func (t *Table) readManifest(ctx context.Context, meta paimon.ManifestMeta, h *header, f recordFile) ([]paimon.UnknownField, error) {
	var counts [2]int64
	checkNames := f.check
	f.name, f.size = meta.FileName, meta.FileSize
	f.check = func() error {
		if err := h.check(manifestVersion); err != nil {
			return err
		}
		counts[h.kind]++
		return checkNames()
	}
	unknown, err := t.readRecords(ctx, f)
	if err == nil && f.near == nil && counts != [2]int64{meta.NumAddedFiles, meta.NumDeletedFiles} {
		return nil, damaged(t.ManifestPath(f.name), fmt.Errorf("it adds %d files and deletes %d, not the recorded %d and %d",
			counts[paimon.Add], counts[paimon.Delete], meta.NumAddedFiles, meta.NumDeletedFiles))
	}
	return unknown, err
}

// IndexManifest reads an index manifest.
func (t *Table) IndexManifest(ctx context.Context, name string) ([]paimon.IndexEntry, []paimon.UnknownField, error) {
	var (
		h       header
		e       paimon.IndexEntry
		entries []paimon.IndexEntry
	)
	unknown, err := t.readRecords(ctx, recordFile{
		name: name, target: indexFields(&h, &e),
		check: func() error { return cmp.Or(h.check(indexManifestVersion), paimon.CheckName(e.FileName)) },
		use: func() error {
			e.Kind = paimon.FileKind(h.kind)
			entries, e = append(entries, e), paimon.IndexEntry{}
			return nil
		},
	})
	if err != nil {
		return nil, nil, err
	}
	return entries, unknown, nil
}
