package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/lakedredge/dredge/internal/formats/paimonfmt"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
)

// Absent is the live data files of a snapshot that are not in the store.
type Absent struct {
	Entries []paimon.Entry
	// Paths has where each should be.
	Paths []string
	// EmptyRoot is the table's folder or an external root, if it should hold several of
	// the snapshot's files and holds none.
	EmptyRoot string
	// WrongSize has the links that lead to a file of another size. No other size is looked at.
	WrongSize []string
}

// absenceSearch takes a file for absent only if three answers agree: a listing of the
// table, a look at each place where the file may be, and a new listing of those folders.
type absenceSearch struct {
	Request
	finder *finder
	// paths and names are sorted fingerprints of the plain files that were listed.
	paths, names []uint64
	links        map[string]bool
	// held counts, by root, the files that should be there.
	held map[string]int
	// suspects were not listed, and wait to be looked at.
	suspects []paimon.Entry
	found    Absent
}

// FindAbsent looks for the data files of a snapshot of req.Table. A file that is there
// costs no request of its own. Any doubt about one is an error.
func FindAbsent(ctx context.Context, req Request, snapshot *paimon.Snapshot) (Absent, error) {
	schemas, err := paimonfmt.Schemas(ctx, req.Table.Branch(""), req.Workers)
	if err != nil {
		return Absent{}, err
	}
	s := &absenceSearch{Request: req, finder: newFinder(ctx, req.Table, schemas), links: map[string]bool{}, held: map[string]int{}}
	if err := s.list(ctx, snapshot); err != nil {
		return Absent{}, err
	}
	_, err = req.Table.LiveEntries(ctx, snapshot, table.Filter{}, func(e paimon.Entry) error {
		paths := s.placesOf(&e)
		if len(paths) > 0 {
			s.held[s.rootOf(paths[0])]++
		}
		if slices.ContainsFunc(paths, func(path string) bool { return hasFingerprint(s.paths, format.FingerprintOf(path)) }) {
			return nil
		} else if s.suspects = append(s.suspects, e); len(s.suspects) < lookupsAtOnce {
			return nil
		}
		return s.lookAtSuspects(ctx)
	})
	if err != nil {
		return Absent{}, err
	} else if err := s.lookAtSuspects(ctx); err != nil {
		return Absent{}, err
	} else if err := s.confirm(ctx, paimon.NewLayout(schemas...)); err != nil {
		return Absent{}, err
	}
	s.found.EmptyRoot = s.emptyRoot()
	return s.found, nil
}

func hasFingerprint(sorted []uint64, fingerprint uint64) bool {
	_, found := slices.BinarySearch(sorted, fingerprint)
	return found
}

func dataFileOf(e *paimon.Entry) file {
	return file{name: e.File.FileName, kind: kindData, size: e.File.FileSize, partition: string(e.Partition), bucket: e.Bucket, external: e.File.ExternalPath}
}

// placesOf gives none for a file that is out of reach, which a look at it then reports.
func (s *absenceSearch) placesOf(e *paimon.Entry) []string {
	paths := s.finder.paths(dataFileOf(e))
	if len(paths) == 0 && e.File.ExternalPath != "" {
		if path, err := s.finder.externalPath(e.File.ExternalPath); err == nil {
			return []string{path}
		}
	}
	return paths
}

func (s *absenceSearch) rootOf(path string) (longest string) {
	for root := range s.finder.external {
		if len(root) > len(longest) && store.Within(root, path) {
			longest = root
		}
	}
	return cmp.Or(longest, s.Table.Root())
}

