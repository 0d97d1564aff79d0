// Package localzone names this machine's time zone, which package time calls "Local",
// so that it can be printed and given to workers.
package localzone

import (
	"os"
	"strings"
	"time"
)

// Name returns a name that time.LoadLocation takes, or "" if the zone has none.
func Name() string {
	name, set := os.LookupEnv("TZ")
	if !set {
		name, _ = os.Readlink("/etc/localtime")
	}
	if _, inDatabase, ok := strings.Cut(name, "zoneinfo/"); ok {
		name = inDatabase
	}
	now := time.Now()
	// A name that cannot be had loads as UTC, which may be right.
	if zone, err := time.LoadLocation(strings.TrimPrefix(name, ":")); err == nil && zone != time.Local {
		for _, t := range []time.Time{now, now.AddDate(0, 6, 0)} {
			_, offset := t.Zone()
			if _, named := t.In(zone).Zone(); named != offset {
				return ""
			}
		}
		return zone.String()
	}
	return ""
}
