package hive

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/user"
	"time"

	"github.com/apache/thrift/lib/go/thrift"
)

// These keep a job that can do without the metastore from waiting long for it.
const (
	dialTimeout     = 3 * time.Second
	greetingTimeout = 7 * time.Second
)

// conn is a connection to one server.
type conn struct {
	socket net.Conn
	// stream is the socket, or the SASL frames on it.
	stream   io.ReadWriter
	sequence int32
}

// noAnswer is a failure to connect at all.
type noAnswer struct{ error }

func (c *Client) dial(ctx context.Context, address string) (*conn, error) {
	socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, noAnswer{fmt.Errorf("%w; check uri, and that it is running", err)}
	}
	opened, timeout := &conn{socket: socket, stream: socket}, min(greetingTimeout, c.callTimeout)
	if c.login != nil {
		err = c.authenticate(ctx, opened, address, timeout)
	} else {
		err = opened.introduce(ctx, timeout)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return opened, nil
}

// introduce names the user, as Hive's client does without Kerberos. The reply also shows
// that there is a metastore behind the port.
func (c *conn) introduce(ctx context.Context, timeout time.Duration) error {
	_, err := c.exchange(ctx, request{method: "set_ugi", args: record{1: userName(), 2: listOf[string]()}, timeout: timeout})
	if err == nil || IsRefusal(err) {
		return nil
	}
	return fmt.Errorf("it does not answer in plain Thrift (%w); check uri, and if it needs Kerberos set %s=true and %s", err, saslProperty, principalProperty)
}

func userName() string {
	name := os.Getenv("HADOOP_USER_NAME")
	if current, err := user.Current(); err == nil {
		name = cmp.Or(name, current.Username)
	}
	return cmp.Or(name, "dredge")
}

// within calls work, whose reads and writes fail once ctx has ended or timeout has passed.
// If it returns an error other than work's, the socket is of no more use.
func (c *conn) within(ctx context.Context, timeout time.Duration, work func() error) error {
	if err := cmp.Or(ctx.Err(), c.socket.SetDeadline(time.Now().Add(timeout))); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	if err := work(); stop() {
		return err
	}
	return ctx.Err()
}

func (c *conn) exchange(ctx context.Context, r request) (reply record, err error) {
	c.sequence++
	err = c.within(ctx, r.timeout, func() (err error) {
		if err = c.send(ctx, r); err == nil {
			reply, err = receive(ctx, c.stream, r, c.sequence)
		}
		return err
	})
	return reply, err
}

func protocol(transport thrift.TTransport) *thrift.TBinaryProtocol {
	return thrift.NewTBinaryProtocolConf(transport, &thrift.TConfiguration{MaxMessageSize: maxReplyBytes, TBinaryStrictRead: new(true)})
}

func (c *conn) send(ctx context.Context, r request) error {
	message := thrift.NewTMemoryBuffer()
	p := protocol(message)
	err := errors.Join(p.WriteMessageBegin(ctx, r.method, thrift.CALL, c.sequence), write(ctx, p, r.args))
	if err == nil {
		_, err = c.stream.Write(message.Bytes())
	}
	return err
}

// receive may read ahead, since a server sends nothing until it is asked again.
func receive(ctx context.Context, stream io.Reader, r request, sequence int32) (record, error) {
	d := decoder{p: protocol(thrift.NewStreamTransportR(bufio.NewReader(io.LimitReader(stream, maxReplyBytes))))}
	// The protocol reads on after a timeout while its context has a deadline ahead.
	ctx = context.WithoutCancel(ctx)
	method, kind, answered, err := d.p.ReadMessageBegin(ctx)
	if err != nil {
		return nil, err
	} else if method != r.method || answered != sequence || kind != thrift.REPLY && kind != thrift.EXCEPTION {
		return nil, errors.New("the reply is to another request")
	}
	reply, err := d.record(ctx, shape{0: r.result, 1: nil, 2: nil, 3: nil, 4: nil}, 0)
	if err != nil {
		return nil, err
	} else if kind == thrift.EXCEPTION {
		return nil, &exception{message: get[string](reply, 1), unknownMethod: get[int32](reply, 2) == thrift.UNKNOWN_METHOD}
	}
	for id := range reply {
		if id != 0 {
			return nil, &exception{message: cmp.Or(get[string](get[record](reply, id), 1), "it gave no reason"), absent: id == r.absent}
		}
	}
	return reply, nil
}
