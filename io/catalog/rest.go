package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/internal/rest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

const (
	restMetastore = "rest"
	tablesAtOnce  = 8

	// Settings of our own, for what the protocol has no way to ask.
	keyServerMaintains = "rest.server-maintenance"
	keyOnlyInFolder    = "rest.only-in-folder"
	keySkipUnreadable  = "rest.skip-unreadable"
)

// The kinds of metadata that rest.only-in-folder can name.
const (
	kindTags      = "tags"
	kindBranches  = "branches"
	kindConsumers = "consumers"
)

func init() {
	Register(restMetastore, func(config Config) (Catalog, error) {
		c, err := openREST(config.Settings)
		if err != nil {
			return nil, err
		}
		c.store = config.Store
		return c, nil
	})
}

func isREST(settings map[string]string) bool {
	return strings.EqualFold(settings[metastoreKey], restMetastore)
}

// restCatalog is Paimon's REST catalog. Unlike other catalogs it is safe for concurrent
// use, since a job's [restView] keeps one.
type restCatalog struct {
	client         *rest.Client
	settings       paimon.Options
	onlyInFolder   []string
	skipUnreadable bool
	// store is nil unless the catalog was opened for a commit or a listing.
	store store.Store
	// noted is kept only where there is a store: such a catalog has one goroutine.
	noted remarks
}

// openREST returns a catalog also beside an error, so that a job with wrong settings has a view that fails.
func openREST(settings paimon.Options) (c *restCatalog, err error) {
	c = &restCatalog{client: rest.New(settings), settings: settings}
	c.onlyInFolder = strings.FieldsFunc(strings.ToLower(settings[keyOnlyInFolder]), func(r rune) bool { return r == ',' || r == ' ' })
	for _, kind := range c.onlyInFolder {
		if kind != kindTags && kind != kindBranches && kind != kindConsumers {
			return c, fmt.Errorf("%s takes %s, %s and %s; not %q", keyOnlyInFolder, kindTags, kindBranches, kindConsumers, kind)
		}
	}
	c.skipUnreadable, err = settings.Bool(keySkipUnreadable, true)
	_, maintainsErr := settings.Bool(keyServerMaintains, false)
	return c, cmp.Or(rest.Validate(settings), err, maintainsErr)
}

func (c *restCatalog) Uses(key string) bool {
	return rest.Uses(key) || key == keyServerMaintains || key == keyOnlyInFolder || key == keySkipUnreadable
}

func (c *restCatalog) remarks() remarks { return c.noted }

func (c *restCatalog) Close() { c.client.Close() }

var errServerMaintains = denied{unsupported("the REST catalog's server may compact, expire and clean this table itself, as DLF does by default, " +
	"so dredge only reads it; once that is turned off, set " + keyServerMaintains + "=false")}

// checkOursToMaintain refuses changes beside a server's own maintenance, whose rules and
// work in progress we cannot see. No call tells of that, but DLF is known to have it.
func (c *restCatalog) checkOursToMaintain(ctx context.Context) error {
	if maintains, _ := c.settings.Bool(keyServerMaintains, isDLF(c.client.Host(ctx))); maintains {
		return errServerMaintains
	}
	return nil
}

func isDLF(host string) bool { return strings.HasSuffix(host, ".aliyuncs.com") }

// denied is an error that is [store.ErrDenied], and has only its own words.
type denied struct{ error }

func (d denied) Unwrap() []error { return []error{store.ErrDenied, d.error} }

// unsupported is [errors.ErrUnsupported] in other words.
type unsupported string

func (u unsupported) Error() string { return string(u) }
func (unsupported) Unwrap() error   { return errors.ErrUnsupported }

// warned holds what has been warned of, since a watch lists the catalog again and again.
var warned sync.Map

func warnOnce(message, name string, args ...any) {
	if _, done := warned.LoadOrStore([2]string{message, name}, true); !done {
		slog.Warn(message, append([]any{"name", name}, args...)...)
	}
}

func (c *restCatalog) Tables(ctx context.Context, database, name string) ([]Table, error) {
	scan := restScan{restCatalog: c}
	var err error
	if name != "" && database != "" {
		err = scan.addNamed(ctx, database, name)
	} else {
		err = scan.addAll(ctx, database)
	}
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(scan.unreadable)) {
		if len(scan.tables) == 0 || !c.skipUnreadable {
			return nil, scan.unreadable[name]
		}
		warnOnce("leaving out what cannot be read", name, "reason", scan.unreadable[name])
		if database, table, _ := strings.Cut(name, "."); c.store != nil {
			c.noted.skipped = append(c.noted.skipped, Skip{Table{Database: database, Name: cmp.Or(table, "*")}, scan.unreadable[name].Error()})
		}
	}
	if c.checkOursToMaintain(ctx) != nil {
		warnOnce(errServerMaintains.Error(), c.settings[warehouseKey])
	}
	return scan.tables, nil
}

// restScan gathers the tables of a listing.
type restScan struct {
	*restCatalog
	mu         sync.Mutex
	tables     []Table
	unreadable map[string]error
}

func (s *restScan) skip(name string, why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unreadable == nil {
		s.unreadable = map[string]error{}
	}
	s.unreadable[name] = why
}

// typeOf is empty for a table that has snapshots.
func typeOf(described rest.Table) string {
	if kind := strings.ToLower(described.Schema.Options["type"]); kind != "table" && kind != "materialized-table" {
		return kind
	}
	return ""
}

