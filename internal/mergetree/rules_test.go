package mergetree_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/mergetree"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// schemaWith has settings such as "a=b c=d".
func schemaWith(settings string) *paimon.Schema {
	s := &paimon.Schema{PrimaryKeys: []string{"k2", "day", "k"}, PartitionKeys: []string{"day"}, Options: paimon.Options{}}
	for i, definition := range []string{"day DATE", "k INT", "k2 INT", "v BIGINT", "w INT", "x DOUBLE", "d DECIMAL(10, 2)", "s STRING", "at TIMESTAMP(3)"} {
		name, t, _ := strings.Cut(definition, " ")
		s.Fields = append(s.Fields, paimon.Field{ID: i, Name: name, Type: paimon.ParseType(t)})
	}
	s.Fields = append(s.Fields, paimon.Field{ID: 9, Name: "list", Type: paimon.DataType{Kind: paimon.TypeArray, Element: &s.Fields[1].Type}})
	for setting := range strings.FieldsSeq(settings) {
		key, value, _ := strings.Cut(setting, "=")
		s.Options[key] = value
	}
	return s
}

func rulesWith(t *testing.T, settings string) mergetree.Rules {
	t.Helper()
	rules, err := mergetree.ReadRules(schemaWith(settings))
	if err != nil {
		t.Fatalf("%s: %v", settings, err)
	}
	return rules
}

func TestWhatCannotBeMergedExactlyIsRefusedByName(t *testing.T) {
	const aggregation, partial = "merge-engine=aggregation ", "merge-engine=partial-update "
	// The reason must name the last option.
	for _, settings := range []string{
		"merge-engine=newest", "changelog-producer=magic", "sequence.field.sort-order=random", "bucket=-2",
		"file.format=orc", "file.format.per.level=0:avro,5:parquet", "changelog-producer=lookup changelog-file.format=avro",
		"pk-clustering-override=true", "pk-btree.index.columns=v", "pk-fm.index.columns=s", "chain-table.enabled=true",
		"force-lookup=true lookup.remote-file.enabled=true", "sequence.field=list", "fields.list.map.storage-layout=shared-shredding",
		"sequence.auto-padding=row-kind-flag", "partial-update.new=1", "aggregation.new=1", "first-row.new=1", "deduplicate.new=1",
		"changelog-producer.new=1", "record-level.time-field-type=millis-long", "deletion-vectors.new=1", "fields.v.new=1", "fields.new=1",
		"force-lookup=true changelog-producer=full-compaction", "deletion-vectors.enabled=true merge-engine=first-row",
		"sequence.field=v sequence.snapshot-ordering=true",
		aggregation + "fields.list.aggregate-function=collect", aggregation + "fields.s.aggregate-function=hll_sketch",
		aggregation + "fields.v.aggregate-function=median", aggregation + "fields.default-aggregate-function=sum",
		aggregation + "fields.list.aggregate-function=max", aggregation + "fields.v.aggregate-function=listagg",
		aggregation + "fields.v.ignore-retract=true aggregation.remove-record-on-delete=true",
		partial + "fields.v.aggregate-function=sum", partial + "fields.v.sequence-group=k",
		partial + "fields.v,w.sequence-group=x fields.w.sequence-group=s",
		partial + "fields.v.sequence-group=x partial-update.remove-record-on-delete=true",
		partial + "fields.v.sequence-group=x partial-update.remove-record-on-sequence-group=x",
	} {
		words := strings.Fields(settings)
		option, _, _ := strings.Cut(words[len(words)-1], "=")
		_, err := mergetree.ReadRules(schemaWith(settings))
		if _, refused := errors.AsType[compaction.Unsupported](err); !refused || !strings.Contains(err.Error(), option) {
			t.Errorf("%s gave %v", settings, err)
		}
	}
}

func TestMalformedOptionsAreErrorsAndNotRefusals(t *testing.T) {
	for _, settings := range []string{
		"ignore-delete=yes", "sequence.field=absent", "file.format.per.level=parquet", "record-level.expire-time=1d",
		"record-level.expire-time=soon record-level.time-field=v", "record-level.expire-time=1d record-level.time-field=s",
		"merge-engine=partial-update fields.absent.sequence-group=v",
	} {
		_, err := mergetree.ReadRules(schemaWith(settings))
		if _, refused := errors.AsType[compaction.Unsupported](err); err == nil || refused {
			t.Errorf("%s gave %v", settings, err)
		}
	}
}

