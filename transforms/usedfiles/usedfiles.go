// Package usedfiles collects the files that scopes still need.
//
// A scope's references are read only after its listing has ended, so a file that
// is committed in between is seen as used. A scope whose references cannot all
// be read is refused, and the others go on.
package usedfiles

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/internal/flow"
	"github.com/lakedredge/dredge/transforms/internal/format"
	"github.com/lakedredge/dredge/transforms/internal/lanes"
	"github.com/lakedredge/dredge/transforms/internal/wire"
	"github.com/lakedredge/dredge/transforms/listing"
)

func init() {
	beam.RegisterDoFn(&markFn{})
}

// Used is the used files of some scopes, with a seal for each scope whose set
// is complete. It is opaque: pass it to antijoin.Find.
type Used = flow.Used

// Params configure Collect. The zero value suits orphan removal.
type Params struct {
	// Mode says which files count as used. The default keeps the most.
	Mode sweep.Mode
}

// Collect reads the references of each scope that was listed.
//
// In: a listing.Listing. Out: a [Used].
func Collect(s beam.Scope, listed listing.Listing, params Params) (Used, error) {
	in, ok := flow.OpenListing(listed)
	if !ok {
		return Used{}, errors.New("usedfiles.Collect: the listing does not come from listing.List")
	}
	if params.Mode != sweep.Mentioned && params.Mode != sweep.Live {
		return Used{}, fmt.Errorf("usedfiles.Collect: unknown mode %d", params.Mode)
	}
	s = s.Scope("usedfiles.Collect")
	blocks, seals := beam.ParDo2(s, &markFn{Env: in.Env, Mode: params.Mode}, beam.GroupByKey(s, in.Receipts))
	return flow.NewUsed(flow.UsedParts{After: listed, Blocks: blocks, Seals: seals}), nil
}

type markFn struct {
	Env  transforms.Env
	Mode sweep.Mode
}

func (fn *markFn) ProcessElement(ctx context.Context, lane int, next func(*flow.Receipt) bool, emitBlock func(string, flow.Block), emitSeal func(int, flow.Seal)) error {
	st, err := lanes.OpenStore(ctx, fn.Env)
	if err != nil {
		return err
	}
	spill := wire.NewSpill(fn.Env.ScratchDir)
	defer spill.Close()
	return lanes.Each(ctx, fn.Env, fn.Env.Workers(), next, func(ctx context.Context, receipt flow.Receipt, post lanes.Post) (err error) {
		seal := flow.Seal{Receipt: receipt, Marking: rand.Text()[:16], Mode: fn.Mode}
		if !receipt.Stopped() {
			used := flow.NewSharder(receipt.Listing, seal.Marking, len(receipt.Blocks), spill, func(key string, block flow.Block) {
				post(func() { emitBlock(key, block) })
			})
			req := format.Request{Env: fn.Env, Store: st, Scope: receipt.Scope}
			if seal.Marked, err = mark(ctx, format.MarkRequest{Request: req, Mode: fn.Mode, Referable: receipt.Referable}, used); err != nil {
				seal.Receipt.Stop(err)
			} else if seal.Blocks, err = used.Close(); err != nil {
				return err
			}
		}
		if ctx.Err() == nil {
			post(func() { emitSeal(lane, seal) })
		}
		return nil
	})
}

func mark(ctx context.Context, req format.MarkRequest, used *flow.Sharder) (format.Marked, error) {
	rules, err := format.Of(req.Scope)
	if err != nil {
		return format.Marked{}, err
	}
	return rules.Mark(ctx, req, used.AddFingerprints)
}
