package inspect

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/health"
)

// checker is the observer of a check. It compares the files that roots need with the
// table's listing, and counts each for the holder of the first visit that needs it.
type checker struct {
	*subject
	report    *health.Report
	listFiles bool
	finder    *finder
	inventory inventory
	live      *liveFiles

	// shares are in the order in which they are shown.
	shares  []*health.Share
	shareOf map[health.Share]*health.Share
	holds   holds
	// stoppedWriter, if there is one, holds the orphans that are old enough but for it.
	stoppedWriter *health.Hold

	lookups lookups
	// faults has the outcome of each needed file that has one, by its faultKey.
	faults map[uint64]*outcome
	// flushLookups runs the waiting lookups other than those of metadata, and keeps any failure in err.
	flushLookups func()
	err          error

	listedDamaged, listedUnreachable int
	listedIndex                      bool
	lastPartition                    string
	notedSpelling                    bool
}

func newChecker(ctx context.Context, s *subject, report *health.Report, listFiles bool) *checker {
	c := &checker{
		subject: s, report: report, listFiles: listFiles, finder: newFinder(ctx, s.table, s.schemas()),
		faults: map[uint64]*outcome{}, shareOf: map[health.Share]*health.Share{}, lookups: lookups{byPath: map[string]*lookup{}, seen: map[uint64]struct{}{}},
	}
	c.flushLookups = func() {
		if c.err == nil {
			c.err = c.runLookups(ctx, c.lookups.others)
		}
		c.lookups.others = nil
	}
	return c
}

// prepare adds a share for each holder, so that one that holds nothing is shown too.
func (c *checker) prepare(visits []*visit) {
	roots := map[*root]bool{}
	for _, v := range visits {
		if roots[v.root] = true; v.head {
			var err error
			if c.live, err = newLiveFiles(v.branch.latestSchema()); err != nil {
				c.note("small files are not counted: %v", err)
			}
			if len(c.live.schema.PrimaryKeys) > 0 {
				if c.live.buckets, err = newLiveBuckets(v.branch, time.Now()); err != nil {
					c.note("sorted runs are not counted: %v", err)
				}
			}
			if c.live.ordered != nil && v.branch.otherCompactor().Active(time.Now()) {
				c.live.ordered, c.live.compactable = nil, false // That job would fail if dredge compacted too.
			}
			c.report.Head, c.report.HeadTime = v.Root, v.snapshot.Time()
		}
		c.share(v.share)
	}
	for _, b := range c.branches[1:] {
		c.share(health.Share{Holder: health.HeldByBranch, Name: b.table.BranchName()})
	}
	for _, consumer := range c.branches[0].consumers {
		c.share(health.Share{Holder: health.HeldByConsumer, Name: consumer.ID})
	}
	c.report.Roots = int64(len(roots))
}

func (c *checker) share(key health.Share) *health.Share {
	if c.shareOf[key] == nil {
		c.shareOf[key] = &health.Share{Holder: key.Holder, Name: key.Name}
		c.shares = append(c.shares, c.shareOf[key])
	}
	return c.shareOf[key]
}

func (c *checker) needs(t trail, f file) bool {
	paths := c.finder.paths(f)
	var found *listedFile
	path := f.external
	for _, candidate := range slices.Backward(paths) {
		if listed := c.inventory.find(candidate); listed != nil || found == nil {
			found, path = listed, candidate
		}
	}
	if found != nil && f.kind == kindData && f.external == "" && f.partition != c.lastPartition && !c.notedSpelling {
		c.checkSpelling(f, path)
	}
	if t.head && f.kind == kindData {
		partition := c.live.add(f)
		if c.listFiles {
			c.report.Files = append(c.report.Files, health.File{Path: path, Partition: partition, Bucket: f.bucket, Bytes: f.size, Rows: f.rows})
		}
	}
	if found != nil && !found.counted && f.kind != "schema" {
		found.counted = true
		c.countFile(t.visit, path, found.size)
	}
	matches := found != nil && !found.link && f.fits(found.size)
	if matches && !f.isFileIndex() || t.optional {
		return matches && !f.isFileIndex()
	}
	l := c.lookups.add(t, f)
	if l.listed = found != nil; matches {
		l.outcome.path = path
	}
	if len(c.lookups.others) >= lookupsAtOnce {
		c.flushLookups()
	}
	return true
}

