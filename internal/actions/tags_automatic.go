package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/internal/formats/paimonfmt"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/internal/tagging"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/paimon"
)

func init() {
	register(createAutomaticTags)
	register(triggerTagAutomaticCreation)
}

const (
	noteNotTagged = "not_tagged"
	// snapshotsAtOnce are read together, in the search for those that are due a tag.
	snapshotsAtOnce = 64
)

func triggerTagAutomaticCreation(ctx context.Context, w *Work, _ action.TriggerTagAutomaticCreation) error {
	err := createAutomaticTags(ctx, w, action.CreateAutomaticTags{})
	if skip, ok := errors.AsType[format.Skip](err); ok {
		w.Notef(noteNotTagged, "%s", string(skip))
	} else if err != nil {
		return err
	}
	if err = expireTags(ctx, w, action.ExpireTags{}); errors.As(err, new(format.Skip)) {
		return nil
	}
	return err
}

// automaticTags is the creation of a branch's.
type automaticTags struct {
	*Work
	schedule *tagging.Schedule
	cursor   *tagging.Cursor
	// retention is nil and retainedMax zero unless the table sets them.
	retention   *tagging.Retention
	retainedMax int
	// all are from the latest period back. They are read when the first tag is due.
	all  []*tag
	read bool
	// foreseeing says that the snapshots which are visited have yet to be committed.
	foreseeing bool
}

func createAutomaticTags(ctx context.Context, w *Work, _ action.CreateAutomaticTags) error {
	a := &automaticTags{Work: w}
	if err := a.readOptions(); err != nil {
		return err
	} else if err := a.resume(ctx); err != nil {
		return err
	}
	ids, err := w.Branch.SnapshotIDs(ctx)
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(slices.DeleteFunc(ids, a.cursor.Passed), snapshotsAtOnce) {
		snapshots := make([]*paimon.Snapshot, len(chunk))
		err := par.Each(ctx, w.Workers, len(chunk), func(ctx context.Context, i int) (err error) {
			if snapshots[i], err = w.Branch.Snapshot(ctx, chunk[i]); errors.Is(err, store.ErrNotFound) {
				return nil
			}
			return err
		})
		for i := 0; i < len(snapshots) && err == nil; i++ {
			if snapshots[i] != nil {
				err = a.visit(ctx, snapshots[i])
			}
		}
		if err != nil {
			return err
		}
	}
	return a.foresee(ctx)
}

// foresee has a dry run visit the snapshots that the real one would have committed first.
// A tag on one of them can push an old tag out.
func (a *automaticTags) foresee(ctx context.Context) error {
	commits := a.job.PendingCommits[a.Table.Path]
	if !a.DryRun || commits == 0 {
		return nil
	}
	newest, err := a.Branch.LatestSnapshot(ctx)
	a.foreseeing = true
	for i := 1; i <= commits && err == nil; i++ {
		s := paimonfmt.PendingSnapshot(newest, newest.ID+int64(i), a.Now)
		if s.Raw, err = s.Marshal(); err == nil {
			err = a.visit(ctx, s)
		}
	}
	return err
}

func (a *automaticTags) readOptions() (err error) {
	options := a.Schema.Options
	if a.schedule, err = tagging.ReadSchedule(options); err != nil {
		return err
	} else if a.schedule == nil {
		return format.Skip(fmt.Sprintf("no tag is ever due, since it has %s=%s", tagging.KeyMode, options.Text(tagging.KeyMode, "none")))
	}
	length, lengthErr := options.Duration(tagging.KeyTimeRetained, -1)
	if length >= 0 {
		a.retention = &tagging.Retention{Created: tagging.Wall(a.Now), Length: length}
	}
	count, err := options.Int(tagging.KeyRetainedMax, 0)
	if _, set := options[tagging.KeyRetainedMax]; err == nil && set && count < 1 {
		err = fmt.Errorf("option %s: %d is not above 0", tagging.KeyRetainedMax, count)
	}
	a.retainedMax = int(min(count, 1<<30))
	return cmp.Or(lengthErr, err)
}

// resume puts the cursor after the latest automatic tag.
func (a *automaticTags) resume(ctx context.Context) (err error) {
	zone := a.Now.Location()
	if a.schedule.Zone != "" {
		if zone, err = action.LoadZone(a.schedule.Zone); err != nil {
			return fmt.Errorf("the zone of its automatic tags: %w", err)
		}
	}
	names, err := a.tagNames(ctx)
	if err != nil {
		return err
	}
	a.cursor = a.schedule.Start(zone, names)
	for _, name := range a.schedule.Automatic(names) {
		latest, err := a.readTag(ctx, name)
		if err != nil {
			return err
		} else if latest == nil {
			continue
		} else if err := firstDamage([]*tag{latest}); err != nil {
			return err
		}
		a.cursor.Resume(name, latest.snapshot.ID)
		// A run may have stopped before the success file. A tag that is older than the options may never have had one.
		if latest.modified.UnixMilli() < a.Schema.TimeMillis || a.checkTagHooks() != nil {
			return nil
		}
		return a.writeSuccessFile(ctx, latest, store.IfAbsent)
	}
	return nil
}

