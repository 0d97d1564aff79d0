package hdfstest

import (
	"encoding/binary"
	"io"
	"maps"
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protowire"
)

// Front passes connections on to a name node. It counts the calls of any client, and can
// lose a reply. It sees no method of a call that Kerberos wraps.
type Front struct {
	Address string

	listener net.Listener
	behind   string

	mu    sync.Mutex
	calls map[string]int
	lose  map[string]func()
	open  map[net.Conn]bool
}

func newFront(behind string) (*Front, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	f := &Front{Address: "localhost:" + port, listener: listener, behind: behind, calls: map[string]int{}, lose: map[string]func(){}, open: map[net.Conn]bool{}}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go f.serve(client)
		}
	}()
	return f, nil
}

// TakeCalls returns the number of calls of each method since it was last asked.
func (f *Front) TakeCalls() map[string]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer clear(f.calls)
	return maps.Clone(f.calls)
}

// LoseReply lets the next call of a method take effect, runs then, and hangs up in place of the reply.
func (f *Front) LoseReply(method string, then func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lose[method] = then
}

// HangUp ends every connection.
func (f *Front) HangUp() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for client := range f.open {
		_ = client.Close() // It may have ended already.
	}
}

func (f *Front) close() {
	_ = f.listener.Close()
	f.HangUp()
}

// loss is a reply that is not to arrive.
type loss struct {
	callID uint64
	then   func()
}

func (f *Front) serve(client net.Conn) {
	f.mu.Lock()
	f.open[client] = true
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.open, client)
		_ = client.Close()
	}()
	server, err := net.Dial("tcp", f.behind)
	if err != nil {
		return
	}
	var lost atomic.Pointer[loss]
	go func() {
		defer func() { _ = server.Close() }()
		const greetingBytes = 7
		if _, err := io.CopyN(server, client, greetingBytes); err != nil {
			return
		}
		relay(server, client, func(parts [][]byte) bool {
			if len(parts) == 3 {
				method, _ := protowire.ConsumeString(fieldOf(parts[1], 1))
				if then := f.count(method); then != nil {
					id, _ := protowire.ConsumeVarint(fieldOf(parts[0], 3))
					lost.Store(&loss{uint64(protowire.DecodeZigZag(id)), then})
				}
			}
			return true
		})
	}()
	relay(client, server, func(parts [][]byte) bool {
		id, _ := protowire.ConsumeVarint(fieldOf(parts[0], 1))
		l := lost.Load()
		if l != nil && l.callID == id {
			l.then()
		}
		return l == nil || l.callID != id
	})
}

func (f *Front) count(method string) (then func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls[method]++
	defer delete(f.lose, method)
	return f.lose[method]
}

// relay copies frames for as long as pass, which gets each one's parts, allows it.
func relay(to io.Writer, from io.Reader, pass func(parts [][]byte) bool) {
	for {
		frame := make([]byte, 4)
		if _, err := io.ReadFull(from, frame); err != nil {
			return
		}
		frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
		if _, err := io.ReadFull(from, frame[4:]); err != nil {
			return
		}
		var parts [][]byte
		for rest := frame[4:]; len(rest) > 0; {
			part, n := protowire.ConsumeBytes(rest)
			if n < 0 {
				return
			}
			parts, rest = append(parts, part), rest[n:]
		}
		if len(parts) == 0 || !pass(parts) {
			return
		} else if _, err := to.Write(frame); err != nil {
			return
		}
	}
}

// fieldOf returns a message from the value of a field on.
func fieldOf(message []byte, wanted protowire.Number) []byte {
	for len(message) > 0 {
		number, _, n := protowire.ConsumeField(message)
		if n < 0 {
			break
		} else if number == wanted {
			return message[protowire.SizeTag(number):]
		}
		message = message[n:]
	}
	return nil
}
