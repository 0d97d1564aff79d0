// Package paimonfmt is the Paimon format: where a table's files are, and which
// of them its snapshots, tags and changelogs use.
package paimonfmt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/hostless"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
)

// Name is the Format of a Paimon table's scope.
const Name = "paimon"

// The keys of a scope's settings.
const (
	// OptionPrefix starts the key of a table option that the caller adds.
	OptionPrefix = "option."
	// ExternalPrefix starts a key that names an external data root to clean.
	ExternalPrefix = "external."
	// ExternalNote says why the other external roots are not cleaned.
	ExternalNote = "external_note"
	// SkipReason and RefuseReason stop the scope with a reason found at launch.
	SkipReason   = "skip"
	RefuseReason = "refuse"
)

func init() { format.Register(Name, rules{}) }

type rules struct{}

func (rules) Floor() sweep.AgeFloor { return paimon.AgeFloor }

func (rules) Survey(ctx context.Context, req format.Request) (format.Survey, error) {
	settings := req.Scope.Settings
	if reason := settings[SkipReason]; reason != "" {
		return format.Survey{}, format.Skip(reason)
	} else if reason := settings[RefuseReason]; reason != "" {
		return format.Survey{}, errors.New(reason)
	}
	t := openThriftily(req)
	schemas, err := Schemas(ctx, t, req.Workers)
	if errors.Is(err, table.ErrNoSchema) {
		err = WhyNoSchema(ctx, t)
	}
	if err == nil {
		err = cmp.Or(CheckServed(t, settings[Served] != ""), checkNotInPartition(ctx, t))
	}
	if err != nil {
		return format.Survey{}, err
	}
	var notes sweep.Notes
	for _, schema := range schemas {
		if err := errors.Join(CheckType(schema), judgeUnknown(&notes, "schema", schema.Unknown)); err != nil {
			return format.Survey{}, err
		}
	}
	schemas = append(schemas, WithOptions(schemas[0], settings))
	layout := paimon.NewLayout(schemas...)
	areas := []format.Area{{Root: req.Scope.Root, Layout: layout}}
	for _, root := range ExternalRoots(schemas) {
		if settings[ExternalPrefix+root] != "" {
			areas = append(areas, format.Area{Root: root, Layout: layout.External()})
		} else if root != req.Scope.Root {
			notes.Add(sweep.Note{Code: sweep.NoteExternalPaths, Path: root, Message: "external data root not cleaned: " + whyNotExternal(settings)})
		}
	}
	return format.Survey{Areas: areas, Notes: notes.List()}, nil
}

func whyNotExternal(settings map[string]string) string {
	if note := settings[ExternalNote]; note != "" {
		return note
	}
	return field.Text("other tables may write there; if none does, add {CleanExternalPaths}")
}

// Schemas reads every schema of every branch. The first is the main branch's newest.
func Schemas(ctx context.Context, t *table.Table, workers int) ([]*paimon.Schema, error) {
	branches, err := listBranches(ctx, t)
	if err != nil {
		return nil, err
	}
	return schemasOf(ctx, t, branches, workers)
}

// ScopeSchemas is [Schemas] for a run that goes on to clean the scope, and need not then read them again.
func ScopeSchemas(ctx context.Context, req format.Request) ([]*paimon.Schema, error) {
	return Schemas(ctx, openThriftily(req), req.Workers)
}

