package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lakedredge/dredge/internal/testkit/hdfstest"
	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/transforms"
)

// orphansHDFSBenchmark cleans one table on Hadoop's mini cluster, with as many calls at once
// allowed on each side, and counts each program's calls to the name node on the wire.
func orphansHDFSBenchmark(flags *flag.FlagSet) func(workspace) error {
	hdfstest.Isolate(exec.Command("go", "mod", "download").Run, func() error { _, err := oracle.PeersJar(); return err })
	s := shape{tables: 1, Workload: paimontest.Workload{Snapshots: 100}}
	flags.IntVar(&s.LiveFiles, "files", 20_000, "live files in the table")
	flags.IntVar(&s.Partitions, "partitions", 200, "partitions that they are spread over")
	flags.IntVar(&s.Orphans, "orphans", 2000, "orphans among them")
	runs := flags.Int("runs", 3, "runs of each program")
	return func(w workspace) error {
		cluster, err := hdfstest.Run(w.dir, hdfstest.Options{})
		if err != nil {
			return err
		}
		defer cluster.Close()
		return w.withWarehouse(s, func(local *warehouse) error {
			h, err := upload(cluster, local, filepath.Join(w.dir, "orphans"))
			if err != nil {
				return err
			}
			r := &race{requests: h.countCalls}
			return r.turns(*runs, func() error { return h.turn(w, r) })
		})
	}
}

// hdfsWarehouse is a copy of a generated warehouse, at /warehouse.
type hdfsWarehouse struct {
	cluster *hdfstest.Cluster
	// live is what must be left of it, and orphans a local folder with the rest.
	live    []string
	orphans string
	planted int
	calls   int64
	// last has the calls between the last two counts.
	last map[string]int
}

func upload(cluster *hdfstest.Cluster, local *warehouse, orphans string) (*hdfsWarehouse, error) {
	h := &hdfsWarehouse{cluster: cluster, orphans: orphans, planted: len(local.orphans)}
	for _, path := range local.orphans {
		apart := orphans + strings.TrimPrefix(path, local.root)
		if err := errors.Join(os.MkdirAll(filepath.Dir(apart), 0o755), os.Rename(path, apart)); err != nil {
			return nil, err
		}
	}
	if err := cluster.Do("upload", "/warehouse", local.root); err != nil {
		return nil, err
	}
	var folders int
	var err error
	h.live, folders, err = h.list()
	fmt.Printf("copied to HDFS: %d files that stay, in %d folders\n", len(h.live), folders)
	return h, errors.Join(err, cluster.Do("upload", "/warehouse", orphans))
}

func (h *hdfsWarehouse) list() (files []string, folders int, _ error) {
	ctx := context.Background()
	st, err := store.Open(ctx, store.Config{})
	for dirs := []string{h.cluster.Root + "/warehouse"}; err == nil && len(dirs) > 0; dirs, folders = dirs[1:], folders+1 {
		var entries []store.Entry
		entries, err = store.ListAll(ctx, st, store.ListRequest{Dir: dirs[0], NamesOnly: true})
		for _, entry := range entries {
			if path := store.Join(dirs[0], entry.Name); entry.Kind == store.Dir {
				dirs = append(dirs, path)
			} else {
				files = append(files, path)
			}
		}
	}
	return files, folders, err
}

func (h *hdfsWarehouse) countCalls() int64 {
	h.last = h.cluster.Fronts[0].TakeCalls()
	for _, n := range h.last {
		h.calls += int64(n)
	}
	return h.calls
}

func (h *hdfsWarehouse) printCalls() { fmt.Fprintln(os.Stderr, "  calls:", h.last) }

// checkCleaned fails unless exactly the orphans have gone, and brings them back.
func (h *hdfsWarehouse) checkCleaned() error {
	h.printCalls()
	if left, _, err := h.list(); err != nil {
		return err
	} else if !slices.Equal(left, h.live) {
		return fmt.Errorf("the %d files that are left are not the %d live ones", len(left), len(h.live))
	}
	return h.cluster.Do("upload", "/warehouse", h.orphans)
}

func (h *hdfsWarehouse) turn(w workspace, r *race) error {
	table := fmt.Sprintf("%s/warehouse/%s.db/t0", h.cluster.Root, database)
	err := r.lap("dredge", func() (cost, error) {
		return w.runDredge(new(orphansResult), 0, "remove_orphan_files", "--path", table)
	}, h.checkCleaned)
	if err != nil {
		return err
	}
	var planned orphansResult
	err = r.lap("dredge, dry run", func() (cost, error) {
		return w.runDredge(&planned, 0, "remove_orphan_files", "--path", table, "--dry_run")
	}, func() error {
		if h.printCalls(); planned.Orphans != h.planted {
			return fmt.Errorf("it found %d of %d orphans", planned.Orphans, h.planted)
		}
		return nil
	})
	if err != nil {
		return err
	}
	p, err := newPeer("cleaner", "path="+table, "file-operation.thread-num="+strconv.Itoa(transforms.DefaultParallelism))
	if err != nil {
		return err
	}
	return r.peerLaps(cleanerName, p, h.checkCleaned)
}
