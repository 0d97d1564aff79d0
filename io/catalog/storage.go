package catalog

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lakedredge/dredge/io/internal/overlay"
	"github.com/lakedredge/dredge/io/store"
)

// StorageProvider is a [Catalog] that says how to reach each table's storage, as a
// REST catalog does with its tokens. Each process asks for itself, and keeps the
// answer only in memory. A table on a local disk, or given by its path, is not asked about.
type StorageProvider interface {
	// Storage returns the settings that replace the job's for the paths in a table's
	// folder, such as s3.endpoint and s3.secret-key. None may be a reference. It is
	// called again when half of the time to expires has passed, and at least hourly.
	// A zero expires means never.
	Storage(ctx context.Context, t Table) (settings map[string]string, expires time.Time, err error)
}

// Storage returns a config whose stores ask the catalog how to reach each selected
// table, if it is a [StorageProvider]. They also show, as files, the snapshots, tags and
// branches that a REST catalog keeps, without which no job may read its tables. dredge's own jobs call it for themselves. Give
// the result to the run of any other pipeline.
func (s Selection) Storage(config store.Config) store.Config {
	options := s.Options()
	if !isREST(options) && (s.Path != "" || !providesStorage(options)) {
		return config
	}
	// The catalog's settings travel with the store's, whose secrets are kept out of jobs and logs.
	settings := map[string]string{}
	maps.Copy(settings, config.Settings)
	maps.DeleteFunc(options, func(key, _ string) bool { return !s.Uses(key) })
	maps.Copy(settings, options)
	if settings[overlay.Key] = s.Database + "/"; s.NamesOneTable() {
		settings[overlay.Key] += s.Table
	}
	config.Settings = settings
	return config
}

func providesStorage(options map[string]string) bool {
	c, err := Open(Config{Settings: options})
	if err != nil {
		return false // Finding the tables reports it.
	}
	defer c.Close()
	_, provides := c.(StorageProvider)
	return provides
}

func init() {
	overlay.Open = func(job string, settings map[string]string) overlay.Source {
		database, name, ok := strings.Cut(settings[overlay.Key], "/")
		if !ok {
			return nil
		}
		settings = maps.Clone(settings)
		delete(settings, overlay.Key)
		s := &storageSource{
			config: store.Config{Settings: settings, Job: job}, database: database, name: name,
			listing: semaphore.NewWeighted(1), notTables: map[string]time.Time{},
		}
		if isREST(settings) {
			s.server, s.serverErr = openREST(settings)
		}
		return s
	}
}

const (
	longestRenewal = time.Hour
	// askAgainAfter is how long a failed renewal stands, and so does the answer that a
	// folder holds no table.
	askAgainAfter = 30 * time.Second
)

// storageSource finds the table that a path lies in, and asks for its settings.
type storageSource struct {
	// config has the job's own settings, with which the catalog is opened.
	config         store.Config
	database, name string
	// server is set for a REST catalog, and serverErr if its settings are wrong.
	server    *restCatalog
	serverErr error

	// listing is held while the catalog is listed, and guards the next four.
	listing   *semaphore.Weighted
	listedAt  time.Time
	notTables map[string]time.Time
	// servedAt has the managed tables of a whole REST catalog by path, if any external one is selected.
	servedAt       map[string]Table
	servedListedAt time.Time
	// tables maps a path to its *tableStorage.
	tables sync.Map
	listed atomic.Bool
}

type tableStorage struct {
	// rival is set if the catalog has another table at the same path.
	table, rival Table
	// branches maps the name of each branch of a REST catalog's table to its *branchMemo.
	branches sync.Map
	// rejected are the last settings that the store has said are out of date.
	rejected atomic.Pointer[overlay.Table]
	// asking guards the rest.
	asking           *semaphore.Weighted
	current          *overlay.Table
	renewAt, expires time.Time
}

func (s *storageSource) Uses(key string) bool {
	return key == overlay.Key || Selection{Settings: s.config.Settings}.Uses(key)
}

// CloseIdleConnections implements the optional method of an [overlay.Source].
func (s *storageSource) CloseIdleConnections() {
	if s.server != nil {
		s.server.Close()
	}
}

// tableOf returns nil for a path that lies in none of the tables.
func (s *storageSource) tableOf(ctx context.Context, path string) (*tableStorage, error) {
	if t := s.find(path); t != nil {
		return t, nil
	} else if err := s.listFor(ctx, path); err != nil {
		return nil, err
	}
	return s.find(path), nil
}

func (s *storageSource) Rejected(table *overlay.Table) {
	if t := s.find(table.Root); t != nil {
		t.rejected.Store(table)
	}
}

func (s *storageSource) TableAt(ctx context.Context, path string) (*overlay.Table, error) {
	t, err := s.tableOf(ctx, path)
	if t == nil {
		return nil, err
	}
	if err := t.asking.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer t.asking.Release(1)
	if rejected := t.rejected.Swap(nil); time.Now().Before(t.renewAt) && rejected != t.current {
		return t.current, nil
	}
	err = s.withCatalog(ctx, t.renew)
	if now := time.Now(); err != nil && t.current != nil && (t.expires.IsZero() || now.Before(t.expires)) {
		t.schedule(now, askAgainAfter) // The old settings still work.
	} else if err != nil {
		s.relist(ctx, now.Add(-askAgainAfter))
		return nil, err
	}
	return t.current, nil
}

