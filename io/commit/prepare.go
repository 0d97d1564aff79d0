package commit

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/lakedredge/dredge/model/paimon"
)

// draft is a snapshot whose files are all written, and that is yet to be published.
type draft struct {
	base     *Base
	snapshot *paimon.Snapshot
	changes  []*pendingChange
	// delta holds the entries of the snapshot's delta list.
	delta []paimon.Entry
	// finder knows the files of delta.
	finder *finder
	// uses holds the paths of the snapshot's metadata.
	uses []string
	// inDoubt is set once others may have seen the snapshot, and it is not known to stand.
	inDoubt bool
}

// prepare writes the metadata that commits the open changes on top of the base,
// whose manifests are given. It returns nil if there is nothing to commit.
func (tx *transaction) prepare(ctx context.Context, manifests []paimon.ManifestMeta) (_ *draft, err error) {
	base, kind := tx.base, tx.open[0].Kind
	empty := !slices.ContainsFunc(tx.open, func(p *pendingChange) bool { return !p.isEmpty() })
	if empty && kind != paimon.CommitCompact {
		return nil, nil
	}
	if tx.writer == nil {
		if tx.writer, err = base.Table.NewWriter(base.Schema); err != nil {
			return nil, err
		}
	}
	merged, err := tx.mergeManifests(ctx, manifests)
	if err != nil || empty && sameManifests(merged, manifests) {
		return nil, err
	}
	d := &draft{base: base, changes: slices.Clone(tx.open), finder: tx.finder}
	size := 0
	for _, p := range tx.open {
		size += len(p.Removed) + len(p.Added)
	}
	d.delta = make([]paimon.Entry, 0, size)
	var changelog []paimon.Entry
	for _, p := range tx.open {
		d.delta = appendAs(appendAs(d.delta, paimon.Delete, p.Removed), paimon.Add, p.Added)
		changelog = appendAs(changelog, paimon.Add, p.Changelog)
	}
	next, err := tx.successor(ctx, kind, countRows(d.delta))
	if err != nil {
		return nil, err
	}
	if empty {
		keepDescription(next, base.Snapshot)
	}
	if err := tx.writeDelta(ctx, d.delta, changelog); err != nil {
		return nil, err
	}
	if d.uses, err = tx.writeIndex(ctx, next); err != nil {
		return nil, err
	}
	// Expiry deletes a snapshot's lists with it, so each needs its own.
	baseList, err := tx.writer.WriteManifestList(ctx, merged)
	if err != nil {
		return nil, err
	}
	next.BaseManifestList, next.BaseManifestListSize = baseList.Name, baseList.Size
	next.DeltaManifestList, next.DeltaManifestListSize = tx.delta.list.Name, tx.delta.list.Size
	next.ChangelogManifestList, next.ChangelogManifestListSize = tx.delta.changelogList.Name, tx.delta.changelogList.Size
	if len(changelog) > 0 {
		next.ChangelogRecordCount = new(countRows(changelog))
	}

	for _, name := range []string{next.BaseManifestList, next.DeltaManifestList, next.ChangelogManifestList, next.IndexManifest} {
		d.uses = append(d.uses, base.Table.ManifestPath(name))
	}
	for _, m := range slices.Concat(merged, tx.delta.manifests) {
		d.uses = append(d.uses, base.Table.ManifestPath(m.FileName))
	}
	d.snapshot = next
	next.Raw, err = next.Marshal()
	return d, err
}

// keepDescription makes a merge of manifests describe the table as its base does,
// which Paimon's own merge does too.
func keepDescription(next, base *paimon.Snapshot) {
	next.SchemaID, next.Statistics = base.SchemaID, base.Statistics
	// A plan's file belongs to one snapshot.
	if base.ReassignPlan() == "" {
		next.Properties = base.Properties
	}
}

func appendAs(to []paimon.Entry, kind paimon.FileKind, entries []paimon.Entry) []paimon.Entry {
	for _, e := range entries {
		e.Kind = kind
		to = append(to, e)
	}
	return to
}

// countRows returns the rows that entries add, less those that they delete. As in
// Paimon, it counts the rows in the files, whatever their keys or deletion vectors.
func countRows(entries []paimon.Entry) (rows int64) {
	for i := range entries {
		if entries[i].Kind == paimon.Add {
			rows += entries[i].File.RowCount
		} else {
			rows -= entries[i].File.RowCount
		}
	}
	return rows
}

// successor returns the snapshot after the base, but for its manifest lists.
func (tx *transaction) successor(ctx context.Context, kind paimon.CommitKind, rows int64) (*paimon.Snapshot, error) {
	previous := tx.base.Snapshot
	next := &paimon.Snapshot{
		Version:          paimon.SnapshotVersion,
		UUID:             uuid.NewString(),
		ID:               previous.ID + 1,
		SchemaID:         tx.base.Schema.ID,
		CommitUser:       tx.config.User,
		CommitIdentifier: paimon.BatchCommitIdentifier,
		CommitKind:       kind,
		// Time travel searches by time, so a slow clock must not go backwards.
		TimeMillis:       max(time.Now().UnixMilli(), previous.TimeMillis),
		TotalRecordCount: new(*previous.TotalRecordCount + rows),
		DeltaRecordCount: &rows,

		IndexManifest: previous.IndexManifest,
		LogOffsets:    previous.LogOffsets,
		Watermark:     previous.Watermark,
		NextRowID:     previous.NextRowID,
	}
	if next.LogOffsets == nil {
		next.LogOffsets = map[int32]int64{} // writers up to 1.3 expect the field
	}
	if previous.Statistics != "" {
		statistics, _, err := tx.base.Table.Statistics(ctx, previous.Statistics)
		if err != nil {
			return nil, err
		}
		if statistics.SchemaID == next.SchemaID {
			next.Statistics = previous.Statistics
		}
	}
	return next, nil
}

// writtenDelta is a delta list, with any changelog list and the manifests of both.
type writtenDelta struct {
	// identities are those of the delta's entries.
	identities          []paimon.Identity
	manifests           []paimon.ManifestMeta
	list, changelogList paimon.ListRef
}

// writeDelta writes the open changes' entries, unless the last attempt wrote the same.
func (tx *transaction) writeDelta(ctx context.Context, entries, changelog []paimon.Entry) (err error) {
	var delta writtenDelta
	for i := range entries {
		delta.identities = append(delta.identities, entries[i].Identity())
	}
	if tx.delta.list.Name != "" && slices.Equal(delta.identities, tx.delta.identities) {
		return nil
	}
	write := func(entries []paimon.Entry) (paimon.ListRef, error) {
		manifests, err := tx.writer.WriteManifests(ctx, entries)
		if err != nil {
			return paimon.ListRef{}, err
		}
		delta.manifests = append(delta.manifests, manifests...)
		return tx.writer.WriteManifestList(ctx, manifests)
	}
	if delta.list, err = write(entries); err == nil && len(changelog) > 0 {
		delta.changelogList, err = write(changelog)
	}
	if err == nil {
		tx.delta = delta
	}
	return err
}
