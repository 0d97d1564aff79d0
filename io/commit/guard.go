package commit

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
)

// Conditional is the kind of guard that takes no lock. It is the operator's
// word that every other writer of the table also creates snapshots only if
// they are absent, or that no other writer runs.
const Conditional = "conditional"

// Guard says what keeps other writers from overwriting a snapshot that we
// created. The zero value declares nothing, which only a local disk accepts.
type Guard struct {
	// Kind is Conditional, JDBC, a kind given to [RegisterLock], or the metastore of
	// a catalog that [Guard.WithCatalog] found to lock or to publish.
	Kind string
	// Settings configure a lock. A value may be a reference, as in [store.Config].
	Settings map[string]string
	// Catalog has the options of a [catalog.PartitionKeeper], which must be told of the
	// partitions that are dropped, whatever the Kind. [Guard.WithCatalog] sets it.
	Catalog map[string]string `json:",omitempty"`
}

// MarshalJSON writes references in place of secrets, since a Guard travels to workers.
func (g Guard) MarshalJSON() ([]byte, error) {
	type plain Guard
	config, err := store.NewConfig(g.Settings)
	if err != nil {
		return nil, err
	}
	keeper, err := store.NewConfig(g.Catalog)
	if err != nil {
		return nil, err
	}
	g.Settings, g.Catalog = config.Settings, keeper.Settings
	return json.Marshal(plain(g))
}

// Lock excludes the other writers of a table.
type Lock interface {
	// Hold calls publish with the table locked, and returns its error. The
	// context that publish gets ends before the lock can lapse.
	Hold(ctx context.Context, table compaction.Table, publish func(context.Context) error) error
}

// LockOpener makes a lock from [Guard.Settings].
type LockOpener func(settings map[string]string) (Lock, error)

var locks sync.Map // Kind to LockOpener.

// RegisterLock adds a kind of guard. Call it from an init function, so that
// workers have it too. It panics if the kind is taken.
func RegisterLock(kind string, open LockOpener) {
	if _, taken := locks.LoadOrStore(kind, open); taken || kind == "" || kind == Conditional || kind == JDBC {
		panic(fmt.Sprintf("commit: guard kind %q is taken", kind))
	}
}

// ErrUnguarded refuses a commit to an object store without a declared guard.
var ErrUnguarded error = field.Error("a commit to an object store needs {Guard.Kind}")

const (
	unguardedAdvice = field.Error("Java writers can overwrite a snapshot that dredge created, which can lose their rows. " +
		"If no other job writes to the table, pass {Guard.Kind} conditional. " +
		"If the writers take the lock of a Hive or JDBC catalog, pass their {Tables.Settings} metastore=hive or metastore=jdbc, uri and so on. ")
	gcsAdvice = field.Error("Writers on GCS are safe if they use Hadoop's gcs-connector 2.2.3 or later, and not if paimon-gs-*.jar " +
		"is on their class path (look in Flink's lib/ or Spark's jars/): replace that jar with the connector, " +
		"restart them, then pass {Guard.Kind} conditional")
	otherAdvice = "Java writers on this store do not commit conditionally, so otherwise stop them while dredge commits"
)

// Validate returns an error if the guard is of an unknown kind.
func (g Guard) Validate() error {
	_, err := g.opener()
	return err
}

// Allows returns an error that wraps [ErrUnguarded], and says what to do, if
// the guard is not enough for the table or warehouse at a canonical path.
func (g Guard) Allows(path string) error {
	switch {
	case g.Kind != "" || store.TraitsOf(path).AtomicRename:
		return nil
	case strings.HasPrefix(path, "gs://"):
		return fmt.Errorf("%w: %w%w", ErrUnguarded, unguardedAdvice, gcsAdvice)
	}
	return fmt.Errorf("%w: %w%s", ErrUnguarded, unguardedAdvice, otherAdvice)
}

// isCatalog reports whether the guard is a catalog, and not a registered lock.
func (g Guard) isCatalog() bool {
	_, registered := locks.Load(g.Kind)
	return !registered && (g.Kind == JDBC || g.Kind != "" && strings.EqualFold(g.Kind, g.Settings["metastore"]))
}

// opener gives no lock for a catalog, which each commit opens for itself.
func (g Guard) opener() (LockOpener, error) {
	if open, ok := locks.Load(g.Kind); ok {
		return open.(LockOpener), nil
	} else if g.Kind == "" || g.Kind == Conditional || g.isCatalog() {
		return func(map[string]string) (Lock, error) { return noLock{}, g.checkCatalog() }, nil
	}
	kinds := []string{Conditional, JDBC}
	for kind := range locks.Range {
		kinds = append(kinds, kind.(string))
	}
	return nil, fmt.Errorf("unknown commit guard %q: use %s", g.Kind, strings.Join(slices.Sorted(slices.Values(kinds)), " or "))
}

// probe checks once per bucket that the store honours create-if-absent. Local
// disks and GCS always do, but servers that speak S3 vary.
func (tx *transaction) probe(ctx context.Context) error {
	c, base := tx.Committer, tx.base
	scheme, rest, _ := strings.Cut(base.Table.Root(), "://")
	bucket, _, _ := strings.Cut(rest, "/")
	if tx.publisher.server != nil || store.TraitsOf(base.Table.Root()).ExclusiveCreate || c.probed[scheme+":"+bucket] {
		return nil
	}
	// In this folder orphan removal takes any temporary file, so also a probe that was left.
	err := store.ProbeCreate(ctx, c.store, store.Join(base.Table.Root(), "snapshot"))
	c.probed[scheme+":"+bucket] = err == nil
	return err
}

type noLock struct{}

func (noLock) Hold(ctx context.Context, _ compaction.Table, publish func(context.Context) error) error {
	return publish(ctx)
}
