package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/internal/tagging"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
)

// This file reads and deletes tags. An expiry frees their files afterwards, from the
// content in each edit.

func init() {
	register(deleteTag)
	register(expireTags)
}

const noteTagKept = "tag_kept"

// tag is one of the branch's.
type tag struct {
	name    string
	content []byte
	// snapshot is nil if the content is damaged.
	snapshot *paimon.Snapshot
	damage   error
	modified time.Time
	version  string
}

func newTag(name string, content []byte) *tag {
	t := &tag{name: name, content: content}
	if t.snapshot, t.damage = paimon.ParseSnapshot(content); t.damage != nil {
		t.damage = fmt.Errorf("the tag %q cannot be read: %w", name, t.damage)
	}
	return t
}

// readTag returns nil if there is none.
func (w *Work) readTag(ctx context.Context, name string) (*tag, error) {
	// The version is taken first, so a tag that is replaced in between is not deleted.
	entry, err := w.Store.Stat(ctx, w.Branch.TagPath(name))
	var content []byte
	if err == nil && entry.Kind != store.Dir {
		content, err = w.Store.ReadFile(ctx, w.Branch.TagPath(name), paimon.MaxJSONBytes)
	}
	if errors.Is(err, store.ErrNotFound) || entry.Kind == store.Dir {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	t := newTag(name, content)
	if t.version = entry.Version; sweep.KnownTime(entry.Modified) {
		t.modified = entry.Modified
	}
	return t, nil
}

// readTags returns, in the order given, those that exist.
func (w *Work) readTags(ctx context.Context, names []string) ([]*tag, error) {
	tags := make([]*tag, len(names))
	err := par.Each(ctx, w.Workers, len(names), func(ctx context.Context, i int) (err error) {
		tags[i], err = w.readTag(ctx, names[i])
		return err
	})
	return slices.DeleteFunc(tags, func(t *tag) bool { return t == nil }), err
}

// tagNames leaves out the tags that Paimon does not list, and those that this run has
// deleted, which in a dry run are still there.
func (w *Work) tagNames(ctx context.Context) ([]string, error) {
	deleted := map[string]bool{}
	for _, e := range w.Report.Edits {
		deleted[e.Name] = deleted[e.Name] || w.DryRun && e.Kind == action.EditDeleteTag
	}
	names, err := w.Branch.TagNames(ctx)
	return slices.DeleteFunc(names, func(name string) bool { return deleted[name] || strings.Contains(name, "/") }), err
}

func firstDamage(tags []*tag) error {
	for _, t := range tags {
		if t.damage != nil {
			return fmt.Errorf("%w; restore it, or remove it with dredge delete_tag", t.damage)
		}
	}
	return nil
}

// checkTagHooks refuses a table for which Paimon does more with each tag than we can.
func (w *Work) checkTagHooks() error {
	for _, hook := range []struct{ key, harmless, why string }{
		{"tag.callbacks", "", "the Java callbacks would not run"},
		{"metastore.tag-to-partition", "", "the metastore's partitions would go stale"},
		{icebergOption, "disabled", "the refs of the Iceberg metadata would go stale"},
		{"metadata.iceberg-compatible", "false", "the refs of the Iceberg metadata would go stale"},
	} {
		// Writers may have a hook that the schema lacks. A job can tell of one, and take none away.
		for _, value := range []string{w.Schema.Options[hook.key], w.job.Options[hook.key]} {
			if value = strings.TrimSpace(value); value != "" && !strings.EqualFold(value, hook.harmless) {
				return fmt.Errorf("it has %s=%s: %s; leave its tags to Paimon", hook.key, value, hook.why)
			}
		}
	}
	_, err := w.successPath("")
	return err
}

// successPath returns that of a tag's success file, or "" if the table has none.
func (w *Work) successPath(name string) (string, error) {
	if wanted, err := w.Schema.Options.Bool("tag.create-success-file", false); !wanted {
		return "", err
	}
	return store.Join(w.Branch.BranchRoot(), "tag", "tag-success-file", name+"_SUCCESS"), nil
}

func deleteTag(ctx context.Context, w *Work, a action.DeleteTag) error {
	names := strings.Split(a.TagName, ",")
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
	}
	names = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool { return name == "" })
	if strings.Contains(a.TagName, ",") || strings.TrimSpace(a.TagName) != a.TagName {
		if all, err := w.Branch.TagNames(ctx); err != nil {
			return err
		} else if slices.Contains(all, a.TagName) {
			// A second run would find the whole name gone, and take it for a list.
			if i := slices.IndexFunc(names, func(name string) bool { return slices.Contains(all, name) }); i >= 0 {
				return fmt.Errorf("%q is a tag's whole name, and also names the tag %q; to delete that one, give its name alone", a.TagName, names[i])
			}
			names = []string{a.TagName}
		}
	}
	tags, err := w.readTags(ctx, names)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !slices.ContainsFunc(tags, func(t *tag) bool { return t.name == name }) {
			w.Notef(noteUnmatched, "it has no tag %q", name)
		}
	}
	if tags, err = w.withoutRecreated(ctx, tags); err != nil {
		return err
	}
	return w.deleteTags(ctx, tags, func(t *tag) string {
		if t.damage != nil {
			return "it cannot be read, so its files are left to remove_orphan_files"
		}
		return ""
	})
}

