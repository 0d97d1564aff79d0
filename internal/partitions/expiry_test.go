package partitions_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/lakedredge/dredge/internal/partitions"
	"github.com/lakedredge/dredge/model/paimon"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// schemaOf takes keys as "name TYPE" and options as "key=value", without "partition.".
func schemaOf(keys, options []string) *paimon.Schema {
	schema := &paimon.Schema{Options: paimon.Options{partitions.TimeOption: "1 d"}}
	for _, key := range keys {
		name, kind, _ := strings.Cut(key, " ")
		schema.PartitionKeys = append(schema.PartitionKeys, name)
		schema.Fields = append(schema.Fields, paimon.Field{Name: name, Type: paimon.ParseType(cmp.Or(kind, "STRING"))})
	}
	for _, option := range options {
		key, value, _ := strings.Cut(option, "=")
		schema.Options["partition."+key] = value
	}
	return schema
}

func newYork(instant string) time.Time {
	return must(time.Parse(time.RFC3339, instant)).In(must(time.LoadLocation("America/New_York")))
}

func TestOnlyWhatJavaWouldDropIsChosen(t *testing.T) {
	type rows = [][]any
	const hourly, null = "timestamp-formatter=yyyyMMddHH", paimon.DefaultPartitionName
	for name, c := range map[string]struct {
		keys, options []string
		now           string
		rows          rows
		// want lists those to drop, the unreadable, the unaddressable, and the count deferred.
		want string
	}{
		"the start of the period, strictly before": {
			keys: []string{"dt"}, now: "2024-06-10T00:00:00-04:00", rows: rows{{"2024-06-09"}, {"2024-06-08 23:59:59"}}, want: "[dt=2024-06-08 23%3A59%3A59] [] [] 0"},
		"the writers' day, not UTC's": {
			keys: []string{"dt"}, now: "2024-06-09T22:00:00-04:00", rows: rows{{"2024-06-09"}, {"2024-06-08"}}, want: "[dt=2024-06-08] [] [] 0"},
		"a day of 23 hours": {
			keys: []string{"h"}, options: []string{hourly}, now: "2024-03-10T12:30:00-04:00", rows: rows{{"2024030912"}, {"2024030913"}}, want: "[h=2024030912] [] [] 0"},
		"a day of 25 hours": {
			keys: []string{"h"}, options: []string{hourly}, now: "2024-11-03T12:30:00-05:00", rows: rows{{"2024110212"}, {"2024110213"}}, want: "[h=2024110212] [] [] 0"},
		"a cutoff that the clocks skipped": {
			keys: []string{"h"}, options: []string{hourly}, now: "2024-03-11T02:30:00-04:00", rows: rows{{"2024031002"}, {"2024031003"}}, want: "[h=2024031002] [] [] 0"},
		"null, blank and odd values": {
			keys: []string{"dt"}, rows: rows{{nil}, {""}, {"20200101"}, {" 2020-01-01"}}, want: "[] [dt=" + null + " dt= dt=20200101 dt= 2020-01-01] [] 0"},
		"a DATE is a number of days": {keys: []string{"dt DATE"}, options: []string{"legacy-name=false"}, rows: rows{{int32(0)}}, want: "[] [dt=1970-01-01] [] 0"},
		"an INT":                     {keys: []string{"dt INT"}, options: []string{"timestamp-formatter=yyyyMMdd"}, rows: rows{{int32(20200101)}}, want: "[dt=20200101] [] [] 0"},
		"the longest key, and null only where it is read": {
			keys: []string{"d", "d1", "x"}, options: []string{"timestamp-pattern=$d1-$d"},
			rows: rows{{"01", "2020-01", nil}, {nil, "2020-01", "a"}}, want: "[d=01/d1=2020-01/x=" + null + "] [d=" + null + "/d1=2020-01/x=a] [] 0"},
		"a value is not filled in again": {
			keys: []string{"a", "b"}, options: []string{"timestamp-pattern=$a"}, rows: rows{{"$b", "2020-01-01"}}, want: "[] [a=$b/b=2020-01-01] [] 0"},
		"the limit goes by text, not by age": {
			keys: []string{"dt"}, options: []string{"expiration-max-num=2"}, rows: rows{{"2020-9-1"}, {"2020-11-1"}, {"2020-10-1"}}, want: "[dt=2020-10-1 dt=2020-11-1] [] [] 1"},
		"text is ordered as UTF-16": {
			keys: []string{"dt", "x"}, options: []string{"expiration-max-num=1"}, rows: rows{{"2020-1-1", "ｚ"}, {"2020-1-1", "😀"}}, want: "[dt=2020-1-1/x=😀] [] [] 1"},
		"a string that spells null": {keys: []string{"dt", "x"}, rows: rows{{"2020-1-1", null}}, want: `[] [] [dt=2020-1-1/x="` + null + `"] 0`},
		"a binary value":            {keys: []string{"x BYTES"}, options: []string{"expiration-strategy=update-time"}, rows: rows{{[]byte("a")}}, want: "[] [] [x=a] 0"},
		"an instant outside UTC": {
			keys: []string{"x TIMESTAMP(0) WITH LOCAL TIME ZONE"}, options: []string{"expiration-strategy=update-time"},
			rows: rows{{paimon.Timestamp{}}}, want: "[] [] [x=1970-01-01 00%3A00%3A00] 0"},
	} {
		schema := schemaOf(c.keys, c.options)
		var all []partitions.Partition
		for _, values := range c.rows {
			all = append(all, partitions.Partition{Row: string(must(paimon.EncodeRow(values, schema.PartitionTypes()))), Tally: partitions.Tally{Files: 1}})
		}
		names := func(some []partitions.Partition) (names []string) {
			for _, p := range some {
				names = append(names, partitions.NewPrinter(schema).Name(p.Row))
			}
			return names
		}
		expiry := must(partitions.ReadExpiry(schema, newYork(cmp.Or(c.now, "2024-06-10T12:00:00Z"))))
		choice := expiry.Choose(all, expiry.Max)
		if got := fmt.Sprint(names(choice.Drop), names(choice.Unreadable), names(choice.Unaddressable), choice.Deferred); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestUpdateTimeIsStrictAndKeepsWhatIsUndated(t *testing.T) {
	expiry := must(partitions.ReadExpiry(schemaOf([]string{"p"}, []string{"expiration-strategy=update-time"}), newYork("2024-11-03T12:00:00-05:00")))
	cutoff := newYork("2024-11-02T12:00:00-04:00").UnixMilli()
	for millis, want := range map[int64]partitions.Verdict{cutoff - 1: partitions.Expired, cutoff: partitions.Young, partitions.Undated: partitions.Unreadable} {
		if got := expiry.Judge(partitions.Partition{Tally: partitions.Tally{UpdatedMillis: millis}}); got != want {
			t.Errorf("%d ms from the cutoff gives the verdict %d, want %d", millis-cutoff, got, want)
		}
	}
}

func TestOptionsThatCannotBeFollowedExpireNothing(t *testing.T) {
	for option, reason := range map[string]string{
		"expiration-time=1 week": "not a duration", "expiration-time=": "not a duration", "expiration-strategy=custom": `"custom"`,
		"expiration-max-num=0": "not above 0", "timestamp-formatter=YYYYMMdd": `"YYYY"`, "expiration-time=365000 d": "<nil>",
	} {
		if expiry, err := partitions.ReadExpiry(schemaOf([]string{"p"}, []string{option}), time.Now()); expiry != nil || !strings.Contains(fmt.Sprint(err), reason) {
			t.Errorf("%s gives %+v and %v, want %s", option, expiry, err, reason)
		}
	}
}
