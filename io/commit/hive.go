package commit

import (
	"maps"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/io/internal/hive"
	"github.com/lakedredge/dredge/io/store"
)

// withHive is [Guard.WithCatalog] for Hive's catalog, whose tables can also be reached
// without their metastore. So [Conditional] keeps its word here: the lock is taken where
// it can be had, and is otherwise done without.
func (g Guard) withHive(settings map[string]string, path string) (Guard, error) {
	locks, err := g.yieldsTo(settings, path)
	named := hive.Named(settings)
	switch {
	case g.Kind == Conditional && (err != nil || !named):
		return g, nil
	case err != nil || !locks:
		return g, err
	case !named && !store.TraitsOf(path).AtomicRename:
		return g, nil // Allows refuses it, and says what to do.
	case !named:
		return g, unguarded{field.Errorf("lock.enabled=true asks for Hive's lock, but %w, or pass {Guard.Kind} conditional", hive.ErrUnnamed)}
	}
	guard := Guard{Kind: hive.Kind, Settings: maps.Clone(g.Catalog), Catalog: g.Catalog}
	if delete(guard.Settings, hive.OptionalLockKey); g.Kind == Conditional {
		guard.Settings[hive.OptionalLockKey] = "true"
	}
	return guard, nil
}

// unguarded is [ErrUnguarded] in other words. It refuses commits, and nothing else of a job.
type unguarded struct{ error }

func (u unguarded) Unwrap() []error { return []error{ErrUnguarded, u.error} }
