package formats

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/io/format"
)

// clockLife is too short for two clocks to drift apart.
const clockLife = time.Minute

// clockReading is a store's time, and the host's when the answer had come.
type clockReading struct{ store, host time.Time }

// StoreTime returns the time by the clock that stamps the files under dir. The tables of
// a bucket share a reading, to which it adds the time that has passed since. So it is
// never later than a fresh one would be.
func StoreTime(ctx context.Context, req format.Request, dir string) (time.Time, error) {
	// Without that trait, a catalog could lead each table to a server of its own.
	if req.Run == "" || !req.Store.Traits(dir).CompleteListing {
		return req.Store.Now(ctx, dir)
	}
	scheme, rest, _ := strings.Cut(dir, "://")
	bucket, _, _ := strings.Cut(rest, "/")
	shared := runstate.Get[atomic.Pointer[clockReading]](req.Run, scheme+"://"+bucket)
	if last := shared.Load(); last != nil && time.Since(last.host) < clockLife {
		return last.store.Add(time.Since(last.host)), nil
	}
	now, err := req.Store.Now(ctx, dir)
	if err == nil {
		shared.Store(&clockReading{store: now, host: time.Now()})
	}
	return now, err
}
