package store

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/lakedredge/dredge/io/internal/hdfs"
)

// worthListing is how many files of a directory make a page of its listing cheaper than a
// call for each.
const worthListing = 4

// Delete looks at each file shortly before, since HDFS has no condition on a delete, and
// its one call for both files and empty directories would take either.
func (s hdfsStore) Delete(ctx context.Context, targets []Target) []error {
	byDir := map[string][]int{}
	for i, target := range targets {
		dir, _ := Split(target.Path)
		byDir[dir] = append(byDir[dir], i)
	}
	errs := make([]error, len(targets))
	var outage error // It spares each further file the wait for a name node that is down.
	for _, dir := range slices.Sorted(maps.Keys(byDir)) {
		var names []string
		for _, i := range byDir[dir] {
			_, name := Split(targets[i].Path)
			names = append(names, name)
		}
		var listed map[string]Entry
		if outage == nil {
			listed = s.entriesOf(ctx, dir, names)
		}
		for at, i := range byDir[dir] {
			if errs[i] = outage; outage != nil {
				continue
			}
			if errs[i] = s.deleteFile(ctx, targets[i], listed[names[at]]); retriable(errs[i]) {
				outage = errs[i]
			}
		}
	}
	return errs
}

// entriesOf describes those of the names that a few pages of their directory show. Each
// page starts just before the first name that is still missing.
func (s hdfsStore) entriesOf(ctx context.Context, dir string, names []string) map[string]Entry {
	found := map[string]Entry{}
	missing := slices.Sorted(slices.Values(names))
	for len(missing) >= worthListing && missing[0] != "" {
		page, err := s.List(ctx, ListRequest{Dir: dir, Token: missing[0][:len(missing[0])-1]})
		if err != nil {
			break // Looking at each file will tell why.
		}
		for _, entry := range page.Entries {
			if _, wanted := slices.BinarySearch(missing, entry.Name); wanted {
				found[entry.Name] = entry
			}
		}
		before := len(missing)
		missing = slices.DeleteFunc(missing, func(name string) bool { return found[name].Detailed })
		if page.Next == "" || before-len(missing) < worthListing {
			break
		}
	}
	return found
}

// deleteFile looks at the file itself unless entry describes it.
func (s hdfsStore) deleteFile(ctx context.Context, target Target, entry Entry) error {
	cluster, name, err := s.find(target.Path)
	if err == nil && !entry.Detailed {
		entry, err = s.Stat(ctx, target.Path)
	}
	switch {
	case errors.Is(err, ErrNotFound):
		return nil
	case err != nil:
		return err
	case entry.Kind == Dir:
		return errNotRegular
	case target.Version != "" && entry.Version != target.Version:
		return ErrChanged
	}
	return hdfsError(cluster.Remove(ctx, name))
}

func (s hdfsStore) RemoveDir(ctx context.Context, path string) error {
	cluster, name, err := s.find(path)
	if err != nil {
		return err
	}
	switch status, err := cluster.Stat(ctx, name); {
	case errors.Is(err, ErrNotFound):
		return nil
	case err != nil:
		return hdfsError(err)
	case status.Kind != hdfs.Dir:
		return errors.New("not a directory")
	case status.Children > 0:
		return ErrNotEmpty
	case name == "/":
		return errors.New("the root cannot be removed")
	}
	return hdfsError(cluster.Remove(ctx, name))
}
