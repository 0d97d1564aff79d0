package paimonfmt

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
)

// Iceberg metadata names a table's own files, and only a Java writer's commit renews it.
// So it can name files that Paimon has let go of, and is marked like a further root.

const (
	icebergHint = "version-hint.text"
	// maxIcebergJSONBytes holds some 200,000 snapshots.
	maxIcebergJSONBytes = 256 << 20
)

var (
	icebergVersionNames = regexp.MustCompile(`^v(\d{1,18})\.metadata\.json$`)
	// errNoIceberg may only mean that a writer is between a commit and its metadata.
	errNoIceberg = errors.New("it has no metadata file")
)

type icebergSnapshot struct {
	ID   int64  `json:"snapshot-id"`
	List string `json:"manifest-list"`
}

// icebergView is the reading of one folder.
type icebergView struct {
	*walker
	folder string
	// named says that some options have put the metadata here.
	named bool
	// expected says whether an empty folder is a fault.
	expected func() (bool, error)
	// snapshots are those of the newest version.
	snapshots []icebergSnapshot
}

// markIceberg marks the live files of each Iceberg snapshot. It follows the rounds, so
// whatever a later version adds belongs to a root that they have marked, or to a newer one.
// For that it is enough to follow the last round's listing of snapshots, so that round's
// later listings may say which schemas there are, and that the table has no such folder.
func (m *marking) markIceberg(ctx context.Context, req format.MarkRequest) (err error) {
	schemas := make([]*paimon.Schema, 1)
	if req.Memo == nil {
		schemas, err = schemasOf(ctx, m.table, m.branches, m.workers)
	} else {
		schemas[0], err = m.table.LatestSchema(ctx)
	}
	if err != nil {
		return err
	}
	views, err := m.walker.walkIceberg(ctx, m.IcebergFolders, schemas, req.Scope.Settings)
	retained := map[int64]bool{}
	for _, s := range m.commits {
		retained[s.ID] = true
	}
	m.IcebergFolders = nil
	for _, v := range views {
		if v.named {
			m.IcebergFolders = append(m.IcebergFolders, v.folder)
		}
		// A snapshot that is newer than those of the last round has not been let go of.
		newest := m.Newest[table.MainBranch]
		if i := slices.IndexFunc(v.snapshots, func(s icebergSnapshot) bool { return !retained[s.ID] && s.ID < newest }); i >= 0 {
			m.walker.notes.Add(sweep.Note{Code: sweep.NoteIceberg, Path: v.folder, Message: fmt.Sprintf(
				"its Iceberg metadata still goes back to snapshot %d, so the files that it names stay; remove_orphan_files takes them once no metadata does", v.snapshots[i].ID)})
		}
	}
	return err
}

func (w *walker) walkIceberg(ctx context.Context, known []string, schemas []*paimon.Schema, settings map[string]string) (views []*icebergView, _ error) {
	folders, err := icebergFolders(w.table.Root(), known, schemas, settings)
	if err != nil {
		return nil, fmt.Errorf("its Iceberg metadata cannot be found, so the files that it names are not known: %w", err)
	}
	// A writer may have been given the option by itself, so the table's own folder is read
	// in any case. With no option to say what it holds, it counts as far as it makes sense.
	for _, folder := range slices.Compact(slices.Sorted(slices.Values(append([]string{store.Join(w.table.Root(), "metadata")}, folders...)))) {
		v := &icebergView{walker: w, folder: folder, named: slices.Contains(folders, folder)}
		v.expected = func() (bool, error) { return expectsIceberg(ctx, w.table, folder, schemas[0], settings) }
		if err := v.markSettled(ctx); err != nil && (v.named || !isIncomplete(err)) {
			return nil, fmt.Errorf("its Iceberg metadata in %q cannot be read, so the files that it names are not known: %w; "+
				"restore it, or remove that folder, and either commit with Java Paimon or turn metadata.iceberg.storage off", folder, err)
		}
		views = append(views, v)
	}
	return views, nil
}

