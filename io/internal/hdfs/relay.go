package hdfs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	library "github.com/colinmarc/hdfs/v2"
	"google.golang.org/protobuf/encoding/protowire"
)

// transfer is a client of the library that moves one file's bytes. It has no connection to
// a name node: it takes the relay for one, and so its calls get our login, failover and context.
type transfer struct {
	*library.Client
	relay *relay
	// end closes the client and its connections to data nodes.
	end func()
}

// answerFunc makes a call for the library, or stands in for it.
type answerFunc func(method string, request encoded) ([]byte, error)

func (c *Cluster) newTransfer(ctx context.Context, answer answerFunc) (*transfer, error) {
	ctx, cancel := context.WithCancel(ctx)
	t := &transfer{relay: &relay{answer: answer}}
	options := library.ClientOptions{
		Addresses:        []string{"relay"},
		User:             "relay",
		NamenodeDialFunc: func(context.Context, string, string) (net.Conn, error) { return t.relay, nil },
		DatanodeDialFunc: func(_ context.Context, network, address string) (net.Conn, error) {
			socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			context.AfterFunc(ctx, func() { _ = socket.Close() }) // The library leaves it open after some failures.
			return timedConn{socket}, nil
		},
		UseDatanodeHostname: c.client.byHostName,
	}
	// The first call tells whether the cluster uses Kerberos.
	defaults, err := c.defaults(ctx)
	if err == nil {
		options.DataTransferProtection, options.SkipSaslForPrivilegedDatanodePorts = c.dataProtection(defaults)
		t.Client, err = library.NewClient(options)
	}
	if err != nil {
		cancel()
		return nil, err
	}
	t.end = sync.OnceFunc(func() {
		cancel()
		_ = t.Close() // Closing the relay cannot fail.
	})
	return t, nil
}

func (c *Cluster) defaults(ctx context.Context) (message, error) {
	body, err := c.fact(ctx, "getServerDefaults", 0)
	if err != nil {
		return nil, err
	}
	reply, err := decode(body)
	return reply.child(1), err
}

// dataProtection says what to ask of data nodes. Under Kerberos they either listen on a
// privileged port or need SASL, so that much is known without any configuration.
func (c *Cluster) dataProtection(defaults message) (least string, exceptOnPrivilegedPorts bool) {
	switch s := c.client.settings; {
	case defaults.number(6) != 0:
		return library.DataTransferProtectionPrivacy, false
	case !c.secured.Load():
		return "", false
	case !s.kerberos:
		return cmp.Or(s.dataProtection, library.DataTransferProtectionAuthentication), true
	default:
		return s.dataProtection, true
	}
}

// explain turns an error of the library into ours. If no call to the name node has failed,
// a data node has.
func (t *transfer) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	} else if err := cmp.Or(ctx.Err(), t.relay.err); err != nil {
		return err
	}
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	advice := "check that the data nodes are up, and can be reached from here (see dfs.client.use.datanode.hostname)"
	if text := err.Error(); errors.Is(err, io.EOF) || strings.Contains(text, "qop") || strings.Contains(text, "reset by peer") {
		advice = "check that the data nodes are up, and that dfs.data.transfer.protection is as on the cluster"
	}
	return failf(ErrUnavailable, "a data node failed (%s): %s", err.Error(), advice)
}

// timedConn gives up on a data node that has gone silent.
type timedConn struct{ net.Conn }

func (c timedConn) Read(buf []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(replyTimeout)) // If it fails, so does the read.
	return c.Conn.Read(buf)
}

func (c timedConn) Write(data []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(replyTimeout))
	return c.Conn.Write(data)
}

// relay is the library's connection to a name node. The library sends one call at a time,
// in one Write, and then reads the reply.
type relay struct {
	net.Conn // Nil. Without timeouts or Kerberos, the library calls only the methods below.
	answer   answerFunc
	replies  bytes.Buffer
	// err is why a call failed. The library would flatten it.
	err error
}

func (r *relay) Write(data []byte) (int, error) {
	if bytes.HasPrefix(data, []byte("hrpc")) {
		return len(data), nil
	}
	header, parts, err := readFrame(bytes.NewReader(data))
	id := protowire.DecodeZigZag(header.number(3))
	if err == nil && id == contextCallID {
		return len(data), nil
	} else if err != nil || len(parts) != 2 {
		return 0, fmt.Errorf("the HDFS library sent a call that cannot be relayed: %w", cmp.Or(err, errMalformed))
	}
	call, _ := decode(parts[0]) // Without a method, the name node refuses it.
	reply := encoded{}.number(1, uint64(id))
	if body, err := r.answer(call.text(1), parts[1]); err != nil {
		r.err = err
		r.replies.Write(frame(reply.number(2, statusError)))
	} else {
		r.replies.Write(frame(reply.number(2, statusSuccess), body))
	}
	return len(data), nil
}

func (r *relay) Read(buf []byte) (int, error) { return r.replies.Read(buf) }
func (r *relay) Close() error                 { return nil }
