// Package rules reads the configuration file of a warehouse's maintenance, and says
// what holds for each table.
package rules

import (
	"cmp"
	"maps"
	"time"

	"github.com/lakedredge/dredge/internal/pattern"
	"github.com/lakedredge/dredge/internal/schedule"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/upkeep"
)

// File is a whole configuration.
type File struct {
	// TimeZone is that of the writers. It and the limits are zero unless they are given.
	TimeZone                                      string
	TablesAtOnce, MergesAtOnce, RequestsPerSecond int
	Watch                                         Watch

	defaults []change
	rules    []rule
}

// Watch is the pace of a process that keeps running.
type Watch struct {
	// LookEvery is the pause between looks at a table that changes. It doubles while
	// the table does not, up to IdleLookEvery.
	LookEvery, IdleLookEvery time.Duration
	// ListEvery is how often the catalog is listed, and RevisitEvery how often a table is
	// examined in which time alone can make work due.
	ListEvery, RevisitEvery time.Duration
}

// Empty returns the configuration that holds without a file.
func Empty() *File {
	return &File{Watch: Watch{LookEvery: 30 * time.Second, IdleLookEvery: 5 * time.Minute, ListEvery: time.Minute, RevisitEvery: time.Hour}}
}

type rule struct {
	name    string
	tables  *pattern.Pattern
	changes []change
}

// change is one key of the defaults or of a rule.
type change func(*Settings)

// Switch says whether a table gets a job.
type Switch int8

// With Auto, that depends on the job and on the table's writers.
const (
	Auto Switch = iota
	On
	Off
)

// Settings hold for one table. Two tables with the same Rules have the same.
type Settings struct {
	// Rules names those that apply, in the order of the file.
	Rules []string
	Skip  bool
	Jobs  map[upkeep.Job]Switch
	// Options replace the table's own. They include the retention of snapshots.
	Options map[string]string
	// Strategy is for a primary-key table, and empty unless it is given.
	Strategy string
	// Policy is for an append table.
	Policy compaction.Policy
	// OrphanAge and WriterTime are zero unless they are given. The user's 0 is negative.
	OrphanAge, WriterTime time.Duration
	// Window is when heavy work may start.
	Window                         schedule.Window
	CheckEvery, OrphanRemovalEvery time.Duration
}

// For applies the defaults, and then each rule that matches a "database.table". A window
// that names no zone is read in the one that is given.
func (f *File) For(table string, zone *time.Location) Settings {
	const day = 24 * time.Hour
	s := Settings{Policy: compaction.TieredPolicy, CheckEvery: day, OrphanRemovalEvery: day}
	s.apply(f.defaults)
	for _, r := range f.rules {
		if r.tables.Matches(table) {
			s.Rules = append(s.Rules, r.name)
			s.apply(r.changes)
		}
	}
	s.Window.Zone = cmp.Or(s.Window.Zone, zone)
	return s
}

func (s *Settings) apply(changes []change) {
	for _, change := range changes {
		change(s)
	}
}

// with returns a map that also has a key, and leaves m as it is.
func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	result := map[K]V{}
	maps.Copy(result, m)
	result[key] = value
	return result
}

// WarnOfUnmatched logs each rule, or part of one, that matches none of the tables.
func (f *File) WarnOfUnmatched(tables []string) {
	for _, r := range f.rules {
		r.tables.WarnOfTables(tables)
	}
}
