package hive

import (
	"bytes"
	"context"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/apache/thrift/lib/go/thrift"
)

func replyOf(result any) []byte {
	ctx, message := context.Background(), thrift.NewTMemoryBuffer()
	p := protocol(message)
	_, _ = p.WriteMessageBegin(ctx, "m", thrift.REPLY, 1), write(ctx, p, record{0: result}) // It is in memory.
	return message.Bytes()
}

func read(data []byte, keep shape) (record, error) {
	return receive(context.Background(), bytes.NewReader(data), request{method: "m", result: keep}, 1)
}

var everyKind = record{
	1: true, 2: int8(-2), 3: int16(3), 4: int32(4), 5: int64(5), 6: 6.5, 7: "seven", 8: listOf(record{1: "a", 2: "b"}),
	9: list{thrift.SET, thrift.I32, []any{int32(9)}}, 10: dictionary{thrift.STRING, thrift.LIST, []any{"k", listOf("v")}},
}

// A partition is restored from what was read, whatever fields a newer Hive has given it.
func TestAValueComesBackAsItWasWritten(t *testing.T) {
	data := replyOf(everyKind)
	if got, err := read(data, nil); err != nil || !reflect.DeepEqual(got[0], everyKind) {
		t.Errorf("read %v, %v", got, err)
	}
	if got, err := read(data, shape{8: {2: nil}}); err != nil || !reflect.DeepEqual(got[0], record{8: listOf(record{2: "b"})}) {
		t.Errorf("kept %v, %v", got, err)
	}
}

func TestBadRepliesAreRefused(t *testing.T) {
	whole, nested := replyOf(everyKind), record{}
	for range 100 {
		nested = record{1: nested}
	}
	header := whole[:13]
	bad := [][]byte{
		replyOf(nested), []byte("HTTP/1.1 400 Bad Request\r\n\r\n"),
		slices.Concat(header, []byte{thrift.LIST, 0, 0, thrift.STRUCT, 0x0f, 0xff, 0xff, 0xff, 0}),
		slices.Concat(header, []byte{thrift.LIST, 0, 0, thrift.VOID, 0x0f, 0xff, 0xff, 0xff, 0}),
		slices.Concat(header, []byte{thrift.STRING, 0, 0, 0x7f, 0xff, 0xff, 0xff, 0}),
		slices.Concat(header[:12], []byte{2}, whole[13:]),
	}
	for n := range whole {
		bad = append(bad, whole[:n])
	}
	for _, data := range bad {
		for _, keep := range []shape{nil, {}} {
			if got, err := read(data, keep); err == nil {
				t.Errorf("%.60q was read as %v", data, got)
			}
		}
	}
}

func FuzzReply(f *testing.F) {
	f.Add(replyOf(everyKind))
	f.Fuzz(func(t *testing.T, data []byte) {
		if reply, err := read(data, nil); err == nil && reply[0] != nil {
			new(Client).tableOf("db", get[record](reply, 0))
			if _, err := read(replyOf(reply[0]), nil); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestTimesAreReadAsHiveWritesThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"300": 5 * time.Minute, "300s": 5 * time.Minute, "5 MINUTES": 5 * time.Minute, "5m": 5 * time.Minute, "20msec": 20 * time.Millisecond,
		"999999999d": 41 * 24 * time.Hour, "-1": 0, "5 moons": 0,
	} {
		if got, err := parseTime("p", text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q is %v, %v", text, got, err)
		}
	}
}
