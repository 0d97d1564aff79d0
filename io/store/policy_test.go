package store_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
)

// These tests run on synctest's clock, so their times are exact and cost nothing.

// sink stands in for a store whose deletes all succeed.
type sink struct{ store.Store }

func (sink) Delete(_ context.Context, targets []store.Target) []error {
	return make([]error, len(targets))
}

func init() {
	store.RegisterWrapper("sink", func(inner store.Store, _ string) (store.Store, error) { return sink{inner}, nil })
}

// paced describes a job with the default retry delay, whose deletes go nowhere.
func paced(t *testing.T, opsPerSecond int, hook storetest.Hook) store.Config {
	cfg := storetest.Config(t)
	cfg.OpsPerSecond, cfg.RetryDelay = opsPerSecond, 0
	cfg.Wrappers = []store.Plugin{{Name: "sink"}, storetest.Intercept(t, hook), storetest.Latency(20 * time.Millisecond)}
	return cfg
}

func batchOf(n int) []store.Target {
	var targets []store.Target
	for _, path := range numbered("/sink/%d", n) {
		targets = append(targets, store.Target{Path: path})
	}
	return targets
}

// meter counts calls in each second.
type meter struct {
	mu      sync.Mutex
	seconds map[int64]int
}

func (m *meter) add() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.seconds == nil {
		m.seconds = map[int64]int{}
	}
	m.seconds[time.Now().Unix()]++
	return m.seconds[time.Now().Unix()]
}

func TestLimitHoldsAcrossVerbsWorkersAndOpens(t *testing.T) {
	for _, workers := range []int{1, 8, 32} {
		dir := tempRoot(t)
		synctest.Test(t, func(t *testing.T) {
			var calls meter
			var total atomic.Int32
			cfg := paced(t, 3, func(call storetest.Call) error {
				total.Add(1)
				if n := calls.add(); n > 4 { // Three, and one on the boundary.
					t.Errorf("%d workers made %d calls in a second", workers, n)
				}
				if call.Seq%7 == 0 {
					return store.ErrUnavailable // Retries are paced too.
				}
				return storetest.ErrInjected
			})
			start := time.Now()
			var group sync.WaitGroup
			for range workers {
				st := storetest.Open(t, cfg)
				group.Go(func() {
					everyCall(t.Context(), st, dir)
					st.Delete(t.Context(), batchOf(20))
				})
			}
			group.Wait()
			if rate := float64(total.Load()-1) / time.Since(start).Seconds(); rate < 2.8 || rate > 3 {
				t.Errorf("%d workers made %.2f calls a second", workers, rate)
			}
		})
	}
}

func TestThrottlingLowersTheRateOfKeysUntilItPasses(t *testing.T) {
	for _, limit := range []int{0, 5000} {
		synctest.Test(t, func(t *testing.T) {
			const capacity, workers, batches = 500, 8, 25
			var keys meter
			var slowDowns atomic.Int32
			var overloaded atomic.Bool
			overloaded.Store(true)
			st := storetest.Open(t, paced(t, limit, func(storetest.Call) error {
				if overloaded.Load() && keys.add() > capacity {
					slowDowns.Add(1)
					return store.ErrThrottled
				}
				return nil
			}))
			deleteAll := func() (keysPerSecond float64) {
				start := time.Now()
				var group sync.WaitGroup
				for range workers {
					group.Go(func() {
						for range batches {
							if err := errors.Join(st.Delete(t.Context(), batchOf(200))...); err != nil {
								t.Errorf("%.200s", err)
							}
						}
					})
				}
				group.Wait()
				return workers * batches * 200 / time.Since(start).Seconds()
			}
			if rate := deleteAll(); rate < capacity/2 || slowDowns.Load() > workers*batches*200/5 {
				t.Errorf("limit %d: deleted %.0f keys a second, and was told to slow down for %d", limit, rate, slowDowns.Load())
			}
			overloaded.Store(false)
			time.Sleep(time.Minute)
			if rate := deleteAll(); rate < 4000 || limit > 0 && rate > 1.05*float64(limit) {
				t.Errorf("limit %d: after the overload, deleted %.0f keys a second", limit, rate)
			}
		})
	}
}

func TestOneContestedNameDoesNotSlowTheJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := storetest.Open(t, paced(t, 0, func(call storetest.Call) error {
			if call.Path == "/LATEST" {
				return store.ErrThrottled
			}
			return nil
		}))
		start := time.Now()
		wantIs(t, store.Remove(t.Context(), st, "/LATEST"), store.ErrThrottled)
		if waited := time.Since(start); waited < 19*time.Second || waited > 39*time.Second {
			t.Errorf("gave up after %s", waited)
		}
		start = time.Now()
		if st.Delete(t.Context(), batchOf(1000)); time.Since(start) > time.Second {
			t.Errorf("deletes then took %s", time.Since(start))
		}
	})
}

