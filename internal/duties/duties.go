// Package duties names the upkeep that Paimon's compaction job does after its commits,
// and finds which of it a table is due. The first three duties are actions, and the other
// three are one expiry.
package duties

import (
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/partitions"
	"github.com/lakedredge/dredge/internal/tagging"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/retention"
)

// The names of the duties, in Paimon's order.
const (
	AutomaticTags   = "automatic_tags"
	TagExpiry       = "tag_expiry"
	PartitionExpiry = "partition_expiry"
	ConsumerExpiry  = "consumer_expiry"
	SnapshotExpiry  = "snapshot_expiry"
	ChangelogExpiry = "changelog_expiry"
	// All stands for the six.
	All = "all"
)

// Names are all that a user may give.
var Names = []string{All, AutomaticTags, TagExpiry, PartitionExpiry, ConsumerExpiry, SnapshotExpiry, ChangelogExpiry}

// Duty is one that an action performs.
type Duty struct {
	Name   string
	Action action.Action
	// Shown is how an expiry's result lists it.
	Shown retention.Duty
}

var byAction = []Duty{
	{AutomaticTags, action.CreateAutomaticTags{}, retention.Duty{Name: "automatic tags", Option: tagging.KeyMode}},
	{TagExpiry, action.ExpireTags{}, retention.Duty{Name: "tag expiry", Option: tagging.KeyTimeRetained}},
	{PartitionExpiry, action.ExpirePartitions{}, retention.Duty{Name: "partition expiry", Option: partitions.TimeOption}},
}

// KeepAll is an expiry that takes nothing but the files of deleted tags.
var KeepAll = retention.Keep{Snapshots: true, Changelogs: true, Consumers: true}

// Choice is the duties of a job. The zero value is the expiry alone.
type Choice struct {
	// Actions names those of the first three that are chosen.
	Actions []string
	Keep    retention.Keep
}

// Choose reads names in any order. With none it gives the zero value.
func Choose(names []string) (c Choice, _ error) {
	if len(names) == 0 {
		return c, nil
	}
	given := map[string]bool{}
	for _, name := range names {
		plain := Normalize(name)
		if given[plain] = true; !slices.Contains(Names, plain) {
			return c, field.Errorf("{Duties} takes %s; not %q", strings.Join(Names, ", "), name)
		}
	}
	has := func(name string) bool { return given[name] || given[All] }
	for _, d := range byAction {
		if has(d.Name) {
			c.Actions = append(c.Actions, d.Name)
		}
	}
	c.Keep = retention.Keep{Snapshots: !has(SnapshotExpiry), Changelogs: !has(ChangelogExpiry), Consumers: !has(ConsumerExpiry)}
	return c, nil
}

// Normalize gives a name as the constants spell it.
func Normalize(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
}

// Chosen returns the duties that the job's actions perform, in Paimon's order.
func (c Choice) Chosen() []Duty {
	return slices.DeleteFunc(slices.Clone(byAction), func(d Duty) bool { return !slices.Contains(c.Actions, d.Name) })
}

// Others returns those that they do not.
func (c Choice) Others() []Duty {
	return slices.DeleteFunc(slices.Clone(byAction), func(d Duty) bool { return slices.Contains(c.Actions, d.Name) })
}

// Actions returns the action of each duty.
func Actions(all []Duty) []action.Action {
	list := make([]action.Action, len(all))
	for i, d := range all {
		list[i] = d.Action
	}
	return list
}
