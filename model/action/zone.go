package action

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A worker's image may have no zones.
)

// offsetZone fits the offsets that Java takes for a zone, such as "+08:00" and "GMT+8".
var offsetZone = regexp.MustCompile(`^(?:UTC|GMT|UT)?([+-])(\d\d?)(?::?([0-5]\d))?$`)

// LoadZone returns the time zone with an IANA name such as "Asia/Shanghai", or with a
// fixed offset such as "+08:00" or "GMT+8". The empty name is this machine's zone.
func LoadZone(name string) (*time.Location, error) {
	switch name = strings.TrimSpace(name); name {
	case "":
		return time.Local, nil
	case "Z", "UT":
		return time.UTC, nil
	}
	if m := offsetZone.FindStringSubmatch(name); m != nil {
		hours, _ := strconv.Atoi(m[2])
		minutes, _ := strconv.Atoi(m[3]) // absent is zero
		if seconds := hours*3600 + minutes*60; seconds <= 18*3600 && m[1] == "-" {
			return time.FixedZone(name, -seconds), nil
		} else if seconds <= 18*3600 {
			return time.FixedZone(name, seconds), nil
		}
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return nil, fmt.Errorf("%q is not a time zone: write a name such as Asia/Shanghai or UTC, or an offset such as +08:00", name)
	}
	return zone, nil
}
