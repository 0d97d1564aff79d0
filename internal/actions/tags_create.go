package actions

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/tagging"
	"github.com/lakedredge/dredge/internal/waits"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/paimon"
)

func init() { register(createTag) }

const (
	noteTagExists    = "tag_exists"
	notePermanentTag = "permanent_tag"
)

// tagSource is what a new tag copies: a snapshot, or the tag that has its name here.
type tagSource struct {
	*paimon.Snapshot
	tag string
}

func createTag(ctx context.Context, w *Work, a action.CreateTag) error {
	if err := w.checkTagHooks(); err != nil {
		return err
	}
	if existing, err := w.readTag(ctx, a.TagName); err != nil {
		return err
	} else if existing != nil {
		return w.acceptTag(ctx, a, existing)
	}
	source, err := w.findTagSource(ctx, a.Snapshot)
	if err != nil {
		return err
	}
	if schedule, err := tagging.ReadSchedule(w.Schema.Options); err != nil {
		return err
	} else if schedule != nil && len(schedule.Automatic([]string{a.TagName})) > 0 {
		automatic, err := w.readAutomaticTags(ctx, schedule)
		if err := cmp.Or(err, checkOneAutomaticTag(automatic, source.ID)); err != nil {
			return err
		}
	}
	var retention *tagging.Retention
	if a.TimeRetained > 0 {
		retention = &tagging.Retention{Created: tagging.Wall(w.Now), Length: a.TimeRetained}
	} else if _, set := w.Schema.Options[tagging.KeyTimeRetained]; set {
		w.Notef(notePermanentTag, field.Text("the tag does not expire: as with Paimon's action, %s does not apply, and only {TimeRetained} does"), tagging.KeyTimeRetained)
	}
	if err := w.checkTagSource(ctx, source); err != nil {
		return err
	}
	found, ours, err := w.writeTag(ctx, a.TagName, source, retention)
	if err == nil && !ours {
		return w.acceptTag(ctx, a, found)
	}
	return err
}

// acceptTag finishes the work if a tag that exists is the one asked for.
func (w *Work) acceptTag(ctx context.Context, a action.CreateTag, t *tag) error {
	if err := firstDamage([]*tag{t}); err != nil {
		return err
	}
	id, asked := t.snapshot.ID, t.snapshot.ID == a.Snapshot
	if a.Snapshot == 0 {
		// The newest when the run began will do, since a bundle may run twice beside a writer.
		newest, err := w.Branch.LatestSnapshot(ctx)
		if err != nil {
			return err
		}
		next, err := w.Branch.Snapshot(ctx, id+1)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		asked = newest.ID == id || err == nil && next.Time().After(w.Now)
	}
	var length time.Duration
	retention, err := tagging.RetentionOf(t.snapshot)
	if retention != nil {
		length = retention.Length
	}
	if !asked {
		return fmt.Errorf("it already has a tag %q, on snapshot %d; delete that first, or choose another name", t.name, id)
	} else if err != nil || (length-a.TimeRetained).Abs() >= time.Millisecond {
		return fmt.Errorf("it already has a tag %q, with another retention; delete that first, or choose another name", t.name)
	}
	if err := w.checkTagSource(ctx, tagSource{t.snapshot, t.name}); err != nil {
		return fmt.Errorf("it already has the tag %q, but %w", t.name, err)
	}
	w.Notef(noteTagExists, "it already has the tag %q, on snapshot %d", t.name, id)
	return w.writeSuccessFile(ctx, t, store.IfAbsent)
}

func (w *Work) findTagSource(ctx context.Context, id int64) (source tagSource, err error) {
	if id == 0 {
		if source.Snapshot, err = w.Branch.LatestSnapshot(ctx); errors.Is(err, table.ErrNoSnapshot) {
			err = errors.New("nothing has been committed to it, so there is no snapshot to tag")
		}
		return source, err
	}
	if source.Snapshot, err = w.Branch.Snapshot(ctx, id); !errors.Is(err, store.ErrNotFound) {
		return source, err
	}
	names, err := w.tagNames(ctx)
	if err != nil {
		return source, err
	}
	tags, err := w.readTags(ctx, names)
	if err != nil {
		return source, err
	}
	for _, t := range tags {
		if t.snapshot != nil && t.snapshot.ID == id {
			return tagSource{t.snapshot, t.name}, nil
		}
	}
	return source, fmt.Errorf("it has no snapshot %d, and no tag of one; dredge snapshots lists them", id)
}

