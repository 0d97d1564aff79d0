package streamplan

import (
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// Past either of these a scan is no dearer, and its memory is bounded.
const maxDeltas, maxDeltaEntries = 1_000, 50_000

// MayUseDeltas reports whether the snapshots from Read to the newest are worth reading.
// A new schema can change which files are small, and which can be rewritten.
func (c Cursor) MayUseDeltas(newest, schemaID int64) bool {
	count := newest - c.Read.SnapshotID
	return c.Read.SnapshotID != 0 && count >= 0 && count <= maxDeltas && c.ReadSchema == schemaID
}

// DeltasSuffice judges those snapshots, and the delta manifests of all but the first.
func (t *Table) DeltasSuffice(snapshots []*paimon.Snapshot, manifests []paimon.ManifestMeta) bool {
	if compaction.BasisOf(snapshots[0]) != t.Read {
		return false // its id was taken again after a rollback
	}
	for _, id := range t.Commits {
		// A rollback of our commit alone brings its inputs back without a trace.
		if i := id - t.Read.SnapshotID; i >= int64(len(snapshots)) || i > 0 && snapshots[i].CommitKind != paimon.CommitCompact {
			return false
		}
	}
	for i, s := range snapshots[1:] {
		// Deleted rows can make a file worth rewriting that no delta mentions. They
		// play no part in picking sorted runs, and dynamic buckets change the index at each commit.
		if !t.Keyed.Is && s.CommitKind != paimon.CommitCompact && s.IndexManifest != snapshots[i].IndexManifest {
			return false
		}
	}
	var entries int64
	for _, m := range manifests {
		entries += m.NumAddedFiles + m.NumDeletedFiles
	}
	return entries <= maxDeltaEntries
}

// ApplyDeltas gives c the pending files that the entries leave live, and returns the
// entries of the files that they add and leave live.
func (t *Table) ApplyDeltas(entries []paimon.Entry, c *compaction.Coordinator) (added []*paimon.Entry) {
	lastEntry, gone := map[dataFile]int{}, map[string]map[string]bool{}
	for i := range entries {
		file := dataFile{string(entries[i].Partition), entries[i].File.FileName}
		if lastEntry[file] = i; entries[i].Kind == paimon.Delete {
			names := gone[file.Partition]
			put(&names, file.Name, true)
			gone[file.Partition] = names
			delete(t.Quarantined, file.Name)
			delete(t.Damaged, file)
		}
	}
	c.Recall(t.Pending)
	for partition, names := range gone {
		c.Evict([]byte(partition), names)
	}
	for i := range entries {
		if e := &entries[i]; e.Kind == paimon.Add && lastEntry[dataFile{string(e.Partition), e.File.FileName}] == i {
			added = append(added, e)
		}
	}
	return added
}
