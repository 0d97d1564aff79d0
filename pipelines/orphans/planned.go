package orphans

import (
	"context"
	"fmt"
	"maps"

	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/plan"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/internal/safeguard"
	"github.com/lakedredge/dredge/transforms"
	"github.com/lakedredge/dredge/transforms/scopes"
)

func (c Config) safeguards() safeguard.Settings {
	return safeguard.Settings{
		OlderThan: c.OlderThan, DryRun: c.DryRun, Plan: c.Plan, Trash: c.Trash, Only: c.Only, Cleaner: c.Cleaner,
		BeforeDeleting: c.BeforeDeleting, Runner: c.Runner, Unused: store.UnusedSettings(c.Runner.Store.Settings),
	}
}

func (c Config) planHeader() plan.Header {
	// Options that have no effect could be secrets.
	options := maps.Clone(c.TableOptions)
	maps.DeleteFunc(options, func(key, _ string) bool { return !paimon.ShapesLayout(key) })
	return plan.Header{Paimon: &plan.Paimon{
		TableOptions: options, AllowRecentCutoff: c.AllowRecentCutoff,
		DeleteUnrecognized: c.DeleteUnrecognized, MaxDeleteFraction: c.MaxDeleteFraction,
	}}
}

// plannedScopes returns the tables of a saved plan. Which other tables keep data
// among theirs is learnt from the folders around them, since a plan could leave them out.
func plannedScopes(ctx context.Context, env transforms.Env, config Config) ([]sweep.Scope, error) {
	st, err := env.OpenStore(ctx)
	if err != nil {
		return nil, err
	}
	params := config.scopeParams()
	if config.CleanExternalPaths && isREST(env.Store.Settings) {
		if params.Neighbours, err = tablesOfServer(ctx, st, env.Store.Settings); err != nil {
			return nil, err
		}
	}
	var tables []catalog.Table
	scanned := map[string]bool{}
	for _, t := range config.Only.Tables {
		tables = append(tables, catalog.Table{Name: t.Name, Path: t.Path})
		warehouse := warehouseAround(t.Path)
		if warehouse == "" || scanned[warehouse] {
			continue
		}
		scanned[warehouse] = true
		neighbours, err := tablesIn(ctx, st, warehouse)
		// The right to clean one table need not be the right to list its warehouse.
		if err != nil && config.CleanExternalPaths {
			return nil, fmt.Errorf("look for tables that share an external path: %w", err)
		}
		params.Neighbours = append(params.Neighbours, neighbours...)
	}
	return scopes.Paimon(ctx, env, tables, params)
}
