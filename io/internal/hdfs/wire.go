package hdfs

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// maxFrameBytes is Hadoop's own limit on a reply.
const maxFrameBytes = 128 << 20

var errMalformed = errors.New("the reply is not in HDFS's protocol")

// encoded is a protobuf message. Adding a field that it has replaces that, or for a
// repeated field adds to it.
type encoded []byte

func (e encoded) number(field protowire.Number, value uint64) encoded {
	return protowire.AppendVarint(protowire.AppendTag(slices.Clip(e), field, protowire.VarintType), value)
}

func (e encoded) flag(field protowire.Number, value bool) encoded {
	return e.number(field, protowire.EncodeBool(value))
}

func (e encoded) bytes(field protowire.Number, value []byte) encoded {
	return protowire.AppendBytes(protowire.AppendTag(slices.Clip(e), field, protowire.BytesType), value)
}

func (e encoded) text(field protowire.Number, value string) encoded {
	return e.bytes(field, []byte(value))
}

// about starts a request whose first field is a path.
func about(path string) encoded { return encoded{}.text(1, path) }

// message is one level of a decoded message.
type message []field

type field struct {
	id     protowire.Number
	number uint64
	bytes  []byte
}

func decode(data []byte) (message, error) {
	m := make(message, 0, 16)
	for len(data) > 0 {
		id, kind, n := protowire.ConsumeTag(data)
		if n < 0 {
			return nil, errMalformed
		}
		f, rest := field{id: id}, data[n:]
		switch kind {
		case protowire.VarintType:
			f.number, n = protowire.ConsumeVarint(rest)
		case protowire.BytesType:
			f.bytes, n = protowire.ConsumeBytes(rest)
		default:
			n = protowire.ConsumeFieldValue(id, kind, rest)
		}
		if n < 0 {
			return nil, errMalformed
		}
		m, data = append(m, f), rest[n:]
	}
	return m, nil
}

func (m message) find(id protowire.Number) field {
	for _, f := range slices.Backward(m) {
		if f.id == id {
			return f
		}
	}
	return field{}
}

func (m message) has(id protowire.Number) bool      { return m.find(id).id == id }
func (m message) number(id protowire.Number) uint64 { return m.find(id).number }
func (m message) bytes(id protowire.Number) []byte  { return m.find(id).bytes }
func (m message) text(id protowire.Number) string   { return string(m.find(id).bytes) }

// child is nil if the field is absent or malformed. The caller checks it for the fields
// that it needs.
func (m message) child(id protowire.Number) message {
	child, _ := decode(m.bytes(id))
	return child
}

// children decodes each value of a repeated field, as child does.
func (m message) children(id protowire.Number) (all []message) {
	for _, f := range m {
		if f.id == id {
			child, _ := decode(f.bytes)
			all = append(all, child)
		}
	}
	return all
}

// frame joins the parts of a request or a reply: its length, then each with its own.
func frame(parts ...[]byte) []byte {
	data := make([]byte, 4, 256)
	for _, part := range parts {
		data = protowire.AppendBytes(data, part)
	}
	binary.BigEndian.PutUint32(data, uint32(len(data)-4))
	return data
}

// readFrame returns a frame's header, and the parts after it.
func readFrame(r io.Reader) (header message, parts [][]byte, err error) {
	var length uint32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return nil, nil, err
	} else if length == 0 || length > maxFrameBytes {
		return nil, nil, errMalformed
	}
	data := make([]byte, length)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, nil, err
	}
	for len(data) > 0 {
		part, n := protowire.ConsumeBytes(data)
		if n < 0 {
			return nil, nil, errMalformed
		}
		parts, data = append(parts, part), data[n:]
	}
	header, err = decode(parts[0])
	return header, parts[1:], err
}