func schemasOf(ctx context.Context, t *table.Table, branches []string, workers int) ([]*paimon.Schema, error) {
	var all []*paimon.Schema
	for _, name := range append([]string{table.MainBranch}, branches...) {
		branch := t.Branch(name)
		ids, err := branch.SchemaIDs(ctx)
		if err != nil {
			return nil, err
		}
		slices.Reverse(ids)
		schemas := make([]*paimon.Schema, len(ids))
		err = par.Each(ctx, workers, len(ids), func(ctx context.Context, i int) (err error) {
			// A schema can go with its branch, or in a fast-forward. Marking checks
			// that each branch still has one.
			if schemas[i], err = branch.Schema(ctx, ids[i]); errors.Is(err, store.ErrNotFound) {
				return nil
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		if all = append(all, slices.DeleteFunc(schemas, func(s *paimon.Schema) bool { return s == nil })...); len(all) == 0 {
			return nil, table.ErrNoSchema
		}
	}
	return all, nil
}

// WithOptions returns a copy of schema with the options of a scope's settings.
func WithOptions(schema *paimon.Schema, settings map[string]string) *paimon.Schema {
	changed := *schema
	changed.Options = maps.Clone(schema.Options)
	for key, value := range settings {
		if option, ok := strings.CutPrefix(key, OptionPrefix); ok {
			changed.Options[option] = value
		}
	}
	return &changed
}

// ExternalRoots returns the external data roots that any of the schemas names:
// canonical where the store is one of ours, and otherwise as written.
func ExternalRoots(schemas []*paimon.Schema) []string {
	var roots []string
	for _, schema := range schemas {
		for root := range strings.SplitSeq(schema.Options["data-file.external-paths"], ",") {
			if root = strings.TrimSpace(root); root != "" {
				roots = append(roots, canonicalIfAbsolute(root))
			}
		}
	}
	slices.Sort(roots)
	return slices.Compact(roots)
}

// GlobalIndexRoots returns the folders that the schemas send global indexes to.
func GlobalIndexRoots(schemas []*paimon.Schema) (roots []string) {
	for _, schema := range schemas {
		if dir := strings.TrimSpace(schema.Options["global-index.external-path"]); dir != "" {
			roots = append(roots, canonicalIfAbsolute(dir))
		}
	}
	slices.Sort(roots)
	return slices.Compact(roots)
}

// ForeignFolders returns every folder that the schemas of the table at root can
// send files to, in place of its own. Of those, only the ExternalRoots can be cleaned.
func ForeignFolders(root string, schemas []*paimon.Schema) []string {
	folders := append(ExternalRoots(schemas), GlobalIndexRoots(schemas)...)
	for _, schema := range schemas {
		if dir := resolve(root, schema.Options["data-file.path-directory"]); !store.Within(root, dir) {
			folders = append(folders, dir)
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

// WhyNotHost is the reason to refuse a table in whose folder another keeps data.
func WhyNotHost(other, folder string) string {
	return fmt.Sprintf("the table %q keeps data in %q, and its files cannot be told from orphans", other, folder)
}

// MayContain reports whether path is dir or lies under it, also through links. It
// errs towards true.
func MayContain(dir, path string) bool {
	dir, path = throughLinks(dir), throughLinks(path)
	return dir == path || store.Within(dir, path)
}

func throughLinks(path string) string {
	if store.IsLocal(path) {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			return filepath.ToSlash(target)
		}
	}
	return hostless.Path(path)
}

// canonicalIfAbsolute leaves a relative path, which would resolve against the
// working directory of whoever asks.
func canonicalIfAbsolute(uri string) string {
	if canonical, err := store.Canonical(uri); err == nil && (uri[0] == '/' || strings.Contains(uri, ":/")) {
		return canonical
	}
	return uri
}

// resolve follows dir from root as Paimon does: it may climb, start again at the
// top of the disk or bucket, or be a URI.
func resolve(root, dir string) string {
	if strings.Contains(dir, ":/") {
		return canonicalIfAbsolute(dir)
	}
	if strings.HasPrefix(dir, "/") {
		dir = strings.Repeat("../", strings.Count(root, "/")) + dir
	}
	for name := range strings.SplitSeq(dir, "/") {
		if name == ".." {
			root, _ = store.Split(root)
		} else if name != "." {
			root = store.Join(root, name)
		}
	}
	return root
}

// WhyNoSchema tells a damaged table from a folder that never was one.
func WhyNoSchema(ctx context.Context, t *table.Table) error {
	ids, err := t.SnapshotIDs(ctx)
	if err != nil {
		return err
	} else if len(ids) > 0 {
		return errors.New("the table has snapshots but no schema; restore its schema folder")
	}
	return format.Skip("not a Paimon table: it has no schema")
}

// CheckType looks at old schemas too, since a table that was ever of another
// type may still hold that type's files.
func CheckType(schema *paimon.Schema) error {
	if kind := strings.ToLower(schema.Options.Text("type", "table")); kind != "table" && kind != "materialized-table" {
		return fmt.Errorf("its type is %q: Paimon's manifests do not track such a table's files, so all would look orphaned", kind)
	}
	return nil
}

// checkNotInPartition refuses a table whose root is a partition folder of
// another, since the two then share bucket folders.
func checkNotInPartition(ctx context.Context, t *table.Table) error {
	for dir, name := store.Split(t.Root()); strings.Contains(name, "="); dir, name = store.Split(dir) {
		if ids, err := table.Open(t.Store(), dir).SchemaIDs(ctx); err != nil {
			return err
		} else if len(ids) > 0 {
			return fmt.Errorf("it lies in a partition folder of the table at %q, whose files cannot be told from its own", dir)
		}
	}
	return nil
}

// judgeUnknown notes fields that a newer Paimon added, unless one names a file.
func judgeUnknown(notes *sweep.Notes, where string, fields []paimon.UnknownField) error {
	for _, unknown := range fields {
		if unknown.NamesFile {
			return fmt.Errorf("a %s has the unknown field %q, which seems to name a file; a newer Paimon may have written it, so upgrade dredge", where, unknown.Name)
		}
		notes.Add(sweep.Note{Code: sweep.NoteUnknownField, Message: fmt.Sprintf("a %s has the unknown field %q, which names no file", where, unknown.Name)})
	}
	return nil
}
