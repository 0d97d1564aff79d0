package orphans_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/orphans"
	"github.com/lakedredge/dredge/runners"
)

// varied is a table in which each kind of root holds files of its own.
func (s *site) varied() *paimontest.Table {
	b := s.create("t", paimontest.Spec{PartitionKeys: []string{"p"}})
	in := write{Partition: []string{"a"}, Index: true}
	b.Tag("v1", b.Append(in).ID)
	b.CreateBranch("side", "").Append(in)
	b.Overwrite(in)
	b.MergeManifests()
	b.Expire(paimontest.Expiry{Retain: 1})
	b.AbandonCommit(write{Partition: []string{"b"}})
	s.settle()
	return b
}

// survive runs a clean that meets a fault, and then one that does not.
func (s *site) survive(ctx context.Context, b *paimontest.Table, fault tweak) (orphans.Result, error) {
	want := b.Orphans()
	result, gone, err := s.try(ctx, serially, fault)
	if lost := without(gone, want); len(lost) > 0 {
		s.t.Fatalf("lost %q", lost)
	}
	if err == nil || errors.Is(err, context.Canceled) {
		s.expectSame("reported as deleted", result.Paths(), gone)
	}
	if err == nil && result.Err() == nil && len(gone) != len(want) && result.Tables[0].Status == sweep.Done && ctx.Value(lyingStore{}) == nil {
		s.t.Errorf("the run claims success, and left %q", without(want, gone))
	}
	s.expectClean(without(want, gone))
	return result, err
}

// lyingStore marks a run whose store says that a file is absent when it is not.
type lyingStore struct{}

func TestFailingEachCallLosesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		open  func(*testing.T) *site
		fault error
	}{
		"error":        {localSite, storetest.ErrInjected},
		"lost reply":   {localSite, storetest.LostReply(storetest.ErrInjected)},
		"error on GCS": {gcsSite, storetest.ErrInjected},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atEachCall(t, c.open, func(s *site, at func(storetest.Hook) tweak) {
				_, _ = s.survive(s.t.Context(), s.varied(), at(func(storetest.Call) error { return c.fault }))
			})
		})
	}
}

func TestASpuriousNotFoundLosesNothing(t *testing.T) {
	for name, open := range map[string]func(*testing.T) *site{"on a disk": localSite, "on S3": s3Site} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atEachCall(t, open, func(s *site, at func(storetest.Hook) tweak) {
				_, _ = s.survive(context.WithValue(s.t.Context(), lyingStore{}, true), s.varied(), at(func(call storetest.Call) error {
					if call.Op == storetest.ReadFile || call.Op == storetest.Stat {
						return store.ErrNotFound
					}
					return nil
				}))
			})
		})
	}
}

func TestAPassingOutageIsRetried(t *testing.T) {
	everywhere(t, func(_ *testing.T, s *site) {
		b := s.varied()
		var calls atomic.Int64
		s.expectClean(b.Orphans(), serially, s.hook(func(call storetest.Call) error {
			if call.Op != storetest.Append && calls.Add(1)%2 == 0 {
				return storetest.LostReply(store.ErrUnavailable)
			}
			return nil
		}))
	})
}

func TestInterruptingAtEachCallLosesNothing(t *testing.T) {
	for _, runner := range []string{runners.Direct, runners.Prism} {
		t.Run(runner, func(t *testing.T) {
			t.Parallel()
			atEachCall(t, localSite, func(s *site, at func(storetest.Hook) tweak) {
				ctx, interrupt := context.WithCancel(s.t.Context())
				defer interrupt()
				var deletedAfterwards atomic.Int64
				_, _ = s.survive(ctx, s.varied(), func(c *orphans.Config) {
					c.Runner.Runner = runner
					at(func(storetest.Call) error { interrupt(); return nil })(c)
					s.hook(func(call storetest.Call) error {
						if call.Op == storetest.Delete && ctx.Err() != nil {
							deletedAfterwards.Add(1)
						}
						return nil
					})(c)
				})
				// Prism takes a moment to pass an interrupt on.
				if n := deletedAfterwards.Load(); n > 0 && runner == runners.Direct {
					s.t.Errorf("%d deletes started after the interrupt", n)
				}
			})
		})
	}
}
