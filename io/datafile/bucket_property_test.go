package datafile_test

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lakedredge/dredge/internal/mergetree"
	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/model/paimon"
)

const (
	// Records whose time is below expiredBefore have expired at the job's time.
	expiredBefore, expirySeconds = 1_700_000_000, 60
	timeID                       = 1000
)

// drawnBucket is a bucket, and the records that its files hold.
type drawnBucket struct {
	*generator
	*rowModel
	st  *memoryStore
	job datafile.BucketJob
	// keys rise, and rows has those of each file by its name.
	keys []record
	rows map[string][]drawnRow
	// retractions is how many of a hundred records are one.
	retractions int
	sequence    int64
}

type drawnRow struct {
	leveled
	key int
}

func (g *generator) bucket() *drawnBucket {
	b, versions := g.table()
	b.drawFiles(versions)
	return b
}

// table returns a bucket with no files, and the table's schemas.
func (g *generator) table() (*drawnBucket, []*paimon.Schema) {
	var key []paimon.Field
	for range pick(g, 1, 1, 1, 2, 3) {
		f := g.field(0)
		if f.Type.NotNull = !g.oneIn(8); len(key) == 0 && g.oneIn(3) {
			f.Type = typeOf("BIGINT NOT NULL")
		}
		key = append(key, f)
	}
	oldValues := g.fields(2+g.IntN(5), 2)
	for i := range oldValues {
		oldValues[i].Type.NotNull = g.oneIn(12)
	}
	fixed := append(slices.Clone(key), paimon.Field{ID: timeID, Name: "time", Type: typeOf(pick(g, "INT", "BIGINT", "TIMESTAMP(3)", "TIMESTAMP(6)", "TIMESTAMP(9)"))})
	versions := make([]*paimon.Schema, 2)
	for id, values := range [][]paimon.Field{oldValues, g.evolve(oldValues)} {
		s := &paimon.Schema{ID: int64(id), Fields: slices.Concat(fixed, values), Options: g.options()}
		g.Shuffle(len(s.Fields), func(i, j int) { s.Fields[i], s.Fields[j] = s.Fields[j], s.Fields[i] })
		for _, f := range key {
			s.PrimaryKeys = append(s.PrimaryKeys, f.Name)
		}
		s.Options["data-file.thin-mode"] = fmt.Sprint(g.oneIn(2))
		versions[id] = s
	}
	b := &drawnBucket{generator: g, st: newBucketStore(), rows: map[string][]drawnRow{}, retractions: pick(g, 0, 2, 30)}
	b.rowModel = &rowModel{Schema: versions[1]}
	b.drawMode()
	b.drawEngine()
	b.rowModel = newRowModel(versions[1])
	b.drawKeys(key)
	return b, versions
}

func (b *drawnBucket) sometimes(n int, option string) bool {
	if b.oneIn(n) {
		b.Options[option] = "true"
	}
	return b.is(option)
}

func (b *drawnBucket) drawMode() {
	o := b.Options
	o["merge-engine"] = pick(b.generator, "deduplicate", "deduplicate", "first-row", "partial-update", "partial-update", "aggregation", "aggregation")
	o["changelog-producer"] = pick(b.generator, "none", "none", "lookup", "full-compaction")
	if b.engine() == "first-row" {
		o["changelog-producer"] = pick(b.generator, "none", "lookup")
	} else if o["changelog-producer"] != "full-compaction" {
		b.sometimes(2, "deletion-vectors.enabled")
		b.sometimes(6, "force-lookup")
	}
	if b.sometimes(2, "changelog-producer.row-deduplicate") {
		o["changelog-producer.row-deduplicate-ignore-fields"] = "time"
	}
	b.sometimes(6, "changelog-producer.ignore-update-before")
	b.sometimes(6, "changelog-producer.ignore-delete")
	b.sometimes(8, "compaction.force-rewrite-all-files")
	o["changelog-file.compression"] = pick(b.generator, "zstd", "none")
	if b.oneIn(5) {
		o["record-level.expire-time"], o["record-level.time-field"] = fmt.Sprint(expirySeconds, " s"), "time"
	}
}

