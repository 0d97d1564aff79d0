package hive

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakedredge/dredge/io/internal/kerberos"
)

// The status that starts each message of Thrift's SASL negotiation.
const (
	saslStart    = 1
	saslOK       = 2
	saslComplete = 5
)

const (
	maxTokenBytes = 1 << 20
	// maxFrameBytes leaves room for wrapping within the 64 KiB that Java's SASL takes.
	maxFrameBytes = 60_000
)

// logins holds a *kerberos.Login for each identity, or else every commit would ask the KDC.
var logins sync.Map

func loginFor(settings map[string]string) (*kerberos.Login, error) {
	identity := []string{os.Getenv("KRB5_CONFIG"), os.Getenv("KRB5CCNAME")}
	for _, option := range kerberos.Options {
		identity = append(identity, settings[option])
	}
	key := strings.Join(identity, "\x00")
	login, known := logins.Load(key)
	if !known {
		fresh, err := kerberos.New(settings)
		if err != nil {
			return nil, fmt.Errorf("the Hive metastore needs Kerberos: %w", err)
		}
		login, _ = logins.LoadOrStore(key, fresh)
	}
	return login.(*kerberos.Login), nil
}

// leastProtection returns the weakest that hadoop.rpc.protection allows.
func leastProtection(names []string) kerberos.Protection {
	switch {
	case len(names) == 0 || slices.Contains(names, "authentication"):
		return kerberos.Authentication
	case slices.Contains(names, "integrity"):
		return kerberos.Integrity
	}
	return kerberos.Privacy
}

// authenticate logs in by SASL's GSSAPI, after which all messages travel in frames.
func (c *Client) authenticate(ctx context.Context, to *conn, address string, timeout time.Duration) error {
	host, _, _ := net.SplitHostPort(address) // We joined it.
	asking, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	service := kerberos.ServicePrincipal(asking, c.principal, host)
	session, token, err := c.login.GSSAPI(asking, service, leastProtection(c.protections))
	if err != nil && asking.Err() != nil {
		return fmt.Errorf("%w; check the kdc lines of krb5.conf", kerberos.ErrUnreachable)
	} else if err != nil {
		return err
	}
	if err := to.within(ctx, timeout, func() error { return negotiate(to.socket, session, token) }); err != nil {
		return fmt.Errorf("the Kerberos login to %s failed (%.150s); check %s and %s", service, oneLine(err.Error()), principalProperty, saslProperty)
	}
	to.stream = &frames{socket: to.socket, session: session}
	return nil
}

func negotiate(socket io.ReadWriter, session *kerberos.GSSAPI, token []byte) error {
	message := slices.Concat([]byte{saslStart}, framed([]byte("GSSAPI")), []byte{saslOK}, framed(token))
	for {
		var status [1]byte
		if _, err := socket.Write(message); err != nil {
			return err
		} else if _, err := io.ReadFull(socket, status[:]); err != nil {
			return err
		}
		challenge, err := readFrame(socket, maxTokenBytes)
		switch done := session.Protection() != 0; {
		case err != nil:
			return err
		case done && status[0] == saslComplete:
			return nil
		case done || status[0] != saslOK:
			return fmt.Errorf("the server says %q", challenge)
		}
		if token, err = session.Step(challenge); err != nil {
			return err
		} else if message = append([]byte{saslOK}, framed(token)...); session.Protection() != 0 {
			message[0] = saslComplete
		}
	}
}

func framed(payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...)
}

func readFrame(socket io.Reader, limit uint32) ([]byte, error) {
	var size uint32
	if err := binary.Read(socket, binary.BigEndian, &size); err != nil {
		return nil, err
	} else if size > limit {
		return nil, errTooLarge
	}
	var payload bytes.Buffer
	_, err := io.CopyN(&payload, socket, int64(size))
	return payload.Bytes(), err
}

// frames carries a stream in frames, which are wrapped if the login agreed on that.
type frames struct {
	socket  io.ReadWriter
	session *kerberos.GSSAPI
	unread  []byte
}

func (f *frames) wraps() bool { return f.session.Protection() > kerberos.Authentication }

func (f *frames) Write(message []byte) (_ int, err error) {
	for part := range slices.Chunk(message, maxFrameBytes) {
		if f.wraps() {
			part, err = f.session.Wrap(part)
		}
		if err == nil {
			_, err = f.socket.Write(framed(part))
		}
		if err != nil {
			return 0, err
		}
	}
	return len(message), nil
}

func (f *frames) Read(into []byte) (int, error) {
	for len(f.unread) == 0 {
		frame, err := readFrame(f.socket, maxReplyBytes)
		if err == nil && f.wraps() {
			frame, err = f.session.Unwrap(frame)
		}
		if err != nil {
			return 0, err
		}
		f.unread = frame
	}
	n := copy(into, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}