func TestOnlyPassingFailuresAreRetried(t *testing.T) {
	for failure, attempts := range map[error]int32{
		store.ErrThrottled: 10, store.ErrUnavailable: 10,
		store.ErrDenied: 1, store.ErrNotFound: 1, store.ErrExists: 1, store.ErrChanged: 1, storetest.ErrInjected: 1,
	} {
		synctest.Test(t, func(t *testing.T) {
			var calls atomic.Int32
			st := storetest.Open(t, paced(t, 0, func(storetest.Call) error {
				calls.Add(1)
				return failure
			}))
			errs := everyCall(t.Context(), st, "/sink")
			for _, err := range errs {
				wantIs(t, err, failure)
			}
			if calls.Load() != attempts*int32(len(errs)) {
				t.Errorf("%v: %d calls made %d attempts", failure, len(errs), calls.Load())
			}
		})
	}
}

func TestNoAttemptFollowsCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	f := open(t, backends["local"], func(call storetest.Call) error {
		if cancel(); call.Seq > 0 {
			t.Errorf("%+v came after the cancellation", call)
		}
		return store.ErrUnavailable
	})
	err := f.st.WriteFile(ctx, f.path("file"), nil, store.IfAbsent)
	wantIs(t, err, context.Canceled)
	wantIs(t, err, store.ErrUnavailable)
	everyCall(ctx, f.st, f.root)
}

func TestWriteThatMayHaveLandedStaysInDoubt(t *testing.T) {
	for _, later := range []error{store.ErrDenied, store.ErrThrottled, storetest.ErrInjected} {
		f := open(t, backends["local"], func(call storetest.Call) error {
			if call.Seq == 0 {
				return storetest.LostReply(store.ErrUnavailable)
			}
			return later
		})
		err := f.st.WriteFile(t.Context(), f.path("snapshot-1"), []byte("ours"), store.IfAbsent)
		wantIs(t, err, later)
		wantIs(t, err, store.ErrUnavailable)
		fixture{t, store.Local(), f.root}.wantContent("snapshot-1", "ours")
	}
}

func TestAppendInDoubtIsNotRepeated(t *testing.T) {
	f := open(t, backends["local"], storetest.FailAt(1, storetest.LostReply(store.ErrUnavailable)))
	f.write("log", "")
	wantIs(t, f.st.Append(t.Context(), f.path("log"), []byte("line")), store.ErrUnavailable)
	f.wantContent("log", "line")
}

func TestOurDeadlineIsAPassingFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := store.UnderDeadline(t.Context(), time.Minute, func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		})
		if wantIs(t, err, store.ErrUnavailable); errors.Is(err, context.DeadlineExceeded) {
			t.Error("it reads as the caller's own deadline")
		}
	})
}

func TestMoveNeverLosesTheFile(t *testing.T) {
	for name, start := range backends {
		for _, fault := range []error{storetest.ErrInjected, storetest.LostReply(storetest.ErrInjected)} {
			t.Run(name, func(t *testing.T) {
				f := open(t, start)
				for seq, interrupted := 0, true; interrupted; seq++ {
					f.put("file")
					from := f.target("file")
					interrupted = store.Move(t.Context(), storetest.Wrap(f.st, storetest.FailAt(seq, fault)), from, f.path("trash")) != nil
					if err := store.Move(t.Context(), f.st, from, f.path("trash")); !errors.Is(err, store.ErrNotFound) {
						check(t, err)
					}
					f.wantAbsent("file")
					f.wantContent("trash", "file")
					check(t, f.delete(f.target("trash")))
				}
			})
		}
	}
}

func TestOpenRefusesABadConfig(t *testing.T) {
	wantFailure(t, errorOf(store.Open(t.Context(), store.Config{Wrappers: []store.Plugin{{Name: "unheard-of"}}})), "unheard-of")
	wantFailure(t, errorOf(store.Open(t.Context(), store.Config{OpsPerSecond: -1})), "negative")
	st := storetest.Open(t, store.Config{})
	for _, path := range []string{"relative", "abfs://host/file", "gs:///file"} {
		for _, err := range everyCall(t.Context(), st, path) {
			wantFailure(t, err, path)
		}
	}
}

// This one runs on the real clock, where a goroutine can be held up between reading
// the time and taking its permit. That only makes it easier to meet.
func TestLimitHoldsWhenCallersAreHeldUp(t *testing.T) {
	const limit, workers, each = 200_000, 64, 1500
	cfg := storetest.Config(t)
	cfg.OpsPerSecond, cfg.Wrappers = limit, []store.Plugin{{Name: "sink"}}
	start, batch := time.Now(), batchOf(each)
	st := storetest.Open(t, cfg)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(workers))
	var group sync.WaitGroup
	for range workers {
		group.Go(func() { st.Delete(t.Context(), batch) })
	}
	group.Wait()
	if allowed := time.Since(start).Seconds()*limit + limit/10; workers*each > allowed {
		t.Errorf("%d files were deleted when %.0f were allowed", workers*each, allowed)
	}
}
