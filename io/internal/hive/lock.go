package hive

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/lakedredge/dredge/internal/waits"
)

// Values of the metastore's enums.
const (
	lockAcquired  int32 = 1
	lockWaiting   int32 = 2
	exclusiveLock int32 = 3
	tableLevel    int32 = 2
)

const (
	// defaultTxnTimeout is Hive's: a server may remove a lock that has had no heartbeat for so long.
	defaultTxnTimeout = 300 * time.Second
	firstSleep        = 10 * time.Millisecond
	// lockCallTimeout leaves time to turn to another server before a lock lapses.
	lockCallTimeout = 20 * time.Second
	// lockRequests bounds how often a lock is asked for anew, after a lost reply or a lapse in the queue.
	lockRequests = 4
	// longWait is when the user is warned what holds the job up.
	longWait = 10 * time.Second
)

// ErrNoLock means that the metastore gives no lock, and not that someone else has it.
var ErrNoLock = errors.New("cannot take Hive's lock")

// Object is what a lock names: a table, or a branch as "table$branch_name".
type Object struct{ Database, Name string }

func (o Object) String() string { return o.Database + "." + o.Name }

// CheckLocks returns an error that wraps [ErrNoLock] if the metastore keeps no locks, as
// when its database lacks their tables.
func (c *Client) CheckLocks(ctx context.Context, o Object) error {
	if _, err := c.locksOn(ctx, o); err != nil {
		return fmt.Errorf("%w: %w", ErrNoLock, err)
	}
	return nil
}

// Hold calls work while it holds one exclusive lock on all the objects, the first of which
// must be in lower case. The context that work gets ends when half of the server's timeout
// has passed without a heartbeat, or the server no longer knows the lock.
func (c *Client) Hold(ctx context.Context, objects []Object, work func(context.Context) error) (err error) {
	l := &lock{client: c, objects: objects, agent: "dredge-" + rand.Text()}
	if l.timeout, err = c.lockTimeout(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrNoLock, err)
	}
	defer func() { err = errors.Join(err, l.release(ctx)) }()
	if err := l.acquire(ctx); err != nil {
		return err
	}
	held, end := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		end(l.keepAlive(held))
	}()
	defer func() {
		end(nil)
		<-stopped
	}()
	if err = work(held); err != nil && ctx.Err() == nil && held.Err() != nil {
		err = fmt.Errorf("%w: %w", context.Cause(held), err)
	}
	return err
}

// lockTimeout returns the shorter of the server's timeout and the one in our settings.
func (c *Client) lockTimeout(ctx context.Context) (time.Duration, error) {
	reply, err := c.call(ctx, request{method: "get_config_value", args: record{1: txnTimeoutProperty, 2: ""}, timeout: lockCallTimeout})
	if err != nil && !IsRefusal(err) {
		return 0, err
	}
	servers, _ := parseTime(txnTimeoutProperty, get[string](reply, 0)) // It need not tell.
	timeout := cmp.Or(servers, c.txnTimeout, defaultTxnTimeout)
	return min(timeout, cmp.Or(c.txnTimeout, timeout)), nil
}

// lock is one turn at holding some objects.
type lock struct {
	client  *Client
	objects []Object
	// agent is in each of our requests and no other, so that one whose reply was lost can be found.
	agent   string
	timeout time.Duration

	// id is zero while no request is known to stand.
	id int64
	// strays says that the server may have a request of ours other than id.
	strays bool
	// queued says that someone else was seen to have the lock.
	queued bool
	// confirmed is when the last call was sent that the server took for a heartbeat.
	confirmed time.Time
}

func (l *lock) usableUntil() time.Time { return l.confirmed.Add(l.timeout / 2) }

// beatEvery lets several heartbeats fail before the lock is given up.
func (l *lock) beatEvery() time.Duration { return min(l.timeout/10, 10*time.Second) }

func (l *lock) acquire(ctx context.Context) error {
	c, started, warned, requests := l.client, time.Now(), false, 0
	for sleep := firstSleep; ; sleep = min(2*sleep, c.maxSleep, l.beatEvery()) {
		if err := ctx.Err(); err != nil {
			return err
		} else if l.id == 0 {
			requests++
		}
		sent := time.Now()
		state, err := l.ask(ctx)
		l.queued = l.queued || state == lockWaiting
		switch waited := time.Since(started); {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil && (l.id != 0 || requests == lockRequests || IsRefusal(err) && !isAbsent(err)):
			return l.failure(err)
		case err == nil && state != lockAcquired && state != lockWaiting:
			return fmt.Errorf("%s denied the lock on %q; try again", c, l.objects[0])
		case state == lockAcquired && time.Since(sent) < l.timeout/4: // A slower reply may be out of date.
			l.confirmed = sent
			return nil
		case waited > c.lockWait:
			return fmt.Errorf("the lock on %q in %s was not free within %s=%s%s", l.objects[0], c, lockWaitKey, c.lockWait, l.holder(ctx))
		case waited > longWait && !warned:
			warned = true
			slog.Warn("waiting for Hive's lock"+l.holder(ctx), "table", l.objects[0].String())
		}
		_ = l.removeStrays(ctx)     // We would wait behind them. Releasing tries again, and reports.
		_ = waits.Sleep(ctx, sleep) // The next turn sees the end of ctx.
	}
}

