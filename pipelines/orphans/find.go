package orphans

import (
	"context"
	"errors"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/lakedredge/dredge/io/audit"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms/antijoin"
	"github.com/lakedredge/dredge/transforms/listing"
	"github.com/lakedredge/dredge/transforms/usedfiles"
)

// Found is a clean up to its plan, as steps of a pipeline.
type Found struct {
	Scopes  []sweep.Scope
	Listing listing.Listing
	Used    usedfiles.Used
	// Plan is for deletion.Delete.
	Plan antijoin.Plan

	run *runners.Run
}

// Find adds to a pipeline of the caller's the steps with which [Run] makes its plan,
// with the same defaults and guards. It deletes nothing. The fields of config that say
// what is done with a plan, and its Runner, are not used.
//
// Keep is optional: see [antijoin.Params.Keep].
func Find(ctx context.Context, s beam.Scope, run *runners.Run, config Config, keep beam.PCollection) (Found, error) {
	config.Runner = run.Options()
	config.Runner.Store = config.tablesRead().Storage(config.Runner.Store)
	if err := config.Validate(); err != nil {
		return Found{}, err
	}
	config.resolveCutoff(time.Now())
	tables, _, err := findScopes(ctx, config)
	if err != nil {
		return Found{}, err
	}
	return find(s, run, tables, config, keep)
}

func find(s beam.Scope, run *runners.Run, tables []sweep.Scope, config Config, keep beam.PCollection) (f Found, err error) {
	f = Found{Scopes: tables, run: run}
	params := antijoin.Params{
		Cutoff: config.OlderThan, AllowRecentCutoff: config.AllowRecentCutoff,
		DeleteUnrecognized: config.DeleteUnrecognized, MaxDeleteFraction: config.MaxDeleteFraction, Keep: keep,
	}
	if config.Only != nil {
		params.Only = config.Only.Ref
	}
	env := run.Env
	env.Store = config.tablesRead().Storage(env.Store)
	if f.Listing, err = listing.List(s, env, beam.CreateList(s, tables)); err != nil {
		return f, err
	}
	if f.Used, err = usedfiles.Collect(s, f.Listing, usedfiles.Params{Mode: sweep.Mentioned}); err != nil {
		return f, err
	}
	f.Plan, err = antijoin.Find(s, f.Listing, f.Used, params)
	return f, err
}

// Err is [Result.Err] for a pipeline that gave Plan to deletion.Delete, and has run.
func (f Found) Err(ctx context.Context) error {
	var result Result
	err := result.Read(ctx, f.run, audit.Query{Scopes: f.Scopes, MaxFiles: 1})
	return errors.Join(err, result.Err())
}