func (b *drawnBucket) drawEngine() {
	o := b.Options
	values := slices.DeleteFunc(slices.Clone(b.Fields), func(f paimon.Field) bool { return slices.Contains(b.PrimaryKeys, f.Name) })
	// takeOrdered removes up to two columns that can be compared from values.
	takeOrdered := func() string {
		var names []string
		most := pick(b.generator, 1, 1, 2)
		values = slices.DeleteFunc(values, func(f paimon.Field) bool {
			if len(names) == most || f.Type.Contains(paimon.TypeRow, paimon.TypeArray, paimon.TypeMap, paimon.TypeMultiset) {
				return false
			}
			names = append(names, f.Name)
			return true
		})
		return strings.Join(names, ",")
	}
	if b.engine() != "first-row" && b.oneIn(3) {
		o["sequence.field"], o["sequence.field.sort-order"] = takeOrdered(), pick(b.generator, "ascending", "descending")
	} else {
		b.sometimes(8, "sequence.snapshot-ordering")
	}
	switch b.engine() {
	case "aggregation":
		b.sometimes(3, "aggregation.remove-record-on-delete")
		b.drawFunctions(values)
	case "partial-update":
		grouped := false
		for range pick(b.generator, 0, 1, 2) {
			if sequence := takeOrdered(); sequence != "" && len(values) > 0 {
				members := values[:min(len(values), 1+b.IntN(2))]
				values, grouped = values[len(members):], true
				o["fields."+sequence+".sequence-group"] = members[0].Name + "," + members[len(members)-1].Name
				if b.drawFunctions(members); b.oneIn(2) {
					o["partial-update.remove-record-on-sequence-group"] = sequence[strings.Index(sequence, ",")+1:]
				}
			}
		}
		if !grouped && !b.sometimes(2, "partial-update.remove-record-on-delete") {
			o["ignore-delete"] = fmt.Sprint(!b.oneIn(6))
		}
	case "first-row":
		o["ignore-delete"] = fmt.Sprint(!b.oneIn(6))
	default:
		b.sometimes(5, "ignore-delete")
	}
}

func (b *drawnBucket) drawFunctions(fields []paimon.Field) {
	for _, f := range fields {
		choices := []string{"", "last_value", "last_non_null_value", "first_value", "first_non_null_value"}
		switch f.Type.Kind {
		case paimon.TypeRow, paimon.TypeArray, paimon.TypeMap, paimon.TypeMultiset:
		case paimon.TypeBoolean:
			choices = []string{"bool_and", "bool_or"}
		case paimon.TypeTinyInt, paimon.TypeSmallInt, paimon.TypeInt, paimon.TypeBigInt, paimon.TypeFloat, paimon.TypeDouble, paimon.TypeDecimal:
			choices = []string{"", "sum", "sum", "sum", "product", "min", "max"}
		default:
			if choices = append(choices, "min", "max"); f.Type.Kind == paimon.TypeVarChar && f.Type.Length == math.MaxInt32 {
				choices = []string{"listagg"}
			}
		}
		prefix, name := "fields."+f.Name+".", pick(b.generator, choices...)
		if name == "" {
			continue
		}
		b.Options[prefix+"aggregate-function"] = name
		b.sometimes(2, prefix+"distinct")
		b.sometimes(20, prefix+"sum.fail-on-overflow")
		retracts := name == "sum" || strings.HasPrefix(name, "last") || name == "product" && b.oneIn(2)
		if !b.is("aggregation.remove-record-on-delete") && (!retracts && !b.oneIn(20) || b.oneIn(6)) {
			b.Options[prefix+"ignore-retract"] = "true"
		}
	}
}

