package oracle

import (
	"maps"
	"strconv"
	"strings"
)

// Table names a table on the local disk or HDFS. The oracles open it afresh for each command.
type Table struct {
	Path    string            // absolute
	Branch  string            // empty for main
	Options map[string]string // override the schema's for this command only
}

// With returns the table with one more dynamic option.
func (t Table) With(key, value string) Table {
	options := map[string]string{}
	maps.Copy(options, t.Options)
	options[key] = value
	t.Options = options
	return t
}

// OnBranch returns a branch of the table.
func (t Table) OnBranch(name string) Table {
	t.Branch = name
	return t
}

// AtSnapshot returns the table to be read as of a snapshot.
func (t Table) AtSnapshot(id int64) Table {
	return t.With("scan.snapshot-id", strconv.FormatInt(id, 10))
}

// AtTag returns the table to be read as of a tag.
func (t Table) AtTag(name string) Table { return t.With("scan.tag-name", name) }

// Retaining returns the table with options under which [JVM.Expire] keeps the newest n snapshots.
func (t Table) Retaining(n int) Table {
	return t.With("snapshot.num-retained.min", strconv.Itoa(n)).With("snapshot.num-retained.max", strconv.Itoa(n))
}

// Column is a name and a SQL type, such as "MAP<STRING, ROW<a INT NOT NULL, b ARRAY<DATE>>>".
type Column struct{ Name, Type string }

// Columns splits definitions such as "price DECIMAL(10, 2)" at their first space.
func Columns(definitions ...string) []Column {
	columns := make([]Column, len(definitions))
	for i, definition := range definitions {
		columns[i].Name, columns[i].Type, _ = strings.Cut(definition, " ")
	}
	return columns
}

// Schema describes a new table.
type Schema struct {
	Columns       []Column
	PartitionKeys []string
	PrimaryKeys   []string
	Options       map[string]string
}

// Create creates a table, and any folders above it.
func (j *JVM) Create(table Table, schema Schema) error { return j.Call("create", table, schema, nil) }

// Change is one change to a schema. A nested field is named by its dotted path, in which "element"
// and "value" step into an array and a map.
type Change struct{ Kind, Name, Value string }

// AddColumn adds a last column or nested field.
func AddColumn(name, sqlType string) Change { return Change{"add", name, sqlType} }

// DropColumn drops a column or nested field.
func DropColumn(name string) Change { return Change{"drop", name, ""} }

// RenameColumn gives a column or nested field a new name, which has no dots.
func RenameColumn(name, newName string) Change { return Change{"rename", name, newName} }

// ChangeType changes the type of a column or nested field, but not whether it may be null.
func ChangeType(name, sqlType string) Change { return Change{"type", name, sqlType} }

// MoveColumn puts a top-level column after another, or first if after is empty.
func MoveColumn(name, after string) Change { return Change{"move", name, after} }

// SetOption sets a table option.
func SetOption(key, value string) Change { return Change{"set", key, value} }

// ResetOption removes a table option.
func ResetOption(key string) Change { return Change{"reset", key, ""} }

// Alter commits the changes as one new schema.
func (j *JVM) Alter(table Table, changes ...Change) error {
	return j.Call("alter", table, struct{ Changes []Change }{changes}, nil)
}

// Description is a branch as Java sees it.
type Description struct {
	Columns       []Column
	PartitionKeys []string
	Snapshots     []int64          // ascending
	Tags          map[string]int64 // the snapshot that each was made from
	Branches      []string         // of the whole table, without main
	Files         []LiveFile       // of the newest snapshot
}

// LiveFile is a data file as its manifest records it.
type LiveFile struct {
	Path        string
	Bytes, Rows int64
}

// Describe reports the columns, snapshots, tags and live files of a branch.
func (j *JVM) Describe(table Table) (Description, error) {
	return call[Description](j.process, "describe", table, nil)
}
