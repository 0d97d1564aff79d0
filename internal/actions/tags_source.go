package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/lakedredge/dredge/internal/formats/paimonfmt"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

// lostSnapshot says why a tag on a snapshot would be of no use.
type lostSnapshot string

func (l lostSnapshot) Error() string { return string(l) }

func lostf(format string, args ...any) error { return lostSnapshot(fmt.Sprintf(format, args...)) }

// checkTagSource gives a lostSnapshot if an expiry or a rollback has begun on a source. An
// expiry deletes a snapshot's own file last, so that file proves nothing. If it alone has
// gone, the expiry saw our tag.
func (w *Work) checkTagSource(ctx context.Context, source tagSource) error {
	newest, err := w.Branch.LatestSnapshot(ctx)
	if err != nil {
		return err
	}
	if err := w.checkRetained(ctx, source.Snapshot, newest); errors.Is(err, store.ErrNotFound) {
		return lostf("snapshot %d is not whole, as during an expiry: %v", source.ID, err)
	} else if err != nil {
		return err
	}
	var now *paimon.Snapshot
	if source.tag != "" {
		now, err = w.Branch.Tag(ctx, source.tag)
	} else {
		now, err = w.Branch.Snapshot(ctx, source.ID)
	}
	switch gone := errors.Is(err, store.ErrNotFound); {
	case err != nil && !gone:
		return err
	case source.tag != "" && (gone || now.BaseManifestList != source.BaseManifestList):
		return lostf("the tag %q, which kept snapshot %d, has been deleted", source.tag, source.ID)
	case gone && newest.ID <= source.ID || !gone && now.BaseManifestList != source.BaseManifestList:
		return lostf("snapshot %d has been rolled back", source.ID)
	}
	return nil
}

// checkRetained gives store.ErrNotFound if a snapshot lacks metadata, or a file that the
// newest one does not hold. No expiry takes the others.
func (w *Work) checkRetained(ctx context.Context, s, newest *paimon.Snapshot) error {
	if s.BaseManifestList == newest.BaseManifestList {
		_, _, err := w.Branch.Manifests(ctx, s)
		return err
	}
	var held []uint64
	keyOf := func(f table.Address) uint64 {
		return xxhash.Sum64(fmt.Append(slices.Clip(f.Partition), f.Bucket, f.Name))
	}
	// If the newest cannot be read to its end, more files are looked at.
	err := w.eachFileOf(ctx, newest, func(f table.Address, _ string) { held = append(held, keyOf(f)) })
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	slices.Sort(held)
	var (
		files    []table.Address
		external []string
	)
	err = w.eachFileOf(ctx, s, func(f table.Address, externalPath string) {
		if _, found := slices.BinarySearch(held, keyOf(f)); !found {
			files, external = append(files, f), append(external, externalPath)
		}
	})
	if err == nil && s.Statistics != "" {
		_, err = w.Store.Stat(ctx, w.Branch.StatisticsPath(s.Statistics))
	}
	if err != nil || len(files) == 0 {
		return err
	}
	schemas, err := paimonfmt.Schemas(ctx, w.Branch.Branch(table.MainBranch), w.Workers)
	if err != nil {
		return err
	}
	locator := w.Branch.Locator(schemas...)
	return par.Each(ctx, w.Workers, len(files), func(ctx context.Context, i int) error {
		return w.checkExists(ctx, locator, files[i], external[i])
	})
}

// eachFileOf visits a snapshot's live data and index files.
func (w *Work) eachFileOf(ctx context.Context, s *paimon.Snapshot, visit func(file table.Address, externalPath string)) error {
	_, err := w.Branch.LiveEntries(ctx, s, table.Filter{}, func(e paimon.Entry) error {
		visit(table.Address{Partition: e.Partition, Bucket: e.Bucket, Name: e.File.FileName}, e.File.ExternalPath)
		return nil
	})
	if err != nil || s.IndexManifest == "" {
		return err
	}
	entries, _, err := w.Branch.IndexManifest(ctx, s.IndexManifest)
	for _, e := range entries {
		visit(table.Address{Partition: e.Partition, Bucket: e.Bucket, Name: e.FileName, Index: true}, e.ExternalPath)
	}
	return err
}

// checkExists passes over a file whose place cannot be named.
func (w *Work) checkExists(ctx context.Context, locator *table.Locator, file table.Address, externalPath string) (err error) {
	var paths []string
	if externalPath == "" {
		if paths, err = locator.Dirs(ctx, file); err != nil {
			return err
		}
		for i, dir := range paths {
			paths[i] = store.Join(dir, file.Name)
		}
		paths = slices.DeleteFunc(paths, func(path string) bool { return !store.Within(w.Table.Path, path) })
	} else if path, err := store.Canonical(externalPath); err == nil {
		paths = []string{path}
	}
	var missing error
	for _, path := range paths {
		if _, err = w.Store.Stat(ctx, path); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		missing = cmp.Or(missing, err)
	}
	return missing
}