// checkSpelling notes a partition folder that Java would spell otherwise. That is no
// problem, since the table is whole to the writer that made the folder.
func (c *checker) checkSpelling(f file, path string) {
	c.lastPartition = f.partition
	if dirs := c.finder.locator.BucketDirs([]byte(f.partition), f.bucket); len(dirs) > 0 && path != store.Join(dirs[0], f.name) {
		c.notedSpelling = true
		c.note("Java Paimon may not find files whose folder it spells otherwise, such as %q, which it looks for in %q", path, dirs[0])
	}
}

func (c *checker) countFile(v *visit, path string, size int64) {
	if hold := c.holds.byRoot[v.root]; hold != nil {
		hold.Count(size)
	}
	if v.due && c.iceberg.HasPath(path) {
		c.share(health.Share{Holder: health.HeldByIceberg}).Count(size)
	} else if c.share(v.share).Count(size); v.due && !c.icebergUnknown {
		c.report.Gains.Expiry.Count(size)
	}
}

func (c *checker) mentions(_ trail, name uint64) { c.inventory.mention(name) }

func (c *checker) failed(t trail, f file, err error) {
	if !t.optional || !errors.Is(err, store.ErrNotFound) {
		c.lookups.add(t, f).readErr = err
	}
}

// lacksChanges only notes the missing changelog if the root is a copy of a tag, as it
// is at the start of a branch or if the tag still exists. Otherwise it reports a doubt:
// a rollback to a tag that was then deleted looks the same as a loss.
func (c *checker) lacksChanges(t trail, path string) {
	if t.branch != c.branches[0] || slices.ContainsFunc(t.branch.tags, func(tag *root) bool { return tag.ID == t.ID }) {
		c.note("no stream can start at %s: it is a copy of a tag, and its changelog has expired", t.Root)
		return
	}
	l := c.lookups.add(t, metadata(path, kindChangelogList, 0))
	l.listed, l.outcome = true, outcome{
		path: path, fault: health.Unreachable,
		detail: "it is gone, so no stream can start here; that is a loss unless an expiry has begun on it, or it came from a tag by a rollback",
	}
}

// finishShares adds the files that no root needs, and completes the report's shares.
func (c *checker) finishShares(namesUnknownFiles bool) {
	incomplete := namesUnknownFiles || c.icebergUnknown || slices.ContainsFunc(c.problems, func(p health.Problem) bool {
		return slices.Contains([]string{"schema", "snapshot", "tag", "changelog", "manifest list", kindChangelogList, "manifest", "index manifest"}, p.Kind)
	})
	if namesUnknownFiles {
		c.note("its metadata has a field that this dredge does not know, and that seems to name a file; such files were not checked")
	}
	for _, always := range []health.Holder{health.NewestSnapshot, health.OlderSnapshots, health.Orphans, health.Unrecognized} {
		c.share(health.Share{Holder: always})
	}
	for _, f := range c.inventory {
		holder := holders[f.fallback]
		unreferenced := holder == health.Orphans || holder == health.RecentOrphans
		switch {
		case f.counted:
			continue
		case holder != health.Bookkeeping && c.iceberg.HasName(f.name):
			holder = health.HeldByIceberg
		case unreferenced && incomplete:
			holder = health.Undecided
		case f.mentioned && holder != health.Bookkeeping:
			holder = health.Superseded
		}
		c.share(health.Share{Holder: holder}).Count(f.size)
		if holder == health.RecentOrphans && f.old && c.stoppedWriter != nil {
			c.stoppedWriter.Count(f.size)
		}
	}
	slices.SortStableFunc(c.shares, func(x, y *health.Share) int { return slices.Index(holders, x.Holder) - slices.Index(holders, y.Holder) })
	for _, share := range c.shares {
		c.report.Shares = append(c.report.Shares, *share)
		c.report.Stored.Add(share.Amount)
	}
	c.report.Gains.Orphans = c.share(health.Share{Holder: health.Orphans}).Amount
}
