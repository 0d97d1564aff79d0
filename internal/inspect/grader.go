package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/wayback"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
)

// maxMovedAway bounds the data files that a repair asks the operator to move.
const maxMovedAway = 200

// bareOutcomes stand in for those of files that need not be named, of which there may be millions.
var bareOutcomes = map[health.Fault]*outcome{
	health.Missing: {fault: health.Missing}, health.WrongSize: {fault: health.WrongSize},
	health.Unreadable: {fault: health.Unreadable}, health.Unreachable: {fault: health.Unreachable},
}

func faultKey(f file) uint64 {
	if f.path != "" {
		return format.FingerprintOf(f.path)
	}
	return f.fingerprint()
}

// keepFault remembers a file's fault for the grader. A changelog that may have expired
// is in doubt, but certainly missing.
func (c *checker) keepFault(l *lookup) {
	kept := bareOutcomes[l.fault]
	if l.kind == kindChangelogList {
		kept = bareOutcomes[health.Missing]
	} else if l.fault != health.Missing && (l.file.path != "" || len(c.faults) < health.MaxListedFiles) {
		kept = new(l.outcome)
	}
	c.faults[faultKey(l.file)] = kept
}

// grader is the observer of a second walk, of a damaged table. The checker hears of each
// file once. The grader settles no file that has a fault, and so hears of it from every
// root that needs it. It asks the store nothing.
type grader struct {
	*checker
	layout *paimon.Layout
	grades map[*root]*wayback.Root
	// dataLost says that the last data file was lost, so that its sidecars do not matter.
	dataLost bool
}

// findWayBack takes the visits of a finished check, whose problems are in the report.
func (c *checker) findWayBack(ctx context.Context, run string, visits []*visit) (*health.WayBack, error) {
	own := map[string]health.Fault{}
	for _, p := range c.report.Problems {
		if p.Kind == "schema" && p.Fault != health.Unreachable && (p.Fault != health.Missing || p.NeededBy.Kind == "") {
			return &health.WayBack{Obstacles: []string{fmt.Sprintf("no command mends a schema: restore or correct %q, and check again", p.Path)}}, nil
		}
		own[p.Path] = p.Fault
	}
	g := &grader{checker: c, layout: paimon.NewLayout(c.schemas()...), grades: map[*root]*wayback.Root{}}
	for _, v := range visits {
		g.grades[v.root] = &wayback.Root{Root: v.Root, Snapshot: v.snapshot, Broken: own[v.Path] == health.Unreadable}
	}
	if len(c.faults) > 0 {
		if err := newWalker(c.subject, run, g).walk(ctx, visits); err != nil {
			return nil, err
		}
	}
	branches := make([]wayback.Branch, len(c.branches))
	for i, b := range c.branches {
		branches[i] = g.describe(b, own)
	}
	return new(wayback.Find(branches)), nil
}

func (g *grader) describe(b *branch, faults map[string]health.Fault) wayback.Branch {
	schema := b.latestSchema()
	described := wayback.Branch{
		Name: b.table.BranchName(), Schema: schema, Latest: b.misleadingLatest, Consumers: b.consumers,
		NoRollback: CheckRollback(schema), NoRemoval: CheckRemoval(schema), NeedsGuard: !store.TraitsOf(b.table.Root()).AtomicRename,
	}
	kinds := map[health.RootKind]*[]wayback.Root{health.Snapshot: &described.Snapshots, health.Tag: &described.Tags, health.Changelog: &described.Changelogs}
	for _, r := range b.roots() {
		*kinds[r.Kind] = append(*kinds[r.Kind], *g.grades[r])
	}
	for _, r := range b.unread {
		switch faults[r.Path] {
		case health.Unreadable:
			*kinds[r.Kind] = append(*kinds[r.Kind], wayback.Root{Root: r.Root, Broken: true, Unparsable: []string{r.Path}})
		case health.Unreachable:
			*kinds[r.Kind] = append(*kinds[r.Kind], wayback.Root{Root: r.Root, Unreachable: r.Path})
		}
	}
	for _, roots := range kinds {
		slices.SortStableFunc(*roots, func(x, y wayback.Root) int { return cmp.Compare(x.ID, y.ID) })
	}
	for _, p := range g.report.Problems {
		if id, ok := strings.CutPrefix(p.Path, b.table.ConsumerPath("")); ok && p.Fault == health.Unreadable {
			described.UnreadableConsumers = append(described.UnreadableConsumers, id)
		}
	}
	return described
}

func (g *grader) needs(t trail, f file) bool {
	fault := g.faults[faultKey(f)]
	if f.kind == kindData {
		g.dataLost = fault != nil
	}
	if fault == nil {
		return true
	}
	grade, list := g.grades[t.root], f.name
	if fault.fault != health.Missing && fault.fault != health.Unreachable && strings.Contains(f.kind, "manifest") {
		grade.Unparsable = append(grade.Unparsable, fault.path)
	}
	if len(t.via) > 0 {
		list = t.via[0]
	}
	switch {
	case t.optional && (fault.fault == health.Missing || f.path == ""):
		return false
	case fault.fault == health.Unreachable:
		grade.Unreachable = cmp.Or(fault.path, f.name)
		return false
	case list == t.snapshot.ChangelogManifestList:
		grade.ChangesBroken = true
	case f.kind == kindData:
		g.lose(grade, f, fault)
	case f.kind != kindSidecar || f.path != "" || !g.dataLost:
		grade.Broken = true
	}
	grade.DeltaBroken = grade.DeltaBroken || list == t.snapshot.DeltaManifestList
	return false
}

func (g *grader) lose(grade *wayback.Root, f file, fault *outcome) {
	grade.LostFiles, grade.LostRows = grade.LostFiles+1, grade.LostRows+f.rows
	switch name := nameOf(f.name); {
	case fault.fault == health.Missing:
		if rest := g.inventory.from(name, 0); len(rest) > 0 && rest[0].name == name && g.layout.IsUnique(f.name) {
			grade.Misplaced = f.name
		}
	case len(grade.WrongSize) < maxMovedAway && fault.path != "":
		grade.WrongSize = append(grade.WrongSize, fault.path)
	default:
		grade.Broken = true
	}
}

func (*grader) mentions(trail, uint64)     {}
func (*grader) failed(trail, file, error)  {}
func (*grader) lacksChanges(trail, string) {}
