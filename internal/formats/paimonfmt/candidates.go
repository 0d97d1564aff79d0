package paimonfmt

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/lakedredge/dredge/internal/formats"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
)

// Data goes first. Then the roots go one at a time from the oldest, each in three
// steps, and a metadata file goes with the last root that reaches it. So at any
// stop only the oldest root can lack metadata, and ids have no gap.
const (
	stepManifests = iota + 1
	stepLists
	stepRoot
	stepsPerRoot = stepRoot
)

// expiringRoot is a root and the manifests of those of its lists that still exist.
type expiringRoot struct {
	root
	base, delta, changes []paimon.ManifestMeta
}

// candidateSearch finds what an order's roots reach. Metadata that is missing was
// taken by an earlier expiry, after the files that it names.
type candidateSearch struct {
	order  *Order
	branch *table.Table
	walker *walker
	places *places
}

func (expiry) Candidates(ctx context.Context, req format.Request, add func(formats.Candidate)) ([]sweep.Note, error) {
	order, err := orderOf(req.Scope)
	if err != nil {
		return nil, err
	}
	t := table.Open(req.Store, req.Scope.Root)
	n := candidateSearch{order: order, branch: t.Branch(order.Branch), walker: newWalker(t, format.MarkRequest{Request: req}, nil, nil)}
	schemas, err := Schemas(ctx, t, n.walker.workers)
	if err != nil {
		return nil, err
	}
	for _, schema := range schemas {
		if err := cmp.Or(CheckType(schema), n.walker.judgeUnknown("schema", schema.Unknown)); err != nil {
			return nil, err
		}
	}
	n.places = newPlaces(ctx, t, append(schemas, WithOptions(schemas[0], req.Scope.Settings)), order.Policy.CleanEmptyDirectories, add)
	if err := n.run(ctx); err != nil {
		return nil, err
	}
	return append(n.walker.notes.List(), n.places.notes.List()...), nil
}

func (n *candidateSearch) run(ctx context.Context) error {
	roots, survivor, err := n.readRoots(ctx)
	if err != nil {
		return err
	}
	tags, err := n.readDeletedTags(ctx)
	if err != nil {
		return err
	}
	roots = append(tags, roots...)
	for _, c := range n.order.Plan.Consumers {
		path := n.branch.ConsumerPath(c.ID)
		n.places.metadata(ctx, formats.Candidate{Path: path, Key: path, Kind: sweep.KindConsumer})
	}
	for i, r := range slices.Backward(roots) {
		n.addMetadata(ctx, r, i*stepsPerRoot)
	}
	manifests, indexes := toRead(roots, survivor)
	err = par.Each(ctx, n.walker.workers, len(manifests), func(ctx context.Context, i int) error {
		return ignoreMissing(n.walker.scan(ctx, manifests[i].ManifestMeta, func(ref *table.FileRef) error {
			n.places.data(ctx, ref, manifests[i].kind)
			return nil
		}))
	})
	if err == nil {
		err = par.Each(ctx, n.walker.workers, len(indexes), func(ctx context.Context, i int) error {
			entries, unknown, err := n.branch.IndexManifest(ctx, indexes[i])
			for _, entry := range entries {
				n.places.index(ctx, entry)
			}
			return cmp.Or(ignoreMissing(err), n.walker.judgeUnknown("index manifest", unknown))
		})
	}
	return cmp.Or(err, n.places.err)
}

