// Package listing lists the files of scopes.
//
// A folder that cannot be listed is never taken for empty: it is reported, and
// the rest goes on. Folders that a scope's format does not own are left alone,
// and symbolic links are not followed.
package listing

import (
	"context"
	"crypto/rand"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/internal/formats"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/internal/flow"
	"github.com/lakedredge/dredge/transforms/internal/lanes"
)

func init() {
	beam.RegisterDoFn(&laneFn{})
	beam.RegisterDoFn(&listFn{})
}

// Listing is the listed files of some scopes. It is opaque: pass it to
// usedfiles.Collect and antijoin.Find, or read it with [Files].
type Listing = flow.Listing

// List lists each scope once, however often it occurs. On a cluster, a large scope
// is cut into ranges of names or sets of folders, which its workers share.
//
// In: a bounded PCollection<sweep.Scope>, as package scopes makes.
// Out: a [Listing].
func List(s beam.Scope, env transforms.Env, scopes beam.PCollection) (Listing, error) {
	if err := env.Validate(); err != nil {
		return Listing{}, fmt.Errorf("listing.List: %w", err)
	}
	if !scopes.IsValid() || scopes.Type().Type() != reflect.TypeFor[sweep.Scope]() {
		return Listing{}, fmt.Errorf("listing.List: want a PCollection of sweep.Scope, got %v", scopes)
	}
	s = s.Scope("listing.List")
	byLane := beam.GroupByKey(s, beam.ParDo(s, &laneFn{Env: env}, scopes))
	firstBlocks, ranges, surveyed := beam.ParDo3(s, &listFn{Env: env}, byLane)
	moreBlocks, listed := beam.ParDo2(s, &listRangesFn{Env: env}, lanes.Distribute[listRange](s, env, ranges))
	blocks, listings := beam.Flatten(s, firstBlocks, moreBlocks), beam.ParDo(s, mergeFn, beam.CoGroupByKey(s, surveyed, listed))
	return flow.NewListing(flow.ListingParts{Env: env, Blocks: blocks, Done: listings}), nil
}

type laneFn struct{ Env transforms.Env }

func (fn *laneFn) ProcessElement(scope sweep.Scope) (int, sweep.Scope) {
	return lanes.Of(fn.Env, scope.Root), scope
}

// listFn lists the scopes of a lane, but for the ranges that it leaves to others.
type listFn struct{ Env transforms.Env }

func (fn *listFn) ProcessElement(ctx context.Context, lane int, next func(*sweep.Scope) bool,
	emitBlock func(string, flow.Block), emitRange func(listRange), emitDone func(int, flow.ListingDone),
) error {
	scopes := lanes.Collect(next)
	slices.SortStableFunc(scopes, func(a, b sweep.Scope) int { return strings.Compare(a.Root, b.Root) })
	scopes = slices.CompactFunc(scopes, func(a, b sweep.Scope) bool { return a.Root == b.Root })
	return flow.Each(ctx, fn.Env, lanes.Values(scopes), emitBlock, func(ctx context.Context, scope sweep.Scope, p flow.Packer) error {
		done := flow.ListingDone{Listing: rand.Text()[:16], Scope: scope, Report: sweep.Report{Name: scope.Name, Path: scope.Root}}
		found := &collector{run: fn.Env.Run, packer: p, done: &done}
		ranges, err := listScope(ctx, flow.Request(fn.Env, p.Store, scope), fn.Env.Spread, found)
		if done.Ranges = len(ranges); err != nil {
			done.Stop(err)
		} else if len(ranges) > 0 {
			found.useManyShards()
		}
		if err := found.close(); err != nil || ctx.Err() != nil {
			return err
		}
		p.Post(func() {
			for n, r := range ranges {
				r.Listing, r.Scope, r.N = done.Listing, scope, n
				emitRange(r)
			}
			emitDone(lane, done)
		})
		return nil
	})
}

// listScope returns the ranges that it has not listed.
func listScope(ctx context.Context, req format.Request, spread int, found *collector) (ranges []listRange, _ error) {
	if canonical, err := store.Canonical(req.Scope.Root); err != nil || canonical != req.Scope.Root {
		return nil, fmt.Errorf("the root %q is not a canonical path; see store.Canonical", req.Scope.Root)
	}
	rules, err := format.Of(req.Scope)
	if err != nil {
		return nil, err
	}
	if expirer, ok := rules.(formats.Expirer); ok {
		return nil, listCandidates(ctx, expirer, req, found)
	}
	survey, err := rules.Survey(ctx, req)
	if err != nil {
		return nil, err
	}
	found.note(survey.Notes...)
	found.done.OnlyOldFolders = survey.OnlyOldFolders
	for _, area := range survey.Areas {
		now, err := formats.StoreTime(ctx, req, area.Root)
		if err != nil {
			return nil, err
		}
		if earliest := &found.done.StoreTime; earliest.IsZero() || now.Before(*earliest) {
			*earliest = now
		}
		w := newWalk(req, area, found)
		switch {
		case spread > 1:
			ranges = append(ranges, w.survey(ctx, spread)...)
		case req.Store.Traits(area.Root).Directories:
			w.directories(ctx, []folder{w.root()})
		default:
			w.flat(ctx, nameRange{}, firstSplitPages, w.split)
		}
		w.running.Wait()
	}
	return ranges, nil
}
