package hive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// tablesAtOnce is the size of Java's batches too.
const tablesAtOnce = 300

// Paimon knows its tables by these.
const (
	inputFormat  = "org.apache.paimon.hive.mapred.PaimonInputFormat"
	outputFormat = "org.apache.paimon.hive.mapred.PaimonOutputFormat"
)

// ErrNoDatabase means that the metastore lacks a database.
var ErrNoDatabase = errors.New("the database does not exist")

// Table is a table or a view of any kind. The metastore keeps names in lower case.
type Table struct {
	Database, Name string
	// Paimon says that it is a Paimon table whose files manifests track.
	Paimon bool
	// Location is empty if it has none.
	Location      string
	PartitionKeys int
}

func (t Table) String() string { return t.Database + "." + t.Name }

// tableShape has the name, the storage descriptor's location and formats, the partition
// keys' names and the parameters.
var tableShape = shape{1: nil, 7: {2: nil, 3: nil, 4: nil}, 8: {1: nil}, 9: nil}

func (c *Client) tableOf(database string, r record) Table {
	storage, parameters := get[record](r, 7), get[dictionary](r, 9)
	t := Table{Database: database, Name: strings.ToLower(get[string](r, 1)), Location: get[string](storage, 2), PartitionKeys: len(get[list](r, 8).items)}
	// Where a writer has put the location in a property, the other one is the metastore's own
	// invention. But a property can also have been copied from another table, so unless we
	// are told, it counts only if it is this table's folder in some warehouse.
	property := parameters.text("paimon_location")
	ownFolder := strings.HasSuffix(strings.ToLower(strings.TrimRight(property, "/")), "/"+database+".db/"+t.Name)
	if c.locationInProperties == "true" || c.locationInProperties == "" && ownFolder {
		t.Location = cmp.Or(property, t.Location)
	}
	t.Paimon = get[string](storage, 3) == inputFormat && get[string](storage, 4) == outputFormat &&
		!slices.Contains([]string{"object-table", "format-table", "lance-table", "iceberg-table"}, strings.ToLower(parameters.text("type")))
	return t
}

// listed returns the items of a reply's list. One that is missing is not taken for empty.
func listed[T any](c *Client, r record, id int16) ([]T, error) {
	items := itemsOf[T](r, id)
	if all, ok := r[id].(list); !ok || len(all.items) != len(items) {
		return nil, fmt.Errorf("%s sent a reply without its list; check uri", c)
	}
	return items, nil
}

func (c *Client) names(ctx context.Context, method string, args record) ([]string, error) {
	reply, err := c.call(ctx, request{method: method, args: args})
	if err != nil {
		return nil, err
	}
	return listed[string](c, reply, 0)
}

// Tables returns all the tables of a database, or of all databases if it is empty.
func (c *Client) Tables(ctx context.Context, database string) (tables []Table, err error) {
	if database != "" {
		if _, err := c.call(ctx, request{method: "get_database", args: record{1: database}, result: shape{}, absent: 1}); isAbsent(err) {
			return nil, ErrNoDatabase
		} else if err != nil {
			return nil, err
		}
		return c.tablesIn(ctx, database)
	}
	databases, err := c.names(ctx, "get_all_databases", record{})
	if err != nil {
		return nil, err
	}
	for _, database := range databases {
		more, err := c.tablesIn(ctx, database)
		if err != nil {
			return nil, err
		}
		tables = append(tables, more...)
	}
	return tables, nil
}

func (c *Client) tablesIn(ctx context.Context, database string) (tables []Table, _ error) {
	names, err := c.names(ctx, "get_all_tables", record{1: database})
	if err != nil {
		return nil, err
	}
	for batch := range slices.Chunk(names, tablesAtOnce) {
		more, err := c.fetch(ctx, database, batch)
		if err != nil {
			return nil, err
		}
		tables = append(tables, more...)
	}
	return tables, nil
}

// Table returns a table, whatever the case of its names.
func (c *Client) Table(ctx context.Context, database, name string) (_ Table, found bool, _ error) {
	tables, err := c.fetch(ctx, database, []string{strings.ToLower(name)})
	if err != nil || len(tables) == 0 {
		return Table{}, false, err
	}
	return tables[0], true, nil
}

// fetch leaves out the tables that do not exist, as when their database has just been dropped.
func (c *Client) fetch(ctx context.Context, database string, names []string) (tables []Table, _ error) {
	// Hive 3 refuses a batch with an insert-only table to a client that does not claim to know such.
	const insertOnlyTables = int32(2)
	database = strings.ToLower(database)
	r := request{
		method: "get_table_objects_by_name_req", result: shape{1: tableShape}, absent: 3,
		args: record{1: record{1: database, 2: listOf(names...), 3: record{1: listOf(insertOnlyTables)}}},
	}
	reply, err := c.call(ctx, r)
	result, id := get[record](reply, 0), int16(1)
	if e, ok := errors.AsType[*exception](err); ok && e.unknownMethod { // Before Hive 2.3.
		r.method, r.result, r.args, id = "get_table_objects_by_name", tableShape, record{1: database, 2: listOf(names...)}, 0
		result, err = c.call(ctx, r)
	}
	if isAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	records, err := listed[record](c, result, id)
	for _, r := range records {
		tables = append(tables, c.tableOf(database, r))
	}
	return tables, err
}
