package paimonfmt

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/hostless"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

// A file's key is its base name, never a computed path, since writers disagree on
// escaping and schemes. Expiry makes one exception. A migrated table repeats its
// names in every partition, so a file whose name is not one of Paimon's unique ones
// may be a candidate under the key of its path. Marking then gives such a file, if it
// is live, the key of each path at which a writer could have put it, besides its name.

// appendKeys adds the keys of an entry's names.
func appendKeys(keys []uint64, ref *table.FileRef) []uint64 {
	keys = append(keys, keyOf(ref.Name))
	for _, extra := range ref.ExtraFiles {
		keys = append(keys, keyOf(extra))
	}
	if len(ref.ExternalPath) > 0 {
		keys = append(keys, keyOf(ref.ExternalPath))
	}
	return keys
}

func keyOf(name []byte) uint64 {
	return format.Fingerprint(name[bytes.LastIndexByte(name, '/')+1:])
}

// defaultLayout knows no table's own prefixes, so that finding candidates and marking agree
// on which names may repeat, even if the schema changes in between.
var defaultLayout = paimon.NewLayout()

func mayRepeat(name string) bool {
	return !defaultLayout.IsUnique(name[strings.LastIndexByte(name, '/')+1:])
}

// pathKey ignores case, as a disk may, and the name by which a file system is called.
func pathKey(path string) string { return strings.ToLower(hostless.Path(path)) }

// foldersAreKnown reports whether the spellings of each partition cover its folder.
// They do not for values that are printed in the writer's zone, or as an address.
func foldersAreKnown(schemas []*paimon.Schema) bool {
	return !slices.ContainsFunc(schemas, func(s *paimon.Schema) bool {
		return slices.ContainsFunc(s.PartitionTypes(), func(t paimon.DataType) bool {
			return slices.Contains([]paimon.TypeKind{paimon.TypeTimestampLTZ, paimon.TypeBinary, paimon.TypeVarBinary, paimon.TypeUnknown}, t.Kind)
		})
	})
}

// pathLocator returns what gives live files the keys of their paths, or nil for a
// table whose files are never candidates by path.
func pathLocator(ctx context.Context, t *table.Table, req format.Request) (*table.Locator, error) {
	schemas, err := Schemas(ctx, t, req.Workers)
	if err != nil || !foldersAreKnown(schemas) {
		return nil, err
	}
	return t.Locator(append(schemas, WithOptions(schemas[0], req.Scope.Settings))...), nil
}

// appendKeys adds all the keys of an entry's files.
func (w *walker) appendKeys(keys []uint64, ref *table.FileRef) ([]uint64, error) {
	if keys = appendKeys(keys, ref); w.locator == nil {
		return keys, nil
	}
	keys, err := w.appendPathKeys(keys, ref, string(ref.Name))
	for i := 0; i < len(ref.ExtraFiles) && err == nil; i++ {
		keys, err = w.appendPathKeys(keys, ref, string(ref.ExtraFiles[i]))
	}
	return keys, err
}

func (w *walker) appendPathKeys(keys []uint64, ref *table.FileRef, name string) ([]uint64, error) {
	if !mayRepeat(name) {
		return keys, nil
	}
	locator, err := w.locator()
	if locator == nil {
		return keys, err
	}
	dirs := locator.BucketDirs(ref.Partition, ref.Bucket)
	if len(dirs) == 0 {
		return keys, fmt.Errorf("the folder of the live file %q cannot be named, so it cannot be told from others of that name", name)
	}
	// An external path can lead back into the table.
	if path, err := store.Canonical(string(ref.ExternalPath)); len(ref.ExternalPath) > 0 && err == nil {
		dir, _ := store.Split(path)
		dirs = append(dirs, dir)
	}
	for _, dir := range dirs {
		keys = append(keys, format.FingerprintOf(pathKey(store.Join(dir, name))))
	}
	return keys, nil
}

func mayHaveLinks(traits store.Traits) bool { return traits.Directories && !traits.NoLinks }

// hasLinkedFolders reports whether a partition or bucket beneath dir is a symbolic
// link. Two paths could then be one file.
func hasLinkedFolders(ctx context.Context, st store.Store, dir string) (bool, error) {
	if !mayHaveLinks(st.Traits(dir)) {
		return false, nil
	}
	entries, err := store.ListAll(ctx, st, store.ListRequest{Dir: dir, NamesOnly: true})
	for _, entry := range entries {
		bucket := strings.HasPrefix(entry.Name, "bucket-")
		switch partition := strings.Contains(entry.Name, "="); {
		case entry.Kind == store.Other && (bucket || partition):
			return true, nil
		case entry.Kind == store.Dir && !bucket && entry.Name != "manifest":
			if linked, err := hasLinkedFolders(ctx, st, store.Join(dir, entry.Name)); linked || err != nil {
				return linked, err
			}
		}
	}
	return false, err
}
