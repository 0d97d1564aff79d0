package maintain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/lakedredge/dredge/internal/formats/paimonfmt"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/model/upkeep"
	"github.com/lakedredge/dredge/pipelines/orphans"
	"github.com/lakedredge/dredge/runners"
)

// hasOwnOrphanRules reports whether a check's count of orphans does not hold for the table.
func (s *subject) hasOwnOrphanRules() bool {
	return s.settings.OrphanAge != 0 || s.settings.WriterTime != 0 || len(s.optionsFor(paimon.ShapesLayout)) > 0
}

func (s *subject) foundOrphans(files, bytes int64) {
	t, running := &s.orphans, s.orphans.running
	t.found(foreseen(files > 0, human.Plural(files, "orphan file")), files, time.Now())
	if t.bytes = bytes; s.unreferenced {
		t.running = running // A table that is refused has no count, and must still back off.
	}
}

// removeOrphans takes tables that have just been found whole. Where the check saw no
// file to take, it launches nothing.
func (m *maintainer) removeOrphans(ctx context.Context, batch []*subject) {
	if batch = stillUnreferenced(batch); len(batch) == 0 {
		return
	}
	guests, err := m.neighbours.withForeignFolders(ctx, m)
	if batch[0].hasOwnOrphanRules() && !m.config.DryRun && err == nil {
		// Counting first keeps a run with nothing to do out of the audit log.
		_ = m.launch(batch, guests, unaudited, func(runner runners.Options) error {
			result, err := orphans.Run(ctx, m.orphansConfig(batch[0], runner, true))
			for _, s := range batch {
				idle := func(r sweep.Report) bool { return r.Path == s.Path && r.Status == sweep.Done && r.OrphanFiles == 0 }
				s.unreferenced = !slices.ContainsFunc(result.Tables, idle)
			}
			return err // The real run meets it again, and reports it.
		})
		batch = stillUnreferenced(batch)
	}
	m.runJob(ctx, upkeep.OrphanRemoval, batch, guests, func(runner runners.Options, outcomes outcomes) error {
		if err != nil {
			return err
		}
		result, err := orphans.Run(ctx, m.orphansConfig(batch[0], runner, m.config.DryRun))
		var failures []string
		for _, failure := range result.Failures {
			failures = append(failures, failure.Error)
		}
		for _, r := range result.Tables {
			o, s := outcomes.of(r.Path)
			o.err = withCause(orphans.Result{Tables: []sweep.Report{r}}.Err(), r.Path, failures)
			o.work = upkeep.Work{OrphanFiles: r.DeletedFiles, FreedBytes: r.DeletedBytes}
			o.changed = r.DeletedFiles > 0
			if r.WouldStop {
				o.err = errors.New(r.Reason)
			} else if result.DryRun {
				o.work = upkeep.Work{OrphanFiles: r.OrphanFiles, FreedBytes: r.OrphanBytes}
			}
			if r.OrphanFiles > 0 || o.err == nil {
				s.foundOrphans(max(r.OrphanFiles-r.DeletedFiles-r.SparedFiles, 0), r.OrphanBytes-r.DeletedBytes)
			}
			space := *s.report.Space
			space.Orphans.Files, space.Orphans.Bytes = max(space.Orphans.Files-r.DeletedFiles, 0), max(space.Orphans.Bytes-r.DeletedBytes, 0)
			s.report.Space = &space
		}
		return err
	})
}

// stillUnreferenced returns the tables that may have orphans, and notes that the others have none.
func stillUnreferenced(batch []*subject) []*subject {
	return filter(batch, func(s *subject) bool {
		if !s.unreferenced {
			s.orphans = task{}
		}
		return s.unreferenced
	})
}

func (m *maintainer) orphansConfig(s *subject, runner runners.Options, dryRun bool) orphans.Config {
	return orphans.Config{
		Tables: m.config.Tables, TableOptions: s.optionsFor(paimon.ShapesLayout), DryRun: dryRun, MaxFiles: 1, Runner: runner,
		OlderThan:          time.Now().Add(-cmp.Or(s.settings.OrphanAge, orphans.DefaultAge)),
		WriterTimeRetained: cmp.Or(s.settings.WriterTime, retention.DefaultWriterTimeRetained),
	}
}

// neighbours knows which tables keep data outside their own folders, perhaps in another's.
// Orphan removal has to be told of those. To tell it of all would have each run read
// every schema of the warehouse.
type neighbours struct {
	mu     sync.Mutex
	read   time.Time
	guests []catalog.Table
}

// neighboursLast is below the least age of an orphan. So a table that has begun to write
// into another's folder since the schemas were read has no file there that is old enough.
const neighboursLast = 30 * time.Minute

// withForeignFolders also returns the tables of which that could not be told.
func (n *neighbours) withForeignFolders(ctx context.Context, m *maintainer) ([]catalog.Table, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	began := time.Now()
	if began.Sub(n.read) < neighboursLast {
		return n.guests, nil
	}
	all, err := m.listNeighbours(ctx)
	if err != nil {
		return nil, err
	}
	foreign := make([]bool, len(all))
	err = par.Each(ctx, m.env.Workers(), len(all), func(ctx context.Context, i int) error {
		err := promptly(ctx, all[i].Path, 0, func(ctx context.Context) error {
			schemas, err := paimonfmt.Schemas(ctx, table.Open(m.store, all[i].Path), 1)
			foreign[i] = len(paimonfmt.ForeignFolders(all[i].Path, schemas)) > 0
			return err
		})
		foreign[i] = foreign[i] || err != nil && !errors.Is(err, table.ErrNoSchema)
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	n.read, n.guests = began, nil
	for i, t := range all {
		if foreign[i] {
			n.guests = append(n.guests, t)
		}
	}
	return n.guests, nil
}

// listNeighbours returns all the warehouse's tables, selected or not. The right to
// maintain one database need not be the right to list the others.
func (m *maintainer) listNeighbours(ctx context.Context) ([]catalog.Table, error) {
	selection := m.config.Tables
	if selection.Database != "" {
		if all, err := catalog.Find(ctx, m.store, catalog.Selection{Warehouse: selection.Warehouse, AllDatabases: true, Settings: selection.Settings}); err == nil {
			return all, nil
		}
	}
	choice, err := catalog.Choose(ctx, m.store, selection)
	return slices.Concat(choice.Tables, choice.LeftOut), err
}
