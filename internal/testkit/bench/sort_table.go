package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

// repeatRows makes an unpartitioned table hold each of its files so many times, and returns
// the digest of its rows as [digestOf] would.
func repeatRows(root string, copies int) (digest string, err error) {
	once, err := digestOf(root)
	if err != nil || copies < 2 {
		return once.rows, err
	}
	var count, sum uint64
	if _, err := fmt.Sscanf(once.rows, "%d:%x", &count, &sum); err != nil {
		return "", err
	}
	return fmt.Sprintf("%d:%x", count*uint64(copies), sum*uint64(copies)), linkCopies(context.Background(), table.Open(store.Local(), root), copies)
}

// linkCopies edits the newest snapshot in place.
func linkCopies(ctx context.Context, t *table.Table, copies int) error {
	snapshot, snapshotErr := t.LatestSnapshot(ctx)
	schema, schemaErr := t.LatestSchema(ctx)
	if err := errors.Join(snapshotErr, schemaErr); err != nil {
		return err
	}
	var entries []paimon.Entry
	dir := filepath.Join(t.Root(), paimon.BucketDir(0))
	_, err := t.LiveEntries(ctx, snapshot, table.Filter{}, func(e paimon.Entry) (err error) {
		for name, i := e.File.FileName, 0; i < copies && err == nil; i++ {
			e.File.FileName = fmt.Sprint("copy", i, "-", name)
			entries, err = append(entries, e), os.Link(filepath.Join(dir, name), filepath.Join(dir, e.File.FileName))
		}
		return err
	})
	w, writerErr := t.NewWriter(schema)
	if err := errors.Join(err, writerErr); err != nil {
		return err
	}
	manifests, err := w.WriteManifests(ctx, entries)
	base, baseErr := w.WriteManifestList(ctx, nil)
	delta, deltaErr := w.WriteManifestList(ctx, manifests)
	if err := errors.Join(err, baseErr, deltaErr); err != nil {
		return err
	}
	snapshot.BaseManifestList, snapshot.BaseManifestListSize = base.Name, base.Size
	snapshot.DeltaManifestList, snapshot.DeltaManifestListSize = delta.Name, delta.Size
	*snapshot.TotalRecordCount *= int64(copies)
	snapshot.DeltaRecordCount = snapshot.TotalRecordCount
	edited, err := snapshot.Marshal()
	return errors.Join(err, os.WriteFile(t.SnapshotPath(snapshot.ID), edited, 0o644))
}
