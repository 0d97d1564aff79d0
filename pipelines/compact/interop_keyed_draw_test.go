//go:build interop

package compact_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
)

// A mergeMode is an engine, and what a table asks of compaction besides merging:
// a changelog producer, deletion vectors or force-lookup.
type mergeMode struct{ engine, extra string }

// mergeModes go to the seeds in turn, so any so many in a row cover them all.
var mergeModes = []mergeMode{
	{"deduplicate", "none"}, {"deduplicate", "input"}, {"deduplicate", "lookup"}, {"deduplicate", "full-compaction"},
	{"deduplicate", "vectors"}, {"deduplicate", "vectors64"}, {"deduplicate", "force-lookup"},
	{"first-row", "none"}, {"first-row", "lookup"},
	{"partial-update", "none"}, {"partial-update", "lookup"}, {"partial-update", "full-compaction"},
	{"partial-update", "vectors"}, {"partial-update", "force-lookup"},
	{"aggregation", "input"}, {"aggregation", "lookup"}, {"aggregation", "full-compaction"},
	{"aggregation", "vectors64"}, {"aggregation", "force-lookup"},
}

// seedsOfAShape share their columns, since Paimon compiles classes for each row type.
const seedsOfAShape = 5

var (
	numericTypes = []string{"TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL(7, 2)", "DECIMAL(18, 4)", "DECIMAL(30, 10)"}
	orderedTypes = slices.Concat(scalarTypes, []string{"CHAR(5)", "BINARY(3)", "TIMESTAMP(0)", "INT", "BIGINT", "STRING", "DOUBLE"})
	widerTypes   = map[string]string{
		"TINYINT": "INT", "SMALLINT": "FLOAT", "INT": "BIGINT", "BIGINT": "DECIMAL(30, 10)", "FLOAT": "DOUBLE", "DECIMAL(7, 2)": "DECIMAL(20, 4)",
		"VARCHAR(40)": "STRING", "CHAR(5)": "VARCHAR(40)", "BINARY(3)": "BYTES", "TIMESTAMP(3)": "TIMESTAMP(6)", "TIMESTAMP(6)": "TIMESTAMP(9)",
	}
	partitionValues = map[string][]any{"STRING": {"a", "b:c"}, "INT": {-1, 7}, "DATE": {"2024-01-31", "1969-12-31"}}
)

// A drawnTable is the primary-key table of a seed, and how it is written.
//
// Its columns are the keys k0 to k2, the partition p, the numbers n0 and n1, text or a
// truth value x, c0 and c1 of any type, s0 and s1 that may order records, and the time at.
// No option names c1, so that it can be dropped or renamed.
type drawnTable struct {
	*rand.Rand
	mergeMode
	schema  oracle.Schema
	changes oracle.Changes
	// retracts says that retractions are written.
	retracts bool
	// reckless tables get records that Paimon may refuse to merge.
	reckless bool
	// expired are the values of at that have expired, once expiry is on.
	expired []any
	// features names what the table exercises.
	features []string
}

func drawTable(seed int64) *drawnTable {
	d := &drawnTable{Rand: rand.New(rand.NewPCG(uint64(seed/seedsOfAShape), 11)), mergeMode: mergeModes[int(seed)%len(mergeModes)]}
	d.changes = oracle.Changes{KeySeed: seed, Choices: map[string][]any{}}
	d.drawColumns()

	d.Rand = rand.New(rand.NewPCG(uint64(seed), 12))
	// Retractions would widen the minor picks of a fold.
	d.retracts, d.reckless = d.chance(0.85) && (!d.foldsOnRead() || d.chance(0.7)), d.chance(0.08)
	d.changes.Nulls, d.changes.Repeats = pick(d.Rand, 0, 0, 0.3), pick(d.Rand, 0, 0, 0.3)
	d.schema.Options = map[string]string{"write-only": "true"}
	d.maybeFeature(0.06, "primary-key.nullable", "true")
	d.drawMode()
	d.drawEngine()
	d.drawPicking()
	d.drawFiles()
	return d
}

func (d *drawnTable) chance(p float64) bool { return d.Float64() < p }

