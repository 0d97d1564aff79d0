//go:build interop

package main

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

// keyedRow is one version of a row. No two that are written have the same version.
type keyedRow struct {
	id, version int64
	note        string
}

// rowChange has one of the kinds +I, -U, +U and -D.
type rowChange struct {
	kind string
	keyedRow
}

// String spells a change as dredge.peers.ChangeWriter does.
func (c rowChange) String() string {
	return c.kind + "," + strconv.FormatInt(c.id, 10) + "," + strconv.FormatInt(c.version, 10) + "," + c.note
}

func parseChanges(t *testing.T, list string) (changes []rowChange) {
	for text := range strings.FieldsSeq(list) {
		var c rowChange
		_, err := fmt.Sscan(strings.ReplaceAll(text, ",", " "), &c.kind, &c.id, &c.version, &c.note)
		check(t, err)
		changes = append(changes, c)
	}
	return changes
}

// sourceDatabase is the model: it makes seeded changes to its rows, and reports them as CDC does.
type sourceDatabase struct {
	random        *rand.Rand
	rows          map[int64]keyedRow
	keys, version int64
}

func newSourceDatabase(keys int64) *sourceDatabase {
	return &sourceDatabase{random: rand.New(rand.NewPCG(1, 1)), rows: map[int64]keyedRow{}, keys: keys}
}

// load inserts every key, so that a table's top level is large and later compactions are minor.
func (d *sourceDatabase) load() (changes []rowChange) {
	for id := range d.keys {
		changes = append(changes, d.put("+I", id))
	}
	return changes
}

// change makes n changes, half of them to a few keys that are deleted and inserted again and again.
func (d *sourceDatabase) change(n int) (changes []rowChange) {
	const hotKeys = 100
	for range n {
		id := d.random.Int64N(d.keys)
		if d.random.IntN(2) == 0 {
			id -= id % (d.keys / hotKeys)
		}
		switch old, exists := d.rows[id]; {
		case !exists:
			changes = append(changes, d.put("+I", id))
		case d.random.IntN(4) == 0:
			delete(d.rows, id)
			changes = append(changes, rowChange{"-D", old})
		default:
			changes = append(changes, rowChange{"-U", old}, d.put("+U", id))
		}
	}
	return changes
}

func (d *sourceDatabase) put(kind string, id int64) rowChange {
	d.version++
	d.rows[id] = keyedRow{id, d.version, strconv.FormatUint(d.random.Uint64(), 36)}
	return rowChange{kind, d.rows[id]}
}

// keyedTable is a write-only table of keyedRows, and what a streaming reader has made of it.
type keyedTable struct {
	oracle.Table
	t       *testing.T
	options paimon.Options

	replayed map[int64]keyedRow
	// versions has the newest that the reader has seen of each key, even if that was then deleted.
	versions map[int64]int64
	events   int

	// compactions are dredge's snapshots, among the first few that have been read.
	compactions   []int64
	snapshotsRead int64
}

const withVectors, withLookup = "deletion-vectors.enabled=true", "changelog-producer=lookup"

// createKeyedTable takes options as key=value. Small files give a level several of them.
func createKeyedTable(t *testing.T, path string, settings ...string) *keyedTable {
	options := paimon.Options{"write-only": "true", "bucket": "2", "target-file-size": "64 kb", "continuous.discovery-interval": "200 ms"}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		options[key] = value
	}
	k := &keyedTable{Table: oracle.Table{Path: path}, t: t, options: options, replayed: map[int64]keyedRow{}, versions: map[int64]int64{}}
	check(t, oracle.Java(t, oracle.Paimon2).Create(k.Table, oracle.Schema{
		Columns: oracle.Columns("id BIGINT NOT NULL", "version BIGINT", "note STRING"), PrimaryKeys: []string{"id"}, Options: options,
	}))
	return k
}

// replay applies what a streaming reader saw. A lookup changelog retracts exactly the row
// that it last added, so an event that is lost or repeated breaks the next one of its key.
// Without one, the reader sees only the last change of a key in each of the writer's commits.
func (k *keyedTable) replay(changes []rowChange) {
	exact := k.options["changelog-producer"] == "lookup"
	for i, c := range changes {
		old, exists := k.replayed[c.id]
		var fits bool
		if c.kind[0] == '+' {
			updates := i > 0 && changes[i-1].kind == "-U" && changes[i-1].id == c.id
			fits = c.version > k.versions[c.id] && (!exact || !exists && updates == (c.kind == "+U"))
			k.replayed[c.id], k.versions[c.id] = c.keyedRow, c.version
		} else {
			fits = !exact || old == c.keyedRow
			delete(k.replayed, c.id)
		}
		if !fits {
			k.t.Fatalf("%s: event %d is %v, while the reader has %+v and has seen version %d", k.Path, k.events, c, old, k.versions[c.id])
		}
		k.events++
	}
}

