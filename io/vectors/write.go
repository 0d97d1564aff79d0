package vectors

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/google/uuid"

	"github.com/lakedredge/dredge/model/paimon"
)

func newFileName() string { return "index-" + uuid.NewString() + "-0" }

// Encode returns an index file with the deleted positions of some data files, and its
// entry, which has a fresh name and no partition or bucket yet. wide is the option
// deletion-vectors.bitmap64.
func Encode(positions map[string]*roaring64.Bitmap, wide bool) (data []byte, entry paimon.IndexEntry, _ error) {
	data = []byte{fileVersion}
	entry = paimon.IndexEntry{IndexType: paimon.IndexDeletionVectors, FileName: newFileName(), RowCount: int64(len(positions))}
	for _, name := range slices.Sorted(maps.Keys(positions)) {
		v, err := vectorOf(positions[name], wide)
		if err != nil {
			return nil, entry, fmt.Errorf("write the deletion vector of %q: %w", name, err)
		} else if len(data)+len(v.frame) > math.MaxInt32 {
			return nil, entry, fmt.Errorf("write the deletion vector of %q: its index file would pass 2 GiB", name)
		}
		entry.DeletionVectors = append(entry.DeletionVectors, paimon.DeletionVectorRange{
			DataFileName: name, Offset: int32(len(data)), Length: int32(v.recordedLength()), Cardinality: new(int64(positions[name].GetCardinality())),
		})
		data = append(data, v.frame...)
	}
	entry.FileSize = int64(len(data))
	return data, entry, nil
}

func vectorOf(positions *roaring64.Bitmap, wide bool) (Vector, error) {
	payload, limit := binary.BigEndian.AppendUint32(nil, magic32), uint64(math.MaxInt32)
	if wide {
		// One 32-bit bitmap follows, whose high word is 0.
		payload, limit = binary.LittleEndian.AppendUint32(nil, magic64), math.MaxUint32
		payload = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(payload, 1), 0)
	}
	if !positions.IsEmpty() && positions.Maximum() > limit {
		return Vector{}, fmt.Errorf("position %d is above %d", positions.Maximum(), limit)
	}
	low := roaring.New()
	var long [1024]uint64
	var short [len(long)]uint32
	each := positions.ManyIterator()
	for n := each.NextMany(long[:]); n > 0; n = each.NextMany(long[:]) {
		for i, position := range long[:n] {
			short[i] = uint32(position)
		}
		low.AddMany(short[:n])
	}
	low.RunOptimize()
	bitmap, err := low.ToBytes()
	payload = append(payload, bitmap...)
	frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...)
	return Vector{binary.BigEndian.AppendUint32(frame, crc32.ChecksumIEEE(payload))}, err
}