func (d *drawnTable) uses(feature string) { d.features = append(d.features, feature) }

// maybe sets an option, with a chance, to one of some values.
func (d *drawnTable) maybe(p float64, key string, values ...string) bool {
	if !d.chance(p) {
		return false
	}
	d.schema.Options[key] = pick(d.Rand, values...)
	return true
}

// maybeFeature is maybe for an option that a long run must have exercised.
func (d *drawnTable) maybeFeature(p float64, key string, values ...string) bool {
	set := d.maybe(p, key, values...)
	if set {
		d.uses(key)
	}
	return set
}

func (d *drawnTable) has(key string) bool { return d.schema.Options[key] != "" }

func (d *drawnTable) typeOf(column string) string {
	return d.schema.Columns[slices.IndexFunc(d.schema.Columns, func(c oracle.Column) bool { return c.Name == column })].Type
}

func (d *drawnTable) looksUp() bool {
	return d.engine == "first-row" || !slices.Contains([]string{"none", "input", "full-compaction"}, d.extra)
}

// foldsOnRead says that a query folds the records of a key from all levels.
func (d *drawnTable) foldsOnRead() bool {
	return !d.looksUp() && (d.engine == "partial-update" || d.engine == "aggregation")
}

func (d *drawnTable) drawColumns() {
	s := &d.schema
	add := func(name, sqlType string) { s.Columns = append(s.Columns, oracle.Column{Name: name, Type: sqlType}) }
	for i := range pick(d.Rand, 1, 1, 2, 3) {
		s.PrimaryKeys = append(s.PrimaryKeys, fmt.Sprint("k", i))
		add(s.PrimaryKeys[i], pick(d.Rand, orderedTypes...))
	}
	if len(s.PrimaryKeys) > 1 {
		d.uses("keys of several fields")
	}
	if d.chance(0.2) {
		add("p", pick(d.Rand, "STRING", "INT", "DATE"))
		s.PartitionKeys, s.PrimaryKeys = []string{"p"}, slices.Insert(s.PrimaryKeys, d.IntN(len(s.PrimaryKeys)+1), "p")
		d.changes.Choices["p"] = partitionValues[d.typeOf("p")]
		d.uses("partitions")
	}
	add("n0", pick(d.Rand, numericTypes...))
	add("n1", pick(d.Rand, numericTypes...))
	add("x", pick(d.Rand, "STRING", "BOOLEAN"))
	add("c0", randomType(d.Rand, 2))
	add("c1", pick(d.Rand, randomType(d.Rand, 2), "ROW<x INT, y STRING>", "ARRAY<ROW<x FLOAT, y BYTES>>", "MAP<INT, ARRAY<STRING>>", "INT"))
	add("s0", pick(d.Rand, orderedTypes...))
	add("s1", pick(d.Rand, orderedTypes...))
	add("at", pick(d.Rand, "INT", "BIGINT", "TIMESTAMP(3)", "TIMESTAMP(6) WITH LOCAL TIME ZONE")+pick(d.Rand, "", "", "", "", "", "", "", " NOT NULL"))
	d.Shuffle(len(s.Columns), func(i, j int) { s.Columns[i], s.Columns[j] = s.Columns[j], s.Columns[i] })

	// These times lie years from today, so that no record expires during a test.
	d.expired, d.changes.Choices["at"] = []any{1_000_000_000, -5}, []any{2_100_000_000, 2_100_000_001}
	if strings.HasPrefix(d.typeOf("at"), "BIGINT") {
		d.expired, d.changes.Choices["at"] = []any{1_000_000_000, 1_000_000_000_000}, []any{999_999_999_999, 4_000_000_000_000}
	} else if strings.HasPrefix(d.typeOf("at"), "TIMESTAMP") {
		d.expired, d.changes.Choices["at"] = []any{"2001-01-01T00:00", "1960-01-01T00:00:00.5"}, []any{"2100-01-01T00:00", "9000-01-01T00:00"}
	}
	d.changes.Choices["at"] = slices.Concat(d.expired, slices.Repeat(d.changes.Choices["at"], 8))
}

