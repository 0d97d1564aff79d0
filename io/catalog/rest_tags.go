package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/io/internal/rest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

// tagFolder has the server's tags beside the stored ones, which Paimon's writers make by themselves.
type tagFolder struct{ *servedBranch }

func (d tagFolder) list(ctx context.Context, req store.ListRequest) ([]store.Entry, error) {
	names, err := askAbout(ctx, d.servedBranch, kindTags, d.client.Tags)
	if err := cmp.Or(err, d.checkNames(kindTags, names)); err != nil {
		return nil, err
	}
	entries, err := store.ListAll(ctx, d.store(), req)
	return withServed(entries, store.File, "tag-", names), err
}

// served returns the server's tag as a file, or nil.
func (d tagFolder) served(ctx context.Context, name string) ([]byte, error) {
	tag, err := askAbout(ctx, d.servedBranch, kindTags, func(ctx context.Context, n rest.Name) (rest.Tag, error) { return d.client.Tag(ctx, n, name) })
	if err != nil || tag.Snapshot == nil {
		return nil, err
	}
	fields := fieldsOf(tag.Snapshot)
	// A retention that cannot be read leaves the tag permanent.
	if retained, ok := parseRetention(tag.Retained); ok && tag.CreatedMillis > 0 {
		fields["tagCreateTime"], fields["tagTimeRetained"] = time.UnixMilli(tag.CreatedMillis).UTC().Format(time.RFC3339Nano), retained.Seconds()
	}
	return documentOf(fields), nil
}

// parseRetention reads what Java prints for a Duration, such as PT36H, or a table option's form.
func parseRetention(text string) (time.Duration, bool) {
	parse := paimon.ParseDuration
	if iso, ok := strings.CutPrefix(text, "PT"); ok {
		text, parse = strings.ToLower(iso), time.ParseDuration
	}
	length, err := parse(text)
	return length, err == nil && length > 0
}

// sameSnapshot is also true if the file is damaged, which is left for its reader to report.
func sameSnapshot(stored, served []byte) bool {
	fields := fieldsOf(stored)
	return fields == nil || fmt.Sprint(fields["baseManifestList"]) == fmt.Sprint(fieldsOf(served)["baseManifestList"])
}

func (d tagFolder) read(ctx context.Context, f file, limit int64) (_ []byte, served bool, _ error) {
	const attempts = 2 // The tag may have been replaced between the two readings.
	for range attempts {
		fromServer, err := d.served(ctx, f.name)
		if err != nil {
			return nil, false, err
		}
		data, err := d.readFile(ctx, f, limit)
		if fromServer != nil && errors.Is(err, store.ErrNotFound) {
			return fromServer, true, nil
		} else if fromServer == nil || err != nil || sameSnapshot(data, fromServer) {
			return data, false, err
		}
	}
	return nil, false, fmt.Errorf("the REST catalog has the tag %q of %s on another snapshot than %q has; remove the one that is wrong", f.name, d.name, f.path)
}

func (d tagFolder) stat(ctx context.Context, f file) (store.Entry, error) {
	return d.statStoredFirst(ctx, f)
}

func (d tagFolder) write(ctx context.Context, f file, data []byte, mode store.WriteMode) error {
	if slices.Contains(d.onlyInFolder, kindTags) {
		return d.store().WriteFile(ctx, f.path, data, mode)
	} else if mode != store.IfAbsent {
		return d.refusal("replace a tag")
	}
	tag, err := paimon.ParseSnapshot(data)
	if err != nil {
		return fmt.Errorf("write %q: %w", f.path, err)
	}
	// A tag that is there may be ours, from a request whose reply was lost. Its reader can tell.
	if _, _, err := d.read(ctx, f, maxDocumentBytes); !errors.Is(err, store.ErrNotFound) {
		return cmp.Or(err, fmt.Errorf("write %q: %w", f.path, store.ErrExists))
	} else if err := d.confirm(ctx); err != nil {
		return err
	}
	var seconds float64
	_ = json.Unmarshal(tag.TagTimeRetained, &seconds) // A permanent tag has none.
	err = d.client.CreateTag(ctx, d.name, f.name, tag.ID, time.Duration(seconds*float64(time.Second)).Round(time.Millisecond))
	if err != nil && !errors.Is(err, store.ErrUnavailable) {
		return err
	}
	// The server is given only an id, which a rollback may have given to another snapshot.
	switch created, readErr := d.served(ctx, f.name); {
	case readErr != nil || created == nil:
		return cmp.Or(err, readErr, fmt.Errorf("the REST catalog took the tag %q of %s, and does not have it", f.name, d.name))
	case !sameSnapshot(data, created):
		return fmt.Errorf("the REST catalog has the tag %q of %s on another snapshot than was asked for, as after a rollback: %w", f.name, d.name, store.ErrExists)
	}
	return nil
}

// checkVersion stands in for a condition that the server's calls lack. It reports whether the file is there.
func (b *servedBranch) checkVersion(ctx context.Context, f file, version string) (exists bool, _ error) {
	entry, err := f.in.stat(ctx, f)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	} else if err == nil && version != "" && entry.Version != version {
		err = fmt.Errorf("delete %q: %w", f.path, store.ErrChanged)
	}
	return err == nil, err
}

func (d tagFolder) remove(ctx context.Context, f file, version string) error {
	if fromServer, err := d.served(ctx, f.name); err != nil {
		return err
	} else if fromServer == nil {
		return d.removeFile(ctx, f, version)
	}
	if exists, err := d.checkVersion(ctx, f, version); !exists {
		return err
	} else if err := d.confirm(ctx); err != nil {
		return err
	} else if err := d.client.DeleteTag(ctx, d.name, f.name); err != nil {
		return err
	}
	return d.removeFile(ctx, f, version) // The server may keep its own record apart from the file.
}
