//go:build interop

package compact_test

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/lakedredge/dredge/internal/mergetree"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/compact"
)

// The quick sample must have exercised these.
var alwaysExercised = []string{
	"engine deduplicate", "engine first-row", "engine partial-update", "engine aggregation",
	"producer none", "producer input", "producer lookup", "producer full-compaction",
	"deletion-vectors.bitmap64=false", "deletion-vectors.bitmap64=true", "force-lookup",
	"files written", "files written below the top", "upgrades", "lookup hits", "changelog records",
	"merged rows", "filtered rows", "rounds after Java", "rounds after dredge",
}

// A run of longRun seeds or more must also have exercised these.
const longRun = 1000

var exercisedInALongRun = []string{
	"fixed buckets", "dynamic buckets", "partitions", "keys of several fields", "data-file.thin-mode",
	"sequence.field", "sequence.field.sort-order", "ignore-delete", "ignored retractions in files",
	"changelog-producer.row-deduplicate", "changelog-producer.row-deduplicate-ignore-fields",
	"sequence groups", "sequence groups with aggregates", "partial-update.remove-record-on-delete",
	"partial-update.remove-record-on-sequence-group", "aggregation.remove-record-on-delete", "ignore-retract",
	"function sum", "function product", "function min", "function max", "function last_value", "function last_non_null_value",
	"function first_value", "function first_non_null_value", "function first_not_null_value",
	"function bool_and", "function bool_or", "function listagg",
	"record-level expiry", "schema changes", "thin mode changes", "num-levels changes", "bucket count changes",
	"file.compression.per.level", "metadata.stats-mode", "metadata.stats-mode.per.level", "compaction.force-rewrite-all-files",
	"changelog-producer.ignore-update-before", "changelog-producer.ignore-delete", "fail-on-overflow",
	"sequence.snapshot-ordering", "primary-key.nullable", "folds below the top", "expired rows marked",
	"retractions with nulls in NOT NULL columns",
	"few keys", "many files", "rising keys", "large top",
	"retractions kept", "vectors applied", "marks", "lookups of a marked row", "widened picks", "merges that both refuse",
	"appends before our commit", "appends after our commit", "compactions before our commit", "compactions after our commit",
	"compactions of other files before our commit",
}

// keptSeeds join the quick sample, since each has met something that the first few do not.
var keptSeeds = []int64{
	21,  // Both zeros are keys.
	100, // Under deduplicate, a NOT NULL column is stored as optional.
	280, // A sum outgrows its decimal type.
	376, // Paimon takes equal maps for different ones.
	429, // Files lie above num-levels.
}

// keyedSeeds returns the quick sample, unless DREDGE_SEEDS or DREDGE_FIRST_SEED asks for others.
func keyedSeeds() (all []int64, quick bool) {
	all = seeds(len(mergeModes))
	if os.Getenv("DREDGE_SEEDS")+os.Getenv("DREDGE_FIRST_SEED") == "" {
		return append(all, keptSeeds...), true
	}
	first := must(strconv.ParseInt(cmp.Or(os.Getenv("DREDGE_FIRST_SEED"), "0"), 10, 64))
	for i := range all {
		all[i] += first
	}
	return all, false
}

// TestInteropKeyedTablesCompactAsInJava is the differential test of primary-key tables.
// With -v it shows what its seeds exercised.
func TestInteropKeyedTablesCompactAsInJava(t *testing.T) {
	java := oracle.Java(t, oracle.Paimon2)
	all, quick := keyedSeeds()
	var mu sync.Mutex
	total, ran := map[string]int{}, 0
	// Seeds start in order, so that those of one shape find Paimon's classes compiled.
	ok(par.Each(t.Context(), runtime.GOMAXPROCS(0), len(all), func(_ context.Context, i int) error {
		t.Run(fmt.Sprint("seed ", all[i]), func(t *testing.T) {
			w := newTwins(t, java, drawTable(all[i]))
			counts := w.playAll(w.drawRounds())
			mu.Lock()
			defer mu.Unlock()
			ran++
			for what, n := range counts {
				total[what] += n
			}
		})
		return nil
	}))
	for _, what := range slices.Sorted(maps.Keys(total)) {
		t.Logf("%8d %s", total[what], what)
	}
	var required []string
	if ran >= longRun {
		required = slices.Concat(alwaysExercised, exercisedInALongRun)
	} else if quick && ran == len(all) {
		required = alwaysExercised
	}
	for _, what := range required {
		if total[what] == 0 {
			t.Errorf("%d seeds exercised no %s", ran, what)
		}
	}
}