// commits counts dredge's so far.
func (k *keyedTable) commits() int {
	for opened := table.Open(store.Local(), k.Path); ; k.snapshotsRead++ {
		snapshot, err := opened.Snapshot(k.t.Context(), k.snapshotsRead+1)
		if errors.Is(err, store.ErrNotFound) {
			return len(k.compactions)
		} else if check(k.t, err); snapshot.ByDredge() {
			k.compactions = append(k.compactions, snapshot.ID)
		}
	}
}

// levels returns those that hold files, in order.
func (k *keyedTable) levels() []int32 {
	opened, found := table.Open(store.Local(), k.Path), map[int32]bool{}
	snapshot, err := opened.LatestSnapshot(k.t.Context())
	check(k.t, err)
	_, err = opened.LiveEntries(k.t.Context(), snapshot, table.Filter{}, func(entry paimon.Entry) error {
		found[entry.File.Level] = true
		return nil
	})
	check(k.t, err)
	return slices.Sorted(maps.Keys(found))
}

// waitForCompaction returns once level 0 is empty, or the command has ended.
func (k *keyedTable) waitForCompaction(command *launcher) {
	waitUntil(k.t, "level 0 is empty", func() bool { return k.levels()[0] > 0 || command.hasExited() })
}

// wantRows requires that Java reads the model's rows.
func (k *keyedTable) wantRows(model *sourceDatabase) {
	k.t.Helper()
	var want []string
	for _, row := range model.rows {
		want = append(want, fmt.Sprintf("[%d,%d,%q]", row.id, row.version, row.note))
	}
	slices.Sort(want)
	got, err := oracle.Java(k.t, oracle.Paimon2).Rows(k.Table)
	check(k.t, err)
	for i, row := range got {
		got[i] = strings.TrimPrefix(row, "+U") // A read that merges gives the kind of a key's last record.
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		same := 0
		for same < min(len(got), len(want)) && got[same] == want[same] {
			same++
		}
		k.t.Errorf("%s has %d rows, want %d; they part at %s, want %s", k.Path, len(got), len(want), firstRow(got[same:]), firstRow(want[same:]))
	}
}

func firstRow(rows []string) []string { return rows[:min(len(rows), 1)] }

// wantEachKeyOnce reads some of dredge's snapshots. A row that a deletion vector has
// missed is there twice, but only until a compaction next merges its file.
func (k *keyedTable) wantEachKeyOnce() {
	const samples = 20
	for i := 0; i < k.commits(); i += 1 + k.commits()/samples {
		ids, err := oracle.Java(k.t, oracle.Paimon2).IDs(k.AtSnapshot(k.compactions[i]), "id")
		check(k.t, err)
		if rows := len(ids); len(slices.Compact(ids)) != rows {
			k.t.Errorf("%s has a key twice in snapshot %d", k.Path, k.compactions[i])
		}
	}
}

// write has Java commit the last change of each key without Flink: first the rows, then the deletes.
func (k *keyedTable) write(changes []rowChange) {
	last := map[int64]rowChange{}
	for _, c := range changes {
		last[c.id] = c
	}
	byKind := map[bool][]oracle.Row{}
	for _, c := range last {
		byKind[c.kind == "-D"] = append(byKind[c.kind == "-D"], oracle.Row{c.id, c.version, c.note})
	}
	for _, write := range []oracle.Write{{Rows: byKind[false]}, {Rows: byKind[true], Kind: "-D"}} {
		if len(write.Rows) > 0 {
			_, err := oracle.Java(k.t, oracle.Paimon2).Write(k.Table, write)
			check(k.t, err)
		}
	}
}

// wantChangelog requires that the changelog from a snapshot on turns some rows into the
// model's. The oracle's reader gives no kinds, so it counts: a version that is gone was
// added and retracted, and one that remains was only added.
func (k *keyedTable) wantChangelog(from int64, before map[int64]keyedRow, model *sourceDatabase) {
	k.t.Helper()
	seen, err := oracle.Java(k.t, oracle.Paimon2).ReadStream(k.Table, oracle.Stream{IDColumn: "version", Next: from})
	check(k.t, err)
	times := map[int64]int{}
	for _, version := range seen.IDs {
		times[version]++
	}
	for _, row := range before {
		times[row.version]++
	}
	for _, row := range model.rows {
		if times[row.version] != 1 {
			k.t.Fatalf("%s: the changelog has the row %+v %d times", k.Path, row, times[row.version])
		}
		delete(times, row.version)
	}
	for version, n := range times {
		if n != 2 {
			k.t.Fatalf("%s: the changelog has version %d, which is gone, %d times", k.Path, version, n)
		}
	}
}
