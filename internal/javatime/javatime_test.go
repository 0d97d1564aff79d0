package javatime_test

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/lakedredge/dredge/internal/javatime"
)

func readAsPaimon(pattern, text string) string {
	formatter, err := javatime.Compile(pattern)
	if pattern == "" {
		formatter = javatime.Default()
	} else if err != nil {
		return "refused"
	}
	wall, ok := formatter.Parse(text)
	if !ok {
		return "kept"
	}
	return strconv.Itoa(wall.Year()) + wall.Format("-01-02 15:04:05.999999999")
}

func TestTextsAreReadAsJavaReadsThem(t *testing.T) {
	cases, err := os.ReadFile("testdata/times.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range strings.Split(strings.TrimSpace(string(cases)), "\n")[1:] {
		c := strings.Split(line, "|")
		if got := readAsPaimon(c[0], c[1]); got != c[2] {
			t.Errorf("%q with the formatter %q gives %s, and Java %s", c[1], c[0], got, c[2])
		}
	}
}

func TestWhatIsNotImplementedIsRefusedByName(t *testing.T) {
	for pattern, name := range map[string]string{
		"YYYY-MM-dd": `"YYYY"`, "yyyy-MM-DD": `"DD"`, "yyyy-MM-dd hh": `"hh"`, "dd MMM yyyy": `"MMM"`, "yyyyMMddXXX": `"XXX"`,
		"yyyy-ww": `"ww"`, "yyyyMMddppH": `"pp"`, "G yyyy": `"G"`, "yyyyMMdd a": `"a"`, "yyyy-MM-DDD": `"D"`, "yyyy uuuu": `"u"`,
		"yyyy-MM-ddTHH": `"T"`, strings.Repeat("[", 1000): "longer",
	} {
		if _, err := javatime.Compile(pattern); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%q gives %v, want a refusal with %s", pattern, err, name)
		}
	}
}

func TestAWallClockIsPlacedAsJavaPlacesIt(t *testing.T) {
	for _, c := range [][3]string{
		{"America/New_York", "2024-03-10 01:59:00", "2024-03-10T01:59:00-05:00"},
		{"America/New_York", "2024-03-10 02:30:00", "2024-03-10T03:30:00-04:00"},
		{"America/New_York", "2024-03-10 03:00:00", "2024-03-10T03:00:00-04:00"},
		{"America/New_York", "2024-11-03 01:30:00", "2024-11-03T01:30:00-04:00"},
		{"America/New_York", "2024-11-03 02:00:00", "2024-11-03T02:00:00-05:00"},
		{"Europe/Berlin", "2024-03-31 02:30:00", "2024-03-31T03:30:00+02:00"},
		{"Europe/Berlin", "2024-10-27 02:30:00", "2024-10-27T02:30:00+02:00"},
		{"Pacific/Apia", "2011-12-30 12:00:00", "2011-12-31T12:00:00+14:00"},
	} {
		zone, zoneErr := time.LoadLocation(c[0])
		wall, err := time.Parse(time.DateTime, c[1])
		if err := errors.Join(zoneErr, err); err != nil {
			t.Fatal(err)
		}
		if got := javatime.AtZone(wall, zone).Format(time.RFC3339); got != c[2] {
			t.Errorf("%s in %s is %s, want %s", c[1], c[0], got, c[2])
		}
	}
}
