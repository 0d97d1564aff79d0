package coordinating

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/internal/planner"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/internal/streamplan"
	"github.com/lakedredge/dredge/internal/streamstate"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/transforms/watching"
)

// manifestsAtOnce bounds the manifests held in memory, at about 8 MiB each.
const manifestsAtOnce = 8

// errScan means that the deltas will not do.
var errScan = errors.New("the table has to be scanned")

// reader reads a table for one round.
type reader struct {
	*follower
	round   *streamplan.Round
	base    *commit.Base
	planner *planner.Planner
}

// planRound plans the table's newest snapshot, if that is due.
func (f *follower) planRound(ctx context.Context, poll watching.Poll) (_ []compaction.Part, err error) {
	t := poll.Table.Target(f.params.Overrides)
	r := &reader{follower: f, round: f.BeginRound(factsOf(poll), streamplan.Limits{
		Parts: f.params.Parts, PartFiles: f.params.PartFiles, PartBytes: f.params.PartBytes,
		PartBuckets: f.params.PartBuckets, BucketFiles: planner.MaxBucketFiles,
		InFlightElsewhere: streamstate.Of(f.env.Run).InFlightElsewhere(t.Name),
	}, time.Now())}
	if r.round == nil {
		return nil, nil
	}
	if r.base, err = commit.ReadCompactable(ctx, f.store, t); err != nil {
		return nil, err
	}
	zone, err := action.LoadZone(f.params.TimeZone)
	if err != nil {
		return nil, err
	}
	// These limits hand over one task at a time, as it is the round that makes the parts.
	config := planner.Config{
		Selection: f.params.Selection, Now: time.Now().In(zone), PartFiles: 1, PartBytes: 1,
		Buckets: f.params.Buckets, Stream: true, Workers: f.env.Workers(), Policy: f.params.Policy, TaskFiles: min(streamplan.TaskFiles, f.params.PartFiles),
	}
	r.planner, err = planner.New(t, r.base, config, func(one compaction.Part) error {
		r.round.Add(one.Tasks[0])
		return nil
	})
	if err != nil {
		return nil, err
	}
	f.SetKind(r.base.Keyed(), r.base.Bucketed())
	if buckets := r.planner.Buckets(); buckets != nil {
		err = r.planBuckets(ctx, buckets, t.Name, config.Now, poll.Interval)
	} else if err = r.readDeltas(ctx); errors.Is(err, errScan) {
		err = r.scan(ctx, t.Name)
	}
	if err == nil {
		err = r.end(ctx)
	}
	if err != nil && !errors.Is(err, streamplan.ErrEnough) {
		return nil, err
	}
	f.warnOfOptions(r.base.Schema.Options)
	if f.LastRead == 0 {
		slog.Info("following table", "table", t.Name, "snapshot", r.base.Snapshot.ID, "interval", poll.Interval)
	}
	blank := compaction.Part{Table: t, Basis: r.planner.Basis, Ticket: rand.Text()}
	return r.round.Finish(blank, r.base.Schema.ID, r.planner.Coordinator, time.Now()), nil
}

func (f *follower) warnOfOptions(options paimon.Options) {
	if !compaction.WriteOnly(options) && !f.Keyed.Outgrown {
		f.WarnOnce("the table is not write-only, so its writers compact it too and will conflict with dredge; set write-only=true")
	}
}

// end plans what the round has read.
func (r *reader) end(ctx context.Context) error {
	due, err := false, r.planner.EndRound()
	if err == nil && r.round.Idle() {
		due, err = r.planner.ManifestsDue(ctx)
	}
	if due {
		r.round.AddManifestMerge()
	}
	for _, note := range r.planner.Survey.Notes {
		r.WarnOnce(note)
	}
	return err
}

func (r *reader) offer(ctx context.Context, e *paimon.Entry) error {
	if ok, err := r.round.Accepts(e.Partition, e.File.FileName); !ok {
		return err
	}
	return r.planner.Offer(ctx, e)
}

