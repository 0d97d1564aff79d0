package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/formats"
	"github.com/lakedredge/dredge/internal/formats/paimonfmt"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
)

// explainer is the observer that gathers the chains to one file. It matches by name, as deletion does.
type explainer struct {
	health.Explanation
	*subject
	name string
	// chained holds the roots of NeededBy.
	chained map[*root]bool
	// required says that a root is not whole without the file, and outlivesExpiry that
	// a root which needs it will outlive the next expiry.
	required, outlivesExpiry bool
	// elsewhere is where the roots expect the file, if that is not at Path.
	elsewhere string
	finder    *finder
}

func (x *explainer) chain(t trail) health.Chain {
	chain := health.Chain{Root: t.Root}
	for _, name := range t.via {
		chain.Via = append(chain.Via, x.table.ManifestPath(name))
	}
	if t.share.Holder == health.HeldByConsumer {
		chain.Consumer = t.share.Name
	}
	return chain
}

func (x *explainer) needs(t trail, f file) bool {
	// Each branch has roots and schemas of the same names.
	if f.name != x.name || f.path != "" && f.path != x.Path && isBookkeeping(f.path) && !strings.Contains(f.kind, "manifest") {
		return true
	}
	if paths := x.finder.paths(f); len(paths) > 0 && !slices.Contains(paths, x.Path) {
		x.elsewhere = paths[0]
	}
	if !x.chained[t.root] {
		x.chained[t.root], x.NeededBy = true, append(x.NeededBy, x.chain(t))
	}
	x.Kind, x.required, x.outlivesExpiry = f.kind, x.required || !t.optional, x.outlivesExpiry || !t.due
	return false
}

func (x *explainer) mentions(t trail, name uint64) {
	if x.MentionedBy == nil && name == nameOf(x.name) {
		x.MentionedBy = new(x.chain(t))
	}
}

func (x *explainer) failed(t trail, f file, err error) {
	if !t.optional {
		x.addProblem(faultOf(err), f.path, f.kind, err.Error())
	}
}

func (*explainer) lacksChanges(trail, string) {}

// Explain says what becomes of the file at a canonical path. With search set, the
// path's base name is looked for throughout the table if it is not there.
func Explain(ctx context.Context, req Request, path string, search bool) (health.Explanation, error) {
	s, err := req.open(ctx, false)
	if err != nil {
		return health.Explanation{}, err
	}
	x := &explainer{subject: s, chained: map[*root]bool{}, finder: newFinder(ctx, s.table, s.schemas()), Explanation: health.Explanation{Table: s.table.Root(), Path: path, NeededBy: []health.Chain{}}}
	if _, x.name = store.Split(path); search {
		// A manifest's name for a part of a changelog file means that file.
		x.name = file{name: x.name}.physical().name
	}
	entry, err := x.locate(ctx, req, search)
	exists := err == nil
	if !exists && !errors.Is(err, store.ErrNotFound) {
		return x.Explanation, err
	}
	if err := s.readRoots(ctx); err != nil {
		return x.Explanation, err
	}
	plan, _ := s.branches[0].expiryPlan(req.Now) // nothing is due under options that expiry refuses
	if err := newWalker(s, req.Run, x).walk(ctx, s.visits(plan)); err != nil {
		return x.Explanation, err
	}
	if x.Bytes = entry.Size; len(x.NeededBy) > 0 {
		x.MentionedBy = nil
	}
	if search && !exists && x.elsewhere != "" {
		x.Path, x.elsewhere = x.elsewhere, ""
	}
	switch {
	case !exists && x.required && x.elsewhere == "":
		x.Verdict, x.Reason = health.Lost, "It is needed, and it is not there. Run check to see the extent of the damage."
	case !exists && x.iceberg.HasPath(x.Path):
		x.Verdict, x.Reason, x.NeededBy = health.Absent, "There is no such file. Paimon needs none there, but the table's Iceberg metadata still has that name.", []health.Chain{}
	case !exists:
		x.Verdict, x.Reason, x.NeededBy = health.Absent, "There is no such file, and none is needed there.", []health.Chain{}
	case len(x.NeededBy) > 0:
		x.Verdict, x.Reason = x.whyNeeded()
	case slices.ContainsFunc(plan.Consumers, func(c retention.Consumer) bool { return s.table.ConsumerPath(c.ID) == x.Path }):
		x.Verdict, x.Reason = health.Expiring, "The consumer has been idle for longer than consumer.expiration-time, so expire_snapshots would delete it."
	default:
		x.Verdict, x.Reason, err = x.whyUnneeded(ctx, req, entry)
		return x.Explanation, err
	}
	return x.Explanation, nil
}

func (x *explainer) locate(ctx context.Context, req Request, search bool) (store.Entry, error) {
	entry, err := x.table.Store().Stat(ctx, x.Path)
	if err == nil && entry.Kind == store.Dir {
		return entry, fmt.Errorf("%q is a folder; name a file, or run check", x.Path)
	} else if !search || !errors.Is(err, store.ErrNotFound) {
		return entry, err
	}
	var matches []string
	listErr := listAll(ctx, x.table.Store(), store.ListRequest{Dir: x.table.Root()}, req.Run, x.workers, func(path string, listed store.Entry) {
		if strings.HasSuffix(path, "/"+x.name) {
			matches, entry, err, x.Path = append(matches, path), listed, nil, path
		}
	})
	if slices.Sort(matches); len(matches) > 1 {
		return entry, fmt.Errorf("%d files have that name, such as %q and %q; give a path", len(matches), matches[0], matches[1])
	}
	return entry, cmp.Or(listErr, err)
}