// visit creates the tag that is due on a snapshot, if one is. If an expiry has begun on
// the snapshot, the tag falls to the next, as it would once this one had gone.
func (a *automaticTags) visit(ctx context.Context, s *paimon.Snapshot) error {
	if name := a.cursor.Due(s); name != "" {
		if err := a.create(ctx, name, s); errors.As(err, new(lostSnapshot)) {
			a.Notef(noteNotTagged, "the tag %q is left to a later snapshot: %v", name, err)
			return nil
		} else if err != nil {
			return err
		}
	}
	a.cursor.Advance(s)
	return nil
}

func (a *automaticTags) create(ctx context.Context, name string, s *paimon.Snapshot) (err error) {
	if err = a.checkTagHooks(); err == nil && !a.read {
		a.all, err = a.readAutomaticTags(ctx, a.schedule)
	}
	if a.read = true; err != nil {
		return err
	} else if slices.ContainsFunc(a.all, func(t *tag) bool { return t.name == name }) {
		return nil // another job was first
	} else if err := checkOneAutomaticTag(a.all, s.ID); err != nil {
		return err
	} else if !a.foreseeing {
		if err := a.checkTagSource(ctx, tagSource{Snapshot: s}); err != nil {
			return err
		}
	}
	// Tags go only when one is created, so a rerun would not delete them afterwards. But
	// the latest waits for its successor, since a rerun goes on from it.
	planned := &tag{name: name, snapshot: s}
	early := slices.DeleteFunc(a.surplus(append(slices.Clone(a.all), planned)), func(t *tag) bool { return t == planned || t == a.all[0] })
	if err := a.delete(ctx, early); err != nil {
		return err
	}
	created, _, err := a.writeTag(ctx, name, tagSource{Snapshot: s}, a.retention)
	if err != nil {
		return err
	} else if created.damage != nil {
		return created.damage
	}
	a.all = slices.Insert(a.all, 0, created)
	return a.delete(ctx, a.surplus(a.all))
}

// surplus returns the tags of the oldest snapshots, beyond the most that are retained.
func (a *automaticTags) surplus(tags []*tag) []*tag {
	var ids []int64
	for _, t := range tags {
		ids = append(ids, t.snapshot.ID)
	}
	if ids = slices.Compact(slices.Sorted(slices.Values(ids))); a.retainedMax == 0 || len(ids) <= a.retainedMax {
		return nil
	}
	surplus := slices.DeleteFunc(slices.Clone(tags), func(t *tag) bool { return t.snapshot.ID >= ids[len(ids)-a.retainedMax] })
	slices.SortStableFunc(surplus, func(x, y *tag) int { return cmp.Compare(x.snapshot.ID, y.snapshot.ID) })
	return surplus
}

func (a *automaticTags) delete(ctx context.Context, surplus []*tag) error {
	for i := 1; i < len(surplus); i++ {
		if x, y := surplus[i-1], surplus[i]; x.snapshot.ID == y.snapshot.ID {
			return fmt.Errorf("snapshot %d has two automatic tags, %q and %q, so one was made by hand; delete one", x.snapshot.ID, x.name, y.name)
		}
	}
	a.all = slices.DeleteFunc(a.all, func(t *tag) bool { return slices.Contains(surplus, t) })
	return a.deleteTags(ctx, surplus, func(*tag) string { return fmt.Sprintf("it is beyond %s=%d", tagging.KeyRetainedMax, a.retainedMax) })
}

// readAutomaticTags returns them from the latest period back.
func (w *Work) readAutomaticTags(ctx context.Context, schedule *tagging.Schedule) ([]*tag, error) {
	names, err := w.tagNames(ctx)
	if err != nil {
		return nil, err
	}
	tags, err := w.readTags(ctx, schedule.Automatic(names))
	return tags, cmp.Or(err, firstDamage(tags))
}

// checkOneAutomaticTag refuses a second one on a snapshot, which would fail Paimon's commits.
func checkOneAutomaticTag(automatic []*tag, id int64) error {
	for _, t := range automatic {
		if t.snapshot.ID == id {
			return fmt.Errorf("snapshot %d already has the tag %q, and Paimon allows it only one whose name has the form of an automatic tag's", id, t.name)
		}
	}
	return nil
}
