package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/io/internal/hive"
	"github.com/lakedredge/dredge/io/store"
)

func init() {
	// No setting is refused here: with any fault in them, the folders can still be used.
	Register(hive.Kind, func(config Config) (Catalog, error) {
		return &hiveCatalog{config: config, folders: newWarehouse(config), owners: map[Table][]hive.Table{}}, nil
	})
}

// hiveCatalog is Paimon's Hive catalog. Where the metastore cannot say what was asked,
// it goes by the warehouse's folders.
type hiveCatalog struct {
	config  Config
	folders warehouse
	// client is nil until it is first needed.
	client *hive.Client
	owners map[Table][]hive.Table
	noted  remarks
}

func (c *hiveCatalog) connect(ctx context.Context) (err error) {
	if c.client == nil {
		c.client, err = hive.Open(ctx, c.config.Settings, c.config.Store)
	}
	return err
}

func (c *hiveCatalog) Uses(key string) bool { return hive.Uses(key) }

func (c *hiveCatalog) Close() {
	if c.client != nil {
		c.client.Close()
	}
}

func (c *hiveCatalog) remarks() remarks { return c.noted }

func (c *hiveCatalog) warnf(format string, args ...any) {
	c.noted.warnings = append(c.noted.warnings, store.Redact(fmt.Sprintf(format, args...)))
}

func (c *hiveCatalog) Tables(ctx context.Context, database, name string) ([]Table, error) {
	c.noted = remarks{ignoresCase: true, again: hive.ForWorkers(c.config.Settings)}
	err := c.connect(ctx)
	if err != nil && (ctx.Err() != nil || c.config.Settings[hive.NoFallbackKey] != "") {
		return nil, err
	} else if errors.Is(err, hive.ErrUnnamed) {
		c.warnf("tables are found by their folders, since %v", err)
		return c.folders.Tables(ctx, database, name)
	} else if err != nil {
		c.noted.incomplete = err
		return c.byFolders(ctx, err, database, name, nil)
	}
	c.noted.again[hive.NoFallbackKey] = "true"
	if name != "" {
		return c.named(ctx, database, name)
	}
	all, err := c.client.Tables(ctx, database)
	if errors.Is(err, hive.ErrNoDatabase) {
		return c.byFolders(ctx, fmt.Errorf("%s has no database %q", c.client, database), database, "", nil)
	} else if err != nil {
		c.noted.incomplete = err
		return nil, err
	} else if slices.ContainsFunc(all, func(t hive.Table) bool { return t.Paimon }) {
		return c.usable(ctx, database, all), nil
	}
	tables, err := c.byFolders(ctx, fmt.Errorf("%s lists no Paimon table", c.client), database, "", all)
	if errors.Is(err, errNoFolders) {
		return nil, nil // The metastore's word stands.
	}
	return tables, err
}

var errNoFolders = errors.New("the warehouse's folders show no table to use instead")

// byFolders returns the tables in the warehouse's folders, with a warning of why the
// metastore gave none. It leaves out those whose names the metastore gives to other tables.
func (c *hiveCatalog) byFolders(ctx context.Context, why error, database, name string, taken []hive.Table) ([]Table, error) {
	tables, err := c.folders.Tables(ctx, database, name)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("%w\nAnd %w: %w", why, errNoFolders, err))
	}
	names := map[string]bool{}
	for _, t := range taken {
		names[t.String()] = true
	}
	tables = slices.DeleteFunc(tables, func(t Table) bool { return names[strings.ToLower(t.String())] })
	for _, t := range tables {
		// A table that cannot be read is the job's to report.
		if exists, err := Exists(ctx, c.config.Store, t); exists || err != nil {
			c.warnf("tables are found by their folders: %v", why)
			return tables, nil
		}
	}
	return nil, fmt.Errorf("%w\nAnd %w", why, errNoFolders)
}

func (c *hiveCatalog) named(ctx context.Context, database, name string) ([]Table, error) {
	listed, found, err := c.client.Table(ctx, database, name)
	switch {
	case err != nil:
		return nil, err
	case !found:
		return c.byFolders(ctx, fmt.Errorf("%s has no table %q", c.client, database+"."+name), database, name, nil)
	case !listed.Paimon:
		return nil, fmt.Errorf("%q in %s is a view or another kind of table, whose files no Paimon manifest tracks", listed, c.client)
	}
	t := Table{Database: database, Name: name}
	if t.Path, err = c.pathOf(listed); err != nil {
		if t.Path = c.standIn(ctx, listed); t.Path != "" {
			c.warnf("%q is found by its folder, since its location cannot be opened: %v", t, err)
			return []Table{t}, nil
		}
		return nil, field.Errorf("the location of %q in %s cannot be opened: %w; if its folder has another address, give that as {Path}", listed, c.client, err)
	} else if exists, err := Exists(ctx, c.config.Store, t); err != nil || !exists {
		return nil, cmp.Or(err, fmt.Errorf("%s has %q at %q, but no Paimon table is there", c.client, listed, t.Path))
	}
	return []Table{t}, nil
}

// absolute matches a location that means the same in any working directory.
var absolute = regexp.MustCompile(`^([A-Za-z][\w+.-]*:)?/`)

