package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/paimontest"
)

// scaleBenchmark cleans a table, then tables of ten times its size in several
// shapes, then its files spread over many tables, and on a disk over many folders.
// The large ones lie in an S3 server with no delay, since a disk takes far longer
// to fill than to clean.
func scaleBenchmark(flags *flag.FlagSet) func(workspace) error {
	files := flags.Int("files", 10_000_000, "live files in each large table")
	chosen := flags.String("shapes", "base,large,one-partition,many-folders,many-tables,base-on-disk,folders-on-disk", "the `shapes` to run")
	runs := flags.Int("runs", 3, "runs on each")
	return func(w workspace) error {
		shapes := map[string]shape{
			"base":          bucketShape(1, *files/10, *files/1000),
			"large":         bucketShape(1, *files, *files/100),
			"one-partition": bucketShape(1, *files, 1),
			// A partition is two folders: its own, and its bucket's.
			"many-folders":    bucketShape(1, *files, *files/20),
			"many-tables":     bucketShape(1000, *files/10_000, 10),
			"base-on-disk":    {tables: 1, Workload: workload(*files/10, *files/1000)},
			"folders-on-disk": {tables: 1, Workload: workload(*files/10, *files/20)},
		}
		// Shapes are compared with the first that lay in the same kind of store.
		byStore := map[bool]*race{false: {}, true: {}}
		for name := range strings.SplitSeq(*chosen, ",") {
			s, known := shapes[name]
			if !known {
				return fmt.Errorf("there is no shape %q", name)
			}
			err := w.withWarehouse(s, func(own *race, h *warehouse) error {
				r := byStore[s.inBucket]
				r.requests = own.requests
				for range max(*runs, 1) {
					if err := r.lap(name, func() (cost, error) { return w.removeOrphans(h, new(orphansResult), 0) }, h.checkCleaned); err != nil {
						return err
					}
				}
				if name != "large" {
					return nil
				}
				return w.interruptions(h, r.median(name).wall)
			})
			if err != nil {
				return err
			}
		}
		return errors.Join(byStore[true].print(), byStore[false].print())
	}
}

// interruptions stops a clean of a bucket early, halfway and late. Each time it must
// leave no scratch file, have deleted only orphans, and count exactly those.
func (w workspace) interruptions(h *warehouse, whole time.Duration) error {
	for _, percent := range []time.Duration{20, 50, 80} {
		var result orphansResult
		after := whole * percent / 100
		took, err := w.removeOrphans(h, &result, after)
		deleted := h.server.Undelete()
		if errors.Is(err, errEndedFirst) {
			fmt.Printf("  Not interrupted: it ended within %.1f s\n", after.Seconds())
			continue
		} else if err != nil {
			return err
		}
		for _, path := range deleted {
			if _, orphan := slices.BinarySearch(h.orphans, path); !orphan {
				return fmt.Errorf("an interrupted clean deleted %q", path)
			}
		}
		if len(deleted) != result.Deleted {
			return fmt.Errorf("an interrupted clean deleted %d files, and reported %d", len(deleted), result.Deleted)
		}
		fmt.Printf("  Interrupted after %.1f s and %d deletes, it ended %.1f s later and left no scratch file\n", after.Seconds(), len(deleted), (took.wall - after).Seconds())
	}
	return nil
}

func bucketShape(tables, files, partitions int) shape {
	s := shape{tables: tables, inBucket: true, Workload: workload(files, partitions)}
	if tables > 1 {
		s.Snapshots = 10
	}
	return s
}

func workload(files, partitions int) paimontest.Workload {
	return paimontest.Workload{LiveFiles: files, Orphans: files / 10, Partitions: max(partitions, 1), Snapshots: 100}
}
