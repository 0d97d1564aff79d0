package indexing

import (
	"context"

	"github.com/cespare/xxhash/v2"

	"github.com/lakedredge/dredge/internal/fileindex"
	"github.com/lakedredge/dredge/internal/scratch"
)

// bloom is a bloom filter. Readers probe it with Java's hashes, so these must be the same.
type bloom struct {
	bits     []byte
	hashes   int32
	hasBytes bool
}

func newBloom(index *fileindex.Index) *bloom {
	return &bloom{bits: make([]byte, index.Bits/8), hashes: int32(index.Hashes), hasBytes: hasBytes(index.Type)}
}

func (b *bloom) add(_ int64, v value, ok bool) error {
	if !ok {
		return nil
	}
	hash := wangHash(v.number)
	if b.hasBytes {
		hash = int64(xxhash.Sum64(v.bytes))
	}
	probe, step, size := int32(hash), int32(hash>>32), uint32(8*len(b.bits))
	for range b.hashes {
		probe += step
		bit := uint32(probe^probe>>31) % size // A negative probe is inverted.
		b.bits[bit/8] |= 1 << (bit % 8)
	}
	return nil
}

// wangHash is Thomas Wang's 64-bit mix, except that Paimon's shifts keep the sign.
func wangHash(n int64) int64 {
	n = n*(1<<21-1) - 1
	n = (n ^ n>>24) * 265
	n = (n ^ n>>14) * 21
	return (n ^ n>>28) * (1<<31 + 1)
}

func (b *bloom) finish(_ context.Context, _ int64, out *scratch.Buffer) error {
	out.Append(be.AppendUint32(nil, uint32(b.hashes)))
	out.Append(b.bits)
	return nil
}

func (b *bloom) close() {}
