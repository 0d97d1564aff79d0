package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/formats"
	"github.com/lakedredge/dredge/internal/formats/paimonfmt"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/history"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
)

// Request says what to look at, and by what clock.
type Request struct {
	// Run is the run's id, and Workers bounds the requests under way.
	Run     string
	Workers int
	Table   *table.Table
	// Now is when retention is judged, and Cutoff what an orphan is older than.
	Now, Cutoff time.Time
	// DefaultCutoff says that orphan removal would also keep a stopped writer's files.
	DefaultCutoff bool
	// At, unless it is zero, confines a check to one snapshot.
	At        history.Point
	ListFiles bool
}

// open reads the schemas, and gives a format.Skip for a folder that keeps no snapshots.
func (req Request) open(ctx context.Context, strict bool) (*subject, error) {
	s := &subject{table: req.Table, workers: req.Workers, strict: strict}
	if ids, err := req.Table.SchemaIDs(ctx); err != nil {
		return nil, err
	} else if len(ids) == 0 {
		if err := paimonfmt.WhyNoSchema(ctx, req.Table); formats.StatusOf(err) == sweep.Skipped {
			return nil, err
		}
	}
	if err := s.readSchemas(ctx); err != nil {
		return nil, err
	}
	if err := paimonfmt.CheckType(s.branches[0].latestSchema()); err != nil {
		return nil, format.Skip("Paimon's manifests do not track the files of a table of its type")
	}
	return s, nil
}

func (req Request) orphanRules(s *subject) orphanRules {
	return orphanRules{root: req.Table.Root(), layout: paimon.NewLayout(s.schemas()...), cutoff: req.orphanCutoff(s)}
}

// Check fills in the report of a table. Writers and expiry may be at work meanwhile.
func Check(ctx context.Context, req Request, report *health.Report) {
	if err := check(ctx, req, report); err != nil {
		*report = health.Report{Database: report.Database, Name: report.Name, Path: report.Path, Status: health.Failed, Reason: err.Error()}
		if errors.As(err, new(format.Skip)) {
			report.Status = health.Skipped
		}
	}
}

func check(ctx context.Context, req Request, report *health.Report) error {
	s, err := req.open(ctx, true)
	if err != nil {
		return err
	}
	c := newChecker(ctx, s, report, req.ListFiles)
	var visits []*visit
	if req.At.IsZero() {
		visits, err = c.allVisits(ctx, req.Now)
	} else {
		visits, err = s.visitsAt(ctx, req.At)
	}
	if err != nil {
		return err
	}
	// The listing follows the roots, so all their files were written before it began.
	if c.inventory, err = listInventory(ctx, req, req.orphanRules(s)); err != nil {
		return err
	}
	c.prepare(visits)
	w := newWalker(s, req.Run, c)
	if err := cmp.Or(w.walk(ctx, visits), c.err, c.runLookups(ctx, slices.Concat(c.lookups.metadata, c.lookups.others))); err != nil {
		return err
	}
	if report.LeftToDredge = req.At.IsZero() && c.leftToDredge(req.Now); c.live != nil {
		c.live.describe(report, req.Now)
	}
	if req.At.IsZero() {
		if writer, found := req.stoppedWriter(s); found {
			c.stoppedWriter = c.holds.of(health.HeldByWriter, writer.User, writer.Committed)
		}
		c.checkRootless()
		c.finishShares(w.namesUnknownFiles)
	}
	slices.SortFunc(report.Files, func(a, b health.File) int { return cmp.Compare(a.Path, b.Path) })
	report.Notes = s.notes
	// Of several problems with one file, damage is kept before doubt.
	doubt := map[health.Fault]int{health.Unreachable: 1}
	report.Problems = slices.CompactFunc(slices.SortedStableFunc(slices.Values(s.problems), func(a, b health.Problem) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), doubt[a.Fault]-doubt[b.Fault])
	}), func(a, b health.Problem) bool { return a.Path == b.Path })
	if report.Status = health.StatusOf(report.Problems); report.Status == health.Damaged && req.At.IsZero() {
		report.WayBack, err = c.findWayBack(ctx, req.Run, visits)
	} else if req.At.IsZero() {
		report.Holds = c.largeHolds()
	}
	return err
}

