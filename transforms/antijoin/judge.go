package antijoin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/internal/formats"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/io/plan"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/internal/flow"
	"github.com/lakedredge/dredge/transforms/internal/lanes"
	"github.com/lakedredge/dredge/transforms/internal/wire"
)

func init() {
	beam.RegisterDoFn(&judgeFn{})
}

// judgeFn gives each unreferenced file its fate. A large scope is judged in many lanes.
type judgeFn struct {
	Env                transforms.Env
	CutoffMicros       int64
	DeleteUnrecognized bool
	Only               plan.Ref

	saved savedPlan
}

func (fn *judgeFn) ProcessElement(ctx context.Context, lane int, facts func(*scopeFacts) bool, batches func(*flow.Batch) bool,
	emitBatch func(int, flow.Batch), emitTally func(int, tally),
) error {
	scopes := map[string]*judgedScope{}
	for _, f := range lanes.Collect(facts) {
		scopes[f.Listing] = newJudgedScope(f, lane)
	}
	if len(scopes) == 0 {
		return nil
	}
	st, err := lanes.OpenStore(ctx, fn.Env)
	if err != nil {
		return err
	}
	j := judge{
		store: st, workers: fn.Env.Workers(),
		policy: sweep.Policy{Cutoff: time.UnixMicro(fn.CutoffMicros), DeleteUnrecognized: fn.DeleteUnrecognized},
	}
	if j.only, err = fn.saved.load(ctx, fn.Env, fn.Only); err != nil {
		runstate.Fail(fn.Env.Run, err)
		return err
	}
	spill := wire.NewSpill(fn.Env.ScratchDir)
	defer spill.Close()
	err = lanes.Each(ctx, fn.Env, fn.Env.Workers(), batches, func(ctx context.Context, batch flow.Batch, post lanes.Post) error {
		c := scopes[batch.Listing]
		if c == nil {
			return nil
		} else if _, repeated := c.claimed.LoadOrStore(batch.ID, true); repeated {
			return nil
		}
		slice := c.Slices.nth(batch.Turn)
		judged, orphans, err := j.judgeBatch(ctx, c, slice, batch.Payload)
		if err == nil {
			batch.Payload, err = spill.Put(judged)
		}
		if err == nil {
			progress.Add(ctx, fn.Env.Run, progress.Planned, orphans)
			post(func() { emitBatch(slice, batch) })
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, c := range scopes {
		c.tally.Notes = c.notes.List()
		emitTally(c.Lane, c.tally)
	}
	return nil
}

type judge struct {
	store   store.Store
	workers int
	policy  sweep.Policy
	// only is nil unless the run is held to a saved plan.
	only *plan.Set
}

// judgeBatch returns the records packed again, in order, with their fates.
func (j *judge) judgeBatch(ctx context.Context, c *judgedScope, slice int, payload wire.Payload) (judged []byte, orphans int64, err error) {
	records, err := flow.Unpack(payload)
	if err == nil {
		err = j.describeByListing(ctx, c, records)
	}
	if err != nil {
		return nil, 0, err
	}
	err = par.Spans(ctx, j.workers, records, func(ctx context.Context, span []flow.Record) error {
		for i := 0; i < len(span) && ctx.Err() == nil; i++ {
			if err := j.decide(ctx, c, &span[i]); err != nil {
				c.statFailed(err)
			}
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, 0, err
	}
	judged = make([]byte, 0, 2*payload.Len())
	for i := range records {
		judged = records[i].AppendTo(judged)
	}
	return judged, c.count(slice, records), nil
}

// decide sets a record's fate, or leaves it empty if the record no longer matters.
func (j *judge) decide(ctx context.Context, c *judgedScope, r *flow.Record) error {
	path := r.File(c.Root).Path
	if r.Fate == sweep.SparedReferenced || c.excluded.Holds(path) {
		return nil
	}
	if !r.Detailed {
		entry, err := j.store.Stat(ctx, path)
		if errors.Is(err, store.ErrNotFound) {
			return nil
		} else if err != nil {
			return fmt.Errorf("kept, since it could not be looked at: %w", err)
		}
		if r.Describe(entry); r.IsDir != (entry.Kind == store.Dir) || entry.Kind == store.Other {
			r.Standing = sweep.Protected
		}
	}
	if j.only != nil && !r.IsDir && !j.only.Has(r.File(c.Root)) {
		r.Fate = sweep.SparedChanged
	} else if c.Expiring && r.Standing == sweep.Recognized {
		r.Fate = sweep.Orphan
	} else if r.Fate = j.policy.Judge(r.Standing, r.Modified); r.Fate == sweep.Orphan && r.OnKeepList {
		r.Fate = sweep.KeptByRequest
	} else if r.Fate == sweep.Orphan && formats.KeptSince(c.KeepSince, r.Modified) {
		r.Fate = sweep.KeptYoung
		c.keptSince(r)
	}
	return nil
}