// markSettled tries again while a writer may be replacing what it reads. A fault that is
// still there after a pause is not a writer's doing.
func (v *icebergView) markSettled(ctx context.Context) (err error) {
	for range maxRounds {
		earlier := err
		clear(v.reading)
		err = v.mark(ctx)
		if !isIncomplete(err) || earlier != nil && earlier.Error() == err.Error() {
			return err
		}
		time.Sleep(problemPause)
		listAfresh(v.table)
	}
	return fmt.Errorf("it changed in each of %d readings", maxRounds)
}

// isIncomplete tells a fault of the metadata from one of the store.
func isIncomplete(err error) bool {
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, table.ErrDamaged) || errors.Is(err, errNoIceberg)
}

func (v *icebergView) mark(ctx context.Context) error {
	versions, lists, err := v.list(ctx)
	if err != nil || len(versions) == 0 {
		return err
	}
	if v.snapshots, err = v.readVersion(ctx, versions[0]); err != nil {
		return err
	}
	if err := v.markSnapshots(ctx, v.snapshots, lists); err != nil {
		return err
	}
	// An outside catalog may still point to an older version. Such a one is readable only as
	// far as its lists are left, and those go from the oldest.
	for _, version := range versions[1:] {
		if !slices.Contains(slices.Collect(maps.Values(lists)), false) {
			break
		}
		snapshots, err := v.readVersion(ctx, version)
		if errors.Is(err, store.ErrNotFound) {
			continue
		} else if err != nil {
			return err
		}
		snapshots = slices.DeleteFunc(snapshots, func(s icebergSnapshot) bool { _, listed := lists[s.List]; return !listed })
		if err := ignoreMissing(v.markSnapshots(ctx, snapshots, lists)); err != nil || len(snapshots) == 0 {
			return err
		}
	}
	return nil
}

// list returns the versions from the newest, and the names of the manifest lists, each with false.
func (v *icebergView) list(ctx context.Context) (versions []int64, lists map[string]bool, _ error) {
	entries, err := store.ListAll(ctx, v.table.Store(), store.ListRequest{Dir: v.folder, NamesOnly: true})
	if err != nil {
		return nil, nil, err
	}
	lists, hinted := map[string]bool{}, false
	for _, entry := range entries {
		if match := icebergVersionNames.FindStringSubmatch(entry.Name); match != nil {
			version, _ := strconv.ParseInt(match[1], 10, 64) // 18 digits fit
			versions = append(versions, version)
		} else if strings.HasPrefix(entry.Name, "snap-") {
			lists[entry.Name] = false
		}
		hinted = hinted || entry.Name == icebergHint
	}
	slices.Sort(versions)
	slices.Reverse(versions)
	if len(versions) == 0 {
		return nil, nil, v.checkNeverWritten(hinted)
	} else if hinted {
		err = v.checkHint(ctx, versions[0])
	}
	return versions, lists, err
}

func (v *icebergView) checkNeverWritten(hinted bool) error {
	expected, err := v.expected()
	if err == nil && (expected || hinted) {
		return errNoIceberg
	}
	return err
}

// checkHint fails if the hint names a later version that is not there. A hint that is
// garbled says nothing, as it is written in place.
func (v *icebergView) checkHint(ctx context.Context, newest int64) error {
	text, err := v.table.Store().ReadFile(ctx, store.Join(v.folder, icebergHint), paimon.MaxJSONBytes)
	if hint, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && hint > newest {
		_, err = v.table.Store().Stat(ctx, v.versionPath(hint))
	}
	return err
}

func (v *icebergView) versionPath(version int64) string {
	return store.Join(v.folder, fmt.Sprintf("v%d.metadata.json", version))
}

