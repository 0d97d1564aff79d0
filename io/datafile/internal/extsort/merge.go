package extsort

import (
	"bytes"
	"context"
	"math"
)

// runReader is a place in a run.
type runReader struct {
	// unread is the blocks after this one, and rest the block's records after this one.
	unread             run
	block, rest        []byte
	record, key, value []byte
	ended              bool
}

func (r *runReader) advance(ctx context.Context, file *runFile) (err error) {
	if len(r.rest) == 0 {
		if r.ended = r.unread.start == r.unread.end; r.ended || ctx.Err() != nil {
			return ctx.Err()
		}
		if r.block, err = file.readBlock(&r.unread, r.block); err != nil {
			return err
		}
		r.rest = r.block
	}
	var size int
	r.key, r.value, size = CutRecord(r.rest)
	r.record, r.rest = r.rest[:size], r.rest[size:]
	return nil
}

// contender is a run in a tournament, with the first bytes of its key.
type contender struct {
	head uint64
	run  int
}

// tournament is a tree of losers. Node 1 is its root, and the runs are its last nodes.
type tournament struct {
	readers []runReader
	losers  []contender
}

func (t *tournament) contender(run int) contender {
	if t.readers[run].ended {
		return contender{math.MaxUint64, run}
	}
	return contender{headAt(t.readers[run].key, 0), run}
}

// winsTie lets the earlier run win if the keys are equal.
func (t *tournament) winsTie(a, b int) bool {
	x, y := &t.readers[a], &t.readers[b]
	if x.ended || y.ended {
		return !x.ended
	}
	order := bytes.Compare(x.key, y.key)
	return order < 0 || order == 0 && a < b
}

// play fills in the tree below a node, and returns its winner.
func (t *tournament) play(node int) contender {
	if node >= len(t.readers) {
		return t.contender(node - len(t.readers))
	}
	winner, loser := t.play(2*node), t.play(2*node+1)
	if loser.head < winner.head || loser.head == winner.head && t.winsTie(loser.run, winner.run) {
		winner, loser = loser, winner
	}
	t.losers[node] = loser
	return winner
}

// replay returns the winner after the last winner's run has advanced.
func (t *tournament) replay(run int) contender {
	winner := t.contender(run)
	for node := (run + len(t.readers)) / 2; node > 0; node /= 2 {
		if other := t.losers[node]; other.head < winner.head || other.head == winner.head && t.winsTie(other.run, winner.run) {
			t.losers[node], winner = winner, other
		}
	}
	return winner
}

// merge visits the records of some runs in order.
func merge(ctx context.Context, file *runFile, runs []run, visit func(*runReader) error) error {
	t := tournament{readers: make([]runReader, len(runs)), losers: make([]contender, len(runs))}
	for i, r := range runs {
		t.readers[i] = runReader{unread: r, block: make([]byte, 0, r.largestBlock)}
		if err := t.readers[i].advance(ctx, file); err != nil {
			return err
		}
	}
	for winner := t.play(1); !t.readers[winner.run].ended; winner = t.replay(winner.run) {
		r := &t.readers[winner.run]
		if err := visit(r); err != nil {
			return err
		}
		if err := r.advance(ctx, file); err != nil {
			return err
		}
	}
	return nil
}