// scan offers every live file.
func (r *reader) scan(ctx context.Context, name string) error {
	r.countScan(name)
	unknown, err := r.base.Table.LiveEntries(ctx, r.base.Snapshot, table.Filter{}, func(e paimon.Entry) error { return r.offer(ctx, &e) })
	if err != nil {
		return err
	}
	r.endScan()
	return compaction.CheckKnown("manifest", unknown)
}

func (r *reader) countScan(name string) {
	if r.LastRead != 0 {
		progress.BoardOf(r.env.Run).Count(name, streamstate.Work{Rescans: 1})
	}
}

func (r *reader) endScan() {
	r.round.EndScan()
	if unmatched := r.planner.Unmatched.Parts(); r.LastRead == 0 && len(unmatched) > 0 {
		r.WarnOnce(field.Text("no partition matches these parts of {Partitions} or {Where} yet"), "parts", unmatched)
	}
}

// deltaEntries returns what was committed since the last round, or errScan.
func (r *reader) deltaEntries(ctx context.Context) (entries []paimon.Entry, _ error) {
	manifests, err := r.deltaManifests(ctx)
	if err == nil {
		entries, err = r.entriesOf(ctx, manifests)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil, errScan // expiry or a rollback has overtaken us
	}
	return entries, err
}

// readDeltas offers what was committed since the last round. If it gives errScan,
// it has changed nothing.
func (r *reader) readDeltas(ctx context.Context) error {
	entries, err := r.deltaEntries(ctx)
	if err != nil {
		return err
	}
	for _, e := range r.ApplyDeltas(entries, r.planner.Coordinator) {
		if err := r.offer(ctx, e); err != nil {
			return err
		}
	}
	return nil
}

// deltaManifests returns, in order, the manifests of the snapshots after Read.
func (r *reader) deltaManifests(ctx context.Context) ([]paimon.ManifestMeta, error) {
	if !r.MayUseDeltas(r.base.Snapshot.ID, r.base.Schema.ID) {
		return nil, errScan
	}
	from, count := r.Read.SnapshotID, r.base.Snapshot.ID-r.Read.SnapshotID
	snapshots, lists := make([]*paimon.Snapshot, count+1), make([][]paimon.ManifestMeta, count+1)
	snapshots[count] = r.base.Snapshot
	err := par.Each(ctx, r.env.Workers(), len(snapshots), func(ctx context.Context, i int) (err error) {
		if snapshots[i] == nil {
			snapshots[i], err = r.base.Table.Snapshot(ctx, from+int64(i))
		}
		if err != nil || i == 0 {
			return err
		}
		lists[i], _, err = r.base.Table.ManifestList(ctx, snapshots[i].DeltaManifestList, snapshots[i].DeltaManifestListSize)
		return err
	})
	manifests := slices.Concat(lists...)
	if err == nil && !r.DeltasSuffice(snapshots, manifests) {
		err = errScan
	}
	return manifests, err
}

// entriesOf reads manifests, and leaves out what grows with a table's width.
func (r *reader) entriesOf(ctx context.Context, manifests []paimon.ManifestMeta) ([]paimon.Entry, error) {
	entries := make([][]paimon.Entry, len(manifests))
	err := par.Each(ctx, min(r.env.Workers(), manifestsAtOnce), len(manifests), func(ctx context.Context, i int) error {
		unknown, err := r.base.Table.EachEntry(ctx, manifests[i], func(e *paimon.Entry) error {
			e.File.ValueStats, e.File.ValueStatsCols, e.File.EmbeddedIndex = paimon.Stats{}, nil, nil
			entries[i] = append(entries[i], *e)
			return nil
		})
		if err != nil {
			return err
		}
		return compaction.CheckKnown("manifest", unknown)
	})
	return slices.Concat(entries...), err
}
