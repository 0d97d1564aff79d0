package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"flag"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// partitionsBenchmark expires a tenth of a table's hourly partitions with dredge and
// with Paimon. Neither opens a data file, so the table has only metadata.
func partitionsBenchmark(flags *flag.FlagSet) func(workspace) error {
	count := flags.Int("partitions", 100_000, "partitions in the table")
	files := flags.Int("files", 10, "files in each partition")
	runs := flags.Int("runs", 1, "runs of each program")
	return func(w workspace) error {
		original, root, expired := filepath.Join(w.dir, "original"), filepath.Join(w.dir, "t"), *count/10
		if err := writeHourlyTable(original, *count, expired, *files); err != nil {
			return err
		}
		paimonLine, err := oracle.CommandLine(oracle.Paimon2, "expire_partitions", oracle.Table{Path: root}, oracle.ExpirePartitions{MaxExpires: *count})
		if err != nil {
			return err
		}
		var r race
		lap := func(name string, left int, run func() (cost, error)) error {
			if err := cmp.Or(os.RemoveAll(root), linkTree(original, root)); err != nil {
				return err
			}
			return r.lap(name, run, func() error { return checkHourlyTable(root, left**files, (left-*count+expired)**files) })
		}
		dredge := func(args ...string) func() (cost, error) {
			return func() (cost, error) {
				took, err := w.runDredge(new(any), 0, append([]string{"expire_partitions", "--path", root, "--max_expires", strconv.Itoa(*count)}, args...)...)
				if err == nil && took.peakBytes > 512e6 {
					err = fmt.Errorf("it needs more than 512 MB: %v", took)
				}
				return took, err
			}
		}
		return r.turns(*runs, func() error {
			return errors.Join(
				lap("dredge", *count-expired, dredge()),
				lap("dredge, with nothing due", *count, dredge("--expiration_time", "50000 d")),
				lap("Paimon's expiry, cold", *count-expired, func() (cost, error) { return measure(new(any), exec.Command(paimonLine[0], paimonLine[1:]...), 0) }),
			)
		})
	}
}

// writeHourlyTable puts the expired partitions in the year 2000 and on, and the others after today.
func writeHourlyTable(root string, count, expired, files int) (err error) {
	w := &sizedWriter{tableSize: tableSize{schemas: 1, columns: 2}, when: time.Now()}
	w.table = table.Open(unsynced{store.Local(), w.when}, root)
	w.writeSchemas()
	w.schema.Fields[w.columns].Type = paimon.ParseType("STRING")
	w.schema.Options = paimon.Options{"partition.expiration-time": "30 d", "partition.timestamp-formatter": "yyyyMMddHH"}
	w.writeSchema(w.table)
	if w.writer, err = w.table.NewWriter(w.schema); err != nil {
		return err
	}
	stats, names := w.columnStats()
	var base []paimon.ManifestMeta
	var entries []paimon.Entry
	for i, id := 0, 0; i < count && w.err == nil; i++ {
		first := w.when.UTC()
		if i < expired {
			first = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
		}
		partition := w.row([]any{first.Add(time.Duration(i) * time.Hour).Format("2006010215")}, w.schema.PartitionTypes())
		for range files {
			entries = append(entries, w.entry(partition, 0, stats, names))
		}
		// Such manifests are half the default size, so each program's commit also merges them all.
		if len(entries) >= 200_000 || i == count-1 {
			id++
			base, entries = slices.Concat(base, w.commit(id, base, entries)), nil
			w.write(w.table.HintPath(table.LatestSnapshotHint), []byte(strconv.Itoa(id)))
		}
	}
	return w.err
}

// checkHourlyTable counts the live files, and those of them that are in expired partitions.
func checkHourlyTable(root string, wantLive, wantOld int) error {
	ctx := context.Background()
	base, err := commit.ReadNewest(ctx, store.Local(), compaction.Table{Path: root})
	if err != nil {
		return err
	}
	var live, old int
	types := base.Schema.PartitionTypes()
	_, err = base.Table.LiveEntries(ctx, base.Snapshot, table.Filter{}, func(e paimon.Entry) error {
		values, err := paimon.DecodeRow(e.Partition, types)
		if live++; err == nil && values[0].(string) < "2020" {
			old++
		}
		return err
	})
	if err == nil && (live != wantLive || old != wantOld) {
		err = fmt.Errorf("it left %d files, %d of them expired; want %d and %d", live, old, wantLive, wantOld)
	}
	return err
}