// locationOf refuses a relative path, which would be resolved against our working directory.
func locationOf(described rest.Table) (string, error) {
	if !strings.HasPrefix(described.Path, "/") && !strings.Contains(described.Path, ":/") {
		return "", fmt.Errorf("%q is not an absolute path", described.Path)
	}
	return store.Canonical(described.Path)
}

func (s *restScan) add(database, name string, described rest.Table) {
	t := Table{Database: database, Name: name, Served: !described.External}
	var err error
	if typeOf(described) != "" || strings.Contains(name, "$") { // The latter is a branch, or a system table.
		return
	} else if t.Path, err = locationOf(described); err != nil {
		s.skip(t.String(), fmt.Errorf("the location of the table %q: %w", t, err))
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tables = append(s.tables, t)
}

func (s *restScan) addNamed(ctx context.Context, database, name string) error {
	described, err := s.client.Table(ctx, rest.Name{Database: database, Table: name})
	if rest.Status(err) == http.StatusNotFound {
		return fmt.Errorf("the table %q does not exist in the database %q, or is a view: %w", name, database, err)
	} else if err != nil {
		return err
	} else if kind := typeOf(described); kind != "" {
		return fmt.Errorf("%q has the type %q: only a Paimon table has snapshots that track its files", database+"."+name, kind)
	}
	s.add(database, name, described)
	return nil
}

func (s *restScan) addAll(ctx context.Context, onlyDatabase string) error {
	if onlyDatabase != "" {
		err := s.addDatabase(ctx, onlyDatabase)
		if rest.Status(err) == http.StatusNotFound {
			return fmt.Errorf("the database %q does not exist: %w", onlyDatabase, err)
		}
		return err
	}
	databases, err := s.client.Databases(ctx)
	if err != nil {
		return err
	}
	return par.Each(ctx, tablesAtOnce, len(databases), func(ctx context.Context, i int) error {
		return s.passOver(databases[i], s.addDatabase(ctx, databases[i]))
	})
}

// passOver lets a scan go on past what has been dropped since it was listed, or may not be read.
func (s *restScan) passOver(name string, err error) error {
	if status := rest.Status(err); status == http.StatusForbidden || rest.NotImplemented(err) {
		s.skip(name, err)
	} else if status != http.StatusNotFound {
		return err
	}
	return nil
}

func (s *restScan) addDatabase(ctx context.Context, database string) error {
	names, err := s.client.Tables(ctx, database)
	if err != nil || len(names) == 0 {
		return err
	}
	// This call only spares one for each table, so the names are asked about if it fails.
	details, _ := s.client.TableDetails(ctx, database)
	known := map[string]rest.Table{}
	for _, described := range details {
		known[described.Name] = described
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	return par.Each(ctx, tablesAtOnce, len(names), func(ctx context.Context, i int) (err error) {
		described, ok := known[names[i]]
		if !ok {
			described, err = s.client.Table(ctx, rest.Name{Database: database, Table: names[i]})
		}
		if err == nil {
			s.add(database, names[i], described)
		}
		return s.passOver(database+"."+names[i], err)
	})
}

// errRenamed means that a name no longer leads to the folder that we know it by.
var errRenamed = errors.New("the table has been dropped, renamed or replaced; run again")

// describe looks up a branch of a table, and makes sure that it is still at its path.
// Otherwise the server's answers would be about another table's files.
func (c *restCatalog) describe(ctx context.Context, name rest.Name, path string) (rest.Table, error) {
	described, err := c.client.Table(ctx, name)
	if err != nil {
		return described, err
	} else if now, _ := locationOf(described); now != path {
		return described, fmt.Errorf("the REST catalog now has %s at %q: %w", name, described.Path, errRenamed)
	}
	return described, nil
}

// Storage ranks the settings as Java does: the server's defaults, the job's, the server's
// overrides, and the table's token.
func (c *restCatalog) Storage(ctx context.Context, t Table) (settings map[string]string, expires time.Time, err error) {
	config, err := c.client.Config(ctx)
	if err != nil {
		return nil, expires, err
	}
	settings = withoutNamesOf(config.Defaults, c.settings)
	overlayOn := func(more map[string]string) {
		settings = withoutNamesOf(settings, more)
		maps.Copy(settings, more)
	}
	overlayOn(config.Overrides)
	token, expires, err := c.token(ctx, t)
	if err != nil {
		return nil, expires, err
	}
	overlayOn(token)
	if endpoint, err := c.client.Option(ctx, rest.KeyOSSEndpoint); err != nil {
		return nil, expires, err
	} else if endpoint != "" && token != nil {
		overlayOn(map[string]string{"fs.oss.endpoint": endpoint})
	}
	for _, key := range store.UnusedSettings(settings) {
		delete(settings, key)
	}
	return settings, expires, nil
}

// token returns nil if the table is reached with the job's own keys.
func (c *restCatalog) token(ctx context.Context, t Table) (map[string]string, time.Time, error) {
	if enabled, err := c.client.Option(ctx, rest.KeyDataTokens); err != nil || !strings.EqualFold(enabled, "true") {
		return nil, time.Time{}, err
	}
	name := rest.Name{Database: t.Database, Table: t.Name}
	if described, err := c.describe(ctx, name, t.Path); err != nil || described.External {
		return nil, time.Time{}, err
	}
	return c.client.Token(ctx, name)
}

// withoutNamesOf returns the settings that others lack, under any spelling.
func withoutNamesOf(settings, others map[string]string) map[string]string {
	_, lacking := store.Recorded{Withheld: slices.Collect(maps.Keys(settings))}.Under(store.Config{Settings: others})
	kept := map[string]string{}
	for _, key := range lacking {
		kept[key] = settings[key]
	}
	return kept
}
