package commit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// errLossy means that rewriting a manifest would drop something of it.
var errLossy = errors.New("the manifest has fields or sidecars that dredge does not know")

// blockIndexSuffix ends the name of the sidecar that lets a reader skip a manifest's
// blocks. It is made from the manifest alone, and readers do without it.
const blockIndexSuffix = ".avro.sidecar"

// MergeDue reports whether a commit on top of b would merge manifests, with the notes
// that the merge would give. It writes nothing, and reads manifests only if the
// table's options call for a merge.
func (b *Base) MergeDue(ctx context.Context) (due bool, notes []string, _ error) {
	manifests, unknown, err := b.Table.Manifests(ctx, b.Snapshot)
	if err := cmp.Or(err, compaction.CheckKnown("manifest list", unknown)); err != nil {
		return false, nil, err
	}
	m := &merger{table: b.Table, mergePolicy: b.merge}
	merged, err := m.merge(ctx, manifests)
	if err != nil {
		return false, nil, err
	}
	return !sameManifests(merged, manifests), m.notes(), nil
}

// mergedManifests records that after stands for before.
type mergedManifests struct {
	before, after []paimon.ManifestMeta
}

// mergeManifests returns manifests with the same live files, merged at the
// thresholds that Paimon uses. When an earlier attempt has merged the start of
// the list, its work is used again and the rest is left as it is.
func (tx *transaction) mergeManifests(ctx context.Context, manifests []paimon.ManifestMeta) ([]paimon.ManifestMeta, error) {
	done := tx.merged.before
	if len(done) > 0 && len(done) <= len(manifests) && sameManifests(done, manifests[:len(done)]) {
		return slices.Concat(tx.merged.after, manifests[len(done):]), nil
	}
	m := &merger{table: tx.base.Table, writer: tx.writer, mergePolicy: tx.base.merge}
	merged, err := m.merge(ctx, manifests)
	if err == nil {
		tx.merged = mergedManifests{before: manifests, after: merged}
		for _, note := range m.notes() {
			if !slices.Contains(tx.notes, note) {
				tx.note("%s", note)
			}
		}
	}
	return merged, err
}

func sameManifests(a, b []paimon.ManifestMeta) bool {
	return slices.EqualFunc(a, b, func(a, b paimon.ManifestMeta) bool { return a.FileName == b.FileName })
}

// merger streams entries from old manifests to new ones. Its memory follows the
// number of DELETEs, which the threshold of a full merge bounds.
type merger struct {
	table *table.Table
	// writer is nil in a trial, whose result has a blank in place of the new manifests.
	writer *table.Writer
	mergePolicy

	rewrote, droppedSidecar, leftLossy bool
}

// notes say where the result is not what Paimon's would be.
func (m *merger) notes() (notes []string) {
	if m.leftLossy {
		notes = append(notes, "some manifests were left unmerged, since they have fields or sidecars that this dredge does not know")
	}
	if m.rewrote && m.sorts {
		notes = append(notes, "dredge merges manifests without the sorting that manifest-sort.enabled asks for, so queries may read more of them")
	}
	if m.droppedSidecar {
		notes = append(notes, "the manifests that dredge merges get no sidecar, so queries read them whole")
	}
	return notes
}

type mergePolicy struct {
	targetBytes, fullBytes, minCount int64
	sorts                            bool
	// keepsOrder is set where readers take files of one sequence number in the order of the manifests.
	keepsOrder bool
}

func readMergePolicy(o paimon.Options) (p mergePolicy, _ error) {
	var errs [4]error
	p.targetBytes, errs[0] = table.ManifestTargetBytes(o)
	p.fullBytes, errs[1] = o.MemorySize("manifest.full-compaction-threshold-size", 16<<20)
	p.minCount, errs[2] = o.Int("manifest.merge-min-count", 30)
	p.sorts, errs[3] = o.Bool("manifest-sort.enabled", false)
	return p, errors.Join(errs[:]...)
}

// needsMerge reports whether a manifest is small, or has DELETEs to cancel.
func (m *merger) needsMerge(manifest paimon.ManifestMeta) bool {
	return manifest.NumDeletedFiles > 0 || manifest.FileSize < m.targetBytes
}

func (m *merger) merge(ctx context.Context, manifests []paimon.ManifestMeta) ([]paimon.ManifestMeta, error) {
	var mergeableBytes int64
	for _, manifest := range manifests {
		if m.needsMerge(manifest) {
			mergeableBytes += manifest.FileSize
		}
	}
	if mergeableBytes >= m.fullBytes && len(manifests) > 1 {
		if merged, err := m.mergeFully(ctx, manifests); !errors.Is(err, errLossy) {
			return merged, err
		}
		m.leftLossy = true
	}
	return m.mergeRuns(ctx, manifests)
}

// mergeFully cancels every DELETE. Large manifests that none touches are kept, and come first.
func (m *merger) mergeFully(ctx context.Context, manifests []paimon.ManifestMeta) ([]paimon.ManifestMeta, error) {
	deletes, err := m.countDeletes(ctx, manifests)
	if err != nil {
		return nil, err
	}
	var kept, stale []paimon.ManifestMeta
	for _, manifest := range manifests {
		touched := m.needsMerge(manifest)
		if !touched && len(deletes) > 0 {
			if err := m.eachIdentity(ctx, manifest, paimon.Add, func(id []byte) {
				touched = touched || deletes[paimon.Identity(id)] > 0
			}); err != nil {
				return nil, err
			}
		}
		if touched {
			stale = append(stale, manifest)
		} else {
			kept = append(kept, manifest)
		}
	}
	if len(stale) <= 1 && len(deletes) == 0 {
		return manifests, nil
	}
	if m.keepsOrder {
		first := slices.IndexFunc(manifests, func(manifest paimon.ManifestMeta) bool { return manifest.FileName == stale[0].FileName })
		kept, stale = kept[:first], manifests[first:]
	}
	merged, err := m.rewrite(ctx, stale, deletes)
	return append(kept, merged...), err
}