// find returns the innermost table that holds path, or nil.
func (s *storageSource) find(path string) *tableStorage {
	for name := "any"; name != ""; path, name = store.Split(path) {
		if t, ok := s.tables.Load(path); ok {
			return t.(*tableStorage)
		}
	}
	return nil
}

// metadataPath has a table's folder as its first group.
var metadataPath = regexp.MustCompile(`^(.*?)(/branch/branch-[^/]*)?/(schema|snapshot|tag|consumer|branch)(/[^/]*)?$`)

// listFor lists the catalog on first use. After that a path in no known table is
// usually one of the run's own files. But a stream meets new tables, and all work on
// those starts with their metadata, so such a path has it listed again.
func (s *storageSource) listFor(ctx context.Context, path string) error {
	asked, folder := time.Now(), ""
	if match := metadataPath.FindStringSubmatch(path); match != nil {
		folder = match[1]
	} else if s.listed.Load() {
		return nil
	}
	if err := s.listing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.listing.Release(1)
	maps.DeleteFunc(s.notTables, func(_ string, at time.Time) bool { return asked.Sub(at) > askAgainAfter })
	if _, known := s.notTables[folder]; known || s.find(path) != nil || s.listed.Load() && folder == "" {
		return nil
	}
	if s.listedAt.Before(asked) {
		if err := s.withCatalog(ctx, s.list); err != nil {
			return err
		}
	}
	s.notTables[folder] = asked
	return nil
}

// relist learns the new name of a table that has been renamed, unless the catalog
// has been listed since some time.
func (s *storageSource) relist(ctx context.Context, since time.Time) {
	if s.listing.TryAcquire(1) {
		defer s.listing.Release(1)
		if s.listedAt.Before(since) {
			_ = s.withCatalog(ctx, s.list) // The caller has an error to report.
		}
	}
}

func (s *storageSource) list(ctx context.Context, c Catalog) error {
	started := time.Now()
	tables, err := list(ctx, c, s.database, s.name)
	if err != nil {
		return err
	}
	byPath := map[string]*tableStorage{}
	for _, t := range tables {
		if first := byPath[t.Path]; first == nil {
			byPath[t.Path] = &tableStorage{table: t, asking: semaphore.NewWeighted(1)}
		} else if first.table != t {
			first.rival = t
		}
	}
	for path, t := range byPath {
		if old, ok := s.tables.Load(path); !ok || old.(*tableStorage).table != t.table || old.(*tableStorage).rival != t.rival {
			s.tables.Store(path, t)
		}
	}
	s.listedAt = started
	s.listed.Store(true)
	return nil
}

func (s *storageSource) withCatalog(ctx context.Context, work func(context.Context, Catalog) error) error {
	if s.serverErr != nil {
		return s.serverErr
	} else if s.server != nil {
		return work(ctx, s.server)
	}
	st, err := store.Open(ctx, s.config)
	if err != nil {
		return err
	}
	c, err := Open(Config{Settings: s.config.Settings, Store: st})
	if err != nil {
		return err
	}
	defer c.Close()
	return work(ctx, c)
}

func (t *tableStorage) checkAlone() error {
	if t.rival != (Table{}) {
		return fmt.Errorf("the catalog has both %q and %q at %q, and their settings may lead to different servers; select one by its name", t.table, t.rival, t.table.Path)
	}
	return nil
}

func (t *tableStorage) renew(ctx context.Context, c Catalog) error {
	provider, ok := c.(StorageProvider)
	if !ok {
		return fmt.Errorf("the setting %s is for a catalog that gives storage settings; leave it out", overlay.Key)
	} else if err := t.checkAlone(); err != nil {
		return err
	}
	now := time.Now()
	settings, expires, err := provider.Storage(ctx, t.table)
	if err != nil {
		return err
	}
	for key, value := range settings {
		// Otherwise a server could have one of our files or variables sent to it as a token.
		if strings.HasPrefix(value, "${") {
			return fmt.Errorf("the setting %s of the table %q is a reference", key, t.table)
		}
	}
	overlay.Hide(settings, expires)
	if t.current == nil || !maps.Equal(t.current.Settings, settings) || t.current.Expires.IsZero() != expires.IsZero() {
		t.current = &overlay.Table{Root: t.table.Path, Settings: maps.Clone(settings), Expires: expires}
	}
	t.expires = expires
	t.schedule(now, longestRenewal)
	return nil
}

// schedule sets the next renewal: after a wait, or halfway to the expiry if that is sooner.
func (t *tableStorage) schedule(now time.Time, wait time.Duration) {
	if !t.expires.IsZero() {
		wait = min(wait, t.expires.Sub(now)/2)
	}
	t.renewAt = now.Add(wait)
}