func (c *hiveCatalog) pathOf(t hive.Table) (string, error) {
	switch {
	case t.Location == "" && c.folders.root != "" && checkName("", t.Database) == nil && checkName("", t.Name) == nil:
		return c.folders.table(t.Database, t.Name).Path, nil
	case !absolute.MatchString(t.Location):
		return "", fmt.Errorf("%q is not an absolute path", t.Location)
	}
	return store.Canonical(t.Location)
}

// standIn returns the warehouse's folder of a table whose location cannot be opened, or "".
// A store that only Hadoop knows may be mounted, or speak S3. The folder may also be a copy,
// so it gets neither the table's lock nor its partitions.
func (c *hiveCatalog) standIn(ctx context.Context, listed hive.Table) string {
	home := namedByFolder(strings.TrimRight(listed.Location, "/"))
	if c.folders.root == "" || !absolute.MatchString(listed.Location) || !sameName(home, Table{Database: listed.Database, Name: listed.Name}) ||
		checkName("", home.Database) != nil || checkName("", home.Name) != nil {
		return ""
	}
	t := c.folders.table(home.Database, home.Name)
	if exists, err := Exists(ctx, c.config.Store, t); !exists && err == nil { // An error is the job's to report.
		return ""
	}
	return t.Path
}

// usable returns the Paimon tables that a job can work on, each folder once.
func (c *hiveCatalog) usable(ctx context.Context, database string, all []hive.Table) (tables []Table) {
	var (
		folders            []string
		sharing            = map[string][]Table{}
		unopened, standIns []string
		why                error
	)
	for _, listed := range slices.DeleteFunc(all, func(t hive.Table) bool { return !t.Paimon }) {
		path, err := c.pathOf(listed)
		if err != nil {
			far := Table{Database: listed.Database, Name: listed.Name, Path: store.Redact(listed.Location)}
			if absolute.MatchString(listed.Location) {
				c.noted.leftOut = append(c.noted.leftOut, far)
			}
			if path = c.standIn(ctx, listed); path == "" {
				unopened, why = append(unopened, listed.String()), cmp.Or(why, err)
				c.noted.skipped = append(c.noted.skipped, Skip{far, "its location cannot be opened: " + err.Error()})
				continue
			}
			standIns = append(standIns, listed.String())
		}
		// The metastore keeps only lower case, while a folder shows how its table's name is written.
		t, home := Table{Database: listed.Database, Name: listed.Name, Path: path}, namedByFolder(path)
		if sameName(t, home) {
			t = home
		}
		t.Database = cmp.Or(database, t.Database)
		t.Linked = store.IsLocal(path) && c.folders.isLinked(ctx, path)
		if sharing[path] = append(sharing[path], t); len(sharing[path]) == 1 {
			folders = append(folders, path)
		}
	}
	if why != nil {
		c.warnf("tables are left out whose locations cannot be opened (%s): %v", quoted(unopened), why)
	}
	if len(standIns) > 0 {
		c.warnf("tables are found by their folders, since their locations cannot be opened: %s", quoted(standIns))
	}
	for _, path := range folders {
		tables = append(tables, c.oneOf(sharing[path])...)
	}
	return tables
}

// oneOf chooses among tables of one folder. Its writers lock one of the names, and only
// the folder's own name suggests which.
func (c *hiveCatalog) oneOf(sharing []Table) []Table {
	if len(sharing) == 1 {
		return sharing
	}
	var names []string
	for _, t := range sharing {
		names = append(names, t.String())
	}
	i := slices.IndexFunc(sharing, func(t Table) bool { return sameName(t, namedByFolder(t.Path)) })
	if i < 0 {
		c.warnf(field.Text("the tables %s are left out, since they share %q; select the one that its writers name, with {Table}"), quoted(names), sharing[0].Path)
		c.noted.leftOut = append(c.noted.leftOut, sharing...)
		reason := fmt.Sprintf(field.Text("the tables %s share its folder; select the one that its writers name, with {Table}"), quoted(names))
		for _, t := range sharing {
			c.noted.skipped = append(c.noted.skipped, Skip{t, reason})
		}
		return nil
	}
	c.warnf("the tables %s share %q, which is taken once, as %q", quoted(names), sharing[i].Path, sharing[i])
	return sharing[i : i+1]
}

// namedByFolder has no Database unless path is shaped like "<database>.db/<table>".
func namedByFolder(path string) Table {
	parent, name := store.Split(path)
	_, folder := store.Split(parent)
	if database, ok := strings.CutSuffix(folder, databaseSuffix); ok {
		return Table{Database: database, Name: name, Path: path}
	}
	return Table{Name: name, Path: path}
}

func sameName(a, b Table) bool {
	return strings.EqualFold(a.Database, b.Database) && strings.EqualFold(a.Name, b.Name)
}

// isAt reports whether a table of the metastore is a Paimon table in a folder.
func (c *hiveCatalog) isAt(t hive.Table, folder string) bool {
	path, err := c.pathOf(t)
	if err != nil || !t.Paimon {
		return false
	} else if path == folder || !store.IsLocal(path) || !store.IsLocal(folder) {
		return path == folder
	}
	ours, _ := filepath.EvalSymlinks(folder)
	theirs, err := filepath.EvalSymlinks(path)
	return err == nil && ours == theirs
}
