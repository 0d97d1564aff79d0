// Package datafile merges the Parquet data files of a Paimon table: [Merge] those of an
// append table, and [MergeBucket] those of a bucket of a primary-key table.
//
// [Merge] writes the live rows of its inputs under the table's current schema,
// in the physical types that Java Paimon uses, and describes each output for a
// manifest. A row group that is large enough and has no deleted rows is copied:
// its page headers, counts and checksums are verified, but it is not decoded,
// except for any column that must change or whose statistics cannot be
// believed. Other row groups are decoded and merged into large ones. The order
// of rows is kept only with [Job.KeepOrder].
//
// A value is converted exactly or the file is reported as unsupported. Damage
// to the values inside a page that has no checksum can go unnoticed, as it
// would by any reader.
//
// Manifests get no bounds for a float column that holds a NaN, and none for
// binary columns, which Paimon 1.x would compare wrongly.
//
// A merge works on one column at a time, on one core, in about [MergeBytes] of
// memory, or three times that if it meets huge pages or footers or thousands of
// columns; see [Job.Enlarge]. A footer above 16 MiB, a page above 64 MiB, a value
// above 48 MiB and a schema of more than 20,000 columns are unsupported.
package datafile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lakedredge/dredge/io/datafile/internal/layout"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

// MergeBytes is the memory to allow for each Merge that runs at once, garbage
// included, until it calls [Job.Enlarge].
const MergeBytes = 160 << 20

// Errors that callers act on; test with [errors.Is]. Any other error from Merge
// is a bad option, the context's error or the store's.
var (
	// ErrDamaged means that an input is missing, is not valid Parquet, or
	// disagrees with its manifest entry. A missing one is store.ErrNotFound too.
	ErrDamaged = pqfile.ErrDamaged
	// ErrUnsupported means that a table or an input may be sound, but cannot be
	// rewritten exactly.
	ErrUnsupported = pqfile.ErrUnsupported
	// ErrUnreadable goes with the store's error if that refused an input and would
	// again, as for a missing permission or an archived object. The file itself may
	// be sound.
	ErrUnreadable = errors.New("cannot be read")
)

// InputError names the input that stopped a merge. Err matches either
// ErrDamaged or ErrUnsupported, and gives the reason without the file's name.
type InputError struct {
	Path string
	Err  error
}

func (e *InputError) Error() string {
	verdict := "is damaged"
	if errors.Is(e.Err, ErrUnsupported) {
		verdict = "cannot be rewritten"
	}
	return fmt.Sprintf("data file %q %s: %v", e.Path, verdict, e.Err)
}

// Unwrap returns Err.
func (e *InputError) Unwrap() error { return e.Err }

// inputError wraps ErrDamaged and ErrUnsupported, and passes other errors through.
func inputError(path string, err error) error {
	if errors.Is(err, ErrDamaged) || errors.Is(err, ErrUnsupported) {
		return &InputError{Path: path, Err: err}
	}
	return err
}

// Job is files of one partition to merge.
type Job struct {
	// Schema is the table's newest, with which the outputs are written.
	Schema *paimon.Schema
	// Options are the effective options. Nil means those of Schema.
	Options paimon.Options
	// Partition is the binary row of the inputs' manifest entries. It is not
	// read if the table has no partition keys.
	Partition []byte
	// Dir is the canonical path of the folder for the outputs.
	Dir    string
	Inputs []Input
	// Schemas, if set, is asked for each input that has no Schema, when its turn
	// comes. The schemas of a wide table are too large to hold all at once.
	Schemas func(ctx context.Context, id int64) (*paimon.Schema, error)
	// Enlarge, if set, is called when the work would not fit in MergeBytes. It may
	// wait, as the merge holds no memory meanwhile. The work then starts again, and
	// takes up to three times as much. Without Enlarge, it takes that when it needs to.
	Enlarge func(context.Context) error
	// KeepOrder has [Merge] write the rows in the order of Inputs. Small row groups are then
	// merged only with their neighbours.
	KeepOrder bool
	// Zone is that of the table's writers, whose wall clock dates each output. Nil means the local one.
	Zone *time.Location
}

// Input is a file to merge.
type Input struct {
	// Path is the file's canonical path.
	Path string
	File paimon.DataFile
	// Schema is the one that File.SchemaID names.
	Schema *paimon.Schema
	// Deleted holds the positions of the rows to drop. It may be nil.
	Deleted *roaring64.Bitmap
}

// Result is what a merge wrote.
type Result struct {
	// Files lie in Job.Dir. There are none if every row was deleted.
	Files []paimon.DataFile
	// CopiedGroups and DecodedGroups count the inputs' row groups. One that was
	// copied but for a few columns counts as copied.
	CopiedGroups, DecodedGroups int
}

// CheckTable says why Merge cannot write files with this schema and these
// effective options, or returns nil. The error matches ErrUnsupported unless an
// option is malformed. It judges only how files are written: whether a table
// may be compacted at all is the planner's question.
func CheckTable(schema *paimon.Schema, options paimon.Options) error {
	_, err := newFormat(schema, options)
	return err
}

// CheckSchema says why files written with the old schema cannot be rewritten
// with the current one, in an error that matches ErrUnsupported, or returns nil.
func CheckSchema(old, current *paimon.Schema) error {
	return layout.CheckEvolution(old.Fields, current.Fields)
}
