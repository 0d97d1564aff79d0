// Package mergetree decides how the buckets of a primary-key table are compacted:
// which of the picked files move up as they are, and by what rules the records of one
// key are merged. It does no I/O.
package mergetree

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// Engine is a value of merge-engine.
type Engine string

// The merge engines.
const (
	Deduplicate   Engine = "deduplicate"
	FirstRow      Engine = "first-row"
	PartialUpdate Engine = "partial-update"
	Aggregation   Engine = "aggregation"
)

// Producer is a value of changelog-producer.
type Producer string

// The changelog producers.
const (
	ProduceNone           Producer = "none"
	ProduceInput          Producer = "input"
	ProduceLookup         Producer = "lookup"
	ProduceFullCompaction Producer = "full-compaction"
)

// Rules are the options that say what a table's records mean. They name a field by its
// place in the schema.
type Rules struct {
	Engine   Engine
	Producer Producer
	// DeletionVectors is deletion-vectors.enabled.
	DeletionVectors bool
	// Lookup says that each record above level 0 is the whole state of its key, so that
	// moving a record up needs the one that it replaces.
	Lookup bool

	// Key is the primary key less the partition columns, which is what files are sorted by.
	Key []int
	// SequenceFields order the records of a key before their sequence numbers do.
	SequenceFields []int
	// Descending reverses the order of SequenceFields, but null stays lowest.
	Descending bool
	// SnapshotOrder says that every record of a writer's file has the file's least
	// sequence number.
	SnapshotOrder bool
	// IgnoreDelete says that the engine passes over retractions.
	IgnoreDelete bool
	// RemoveOnDelete says that a delete removes the row under PartialUpdate or Aggregation.
	RemoveOnDelete bool
	// Folds has an item for each field under PartialUpdate and Aggregation.
	Folds []Fold
	// SequenceGroups are those of PartialUpdate.
	SequenceGroups []SequenceGroup
	Changelog      ChangelogRules
	// Expiry is nil unless records expire.
	Expiry *Expiry
	// RewriteAll is compaction.force-rewrite-all-files.
	RewriteAll bool

	// regroups says that every fold gives the same however additions are grouped.
	regroups bool
}

// ChangelogRules say which changes a compaction leaves out of its changelog.
type ChangelogRules struct {
	// Deduplicate leaves out an update that changes no field but those of Uncompared.
	Deduplicate bool
	Uncompared  []int

	NoUpdateBefore, NoDelete bool
}

// ReadRules gives a compaction.Unsupported for a table whose records dredge cannot merge
// exactly as Paimon does, and another error if its options cannot be read.
func ReadRules(schema *paimon.Schema) (Rules, error) {
	o := rulesReader{schema: schema}
	o.checkKnown()
	r := Rules{
		Engine:          readChoice(&o, "merge-engine", Deduplicate, FirstRow, PartialUpdate, Aggregation),
		Producer:        readChoice(&o, "changelog-producer", ProduceNone, ProduceInput, ProduceLookup, ProduceFullCompaction),
		DeletionVectors: o.flag("deletion-vectors.enabled"),
		Key:             o.key(),
		Descending:      readChoice(&o, "sequence.field.sort-order", "ascending", "descending") == "descending",
		SnapshotOrder:   o.flag("sequence.snapshot-ordering"),
		IgnoreDelete:    o.flag("ignore-delete", "first-row.ignore-delete", "deduplicate.ignore-delete", "partial-update.ignore-delete"),
		Changelog:       o.changelog(),
		Expiry:          o.expiry(),
		RewriteAll:      o.flag("compaction.force-rewrite-all-files"),
	}
	r.Lookup = o.flag("force-lookup") || r.DeletionVectors || r.Producer == ProduceLookup || r.Engine == FirstRow
	if names, set := schema.Options["sequence.field"]; set {
		for _, name := range splitNames(names) {
			r.SequenceFields = append(r.SequenceFields, o.orderedField("sequence.field", strings.TrimSpace(name)))
		}
	}
	if o.err == nil {
		o.readFolds(&r)
		o.checkFiles(&r)
		o.checkCombination(&r)
	}
	if o.err != nil {
		return Rules{}, o.err
	}
	return r, nil
}

