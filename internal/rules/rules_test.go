package rules

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/lakedredge/dredge/model/upkeep"
)

const sample = `time_zone: Asia/Shanghai
limits:
  tables_at_once: 2
  requests_per_second: 500
watch:
  look_every: 1m30s
defaults:
  window: 22:00-06:00
  retention: {time: 1w, min: 5}
rules:
  - name: logs
    tables: 'logs\..*'
    jobs: {compaction: on, orphan_removal: off}
    retention:
      time: 12h   # shorter
      orphans: 3d
      writers: 0
    options:
      target-file-size: 128MiB
  - tables: [logs\.audit, shop\.orders]
    jobs: [expiry]
    window: always
`

func parse(t *testing.T, text string) *File {
	t.Helper()
	f, err := Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestLaterRulesOverrideEarlierOnesAndTheDefaults(t *testing.T) {
	f := parse(t, sample)
	if f.TimeZone != "Asia/Shanghai" || f.TablesAtOnce != 2 || f.RequestsPerSecond != 500 || f.Watch.LookEvery != 90*time.Second || f.Watch.ListEvery != time.Minute {
		t.Errorf("the file is read as %+v", f)
	}
	for table, want := range map[string]string{
		"logs2.a":    "[] map[] 7 d 5 0s 22:00-06:00 UTC",
		"logs.a":     "[logs] map[compaction:1 orphan_removal:2] 12h 5 72h0m0s 22:00-06:00 UTC",
		"logs.audit": "[logs line 20] map[compaction:2 duties:2 expiry:1 orphan_removal:2] 12h 5 72h0m0s always",
	} {
		s := f.For(table, time.UTC)
		got := fmt.Sprintf("%v %v %s %s %v %v", s.Rules, s.Jobs, s.Options["snapshot.time-retained"], s.Options[minOption], s.OrphanAge, s.Window)
		if got != want {
			t.Errorf("%s has %s, want %s", table, got, want)
		}
	}
	if s := f.For("logs.a", time.UTC); s.WriterTime >= 0 || s.Jobs[upkeep.Expiry] != Auto || s.Options["target-file-size"] == "128MiB" {
		t.Errorf("logs.a has %+v", s)
	}
}

func TestAFileAsPeopleSaveItMeansTheSame(t *testing.T) {
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+sample)))
	want := parse(t, sample).For("logs.audit", time.UTC)
	for name, text := range map[string]string{
		"CRLF": strings.ReplaceAll(sample, "\n", "\r\n"), "a byte order mark": "\ufeff" + sample, "UTF-16": string(wide),
		"no last newline": strings.TrimSpace(sample), "trailing spaces": strings.ReplaceAll(sample, "\n", "  \n"), "an empty last document": sample + "---\n",
	} {
		if got := parse(t, text).For("logs.audit", time.UTC); !reflect.DeepEqual(got, want) {
			t.Errorf("with %s it gives %+v, want %+v", name, got, want)
		}
	}
	for _, empty := range []string{"", "{}", "# nothing\n", "rules:\n", "defaults:\nrules: []\n"} {
		if got := parse(t, empty); !reflect.DeepEqual(got, Empty()) {
			t.Errorf("%q gives %+v", empty, got)
		}
	}
}

func TestAFaultNamesItsLine(t *testing.T) {
	for _, c := range [][3]string{
		{"limits:", "limit:", `line 2: there is no key "limit" here; there are defaults, limits, rules`},
		{"  requests_per_second: 500", "  tables_at_once: 3", `line 4: "tables_at_once" is also on line 3`},
		{"once: 2", "once: 0", `line 3: tables_at_once: "0" is not a whole number`},
		{"Asia/Shanghai", "Shanghai", `line 1: time_zone: "Shanghai" is not a time zone`},
		{"window: always", "policy: leveled", `policy: write tiered or paimon, not "leveled"`},
		{"06:00\n", "06:00 Berlin\n", `line 8: window: "Berlin" is not a time zone`},
		{"time: 12h", "time: 12", "line 15: time: 12 needs a unit"},
		{"time: 12h", "time: 6M", "line 15: time: 6M would be minutes"},
		{"time: 12h", "time:", "line 15: time: it has no value"},
		{"orphans: 3d", "orphans: 5min", "line 16: orphans: 5min is not from 1h"},
		{"min: 5}", "min: 5, max: 2}", "line 9: max: at most 2 snapshots"},
		{"compaction: on", "compact: on", `line 13: there is no key "compact"`},
		{"compaction: on", "compaction: maybe", "line 13: compaction: write on, off or auto"},
		{"[expiry]", "[expire]", `line 21: "expire" is none of the jobs`},
		{"target-file-size: 128MiB", "target-file-size: large", "line 19: option target-file-size"},
		{"target-file-size: 128MiB", "snapshot.time.retained: 1d", `line 19: "snapshot.time.retained" is not an option`},
		{"target-file-size: 128MiB", "write-only: true", `line 19: "write-only" is not an option`},
		{"target-file-size: 128MiB", "partition.expiration-time: 30", "line 19: 30 needs a unit"},
		{"target-file-size: 128MiB", "snapshot.time-retained: 1d", "line 19: snapshot.time-retained is set both"},
		{`'logs\..*'`, `'logs.('`, "line 12: tables: not a regular expression"},
		{`'logs\..*'`, `"logs\..*"`, "line 12: found unknown escape character; put a pattern with a backslash in single quotes"},
		{`'logs\..*'`, `*.orders`, "write .* for any text"},
		{`'logs\..*'`, `“logs.a”`, "line 12: tables: “logs.a” has curly quotes"},
		{`'logs\..*'`, `logs.a, logs.b`, "line 12: tables: \"logs.a, logs.b\" is one regular expression"},
		{"    tables: 'logs\\..*'\n", "", "line 11: the rule needs tables"},
		{"  - tables: [", "  - name: logs\n    tables: [", `line 20: an earlier rule is also named "logs"`},
		{"  look_every", "\tlook_every", "line 6: found character that cannot start any token; indent with spaces"},
		{"time_zone", "```yaml\ntime_zone", "line 1: found character that cannot start any token"},
		{`'logs\..*'`, `*_tmp`, "write .* for any text"},
		{"look_every: 1m30s", "look_every:1m30s", "line 6: expected keys and values"},
		{"rules:", "---\nrules:", "line 10: a second document"},
		{"# shorter", "# k\xfcrzer", "save the file as UTF-8"},
	} {
		if _, err := Parse([]byte(strings.Replace(sample, c[0], c[1], 1))); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %q, the error is %v; want %q", c[1], err, c[2])
		}
	}
}
