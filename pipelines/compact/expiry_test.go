package compact_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/compact"
)

func TestExpiryFollowsTheCommitsAndFreesTheirInputs(t *testing.T) {
	everywhere(t, func(s site) {
		table := s.create("t", "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1")
		ids := slices.Concat(table.Append(3, "a"), table.Append(3, "a"))
		result := run(s.t, s.config())
		if got := table.Snapshots(); !slices.Equal(got, []int64{3}) || result.Expiry.ExpiredSnapshots != 2 || len(table.Leftovers()) > 0 {
			s.t.Errorf("the snapshots are %v, after %+v; left over: %q", got, result.Expiry.Counts, table.Leftovers())
		}
		wantIDs(s.t, table, ids)
	})
}

func TestWhenCompactionExpires(t *testing.T) {
	for name, c := range map[string]struct {
		options []string
		change  func(*compact.Config)
		left    int
	}{
		"with nothing to merge": {left: 1},
		"by an override":        {change: func(c *compact.Config) { c.TableOptions["snapshot.expire.limit"] = "1" }, left: 2},
		"not if turned off":     {change: func(c *compact.Config) { c.KeepSnapshots = true }, left: 3},
		"not in a dry run":      {change: func(c *compact.Config) { c.DryRun = true }, left: 3},
		"not a skipped table":   {options: []string{"data-evolution.enabled", "true"}, change: func(c *compact.Config) { c.Tables.Table = "" }, left: 3},
	} {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			table := s.create("t", append(c.options, "snapshot.num-retained.min", "1", "snapshot.num-retained.max", "1")...)
			for range 3 {
				table.Append(1, "a")
			}
			config := s.config()
			if c.change != nil {
				c.change(&config)
			}
			if run(t, config); len(table.Snapshots()) != c.left {
				t.Errorf("the snapshots are %v, want %d", table.Snapshots(), c.left)
			}
		})
	}
}

// damages harm a file that the newest snapshot needs, and that snapshot 1 does not.
var damages = map[string]func(*appendtest.Table){
	"a lost data file":     func(a *appendtest.Table) { a.Remove(a.DataPath(a.Live("a")[4])) },
	"a corrupt data file":  func(a *appendtest.Table) { a.Write(a.DataPath(a.Live("a")[4]), []byte("not Parquet")) },
	"a lost vector":        func(a *appendtest.Table) { a.Remove(vectorFile(a)) },
	"a corrupt vector":     func(a *appendtest.Table) { a.Write(vectorFile(a), []byte("\x01 is not a deletion vector")) },
	"a lost manifest list": func(a *appendtest.Table) { a.Remove(a.ManifestPath(a.Latest().BaseManifestList)) },
}

func vectorFile(a *appendtest.Table) string {
	files := a.Files()
	return files[slices.IndexFunc(files, func(path string) bool { return strings.Contains(path, "/index/") })]
}

// overdue makes a table with files to merge in two partitions, and snapshots to expire.
func (s site) overdue(name string) *appendtest.Table {
	table := s.create(name, "deletion-vectors.enabled", "true", "snapshot.num-retained.min", "1", "snapshot.time-retained", "0 s")
	ids := table.Append(3, "a", "b")
	table.Append(3, "a", "b")
	table.Delete(ids[0])
	return table
}

func TestNothingExpiresInATableThatCompactionFoundDamaged(t *testing.T) {
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			damaged, sound := s.overdue("damaged"), s.overdue("sound")
			damage(damaged)
			config := s.config()
			config.Tables.Table = "*"
			result := must(compact.Run(t.Context(), config))
			wantEqual(t, "the oldest snapshot of the damaged table", damaged.Snapshots()[0], 1)
			wantEqual(t, "snapshots of the sound table", len(sound.Snapshots()), 1)
			wantEqual(t, "its expiry", result.Expiry.Tables[0].Status, sweep.Refused)
			wantError(t, result.Err(), "no snapshot was expired")
		})
	}
}

func TestAFailureOfStorageDoesNotHoldExpiryBack(t *testing.T) {
	s := localSite(t)
	table := s.overdue("t")
	result := must(compact.Run(t.Context(), s.config(func(call storetest.Call) error {
		if call.Mutates && call.Op != storetest.Delete && store.Within(store.Join(table.Root(), "dt=a"), call.Path) {
			return storetest.ErrInjected
		}
		return nil
	})))
	wantError(t, result.Err(), "dt=a")
	wantEqual(t, "snapshots", len(table.Snapshots()), 1)
}

func TestAStreamExpiresNothingInADamagedTableUntilItIsRepaired(t *testing.T) {
	for _, name := range []string{"a lost data file", "a corrupt vector"} {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			repaired, damaged, sound := s.overdue("repaired"), s.overdue("damaged"), s.overdue("sound")
			damages[name](repaired)
			damages[name](damaged)
			config := s.streamConfig()
			config.Tables.Table = "*"
			job := startStream(t, config)
			job.until("the damage is logged", func() bool { return strings.Count(job.log.String(), "table is damaged") >= 2 })
			for range 2 {
				last := sound.Latest().ID
				sound.Append(1, "c")
				job.until("the sound table is expired", func() bool { return sound.Snapshots()[0] > last })
			}
			wantEqual(t, "the oldest snapshot before the repair", repaired.Snapshots()[0], 1)
			repaired.Drop("a")
			job.until("the repaired table is expired", func() bool { return repaired.Snapshots()[0] > 1 })
			result := job.stop()
			wantEqual(t, "the oldest snapshot of the damaged table", damaged.Snapshots()[0], 1)
			if result.Damaged == nil || len(*result.Damaged) != 1 || (*result.Damaged)["db.damaged"] == "" {
				t.Errorf("the summary names %v", result.Damaged)
			}
		})
	}
}
