package catalog

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lakedredge/dredge/io/internal/rest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

const maxDocumentBytes = paimon.MaxJSONBytes

// branchMemo is what a process remembers of the server's answers about a branch. That only
// says where to look for a file: every listing asks afresh.
type branchMemo struct {
	// newest is the id that the server last gave, and unfiled the oldest that last had no file.
	newest, unfiled atomic.Int64
	described       atomic.Pointer[rest.Table]
}

// servedBranch is a branch of a table that the server manages.
type servedBranch struct {
	*restCatalog
	memo *branchMemo
	name rest.Name
	// files is the branch as it is stored.
	files *table.Table
}

// branchOf returns nil for an external table, which is all in its folder.
func (v restView) branchOf(ctx context.Context, t *tableStorage, branch string) (*servedBranch, error) {
	if err := t.checkAlone(); err != nil {
		return nil, err
	} else if !t.table.Served {
		return nil, v.source.checkNotServed(ctx, t.table)
	}
	name := rest.Name{Database: t.table.Database, Table: t.table.Name, Branch: branch}
	memo, _ := t.branches.LoadOrStore(branch, new(branchMemo))
	return &servedBranch{v.source.server, memo.(*branchMemo), name, table.Open(v.Store, t.table.Path).Branch(branch)}, nil
}

// checkNotServed refuses an external table that is another name for a managed one's folder.
// Through that name the server's roots would go unseen.
func (s *storageSource) checkNotServed(ctx context.Context, external Table) error {
	if err := s.listing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.listing.Release(1)
	if time.Since(s.servedListedAt) > longestRenewal {
		scan := restScan{restCatalog: s.server}
		// The right to maintain one database need not be the right to list the others.
		err := scan.addAll(ctx, "")
		if rest.Status(err) == http.StatusForbidden {
			err = scan.addAll(ctx, external.Database)
		}
		if err != nil && rest.Status(err) != http.StatusForbidden {
			return err
		}
		s.servedAt, s.servedListedAt = map[string]Table{}, time.Now()
		for _, t := range scan.tables {
			if t.Served {
				s.servedAt[t.Path] = t
			}
		}
	}
	if managed, ok := s.servedAt[external.Path]; ok {
		return fmt.Errorf("%q is an external table in the folder of %q, which the REST catalog manages; select that one instead", external, managed)
	}
	return nil
}

func isMoved(err error) bool {
	return errors.Is(err, errRenamed) || rest.Status(err) == http.StatusNotFound
}

func (b *servedBranch) store() store.Store { return b.files.Store() }

func (b *servedBranch) main() rest.Name {
	return rest.Name{Database: b.name.Database, Table: b.name.Table}
}

// ask makes a call about the branch. It gives a zero answer for one that has only a folder,
// which the server's list of branches must confirm.
func ask[T any](ctx context.Context, b *servedBranch, call func(context.Context, rest.Name) (T, error)) (none T, _ error) {
	if b.name.Branch != "" && slices.Contains(b.onlyInFolder, kindBranches) {
		return none, nil
	}
	answer, err := call(ctx, b.name)
	if b.name.Branch == "" || rest.Status(err) != http.StatusNotFound {
		return answer, err
	}
	if branches, listErr := b.client.Branches(ctx, b.main()); listErr != nil || !slices.Contains(branches, b.name.Branch) {
		return none, listErr
	}
	return none, err
}

// askAbout is [ask] for a kind of metadata that the operator may have said is only in the folder.
func askAbout[T any](ctx context.Context, b *servedBranch, kind string, call func(context.Context, rest.Name) (T, error)) (none T, _ error) {
	if slices.Contains(b.onlyInFolder, kind) {
		return none, nil
	}
	answer, err := ask(ctx, b, call)
	switch {
	case kind == kindConsumers && rest.NotImplemented(err):
		return none, nil // Readers keep their own as files, and the call came later than the rest.
	case rest.NotImplemented(err):
		return none, fmt.Errorf("%w, so the table's %s cannot be known; if the server keeps none of its own, add them to the setting %s", err, kind, keyOnlyInFolder)
	}
	return answer, err
}

// unlistable matches the names that a reader of the folder would pass over, or follow out of it.
var unlistable = regexp.MustCompile(`^$|^/|/$|//|(^|/)\.\.?(/|$)|^success-file/|[0-9a-f]{12}\.tmp$`)

// checkNames refuses a root that would go unread under the name of a file.
func (b *servedBranch) checkNames(kind string, names []string) error {
	for _, name := range names {
		if unlistable.MatchString(name) || kind == kindBranches && strings.ContainsAny(name, "/$") {
			return fmt.Errorf("among the %s of %s, the REST catalog has the name %q, which dredge cannot follow; rename it", kind, b.name, name)
		}
	}
	return nil
}

// confirm makes sure that the name still leads to this folder.
func (b *servedBranch) confirm(ctx context.Context) error {
	_, err := b.describe(ctx, b.main(), b.files.Root())
	return err
}

func (b *servedBranch) readFile(ctx context.Context, f file, limit int64) ([]byte, error) {
	return b.store().ReadFile(ctx, f.path, limit)
}

// statAsRead describes what reading a file gives.
func (b *servedBranch) statAsRead(ctx context.Context, f file) (store.Entry, error) {
	data, served, err := f.in.read(ctx, f, maxDocumentBytes)
	if err != nil {
		return store.Entry{}, err
	} else if served {
		return servedEntry(f, data), nil
	}
	return b.store().Stat(ctx, f.path)
}

// statStoredFirst describes the stored file if there is one, since that is what is copied or deleted.
func (b *servedBranch) statStoredFirst(ctx context.Context, f file) (store.Entry, error) {
	if entry, err := b.store().Stat(ctx, f.path); !errors.Is(err, store.ErrNotFound) {
		return entry, err
	}
	return b.statAsRead(ctx, f)
}

func (b *servedBranch) removeFile(ctx context.Context, f file, version string) error {
	return b.store().Delete(ctx, []store.Target{{Path: f.path, Version: version}})[0]
}

func (b *servedBranch) refusal(change string) error {
	return denied{fmt.Errorf("the REST catalog manages %s, so only it can %s", b.name, change)}
}

// fieldsOf returns nil for what is not a JSON object. It drops the nulls.
func fieldsOf(data []byte) (fields map[string]any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if decoder.UseNumber(); !json.Valid(data) || decoder.Decode(&fields) != nil {
		return nil
	}
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == nil })
	return fields
}

func documentOf(fields map[string]any) []byte {
	data, _ := json.MarshalIndent(fields, "", "  ") // The values came from JSON.
	return data
}

// branchFolder is the table's folder of branches.
type branchFolder struct{ *servedBranch }

// list ends each round of marking, so it is here that the server's answers are
// confirmed to have been about this table.
func (d branchFolder) list(ctx context.Context, req store.ListRequest) ([]store.Entry, error) {
	names, err := askAbout(ctx, d.servedBranch, kindBranches, d.client.Branches)
	names = slices.DeleteFunc(names, func(name string) bool { return name == table.MainBranch })
	if err := cmp.Or(err, d.checkNames(kindBranches, names)); err != nil {
		return nil, err
	} else if err := d.confirm(ctx); err != nil {
		return nil, err
	}
	entries, err := store.ListAll(ctx, d.store(), req)
	return withServed(entries, store.Dir, "branch-", names), err
}
