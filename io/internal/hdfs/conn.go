package hdfs

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	protocolName = "org.apache.hadoop.hdfs.protocol.ClientProtocol"

	// Calls with these ids set up a connection.
	contextCallID = -3
	saslCallID    = -33

	// The status of a reply.
	statusSuccess = 0
	statusError   = 1

	dialTimeout = 10 * time.Second
	// replyTimeout is how long a node may stay silent. A name node's pause can take many seconds.
	replyTimeout = time.Minute
	idleTimeout  = 30 * time.Second
)

// conn is a connection to a name node, which carries many calls at once.
type conn struct {
	address  string
	clientID []byte
	socket   net.Conn
	sasl     bool // Whether it began with a login.
	// in and out are the socket, or SASL's wrapping of it.
	in  io.Reader
	out io.Writer

	sending sync.Mutex
	idle    *time.Timer

	mu      sync.Mutex
	waiting map[int32]chan<- reply
	closed  chan struct{}
	err     *failure // Set before closed is.
}

type reply struct {
	body []byte
	err  error
}

// dial connects and logs in. A login of nil means as the user, without Kerberos.
func dial(ctx context.Context, address string, clientID []byte, user string, login func(context.Context, *conn) (secured bool, _ error)) (*conn, error) {
	socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, unreachable(address, err)
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	c := &conn{
		address: address, clientID: clientID, socket: socket, sasl: login != nil, in: bufio.NewReaderSize(socket, 64<<10), out: socket,
		waiting: map[int32]chan<- reply{}, closed: make(chan struct{}),
	}
	if err := c.greet(ctx, user, login); err != nil {
		_ = socket.Close()
		if _, explained := errors.AsType[*failure](err); !explained {
			err = unreachable(address, err)
		}
		return nil, err
	}
	c.idle = time.AfterFunc(idleTimeout, c.closeIfIdle)
	go c.receive()
	return c, nil
}

func (c *conn) greet(ctx context.Context, user string, login func(context.Context, *conn) (bool, error)) (err error) {
	const version, sasl = 9, 0xdf
	greeting, secured := []byte{'h', 'r', 'p', 'c', version, 0, 0}, false
	if login != nil {
		greeting[6] = sasl
	}
	_ = c.socket.SetDeadline(time.Now().Add(replyTimeout)) // If it fails, so does the write.
	if _, err = c.out.Write(greeting); err == nil && login != nil {
		secured, err = login(ctx, c)
	}
	if err != nil {
		return err
	}
	who := encoded{}.text(3, protocolName)
	if !secured && user == "" {
		return failf(nil, "this process has no user name: set %s or HADOOP_USER_NAME", OptionUser)
	} else if !secured {
		who = who.bytes(2, encoded{}.text(1, user))
	}
	if _, err := c.out.Write(frame(c.header(contextCallID, -1), who)); err != nil {
		return err
	}
	return c.socket.SetDeadline(time.Time{})
}

func unreachable(address string, err error) *failure {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	f := failf(ErrUnavailable, "%s does not answer (%s)", address, err.Error())
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		f = failf(ErrUnavailable, "the host %s is not known (%s)", dns.Name, dns.Err)
	} else if errors.Is(err, errMalformed) {
		f = failf(nil, "%s does not speak HDFS's protocol", address)
	}
	f.nextNode = true
	return f
}

func (c *conn) header(callID, retries int32) encoded {
	const protobufKind = 2
	return encoded{}.number(1, protobufKind).number(2, 0).number(3, protowire.EncodeZigZag(int64(callID))).
		bytes(4, c.clientID).number(5, protowire.EncodeZigZag(int64(retries)))
}

func (c *conn) call(ctx context.Context, id, retries int32, method string, request encoded) ([]byte, error) {
	answer := make(chan reply, 1)
	c.mu.Lock()
	c.waiting[id] = answer
	c.mu.Unlock()
	silence := time.AfterFunc(replyTimeout, func() { c.lose(errors.New("no reply for a minute")) })
	defer func() {
		silence.Stop()
		c.mu.Lock()
		defer c.mu.Unlock()
		if delete(c.waiting, id); c.err == nil {
			c.idle.Reset(idleTimeout)
		}
	}()

	data := frame(c.header(id, retries), encoded{}.text(1, method).text(2, protocolName).number(3, 1), request)
	c.sending.Lock()
	_, err := c.out.Write(data)
	c.sending.Unlock()
	if err != nil {
		c.lose(err)
	}
	select {
	case r := <-answer:
		return r.body, r.err
	case <-c.closed:
		return nil, c.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// receive hands out replies until the connection ends.
func (c *conn) receive() {
	for {
		header, parts, err := readFrame(c.in)
		var r reply
		switch status := header.number(2); {
		case err != nil:
			c.lose(err)
			return
		case !header.has(2), status == statusSuccess && len(parts) != 1:
			c.lose(errMalformed)
			return
		case status == statusSuccess:
			r.body = parts[0]
		case status == statusError:
			r.err = refusal(c.address, header)
		default:
			c.end(fatal(c.address, header))
			return
		}
		c.mu.Lock()
		id := int32(header.number(1))
		if answer, ok := c.waiting[id]; ok {
			answer <- r
			delete(c.waiting, id)
		}
		c.mu.Unlock()
	}
}

// fatal reads a reply that ends the connection. It speaks of no one call, and so never of a file.
func fatal(address string, header message) *failure {
	f := refusal(address, header)
	if errors.Is(f, fs.ErrNotExist) || errors.Is(f, fs.ErrExist) {
		f.kind = nil
	}
	return f
}

func (c *conn) lose(cause error) {
	f := unreachable(c.address, cause)
	f.lost = true
	c.end(f)
}

func (c *conn) end(err *failure) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = err
		close(c.closed)
		c.idle.Stop()
		_ = c.socket.Close() // Nothing more is to be sent.
	}
}

func (c *conn) isOpen() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err == nil
}

// closeIfIdle may meet a call that is just starting. That is sent again, as after any loss.
func (c *conn) closeIfIdle() {
	c.mu.Lock()
	idle := len(c.waiting) == 0
	c.mu.Unlock()
	if idle {
		c.lose(net.ErrClosed)
	}
}
