package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

// keyedCase is one compaction of a primary-key table.
type keyedCase struct {
	source   *ordersTable
	strategy string
	// alone leaves Paimon's compactor out.
	alone bool
}

func keyedCases(rows int64, risingCommits int) map[string]keyedCase {
	const buckets = 4
	base, large := loadedOrders("orders", buckets, rows), loadedOrders("large", 1, 10*rows/buckets)
	rising := &ordersTable{name: fmt.Sprint("rising-", risingCommits), buckets: buckets, rows: rows, commits: risingCommits}
	runs := &ordersTable{name: "runs", buckets: 1, rows: rows / buckets, keys: rows, commits: 1000}
	both := paimon.Options{"deletion-vectors.enabled": "true", "changelog-producer": "lookup"}
	return map[string]keyedCase{
		"full":         {source: base.updated(10), strategy: "full"},
		"vectors":      {source: base.updated(3).with("vectors", paimon.Options{"deletion-vectors.enabled": "true"}), strategy: "minor"},
		"lookup":       {source: base.updated(3).with("lookup", paimon.Options{"changelog-producer": "lookup"}), strategy: "minor"},
		"rising":       {source: rising, strategy: "full"},
		"large":        {source: large.updated(10), strategy: "full", alone: true},
		"large-lookup": {source: large.updated(10).with("vectors-lookup", both), strategy: "minor", alone: true},
		"runs":         {source: runs, strategy: "full", alone: true},
	}
}