func (b *drawnBucket) drawKeys(key []paimon.Field) {
	b.keys = b.records(key, pick(b.generator, 5, 40, 40, 300))
	for i, r := range b.keys {
		for _, f := range key {
			switch v := r[f.ID].(type) {
			case float64:
				r[f.ID] = pick(b.generator, v, -v, v, -v, float64(float32(math.NaN())), math.Inf(-1))
				if math.IsNaN(v) {
					r[f.ID] = v
				}
			case string:
				if f.Type.Length > 2000 {
					r[f.ID] = v + pick(b.generator, "", "\x00", fmt.Sprint(i))
				}
			}
		}
	}
	slices.SortFunc(b.keys, func(x, y record) int { return compareRows(key, x, y, 1) })
	b.keys = slices.CompactFunc(b.keys, func(x, y record) bool { return compareRows(key, x, y, 1) == 0 })
}

func (b *drawnBucket) drawFiles(versions []*paimon.Schema) {
	b.job = bucketJob(b.Schema)
	b.job.OutputLevel, b.job.TopLevel, b.job.Now = pick[int32](b.generator, 1, 1, 2, 3, 3), 3, time.Unix(expiredBefore+expirySeconds, 0)
	b.job.Shrink(pick(b.generator, 1, 7, 50, 1<<20), pick(b.generator, 2, 3, 64), b.oneIn(2))
	for _, level := range append([]int32{3, 2, 1}, make([]int32, pick(b.generator, 0, 1, 2, 3, 7))...) {
		if level > 0 && b.oneIn(3) {
			continue
		}
		from, to, share := 0, len(b.keys), pick(b.generator, 1, 1, 2, 8)
		if b.oneIn(2) {
			from = b.IntN(to)
			to = from + 1 + b.IntN(to-from)
		}
		var keys []int
		for key := from; key < to; key++ {
			if b.oneIn(share) {
				keys = append(keys, key)
			}
		}
		for part := range slices.Chunk(keys, 1+len(keys)/pick(b.generator, 1, 1, 3)) {
			if in := b.drawFile(pick(b.generator, versions...), level, part); level > b.job.OutputLevel {
				b.job.Above = append(b.job.Above, in)
			} else {
				b.job.Inputs = append(b.job.Inputs, in)
			}
		}
	}
	b.Shuffle(len(b.job.Inputs), func(i, j int) { b.job.Inputs[i], b.job.Inputs[j] = b.job.Inputs[j], b.job.Inputs[i] })
}

func (b *drawnBucket) drawFile(s *paimon.Schema, level int32, keys []int) datafile.Input {
	var records []kv
	var rows []drawnRow
	// Files often repeat a row, so that updates change nothing and sequence fields tie.
	repeats := b.oneIn(2)
	for _, key := range keys {
		g := b.generator
		if repeats && !b.oneIn(4) {
			g = newGenerator(key)
		}
		r := kv{values: b.drawValues(g, s), kind: pick(b.generator, insert, insert, insert, updateAfter)}
		maps.Copy(r.values, b.keys[key])
		if b.IntN(100) < b.retractions && (level == 0 || level < 3 && !b.is("deletion-vectors.enabled")) {
			r.kind = pick(b.generator, updateBefore, deletion, deletion)
			if b.oneIn(2) {
				maps.DeleteFunc(r.values, func(id int, _ any) bool {
					return slices.ContainsFunc(b.Fields, func(f paimon.Field) bool { return f.ID == id && isStoredOptional(b.Schema, f) })
				})
			}
		}
		// A second writer's numbers can be below those of older files.
		if b.sequence++; b.oneIn(20) {
			r.sequence = b.sequence
		} else {
			r.sequence = b.sequence + 1_000_000
		}
		records, rows = append(records, r), append(rows, drawnRow{leveled{r, level}, key})
	}
	fields, _ := storedRecords(s, nil)
	in := b.st.put(s, level, records, pick(b.generator, 9, 100, 1000), b.writerProperties(&paimon.Schema{Fields: fields})...)
	if b.oneIn(10) {
		in.File.DeleteRowCount = nil
	}
	if b.is("deletion-vectors.enabled") && level > 0 && b.oneIn(2) {
		in.Deleted = roaring64.New()
		for row := range keys {
			if b.oneIn(4) {
				in.Deleted.Add(uint64(row))
			}
		}
	}
	for i := range rows {
		if rows[i].values = b.widened(rows[i].values); level == 0 && b.is("sequence.snapshot-ordering") {
			rows[i].sequence = in.File.MinSequenceNumber
		}
	}
	b.rows[in.File.FileName] = rows
	return in
}