// writeTag creates a tag whose source has been checked, and then checks that again: an
// expiry that had not seen the tag may have begun on it. If another job has taken the
// name meanwhile, it returns that job's tag.
func (w *Work) writeTag(ctx context.Context, name string, source tagSource, retention *tagging.Retention) (t *tag, ours bool, _ error) {
	content, err := tagging.Content(source.Snapshot, retention)
	if err != nil {
		return nil, false, err
	}
	t, ours = newTag(name, content), true
	planned := []action.Edit{{Kind: action.EditCreateTag, Name: name, Snapshot: source.ID}}
	err = w.Edit(ctx, planned, func(ctx context.Context) ([]action.Edit, error) {
		if err := w.Write(ctx, w.Branch.TagPath(name), content, store.IfAbsent); errors.Is(err, store.ErrExists) {
			ours = false
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		err := w.checkTagSource(ctx, source)
		if !errors.As(err, new(lostSnapshot)) {
			return planned, err
		} else if withdrawErr := w.withdrawTag(ctx, t); withdrawErr != nil {
			return planned, fmt.Errorf("the new tag %q must be deleted, since %s: %w", name, err.Error(), withdrawErr)
		}
		return nil, fmt.Errorf("the tag %q was withdrawn, since %w", name, err)
	})
	if err != nil {
		return nil, false, err
	} else if ours {
		return t, true, w.writeSuccessFile(ctx, t, store.Overwrite)
	}
	if t, err = w.readTag(ctx, name); err == nil && t == nil {
		err = fmt.Errorf("%q is taken, and is not a tag", w.Branch.TagPath(name))
	}
	return t, false, err
}

// withdrawTag deletes a tag that we wrote, unless it has been replaced. An interrupt does not stop it.
func (w *Work) withdrawTag(ctx context.Context, written *tag) error {
	ctx, cancel := waits.WithGrace(ctx)
	defer cancel()
	found, err := w.readTag(ctx, written.name)
	if err != nil || found == nil {
		return err
	}
	// A catalog's server writes a tag in its own bytes.
	served := w.Store.Traits(w.Table.Path).Served && found.snapshot != nil && found.snapshot.BaseManifestList == written.snapshot.BaseManifestList
	if !served && !bytes.Equal(found.content, written.content) {
		return nil
	}
	return w.Remove(ctx, store.Target{Path: w.Branch.TagPath(found.name), Version: found.version})
}

// writeSuccessFile tells those who wait for a tag that it is there, if the table asks for that.
func (w *Work) writeSuccessFile(ctx context.Context, t *tag, mode store.WriteMode) error {
	path, err := w.successPath(t.name)
	if path == "" {
		return err
	}
	file := struct {
		Created  int64 `json:"creationTime"`
		Modified int64 `json:"modificationTime"`
	}{Created: w.Now.UnixMilli()}
	before, err := w.Store.ReadFile(ctx, path, paimon.MaxJSONBytes)
	if err == nil && mode == store.IfAbsent || err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	_ = json.Unmarshal(before, &file) // One that is left from an earlier tag keeps its creation time.
	file.Modified = w.Now.UnixMilli()
	content, err := json.MarshalIndent(file, "", "  ")
	if err != nil {
		return err
	}
	edit := action.Edit{Kind: action.EditWriteSuccessFile, Name: t.name + "_SUCCESS", Content: string(before)}
	return w.EditEach(ctx, []action.Edit{edit}, func(ctx context.Context, _ action.Edit) error {
		return w.Write(ctx, path, content, store.Overwrite)
	})
}
