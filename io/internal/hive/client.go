// Package hive is a client of the Hive Metastore, for the little that Paimon's Hive catalog
// keeps there: tables and their locations, partitions, and the lock of a commit.
package hive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/lakedredge/dredge/io/internal/kerberos"
	"github.com/lakedredge/dredge/io/store"
)

// Client asks one of a metastore's servers, and turns to the next when that fails. It is
// for one goroutine at a time.
type Client struct {
	options
	// login is nil without Kerberos.
	login *kerberos.Login
	// conn is nil until it is needed, and after a failure. next is the address to try first.
	conn *conn
	next int
}

// answered holds, for each metastore, the index of the server that last did. Otherwise
// every commit would first wait for one that is down.
var answered sync.Map

// Open connects to a metastore. It reads st only for a site file that is kept there.
func Open(ctx context.Context, settings map[string]string, st store.Store) (*Client, error) {
	settings, err := resolve(ctx, settings, st)
	if err != nil {
		return nil, err
	}
	c := &Client{}
	if c.options, err = readOptions(settings); err != nil {
		return nil, err
	}
	if c.principal != "" {
		if c.login, err = loginFor(settings); err != nil {
			return nil, err
		}
	}
	if last, known := answered.Load(c.String()); known {
		c.next = last.(int)
	}
	if err := c.connect(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Client) String() string { return "the Hive metastore at " + strings.Join(c.addresses, ",") }

// Close ends the connection. A later call makes another.
func (c *Client) Close() {
	if c.conn != nil {
		_ = c.conn.socket.Close() // Nothing is left to send.
		c.conn = nil
	}
}

func (c *Client) connect(ctx context.Context) (err error) {
	for tried := 0; c.conn == nil && tried < len(c.addresses) && ctx.Err() == nil; tried++ {
		var failure error
		if c.conn, failure = c.dial(ctx, c.addresses[c.next]); failure != nil {
			c.next = (c.next + 1) % len(c.addresses)
			// A server that answered says more than one that is down.
			if err == nil || errors.As(err, new(noAnswer)) {
				err = failure
			}
		}
	}
	if c.conn != nil {
		answered.Store(c.String(), c.next)
		return nil
	}
	// The cause is flattened, so that it cannot pass for an error of a table's store.
	return cmp.Or(ctx.Err(), fmt.Errorf("cannot reach %s: %s", c, oneLine(fmt.Sprint(err))))
}

// request is one call of the metastore's API.
type request struct {
	method string
	args   record
	// result is the shape of what it returns.
	result shape
	// absent is the field of the exception which says that the object does not exist.
	absent int16
	// once is set if a repeat could do harm.
	once bool
	// timeout, if it is set, shortens the client's.
	timeout time.Duration
}

// exception is a server's refusal, after which the connection is still sound.
type exception struct {
	message               string
	absent, unknownMethod bool
}

func (e *exception) Error() string { return oneLine(e.message) }

func isAbsent(err error) bool {
	e, ok := errors.AsType[*exception](err)
	return ok && e.absent
}

// IsRefusal reports whether a server answered with an error, as for want of a permission.
func IsRefusal(err error) bool { return errors.As(err, new(*exception)) }

// oneLine cuts the stack off a server's message.
func oneLine(message string) string {
	line, _, _ := strings.Cut(store.Redact(message), "\n")
	return fmt.Sprintf("%.400s", strings.Map(func(r rune) rune { return max(r, ' ') }, strings.TrimSpace(line)))
}

// call returns the reply, whose field 0 is the result. After a failure on the way, it tries
// each server once more.
func (c *Client) call(ctx context.Context, r request) (record, error) {
	r.timeout = min(cmp.Or(r.timeout, c.callTimeout), c.callTimeout)
	for tried := 0; ; tried++ {
		if err := c.connect(ctx); err != nil {
			return nil, err
		}
		reply, err := c.conn.exchange(ctx, r)
		if err == nil {
			return reply, nil
		} else if IsRefusal(err) {
			return nil, fmt.Errorf("%s refused %s: %w", c, r.method, err)
		}
		c.Close()
		if c.next = (c.next + 1) % len(c.addresses); ctx.Err() != nil {
			return nil, ctx.Err()
		} else if r.once || tried == len(c.addresses) {
			return nil, fmt.Errorf("%s did not answer %s: %s; check its log, and try again", c, r.method, oneLine(err.Error()))
		}
	}
}
