package scratch

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestABufferGivesBackItsBytesAndLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	random := rand.New(rand.NewPCG(1, 1))
	for _, memory := range []int{0, 10, 1000, 1 << 20} {
		b, want := Buffer{Memory: memory}, []byte{}
		for i := range 200 {
			data := bytes.Repeat([]byte{byte(i)}, random.IntN(30))
			b.Append(data)
			want = append(want, data...)
			from := random.IntN(len(want) + 1)
			to := from + random.IntN(len(want)-from+1)
			if got, err := io.ReadAll(b.Section(int64(from), int64(to))); err != nil || !bytes.Equal(got, want[from:to]) || len(b.held) > memory {
				t.Fatalf("with %d bytes of memory, it holds %d, and %d to %d are %v, %v", memory, len(b.held), from, to, got, err)
			}
		}
		b.Reset()
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("left %v, %v", left, err)
		}
	}
}

func TestABufferWithNowhereToGoSaysSo(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	b := Buffer{Memory: 4}
	b.Append([]byte("too long"))
	if _, err := b.WriteTo(io.Discard); err == nil || !strings.Contains(err.Error(), "TMPDIR") || errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
