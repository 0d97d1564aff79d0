package watching

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"

	"github.com/lakedredge/dredge/internal/permit"
	"github.com/lakedredge/dredge/internal/saved"
	"github.com/lakedredge/dredge/internal/waits"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/internal/lanes"
	"github.com/lakedredge/dredge/transforms/internal/parts"
)

func init() {
	beam.RegisterDoFn(keyByConsumerFn)
	beam.RegisterDoFn(&advanceFn{})
}

// Advance moves the consumer of a watch past the snapshots that are done. Place
// it after the pipeline's own work, which must pass on every [Snapshot] once it
// has finished with it, in any order and any number of times. The consumer moves
// only over an unbroken run of ids, so after a restart each snapshot has been
// handled at least once.
//
// PCollection<Snapshot> ->
func Advance(s beam.Scope, env transforms.Env, done beam.PCollection) error {
	if err := parts.Check[Snapshot]("watching.Advance", env, done); err != nil {
		return err
	}
	s = s.Scope("watching.Advance")
	// State is kept by window, and a run of ids crosses windows.
	keyed := beam.ParDo(s, keyByConsumerFn, beam.WindowInto(s, window.NewGlobalWindows(), done))
	lanes.Sink(s, beam.ParDo(s, &advanceFn{Env: env, Progress: state.MakeValueState[[]byte]("progress")}, keyed))
	return nil
}

func keyByConsumerFn(s Snapshot) (string, Snapshot) {
	s.Raw = nil
	return fmt.Sprintf("%+q %+q %+q", s.Path, s.Branch, s.ConsumerID), s
}

const completedVersion = 1

// completed is the lowest id that is not done, and the higher ids that are.
type completed struct {
	Next  int64
	Early []int64
}

// begin passes over the ids before a watch's first, which it will never emit.
func (p *completed) begin(first int64) {
	p.Next = max(p.Next, first)
	p.Early = slices.DeleteFunc(p.Early, func(id int64) bool { return id < p.Next })
}

// finish reports whether Next has moved.
func (p *completed) finish(id int64) bool {
	if at, known := slices.BinarySearch(p.Early, id); id >= p.Next && !known {
		p.Early = slices.Insert(p.Early, at, id)
	}
	before := p.Next
	for len(p.Early) > 0 && p.Early[0] == p.Next {
		p.Next, p.Early = p.Next+1, p.Early[1:]
	}
	return p.Next > before
}

type advanceFn struct {
	Env      transforms.Env
	Progress state.Value[[]byte]
}

// ProcessElement may be repeated: the consumer then goes back for a moment, and
// never past a snapshot that is not done.
func (fn *advanceFn) ProcessElement(ctx context.Context, sp state.Provider, _ string, s Snapshot, _ func(int64)) error {
	p, loadErr := saved.Load[completed](sp, &fn.Progress, completedVersion)
	if loadErr != nil && !errors.Is(loadErr, saved.ErrUnreadable) {
		return loadErr
	}
	err := lanes.Work(ctx, fn.Env, func(ctx context.Context) error {
		if s.ConsumerID == "" {
			return errors.New("watching.Advance: the snapshots come from a watch with no ConsumerID")
		}
		st, err := fn.Env.OpenStore(ctx)
		if err != nil {
			return err
		}
		t := table.Open(st, s.Path).Branch(s.Branch)
		if loadErr != nil {
			slog.Warn("going on from the consumer's file; if the consumer stops moving, start a new job",
				"table", s.Path, "consumer", s.ConsumerID, "reason", loadErr)
			err = retryDuringOutage(ctx, s.Path, func() (err error) {
				if p.Next, err = t.Consumer(ctx, s.ConsumerID); errors.Is(err, store.ErrNotFound) {
					return nil
				}
				return err
			})
		}
		if p.begin(s.FirstID); err != nil || !p.finish(s.ID) {
			return err
		}
		return retryDuringOutage(ctx, s.Path, func() error { return setConsumer(ctx, t, s.ConsumerID, p.Next) })
	})
	if err != nil {
		return err
	}
	return saved.Store(sp, &fn.Progress, completedVersion, p)
}

func setConsumer(ctx context.Context, t *table.Table, id string, next int64) error {
	return permit.Act(ctx, func(ctx context.Context) error { return t.SetConsumer(ctx, id, next) })
}

// retryDuringOutage repeats a request for as long as an outage lasts.
func retryDuringOutage(ctx context.Context, path string, request func() error) error {
	for {
		err := request()
		if !permit.IsOutage(err) {
			return err
		}
		slog.Warn("storage is unavailable; waiting", "table", path, "error", err)
		if waits.Sleep(ctx, time.Second) != nil {
			return ctx.Err()
		}
	}
}