func (b *drawnBucket) drawValues(g *generator, s *paimon.Schema) record {
	r := g.records(s.Fields, 1)[0]
	for _, f := range b.Fields {
		function := b.Options["fields."+f.Name+".aggregate-function"]
		was := slices.IndexFunc(s.Fields, func(old paimon.Field) bool { return old.ID == f.ID })
		switch r[f.ID].(type) {
		case string:
			if function == "listagg" && s.Fields[was].Type.Length >= 4 {
				r[f.ID] = pick(g, "a", "b,c", "a,,a", " ", "\u2003", "\u00a0", "")
			}
		case *big.Rat:
			if function == "product" && !g.oneIn(30) {
				r[f.ID] = number(pick(g, 1, 2, -2, 5))
			}
		case float64:
			// The bits of a NaN that arithmetic makes depend on the order of its operands.
			if function == "sum" || function == "product" {
				r[f.ID] = pick(g, 0.5, -3, float64(float32(0.1)), float64(1+g.Float32()))
			}
		}
	}
	if field, _ := s.Field("time"); r[timeID] != nil {
		seconds := expiredBefore + b.IntN(8) - 1
		switch r[timeID] = number(seconds); {
		case field.Type.Kind == paimon.TypeTimestamp:
			r[timeID] = paimon.Timestamp{Millis: int64(seconds)*1000 + 999}
		case field.Type.Kind == paimon.TypeBigInt && b.oneIn(2):
			r[timeID] = number(seconds*1000 + 999)
		}
	}
	return r
}

// widened returns a record whose integers are floats where its columns have become so.
func (b *drawnBucket) widened(r record) record {
	r = maps.Clone(r)
	for _, f := range b.Fields {
		if v, ok := r[f.ID].(*big.Rat); ok && (f.Type.Kind == paimon.TypeFloat || f.Type.Kind == paimon.TypeDouble) {
			r[f.ID], _ = v.Float64()
		}
	}
	return r
}

func (b *drawnBucket) expired(r record) bool {
	switch v := r[timeID].(type) {
	case *big.Rat:
		n := v.Num().Int64()
		return b.Options["record-level.expire-time"] != "" && (n < expiredBefore || n > 1e12 && n/1000 < expiredBefore)
	case paimon.Timestamp:
		return b.Options["record-level.expire-time"] != "" && v.Millis/1000 < expiredBefore
	}
	return false
}

// expected is what a compaction must give.
type expected struct {
	rewritten, upgraded []string
	records, changelog  []kv
	marked              map[string][]uint64
}