func (d *drawnTable) drawMode() {
	producer := d.extra
	switch d.extra {
	case "vectors", "vectors64":
		producer = pick(d.Rand, "none", "none", "input", "lookup")
		d.schema.Options["deletion-vectors.enabled"] = "true"
		d.schema.Options["deletion-vectors.bitmap64"] = strconv.FormatBool(d.extra == "vectors64" != d.chance(0.25))
		d.uses("deletion-vectors.bitmap64=" + d.schema.Options["deletion-vectors.bitmap64"])
		d.maybe(0.2, "index-file-in-data-file-dir", "true")
	case "force-lookup":
		producer = pick(d.Rand, "none", "input")
		d.maybeFeature(1, "force-lookup", "true")
	}
	d.schema.Options["merge-engine"], d.schema.Options["changelog-producer"] = d.engine, producer
	d.uses("engine " + d.engine)
	d.uses("producer " + producer)
	if producer == "lookup" || producer == "full-compaction" {
		if d.maybeFeature(0.4, "changelog-producer.row-deduplicate", "true") {
			d.changes.Repeats = 0.8
			d.maybeFeature(0.4, "changelog-producer.row-deduplicate-ignore-fields", "n0", "s0,c0,at")
		}
		d.maybeFeature(0.1, "changelog-producer.ignore-update-before", "true")
		d.maybeFeature(0.1, "changelog-producer.ignore-delete", "true")
		d.maybe(0.2, "changelog-file.compression", "snappy", "none")
		d.maybe(0.2, "changelog-file.stats-mode", "none", "counts", "full")
		d.maybe(0.1, "changelog-file.prefix", "log-")
	}
	if d.maybe(0.75, "bucket", "1", "1", "1", "2") {
		d.uses("fixed buckets")
	} else {
		d.uses("dynamic buckets")
	}
}

func (d *drawnTable) drawEngine() {
	if d.chance(0.8) {
		d.changes.Few = []string{"s0", "s1"}
	}
	switch d.engine {
	case "deduplicate":
		d.drawSequenceField(0.4)
		d.drawIgnoreDelete(0.15)
		if d.changes.BareRetractions = d.retracts && strings.HasSuffix(d.typeOf("at"), "NOT NULL"); d.changes.BareRetractions {
			d.uses("retractions with nulls in NOT NULL columns")
		}
	case "first-row":
		d.retracts = d.drawIgnoreDelete(0.5) || d.reckless
	case "partial-update":
		d.changes.Nulls = pick(d.Rand, 0.1, 0.3, 0.6)
		if d.chance(0.55) {
			d.drawSequenceGroups()
			return
		}
		d.drawSequenceField(0.35)
		handled := d.maybeFeature(0.5, "partial-update.remove-record-on-delete", "true") || d.drawIgnoreDelete(0.5)
		d.retracts = d.retracts && handled || d.reckless
	case "aggregation":
		columns := []string{"n0", "n1", "x", "c0"}
		if !d.drawSequenceField(0.3) {
			columns = append(columns, "s0", "s1")
		}
		if !d.maybeFeature(0.3, "aggregation.remove-record-on-delete", "true") {
			d.drawIgnoreDelete(0.1)
		}
		d.maybe(0.2, "fields.default-aggregate-function", "last_value")
		for _, column := range columns {
			d.drawFunction(column, 0.85)
		}
		// A retraction would make it null.
		if strings.HasSuffix(d.typeOf("at"), "NOT NULL") && !d.reckless {
			d.spareRetractions("at")
		}
	}
}

func (d *drawnTable) drawSequenceField(p float64) bool {
	if !d.maybeFeature(p, "sequence.field", "s0", "s0", "s1,s0", "s0,s1") {
		d.maybeFeature(0.08, "sequence.snapshot-ordering", "true")
		return false
	}
	d.maybeFeature(0.3, "sequence.field.sort-order", "descending")
	return true
}

func (d *drawnTable) drawIgnoreDelete(p float64) bool {
	key := "ignore-delete"
	if d.engine != "aggregation" && d.chance(0.3) {
		key = d.engine + "." + key
	}
	if !d.maybe(p, key, "true") {
		return false
	}
	d.uses("ignore-delete")
	if d.changes.StoreIgnored = d.chance(0.6); d.changes.StoreIgnored {
		d.uses("ignored retractions in files")
	}
	return true
}