func (x *explainer) whyNeeded() (health.Verdict, string) {
	first := x.NeededBy[0]
	switch {
	case x.elsewhere != "":
		return health.Kept, fmt.Sprintf("It has the name of %q, which %s needs, and files are matched by name.", x.elsewhere, first.Root)
	case x.Kind == "schema":
		return health.Kept, "Schemas are never deleted."
	case !x.outlivesExpiry && x.iceberg.HasPath(x.Path):
		return health.Kept, "Paimon needs it only for history that is due to expire, but " + keptForIceberg
	case !x.outlivesExpiry && !slices.ContainsFunc(x.problems, func(p health.Problem) bool { return p.Kind != health.KindHint }):
		return health.Expiring, "Only history that is due to expire needs it, so expire_snapshots would delete it."
	case first.Root.Path == x.Path:
		return health.Kept, fmt.Sprintf("It is %s, which an expiry of the main branch would not take now.", first.Root)
	}
	return health.Kept, fmt.Sprintf("It is needed by %s.", first.Root)
}

// whyUnneeded asks orphan removal's own survey and marking, so it sees their refusals.
func (x *explainer) whyUnneeded(ctx context.Context, req Request, entry store.Entry) (health.Verdict, string, error) {
	if x.iceberg.HasName(nameOf(x.name)) {
		return health.Kept, "Paimon no longer needs it, but " + keptForIceberg, nil
	}
	if !store.Within(x.table.Root(), x.Path) {
		return health.Kept, field.Text("Nothing needs it, but it lies outside the table. Only remove_orphan_files with {CleanExternalPaths} looks there, under data-file.external-paths."), nil
	}
	rules := req.orphanRules(x.subject)
	dir, name := store.Split(x.Path)
	classify, role := rules.classifier(dir)
	class := classify(name)
	x.Kind = class.Kind
	nested, err := x.inNestedTable(ctx, rules)
	switch {
	case err != nil:
		return "", "", err
	case role == sweep.Passed, role == sweep.Owned && class.Standing == sweep.Structural:
		return health.Kept, "Orphan removal leaves such files alone: schemas, hints, consumers, and whatever lies beside the table's folders.", nil
	case role != sweep.Owned || nested:
		return health.Kept, "It lies in a folder that is not this table's, which is left alone.", nil
	case x.MentionedBy != nil:
		return health.Kept, fmt.Sprintf("It is live nowhere, but a manifest of %s still names it. Orphan removal takes it once none does, unless expiry has by then.", x.MentionedBy.Root), nil
	case entry.Kind == store.Other:
		return health.Kept, "It is a symbolic link or a special file, and those are never deleted.", nil
	}
	if used, err := x.mark(ctx, req); err != nil {
		return health.Kept, fmt.Sprintf("Nothing readable needs it, but orphan removal would not clean this table: %v.", err), ctx.Err()
	} else if used {
		return health.Kept, "Metadata that is in use names it.", nil
	}
	cutoff := req.Cutoff.Format(time.RFC3339)
	switch (sweep.Policy{Cutoff: req.Cutoff}).Judge(class.Standing, entry.Modified) {
	case sweep.Orphan:
		if w, found := req.stoppedWriter(x.subject); found && formats.KeptSince(w.UncommittedSince(), entry.Modified) {
			return health.Kept, fmt.Sprintf("Nothing names it, but a checkpoint of the streaming writer %q may, which last committed at %s.", w.User, w.Committed.Format(time.RFC3339)), nil
		}
		return health.Orphaned, "Nothing names it, and it is older than " + cutoff + ", so remove_orphan_files would delete it.", nil
	case sweep.KeptYoung:
		return health.Kept, "Nothing names it, but it is not older than " + cutoff + ", so a writer may yet commit it.", nil
	case sweep.KeptUnknownAge:
		return health.Kept, "Nothing names it, but the store does not know its age.", nil
	case sweep.KeptUnrecognized:
		return health.Kept, field.Text("Nothing names it, but Paimon does not write such names there. Only remove_orphan_files with {DeleteUnrecognized} takes it."), nil
	}
	return health.Kept, "Nothing names it, but files of its kind are never deleted.", nil
}

// inNestedTable reports whether a folder above the file is the root of another table.
func (x *explainer) inNestedTable(ctx context.Context, r orphanRules) (bool, error) {
	for dir, _ := store.Split(x.Path); len(dir) > len(r.root); dir, _ = store.Split(dir) {
		for _, sign := range []string{"/schema", "/snapshot"} {
			if r.layout.Folder(dir[len(r.root)+1:]+sign) != sweep.Nested {
				continue
			}
			if entries, err := store.ListAll(ctx, x.table.Store(), store.ListRequest{Dir: dir + sign, NamesOnly: true}); err != nil || len(entries) > 0 {
				return true, err
			}
		}
	}
	return false, nil
}

func (x *explainer) mark(ctx context.Context, req Request) (bool, error) {
	asked := format.Request{Run: req.Run, Workers: req.Workers, Store: x.table.Store(), Scope: sweep.Scope{Format: paimonfmt.Name, Root: x.table.Root()}}
	rules, err := format.Of(asked.Scope)
	if err == nil {
		_, err = rules.Survey(ctx, asked)
	}
	if err != nil {
		return false, err
	}
	var used atomic.Bool
	_, err = rules.Mark(ctx, format.MarkRequest{Request: asked, Mode: sweep.Mentioned, Referable: 1}, func(fingerprints []uint64) {
		if slices.Contains(fingerprints, format.FingerprintOf(x.name)) {
			used.Store(true)
		}
	})
	return used.Load(), err
}
