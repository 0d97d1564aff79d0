package hivetest

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"
)

// Relay returns the URI of a relay to a metastore. It calls passes at each reply to a
// method, and ends the connection in place of one that does not.
func Relay(t testing.TB, uri, method string, passes func() bool) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	name := append(binary.BigEndian.AppendUint32(nil, uint32(len(method))), method...)
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go forward(client, strings.TrimPrefix(uri, "thrift://"), func(reply []byte) bool { return !bytes.Contains(reply, name) || passes() })
		}
	}()
	return "thrift://" + listener.Addr().String()
}

func forward(client net.Conn, address string, passes func(reply []byte) bool) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client) // Either side may go.
		_ = server.Close()
	}()
	for reply := make([]byte, 1<<16); ; {
		n, err := server.Read(reply)
		if err != nil || !passes(reply[:n]) {
			return
		}
		_, _ = client.Write(reply[:n]) // The copy above sees a failure too.
	}
}
