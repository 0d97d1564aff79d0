package actions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/inspect"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/history"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
)

func init() { register(rollbackTo) }

// rollback is what a rollback changes in a branch.
type rollback struct {
	*Work
	target *paimon.Snapshot
	// tag is set if the target's own file is gone or damaged, and is written from that tag.
	tag string
	// snapshots and changelogs are the branch's ids, and tags those that can be read.
	snapshots, changelogs []int64
	tags                  map[string]*paimon.Snapshot

	// edits are in an order that leaves a branch which Java reads after each.
	edits []action.Edit
	// contents has what to write, by path.
	contents map[string][]byte
}

func rollbackTo(ctx context.Context, w *Work, a action.RollbackTo) error {
	r := &rollback{Work: w, tags: map[string]*paimon.Snapshot{}, contents: map[string][]byte{}}
	if err := r.list(ctx); err != nil {
		return err
	} else if err := r.findTarget(ctx, a.Version); err != nil {
		return err
	} else if err := r.checkTarget(ctx, a.AllowMissingFiles); err != nil {
		return err
	} else if err := r.plan(ctx); err != nil {
		return err
	} else if err := r.noteEffects(ctx); err != nil {
		return err
	} else if err := w.EditEach(ctx, r.edits, r.apply); err != nil || w.DryRun {
		return err
	}
	ids, err := w.Branch.SnapshotIDs(ctx)
	if err == nil && (len(ids) == 0 || ids[len(ids)-1] != r.target.ID) {
		return fmt.Errorf("another job changed it meanwhile, and snapshot %d is not its newest: stop that job", r.target.ID)
	}
	return err
}

func (r *rollback) list(ctx context.Context) (err error) {
	if r.snapshots, err = r.Branch.SnapshotIDs(ctx); err != nil {
		return err
	} else if r.changelogs, err = r.Branch.ChangelogIDs(ctx); err != nil {
		return err
	}
	names, err := r.Branch.TagNames(ctx)
	if err != nil {
		return err
	}
	tags, errs := make([]*paimon.Snapshot, len(names)), make([]error, len(names))
	err = par.Each(ctx, r.Workers, len(names), func(ctx context.Context, i int) error {
		if tags[i], errs[i] = r.Branch.Tag(ctx, names[i]); isLost(errs[i]) {
			return nil
		}
		return errs[i]
	})
	for i, name := range names {
		if tags[i] != nil {
			r.tags[name] = tags[i]
		} else if errors.Is(errs[i], table.ErrDamaged) {
			r.Notef(noteUnreadableTag, "tag %q cannot be read, so it stays, whichever snapshot it had", name)
		}
	}
	return err
}

// isLost reports whether a read found a file to be absent or damaged.
func isLost(err error) bool {
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, table.ErrDamaged)
}

func (r *rollback) findTarget(ctx context.Context, version string) error {
	id, err := strconv.ParseUint(version, 10, 63)
	tag := ""
	if err != nil {
		if tag = version; r.tags[tag] == nil {
			return fmt.Errorf("it has no tag %q that can be read", tag)
		}
		id = uint64(r.tags[tag].ID)
	}
	r.target, err = r.Branch.Snapshot(ctx, int64(id))
	if err == nil && tag != "" && r.target.BaseManifestList != r.tags[tag].BaseManifestList {
		return fmt.Errorf("tag %q was made from another snapshot %d than the one that it has now, so the later history does not follow from it", tag, id)
	} else if !isLost(err) {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(r.tags)) {
		if name == tag || tag == "" && r.tags[name].ID == int64(id) {
			r.target, r.tag = r.tags[name], name
			return r.checkNotAhead(ctx)
		}
	}
	return fmt.Errorf("it has no snapshot %d that can be read, and no tag of it; snapshots lists those that it has", id)
}

// checkNotAhead refuses a tag that an earlier rollback left behind. Its snapshot would hide
// the commits made since, and Paimon's expiry of those could delete its files. A branch
// without snapshots or a hint gives no reason to think so.
func (r *rollback) checkNotAhead(ctx context.Context) error {
	if len(r.snapshots) == 0 || r.target.ID <= slices.Max(r.snapshots) {
		return nil
	}
	latest, err := r.Branch.Hint(ctx, table.LatestSnapshotHint)
	if err != nil && !isLost(err) {
		return err
	} else if err != nil || latest <= 0 || latest >= r.target.ID {
		return nil
	}
	return fmt.Errorf("tag %q is of snapshot %d, which is ahead of its newest, %d, as when a rollback has undone it; if the snapshots up to it were lost instead, write %[2]d into %[4]q first",
		r.tag, r.target.ID, slices.Max(r.snapshots), r.Branch.HintPath(table.LatestSnapshotHint))
}

