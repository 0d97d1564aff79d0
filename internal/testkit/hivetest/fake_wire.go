package hivetest

import (
	"context"
	"net"

	"github.com/apache/thrift/lib/go/thrift"
)

// fields is a Thrift struct. The fake codes only what its calls need, apart from the client.
type fields map[int16]any

// wire passes over errors, since the protocol's next read or flush fails too.
type wire struct {
	*thrift.TBinaryProtocol
	ctx context.Context
}

func (f *Fake) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	w := wire{thrift.NewTBinaryProtocolConf(thrift.NewStreamTransportRW(conn), nil), context.Background()}
	for {
		method, _, sequence, err := w.ReadMessageBegin(w.ctx)
		if err != nil {
			return
		}
		args, fault := w.read(thrift.STRUCT).(fields), f.admit(method)
		kind, reply := thrift.EXCEPTION, fields{1: "Internal error processing " + method + "\n\tat a.Stack", 2: int32(thrift.INTERNAL_ERROR)}
		switch fault {
		case UnknownMethod:
			reply[2] = int32(thrift.UNKNOWN_METHOD)
		case NoFault, LoseReply:
			kind, reply = thrift.REPLY, f.answer(method, args)
		}
		if fault == Disconnect || fault == LoseReply {
			return
		}
		_ = w.WriteMessageBegin(w.ctx, method, kind, sequence)
		if w.write(reply); w.Flush(w.ctx) != nil {
			return
		}
	}
}

func (f *Fake) admit(method string) Fault {
	f.mu.Lock()
	f.calls[method]++
	hook := f.hook
	f.mu.Unlock()
	if hook == nil {
		return NoFault
	}
	return hook(method)
}

func (w wire) read(kind thrift.TType) (value any) {
	switch kind {
	case thrift.STRING:
		value, _ = w.ReadString(w.ctx)
	case thrift.I64:
		value, _ = w.ReadI64(w.ctx)
	case thrift.LIST:
		of, size, _ := w.ReadListBegin(w.ctx)
		items := make([]any, size)
		for i := range items {
			items[i] = w.read(of)
		}
		return items
	case thrift.STRUCT:
		all := fields{}
		for {
			_, kind, id, err := w.ReadFieldBegin(w.ctx)
			if err != nil || kind == thrift.STOP {
				return all
			}
			all[id] = w.read(kind)
		}
	default:
		_ = w.Skip(w.ctx, kind)
	}
	return value
}

func kindOf(value any) thrift.TType {
	switch value.(type) {
	case bool:
		return thrift.BOOL
	case int32:
		return thrift.I32
	case int64:
		return thrift.I64
	case string:
		return thrift.STRING
	case []any:
		return thrift.LIST
	case map[string]string:
		return thrift.MAP
	}
	return thrift.STRUCT
}

func (w wire) write(value any) {
	switch v := value.(type) {
	case bool:
		_ = w.WriteBool(w.ctx, v)
	case int32:
		_ = w.WriteI32(w.ctx, v)
	case int64:
		_ = w.WriteI64(w.ctx, v)
	case string:
		_ = w.WriteString(w.ctx, v)
	case []any:
		_ = w.WriteListBegin(w.ctx, kindOf(append(v, nil)[0]), len(v))
		for _, item := range v {
			w.write(item)
		}
	case map[string]string:
		_ = w.WriteMapBegin(w.ctx, thrift.STRING, thrift.STRING, len(v))
		for key, text := range v {
			w.write(key)
			w.write(text)
		}
	case fields:
		for id, field := range v {
			_ = w.WriteFieldBegin(w.ctx, "", kindOf(field), id)
			w.write(field)
		}
		_ = w.WriteFieldStop(w.ctx)
	}
}