func (d *drawnTable) drawSequenceGroups() {
	members := []string{"n0", "n1", "x", "c0"}
	d.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	members = members[:2+d.IntN(3)]
	if !d.maybe(0.4, pick(d.Rand, "fields.s0,s1.sequence-group", "fields.s1,s0.sequence-group"), strings.Join(members, ",")) {
		d.schema.Options["fields.s0.sequence-group"] = strings.Join(members[:1], ",")
		d.schema.Options["fields.s1.sequence-group"] = strings.Join(members[1:], ",")
	}
	if d.chance(0.5) {
		d.uses("sequence groups")
	} else {
		d.uses("sequence groups with aggregates")
		for _, member := range members {
			d.drawFunction(member, 0.7)
		}
	}
	d.maybe(0.1, "fields.default-aggregate-function", "last_non_null_value")
	if !d.maybeFeature(0.35, "partial-update.remove-record-on-sequence-group", "s0", "s1", "s0,s1") {
		d.drawIgnoreDelete(0.1)
	}
}

var (
	retractingFunctions = []string{"sum", "product", "last_value", "last_non_null_value"}
	anyTypeFunctions    = []string{"last_value", "last_non_null_value", "first_value", "first_non_null_value", "first_not_null_value"}
)

// drawFunction gives a column, with a chance, an aggregate function that takes its type.
func (d *drawnTable) drawFunction(column string, p float64) {
	sqlType, functions := d.typeOf(column), slices.Clone(anyTypeFunctions)
	if !strings.Contains(sqlType, "<") && sqlType != "BOOLEAN" {
		functions = append(functions, "min", "max", "min", "max")
	}
	own := map[string][]string{"STRING": {"listagg"}, "BOOLEAN": {"bool_and", "bool_or"}}[sqlType]
	if slices.Contains(numericTypes, sqlType) {
		own = []string{"sum", "sum", "product"}
	}
	if own != nil && d.chance(0.7) {
		functions = own
	}
	prefix := "fields." + column + "."
	if !d.maybe(p, prefix+"aggregate-function", functions...) {
		return
	}
	function := d.schema.Options[prefix+"aggregate-function"]
	d.uses("function " + function)
	needed := d.retracts && !slices.Contains(retractingFunctions, function) && (!d.reckless || d.chance(0.7))
	if needed || d.chance(0.15) {
		d.spareRetractions(column)
	}
	if function == "listagg" {
		d.maybe(0.4, prefix+"list-agg-delimiter", ";", "--", "é")
		d.maybe(0.4, prefix+"distinct", "true")
		d.changes.Choices[column] = []any{"a", "b", "ab", "a,b", "c;a", "b--c-", "céd", "", " ", "\t\n", "\u00a0", "\u2003", ",", "a, ,,d"}
	}
	if function == "sum" || function == "product" {
		if d.maybe(0.3, prefix+function+".fail-on-overflow", "true") {
			d.uses("fail-on-overflow")
		}
		// Random operands overflow.
		if !d.reckless && d.chance(0.8) {
			d.changes.Choices[column] = operands(function, sqlType)
		}
	}
}

// spareRetractions keeps retractions from a column's function.
func (d *drawnTable) spareRetractions(column string) {
	// Paimon allows no ignore-retract beside this option, under which a -D meets no function.
	if d.has("aggregation.remove-record-on-delete") {
		d.changes.OnlyDeletes = true
		return
	}
	d.schema.Options["fields."+column+".ignore-retract"] = "true"
	d.uses("ignore-retract")
}

// operands are numbers that round, and seldom overflow or fail to divide.
func operands(function, sqlType string) []any {
	switch {
	case sqlType == "FLOAT" || sqlType == "DOUBLE":
		return slices.Concat(slices.Repeat([]any{0.1, 0.7, -3.3, 1e7, -1e7, 1.5}, 5), []any{0, "-0.0", "Infinity", "NaN"})
	case strings.HasPrefix(sqlType, "DECIMAL") && function == "sum":
		return []any{"0.05", "12.50", "-7.31", "0", "999.99"}
	case strings.HasPrefix(sqlType, "DECIMAL"):
		return []any{"1", "-1", "2", "0.5", "1.25", "-0.05", "80", "6250"}
	case function == "sum":
		return []any{-3, -1, 0, 1, 2, 4}
	}
	return []any{1, 1, 1, -1, -1, -1, 1, -1, 2, -3}
}