func (b *drawnBucket) expect() (want expected, err error) {
	rules, want := must(mergetree.ReadRules(b.Schema)), expected{marked: map[string][]uint64{}}
	target := must(b.Options.MemorySize("target-file-size", 0))
	var described []mergetree.BatchInput
	for _, in := range b.job.Inputs {
		rows, f := b.rows[in.File.FileName], in.File
		described = append(described, mergetree.BatchInput{
			MinKey: binary.BigEndian.AppendUint32(nil, uint32(rows[0].key)), MaxKey: binary.BigEndian.AppendUint32(nil, uint32(rows[len(rows)-1].key)),
			Level: f.Level, Small: f.FileSize < int64(0.7*float64(target)), Retractions: f.DeleteRowCount == nil || *f.DeleteRowCount > 0,
		})
	}
	for _, batch := range rules.Batches(described, mergetree.BatchTarget{Level: b.job.OutputLevel, TopLevel: 3, FilesAbove: b.job.Above != nil}) {
		byKey := map[int][]leveled{}
		for _, i := range batch.Inputs {
			in := b.job.Inputs[i]
			if batch.Rewrite {
				want.rewritten = append(want.rewritten, in.File.FileName)
			} else {
				want.upgraded = append(want.upgraded, in.File.FileName)
			}
			for row, r := range b.rows[in.File.FileName] {
				stays := !batch.Rewrite && rules.DeletionVectors && b.job.Above != nil
				if (stays || !b.expired(r.values)) && (in.Deleted == nil || !in.Deleted.Contains(uint64(row))) {
					byKey[r.key] = append(byKey[r.key], r.leveled)
				}
			}
		}
		// An upgraded file is not read unless that can have an effect.
		if !batch.Rewrite && (!batch.Changes || !rules.Logs() && (!rules.DeletionVectors || b.job.Above == nil)) {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(byKey)) {
			err = cmp.Or(err, b.expectKey(&want, &rules, batch, key, byKey[key]))
		}
	}
	return want, err
}

func (b *drawnBucket) expectKey(want *expected, rules *mergetree.Rules, batch mergetree.Batch, key int, records []leveled) (err error) {
	slices.SortFunc(records, b.compareAges)
	firstRow, changed, lookup := b.engine() == "first-row", true, batch.Changes && rules.Lookup
	var before, after *kv
	if rules.Lookup {
		lowest := int32(math.MaxInt32)
		for _, r := range records {
			if r.level > 0 && r.level < lowest && (!firstRow || !r.retracts()) {
				before, lowest = &r.kv, r.level
			}
		}
		changed = slices.ContainsFunc(records, func(r leveled) bool { return r.level == 0 })
		if lookup = lookup || len(records) > 1; !firstRow {
			records = slices.DeleteFunc(records, func(r leveled) bool { return r.level > lowest })
		}
	} else if top := slices.IndexFunc(records, func(r leveled) bool { return r.level == 3 }); top >= 0 {
		before, changed = &records[top].kv, len(records) > 1
	}
	if batch.Changes && rules.Lookup && before == nil {
		found := b.lookUp(want, key)
		if found != nil && firstRow {
			_, err = b.reduce(records)
			return err
		}
		if placeOnly := rules.DeletionVectors && !rules.Logs() && b.engine() == "deduplicate" && rules.SequenceFields == nil; found != nil && !placeOnly {
			before, records = &found.kv, append(records, *found)
			slices.SortFunc(records, b.compareAges)
		}
	}
	if after = &records[0].kv; lookup || len(records) > 1 {
		if after, err = b.reduce(records); err != nil || after == nil {
			return err
		}
	}
	var kept, logged []kv
	if batch.Rewrite && (!after.retracts() || !batch.DropRetractions) {
		kept = []kv{*after}
	}
	if batch.Changes && rules.Logs() && changed && !firstRow {
		logged = b.changes(before, after)
	} else if batch.Changes && rules.Logs() && firstRow && before == nil {
		logged = []kv{*after}
	}
	if slices.ContainsFunc(slices.Concat(kept, logged), func(r kv) bool { return !b.storable(r.values) }) {
		return errRefused
	}
	want.records, want.changelog = append(want.records, kept...), append(want.changelog, logged...)
	return nil
}

func (b *drawnBucket) lookUp(want *expected, key int) *leveled {
	for _, in := range slices.Backward(b.job.Above) {
		name := in.File.FileName
		row := slices.IndexFunc(b.rows[name], func(r drawnRow) bool { return r.key == key })
		if row < 0 || in.Deleted != nil && in.Deleted.Contains(uint64(row)) {
			continue
		}
		if b.is("deletion-vectors.enabled") {
			want.marked[name] = append(want.marked[name], uint64(row))
		}
		if r := b.rows[name][row]; b.engine() == "first-row" || !b.expired(r.values) {
			return &r.leveled
		}
	}
	return nil
}

