package indexing

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/lakedredge/dredge/internal/fileindex"
	"github.com/lakedredge/dredge/internal/scratch"
	"github.com/lakedredge/dredge/model/paimon"
)

func TestABitmapIsTheSameInAnyMemory(t *testing.T) {
	build := func(index *fileindex.Index, memory int) (_ []byte, runs int) {
		const rows = 20_000
		b, random := newBitmap(index, memory), rand.New(rand.NewPCG(1, 1))
		defer b.close()
		if memory < runBytes {
			b.values.runs.Memory, b.firsts.Memory, b.blocks.Memory, b.bitmaps.Memory = 100, 100, 100, 100
		}
		for row := range int64(rows) {
			n := int64(random.Uint64()) >> (40 + random.IntN(24))
			if err := b.add(row, value{fmt.Append(nil, n), n}, n != 3); err != nil {
				t.Fatal(err)
			}
		}
		out, got := scratch.Buffer{Memory: 1 << 30}, new(bytes.Buffer)
		if err := b.finish(t.Context(), rows, &out); err != nil {
			t.Fatal(err)
		} else if _, err := out.WriteTo(got); err != nil {
			t.Fatal(err)
		}
		return got.Bytes(), len(b.values.ends)
	}
	for version, kind := range map[int]paimon.TypeKind{1: paimon.TypeBigInt, 2: paimon.TypeVarChar} {
		index := &fileindex.Index{Kind: fileindex.Bitmap, Type: paimon.DataType{Kind: kind}, Version: version, BlockBytes: 200}
		want, one := build(index, runBytes)
		if got, many := build(index, 10_000); !bytes.Equal(got, want) || one != 1 || many < 100 {
			t.Errorf("%s: %d bytes from %d runs differ from %d bytes from %d", kind, len(got), many, len(want), one)
		}
	}
}