func (l *lock) failure(err error) error {
	if l.queued {
		return fmt.Errorf("wait for the lock on %q: %w", l.objects[0], err)
	}
	return fmt.Errorf("%w: %w", ErrNoLock, err)
}

// ask returns the state of our request, which it first makes if none stands.
func (l *lock) ask(ctx context.Context) (state int32, _ error) {
	if l.id != 0 {
		reply, err := l.client.call(ctx, request{method: "check_lock", args: record{1: record{1: l.id}}, absent: 3, timeout: lockCallTimeout})
		if isAbsent(err) {
			l.id = 0
		}
		return get[int32](get[record](reply, 0), 2), err
	}
	var components []record
	for _, o := range l.objects {
		components = append(components, record{1: exclusiveLock, 2: tableLevel, 3: o.Database, 4: o.Name})
	}
	host, _ := os.Hostname() // It is only shown to people.
	// An interrupt waits for the reply, or the request could take effect after our search for it.
	reply, err := l.client.call(context.WithoutCancel(ctx), request{
		method: "lock", args: record{1: record{1: listOf(components...), 3: userName(), 4: cmp.Or(host, "unknown"), 5: l.agent}}, once: true, timeout: lockCallTimeout,
	})
	result := get[record](reply, 0)
	if l.id = get[int64](result, 1); l.id == 0 {
		l.strays = true
		return 0, cmp.Or(err, fmt.Errorf("%s gave a lock no id", l.client))
	}
	return get[int32](result, 2), nil
}

// keepAlive sends heartbeats until ctx ends, and returns early once the lock cannot be relied on.
func (l *lock) keepAlive(ctx context.Context) error {
	for {
		usable, cancel := context.WithDeadline(ctx, l.usableUntil())
		err := waits.Sleep(usable, l.beatEvery())
		sent := time.Now()
		if err == nil {
			_, err = l.client.call(usable, request{method: "heartbeat", args: record{1: record{1: l.id}}, absent: 1, timeout: min(lockCallTimeout, l.timeout/4)})
		}
		ended := usable.Err() != nil
		cancel()
		switch {
		case ctx.Err() != nil:
			return nil
		case isAbsent(err):
			return fmt.Errorf("%s has removed our lock on %q", l.client, l.objects[0])
		case ended:
			return fmt.Errorf("the lock on %q may lapse, as %s has answered no heartbeat for %s", l.objects[0], l.client, l.timeout/2)
		case err == nil:
			l.confirmed = sent
		}
	}
}

// release goes on after an interrupt: a metastore that runs no housekeeping keeps a lock for good.
func (l *lock) release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	var err error
	// A server that restarts is back within moments.
	for _, pause := range []time.Duration{0, 200 * time.Millisecond, time.Second, 3 * time.Second} {
		_ = waits.Sleep(ctx, min(pause, l.beatEvery())) // The calls see the end of ctx.
		if err = errors.Join(l.unlock(ctx, l.id), l.removeStrays(ctx)); err == nil || l.id == 0 && IsRefusal(err) {
			return nil // A server that gave no lock and shows none has none.
		}
	}
	return fmt.Errorf("a lock on %q may be left, which blocks writers until it times out or is unlocked (SHOW LOCKS has it as %s): %s", l.objects[0], l.agent, oneLine(err.Error()))
}

func (l *lock) unlock(ctx context.Context, id int64) error {
	if id == 0 {
		return nil
	}
	if _, err := l.client.call(ctx, request{method: "unlock", args: record{1: record{1: id}}, absent: 1, timeout: lockCallTimeout}); !isAbsent(err) {
		return err
	}
	return nil
}

// removeStrays leaves strays set, since a request whose reply was lost may yet arrive.
func (l *lock) removeStrays(ctx context.Context) error {
	if !l.strays {
		return nil
	}
	all, err := l.client.locksOn(ctx, l.objects[0])
	for _, other := range all {
		if other.agent == l.agent && other.id != l.id {
			err = cmp.Or(err, l.unlock(ctx, other.id))
		}
	}
	return err
}

// holder returns a clause that says who has the lock, or "".
func (l *lock) holder(ctx context.Context) string {
	all, _ := l.client.locksOn(ctx, l.objects[0]) // The message does without.
	for _, other := range all {
		if other.state == lockAcquired && other.id != l.id {
			return fmt.Sprintf("; %q holds it as lock %d, which has to be unlocked if that job was killed", other.owner, other.id)
		}
	}
	return ""
}

type shownLock struct {
	id           int64
	state        int32
	owner, agent string
}

func (c *Client) locksOn(ctx context.Context, o Object) (locks []shownLock, _ error) {
	reply, err := c.call(ctx, request{method: "show_locks", args: record{1: record{1: o.Database, 2: o.Name}}, timeout: lockCallTimeout})
	for _, r := range itemsOf[record](get[record](reply, 0), 1) {
		locks = append(locks, shownLock{get[int64](r, 1), get[int32](r, 5), get[string](r, 10) + "@" + get[string](r, 11), get[string](r, 13)})
	}
	return locks, err
}