func (d *drawnTable) drawPicking() {
	d.maybe(0.8, "num-sorted-run.compaction-trigger", "2", "2", "3", "4")
	d.maybe(0.8, "num-levels", "2", "3", "5", "6", "6", "8")
	d.maybe(0.2, "compaction.size-ratio", "0", "30", "150")
	d.maybe(0.3, "compaction.max-size-amplification-percent", "25", "1000", "1000")
	d.maybe(0.15, "compaction.force-up-level-0", "true")
	d.maybe(0.05, "compaction.total-size-threshold", "30 kb")
	d.maybe(0.05, "compaction.incremental-size-threshold", "20 kb")
	d.maybe(0.05, "compaction.optimization-interval", "1 d")
	d.maybe(0.05, "lookup-compact", "gentle")
	d.maybe(0.1, "compaction.small-file-ratio", "0.2", "1")
	d.maybeFeature(0.05, "compaction.force-rewrite-all-files", "true")
}

func (d *drawnTable) drawFiles() {
	d.maybe(0.7, "target-file-size", "4 kb", "8 kb", "12 kb", "24 kb")
	d.maybe(0.3, "file.block-size", "4 kb", "16 kb")
	d.maybe(0.3, "parquet.page.size", "64", "1024")
	d.maybe(0.3, "parquet.page.row.count.limit", "7", "50")
	d.maybe(0.2, "parquet.enable.dictionary", "false")
	d.maybeFeature(0.25, "data-file.thin-mode", "true")
	d.maybe(0.4, "file.compression", "snappy", "none", "none")
	d.maybeFeature(0.15, "file.compression.per.level", "0:none,2:snappy,4:gzip", "1:snappy,5:none,7:gzip")
	d.maybeFeature(0.35, "metadata.stats-mode", "none", "counts", "full", "truncate(3)")
	d.maybeFeature(0.15, "metadata.stats-mode.per.level", "0:none", "0:none,2:counts,4:full,5:truncate(2)")
	d.maybe(0.15, "fields."+pick(d.Rand, "k0", "x", "at")+".stats-mode", "none", "counts", "full")
	d.maybe(0.1, "metadata.stats-keep-first-n-columns", "0", "3")
	d.maybe(0.2, "metadata.stats-dense-store", "false")
	d.maybe(0.3, "manifest.merge-min-count", "3")
}

// drawAlteration changes the schema in one of the ways that dredge supports.
func (d *drawnTable) drawAlteration() []oracle.Change {
	changes := []oracle.Change{oracle.AddColumn("added", pick(d.Rand, "STRING", "ARRAY<INT>"))}
	switch d.IntN(4) {
	case 0:
		changes = []oracle.Change{oracle.DropColumn("c1"), oracle.AddColumn("c1", "STRING")}
	case 1:
		changes = []oracle.Change{oracle.RenameColumn("c1", "renamed"), oracle.MoveColumn("k0", "s0")}
	case 2:
		if strings.HasPrefix(d.typeOf("c1"), "ROW<") {
			changes = []oracle.Change{oracle.AddColumn("c1.z", "DATE"), oracle.DropColumn("c1.x")}
		}
	}
	for _, column := range []string{"n0", "s0", "c0"} {
		if wider := widerTypes[d.typeOf(column)]; wider != "" && d.chance(0.6) {
			changes = append(changes, oracle.ChangeType(column, wider))
		}
	}
	return changes
}

// A drawnRound writes to a table and compacts it.
type drawnRound struct {
	// alter comes before the batch of that number, or after the last.
	alter       []oracle.Change
	alterBefore int
	batches     []oracle.Batch
	full        bool
}

