// Mktables has Java Paimon write the tables that are committed: the demo's warehouse and
// testdata/tables. Run it from the repository's root, with the names of those to replace or none for all:
//
//	go run ./internal/testkit/oracle/mktables [demo] [avro-snappy] ...
package main

import (
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

func main() {
	log.SetFlags(0)
	if _, err := os.Stat("testdata/oracle"); err != nil {
		log.Fatalf("run this from the repository's root: %v", err)
	}
	names := os.Args[1:]
	if len(names) == 0 {
		names = append(slices.Sorted(maps.Keys(fixtures())), "iceberg", "demo")
	}
	for _, name := range names {
		if err := remake(name); err != nil {
			log.Fatalf("make %s: %v", name, err)
		}
	}
}

func remake(name string) error {
	switch name {
	case "demo":
		return replace("cmd/dredge/internal/demo/warehouse", writeDemo)
	case "iceberg":
		return replace("testdata/tables/iceberg", writeIceberg)
	}
	f, ok := fixtures()[name]
	if !ok {
		return fmt.Errorf("no such table; choose demo, iceberg or one of %v", slices.Sorted(maps.Keys(fixtures())))
	}
	return replace(filepath.Join("testdata/tables", name), f.write)
}

// replace empties dir, has write fill it, and removes the empty folders that Git would not keep.
func replace(dir string, write func(dir string) error) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := write(dir); err != nil {
		return err
	}
	var folders []string
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			folders = append(folders, path)
		}
		return err
	})
	for _, folder := range slices.Backward(folders) {
		_ = os.Remove(folder) // fails for those that hold something
	}
	return err
}
