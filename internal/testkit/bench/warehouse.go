package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/bench/bucket"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/io/store"
)

const database = "db"

// shape is the size of a generated warehouse, whose tables are all alike.
type shape struct {
	paimontest.Workload
	tables int
	// inBucket puts it in an S3 server that delays each request, and not on disk.
	inBucket bool
	delay    time.Duration
}

func (s shape) String() string {
	place := "on disk"
	if s.inBucket {
		place = fmt.Sprintf("in an S3 server that adds %v to each request", s.delay)
	}
	return fmt.Sprintf("%d table(s) of %d live files and %d orphans in %d partitions, with %d snapshots, %s",
		s.tables, s.LiveFiles, s.Orphans, s.Partitions, s.Snapshots, place)
}

// warehouse holds generated tables with orphans, which it can bring back.
type warehouse struct {
	shape
	root string
	// orphans are in order.
	orphans []string
	// isOrphan, if set, stands for orphans, of which there are too many to hold.
	isOrphan func(path string) bool
	// server is nil on a disk, and files counts only there.
	server *bucket.Server
	files  int
}

func (w workspace) generate(s shape) (*warehouse, error) {
	fmt.Println(s)
	h := &warehouse{shape: s}
	st, builder := store.Local(), new(bucket.Builder)
	var err error
	if s.inBucket {
		h.root, st = bucket.Root+"/warehouse", builder
	} else if h.root, err = os.MkdirTemp(w.dir, "warehouse-"); err != nil {
		return nil, err
	}
	for i := range s.tables {
		if err := paimontest.Generate(context.Background(), st, h.tablePath(i), s.Workload); err != nil {
			return nil, err
		}
	}
	err = h.plant(st)
	if s.inBucket {
		h.server = builder.Serve(time.Now().Add(-paimontest.GeneratedAge), s.delay)
	} else if err == nil {
		h.files, err = countFiles(h.root)
	}
	return h, err
}

func (h *warehouse) tablePath(i int) string {
	return fmt.Sprintf("%s/%s.db/t%d", h.root, database, i)
}

func (h *warehouse) plant(st store.Store) error {
	h.orphans = nil
	for i := range h.tables {
		paths, err := paimontest.PlantOrphans(context.Background(), st, h.tablePath(i), h.Workload)
		if err != nil {
			return err
		}
		h.orphans = append(h.orphans, paths...)
	}
	slices.Sort(h.orphans)
	return nil
}

func (h *warehouse) close() error {
	if h.server != nil {
		h.server.Close()
		return nil
	}
	return os.RemoveAll(h.root)
}

// newRace counts the requests to some warehouses, which lie in one kind of store.
func newRace(warehouses ...*warehouse) *race {
	if warehouses[0].server == nil {
		return &race{}
	}
	return &race{requests: func() (n int64) {
		for _, h := range warehouses {
			n += h.server.Requests()
		}
		return n
	}}
}

// settings returns the store's settings, as key=value.
func (h *warehouse) settings() []string {
	if h.server == nil {
		return nil
	}
	return h.server.Settings()
}

// flags select the tables, for dredge and for Paimon's Flink action alike.
func (h *warehouse) flags() []string {
	flags := []string{"--warehouse", h.root, "--database", database}
	for _, setting := range h.settings() {
		flags = append(flags, "--catalog_conf", setting)
	}
	return flags
}

// checkCleaned fails unless exactly the orphans have gone, and brings them back.
func (h *warehouse) checkCleaned() error {
	if h.isOrphan != nil {
		orphans, others := 0, 0
		h.server.UndeleteEach(func(path string) {
			if h.isOrphan(path) {
				orphans++
			} else {
				others++
			}
		})
		if orphans != h.Orphans || others > 0 {
			return fmt.Errorf("it deleted %d of the %d orphans, and %d other files", orphans, h.Orphans, others)
		}
		return nil
	} else if h.server != nil {
		if deleted := h.server.Undelete(); !slices.Equal(deleted, h.orphans) {
			return fmt.Errorf("the %d deleted files are not the %d orphans", len(deleted), len(h.orphans))
		}
		return nil
	}
	for _, path := range h.orphans {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("the orphan %q was left", path)
		}
	}
	if left, err := countFiles(h.root); err != nil {
		return err
	} else if left != h.files-len(h.orphans) {
		return fmt.Errorf("%d files went, but there were %d orphans", h.files-left, len(h.orphans))
	}
	return h.plant(store.Local())
}

func countFiles(root string) (n int, err error) {
	err = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			n++
		}
		return err
	})
	return n, err
}
