package keyedtest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/lakedredge/dredge/model/paimon"
)

// Check fails the test unless the newest snapshot has the rows that were put, and keeps
// what readers rely on. If the table has a lookup or full-compaction changelog and none
// of its snapshots has expired, that must replay to the rows that have been compacted.
func (k *Table) Check() {
	k.t.Helper()
	if err := k.check(); err != nil {
		k.t.Fatal(err)
	}
}

func (k *Table) check() error {
	snapshot, producer := k.Latest(), k.options["changelog-producer"]
	vectors, unmerged := k.Vectors(snapshot), k.options["deletion-vectors.enabled"] == "true"
	var all, upper, streamed []record
	var stored int64
	for _, e := range k.Live() {
		records := k.readFile(e)
		if err := k.checkEntry(e, records); err != nil {
			return err
		}
		deleted := vectors[e.File.FileName]
		delete(vectors, e.File.FileName)
		for position, r := range records {
			if stored++; deleted != nil && deleted.ContainsInt(position) {
				continue
			}
			if all = append(all, r); e.File.Level > 0 {
				upper = append(upper, r)
			}
			if e.File.Level == defaultTop || e.File.Level > 0 && producer == "lookup" {
				streamed = append(streamed, r)
			}
		}
	}
	switch {
	case len(vectors) > 0:
		return fmt.Errorf("files that are gone have deletion vectors: %v", slices.Collect(maps.Keys(vectors)))
	case stored != *snapshot.TotalRecordCount:
		return fmt.Errorf("snapshot %d counts %d rows, and its files hold %d", snapshot.ID, *snapshot.TotalRecordCount, stored)
	case unmerged && len(merge(upper)) != len(upper):
		return fmt.Errorf("above level 0 there are %d unmarked records, for %d rows", len(upper), len(merge(upper)))
	case !maps.Equal(merge(all), k.model):
		return fmt.Errorf("the table has %d rows that are not the %d which were put", len(merge(all)), len(k.model))
	case k.Snapshots()[0] == 1 && (producer == "lookup" || producer == "full-compaction"):
		return k.checkChangelog(merge(streamed))
	}
	return nil
}

const defaultTop = 5

func (k *Table) checkEntry(e paimon.Entry, records []record) error {
	var retractions int64
	for i, r := range records {
		if i > 0 && r.id <= records[i-1].id {
			return fmt.Errorf("%s is not in order of key", e.File.FileName)
		} else if r.retracts() {
			retractions++
		}
	}
	if f := e.File; e.TotalBuckets != k.buckets || *f.DeleteRowCount != retractions || f.RowCount != int64(len(records)) ||
		!slices.Equal(f.MinKey, keyRow(records[0].id)) || !slices.Equal(f.MaxKey, keyRow(records[len(records)-1].id)) {
		return fmt.Errorf("the entry %+v does not describe its file", e)
	}
	return nil
}

// merge returns the value of each key's last record, unless that retracts it.
func merge(records []record) map[key]int64 {
	rows := map[key]int64{}
	for _, r := range slices.SortedFunc(slices.Values(records), func(a, b record) int { return cmp.Compare(a.sequence, b.sequence) }) {
		if rows[r.key] = r.value; r.retracts() {
			delete(rows, r.key)
		}
	}
	return rows
}

// checkChangelog is strict, so it finds a change that is repeated as well as one that is lost.
func (k *Table) checkChangelog(want map[key]int64) error {
	rows := map[key]int64{}
	for _, id := range k.Snapshots() {
		for _, e := range k.Changelog(id) {
			for _, r := range k.readFile(e) {
				if value, live := rows[r.key]; live != r.retracts() || live && value != r.value {
					return fmt.Errorf("the change %+v of snapshot %d does not follow from those before it", r, id)
				}
				if rows[r.key] = r.value; r.retracts() {
					delete(rows, r.key)
				}
			}
		}
	}
	if !maps.Equal(rows, want) {
		return fmt.Errorf("the changelog gives %d rows that are not the %d which were compacted", len(rows), len(want))
	}
	return nil
}