// drawRounds draws the table's history, in one of four styles.
func (d *drawnTable) drawRounds() []drawnRound {
	var rounds []drawnRound
	style := pick(d.Rand, "few keys", "few keys", "large top", "large top", "large top", "rising keys")
	if d.chance(0.04) {
		style = "many files"
	}
	d.uses(style)
	switch style {
	case "few keys":
		d.changes.Keys = pick(d.Rand, 3, 12, 40)
		for range 2 + d.IntN(2) {
			rounds = append(rounds, drawnRound{batches: d.drawBatches(1+d.IntN(4), d.changes.Keys), full: d.chance(0.5)})
		}
	case "many files":
		d.changes.Keys = 60
		rounds = []drawnRound{{batches: d.drawBatches(20+d.IntN(40), 8), full: d.chance(0.5)}, {batches: d.drawBatches(2, 8), full: true}}
	case "rising keys":
		d.changes.Keys = 300
		rounds = d.drawRisingRounds()
	case "large top":
		// Each round is so much smaller than the last that it can end a level lower.
		if d.changes.Keys = 400; d.chance(0.08) {
			d.changes.Keys = 2500
		}
		rounds = []drawnRound{{batches: []oracle.Batch{{Rows: d.changes.Keys * 9 / 10, To: 1}}, full: true}}
		for _, rows := range []int{90, 25, 25}[:2+d.IntN(2)] {
			rounds = append(rounds, drawnRound{batches: d.drawBatches(1+d.IntN(3), rows), full: d.chance(0.12)})
		}
	}
	// With nothing new, a full compaction is left with the upper levels, or with vectors and expiry.
	if d.chance(0.25) {
		rounds = append(rounds, drawnRound{full: true})
	}
	d.drawAlterations(rounds)
	return rounds
}

func (d *drawnTable) drawBatches(count, rows int) (batches []oracle.Batch) {
	// Ranges that are narrow and the same meet the same keys again.
	from, to := 0.0, pick(d.Rand, 1, 1, 0.15)
	for range count {
		if d.chance(0.25) {
			from = d.Float64() * 0.8
			to = from + 0.2
		}
		batches = append(batches, oracle.Batch{Rows: 1 + rows/3 + d.IntN(rows), From: from, To: to, Retractions: d.drawRetractions()})
	}
	return batches
}

func (d *drawnTable) drawRetractions() float64 {
	if !d.retracts {
		return 0
	}
	return pick(d.Rand, 0, 0, 0.2, 0.2, 0.2, 0.5, 1)
}

// drawRisingRounds makes large and small files that seldom overlap, and some that fill a gap.
func (d *drawnTable) drawRisingRounds() []drawnRound {
	rounds, from := make([]drawnRound, 3), 0.0
	for i := range rounds {
		rounds[i].full = d.chance(0.5)
		for range 2 + d.IntN(3) {
			batch := oracle.Batch{Rows: pick(d.Rand, 2, 5, 40), From: from, To: from + 0.08, Retractions: pick(d.Rand, 0, d.drawRetractions())}
			if from += 0.08; d.chance(0.2) {
				batch.From *= d.Float64()
				batch.To = batch.From + 0.01
			}
			rounds[i].batches = append(rounds[i].batches, batch)
		}
	}
	return rounds
}

func (d *drawnTable) drawAlterations(rounds []drawnRound) {
	alter := func(feature string, changes ...oracle.Change) {
		r := &rounds[d.IntN(len(rounds))]
		r.alter, r.alterBefore = append(r.alter, changes...), d.IntN(len(r.batches)+1)
		d.uses(feature)
	}
	if d.chance(0.25) {
		alter("schema changes", d.drawAlteration()...)
	}
	if d.chance(0.15) {
		alter("record-level expiry", oracle.SetOption("record-level.expire-time", "30 d"), oracle.SetOption("record-level.time-field", "at"))
	}
	if d.chance(0.08) {
		alter("thin mode changes", oracle.SetOption("data-file.thin-mode", strconv.FormatBool(!d.has("data-file.thin-mode"))))
	}
	if d.chance(0.05) {
		levels := must(strconv.Atoi(cmp.Or(d.schema.Options["num-levels"], "6")))
		alter("num-levels changes", oracle.SetOption("num-levels", strconv.Itoa(max(2, levels+pick(d.Rand, -2, 2)))))
	}
}
