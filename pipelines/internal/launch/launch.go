// Package launch is what jobs do before their run starts: finding their tables,
// and keeping the run's own files out of them.
package launch

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/ownfiles"
	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms"
)

// Begin gives a run its ID. Calling end releases what the launcher has opened for it,
// also if the job fails before it has a [runners.Run] to close.
func Begin(runner *runners.Options) (end func()) {
	runner.ID = cmp.Or(runner.ID, runners.NewID())
	return runstate.Open(runner.ID)
}

// Env is the launcher's own, for a run that has begun.
func Env(runner runners.Options) transforms.Env {
	return transforms.Env{Run: runner.ID, Store: runner.Store, Parallelism: runner.Parallelism}
}

// Schedule is for a scheduler that has found the tables, and has judged what is due in them.
// The run that has begun then works on those, whatever its selection says. It takes none
// for named by the user, and leaves warnings and further jobs to the scheduler.
func Schedule(runner runners.Options, choice catalog.Choice) { runstate.Put(runner.ID, &choice) }

// Scheduled reports whether [Schedule] was called for a run.
func Scheduled(runner runners.Options) bool { return runstate.Find[catalog.Choice](runner.ID) != nil }

// Tables returns the run's store and the selected tables. It warns of what in the
// selection matches nothing.
func Tables(ctx context.Context, runner runners.Options, selection catalog.Selection) (store.Store, catalog.Choice, error) {
	st, err := Env(runner).OpenStore(ctx)
	if err != nil {
		return nil, catalog.Choice{}, err
	}
	if choice := runstate.Find[catalog.Choice](runner.ID); choice != nil {
		return st, *choice, runner.CheckPaths(Folders(choice.Tables)...)
	}
	choice, err := catalog.Choose(ctx, st, selection)
	if err != nil {
		return st, choice, err
	}
	choice.Warn()
	if len(choice.Tables) == 0 && len(choice.Skipped) > 0 {
		return st, choice, fmt.Errorf("none of the selected tables can be used, such as %q: %s", choice.Skipped[0], choice.Skipped[0].Reason)
	}
	return st, choice, runner.CheckPaths(Folders(choice.Tables)...) // A catalog may keep them anywhere.
}

// Guard takes up the catalog's way to publish, and refuses a guard that is not enough.
func Guard(guard commit.Guard, selection catalog.Selection) (_ commit.Guard, err error) {
	root, _ := store.Canonical(selection.Location())
	if guard, err = guard.WithCatalog(selection.Options(), root); err != nil {
		return guard, err
	}
	return guard, guard.Allows(root)
}

// Folders returns the path of each table.
func Folders(tables []catalog.Table) []string {
	folders := make([]string, len(tables))
	for i, t := range tables {
		folders[i] = t.Path
	}
	return folders
}

// Start is [runners.Start] for a job that works on the folders. It refuses a run
// that would write any file of its own, or any of the job's further places, in them
// or in another table. The runner's ID must be set.
func Start(ctx context.Context, runner runners.Options, job string, details any, folders []string, further ...ownfiles.Place) (*runners.Run, error) {
	if err := CheckPlaces(ctx, runner, folders, further...); err != nil {
		return nil, err
	}
	return runners.Start(ctx, runner, job, details)
}

// CheckPlaces makes the check of [Start], and starts nothing.
func CheckPlaces(ctx context.Context, runner runners.Options, folders []string, further ...ownfiles.Place) error {
	st, err := Env(runner).OpenStore(ctx)
	if err != nil {
		return err
	}
	return ownfiles.Check(ctx, st, folders, append(further, placesOf(runner)...)...)
}

func placesOf(runner runners.Options) []ownfiles.Place {
	places := []ownfiles.Place{
		{What: "the audit log", URI: runner.AuditLog, Suffixes: []string{".parts", ".control", ".receipts"}},
		{What: field.Text("{Cluster.TempLocation}"), URI: runner.Cluster.TempLocation},
		{What: field.Text("{Dataflow.StagingLocation}"), URI: runner.Dataflow.StagingLocation},
		{What: field.Text("{Dataflow.TemplateLocation}"), URI: runner.Dataflow.TemplateLocation},
		{What: "the rate limit's folder", URI: runner.Store.RateFolder},
	}
	if !runner.OnCluster() {
		places = append(places, ownfiles.Scratch())
	}
	return places
}

// durationOptions are the table options that dredge reads as durations.
var durationOptions = []string{
	"changelog.time-retained", "commit.max-retry-wait", "commit.min-retry-wait", "commit.timeout",
	"consumer.expiration-time", "continuous.discovery-interval", "snapshot.time-retained",
	"tag.creation-delay", "tag.creation-period-duration", "tag.default-time-retained",
}

// WarnOfDurations calls [field.WarnOfDuration] for each option that is one.
func WarnOfDurations(options map[string]string, attrs ...any) {
	for _, key := range durationOptions {
		if length, err := paimon.ParseDuration(options[key]); err == nil {
			field.WarnOfDuration(key, options[key], length, attrs...)
		}
	}
}