func TestRulesAreReadAsPaimonReadsThem(t *testing.T) {
	r := rulesWith(t, "merge-engine=DEDUPLICATE sequence.field=w,v partial-update.ignore-delete=true file.format.per.level=0:PARQUET "+
		"fields.list.aggregate-function=collect changelog-file.format=avro lookup.remote-file.enabled=true pk-clustering-override=false")
	if !slices.Equal(r.Key, []int{2, 1}) || !slices.Equal(r.SequenceFields, []int{4, 3}) || !r.IgnoreDelete || r.Lookup || r.Folds != nil {
		t.Errorf("got %+v", r)
	}
	if rulesWith(t, "ignore-delete=false deduplicate.ignore-delete=true").IgnoreDelete {
		t.Error("an older name overrode ignore-delete")
	}
	r = rulesWith(t, "merge-engine=aggregation sequence.field=at fields.default-aggregate-function=first_not_null_value fields.v.aggregate-function=sum")
	for field, want := range map[int]mergetree.Function{0: mergetree.KeyColumn, 3: mergetree.Sum, 4: mergetree.FirstNonNullValue, 8: mergetree.LastValue} {
		if got := r.Folds[field].Function; got != want {
			t.Errorf("field %d has %s, want %s", field, got, want)
		}
	}
}

func TestOnlySomeFoldsAreAssociative(t *testing.T) {
	const aggregation, grouped = "merge-engine=aggregation ", "merge-engine=partial-update fields.w.sequence-group=v,s "
	const never, withoutRetractions, always = 0, 1, 2
	for settings, want := range map[string]int{
		"sequence.field=v": always,
		aggregation + "force-lookup=true fields.x.aggregate-function=sum":                   always,
		"merge-engine=partial-update":                                                       withoutRetractions,
		aggregation + "fields.v.aggregate-function=sum fields.s.aggregate-function=listagg": withoutRetractions,
		grouped + "fields.v.aggregate-function=max":                                         withoutRetractions,
		grouped + "fields.s.aggregate-function=listagg":                                     never,
		grouped + "fields.v.aggregate-function=last_non_null_value":                         never,
		"merge-engine=partial-update sequence.field=v":                                      never,
		aggregation + "fields.x.aggregate-function=sum":                                     never,
		aggregation + "fields.d.aggregate-function=product":                                 never,
		aggregation + "fields.v.aggregate-function=sum fields.v.sum.fail-on-overflow=true":  never,
	} {
		if r := rulesWith(t, settings); r.Associative(false) != (want > never) || r.Associative(true) != (want == always) {
			t.Errorf("%s: %t without retractions and %t with", settings, r.Associative(false), r.Associative(true))
		}
	}
}

func TestStatisticsShowExpiredRecords(t *testing.T) {
	const now = 1_700_000_060_999
	for _, c := range []struct {
		field string
		least any
		want  bool
	}{
		{"w", int32(1_699_999_999), true}, {"w", int32(1_700_000_000), false}, {"w", nil, false},
		{"v", int64(1_699_999_999), true}, {"v", int64(1_699_999_999_999), true}, {"v", int64(1_700_000_000_000), false},
		{"at", paimon.Timestamp{Millis: 1_699_999_999_999}, true}, {"at", paimon.Timestamp{Millis: 1_700_000_000_000}, false},
	} {
		rules := rulesWith(t, "record-level.expire-time=1min record-level.time-field="+c.field)
		// The file has the column under an older name, and statistics for few others.
		old := schemaWith("")
		i := slices.IndexFunc(old.Fields, func(f paimon.Field) bool { return f.Name == c.field })
		old.Fields[i].Name = "was"
		least, err := paimon.EncodeRow([]any{int32(1), c.least}, []paimon.DataType{old.Fields[1].Type, old.Fields[i].Type})
		if err != nil {
			t.Fatal(err)
		}
		file := paimon.DataFile{ValueStats: paimon.Stats{Min: least}, ValueStatsCols: []string{"k", "was"}}
		if got := rules.HasExpired(&file, old, now); got != c.want {
			t.Errorf("%s from %v: got %t", c.field, c.least, got)
		}
		if rules.HasExpired(&paimon.DataFile{ValueStats: paimon.EmptyStats(), ValueStatsCols: []string{}}, old, now) {
			t.Error("a file with no statistics has expired")
		}
	}
}
