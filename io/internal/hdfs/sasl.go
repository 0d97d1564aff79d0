package hdfs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"path"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/io/internal/kerberos"
)

const principalKey = "dfs.namenode.kerberos.principal"

// The states of RpcSaslProto.
const (
	saslSuccess = iota
	saslNegotiate
	saslInitiate
	saslChallenge
	saslResponse
	saslWrap
)

// logIn reports whether it used Kerberos. It does not if the name node has none, and the
// configuration allows that.
func (c *Client) logIn(ctx context.Context, conn *conn) (secured bool, _ error) {
	offer, err := conn.exchange(encoded{}.number(2, saslNegotiate))
	if err != nil {
		return false, err
	}
	methods := offer.children(4)
	i := slices.IndexFunc(methods, func(m message) bool { return m.text(1) == "KERBEROS" })
	switch {
	case i >= 0:
	case c.kerberos && !c.allowsSimple:
		return false, failf(fs.ErrPermission, "the configuration asks for Kerberos, which the name node %s does not use: "+
			"check the address, or set hadoop.ipc.client.fallback-to-simple-auth-allowed=true", conn.address)
	case offer.number(2) == saslSuccess:
		return false, nil
	default:
		simple := encoded{}.text(1, "SIMPLE").text(2, "")
		_, err := conn.out.Write(frame(conn.header(saslCallID, -1), encoded{}.number(2, saslInitiate).bytes(4, simple)))
		return false, err
	}

	method := methods[i]
	login, err := c.login()
	if err != nil {
		return false, loginFailure(err)
	}
	session, token, err := login.GSSAPI(ctx, c.principalOf(ctx, conn, method.text(3), method.text(4)), c.rpcProtection)
	if err != nil {
		return false, loginFailure(err)
	}
	chosen := encoded{}.text(1, method.text(1)).text(2, method.text(2)).text(3, method.text(3)).text(4, method.text(4))
	challenge, err := conn.exchange(encoded{}.number(2, saslInitiate).bytes(3, token).bytes(4, chosen))
	for err == nil && session.Protection() == 0 {
		if token, err = session.Step(challenge.bytes(3)); err != nil {
			return false, loginFailure(err)
		}
		challenge, err = conn.exchange(encoded{}.number(2, saslResponse).bytes(3, token))
	}
	if err == nil && challenge.number(2) != saslSuccess {
		err = errMalformed
	}
	if session.Protection() > kerberos.Authentication {
		stream := &wrapped{session: session, header: conn.header(saslCallID, -1), in: conn.in, out: conn.out}
		conn.in, conn.out = stream, stream
	}
	return true, err
}

func loginFailure(err error) *failure {
	if errors.Is(err, kerberos.ErrUnreachable) {
		return failf(ErrUnavailable, "%s", err.Error())
	}
	return failf(fs.ErrPermission, "%s", err.Error())
}

// principalOf decides whom the name node must prove to be. Its own claim counts only
// where the configuration allows it, or where it names a host with the address dialled.
func (c *Client) principalOf(ctx context.Context, conn *conn, service, claimedHost string) string {
	claimed := service + "/" + claimedHost
	if pattern, _, _ := strings.Cut(c.conf.Get(principalKey+".pattern"), "@"); pattern != "" {
		// In Hadoop's patterns, * also matches a slash.
		if ok, _ := path.Match(strings.ReplaceAll(pattern, "/", ":"), service+":"+claimedHost); ok {
			return claimed
		}
	}
	pattern := cmp.Or(c.conf.Get(principalKey), service+"/_HOST")
	host, _, _ := net.SplitHostPort(conn.address)
	if strings.Contains(pattern, "/_HOST") && !strings.EqualFold(claimedHost, host) {
		dialled, _, _ := net.SplitHostPort(conn.socket.RemoteAddr().String())
		if addresses, _ := net.DefaultResolver.LookupHost(ctx, claimedHost); slices.Contains(addresses, dialled) {
			host = claimedHost
		}
	}
	return kerberos.ServicePrincipal(ctx, pattern, host)
}

// exchange is one step of a login, before the connection carries calls.
func (c *conn) exchange(step encoded) (message, error) {
	if _, err := c.out.Write(frame(c.header(saslCallID, -1), step)); err != nil {
		return nil, err
	}
	header, parts, err := readFrame(c.in)
	switch {
	case err != nil:
		return nil, err
	case header.number(2) != statusSuccess:
		return nil, fatal(c.address, header)
	case len(parts) != 1:
		return nil, errMalformed
	}
	return decode(parts[0])
}

// wrapped is a connection's stream under integrity or privacy.
type wrapped struct {
	session *kerberos.GSSAPI
	header  encoded
	in      io.Reader
	out     io.Writer
	unread  bytes.Reader
}

func (w *wrapped) Write(data []byte) (int, error) {
	token, err := w.session.Wrap(data)
	if err == nil {
		_, err = w.out.Write(frame(w.header, encoded{}.number(2, saslWrap).bytes(3, token)))
	}
	return len(data), err
}

func (w *wrapped) Read(buf []byte) (int, error) {
	for w.unread.Len() == 0 {
		_, parts, err := readFrame(w.in)
		if err != nil {
			return 0, err
		} else if len(parts) != 1 {
			return 0, errors.New("a reply came without the protection that was agreed")
		}
		step, _ := decode(parts[0]) // Without a token, Unwrap fails.
		data, err := w.session.Unwrap(step.bytes(3))
		if err != nil {
			return 0, err
		}
		w.unread.Reset(data)
	}
	return w.unread.Read(buf)
}
