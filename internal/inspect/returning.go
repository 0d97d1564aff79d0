package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/model/health"
)

// CountWhole takes roots that are to be put back in one branch, from the newest down, and
// that req.Table's store already shows. It returns how many of the first are whole, and why
// the next is not. A doubt is an error. expired says which manifest lists went with them.
func CountWhole(ctx context.Context, req Request, returning []health.Root, expired func(path string) bool) (n int, why string, _ error) {
	name := req.Table.BranchName()
	req.Table = req.Table.Branch("")
	s, err := req.open(ctx, false)
	if err != nil {
		return 0, "", err
	}
	i := slices.IndexFunc(s.branches, func(b *branch) bool { return b.table.BranchName() == name })
	if i < 0 {
		return 0, "", fmt.Errorf("the table has no branch %q", name)
	}
	b, visits := s.branches[i], []*visit(nil)
	for _, named := range returning {
		r := b.newRoot(named.Kind, named.ID, "")
		snapshot, err := r.read(ctx)
		if err != nil && faultOf(err) == health.Unreachable {
			return 0, "", err
		} else if err != nil {
			why = fmt.Sprintf("the file of %s is %s", r.Root, faultOf(err))
			break
		}
		r.setSnapshot(snapshot)
		visits = append(visits, &visit{root: r, part: r.parts()})
	}
	if len(visits) == 0 {
		return 0, why, nil
	}
	// The oldest may be a copy of a tag, and have lacked its changelog before. An older
	// root in the branch takes that allowance from it.
	oldest := visits[len(visits)-1].root
	if b.snapshots, s.problems = []*root{oldest}, nil; expired(b.table.ManifestPath(oldest.snapshot.ChangelogManifestList)) {
		b.snapshots = []*root{b.newRoot(health.Snapshot, oldest.ID-1, "")}
	}
	c := newChecker(ctx, s, &health.Report{}, false)
	if c.inventory, err = listInventory(ctx, req, req.orphanRules(s)); err != nil {
		return 0, "", err
	}
	if err := cmp.Or(newWalker(s, req.Run, c).walk(ctx, visits), c.err, c.runLookups(ctx, slices.Concat(c.lookups.metadata, c.lookups.others))); err != nil {
		return 0, "", err
	}
	n = len(visits)
	for _, p := range s.problems {
		at := slices.IndexFunc(visits[:n], func(v *visit) bool { return v.Path == p.NeededBy.Path })
		switch {
		case p.Kind == kindChangelogList:
		case p.Fault == health.Unreachable:
			return 0, "", fmt.Errorf("%q could not be reached: %s", p.Path, p.Detail)
		case at >= 0:
			n, why = at, fmt.Sprintf("%s needs the %s %q, which is %s", p.NeededBy, p.Kind, p.Path, p.Fault)
		}
	}
	return n, why, nil
}