// readVersion gives each list by its base name. Paimon too looks for it in the folder,
// whatever the path says.
func (v *icebergView) readVersion(ctx context.Context, version int64) ([]icebergSnapshot, error) {
	file := v.versionPath(version)
	text, err := v.table.Store().ReadFile(ctx, file, maxIcebergJSONBytes)
	if err != nil {
		return nil, err
	}
	var metadata struct {
		Format    int               `json:"format-version"`
		Snapshots []icebergSnapshot `json:"snapshots"`
	}
	if err = json.Unmarshal(text, &metadata); err == nil && metadata.Format > 3 {
		return nil, fmt.Errorf("read %q: dredge does not know Iceberg's format version %d", file, metadata.Format)
	} else if err == nil && len(metadata.Snapshots) == 0 {
		err = errors.New("it has no snapshot")
	}
	for i, s := range metadata.Snapshots {
		metadata.Snapshots[i].List = path.Base(s.List)
		err = cmp.Or(err, paimon.CheckName(metadata.Snapshots[i].List))
	}
	if err != nil {
		return nil, fmt.Errorf("read %q: %w: %w", file, table.ErrDamaged, err)
	}
	return metadata.Snapshots, nil
}

// markSnapshots marks all that can be read, and sets the lists that it has been through to true.
func (v *icebergView) markSnapshots(ctx context.Context, snapshots []icebergSnapshot, lists map[string]bool) error {
	for _, s := range snapshots {
		if _, listed := lists[s.List]; listed {
			lists[s.List] = true
		}
	}
	return eachTolerating(ctx, v.workers, len(snapshots), func(ctx context.Context, i int) error {
		list := store.Join(v.folder, snapshots[i].List)
		return v.once(list, func() error { return v.markList(ctx, list) })
	})
}

func (v *icebergView) markList(ctx context.Context, list string) error {
	var manifests []paimon.ManifestMeta
	err := v.table.IcebergManifestList(ctx, list, func(manifest string, size int64) {
		manifests = append(manifests, paimon.ManifestMeta{FileName: store.Join(v.folder, path.Base(manifest)), FileSize: size})
	})
	if err != nil {
		return err
	}
	return v.each(ctx, manifests, func(ctx context.Context, m paimon.ManifestMeta) error {
		return v.once(m.FileName, func() error {
			release, err := reserveFor(ctx, m)
			if err != nil {
				return err
			}
			defer release()
			var keys []uint64
			defer func() { v.use(keys) }()
			return v.table.IcebergManifest(ctx, m.FileName, m.FileSize, func(file string) { keys = appendIcebergKeys(keys, v.table.Root(), file) })
		})
	})
}

// appendIcebergKeys adds a file's name. If that may repeat, it also adds each path in the
// table that the file's own ends with, since its writer may have spelled the root otherwise.
func appendIcebergKeys(keys []uint64, root, file string) []uint64 {
	keys = append(keys, keyOf([]byte(file)))
	for rest, more := file, mayRepeat(file); more; {
		if _, rest, more = strings.Cut(rest, "/"); more {
			keys = append(keys, format.FingerprintOf(pathKey(root+"/"+rest)))
		}
	}
	return keys
}

// IcebergFiles are the files that a table's Iceberg metadata names. The nil value has none.
type IcebergFiles map[uint64]struct{}

// ReadIcebergFiles fails where marking would refuse the table. The first of the schemas is
// the main branch's newest.
func ReadIcebergFiles(ctx context.Context, t *table.Table, schemas []*paimon.Schema, workers int) (IcebergFiles, error) {
	var mu sync.Mutex
	files := IcebergFiles{}
	w := newWalker(t, format.MarkRequest{Request: format.Request{Workers: workers}}, map[digest]bool{}, func(keys []uint64) {
		mu.Lock()
		defer mu.Unlock()
		for _, key := range keys {
			files[key] = struct{}{}
		}
	})
	_, err := w.walkIceberg(ctx, nil, schemas, nil)
	return files, err
}

// HasName reports whether orphan removal spares the files whose base name has this fingerprint.
func (f IcebergFiles) HasName(fingerprint uint64) bool {
	_, has := f[fingerprint]
	return has
}

// HasPath reports whether expiry spares the file at a canonical path.
func (f IcebergFiles) HasPath(file string) bool {
	return f.HasName(keyOf([]byte(file))) && (!mayRepeat(file) || f.HasName(format.FingerprintOf(pathKey(file))))
}