// list lists the table, and of an external root only the folders that the snapshot
// uses, since many tables may share one.
func (s *absenceSearch) list(ctx context.Context, snapshot *paimon.Snapshot) error {
	take := func(path string, entry store.Entry) {
		switch entry.Kind {
		case store.File:
			s.paths, s.names = append(s.paths, format.FingerprintOf(path)), append(s.names, nameOf(path))
		case store.Other:
			s.links[path] = true
		}
	}
	if err := listAll(ctx, s.Table.Store(), store.ListRequest{Dir: s.Table.Root(), NamesOnly: true}, s.Run, s.Workers, take); err != nil {
		return err
	}
	folders := map[string]bool{}
	if len(s.finder.external) > 0 {
		_, err := s.Table.LiveEntries(ctx, snapshot, table.Filter{}, func(e paimon.Entry) error {
			if paths := s.placesOf(&e); len(paths) > 0 && !store.Within(s.Table.Root(), paths[0]) {
				dir, _ := store.Split(paths[0])
				folders[dir] = true
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	err := s.listFolders(ctx, folders, take)
	slices.Sort(s.paths)
	slices.Sort(s.names)
	return err
}

// listFolders calls each for their entries, one at a time.
func (s *absenceSearch) listFolders(ctx context.Context, folders map[string]bool, each func(path string, entry store.Entry)) error {
	var mu sync.Mutex
	dirs := slices.Sorted(maps.Keys(folders))
	return par.Each(ctx, s.Workers, len(dirs), func(ctx context.Context, i int) error {
		for page, err := range store.Pages(ctx, s.Table.Store(), store.ListRequest{Dir: dirs[i], NamesOnly: true}) {
			if err != nil {
				return err
			}
			mu.Lock()
			for _, entry := range page {
				each(store.Join(dirs[i], entry.Name), entry)
			}
			mu.Unlock()
		}
		return nil
	})
}

func (s *absenceSearch) lookAtSuspects(ctx context.Context) error {
	outcomes := make([]outcome, len(s.suspects))
	err := par.Each(ctx, s.Workers, len(s.suspects), func(ctx context.Context, i int) error {
		if outcomes[i] = s.finder.lookUp(ctx, dataFileOf(&s.suspects[i])); outcomes[i].fault == health.Unreachable {
			return fmt.Errorf("whether %q exists cannot be told: %s", outcomes[i].path, outcomes[i].detail)
		}
		return nil
	})
	for i, o := range outcomes {
		switch o.fault {
		case health.Missing:
			s.found.Entries, s.found.Paths = append(s.found.Entries, s.suspects[i]), append(s.found.Paths, o.path)
		case health.WrongSize:
			s.found.WrongSize = append(s.found.WrongSize, o.path)
		}
	}
	s.suspects = s.suspects[:0]
	return err
}

// confirm lists the folders of the absent files again, and looks for other reasons why
// a file that exists would not be found.
func (s *absenceSearch) confirm(ctx context.Context, layout *paimon.Layout) error {
	places, folders := map[string]bool{}, map[string]bool{}
	for i := range s.found.Entries {
		e := &s.found.Entries[i]
		if layout.IsUnique(e.File.FileName) && hasFingerprint(s.names, nameOf(e.File.FileName)) {
			return fmt.Errorf("%q is absent, but a file of that name is in another folder of the table: move it back", s.found.Paths[i])
		}
		for _, path := range append(s.placesOf(e), s.found.Paths[i]) {
			dir, _ := store.Split(path)
			places[path], folders[dir] = true, true
		}
	}
	var doubt error
	err := s.listFolders(ctx, folders, func(path string, _ store.Entry) {
		if places[path] {
			doubt = fmt.Errorf("%q is listed, but was not found: the store may be failing, or it is a link whose target is not mounted", path)
		}
	})
	if err := cmp.Or(err, doubt); err != nil {
		return err
	}
	return s.checkLinks(ctx, folders)
}

// checkLinks refuses a folder that lies behind a link to nothing.
func (s *absenceSearch) checkLinks(ctx context.Context, folders map[string]bool) error {
	for dir := range folders {
		for ; len(dir) > len(s.Table.Root()) && store.Within(s.Table.Root(), dir); dir, _ = store.Split(dir) {
			if !s.links[dir] {
				continue
			}
			delete(s.links, dir)
			if entries, err := store.ListAll(ctx, s.Table.Store(), store.ListRequest{Dir: dir, NamesOnly: true}); err != nil {
				return err
			} else if len(entries) == 0 {
				return fmt.Errorf("%q is a link to a folder that is absent or empty; it may not be mounted", dir)
			}
		}
	}
	return nil
}

func (s *absenceSearch) emptyRoot() string {
	absent := map[string]int{}
	for _, path := range s.found.Paths {
		absent[s.rootOf(path)]++
	}
	for _, root := range slices.Sorted(maps.Keys(absent)) {
		if absent[root] > 1 && absent[root] >= s.held[root] {
			return root
		}
	}
	return ""
}