func (c *checker) leftToDredge(now time.Time) bool {
	if c.live == nil || !compaction.WriteOnly(c.live.schema.Options) {
		return false
	}
	return !c.branches[0].otherCompactor().Active(now) && (c.live.compactable || c.live.buckets != nil && c.live.buckets.obstacle == nil)
}

// allVisits returns the visits of all roots.
func (c *checker) allVisits(ctx context.Context, now time.Time) ([]*visit, error) {
	if err := c.readRoots(ctx); err != nil {
		return nil, err
	}
	plan, err := c.branches[0].expiryPlan(now)
	if err != nil {
		c.note("expiry would refuse the table: %v", err)
	}
	c.holds.find(c.branches[0], plan, now)
	if !c.icebergUnknown {
		c.report.Gains.DueSnapshots, c.report.Gains.DueChangelogs = int64(len(plan.Snapshots)), int64(len(plan.Changelogs))
	}
	for _, b := range c.branches {
		past := slices.Concat(b.changelogs, b.snapshots)
		for _, consumer := range b.consumers {
			if len(past) > 0 && consumer.Next < past[0].ID {
				c.note("consumer %q of branch %q reads snapshot %d next, which has expired", consumer.ID, b.table.BranchName(), consumer.Next)
			}
		}
	}
	return c.visits(plan), nil
}

// visitsAt returns the visit of the chosen root. A query at that point needs no changelog.
func (s *subject) visitsAt(ctx context.Context, at history.Point) ([]*visit, error) {
	version, err := at.Find(ctx, s.table)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(s.branches, func(b *branch) bool { return b.table.BranchName() == version.Branch.BranchName() })
	if i < 0 {
		return nil, fmt.Errorf("the table has no branch %q", at.Branch)
	}
	kind := health.Snapshot
	if at.Tag != "" {
		kind = health.Tag
	}
	r := s.branches[i].newRoot(kind, version.Snapshot.ID, at.Tag)
	// A schema that this snapshot needs and lacks is found again on the way.
	s.problems = slices.DeleteFunc(s.problems, func(p health.Problem) bool {
		return !store.Within(store.Join(version.Branch.BranchRoot(), "schema"), p.Path)
	})
	r.setSnapshot(version.Snapshot)
	s.reportInvalid(r.Path, string(kind), validateSnapshot(r.snapshot))
	// Java goes by the hints unless it is given an id or a tag.
	if at.Snapshot == 0 && at.Tag == "" {
		l, err := s.list(ctx, snapshotsOf(version.Branch))
		if err != nil {
			return nil, err
		}
		s.checkSnapshotHints(version.Branch, l)
	}
	return []*visit{{root: r, part: rows, head: true}}, nil
}

// checkRootless reports a table or branch that has lost its snapshots, but not one that is new.
func (c *checker) checkRootless() {
	lost := func(b *branch, detail string) {
		dir := store.Join(b.table.BranchRoot(), "snapshot")
		if !slices.ContainsFunc(c.problems, func(p health.Problem) bool { return store.Within(dir, p.Path) }) {
			c.addProblem(health.Missing, dir, "snapshot", detail)
		}
	}
	for _, b := range c.branches {
		if len(b.snapshots) == 0 && len(b.roots()) > 0 {
			lost(b, "the branch has tags or changelogs, but no snapshot")
		}
	}
	if c.report.Roots > 0 {
		return
	}
	recent := false
	for _, f := range c.inventory {
		switch holders[f.fallback] {
		case health.Orphans:
			lost(c.branches[0], "the table has old data or manifest files, but no snapshot")
			return
		case health.RecentOrphans:
			recent = true
		}
	}
	if recent {
		c.note("it has files but no snapshot: its first commit may be under way, or it may be half copied")
	}
}