func ignoreMissing(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// readRoots returns the expiring roots in the order in which they go, and the
// snapshot that follows them, which may be empty.
func (n *candidateSearch) readRoots(ctx context.Context) (roots []*expiringRoot, survivor *expiringRoot, err error) {
	open := func(kind rootKind, id int64) *expiringRoot {
		return &expiringRoot{root: *newRoot(n.branch, rootName{Kind: kind, ID: id})}
	}
	for _, id := range slices.Sorted(maps.Keys(n.order.Changelogs)) {
		roots = append(roots, open(changelogRoot, id))
	}
	ids := slices.Sorted(maps.Keys(n.order.Snapshots))
	for _, id := range ids {
		roots = append(roots, open(snapshotRoot, id))
	}
	all, survivor := roots, &expiringRoot{}
	if len(ids) > 0 {
		survivor = open(snapshotRoot, ids[len(ids)-1]+1)
		all = append(slices.Clone(roots), survivor)
	}
	err = par.Each(ctx, n.walker.workers, len(all), func(ctx context.Context, i int) error { return n.readRoot(ctx, all[i]) })
	return slices.DeleteFunc(roots, func(r *expiringRoot) bool {
		ordered := n.order.Snapshots
		if r.Kind == changelogRoot {
			ordered = n.order.Changelogs
		}
		return r.snapshot == nil || ordered[r.snapshot.ID] != r.digest
	}), survivor, err
}

func (n *candidateSearch) readRoot(ctx context.Context, r *expiringRoot) error {
	if err := cmp.Or(r.load(ctx), r.damage); err != nil || r.snapshot == nil {
		return err
	}
	into := []*[]paimon.ManifestMeta{&r.base, &r.delta, &r.changes}
	for i, ref := range r.snapshot.Lists() {
		metas, unknown, err := n.branch.ManifestList(ctx, ref.Name, ref.Size)
		if err := cmp.Or(ignoreMissing(err), n.walker.judgeUnknown("manifest list", unknown)); err != nil {
			return err
		}
		*into[i] = metas
	}
	return n.walker.judgeUnknown("snapshot", r.snapshot.Unknown)
}

// addMetadata is called for later roots first, since a file's first step stands.
func (n *candidateSearch) addMetadata(ctx context.Context, r *expiringRoot, before int) {
	add := func(path func(string) string, kind string, step int, names ...string) {
		for _, name := range names {
			if name != "" && n.places.plain(name) {
				n.places.metadata(ctx, formats.Candidate{Path: path(name), Key: name, Kind: kind, Step: before + step})
			}
		}
	}
	s, inManifests := r.snapshot, n.branch.ManifestPath
	for _, meta := range slices.Concat(r.base, r.delta, r.changes) {
		add(inManifests, "manifest", stepManifests, meta.FileName)
		add(inManifests, "sidecar file", stepManifests, meta.ExtraFiles...)
	}
	add(inManifests, "manifest list", stepLists, s.BaseManifestList, s.DeltaManifestList, s.ChangelogManifestList)
	add(inManifests, "index manifest", stepLists, s.IndexManifest)
	add(inManifests, "row id plan", stepLists, s.ReassignPlan())
	add(n.branch.StatisticsPath, "statistics", stepLists, s.Statistics)
	if r.Kind == tagRoot { // whose own file went first
		return
	}
	own := formats.Candidate{Path: r.path, Key: r.path, Kind: sweep.KindSnapshot, Step: before + stepRoot}
	if r.Kind == changelogRoot {
		own.Kind = sweep.KindChangelog
	}
	n.places.metadata(ctx, own)
}

// manifestOf is a manifest and the kind of file that it names.
type manifestOf struct {
	paimon.ManifestMeta
	kind string
}

// toRead returns the manifests and index manifests whose files may go. The base
// manifests that the survivor shares are most of a large table, and are left out:
// a file of theirs that dies with these roots is named again in a delta. That does not
// hold for a deleted tag, since the deltas that followed it have expired.
func toRead(roots []*expiringRoot, survivor *expiringRoot) (manifests []manifestOf, indexes []string) {
	seen := map[string]bool{"": true}
	take := func(metas []paimon.ManifestMeta, kind string) {
		for _, meta := range metas {
			if !seen[meta.FileName] {
				seen[meta.FileName], manifests = true, append(manifests, manifestOf{meta, kind})
			}
		}
	}
	take(survivor.delta, "data file")
	for _, r := range roots {
		take(r.delta, "data file")
		take(r.changes, "changelog file")
		if r.Kind == tagRoot {
			take(r.base, "data file")
		}
	}
	for _, meta := range survivor.base {
		seen[meta.FileName] = true
	}
	for _, r := range roots {
		take(r.base, "data file")
		if name := r.snapshot.IndexManifest; !seen[name] {
			seen[name], indexes = true, append(indexes, name)
		}
	}
	return manifests, indexes
}