// Drawn histories hardly ever move a file that has a deletion vector.
func TestInteropKeyedTablesUpgradeAFileWithItsVector(t *testing.T) {
	for _, wide := range []string{"false", "true"} {
		drawn := &drawnTable{Rand: rand.New(rand.NewPCG(1, 1)), mergeMode: mergeMode{"deduplicate", "vectors"}, changes: oracle.Changes{Keys: 600}}
		drawn.schema = oracle.Schema{Columns: oracle.Columns("k0 BIGINT", "x STRING"), PrimaryKeys: []string{"k0"}, Options: map[string]string{
			"write-only": "true", "bucket": "1", "target-file-size": "1 kb", "changelog-producer": "lookup",
			"deletion-vectors.enabled": "true", "deletion-vectors.bitmap64": wide,
		}}
		// The second file stops below the top, the third marks it, and the last is large enough to take all to the top.
		counts := newTwins(t, oracle.Java(t, oracle.Paimon2), drawn).playAll([]drawnRound{
			{batches: []oracle.Batch{{Rows: 600, To: 0.25}}, full: true},
			{batches: []oracle.Batch{{Rows: 600, From: 0.25, To: 0.32}}},
			{batches: []oracle.Batch{{Rows: 3, From: 0.25, To: 0.32, Retractions: 1}}},
			{batches: []oracle.Batch{{Rows: 600, From: 0.35, To: 1}}},
		})
		if counts["marks"] == 0 || counts["upgrades with a vector"] == 0 {
			t.Errorf("with bitmap64=%s, the rounds exercised only %v", wide, counts)
		}
	}
}

// twins takes one table through rounds in which dredge compacts it and Java a copy.
type twins struct {
	t    *testing.T
	java *oracle.JVM
	*drawnTable
	dir    string
	table  oracle.Table
	copies int
	counts map[string]int
	// atEnd, if set, makes further checks after the last round.
	atEnd func(twin oracle.Table)
}

func newTwins(t *testing.T, java *oracle.JVM, drawn *drawnTable) *twins {
	w := &twins{t: t, java: java, drawnTable: drawn, dir: memoryDir(t), counts: map[string]int{}}
	w.table = oracle.Table{Path: filepath.Join(w.dir, "db.db", "t")}
	return w
}

// playAll creates the table and plays some rounds. It returns counts of what that exercised.
func (w *twins) playAll(rounds []drawnRound) map[string]int {
	number := 0
	defer func() {
		// One seed's panic should not end a long run.
		if failure := recover(); failure != nil {
			w.t.Errorf("%v\n%s", failure, debug.Stack())
		}
		if w.t.Failed() {
			w.t.Logf("in round %d of %+v\n%+v", number, rounds, w.schema)
		}
	}()
	ok(w.java.Create(w.table, w.schema))
	for ; number < len(rounds); number++ {
		if !w.play(rounds[number], number == len(rounds)-1) {
			break
		}
	}
	// Options count only where dredge has merged files under them.
	if w.counts["files written"] > 0 {
		for _, feature := range w.features {
			w.counts[feature] = 1
		}
	}
	return w.counts
}

