package hdfs

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lakedredge/dredge/internal/waits"
)

const (
	// writePatience is how long a call waits for a failover in the middle of a file, which
	// its caller could not write again.
	writePatience = time.Minute
	// factsLast is how long the name node's defaults and its key for data transfer are kept.
	factsLast = 5 * time.Minute
)

// Cluster is one file system, served by one of its name nodes. Paths are absolute, with
// no scheme. It is safe for concurrent use.
type Cluster struct {
	client *Client
	nodes  []*nameNode
	active atomic.Int32 // The node that answered last.
	// With the id of a call, clientID lets a name node recognise a change that it, or the
	// node that it took over from, has made already. It then repeats its reply.
	clientID []byte
	calls    atomic.Uint32
	// secure is set if the configuration or a name node has asked for Kerberos, and
	// secured once that has been used.
	secure, secured atomic.Bool
	renewedAt       atomic.Int64
	// isOld is set for Hadoop 2, which has no getLocatedFileInfo.
	isOld atomic.Bool

	clock     clock
	deadNodes sync.Map // A data node's address to its deadNode.

	factsLock *semaphore.Weighted
	facts     map[string]fact // By method.
}

type fact struct {
	body []byte
	at   time.Time
}

type nameNode struct {
	address string
	conn    atomic.Pointer[conn]

	dialing  *semaphore.Weighted // A mutex that a caller can stop waiting for.
	err      error
	failedAt time.Time
}

func newCluster(client *Client, addresses []string) *Cluster {
	c := &Cluster{client: client, clientID: make([]byte, 16), factsLock: semaphore.NewWeighted(1), facts: map[string]fact{}}
	_, _ = rand.Read(c.clientID) // It never fails.
	c.secure.Store(client.kerberos)
	for _, address := range addresses {
		c.nodes = append(c.nodes, &nameNode{address: address, dialing: semaphore.NewWeighted(1)})
	}
	return c
}

// ask makes a call, and leaves waiting out a failure to its caller.
func (c *Cluster) ask(ctx context.Context, method string, request encoded) (message, error) {
	body, err := c.call(ctx, method, request, 0)
	if err != nil {
		return nil, err
	}
	return decode(body)
}

// call sends a request to each name node in turn, until one is active. After a lost reply
// it goes round once more, and after any failure that may pass, for as long as its patience
// lasts. The call keeps its id throughout, so it takes effect at most once.
func (c *Cluster) call(ctx context.Context, method string, request encoded, patience time.Duration) ([]byte, error) {
	c.stayLoggedIn(ctx)
	sent := pending{id: int32(c.calls.Add(1) & math.MaxInt32), method: method, request: request}
	for start, round := time.Now(), 0; ; round++ {
		body, err := c.round(ctx, &sent)
		switch passing := errors.Is(err, ErrUnavailable) || errors.Is(err, ErrBusy); {
		case err != nil && ctx.Err() != nil:
			return nil, ctx.Err()
		case passing && round == 0 && sent.lost:
		case passing && time.Since(start) < patience:
			if err := waits.Sleep(ctx, backOff(round)); err != nil {
				return nil, err
			}
		default:
			return body, err
		}
	}
}

func backOff(round int) time.Duration { return min(2*time.Millisecond<<min(round, 10), time.Second) }

// pending is a call that has had no answer yet.
type pending struct {
	id, retries int32
	method      string
	request     encoded
	lost        bool // It may have reached a name node.
}

func (c *Cluster) round(ctx context.Context, p *pending) ([]byte, error) {
	var reasons []string
	var kind error
	first := int(c.active.Load())
	for i := range c.nodes {
		at := (first + i) % len(c.nodes)
		body, err := c.send(ctx, c.nodes[at], p)
		f, failed := errors.AsType[*failure](err)
		if !failed || !f.nextNode {
			if err == nil || failed && f.exception != "" {
				c.active.Store(int32(at))
			}
			return body, err
		}
		if p.lost, reasons = p.lost || f.lost, append(reasons, f.text); f.kind != nil {
			kind = f.kind
		}
	}
	if len(c.nodes) > 1 {
		return nil, failf(kind, "no name node is active: %s", strings.Join(reasons, "; "))
	}
	return nil, failf(kind, "%s: give the active name node's RPC address, or for a name service %s", reasons[0], giveConf)
}

func (c *Cluster) send(ctx context.Context, node *nameNode, p *pending) ([]byte, error) {
	for {
		conn, err := c.connect(ctx, node)
		if err != nil {
			return nil, err
		}
		body, err := conn.call(ctx, p.id, p.retries, p.method, p.request)
		p.retries++
		if conn.sasl || err == nil || !strings.HasPrefix(err.Error(), "SIMPLE authentication is not enabled") {
			return body, err
		}
		c.secure.Store(true)
	}
}

func (c *Cluster) connect(ctx context.Context, node *nameNode) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	} else if conn := node.conn.Load(); conn != nil && conn.isOpen() {
		return conn, nil
	}
	asked := time.Now()
	if err := node.dialing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer node.dialing.Release(1)
	if conn := node.conn.Load(); conn != nil && conn.isOpen() {
		return conn, nil
	} else if node.failedAt.After(asked) {
		return nil, node.err // Otherwise each caller in the queue would wait for a dead host in turn.
	}
	var login func(context.Context, *conn) (bool, error)
	if c.secure.Load() {
		login = func(ctx context.Context, conn *conn) (secured bool, err error) {
			if secured, err = c.client.logIn(ctx, conn); err == nil {
				c.secured.Store(secured)
			}
			return secured, err
		}
	}
	conn, err := dial(ctx, node.address, c.clientID, c.client.user, login)
	if err == nil {
		node.conn.Store(conn)
	} else if ctx.Err() == nil {
		node.err, node.failedAt = err, time.Now()
	}
	return conn, err
}

// stayLoggedIn renews the ticket while a connection is busy. The connection outlives its
// ticket, but the next one will need another.
func (c *Cluster) stayLoggedIn(ctx context.Context) {
	if now, last := time.Now().Unix(), c.renewedAt.Load(); c.secured.Load() && now-last >= 60 && c.renewedAt.CompareAndSwap(last, now) {
		if login, err := c.client.login(); err == nil {
			_, _ = login.Client(ctx) // The next connection reports a failure.
		}
	}
}

// fact returns the reply to a call with no arguments, which seldom changes.
func (c *Cluster) fact(ctx context.Context, method string, patience time.Duration) ([]byte, error) {
	if err := c.factsLock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.factsLock.Release(1)
	if known, ok := c.facts[method]; ok && time.Since(known.at) < factsLast {
		return known.body, nil
	}
	body, err := c.call(ctx, method, nil, patience)
	if err == nil {
		c.facts[method] = fact{body, time.Now()}
	}
	return body, err
}
