package inspect

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/health"
)

// lookupsAtOnce bounds the files that wait to be looked up. In a table whose data is
// external, that is all of them.
const lookupsAtOnce = 4096

// lookup is a needed file that must be looked at by itself: the listing lacks it, has
// another size for it, or cannot show whether it is sound.
type lookup struct {
	trail
	file
	// readErr is set if it is metadata that could not be read.
	readErr error
	listed  bool
	// outcome is filled in beforehand for a listed file whose content is in doubt.
	outcome
}

// lookups is the queue of those that have yet to run.
type lookups struct {
	// metadata waits until the end, since a failure to read it may be added.
	metadata []*lookup
	byPath   map[string]*lookup
	others   []*lookup
	// seen holds the fingerprints of all the others so far.
	seen map[uint64]struct{}
}

// add queues each file once. For repeated metadata it returns the queued lookup, and for
// another repeated file one that is not queued.
func (q *lookups) add(t trail, f file) *lookup {
	l := &lookup{trail: t, file: f}
	if f.path != "" {
		if q.byPath[f.path] == nil {
			q.byPath[f.path], q.metadata = l, append(q.metadata, l)
		}
		return q.byPath[f.path]
	}
	key := f.fingerprint()
	if _, seen := q.seen[key]; !seen {
		q.seen[key], q.others = struct{}{}, append(q.others, l)
	}
	return l
}

// runLookups looks at each file, and then at whether its root is still there: a
// file that went with an expired snapshot was not lost.
func (c *checker) runLookups(ctx context.Context, batch []*lookup) error {
	err := par.Each(ctx, c.workers, len(batch), func(ctx context.Context, i int) error {
		l := batch[i]
		if l.outcome.path == "" {
			l.outcome = c.finder.lookUp(ctx, l.file)
		}
		if l.fault == "" && l.readErr != nil {
			l.fault, l.detail = faultOf(l.readErr), l.readErr.Error()
		} else if l.fault == "" && l.isFileIndex() {
			l.fault, l.detail = c.finder.checkFileIndex(ctx, l.outcome.path)
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	stays := map[*root]bool{}
	for _, l := range batch {
		if !l.listed && l.outcome.size > 0 && l.readErr == nil && c.firstCount(l) {
			c.countFile(l.visit, l.outcome.path, l.outcome.size)
		}
		if l.fault == "" {
			continue
		}
		if _, asked := stays[l.root]; !asked {
			now, err := l.read(ctx)
			stays[l.root] = !errors.Is(err, store.ErrNotFound) && (err != nil || format.Fingerprint(now.Raw) == l.content)
		}
		if stays[l.root] {
			c.reportFault(l)
		} else if l.head {
			return fmt.Errorf("%s went while it was being checked; run again", l.Root)
		} else {
			c.note("some snapshots or tags went while the table was being checked, and were passed over")
		}
	}
	return ctx.Err()
}

// firstCount is false for a file that was counted already for another part of a changelog.
func (c *checker) firstCount(l *lookup) bool {
	if l.kind != kindChangelog || !l.atLeast {
		return true
	}
	key := format.FingerprintOf(l.outcome.path)
	_, seen := c.lookups.seen[key]
	c.lookups.seen[key] = struct{}{}
	return !seen
}

func (c *checker) reportFault(l *lookup) {
	c.keepFault(l)
	if l.file.path == "" {
		// The two are counted apart, so that unreachable files cannot crowd out damage.
		listed := &c.listedDamaged
		if l.fault == health.Unreachable {
			listed = &c.listedUnreachable
		}
		// Nor can data files hide that an index file is at fault, which no rollback may pass over.
		firstIndex := l.kind == kindIndex && !c.listedIndex
		if *listed >= health.MaxListedFiles && !firstIndex {
			c.report.UnlistedProblems++
			return
		}
		*listed++
		c.listedIndex = c.listedIndex || firstIndex
	}
	c.problems = append(c.problems, health.Problem{Fault: l.fault, Path: l.outcome.path, Kind: l.kind, Detail: l.detail, NeededBy: l.Root})
}