func TestBucketsMergeAsTheRowModelDoes(t *testing.T) {
	var merged, refused, copied, marked, logged int
	seeds(t, 100, func(t *testing.T, g *generator) {
		b := g.bucket()
		t.Log(b.Options, b.Fields)
		want, wantErr := b.expect()
		before := maps.Clone(b.st.files)
		got, err := datafile.MergeBucket(t.Context(), b.st, b.job)
		if left := b.st.written(before); len(left) != len(got.Files)+len(got.Changelog) {
			t.Errorf("left the files %v", left)
		}
		if wantErr != nil || err != nil {
			if refused++; wantErr == nil || err == nil || datafile.IsInputFault(err) || errors.Is(err, datafile.ErrDamaged) {
				t.Fatalf("got %v, want %v", err, wantErr)
			}
			return
		}
		if !slices.Equal(got.Rewritten, want.rewritten) || !slices.Equal(got.Upgraded, want.upgraded) {
			t.Fatalf("rewrote %v and upgraded %v, want %v and %v", got.Rewritten, got.Upgraded, want.rewritten, want.upgraded)
		}
		b.st.expectRecords(t, b.job, got.Files, paimon.SourceCompact, want.records)
		b.st.expectRecords(t, b.job, got.Changelog, paimon.SourceAppend, want.changelog)
		if !maps.EqualFunc(got.Marked, want.marked, func(a *roaring64.Bitmap, b []uint64) bool { return slices.Equal(a.ToArray(), b) }) {
			t.Errorf("marked %v, want %v", got.Marked, want.marked)
		}
		merged, copied, marked, logged = merged+1, copied+min(got.CopiedGroups, 1), marked+min(len(got.Marked), 1), logged+min(len(got.Changelog), 1)
	})
	t.Logf("%d buckets were merged and %d refused; %d had row groups copied, %d rows marked and %d a changelog", merged, refused, copied, marked, logged)
	if merged+refused >= 100 && (refused > merged/3 || min(refused, copied, marked, logged) == 0) {
		t.Error("the buckets were not varied enough")
	}
}

func TestAssociativeRulesLetNewerRecordsBeMergedFirst(t *testing.T) {
	checked := 0
	seeds(t, 300, func(t *testing.T, g *generator) {
		b, _ := g.table()
		rules := must(mergetree.ReadRules(b.Schema))
		for range 20 {
			retractions := g.oneIn(2)
			if rules.Lookup || !rules.Associative(retractions) {
				continue
			}
			records, older := make([]leveled, 3+g.IntN(3)), 1+g.IntN(2)
			for i := range records {
				records[i].kv = kv{values: b.drawValues(g, b.Schema), sequence: int64(i)}
				if maps.Copy(records[i].values, b.keys[0]); (i < older || retractions) && g.oneIn(3) {
					records[i].kind = pick(g, updateBefore, deletion)
				}
			}
			read := func(records ...leveled) (*kv, error) {
				if records = slices.SortedFunc(slices.Values(records), b.compareAges); len(records) == 1 {
					return &records[0].kv, nil
				}
				return b.reduce(records)
			}
			whole, err := read(records...)
			if err != nil || whole == nil {
				continue
			}
			got, err := read(records[older:]...)
			if records = records[:older]; got != nil {
				records = append(records, leveled{kv: *got})
			}
			if err != nil || got != nil && !b.storable(got.values) {
				t.Fatalf("%v: the newer records do not merge: %v", b.Options, err)
			}
			got = must(read(records...))
			if checked++; got.retracts() != whole.retracts() || fmt.Sprint(got.values) != fmt.Sprint(whole.values) {
				t.Fatalf("%v: got\n%v\nwant\n%v", b.Options, got, whole)
			}
		}
	})
	if checked == 0 {
		t.Error("no rules were associative")
	}
}