// play reports whether the table can take another round.
func (w *twins) play(round drawnRound, last bool) bool {
	oneBucket := w.schema.Options["bucket"] == "1" && w.schema.PartitionKeys == nil
	if w.copies > 0 && oneBucket && w.chance(0.15) && !w.loseToJava() {
		return false
	}
	if round.alter != nil {
		w.write(round.batches[:round.alterBefore])
		ok(w.java.Alter(w.table, round.alter...))
		round.batches = round.batches[round.alterBefore:]
	}
	w.write(round.batches)
	parted := newestSnapshot(w.table)
	if parted == 0 {
		return true // The writer ignored every record.
	}

	race, rescaled := w.drawRace(oneBucket), last && w.has("bucket") && w.chance(0.05)
	if rescaled {
		race = nil
		ok(w.java.Alter(w.table, oracle.SetOption("bucket", "3")))
		w.counts["bucket count changes"]++
	}
	twin := w.copy()
	if rescaled {
		// Java opens a bucket only under the count that its files have.
		twin = twin.With("bucket", w.schema.Options["bucket"])
	}
	var picked []oracle.Picked
	var result compact.Result
	if race != nil {
		picked, result = race(twin, round.full)
	} else {
		picked, result = w.compactInJava(twin, w.picks(round.full)), w.compact(round.full)
	}
	steady := race == nil && !slices.Contains(w.features, "record-level expiry")
	// Outside lookup mode, a compaction must not show in a query.
	like := oracle.Twin{Path: twin.Path, Parted: parted, Seed: w.Int64(), Expired: w.expired, SameRows: steady && !round.full && !w.looksUp()}
	if w.excuseCrashes(picked) {
		// With no twin, the rows must be those that Java merges from all the old files.
		twin, like.Path, like.SameRows = w.table, w.table.Path, steady
	}
	refused := w.compareOutcomes(picked, result)
	if counts := w.compare(like); w.foldsOnRead() {
		w.counts["folds below the top"] += counts["files written below the top"]
	}

	if last && w.atEnd != nil {
		w.atEnd(twin)
	}
	if last || refused || w.t.Failed() {
		return false
	}
	if w.chance(0.5) {
		w.table = twin
		w.counts["rounds after Java"]++
	} else {
		w.counts["rounds after dredge"]++
	}
	return true
}

func (w *twins) drawChanges(batches []oracle.Batch) oracle.Changes {
	changes := w.changes
	changes.Seed, changes.Batches = w.Int64(), batches
	return changes
}

func (w *twins) write(batches []oracle.Batch) {
	perCommit := max(1, len(batches))
	if w.has("sequence.snapshot-ordering") {
		perCommit = 1 // Within a commit, no record would be the newer.
	}
	for commit := range slices.Chunk(batches, perCommit) {
		ok(w.java.WriteChanges(w.table, w.drawChanges(commit)))
	}
}

// picks has Java depart from its own picks in the two ways that dredge does. A full compaction
// leaves no deletion vector. And where folding only a key's newer records could change what
// a query gets, all are folded. dredge's word is taken for which functions those are, since
// the rows are compared before and after each pick that it does not widen.
func (w *twins) picks(full bool) oracle.Picks {
	if !w.foldsOnRead() {
		return oracle.Picks{Full: full, Purge: w.has("deletion-vectors.enabled")}
	}
	rules := must(mergetree.ReadRules(newestSchema(w.table)))
	return oracle.Picks{Full: full, Widen: w.has("sequence.field") || !rules.Associative(false), WidenRetractions: true}
}

func (w *twins) compactInJava(table oracle.Table, picks oracle.Picks) []oracle.Picked {
	// A gentle writer leaves level 0 to a later attempt, which a batch does not have.
	return must(w.java.CompactBuckets(table.With("lookup-compact", "radical"), picks))
}

// excuseCrashes finds the buckets where Paimon crashes because ignore-delete leaves no
// record of a key, and counts them as compacted: dredge writes nothing for that key.
func (w *twins) excuseCrashes(picked []oracle.Picked) (found bool) {
	for i, bucket := range picked {
		if w.changes.StoreIgnored && strings.Contains(bucket.Err, `NullPointerException: Cannot invoke "org.apache.paimon.KeyValue.`) {
			picked[i], found = oracle.Picked{LevelZeroInputs: 1}, true
			w.counts["merges that crash only Paimon"]++
		}
	}
	return found
}

func (w *twins) config(full bool, hooks ...storetest.Hook) compact.Config {
	config := site{t: w.t, storage: storetest.Config(w.t)}.config(hooks...)
	config.Tables, config.KeepSnapshots, config.Strategy = catalog.Selection{Path: w.table.Path}, true, "minor"
	if full {
		config.Strategy = "full"
	}
	return config
}

