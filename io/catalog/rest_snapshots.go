package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lakedredge/dredge/io/internal/rest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

// snapshotFolder has the stored snapshots, and after the last of them those that only the server
// has. The server says which is the newest, and LATEST names it. Older ones that have no file have
// expired, since Paimon's readers and its expiry go by the files.
type snapshotFolder struct{ *servedBranch }

// servedSnapshot has the id 0 if there is none.
type servedSnapshot struct {
	id   int64
	data []byte
}

// normalized gives a snapshot the same bytes from the server and from its file, since
// jobs know a snapshot by its content. It leaves damage for its reader to report.
func normalized(data []byte) []byte {
	if fields := fieldsOf(data); fields != nil {
		return documentOf(fields)
	}
	return data
}

func (d snapshotFolder) parse(raw json.RawMessage, err error) (servedSnapshot, error) {
	if err != nil || raw == nil {
		return servedSnapshot{}, err
	}
	s, err := paimon.ParseSnapshot(normalized(raw))
	if err != nil {
		return servedSnapshot{}, fmt.Errorf("the REST catalog's snapshot of %s: %w", d.name, err)
	}
	return servedSnapshot{s.ID, s.Raw}, nil
}

func (d snapshotFolder) newest(ctx context.Context) (servedSnapshot, error) {
	s, err := d.parse(ask(ctx, d.servedBranch, d.client.Newest))
	if err == nil {
		d.memo.newest.Store(s.id)
	}
	return s, err
}

func (d snapshotFolder) listFiles(ctx context.Context, req store.ListRequest) (entries []store.Entry, last int64, err error) {
	entries, err = store.ListAll(ctx, d.store(), req)
	for _, e := range entries {
		if name, ok := strings.CutPrefix(e.Name, "snapshot-"); ok && e.Kind != store.Dir {
			if id, numbered := idOf(name); numbered {
				last = max(last, id)
			}
		}
	}
	return entries, last, err
}

// survey returns the stored entries, and the snapshots that follow them. The server is asked
// first, so one that it moves to a file meanwhile is seen at least once.
func (d snapshotFolder) survey(ctx context.Context, req store.ListRequest) ([]store.Entry, map[int64][]byte, error) {
	newest, err := d.newest(ctx)
	if err != nil {
		return nil, nil, err
	}
	entries, last, err := d.listFiles(ctx, req)
	served := map[int64][]byte{newest.id: newest.data}
	if err == nil && last < newest.id-1 {
		var all []json.RawMessage
		if all, err = d.client.Snapshots(ctx, d.name); err != nil {
			return nil, nil, fmt.Errorf("the snapshots just before %d have no file, and cannot be known: %w", newest.id, err)
		}
		for _, raw := range all {
			s, err := d.parse(raw, nil)
			if err != nil {
				return nil, nil, err
			}
			served[s.id] = s.data
		}
		entries, last, err = d.listFiles(ctx, req)
	}
	maps.DeleteFunc(served, func(id int64, _ []byte) bool { return id == 0 || id <= last && id != newest.id })
	if d.memo.unfiled.Store(0); len(served) > 0 {
		d.memo.unfiled.Store(slices.Min(slices.Collect(maps.Keys(served))))
	}
	return entries, served, err
}

func (d snapshotFolder) list(ctx context.Context, req store.ListRequest) ([]store.Entry, error) {
	entries, served, err := d.survey(ctx, req)
	var names []string
	for _, id := range slices.Sorted(maps.Keys(served)) {
		names = append(names, strconv.FormatInt(id, 10))
	}
	return withServed(entries, store.File, "snapshot-", names), err
}

func (d snapshotFolder) read(ctx context.Context, f file, limit int64) (_ []byte, served bool, err error) {
	id, numbered := idOf(f.name)
	var newest servedSnapshot
	if !numbered || id >= d.memo.newest.Load() {
		if newest, err = d.newest(ctx); err != nil {
			return nil, false, err
		} else if !numbered && newest.id > 0 {
			return strconv.AppendInt(nil, newest.id, 10), true, nil
		}
	}
	data, err := d.readFile(ctx, f, limit)
	switch absent := errors.Is(err, store.ErrNotFound); {
	case !numbered:
		return data, false, err
	case newest.id == id && id > 0 && (absent || err == nil && !sameSnapshot(data, newest.data)):
		// After a rollback the file may still be the undone snapshot's. If it is the same one it
		// is preferred, since a server drops the fields that it does not know.
		return newest.data, true, nil
	case !absent || id > d.memo.newest.Load():
		return normalized(data), false, err
	}
	if data, err := d.readUnfiled(ctx, f, id); err != nil || data != nil {
		return data, true, err
	}
	data, err = d.readFile(ctx, f, limit) // The server may have written it since.
	return normalized(data), false, err
}

// statHint takes the version from the snapshot, so that it also changes when a rollback is
// followed by as many commits. A watch needs only this one request to see any commit.
func (d snapshotFolder) statHint(ctx context.Context, f file) (store.Entry, error) {
	newest, err := d.newest(ctx)
	if err != nil {
		return store.Entry{}, err
	} else if newest.id == 0 {
		return d.store().Stat(ctx, f.path)
	}
	entry := servedEntry(f, newest.data)
	entry.Size = int64(len(strconv.FormatInt(newest.id, 10)))
	return entry, nil
}

func (d snapshotFolder) stat(ctx context.Context, f file) (store.Entry, error) {
	if f.name == latestHint {
		return d.statHint(ctx, f)
	}
	return d.statStoredFirst(ctx, f)
}

// readUnfiled returns nil unless the snapshot is one of those that follow the stored ones.
func (d snapshotFolder) readUnfiled(ctx context.Context, f file, id int64) ([]byte, error) {
	if unfiled := d.memo.unfiled.Load(); unfiled > 0 && id >= unfiled {
		if s, err := d.parse(d.client.Snapshot(ctx, d.name, id)); s.id == id || err != nil && !rest.NotImplemented(err) {
			return s.data, err
		}
	}
	dir, _ := store.Split(f.path)
	_, served, err := d.survey(ctx, store.ListRequest{Dir: dir, NamesOnly: true})
	return served[id], err
}

// write and remove let only the file of an older snapshot come or go, as in an expiry or its undo.
func (d snapshotFolder) write(ctx context.Context, f file, data []byte, mode store.WriteMode) error {
	newest, err := d.newest(ctx)
	if id, numbered := idOf(f.name); err != nil || !numbered || id >= newest.id {
		return cmp.Or(err, d.refusal("publish a snapshot, or name the newest"))
	}
	return d.store().WriteFile(ctx, f.path, data, mode)
}

func (d snapshotFolder) remove(ctx context.Context, f file, version string) error {
	newest, err := d.newest(ctx)
	if id, numbered := idOf(f.name); err != nil || newest.id > 0 && (!numbered || id >= newest.id) {
		return cmp.Or(err, d.refusal("roll it back"))
	}
	return d.removeFile(ctx, f, version)
}
