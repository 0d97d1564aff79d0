package tagging_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/lakedredge/dredge/internal/tagging"
	"github.com/lakedredge/dredge/model/paimon"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var berlin = must(time.LoadLocation("Europe/Berlin"))

// at reads a day and time of 2025 in UTC.
func at(text string) time.Time { return must(time.Parse("2006-01-02T15:04", "2025-"+text)) }

// optionsOf takes "key=value" with spaces between, and puts "tag." before each key.
func optionsOf(text string) paimon.Options {
	options := paimon.Options{"tag.automatic-creation": "process-time"}
	for _, option := range strings.Fields(text) {
		key, value, _ := strings.Cut(option, "=")
		options["tag."+key] = value
	}
	return options
}

func TestWhichTagsAreDue(t *testing.T) {
	for name, c := range map[string]struct {
		options string
		zone    *time.Location
		// latest is a tag on snapshot 1. times are those of the snapshots from 1.
		latest, times, want string
	}{
		"the first snapshot closes the day before": {times: "03-02T10:00 03-02T23:59 03-03T00:00 03-03T00:01", want: "1:2025-03-01 3:2025-03-02"},
		"a gap stays one":                          {times: "03-02T10:00 03-06T10:00 03-06T11:00", want: "1:2025-03-01 2:2025-03-05"},
		"completion fills it a snapshot at a time": {options: "automatic-completion=true", times: "03-02T10:00 03-05T10:00 03-05T11:00 03-05T12:00 03-05T13:00", want: "1:2025-03-01 2:2025-03-02 3:2025-03-03 4:2025-03-04"},
		"a delay":                          {options: "creation-delay=1h", times: "03-02T00:10 03-03T00:59 03-03T01:00", want: "1:2025-03-01 3:2025-03-02"},
		"the delay is not in the name":     {options: "creation-delay=1h", times: "03-02T10:00 03-04T00:30", want: "1:2025-03-01 2:2025-03-03"},
		"a zone":                           {zone: time.FixedZone("", 8*3600), times: "03-02T10:00 03-02T15:59 03-02T16:00", want: "1:2025-03-01 3:2025-03-02"},
		"a day of 23 hours":                {zone: berlin, times: "03-29T23:00 03-30T21:59 03-30T22:00", want: "1:2025-03-29 3:2025-03-30"},
		"an hour that is skipped":          {options: "creation-period=hourly", zone: berlin, times: "03-30T00:30 03-30T01:00", want: "1:2025-03-30 00 2:2025-03-30 02"},
		"an hour that repeats":             {options: "creation-period=hourly", zone: berlin, times: "10-26T00:30 10-26T01:30 10-26T02:00", want: "1:2025-10-26 01 3:2025-10-26 02"},
		"two hours have one form":          {options: "creation-period=TWO-HOURS period-formatter=without_dashes", times: "03-02T11:00 03-02T11:59 03-02T12:00", want: "1:2025-03-02 08 3:2025-03-02 10"},
		"days without dashes":              {options: "period-formatter=without_dashes_and_spaces", times: "11-16T10:00", want: "1:20251115"},
		"hours without dashes":             {options: "creation-period=hourly period-formatter=without_dashes", times: "03-02T10:00", want: "1:20250302 09"},
		"hours without spaces":             {options: "creation-period=hourly period-formatter=without_dashes_and_spaces", times: "03-02T10:00", want: "1:2025030209"},
		"a duration counts from the epoch": {options: "creation-period-duration=7d", times: "03-05T10:00 03-06T00:00", want: "1:202502200000 2:202502270000"},
		"a name is not taken twice":        {options: "creation-period-duration=20s", latest: "202503021000", times: "03-02T10:00 03-02T10:01 03-02T10:02", want: "3:202503021001"},
		"it goes on after the latest tag":  {latest: "2025-03-01", times: "03-04T10:00 03-04T11:00", want: "2:2025-03-03"},
		"even one made by hand":            {latest: "2025-03-09 audit", times: "03-04T10:00 03-10T23:00 03-11T00:00", want: "3:2025-03-10"},
		"a watermark, if there is one":     {options: "automatic-creation=watermark", times: "none min 03-02T10:00 max", want: "3:2025-03-01"},
	} {
		schedule, zone := must(tagging.ReadSchedule(optionsOf(c.options))), time.UTC
		if c.zone != nil {
			zone = c.zone
		}
		cursor := schedule.Start(zone, []string{c.latest})
		if c.latest != "" {
			cursor.Resume(c.latest, 1)
		}
		var got []string
		for i, text := range strings.Fields(c.times) {
			s := &paimon.Snapshot{ID: int64(i + 1), Watermark: map[string]*int64{"min": new(int64(math.MinInt64)), "max": new(int64(math.MaxInt64))}[text]}
			if byWatermark := strings.Contains(c.options, "watermark"); strings.Contains(text, "T") && byWatermark {
				s.Watermark = new(at(text).UnixMilli())
			} else if !byWatermark {
				s.TimeMillis = at(text).UnixMilli()
			}
			if name := cursor.Due(s); name != "" {
				got = append(got, fmt.Sprint(s.ID, ":", name))
			}
			cursor.Advance(s)
		}
		if got := strings.Join(got, " "); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestOnlyNamesOfTheExactFormAreAutomatic(t *testing.T) {
	names := []string{"2025-03-01", "2025-3-1", "2025-02-30", "v1", "2025-03-02 07", "2025-03-02 7", "2025-03-02 24", "20250303", "2025-03-04 a/b", ""}
	for options, want := range map[string]string{
		"": "2025-03-02 07,2025-03-02 24,2025-03-02 7,2025-03-01", "creation-period=hourly": "2025-03-02 07", "period-formatter=without_dashes": "20250303",
	} {
		if got := strings.Join(must(tagging.ReadSchedule(optionsOf(options))).Automatic(names), ","); got != want {
			t.Errorf("with %q, got %s", options, got)
		}
	}
}

func TestOptionsThatPaimonRejectsAreNamed(t *testing.T) {
	for _, option := range []string{
		"automatic-creation=daily", "creation-period=weekly", "creation-delay=1d", "creation-delay=soon", "creation-period-duration=0", "period-formatter=iso", "automatic-completion=yes",
	} {
		if _, err := tagging.ReadSchedule(optionsOf(option)); err == nil || !strings.Contains(err.Error(), strings.Split(option, "=")[0]) {
			t.Errorf("%s gives %v", option, err)
		}
	}
	for _, mode := range []string{"NONE", "batch"} {
		if schedule, err := tagging.ReadSchedule(optionsOf("creation-period=weekly automatic-creation=" + mode)); schedule != nil || err != nil {
			t.Errorf("%s gives %v, %v", mode, schedule, err)
		}
	}
}

func snapshotWith(fields string) *paimon.Snapshot {
	return must(paimon.ParseSnapshot([]byte(`{"id":1,"schemaId":0,"baseManifestList":"b","deltaManifestList":"d","commitKind":"APPEND","timeMillis":1,"new":9007199254740993` + fields + "}")))
}

func TestATagHasItsOwnRetentionAndAllElseOfItsSource(t *testing.T) {
	source := snapshotWith(`,"tagCreateTime":[2020,1,1,0,0],"tagTimeRetained":1.5`)
	if got := must(tagging.RetentionOf(source)); got.Created.Year() != 2020 || got.Length != 1500*time.Millisecond {
		t.Errorf("read %+v", got)
	}
	for _, want := range []*tagging.Retention{nil, {Created: at("03-02T10:00").Add(time.Millisecond), Length: 36 * time.Hour}, {Created: at("03-02T10:00"), Length: math.MaxInt64}} {
		content := must(tagging.Content(source, want))
		got := must(tagging.RetentionOf(must(paimon.ParseSnapshot(content))))
		if fmt.Sprint(got) != fmt.Sprint(want) || !strings.Contains(string(content), "9007199254740993") || want == nil && strings.Contains(string(content), "tag") {
			t.Errorf("%v gives %v from %s", want, got, content)
		}
	}
	for _, fields := range []string{`"2020-01-01T00:00","tagTimeRetained":1`, `[2020,2,30,0,0],"tagTimeRetained":1`, `[2020,1,1],"tagTimeRetained":1`, `[2020,1,1,0,0],"tagTimeRetained":"PT1H"`} {
		if got, err := tagging.RetentionOf(snapshotWith(`,"tagCreateTime":` + fields)); err == nil {
			t.Errorf("%s is read as %+v", fields, got)
		}
	}
}

func TestWhenATagExpires(t *testing.T) {
	day := func(wall string) *tagging.Retention {
		return &tagging.Retention{Created: at(wall), Length: 24 * time.Hour}
	}
	instant := func(text string) (none time.Time) {
		if text == "" {
			return none
		}
		return at(text)
	}
	for name, c := range map[string]struct {
		retention                *tagging.Retention
		modified, now, olderThan string
		expired                  bool
	}{
		"not at the very end":                  {day("03-01T12:00"), "", "03-02T11:00", "", false},
		"just after it":                        {day("03-01T12:00"), "", "03-02T11:01", "", true},
		"after 23 hours in spring":             {day("03-29T12:00"), "", "03-30T10:01", "", true},
		"not after 24 hours in autumn":         {day("10-25T12:00"), "", "10-26T10:30", "", false},
		"never without a retention":            {nil, "01-01T00:00", "12-01T00:00", "", false},
		"unless it is older than the cutoff":   {nil, "01-01T00:00", "12-01T00:00", "01-01T00:01", true},
		"strictly":                             {nil, "01-01T00:00", "12-01T00:00", "01-01T00:00", false},
		"and its age is known":                 {nil, "", "12-01T00:00", "11-01T00:00", false},
		"also in the hour that repeats":        {nil, "10-26T01:10", "12-01T00:00", "10-26T00:30", false},
		"the cutoff cuts a retention short":    {day("03-01T12:00"), "03-01T20:00", "03-01T21:00", "03-01T11:01", true},
		"by the time of creation, in the zone": {day("03-01T12:00"), "01-01T00:00", "03-01T21:00", "03-01T11:00", false},
	} {
		if why := tagging.WhyExpired(c.retention, instant(c.modified), at(c.now).In(berlin), instant(c.olderThan)); (why != "") != c.expired {
			t.Errorf("%s: got %q", name, why)
		}
	}
}
