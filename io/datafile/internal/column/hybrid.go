package column

import "encoding/binary"

// maxPackedGroups is the longest bit-packed run that other writers make.
const maxPackedGroups = 63

// appendHybrid encodes levels or dictionary indices in Parquet's mix of repeated values
// and bit-packed groups of eight.
func appendHybrid[T int16 | uint32](dst []byte, values []T, width int) []byte {
	packed := 0 // where the values start that wait to be packed
	for i := 0; i+8 <= len(values); {
		g := (*[8]T)(values[i:])
		if v := g[0]; v != g[7] || v != g[1] || v != g[2] || v != g[3] || v != g[4] || v != g[5] || v != g[6] {
			i += 8
			continue
		}
		end := i + 8
		for end < len(values) && values[end] == g[0] {
			end++
		}
		dst = appendRepeated(appendPacked(dst, values[packed:i], width), uint32(g[0]), end-i, width)
		i, packed = end, end
	}
	return appendPacked(dst, values[packed:], width)
}

func appendRepeated(dst []byte, value uint32, n, width int) []byte {
	dst = binary.AppendUvarint(dst, uint64(n)<<1)
	return binary.LittleEndian.AppendUint32(dst, value)[:len(dst)+(width+7)/8]
}

// appendPacked fills the last group with zeros, so only a page's last values may be
// fewer than eight.
func appendPacked[T int16 | uint32](dst []byte, values []T, width int) []byte {
	for len(values) > 0 {
		n := min(len(values), 8*maxPackedGroups)
		groups := (n + 7) / 8
		start := len(dst) + 1
		// Whole words are stored, so the last reaches past the end.
		dst = append(append(dst, byte(groups<<1|1)), make([]byte, groups*width+8)...)
		out, bits, held := dst[start:], uint64(0), uint(0)
		for _, v := range values[:n] {
			bits |= uint64(v) << (held & 63)
			if held += uint(width); held >= 32 {
				binary.LittleEndian.PutUint32(out, uint32(bits))
				out, bits, held = out[4:], bits>>32, held-32
			}
		}
		binary.LittleEndian.PutUint32(out, uint32(bits))
		dst, values = dst[:start+groups*width], values[n:]
	}
	return dst
}