func (w *twins) compact(full bool, hooks ...storetest.Hook) compact.Result {
	return must(compact.Run(w.t.Context(), w.config(full, hooks...)))
}

// compareOutcomes demands that dredge has committed as many buckets as Java, and failed on
// as many. That they are the same ones shows in their files. It reports whether any failed.
func (w *twins) compareOutcomes(picked []oracle.Picked, result compact.Result) bool {
	var refusals []string
	committed := 0
	for _, bucket := range picked {
		if bucket.Err != "" {
			refusals = append(refusals, bucket.Err)
		} else if bucket.LevelZeroInputs+bucket.UpperInputs > 0 {
			committed++
		}
		if bucket.Widened {
			w.counts["widened picks"]++
		}
	}
	if result.CommittedTasks != committed || result.FailedTasks != len(refusals) || result.PlannedTasks != committed+len(refusals) {
		w.t.Errorf("outcomes: Java committed %d buckets and refused %.300q; dredge's tasks are %+v", committed, refusals, result.Tables[0].Tasks)
	}
	w.counts["buckets compacted"] += committed
	w.counts["merges that both refuse"] += len(refusals)
	return len(refusals) > 0
}

func (w *twins) compare(twin oracle.Twin) map[string]int {
	comparison := must(w.java.CompareCompactions(w.table, twin))
	for _, fault := range comparison.Faults {
		w.t.Errorf("%s: %s", fault.Check, fault.Detail)
	}
	for what, n := range comparison.Counts {
		w.counts[what] += n
	}
	for _, ours := range comparison.Ours {
		i := slices.IndexFunc(comparison.Theirs, func(f oracle.NewFile) bool { return f.Level == ours.Level && f.Changelog == ours.Changelog })
		if i < 0 {
			continue // Then the records differ.
		}
		if got, want := parquetLayout(ours.Path), parquetLayout(comparison.Theirs[i].Path); got != want {
			w.t.Errorf("layout: %s has the columns\n%swant\n%s", ours.Path, got, want)
			break
		}
	}
	return comparison.Counts
}

// parquetLayout describes each column of a file as its footer has it.
func parquetLayout(path string) (columns string) {
	r := must(file.OpenParquetFile(path, false))
	defer func() { ok(r.Close()) }()
	for i := range r.MetaData().Schema.NumColumns() {
		c, chunk := r.MetaData().Schema.Column(i), must(r.MetaData().RowGroup(0).ColumnChunk(i))
		columns += fmt.Sprintln(c.Path(), c.SchemaNode().FieldID(), c.PhysicalType(), c.LogicalType(), c.MaxDefinitionLevel(), chunk.Compression())
	}
	return columns
}

// copy links the table's files into a new folder.
func (w *twins) copy() oracle.Table {
	w.copies++
	to := fmt.Sprint(filepath.Join(w.dir, "db.db", "t"), w.copies)
	ok(filepath.WalkDir(w.table.Path, func(path string, entry fs.DirEntry, err error) error {
		target := filepath.Join(to, strings.TrimPrefix(path, w.table.Path))
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.Mkdir(target, 0o755)
		case entry.Name() == "LATEST" || entry.Name() == "EARLIEST": // Only these are written in place.
			return os.WriteFile(target, must(os.ReadFile(path)), 0o644)
		}
		return os.Link(path, target)
	}))
	return oracle.Table{Path: to}
}

func newestSnapshot(table oracle.Table) (newest int64) {
	for _, path := range must(filepath.Glob(filepath.Join(table.Path, "snapshot", "snapshot-*"))) {
		newest = max(newest, must(strconv.ParseInt(strings.TrimPrefix(filepath.Base(path), "snapshot-"), 10, 64)))
	}
	return newest
}

func newestSchema(table oracle.Table) *paimon.Schema {
	paths := must(filepath.Glob(filepath.Join(table.Path, "schema", "schema-*")))
	return must(paimon.ParseSchema(must(os.ReadFile(filepath.Join(table.Path, "schema", fmt.Sprint("schema-", len(paths)-1))))))
}

// memoryDir is a temporary folder in memory, where the system offers that, since each file is synced.
func memoryDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "dredge-test-") //nolint:usetesting // t.TempDir cannot choose the file system.
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
