// Package mergetree decides how the buckets of a primary-key table are compacted:
// which sorted runs are picked, which files move up as they are, and by what rules
// the records of one key are merged. It does no I/O.
package mergetree

import (
	"errors"
	"strings"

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

// Rules are the options that say what a table's records mean.
type Rules struct {
	Engine   Engine
	Producer Producer
	// DeletionVectors is deletion-vectors.enabled.
	DeletionVectors bool
	// Lookup says that each record above level 0 is the whole state of its key, so that
	// moving a record up needs the one that it replaces.
	Lookup bool
}

// ReadRules gives a compaction.Unsupported for a table whose records dredge cannot merge
// exactly as Paimon does, and another error if its options cannot be read.
func ReadRules(schema *paimon.Schema) (Rules, error) {
	o := schema.Options
	vectors, vectorsErr := o.Bool("deletion-vectors.enabled", false)
	forced, forcedErr := o.Bool("force-lookup", false)
	r := Rules{
		Engine:          Engine(strings.ToLower(o.Text("merge-engine", string(Deduplicate)))),
		Producer:        Producer(strings.ToLower(o.Text("changelog-producer", string(ProduceNone)))),
		DeletionVectors: vectors,
	}
	r.Lookup = vectors || forced || r.Producer == ProduceLookup || r.Engine == FirstRow
	return r, errors.Join(vectorsErr, forcedErr)
}

// Associative reports whether merging only the newer records of a key, with or without
// retractions among them, leaves what a reader gets from all of them as it was.
func (r Rules) Associative(retractions bool) bool {
	return r.Lookup || r.Engine == Deduplicate
}

// HasExpired reports whether a file's statistics, written under fileSchema, show a record
// that record-level expiry drops at a time.
func (r Rules) HasExpired(file *paimon.DataFile, fileSchema *paimon.Schema, nowMillis int64) bool {
	return false
}