// checkTarget refuses a snapshot that Java could not read or commit to, since the
// rollback would delete those that it can.
func (r *rollback) checkTarget(ctx context.Context, allowMissingFiles bool) error {
	at := history.Point{Branch: r.Branch.BranchName(), Tag: r.tag}
	if r.tag == "" {
		at.Snapshot = r.target.ID
	}
	var report health.Report
	inspect.Check(ctx, inspect.Request{Run: r.Run, Workers: r.Workers, Table: r.Branch.Branch(""), At: at}, &report)
	if report.Reason != "" {
		return fmt.Errorf("snapshot %d could not be checked: %s", r.target.ID, report.Reason)
	}
	var lacking []health.Problem
	for _, p := range report.Problems {
		switch {
		case p.Fault == health.Unreachable && p.NeededBy.Kind == "":
			// A schema or snapshot has a value that only a newer Paimon knows.
		case inspect.IsData(p):
			lacking = append(lacking, p)
		default:
			return fmt.Errorf("snapshot %d is not whole: its %s %q is %s; check names the newest that is", r.target.ID, p.Kind, p.Path, p.Fault)
		}
	}
	if n := int64(len(lacking)) + report.UnlistedProblems; n > 0 && !allowMissingFiles {
		return field.Errorf("snapshot %d is not whole: it lacks %d of its files, such as %q (%s); check names the newest that is, and {AllowMissingFiles} goes on all the same",
			r.target.ID, n, lacking[0].Path, lacking[0].Fault)
	} else if n > 0 {
		r.Notef(noteRowsLost, "snapshot %d lacks %d of its files, and cannot be read until they are back or remove_unexisting_files has run", r.target.ID, n)
	}
	return nil
}

// plan puts the target in place first, and then lowers LATEST, which keeps an expiry
// from taking the target. Java passes over that hint while the next id exists, so the
// branch goes back through its former states as snapshots go from the newest down.
func (r *rollback) plan(ctx context.Context) error {
	id := r.target.ID
	if r.tag != "" {
		content, err := withoutTagFields(r.target)
		if err != nil {
			return err
		}
		r.contents[r.Branch.SnapshotPath(id)] = content
		r.edits = append(r.edits, action.Edit{Kind: action.EditRestoreSnapshot, Name: fmt.Sprint(id), Reason: fmt.Sprintf("from tag %q", r.tag)})
	}
	if err := r.planHints(ctx); err != nil {
		return err
	}
	// Copies go before their snapshots, so that none is ever ahead of the branch.
	for _, name := range slices.Sorted(maps.Keys(r.tags)) {
		if r.tags[name].ID > id {
			r.edits = append(r.edits, action.Edit{Kind: action.EditDeleteTag, Name: name, Snapshot: r.tags[name].ID})
		}
	}
	r.planDeletes(action.EditDeleteChangelog, r.changelogs)
	r.planDeletes(action.EditDeleteSnapshot, r.snapshots)
	return par.Each(ctx, r.Workers, len(r.edits), func(ctx context.Context, i int) error {
		content, err := r.Store.ReadFile(ctx, r.pathOf(r.edits[i]), paimon.MaxJSONBytes)
		if r.edits[i].Content = string(content); errors.Is(err, store.ErrNotFound) {
			return nil
		}
		return err
	})
}

// withoutTagFields returns the file of a tag's snapshot, with any fields that we do not know.
func withoutTagFields(tag *paimon.Snapshot) ([]byte, error) {
	if tag.TagCreateTime == nil && tag.TagTimeRetained == nil {
		return tag.Raw, nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(tag.Raw, &fields); err != nil {
		return nil, err
	}
	delete(fields, "tagCreateTime")
	delete(fields, "tagTimeRetained")
	return json.MarshalIndent(fields, "", "  ")
}

func (r *rollback) planHints(ctx context.Context) error {
	// This is what Paimon writes for no changelog.
	id, lastChangelog := r.target.ID, int64(-1)
	if kept, _ := slices.BinarySearch(r.changelogs, id+1); kept > 0 {
		lastChangelog = r.changelogs[kept-1]
	}
	oldest := slices.Min(append([]int64{id}, r.snapshots...))
	for _, h := range []struct {
		hint table.Hint
		want int64
		// upTo is the highest id that may be left there. A hint that is absent or garbled counts as 0.
		upTo int64
	}{
		{table.EarliestSnapshotHint, oldest, oldest},
		{table.LatestSnapshotHint, id, -1},
		{table.LatestChangelogHint, lastChangelog, id},
		{table.EarliestChangelogHint, -1, id},
	} {
		now, err := r.Branch.Hint(ctx, h.hint)
		if err != nil && !isLost(err) {
			return err
		} else if now = max(now, 0); now != h.want && now > h.upTo {
			r.contents[r.Branch.HintPath(h.hint)] = strconv.AppendInt(nil, h.want, 10)
			r.edits = append(r.edits, action.Edit{Kind: action.EditWriteHint, Name: string(h.hint), Snapshot: max(h.want, 0)})
		}
	}
	return nil
}

func (r *rollback) planDeletes(kind action.Kind, ids []int64) {
	for _, id := range slices.Backward(ids) {
		if id > r.target.ID {
			r.edits = append(r.edits, action.Edit{Kind: kind, Name: fmt.Sprint(id)})
		}
	}
}

func (r *rollback) pathOf(e action.Edit) string {
	id, _ := strconv.ParseInt(e.Name, 10, 64) // Only the kinds that name an id use it.
	switch e.Kind {
	case action.EditWriteHint:
		return r.Branch.HintPath(table.Hint(e.Name))
	case action.EditDeleteTag:
		return r.Branch.TagPath(e.Name)
	case action.EditDeleteChangelog:
		return r.Branch.ChangelogPath(id)
	}
	return r.Branch.SnapshotPath(id)
}

func (r *rollback) apply(ctx context.Context, e action.Edit) error {
	path := r.pathOf(e)
	content, writes := r.contents[path]
	switch {
	case !writes:
		return r.Remove(ctx, store.Target{Path: path})
	case e.Kind == action.EditRestoreSnapshot && !slices.Contains(r.snapshots, r.target.ID):
		return r.Write(ctx, path, content, store.IfAbsent)
	}
	return r.Write(ctx, path, content, store.Overwrite)
}
