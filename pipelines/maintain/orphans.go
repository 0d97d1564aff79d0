package maintain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/human"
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
	around, err := m.neighbours.current(ctx, m)
	batch = filter(batch, func(s *subject) bool {
		refusal := cmp.Or(err, around.refusal(s.Table))
		if refusal != nil {
			m.runJob(ctx, upkeep.OrphanRemoval, []*subject{s}, nil, func(runners.Options, outcomes) error { return refusal })
		}
		return refusal == nil
	})
	if len(batch) > 0 && batch[0].hasOwnOrphanRules() && !m.config.DryRun {
		// Counting first keeps a run with nothing to do out of the audit log.
		_ = m.launch(batch, around.unread, unaudited, func(runner runners.Options) error {
			result, err := orphans.Run(ctx, m.orphansConfig(batch[0], runner, true))
			for _, s := range batch {
				idle := func(r sweep.Report) bool { return r.Path == s.Path && r.Status == sweep.Done && r.OrphanFiles == 0 }
				s.unreferenced = !slices.ContainsFunc(result.Tables, idle)
			}
			return err // The real run meets it again, and reports it.
		})
		batch = stillUnreferenced(batch)
	}
	m.runJob(ctx, upkeep.OrphanRemoval, batch, around.unread, func(runner runners.Options, outcomes outcomes) error {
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
