// Package scopes makes the input of listing.List. Importing it also gives a
// worker the rules of the formats.
package scopes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/formats/paimonfmt"
	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/transforms"
)

const errLinked = field.Error("its folder is a symbolic link, which a scan does not follow; name it with {Database} and {Table}")

// PaimonParams configure Paimon. The zero value keeps to each table's own folder.
type PaimonParams struct {
	// TableOptions add to each table's own, for options that writers set per job,
	// such as data-file.prefix.
	TableOptions map[string]string
	// CleanExternalPaths also lists each table's data-file.external-paths. Paimon
	// puts no table name under such a root, so tables that share one cannot tell
	// their files apart.
	CleanExternalPaths bool
	// Neighbours are further tables that must not lose files, such as the rest of
	// the warehouse. An external root that any other table uses is not cleaned.
	Neighbours []catalog.Table
	// WriterTimeRetained, if positive, is how long after a streaming writer's last
	// commit the files stay that its checkpoint could name, whatever the cutoff.
	WriterTimeRetained time.Duration
}

// Paimon returns one scope for each table; pass them to beam.CreateList. It
// reads schemas to find the tables that write into one another's folders.
func Paimon(ctx context.Context, env transforms.Env, tables []catalog.Table, params PaimonParams) ([]sweep.Scope, error) {
	scopes := make([]sweep.Scope, len(tables))
	for i, t := range tables {
		scopes[i] = sweep.Scope{Format: paimonfmt.Name, Name: t.String(), Root: t.Path, Settings: map[string]string{}}
		for key, value := range params.TableOptions {
			if paimon.ShapesLayout(key) { // any other could be a secret, and scopes are visible in a job
				scopes[i].Settings[paimonfmt.OptionPrefix+key] = value
			}
		}
		if params.WriterTimeRetained > 0 {
			scopes[i].Settings[paimonfmt.WriterTimeRetained] = params.WriterTimeRetained.String()
		}
		if t.Served {
			scopes[i].Settings[paimonfmt.Served] = "true"
		}
		if t.Linked {
			scopes[i].Settings[paimonfmt.SkipReason] = errLinked.Error()
		}
	}
	all := slices.Concat(tables, params.Neighbours)
	if len(all) < 2 && !params.CleanExternalPaths {
		return scopes, nil
	}
	claims, err := readClaims(ctx, env, all, scopes)
	if err != nil {
		return nil, err
	}
	writers := slices.DeleteFunc(slices.Clone(claims), func(c claim) bool { return len(c.foreign) == 0 })
	for i, scope := range scopes {
		refuseIfHost(scope, writers)
		if params.CleanExternalPaths {
			grantExternal(scope, claims[i], claims)
		}
	}
	return scopes, nil
}

// claim is where a table keeps data outside its folder.
type claim struct {
	table catalog.Table
	// external are the data roots, and foreign are those and all other such folders.
	external, foreign []string
	// unknown is why that could not be learnt.
	unknown error
}

func readClaims(ctx context.Context, env transforms.Env, tables []catalog.Table, scopes []sweep.Scope) ([]claim, error) {
	st, err := env.OpenStore(ctx)
	if err != nil {
		return nil, err
	}
	claims := make([]claim, len(tables))
	err = par.Each(ctx, env.Workers(), len(tables), func(ctx context.Context, i int) error {
		claims[i].table = tables[i]
		schemas, err := paimonfmt.ScopeSchemas(ctx, format.Request{Run: env.Run, Scope: sweep.Scope{Root: tables[i].Path}, Store: st, Workers: 1})
		if err == nil && i < len(scopes) {
			schemas = append(schemas, paimonfmt.WithOptions(schemas[0], scopes[i].Settings))
		} else if !errors.Is(err, table.ErrNoSchema) {
			claims[i].unknown = err
		}
		claims[i].external, claims[i].foreign = paimonfmt.ExternalRoots(schemas), paimonfmt.ForeignFolders(tables[i].Path, schemas)
		return ctx.Err()
	})
	return claims, err
}

// refuseIfHost refuses a table in whose folder another keeps data.
func refuseIfHost(scope sweep.Scope, writers []claim) {
	for _, other := range writers {
		for _, root := range other.foreign {
			if other.table.Path != scope.Root && paimonfmt.MayContain(scope.Root, root) {
				scope.Settings[paimonfmt.RefuseReason] = paimonfmt.WhyNotHost(other.table.String(), root)
			}
		}
	}
}

func grantExternal(scope sweep.Scope, own claim, claims []claim) {
	for _, root := range own.external {
		if err := checkExclusive(scope, root, claims); err != nil {
			scope.Settings[paimonfmt.ExternalNote] = err.Error()
		} else if root != scope.Root {
			scope.Settings[paimonfmt.ExternalPrefix+root] = "clean"
		}
	}
}

func checkExclusive(scope sweep.Scope, root string, claims []claim) error {
	if canonical, err := store.Canonical(root); err != nil || canonical != root {
		return fmt.Errorf("%q is not an absolute path on a store that dredge supports", root)
	}
	overlaps := func(other string) bool { return paimonfmt.MayContain(root, other) || paimonfmt.MayContain(other, root) }
	for _, other := range claims {
		switch {
		case other.table.Path == scope.Root:
		case other.unknown != nil:
			return fmt.Errorf("the table %q might use it too: %w", other.table, other.unknown)
		case paimonfmt.MayContain(other.table.Path, root) || slices.ContainsFunc(other.foreign, overlaps):
			return fmt.Errorf("the table %q uses %q too", other.table, root)
		}
	}
	return nil
}

// Folders returns every folder that cleaning a scope can take files from.
func Folders(scope sweep.Scope) []string {
	folders := []string{scope.Root}
	for key := range scope.Settings {
		if root, ok := strings.CutPrefix(key, paimonfmt.ExternalPrefix); ok {
			folders = append(folders, root)
		}
	}
	return folders
}
