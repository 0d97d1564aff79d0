package extsort

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRecordsComeOutInAStableOrder(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		// Keys share long prefixes, repeat, and start with what an ended run stands for.
		prefix, spread := strings.Repeat("\xff", []int{0, 7, 8, 100}[seed%4]), []int{1, 50, 1 << 30}[seed%3]
		s := New(Limits{RunBytes: []int{300, 30_000, 1 << 20}[random.IntN(3)], MergeBytes: []int{0, 1 << 20}[random.IntN(2)]})
		var want [][2]string
		for i := range []int{0, 1, 3000, 3000}[random.IntN(4)] {
			record := [2]string{fmt.Sprint(prefix, random.IntN(spread), "."), fmt.Sprint(i, strings.Repeat("v", random.IntN(2)*random.IntN(200)))}
			want = append(want, record)
			check(t, s.Add([]byte(record[0]), []byte(record[1])))
		}
		slices.SortStableFunc(want, func(a, b [2]string) int { return strings.Compare(a[0], b[0]) })
		for pass := range 2 {
			var got [][2]string
			check(t, s.Each(t.Context(), func(key, value []byte) error {
				got = append(got, [2]string{string(key), string(value)})
				return nil
			}))
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d, pass %d: %d records came out of %d, or in another order", seed, pass, len(got), len(want))
			}
		}
		s.Close()
	}
}

func spilled(t *testing.T) (s *Sorter) {
	s = New(Limits{RunBytes: 1000, MergeBytes: 1 << 20})
	t.Cleanup(s.Close)
	for i := range 100 {
		check(t, s.Add(fmt.Appendf(nil, "%03d", i), bytes.Repeat([]byte{byte(i)}, 20)))
	}
	if len(s.runs) < 2 {
		t.Fatalf("there are %d runs", len(s.runs))
	}
	return s
}

func ignore(_, _ []byte) error { return nil }

func TestAnInterruptEndsAMerge(t *testing.T) {
	s := spilled(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := s.Each(ctx, ignore); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
