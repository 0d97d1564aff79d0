package orphans

import (
	"context"
	"errors"
	"runtime"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/pipelines/internal/launch"
)

// PerTable returns one clean for each table that config selects, so that each
// can be adjusted before [RunAll]. If all are to be cleaned alike, one [Run] is
// cheaper, and also sees which of them write into one another's folders.
func PerTable(ctx context.Context, config Config) ([]Config, error) {
	defer launch.Begin(&config.Runner)()
	env := launch.Env(config.Runner)
	env.Store = config.Tables.Storage(env.Store)
	st, err := env.OpenStore(ctx)
	if err != nil {
		return nil, err
	}
	choice, err := catalog.Choose(ctx, st, config.Tables)
	if err != nil {
		return nil, err
	}
	choice.Warn()
	var cleans []Config
	for _, t := range choice.Tables {
		if exists, err := catalog.Exists(ctx, st, t); err != nil {
			return nil, err
		} else if !exists || t.Linked {
			continue
		}
		clean := config
		if clean.Runner.ID = ""; config.Tables.Path == "" {
			clean.Tables = catalog.Selection{Warehouse: config.Tables.Warehouse, Database: t.Database, Table: t.Name, Settings: config.Tables.Settings}
		}
		cleans = append(cleans, clean)
	}
	return cleans, nil
}

// RunAll runs cleans, as many at once as there are processors. Each is a job of
// its own, with its own rate limit. One that fails does not stop the others; the
// results are in the order of cleans, and the error joins all of theirs.
func RunAll(ctx context.Context, cleans []Config) ([]Result, error) {
	results, errs := make([]Result, len(cleans)), make([]error, len(cleans))
	interrupted := par.Each(ctx, runtime.GOMAXPROCS(0), len(cleans), func(ctx context.Context, i int) error {
		results[i], errs[i] = Run(ctx, cleans[i])
		return nil
	})
	return results, errors.Join(append(errs, interrupted)...)
}
