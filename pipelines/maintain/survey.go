package maintain

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/lakedredge/dredge/internal/formats/paimonfmt"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/upkeep"
	"github.com/lakedredge/dredge/pipelines/internal/launch"
)

// quietRevisits is how many times rarer a survey is where nothing is known to fall due by
// time. A tag with a retention of its own can be created without a commit.
const quietRevisits = 24

// survey finds what is due in a table. It runs in the launcher on any runner, reads only
// metadata, and leaves no audit log.
func (m *maintainer) survey(ctx context.Context, s *subject) {
	schema, err := m.observe(ctx, s)
	now := time.Now()
	if ctx.Err() != nil {
		return
	}
	s.surveyAt, s.report.LastLook, s.skipped = time.Time{}, now, ""
	if skip, ok := errors.AsType[format.Skip](err); ok {
		s.skipped, s.findings, s.reading = string(skip), findings{}, retry{}
		return
	}
	if s.reading.after(err, now, s.pace.LookEvery); err != nil {
		s.surveyAt = s.reading.notBefore
		s.suspect(err, now)
		return
	}
	if s.surveyed = now; s.damage != "" {
		return // A check that finds it repaired has it surveyed.
	}
	options := paimon.Options{}
	maps.Copy(options, schema.Options)
	maps.Copy(options, s.settings.Options)
	if s.followed() {
		m.findWork(ctx, s, schema, options, now)
	} else {
		m.findWritersWork(ctx, s, schema, now)
	}
	// A time that has passed, as for a search that is backing off, must not make surveys spin.
	s.surveyAt = later(s.surveyAt, now.Add(min(s.pace.LookEvery, s.pace.RevisitEvery)))
}

// observe reads the hint first, so that a commit that it misses changes the hint later.
// It gives a [format.Skip] for a folder that is no table of snapshots.
func (m *maintainer) observe(ctx context.Context, s *subject) (schema *paimon.Schema, _ error) {
	t, seen := table.Open(m.store, s.Path), sighting{schema: -1}
	err := promptly(ctx, s.Path, s.reading.failures, func(ctx context.Context) (err error) {
		if seen.hint, err = version(ctx, t, t.HintPath(table.LatestSnapshotHint)); err != nil {
			return err
		}
		ids, err := t.SnapshotIDs(ctx)
		if err != nil {
			return err
		} else if len(ids) > 0 {
			seen.snapshot = ids[len(ids)-1]
		}
		if schema, err = t.LatestSchema(ctx); !errors.Is(err, table.ErrNoSchema) {
			return err
		} else if err = paimonfmt.WhyNoSchema(ctx, t); errors.As(err, new(format.Skip)) {
			s.seen = seen
			return err
		}
		return damageError{err}
	})
	if err != nil {
		return nil, err
	}
	if seen.schema = schema.ID; !s.hasSchema || schema.TimeMillis != s.schemaMillis || seen.schema != s.seen.schema {
		s.takeSchema(schema)
	}
	if s.seen = seen; paimonfmt.CheckType(schema) != nil {
		return nil, format.Skip("Paimon's manifests do not track the files of a table of its type")
	}
	return schema, nil
}

// takeSchema is called once for each new schema.
func (s *subject) takeSchema(schema *paimon.Schema) {
	if s.hasSchema && schema.ID <= s.seen.schema { // It was dropped, and created anew.
		s.findings, s.report.Before, s.report.Space = findings{}, nil, nil
	}
	s.hasSchema, s.schemaMillis, s.writeOnly, s.report.Kind = true, schema.TimeMillis, compaction.WriteOnly(schema.Options), "append"
	s.clustered = !compaction.ClusteringOf(schema.Options).IsZero() && !compaction.IsBucketed(schema)
	s.plannedAt, s.partitionsAt, s.historyAt = time.Time{}, time.Time{}, time.Time{}
	if s.strategy, s.fullEvery = compaction.Minor, 0; len(schema.PrimaryKeys) > 0 {
		s.report.Kind = "primary key"
		s.chooseStrategy(s.Target(s.settings.Options).Override(schema).Options)
	}
	for _, job := range []upkeep.Job{upkeep.Compaction, upkeep.Duties, upkeep.Expiry} {
		if !s.gets(job) {
			*s.task(job) = task{}
		}
	}
	if s.gets(upkeep.Expiry) {
		launch.WarnOfDurations(schema.Options, "table", s.String())
	}
}

// damageError is a fault that lies in the table, and not in its store.
type damageError struct{ error }

// suspect asks for a check if an error may come from damage.
func (s *subject) suspect(err error, now time.Time) {
	if errors.Is(err, table.ErrDamaged) || errors.Is(err, store.ErrNotFound) || errors.As(err, new(damageError)) {
		s.check.want(now)
	}
}

// find calls look, unless its last failure is too recent.
func (s *subject) find(ctx context.Context, job upkeep.Job, now time.Time, look func() error) {
	t := s.task(job)
	if !now.Before(t.finding.notBefore) {
		if err := look(); ctx.Err() == nil {
			t.finding.after(err, time.Now(), s.pace.LookEvery)
			s.suspect(err, now)
		}
	}
	s.surveyAt = earlier(s.surveyAt, t.finding.notBefore)
}

func (m *maintainer) findWork(ctx context.Context, s *subject, schema *paimon.Schema, options paimon.Options, now time.Time) {
	s.alternateStrategy(now)
	s.find(ctx, upkeep.Compaction, now, func() error { return m.findCompaction(ctx, s, schema, now) })
	if _, optimizes := options["compaction.optimization-interval"]; optimizes {
		s.surveyAt = earlier(s.surveyAt, s.plannedAt.Add(s.pace.RevisitEvery))
	}
	if now.Before(s.historyAt) {
		s.surveyAt = earlier(s.surveyAt, s.historyAt)
		return
	}
	s.revisit = quietRevisits * s.pace.RevisitEvery
	if s.gets(upkeep.Duties) {
		s.find(ctx, upkeep.Duties, now, func() error { return m.findDuties(ctx, s, options, now) })
	}
	s.find(ctx, upkeep.Expiry, now, func() error { return m.findExpiry(ctx, s, now) })
	s.surveyAt = earlier(earlier(s.surveyAt, s.partitionsAt), now.Add(s.revisit))
}

// fallsDueIn notes that time alone can make work due. soon is zero if it is not known when.
func (s *subject) fallsDueIn(soon time.Duration) {
	s.revisit = max(min(s.revisit, s.pace.RevisitEvery, cmp.Or(soon, s.revisit)), min(s.pace.LookEvery, s.pace.RevisitEvery))
}

// findWritersWork is for a table whose writers maintain it. Their commits make nothing
// due here, so it is described only now and then.
func (m *maintainer) findWritersWork(ctx context.Context, s *subject, schema *paimon.Schema, now time.Time) {
	if next := s.plannedAt.Add(s.pace.RevisitEvery); now.Before(next) && s.compaction.finding.err == "" && s.expiry.finding.err == "" {
		s.surveyAt = next
		return
	}
	s.revisit = quietRevisits * s.pace.RevisitEvery
	s.find(ctx, upkeep.Compaction, now, func() error { return m.findCompaction(ctx, s, schema, now) })
	s.find(ctx, upkeep.Expiry, now, func() error { return m.findExpiry(ctx, s, now) })
	s.surveyAt = earlier(s.surveyAt, now.Add(s.revisit))
}