// withoutRecreated is for a bundle that runs again. It leaves out each tag that has
// taken the name of one which the first attempt set out to delete.
func (w *Work) withoutRecreated(ctx context.Context, tags []*tag) ([]*tag, error) {
	if len(tags) == 0 || w.Journal == nil {
		return tags, nil
	}
	earlier, err := TagEdits(ctx, w.Journal)
	return slices.DeleteFunc(tags, func(t *tag) bool {
		var last action.Edit
		for _, e := range earlier[w.Table.Path] {
			if e.Name == t.name {
				last = e
			}
		}
		recreated := last.Kind == action.EditDeleteTag && last.Content != string(t.content)
		if recreated {
			w.Notef(noteTagKept, "the tag %q was created again during this run, and stays", t.name)
		}
		return recreated
	}), err
}

func expireTags(ctx context.Context, w *Work, a action.ExpireTags) error {
	if enabled, err := w.Schema.Options.Bool(tagging.KeyExpireEnabled, true); err != nil {
		return err
	} else if !enabled && a.OlderThan.IsZero() {
		return format.Skip("it has " + tagging.KeyExpireEnabled + "=false")
	}
	w.Report.Cutoff = cmp.Or(a.OlderThan, w.Report.Cutoff)
	names, err := w.tagNames(ctx)
	if err != nil {
		return err
	}
	tags, err := w.readTags(ctx, names)
	if err := cmp.Or(err, firstDamage(tags)); err != nil {
		return err
	}
	reasons := map[*tag]string{}
	tags = slices.DeleteFunc(tags, func(t *tag) bool {
		if retention, err := tagging.RetentionOf(t.snapshot); err != nil {
			w.Notef(noteTagKept, "the tag %q stays: %v", t.name, err)
		} else {
			reasons[t] = tagging.WhyExpired(retention, t.modified, w.Now, a.OlderThan)
		}
		return reasons[t] == ""
	})
	return w.deleteTags(ctx, tags, func(t *tag) string { return reasons[t] })
}

// deleteTags deletes each only as it was read.
func (w *Work) deleteTags(ctx context.Context, tags []*tag, reason func(*tag) string) error {
	if len(tags) == 0 {
		return nil
	} else if err := w.checkTagHooks(); err != nil {
		return err
	}
	edits, versions := make([]action.Edit, len(tags)), map[string]string{}
	for i, t := range tags {
		edits[i], versions[t.name] = action.Edit{Kind: action.EditDeleteTag, Name: t.name, Reason: reason(t), Content: string(t.content)}, t.version
		if t.snapshot != nil {
			edits[i].Snapshot = t.snapshot.ID
		}
	}
	return w.EditEach(ctx, edits, func(ctx context.Context, e action.Edit) error {
		// Once the tag has gone, no rerun would come for its success file.
		if path, _ := w.successPath(e.Name); path != "" {
			if err := w.Remove(ctx, store.Target{Path: path}); err != nil {
				return err
			}
		}
		err := w.Remove(ctx, store.Target{Path: w.Branch.TagPath(e.Name), Version: versions[e.Name]})
		if errors.Is(err, store.ErrChanged) {
			return fmt.Errorf("the tag %q was replaced meanwhile, and stays: %w", e.Name, err)
		}
		return err
	})
}
