package vectors_test

import (
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/vectors"
	"github.com/lakedredge/dredge/model/paimon"
)

func TestEncodedVectorsAreReadBack(t *testing.T) {
	positions := map[string]*roaring64.Bitmap{"few": roaring64.BitmapOf(0, 7, 1<<31-1), "run": roaring64.New()}
	positions["run"].AddRange(5, 200_000)
	for _, wide := range []bool{false, true} {
		dir := t.TempDir()
		data, entry, err := vectors.Encode(positions, wide)
		if err == nil {
			err = store.Local().WriteFile(t.Context(), store.Join(dir, entry.FileName), data, store.IfAbsent)
		}
		index, _ := vectors.NewIndex([]paimon.IndexEntry{entry})
		if err != nil || entry.RowCount != 2 || entry.FileSize != int64(len(data)) {
			t.Fatalf("got %+v, %v", entry, err)
		}
		for _, r := range entry.DeletionVectors {
			vector, err := index.Read(t.Context(), store.Local(), dir, vectors.DataFile{Name: r.DataFileName})
			if err != nil {
				t.Fatal(err)
			}
			if got, err := vector.Positions(); err != nil || !got.Equals(positions[r.DataFileName]) || uint64(*r.Cardinality) != got.GetCardinality() {
				t.Errorf("wide=%t: %s is read as %v, %v", wide, r.DataFileName, got, err)
			}
		}
		if _, _, err := vectors.Encode(map[string]*roaring64.Bitmap{"far": roaring64.BitmapOf(1 << 31)}, wide); (err == nil) != wide {
			t.Errorf("wide=%t: a position past Java's int gave %v", wide, err)
		}
	}
}
