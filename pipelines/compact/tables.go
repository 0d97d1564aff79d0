package compact

import (
	"context"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/internal/stall"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/pipelines/internal/launch"
)

// selectTables returns the tables to plan, and a report for each folder that is skipped.
func selectTables(ctx context.Context, st store.Store, found []catalog.Table, config Config) (tables []compaction.Table, skipped []compaction.TableReport, err error) {
	if len(found) == 0 {
		return nil, nil, field.Error("no table matches; {IncludingTables} and {ExcludingTables} match the whole of database.table")
	}
	reasons := make([]string, len(found))
	err = par.Each(ctx, launch.Env(config.Runner).Workers(), len(found), func(ctx context.Context, i int) error {
		reasons[i] = reasonToSkip(ctx, st, found[i], 10*time.Second)
		return nil
	})
	// A catalog may keep some tables on a store that needs a guard, where its warehouse needs none.
	guarded := func(t catalog.Table) bool { return config.Guard.Allows(t.Path) == nil }
	warehouse, _ := store.Canonical(config.Tables.Location())
	goesOn := config.Guard.Allows(warehouse) == nil && slices.ContainsFunc(found, guarded)
	for i, t := range found {
		if reasons[i] == "" && goesOn && !guarded(t) {
			reasons[i] = commit.ErrUnguarded.Error()
		}
		if reasons[i] == "" {
			target := t.Target(config.overrides())
			target.Order = config.Order
			tables = append(tables, target)
		} else {
			skipped = append(skipped, problemReport(t.String(), t.Path, compaction.Skipped, reasons[i]))
		}
	}
	return tables, skipped, err
}

// checkGuard refuses a guard that is not enough for one of the tables, which need not
// be on the warehouse's store. In a real run it also tries a catalog's lock, or each
// task would rewrite files for nothing.
func (c Config) checkGuard(ctx context.Context, st store.Store, tables []compaction.Table) error {
	for _, t := range tables {
		if err := c.Guard.Allows(t.Path); err != nil {
			return err
		}
	}
	if c.DryRun || len(tables) == 0 {
		return nil
	}
	for i, t := range tables {
		// A REST catalog guards only the tables that it manages.
		traits := st.Traits(t.Path)
		if external := c.Guard.Kind == "rest" && !traits.Served && !traits.AtomicRename; i > 0 && !external {
			continue
		} else if err := c.Guard.CheckTable(ctx, st, t); err != nil {
			return err
		}
	}
	return nil
}

// reasonToSkip leaves errors to planning, which reports them by table. So it does
// with a table whose store has kept it waiting for too long.
func reasonToSkip(ctx context.Context, st store.Store, t catalog.Table, timeout time.Duration) string {
	if t.Linked {
		return field.Text("it is a symbolic link; give its target as {Path}")
	}
	ctx, cancel := stall.Timeout(ctx, t.Path, timeout)
	defer cancel()
	if exists, err := catalog.Exists(ctx, st, t); err == nil && !exists {
		return "it has no schema, so it is not a Paimon table"
	}
	return ""
}

func problemReport(name, path string, status compaction.Status, reason string) compaction.TableReport {
	var ledger compaction.Ledger
	ledger.Surveyed(compaction.Survey{Problem: &compaction.Problem{Status: status, Reason: reason}})
	return ledger.Report(name, path)
}
