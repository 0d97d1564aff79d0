package paimonfmt

import (
	"context"

	"github.com/lakedredge/dredge/internal/liveset"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

// liveManifest is what must be remembered of a manifest to merge it under another
// root without reading it again: its DELETEs, and the keys of the ADDs that every
// root so far has cancelled. It grows with the table's DELETEs, not its files.
type liveManifest = liveset.Manifest[[]uint64]

// markLive marks the files whose ADD no later DELETE in metas cancels. If a
// manifest is missing, fewer are cancelled, so more are kept.
func (w *walker) markLive(ctx context.Context, metas []paimon.ManifestMeta) error {
	w.oneMerge.Lock()
	defer w.oneMerge.Unlock()
	// With all DELETEs known first, most ADDs can be marked as they are read.
	var deleting, adding []paimon.ManifestMeta
	for _, meta := range metas {
		switch {
		case w.merging[meta.FileName] != nil:
		case meta.NumDeletedFiles != 0:
			deleting = append(deleting, meta)
		default:
			adding = append(adding, meta)
		}
	}
	var missing error
	for _, unread := range [][]paimon.ManifestMeta{deleting, adding} {
		if err := tolerate(&missing, w.each(ctx, unread, w.load)); err != nil {
			return err
		}
	}
	w.markSurvivors(metas)
	return missing
}

// load reads a manifest. It marks the ADDs at once, but for those that may be cancelled.
func (w *walker) load(ctx context.Context, meta paimon.ManifestMeta) error {
	var (
		m        liveManifest
		keys     []uint64
		identity []byte
	)
	err := w.scan(ctx, meta, func(ref *table.FileRef) (err error) {
		if mixed := meta.NumDeletedFiles != 0; mixed || w.live.HasDeletes() {
			identity = ref.AppendIdentity(identity[:0])
			if id := liveset.IdentityOf(identity); ref.Kind == paimon.Delete {
				m.Delete(id)
				return nil
			} else if mixed || w.live.MayCancel(id) {
				own, err := w.appendKeys(nil, ref)
				m.Add(id, own)
				return err
			}
		}
		keys, err = w.appendKeys(keys, ref)
		return err
	})
	if err != nil {
		return err
	}
	w.use(keys)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.live.Register(&m)
	w.merging[meta.FileName] = &m
	return nil
}

func (w *walker) markSurvivors(metas []paimon.ManifestMeta) {
	var manifests []*liveManifest
	for _, meta := range metas {
		if m := w.merging[meta.FileName]; m != nil {
			manifests = append(manifests, m)
		}
	}
	w.live.Enter(manifests)
	var keys []uint64
	for _, m := range manifests {
		w.live.OfferLive(m, func(own []uint64) bool {
			keys = append(keys, own...)
			return true
		})
	}
	w.use(keys)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, meta := range metas {
		if m := w.merging[meta.FileName]; m != nil && m.Settled() && meta.NumDeletedFiles == 0 {
			delete(w.merging, meta.FileName)
			w.done[digestOf([]byte(meta.FileName))] = true
		}
	}
}

// walkChangelog marks what is live for a long-lived changelog: what a stream
// reads, and the lists that Paimon's own expiry of changelogs goes through.
func (w *walker) walkChangelog(ctx context.Context, r *root) error {
	s := r.snapshot
	w.useNames(s.ChangelogManifestList)
	if err := tolerate(&r.changesMissing, w.markChanges(ctx, s, listsRead{})); err != nil || !r.streamsDelta {
		return err
	}
	for _, ref := range s.DataLists() {
		w.useNames(ref.Name)
		metas, err := w.readList(ctx, ref)
		// A stream passes over compactions. Of an overwrite it may read both sides.
		if err == nil && ref.Name == s.DeltaManifestList && s.CommitKind != paimon.CommitCompact {
			err = w.each(ctx, metas, w.markManifest)
		}
		if err := tolerate(&r.missing, err); err != nil {
			return err
		}
	}
	return nil
}
