package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/lakedredge/dredge/model/paimon"
)

const (
	// orderBytes is about what a row of dredge.peers.Orders takes in a large file.
	orderBytes = 35
	// changeCommits is the number of level-0 files that updates leave in a bucket. With
	// the top level they make five sorted runs, at which Paimon compacts by default.
	changeCommits = 4
)

// ordersTable says how Java writes a table of orders.
type ordersTable struct {
	name    string
	buckets int
	// base, if set, is the table whose files this one starts with.
	base *ordersTable
	// rows are written in commits. They change random ids below keys, or without keys
	// are new orders with rising ids.
	rows, keys int64
	commits    int
	// atTop has Paimon then move the files to the top level.
	atTop bool
	// options are added to the base's schema, in place of any writing. They are
	// those that make no difference to a write-only writer.
	options paimon.Options
}

func loadedOrders(name string, buckets int, rows int64) *ordersTable {
	return &ordersTable{name: name, buckets: buckets, rows: rows, commits: 1, atTop: true}
}

// updated returns the table after as many random changes as some percent of its rows.
func (t *ordersTable) updated(percent int64) *ordersTable {
	return &ordersTable{
		name: fmt.Sprintf("%s-updated-%d", t.name, percent), buckets: t.buckets, base: t,
		rows: t.rows * percent / 100, keys: t.rows, commits: changeCommits,
	}
}

func (t *ordersTable) with(suffix string, options paimon.Options) *ordersTable {
	return &ordersTable{name: t.name + "-" + suffix, buckets: t.buckets, base: t, options: options}
}

// build writes the table in a folder, unless it is there already, and returns its path.
func (t *ordersTable) build(folder string) (string, error) {
	path := filepath.Join(folder, t.name)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return path, err
	}
	unfinished := path + ".unfinished"
	if err := os.RemoveAll(unfinished); err != nil {
		return "", err
	}
	if t.base != nil {
		base, err := t.base.build(folder)
		if err == nil {
			err = linkTree(base, unfinished)
		}
		if err != nil {
			return "", err
		}
	}
	fmt.Fprintln(os.Stderr, "  writing", path)
	if err := t.write(unfinished); err != nil {
		return "", fmt.Errorf("write %s: %w", path, err)
	}
	return path, os.Rename(unfinished, path)
}

func (t *ordersTable) write(path string) error {
	if t.options != nil {
		return addOptions(filepath.Join(path, "schema", "schema-0"), t.options)
	}
	_, err := runPeer("orders", path, strconv.Itoa(t.buckets), fmt.Sprint(t.rows), strconv.Itoa(t.commits), fmt.Sprint(t.keys))
	if err == nil && t.atTop {
		_, err = runPeer("bucket-compactor", path, "1", "full")
	}
	return err
}

// addOptions replaces a schema file, which is a hard link, with one that has more options.
func addOptions(path string, more paimon.Options) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var schema map[string]json.RawMessage
	var options paimon.Options
	if err := errors.Join(json.Unmarshal(data, &schema), json.Unmarshal(schema["options"], &options)); err != nil {
		return fmt.Errorf("parse %s: %w", path, err)
	}
	maps.Copy(options, more)
	if schema["options"], err = json.Marshal(options); err != nil {
		return err
	}
	if data, err = json.Marshal(schema); err != nil {
		return err
	}
	if err := os.Remove(path); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}

// mergedRows returns the digest of the rows that Java gets by merging all the files
// of a table that is built. It is kept beside the table.
func (t *ordersTable) mergedRows(folder string) (string, error) {
	if t.options != nil { // With deletion vectors, a read would skip level 0.
		return t.base.mergedRows(folder)
	}
	path, err := t.build(folder)
	if err != nil {
		return "", err
	}
	if kept, _ := os.ReadFile(path + ".digest"); len(kept) > 0 {
		return string(kept), nil
	}
	sum, err := digestOf(path)
	if err != nil {
		return "", err
	}
	return sum.rows, os.WriteFile(path+".digest", []byte(sum.rows), 0o644)
}

// tableDigest has a count and a sum of hashes for a table's rows, and for its changelog.
type tableDigest struct{ rows, changelog string }

func digestOf(path string) (tableDigest, error) {
	answer, err := runPeer("digest", path)
	rows, changelog, _ := strings.Cut(answer, " ")
	return tableDigest{rows, changelog}, err
}