// compactKeyedBenchmark compacts copies of primary-key tables with dredge and with
// Paimon's own compactor, each under its default options.
func compactKeyedBenchmark(flags *flag.FlagSet) func(workspace) error {
	size := flags.String("size", "1gb", "the `size` of a table of four buckets, before its updates")
	names := flags.String("cases", "full,vectors,lookup,rising,runs,large,large-lookup", "the `cases` to run; the last three are for dredge alone")
	risingCommits := flags.Int("rising_commits", 32, "the files in each bucket of the case rising")
	runs := flags.Int("runs", 3, "runs of each program; with 0, the tables are only written")
	alone := flags.Bool("alone", false, "leave out Paimon's compactor")
	kept := flags.String("tables", "", "a `folder` in which to keep the tables for the next time")
	return func(w workspace) error {
		bytes, err := paimon.ParseMemorySize(*size)
		if err != nil {
			return err
		}
		folder, err := filepath.Abs(filepath.Join(cmp.Or(*kept, w.dir), strings.ReplaceAll(*size, " ", "")))
		if err != nil {
			return err
		}
		cases := keyedCases(bytes/orderBytes, max(*risingCommits, 1))
		for name := range strings.SplitSeq(*names, ",") {
			c, known := cases[name]
			if !known {
				return fmt.Errorf("there is no case %q", name)
			}
			c.alone = c.alone || *alone
			r := &keyedRace{workspace: w, keyedCase: c, name: name, folder: folder}
			if r.sourcePath, err = c.source.build(folder); err == nil && *runs > 0 {
				err = r.run(*runs)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		return nil
	}
}

type keyedRace struct {
	workspace
	keyedCase
	race
	name, folder, sourcePath string
	// ours and theirs are the copies that dredge and Paimon compact.
	ours, theirs string
	// levels are those that held files after the first run.
	levels []int32
}

func (r *keyedRace) run(runs int) (err error) {
	// Hard links need the file system of the source.
	copies, err := os.MkdirTemp(r.folder, "copies-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(copies)) }()
	r.ours, r.theirs = filepath.Join(copies, "ours"), filepath.Join(copies, "theirs")
	levels, err := levelsOf(r.sourcePath)
	if err != nil {
		return err
	}
	fmt.Printf("%s: %s compaction on %d cores, with bucket=%d\n", r.name, r.strategy, runtime.NumCPU(), r.source.buckets)
	for _, number := range slices.Sorted(maps.Keys(levels)) {
		l := levels[number]
		fmt.Printf("  Level %d has %d files, %.0f MB and %d rows\n", number, l.files, float64(l.bytes)/1e6, l.rows)
	}
	if err := r.turns(runs, r.turn); err != nil {
		return err
	}
	if err := r.compareRows(); err != nil || r.alone {
		return err
	}
	return r.compareOutputs(runs + 2)
}

func (r *keyedRace) turn() error {
	err := r.compactLap("dredge", r.ours, func() (cost, error) {
		// Whether there is anything to expire would depend on the age of a kept table.
		return r.runDredge(new(any), 0, "compact", "--path", r.ours, "--compact_strategy", r.strategy, "--keep_snapshots")
	})
	if err != nil || r.alone {
		return err
	}
	p, err := newPeer("bucket-compactor", r.theirs, strconv.Itoa(runtime.NumCPU()), r.strategy)
	if err != nil {
		return err
	}
	defer p.close()
	if err := r.compactLap("Paimon's compactor, cold", r.theirs, p.round); err != nil {
		return err
	}
	return r.compactLap("Paimon's compactor, warm", r.theirs, p.round)
}

// compactLap requires that every run empties level 0 and fills the same levels, so
// that both sides are timed on the same work.
func (r *keyedRace) compactLap(name, path string, run func() (cost, error)) error {
	if err := errors.Join(os.RemoveAll(path), linkTree(r.sourcePath, path)); err != nil {
		return err
	}
	return r.lap(name, run, func() error {
		levels, err := levelsOf(path)
		filled := slices.Sorted(maps.Keys(levels))
		if r.levels == nil {
			r.levels = filled
		}
		if err == nil && (levels[0].files > 0 || !slices.Equal(filled, r.levels)) {
			err = fmt.Errorf("it left files in the levels %v, and the first run in %v", filled, r.levels)
		}
		return err
	})
}

// compareRows has Java read the last output of each side.
func (r *keyedRace) compareRows() error {
	want, err := r.source.mergedRows(r.folder)
	if err != nil {
		return err
	}
	ours, err := digestOf(r.ours)
	if err != nil {
		return err
	}
	if ours.rows != want {
		return fmt.Errorf("dredge turned the rows %s into %s", want, ours.rows)
	}
	rows, _, _ := strings.Cut(ours.rows, ":")
	fmt.Printf("  Java reads the source's %s rows from dredge's output, in the levels %v\n", rows, r.levels)
	if r.alone {
		return nil
	}
	theirs, err := digestOf(r.theirs)
	if err != nil {
		return err
	}
	if ours != theirs {
		return fmt.Errorf("dredge's output has %+v, and Paimon's %+v", ours, theirs)
	}
	events, _, _ := strings.Cut(ours.changelog, ":")
	fmt.Printf("  Paimon's output has the same rows, and the same changelog of %s records\n", events)
	return nil
}

// compareOutputs has one JVM scan dredge's output and Paimon's in turn.
func (r *keyedRace) compareOutputs(scans int) error {
	ourBytes, ourErr := addedBytes(r.sourcePath, r.ours)
	theirBytes, theirErr := addedBytes(r.sourcePath, r.theirs)
	scanned, err := compareScans(r.ours, r.theirs, scans)
	if err := errors.Join(ourErr, theirErr, err); err != nil {
		return err
	}
	fmt.Printf("  Beside Paimon, dredge wrote %s, and Java scans its table in %s\n", withRatio("%.1f MB", float64(ourBytes)/1e6, float64(theirBytes)/1e6), scanned)
	return nil
}

type levelSize struct{ files, bytes, rows int64 }

// levelsOf sums the live files of each level over a table's buckets.
func levelsOf(path string) (map[int32]levelSize, error) {
	ctx, t := context.Background(), table.Open(store.Local(), path)
	snapshot, err := t.LatestSnapshot(ctx)
	if err != nil {
		return nil, err
	}
	levels := map[int32]levelSize{}
	_, err = t.LiveEntries(ctx, snapshot, table.Filter{}, func(e paimon.Entry) error {
		l := levels[e.File.Level]
		levels[e.File.Level] = levelSize{l.files + 1, l.bytes + e.File.FileSize, l.rows + e.File.RowCount}
		return nil
	})
	return levels, err
}

// addedBytes is the size of the files that a copy has and its source has not: data,
// changelog, deletion vectors and metadata.
func addedBytes(source, copied string) (bytes int64, err error) {
	err = fs.WalkDir(os.DirFS(copied), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if _, err := os.Stat(filepath.Join(source, path)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			bytes += info.Size()
		}
		return err
	})
	return bytes, err
}