// rulesReader keeps the first error, so that many options can be read in a row.
type rulesReader struct {
	schema *paimon.Schema
	err    error
}

func (o *rulesReader) fail(err error) { o.err = cmp.Or(o.err, err) }

func (o *rulesReader) refuse(format string, args ...any) {
	o.fail(compaction.Unsupported(fmt.Sprintf(format, args...)))
}

func (o *rulesReader) refuseOption(key, why string) {
	o.refuse("it has %s=%s: %s", key, o.schema.Options[key], why)
}

// flag reads the first of an option's names that is set.
func (o *rulesReader) flag(keys ...string) bool {
	for _, key := range keys {
		if _, set := o.schema.Options[key]; set {
			value, err := o.schema.Options.Bool(key, false)
			o.fail(err)
			return value
		}
	}
	return false
}

// readChoice reads an option whose default is the first of its choices.
func readChoice[T ~string](o *rulesReader, key string, choices ...T) T {
	value := T(strings.ToLower(o.schema.Options.Text(key, string(choices[0]))))
	if !slices.Contains(choices, value) {
		o.refuseOption(key, "dredge does not know this value")
	}
	return value
}

// splitNames drops empty names from the end of a list, as Java does.
func splitNames(list string) []string { return strings.Split(strings.TrimRight(list, ","), ",") }

func fieldPlace(fields []paimon.Field, name string) int {
	return slices.IndexFunc(fields, func(f paimon.Field) bool { return f.Name == name })
}

// field finds a column that an option names. It gives -1 only with an error.
func (o *rulesReader) field(option, name string) int {
	i := fieldPlace(o.schema.Fields, name)
	if i < 0 {
		o.fail(fmt.Errorf("option %s: the table has no column %q", option, name))
	}
	return i
}

// orderedField finds a column whose values are compared.
func (o *rulesReader) orderedField(option, name string) int {
	i := o.field(option, name)
	if i >= 0 && !isScalarType(o.schema.Fields[i].Type) {
		o.refuse("its %s has the column %q, and dredge does not sort values of type %s", option, name, o.schema.Fields[i].Type)
	}
	return i
}

func isScalarType(t paimon.DataType) bool {
	return !t.Contains(paimon.TypeArray, paimon.TypeMap, paimon.TypeMultiset, paimon.TypeRow, paimon.TypeVector,
		paimon.TypeVariant, paimon.TypeBlob, paimon.TypeGeometry, paimon.TypeGeography, paimon.TypeUnknown)
}

func (o *rulesReader) key() (key []int) {
	for _, name := range o.schema.PrimaryKeys {
		if !slices.Contains(o.schema.PartitionKeys, name) {
			key = append(key, o.orderedField("primary-key", name))
		}
	}
	if len(key) == 0 {
		o.refuse("it has no primary key beyond its partition columns")
	}
	return key
}

func (o *rulesReader) changelog() ChangelogRules {
	c := ChangelogRules{
		Deduplicate:    o.flag("changelog-producer.row-deduplicate"),
		NoUpdateBefore: o.flag("changelog-producer.ignore-update-before"),
		NoDelete:       o.flag("changelog-producer.ignore-delete"),
	}
	// Java passes over a name that is no column's, even if only by a space.
	for _, name := range splitNames(o.schema.Options["changelog-producer.row-deduplicate-ignore-fields"]) {
		if i := fieldPlace(o.schema.Fields, name); i >= 0 {
			c.Uncompared = append(c.Uncompared, i)
		}
	}
	return c
}

// Logs reports whether compactions write a changelog.
func (r Rules) Logs() bool { return r.Producer == ProduceLookup || r.Producer == ProduceFullCompaction }