// mergeRuns merges each run of neighbours that reaches the target size, and the
// tail if it is long. A run that cannot be rewritten whole keeps its place in the order.
func (m *merger) mergeRuns(ctx context.Context, manifests []paimon.ManifestMeta) (result []paimon.ManifestMeta, _ error) {
	var start int
	var bytes int64
	for i, manifest := range manifests {
		bytes += manifest.FileSize
		if bytes < m.targetBytes && i < len(manifests)-1 {
			continue
		}
		run := manifests[start : i+1]
		if len(run) > 1 && (bytes >= m.targetBytes || int64(len(run)) >= m.minCount) {
			merged, err := m.mergeRun(ctx, run)
			if err == nil {
				run = merged
			} else if m.leftLossy = true; !errors.Is(err, errLossy) {
				return nil, err
			}
		}
		result = append(result, run...)
		start, bytes = i+1, 0
	}
	return result, nil
}

func (m *merger) mergeRun(ctx context.Context, run []paimon.ManifestMeta) ([]paimon.ManifestMeta, error) {
	deletes, err := m.countDeletes(ctx, run)
	if err != nil {
		return nil, err
	}
	return m.rewrite(ctx, run, deletes)
}

func (m *merger) countDeletes(ctx context.Context, manifests []paimon.ManifestMeta) (map[paimon.Identity]int, error) {
	deletes := map[paimon.Identity]int{}
	for _, manifest := range manifests {
		if manifest.NumDeletedFiles == 0 {
			continue
		}
		if err := m.eachIdentity(ctx, manifest, paimon.Delete, func(id []byte) { deletes[paimon.Identity(id)]++ }); err != nil {
			return nil, err
		}
	}
	return deletes, nil
}

func (m *merger) eachIdentity(ctx context.Context, manifest paimon.ManifestMeta, kind paimon.FileKind, visit func(id []byte)) error {
	var id []byte
	_, err := m.table.ScanManifest(ctx, manifest, func(file *table.FileRef) error {
		if file.Kind == kind {
			id = file.AppendIdentity(id[:0])
			visit(id)
		}
		return nil
	})
	return err
}

// rewrite returns manifests that stand for the given ones, or errLossy.
func (m *merger) rewrite(ctx context.Context, manifests []paimon.ManifestMeta, deletes map[paimon.Identity]int) (merged []paimon.ManifestMeta, err error) {
	var sidecars []string
	for _, manifest := range manifests {
		sidecars = append(sidecars, manifest.ExtraFiles...)
	}
	switch {
	case slices.ContainsFunc(sidecars, func(name string) bool { return !strings.HasSuffix(name, blockIndexSuffix) }):
		return nil, errLossy
	case m.writer == nil:
		merged, err = []paimon.ManifestMeta{{}}, m.checkKnown(ctx, manifests)
	default:
		merged, err = m.write(ctx, manifests, deletes)
	}
	if err == nil {
		m.rewrote, m.droppedSidecar = true, m.droppedSidecar || len(sidecars) > 0
	}
	return merged, err
}

func (m *merger) checkKnown(ctx context.Context, manifests []paimon.ManifestMeta) error {
	for _, manifest := range manifests {
		unknown, err := m.table.ScanManifest(ctx, manifest, func(*table.FileRef) error { return nil })
		if err != nil || len(unknown) > 0 {
			return cmp.Or(err, errLossy)
		}
	}
	return nil
}

// write copies the ADDs that no DELETE cancels, and then the DELETEs whose ADD
// is in some other manifest. It uses up deletes, the manifests' count of each.
func (m *merger) write(ctx context.Context, manifests []paimon.ManifestMeta, deletes map[paimon.Identity]int) ([]paimon.ManifestMeta, error) {
	take := func(e *paimon.Entry) bool {
		if len(deletes) == 0 {
			return false
		}
		id := e.Identity()
		count := deletes[id]
		if deletes[id] = count - 1; count <= 1 {
			delete(deletes, id)
		}
		return count > 0
	}
	out := m.writer.NewManifests()
	for _, manifest := range manifests {
		if err := m.copy(ctx, manifest, out, func(e *paimon.Entry) bool { return e.Kind == paimon.Add && !take(e) }); err != nil {
			return nil, err
		}
	}
	for _, manifest := range manifests {
		if manifest.NumDeletedFiles == 0 || len(deletes) == 0 {
			continue
		}
		if err := m.copy(ctx, manifest, out, func(e *paimon.Entry) bool { return e.Kind == paimon.Delete && take(e) }); err != nil {
			return nil, err
		}
	}
	return out.Finish(ctx)
}

func (m *merger) copy(ctx context.Context, manifest paimon.ManifestMeta, out *table.ManifestWriter, keep func(*paimon.Entry) bool) error {
	unknown, err := m.table.EachEntry(ctx, manifest, func(e *paimon.Entry) error {
		if !keep(e) {
			return nil
		}
		return out.Add(ctx, e)
	})
	if err == nil && len(unknown) > 0 {
		return errLossy
	}
	return err
}
