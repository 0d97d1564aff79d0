package antijoin

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/io/plan"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/internal/flow"
	"github.com/lakedredge/dredge/transforms/internal/lanes"
	"github.com/lakedredge/dredge/transforms/internal/wire"
)

func init() {
	wire.Register[shardSeal]()
	wire.Register[joinedShard]()
	beam.RegisterDoFn(shardSealsFn)
	beam.RegisterDoFn(&joinFn{})
}

// shardSeal is one shard's part of a seal.
type shardSeal struct {
	Lane, Shard              int
	Listing, Marking, Root   string
	ListedBlocks, UsedBlocks int
}

// joinedShard says that a shard was joined, or why not.
type joinedShard struct {
	Listing string
	Shard   int
	Failure string
}

func shardSealsFn(lane int, seal flow.Seal, emit func(string, shardSeal)) {
	receipt := seal.Receipt
	if receipt.Stopped() || len(seal.Blocks) != len(receipt.Blocks) {
		return
	}
	for shard, listed := range receipt.Blocks {
		emit(flow.ShardKey(receipt.Listing, shard), shardSeal{
			Lane: lane, Shard: shard, Listing: receipt.Listing, Marking: seal.Marking, Root: receipt.Scope.Root,
			ListedBlocks: listed, UsedBlocks: seal.Blocks[shard],
		})
	}
}

type joinFn struct {
	Env  transforms.Env
	Only plan.Ref

	saved  savedPlan
	spill  *wire.Spill
	reader wire.Reader
	used   map[uint64]struct{}
}

func (fn *joinFn) StartBundle(_ func(string, piece), _ func(int, joinedShard)) {
	fn.spill, fn.used = wire.NewSpill(fn.Env.ScratchDir), map[uint64]struct{}{}
}

func (fn *joinFn) FinishBundle(_ func(string, piece), _ func(int, joinedShard)) {
	fn.spill.Close()
	fn.reader.Close()
	fn.used = nil
}

func (fn *joinFn) ProcessElement(ctx context.Context, _ string, seals func(*shardSeal) bool, used, listed func(*flow.Block) bool,
	emitPiece func(string, piece), emitJoined func(int, joinedShard),
) error {
	var seal shardSeal
	if !seals(&seal) {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	only, err := fn.saved.load(ctx, fn.Env, fn.Only)
	if err == nil {
		err = fn.loadUsed(seal, used)
	}
	if err == nil {
		err = fn.subtract(seal, only, listed, func(n int, payload wire.Payload) {
			emitPiece(stripeKey(seal.Listing, n), piece{Lane: seal.Lane, Shard: seal.Shard, Listing: seal.Listing, Payload: payload})
		})
	}
	result := joinedShard{Listing: seal.Listing, Shard: seal.Shard}
	if err != nil {
		result.Failure = err.Error()
	}
	emitJoined(seal.Lane, result)
	return nil
}

func (fn *joinFn) loadUsed(seal shardSeal, next func(*flow.Block) bool) error {
	blocks, err := allBlocks(next, seal.Marking, seal.UsedBlocks)
	if err != nil {
		return fmt.Errorf("the used files are incomplete: %w", err)
	}
	clear(fn.used)
	for _, block := range blocks {
		packed, err := fn.reader.Read(block.Payload)
		if err != nil {
			return err
		}
		for ; len(packed) >= 8; packed = packed[8:] {
			fn.used[binary.LittleEndian.Uint64(packed)] = struct{}{}
		}
	}
	return nil
}

func (fn *joinFn) subtract(seal shardSeal, only *plan.Set, next func(*flow.Block) bool, emit func(n int, payload wire.Payload)) error {
	blocks, err := allBlocks(next, seal.Listing, seal.ListedBlocks)
	if err != nil {
		return fmt.Errorf("the listing is incomplete: %w", err)
	}
	unreferenced := blockCutter{spill: fn.spill, emit: emit}
	keepUnreferenced := func(fingerprint uint64, record []byte) (err error) {
		if _, used := fn.used[fingerprint]; only != nil {
			if record, err = narrow(only, seal.Root, record, used); err != nil {
				return err
			}
		} else if used {
			return nil
		}
		return unreferenced.add(record)
	}
	for _, block := range blocks {
		packed, err := fn.reader.Read(block.Payload)
		if err == nil {
			err = flow.EachPacked(packed, keepUnreferenced)
		}
		if err != nil {
			return err
		}
	}
	return unreferenced.flush()
}

// allBlocks returns blocks 0 to want-1 of an attempt, in order and once each, so
// that a repeated block cannot stand in for a lost one.
func allBlocks(next func(*flow.Block) bool, attempt string, want int) ([]flow.Block, error) {
	blocks := slices.DeleteFunc(lanes.Collect(next), func(b flow.Block) bool { return b.Attempt != attempt })
	slices.SortFunc(blocks, func(a, b flow.Block) int { return a.Seq - b.Seq })
	blocks = slices.CompactFunc(blocks, func(a, b flow.Block) bool { return a.Seq == b.Seq })
	if len(blocks) != want {
		return nil, fmt.Errorf("%d of %d blocks arrived", len(blocks), want)
	}
	return blocks, nil
}
